"""Which of a log's rows are steps."""

import numpy as np

from shieldcast.attitude.layout import RING, TIME, Layout
from shieldcast.channels import ADVANCING_SPEED, numbered
from shieldcast.streaming import Array, History, Hold, Mask, Stream


class RingSteps(Stream):
    """Every ring is a step. A ring that the log lacks becomes an empty one."""

    def __init__(self, layout: Layout) -> None:
        # No forecast reaches across a gap longer than the horizon, so more would add nothing.
        self.longest_gap = layout.horizon
        self.ring = History(1)

    def push(self, rows: Array) -> tuple[Array, Mask]:
        """Return the steps, and which of them are rows of the log."""
        skipped = rows[:, RING] - self.ring.previous(rows[:, RING]) - 1
        if not (skipped > 0).any():
            return rows, np.ones(len(rows), dtype=bool)
        gaps = np.clip(np.nan_to_num(skipped), 0, self.longest_gap).astype(int)
        places = np.cumsum(gaps + 1) - 1
        steps = np.full((places[-1] + 1, rows.shape[1]), np.nan)
        steps[places] = rows
        logged = np.zeros(len(steps), dtype=bool)
        logged[places] = True
        return steps, logged


class AdvancingSteps(Stream):
    """Every row at which the machine advanced is a step, or the first of each `step_seconds`."""

    JITTER_ROWS = 10
    """Sampled chainage wavers at a standstill, so it must leave the range of this many rows."""

    def __init__(self, layout: Layout) -> None:
        self.sparse = layout.cadence == "reading"
        self.step_seconds = layout.step_seconds
        self.speed = layout.find(["advance_speed"])
        self.chainage = layout.find(["chainage"])
        self.strokes = layout.find(numbered("jack_stroke", layout.columns))
        self.last_speed = Hold(1)
        self.slot = History(1)
        self.chainages = History(1 if self.sparse else self.JITTER_ROWS)
        self.last_strokes = History(1, (len(self.strokes),))

    def push(self, rows: Array) -> tuple[Array, Mask]:
        """Return the steps, and which of them are rows of the log."""
        speed = np.full(len(rows), np.nan)
        if self.speed:
            speed = self.last_speed.push(rows[:, self.speed])[:, 0]
        kept = np.flatnonzero(self.sparse | ~(speed < ADVANCING_SPEED))
        if self.step_seconds:
            slot = rows[kept, TIME] // self.step_seconds
            kept = kept[slot != self.slot.previous(slot)]
        rows = rows[kept]
        advancing = speed[kept] >= ADVANCING_SPEED
        if self.chainage or self.strokes:
            rows = rows[advancing | self._moved_on(rows)]
        elif self.speed and not self.sparse:
            rows = rows[advancing]
        return rows, np.ones(len(rows), dtype=bool)

    def _moved_on(self, rows: Array) -> Mask:
        if self.chainage:
            chainage = rows[:, self.chainage[0]]
            earlier = self.chainages.windows(chainage)
            low, high = np.fmin.reduce(earlier, axis=1), np.fmax.reduce(earlier, axis=1)
            moved = (chainage > high + 0.0005) | (chainage < low - 0.0005)
        else:
            strokes = rows[:, self.strokes]
            push = strokes - self.last_strokes.previous(strokes)
            # While a ring is built the groups move one at a time. In advance they all extend.
            # Between sparse readings a ring may have been built, so any movement counts.
            moved = np.fmin.reduce(np.abs(push) if self.sparse else push, axis=1) > 0
        return np.asarray(moved, dtype=bool)
