"""A log ring by ring: counting the rings, and where along the drive each one is."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.arrays import Array
from shieldcast.channels import numbered
from shieldcast.readers.times import Cadence
from shieldcast.settings.schema import DriveSettings
from shieldcast.tunnel.log import advancing, is_advancing

MOVED = 0.5
"""A face this many metres from where it began shows which way the drive runs."""

RETRACTION = 300.0
"""Jacks that come back by this many mm are making room for a ring. None is narrower."""

COARSENESS = 20.0

Rings = tuple[int | None, int | None]
"""The first and last ring, both included. None is the drive's own end."""


def by_ring(
    log: pl.DataFrame, cadence: Cadence, typical: Iterable[str] = (), *others: pl.Expr
) -> pl.DataFrame:
    """Reduce each ring's advancing rows to one, in order of ring.

    The `typical` columns give their medians, which pass over spikes and dropouts. `others` are
    further aggregates of the same rows.
    """
    rings = advancing(log, cadence).drop_nulls("ring").group_by("ring")
    return rings.agg(*others, *map(pl.median, typical)).sort("ring")


def ring_chainage(settings: DriveSettings, ring: Array, face_chainage: Array) -> Array:
    """Return the chainage of each ring's middle, in m, or NaN where nothing tells.

    `face_chainage` is the face's when each ring was finished. A ring with NaN there is carried on
    from the last ring before it that has one or, if there is none, placed by the settings. No ring
    uses a later ring's entry, but for the first, whose direction only the second can show.
    """
    machine = settings.machine
    stated = {"increasing": 1.0, "decreasing": -1.0, None: None}[machine.chainage_direction]
    number, face = pl.col("ring"), pl.col("face").forward_fill()
    seen_at = pl.when(pl.col("face").is_not_null()).then(number).forward_fill()
    moved = face - face.drop_nulls().first()
    shown = pl.when(moved.abs() > MOVED).then(moved.sign()).forward_fill().backward_fill()
    direction = pl.coalesce(pl.lit(stated, pl.Float64), shown, 1.0)
    mean_width = (moved.abs() / (seen_at - seen_at.drop_nulls().first())).fill_nan(None)
    width = pl.coalesce(pl.lit(machine.ring_width, pl.Float64), mean_width)
    onward = pl.when(number == seen_at).then(0.0).otherwise((number - seen_at) * width)
    logged = face + direction * (onward - (machine.face_to_tail or 0.0))
    counted = pl.lit(machine.first_ring_chainage, pl.Float64) + direction * (
        number - machine.first_ring
    ) * pl.lit(machine.ring_width, pl.Float64)
    # With no face_to_tail, the log's chainage is off by the length of the shield.
    best = pl.coalesce((logged, counted) if machine.face_to_tail else (counted, logged))

    order = np.argsort(ring, kind="stable")
    rings = pl.DataFrame(
        {"ring": ring[order], "face": face_chainage[order]},
        schema=dict.fromkeys(("ring", "face"), pl.Float64),
    )
    chainage = np.empty(len(ring))
    chainage[order] = rings.fill_nan(None).with_columns(best=best)["best"].to_numpy()
    return chainage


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
