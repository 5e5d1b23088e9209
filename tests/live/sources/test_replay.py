from datetime import datetime, timedelta

import polars as pl
import pytest

import shieldcast
from shieldcast.errors import DriveError
from shieldcast.live.sources.replay import schedule
from shieldcast.settings.sources import ReplaySettings

SECONDS = [0, 10, 20, 30, 1000, 2000, 2010, 90_000]
LOG = pl.DataFrame(
    {
        "time": [datetime(2024, 3, 1) + timedelta(seconds=s) for s in SECONDS],
        "ring": [1, 1, 1, 1, 2, 2, 3, 3],
        "head_vertical": [1.0, None, 3, 4, 5, 6, 7, 8],
        "advance_speed": [40.0, 40, 40, 40, 0, 0, 40, 40],
    }
)
FAST = 'kind = "replay"\ndrive = "old"\nspeed = 0\n'


@pytest.fixture
def old(tmp_path):
    shieldcast.import_files(tmp_path / "old", LOG)


@pytest.mark.usefixtures("old")
def test_every_row_comes_once_through_a_full_disk_and_a_restart(build, sink):
    source = build(FAST)
    assert not source.simulated
    sink.full = True
    sink.follow(source)
    sink.hears("The disk is full")
    sink.stop()
    sink.full = False
    sink.follow(build(FAST.replace("speed = 0", "speed = 1000\nlongest_pause = 3600")))
    sink.gets(ring=1)
    sink.stop()
    assert len(sink.samples) < LOG.height
    sink.follow(source)
    sink.hears("has reached its end")
    assert sink.samples == LOG.to_dicts()


@pytest.mark.usefixtures("old")
def test_it_starts_from_a_ring(build, sink):
    sink.follow(build(FAST + "from_ring = 2"))
    sink.hears("has reached its end")
    assert sink.column("ring") == [2, 2, 3, 3]
    with pytest.raises(DriveError, match=r"source\.from_ring: .* does not reach ring 4"):
        build(FAST + "from_ring = 4")


def test_a_simulated_drive_says_so(build, tmp_path):
    shieldcast.import_files(tmp_path / "old", LOG.with_columns(simulated=True))
    assert build(FAST).simulated


def test_standstills_and_gaps_are_cut_short():
    due = schedule(LOG, ReplaySettings(drive="a", speed=10, longest_pause=4))
    assert due[[0, 1, 2, 3, 5, 6, 7]] == pytest.approx([0, 1, 2, 3, 7, 8, 12])


def test_a_log_without_times_goes_at_its_rate():
    assert list(schedule(LOG.drop("time")[:3], ReplaySettings(drive="a", rate=4))) == [0, 0.25, 0.5]
