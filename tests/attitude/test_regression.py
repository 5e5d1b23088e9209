import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from shieldcast.attitude.regression import Forgetting, SharedRegression, _ridge

FOREVER = 1e15


def learned(inputs, outcome, memory, scale, batches=1):
    """Fit (planes, rows, inputs) to (planes, rows), and return (planes, inputs)."""
    regression = SharedRegression((len(inputs), 1, 1, inputs.shape[-1]), memory)
    for x, y in zip(np.split(inputs, batches, 1), np.split(outcome, batches, 1), strict=True):
        regression.learn(x[:, None], y[:, None, None], np.full_like(y[:, None, None], scale))
    return regression.coefficients[:, 0, 0]


def test_with_no_outliers_it_is_a_pooled_ridge_and_then_a_ridge_on_what_is_left():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2, 100, 3)) * [1, 10, 0.1]
    outcome = np.einsum("pri,pi->pr", inputs, [[1, 0.2, 3], [2, 0.1, 3]]) + rng.normal(
        size=(2, 100)
    )

    found = learned(inputs, outcome, Forgetting(FOREVER, FOREVER, 20, 50), scale=100, batches=5)

    size = np.sqrt((inputs**2).mean(axis=(0, 1)))
    plain = inputs / size
    pooled = Ridge(20, fit_intercept=False).fit(plain.reshape(-1, 3), outcome.ravel()).coef_
    own = [
        Ridge(50, fit_intercept=False).fit(x, y - x @ pooled).coef_
        for x, y in zip(plain, outcome, strict=True)
    ]
    assert_allclose(found, (pooled + own) / size, rtol=1e-4)


def test_wild_and_missing_outcomes_barely_move_it():
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(1, 2000, 1))
    outcome = 2 * inputs[..., 0] + 0.3 * rng.normal(size=(1, 2000))
    outcome[:, ::20], outcome[:, 1::20] = 500 * inputs[:, ::20, 0], np.nan
    assert_allclose(
        learned(inputs, outcome, Forgetting(500, 100, 1, 1), 0.3, batches=100), 2, atol=0.15
    )


def test_equations_that_are_not_positive_definite_are_still_solved():
    equations = np.array([[[2.0, 1, 3], [1, 2, 3]], [[1, 2, 3], [2, 1, 3]]])
    assert_allclose(_ridge(equations, np.zeros(2), 0.0), np.ones((2, 2)))


def test_it_forgets_ground_that_it_has_left():
    inputs = np.random.default_rng(2).normal(size=(1, 2000, 1))
    outcome = inputs[..., 0] * np.repeat([1, -1], 1000)
    assert_allclose(
        learned(inputs, outcome, Forgetting(100, 50, 1, 1), 1.0, batches=200), -1, atol=0.05
    )
