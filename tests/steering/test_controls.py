import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

from shieldcast.geometry.cross_section import even_bearings, jack_levers
from shieldcast.settings.schema import SteeringSettings
from shieldcast.steering.controls import DIRECTIONS, Controls, Gauges, JackLimits
from shieldcast.steering.quadratic import Limit, solve


def controls(pressures, areas=None, limits=(0.0, 400.0, 0.9), **rule):
    levers, count = jack_levers(even_bearings(len(pressures))), len(pressures)
    return Controls(
        np.array(pressures, dtype=float),
        np.array(areas or [1.0] * count),
        levers,
        SteeringSettings(**rule),
        JackLimits(*limits),
        Gauges(np.zeros(count), levers, -3.0),
        None,
    )


def test_the_reach_of_the_jacks_is_that_of_a_linear_programme():
    jacks = controls([80, 120, 190, 210, 160, 90], [1, 1, 1.3, 1.3, 1, 1])
    low, high = np.array([-5.0, -20, -20, -20, -20, -12]), np.array([20.0, 20, 8, 0, 20, 20])
    force = jacks.areas / (jacks.areas @ jacks.pressures)
    expected = [
        -linprog(-force * (jacks.levers @ way), A_eq=[force], b_eq=[0], bounds=np.c_[low, high]).fun
        for way in DIRECTIONS
    ]
    assert jacks.reach(low, high) == pytest.approx(expected)


@settings(max_examples=150)
@given(
    pressures=st.lists(st.floats(40, 250), min_size=3, max_size=12),
    shift=st.tuples(*[st.floats(-0.3, 0.3)] * 2),
    step=st.sampled_from([1, 2, 5, 10]),
    change=st.floats(10, 40),
)
def test_no_shift_goes_further_out_than_is_usual_or_than_now(pressures, shift, step, change):
    jacks = controls(pressures, limits=(70, 200, 0.2), step=step, change=change)
    now, chosen = jacks.pressures, jacks.shifted(np.array(shift))
    assert ((chosen == now) | (chosen % step == 0)).all()
    assert np.abs(chosen - now).max() <= change + 1e-6
    assert (chosen >= np.minimum(now, 70) - 1e-6).all()
    assert (chosen <= np.maximum(now, 200) + 1e-6).all()
    assert np.hypot(*jacks.centre_of(chosen)) <= max(0.2, np.hypot(*jacks.centre)) + 1e-6
    if (DIRECTIONS @ shift <= jacks.reach(*(end - now for end in jacks.next_span))).all():
        assert abs(chosen.sum() - now.sum()) <= step * len(now) / 2


def test_a_shift_to_one_side_leaves_the_crown_and_the_invert_alone():
    jacks = controls([151.2, 149, 150.5, 148.7, 151, 149.6])
    chosen = jacks.shifted(np.array([0.04, 0.0]))
    assert chosen.tolist() == [151.2, 160, 160, 148.7, 140, 140]


def test_the_other_groups_make_up_the_thrust_that_one_must_shed():
    jacks = controls([150, 150, 150, 180, 150, 150], limits=(0, 165, 0.9), pressure=(0, 165))
    chosen = jacks.shifted(np.zeros(2))
    assert chosen.max() == 165
    assert chosen.sum() == pytest.approx(jacks.pressures.sum(), abs=5)
    assert jacks.centre_of(chosen) == pytest.approx(jacks.centre, abs=0.006)


@pytest.mark.parametrize("weight", [1.0, np.inf])
def test_the_solver_agrees_with_a_general_one(weight):
    rng = np.random.default_rng(0)
    gains, errors, rows = rng.normal(size=(4, 12)), rng.normal(0, 5, 12), rng.normal(size=(4, 6))
    limit = Limit("change", np.vstack((np.zeros(6), rows)), 0.3, weight)
    solution, binding = solve(gains @ gains.T, gains @ errors, [limit])
    general = minimize(
        lambda x: np.sum((errors + x @ gains) ** 2),
        np.zeros(4),
        constraints={"type": "ineq", "fun": lambda x: 0.3 - x @ rows},
    )
    assert solution == pytest.approx(general.x, abs=0.01)
    assert binding == ["change"]
