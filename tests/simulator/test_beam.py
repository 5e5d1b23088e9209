"""The lining bends as the textbook's beam on an elastic foundation does."""

import numpy as np
import pytest

from shieldcast.simulator.lining import deflection

FOUNDATION, RIGIDITY = 3e4, 3e7
DECAY = (FOUNDATION / (4 * RIGIDITY)) ** 0.25
STEP = 0.2
X = np.arange(STEP / 2, 100, STEP)


def bend(loads, force=0.0, moment=0.0, hold=0.0):
    force, moment, foundation = np.array([[force], [moment], [FOUNDATION]])
    return deflection(X, loads[None], force, moment, foundation, RIGIDITY, hold)[0]


def test_a_pinned_beam_under_an_even_load_has_the_closed_form():
    expected = 700 / FOUNDATION * (1 - np.exp(-DECAY * X) * np.cos(DECAY * X))
    bent = bend(np.full(len(X), 700 * STEP), hold=1e15)
    np.testing.assert_allclose(bent[X < 30], expected[X < 30], atol=1e-5)


def test_lower_jacks_that_push_harder_arch_the_lining_up():
    expected = 1e4 / (2 * RIGIDITY * DECAY**2) * np.exp(-DECAY * X) * np.sin(DECAY * X)
    np.testing.assert_allclose(bend(0 * X, moment=1e4, hold=1e15), expected, atol=1e-9)


@pytest.mark.parametrize("hold", [0.0, 4e5])
def test_any_load_bends_it_to_the_shape_of_least_energy(hold):
    loads = np.random.default_rng(0).uniform(0, 200, len(X)) * (X < 15)
    force, moment = 300.0, 5000.0
    unit = np.eye(len(X))
    curvature = np.diff(unit, 2, axis=0) / STEP**2
    end, slope = 1.5 * unit[0] - 0.5 * unit[1], (unit[1] - unit[0]) / STEP
    stiffness = STEP * (RIGIDITY * curvature.T @ curvature + FOUNDATION * unit)
    expected = np.linalg.solve(
        stiffness + hold * np.outer(end, end), loads + force * end + moment * slope
    )
    np.testing.assert_allclose(bend(loads, force, moment, hold), expected, atol=1e-4)
