"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers import limits
from shieldcast.readers.table import LARGE_BYTES, Table, set_aside

PART_CELLS = 8_000_000


def read(path: Path) -> list[Table]:
    try:
        scan = pl.scan_parquet(path, glob=False)
        width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
        limits.check_columns(path.name, width)
        limits.check(path.name, height, limits.ROWS, "rows", "Export it in parts.")
        large = path.stat().st_size > LARGE_BYTES or width * height > PART_CELLS
        if large and (parts := set_aside(_parts(path))):
            return parts
        frame = pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{path.name} is not a whole Parquet file. Export it again.") from None
    return [Table.of(path.name, frame)]


def _parts(path: Path) -> Iterator[Table]:
    scan = pl.scan_parquet(path, glob=False)
    size = PART_CELLS // len(scan.collect_schema()) + 1
    for start in range(0, scan.select(pl.len()).collect().item(), size):
        if Table.has_rows(frame := scan.slice(start, size).collect()):
            rows = pl.int_range(start + 1, start + frame.height + 1, eager=True)
            yield Table.of(path.name, frame, rows=rows)
