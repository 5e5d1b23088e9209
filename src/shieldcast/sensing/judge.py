"""The one judge of what is believed. It sees every row, moving or not, from wherever it comes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shieldcast.arrays import Array, Mask
from shieldcast.channels import DEVIATIONS, IMPOSSIBLE, Fault
from shieldcast.sensing.checks import Checks, Verdicts, covers
from shieldcast.sensing.layout import RING, TIME, Installation, LogLayout
from shieldcast.sensing.motion import Odometer
from shieldcast.sensing.present import LatestReadings, Present
from shieldcast.settings.schema import ReadingRuling
from shieldcast.streaming import Hold, Previous, Tally
from shieldcast.tunnel.counter import Counted, RingCounter

BATCH_ROWS = 4096
LONGEST_RING = 5.0
"""A counter that has stood for this many metres, more than any two rings, is stuck."""


@dataclass(frozen=True)
class Judgement:
    """Some rows, with the verdict on each reading."""

    rows: Array
    """The shape is (rows, columns). Rings are as believed, and readings in their channel's unit."""
    fault: NDArray[np.int8]
    step: Mask
    stray: Mask
    """It is true where the whole row is set aside."""
    place: Array
    """A ruling knows each row by this ring, time or number."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Mask) -> Self:
        return type(self)(*(part[chosen] for part in vars(self).values()))

    @property
    def steps(self) -> Self:
        return self[self.step]


class Judge:
    """Verdicts on readings rest on earlier rows alone, and not on how the rows were batched."""

    def __init__(
        self, layout: LogLayout, site: Installation, rulings: Sequence[ReadingRuling] = ()
    ) -> None:
        self.layout, self.rulings = layout, rulings
        self.by_ring, self.deviations = layout.cadence == "ring", layout.find(DEVIATIONS)
        self.counter = RingCounter(len(self.deviations), by_ring=self.by_ring)
        self.checks, self.odometer = Checks(layout, site), Odometer(layout, site.ring_width)
        self.longest_ring = 2.5 * site.ring_width if site.ring_width else LONGEST_RING
        self.last_ring, self.ring_began, self.strays = Previous(1), Hold(1), Tally(1)
        self.readings = LatestReadings(layout)
        self.seen = 0
        self.newest = np.full(len(layout.columns), np.nan)
        """This is the latest row, as it came."""
        self.key = RING if self.by_ring else TIME
        self.alike: set[bytes] = set()
        """These rows share the latest one's key, as under a coarse clock."""

    @property
    def present(self) -> Present:
        return self.readings.present(self.counter.ring)

    def has_seen(self, row: Array) -> bool:
        """Tell whether a row is one of those that share the latest time or ring."""
        return not np.isnan(row[self.key]) and row[self.key :].tobytes() in self.alike

    def is_late(self, row: Array) -> bool:
        """Tell whether a row belongs before the latest or, in a log by ring, in its place."""
        if not self.by_ring:
            return bool(row[TIME] < self.newest[TIME])
        count = self.counter.count
        return bool(row[RING] <= count.front) and not count.comes_back(row[RING])

    def in_order(self, rows: Array) -> Array:
        """Return the rows that are neither late nor repeated, each with a ring if there is one."""
        kept, alike = [], set(self.alike)
        newest = self.counter.count.front if self.by_ring else self.newest[TIME]
        ring = self.newest[RING]
        for row in rows.copy():
            ring = row[RING] = ring if np.isnan(row[RING]) else row[RING]
            late = row[self.key] <= newest if self.by_ring else row[self.key] < newest
            if not late and (content := row[self.key :].tobytes()) not in alike:
                alike.add(content)
                newest = np.fmax(newest, row[self.key])
                kept.append(row)
        return np.reshape(kept, (-1, rows.shape[1]))

    def push(self, rows: Array, marks: NDArray[np.int8] | None = None) -> Judgement:
        """Take the next rows. `marks` hold the fault of any that are known to be strays.

        The rows are corrected in place.
        """
        count = len(rows)
        fault, step = np.zeros(rows.shape, dtype=np.int8), np.zeros(count, dtype=bool)
        if not count:
            return Judgement(rows, fault, step, step, np.zeros(0))
        latest = rows[-64:, self.key :]
        self.alike = self.alike if latest[-1, 0] == self.newest[self.key] else set()
        self.alike.update(row.tobytes() for row in latest if row[0] == latest[-1, 0])
        self.newest = rows[-1].copy()
        place = np.where(
            np.isnan(rows[:, TIME]), self.seen + np.arange(1, count + 1), rows[:, TIME]
        )
        counted = self._counted(rows, np.zeros(count, np.int8) if marks is None else marks, place)
        place = counted.ring if self.by_ring and not np.isnan(counted.ring).all() else place
        rows[:, RING], self.seen = counted.ring, self.seen + count
        withdrawn = self._withdrawn(counted, place)
        for start in range(0, count, BATCH_ROWS):
            span = slice(start, start + BATCH_ROWS)
            part = Judgement(rows[span], fault[span], step[span], counted.stray[span], place[span])
            self._judge(part, counted.fault[span], withdrawn[span])
        return Judgement(rows, fault, step, counted.stray, place)

    def _counted(self, rows: Array, marks: NDArray[np.int8], place: Array) -> Counted:
        def ruled(fault: Fault, row: int, reached: float) -> str | None:
            at = np.array([reached if self.by_ring else place[row]])
            rulings = (each for each in self.rulings if each.fault == fault.key)
            begun = (each.model_copy(update={"last": each.first}) for each in rulings)
            return next((each.verdict for each in begun if covers(each, at, self.layout)), None)

        chainage = rows[:, self.layout.find(["chainage"]) or [TIME]]
        chainage *= 1.0 if "chainage" in self.layout.columns else np.nan
        where = np.column_stack((rows[:, TIME], chainage, rows[:, self.deviations]))
        where[(where == 0) | (np.abs(where) == 9999)] = np.nan  # A lost reading shows no move.
        return self.counter.push(rows[:, RING], marks, where, ruled)

    def _withdrawn(self, counted: Counted, place: Array) -> Mask:
        withdrawn = np.zeros(len(place), dtype=bool)
        nth = self.strays.push(counted.stray[:, None], ~counted.stray[:, None])[:, 0]
        for ruling in self.rulings:
            if ruling.verdict == "withdraw" and not ruling.channels:
                within = covers(ruling, place, self.layout) & (nth <= (ruling.rows or np.inf))
                withdrawn |= counted.stray & within
        return withdrawn

    def _judge(self, part: Judgement, counter: NDArray[np.int8], withdrawn: Mask) -> None:
        """Fill in the verdicts on some rows."""
        own = ~part.stray
        meant, tick = part.rows.copy(), part.stray.copy()
        metres = np.full(len(part), self.odometer.metres[0])
        if own.any():
            found = Verdicts(part.rows[own], part.place[own], self.layout, self.rulings)
            movement = self.checks.push(found)
            driven = self.odometer.push(found.believed, movement.advancing)
            found.fault[:, RING] |= counter[own]
            self._check_count(found, driven)
            part.rows[own] = np.where(np.isnan(found.meant), part.rows[own], found.meant)
            part.fault[own], part.step[own] = found.fault, movement.step
            meant[own], tick[own], metres[own] = found.meant, movement.tick, driven
            self.readings.flags = np.append(movement.advancing[-1], self.odometer.measured)
        if not own.all():
            part.fault[part.stray] = np.where(withdrawn, Fault.WITHDRAWN, counter)[part.stray, None]
            coded = (meant == 0) | (np.abs(meant) > IMPOSSIBLE)
            coded[:, TIME] = False
            meant[part.stray[:, None] & coded] = np.nan
        kept = np.flatnonzero(~withdrawn) if withdrawn.any() else slice(None)
        if not withdrawn.all():
            so_far = np.maximum.accumulate(metres)
            self.readings.push(
                meant[kept], part.fault[kept], tick[kept], part.step[kept], so_far[kept]
            )

    def _check_count(self, found: Verdicts, driven: Array) -> None:
        """Doubt a ring number that stays while the machine drives on."""
        ring = found.believed[:, [RING]]
        if self.layout.cadence == "sample":
            begins = ring != self.last_ring.push(ring)
            began = self.ring_began.push(np.where(begins, driven[:, None], np.nan))
            found.doubt(Fault.FROZEN, [RING], driven[:, None] - began > self.longest_ring)
