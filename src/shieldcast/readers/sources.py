"""Turns what a user names for import into tables: files, folders, archives and data frames."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol, cast

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers import ags, delimited, excel, landxml, parquet, wincc
from shieldcast.readers.files import (
    FILE_BYTES,
    File,
    FileFinder,
    LimitError,
    check_columns,
    check_limit,
)
from shieldcast.readers.headers import distinct
from shieldcast.readers.mapping import quoted
from shieldcast.readers.stacking import FEWEST, read_series, stacked
from shieldcast.readers.table import Table

READERS: dict[bytes, Callable[[File], list[Table]]] = {
    b"PAR1": parquet.read,
    b"PK\x03\x04": excel.read,
    b"\xd0\xcf\x11\xe0": excel.read,
}
"""A file's first four bytes choose its reader. Any other file is taken for text."""

MOST_LISTED = 10
FRAME_NAME = "the data frame"


class PandasFrame(Protocol):
    """A pandas DataFrame, described so that pandas need not be installed."""

    index: Any

    def reset_index(self) -> Any: ...


Source = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame
Location = str | os.PathLike[str] | File


def read_tables(source: Source | File) -> list[Table]:
    """Return the tables of one source. Each also has the notes on what was left out."""
    tables, notes = read_all([source])
    return [replace(table, notes=(*table.notes, *notes)) if notes else table for table in tables]


def read_all(sources: Iterable[Source | File]) -> tuple[list[Table], list[str]]:
    """Return the tables of files, folders, archives and frames, and notes on what was left out.

    Give `File(path, name)` for a file that is to be called by another name, such as an upload.
    """
    tables: list[Table] = []
    notes: list[str] = []
    for on_disk, run in groupby(sources, lambda each: isinstance(each, str | os.PathLike | File)):
        if on_disk:
            tables += _read_files(cast(list[Location], list(run)), notes)
        else:
            tables += map(_read_frame, run)
    return tables, notes


def _read_frame(source: object) -> Table:
    frame = _as_polars(source)
    check_columns(FRAME_NAME, frame.width)
    return Table.of(FRAME_NAME, frame)


def _as_polars(source: object) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, pl.LazyFrame):
        try:
            return source.collect()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(f"The LazyFrame cannot be collected: {error}") from error
    if hasattr(type(source), "iloc") and hasattr(type(source), "columns"):
        return _from_pandas(source)
    kind = (
        "None" if source is None else f"A {type(source).__name__.replace('ndarray', 'NumPy array')}"
    )
    raise InputError(
        f"{kind} cannot be imported. Give each file's name, or a Polars or pandas DataFrame."
    )


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Return the frame's columns, and its index where that has a name or holds times."""
    if frame.index.dtype.kind == "M" and frame.index.name is None:
        frame = frame.rename_axis("time")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    frame = frame.set_axis(distinct(names), axis="columns")
    return pl.DataFrame({name: pl.from_pandas(_uniform(cells)) for name, cells in frame.items()})


def _uniform(column: Any) -> Any:
    """Return floats, local times or text. Arrow refuses mixed cells, and Polars some time zones."""
    if column.dtype.kind in "biuf":
        return column.astype("float64")
    if column.dtype.kind == "M" and column.dt.tz is None:
        return column.astype("datetime64[us]")
    return column.astype(object).map(str, na_action="ignore").astype("string")


def _read_files(locations: Sequence[Location], notes: list[str]) -> list[Table]:
    tables: list[Table] = []
    faults: list[InputError] = []
    with tempfile.TemporaryDirectory() as scratch:
        finder = FileFinder(Path(scratch))
        files = list(_found(locations, finder))
        texts = [file for file in files if file.signature() not in READERS]
        in_series = read_series(texts) if len(texts) >= FEWEST else {}
        for file, *later_parts in parquet.grouped(files):
            try:
                if file.settings:
                    tables += parquet.read_undone([file, *later_parts], _read)
                elif file in in_series:
                    tables += wincc.by_time([in_series[file]])
                else:
                    tables += _read(file)
            except InputError as error:
                if file.named or isinstance(error, LimitError):
                    raise
                faults.append(error)
    if not tables:
        raise faults[0]
    notes += _left_out(faults, finder.skipped)
    # An undone table has a column map of its own, so it cannot share a stack with others.
    runs = groupby(tables, lambda table: isinstance(table, parquet.UndoneTable))
    return [table for apart, run in runs for table in (run if apart else stacked([*run]))]


def _found(locations: Sequence[Location], finder: FileFinder) -> Iterator[File]:
    for given in locations:
        file = given if isinstance(given, File) else File(Path(given), Path(given).name)
        if not (files := list(finder.files(file))):
            raise InputError(
                f"{file.name if file is given else file.path} holds no file named as CSV, text, "
                "Excel, Parquet, LandXML or AGS4. Check its name, or name the files in it."
            )
        yield from files


def _left_out(faults: Sequence[InputError], skipped: Sequence[str]) -> Iterator[str]:
    yield from (f"Left out: {fault}" for fault in faults[:MOST_LISTED])
    if more := len(faults[MOST_LISTED:]):
        yield f"More files cannot be read, and are left out ({more:,})."
    if skipped:
        yield (
            f"Files that are not named as tables are left out ({len(skipped):,}): "
            f"{quoted(skipped[:MOST_LISTED])}. To import one, give its own name."
        )


def _read(file: File) -> list[Table]:
    check_limit(file.name, file.size(), FILE_BYTES, "bytes", "Export it in parts.")
    return wincc.by_time(READERS.get(file.signature(), _read_text)(file))


def _read_text(file: File) -> list[Table]:
    text = delimited.TextFile.of(file)
    opening = text.opening()
    if landxml.OPENING.match(opening):
        return landxml.read(file.name, text.whole())
    if ags.OPENING.match(opening):
        return ags.read(file.name, text.whole())
    return delimited.read(text)
