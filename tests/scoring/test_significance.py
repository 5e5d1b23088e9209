import numpy as np
import pytest
import statsmodels.api as sm

from shieldcast.scoring.metrics import block_bootstrap


def overlapping_losses(rng, count):
    """Like a forecast's five steps ahead, neighbours share four of their five terms."""
    return np.convolve(rng.exponential(size=count + 4), np.ones(5), "valid")


def test_equal_forecasts_are_seldom_called_different_though_their_errors_overlap():
    rng = np.random.default_rng(0)
    verdicts = [
        block_bootstrap(overlapping_losses(rng, 460), overlapping_losses(rng, 460), 5).significant
        for _ in range(300)
    ]
    assert 0.02 < np.mean(verdicts) < 0.09


def test_the_p_value_agrees_with_diebold_mariano():
    rng = np.random.default_rng(3)
    loss, naive = 0.97 * overlapping_losses(rng, 2000), overlapping_losses(rng, 2000)
    fit = sm.OLS(naive - loss, np.ones(2000)).fit(cov_type="HAC", cov_kwds={"maxlags": 43})
    one_sided = fit.pvalues[0] / 2 if fit.params[0] > 0 else 1 - fit.pvalues[0] / 2
    assert 0.01 < one_sided < 0.99
    assert block_bootstrap(loss, naive, 5).p_value == pytest.approx(one_sided, abs=0.025)


def test_a_real_gain_is_found_and_its_interval_holds_it():
    rng = np.random.default_rng(1)
    found = block_bootstrap(0.8 * overlapping_losses(rng, 1000), overlapping_losses(rng, 1000), 5)
    assert found.significant
    assert 0 < found.skill_low < 0.2 < found.skill_high


def test_a_handful_of_forecasts_proves_nothing():
    assert not block_bootstrap(np.ones(20), np.full(20, 9.0), 5).significant
