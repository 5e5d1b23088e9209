"""A CSV file, or a folder of them, that a logger is still writing.

No file is held open between reads, since on Windows that would stop the logger renaming it.
"""

import glob
import hashlib
import os
import re
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import BaseModel, ValidationError

from shieldcast.channels import LOG, family, is_channel
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.live.sources.source import Link, Reconnecting, reason
from shieldcast.phrases import Phrase
from shieldcast.readers.delimited import SEPARATORS, cleaned, split_line
from shieldcast.readers.grid import OPENING_ROWS, VALUE, Header, find_header
from shieldcast.readers.headers import meanings
from shieldcast.readers.mapping import columns_of, in_channels
from shieldcast.readers.table import Table
from shieldcast.readers.times import as_time
from shieldcast.readers.units import Column
from shieldcast.settings.sources import FileSettings

ENCODINGS = ("utf_8", "utf_16_le", "utf_16_be", "gb18030", "cp1252")
"""Lines are decoded from the middle of a file, so each of these has a fixed byte order."""

CONTEXT_ROWS = 20

CHUNK = 2**18
HEAD = 2**16
CHECKSUM_BYTES = 256
"""This many bytes before a cursor must be unchanged, or the file has been written afresh."""

REMEMBERED = 32
TITLE_LINES = 10
"""A file with more lines than this, and no known header, is not merely being begun."""

T = TypeVar("T")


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
    """How one file's lines are decoded, split and mapped to channels."""

    encoding: str
    separator: str
    header: Header
    columns: dict[str, Column]
    start: int
    """The rows begin at this byte."""
    signature: bytes
    """This is everything up to the end of the first row, and tells the file under any name."""
    context: list[list[str]] = field(default_factory=list)
    """The first rows are read beside new ones, to show what a comma in a number means."""

    @classmethod
    def of(cls, head: bytes, known: Mapping[str, Column]) -> Self | None:
        """Return the reading of a file's first bytes that the column map fits best, if any."""
        best, most = None, (0, 0)
        for encoding in ENCODINGS:
            lines = list(whole_lines(head, encoding))[:OPENING_ROWS]
            texts = [_text(line, encoding) for line in lines]
            for separator in filter("".join(texts).__contains__, SEPARATORS):
                rows = [split_line(text, separator) for text in texts]
                header = find_header(rows)
                columns = _mapped(header.names, known)
                fit = len(columns), -"".join(texts).count("\ufffd")
                body = range(header.first_row, len(rows))
                data = [at for at in body if any(map(VALUE.fullmatch, rows[at]))]
                if columns and data and fit > most:
                    start, signature = b"".join(lines[: data[0]]), b"".join(lines[: data[0] + 1])
                    best = cls(encoding, separator, header, columns, len(start), signature)
                    best.context = best._padded([rows[at] for at in data[:CONTEXT_ROWS]])
                    most = fit
        return best

    def read(
        self, name: str, lines: list[bytes], last: datetime | None
    ) -> tuple[pl.DataFrame, int]:
        """Return lines in channel names and units, and how many of them could not be read.

        Times are as written. `last` gives the day, where a date is written once for each.
        """
        given = [split_line(_text(line, self.encoding), self.separator) for line in lines]
        given = [cells for cells in given if any(cells)]
        rows = self._padded(given)
        lost = len(given) - len(rows)
        if not rows:
            return pl.DataFrame(), lost
        schema = dict.fromkeys(self.header.names, pl.String)
        cells = pl.DataFrame(self.context + rows, schema, orient="row")
        numbers = pl.int_range(-len(self.context), len(rows), eager=True)
        table = Table.of(name, cells, self.separator, rows=numbers)
        self.context = (self.context + rows)[:CONTEXT_ROWS]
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

    def _padded(self, rows: list[list[str]]) -> list[list[str]]:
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
    return cleaned(line.decode(encoding, "replace")).rstrip("\n")


def _mapped(names: list[str], known: Mapping[str, Column]) -> dict[str, Column]:
    """Return the lines that apply. A header that is a channel's name needs none."""
    lines = columns_of(Table("", pl.DataFrame(schema=names)), known)
    taken = {*lines, *(column.channel for column in lines.values())}
    lines |= {n: Column(channel=n) for n in names if is_channel(n) and n not in taken}
    used = {h: c for h, c in lines.items() if c.is_time or family(c.channel) in LOG}
    return {} if all(column.is_time for column in used.values()) else used


class Bookmark(BaseModel):
    """How far the files have been read. It is stored with the samples."""

    kind: Literal["files"]
    since: int = 0
    """Files last changed before this, in nanoseconds, have been read."""
    cursors: dict[str, tuple[int, int]] = {}
    """Each recent file has the offset reached, and a checksum of the bytes before it."""
    last: datetime | None = None


class FilesSource(Reconnecting):
    """The files that the settings name, including any that were renamed on rotation."""

    def __init__(self, settings: FileSettings, drive: Drive) -> None:
        self.settings, self.path = settings, drive.folder / settings.path
        self.place = str(self.path)
        self.columns = drive.settings.columns
        self.zone = ZoneInfo(name) if (name := drive.settings.log.time_zone) else None

    def session(self, link: Link) -> None:
        FileTail(self, link).follow()

    def listing(self) -> dict[Path, os.stat_result]:
        """Return the files, oldest first, with any that may be one of them under a new name."""
        if self.path.is_dir():
            paths = self.path.glob(f"{self.settings.pattern.rstrip('*')}*")
        else:
            paths = self.path.parent.glob(f"{glob.escape(self.path.stem)}*")
        found = {}
        for path in paths:
            with suppress(FileNotFoundError):
                if S_ISREG((status := path.stat()).st_mode):
                    found[path] = status
        return dict(sorted(found.items(), key=lambda each: (each[1].st_mtime_ns, each[0])))

    def owns(self, path: Path) -> bool:
        return path == self.path or (path.parent == self.path and path.match(self.settings.pattern))


class FileTail:
    """One session, which delivers each whole line after the bookmark once."""

    def __init__(self, source: FilesSource, link: Link) -> None:
        self.source, self.link = source, link
        self.layouts: dict[str, CsvLayout] = {}
        try:
            self.bookmark = Bookmark.model_validate_json(link.sink.bookmark() or "")
        except ValidationError:
            self.bookmark = Bookmark(kind="files")
            if not source.settings.backlog:
                self._skip_backlog()

    def follow(self) -> None:
        files = self.source.listing()
        seen = {path: _state(s) for path, s in files.items() if s.st_mtime_ns < self.bookmark.since}
        while True:
            trouble = None
            for path, status in files.items():
                if seen.get(path) == _state(status):
                    continue
                if trouble is None:  # The bookmark stays behind a file that cannot be read.
                    self.bookmark.since = min(status.st_mtime_ns, time.time_ns())
                try:
                    while self._advance(path):
                        self.link.wait()
                    seen[path] = _state(status)
                except FileNotFoundError:
                    pass
                except (InputError, OSError) as error:
                    trouble = Phrase(
                        "{file} cannot be read: {reason}.", file=path.name, reason=reason(error)
                    )
            if not any(map(self.source.owns, files)):
                trouble = Phrase("There is no log at {place}.", place=self.source.place)
            self.link.report(trouble)
            self.link.wait(self.source.settings.period)
            files = self.source.listing()
            seen = {path: state for path, state in seen.items() if path in files}

    def _advance(self, path: Path) -> bool:
        """Deliver a file's next lines, and tell whether there may be more."""
        self.link.wait()
        with path.open("rb") as file:
            if not (layout := self._layout(path, file)):
                return False
            cursor = self.bookmark.cursors.get(key := _key(layout))
            if cursor and cursor == _cursor(file, cursor[0]):
                offset = cursor[0]
            elif self.source.owns(path):
                offset = layout.start
            else:
                return False
            file.seek(offset)
            data = file.read(CHUNK)
            lines = list(whole_lines(data, layout.encoding))
            # What fills a whole chunk with no line ending is not a line.
            taken = sum(map(len, lines)) or (CHUNK if len(data) == CHUNK else 0)
            if not taken:
                return False
            cursor = _cursor(file, offset + taken)
        frame, lost = layout.read(path.name, lines, self.bookmark.last)
        if lost or not lines:
            self.link.notice(
                Phrase(
                    "Unreadable lines in {file} were left out: {count}.",
                    file=path.name,
                    count=lost or 1,
                )
            )
        samples = [self._localised(row) for row in frame.iter_rows(named=True)]
        _remember(self.bookmark.cursors, key, cursor)
        self.link.send(samples, self.bookmark.model_dump_json())
        return len(data) == CHUNK

    def _layout(self, path: Path, file: BinaryIO) -> CsvLayout | None:
        head = file.read(HEAD)
        known = (each for each in self.layouts.values() if head.startswith(each.signature))
        if layout := next(known, None) or CsvLayout.of(head, self.source.columns):
            _remember(self.layouts, _key(layout), layout)
        elif self.source.owns(path) and head.count(b"\n") > TITLE_LINES:
            self.link.notice(
                Phrase(
                    "No header in {file} is listed under [columns] in drive.toml.", file=path.name
                )
            )
        return layout

    def _localised(self, row: dict[str, Any]) -> dict[str, Any]:
        """Put a row in the logger's zone. An hour that comes twice is told by the row before."""
        if (moment := row.get("time")) is None:
            return row
        if (zone := self.source.zone) and moment.tzinfo is None:
            moment, second = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
            last = self.bookmark.last
            if last and moment.timestamp() < last.timestamp() <= second.timestamp():
                moment = second
        self.bookmark.last = moment
        return row | {"time": moment}

    def _skip_backlog(self) -> None:
        """Set the bookmark after the last whole line of what is there already."""
        for path, status in list(self.source.listing().items())[-REMEMBERED:]:
            with path.open("rb") as file:
                if self.source.owns(path) and (layout := self._layout(path, file)):
                    # An even offset keeps UTF-16 in step.
                    offset = file.seek(max(0, status.st_size - HEAD) // 2 * 2)
                    offset += sum(map(len, whole_lines(file.read(HEAD + 1), layout.encoding)))
                    self.bookmark.cursors[_key(layout)] = _cursor(file, offset)
            self.bookmark.since = status.st_mtime_ns
        self.link.send([], self.bookmark.model_dump_json())


def _state(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ino


def _key(layout: CsvLayout) -> str:
    return hashlib.sha256(layout.signature).hexdigest()[:12]


def _cursor(file: BinaryIO, offset: int) -> tuple[int, int]:
    start = file.seek(max(0, offset - CHECKSUM_BYTES))
    return offset, zlib.crc32(file.read(offset - start))


def _remember(recent: dict[str, T], key: str, value: T) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > REMEMBERED:
        del recent[next(iter(recent))]
