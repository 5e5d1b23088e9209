from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import shieldcast
from shieldcast.drive import journal
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError
from shieldcast.live.intake import Intake

START = datetime(2024, 6, 1, 8, 0, 30)


def deliver(folder, samples):
    with Journal(folder, create=True) as kept:
        Intake(Drive.open(folder, create=True), kept, lambda: None).deliver(samples)


def minutes(first, last):
    return [{"time": START + timedelta(minutes=n), "head_vertical": n} for n in range(first, last)]


def test_archived_samples_read_as_before_also_if_tidying_was_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "ARCHIVED_TOGETHER", 10)
    deliver(tmp_path, minutes(0, 35))
    with Journal(tmp_path, create=True) as kept:
        whole = kept.samples()
        kept.archive.mkdir()
        whole.head(10).write_parquet(kept.archive / f"{10:012}.parquet")
        assert kept.samples().equals(whole)
        kept.archive_until(29)
        assert len(list(kept.archive.iterdir())) == 2
        assert kept.samples().equals(whole)
        assert kept.samples(5, 25)["id"].to_list() == list(range(6, 26))
        assert kept.samples(3, 7)["id"].to_list() == [4, 5, 6, 7]


def test_live_samples_join_imported_rows_in_the_drive_s_zone(tmp_path):
    shieldcast.import_files(tmp_path, pl.DataFrame(minutes(0, 5)), time_zone="Asia/Shanghai")
    deliver(tmp_path, [*minutes(5, 6), {"time": "2024-06-01T00:06:30Z", "head_vertical": 6}])
    shieldcast.import_files(tmp_path, pl.DataFrame(minutes(7, 9)))
    log = shieldcast.export(tmp_path)
    assert log["head_vertical"].to_list() == list(range(9))
    assert log["time"][6] == (START + timedelta(minutes=6)).replace(
        tzinfo=ZoneInfo("Asia/Shanghai")
    )


def test_samples_with_no_time_keep_their_order(tmp_path):
    deliver(tmp_path, [{"head_vertical": n % 3} for n in range(9)])
    assert shieldcast.export(tmp_path)["head_vertical"].to_list() == [0, 1, 2] * 3


def test_a_simulation_is_not_mixed_with_live_samples(tmp_path):
    deliver(tmp_path, minutes(0, 5))
    with pytest.raises(InputError, match="mix simulated and real"):
        shieldcast.simulate(tmp_path, rings=2)
    assert shieldcast.export(tmp_path).height == 5


def test_a_backup_holds_what_an_open_journal_has_stored(tmp_path):
    shieldcast.import_files(drive := tmp_path / "drive", pl.DataFrame(minutes(0, 5)))
    with Journal(drive, create=True):
        deliver(drive, minutes(5, 9))
        assert shieldcast.export(shieldcast.backup(drive, tmp_path / "copy")).height == 9
    with pytest.raises(InputError, match="exists already"):
        shieldcast.backup(drive, tmp_path / "copy")


def test_a_damaged_journal_is_named(tmp_path):
    deliver(tmp_path, minutes(0, 5))
    (tmp_path / "journal.sqlite").write_bytes(b"rubbish" * 1000)
    with pytest.raises(DriveError, match=r"journal\.sqlite cannot be used"):
        shieldcast.export(tmp_path)
