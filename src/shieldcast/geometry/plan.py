"""An alignment in plan: lines, arcs and clothoids, end to end.

A place is the complex number northing + i easting, in m. An azimuth, in radians clockwise from grid
north, is then its argument, and a curve to the right has positive curvature.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shieldcast.streaming import Array, Indices

Places = NDArray[np.complex128]

NEGLIGIBLE = 1e-6
"""A clothoid within this many metres of an arc is taken as one, since its integrals cancel."""


@dataclass(frozen=True)
class Element:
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
    start: float
    """The station of the first element's start."""
    elements: Sequence[Element]

    @property
    def stations(self) -> Array:
        """Where each element starts, and the last one ends."""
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
