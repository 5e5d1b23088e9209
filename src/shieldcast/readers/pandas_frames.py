"""pandas frames, taken column by column, since Polars' own conversion needs pyarrow."""

from typing import Any, Protocol

import numpy as np
import polars as pl

from shieldcast.readers.headers import distinct


class PandasFrame(Protocol):
    index: Any

    def reset_index(self) -> Any: ...


def from_pandas(frame: Any) -> pl.DataFrame:
    """Return the frame's columns, and its index where that has a name or holds times."""
    if frame.index.dtype.kind == "M" and frame.index.name is None:
        frame = frame.rename_axis("time")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    names = distinct(
        [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    )
    return pl.DataFrame({name: _cells(frame.iloc[:, at]) for at, name in enumerate(names)})


def _cells(column: Any) -> pl.Series:
    if column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy(dtype=float, na_value=np.nan))
    if column.dtype.kind == "M" and column.dt.tz is None:
        return pl.Series(column.to_numpy(dtype="datetime64[us]"))
    cells = zip(column, column.isna(), strict=True)
    return pl.Series([None if blank else str(cell) for cell, blank in cells], dtype=pl.String)
