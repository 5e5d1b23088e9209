import errno
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from shieldcast import backup, export, files, import_files, undo
from shieldcast.drive import commits
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError
from shieldcast.sensing.drives import judged
from shieldcast.settings import document

OLD, NEW = [5, 6, 7], [-5, -6, -70, -8]

STALLING = """
import os, sys, shieldcast

def stall(event, arguments):
    if event == "os.rename" and os.fspath(arguments[1]).endswith(sys.argv[3]):
        print("stalled", flush=True)
        sys.stdin.read()

sys.addaudithook(stall)
shieldcast.import_files(sys.argv[1], sys.argv[2], columns={"Head vertical": "-head_vertical"})
shieldcast.export(sys.argv[1], "log", sys.argv[1] + "/log.csv")
"""


@pytest.fixture
def more(write):
    return write("more.csv", "Ring,Head vertical,Thrust\n3,70,900\n4,8,950\n")


@pytest.fixture
def flip(more):
    """An import that also changes what the earlier rows mean."""
    return lambda drive: import_files(drive, more, columns={"Head vertical": "-head_vertical"})


def levels(folder):
    return export(folder)["head_vertical"].to_list()


def assert_tidy(folder):
    held = {f"{entry.digest}.parquet" for entry in Drive.open(folder).entries}
    assert {path.name for path in (folder / "imports").iterdir()} == held
    assert {path.name for path in folder.rglob(".*")} <= {".lock", ".retired"}


def test_an_import_is_all_or_nothing_through_any_crash(drive, flip, crashes):
    outcomes = set()
    for crashed, ended in crashes(drive, lambda: flip(drive)):
        outcomes.add(happened := levels(crashed) == NEW)
        assert happened or (levels(crashed) == OLD and not ended)
        assert ("Thrust" in (crashed / "drive.toml").read_text("utf-8")) == happened
        assert_tidy(crashed)
        assert bool(flip(crashed).added) != happened
        assert undo(crashed).removed == ["more.csv"]
    assert outcomes == {False, True}


def test_a_first_import_leaves_a_whole_drive_or_none(tmp_path_factory, flip, crashes):
    root = tmp_path_factory.mktemp("empty")
    for crashed, ended in crashes(root, lambda: flip(root / "a" / "drive")):
        drive = Drive.open(folder := crashed / "a" / "drive", create=True)
        assert drive.entries or (drive.toml == document.template() and not ended)
        flip(folder)
        assert levels(folder) == [-70, -8]
        assert_tidy(folder)


def test_an_import_that_changes_no_setting_is_all_or_nothing(drive, write, crashes):
    file, written = write("b.csv", "Ring,Head vertical\n4,8\n"), (drive / "drive.toml").stat()
    for crashed, ended in crashes(drive, lambda: import_files(drive, file)):
        assert levels(crashed) in [[*OLD, 8], OLD][: 2 - ended]
        assert_tidy(crashed)
    assert (drive / "drive.toml").stat().st_ino == written.st_ino


def test_an_undo_is_all_or_nothing_through_any_crash(drive, more, crashes):
    import_files(drive, more, columns={"Thrust": "thrust:MN"})
    whole, outcomes = export(drive), set()
    for crashed, ended in crashes(drive, lambda: undo(drive)):
        outcomes.add(happened := levels(crashed) == OLD)
        assert happened or not ended
        assert ("Thrust" not in Drive.open(crashed).settings.columns) == happened
        assert (crashed / "undone").exists() == happened
        if happened:
            import_files(crashed, crashed / "undone")
        assert export(crashed).equals(whole)
        assert_tidy(crashed)
    assert outcomes == {False, True}


def test_a_crash_during_recovery_changes_no_outcome(drive, flip, crashes):
    left = [each for each, _ in crashes(drive, lambda: flip(drive))]
    staged = [each for each in left if (each / ".commit" / "manifest.json").exists()]
    ends = {(each / ".commit" / "drive.toml").exists(): each for each in reversed(staged)}
    for crashed, expected in ((ends[True], OLD), (ends[False], NEW)):
        for again, _ in crashes(crashed, lambda crashed=crashed: Drive.open(crashed)):
            assert levels(again) == expected


def test_a_hand_edit_after_any_crash_is_kept(drive, flip, crashes):
    for crashed, _ in crashes(drive, lambda: flip(drive)):
        toml = crashed / "drive.toml"
        toml.write_text(edited := 'name = "east"\n' + toml.read_text("utf-8"), "utf-8")
        assert levels(crashed) == (NEW if "Thrust" in edited else OLD)
        assert toml.read_text("utf-8") == edited


def test_a_hand_edit_during_an_import_is_kept(drive, flip, edit, monkeypatch):
    write_synced = files.write_synced

    def slowly(path, content):
        if path.suffix == ".parquet":
            edit("[columns]", "[columns]\n# Mine")
        write_synced(path, content)

    monkeypatch.setattr(files, "write_synced", slowly)
    with pytest.raises(DriveError, match="changed by something else"):
        flip(drive)
    assert ("# Mine" in Drive.open(drive).toml, levels(drive)) == (True, OLD)


def test_a_read_only_drive_opens_after_any_crash(drive, flip, crashes, exported_read_only):
    crashed = [each for each, _ in crashes(drive, lambda: flip(drive))]
    assert exported_read_only(*crashed) == list(map(levels, crashed))


@pytest.mark.parametrize(
    ("moment", "expected"), [("drive.toml", OLD), ("manifest.json", NEW), ("log.csv", NEW)]
)
def test_a_process_that_is_killed_holds_up_no_reader_and_leaves_nothing(
    drive, more, flip, moment, expected
):
    command = [sys.executable, "-c", STALLING, drive, more, moment]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as importing:
        assert importing.stdout.readline().strip() == b"stalled"
        waiting = set(drive.rglob("*"))
        files.sweep_drafts(drive)
        assert levels(drive) == levels(backup(drive, drive.parent / "copy")) == expected
        assert set(drive.rglob("*")) == waiting
        importing.kill()
    assert levels(drive) == expected
    assert flip(drive).rows == 4
    assert_tidy(drive)


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_an_import_that_reports_a_failure_has_changed_nothing(drive, flip, monkeypatch, call):
    working = getattr(os, call)
    for failing in count():
        copy, calls = shutil.copytree(drive, drive.with_name(f"copy {failing}")), count()

        def faulty(*arguments, calls=calls, failing=failing, **options):
            if next(calls) == failing:
                raise OSError(errno.EIO, "Input/output error")
            working(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, faulty)
            try:
                flip(copy)
                expected = NEW
            except InputError:
                expected = OLD
        assert levels(copy) == expected
        assert_tidy(copy)
        if next(calls) <= failing:
            break


def test_a_commit_between_a_reader_s_two_files_is_seen_whole(drive, flip, monkeypatch):
    read = document.read

    def late(path):
        monkeypatch.setattr(document, "read", read)
        flip(drive)
        return read(path)

    monkeypatch.setattr(document, "read", late)
    assert levels(drive) == NEW


def test_a_reader_keeps_its_drive_through_an_undo_and_an_import(drive, flip, write):
    flip(drive)
    reader = Drive.open(drive)
    undo(drive)
    import_files(drive, write("other.csv", "Ring,Head vertical\n9,1\n"))
    assert judged(reader).log["head_vertical"].to_list() == NEW
    (retired,) = (drive / commits.RETIRED).iterdir()
    os.utime(retired, (0, 0))
    import_files(drive)
    assert not retired.exists()


def test_only_drafts_that_nothing_is_writing_are_swept(drive):
    elsewhere = f".{'0' * 8}-1-{'a' * 32}.draft"
    kept = [files.draft_of(drive / "report.html"), drive / elsewhere, drive / ".letter.draft"]
    gone = [drive / "imports" / f".{'b' * 32}.draft", drive / "models" / "v2" / elsewhere]
    for path in (*kept, *gone):
        files.write_synced(path, b"")
    os.utime(gone[1], (0, 0))
    import_files(drive)
    assert set(drive.rglob("*.draft")) == set(kept)


def test_where_no_folder_can_be_opened_the_renamed_files_are_synced(drive, flip, monkeypatch):
    opened, os_open = [], os.open

    def as_on_windows(path, flags, *arguments, **options):
        if Path(path).is_dir():
            raise PermissionError(errno.EACCES, "Permission denied")
        opened.append(Path(path))
        return os_open(path, flags, *arguments, **options)

    monkeypatch.setattr(files, "os", SimpleNamespace(**vars(os) | {"open": as_on_windows}))
    flip(drive)
    assert {drive / "drive.toml", drive / "manifest.json"} <= set(opened)
    assert levels(backup(drive, drive.parent / "copy")) == NEW


def test_a_backup_is_whole_or_absent_through_any_crash(drive, tmp_path_factory, crashes):
    files.write_text(drive / "models" / "v2" / "model", "weights")
    root = tmp_path_factory.mktemp("backups")
    for crashed, ended in crashes(root, lambda: backup(drive, root / "copy")):
        if ended or (crashed / "copy").exists():
            assert levels(crashed / "copy") == OLD
            assert (crashed / "copy" / "models" / "v2" / "model").read_text() == "weights"
