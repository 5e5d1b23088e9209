import os
import shutil
import subprocess
import sys

import pytest

from shieldcast import backup, export
from shieldcast.drive import journal, logbook
from shieldcast.drive.journal import Journal, Stored
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError
from shieldcast.sensing.drives import row_count

SERVING = """
import sys
from pathlib import Path
from shieldcast.drive.journal import Journal, Stored

journal = Journal(Path(sys.argv[1]), create=True)
journal.write([Stored(n * 10**6, False, None, {"head_vertical": n}) for n in range(1, 6)])
print("stored", flush=True)
sys.stdin.read()
"""


def stored(first, last):
    return [Stored(n * 10**6, False, None, {"head_vertical": n}) for n in range(first, last + 1)]


def levels(folder):
    return export(folder)["head_vertical"].to_list()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A journal of 35 samples, which archives them in tens."""
    monkeypatch.setattr(journal, "ARCHIVED_TOGETHER", 10)
    monkeypatch.setattr(journal, "MOVED_TOGETHER", 4)
    with Journal(tmp_path / "east", create=True) as kept:
        kept.write(stored(1, 35))
        yield kept


@pytest.fixture
def killed(tmp_path):
    """A drive whose server was killed with five samples in its write-ahead log."""
    command = [sys.executable, "-c", SERVING, folder := tmp_path / "killed #1 100%"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline().strip() == b"stored"
        server.kill()
    return folder


@pytest.mark.skipif(os.name != "posix", reason="It tells which folder is synced.")
@pytest.mark.parametrize("cut_short", [False, True])
def test_no_sample_is_deleted_before_its_batch_s_name_is_on_disk(served, monkeypatch, cut_short):
    if cut_short:
        served.archive.mkdir()
        served.samples(0, 10).write_parquet(served.archive / f"{10:012}.parquet")
    fsync, durable, deleted = os.fsync, {}, []

    def sync(descriptor):
        fsync(descriptor)
        for folder in filter(os.path.exists, (served.folder, served.archive)):
            if os.path.samestat(os.fstat(descriptor), folder.stat()):
                durable[folder] = {path.name for path in folder.iterdir()}

    def trace(statement):
        if statement.startswith("DELETE"):
            batch = f"{-(-int(statement.split()[-1]) // 10) * 10:012}.parquet"
            deleted.append(batch in durable[served.archive] and "samples" in durable[served.folder])

    monkeypatch.setattr(os, "fsync", sync)
    served.db.set_trace_callback(trace)
    served.archive_until(35)
    assert deleted == [True] * 30


def test_samples_are_stored_and_read_at_every_step_of_archiving(served, monkeypatch):
    def pause(_):
        served.write(stored(served.newest + 1, served.newest + 1))
        assert levels(served.folder) == list(range(1, served.newest + 1))

    monkeypatch.setattr(journal, "sleep", pause)
    served.archive_until(35)
    assert served.newest == 44


def test_samples_stay_in_the_journal_if_their_batch_is_damaged(served):
    served.archive.mkdir()
    (served.archive / f"{10:012}.parquet").touch()
    with pytest.raises(DriveError, match=r"010\.parquet is damaged"):
        served.archive_until(35)
    assert levels(served.folder) == list(range(1, 36))


@pytest.mark.parametrize("condensed", [False, True])
@pytest.mark.parametrize("last", [10, 20, 30])
def test_a_lost_batch_is_named_until_its_loss_is_accepted(served, monkeypatch, last, condensed):
    if condensed:
        monkeypatch.setattr(logbook, "LONG_ROWS", 5)
        (served.folder / "drive.toml").write_text("[log]\nstep_seconds = 2")
    served.archive_until(35)
    (served.archive / f"{last:012}.parquet").unlink()
    with pytest.raises(DriveError, match=f"samples {last - 9} to {last} are missing") as refusal:
        row_count(Drive.open(served.folder))
    (served.archive / str(refusal.value).split('"')[1]).touch()
    served.write(stored(36, 45))
    served.archive_until(45)
    assert row_count(Drive.open(served.folder)) == 35


def test_a_gap_within_the_journal_is_named_also_once_it_is_archived(served):
    with served.db:
        served.db.execute("DELETE FROM samples WHERE id IN (13, 14)")
    for until in (0, 35):
        served.archive_until(until)
        with pytest.raises(DriveError, match="samples 13 to 14 are missing"):
            export(served.folder)


def test_a_journal_that_is_older_than_the_archive_reuses_no_number(served, tmp_path):
    copy = backup(served.folder, tmp_path / "copy")
    served.write(stored(36, 50))
    served.archive_until(50)
    shutil.copytree(served.archive, copy / "samples")
    with Journal(copy, create=True) as restored:
        restored.write(stored(51, 53))
        assert levels(copy) == list(range(1, 54))
        restored.archive_until(53)
    assert levels(copy) == list(range(1, 54))


def test_a_reader_cannot_write(served):
    with Journal(served.folder) as reader, pytest.raises(DriveError, match="readonly"):
        reader.write(stored(36, 36))


def test_readers_neither_checkpoint_a_killed_journal_nor_miss_its_samples(killed, tmp_path):
    paths = [killed / "journal.sqlite", killed / "journal.sqlite-wal"]
    before = [path.read_bytes() for path in paths]
    assert levels(killed) == levels(backup(killed, tmp_path / "copy")) == [1, 2, 3, 4, 5]
    assert [path.read_bytes() for path in paths] == before
    with Journal(killed, create=True) as restarted:
        assert restarted.newest == 5


def test_a_journal_is_read_in_a_read_only_folder(killed, tmp_path, exported_read_only):
    no_index = shutil.copytree(killed, tmp_path / "a", ignore=shutil.ignore_patterns("*-shm"))
    at_rest = backup(killed, tmp_path / "b")
    assert exported_read_only(killed, no_index, at_rest) == [[1, 2, 3, 4, 5]] * 3


def test_a_reader_leaves_no_file_behind_and_follows_a_server_that_starts(tmp_path):
    with Journal(tmp_path, create=True) as server:
        server.write(stored(1, 2))
    with Journal(tmp_path) as reader:
        assert reader.newest == 2
        assert [path.name for path in tmp_path.iterdir()] == ["journal.sqlite"]
        with Journal(tmp_path, create=True) as server:
            server.write(stored(3, 3))
        assert reader.newest == 3
        with Journal(tmp_path, create=True) as server:
            server.write(stored(4, 4))
            assert reader.newest == 4
