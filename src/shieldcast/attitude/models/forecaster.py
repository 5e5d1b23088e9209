"""The interface that every attitude model has."""

from abc import ABC, abstractmethod

import numpy as np

from shieldcast.attitude.steps import Steps
from shieldcast.streaming import Array, Stream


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
