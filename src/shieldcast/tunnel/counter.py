"""Follows the ring counter, and tells a true gap from a slip, a reset and another tunnel."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shieldcast.arrays import Array, Mask
from shieldcast.channels import Fault

LEAP = 30
"""A step of more rings is believed only once the next ring or the clock bears it out."""
SLACK = 2
"""An operator who has pressed the button too often may set the counter back this many rings."""
TEMPORARY_RINGS = 15
"""A count that starts again this early has left the launch's temporary rings."""
QUICKEST_RING = 600.0
"""No ring is built in fewer seconds than this."""
FASTEST = 0.2 / 60
"""No shield keeps up this speed, in m/s."""
SAME_PLACE = 5.0
"""Two rows within this many metres of chainage are at the same place."""
SAME_POSITION = 15.0
"""Two rows whose deviations are within this many mm have the same position."""

RulingLookup = Callable[[Fault, int, float], str | None]
"""It gives any ruling on a fault, from its first row and the ring that the count had reached."""


class Displacement(NamedTuple):
    """How a row stands to the last one that was on the count. NaN is unknown."""

    seconds: float = math.nan
    metres: float = math.nan
    millimetres: float = math.nan
    """This is the largest change of a deviation."""

    @property
    def elsewhere(self) -> bool:
        """Whether the machine seems to be in another place."""
        if math.isnan(self.metres):
            return self.millimetres > SAME_POSITION
        return self.metres > SAME_PLACE

    @property
    def unreachable(self) -> bool:
        return self.metres > 4 * SAME_PLACE + FASTEST * self.seconds


UNKNOWN = Displacement()


@dataclass
class Visit:
    """A run of rows with one ring number."""

    stated: float
    ring: float
    """The ring is as believed, or else counted on from the last that was."""
    fault: Fault = Fault.NONE


class RingSequence:
    """Judges each new ring number by those before it.

    A later number can change the verdict on an earlier one: a leap is a slip if the count comes
    back, and a gap if the count goes on from it. That only places rows, as sorting them does.
    """

    def __init__(self, slack: int, front: float = math.nan, counted: int = 0) -> None:
        self.slack, self.counted = slack, counted
        self.front = front
        """This is the last number that was on the count."""
        self.offset = 0.0
        """An accepted reset adds this to the counter."""
        self.stride = 1.0
        self.last_off = math.nan
        """This is the last number that was off the count."""
        self.off: list[Visit] = []
        """These visits have come since `front`."""
        self.leap: tuple[float, list[Visit]] | None = None
        """This holds the number before a recent leap that was believed, and the visits since."""
        self.changed: list[Visit] = []
        """Visits whose verdict has changed are listed here, until a caller clears the list."""

    def push(self, stated: float, change: Displacement = UNKNOWN, *, ended: bool = True) -> Visit:
        """Judge the next number. `ended` says whether the ring before had been driven in full."""
        step = stated - self.front
        if self.leap and self.comes_back(stated):
            before, visits = self.leap
            for count, visit in enumerate(visits, start=ended):
                visit.ring, visit.fault = before + self.offset + count, Fault.COUNTER
            self.changed += visits
            self.front, self.last_off, self.leap = before, visits[-1].stated, None
            return self.believe(stated)
        if self.off and self._bears_out(stated):
            self.leap = self.front, list(self.off)
            self.changed += self.off
            for visit in self.off:
                visit.ring, visit.fault = visit.stated + self.offset, Fault.NONE
            self.front, self.last_off, self.off = self.last_off, math.nan, []
            return self.believe(stated)
        restarts = step < 0 and self.counted <= TEMPORARY_RINGS and not self.off
        if math.isnan(step) or restarts or self._follows(stated, change):
            if step > 1 + self.slack + len(self.off):
                self.leap = self.front, []
            return self.believe(stated)
        return self._doubt(stated, change, ended)

    def believe(self, stated: float) -> Visit:
        """Put a number on the count."""
        surprise = stated - self.front - 1
        if abs(surprise - self.offset) < min(abs(surprise), SLACK + 1):
            self.offset = 0.0  # The counter has been put right.
        visit = Visit(stated, stated + self.offset)
        self.stride, self.front = 0.0 if math.isnan(surprise) else surprise + 1, stated
        self.counted, self.off = self.counted + 1, []
        if self.leap:
            self.leap[1].append(visit)
            self.leap = self.leap if len(self.leap[1]) <= LEAP else None
        return visit

    def accept(self, visit: Visit, *, as_stated: bool) -> None:
        """Take a doubted visit on. It keeps its own number only if that is the higher."""
        if as_stated:
            visit.ring = max(visit.ring, visit.stated + self.offset)
        visit.fault, self.offset = Fault.NONE, visit.ring - visit.stated
        self.front, self.last_off, self.off, self.leap = visit.stated, math.nan, [], None

    def comes_back(self, stated: float) -> bool:
        """Tell whether a number goes on from before a recent leap, which was then a slip."""
        if not self.leap:
            return False
        before, since = self.leap
        brief = len(since) <= 2
        least = before + (not self.slack if brief else len(since))
        back = self.front - stated > (self.slack if brief else SLACK)
        return back and least <= stated <= before + len(since) + 1 + SLACK

    def _bears_out(self, stated: float) -> bool:
        possible = all(visit.fault == Fault.COUNTER for visit in self.off[-1:])
        return possible and self.front < self.off[0].stated <= self.last_off < stated <= (
            self.last_off + max(LEAP, 2 * (self.last_off - self.front) * (self.counted <= SLACK))
        )

    def _follows(self, stated: float, change: Displacement) -> bool:
        step = stated - self.front
        if abs(step) > SLACK and (change.unreachable or 0 <= stated - self.last_off <= SLACK):
            return False
        if self.off and 0 < stated - self.last_off <= 1 and step <= 0:
            return False  # A counter that was reset has only caught up.
        reach = max(LEAP + len(self.off), 2 * self.stride, change.seconds / QUICKEST_RING)
        return -self.slack <= step <= reach

    def _doubt(self, stated: float, change: Displacement, ended: bool) -> Visit:
        if self.off:
            ring = self.off[-1].ring + (0 < stated - self.last_off <= SLACK)
            fault = self.off[-1].fault
        else:
            ring = self.front + self.offset + ended
            foreign = change.unreachable or (stated < self.front and change.elsewhere)
            fault = Fault.TUNNEL if foreign else Fault.COUNTER
        self.last_off = stated
        self.off.append(visit := Visit(stated, ring, fault))
        return visit


class Counted(NamedTuple):
    """The ring counter's verdict on some rows."""

    ring: Array
    """Each row has its ring as believed. A stray row has the ring that it came after."""
    fault: NDArray[np.int8]
    stray: Mask
    """It is true where the fault is of the whole row, and not of its ring number alone."""


class RingCounter:
    """Applies a `RingSequence` to rows. In a log by ring, a row off the count has no place."""

    def __init__(self, deviations: int, *, by_ring: bool) -> None:
        self.by_ring, self.count = by_ring, RingSequence(0 if by_ring else SLACK)
        self.visit = Visit(math.nan, math.nan)
        self.last = np.full(2 + deviations, np.nan)
        """This holds the time, chainage and deviations of the last row that was on the count."""
        self.starts = [math.nan] * 2
        """The last two rings began at these chainages."""
        self.ring = math.nan
        self.adopting = False
        """It is true while the marked rows that come in have been accepted as further rings."""
        self.revised = False
        """It becomes true when the verdict on a row of an earlier push changes."""

    def push(
        self, stated: Array, marks: NDArray[np.int8], where: Array, ruled: RulingLookup
    ) -> Counted:
        """Count some rows. `marks` hold the faults of known strays, and `where` is as `last`."""
        changes = (stated[1:] != stated[:-1]) | (marks[1:] != marks[:-1]) | self.by_ring
        if np.isnan(stated).all() and not marks.any():
            changes[:] = False
        starts = np.flatnonzero(np.append(True, changes))
        ends = np.append(starts[1:], len(stated))
        visits, open_visit = [], self.visit
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            visits.append(
                self._visit(stated[start], Fault(marks[start]), where[start], start, ruled)
            )
            if not visits[-1].fault:
                self.last = where[end - 1]
        own = set(map(id, visits)) - {id(open_visit)} if self.count.changed else set()
        self.revised |= any(id(visit) not in own for visit in self.count.changed)
        self.count.changed.clear()

        ring, fault = np.array([(each.ring, each.fault) for each in visits]).T
        stray = fault > (Fault.NONE if self.by_ring else Fault.COUNTER)
        for at in np.flatnonzero(stray):
            ring[at] = ring[at - 1] if at else self.ring
        self.ring, sizes = ring[-1], ends - starts
        return Counted(*(np.repeat(part, sizes) for part in (ring, fault.astype(np.int8), stray)))

    def _visit(
        self, stated: float, mark: Fault, where: Array, row: int, ruled: RulingLookup
    ) -> Visit:
        count = self.count
        reached = count.front + count.offset
        if mark:
            self.adopting |= ruled(mark, row, reached) == "accept"
            count.offset += self.adopting
            return Visit(stated, reached + 1, Fault.NONE if self.adopting else mark)
        self.adopting = False
        if math.isnan(stated) or (stated == self.visit.stated and not self.by_ring):
            return self.visit
        moved = np.abs(where - self.last)
        change = Displacement(moved[0], moved[1], np.fmax.reduce(moved[2:], initial=np.nan))
        driven, usual = abs(where[1] - self.starts[1]), abs(self.starts[1] - self.starts[0])
        ended = self.by_ring or (stated > 0 and not driven < 0.9 * usual)
        self.visit = visit = count.push(stated, UNKNOWN if self.by_ring else change, ended=ended)
        verdict = ruled(visit.fault, row, reached) if visit.fault else None
        if verdict == "accept" or (verdict and visit.fault == Fault.COUNTER and not self.by_ring):
            count.accept(visit, as_stated=verdict == "accept")
        if not visit.fault and visit.ring != reached:
            self.starts = [self.starts[1], where[1]]
        return visit
