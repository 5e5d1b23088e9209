import errno
import os
from dataclasses import replace

import pytest

from shieldcast import export, import_files, simulate
from shieldcast.analysis import changes
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError

MORE = "Ring,Head vertical,Thrust\n4,8,900\n"


@pytest.mark.parametrize("files_written", [0, 1, 2])
@pytest.mark.parametrize(
    ("fault", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_an_interrupted_import_leaves_no_trace(
    drive, write, contents, monkeypatch, files_written, fault, seen
):
    before, file, room = contents(drive), write("b.csv", MORE), [None] * files_written

    def sync(_):
        if not room:
            raise fault
        room.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        with pytest.raises(seen):
            import_files(drive, file)
    assert contents(drive) == before
    assert import_files(drive, file).rows == 4


def test_two_imports_at_once_do_not_overwrite_each_other(drive, write):
    before = Drive.open(drive)
    import_files(drive, write("b.csv", MORE))
    with pytest.raises(DriveError, match="changed by something else"):
        changes.save(replace(before, toml=before.toml + "\n"), before)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", "{", "is damaged"),
        ("manifest.json", '{"format": 2, "logs": 0}', "Upgrade shieldcast"),
        ("manifest.json", None, "There is no drive"),
        ("drive.toml", None, "cannot be opened"),
        ("imports/*", "x", r"copy of first\.csv"),
        ("imports/*", None, r"copy of first\.csv"),
    ],
)
def test_damage_is_explained(drive, name, content, message):
    (path,) = drive.glob(name)
    path.write_text(content) if content else path.unlink()
    with pytest.raises(DriveError, match=message):
        export(drive)


def test_a_file_in_place_of_the_folder_is_explained(drive):
    file = drive.parent / "first.csv"
    with pytest.raises(DriveError, match="the drive's folder comes first"):
        import_files(file)
    with pytest.raises(InputError, match="cannot be written"):
        import_files(file / "drive", file)


def test_a_new_simulation_replaces_the_old_copy(tmp_path):
    for seed in (0, 1):
        added = simulate(tmp_path / "east", rings=2, seed=seed).added
    assert len(list((tmp_path / "east" / "imports").iterdir())) == len(added)
    assert Drive.open(tmp_path / "east").name == "east"
