import math

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from shieldcast.scoring.metrics import score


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
