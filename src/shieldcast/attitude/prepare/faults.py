"""Guidance faults: found as each step arrives, flagged, and never written over."""

import numpy as np

from shieldcast.attitude.layout import Layout
from shieldcast.geometry.angles import shortest_turn
from shieldcast.streaming import Array, History, Hold, Mask, RunningMean, Streak, Stream


class Dropouts(Stream):
    """A lost laser target reads as exact zeros in every deviation at once."""

    NEAR_AXIS = 2.0
    """A shield last seen within this many mm of the axis may really be on it."""

    def __init__(self) -> None:
        self.distance = Hold(1, start=np.inf)

    def push(self, deviations: Array) -> Mask:
        if deviations.shape[1] < 2:
            return np.zeros(len(deviations), dtype=bool)
        distance = np.fmax.reduce(np.abs(deviations), axis=1, keepdims=True)
        zeros = distance == 0
        last_seen = self.distance.push(np.where(zeros, np.nan, distance))
        lost: Mask = (zeros & (last_seen > self.NEAR_AXIS))[:, 0]
        return lost


class Freezes(Stream):
    """Every deviation repeats for longer than this log's resolution can explain."""

    ODDS = 1e-7
    """A run of repeats is frozen once it would come about by chance this seldom."""

    def __init__(self, layout: Layout) -> None:
        self.repeats = Streak(1)
        self.before = History(1, (1,), fill=0.0)
        likely, weight = (0.5, 5) if layout.cadence == "sample" else (0.02, 20)
        self.chance = RunningMean(300, (1,), start=likely, weight=weight)

    def push(self, change: Array) -> Mask:
        repeated = np.fmax.reduce(np.abs(change), axis=1, keepdims=True, initial=np.nan) == 0
        run = self.repeats.push(repeated)
        # Only a run's first repeat counts, or a freeze would teach that freezes are normal.
        chance = self.chance.push(np.where(self.before.previous(run) == 0, repeated, np.nan))
        frozen: Mask = ((run >= 2) & (chance**run < self.ODDS))[:, 0]
        return frozen


class Spikes(Stream):
    """A reading far from recent ones is held back until enough others bear it out."""

    WINDOW = 16
    MULTIPLE = 25.0
    """Far means this many usual movements, kept within the limits below."""
    MILLIMETRES = (40.0, 100.0)
    DEGREES = (1.0, 20.0)

    def __init__(self, layout: Layout, is_deviation: Mask) -> None:
        self.witnesses = 5 if layout.cadence == "sample" else 2
        self.limits = np.where(is_deviation[:, None], self.MILLIMETRES, self.DEGREES).T.copy()
        self.earlier = History(self.WINDOW, is_deviation.shape)
        self.usual = RunningMean(50, is_deviation.shape)

    def push(self, readings: Array, change: Array) -> Mask:
        least, most = self.limits
        usual = self.usual.push(np.minimum(np.abs(change), least))
        reach = np.minimum(np.maximum(self.MULTIPLE * usual, least), most)
        apart = np.abs(self.earlier.windows(readings) - readings[:, None])
        near = (apart <= reach[:, None]).sum(axis=1)
        far = (apart > reach[:, None]).sum(axis=1)
        spikes: Mask = (near < self.witnesses) & (near < far)
        return spikes


class Unwrapping(Stream):
    """Adds whole turns to angles, so that 359° is followed by 360° and not 0°."""

    def __init__(self, is_angle: Mask) -> None:
        self.is_angle = is_angle
        self.held = Hold(len(is_angle))
        self.before = History(1, is_angle.shape)
        self.added = np.zeros(is_angle.shape)

    def push(self, readings: Array) -> tuple[Array, Array]:
        """Return the unwrapped readings, and each one's change from the reading before it."""
        change = readings - self.before.previous(self.held.push(readings))
        turns = np.where(self.is_angle & (np.abs(change) > 180), shortest_turn(change) - change, 0)
        added = self.added + np.add.accumulate(turns, axis=0)
        self.added = added[-1]
        return readings + added, change + turns
