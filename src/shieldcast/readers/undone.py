"""Reads a folder that `undo` wrote: its tables, each with what its columns meant at the time."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from shieldcast.errors import DriveError, InputError
from shieldcast.readers.folders import LISTING, SETTINGS, File
from shieldcast.readers.headers import fold
from shieldcast.readers.kinds import check_kind
from shieldcast.readers.table import Table, set_aside
from shieldcast.readers.units import Column


class Listed(BaseModel):
    """What the drive's manifest said of a table."""

    name: str
    kind: str
    thousands: str = Field(pattern=r"^[.,]?$")
    follows: str | None
    """For a part of a large file, the digest of the part before it: empty if it is the first."""


class Listing(BaseModel):
    tables: dict[str, Listed]
    """By the names of their files."""


@dataclass(frozen=True)
class UndoneTable(Table):
    lines: dict[str, Column] = field(default_factory=dict)
    """Those of the column map that applied to it, by its own headers."""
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


def read(files: Sequence[File], read_plain: Callable[[File], list[Table]]) -> list[Table]:
    """Return one of the `grouped` tables, or its parts. One that is not listed is a plain file."""
    if listed := _listed(files[0]):
        stored = _stored(files, listed)
        tables = list(stored) if listed.follows is None else set_aside(stored)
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
