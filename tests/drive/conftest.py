import json
import os
import shutil
import stat
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

import shieldcast


@pytest.fixture
def drive(tmp_path, write):
    """A drive of three rings, with one column that is not mapped."""
    first = write("first.csv", "Ring,Head vertical,DX\n1,5,0.5\n2,6,0.25\n3,7,1\n")
    shieldcast.import_files(tmp_path / "drive", first)
    return tmp_path / "drive"


@pytest.fixture
def edit(drive):
    def edit(old, new):
        text = (drive / "drive.toml").read_text(encoding="utf-8")
        assert old in text
        (drive / "drive.toml").write_text(text.replace(old, new), encoding="utf-8")

    return edit


class Disk:
    """Follows the changes under a folder, and gives what a crash at each step could leave.

    A kill leaves everything. A power cut empties the files that were not synced, and may lose
    any change of a name that was not followed by a sync of its folder.
    """

    def __init__(self, root):
        self.root, self.descriptors, self.pending, self.images = root, {}, [], []
        self.top = root.stat().st_ino
        self.names = self.durable = self._names()
        self.synced = {inode: self._content(inode) for inode in self.descriptors}

    def step(self, synced=None):
        now = self._names()
        names = {*now, *self.names}
        if change := {n: now.get(n) for n in names if now.get(n) != self.names.get(n)}:
            self.pending.append(change)
        self.names = now
        if synced in self.descriptors:
            self.synced[synced] = self._content(synced)
        for change in list(self.pending):
            # A rename is atomic, and is saved with the folder that it leads into.
            made = [name for name, inode in change.items() if inode] or change
            if any(folder == synced for folder, _ in made):
                earlier = self.pending[: self.pending.index(change)]
                for each in earlier:  # A later change of the same name supersedes it.
                    each.update({name: change[name] for name in each.keys() & change.keys()})
                self.durable = self.durable | change
                self.pending.remove(change)
        self.images += [image for image in self.crashes() if image not in self.images]

    def crashes(self):
        """Yield each state, as files' contents by their places, that a crash now could leave."""
        yield dict(self._files(self.names, self.top, Path(), self._content))
        pending = self.pending
        for saved in ([], *([c for c in pending if c is not lost] for lost in pending), pending):
            names = reduce(dict.__or__, saved, self.durable)
            yield dict(self._files(names, self.top, Path(), lambda at: self.synced.get(at, b"")))

    def _names(self):
        names = {}
        for path in self.root.rglob("*"):
            inode = names[path.parent.stat().st_ino, path.name] = path.stat().st_ino
            if inode not in self.descriptors:  # An open file's number is given to no other.
                self.descriptors[inode] = os.open(path, os.O_RDONLY)
        return names

    def _is_folder(self, inode):
        return stat.S_ISDIR(os.fstat(self.descriptors[inode]).st_mode)

    def _content(self, inode):
        descriptor = self.descriptors[inode]
        size = os.fstat(descriptor).st_size
        return b"" if self._is_folder(inode) else os.pread(descriptor, size, 0)

    def _files(self, names, folder, place, content):
        for (parent, name), inode in names.items():
            if parent == folder and inode and self._is_folder(inode):
                yield from self._files(names, inode, place / name, content)
            elif parent == folder and inode:
                yield place / name, content(inode)


@pytest.fixture
def crashes(tmp_path_factory):
    """Run some work, and yield each folder that a crash could leave, and whether it had ended."""
    if sys.platform != "linux":
        pytest.skip("The model of the disk needs to open folders.")

    def crashes(root, work):
        disk = Disk(root)

        def followed(name, call):
            def following(*arguments, **options):
                disk.step()
                call(*arguments, **options)
                disk.step(os.fstat(arguments[0]).st_ino if name == "fsync" else None)

            return following

        with pytest.MonkeyPatch.context() as patch:
            for name in ("fsync", "replace", "rename", "unlink", "mkdir", "rmdir"):
                patch.setattr(os, name, followed(name, getattr(os, name)))
            work()
        disk.step()
        last = list(disk.crashes())
        for descriptor in disk.descriptors.values():
            os.close(descriptor)
        for image in disk.images:
            copy = tmp_path_factory.mktemp("crashed")
            for place, content in image.items():
                (copy / place).parent.mkdir(parents=True, exist_ok=True)
                (copy / place).write_bytes(content)
            yield copy, image in last

    return crashes


@pytest.fixture
def exported_read_only():
    """Return a drive's log, as a process that may write to none of its files reads it."""
    if os.name != "posix" or (os.geteuid() == 0 and not shutil.which("setpriv")):
        pytest.skip("Permissions cannot be enforced here.")

    def exported(*folders):
        paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
        bound = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
        script = (
            "import json, os, sys, shieldcast\n"
            "assert not any(os.access(each, os.W_OK) for each in sys.argv[1:])\n"
            "logs = map(shieldcast.export, sys.argv[1:])\n"
            "print(json.dumps([log['head_vertical'].to_list() for log in logs]))"
        )
        try:
            for path in paths:
                path.chmod(path.stat().st_mode & ~0o222)
            command = [*bound, sys.executable, "-c", script, *folders]
            return json.loads(subprocess.check_output(command))
        finally:
            for path in paths:
                path.chmod(path.stat().st_mode | 0o200)

    return exported
