"""The interface that every attitude model has."""

from abc import ABC, abstractmethod

from shieldcast.attitude.prepare import Steps
from shieldcast.streaming import Array, Stream


class Forecaster(Stream, ABC):
    """Is given each step once, in order, and may learn from it."""

    @abstractmethod
    def push(self, steps: Steps) -> Array:
        """Return (steps, channels, steps ahead): the change expected from each step's `level`."""

    def reliance(self) -> Array | float:
        """Return the share of its own forecast that it now keeps; the rest is persistence."""
        return 1.0
