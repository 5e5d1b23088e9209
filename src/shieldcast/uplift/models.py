"""The interface of every uplift model, the paper's four, and the adapter for a researcher's own."""

import copy
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from pydantic import Field
from typing_extensions import override

from shieldcast.arrays import Array, Indices
from shieldcast.errors import InputError
from shieldcast.scoring.own_models import blaming, unfitted
from shieldcast.settings.document import Section
from shieldcast.uplift.features import CANDIDATES, Columns
from shieldcast.uplift.readings import NAIVE_READINGS, RECENT_COLUMNS, Known, Readings

if TYPE_CHECKING:
    from xgboost import Booster

SELECTED = 15
"""The paper keeps this many of its candidate features."""

FEWEST_TO_FIT = 10
"""Many regressors refuse fewer rows than this, so a researcher's is not given fewer."""


class BoostingSettings(Section):
    max_depth: int = Field(default=3, ge=1, le=30)
    learning_rate: float = Field(default=0.1, gt=0, le=1)
    gamma: float = Field(default=0.02, ge=0, le=1e9)
    subsample: float = Field(default=0.9, gt=0, le=1)
    trees: int = Field(default=100, ge=1, le=10_000)


class PerceptronSettings(Section):
    hidden_units: int = Field(default=8, ge=1, le=1000)
    learning_rate: float = Field(default=0.01, gt=0, le=1)
    batch: int = Field(default=2, ge=1, le=10_000)
    epochs: int = Field(default=200, ge=1, le=10_000)


class GrnnSettings(Section):
    sigma: float = Field(default=0.15, ge=1e-6, le=1e6)


class AverageSettings(Section):
    readings: int = Field(default=NAIVE_READINGS, ge=1, le=10_000)


class PaperSettings(Section):
    """The settings of the paper's models. The defaults are those of its Table 2."""

    xgboost: BoostingSettings = Field(default=BoostingSettings(), alias="xgboost-published")
    bp: PerceptronSettings = PerceptronSettings()
    grnn: GrnnSettings = GrnnSettings()
    sma: AverageSettings = AverageSettings()


PUBLISHED = PaperSettings()


class UpliftModel(ABC):
    """A forecast is a `regression` on a ring's features, plus the `level` of the readings near it.

    A model may be an ensemble, whose members are weighted by their past errors on the drive.
    """

    about: ClassVar[str]
    prior_weights: ClassVar[tuple[float, ...]] = (1.0,)
    """Each member has this weight before any of its errors is known."""
    naive_members: ClassVar[int] = 0
    """This many of the last members are plain moving averages."""
    smoothed: ClassVar[bool] = False
    """This tells whether a ring's grouting is smoothed over the rings around, or is its own."""
    growth: ClassVar[float] = 0.02
    """On a long drive it is fitted again when the stable readings have grown by this share."""

    features: tuple[str, ...] = ()

    def __init__(self, settings: PaperSettings = PUBLISHED, seed: int = 0) -> None:
        self.settings, self.seed = settings, seed

    def fitted(self, known: Known) -> Self:
        """Return a copy that is fitted to what is known, which has at least one stable reading."""
        model = copy.copy(self)
        model._fit(known)
        return model

    @abstractmethod
    def _fit(self, known: Known) -> None: ...

    def inputs(self, known: Known, rows: Indices, plan: Columns | None = None) -> Columns:
        """Return some rings' features, in the form that this model takes."""
        return known.features(rows, self.smoothed, plan)

    def regression(self, _inputs: Columns, count: int, /) -> Array:
        """Return (members, count), in mm, for `count` rings with these inputs."""
        return np.zeros((len(self.prior_weights), count))

    def level(self, _known: Known, rows: Indices, /) -> Array:
        """Return (members, rows), in mm."""
        return np.zeros((len(self.prior_weights), len(rows)))

    def shap(self, _inputs: Columns, count: int, /) -> Array | None:
        """Return (members, count, features): exact SHAP values of `regression`, if it has any."""
        return None if self.features else np.zeros((len(self.prior_weights), count, 0))

    def forecast(self, known: Known, rows: Indices, plan: Columns | None = None) -> Array:
        """Return (members, rows): the stable uplift of rings that are not yet read, in mm."""
        inputs = self.inputs(known, rows, plan) if self.features else {}
        return self.regression(inputs, len(rows)) + self.level(known, rows)


def varying(inputs: Columns, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of `names` that have taken more than one value."""
    return tuple(
        name
        for name in names
        if name in inputs and np.fmax.reduce(inputs[name]) - np.fmin.reduce(inputs[name]) > 1e-9
    )


def matrix(inputs: Columns, names: tuple[str, ...], count: int) -> Array:
    return np.array([inputs[name] for name in names]).reshape(len(names), count).T


class MovingAverage(UpliftModel):
    about = "Site practice: the mean of the last 5 stable readings."

    @override
    def _fit(self, known: Known) -> None:
        """A moving average has nothing to fit."""

    def level(self, known: Known, rows: Indices) -> Array:
        return np.full((1, len(rows)), known.recent(self.settings.sma.readings))


class PublishedRegression(UpliftModel):
    """The paper's pipeline: clean the candidates, rank them by gain, and fit to the best.

    The user's covariates are ranked with them, and are always kept. The ranking uses the paper's
    own trees, so that one model's settings do not change another's features.
    """

    def _fit(self, known: Known) -> None:
        stable, covariates = known.stable, known.fused.covariates
        inputs = self.inputs(stable, stable.row)
        names = varying(inputs, (*CANDIDATES, *covariates))
        self.mean = float(stable.uplift.mean())
        self.gains: dict[str, float] = {}
        if not names:
            return
        raw = matrix(inputs, names, len(stable))
        mean, std = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
        low = np.maximum(mean - 3 * std, np.nanmin(raw, axis=0))
        high = np.minimum(mean + 3 * std, np.nanmax(raw, axis=0))
        scaling = np.array([mean, low, high])
        trees = _boost(_scaled(raw, scaling), stable.uplift, PUBLISHED.xgboost, self.seed)
        gain = trees.get_score(importance_type="gain")
        gains = np.array([gain.get(f"f{at}", 0.0) for at in range(len(names))])
        self.gains = {names[at]: float(gains[at]) for at in np.argsort(-gains, kind="stable")}
        dropped = [name for name in self.gains if name not in covariates][SELECTED:]
        self.features = tuple(name for name in self.gains if name not in dropped)
        self.scaling = scaling[:, [names.index(name) for name in self.features]]
        self._train(self._design(inputs, len(stable)), stable.uplift)

    @abstractmethod
    def _train(self, design: Array, uplift: Array) -> None: ...

    @abstractmethod
    def _predict(self, design: Array) -> Array: ...

    def regression(self, inputs: Columns, count: int) -> Array:
        if not self.features:
            return np.full((1, count), self.mean)
        return self._predict(self._design(inputs, count))[None]

    def _design(self, inputs: Columns, count: int) -> Array:
        return _scaled(matrix(inputs, self.features, count), self.scaling)


def _scaled(raw: Array, scaling: Array) -> Array:
    """Fill gaps, cut outliers back to three standard deviations, and scale from 0 to 1."""
    mean, low, high = scaling
    scaled: Array = np.clip((np.where(np.isnan(raw), mean, raw) - low) / (high - low), 0, 1)
    return scaled


class Boosted(PublishedRegression):
    about = "The paper's choice: 100 boosted trees on its 15 best features."

    def _train(self, design: Array, uplift: Array) -> None:
        self.trees = _boost(design, uplift, self.settings.xgboost, self.seed)

    def _predict(self, design: Array) -> Array:
        return np.asarray(self.trees.inplace_predict(design), dtype=float)

    def shap(self, inputs: Columns, count: int) -> Array | None:
        from xgboost import DMatrix

        if not self.features:
            return super().shap(inputs, count)
        design = DMatrix(self._design(inputs, count), nthread=1)
        return self.trees.predict(design, pred_contribs=True)[None, :, :-1].astype(float)


def _boost(design: Array, uplift: Array, settings: BoostingSettings, seed: int) -> "Booster":
    import xgboost  # It is slow to import, and the default does without it.

    # More threads only slow a table this small.
    parameters = settings.model_dump(exclude={"trees"}) | {"seed": seed, "nthread": 1}
    return xgboost.train(parameters, xgboost.DMatrix(design, uplift, nthread=1), settings.trees)


class BackPropagation(PublishedRegression):
    about = "The paper's network: 8 hidden units, trained by plain gradient descent."
    growth = 0.25  # Two rows at a time for 200 epochs is slow.

    def _train(self, design: Array, uplift: Array) -> None:
        rng, settings = np.random.default_rng(self.seed), self.settings.bp
        units, size, rate = settings.hidden_units, settings.batch, settings.learning_rate
        self.std = float(uplift.std()) or 1.0
        rows, targets = _with_bias(design), (uplift - self.mean) / self.std
        self.hidden = hidden = rng.normal(0, rows.shape[1] ** -0.5, (rows.shape[1], units))
        self.output = output = rng.normal(0, units**-0.5, units)
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(settings.epochs):
                order = np.resize(rng.permutation(len(rows)), (-(-len(rows) // size), size))
                for batch, target in zip(rows[order], targets[order], strict=True):
                    active = np.tanh(batch.dot(hidden))
                    step = (active.dot(output) - target) * (rate / size)
                    hidden -= (batch.T * step).dot((1 - active * active) * output)
                    output -= step.dot(active)
        if not np.abs(output).max() < 1e6:
            raise InputError(f"The bp network diverges. Lower its learning_rate from {rate:g}.")

    def _predict(self, design: Array) -> Array:
        standardised: Array = np.tanh(_with_bias(design) @ self.hidden) @ self.output
        return self.mean + self.std * standardised


def _with_bias(design: Array) -> Array:
    return np.column_stack((design, np.ones(len(design))))


class GeneralRegression(PublishedRegression):
    about = "The paper's GRNN: a mean of past rings, weighted by their likeness."

    def _train(self, design: Array, uplift: Array) -> None:
        self.patterns, self.uplift = design, uplift

    def _predict(self, design: Array) -> Array:
        patterns, sigma = self.patterns, self.settings.grnn.sigma
        log_kernel = (design @ patterns.T - (patterns**2).sum(axis=1) / 2) / sigma**2
        weight = np.exp(log_kernel - log_kernel.max(axis=1, keepdims=True))
        mean: Array = weight @ self.uplift / weight.sum(axis=1)
        return mean


@runtime_checkable
class Regressor(Protocol):
    """A researcher's model, in scikit-learn's style. `backtest_uplift` says what it is given."""

    def fit(self, X: pl.DataFrame, y: Array, /) -> object: ...

    def predict(self, X: pl.DataFrame, /) -> ArrayLike: ...


class OwnRegression(UpliftModel):
    """A researcher's regressor, which is given copies of what is known and nothing else."""

    def __init__(self, regressor: object, readings: Readings) -> None:
        if isinstance(regressor, type):
            raise InputError(
                f"Give a model as an object, as in {regressor.__name__}(), and not as its class."
            )
        if not isinstance(regressor, Regressor):
            raise InputError(
                f"A model of your own needs the methods fit(X, y) and predict(X), as "
                f"scikit-learn's regressors have. This {type(regressor).__name__} lacks them."
            )
        super().__init__()
        self.regressor, self.readings, self.name = regressor, readings, type(regressor).__name__

    def inputs(self, known: Known, rows: Indices, plan: Columns | None = None) -> Columns:
        recent = {
            name: np.where(rows > known.origin, now, self.readings.as_built[name][rows])
            for name, now in zip(RECENT_COLUMNS, known.averages, strict=True)
        }
        ring = (known.fused.first_ring + rows).astype(float)
        return {"ring": ring, **super().inputs(known, rows, plan), **recent}

    def _fit(self, known: Known) -> None:
        stable = known.stable
        self.mean = float(stable.uplift.mean())
        if len(stable) < FEWEST_TO_FIT:
            return
        inputs = self.inputs(stable, stable.row)
        self.features = tuple(inputs)
        self.means = pl.DataFrame(inputs, nan_to_null=True).mean().to_numpy()
        with blaming(self.regressor, f"could not be fitted to {len(stable)} rings"):
            self.regressor = unfitted(self.regressor)
            self.regressor.fit(self._table(inputs, len(stable)), stable.uplift.copy())

    def regression(self, inputs: Columns, count: int) -> Array:
        if not self.features:
            return np.full((1, count), self.mean)
        with blaming(self.regressor, "could not predict"):
            uplift = np.array(self.regressor.predict(self._table(inputs, count)), dtype=float)
        if uplift.shape not in ((count,), (count, 1)) or not np.isfinite(uplift).all():
            raise InputError(
                f"{self.name}.predict must return one finite uplift in mm for each row. For "
                f"{count} rows it returned shape {uplift.shape}, with "
                f"{np.isfinite(uplift).sum()} finite values."
            )
        return uplift.reshape(1, count)

    @override
    def shap(self, inputs: Columns, count: int) -> None:
        return None

    def _table(self, inputs: Columns, count: int) -> pl.DataFrame:
        """Fill a gap with its column's training mean. A column that had no value is all zeros."""
        raw = matrix(inputs, self.features, count)
        filled = np.where(np.isnan(raw + self.means), np.nan_to_num(self.means), raw)
        return pl.DataFrame(filled, self.features, orient="row")
