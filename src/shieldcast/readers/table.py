"""A table as its file holds it: the site's own headers, units and spellings."""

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
from shieldcast.readers.cells import EITHER_WAY, as_number, decimal_mark
from shieldcast.readers.headers import POINT_WORDS, distinct, recognise
from shieldcast.readers.times import OPENING_ROWS

SUMMARY = (
    r"(?i)^((grand |sub)?totals?|sum|summe|average|avg|mean|max(imum)?|min(imum)?"
    r"|合 *计|总 *计|小计|平均值?|最[大小]值?) *[:：.]?$"
)
LABEL_COLUMNS = 3
FOOTER_ROWS = 5
"""A summary's label is looked for in the first columns: among figures, or in the last rows."""

ROW = "shieldcast: row in file"
"""The column of a stored table that holds where each row was."""

TYPING_ROWS = 100

LARGE_BYTES = 4 * 2**20
"""A file up to this size is one table, in memory."""

SPREAD_ROWS = 400

MOST_CITED = 6


@dataclass(frozen=True)
class Part:
    """Some of a large file's rows, on disk."""

    path: Path
    height: int
    digest: str
    follows: str
    """The digest of the part before it, if there is one."""


@dataclass(frozen=True)
class Table:
    name: str
    """Where it came from, as messages put it: a file, and a sheet where there are several."""
    frame: pl.DataFrame
    thousands: str = ""
    """The mark that makes 1,234 or 1.234 a whole number, if either does."""
    notes: tuple[str, ...] = ()
    """What the reader left out or was unsure of."""
    rows: pl.Series | None = None
    """Each row's number in its file, where that is known."""
    part: Part | None = None
    """Where all the rows are, if `frame` is only an excerpt."""

    @classmethod
    def of(
        cls,
        name: str,
        frame: pl.DataFrame,
        separator: str = "",
        notes: tuple[str, ...] = (),
        rows: pl.Series | None = None,
        decimal: str | None = None,
    ) -> Self:
        """Drop empty, summary and repeated header rows, and type the wholly numeric columns.

        `separator` is that of a text file. `rows` are counted from 1, and the `decimal` mark is
        told from the cells, unless given.
        """
        rows = pl.int_range(1, frame.height + 1, eager=True) if rows is None else rows
        frame, filled = _without_blanks(frame)
        if frame.height:
            data = ~_repeated_headers(name, frame)
            frame, rows = frame.filter(data), rows.filter(filled).filter(data)
            if (summary := _summaries(frame)).any():
                notes += (f"{name}: rows of totals or averages are left out ({summary.sum()}).",)
                frame, rows = frame.filter(~summary), rows.filter(~summary)
        if frame.is_empty():
            raise InputError(f"{name} has no rows of data. Check the export that made it.")

        text = frame.select(pl.selectors.string())
        decimal = decimal or decimal_mark(text)
        doubts = [] if decimal else [cells for cells in map(_doubtful, text) if len(cells)]
        comma = decimal == "," or (separator == ";" and bool(doubts))
        # A workbook's true numbers have decimal points, even beside text with decimal commas.
        grouping = separator or any(cells.str.contains(r"\d\.\d{3},\d").any() for cells in text)
        thousands = "," if not comma else "." if grouping else ""
        notes += tuple(
            f'{name}, column "{cells.name}": nothing shows what the comma in "{cells[0]}" means. '
            f"It is read as {as_number(cells, thousands)[0]:g}. If that is wrong, export the log "
            "with decimal points and no thousands marks."
            for cells in doubts[:1]
        )
        typed = pl.DataFrame([_typed(cells, thousands) for cells in frame])
        return cls(name, typed, thousands, notes, rows)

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
        """Each row's number in its file or, failing that, as if under a header on the first."""
        return (
            pl.int_range(2, self.frame.height + 2, eager=True) if self.rows is None else self.rows
        )

    @staticmethod
    def has_rows(frame: pl.DataFrame) -> bool:
        """Tell whether `of` would leave any row."""
        frame, _ = _without_blanks(frame)
        return frame.height > 0 and not _summaries(frame).all()


def _without_blanks(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Return the rows that hold anything, and which they were."""
    headers = distinct(frame.columns)
    frame = pl.DataFrame([_plain(c.alias(h)) for c, h in zip(frame, headers, strict=True)])
    if not frame.width:
        return frame, pl.Series(dtype=pl.Boolean)
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return frame.filter(filled), filled


def _plain(cells: pl.Series) -> pl.Series:
    """Return cells as numbers, times or trimmed text, with null for every kind of blank."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Null):
        return pl.Series(cells.name, dtype=pl.Float64).clear(len(cells))
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 86_400e6  # In days, as Excel keeps it.
    if cells.dtype.is_float():
        return cells.fill_nan(None) if math.isnan(cells.sum()) else cells
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.cast(pl.String).str.strip_chars().replace("", None)
    return cells


def _repeated_headers(name: str, frame: pl.DataFrame) -> pl.Series:
    """Mark the headers of further exports pasted below the first, which must match its own."""
    first = next((cells for cells in frame if cells.count()), frame.to_series())
    words = [header for header in frame.columns if not header.isdigit()]
    repeats = first.cast(pl.String).is_in(words if first.dtype == pl.String else [])
    for row in frame.filter(repeats).iter_rows(named=True):
        for header, cell in row.items():
            if isinstance(cell, str) and not header.startswith(" ".join(cell.split())):
                raise InputError(
                    f'{name}: the header changes part-way, and "{cell}" takes the column of '
                    f'"{header}". Split the file there, and import both parts.'
                )
    return repeats.fill_null(False)


def _summaries(frame: pl.DataFrame) -> pl.Series:
    footer = pl.int_range(frame.height, eager=True) >= frame.height - FOOTER_ROWS
    found = pl.repeat(False, frame.height, eager=True)
    unlabelled = ~found
    for cells in [cells for cells in frame if cells.count()][:LABEL_COLUMNS]:
        if cells.dtype == pl.String and (words := cells.str.contains(SUMMARY)).any():
            labels = words.fill_null(False) & unlabelled
            figures = 2 * cells.str.contains(r"\d").sum() >= cells.filter(~labels).count()
            if figures or not (labels & ~footer).any():
                found |= labels
        unlabelled &= cells.is_null()
    return found


def _doubtful(cells: pl.Series) -> pl.Series:
    return cells.filter(cells.str.contains(",") & cells.str.contains(EITHER_WAY))


def _typed(cells: pl.Series, thousands: str) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    guess = recognise(cells.name, POINT_WORDS)
    if guess and guess.channel == "point" and cells.str.contains(r"[.,]\d*0$").any():
        return cells  # As a number, point 10.10 would be point 10.1.
    for some in (cells.head(TYPING_ROWS), cells)[len(cells) <= TYPING_ROWS :]:
        if (numbers := as_number(some, thousands)).count() < some.count():
            return cells
    return numbers


def spill(tables: Iterable[Table]) -> list[Table]:
    """Return an excerpt of each of a file's parts. The parts last as long as their excerpts do."""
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
    """Read each part while the one before it is being set aside."""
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
    telling = [row for cells in frame for row in _telling(cells)]
    rows = np.unique([*ends, *spread, *frame.height - 1 - ends, *telling])
    # Gathered text would go on pointing into the whole column, and keep it in memory.
    copy = pl.DataFrame(
        pl.Series(cells.name, cells.to_list(), pl.String) if cells.dtype == pl.String else cells
        for cells in frame[rows]
    )
    return replace(table, frame=copy, rows=table.row_numbers[rows])


def _telling(cells: pl.Series) -> Iterator[int]:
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
