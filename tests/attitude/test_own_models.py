"""A researcher's own model in the walk-forward test."""

from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from sklearn.linear_model import Ridge

import shieldcast
from shieldcast import InputError

MADE = ["ring", "step", "channel", "forecast", "lower", "upper", "chance"]


class LastReading:
    def __init__(self):
        self.histories = []

    def forecast(self, history, horizon):
        self.histories.append(history)
        return history[[-1] * horizon]


class ReturnsToItsMean:
    def forecast(self, history, horizon):
        levels = history.select("^(head|tail)_.*$").to_numpy()
        return np.linspace(levels[-1], levels.mean(axis=0), horizon)


class Recording:
    """A regressor that forecasts no change, and whose copies note what they were fitted on."""

    fits: ClassVar = []

    def fit(self, X, y):
        self.fits.append((X, y))

    def predict(self, X):
        return np.zeros(len(X))


class Answering:
    def __init__(self, answer):
        self.answer = answer

    def forecast(self, _history, _horizon):
        return self.answer


class Predicting(Ridge):
    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def predict(self, X):
        return self.answer(len(X))


class WithoutHistory:
    def forecast(self, steps):
        return np.zeros(steps)


@pytest.fixture
def log(by_ring, wandering):
    """A log with a spike, a missing ring, and an azimuth that crosses north."""
    columns = wandering(100) | {"front_azimuth": np.linspace(359.1, 360.1, 100) % 360}
    columns["head_vertical"][88] += 400
    return by_ring(columns).filter(pl.col("ring") != 93)


@pytest.mark.parametrize("model", [LastReading, Recording])
def test_a_persistence_object_scores_exactly_as_the_built_in_one(log, model):
    own, built_in = (shieldcast.backtest_attitude(log, model=m) for m in (model(), "persistence"))
    assert own.model == model.__name__
    assert_frame_equal(own.predictions, built_in.predictions, check_exact=True)
    assert_frame_equal(own.frame(), built_in.frame(), check_exact=True)
    assert own.warnings.forecast.exits == built_in.warnings.forecast.exits


def test_a_history_ends_at_its_origin_and_has_the_other_columns(ring_log):
    log, model = ring_log.head(60).with_columns(water=pl.col("ring") / 10), LastReading()
    shieldcast.backtest_attitude(shieldcast.from_frames(log, covariates=["water"]), model=model)
    assert [history.height for history in model.histories] == list(range(30, 61))
    expected = log.rename({"water": "covariate_water"})
    for history in model.histories:
        known = expected.head(history.height)
        assert_frame_equal(history.select(known.columns), known, check_dtypes=False)


@pytest.mark.parametrize("model", [ReturnsToItsMean(), Ridge()], ids=["forecaster", "regressor"])
def test_rows_after_an_origin_never_change_its_forecast(by_ring, wandering, model):
    log = by_ring(wandering(64)).select("ring", "^head_.*$")

    def forecasts(log):
        backtest = shieldcast.backtest_attitude(log, model=model, horizon=2, from_ring=30)
        return backtest.predictions.select(MADE)

    whole = forecasts(log)
    # The regressor is fitted again at ring 53, so these end before, at and after a fit.
    for last in (52, 53, 54):
        changed = forecasts(log.with_columns(pl.col("^head_.*$") + 4 * (pl.col("ring") > last)))
        past = pl.col("ring") <= last
        assert_frame_equal(changed.filter(past), whole.filter(past), rel_tol=0, abs_tol=1e-9)
        assert not changed.equals(whole)


@pytest.mark.parametrize("model", [ReturnsToItsMean(), Ridge()], ids=["forecaster", "regressor"])
def test_a_forecast_and_a_tracker_give_the_backtest_s_numbers(by_ring, wandering, model):
    log, options = by_ring(wandering(56)), {"model": model, "horizon": 2}
    made = shieldcast.backtest_attitude(log, from_ring=51, **options).predictions
    tracker = shieldcast.track_attitude(log.head(50), **options)
    outlooks = [tracker.update(row) for row in log.slice(50).iter_rows(named=True)]
    for outlook in (*outlooks, shieldcast.forecast_attitude(log, **options)):
        assert outlook.model == type(model).__name__
        live, expected = (
            frame.sort("channel", "step").select(MADE[3:])
            for frame in (outlook.frame(), made.filter(ring=outlook.ring))
        )
        assert_allclose(live, expected, atol=1e-7)


def test_a_regressor_is_given_the_documented_features_and_targets(by_ring, monkeypatch):
    monkeypatch.setattr(Recording, "fits", [])
    moves = np.random.default_rng(0).choice([-1.0, 1.0], size=44)
    log = by_ring({"head_vertical": 0.5 + moves.cumsum()})
    shieldcast.backtest_attitude(log, model=Recording(), horizon=2)

    assert [len(y) for _, y in Recording.fits] == [29, 28, 35, 34, 43, 42]
    (X, one_ahead), (_, two_ahead) = Recording.fits[-2:]
    assert X.shape[1] == 3 * 3
    assert_array_equal(np.sign(X[1:, 0]), moves[1:-1])
    assert_array_equal(X[2:, 3:], np.hstack((X[1:-1, :3], X[:-2, :3])))
    unit = moves[1:] / one_ahead
    assert_allclose(unit[-10:], 1, rtol=0.25)
    assert_allclose((two_ahead * unit[:-1])[1:], moves[2:-1] + moves[3:])
    assert abs(one_ahead[0]) == 5


def test_a_ridge_regression_comes_close_to_the_best_forecast_and_is_left_unfitted(
    by_ring, wandering
):
    head, model = wandering(600)["head_vertical"] - 5, Ridge()
    log = by_ring({"head_vertical": head})
    score = shieldcast.backtest_attitude(log, model=model, horizon=1, from_ring=200)
    best = np.abs(head[200:] - 1.6 * head[199:-1] + 0.66 * head[198:-2]).mean()
    overall = score.groups["position"].overall
    assert 0.98 * best < overall.mae < 1.12 * best < overall.naive.mae
    assert overall.coverage == pytest.approx(0.9, abs=0.04)
    assert not hasattr(model, "coef_")


def test_it_is_never_saved_nor_answered_from_a_saved_model_of_its_name(tmp_path, log):
    shieldcast.import_files(tmp_path, log)
    shieldcast.fit_attitude(tmp_path)
    saved = {path: path.read_bytes() for path in (tmp_path / "models").iterdir()}
    model = type("online", (LastReading,), {})()
    head = shieldcast.forecast_attitude(tmp_path, model=model)["head_vertical"]
    assert head.forecast == [head.level] * 5
    assert shieldcast.backtest_attitude(tmp_path, model=model).groups["position"].overall.skill == 0
    assert {path: path.read_bytes() for path in (tmp_path / "models").iterdir()} == saved


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (3, "It is of the type int"),
        (np.mean, "must be a name, an object with fit"),
        (Ridge, r"Give Ridge\(\) instead"),
        (WithoutHistory(), r"WithoutHistory.forecast must take \(history, horizon\)"),
        (Answering(np.zeros((2, 5))), r"shape \(5, 2\). It gave the shape \(2, 5\)"),
        (Answering({"head_vertical": [0] * 5}), "each of head_horizontal, head_vertical"),
        (Answering(pl.DataFrame({"height": [0] * 5})), "It gave a DataFrame without them"),
        (Answering(None), "It gave None"),
        (Answering(np.full((5, 2), np.nan)), "not finite, for a history of 30 steps"),
        (Predicting(lambda rows: np.zeros((rows, 2))), "one finite number for each"),
        (Predicting(lambda rows: np.full(rows, np.inf)), "one finite number for each"),
        (Predicting(lambda rows: ["up"] * rows), "one finite number for each"),
    ],
)
def test_a_wrong_object_or_answer_is_refused_with_what_is_wanted(ring_log, model, message):
    with pytest.raises(InputError, match=message):
        shieldcast.backtest_attitude(ring_log.head(40).select("ring", "^head_.*$"), model=model)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("fit_attitude", {}, "LastReading, cannot be saved"),
        ("explain_attitude", {}, "LastReading, cannot be explained"),
        ("tune_attitude", {}, "LastReading, cannot be tuned"),
        ("backtest_attitude", {"plan": True}, 'follow a plan, and not "LastReading"'),
    ],
)
def test_what_only_a_built_in_model_can_do_is_refused(ring_log, function, options, message):
    with pytest.raises(InputError, match=message):
        getattr(shieldcast, function)(ring_log, model=LastReading(), **options)
