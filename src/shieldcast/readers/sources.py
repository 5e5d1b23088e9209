"""Picks the reader for each file, or takes a data frame as it is."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers import delimited, excel, parquet, stacking, wincc
from shieldcast.readers.cells import unguarded
from shieldcast.readers.files import (
    FILE_BYTES,
    File,
    Gathering,
    LimitError,
    check_columns,
    check_limit,
    check_text,
)
from shieldcast.readers.headers import distinct
from shieldcast.readers.mapping import quoted
from shieldcast.readers.parquet import UndoneTable, grouped, read_undone
from shieldcast.readers.stacking import FEWEST, stacked
from shieldcast.readers.table import Table

READERS: dict[bytes, Callable[[Path], list[Table]]] = {
    b"PAR1": parquet.read,
    b"PK\x03\x04": excel.read,
    b"\xd0\xcf\x11\xe0": excel.read,
}
"""By a file's first four bytes. Anything else is taken for delimited text."""

MOST_LISTED = 10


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


Source = str | os.PathLike[str] | pl.DataFrame | PandasFrame


def read_tables(source: Source) -> list[Table]:
    tables, notes = read_all([source])
    return [replace(table, notes=(*table.notes, *notes)) if notes else table for table in tables]


def read_all(sources: Iterable[Source]) -> tuple[list[Table], list[str]]:
    """Return the tables of files, folders, archives and frames, and what was passed over."""
    tables: list[Table] = []
    notes: list[str] = []
    for are_paths, run in groupby(sources, lambda source: isinstance(source, str | os.PathLike)):
        if are_paths:
            paths = [Path(path) for path in run if isinstance(path, str | os.PathLike)]
            tables += _read_paths(paths, notes)
        else:
            tables += map(_read_frame, run)
    return tables, notes


def _read_frame(source: object) -> Table:
    if not isinstance(source, pl.DataFrame):
        if not (hasattr(source, "iloc") and hasattr(source, "columns")):
            raise InputError(
                f"A {type(source).__name__} cannot be imported. "
                "Give each file's name, or a Polars or pandas DataFrame."
            )
        source = from_pandas(source)
    check_columns("the data frame", source.width)
    return Table.of("the data frame", source)


def _read_paths(paths: Sequence[Path], notes: list[str]) -> list[Table]:
    tables: list[Table] = []
    faults: list[InputError] = []
    with tempfile.TemporaryDirectory() as scratch:
        gathering = Gathering(Path(scratch))
        files = list(_gathered(paths, gathering))
        spliced = dict(_spliced(files, Path(scratch) / "spliced.csv"))
        for file, *rest in grouped(files):
            try:
                if file.settings:
                    tables += read_undone([file, *rest], _read)
                else:
                    tables += _read(file, spliced.pop(file, None))
            except InputError as error:
                if file.named or isinstance(error, LimitError):
                    raise
                faults.append(error)
    if not tables:
        raise faults[0]
    notes += (f"Left out: {fault}" for fault in faults[:MOST_LISTED])
    if more := len(faults[MOST_LISTED:]):
        notes.append(f"More files cannot be read, and are left out ({more:,}).")
    if others := gathering.passed_over:
        notes.append(
            f"Files that are not named as tables are left out ({len(others):,}): "
            f"{quoted(others[:MOST_LISTED])}. To import one, give its own name."
        )
    # An undone table has a column map of its own, so it cannot share a stack with others.
    runs = groupby(tables, lambda table: isinstance(table, UndoneTable))
    return [table for apart, run in runs for table in (run if apart else stacked([*run]))]


def _gathered(paths: Sequence[Path], gathering: Gathering) -> Iterator[File]:
    for path in paths:
        if not (files := list(gathering.files(File(path, path.name)))):
            raise InputError(
                f"{path} holds no file named as CSV, text, Excel, Parquet, LandXML or AGS4. "
                "Check its name, or name the files in it."
            )
        yield from files


def _spliced(files: Sequence[File], draft: Path) -> Iterator[tuple[File, Table | None]]:
    """Read the small text files that share their header with many others."""
    alike: dict[tuple[bytes, ...], list[File]] = defaultdict(list)
    for file in files if len(files) >= FEWEST else ():
        if file.signature() not in READERS and (text := stacking.Text.of(file.path)):
            alike[text.header].append(file)
    for series in alike.values():
        if len(series) >= FEWEST:
            tables = stacking.read_together([file.path for file in series], draft, _read_text)
            yield from zip(series, tables, strict=True)


def _read(file: File, spliced: Table | None = None) -> list[Table]:
    """Return a file's tables. They and any message bear its name, wherever it lies on disk."""
    size = file.path.stat().st_size
    check_limit(file.name, size, FILE_BYTES, "bytes", "Export it in parts.")
    stored = spliced.name if spliced else file.path.name

    def renamed(text: str) -> str:
        return text.replace(stored, file.name, 1)

    try:
        read = READERS.get(file.signature(), _read_text)
        tables = wincc.by_time([spliced] if spliced else read(file.path))
    except InputError as error:
        raise type(error)(renamed(str(error))) from None
    return [
        replace(table, name=renamed(table.name), notes=tuple(map(renamed, table.notes)))
        for table in tables
    ]


def _read_text(path: Path) -> list[Table]:
    check_text(path)
    return [replace(table, frame=unguarded(table.frame)) for table in delimited.read(path)]
