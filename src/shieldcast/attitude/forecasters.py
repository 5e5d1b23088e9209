"""The interface of every attitude model, and the naive forecasts."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from shieldcast.arrays import Array
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.errors import InputError, require
from shieldcast.sensing.layout import StepLayout
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import History, Stream

CONTEXT = 512
CALIBRATION_STEPS = 60
"""It is slow, so it starts only this long before it is needed, for its intervals' sake."""


class Forecaster(Stream, ABC):
    """Is given each step once, in order, and may learn from it."""

    identity = ""
    """Tells apart models of one name that would forecast differently, such as two trainings."""

    @abstractmethod
    def push(self, steps: Steps) -> Array:
        """Return (steps, channels, steps ahead): the change expected from each step's `level`.

        It is NaN at a step from which the model makes no forecast.
        """

    def reliance(self) -> Array | float:
        """Return the share of its own forecast that it now keeps; the rest is persistence."""
        return 1.0


class Wait(Stream):
    """Passes over a drive's first steps, where a model's forecasts are not wanted."""

    def __init__(self, steps: int) -> None:
        self.left = np.array([max(steps, 0)])

    def push(self, count: int) -> slice:
        """Return those of the next `count` steps that come after the wait."""
        passed = min(int(self.left[0]), count)
        self.left = self.left - passed
        return slice(passed, count)


class Persistence(Forecaster):
    """The shield stays where it was last seen."""

    def __init__(self, layout: StepLayout) -> None:
        self.horizon = layout.horizon

    def push(self, steps: Steps) -> Array:
        return np.zeros((*steps.level.shape, self.horizon))


class LinearTrend(Forecaster):
    """The shield carries on at its mean rate over the last ten steps."""

    STEPS = 10

    def __init__(self, layout: StepLayout) -> None:
        self.ahead = np.arange(1.0, layout.horizon + 1)
        self.earlier = History(self.STEPS - 1, (len(layout.channels),))

    def push(self, steps: Steps) -> Array:
        recent = np.concatenate((steps.motion[:, None], self.earlier.windows(steps.motion)), axis=1)
        rate = np.nansum(recent, axis=1) / np.maximum((~np.isnan(recent)).sum(axis=1), 1)
        change: Array = rate[..., None] * self.ahead
        return change


class Chronos(Forecaster):
    """Forecasts all channels together, and gives its median."""

    def __init__(self, brief: ForecastProblem) -> None:
        require("chronos", "The chronos-2 model")
        from chronos import Chronos2Pipeline

        source = brief.settings.forecast.chronos
        beside = Path(brief.tunnel.source, source)
        try:
            self.pipeline = Chronos2Pipeline.from_pretrained(
                str(beside) if beside.is_dir() else source, device_map="auto"
            )
        except (OSError, ValueError, AssertionError) as error:
            raise InputError(
                f'Chronos-2 cannot be loaded from "{source}": {str(error).partition(chr(10))[0]} '
                "Set forecast.chronos in drive.toml to its name on Hugging Face, or to a folder "
                "that holds its files."
            ) from None
        self.horizon, self.progress = brief.layout.horizon, brief.progress
        first = len(brief.steps) if brief.rings is None else brief.origins.start
        self.wait = Wait(first - CALIBRATION_STEPS)
        self.earlier = History(CONTEXT - 1, (len(brief.layout.channels),))

    def push(self, steps: Steps) -> Array:
        readings = self.earlier.push(steps.believed)
        change = np.full((*steps.level.shape, self.horizon), np.nan)
        wanted = range(len(steps))[self.wait.push(len(steps))]
        for at in wanted:
            # Relative to the last value, so that float32 holds a thousandth of a degree of azimuth.
            context = (readings[at : at + CONTEXT] - steps.level[at]).T.astype(np.float32)
            quantiles, _ = self.pipeline.predict_quantiles(context[None], self.horizon, [0.5])
            change[at] = quantiles[0][..., 0].numpy(force=True)
            self.progress("forecasts of this batch", at + 1 - wanted.start, len(wanted))
        return change
