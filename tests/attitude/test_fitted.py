import polars as pl
import pytest
from polars.testing import assert_frame_equal

import shieldcast


def steps_worked(drive):
    totals = [0]
    outlook = shieldcast.forecast_attitude(
        drive, progress=lambda _what, _done, total: totals.append(total)
    )
    return totals[-1], outlook.frame()


@pytest.mark.parametrize("which", ["ring_log", "sample_log"])
def test_a_forecast_costs_only_the_new_rows_and_equals_a_fresh_fit(tmp_path, request, which):
    log = request.getfixturevalue(which)
    log = log.filter(pl.col("^advance_speed$") >= 1).head(250) if which == "sample_log" else log
    shieldcast.import_files(tmp_path, log.head(-20))
    assert shieldcast.fit_attitude(tmp_path).steps == log.height - 20
    shieldcast.import_files(tmp_path, log.tail(20))

    fresh = shieldcast.forecast_attitude(log).frame()
    for new_steps in (20, 0):
        worked, resumed = steps_worked(tmp_path)
        assert worked == new_steps
        assert_frame_equal(resumed, fresh)


def test_a_corrected_row_or_setting_is_never_answered_from_the_old_fit(tmp_path, ring_log):
    shieldcast.run(tmp_path, ring_log)
    assert steps_worked(tmp_path)[0] == 0

    shieldcast.import_files(
        tmp_path, ring_log.slice(100, 2).with_columns(pl.col("head_vertical") + 3)
    )
    assert steps_worked(tmp_path)[0] == 250

    toml = tmp_path / "drive.toml"
    toml.write_text(toml.read_text("utf-8").replace("interval = 0.9", "interval = 0.8"), "utf-8")
    assert steps_worked(tmp_path)[0] == 250


def test_a_damaged_model_file_is_refused_by_name_until_it_is_fitted_again(tmp_path, ring_log):
    shieldcast.import_files(tmp_path, ring_log)
    file = shieldcast.fit_attitude(tmp_path).file
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(shieldcast.DriveError, match=r"attitude-online\.safetensors is damaged"):
        shieldcast.forecast_attitude(tmp_path)
    shieldcast.fit_attitude(tmp_path)
    assert shieldcast.forecast_attitude(tmp_path).ring == 250


def test_a_run_after_a_new_file_forecasts_only_its_rows_and_gives_the_same(tmp_path, ring_log):
    totals = []
    shieldcast.run(tmp_path / "daily", ring_log.head(230))
    again = shieldcast.run(
        tmp_path / "daily",
        ring_log.tail(20),
        progress=lambda _what, _done, total: totals.append(total),
    )
    afresh = shieldcast.run(tmp_path / "whole", ring_log)
    assert totals == [20]
    assert_frame_equal(
        again.assessment.backtest.predictions, afresh.assessment.backtest.predictions
    )
    assert again.assessment.outlook.frame().equals(
        shieldcast.run(tmp_path / "daily").assessment.outlook.frame()
    )


def test_a_corrected_row_is_learned_afresh(tmp_path, ring_log):
    corrected = ring_log.with_columns(pl.col("head_vertical") + 5 * (pl.col("ring") == 200))
    shieldcast.run(tmp_path / "daily", ring_log)
    again = shieldcast.run(tmp_path / "daily", corrected.filter(ring=200)).assessment
    assert_frame_equal(
        again.backtest.predictions, shieldcast.backtest_attitude(corrected).predictions
    )
