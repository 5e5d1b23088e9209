"""A table as its file holds it, in the site's own headers, units and spellings.

A large file is held in parts on disk, each with an excerpt in memory.
"""

import hashlib
import io
import math
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from shieldcast.errors import DriveError, InputError
from shieldcast.readers.cells import Cells, ambiguous, as_number, decimal_mark, with_numbers

OPENING_ROWS = 30
"""A log's cadence is told from its first rows, so that later ones can never change the answer."""

ROW = "shieldcast: row in file"
"""This column of a stored table holds each row's number in its file."""

LARGE_BYTES = 4 * 2**20
"""A file up to this size is one table, in memory."""

SPREAD_ROWS = 400

MOST_CITED = 6


@dataclass(frozen=True)
class Part:
    """A run of a large file's rows, which is kept on disk."""

    path: Path
    height: int
    digest: str
    follows: str
    """This is the digest of the part before it, or is empty for the first."""


@dataclass(frozen=True)
class Table:
    """The rows of data in one file, sheet or part of a file."""

    name: str
    """Messages give this as its origin: a file, and a sheet where there are several."""
    frame: pl.DataFrame
    thousands: str = ""
    """This mark makes 1,234 or 1.234 a whole number. It is empty if neither is one."""
    notes: tuple[str, ...] = ()
    """These say what the reader left out or was unsure of."""
    rows: pl.Series | None = None
    """These are the rows' numbers in their file, where those are known."""
    part: Part | None = None
    """This holds all the rows, if `frame` is only an excerpt."""

    @staticmethod
    def of(
        name: str, frame: pl.DataFrame, separator: str = "", rows: pl.Series | None = None
    ) -> "Table":
        """Drop empty, summary and repeated header rows, and type the wholly numeric columns.

        `separator` is that of a text file. `rows` are counted from 1, unless given.
        """
        cells = Cells.of(name, frame, rows).data()
        if cells.frame.is_empty():
            raise no_rows(name)
        return typed([cells], separator)[0]

    @property
    def height(self) -> int:
        return self.part.height if self.part else self.frame.height

    def whole(self, headers: Sequence[str] | None = None) -> Self:
        """Return all the rows, under every header or only some."""
        if not self.part:
            return self if headers is None else replace(self, frame=self.frame.select(headers))
        return self.filled_from(self.part.path, None if headers is None else [*headers, ROW])

    def numbered(self) -> pl.DataFrame:
        """Return the rows as they are stored."""
        return self.frame.with_columns(self.row_numbers.alias(ROW))

    def holding(self, numbered: pl.DataFrame) -> Self:
        """Return this table with rows that were stored."""
        rows = numbered.get_column(ROW, default=None)
        return replace(self, frame=numbered.drop(ROW, strict=False), rows=rows, part=None)

    def filled_from(self, path: Path, columns: list[str] | None = None) -> Self:
        try:
            return self.holding(pl.read_parquet(path, columns=columns, glob=False))
        except (OSError, pl.exceptions.PolarsError):
            raise DriveError(
                f"{path}, the drive's copy of {self.name}, is missing or damaged. "
                "Restore it from a backup, or import the files into a new drive."
            ) from None

    @property
    def row_numbers(self) -> pl.Series:
        """Return each row's number in its file or, failing that, as if under a one-line header."""
        return (
            pl.int_range(2, self.frame.height + 2, eager=True) if self.rows is None else self.rows
        )


def no_rows(name: str) -> InputError:
    return InputError(f"{name} has no rows of data. Check the export that made it.")


def typed(batch: Sequence[Cells], separator: str = "", decimal: str | None = None) -> list[Table]:
    """Return a table for each of the `batch`, with its wholly numeric columns as numbers.

    They must share a header, and are typed together. The `decimal` mark is told from the cells,
    unless it is given.
    """
    frame = pl.concat([cells.frame for cells in batch], rechunk=len(batch) > 1)
    text = frame.select(pl.selectors.string())
    decimal = decimal or decimal_mark(text)
    doubtful = [] if decimal else [cells.name for cells in text if len(ambiguous(cells))]
    thousands = ","
    if decimal == "," or (separator == ";" and doubtful):
        # A workbook's true numbers have decimal points, even beside text with decimal commas.
        grouped = separator or any(cells.str.contains(r"\d\.\d{3},\d").any() for cells in text)
        thousands = "." if grouped else ""
    frame = with_numbers(frame, thousands)
    tables, start = [], 0
    for cells in batch:
        notes = cells.notes + _ambiguity(cells, doubtful, thousands)
        own = frame.slice(start, cells.frame.height)
        tables.append(Table(cells.name, own, thousands, notes, cells.rows))
        start += own.height
    return tables


def _ambiguity(cells: Cells, doubtful: Sequence[str], thousands: str) -> tuple[str, ...]:
    """Return a note on the first cell whose comma could set off decimals or thousands."""
    for header in doubtful:
        if len(found := ambiguous(cells.frame[header])):
            return (
                f'{cells.name}, column "{header}": nothing shows what the comma in "{found[0]}" '
                f"means. It is read as {as_number(found, thousands)[0]:g}. If that is wrong, "
                "export the log with decimal points and no thousands marks.",
            )
    return ()


def spill(tables: Iterable[Table]) -> list[Table]:
    """Write a file's parts to temporary files, which last as long as the excerpts returned."""
    excerpts, follows = [], ""
    try:
        for table in _read_ahead(iter(tables)):
            path = Path(tempfile.gettempdir()) / f"shieldcast-{uuid.uuid4().hex}.parquet"
            part = Part(path, table.frame.height, _digest(table.frame), follows)
            weakref.finalize(part, path.unlink, missing_ok=True)
            _write(table, path)
            excerpts.append(replace(excerpt(table), part=part))
            follows = part.digest
    except OSError as error:
        raise InputError(
            f"A large file cannot be read by way of {tempfile.gettempdir()}: {error}. Free some "
            "space there, or set TMPDIR to another folder."
        ) from None
    return excerpts


def _read_ahead(tables: Iterator[Table]) -> Iterator[Table]:
    """Read each part while the one before it is being written."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, tables, None)
        while table := coming.result():
            coming = reader.submit(next, tables, None)
            yield table


def _write(table: Table, path: Path) -> None:
    path.touch(mode=0o600, exist_ok=False)
    try:
        table.numbered().write_parquet(path, compression="lz4", statistics=False)
    except pl.exceptions.PolarsError as error:
        raise OSError(error) from None


def excerpt(table: Table) -> Table:
    """Keep the rows at each end, some between, and those that show what each column holds."""
    frame, ends = table.frame, np.arange(min(OPENING_ROWS, table.frame.height))
    spread = np.linspace(0, frame.height - 1, SPREAD_ROWS).astype(int)
    notable = [row for cells in frame for row in _notable_rows(cells)]
    rows = np.unique([*ends, *spread, *frame.height - 1 - ends, *notable])
    # Gathered text would go on pointing into the whole column, and keep it in memory.
    copy = pl.DataFrame(
        pl.Series(cells.name, cells.to_list(), pl.String) if cells.dtype == pl.String else cells
        for cells in frame[rows]
    )
    return replace(table, frame=copy, rows=table.row_numbers[rows])


def _notable_rows(cells: pl.Series) -> Iterator[int]:
    """Yield the first and last row that is filled, and the first that is infinite."""
    if 0 < cells.count() < len(cells):
        yield from cells.is_not_null().arg_true().gather([0, -1])
    if cells.dtype.is_float() and not math.isfinite(cells.sum()):
        yield from cells.is_infinite().arg_true().head(1)


def _digest(frame: pl.DataFrame) -> str:
    digest = hashlib.sha256(repr(frame.columns).encode())
    for cells in frame:
        if cells.dtype.is_numeric():
            digest.update(cells.cast(pl.Float64).to_numpy().data)
        else:
            cells.to_frame().write_csv(text := io.BytesIO())
            digest.update(text.getbuffer())
    return digest.hexdigest()[:24]


def with_places(frame: pl.DataFrame, table: Table, order: int) -> pl.DataFrame:
    """Add each row's `file` and `place` in it, and the `order` in which the file was imported."""
    place = "row " + table.row_numbers.cast(pl.String)
    for header, words in (("time across", " under "), ("shield_ring across", " under ring ")):
        if header in table.frame.columns:
            place += words + table.frame[header]
    placed = pl.DataFrame([*frame, place.alias("place")])  # A frame may have no column left.
    return placed.with_columns(file=pl.lit(table.name), order=pl.lit(order))


def cite(rows: pl.DataFrame, detail: pl.Expr, finding: str) -> list[str]:
    """Return one note for each file that these rows come from."""
    notes = []
    for (file,), found in rows.group_by("file", maintain_order=True):
        each = pl.coalesce(pl.format("{} ({})", "place", detail), "place")
        cited = ", ".join(found.head(MOST_CITED).select(each).to_series())
        more = f" and {found.height - MOST_CITED:,} more" * (found.height > MOST_CITED)
        notes.append(f"{file}, {cited}{more}: {finding}")
    return notes
