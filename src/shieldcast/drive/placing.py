"""Where along the drive each ring is."""

import numpy as np
import polars as pl

from shieldcast.drive.settings import DriveSettings
from shieldcast.streaming import Array

MOVED = 0.5
"""A face this many metres from where it began shows which way the drive runs."""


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
