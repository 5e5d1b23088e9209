"""Counts rings from jack strokes, for a log that does not number them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.channels import ADVANCING_SPEED, numbered

RETRACTION = 300.0
"""Jacks that come back by this many mm are making room for a ring. None is narrower."""

COARSENESS = 20.0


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
        middle = pl.when(pl.col("advance_speed").fill_null(np.inf) >= ADVANCING_SPEED).then(middle)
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
