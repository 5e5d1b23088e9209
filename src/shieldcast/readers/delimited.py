"""Text files with a comma, semicolon, tab or bar between cells.

Every file is read in the same way, a piece at a time. Polars splits the cells, but its
behaviour is defined only for RFC 4180, and it does not say which lines are too short or too long.
So any line that is not a well-formed row is first refused, or noted and rewritten. pyarrow's reader
does report such lines, but takes twice as long.
"""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self, TextIO

import polars as pl
from charset_normalizer import from_bytes

from shieldcast.errors import InputError
from shieldcast.readers.cells import Cells, decimal_mark, unguarded
from shieldcast.readers.files import LINE_BYTES, MB, File, check_columns, check_limit
from shieldcast.readers.grid import OPENING_ROWS, VALUE, Header, find_header, is_data
from shieldcast.readers.table import LARGE_BYTES, Table, no_rows, spill, typed

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"]
SEPARATORS = "\t;|,"
"""Commas come last, since a tie means that they are decimal marks."""

OPENING_BYTES = LARGE_BYTES
"""The encoding is told from this much of a file, which is the whole of a small one."""
OPENING_LINES = 10 * OPENING_ROWS
WHOLE_BYTES = 200 * MB
"""This is the limit for text that cannot be read in parts, such as XML."""

BLOCK_BYTES = 40 * 2**20
"""Each part of a large file holds about this much text. A stored file is known by its parts, so
with another size it would not be recognised when it is imported again."""
CAREFUL_BYTES = 2**18
"""Lines are checked in pieces of this size, so that an irregular one slows only its own piece."""


def cleaned(text: str) -> str:
    """Return text whose lines end in LF, without NULs or byte-order marks.

    A power cut pads a file with NULs, and files that are pasted together keep their marks.
    """
    for stray in filter(text.__contains__, "\0\ufeff"):
        text = text.replace(stray, "")
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text


def split_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Yield each row's cells, and how many lines have been read. This defines the dialect.

    Spaces may precede an opening quote, a quoted cell may run over several lines, and a quote
    within a bare cell is an inch mark. A cell that never ends raises `csv.Error`.
    """
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield cells, reader.line_num


def split_line(line: str, separator: str) -> list[str]:
    """Return the trimmed cells of one line. A line that cannot be split is a single cell."""
    try:
        cells, _ = next(split_rows([line], separator))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


@dataclass(frozen=True)
class TextFile:
    """A file, and the encoding of its text."""

    file: File
    encoding: str
    newline: str = "\n"
    """Lines are read up to this, which is CR in a file that has no LF.

    Universal newlines would count two lines where a NUL lies between CR and LF, as it does in
    UTF-16 that passes for UTF-8.
    """

    @classmethod
    def of(cls, file: File) -> Self:
        """Tell a file's encoding. Refuse one that is not text, or whose lines exceed a limit."""
        _check_lines(file)
        with file.path.open("rb") as stream:
            opening = stream.read(OPENING_BYTES)
            if stream.read(1) and (end := max(map(opening.rfind, b"\n\r>")) + 1):
                # No character may be cut in two. In UTF-16, these marks have a second byte.
                opening = opening[: end + (end % 2 and opening[end : end + 1] == b"\0")]
        fitting = from_bytes(opening, cp_isolation=ENCODINGS, threshold=0.5)
        # Bytes are hardly ever valid UTF-8 by chance, however well another encoding scores.
        best = next((each for each in fitting if each.encoding == "utf_8"), fitting.best())
        if best is None:
            raise _not_a_table(file.name)
        return cls(file, best.encoding, "\n" if b"\n" in opening else "\r")

    def open(self) -> TextIO:
        return self.file.path.open(encoding=self.encoding, errors="replace", newline=self.newline)

    def opening(self) -> str:
        with self.open() as stream:
            return cleaned(stream.read(OPENING_BYTES))

    def whole(self) -> str:
        what = "bytes of text that is not a plain table"
        remedy = "Export a log as CSV with one row on each line, or an alignment alone."
        check_limit(self.file.name, self.file.size(), WHOLE_BYTES, what, remedy)
        with self.open() as stream:
            return cleaned(stream.read())


@dataclass(frozen=True)
class TextLayout:
    """How a file's cells are separated, and what lies above its data."""

    separator: str
    header: Header
    titles: list[str]
    """These are the lines above the header, without their digits."""
    heading: list[str]
    """These are the header's own lines."""

    @classmethod
    def of(cls, name: str, opening: str) -> Self:
        if not opening.strip():
            raise InputError(f"{name} is empty. Check the export that made it.")
        lines = opening.split("\n", OPENING_LINES)[:OPENING_LINES]
        separator = max(SEPARATORS, key=lambda each: _numbers_freed(lines[:OPENING_ROWS], each))
        rows, ends = zip(*islice(_rows(name, lines, separator), OPENING_ROWS), strict=True)
        header = find_header(rows)
        if len(header.names) < 2:
            raise _not_a_table(name)
        top, body = ((0, *ends)[row] for row in (header.top, header.first_row))
        return cls(separator, header, _without_digits(lines[:top]), lines[top:body])

    @property
    def lines_above(self) -> int:
        return len(self.titles) + len(self.heading)

    def fits(self, lines: Sequence[str]) -> bool:
        """Tell whether another file has this header over its data, under titles like these."""
        top, body = len(self.titles), self.lines_above
        return (
            len(lines) > body > top
            and lines[top:body] == self.heading
            and _without_digits(lines[:top]) == self.titles
            and is_data(split_line(lines[body], self.separator))
        )

    def irregular(self, lines: list[str]) -> pl.Series:
        """Return the places of the lines that are neither blank nor one row as RFC 4180 has it."""
        mark = re.escape(self.separator)
        # Over all of Unicode, the pattern for thousands of columns would be too large to compile.
        in_ascii = pl.Series([line.encode("ascii", "replace") for line in lines]).cast(pl.String)
        cell = f'(?:"(?:[[:ascii:]--"]|"")*"|[[:ascii:]--["{mark}]]*)'
        further = f"{{{self.header.named - 1},{self.header.width - 1}}}"
        row = f'^(?:{cell}(?:{mark}{cell}){further}| *)(?:{mark}(?: *|""))*$'
        return (~in_ascii.str.contains(row)).arg_true()


def read(text: TextFile) -> list[Table]:
    """Return a file's table or, if the file is large, its parts."""
    name = text.file.name
    tables = _typed_blocks(text, TextLayout.of(name, text.opening()))
    if not (found := spill(tables) if text.file.size() > LARGE_BYTES else list(tables)):
        raise no_rows(name)
    return found


def _typed_blocks(text: TextFile, layout: TextLayout) -> Iterator[Table]:
    decimal, numeric = None, list[str]()
    with text.open() as stream:
        splitter = _Splitter(text.file.name, stream, layout)
        while cells := splitter.next_block(numeric):
            if cells.frame.height:
                decimal = decimal or decimal_mark(cells.frame)
                (table,) = tables_of([cells], layout, decimal)
                # The text takes twice the memory of the numbers, and the next block is to come.
                del cells
                # Polars would take the 1.234 of a file with decimal commas for a fraction.
                numeric = _full_of_numbers(table.frame) if decimal == "." else []
                yield table


def _full_of_numbers(frame: pl.DataFrame) -> list[str]:
    """Return the columns that have a finite number in every row."""
    floats = (cells for cells in frame if cells.dtype.is_float())
    return [cells.name for cells in floats if not cells.has_nulls() and math.isfinite(cells.sum())]


def tables_of(
    batch: Sequence[Cells], layout: TextLayout, decimal: str | None = None
) -> list[Table]:
    """Type the cells of one or more text files, and undo an export's guard against formulas."""
    tables = typed(batch, layout.separator, decimal)
    return [replace(table, frame=unguarded(table.frame)) for table in tables]


def blocks(text: TextFile, layout: TextLayout) -> Iterator[Cells]:
    """Yield the rows of data in each block of a file that has any, as text."""
    with text.open() as stream:
        splitter = _Splitter(text.file.name, stream, layout)
        yield from filter(lambda cells: cells.frame.height, iter(splitter.next_block, None))


class _Splitter:
    """Splits the lines below a header into cells, and notes the lines that are amiss."""

    def __init__(self, name: str, stream: TextIO, layout: TextLayout) -> None:
        self.name, self.stream, self.layout = name, stream, layout
        self.lines_read = 0
        self.short_lines: list[int] = []
        self.notes: list[str] = []

    def next_block(self, numeric: Collection[str] = ()) -> Cells | None:
        """Return the next rows as text, but as floats in any `numeric` column that is all numbers.

        Parsing numbers as the lines are split takes half as long as casting their text later.
        """
        self.short_lines, self.notes = [], []
        buffer = io.BytesIO()
        # A blank first line stops Polars from taking a cell such as x^2 for a zlib header.
        buffer.write(b"\n")
        buffer.writelines(self._pieces())
        if (block := buffer.getvalue()) == b"\n":
            return None
        frame = self._scan(block, numeric).collect()[1:]
        if spelled := set(numeric).difference(_full_of_numbers(frame)):
            frame = frame.with_columns(self._scan(block, ()).select(*spelled).collect()[1:])
        if short := self.short_lines:
            self.notes.append(
                f"{self.name}: some lines have fewer cells than the header ({len(short):,}, from "
                f"line {short[0]}). The missing cells are taken to be their last ones."
            )
        rows = pl.int_range(self.lines_read - frame.height + 1, self.lines_read + 1, eager=True)
        return Cells(self.name, frame, rows, tuple(self.notes)).data()

    def _scan(self, block: bytes, numeric: Collection[str]) -> pl.LazyFrame:
        schema = dict.fromkeys(self.layout.header.names, pl.String)
        return pl.scan_csv(
            block,
            has_header=False,
            separator=self.layout.separator,
            quote_char='"' if b'"' in block else None,
            schema=schema | dict.fromkeys(numeric, pl.Float64),
            ignore_errors=bool(numeric),
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )

    def _pieces(self) -> Iterator[bytes]:
        """Yield the next block in UTF-8, with one well-formed row on each line."""
        room = BLOCK_BYTES
        while room >= 0:
            if not (piece := self.stream.read(min(room, CAREFUL_BYTES)) + self.stream.readline()):
                return
            piece = cleaned(piece)
            if (remaining := self.layout.lines_above - self.lines_read) > 0:
                *above, piece = piece.split("\n", remaining)
                self.lines_read += len(above)
            if piece and self.lines_read >= self.layout.lines_above:
                room -= len(piece)
                if not (count := self._plain_lines(data := piece.encode())):
                    lines = self._rewritten(piece)
                    count, data = len(lines), "\n".join([*lines, ""]).encode()
                self.lines_read += count
                yield data

    def _plain_lines(self, data: bytes) -> int:
        """Count the lines if all are finished, unquoted and as wide as the header, else give 0."""
        if b'"' in data or not data.endswith(b"\n"):
            return 0
        row = f"{self.layout.separator * (self.layout.header.width - 1)}\n".encode()
        marks = data.translate(None, bytes(range(256)).translate(None, row))
        count = len(marks) // len(row)
        return count if marks == row * count else 0

    def _rewritten(self, piece: str) -> list[str]:
        """Make each line a well-formed row. One that runs over several leaves the rest blank."""
        lines = piece.removesuffix("\n").split("\n")
        unfinished = None if piece.endswith("\n") else len(lines) - 1
        separator, end = self.layout.separator, 0
        for at in self.layout.irregular(lines):
            if at < end:
                continue
            line = self.lines_read + at + 1
            cells, span = next(_rows(self.name, self._onwards(lines, at), separator, line))
            cells = self._checked(cells, line, unfinished=at == unfinished)
            row = separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)
            lines[at : (end := at + span)] = [row, *[""] * (span - 1)]
        return lines

    def _onwards(self, lines: list[str], start: int) -> Iterator[str]:
        """Yield the lines from `start`, and lengthen the piece if a quoted cell runs beyond it."""
        yield from (lines[at] for at in range(start, len(lines)))
        for line in self.stream:
            lines.append(cleaned(line).removesuffix("\n"))
            yield lines[-1]

    def _checked(self, cells: list[str], line: int, *, unfinished: bool) -> list[str]:
        header = self.layout.header
        if "".join(cells[header.width :]).strip():
            raise InputError(
                f"{self.name}, line {line}: it has {len(cells)} cells, but the header has "
                f'{header.width}. Put quotes round any value with a "{self.layout.separator}" in '
                "it, or split the file where its columns change."
            )
        if len(cells) < header.named and "".join(cells).strip():
            if unfinished:
                # A logger that stops in mid-line leaves a number cut short, which looks whole.
                note = f"{self.name}, line {line}: the last line is cut short, so left out."
                self.notes.append(note)
                return []
            self.short_lines.append(line)
        return cells


def _rows(
    name: str, lines: Iterable[str], separator: str, first_line: int = 1
) -> Iterator[tuple[list[str], int]]:
    """Yield what `split_rows` does, but refuse a quote that swallows the rows below it."""
    start = 0
    try:
        for cells, end in split_rows(lines, separator):
            below = (cell.partition("\n")[2].count(separator) for cell in cells)
            if end > start + 1 and max(below) >= max(len(cells) - 1, 2):
                raise csv.Error
            yield cells, end
            start = end
    except csv.Error:
        raise InputError(
            f"{name}, line {first_line + start}: a quote mark is not closed, or this is not a "
            "table. Remove the mark, or export the log again."
        ) from None


def _numbers_freed(lines: Sequence[str], separator: str) -> tuple[int, bool]:
    """Score a separator. The right one sets the most numbers free."""
    rows = [line.split(separator) for line in lines if separator in line]
    return sum(bool(VALUE.fullmatch(c.strip('" '))) for row in rows for c in row), bool(rows)


def _without_digits(titles: Sequence[str]) -> list[str]:
    return [re.sub(r"\d+", "", title) for title in titles]


def _check_lines(file: File) -> None:
    with file.path.open("rb") as stream:
        opening = stream.read(2 * LINE_BYTES)
        if opening.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
            return  # XML may well be all on one line.
        for line in opening.splitlines()[:OPENING_ROWS]:
            check_columns(file.name, max(map(line.count, b"\t;|")) or line.count(b","))
        # A look at every millionth byte finds any line that is twice as long as the limit.
        remedy = "It is not a table, or is damaged. Export it again."
        for offset in range(0, file.size(), LINE_BYTES):
            stream.seek(offset)
            if b"\r" not in (line := stream.readline(LINE_BYTES + 1)):
                length = len(line.strip(b"\0"))
                check_limit(file.name, length, LINE_BYTES, "bytes on one line", remedy)


def _not_a_table(name: str) -> InputError:
    return InputError(
        f"{name} is not a table with commas, semicolons or tabs between its columns. "
        "Export the log as CSV, Excel or Parquet."
    )
