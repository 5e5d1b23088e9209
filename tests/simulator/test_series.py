import numpy as np
import pytest

from shieldcast.simulator.series import gauss_markov, leaky_sum


@pytest.mark.parametrize("memory", [0.7, 14.0, 3000.0])
def test_fading_sum_equals_the_plain_recursion(memory):
    shocks = np.random.default_rng(0).standard_normal(1000)
    expected = shocks.copy()
    for t in range(1, len(shocks)):
        expected[t] += np.exp(-1 / memory) * expected[t - 1]
    np.testing.assert_allclose(leaky_sum(shocks, memory), expected, atol=1e-8)


def test_wander_has_unit_variance_and_the_stated_memory():
    series = gauss_markov(np.random.default_rng(0), 200_000, 10.0)
    assert series.std() == pytest.approx(1.0, abs=0.02)
    assert np.corrcoef(series[:-10], series[10:])[0, 1] == pytest.approx(1 / np.e, abs=0.02)
