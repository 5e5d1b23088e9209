"""Counts rings from jack strokes, for a log that does not number them."""

import numpy as np
import polars as pl

from shieldcast.channels import ADVANCING_SPEED, numbered

RETRACTION = 300.0
"""Jacks that come back by this many mm are making room for a ring. None is narrower."""

COARSENESS = 20.0


def with_rings(log: pl.DataFrame) -> pl.DataFrame:
    """Add `ring`, counted from 1, if the log lacks it and has strokes. No later row changes it."""
    strokes = numbered("jack_stroke", log.columns)
    if "ring" in log.columns or not strokes:
        return log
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
    return log.insert_column(int("time" in log.columns), pl.Series("ring", 1 + starts.cumsum()))
