"""How a log's rows are spaced."""

from typing import Literal

import polars as pl

Cadence = Literal["ring", "sample", "reading"]
"""One row per ring; a logger's steady samples; or sparse readings, many minutes apart."""

OPENING_ROWS = 30
"""Only a log's first rows are looked at, so later ones can never change the answer."""

SPARSE_SECONDS = 300


def cadence_of(log: pl.DataFrame) -> Cadence:
    opening = log.head(OPENING_ROWS)
    if "ring" in log.columns and opening["ring"].drop_nulls().n_unique() > 0.8 * opening.height:
        return "ring"
    interval = row_interval(opening)
    return "reading" if interval is not None and interval > SPARSE_SECONDS else "sample"


def row_interval(log: pl.DataFrame) -> float | None:
    """Return the median seconds between rows, if the log has times."""
    if "time" not in log.columns:
        return None
    seconds: float | None = log.select(pl.col("time").dt.epoch("ms").diff().median() / 1e3).item()
    return seconds
