import numpy as np
import pytest

from shieldcast.steering import kalman
from shieldcast.steering.kalman import POSITION, READING, KalmanFilter

LEAK, SHARE, SWING = DYNAMICS = np.array([0.05, 0.15, -0.3])


def driven(stations=400, pull=0.5, sway=1.0, seed=0):
    """Return the forced turns, readings and true pull of one plane, by the module's equations."""
    rng = np.random.default_rng(seed)
    forced, pulls = rng.normal(0, 2, stations), rng.normal(0, pull, stations).cumsum()
    lead = tail = swayed = 0.0
    readings = []
    for force, ground in zip(forced, pulls, strict=True):
        turn = force - LEAK * lead + ground + rng.normal(0, 0.5)
        lead, tail = lead + turn, tail + SHARE * lead + SWING * turn + rng.normal(0, 0.5)
        swayed = 0.4 * swayed + rng.normal(0, sway)
        readings.append((tail + lead + swayed, tail + swayed))
    return forced[:, None], np.array(readings)[:, None], pulls


def fitted(forced, readings):
    return KalmanFilter.fit(DYNAMICS[None], 1.0, forced, readings)


def test_the_estimate_is_the_gaussian_conditional_mean(monkeypatch):
    forced, readings, _ = driven(60)
    model = fitted(forced, readings)
    monkeypatch.setattr(kalman, "OUTLIER", np.inf)
    forced, readings = forced[:12], readings[:12].copy()
    readings[5] = np.nan

    # Each state is linear in the first one and in the disturbances since.
    transition, count = model.transition[0], len(forced)
    mean, loading, means, loadings = np.zeros(7), np.eye(7, 7 * (count + 1)), [], []
    for at in range(count):
        mean = transition @ mean + forced[at] * model.turning[0]
        loading = transition @ loading + np.eye(7, 7 * (count + 1), 7 * (at + 1))
        means.append(READING @ mean)
        loadings.append(READING @ loading)
    sources = np.kron(np.eye(count + 1), model.process[0])
    sources[:7, :7] = kalman._DIFFUSE
    known = np.isfinite(readings.ravel())
    seen, errors = np.vstack(loadings)[known], (readings.ravel() - np.ravel(means))[known]
    covariance = seen @ sources @ seen.T + kalman.READING_NOISE**2 * np.eye(known.sum())
    expected = mean + loading @ sources @ seen.T @ np.linalg.solve(covariance, errors)
    assert model.run(forced, readings).state[-1, 0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("pull", "sway"), [(1.0, 0.3), (0.1, 3.0)])
def test_the_disturbances_are_fitted_to_the_drive(pull, sway):
    forced, readings, _ = driven(800, pull, sway)
    deviations = np.sqrt(np.diag(fitted(forced, readings).process[0]))
    assert kalman.LASTING_PULL @ deviations == pytest.approx(pull, abs=0.2)
    assert kalman.TAIL_SWAY @ deviations == pytest.approx(sway, abs=0.5)


def test_a_station_move_is_believed_and_is_not_taken_for_a_pull():
    forced, readings, _ = driven()
    model, moved = fitted(forced, readings), readings.copy()
    moved[300:] += (30.0, 45.0)
    added = (model.run(forced, moved).state - model.run(forced, readings).state)[:, 0]
    assert POSITION @ added[303] == pytest.approx((30, 45), abs=4)
    assert np.abs(added[300:303] @ kalman.LASTING_PULL).max() < 1.5


def test_a_lurch_that_dies_away_leaves_no_trace():
    forced, readings, _ = driven()
    model, lurched = fitted(forced, readings), readings.copy()
    lurched[300:310] += 40 * 0.4 ** np.arange(10)[:, None, None]
    added = (model.run(forced, lurched).state - model.run(forced, readings).state)[:, 0]
    assert np.abs(added[302:] @ POSITION.T).max() < 3
    assert np.abs(added @ kalman.CRAB).max() < 0.3
