"""The drive's copy of each imported table, in `imports/`."""

import hashlib
import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import polars as pl

from shieldcast.drive import commits
from shieldcast.drive.cache import Cache
from shieldcast.drive.files import Content, write_synced
from shieldcast.drive.manifest import Entry
from shieldcast.errors import DriveError
from shieldcast.readers.parts import excerpt
from shieldcast.readers.table import Part, Table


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
