"""A log ring by ring: its typical values, where each ring lies, and the ring count.

The count tells a true gap from a slip of the counter, a reset and a second tunnel.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.arrays import Array, Mask
from shieldcast.channels import Fault, numbered
from shieldcast.settings.schema import Cadence, DriveSettings, MachineSettings
from shieldcast.tunnel.alignment import DesignAxis
from shieldcast.tunnel.log import advancing, is_advancing

MOVED = 0.5
"""A face this many metres from where it began shows which way the drive runs."""

RETRACTION = 300.0
"""Jacks that come back by this many mm are making room for a ring. None is narrower."""

COARSENESS = 20.0

Rings = tuple[int | None, int | None]
"""A span has a first and a last ring, both included. None is the drive's own end."""


def by_ring(
    log: pl.DataFrame, cadence: Cadence, typical: Iterable[str] = (), *others: pl.Expr
) -> pl.DataFrame:
    """Reduce each ring's advancing rows to one, in order of ring.

    The `typical` columns give their medians, which pass over spikes and dropouts. `others` are
    further aggregates of the same rows.
    """
    rings = advancing(log, cadence).drop_nulls("ring").group_by("ring")
    return rings.agg(*others, *map(pl.median, typical)).sort("ring")


def within(log: pl.DataFrame, rings: Rings) -> pl.DataFrame:
    """Return the rows from one ring to another."""
    first, last = rings
    log = log if first is None else log.filter(pl.col("ring") >= first)
    return log if last is None else log.filter(pl.col("ring") <= last)


def counted_distance(machine: MachineSettings, ring: Array, route: DesignAxis) -> Array:
    """Return each ring's middle as a distance along the route, in m, by the settings alone.

    It is NaN unless they give `first_ring_chainage` and `ring_width`.
    """
    return route.distance(_given(machine.first_ring_chainage)) + _from_first(machine, ring)


def ring_chainage(
    settings: DriveSettings, ring: Array, face_chainage: Array, route: DesignAxis | None = None
) -> Array:
    """Return the chainage of each ring's middle, in m, or NaN where nothing tells.

    `face_chainage` is the face's when each ring was finished. A ring with NaN there is carried on
    from the last ring before it that has one or, if there is none, placed by the settings. No ring
    uses a later ring's entry, but for the first, whose direction only the second can show.

    With a `route`, lengths are measured along it, in its direction and across station equations.
    """
    machine, order = settings.machine, np.argsort(ring, kind="stable")
    number, face = np.asarray(ring, float)[order], np.asarray(face_chainage, float)[order]
    if route:
        logged, _ = _behind_face(machine, number, route.distance(face), direction=1.0)
        counted = counted_distance(machine, number, route)
    else:
        stated = {"increasing": 1.0, "decreasing": -1.0, None: None}[machine.chainage_direction]
        logged, direction = _behind_face(machine, number, face, stated)
        counted = _given(machine.first_ring_chainage) + direction * _from_first(machine, number)
    # With no face_to_tail, the log's chainage is off by the length of the shield.
    best, other = (logged, counted) if machine.face_to_tail else (counted, logged)
    place = np.empty(len(ring))
    place[order] = np.where(np.isnan(best), other, best)
    return route.chainage(place) if route else place


def _given(setting: float | None) -> float:
    return math.nan if setting is None else setting


def _from_first(machine: MachineSettings, ring: Array) -> Array:
    return (ring - machine.first_ring) * _given(machine.ring_width)


def _behind_face(
    machine: MachineSettings, ring: Array, face_place: Array, direction: float | None
) -> tuple[Array, Array]:
    """Return where the face's places put some rings, and the direction of drive at each."""
    number, face = pl.col("ring"), pl.col("face").forward_fill()
    seen_at = pl.when(pl.col("face").is_not_null()).then(number).forward_fill()
    moved = face - face.drop_nulls().first()
    shown = pl.when(moved.abs() > MOVED).then(moved.sign()).forward_fill().backward_fill()
    sign = pl.coalesce(pl.lit(direction, pl.Float64), shown, 1.0)
    mean_width = (moved.abs() / (seen_at - seen_at.drop_nulls().first())).fill_nan(None)
    width = pl.coalesce(pl.lit(machine.ring_width, pl.Float64), mean_width)
    onward = pl.when(number == seen_at).then(0.0).otherwise((number - seen_at) * width)
    rings = pl.DataFrame({"ring": ring, "face": face_place}, nan_to_null=True).with_columns(
        place=face + sign * (onward - (machine.face_to_tail or 0.0)), sign=sign
    )
    return rings["place"].to_numpy(), rings["sign"].to_numpy()


def with_rings(log: pl.DataFrame) -> pl.DataFrame:
    """Count `ring` on from the last row that states it, or from 1. No later row changes it."""
    strokes = numbered("jack_stroke", log.columns)
    if "ring" not in log.columns:
        if strokes:
            counted = pl.Series("ring", 1 + _starts(log, strokes).cumsum())
            return log.clone().insert_column(int("time" in log.columns), counted)
        return log
    ring = log["ring"].forward_fill()
    if strokes and log["ring"][-1] is None:
        starts = _starts(log, strokes)
        starts[: log["ring"].is_not_null().arg_true()[-1] + 1] = 0
        ring += pl.Series(starts.cumsum())
    return log.with_columns(ring)


def _starts(log: pl.DataFrame, strokes: tuple[str, ...]) -> NDArray[np.int64]:
    """Return 1 at each row where the jacks have fallen back, and 0 at the others."""
    # The middle group passes over one faulty sensor. An exact zero is a lost reading.
    middle = pl.concat_list(pl.col(strokes).replace(0.0, None)).list.median()
    if "advance_speed" in log.columns:
        middle = pl.when(pl.Series(is_advancing(log["advance_speed"].to_numpy()))).then(middle)
    stroke = log.select((middle / COARSENESS).round().forward_fill() * COARSENESS).to_series()
    changes = stroke.ne_missing(stroke.shift()).arg_true()

    starts = np.zeros(log.height, dtype=np.int64)
    extending, extreme = True, -np.inf
    for row, value in zip(changes, stroke.gather(changes), strict=True):
        extreme = max(extreme, value) if extending else min(extreme, value)
        if abs(value - extreme) > RETRACTION:
            starts[row] = extending
            extending, extreme = not extending, value
    return starts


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
