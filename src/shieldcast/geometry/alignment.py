"""The design axis, looking the way that its stations rise.

Places follow the points exactly. Directions are smoothed, because points rounded to 1 mm and 1 m
apart would otherwise give a straight the curvature of a 1 km radius.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shieldcast.arrays import Array
from shieldcast.geometry.elements import HorizontalAlignment, Places, Stationing, VerticalAlignment

if TYPE_CHECKING:  # SciPy is slow to import, so each function that needs it does that itself.
    from scipy.interpolate import CubicSpline

LEVEL_REACH = 0.05
"""A profile holds for this many metres beyond its ends, which are written rounded."""

SPACING = 0.5
"""Directions are smoothed over chords of this length, in m."""

CROWDED = 0.4
"""A point within this share of the usual step of the last would only magnify the rounding."""

ROUNDING = 0.0003
SMOOTHING = 2.5
"""Points rounded to 1 mm scatter by `ROUNDING` m, and are smoothed over this many metres."""

STRAIGHT = 1 / 10_000
"""A curvature under this is a straight's."""

STEADY = 1 / 20_000, 0.04
"""From one window to the next, an arc's curvature changes by less than this, or this share."""

WINDOW = 2.4
"""The window is this many lengths of smoothing."""


class Pose(NamedTuple):
    """Where the axis is, and which way it heads, at some stations."""

    place: Places
    """A place is northing + i easting, in m."""
    azimuth: Array
    """The azimuth is in radians, clockwise from grid north."""
    curvature: Array
    """The curvature is in 1/m, positive to the right."""
    elevation: Array
    """The elevation is in m, or NaN where the design gives no level."""
    gradient: Array
    """It is the rise per metre. Where the design gives no level, it is the nearest given, or 0."""


@dataclass(frozen=True)
class Designed:
    """The shape that a designer's elements give."""

    plan: HorizontalAlignment
    profile: VerticalAlignment | None

    def at(self, station: Array) -> Pose:
        if not self.profile:
            return Pose(*self.plan.at(station), station * np.nan, np.zeros(len(station)))
        elevation, gradient = self.profile.at(station)
        first, *_, last = (vertex.station for vertex in self.profile.vertices)
        elevation[(station < first - LEVEL_REACH) | (station > last + LEVEL_REACH)] = np.nan
        return Pose(*self.plan.at(station), elevation, gradient)

    def hand(self, station: Array) -> Array:
        """Return 1 on an arc to the right, -1 to the left, 0 on a straight and NaN in between."""
        hands = [np.nan if each.is_clothoid else each.entry for each in self.plan.elements]
        return np.sign(np.array(hands, np.float64)).take(self.plan.element(station))


@dataclass(frozen=True)
class Alignment:
    """A design axis: its shape, and how its chainage is counted."""

    name: str
    shape: "Designed | Traced"
    stationing: Stationing
    notes: Sequence[str] = ()
    """These say what its reader was unsure of."""

    def grid(self, spacing: float) -> Array:
        return evenly(self.stationing.start, self.stationing.end, spacing)

    def covers(self, station: Array) -> Array:
        """Return these stations, with NaN for those beyond the ends."""
        start, end = self.stationing.start - LEVEL_REACH, self.stationing.end + LEVEL_REACH
        return np.where((station >= start) & (station <= end), station, np.nan)

    def elevation(self, chainage: Array) -> Array:
        """Return the axis's level, or NaN where it is not known."""
        return self.shape.at(self.covers(self.stationing.station(chainage))).elevation

    def locate(self, place: Places) -> tuple[Array, Array]:
        """Return the station square to each place, and its metres to the right. NaN if none is."""
        from scipy.spatial import KDTree

        grid = self.grid(1.0)
        nodes = self.shape.at(grid).place
        tree = KDTree(np.column_stack([nodes.real, nodes.imag]))
        station = grid[tree.query(np.column_stack([place.real, place.imag]))[1]]
        for _ in range(3):
            pose = self.shape.at(np.clip(station, grid[0], grid[-1]))
            seen = (place - pose.place) * np.exp(-1j * pose.azimuth)
            station = np.clip(station, grid[0], grid[-1]) + seen.real
        station = self.covers(station)
        return station, np.where(np.isnan(station), np.nan, seen.imag)


def evenly(start: float, end: float, spacing: float) -> Array:
    """Return at least four stations from `start` to `end`, no more than `spacing` apart."""
    return np.linspace(start, end, max(math.ceil((end - start) / spacing), 3) + 1)


class Traced:
    """The shape that a table of points gives, with splines through them."""

    def __init__(self, station: Array, place: Places, elevation: Array) -> None:
        """`station` rises. `elevation` may be NaN anywhere."""
        self._plan = _spline(station, np.column_stack([place.real, place.imag]))
        grid = evenly(station[0], station[-1], SPACING)
        self._middles = (grid[1:] + grid[:-1]) / 2
        step = grid[1] - grid[0]
        self._smoothing = _smoothing(station, place)
        azimuth = np.unwrap(np.angle(np.diff(self._place(grid))))
        self._azimuth = _smoothed(azimuth, self._smoothing / step)
        self._curvature = np.gradient(self._azimuth, step)
        self._levels, self._gradient = None, np.zeros(len(azimuth))
        if (known := ~np.isnan(elevation)).sum() > 1:
            self._levels = _spline(station[known], elevation[known])
            slopes = self._levels(np.clip(self._middles, *self._levels.x[[0, -1]]), 1)
            smoothing = _smoothing(station[known], elevation[known])
            self._gradient = _smoothed(slopes, smoothing / step)

    def at(self, station: Array) -> Pose:
        azimuth, curvature, gradient = (
            np.interp(station, self._middles, each)
            for each in (self._azimuth, self._curvature, self._gradient)
        )
        azimuth += curvature * (station - np.clip(station, *self._middles[[0, -1]]))
        elevation = station * np.nan
        if self._levels:
            beyond = np.abs(station - np.clip(station, *self._levels.x[[0, -1]]))
            elevation = np.where(beyond <= LEVEL_REACH, self._levels(station), np.nan)
        return Pose(self._place(station), azimuth, curvature, elevation, gradient)

    def hand(self, station: Array) -> Array:
        """Return what `Designed.hand` does, judged from the smoothed curvature."""
        middles = self._middles
        window = min(WINDOW * self._smoothing, (middles[-1] - middles[0]) / 4)
        # Smoothing makes an arc of each end, so the ends are judged from further in.
        centre = np.clip(middles, middles[0] + 2 * window, middles[-1] - 2 * window)
        turns = [np.interp(centre + side * window, middles, self._azimuth) for side in (-1, 0, 1)]
        before, after = np.diff(turns, axis=0) / window
        curvature = (before + after) / 2
        hand = np.sign(curvature) * (np.abs(curvature) > STRAIGHT)
        easing = np.abs(after - before) > np.maximum(STEADY[0], STEADY[1] * np.abs(curvature))
        # Each station takes the commonest kind around it, so that no section is a mere flicker.
        kinds = [~easing & (hand == each) for each in (-1, 0, 1)] + [easing]
        totals = np.pad(np.cumsum(kinds, axis=1), ((0, 0), (1, 0)))
        first, last = np.searchsorted(middles, [station - 2 * window, station + 2 * window])
        commonest = (totals[:, last] - totals[:, first]).argmax(axis=0)
        hands: Array = np.array([-1, 0, 1, np.nan])[commonest]
        return hands

    def _place(self, station: Array) -> Places:
        place: Places = self._plan(station) @ np.array([1, 1j])
        return place


def _spline(station: Array, values: Array) -> "CubicSpline[np.float64]":
    from scipy.interpolate import CubicSpline

    least = CROWDED * np.median(np.diff(station))
    kept = [0]
    for number in range(1, len(station) - 1):
        if min(station[number] - station[kept[-1]], station[-1] - station[number]) > least:
            kept.append(number)
    return CubicSpline(station[[*kept, -1]], values[[*kept, -1]])


def _smoothing(station: Array, values: Places | Array) -> float:
    """Return the length, in m, that leaves curvature as steady as 1 mm rounding would."""
    if len(station) < 20:
        return SMOOTHING
    step = np.median(np.diff(station))
    # Fourth differences hold nothing of a line, arc or clothoid, and √70 times the scatter.
    fourth = np.diff(np.diff(values) / np.diff(station), 3) * step
    scatter = np.median(np.abs(fourth)) / np.sqrt(70)
    return float(SMOOTHING * np.clip(scatter / ROUNDING, 1, 30 if step < 5 else 1) ** 0.4)


def _smoothed(values: Array, samples: float) -> Array:
    """Apply Whittaker's smoother, which leaves a steady rise, and so an arc, as it is."""
    from scipy.linalg import solveh_banded

    ones = np.ones(len(values) - 2)
    bands = samples**4 * np.array(
        [np.convolve(ones, weights) for weights in ([1, 4, 1], [-2, -2, 0], [1, 0, 0])]
    )
    bands[0] += 1
    smoothed: Array = solveh_banded(bands, values, lower=True)
    return smoothed
