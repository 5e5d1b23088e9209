"""Prepared steps: what every forecaster is given, made from the rows as they were judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shieldcast.arrays import Array, Mask, shortest_turn
from shieldcast.channels import AS_MEASURED, DEVIATIONS, Fault
from shieldcast.sensing.judge import Judgement
from shieldcast.sensing.layout import RING, StepLayout
from shieldcast.streaming import History, Hold, Previous, RunningMean, Streak, Stream

JUMP_MULTIPLE = 8.0
JUMP_LEAST = 2.5
"""A jump moves two deviations at once, by that many usual movements and this many mm."""

BATCH_ROWS = 8192


@dataclass(frozen=True)
class Steps:
    """A batch of steps. Angles are unwrapped, so they run on smoothly past north."""

    rows: Array
    """The shape is (steps, columns). The attitude is as recorded, and the rest as believed."""
    logged: Mask
    """It is false for a step that stands for a ring which the log lacks."""
    measured: Array
    """Forecasts are scored against these raw readings, which are (steps, channels), or NaN."""
    fault: NDArray[np.int8]
    level: Array
    """Forecasts start from this, the last believed reading."""
    age: Array
    """This counts the steps since that reading."""
    motion: Array
    """This is the machine's own movement over the step, or NaN where a fault hides it."""
    scale: Array
    """This is the usual size of `motion` lately. It is always positive."""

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


class Preparation(Stream):
    """Turns judged rows into steps. Backtests and live forecasts share it."""

    def __init__(self, layout: StepLayout) -> None:
        width = len(layout.channels)
        self.attitude = layout.find(layout.channels)
        self.controls = tuple(sorted(set(range(RING + 1, len(layout.columns))) - {*self.attitude}))
        # The glossary's order puts deviations before angles.
        self.deviations = slice(sum(name in DEVIATIONS for name in layout.channels))
        is_deviation = np.isin(layout.channels, DEVIATIONS)
        self.finest = np.where(is_deviation, 1e-3, 1e-6)
        # No forecast reaches across a gap longer than the horizon, so more would add nothing.
        self.longest_gap = layout.horizon if layout.cadence == "ring" else 0
        self.ring = History(1)
        self.unwrapping = Unwrapping(~is_deviation)
        self.level = Hold(width)
        self.age = Streak(width)
        self.before = History(1, (width,))
        self.rough = RunningMean(50, (width,))
        self.usual = RunningMean([[40], [1000]], (1, width))

    def push(self, judged: Judgement) -> Steps | None:
        """Return the steps among these rows, if there are any."""
        if len(judged) > BATCH_ROWS:
            starts = range(0, len(judged), BATCH_ROWS)
            batches = [self.push(judged[at : at + BATCH_ROWS]) for at in starts]
            return Steps.join([steps for steps in batches if steps])
        if not judged.step.any():
            return None
        rows, faults, logged = self._with_gaps(judged.steps)
        if faults.any():
            controls = rows[:, self.controls]
            rows[:, self.controls] = np.where(faults[:, self.controls], np.nan, controls)
        fault = faults[:, self.attitude]
        is_measured = (fault[..., None] == np.array(AS_MEASURED)).any(axis=-1)
        measured = self.unwrapping.push(np.where(is_measured, rows[:, self.attitude], np.nan))
        doubted = fault > Fault.JUMP
        believed = np.where(doubted, np.nan, measured)
        motion = believed - self.before.previous(believed)
        scale = self._scale(np.abs(motion))
        jumps = self._jumps(motion, scale)
        fault[jumps] = Fault.JUMP
        motion[jumps] = np.nan
        level, age = self.level.push(believed), self.age.push(doubted)
        return Steps(rows, logged, measured, fault, level, age, motion, scale)

    def _with_gaps(self, steps: Judgement) -> tuple[Array, NDArray[np.int8], Mask]:
        """Add an empty step for each ring that a log by ring lacks, and mark the others."""
        rings = steps.rows[:, RING]
        skipped = rings - self.ring.previous(rings) - 1
        if not (self.longest_gap and (skipped > 0).any()):
            return steps.rows, steps.fault, np.ones(len(steps), dtype=bool)
        places = np.cumsum(np.clip(np.nan_to_num(skipped), 0, self.longest_gap).astype(int) + 1) - 1
        logged = np.isin(np.arange(places[-1] + 1), places)
        rows = np.full((len(logged), steps.rows.shape[1]), np.nan)
        fault = np.full(rows.shape, Fault.MISSING, dtype=np.int8)
        rows[places], fault[places] = steps.rows, steps.fault
        return rows, fault, logged

    def _scale(self, size: Array) -> Array:
        """Return the usual movement, little moved by a jump or by a long flat stretch."""
        usual = self.usual.push(np.minimum(size, 3 * self.rough.push(size))[:, None])
        scale: Array = 0.9 * usual[:, 0] + 0.1 * usual[:, 1] + self.finest
        return scale

    def _jumps(self, motion: Array, scale: Array) -> Mask:
        jumped = np.abs(motion) > JUMP_MULTIPLE * scale
        large = jumped[:, self.deviations] & (np.abs(motion[:, self.deviations]) > JUMP_LEAST)
        jumps: Mask = (large.sum(axis=1, keepdims=True) >= 2) & jumped
        return jumps


class Unwrapping(Stream):
    """Adds whole turns to angles, so that 359° is followed by 360° and not 0°."""

    def __init__(self, is_angle: Mask) -> None:
        self.is_angle, self.before = is_angle, Previous(len(is_angle))
        self.added = np.zeros(is_angle.shape)

    def push(self, readings: Array) -> Array:
        change = readings - self.before.push(readings)
        turns = np.where(self.is_angle & (np.abs(change) > 180), shortest_turn(change) - change, 0)
        added = self.added + np.add.accumulate(turns, axis=0)
        self.added = added[-1]
        unwrapped: Array = readings + added
        return unwrapped
