"""The drive's copy of each imported table, in `imports/`, and the cache of what it gives."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import polars as pl
from pydantic import TypeAdapter

from shieldcast.drive import commits
from shieldcast.drive.commits import Entry
from shieldcast.errors import DriveError, InputError
from shieldcast.files import Content, fingerprint, write_all, write_synced
from shieldcast.readers.mapping import Mapped
from shieldcast.readers.table import Part, Table, excerpt

T = TypeVar("T")

FACTS = "shieldcast"
NOWHERE = Path(os.devnull) / "cache"

_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class Cache:
    """Frames, each with some facts about it, under a key of all that they were made from."""

    def __init__(self, folder: Path = NOWHERE) -> None:
        self.folder = folder
        self.used: set[Path] = set()
        self.waiting: dict[Path, bytes] = {}

    def get(
        self, key: object, kind: type[T], make: Callable[[], tuple[pl.DataFrame, T]]
    ) -> tuple[pl.DataFrame, T]:
        """Return what is kept under a key, or else make it. It is on disk only after `flush`."""
        self.used.add(path := self.folder / f"{fingerprint(key)}.parquet")
        with suppress(OSError, KeyError, ValueError, pl.exceptions.PolarsError):
            content = self.waiting.get(path) or path.read_bytes()
            stated = pl.read_parquet_metadata(content)[FACTS]
            return pl.read_parquet(content), _adapter(kind).validate_json(stated)
        frame, facts = make()
        metadata = {FACTS: _adapter(kind).dump_json(facts).decode()}
        frame.write_parquet(copy := io.BytesIO(), compression="lz4", metadata=metadata)
        self.waiting[path] = copy.getvalue()
        return pl.read_parquet(self.waiting[path]), facts  # A copy holds on to no larger frame.

    def flush(self) -> None:
        with suppress(InputError):
            write_all(self.waiting)
            self.waiting = {}

    def prune(self) -> None:
        """Delete whatever has not been asked for, if anything has."""
        with suppress(OSError):
            for path in set(self.folder.glob("*.parquet") if self.used else ()) - self.used:
                path.unlink()


class StoredTable(Table):
    """A table that the drive holds. Its rows are found wherever a commit has moved them."""

    def filled_from(self, path: Path, columns: list[str] | None = None) -> Self:
        for place in commits.places_of(path):
            with suppress(DriveError):
                if place.exists():
                    return super().filled_from(place, columns)
        return super().filled_from(path, columns)


def path_of(folder: Path, entry: Entry) -> Path:
    return folder / commits.table_path(entry)


def digest_of(tables: Iterable[Table]) -> str:
    """Tell one file's rows from another's, whether they are in one table or in parts."""
    digest = hashlib.sha256()
    for number, table in enumerate(tables):
        table.whole().frame.write_csv(text := io.BytesIO(), include_header=not number)
        digest.update(text.getbuffer())
    return digest.hexdigest()[:24]


def content_of(table: Table) -> Content:
    if table.part:
        return table.part.path
    table.numbered().write_parquet(copy := io.BytesIO())
    return copy.getvalue()


def load(folder: Path, entry: Entry, cache: Cache) -> Table:
    """Return a table or, of a part of a large file, its excerpt."""
    path, empty = path_of(folder, entry), StoredTable(entry.name, pl.DataFrame(), entry.thousands)
    if entry.follows is None or not any(map(Path.exists, commits.places_of(path))):
        return empty.filled_from(path)
    rows, height = cache.get(entry.digest, int, lambda: _excerpted(empty.filled_from(path)))
    return replace(empty.holding(rows), part=Part(path, height, entry.digest, entry.follows))


def copy_to(folder: Path, entry: Entry, target: Path) -> None:
    for place in commits.places_of(path := path_of(folder, entry)):
        with suppress(FileNotFoundError):
            write_synced(target, place)
            return
    raise DriveError(
        f"{path}, the drive's copy of {entry.name}, is missing. Restore it from a backup."
    )


def remember(table: Table, cache: Cache) -> None:
    """Spare `load` the reading of a part that is newly imported."""
    if table.part:
        cache.get(table.part.digest, int, lambda: (table.numbered(), table.height))


def _excerpted(table: Table) -> tuple[pl.DataFrame, int]:
    return excerpt(table).numbered(), table.height


@dataclass(frozen=True)
class UnreadCells:
    """The cells of one column that cannot be read."""

    count: int
    example: str
    row: int


@dataclass(frozen=True)
class Outline:
    """A summary of a table, which spares the reading of all its rows."""

    rows: int
    span: tuple[int, int] | None = None
    """The times run from the first of these to the second, in microseconds since 1970."""
    unread: dict[str, UnreadCells] = field(default_factory=dict)
    """The unread cells are keyed by header."""

    @classmethod
    def of(cls, mapped: Mapped) -> Self:
        table, frame, unread = mapped.table, mapped.frame, {}
        for header, column in mapped.columns.items():
            values = frame.get_column("time" if column.is_time else column.channel, default=None)
            if values is not None and values.has_nulls():
                cells = table.frame[header]
                if len(lost := (values.is_null() & cells.is_not_null()).arg_true()):
                    first = lost[0]
                    unread[header] = UnreadCells(
                        len(lost), str(cells[first]), table.row_numbers[first]
                    )
        return cls(frame.height, span_of(frame), unread)


def span_of(log: pl.DataFrame) -> tuple[int, int] | None:
    if "time" not in log or not log["time"].count():
        return None
    time = pl.col("time").dt.epoch("us")
    first, last = log.select(first=time.min(), last=time.max()).row(0)
    return first, last
