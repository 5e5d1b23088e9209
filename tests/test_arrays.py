import numpy as np
from numpy.testing import assert_allclose

from shieldcast.arrays import shortest_turn


def test_the_shortest_turn_crosses_north():
    assert_allclose(shortest_turn(np.array([1 - 359, 359 - 1, 30, 725.0])), [2, -2, 30, 5])
