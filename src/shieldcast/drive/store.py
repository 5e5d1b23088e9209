"""The drive's folder.

Each imported table is kept whole, under its own headers. The column map is applied whenever the
log is read, which is why a correction in drive.toml needs no new import. `manifest.json` lists the
tables in order, and an import takes effect at the moment that file is replaced.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl
from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from shieldcast.drive import settings_file
from shieldcast.drive.files import replacing, write_text
from shieldcast.drive.settings import Settings
from shieldcast.errors import DriveError
from shieldcast.readers.log import in_channels, join
from shieldcast.readers.rings import with_rings
from shieldcast.readers.table import Table

FORMAT = 1
SIMULATED = "simulated"
"""A column of this name marks simulated rows, in every file that shieldcast writes or reads."""

Folder = str | os.PathLike[str]


class Entry(BaseModel):
    name: str
    digest: str = Field(pattern=r"^[0-9a-f]+$")
    decimal_comma: bool
    simulated: bool


class Manifest(BaseModel):
    format: int = FORMAT
    logs: list[Entry] = []


@dataclass(frozen=True)
class Drive:
    """A drive as it is on disk or, until `save`, as an import would leave it."""

    folder: Path
    toml: str
    entries: tuple[Entry, ...] = ()
    unsaved: tuple[Table, ...] = ()
    """The tables of the last entries, where those are not yet on disk."""

    @classmethod
    def open(cls, folder: Folder, *, create: bool = False) -> Self:
        """Open a drive. With `create`, a missing one is begun in memory; nothing is written."""
        path = Path(folder)
        if path.is_file():
            raise DriveError(
                f"{path} is a file, but the drive's folder comes first, as in "
                f"`shieldcast run my-drive {path}`."
            )
        entries = _read_manifest(path)
        if not entries and not create:
            raise DriveError(
                f"There is no drive in {path}. Begin one with `shieldcast run {path} LOG.csv`."
            )
        toml = path / "drive.toml"
        drive = cls(
            path,
            settings_file.read(toml) if entries or toml.exists() else settings_file.template(),
            entries,
        )
        _ = drive.settings  # A fault in drive.toml is reported before any work starts.
        return drive

    @cached_property
    def settings(self) -> Settings:
        return settings_file.parse(self.toml, self.folder / "drive.toml")

    @property
    def name(self) -> str:
        return self.settings.name or self.folder.resolve().name

    @property
    def simulated(self) -> bool:
        return any(entry.simulated for entry in self.entries)

    @cached_property
    def tables(self) -> list[Table]:
        return [*map(self._load, self._saved), *self.unsaved]

    @cached_property
    def frames(self) -> list[pl.DataFrame]:
        """Each table in channel names and units."""
        settings = self.settings
        return [
            in_channels(table, settings.columns, settings.log.time_zone) for table in self.tables
        ]

    @cached_property
    def log(self) -> pl.DataFrame:
        """Every row imported, in order, in channel names and units."""
        return with_rings(join(self.frames, self.settings.log.rows))

    def save(self, before: Self) -> None:
        """Write this drive over `before`, the one that it was made from."""
        if (self.toml, self.entries) == (before.toml, before.entries):
            return
        for entry, table in zip(self.entries[len(self._saved) :], self.unsaved, strict=True):
            with replacing(self._path(entry)) as file:
                table.frame.write_parquet(file)
        with FileLock(self.folder / ".lock"):
            now = type(self).open(self.folder, create=True)
            if (now.toml, now.entries) != (before.toml, before.entries):
                raise DriveError(
                    f"{self.folder} was changed by something else meanwhile. Run this again."
                )
            write_text(self.folder / "drive.toml", self.toml)
            write_text(
                self.folder / "manifest.json",
                Manifest(logs=list(self.entries)).model_dump_json(indent=2),
            )
            for entry in before.entries:
                if entry not in self.entries:
                    self._path(entry).unlink(missing_ok=True)

    @property
    def _saved(self) -> Sequence[Entry]:
        return self.entries[: len(self.entries) - len(self.unsaved)]

    def _path(self, entry: Entry) -> Path:
        return self.folder / "imports" / f"{entry.digest}.parquet"

    def _load(self, entry: Entry) -> Table:
        try:
            return Table(
                entry.name, pl.read_parquet(self._path(entry), glob=False), entry.decimal_comma
            )
        except (OSError, pl.exceptions.PolarsError):
            raise DriveError(
                f"{self._path(entry)}, the drive's copy of {entry.name}, is missing or damaged. "
                "Restore it from a backup, or import the files into a new drive."
            ) from None


def _read_manifest(folder: Path) -> tuple[Entry, ...]:
    path = folder / "manifest.json"
    if not path.exists():
        return ()
    try:
        manifest = Manifest.model_validate_json(path.read_bytes())
    except ValidationError:
        raise DriveError(
            f"{path} is damaged. Restore it, or import the files into a new drive."
        ) from None
    if manifest.format > FORMAT:
        raise DriveError(
            f"{folder} is a drive of format {manifest.format}. Upgrade shieldcast to open it."
        )
    return tuple(manifest.logs)
