"""The interface of an attitude model, and the rivals to shieldcast's own models.

The rivals are the naive forecasts, the pretrained Chronos-2, and any model of a researcher's own.
"""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from typing_extensions import override

from shieldcast.arrays import Array
from shieldcast.attitude.features import LAGS, StepFeatures, with_lags
from shieldcast.attitude.problem import FEWEST_STEPS, ForecastProblem, time_and_ring
from shieldcast.errors import InputError, require
from shieldcast.scoring.own_models import blaming, unfitted
from shieldcast.sensing.layout import StepLayout
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import History, Stream


class Forecaster(Stream, ABC):
    """A model that is given each step once, in order, and may learn from it."""

    identity = ""
    """This tells apart models of one name that would forecast differently, as two trainings do."""

    @abstractmethod
    def push(self, steps: Steps) -> Array:
        """Return (steps, channels, steps ahead): the change expected from each step's `level`.

        It is NaN at a step from which the model makes no forecast.
        """

    def reliance(self) -> Array | float:
        """Return the share of its own forecast that it now keeps. The rest is persistence."""
        return 1.0


class BurnIn(Stream):
    """Skips a drive's first steps, from which a model's forecasts are not wanted."""

    def __init__(self, steps: int) -> None:
        self.left = np.array([max(steps, 0)])

    def push(self, count: int) -> slice:
        """Return those of the next `count` steps that are not skipped."""
        skipped = min(int(self.left[0]), count)
        self.left = self.left - skipped
        return slice(skipped, count)


class Persistence(Forecaster):
    """The shield stays where it was last seen."""

    def __init__(self, layout: StepLayout) -> None:
        self.horizon = layout.horizon

    @override
    def push(self, steps: Steps) -> Array:
        return np.zeros((*steps.level.shape, self.horizon))


class LinearTrend(Forecaster):
    """The shield carries on at its mean rate over the last ten steps."""

    STEPS = 10

    def __init__(self, layout: StepLayout) -> None:
        self.ahead = np.arange(1.0, layout.horizon + 1)
        self.earlier = History(self.STEPS - 1, (len(layout.channels),))

    @override
    def push(self, steps: Steps) -> Array:
        recent = np.concatenate((steps.motion[:, None], self.earlier.windows(steps.motion)), axis=1)
        rate = np.nansum(recent, axis=1) / np.maximum((~np.isnan(recent)).sum(axis=1), 1)
        change: Array = rate[..., None] * self.ahead
        return change


class Chronos(Forecaster):
    """Chronos-2 forecasts all channels together, zero-shot, and its median is taken."""

    CONTEXT = 512
    CALIBRATION_STEPS = 60
    """It is slow, so it starts only this long before it is needed, to calibrate its intervals."""

    def __init__(self, problem: ForecastProblem) -> None:
        require("chronos", "The chronos-2 model")
        from chronos import Chronos2Pipeline

        source = problem.settings.forecast.chronos
        in_drive = problem.models and problem.models.parent / source
        try:
            self.pipeline = Chronos2Pipeline.from_pretrained(
                str(in_drive) if in_drive and in_drive.is_dir() else source, device_map="auto"
            )
        except (OSError, ValueError, AssertionError) as error:
            raise InputError(
                f'Chronos-2 cannot be loaded from "{source}": {str(error).partition(chr(10))[0]} '
                "Set forecast.chronos in drive.toml to its name on Hugging Face, or to a folder "
                "that holds its files."
            ) from None
        self.horizon, self.progress = problem.layout.horizon, problem.progress
        first = len(problem.steps) if problem.rings is None else problem.origins.start
        self.burn_in = BurnIn(first - self.CALIBRATION_STEPS)
        self.earlier = History(self.CONTEXT - 1, (len(problem.layout.channels),))

    @override
    def push(self, steps: Steps) -> Array:
        readings = self.earlier.push(steps.believed)
        change = np.full((*steps.level.shape, self.horizon), np.nan)
        wanted = range(len(steps))[self.burn_in.push(len(steps))]
        for at in wanted:
            # Relative to the last value, float32 still holds a thousandth of a degree of azimuth.
            context = (readings[at : at + self.CONTEXT] - steps.level[at]).T.astype(np.float32)
            quantiles, _ = self.pipeline.predict_quantiles(context[None], self.horizon, [0.5])
            change[at] = quantiles[0][..., 0].numpy(force=True)
            self.progress("forecasts of this batch", at + 1 - wanted.start, len(wanted))
        return change


def own_forecaster(model: object, layout: StepLayout) -> Forecaster:
    """Return a researcher's model behind the interface of shieldcast's own."""

    def has(*methods: str) -> bool:
        return all(callable(getattr(model, name, None)) for name in methods)

    if isinstance(model, type):
        raise InputError(f"model is the class {model.__name__}. Give {model.__name__}() instead.")
    if has("forecast"):
        _require_arguments(model, "forecast", "history", "horizon")
        return OwnForecaster(model, layout)
    if has("fit", "predict"):
        _require_arguments(model, "fit", "X", "y")
        _require_arguments(model, "predict", "X")
        return OwnRegressor(model, layout)
    raise InputError(
        "model must be a name, an object with fit(X, y) and predict(X), or an object with "
        f"forecast(history, horizon). It is of the type {type(model).__name__}."
    )


def _require_arguments(model: object, method: str, *names: str) -> None:
    try:
        inspect.signature(getattr(model, method)).bind(*names)
    except TypeError:
        raise InputError(
            f"{type(model).__name__}.{method} must take ({', '.join(names)})."
        ) from None
    except ValueError:
        pass  # A compiled method may have no signature to check.


class OwnForecaster(Forecaster):
    """Calls a researcher's `forecast(history, horizon)` at each step.

    Persistence stands in until the history has `FEWEST_STEPS` rows.
    """

    def __init__(self, model: Any, layout: StepLayout) -> None:
        self.model, self.layout = model, layout
        self.burn_in, self.history = BurnIn(FEWEST_STEPS - 1), pl.DataFrame()

    @override
    def push(self, steps: Steps) -> Array:
        layout, before = self.layout, self.history.height
        self.history = pl.concat((self.history, self._frame(steps)), how="diagonal", rechunk=True)
        change = np.zeros((*steps.level.shape, layout.horizon))
        for at in range(len(steps))[self.burn_in.push(len(steps))]:
            with blaming(self.model, "could not forecast"):
                answer = self.model.forecast(self.history.head(before + at + 1), layout.horizon)
            levels = self._levels(answer)
            if not np.isfinite(levels[:, ~np.isnan(steps.level[at])]).all():
                raise InputError(
                    f"{type(self.model).__name__}.forecast gave a value that is not finite, for a "
                    f"history of {before + at + 1} steps. Give the last level where it cannot tell."
                )
            change[at] = (levels - steps.level[at]).T
        return layout.shortest(change)

    def _frame(self, steps: Steps) -> pl.DataFrame:
        layout = self.layout
        frame = time_and_ring(steps, layout)
        levels = dict(zip(layout.channels, steps.level.T, strict=True))
        others = {
            name: values
            for name, values in zip(layout.columns, steps.rows.T, strict=True)
            if name not in (*frame.columns, *levels)
        }
        return frame.hstack(pl.DataFrame(levels | others).fill_nan(None))

    def _levels(self, answer: Any) -> Array:
        """Return the model's answer as (steps ahead, channels)."""
        channels, shape = self.layout.channels, (self.layout.horizon, len(self.layout.channels))
        try:
            if isinstance(answer, Mapping) or hasattr(answer, "columns"):
                answer = np.column_stack([answer[name] for name in channels])
            levels = np.asarray(answer, dtype=float)
        except (KeyError, TypeError, ValueError, pl.exceptions.ColumnNotFoundError):
            gave = f"a {type(answer).__name__} without them"
        else:
            levels = levels[:, None] if levels.ndim == 1 and len(channels) == 1 else levels
            if levels.shape == shape:
                return levels
            gave = "None" if answer is None else f"the shape {levels.shape}"
        raise InputError(
            f"{type(self.model).__name__}.forecast must return {shape[0]} levels for each of "
            f"{', '.join(channels)}: a frame or dict with those names, or an array of the shape "
            f"{shape}. It gave {gave}."
        )


class OwnRegressor(Forecaster):
    """Fits copies of a researcher's regressor on an expanding window.

    Each channel and step ahead has its own copy (direct multi-step forecasting), so any regressor
    of one target will do. Persistence stands in until a copy has enough examples.
    """

    GROWTH = 1.2
    """The copies are fitted again when the steps have grown by this factor."""
    FEWEST_EXAMPLES = 20
    LARGEST_TARGET = 5.0
    """Targets are winsorised at this many usual movements a step. Until a channel has first moved,
    its usual movement is nearly zero, and that one example would swamp a least-squares fit."""

    def __init__(self, model: Any, layout: StepLayout) -> None:
        self.model, self.horizon = model, layout.horizon
        self.features = StepFeatures(layout)
        width, channels = len(self.features.features), len(layout.channels)
        self.earlier = History(LAGS - 1, (width,), fill=0.0)
        self.inputs = np.empty((0, LAGS * width))
        self.units = self.motion = np.empty((0, channels))
        self.next_fit = FEWEST_STEPS
        self.fitted: dict[tuple[int, int], Any] = {}

    @override
    def push(self, steps: Steps) -> Array:
        rows, units = self.features.push(steps)
        first = start = len(self.inputs)
        self.inputs = np.vstack((self.inputs, with_lags(rows, self.earlier)))
        self.units = np.vstack((self.units, units))
        self.motion = np.vstack((self.motion, steps.motion))
        change = np.zeros((*steps.level.shape, self.horizon))
        while start < len(self.inputs):
            if start + 1 == self.next_fit:
                self._fit(self.next_fit)
                self.next_fit = math.ceil(self.GROWTH * self.next_fit)
            stop = min(self.next_fit - 1, len(self.inputs))
            for (channel, ahead), regressor in self.fitted.items():
                predicted = self._predict(regressor, self.inputs[start:stop])
                change[start - first : stop - first, channel, ahead] = predicted
            start = stop
        return change * units[..., None]

    def _fit(self, count: int) -> None:
        """Fit on the examples whose outcomes lie within the first `count` steps."""
        change = np.zeros_like(self.motion[:count])
        for ahead in range(self.horizon):
            change = change[:-1] + self.motion[ahead + 1 : count]
            limit = self.LARGEST_TARGET * (ahead + 1)
            targets = np.clip(change / self.units[: len(change)], -limit, limit)
            for channel, target in enumerate(targets.T):
                known = np.flatnonzero(~np.isnan(target))
                if len(known) >= self.FEWEST_EXAMPLES:
                    self.fitted[channel, ahead] = regressor = unfitted(self.model)
                    with blaming(regressor, f"could not be fitted to {len(known)} steps"):
                        regressor.fit(self.inputs[known], target[known])

    def _predict(self, regressor: Any, inputs: Array) -> Array:
        with blaming(regressor, "could not predict"):
            answer = np.asarray(regressor.predict(inputs.copy()))
        fits = answer.shape in ((len(inputs),), (len(inputs), 1)) and answer.dtype.kind in "fiu"
        if not (fits and np.isfinite(answer).all()):
            raise InputError(
                f"{type(self.model).__name__}.predict must return one finite number for each of "
                f"the {len(inputs)} rows of X. It gave {answer.dtype} of the shape {answer.shape}."
            )
        return answer.ravel().astype(float)
