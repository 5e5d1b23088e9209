"""Text files with a comma, semicolon, tab or bar between cells."""

import codecs
import csv
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from charset_normalizer import CharsetMatch, from_bytes

from shieldcast.errors import InputError
from shieldcast.readers import ags, landxml
from shieldcast.readers.cells import decimal_mark
from shieldcast.readers.files import check_whole
from shieldcast.readers.grid import OPENING_ROWS, VALUE, Header, find_header
from shieldcast.readers.table import LARGE_BYTES, Table, spill

BLOCK_BYTES = 40 * 2**20
CAREFUL_BYTES = 2**16
"""An irregular block is halved until its faults lie in pieces of this size."""
QUOTED_LINES = 100

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"]
SEPARATORS = "\t;|,"
"""Commas come last, since a tie means that they are decimal marks."""

BATCH_ROWS = 2000
OPENING_BYTES = 2**17


@dataclass(frozen=True)
class Cells:
    frame: pl.DataFrame
    rows: pl.Series
    """The line on which each row starts."""
    short: tuple[int, ...] = ()
    """The lines with too few cells."""
    notes: tuple[str, ...] = ()

    def table(self, name: str, separator: str, decimal: str | None = None) -> Table:
        notes = self.notes
        if self.short:
            notes += (
                f"{name}: some lines have fewer cells than the header ({len(self.short):,}, from "
                f"line {self.short[0]}). The missing cells are taken to be their last ones.",
            )
        return Table.of(name, self.frame, separator, notes, self.rows, decimal)


class Blocks:
    """Reads a file as its `opening` rows show it to be laid out.

    `carefully` reads any lines at all, given the first one's number, but is far slower.
    """

    def __init__(
        self, path: Path, separator: str, opening: Cells, carefully: Callable[[bytes, int], Cells]
    ) -> None:
        self.path, self.separator, self.carefully = path, separator, carefully
        self.first_line: int = opening.rows[0]
        self.decimal = decimal_mark(opening.frame)
        self.text = dict(opening.frame.schema)
        typed = opening.table(path.name, separator, self.decimal).frame
        self.typed = dict(zip(self.text, typed.dtypes, strict=True))

    def tables(self, encoding: str) -> Iterator[Table]:
        line = self.first_line
        for block in _blocks(self.path, encoding, skip=line - 1):
            lines = _count(block, "\n")
            cells = self._regular(block, line, lines, self.typed) or self._any(block, line)
            line += lines
            if Table.has_rows(cells.frame.head(100)) or Table.has_rows(cells.frame):
                yield cells.table(self.path.name, self.separator, self.decimal)

    def _any(self, block: bytes, line: int) -> Cells:
        if cells := self._regular(block, line, _count(block, "\n"), self.text):
            return cells
        cut = block.find(b"\n", len(block) // 2) + 1
        while cut and block.count(b'"', 0, cut) % 2 and cut < len(block) // 2 + CAREFUL_BYTES:
            cut = block.find(b"\n", cut) + 1
        if len(block) <= CAREFUL_BYTES or cut in (0, len(block)):
            return self.carefully(block, line)
        upper = self._any(block[:cut], line)
        lower = self._any(block[cut:], line + block.count(b"\n", 0, cut))
        return replace(
            upper,
            frame=pl.concat([upper.frame, lower.frame]),
            rows=pl.concat([upper.rows, lower.rows]),
            short=upper.short + lower.short,
            notes=upper.notes + lower.notes,
        )

    def _regular(
        self, block: bytes, line: int, lines: int, schema: dict[str, pl.DataType]
    ) -> Cells | None:
        """Return a block's cells, if every line is one whole row that fits the schema."""
        comma = self.decimal == ","
        if b"\0" in block or (b"\xef" in block and codecs.BOM_UTF8 in block):
            return None
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self.separator,
                schema=schema,
                decimal_comma=comma and self.separator != ",",
            )
        except pl.exceptions.PolarsError:
            return None

        def in_text(mark: str) -> int:
            text = frame.select(pl.selectors.string())
            return sum(int(cells.str.count_matches(mark, literal=True).sum()) for cells in text)

        def is_full() -> bool:
            marks = _count(block, self.separator) - in_text(self.separator)
            return marks == frame.height * (frame.width - 1)

        if (
            frame.height != lines + (not block.endswith(b"\n"))
            or (frame.to_series(-1).has_nulls() and not is_full())
            or (comma and _count(block, ".") != in_text("."))  # It may set off thousands.
            or (b'"' in block and in_text('"'))
        ):
            return None
        return Cells(frame, pl.int_range(line, line + frame.height, eager=True))


def _count(block: bytes, mark: str) -> int:
    """Count several times faster than `bytes.count`, in pieces that fit the processor's cache."""
    pieces = np.array_split(np.frombuffer(block, np.uint8), len(block) // 2**18 + 1)
    return sum(int(np.count_nonzero(piece == ord(mark))) for piece in pieces)


def _blocks(path: Path, encoding: str, skip: int) -> Iterator[bytes]:
    """Yield whole rows, in UTF-8."""
    with path.open("rb") if encoding == "utf_8" else _recoded(path, encoding) as file:
        for _ in range(skip):
            file.readline()
        while True:
            start = file.tell()
            file.seek(start + BLOCK_BYTES)
            end = file.tell() + len(file.readline())
            file.seek(start)
            if not (block := file.read(end - start)):
                return
            quotes = _count(block, '"') if b'"' in block else 0
            rest: list[bytes] = []
            while quotes % 2 and len(rest) < QUOTED_LINES:
                rest.append(file.readline())
                quotes += rest[-1].count(b'"')
            yield block + b"".join(rest)


@contextmanager
def _recoded(path: Path, encoding: str) -> Iterator[IO[bytes]]:
    with path.open(encoding=encoding, errors="replace") as text, tempfile.TemporaryFile() as copy:
        while piece := text.read(2**20):
            copy.write(piece.encode())
        copy.seek(0)
        yield copy


def read(path: Path) -> list[Table]:
    if path.stat().st_size > LARGE_BYTES and (parts := _in_parts(path)):
        return parts
    check_whole(path)
    decoded = _decoded(path.read_bytes())
    not_a_table = InputError(
        f"{path.name} is not a table with commas, semicolons or tabs between its columns. "
        "Export the log as CSV, Excel or Parquet."
    )
    if decoded is None:
        raise not_a_table
    text = _cleaned(str(decoded))
    if not text.strip():
        raise InputError(f"{path.name} is empty. Check the export that made it.")
    if landxml.OPENING.match(text):
        return landxml.read(path.name, text)
    lines = _lines(text)
    if ags.OPENING.match(text):
        return ags.read(path.name, lines)
    separator, header = _layout(path.name, lines)
    if len(header.names) < 2:
        raise not_a_table
    return [_cells(path.name, lines, separator, header).table(path.name, separator)]


def _in_parts(path: Path) -> list[Table]:
    """Return a large file's parts, or none if its opening is not that of a plain table."""
    with path.open("rb") as file:
        opening = file.read(OPENING_BYTES)
    end = opening.rfind(b"\n") + 1
    decoded = _decoded(opening[: end + (end % 2 and opening[end : end + 1] == b"\0")])
    text = _cleaned(str(decoded or ""))
    if not (decoded and text) or landxml.OPENING.match(text) or ags.OPENING.match(text):
        return []
    lines = _lines(text)
    separator, header = _layout(path.name, lines)
    if len(header.names) < 2:
        return []
    first = _cells(path.name, lines, separator, header)
    if len(lines) != text.count("\n") + 1 or not Table.has_rows(first.frame):
        return []
    blocks = Blocks(path, separator, first, partial(_block, path.name, separator, header))
    return spill(blocks.tables(decoded.encoding))


def _block(name: str, separator: str, header: Header, block: bytes, line: int) -> Cells:
    lines = _lines(_cleaned(block.decode(errors="replace")))
    return _cells(name, lines, separator, replace(header, first_row=0), line)


def _decoded(content: bytes) -> CharsetMatch | None:
    fitting = from_bytes(content, cp_isolation=ENCODINGS, threshold=0.5)
    # Bytes are hardly ever valid UTF-8 by chance, however well another encoding scores.
    return next((each for each in fitting if each.encoding == "utf_8"), fitting.best())


def _cleaned(text: str) -> str:
    """A power cut pads a file with NULs, and files pasted together keep their byte-order marks."""
    return text.replace("\0", "").replace("\ufeff", "")


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _layout(name: str, lines: list[str]) -> tuple[str, Header]:
    separator = max(SEPARATORS, key=lambda separator: _fit(lines[:OPENING_ROWS], separator))
    opening = [cells for _, cells in islice(_rows(name, lines, separator), OPENING_ROWS)]
    return separator, find_header(opening)


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """The right separator sets the most numbers free."""
    rows = [line.split(separator) for line in lines if separator in line]
    return sum(bool(VALUE.fullmatch(c.strip('" '))) for row in rows for c in row), len(rows) > 0


def _rows(
    name: str, lines: list[str], separator: str, start: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's cells, with the line that it starts on."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    line = start
    try:
        for cells in reader:
            end = reader.line_num + start - 1
            if end > line and any(_holds_a_row(c, separator, cells) for c in cells):
                raise csv.Error
            yield line, cells
            line = end + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {line}: a quote mark is not closed, or this is not a table. "
            "Remove the mark, or export the log again."
        ) from None


def _holds_a_row(cell: str, separator: str, cells: list[str]) -> bool:
    return cell.partition("\n")[2].count(separator) >= max(len(cells) - 1, 2)


def _cells(name: str, lines: list[str], separator: str, header: Header, start: int = 1) -> Cells:
    width = len(header.names)
    named = max(at + 1 for at, n in enumerate(header.names) if at == 0 or n != str(at + 1))
    schema = dict.fromkeys(header.names, pl.String)
    rows = islice(_rows(name, lines, separator, start), header.first_row, None)
    frames = [pl.DataFrame(schema=schema)]
    short: list[int] = []
    numbers: list[int] = []
    notes = []
    while batch := list(islice(rows, BATCH_ROWS)):
        for line, cells in batch:
            if "".join(cells[header.width :]).strip():
                raise InputError(
                    f"{name}, line {line}: it has {len(cells)} cells, but the header has "
                    f'{header.width}. Put quotes round any value with a "{separator}" in it, or '
                    "split the file where its columns change."
                )
            if len(cells) < named and "".join(cells).strip():
                if line == start + len(lines) - 1:
                    # A logger stopped in mid-line leaves a number cut short, which looks whole.
                    notes.append(f"{name}, line {line}: the last line is cut short, so left out.")
                    cells.clear()
                else:
                    short.append(line)
            cells[width:] = [""] * (width - len(cells))
        numbers += (line for line, _ in batch)
        columns = zip(*(cells for _, cells in batch), strict=True)
        frames.append(pl.DataFrame(dict(zip(schema, columns, strict=True)), schema=schema))
    frame = pl.concat(frames, rechunk=True)
    return Cells(frame, pl.Series(numbers, dtype=pl.Int64), tuple(short), tuple(notes))
