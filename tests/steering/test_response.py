import drives
import numpy as np
import polars as pl
import pytest
from steering import recovered, responses, what_if

import shieldcast
from shieldcast.errors import NotEnoughDataError
from shieldcast.simulator import simulate


@pytest.mark.parametrize("seed", range(3))
def test_the_gain_is_recovered_where_a_plain_regression_misses_it(steered, seed):
    log = steered(400, seed=seed)
    height = (log["jack_pressure_1"] - log["jack_pressure_4"]) / 600
    turn = (log["head_vertical"] - log["tail_vertical"]).diff()
    assert np.polyfit(height[1:], turn[1:], 1)[0] > -35
    for plane in shieldcast.steering_response(log).planes:
        assert plane.per_ring == pytest.approx(-5, rel=0.2)
        assert plane.pinned_down


def test_gaps_and_spikes_leave_it_alone(steered):
    spike = 400 * (pl.col("ring") % 37 == 0)
    log = steered(400).filter(pl.col("ring") % 29 != 0).with_columns(pl.col("^head_.*$") + spike)
    for plane in shieldcast.steering_response(log).planes:
        assert plane.per_ring == pytest.approx(-5, rel=0.2)


def test_in_the_simulator_the_planted_gain_is_recovered():
    assert recovered(seed=200) == pytest.approx(1, abs=0.2)


def test_a_what_if_matches_what_then_happens():
    _, forecast, _, true = what_if(seed=200)
    effect, real = (paths[0, :2, -1] - paths[1, :2, -1] for paths in (forecast, true))
    assert effect == pytest.approx(real, rel=0.3)


@pytest.mark.usefixtures("real_drives")
@pytest.mark.parametrize("name", ["zj_rings.csv", "tsjy_uplift_rings.csv"])
def test_real_shields_turn_away_from_their_thrust_in_every_stretch(name):
    assert (responses(drives.steered(name), every=100)[..., 0] < 0).all()


def test_a_log_by_sample_needs_only_its_ring_numbers_for_distance():
    log = simulate(80, seed=5).log
    by_rings = shieldcast.steering_response(log.drop("chainage")).planes
    # The planted 4.5 and 3.0 mm/m per metre, over a 10 m shield and a 1.6 m ring.
    assert [plane.per_ring for plane in by_rings] == pytest.approx([-7.2, -4.8], rel=0.3)
    with pytest.raises(NotEnoughDataError, match="planned by distance"):
        shieldcast.steering_response(log.drop("ring", "^jack_stroke_.*$"))


def test_a_counter_that_leaps_is_no_gap_where_the_chainage_goes_on(confirmed):
    log = simulate(50, seed=5, faults=False).log
    leapt = log.with_columns(pl.col("ring") + 100 * (pl.col("ring") > 45))
    assert shieldcast.steering_response(confirmed(leapt)).planes == (
        shieldcast.steering_response(confirmed(log)).planes
    )


def test_missing_channels_are_named(steered):
    with pytest.raises(NotEnoughDataError, match="tail_vertical, the pressures"):
        shieldcast.steering_response(steered().drop("tail_vertical", "^jack_pressure_[1-4]$"))
