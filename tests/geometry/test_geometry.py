import numpy as np
from numpy.testing import assert_allclose

from shieldcast.arrays import shortest_turn
from shieldcast.geometry.cross_section import (
    clock_bearing,
    even_bearings,
    jack_levers,
    thrust_centre,
)


def test_the_shortest_turn_crosses_north():
    assert_allclose(shortest_turn(np.array([1 - 359, 359 - 1, 30, 725.0])), [2, -2, 30, 5])


def test_thrust_acts_towards_the_jacks_that_push_hardest():
    levers = jack_levers(even_bearings(4))
    force = np.array([[1, 1, 1, 1], [0, 5, 0, 0], [1, 2, 5, 2], [0, 0, 0, 0], [1, np.nan, 1, 1]])
    expected = [[0, 0], [1, 0], [0, -0.4], [np.nan] * 2, [np.nan] * 2]
    assert_allclose(thrust_centre(force, 1.0, levers), expected, atol=1e-12)


def test_nine_o_clock_is_left_and_twelve_is_the_crown():
    assert_allclose(
        jack_levers([clock_bearing(9), clock_bearing(12)]), [[-1, 0], [0, 1]], atol=1e-12
    )
