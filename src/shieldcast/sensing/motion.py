"""When the machine advances, which rows are steps, and how far along its axis it has gone."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array, Mask
from shieldcast.sensing.layout import RING, TIME, USUAL_LENGTH, USUAL_RING, LogLayout, StepLayout
from shieldcast.settings.schema import MachineSettings
from shieldcast.streaming import History, Hold, Latch, Previous, Stream, Tally
from shieldcast.tunnel.alignment import DesignAxis
from shieldcast.tunnel.log import is_advancing
from shieldcast.tunnel.records import Tunnel
from shieldcast.tunnel.rings import counted_distance

LONGEST_WAIT = 300.0
"""A speed says nothing of a gap between rows that is longer than this many seconds."""


class Movement(NamedTuple):
    """The state of the machine at each of some rows."""

    advancing: Mask
    step: Mask
    """Forecasts start from these rows: every advancing one, or the first of each `step_seconds`."""
    tick: Mask
    """The checks learn from these rows: the steps, and as many at a standstill.

    A long log is condensed to little more than these, so it is judged as the whole would be.
    """
    stuck: Mask
    """It is true where the chainage, the strokes or the rings contradict the speed."""


class Motion(Stream):
    """Goes by the speed, and by the chainage and strokes where that is lacking or stuck."""

    JITTER_ROWS = 10
    """Sampled chainage wavers at a standstill, so it must leave the range of this many rows."""

    def __init__(self, layout: LogLayout) -> None:
        self.cadence, self.step_seconds = layout.cadence, layout.step_seconds
        self.speed = layout.find(["advance_speed"])
        self.chainage, self.strokes = layout.find(["chainage"]), layout.family("jack_stroke")
        self.last_speed, self.check = Hold(1), SpeedCheck(self.chainage, self.strokes)
        self.stuck, self.moving = Hold(1, start=0.0), Hold(1, start=0.0)
        self.slot, self.step_slot = History(1), History(1)
        self.chainages = History(self.JITTER_ROWS if self.cadence == "sample" else 1)
        self.last_strokes = History(1, (len(self.strokes),))

    def push(self, rows: Array) -> Movement:
        stuck = np.zeros(len(rows), dtype=bool)
        if self.cadence == "ring":
            return Movement(~stuck, ~stuck, ~stuck, stuck)
        tick = self._first_in_slot(rows, ~stuck, self.slot)
        speed = np.full(len(rows), np.nan)
        if self.speed:
            speed = self.last_speed.push(rows[:, self.speed])[:, 0]
        if self.speed and self.cadence == "sample":
            stuck = _spread(self.stuck, tick, self.check.push(rows[tick], speed[tick]))
            speed = np.where(stuck, np.nan, speed)

        # Between sparse readings, the machine moves whatever its speed is at the moment of each.
        tried = (self.cadence == "reading") | is_advancing(speed)
        chosen = self._first_in_slot(rows, tried, self.step_slot)
        moved = is_advancing(speed[chosen]) & ~np.isnan(speed[chosen])
        if self.chainage or self.strokes:
            moved |= self._moved_on(rows[chosen])
        else:
            moved |= stuck[chosen] | (not self.speed or self.cadence == "reading")
        advancing = tried & _spread(self.moving, chosen, moved)
        return Movement(advancing, advancing & chosen, tick | chosen, stuck)

    def _first_in_slot(self, rows: Array, among: Mask, slots: History) -> Mask:
        if not self.step_seconds:
            return among
        first, slot = among.copy(), rows[among, TIME] // self.step_seconds
        first[among] = slot != slots.previous(slot)
        return first

    def _moved_on(self, rows: Array) -> Mask:
        moved = np.zeros(len(rows), dtype=bool)
        if self.chainage:
            chainage = rows[:, self.chainage[0]]
            earlier = self.chainages.windows(chainage)
            low, high = np.fmin.reduce(earlier, axis=1), np.fmax.reduce(earlier, axis=1)
            moved |= (chainage > high + 0.0005) | (chainage < low - 0.0005)
        if self.strokes:
            strokes = rows[:, self.strokes]
            push = strokes - self.last_strokes.previous(strokes)
            # While a ring is built the groups move one at a time. In advance they all extend.
            # Between sparse readings a ring may have been built, so any movement counts.
            moved |= np.fmin.reduce(push if self.cadence == "sample" else np.abs(push), axis=1) > 0
        return moved


class SpeedCheck(Stream):
    """Finds a speed that reads zero while the machine goes on, or one value while it stands."""

    SPAN, SPANS = 4, 3
    LEAST, WAVER = 50.0, 3.0
    """The machine goes on if it gains the first many mm in all, and the second in each span."""

    def __init__(self, chainage: tuple[int, ...], strokes: tuple[int, ...]) -> None:
        self.odometers, self.chainages = chainage + strokes, len(chainage)
        self.to_mm = np.array([1000.0] * len(chainage) + [1.0] * len(strokes))
        self.earlier = History(self.SPAN * self.SPANS, (len(self.odometers),))
        self.before, self.unchanged, self.rings = Previous(2), Tally(1), Tally(1)
        self.stuck = Latch(1)

    def push(self, rows: Array, speed: Array) -> Mask:
        if not len(rows):
            return np.zeros(0, dtype=bool)
        last_speed, last_ring = self.before.push(np.column_stack((speed, rows[:, RING]))).T
        stands, changed = ~is_advancing(speed), speed != last_speed
        afresh = (np.where(stands, is_advancing(last_speed), changed))[:, None]
        if not self.odometers:
            contradicted = (
                self.rings.push((rows[:, RING] > last_ring)[:, None], ~stands[:, None]) >= 2
            )
            return self.stuck.push(contradicted, afresh)[:, 0]

        joined = self.earlier.push(rows[:, self.odometers] * self.to_mm)
        contradicted = self.unchanged.push(np.ones_like(afresh), afresh) >= self.SPAN * self.SPANS
        if len(at := np.flatnonzero(contradicted)):
            gains = np.diff(joined[at[:, None] + self.SPAN * np.arange(self.SPANS + 1)], axis=1)
            gains[..., : self.chainages] *= np.sign(gains[:, :1, : self.chainages])
            goes = (gains > self.WAVER).all(axis=1) & (gains.sum(axis=1) > self.LEAST)
            by_strokes = (
                goes[:, self.chainages :].sum(axis=1) > 0.7 * goes[0, self.chainages :].size
            )
            goes_on = goes[:, : self.chainages].any(axis=1) | by_strokes
            contradicted[at, 0] = np.where(stands[at], goes_on, (gains == 0).all(axis=(1, 2)))
        return self.stuck.push(contradicted, afresh)[:, 0]


class Odometer(Stream):
    """Adds up the metres driven, by the best estimate that is believed at each row."""

    def __init__(self, layout: LogLayout, ring_width: float | None) -> None:
        self.chainage, self.speed = layout.find(["chainage"]), layout.find(["advance_speed"])
        self.strokes = layout.family("jack_stroke")
        self.sampled, self.ring_width = layout.cadence == "sample", ring_width or np.nan
        self.watched = (TIME, RING, *self.chainage, *self.strokes)
        self.before = History(1, (len(self.watched),))
        self.metres = np.zeros(1)
        self.measured = np.zeros(1, dtype=bool)
        """It becomes true once anything has measured a distance."""

    def push(self, believed: Array, advancing: Mask) -> Array:
        now = believed[:, self.watched]
        seconds, rings, *rest = (now - self.before.previous(now)).T
        estimates = [np.abs(chainage) for chainage in rest[: len(self.chainage)]]
        if self.sampled and self.speed:
            estimates.append(believed[:, self.speed[0]] * np.minimum(seconds, LONGEST_WAIT) / 6e4)
        if self.sampled and self.strokes:
            estimates.append(np.maximum(np.fmin.reduce(rest[len(self.chainage) :]), 0) / 1000)
        advance = np.maximum(rings, 0) * self.ring_width
        for estimate in reversed(estimates):
            advance = np.where(np.isnan(estimate), advance, estimate * advancing)
        known = ~np.isnan(advance)
        metres: Array = self.metres + np.add.accumulate(np.where(known, advance, 0.0))
        self.metres, self.measured = metres[-1:], self.measured | known.any()
        return metres


def _spread(held: Hold, among: Mask, verdicts: Mask) -> Mask:
    """Give each row the verdict on the last of some rows."""
    if len(verdicts) == len(among):
        held.last = verdicts[-1:].astype(float)
        return verdicts
    given = np.full((len(among), 1), np.nan)
    given[among, 0] = verdicts
    return held.push(given)[:, 0] > 0


@dataclass(frozen=True)
class Axis:
    """The design axis, and where a log's rows lie on it."""

    route: DesignAxis
    machine: MachineSettings
    layout: StepLayout

    @classmethod
    def of(cls, tunnel: Tunnel, layout: StepLayout) -> Self | None:
        machine = tunnel.settings.machine
        counted = machine.first_ring_chainage is not None and machine.ring_width
        placed = "chainage" in layout.columns or counted
        return cls(tunnel.route, machine, layout) if tunnel.route and placed else None

    @property
    def identity(self) -> str:
        return f"{self.route.digest} {self.machine}"

    def face(self, rows: Array) -> Array:
        """Return the face's distance along the route at each row, in m."""
        if at := self.layout.find(["chainage"]):
            return self.route.distance(rows[:, at[0]])
        middle = counted_distance(self.machine, rows[:, RING], self.route)
        return middle + (self.machine.face_to_tail or 0.0)

    def bends(self, rows: Array) -> Array:
        """Return (rows, planes, 2): the axis's turn along the shield and ahead of it, in mrad/m."""
        length = self.machine.face_to_tail or USUAL_LENGTH
        rings = self.layout.horizon if self.layout.cadence == "ring" else 1
        places = np.array([-length, 0.0, rings * (self.machine.ring_width or USUAL_RING)])
        heading = self.route.heading(self.face(rows)[:, None] + places).swapaxes(1, 2)
        # Rounding leaves a straight exactly straight.
        bends: Array = np.round(np.diff(heading) / np.diff(places), 2)
        return bends
