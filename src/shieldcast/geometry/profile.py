"""An alignment in long section: straight grades, with curves where they meet. Lengths are in m."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shieldcast.streaming import Array


@dataclass(frozen=True)
class Vertex:
    """Where two grades meet, and the curve that rounds it, if one does."""

    station: float
    elevation: float
    before: float = 0.0
    after: float = 0.0
    """How far the curve reaches either way, in plan."""
    radius: float | None = None
    """Of a circular curve. Any other is a parabola on each side."""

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
    vertices: Sequence[Vertex]
    """At least two, in order. The first and last have no curve."""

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
