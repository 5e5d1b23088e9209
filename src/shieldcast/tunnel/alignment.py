"""The design axis and the target line: reading the axis, and what it does at each chainage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from shieldcast import wording as say
from shieldcast.arrays import Array, Mask
from shieldcast.channels import PLANES
from shieldcast.errors import InputError
from shieldcast.files import fingerprint
from shieldcast.geometry.alignment import Alignment, Traced
from shieldcast.geometry.elements import SLACK, Equation, Places, Stationing
from shieldcast.readers.landxml import is_landxml, read_design
from shieldcast.readers.mapping import Mapped, option
from shieldcast.settings.schema import DriveSettings

SECTIONS = ("straight", "right curve", "left curve", "transition", "off the alignment")

SPACING = 0.25
"""Headings are looked up in a table with this spacing, in m."""

MOVED = 0.25
"""Stations whose later half lies this many metres from the earlier show the direction of drive."""

NEEDED = ("chainage", "easting", "northing")

AGREEMENT = 0.03, 0.02
"""A step in chainage matches the distance between its points within these metres plus this share.
A chord is 2% short of an arc that turns through 40°."""

STRAY = 0.03
TIGHTEST = 30.0
"""A point may lie `STRAY` metres further off its neighbours' line than an arc of this radius."""


class DesignAxis:
    """The alignment as the shield meets it, looking in the direction of drive."""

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
        self.digest = fingerprint(*(np.round(each * 1e4).astype(np.int64) for each in figures))
        """The digest changes when the axis or the direction does."""

    def distance(self, chainage: ArrayLike) -> Array:
        """Return metres that grow in the direction of drive, and never jump at an equation."""
        chainage = np.asarray(chainage, float)
        return self.direction * self.alignment.stationing.station(chainage, self.direction)

    def station(self, chainage: float) -> float:
        """Return the station of a chainage, which the alignment must have just once."""
        stationing = self.alignment.stationing
        stations, spans = stationing.stations_of(chainage), stationing.spans
        if len(stations) == 1:
            return stations[0]
        if stations:
            cause = "comes twice, in a station equation's overlap"
        elif np.min(spans) < chainage < np.max(spans):
            cause = "lies in a station equation's gap"
        else:
            cause = "is outside the alignment"
        raise InputError(
            f"Chainage {chainage:.3f} {cause}: {self.alignment.name} runs {say.spans(spans)}. "
            "Give a chainage that it has just once."
        )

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


@dataclass(frozen=True)
class TargetLine:
    """Where the shield should steer, in mm above the design axis and to the right of it."""

    heights: tuple[float, ...] = (0.0,)
    """There is one for the ring being built, and one for each ring after it. The last holds."""
    ring: int | None = None
    """This is the ring being built."""
    offsets: tuple[float, ...] = (0.0,)
    """These are to the right, and go by ring as `heights` do."""

    def ahead(self, rings: Array) -> Array:
        """Return (n, 2), right and up, at these fractional rings from the one being built."""
        planes = self.offsets, self.heights
        return np.column_stack([np.interp(rings, np.arange(len(each)), each) for each in planes])

    def at(self, ring: int | None) -> dict[str, float]:
        """Return the line at a ring, by plane."""
        ahead = 0 if ring is None or self.ring is None else max(ring - self.ring, 0)
        planes = zip(PLANES, (self.offsets, self.heights), strict=True)
        return {plane: line[min(ahead, len(line) - 1)] for plane, line in planes}

    def shortened(self, rings: int) -> Self:
        return replace(self, heights=self.heights[:rings], offsets=self.offsets[:rings])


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


@dataclass(frozen=True)
class AxisPoint:
    """The design axis at one chainage, looking in the direction of drive.

    Attributes
    ----------
    chainage, easting, northing : float
        The point's place, in m.
    elevation : float or None
        Its level in m, or None where the design gives none.
    azimuth : float
        Degrees clockwise from grid north.
    radius : float or None
        In m, positive in a curve to the right. None on a straight.
    gradient : float or None
        In mm/m, up positive.
    section : str
        ``"straight"``, ``"right curve"``, ``"left curve"`` or ``"transition"``.
    direction : {"increasing", "decreasing"}
        What chainage does as the shield advances.
    alignment : str
        The alignment's name.
    simulated : bool
        Whether the drive's data is simulated.

    Examples
    --------
    >>> point = shieldcast.alignment_at("east", 20.0)
    >>> point.chainage, point.direction
    (20.0, 'increasing')
    """

    chainage: float
    easting: float
    northing: float
    elevation: float | None
    azimuth: float
    radius: float | None
    gradient: float | None
    section: str
    direction: str
    alignment: str
    simulated: bool

    @classmethod
    def of(cls, route: DesignAxis, chainage: float, simulated: bool) -> Self:
        station, sign = route.station(chainage), route.direction
        pose = route.alignment.shape.at(np.array([station]))
        place = complex(pose.place[0])
        azimuth, curvature, elevation, gradient = (float(each[0]) for each in pose[1:])
        section = str(route.section([sign * station])[0])
        levelled = not math.isnan(elevation)
        return cls(
            chainage=chainage,
            easting=place.imag,
            northing=place.real,
            elevation=elevation if levelled else None,
            azimuth=(math.degrees(azimuth) + 180 * (sign < 0)) % 360,
            radius=sign / curvature if section != "straight" and abs(curvature) > 1e-7 else None,
            gradient=1000 * sign * gradient if levelled else None,
            section=section,
            direction="increasing" if sign == route.alignment.stationing.sign else "decreasing",
            alignment=route.alignment.name,
            simulated=simulated,
        )


def read_axis(mapped: Mapped) -> Alignment:
    """Return the alignment that a table of points gives."""
    name = mapped.table.name
    rows, notes = _rows(mapped)
    rows = min(_as_listed(rows), rows.sort("chainage", maintain_order=True), key=_length)
    is_new_point = pl.any_horizontal(pl.col(NEEDED).diff().abs().fill_null(1) > 2 * SLACK)
    rows = rows.filter(is_new_point)
    if rows.height < 2:
        raise InputError(
            f"{name} needs two or more points with a chainage, an easting and a northing. Check "
            "its cells, and its lines under [columns] in drive.toml."
        )
    chainage, elevation = rows.select("chainage", "elevation").to_numpy().T
    place = places(rows)
    step, chord = np.diff(chainage), np.abs(np.diff(place))
    jumps = _jumps(mapped, rows["row"], step, chord)
    station = chainage[0] + np.append(0, np.cumsum(np.where(jumps, chord, step)))
    equations = [Equation(station[at], chainage[at]) for at in np.flatnonzero(jumps) + 1]
    notes += (
        f"{name}, row {rows['row'][int(at) + 1]}: the chainage jumps by {(step - chord)[at]:.3f} "
        "m, which is taken for a station equation at that point."
        for at in np.flatnonzero(jumps & (chord > AGREEMENT[0]))
    )
    apart = np.diff(station, prepend=-np.inf) > 2 * SLACK
    rows, points = rows.filter(apart), (station[apart], place[apart], elevation[apart])
    _refuse_strays(name, rows["row"], *points)
    return Alignment(name, Traced(*points), Stationing(station[0], station[-1], equations), notes)


def _rows(mapped: Mapped) -> tuple[pl.DataFrame, list[str]]:
    names = (*NEEDED, "elevation", "axis_elevation")
    empty = pl.DataFrame(schema=dict.fromkeys(names, pl.Float64))
    frame = pl.concat([empty, mapped.frame], how="diagonal")
    rows = frame.select(*NEEDED, elevation=pl.coalesce("axis_elevation", "elevation"))
    rows = rows.with_columns(row=mapped.table.row_numbers) if rows.height else rows
    lacking = pl.any_horizontal(pl.col(NEEDED).is_null())
    notes = []
    if (lost := rows.filter(lacking)).height:
        notes.append(
            f"{mapped.table.name}: rows with no chainage, easting or northing are left out "
            f"({lost.height:,}, from row {lost['row'][0]})."
        )
    return rows.remove(lacking), notes


def places(rows: pl.DataFrame) -> Places:
    found: Places = rows["northing"].to_numpy() + 1j * rows["easting"].to_numpy()
    return found


def _length(rows: pl.DataFrame) -> float:
    """The right order is the shorter way through. Sorting would shuffle an equation's overlap."""
    return round(float(np.abs(np.diff(places(rows))).sum()), 3)


def _as_listed(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.reverse() if rows["chainage"].diff().sign().sum() < 0 else rows


def _jumps(mapped: Mapped, row: pl.Series, step: Array, chord: Array) -> Mask:
    """Mark the steps that hold a station equation. A slip spoils the steps on both sides of it."""
    twice = chord <= 2 * SLACK
    jumps: Mask = twice | (np.abs(step - chord) > AGREEMENT[0] + AGREEMENT[1] * np.abs(step))
    beside = np.pad(jumps, 1, constant_values=True)
    wrong = jumps & ~twice & (beside[:-2] | beside[2:])
    if wrong.any() or twice.all():
        at = int(wrong.argmax())
        remedy = (
            f"Check the units, and give them as in "
            f"{option(mapped.header('chainage') or '', 'chainage:ft')}."
            if 2 * jumps.sum() > len(jumps)
            else "Correct the slip. For a station equation, list its point with both chainages."
        )
        raise InputError(
            f"{mapped.table.name}, rows {row[at]} and {row[at + 1]}: the chainages are "
            f"{abs(step[at]):.3f} m apart, but the points {chord[at]:.3f} m. {remedy}"
        )
    return jumps


def _refuse_strays(
    name: str, row: pl.Series, station: Array, place: Places, elevation: Array
) -> None:
    before, after = np.diff(station)[:-1], np.diff(station)[1:]
    allowed = STRAY + before * after / (2 * TIGHTEST)
    for values, how in ((place, "to one side of"), (elevation, "above or below")):
        between = (values[:-2] * after + values[2:] * before) / (before + after)
        off = np.nan_to_num(np.abs(values[1:-1] - between))
        if (off > allowed).any():
            at = int((off - allowed).argmax())
            raise InputError(
                f"{name}, row {row[at + 1]}: the point lies {off[at]:.3f} m {how} the line "
                "through its neighbours, which no tunnel's axis does. Correct or delete it."
            )


def read_alignment(tables: Sequence[Mapped], settings: DriveSettings) -> Alignment | None:
    """Return the last alignment among these tables."""
    last = next((each for each in reversed(tables) if each.kind == "alignment"), None)
    if last and is_landxml(last.table):
        return read_design(last.table, settings.alignment.name, settings.alignment.profile)
    return read_axis(last) if last else None


def axis_points(alignment: Alignment) -> pl.DataFrame:
    """Return a point at each whole metre and both ends, and each equation's point twice."""
    parts = []
    stationing = alignment.stationing
    for (first, *_), ends in zip(stationing.stretches.T, stationing.spans, strict=True):
        whole = np.arange(np.ceil(min(ends) + 10 * SLACK), max(ends) - 10 * SLACK)
        chainage = np.array([ends[0], *whole[:: 1 if ends[0] < ends[1] else -1], ends[1]])
        pose = alignment.shape.at(first + np.abs(chainage - ends[0]))
        parts.append([chainage, pose.place.imag, pose.place.real, pose.elevation])
    names = ["chainage", "easting", "northing", "elevation"]
    return pl.DataFrame(np.hstack(parts).round(5), names, orient="col").fill_nan(None)
