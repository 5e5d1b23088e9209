from datetime import datetime

import pytest

import shieldcast


@pytest.fixture
def tracker(tmp_path, by_sample, wandering):
    shieldcast.import_files(tmp_path, by_sample(wandering(60)), time_zone="Asia/Shanghai")
    return shieldcast.track_attitude(tmp_path)


@pytest.mark.parametrize("time", [datetime(2024, 5, 1, 1), "2024-05-01 01:00", "2024-04-30T17:00Z"])
def test_a_live_row_s_time_is_read_by_the_drive_s_clock(tracker, time):
    outlook = tracker.update({"time": time, "head_vertical": 3.0})
    assert outlook.time.isoformat() == "2024-05-01T01:00:00+08:00"


@pytest.mark.parametrize("sample", [{"time": "noon"}, {"head_vertical": "high"}])
def test_a_row_that_is_not_numbers_is_refused_and_changes_nothing(tracker, sample):
    with pytest.raises(shieldcast.InputError, match="A sample takes numbers"):
        tracker.update(sample)
    assert tracker.outlook().steps_seen == 60


def test_a_repeated_row_counts_once_and_an_old_or_misspelt_one_is_refused(tracker):
    row = {"time": "2024-05-01 01:00", "head_vertical": 3.0}
    assert tracker.update(row).steps_seen == tracker.update(row).steps_seen == 61
    with pytest.raises(shieldcast.InputError, match="not after the last"):
        tracker.update({"time": "2024-05-01 00:30", "head_vertical": 3.0})
    with pytest.raises(shieldcast.InputError, match="Did you mean head_vertical"):
        tracker.update({"time": "2024-05-01 01:01", "head_vertcal": 130.0})
    assert tracker.outlook().steps_seen == 61
