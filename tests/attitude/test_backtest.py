import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast import InputError


def test_forecasts_start_from_the_row_before_the_last_fifteen_per_cent(ring_log):
    made = shieldcast.backtest_attitude(ring_log.head(200)).predictions
    assert made.columns[:8] == [
        "time",
        "ring",
        "step",
        "channel",
        "forecast",
        "lower",
        "upper",
        "actual",
    ]
    assert made["ring"].unique().sort().to_list() == list(range(170, 201))
    assert made.height == 31 * 5 * 4


def test_actuals_are_the_raw_readings_and_a_missing_ring_is_never_closed_up(ring_log):
    spiked = pl.col("head_vertical") + 500 * (pl.col("ring") == 230)
    log = ring_log.with_columns(spiked).filter(~pl.col("ring").is_in([220, *range(235, 243)]))
    made = shieldcast.backtest_attitude(log, from_ring=210).predictions
    raw = log.unpivot(index="ring", variable_name="channel", value_name="raw").rename(
        {"ring": "then"}
    )
    joined = made.with_columns(then=pl.col("ring") + pl.col("step")).join(
        raw, ["then", "channel"], "left"
    )
    assert joined["actual"].equals(joined["raw"])
    assert joined["actual"].max() > 400
    assert set(made["ring"]) == set(log.filter(pl.col("ring") >= 210)["ring"])


def test_scores_are_those_of_the_predictions(ring_log):
    backtest = shieldcast.backtest_attitude(ring_log, interval=0.8)
    last = ring_log.unpivot(index="ring", variable_name="channel", value_name="last")
    made = backtest.predictions.drop_nulls("actual").join(last, ["ring", "channel"])
    figures = made.group_by("channel", "step").agg(
        mae=(pl.col("actual") - pl.col("forecast")).abs().mean(),
        naive_mae=(pl.col("actual") - pl.col("last")).abs().mean(),
        coverage=pl.col("actual").is_between("lower", "upper").mean(),
    )
    both = backtest.frame().join(figures, ["channel", "step"])
    assert both.height == 20
    for name in ("mae", "naive_mae", "coverage"):
        assert both[name].to_list() == pytest.approx(both[f"{name}_right"].to_list())


def test_the_rings_chosen_change_which_forecasts_are_scored_and_not_the_forecasts(ring_log):
    whole = shieldcast.backtest_attitude(ring_log, from_ring=1).predictions
    part = shieldcast.backtest_attitude(ring_log, from_ring=100, to_ring=120)
    assert part.rings == (100, 120)
    assert part.predictions["upper"].to_list() == pytest.approx(
        whole.filter(pl.col("ring").is_between(100, 120))["upper"].to_list()
    )
    assert shieldcast.backtest_attitude(ring_log, to_ring=100).rings == (85, 100)


def test_a_steady_swing_past_the_limit_is_warned_of_with_fewer_false_alarms(by_ring):
    ring = np.arange(1200)
    swing = np.where(ring // 60 % 2, 58, 38) * np.sin(ring * np.pi / 30)
    noise = np.random.default_rng(0).normal(size=1200) * 0.3
    found = shieldcast.backtest_attitude(
        by_ring({"head_vertical": swing + noise}), from_ring=600
    ).warnings
    assert found.forecast.hits == found.forecast.exits == 10
    assert found.forecast.mean_lead >= 4
    assert found.forecast.false_alarms < 3
    assert found.near_limit.false_alarms == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"from_ring": 900}, "Choose from 1 to 250"),
        ({"from_ring": 50, "to_ring": 40}, "the lower first"),
        ({"model": "oracle"}, "online, persistence, drift"),
        ({"horizon": 0}, "horizon: it should be greater than or equal to 1"),
        ({"predictions": "out.txt"}, r"must end in one of \.csv"),
    ],
)
def test_a_wrong_option_is_named_with_its_remedy(ring_log, options, message):
    with pytest.raises(InputError, match=message):
        shieldcast.backtest_attitude(ring_log, **options)


def test_rings_cannot_be_chosen_in_a_log_without_them(by_sample, wandering):
    with pytest.raises(InputError, match="no ring numbers"):
        shieldcast.backtest_attitude(by_sample(wandering(50)), from_ring=3)
