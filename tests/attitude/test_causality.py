"""Nothing sees the future, and a live drive gets the backtest's numbers."""

from functools import cache, partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import shieldcast

MADE = ["time", "ring", "step", "channel", "forecast", "lower", "upper", "chance"]

FUTURES = {
    "shifted": lambda values, _rng: values + 50,
    "noise": lambda values, rng: rng.normal(size=len(values)) * 300,
    "zeros": lambda values, _rng: 0 * values,
    "blank": lambda values, _rng: np.nan * values,
    "frozen": lambda values, _rng: np.full_like(values, values[0]),
}


def with_faults(log):
    row = pl.int_range(pl.len())
    deviations = pl.col("^(head|tail)_.*$")
    return (
        log.with_columns(
            pl.when(row.is_between(70, 73)).then(0.0).otherwise(deviations).name.keep()
        )
        .with_columns(pl.col("head_vertical") + 300 * (row == 90) + 150 * (row > 110))
        .filter(~row.is_in([50, 51, 100]))
    )


@pytest.fixture(scope="module", params=["ring", "sample", "strokes only"])
def log(request, ring_log, sample_log):
    samples = with_faults(sample_log.head(300).drop("^(articulation_(hor|ver)|rear_).*$"))
    return {
        "ring": with_faults(ring_log.head(140)),
        "sample": samples,
        "strokes only": samples.drop("ring", "chainage", "advance_speed"),
    }[request.param]


def horizon_of(log):
    return 2 if "time" in log.columns else 5


def forecasts(log, model):
    backtest = shieldcast.backtest_attitude(log, model=model, horizon=horizon_of(log), from_ring=1)
    return backtest.predictions.select(MADE)


@pytest.fixture(scope="module")
def unchanged(log):
    """Return a function that gives a model's forecasts over the whole log."""
    return cache(partial(forecasts, log))


@settings(max_examples=12)
@given(
    share=st.floats(0.3, 0.95),
    future=st.sampled_from([*FUTURES, "cut"]),
    model=st.sampled_from(["online", "online", "drift"]),
)
def test_rows_after_an_origin_never_change_its_forecast_or_interval(
    log, unchanged, share, future, model
):
    known = int(share * log.height)
    changed = log.head(known)
    if future != "cut":
        rng = np.random.default_rng(known)
        later = log.slice(known)
        measured = later.select(pl.col(pl.Float64))
        later = later.with_columns(
            pl.Series(c.name, FUTURES[future](c.to_numpy(), rng)) for c in measured
        )
        changed = pl.concat([changed, later.fill_nan(None)])
    key = "time" if "time" in log.columns else "ring"
    past = pl.col(key) <= log[key][known - 1]

    expected = unchanged(model).filter(past)
    assert expected.height > 500
    assert_frame_equal(forecasts(changed, model).filter(past), expected, rel_tol=0, abs_tol=1e-9)


@pytest.mark.parametrize("model", ["online", "drift", "persistence"])
def test_rows_given_one_at_a_time_get_the_backtest_s_forecasts(log, unchanged, model):
    key = "time" if "time" in log.columns else "ring"
    expected = unchanged(model).sort("channel", "step").partition_by(key, as_dict=True)
    tracker = shieldcast.track_attitude(log.head(45), model=model, horizon=horizon_of(log))
    outlooks = [tracker.update(sample) for sample in log.slice(45).iter_rows(named=True)]
    live = pl.concat(each.frame().sort("channel", "step") for each in outlooks)
    made = pl.concat(expected[(getattr(each, key),)] for each in outlooks)
    assert_allclose(live.select(MADE[4:]), made.select(MADE[4:]), atol=1e-7)
