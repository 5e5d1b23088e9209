import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import shieldcast
from shieldcast.analysis.answers import Analysis
from shieldcast.errors import DriveError, InputError, NotEnoughDataError
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.forecast import UpliftOutlook
from shieldcast.uplift.walk_forward import MODELS


def same_up_to(ring, one, other):
    assert np.isfinite(one.record.forecast[ring - 1]).all()
    for mine, theirs in zip(one.record, other.record, strict=True):
        assert_allclose(mine[:ring], theirs[:ring], rtol=1e-9)


@pytest.fixture(scope="module")
def unaltered(site, walked):
    return cache(lambda ages, model: walked(*site(50, ages=ages), uplift={"model": model}))


@settings(max_examples=12)
@given(
    ring=st.integers(20, 45),
    change=st.floats(-30, 30),
    keep=st.integers(1, 4),
    ages=st.sampled_from([(25,), (7, 16, 26), (10,)]),
    model=st.sampled_from(["local", "grnn"]),
)
def test_a_reading_not_yet_taken_changes_nothing(
    site, walked, unaltered, ring, change, keep, ages, model
):
    log, survey = site(50, ages=ages)
    later = pl.col("time") > log["time"][ring - 1]
    altered = survey.filter(~later | (pl.col("ring") % keep == 0))
    altered = altered.with_columns(pl.col("uplift") + later * change)
    same_up_to(ring, unaltered(ages, model), walked(log, altered, uplift={"model": model}))


@pytest.mark.parametrize("model", MODELS)
def test_later_rings_of_the_log_change_nothing(site, walked, model):
    log, survey = site(45, ages=(9, 26))
    cut = [frame.filter(pl.col("time") <= log["time"][29]) for frame in (log, survey)]
    rule = {"model": model}
    same_up_to(30, walked(log, survey, uplift=rule), walked(*cut, uplift=rule))


def test_the_live_forecast_is_the_backtest_s(site, walked):
    frames = site(80, ages=(9, 26))
    now = UpliftOutlook.of(walked(*frames, to_ring=60)).rings[0]
    then = UpliftBacktest.of(walked(*frames)).predictions.filter(ring=60)
    assert (now.forecast, now.upper) == pytest.approx(then.select("forecast", "upper").row(0))


def test_site_practice_is_the_mean_of_the_last_five_readings_known(site, walked):
    log, survey = site(60)
    found = UpliftBacktest.of(walked(log, survey, uplift={"model": "sma"}), 30).predictions
    for ring, forecast in found.select("ring", "forecast").rows():
        known = survey.filter(pl.col("time") <= log["time"][ring - 1])
        assert forecast == pytest.approx(known["uplift"].tail(5).mean())


@pytest.mark.parametrize("model", ["local", "xgboost-published", "bp", "grnn"])
def test_each_model_learns_a_planted_lever(site, walked, model):
    found = UpliftBacktest.of(walked(*site(160), uplift={"model": model}), 80)
    assert found.overall.mae < 0.9 * min(found.averages.values())
    assert found.overall.coverage > 0.8


def test_early_readings_are_projected_along_the_drive_s_own_curve(site, walked):
    """The planted rise is a parabola, quite unlike the curve that is assumed at first."""
    known = walked(*site(90, lever=0, ages=(12, 18, 25))).now.known
    early = known.uplift[known.variance > 0]
    assert len(early) >= 4
    assert early == pytest.approx(50, abs=4)


def test_early_readings_show_a_shift_sooner_and_it_is_flagged(site, walked):
    log, survey = site(130, lever=0, ages=(12, 25))
    survey = survey.with_columns(pl.col("uplift") * (1 + 0.4 * (pl.col("ring") >= 100)))
    outlook = UpliftOutlook.of(walked(log, survey, to_ring=107))
    assert outlook.naive == pytest.approx(50, abs=2)
    assert outlook.rings[0].forecast > 62
    assert outlook.trend.direction == "rising"
    assert UpliftOutlook.of(walked(log, survey, to_ring=99)).trend is None


def test_one_slip_of_the_pen_hardly_moves_the_forecast(site, walked):
    log, survey = site(100, lever=0)
    slipped = survey.with_columns(pl.col("uplift") + 150 * (pl.col("ring") == 90))
    assert UpliftOutlook.of(walked(log, slipped)).rings[0].forecast == pytest.approx(50, abs=3)


@pytest.mark.parametrize(
    "chosen", [pl.col("ring") <= 30, pl.col("ring") % 5 == 0, pl.col("ring") == 9]
)
def test_few_readings_give_a_sensible_forecast(site, walked, chosen):
    log, survey = site(150, lever=0)
    for ring in UpliftOutlook.of(walked(log, survey.filter(chosen))).rings:
        assert 35 < ring.lower < 50 < ring.upper < 65


def test_a_survey_of_rings_and_uplift_alone_is_known_ten_rings_on(site, walked):
    log, survey = site(60)
    walk = walked(log.select("ring", "thrust"), survey.drop("time"), to_ring=40)
    assert UpliftOutlook.of(walk).last_read == 30


def test_a_kept_walk_gives_what_a_fresh_one_does_after_late_and_new_data(site, tmp_path):
    log, survey = site(90, ages=(9, 26))
    first = pl.col("time") <= log["time"][59]
    in_time = first & (pl.col("ring") != 40)
    shieldcast.import_files(tmp_path / "kept", log.filter(first), survey.filter(in_time))
    shieldcast.fit_uplift(tmp_path / "kept")
    shieldcast.import_files(tmp_path / "kept", log.filter(~first), survey.filter(~in_time))
    shieldcast.import_files(tmp_path / "fresh", log, survey)
    walked = []
    kept = shieldcast.backtest_uplift(tmp_path / "kept", progress=lambda _, n, __: walked.append(n))
    assert walked[0] == 43  # Ring 40's first reading was taken as that one was built.
    assert_array_equal(kept.predictions, shieldcast.backtest_uplift(tmp_path / "fresh").predictions)


def test_a_walk_travels_to_a_worker_without_its_log(sample_log, drive_from):
    walk = Analysis(drive_from(sample_log)).walk_forward()
    assert len(pickle.dumps(walk)) < sample_log.estimated_size() / 5


def test_a_damaged_record_is_named(site, tmp_path):
    shieldcast.import_files(tmp_path, *site(30))
    shieldcast.fit_uplift(tmp_path).file.write_bytes(b"rubbish")
    with pytest.raises(DriveError, match="uplift fit"):
        shieldcast.predict_uplift(tmp_path)


def test_what_is_lacking_is_named(site, walked, drive_from):
    log, survey = site(30, ages=(4, 8))
    with pytest.raises(NotEnoughDataError, match="no uplift readings"):
        walked(log)
    with pytest.raises(NotEnoughDataError, match=r"lower uplift\.stable_hours"):
        walked(log, survey)
    with pytest.raises(NotEnoughDataError, match="nothing to score"):
        UpliftBacktest.of(walked(*site(30)), 29)
    drive = drive_from(log, uplift={"model": "magic"})
    with pytest.raises(InputError, match="local, xgboost-published"):
        Analysis(drive).walk_forward()
