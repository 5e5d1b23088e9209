"""Rings rise as mechanics says they should, and by as much as the uplift paper found."""

from dataclasses import replace

import numpy as np
import pytest

from shieldcast.simulator import GroutOrder, HighRatio, Machine, WetGround, simulate
from shieldcast.simulator.lining import Surroundings, net_buoyancy, rise

RING = 30
USUAL = {
    "density": 1.8,
    "filling": 1.55,
    "middle_share": 0.3,
    "crown_pressure": 0.0,
    "setting_time": 7.0,
    "ground_bed": 1e4,
    "jack_force": 0.0,
    "jack_moment": 0.0,
    "play": 1.0,
}


def steady(**changes) -> Surroundings:
    arrays = {name: np.full(70, value) for name, value in (USUAL | changes).items()}
    return Surroundings(cleared=2.5 * np.arange(70), **arrays)


def stable(surroundings: Surroundings) -> float:
    return rise(Machine(), surroundings).stable[RING]


def test_buoyancy_is_archimedes():
    displaced, concrete = np.pi * 4.25**2, np.pi * 8.1 * 0.4
    floating = 2.5 * concrete / displaced
    lift = net_buoyancy(Machine(), np.array([floating, floating + 1]))
    np.testing.assert_allclose(lift, [0.0, 9.81 * displaced], atol=1e-9)


def test_a_ring_that_displaces_less_than_its_weight_stays_put():
    assert stable(steady(density=0.4)) == 0


@pytest.mark.parametrize(
    "change",
    [
        {"density": 1.9},
        {"filling": 1.0},
        {"middle_share": 0.27},
        {"crown_pressure": -0.2},
        {"setting_time": 8.0},
        {"ground_bed": 5e3},
        {"jack_force": 200.0},
        {"jack_moment": 1e4},
    ],
    ids=lambda change: next(iter(change)),
)
def test_each_cause_raises_the_uplift(change):
    assert stable(steady(**change)) > 1.01 * stable(steady())


def test_a_ring_rises_from_nothing_and_is_stable_within_a_day():
    hours = np.arange(-1.0, 25.0)
    rising = rise(Machine(), steady())
    share = rising.at(np.full(len(hours), RING), hours) / rising.stable[RING]
    assert share[0] == share[1] == 0
    assert (np.diff(share[1:]) > 0).all()
    assert 0.3 < share[hours == 6] < 0.8
    assert share[-1] == pytest.approx(1, abs=0.01)


def test_a_ring_that_waits_at_the_tail_sets_lower():
    working = steady()
    stopped = replace(working, cleared=working.cleared + 48 * (np.arange(70) > RING))
    assert stable(stopped) < 0.85 * stable(working)


@pytest.fixture(scope="module")
def uplift():
    """Return the mean uplift of rings 31 to 70 on each of several seeds."""

    def measure(cases=(), ratio=None):
        orders = []
        if ratio is not None:
            middle = 4.7 / (1 + ratio)
            orders = [GroutOrder(20, (ratio * middle, middle, 1.05, 1.05, middle, ratio * middle))]
        drives = (simulate(80, seed, cases=cases, grouting=orders) for seed in range(20, 30))
        return np.array([drive.rings["uplift"][30:70].mean() for drive in drives])

    return measure


def test_wet_ground_takes_40_mm_to_60_and_grouting_gains_little(uplift):
    wet = [WetGround(20, 80)]
    usual, raised = uplift(), uplift(wet)
    assert usual.mean() == pytest.approx(40, abs=5)
    assert raised.mean() == pytest.approx(60, abs=5)
    # The gap is least where the crews, left to themselves, would have drifted to a high ratio.
    assert (raised > 1.1 * usual).all()
    assert (uplift(wet, ratio=1.5) > 0.93 * raised).all()


def test_a_high_ratio_gives_60_mm_and_an_order_of_the_usual_one_40(uplift):
    high = [HighRatio(20, 80)]
    raised, cured = uplift(high), uplift(high, ratio=1.7)
    assert raised.mean() == pytest.approx(60, abs=5)
    assert cured.mean() == pytest.approx(40, abs=5)
    assert (cured < 0.8 * raised).all()


def test_an_extreme_split_is_no_better_than_the_usual_one(uplift):
    assert (uplift(ratio=0.5) > uplift(ratio=1.7)).all()


def test_the_truth_names_each_ring_and_its_case():
    rings = simulate(40, cases=[WetGround(5, 9), HighRatio(31, 50)]).rings
    assert rings["case"].to_list() == (
        [None] * 4 + ["wet_ground"] * 5 + [None] * 21 + ["high_ratio"] * 10
    )
    np.testing.assert_allclose(rings["chainage"], 1.6 * np.arange(1, 41) - 10)


def test_a_case_outside_the_drive_is_refused():
    with pytest.raises(ValueError, match="first_ring"):
        WetGround(9, 5)
    with pytest.raises(ValueError, match="within the 10 rings"):
        simulate(10, cases=[HighRatio(11, 20)])
