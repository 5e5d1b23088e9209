"""The interface of every attitude model, and the naive forecasts."""

from abc import ABC, abstractmethod

import numpy as np

from shieldcast.arrays import Array
from shieldcast.sensing.steps import StepLayout, Steps
from shieldcast.streaming import History, Stream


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
