import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import shieldcast
from shieldcast.channels import ATTITUDE
from shieldcast.simulator import simulate


def position(log, **options):
    return shieldcast.backtest_attitude(log, **options).groups["position"]


def test_persistence_repeats_the_last_reading_and_drift_continues_a_line(by_ring):
    log = by_ring({"head_vertical": 0.5 * np.arange(1.0, 41)})
    assert (
        shieldcast.forecast_attitude(log, model="persistence")["head_vertical"].forecast == [20] * 5
    )
    assert_allclose(
        shieldcast.forecast_attitude(log, model="drift", horizon=3)["head_vertical"].forecast,
        [20.5, 21, 21.5],
    )


def test_it_comes_close_to_the_best_possible_forecast_of_a_known_process(by_ring, wandering):
    columns = wandering(1500)
    scores = shieldcast.backtest_attitude(by_ring(columns), from_ring=500).channels["head_vertical"]
    head = columns["head_vertical"] - 5
    best = np.abs(head[500:] - 1.6 * head[499:-1] + 0.66 * head[498:-2]).mean()
    assert best * 0.98 < scores.by_step[0].mae < best * 1.08


def test_it_learns_that_the_shield_turns_away_from_the_thrust(by_ring):
    rng = np.random.default_rng(0)
    push = rng.normal(size=600)
    jacks = {
        f"jack_pressure_{n}": 100 + 10 * push * side for n, side in enumerate([0, 1, 0, -1], 1)
    }
    head = {"head_horizontal": np.r_[0, np.cumsum(-push)[:-1]]}
    assert position(by_ring(head | jacks), horizon=1).overall.skill > 0.5
    assert position(by_ring(head), horizon=1).overall.skill < 0.05


def test_on_a_random_walk_it_costs_next_to_nothing_and_claims_nothing(by_ring):
    walk = np.random.default_rng(0).normal(size=(2, 1200)).cumsum(axis=1)
    scores = position(by_ring({"head_vertical": walk[0], "tail_vertical": walk[1]}), from_ring=100)
    assert scores.overall.skill > -0.025
    assert not scores.significance.significant


def test_where_its_record_is_poor_it_falls_back_and_says_so(by_sample):
    rng = np.random.default_rng(0)
    rare_ticks = np.cumsum(rng.choice([-1.0, 0, 1], p=[0.03, 0.94, 0.03], size=3000))
    log = by_sample({"head_vertical": rare_ticks})
    assert shieldcast.forecast_attitude(log)["head_vertical"].leans_on_persistence
    assert position(log).overall.skill > -0.01


def test_a_mirrored_drive_gets_mirrored_forecasts(ring_log):
    mirrored = ring_log.with_columns(-pl.col("^.*_horizontal$")).rename(
        {f"jack_pressure_{n}": f"jack_pressure_{8 - n}" for n in (2, 3, 5, 6)}
    )
    one, other = (shieldcast.forecast_attitude(log) for log in (ring_log, mirrored))
    assert_allclose(
        one["tail_horizontal"].forecast, np.negative(other["tail_horizontal"].forecast), atol=1e-6
    )
    assert_allclose(one["tail_vertical"].upper, other["tail_vertical"].upper, atol=1e-6)


@given(st.sets(st.sampled_from(ATTITUDE), min_size=1, max_size=5))
def test_any_subset_of_channels_is_forecast(sample_log, channels):
    outlook = shieldcast.forecast_attitude(
        sample_log.head(80).select("time", "advance_speed", *channels), horizon=2
    )
    assert {each.channel for each in outlook.channels} == channels
    assert (
        outlook.frame()
        .select(pl.col("lower") < pl.col("upper"))
        .to_series()
        .all(ignore_nulls=False)
    )


def test_a_channel_that_starts_late_is_forecast_from_then_on(by_ring, wandering):
    columns = wandering(300)
    columns["tail_vertical"][:200] = np.nan
    made = shieldcast.backtest_attitude(by_ring(columns), from_ring=150).predictions
    assert made.filter(channel="tail_vertical")["ring"].min() == 201
    assert made["lower"].is_finite().all()


@pytest.fixture(scope="module")
def simulated():
    return shieldcast.backtest_attitude(simulate(rings=120, seed=4).log, from_ring=20)


@pytest.mark.parametrize("group", ["position", "roll", "pitch", "azimuth"])
def test_it_beats_persistence_on_a_simulated_drive_with_honest_bands(simulated, group):
    scores = simulated.groups[group]
    assert scores.overall.skill > 0.05
    assert scores.significance.significant
    assert scores.overall.coverage == pytest.approx(0.9, abs=0.02)


def test_north_is_crossed_like_any_other_bearing(simulated):
    made = simulated.predictions.filter(channel="front_azimuth").drop_nulls("actual")
    north = made.filter((pl.col("forecast") < 0.5) | (pl.col("forecast") > 359.5))
    assert north["forecast"].min() < 0.01
    assert 359.99 < north["forecast"].max() < 360
    assert (north["forecast"] - north["actual"]).abs().max() < 1
    assert north["actual"].is_between(north["lower"], north["upper"]).mean() > 0.8
