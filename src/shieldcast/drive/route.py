"""The design axis as the shield meets it: distances, directions and sections ahead."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shieldcast.geometry.alignment import Alignment
from shieldcast.streaming import Array

SECTIONS = ("straight", "right curve", "left curve", "transition", "off the alignment")

SPACING = 0.25
"""Of the table in which headings are looked up, in m."""

MOVED = 0.25
"""Stations whose later half lies this many metres from the earlier show the direction of drive."""


class DesignAxis:
    def __init__(self, alignment: Alignment, direction: int) -> None:
        """`direction` is 1 for a drive that runs the way the alignment does, and else -1."""
        self.alignment, self.direction = alignment, direction
        station = alignment.grid(SPACING)[::direction]
        pose, hand = alignment.shape.at(station), direction * alignment.shape.hand(station)
        azimuth = np.unwrap(pose.azimuth) + np.pi * (direction < 0)
        self._distance = direction * station
        self._azimuth = 1000 * (azimuth - azimuth[0] // (2 * np.pi) * 2 * np.pi)
        self._gradient = 1000 * direction * pose.gradient
        self._section = np.select([hand == 0, hand > 0, hand < 0], [0, 1, 2], 3)
        figures = [alignment.stationing.stretches, self._distance, self._azimuth, self._gradient]
        figures += [pose.place.real, pose.place.imag, np.nan_to_num(pose.elevation)]
        content = b"".join(np.round(each * 1e4).astype(np.int64).tobytes() for each in figures)
        self.digest = hashlib.sha256(content).hexdigest()[:24]
        """Changes when the axis or the direction does."""

    def distance(self, chainage: ArrayLike) -> Array:
        """Return metres that grow in the direction of drive, and never jump at an equation."""
        chainage = np.asarray(chainage, float)
        return self.direction * self.alignment.stationing.station(chainage, self.direction)

    def chainage(self, distance: ArrayLike) -> Array:
        return self.alignment.stationing.chainage(self.direction * np.asarray(distance, float))

    def heading(self, distance: ArrayLike) -> Array:
        """Return (n, 2) in mrad: the unwrapped azimuth, clockwise, and the gradient, up positive.

        Beyond both ends, the axis goes straight on.
        """
        distance = np.asarray(distance, float)
        heading = np.empty((*distance.shape, 2))
        heading[..., 0] = np.interp(distance, self._distance, self._azimuth)
        heading[..., 1] = np.interp(distance, self._distance, self._gradient)
        return heading

    def section(self, distance: ArrayLike) -> NDArray[np.str_]:
        """Return one of `SECTIONS` for each distance. NaN is off the alignment."""
        distance = np.asarray(distance, float)
        off = np.isnan(self.alignment.covers(self.direction * distance))
        number = np.searchsorted(self._distance[1:], distance, side="right")
        return np.array(SECTIONS)[np.where(off, -1, self._section[number])]


def direction_of(station: Array) -> int | None:
    """Return 1 if these stations rise and -1 if they fall, passing over glitches and gaps."""
    station = station[~np.isnan(station)]
    if len(station) < 2:
        return None
    earlier, later = map(np.median, np.array_split(station, 2))
    moved = later - earlier
    if abs(moved) < MOVED:  # A long standstill may hold both medians.
        moved = np.median(station[-3:]) - np.median(station[:3])
    return int(np.sign(moved)) if abs(moved) >= MOVED else None
