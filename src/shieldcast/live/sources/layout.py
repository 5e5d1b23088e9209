"""How a growing CSV file is laid out, so that any of its lines can be read by themselves."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

import polars as pl

from shieldcast.channels import LOG, family, is_channel
from shieldcast.errors import InputError
from shieldcast.readers.columns import Column
from shieldcast.readers.delimited import SEPARATORS
from shieldcast.readers.grid import OPENING_ROWS, VALUE, Header, find_header
from shieldcast.readers.headers import meanings
from shieldcast.readers.log import in_channels
from shieldcast.readers.mapping import columns_of
from shieldcast.readers.table import Table
from shieldcast.readers.times import as_time

ENCODINGS = ("utf_8", "utf_16_le", "utf_16_be", "gb18030", "cp1252")
WITNESSES = 20


def whole_lines(data: bytes, encoding: str) -> Iterator[bytes]:
    """Yield each line that has its ending."""
    cr, lf = ("\r".encode(encoding), "\n".encode(encoding))
    line = re.compile(b"(?:%b)*?(?:%b|%b|%b)" % (b"." * len(lf), cr + lf, cr, lf), re.DOTALL)
    at = 0
    while found := line.match(data, at):
        yield found[0]
        at = found.end()


@dataclass
class CsvLayout:
    encoding: str
    separator: str
    header: Header
    columns: dict[str, Column]
    start: int
    """The byte at which the rows begin."""
    signature: bytes
    """Everything up to the end of the first row. It tells the file under any name."""
    witnesses: list[list[str]] = field(default_factory=list)
    """The first rows. Read beside new ones, they show what a comma in a number means."""

    @classmethod
    def of(cls, head: bytes, known: Mapping[str, Column]) -> Self | None:
        """Return the reading of a file's first bytes that the column map fits best, if any."""
        best, most = None, (0, 0)
        for encoding in ENCODINGS:
            lines = list(whole_lines(head, encoding))[:OPENING_ROWS]
            texts = [_text(line, encoding) for line in lines]
            for separator in filter("".join(texts).__contains__, SEPARATORS):
                rows = [_cells(text, separator) for text in texts]
                header = find_header(rows)
                columns = _mapped(header.names, known)
                fit = len(columns), -"".join(texts).count("\ufffd")
                body = range(header.first_row, len(rows))
                data = [at for at in body if any(map(VALUE.fullmatch, rows[at]))]
                if columns and data and fit > most:
                    start, signature = b"".join(lines[: data[0]]), b"".join(lines[: data[0] + 1])
                    best = cls(encoding, separator, header, columns, len(start), signature)
                    best.witnesses = best._even([rows[at] for at in data[:WITNESSES]])
                    most = fit
        return best

    def read(
        self, name: str, lines: list[bytes], last: datetime | None
    ) -> tuple[pl.DataFrame, int]:
        """Return lines in channel names and units, and how many of them could not be read.

        Times are as written. `last` gives the day, where a date is written once for each.
        """
        given = [_cells(_text(line, self.encoding), self.separator) for line in lines]
        given = [cells for cells in given if any(cells)]
        rows = self._even(given)
        lost = len(given) - len(rows)
        if not rows:
            return pl.DataFrame(), lost
        schema = dict.fromkeys(self.header.names, pl.String)
        cells = pl.DataFrame(self.witnesses + rows, schema, orient="row")
        numbers = pl.int_range(-len(self.witnesses), len(rows), eager=True)
        table = Table.of(name, cells, self.separator, rows=numbers)
        self.witnesses = (self.witnesses + rows)[:WITNESSES]
        table = Table(name, table.frame.filter(table.row_numbers >= 0), table.thousands)
        if table.frame.is_empty():
            return pl.DataFrame(), lost
        measured = {header: each for header, each in self.columns.items() if not each.is_time}
        frame = in_channels(table, measured, None)
        frame = frame.filter(good := frame.select(pl.any_horizontal(pl.all().is_not_null()))[:, 0])
        if (times := self._times(table, last)) is not None:
            frame = frame.insert_column(0, times.filter(good).alias("time")).drop_nulls("time")
            lost += times.null_count()
        return frame, lost

    def _even(self, rows: list[list[str]]) -> list[list[str]]:
        """Fill out short rows, and leave out those with more cells than the header."""
        width = len(self.header.names)
        return [(row + [""] * width)[:width] for row in rows if not any(row[self.header.width :])]

    def _times(self, table: Table, last: datetime | None) -> pl.Series | None:
        headers = {column.channel: header for header, column in self.columns.items()}
        timing = [headers[part] for part in ("date", "time") if part in headers]
        if not timing:
            return None
        dates, clock = table.frame[timing[0]], table.frame[timing[1]] if timing[1:] else None
        if last and clock is not None and dates[0] is None:
            dates = dates.cast(pl.String).str.strip_suffix(".0").scatter(0, f"{last:%Y-%m-%d}")
        try:
            times = as_time(dates, clock, self.columns[timing[0]].unit)
        except InputError as error:
            raise InputError(
                f'{table.name}, column "{timing[0]}": {error} Give it a unit under [columns] in '
                'drive.toml, such as "dmy".'
            ) from None
        return times.dt.replace_time_zone("UTC") if "utc" in meanings(timing[-1]) else times


def _text(line: bytes, encoding: str) -> str:
    return line.decode(encoding, "replace").replace("\0", "").replace("\ufeff", "").rstrip("\r\n")


def _cells(text: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = text.split(separator)
    return [cell.strip() for cell in cells]


def _mapped(names: list[str], known: Mapping[str, Column]) -> dict[str, Column]:
    """Return the lines that apply. A header that is a channel's name needs none."""
    lines = columns_of(Table("", pl.DataFrame(schema=names)), known)
    taken = {*lines, *(column.channel for column in lines.values())}
    lines |= {n: Column(channel=n) for n in names if is_channel(n) and n not in taken}
    used = {h: c for h, c in lines.items() if c.is_time or family(c.channel) in LOG}
    return {} if all(column.is_time for column in used.values()) else used
