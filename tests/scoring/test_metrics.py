import math

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from shieldcast.scoring.metrics import WarningScore, block_bootstrap, score, score_warnings


def test_scores_agree_with_scikit_learn_and_pass_over_gaps():
    rng = np.random.default_rng(0)
    actual = rng.normal(size=(100, 2, 1)) * [[1], [5]] + [[0], [40]]
    forecast, naive = (
        actual + rng.normal(size=actual.shape),
        actual + 2 * rng.normal(size=actual.shape),
    )
    actual[:5], forecast[5:10] = np.nan, np.nan

    found = score(actual, forecast, naive, np.ones_like(actual))

    truth, own, base = (values[10:, :, 0] for values in (actual, forecast, naive))
    assert found.count == 180
    assert found.rmse == pytest.approx(root_mean_squared_error(truth.ravel(), own.ravel()))
    assert (found.r2, found.naive.r2) == pytest.approx(
        (r2_score(truth, own), r2_score(truth, base))
    )
    assert found.skill == pytest.approx(
        1 - mean_absolute_error(truth, own) / mean_absolute_error(truth, base)
    )
    assert found.coverage == pytest.approx(np.mean(np.abs(truth - own) <= 1))


def test_a_channel_that_never_moves_has_no_skill_to_report():
    still = np.zeros((10, 1, 5))
    found = score(still, still, still, still)
    assert (found.mae, found.coverage) == (0, 1)
    assert math.isnan(found.skill)
    assert math.isnan(found.r2)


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


def scored(warned, outside):
    marks = (np.array([[mark == "x"] for mark in line]) for line in (warned, outside))
    return score_warnings(*marks, horizon=3)


def test_hits_misses_false_alarms_and_lead():
    warned = "..xxxx.....xx.............xxxxxx...."
    beyond = "....xx..............x..........x...."
    assert scored(warned, beyond) == WarningScore(exits=3, hits=2, false_alarms=1, mean_lead=2.5)


def test_wavering_about_the_limit_is_one_exit():
    assert scored("." * 12, "..x.x..x....").exits == 1


def test_a_warning_raised_only_once_outside_is_no_hit():
    assert scored("....xx......", "....xx......").hits == 0


def test_a_warning_whose_outcome_is_not_yet_known_is_not_false():
    assert scored("......xx", "........").false_alarms == 0
