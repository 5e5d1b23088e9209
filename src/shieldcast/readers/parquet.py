"""Parquet files: a site's own, and those that `undo` took out of a drive.

An undone table comes back with the kind and the column map that it had at the time.
"""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from shieldcast.errors import DriveError, InputError
from shieldcast.readers.cells import Cells
from shieldcast.readers.files import LISTING, SETTINGS, File, check_columns, check_limit
from shieldcast.readers.headers import fold
from shieldcast.readers.kinds import check_kind
from shieldcast.readers.table import LARGE_BYTES, Table, spill, typed
from shieldcast.readers.units import Column

ROWS = 200_000_000
PART_CELLS = 8_000_000


def read(file: File) -> list[Table]:
    try:
        scan = pl.scan_parquet(file.path, glob=False)
        width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
        check_columns(file.name, width)
        check_limit(file.name, height, ROWS, "rows", "Export it in parts.")
        large = file.size() > LARGE_BYTES or width * height > PART_CELLS
        if large and (parts := spill(_parts(file.name, scan, height, PART_CELLS // width + 1))):
            return parts
        frame = scan.collect()
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{file.name} is not a whole Parquet file. Export it again.") from None
    return [Table.of(file.name, frame)]


def _parts(name: str, scan: pl.LazyFrame, height: int, size: int) -> Iterator[Table]:
    for start in range(0, height, size):
        frame = scan.slice(start, size).collect()
        rows = pl.int_range(start + 1, start + frame.height + 1, eager=True)
        if (cells := Cells.of(name, frame, rows).data()).frame.height:
            yield from typed([cells])


class Listed(BaseModel):
    """What the drive's manifest said of a table."""

    name: str
    kind: str
    thousands: str = Field(pattern=r"^[.,]?$")
    follows: str | None
    """A part of a large file has the digest of the part before it, which is empty for the first."""


class Listing(BaseModel):
    tables: dict[str, Listed]
    """The keys are the names of the tables' files."""


@dataclass(frozen=True)
class UndoneTable(Table):
    """A table that `undo` took out of a drive."""

    lines: dict[str, Column] = field(default_factory=dict)
    """These lines of the column map applied to it. The keys are its own headers."""
    kind: str | None = None


def grouped(files: Sequence[File]) -> list[list[File]]:
    """Put the undone parts of each large file together. Any other file stands alone."""
    groups: list[list[File]] = []
    for file in files:
        listed = _listed(file)
        if not (listed and listed.follows and groups and groups[-1][0].listing == file.listing):
            groups.append([])
        groups[-1].append(file)
    return groups


def read_undone(files: Sequence[File], read_plain: Callable[[File], list[Table]]) -> list[Table]:
    """Return one of the `grouped` tables, or its parts. One that is not listed is a plain file."""
    if listed := _listed(files[0]):
        stored = _stored(files, listed)
        tables = list(stored) if listed.follows is None else spill(stored)
    else:
        tables = read_plain(files[0])
    return [
        UndoneTable(
            **{each.name: getattr(table, each.name) for each in fields(Table)},
            lines=_lines(files[0], table.frame.columns),
            kind=listed.kind if listed else None,
        )
        for table in tables
    ]


def _stored(files: Sequence[File], listed: Listed) -> Iterator[Table]:
    """Yield rows as the drive held them, since reading them afresh could take them otherwise."""
    for file in files:
        table = Table(_beside(file, listed.name), pl.DataFrame(), listed.thousands)
        try:
            yield table.filled_from(file.path)
        except DriveError:
            raise InputError(f"{file.name} is damaged. Import the original file.") from None


def _listed(file: File) -> Listed | None:
    if not file.listing:
        return None
    try:
        tables = Listing.model_validate_json(file.listing.read_bytes()).tables
    except (OSError, ValidationError):
        raise InputError(
            f"{_beside(file, LISTING)} is damaged. Restore it, or import the original files."
        ) from None
    if listed := tables.get(file.name.rpartition("/")[2]):
        check_kind(listed.kind)
    return listed


def _lines(file: File, headers: Sequence[str]) -> dict[str, Column]:
    try:
        stated = tomllib.loads((file.settings or Path()).read_text("utf-8-sig")).get("columns", {})
        lines = {fold(header): line for header, line in dict(stated).items()}
        return {h: Column.model_validate(lines[fold(h)]) for h in headers if fold(h) in lines}
    except (OSError, TypeError, ValueError):
        raise InputError(
            f"The signs and units of {file.name} are not known, as [columns] in "
            f"{_beside(file, SETTINGS)} cannot be read. Correct it, or import the original file."
        ) from None


def _beside(file: File, name: str) -> str:
    return "".join(file.name.rpartition("/")[:2]) + name
