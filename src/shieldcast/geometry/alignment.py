"""The design axis, looking the way that its stations rise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from shieldcast.geometry.plan import HorizontalAlignment, Places
from shieldcast.geometry.profile import VerticalAlignment
from shieldcast.geometry.stationing import Stationing
from shieldcast.streaming import Array

LEVEL_REACH = 0.05
"""A profile holds for this many metres beyond its ends, which are written rounded."""


class Pose(NamedTuple):
    place: Places
    """Northing + i easting, in m."""
    azimuth: Array
    """Radians, clockwise from grid north."""
    curvature: Array
    """1/m, positive to the right."""
    elevation: Array
    """NaN where the design gives no level."""
    gradient: Array
    """Rise per metre. Where the design gives no level, the nearest that it gives, or else 0."""


class Shape(Protocol):
    def at(self, station: Array) -> Pose: ...

    def hand(self, station: Array) -> Array:
        """Return 1 on an arc to the right, -1 to the left, 0 on a straight and NaN in between."""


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
        hands = [np.nan if each.is_clothoid else each.entry for each in self.plan.elements]
        return np.sign(np.array(hands, np.float64)).take(self.plan.element(station))


@dataclass(frozen=True)
class Alignment:
    name: str
    shape: Shape
    stationing: Stationing
    notes: Sequence[str] = ()
    """What its reader was unsure of."""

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
