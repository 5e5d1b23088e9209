"""The interface of every uplift model, and the paper's four with the settings in its Table 2."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.uplift.features import CANDIDATES, Columns
from shieldcast.uplift.readings import NAIVE_READINGS, Known

if TYPE_CHECKING:
    from xgboost import Booster


KEPT = 15
TREES = {"max_depth": 3, "learning_rate": 0.1, "gamma": 0.02, "subsample": 0.9}
ROUNDS = 100
HIDDEN, RATE, BATCH, EPOCHS = 8, 0.01, 2, 200
SPREAD = 0.15


class UpliftModel(ABC):
    """A forecast is the `effect` of a ring's features, plus the `level` of the readings near it.

    A model may have several members. The walk weighs them by their record on the drive.
    """

    about: ClassVar[str]
    prior: ClassVar[tuple[float, ...]] = (1.0,)
    """Each member's weight before there is a record."""
    naive_members: ClassVar[int] = 0
    """How many of the last members are plain moving averages."""
    felt: ClassVar[bool] = False
    """Whether a ring's grouting is what it feels from the rings around, or its own."""
    growth: ClassVar[float] = 0.02
    """On a long drive it is fitted again when the stable readings have grown by this share."""

    features: tuple[str, ...] = ()

    @abstractmethod
    def __init__(self, known: Known) -> None:
        """Fit to what is known, which holds at least one stable reading."""

    def effect(self, features: Columns, count: int) -> Array:
        """Return (members, count), in mm, for `count` rings with these features."""
        return np.zeros((len(self.prior), count))

    def level(self, known: Known, rows: Indices) -> Array:
        """Return (members, rows), in mm."""
        return np.zeros((len(self.prior), len(rows)))

    def shares(self, features: Columns, count: int) -> Array | None:
        """Return (members, count, features): exact SHAP values of `effect`, if there are any."""
        return None if self.features else np.zeros((len(self.prior), count, 0))

    def forecast(self, known: Known, rows: Indices, plan: Columns | None = None) -> Array:
        """Return (members, rows): the stable uplift of rings that are not yet read."""
        features = known.features(rows, self.felt, plan) if self.features else {}
        return self.effect(features, len(rows)) + self.level(known, rows)


def varying(features: Columns, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of `names` that have taken more than one value."""
    return tuple(
        name
        for name in names
        if name in features
        and np.fmax.reduce(features[name]) - np.fmin.reduce(features[name]) > 1e-9
    )


def matrix(features: Columns, names: tuple[str, ...], count: int) -> Array:
    return np.array([features[name] for name in names]).reshape(len(names), count).T


class MovingAverage(UpliftModel):
    about = "Site practice: the mean of the last 5 stable readings."

    def __init__(self, known: Known) -> None:
        pass

    def level(self, known: Known, rows: Indices) -> Array:
        return np.full((1, len(rows)), known.recent(NAIVE_READINGS))


class Selecting(UpliftModel):
    """Cleans the candidates, ranks them by their gain in boosted trees, and keeps the best."""

    def __init__(self, known: Known) -> None:
        stable = known.stable
        features = stable.features(stable.row, self.felt)
        names = varying(features, CANDIDATES)
        self.mean = float(stable.uplift.mean())
        self.gains: dict[str, float] = {}
        if not names:
            return
        raw = matrix(features, names, len(stable))
        middle, spread = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
        low = np.maximum(middle - 3 * spread, np.nanmin(raw, axis=0))
        high = np.minimum(middle + 3 * spread, np.nanmax(raw, axis=0))
        self.cleaning = np.array([middle, low, high])
        gain = _boost(self._inputs(raw), stable.uplift).get_score(importance_type="gain")
        gains = np.array([gain.get(f"f{at}", 0.0) for at in range(len(names))])
        ranked = np.argsort(-gains, kind="stable")
        self.gains = {names[at]: float(gains[at]) for at in ranked}
        self.features, self.cleaning = tuple(self.gains)[:KEPT], self.cleaning[:, ranked[:KEPT]]
        self.learn(self.inputs(features, len(stable)), stable.uplift)

    @abstractmethod
    def learn(self, inputs: Array, uplift: Array) -> None: ...

    @abstractmethod
    def answer(self, inputs: Array) -> Array: ...

    def effect(self, features: Columns, count: int) -> Array:
        if not self.features:
            return np.full((1, count), self.mean)
        return self.answer(self.inputs(features, count))[None]

    def inputs(self, features: Columns, count: int) -> Array:
        return self._inputs(matrix(features, self.features, count))

    def _inputs(self, raw: Array) -> Array:
        """Fill gaps, cut outliers back to three standard deviations, and scale from 0 to 1."""
        middle, low, high = self.cleaning
        scaled: Array = np.clip((np.where(np.isnan(raw), middle, raw) - low) / (high - low), 0, 1)
        return scaled


class Boosted(Selecting):
    about = "The paper's choice: 100 boosted trees on its 15 best features."

    def learn(self, inputs: Array, uplift: Array) -> None:
        self.trees = _boost(inputs, uplift)

    def answer(self, inputs: Array) -> Array:
        return np.asarray(self.trees.inplace_predict(inputs), dtype=float)

    def shares(self, features: Columns, count: int) -> Array | None:
        from xgboost import DMatrix

        if not self.features:
            return super().shares(features, count)
        inputs = DMatrix(self.inputs(features, count), nthread=1)
        return self.trees.predict(inputs, pred_contribs=True)[None, :, :-1].astype(float)


class BackPropagation(Selecting):
    about = "The paper's network: 8 hidden units, trained by plain gradient descent."
    growth = 0.25  # Two rows at a time for 200 epochs is slow.

    def learn(self, inputs: Array, uplift: Array) -> None:
        rng = np.random.default_rng(0)
        self.spread = float(uplift.std()) or 1.0
        rows, wanted = _with_bias(inputs), (uplift - self.mean) / self.spread
        self.hidden = hidden = rng.normal(0, rows.shape[1] ** -0.5, (rows.shape[1], HIDDEN))
        self.output = output = rng.normal(0, HIDDEN**-0.5, HIDDEN)
        for _ in range(EPOCHS):
            order = np.resize(rng.permutation(len(rows)), (-(-len(rows) // BATCH), BATCH))
            for batch, target in zip(rows[order], wanted[order], strict=True):
                active = np.tanh(batch.dot(hidden))
                step = (active.dot(output) - target) * (RATE / BATCH)
                hidden -= (batch.T * step).dot((1 - active * active) * output)
                output -= step.dot(active)

    def answer(self, inputs: Array) -> Array:
        answer: Array = np.tanh(_with_bias(inputs) @ self.hidden) @ self.output
        return self.mean + self.spread * answer


class GeneralRegression(Selecting):
    about = "The paper's GRNN: a mean of past rings, weighted by their likeness."

    def learn(self, inputs: Array, uplift: Array) -> None:
        self.patterns, self.uplift = inputs, uplift

    def answer(self, inputs: Array) -> Array:
        nearness = (inputs @ self.patterns.T - (self.patterns**2).sum(axis=1) / 2) / SPREAD**2
        weight = np.exp(nearness - nearness.max(axis=1, keepdims=True))
        answer: Array = weight @ self.uplift / weight.sum(axis=1)
        return answer


def _with_bias(inputs: Array) -> Array:
    return np.column_stack((inputs, np.ones(len(inputs))))


def _boost(inputs: Array, uplift: Array) -> "Booster":
    import xgboost  # It is slow to import, and the default does without it.

    # More threads only slow a table this small.
    settings = TREES | {"seed": 0, "nthread": 1}
    return xgboost.train(settings, xgboost.DMatrix(inputs, uplift, nthread=1), ROUNDS)
