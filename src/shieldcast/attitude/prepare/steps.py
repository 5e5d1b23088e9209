"""Prepared steps: what every forecaster is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shieldcast.streaming import Array, Mask


class Fault(IntEnum):
    """What is wrong with a reading. Up to `JUMP`, its value is still believed."""

    NONE = 0
    JUMP = 1
    """A sudden step that stays, as when the total station is moved. It is not steering."""
    SPIKE = 2
    FROZEN = 3
    DROPOUT = 4
    MISSING = 5


@dataclass(frozen=True)
class Steps:
    """A batch of steps. Angles are unwrapped, so they run on smoothly past north."""

    rows: Array
    """(steps, columns): the log as recorded."""
    logged: Mask
    """(steps,): false for a ring that the log lacks."""
    measured: Array
    """(steps, channels): the raw readings, which forecasts are scored against. NaN if none."""
    fault: NDArray[np.int8]
    level: Array
    """The last believed reading, from which forecasts start."""
    age: Array
    """Steps since that reading."""
    motion: Array
    """The machine's own movement over this step. NaN where a fault hides it."""
    scale: Array
    """The usual size of `motion` lately. Always positive."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, span: slice) -> Self:
        return type(self)(*(part[span] for part in vars(self).values()))

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self | None:
        parts = zip(*(vars(batch).values() for batch in batches), strict=True)
        return cls(*(np.concatenate(part) for part in parts)) if batches else None

    def ahead(self, origins: NDArray[np.int64], horizon: int) -> Array:
        """Return (origins, channels, steps ahead): the raw readings after each. NaN if none."""
        later = origins[:, None] + np.arange(1, horizon + 1)
        readings = self.measured.take(later, axis=0, mode="clip")
        readings[later >= len(self)] = np.nan
        return readings.swapaxes(1, 2)

    @property
    def believed(self) -> Array:
        """The readings, with NaN for those that are doubted."""
        return np.where(self.age == 0, self.level, np.nan)

    @property
    def sound(self) -> int:
        """How many of the steps have a believed reading."""
        return int((self.age == 0).any(axis=1).sum())
