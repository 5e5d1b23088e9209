"""The one preparation that backtests and live forecasts share."""

import numpy as np
from numpy.typing import NDArray

from shieldcast.attitude.layout import Layout
from shieldcast.attitude.prepare.faults import Dropouts, Freezes, Spikes, Unwrapping
from shieldcast.attitude.prepare.stepping import AdvancingSteps, RingSteps
from shieldcast.attitude.prepare.steps import Fault, Steps
from shieldcast.channels import DEVIATIONS
from shieldcast.streaming import Array, History, Hold, Mask, RunningMean, Streak, Stream

JUMP_MULTIPLE = 8.0
JUMP_LEAST = 2.5
"""A jump moves two deviations at once, by that many usual movements and this many mm."""

IMPOSSIBLE = 9000.0
"""A reading past this, in mm or degrees, is a logger's code for no value, such as -9999."""

BATCH_ROWS = 8192


class Preparation(Stream):
    """Picks the steps out of a log's rows and judges each reading."""

    def __init__(self, layout: Layout) -> None:
        width = len(layout.channels)
        self.attitude = layout.find(layout.channels)
        # The glossary's order puts deviations before angles.
        self.deviations = slice(sum(name in DEVIATIONS for name in layout.channels))
        is_deviation = np.isin(layout.channels, DEVIATIONS)
        self.finest = np.where(is_deviation, 1e-3, 1e-6)
        self.stepping = RingSteps(layout) if layout.cadence == "ring" else AdvancingSteps(layout)
        self.dropouts = Dropouts()
        self.unwrapping = Unwrapping(~is_deviation)
        self.freezes = Freezes(layout)
        self.spikes = Spikes(layout, is_deviation)
        self.level = Hold(width)
        self.age = Streak(width)
        self.before = History(1, (width,))
        self.rough = RunningMean(50, (width,))
        self.usual = RunningMean([[40], [1000]], (1, width))

    def push(self, rows: Array) -> Steps | None:
        """Return the steps among these rows, if there are any."""
        if len(rows) > BATCH_ROWS:
            batches = [
                self.push(rows[at : at + BATCH_ROWS]) for at in range(0, len(rows), BATCH_ROWS)
            ]
            return Steps.join([steps for steps in batches if steps])
        rows, logged = self.stepping.push(rows)
        if not len(rows):
            return None
        measured, fault = self._judge(rows[:, self.attitude])
        doubted = fault > Fault.JUMP
        believed = np.where(doubted, np.nan, measured)
        motion = believed - self.before.previous(believed)
        scale = self._scale(np.abs(motion))
        jumps = self._jumps(motion, scale)
        fault[jumps] = Fault.JUMP
        motion[jumps] = np.nan
        level, age = self.level.push(believed), self.age.push(doubted)
        return Steps(rows, logged, measured, fault, level, age, motion, scale)

    def _judge(self, readings: Array) -> tuple[Array, NDArray[np.int8]]:
        dropped = self.dropouts.push(readings[:, self.deviations])[:, None] & (readings == 0)
        dropped |= np.abs(readings) > IMPOSSIBLE
        measured, change = self.unwrapping.push(np.where(dropped, np.nan, readings))
        fault = np.zeros(readings.shape, dtype=np.int8)
        fault[self.spikes.push(measured, change)] = Fault.SPIKE
        fault[self.freezes.push(change[:, self.deviations])[:, None] & (change == 0)] = Fault.FROZEN
        fault[dropped] = Fault.DROPOUT
        fault[np.isnan(readings)] = Fault.MISSING
        return measured, fault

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
