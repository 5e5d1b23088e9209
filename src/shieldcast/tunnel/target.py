"""The target line: where the shield should steer, ring by ring and in both planes.

It heads for the engineer's own line where there is one. Elsewhere it heads for the design axis,
lowered by the expected uplift once that advice is confirmed. It moves by no more than `uplift.ramp`
a ring, bends no tighter than `steering.return_radius`, and stays well inside the limits.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Indices
from shieldcast.channels import PLANES, label
from shieldcast.errors import DriveError, InputError
from shieldcast.phrases import Phrase
from shieldcast.settings.schema import TARGET_SHARE, Cadence, DriveSettings
from shieldcast.settings.target import OwnLine, TargetPoint
from shieldcast.tunnel.alignment import DesignAxis, TargetLine
from shieldcast.tunnel.records import Tunnel
from shieldcast.tunnel.rings import by_ring, ring_distance, within

RINGS_BEHIND, RINGS_AHEAD = 20_000, 2000
"""The line is worked out over at most this many rings before and after the one being built."""

Uplifts = Mapping[int, float]
"""This is the uplift expected of each ring that has a forecast, in mm."""


class TargetRule(OwnLine):
    """What the target line heads for."""

    offsets: bool
    """If it is true, the line makes up for the expected uplift where no height is set."""
    cap: float | None
    deadband: float

    @classmethod
    def of(cls, settings: DriveSettings) -> Self:
        own, rule = settings.steering.own_line, settings.uplift
        return cls(**dict(own), offsets=rule.confirmed, cap=rule.cap, deadband=rule.deadband)

    @property
    def own_line(self) -> OwnLine:
        return OwnLine(height=self.height, points=self.points, return_radius=self.return_radius)


TargetRules = list[tuple[int | None, TargetRule]]
"""Each rule comes with the ring after which it holds. The first holds from the start."""


def rules_until(recorded: TargetRules, now: TargetRule, ring: int | None) -> TargetRules:
    """Return the rules up to a ring. If the rule `now` differs from the last, it begins there."""
    rules = [each for each in recorded if each[0] is None or ring is None or each[0] <= ring]
    if not rules or ring is None:
        return [(None, now)]
    return rules if rules[-1][1] == now else [*rules, (ring, now)]


def target_bounds(settings: DriveSettings, rule: TargetRule | None = None) -> tuple[float, float]:
    """Return the lowest and the highest that the target line may be, in mm above the axis."""
    low, high = settings.tolerance.plane("vertical").target_bounds
    rule = rule or TargetRule.of(settings)
    cap = np.inf if rule.cap is None or rule.height is not None else rule.cap
    return max(low, -cap), min(high, cap)


def rounded(at: Array, knots: Array, values: Array, span: float) -> Array:
    """Return the moving average over `span` of straight lines between points, whose ends hold.

    That puts a parabola of length `span` in place of each corner, and leaves the straights alone.
    """
    line: Array = np.interp(at, knots, values)
    turns = np.diff(np.diff(values) / np.diff(knots), prepend=0, append=0)
    for knot, turn in zip(knots, turns, strict=True) if span else ():
        line += turn * np.maximum(span / 2 - np.abs(at - knot), 0) ** 2 / (2 * span)
    return line


def closing_slope(gap: float, bend: float) -> float:
    """Return the steepest slope that comes to rest within a gap, if it eases by `bend` a ring."""
    if abs(gap) <= bend:
        return gap
    rings = math.ceil((math.sqrt(1 + 8 * abs(gap) / bend) - 1) / 2)
    return math.copysign(abs(gap) / rings + bend * (rings - 1) / 2, gap)


def followed(
    start: float,
    wanted: Array,
    slopes: Array,
    ramp: float,
    bends: Array,
    bounds: tuple[float, float] = (-1e9, 1e9),
) -> Array:
    """Return the quickest way from `start` onto a line, and along it. Figures are mm, by ring.

    The line is at `wanted`, where NaN holds the way as it is, and came there by `slopes`. The way's
    own slope stays within `ramp`, and changes by at most `bends`. It eases off before its `bounds`.
    """
    (low, high), at, slope, way = bounds, start, 0.0, []
    for aim, along, bend in zip(wanted.tolist(), slopes.tolist(), bends.tolist(), strict=True):
        best = 0.0 if math.isnan(aim) else along + closing_slope(aim - along - at, bend)
        best = min(max(best, closing_slope(low - at, bend)), closing_slope(high - at, bend))
        slope = min(max(best, slope - bend, -ramp), slope + bend, ramp)
        at = min(max(at + slope, low), high)
        way.append(at)
    return np.array(way)


@dataclass(frozen=True)
class Targeting:
    """All that makes the target line, as it is known while one ring is being built."""

    settings: DriveSettings
    rules: TargetRules
    ring: int | None
    """This is the ring being built. It is None if the log has no rings."""
    rings: Indices
    """These run from the log's first ring to far beyond the one being built."""
    distance: Array
    """Each ring's middle is this far along the drive, in m. It is NaN where nothing tells."""
    direction: int
    """Without a `route`, this is 1 if chainage rises along the drive, and -1 if it falls."""
    route: DesignAxis | None
    begun: bool
    """It is false until the log has a row."""

    @classmethod
    def of(
        cls,
        tunnel: Tunnel,
        settings: DriveSettings,
        believed: pl.DataFrame,
        cadence: Cadence,
        recorded: TargetRules,
        to_ring: int | None = None,
    ) -> Self:
        """`believed` is the log without its doubted readings. Nothing after `to_ring` is known."""
        rule = TargetRule.of(settings)
        log = within(believed, (None, to_ring)) if "ring" in believed else believed
        logged = log.get_column("ring", default=pl.Series()).drop_nulls()
        ring, first = (int(logged[-1]), int(logged[0])) if len(logged) else (None, 0)
        now = ring or 0
        rules = rules_until(recorded, rule, ring)
        # A look back at an earlier ring must not see a line that the engineer set later.
        if to_ring is not None and len(rules) > 1 and believed["ring"].gt(to_ring).any():
            then = next(each for since, each in recorded[::-1] if since is None or since <= now)
            rules = rules_until(recorded, rule.model_copy(update=dict(then.own_line)), ring)
        rings = np.arange(min(max(first, now - RINGS_BEHIND), now), now + RINGS_AHEAD)
        distance, direction, route = np.full(len(rings), np.nan), 1, None
        if ring is not None and any(_by_chainage(each.points) for _, each in rules):
            route = tunnel.route
            faces = _faces(log, cadence, rings, route)
            distance = ring_distance(settings, rings.astype(float), faces, route)
            direction = -1 if distance[-1] < distance[-2] else 1
        begun = bool(believed.height)
        return cls(settings, rules, ring, rings, direction * distance, direction, route, begun)

    @property
    def rule(self) -> TargetRule:
        """This rule holds from now on."""
        return self.rules[-1][1]

    def line(self, uplifts: Uplifts | None = None) -> TargetLine | None:
        """Return the line from the ring being built, or None if nothing takes it off the axis."""
        now = (self.ring or 0) - self.rings[0]
        offsets, heights = (_settled(self.in_plane(plane, uplifts)[now:]) for plane in PLANES)
        if uplifts or any(map(self.rule.sets, PLANES)) or any(offsets + heights):
            return TargetLine(heights, self.ring, offsets)
        return None

    def in_plane(self, plane: str, uplifts: Uplifts | None = None) -> Array:
        """Return the line at each of `rings`, in mm. Without `uplifts`, none is expected."""
        self.check()
        wanted, slopes, bends = np.zeros((3, len(self.rings)))
        uplift = np.zeros(len(self.rings))
        if uplifts:
            uplift = np.array([uplifts.get(ring, math.nan) for ring in self.rings.tolist()])
        for since, rule in self.rules:
            later, own = self.rings > (-np.inf if since is None else since), self.own(plane, rule)
            usual = self._cancelling(uplift, rule) if plane == "vertical" else 0.0
            wanted[later] = np.where(np.isnan(own), usual, own)[later]
            slopes[later] = np.nan_to_num(np.diff(own, prepend=np.nan))[later]
            bends[later] = self.bend(rule)
        if not wanted.any():
            return wanted
        bounds = self.settings.tolerance.plane(plane).target_bounds
        start = 0.0 if math.isnan(wanted[0]) else wanted[0]
        return followed(start, wanted, slopes, self.settings.uplift.ramp, bends, bounds)

    def own(self, plane: str, rule: TargetRule) -> Array:
        """Return the engineer's line at each of `rings`, in mm, or NaN where it sets nothing."""
        line = np.full(len(self.rings), np.nan)
        if plane == "vertical" and rule.height is not None:
            line[:] = rule.height
        # A line that was once set wrongly, and then corrected, never moved the shield.
        elif (points := rule.points_in(plane)) and not self._fault(rule) and self.ring is not None:
            at = self.distance / self._width if _by_chainage(points) else self.rings.astype(float)
            knots, values = self._knots(points), np.array([getattr(p, plane) for p in points])
            ramp = self.settings.uplift.ramp
            slopes = np.clip(np.diff(values) / np.diff(knots), -ramp, ramp)
            span = float(np.ptp(np.append(slopes, 0))) / self.bend(rule)
            line = np.where(at >= knots[0] - span / 2, rounded(at, knots, values, span), np.nan)
        held: Array = np.clip(line, *self.settings.tolerance.plane(plane).target_bounds)
        return held

    def bend(self, rule: TargetRule) -> float:
        """Return the most that the line's slope, in mm a ring, may change from ring to ring."""
        width = self.settings.machine.ring_width
        return 1000 * width**2 / rule.return_radius if width and rule.return_radius else math.inf

    def check(self) -> None:
        """Raise an error if the engineer's points cannot be placed along this drive."""
        if fault := self._fault(self.rule):
            raise DriveError(f"drive.toml, steering.target_points: {fault}")

    @cached_property
    def notes(self) -> list[str]:
        """These say where the line is not as drive.toml asks."""
        machine, rule = self.settings.machine, self.rule
        notes = [note for plane in PLANES for note in self.held_back(plane)]
        if rule.return_radius and not machine.ring_width:
            notes.append(Phrase("steering.return_radius has no effect without machine.ring_width."))
        unplaced = not machine.face_to_tail and machine.first_ring_chainage is None
        if unplaced and _by_chainage(rule.points):
            notes.append(
                Phrase(
                    "Without machine.face_to_tail, the target line's chainages are taken at the "
                    "face, so each point comes a shield's length early."
                )
            )
        return notes

    def held_back(self, plane: str) -> Iterator[str]:
        """Say so if drive.toml asks for a line that is too far from the axis, or too steep."""
        self.check()
        rule, ramp, points = self.rule, self.settings.uplift.ramp, self.rule.points_in(plane)
        low, high = self.settings.tolerance.plane(plane).target_bounds
        if plane == "vertical" and rule.height is not None:
            yield from _held("steering.target", rule.height, low, high)
        elif plane == "vertical" and rule.cap is not None:
            yield from _held("uplift.cap", rule.cap, 0.0, -low)
        if not points:
            return
        values = np.array([getattr(point, plane) for point in points])
        worst = int(np.maximum(values - high, low - values).argmax())
        key = Phrase("The {plane} target at {place}", plane=label(plane), place=points[worst].place)
        yield from _held(key, values[worst], low, high)
        too_steep = np.abs(np.diff(values)) > (ramp + 1e-9) * np.abs(np.diff(self._knots(points)))
        for at in np.flatnonzero(too_steep)[:1].tolist():
            yield Phrase(
                "The {plane} target at {place} is reached late: the line moves by at most "
                "{ramp:g} mm a ring (uplift.ramp).",
                plane=label(plane),
                place=points[at + 1].place,
                ramp=ramp,
            )

    def _cancelling(self, uplift: Array, rule: TargetRule) -> Array:
        """Return the height that makes up for each expected uplift. NaN holds the line."""
        if not rule.offsets:
            return np.zeros(len(uplift))
        cancelling = np.clip(-uplift, *target_bounds(self.settings, rule))
        return np.where(np.abs(uplift) <= rule.deadband, 0.0, cancelling)

    @property
    def _width(self) -> float:
        return self.settings.machine.ring_width or math.nan

    def _knots(self, points: Sequence[TargetPoint]) -> Array:
        """Return where points lie along the drive, in rings."""
        if not _by_chainage(points):
            return np.array([point.ring for point in points], float)
        chainage = np.array([point.chainage for point in points], float)
        along = self.route.distance(chainage) if self.route else self.direction * chainage
        return along / self._width

    def _fault(self, rule: TargetRule) -> str | None:
        """Say why a rule's points cannot be placed, if they cannot."""
        if not (rule.points and self.begun):
            return None
        if self.ring is None:
            return "the log has no ring numbers to place the points by. Map its column to ring."
        if not _by_chainage(rule.points):
            return None
        if not self.settings.machine.ring_width:
            return "points by chainage need machine.ring_width. Set it, or give them by ring."
        if np.isnan(self.distance[-1]):
            return (
                "the points are by chainage, but the log has none. Set "
                "machine.first_ring_chainage, or give them by ring."
            )
        try:
            for point in rule.points:
                if self.route and point.chainage is not None:
                    self.route.station(point.chainage)
        except InputError as error:
            return str(error)
        steps = np.diff(self._knots(rule.points))
        for (first, second), step in zip(pairwise(rule.points), steps, strict=True):
            if step <= 0:
                return (
                    f"{second.place} is listed after {first.place}, but the shield reaches it "
                    "first. List the points in the order in which it reaches them, or check "
                    "machine.chainage_direction."
                )
        return None


def _held(key: str, asked: float, low: float, high: float) -> Iterator[str]:
    if not low <= asked <= high:
        yield Phrase(
            "{key} is {asked:g} mm in drive.toml, and is held to {held:g} mm: the target line "
            "stays within {share:.0%} of the way to the limit.",
            key=key,
            asked=asked,
            held=min(max(asked, low), high),
            share=TARGET_SHARE,
        )


def _by_chainage(points: Sequence[TargetPoint]) -> bool:
    return bool(points) and points[0].ring is None


def _faces(log: pl.DataFrame, cadence: Cadence, rings: Indices, route: DesignAxis | None) -> Array:
    """Return the face's chainage as each ring was finished, or NaN where it is not known."""
    if "chainage" not in log:
        return np.full(len(rings), np.nan)
    faces = by_ring(log, cadence, (), pl.col("chainage").drop_nulls().last()).drop_nulls()
    if cadence != "ring" and faces.height > 1:  # The ring being built may have further to go.
        faces = faces.head(-1)
    known = dict(faces.rows())
    face = np.array([known.get(ring, math.nan) for ring in rings.tolist()])
    if route and route.alignment.stationing.equations:
        # A chainage that comes twice places no ring, so rings are counted on through an overlap.
        station = route.alignment.stationing.station
        once = station(face, 1) == station(face, -1)
        return np.where(once, face, np.nan) if once.any() else face
    return face


def _settled(line: Array) -> tuple[float, ...]:
    """Return a line up to where it stops moving."""
    line = line.round(6) + 0.0
    return tuple(line[: np.flatnonzero(line != line[-1]).max(initial=-1) + 2].tolist())
