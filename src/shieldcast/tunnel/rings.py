"""A log ring by ring: which rows each ring has, its typical values, and where it lies."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.arrays import Array
from shieldcast.channels import numbered
from shieldcast.settings.schema import Cadence, DriveSettings, MachineSettings
from shieldcast.tunnel.alignment import DesignAxis
from shieldcast.tunnel.log import advancing, is_advancing

MOVED = 0.5
"""A face this many metres from where it began shows which way the drive runs."""

RETRACTION = 300.0
"""Jacks that come back by this many mm are making room for a ring. None is narrower."""

COARSENESS = 20.0

Rings = tuple[int | None, int | None]
"""A span has a first and a last ring, both included. None is the drive's own end."""


def by_ring(
    log: pl.DataFrame, cadence: Cadence, typical: Iterable[str] = (), *others: pl.Expr
) -> pl.DataFrame:
    """Reduce each ring's advancing rows to one, in order of ring.

    The `typical` columns give their medians, which pass over spikes and dropouts. `others` are
    further aggregates of the same rows.
    """
    rings = advancing(log, cadence).drop_nulls("ring").group_by("ring")
    return rings.agg(*others, *map(pl.median, typical)).sort("ring")


def within(log: pl.DataFrame, rings: Rings) -> pl.DataFrame:
    """Return the rows from one ring to another."""
    first, last = rings
    log = log if first is None else log.filter(pl.col("ring") >= first)
    return log if last is None else log.filter(pl.col("ring") <= last)


def counted_distance(machine: MachineSettings, ring: Array, route: DesignAxis) -> Array:
    """Return each ring's middle as a distance along the route, in m, by the settings alone.

    It is NaN unless they give `first_ring_chainage` and `ring_width`.
    """
    return route.distance(_given(machine.first_ring_chainage)) + _from_first(machine, ring)


def ring_chainage(
    settings: DriveSettings, ring: Array, face_chainage: Array, route: DesignAxis | None = None
) -> Array:
    """Return the chainage of each ring's middle, in m, or NaN where nothing tells.

    `face_chainage` is the face's when each ring was finished. A ring with NaN there is carried on
    from the last ring before it that has one or, if there is none, placed by the settings. No ring
    uses a later ring's entry, but for the first, whose direction only the second can show.

    With a `route`, lengths are measured along it, in its direction and across station equations.
    """
    place = ring_distance(settings, ring, face_chainage, route)
    return route.chainage(place) if route else place


def ring_distance(
    settings: DriveSettings, ring: Array, face_chainage: Array, route: DesignAxis | None
) -> Array:
    """Return what `ring_chainage` does but, given a `route`, as distances along that."""
    machine, order = settings.machine, np.argsort(ring, kind="stable")
    number, face = np.asarray(ring, float)[order], np.asarray(face_chainage, float)[order]
    if route:
        logged, _ = _behind_face(machine, number, route.distance(face), direction=1.0)
        counted = counted_distance(machine, number, route)
    else:
        stated = {"increasing": 1.0, "decreasing": -1.0, None: None}[machine.chainage_direction]
        logged, direction = _behind_face(machine, number, face, stated)
        counted = _given(machine.first_ring_chainage) + direction * _from_first(machine, number)
    # With no face_to_tail, the log's chainage is off by the length of the shield.
    best, other = (logged, counted) if machine.face_to_tail else (counted, logged)
    place = np.empty(len(ring))
    place[order] = np.where(np.isnan(best), other, best)
    return place


def _given(setting: float | None) -> float:
    return math.nan if setting is None else setting


def _from_first(machine: MachineSettings, ring: Array) -> Array:
    return (ring - machine.first_ring) * _given(machine.ring_width)


def _behind_face(
    machine: MachineSettings, ring: Array, face_place: Array, direction: float | None
) -> tuple[Array, Array]:
    """Return where the face's places put some rings, and the direction of drive at each."""
    number, face = pl.col("ring"), pl.col("face").forward_fill()
    seen_at = pl.when(pl.col("face").is_not_null()).then(number).forward_fill()
    moved = face - face.drop_nulls().first()
    shown = pl.when(moved.abs() > MOVED).then(moved.sign()).forward_fill().backward_fill()
    sign = pl.coalesce(pl.lit(direction, pl.Float64), shown, 1.0)
    mean_width = (moved.abs() / (seen_at - seen_at.drop_nulls().first())).fill_nan(None)
    width = pl.coalesce(pl.lit(machine.ring_width, pl.Float64), mean_width)
    onward = pl.when(number == seen_at).then(0.0).otherwise((number - seen_at) * width)
    rings = pl.DataFrame({"ring": ring, "face": face_place}, nan_to_null=True).with_columns(
        place=face + sign * (onward - (machine.face_to_tail or 0.0)), sign=sign
    )
    return rings["place"].to_numpy(), rings["sign"].to_numpy()


def with_rings(log: pl.DataFrame) -> pl.DataFrame:
    """Count `ring` on from the last row that states it, or from 1. No later row changes it."""
    strokes = numbered("jack_stroke", log.columns)
    if "ring" not in log.columns:
        if strokes:
            counted = pl.Series("ring", 1 + _starts(log, strokes).cumsum())
            return log.clone().insert_column(int("time" in log.columns), counted)
        return log
    ring = log["ring"].forward_fill()
    if strokes and log["ring"][-1] is None:
        starts = _starts(log, strokes)
        starts[: log["ring"].is_not_null().arg_true()[-1] + 1] = 0
        ring += pl.Series(starts.cumsum())
    return log.with_columns(ring)


def _starts(log: pl.DataFrame, strokes: tuple[str, ...]) -> NDArray[np.int64]:
    """Return 1 at each row where the jacks have fallen back, and 0 at the others."""
    # The middle group passes over one faulty sensor. An exact zero is a lost reading.
    middle = pl.concat_list(pl.col(strokes).replace(0.0, None)).list.median()
    if "advance_speed" in log.columns:
        middle = pl.when(pl.Series(is_advancing(log["advance_speed"].to_numpy()))).then(middle)
    stroke = log.select((middle / COARSENESS).round().forward_fill() * COARSENESS).to_series()
    changes = stroke.ne_missing(stroke.shift()).arg_true()

    starts = np.zeros(log.height, dtype=np.int64)
    extending, extreme = True, -np.inf
    for row, value in zip(changes, stroke.gather(changes), strict=True):
        extreme = max(extreme, value) if extending else min(extreme, value)
        if abs(value - extreme) > RETRACTION:
            starts[row] = extending
            extending, extreme = not extending, value
    return starts
