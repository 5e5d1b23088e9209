import numpy as np
import pytest
from scipy.stats import norm

from shieldcast.scoring.conformal import AdaptiveIntervals


def intervals_for(actual, coverage=0.9, limit=np.inf):
    """Return half-widths and chances for a forecast of zero, one step ahead."""
    zeros = np.zeros((len(actual), 1, 1))
    intervals = AdaptiveIntervals((1, 1), coverage, window=2000, refresh_every=20)
    room = np.full((len(actual), 2, 1, 1), limit)
    width, chance = intervals.push(zeros, actual[:, None], zeros + 1, room)
    return width.ravel(), chance.ravel()


@pytest.mark.parametrize("coverage", [0.6, 0.9, 0.97])
def test_widths_and_chances_settle_on_those_of_the_true_distribution(coverage):
    actual = 3 * np.random.default_rng(0).normal(size=8000)
    width, chance = intervals_for(actual, coverage, limit=4.0)
    assert width[2000:].mean() == pytest.approx(3 * norm.ppf(0.5 + coverage / 2), rel=0.04)
    assert chance[2000:].mean() == pytest.approx(2 * norm.sf(4 / 3), abs=0.025)


@pytest.mark.parametrize("change", [3, 1 / 3])
def test_coverage_holds_when_errors_change_size_unannounced(change):
    actual = np.random.default_rng(1).standard_t(3, size=4000) * np.repeat([1, change], 2000)
    width, _ = intervals_for(actual)
    assert (np.abs(actual[1:]) <= width[:-1])[2000:].mean() == pytest.approx(0.9, abs=0.03)


def test_the_first_forecast_and_one_after_a_long_gap_have_intervals():
    width, _ = intervals_for(np.r_[np.ones(50), np.full(2500, np.nan)])
    assert np.isfinite(width).all()
    assert (width > 0).all()
