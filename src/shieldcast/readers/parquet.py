"""Parquet files."""

from pathlib import Path

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.table import Table


def read(path: Path) -> list[Table]:
    try:
        frame = pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError):
        raise InputError(f"{path.name} is not a whole Parquet file. Export it again.") from None
    return [Table.of(path.name, frame)]
