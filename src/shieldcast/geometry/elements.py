"""The parts of a designed alignment: its horizontal and vertical elements, and its stationing.

A place is the complex number northing + i easting, in m. An azimuth, in radians clockwise from grid
north, is then its argument, and a curve to the right has positive curvature.

A station is the alignment's first chainage plus the distance along it, in m.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shieldcast.arrays import Array, Indices

Places = NDArray[np.complex128]

NEGLIGIBLE = 1e-6
"""A clothoid within this many metres of an arc is taken as one, since its integrals cancel."""

SLACK = 0.001
"""A chainage this many metres beyond a stretch is on it, since chainages are written rounded."""


@dataclass(frozen=True)
class PlanElement:
    """A stretch whose curvature changes evenly from `entry` to `exit`, both in 1/m."""

    start: complex
    azimuth: float
    length: float
    entry: float = 0.0
    exit: float = 0.0

    @property
    def is_clothoid(self) -> bool:
        return abs(self.exit - self.entry) * self.length**2 > NEGLIGIBLE

    @property
    def end(self) -> complex:
        return complex(self.at(np.array([self.length]))[0][0])

    @property
    def end_azimuth(self) -> float:
        return self.azimuth + (self.entry + self.exit) / 2 * self.length

    def at(self, along: Array) -> tuple[Places, Array, Array]:
        """Return the place, azimuth and curvature at these metres from the start."""
        rate = (self.exit - self.entry) / self.length
        turn = along * (self.entry + rate * along / 2)
        if self.is_clothoid:
            chord = _clothoid(self.entry, rate, along)
        else:
            chord = along * np.sinc(turn / (2 * np.pi)) * np.exp(0.5j * turn)
        place = self.start + np.exp(1j * self.azimuth) * chord
        return place, self.azimuth + turn, self.entry + rate * along


@dataclass(frozen=True)
class HorizontalAlignment:
    """The axis in plan: straights, arcs and clothoids, end to end."""

    start: float
    """The first element starts at this station."""
    elements: Sequence[PlanElement]

    @property
    def stations(self) -> Array:
        """These are the stations where each element starts, and where the last one ends."""
        return np.cumsum([self.start, *(each.length for each in self.elements)], dtype=np.float64)

    def element(self, station: Array) -> Indices:
        """Return the number of the element that holds each station."""
        return np.searchsorted(self.stations[1:-1], station, side="right")

    def at(self, station: Array) -> tuple[Places, Array, Array]:
        place = np.empty(len(station), np.complex128)
        azimuth, curvature = np.empty((2, len(station)))
        numbers, starts = self.element(station), self.stations
        for number in np.unique(numbers):
            on = numbers == number
            along = station[on] - starts[number]
            place[on], azimuth[on], curvature[on] = self.elements[number].at(along)
        return place, azimuth, curvature


def _clothoid(entry: float, rate: float, along: Array) -> Places:
    """Return chords of the whole clothoid, from the point where its curvature is `entry`."""
    from scipy.special import fresnel

    scale = np.sqrt(np.pi / abs(rate))
    sine, cosine = fresnel((np.append(0.0, along) + entry / rate) / scale)
    points = scale * (cosine + 1j * np.sign(rate) * sine)
    chords: Places = (points[1:] - points[0]) * np.exp(-0.5j * entry**2 / rate)
    return chords


@dataclass(frozen=True)
class Vertex:
    """Where two grades meet, and the curve that rounds it, if one does."""

    station: float
    elevation: float
    before: float = 0.0
    after: float = 0.0
    """The curve reaches `before` and `after` the vertex by this many metres, in plan."""
    radius: float | None = None
    """Only a circular curve has a radius. Any other is a parabola on each side."""

    @classmethod
    def circular(
        cls, station: float, elevation: float, radius: float, entry: float, exit: float
    ) -> "Vertex":
        """Return the vertex rounded by a circle that touches the grades `entry` and `exit`."""
        slopes = math.atan(entry), math.atan(exit)
        tangent = radius * math.tan(abs(slopes[1] - slopes[0]) / 2)
        before, after = (tangent * math.cos(slope) for slope in slopes)
        return cls(station, elevation, before, after, radius)

    def curve(self, along: Array, entry: float, exit: float) -> tuple[Array, Array]:
        """Return the elevation and gradient at these metres beyond the vertex."""
        if self.radius:
            signed, slope = math.copysign(self.radius, exit - entry), math.atan(entry)
            angle = np.arcsin(math.sin(slope) + (along + self.before) / signed)
            rise = signed * (math.cos(slope) - np.cos(angle)) - entry * self.before
            return self.elevation + rise, np.tan(angle)
        offset = (exit - entry) * self.before * self.after / (2 * (self.before + self.after))
        grade = np.where(along < 0, entry, exit)
        reach = np.where(along < 0, -self.before, self.after)
        share = 1 - along / reach
        rise = grade * along + offset * share**2
        return self.elevation + rise, grade - 2 * offset * share / reach


@dataclass(frozen=True)
class VerticalAlignment:
    """The axis in profile: grades, and the curves between them."""

    vertices: Sequence[Vertex]
    """There are at least two, in order. The first and last have no curve."""

    def at(self, station: Array) -> tuple[Array, Array]:
        """Return the elevation and gradient, with the end grades carried on."""
        stations, levels = np.array([(each.station, each.elevation) for each in self.vertices]).T
        grades = np.diff(levels) / np.diff(stations)
        on = np.searchsorted(stations[1:-1], station, side="right")
        elevation, gradient = levels[on] + grades[on] * (station - stations[on]), grades[on]
        for vertex, entry, exit in zip(self.vertices[1:], grades, grades[1:], strict=False):
            if vertex.before and vertex.after:
                along = station - vertex.station
                within = (along > -vertex.before) & (along < vertex.after)
                elevation[within], gradient[within] = vertex.curve(along[within], entry, exit)
        return elevation, gradient


class Equation(NamedTuple):
    """A station equation: a point at which the chainage jumps."""

    station: float
    ahead: float
    """The chainage goes on from this value."""
    sign: float = 1.0
    """It is -1 if chainage falls from there on."""


@dataclass(frozen=True)
class Stationing:
    """The chainage at each station, through any equations."""

    start: float
    end: float
    equations: Sequence[Equation] = ()
    """They are in order, and before the end."""

    @cached_property
    def stretches(self) -> Array:
        """Each stretch between equations is a column: end stations, first chainage, sign."""
        later = [each for each in self.equations if each.station > self.start]
        opening = [Equation(self.start, self.start), *self.equations][-len(later) - 1]
        first, chainage, sign = np.array([opening, *later]).T
        return np.array([first, np.append(first[1:], self.end), chainage, sign])

    @property
    def spans(self) -> list[tuple[float, float]]:
        """These are the first and last chainage of each stretch."""
        stretches = self.stretches.T.tolist()
        return [(c, c + sign * (last - first)) for first, last, c, sign in stretches]

    @property
    def sign(self) -> int:
        """This is 1 if chainage rises along the longest stretch, and -1 if it falls."""
        first, last, _, sign = self.stretches
        return int(sign[np.argmax(last - first)])

    def chainage(self, station: Array) -> Array:
        first, _, chainage, sign = self.stretches
        on = np.searchsorted(first[1:], station, side="right")
        found: Array = chainage[on] + sign[on] * (station - first[on])
        return found

    def stations_of(self, chainage: float) -> list[float]:
        """Return every station with this chainage: none in a gap, and two in an overlap."""
        stations, beyond = self._on_each(np.array(chainage))
        found = stations[beyond <= SLACK]
        return [float(each) for each in found[np.diff(found, prepend=-np.inf) > 2 * SLACK]]

    def station(self, chainage: Array, direction: int = 1) -> Array:
        """Return one station for any chainage, carrying on beyond both ends.

        A chainage in a gap is at its equation. One that comes twice is where a drive in this
        `direction` meets it first.
        """
        if not self.equations:
            return chainage
        stations, beyond = (each[..., ::direction] for each in self._on_each(chainage))
        nearest = beyond.argmin(axis=-1)[..., None]
        first, last, *_ = self.stretches
        least, most = np.append(-np.inf, first[1:]), np.append(last[:-1], np.inf)
        held = np.clip(stations, least[::direction], most[::direction])
        return np.take_along_axis(held, nearest, axis=-1)[..., 0]

    def _on_each(self, chainage: Array) -> tuple[Array, Array]:
        """Return the station that each stretch would give, and how far beyond it that is."""
        first, last, opening, sign = self.stretches
        stations = first + sign * (chainage[..., None] - opening)
        return stations, np.maximum(np.maximum(first - stations, stations - last), 0)
