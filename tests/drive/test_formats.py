"""Drives that earlier versions wrote from simulated logs. Every version must open them."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

from shieldcast import export, import_files, undo
from shieldcast.drive.store import Drive
from shieldcast.sensing.drives import judged


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(
        Path(__file__).parents[1] / "drives" / name, tmp_path / name
    )


def test_a_drive_of_format_1_opens_whole(copy):
    folder = copy("format-1")
    drive = Drive.open(folder)
    assert drive.simulated
    assert drive.settings.machine.diameter == 8.84
    assert (judged(drive).log.shape, drive.newest_live) == ((1436, 58), 3)
    assert judged(drive).log["time"][-1] == datetime(2024, 3, 5, 2, 8, 36)
    assert judged(drive).log["head_vertical"].sum() == pytest.approx(12722.6)
    assert (judged(drive).survey.height, judged(drive).survey["uplift"].sum()) == (
        4,
        pytest.approx(46.4),
    )
    assert drive.ground.table["cohesion"].sum() == pytest.approx(21949.252)
    assert judged(drive).alignment.stationing.spans == [(-40, 73)]
    assert export(folder, "forecasts")["upper"].to_list() == [1.5, 2.75]
    assert export(folder, "journal")["kind"].to_list() == ["decision"]


def test_the_earliest_drive_opens_whole_and_takes_more(copy):
    folder = copy("format-1-earliest")
    log = export(folder)
    assert log.shape == (40, 6)
    assert log["time"][-1] == datetime(2024, 3, 4, 7, 31, 12)
    assert log.select("head_vertical", "thrust").sum().row(0) == pytest.approx((46.3, 1439150))
    assert import_files(folder, log[-1:].with_columns(time=datetime(2024, 3, 4, 8))).rows == 41
    undo(folder)
    assert export(folder).equals(log)


def test_a_drive_made_before_there_were_kinds_still_opens(drive):
    manifest = json.loads((drive / "manifest.json").read_text())
    del manifest["logs"][0]["kind"]
    (drive / "manifest.json").write_text(json.dumps(manifest))
    (copy,) = (drive / "imports").iterdir()
    pl.read_parquet(copy.read_bytes()).select("Ring", "Head vertical", "DX").write_parquet(copy)
    import_files(drive, columns={"DX": "uplift"})
    assert export(drive).rows() == [(1, 5), (2, 6), (3, 7)]
    assert judged(Drive.open(drive)).survey["source"][0] == "first.csv, row 2"
