"""Where the rings were built: a circle fitted to each survey of each, and its place on the axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.geometry.alignment import Alignment
from shieldcast.geometry.cross_section import NoCircleError, fit_ring
from shieldcast.readers.mapping import Mapped
from shieldcast.readers.table import cite
from shieldcast.settings.schema import DriveSettings
from shieldcast.tunnel.alignment import DesignAxis, places
from shieldcast.tunnel.survey import clock_of, surveyed_rows

XYZ = ("easting", "northing", "elevation")
FIT = {
    **dict.fromkeys((*XYZ, "radius", "rms_misfit"), pl.Float64),
    **dict.fromkeys(("points_used", "points_rejected"), pl.Int64),
}
COLUMNS = ("ring", "time", *XYZ, "chainage", "horizontal", "vertical", *list(FIT)[len(XYZ) :])

PAUSE = timedelta(hours=1)
"""A ring's points belong to one survey until its readings pause for this long."""

ring, time, point, survey = map(pl.col, ("ring", "time", "point", "survey"))
RING = pl.format("ring {}", ring)


@dataclass(frozen=True)
class RingSurveys:
    """The points surveyed round the built rings, and the centres that they give."""

    points: pl.DataFrame
    """These are the points of every survey in force, outliers included."""
    centres: pl.DataFrame
    """Each survey that gives a centre has one row, with `FIT`, its time and its source."""
    notes: list[str]


def read_rings(tables: Sequence[Mapped], log: pl.DataFrame, settings: DriveSettings) -> RingSurveys:
    parts = [
        surveyed_rows(each, order, settings.survey.ring_offset)
        for order, each in enumerate(tables)
        if each.kind == "ring-points"
    ]
    clock = clock_of(parts, log, settings.log.time_zone)
    return _fitted(parts, clock) if parts else _unsurveyed(clock)


@cache
def _unsurveyed(clock: pl.DataType) -> RingSurveys:
    """Most drives have no such survey, and its queries take as long on empty frames."""
    return _fitted([], clock)


def _fitted(parts: Sequence[pl.DataFrame], clock: pl.DataType) -> RingSurveys:
    schema: dict[str, pl.DataType | type[pl.DataType]] = {
        "ring": pl.Int64,
        "time": clock,
        **dict.fromkeys(("shield_ring", *XYZ), pl.Float64),
        **dict.fromkeys(("date_only", "date_lost"), pl.Boolean),
        **dict.fromkeys(("point", "file", "place"), pl.String),
        "order": pl.Int32,
    }
    points, notes = pl.concat([pl.DataFrame(schema=schema), *parts], how="diagonal"), []
    for lacking, what in (
        (ring.is_null(), "ring number"),
        (pl.any_horizontal(pl.col(XYZ).is_null()), "easting, northing or elevation"),
        (pl.col("date_lost"), "date"),
    ):
        finding = f"left out, as the {what} is missing or cannot be read."
        notes += cite(points.filter(lacking), RING, finding)
        points = points.remove(lacking)
    points = _corrected(_in_surveys(points), notes)
    return RingSurveys(points, _centres(points, notes), notes)


def _in_surveys(points: pl.DataFrame) -> pl.DataFrame:
    """Number the surveys, in order of import. Labels that all come round again begin a new one."""
    same = [*map(pl.col, ("order", "ring", "shield_ring", "visit")), time.is_null()]
    again = (2 * point.n_unique() <= point.count()) & (point.n_unique() > 2)
    return (
        points.unique(["order", "ring", "time", "shield_ring", *XYZ], maintain_order=True)
        .sort("order", "time", maintain_order=True)
        .with_columns(visit=(time.diff() > PAUSE).fill_null(False).cum_sum().over("order", "ring"))
        .with_columns(again=again.over(same), lap=point.cum_count().over(*same, point))
        .with_columns(survey=pl.struct(*same, pl.col("lap") * pl.col("again")).rank("dense"))
        .with_columns(taken=time.max().over(survey))
    )


def _corrected(points: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Let a later file's survey stand for one of the same moment, or of mostly the same points."""
    moment = ["ring", "taken", "shield_ring"]
    undated = time.is_null() & pl.col("shield_ring").is_null()
    first = pl.when(undated).then(survey.min().over(*moment, *XYZ))
    points = points.with_columns(first=first.otherwise(survey.min().over(*moment, "lap")))
    points = points.with_columns(pl.col("first").sort().get(pl.len() // 2).over(survey))
    changed = pl.struct(*moment, *XYZ).is_first_distinct() & (survey != pl.col("first"))
    notes += cite(
        points.filter(changed),
        RING,
        "used as a correction of an earlier file. The drive keeps the original.",
    )
    return points.filter(survey == survey.max().over("first")).with_columns(survey="first")


def _centres(points: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    surveys = (
        points.with_row_index()
        .group_by(survey, maintain_order=True)
        .agg(
            "index",
            time.max(),
            pl.col("ring", "shield_ring", "date_only", "file", "place", "order").first(),
        )
    )
    coordinates, stray = points.select(XYZ).to_numpy(), np.zeros(points.height, bool)
    fits, faults = [], []
    for rows in map(np.array, surveys["index"].to_list()):
        try:
            fit = fit_ring(coordinates[rows])
        except NoCircleError as fault:
            faults.append(str(fault))
            continue
        stray[rows] = ~fit.used
        fits.append((*fit.centre, fit.radius, 1000 * fit.misfit, fit.used.sum(), (~fit.used).sum()))
        faults.append("")
    surveys = surveys.with_columns(fault=pl.Series(faults, dtype=pl.String))
    notes += cite(
        points.filter(stray), RING, "left out, as it is off the circle through the ring's others."
    )
    for cause in filter(None, dict.fromkeys(faults)):
        finding = f"the ring is given no centre, as {cause}. Check its points, or survey more."
        notes += cite(surveys.filter(fault=cause), RING, finding)
    fitted = surveys.filter(fault="").drop("index", "fault")
    return fitted.hstack(pl.DataFrame(fits, FIT, orient="row")).sort("ring", "time", "survey")


def locate(centres: pl.DataFrame, alignment: Alignment) -> tuple[Array, Array]:
    """Return each centre's station, and its metres to the right looking along the alignment."""
    if centres.is_empty():
        return np.empty(0), np.empty(0)
    return alignment.locate(places(centres))


def against_axis(centres: pl.DataFrame, route: DesignAxis | None) -> pl.DataFrame:
    """Add each centre's chainage and its deviations in mm, looking in the direction of drive."""
    chainage = right = up = np.full(centres.height, np.nan)
    if route:
        station, right = locate(centres, route.alignment)
        chainage, right = route.alignment.stationing.chainage(station), route.direction * right
        up = centres["elevation"].to_numpy() - route.alignment.shape.at(station).elevation
    placed = centres.with_columns(chainage=chainage, horizontal=1000 * right, vertical=1000 * up)
    return placed.select(COLUMNS).fill_nan(None)
