"""What passes between a drive's steps and a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from shieldcast.attitude.features import WINDOW, Feature
from shieldcast.attitude.steps import Steps
from shieldcast.streaming import Array, Stream

Floats = NDArray[np.float32]
Places = slice | NDArray[np.int64]
Run = Callable[[Floats], Floats]
"""A trained network: from windows to (origins, steps ahead, channels)."""


class InputBatch(NamedTuple):
    """A network's inputs, and what turns its outputs into changes from the last reading."""

    windows: Floats
    """(origins, window, features), the origin's own step last."""
    offset: Array
    unit: Array

    def change(self, run: Run) -> Array:
        """Return (origins, channels, steps ahead)."""
        return self.offset[..., None] + self.unit[..., None] * run(self.windows).swapaxes(1, 2)


class NetworkInputs(Stream, ABC):
    """Makes a window for each step, from that step and those before it."""

    features: tuple[Feature, ...]

    @abstractmethod
    def push(self, steps: Steps, wanted: Places) -> InputBatch:
        """Take the next steps, and return the inputs for those `wanted`."""


@dataclass(frozen=True)
class Examples:
    """Windows to learn from. Each is a view of `rows`, so they take no memory of their own."""

    rows: Floats
    """(steps, features)."""
    starts: NDArray[np.int64]
    """The first row of each example's window."""
    targets: Floats
    """(examples, steps ahead, channels). NaN where unknown."""

    def __len__(self) -> int:
        return len(self.starts)

    def thinned(self, most: int | None) -> Self:
        """Return no more than `most` of the examples, evenly spread."""
        kept = spread(len(self), most)
        return replace(self, starts=self.starts[kept], targets=self.targets[kept])

    def windows(self) -> Floats:
        return windows_of(self.rows, WINDOW)[self.starts]


def windows_of(rows: NDArray[Any], length: int) -> NDArray[Any]:
    """Return a view of (rows, columns) as (windows, length, columns)."""
    return sliding_window_view(rows, length, axis=0).swapaxes(1, 2)


def spread(count: int, most: int | None) -> NDArray[np.int64]:
    """Return up to `most` evenly spread places among `count`."""
    return np.linspace(0, count - 1, min(most or count, count)).round().astype(np.int64)
