"""The drive's folder.

Each imported table is kept whole, under its own headers. The column map is applied whenever the
log is read, which is why a correction in drive.toml needs no new import. `manifest.json` lists the
tables in order, and an import takes effect at the moment that file is replaced.
"""

import io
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
from shieldcast.drive.files import write_all, writing
from shieldcast.drive.settings import Settings
from shieldcast.errors import DriveError
from shieldcast.readers.joining import Joined, join
from shieldcast.readers.log import in_channels
from shieldcast.readers.rings import with_rings
from shieldcast.readers.table import Table

FORMAT = 1
SIMULATED = "simulated"
"""A column of this name marks simulated rows, in every file that shieldcast writes or reads."""

Folder = str | os.PathLike[str]


class Entry(BaseModel):
    name: str
    digest: str = Field(pattern=r"^[0-9a-f]+$")
    thousands: str = Field(pattern=r"^[.,]?$")
    simulated: bool


class Version(BaseModel):
    format: int = FORMAT


class Manifest(Version):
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
        # Faults are reported before any work starts, but for those that --map may yet mend.
        settings_file.parse(drive.toml, toml, with_columns=False)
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
    def joined(self) -> Joined:
        names = (table.name for table in self.tables)
        return join(list(zip(names, self.frames, strict=True)), self.settings.log.rows)

    @cached_property
    def log(self) -> pl.DataFrame:
        """Every row imported, in order, in channel names and units."""
        return with_rings(self.joined.log)

    def save(self, before: Self) -> None:
        """Write this drive over `before`, the one that it was made from."""
        if (self.toml, self.entries) == (before.toml, before.entries):
            return
        contents = {}
        for entry, table in zip(self.entries[len(self._saved) :], self.unsaved, strict=True):
            table.frame.write_parquet(copy := io.BytesIO())
            contents[self._path(entry)] = copy.getvalue()
        if self.toml != before.toml or not before.entries:
            contents[self.folder / "drive.toml"] = self.toml.encode()
        manifest = Manifest(logs=list(self.entries)).model_dump_json(indent=2)
        contents[self.folder / "manifest.json"] = manifest.encode()

        with writing(self.folder), FileLock(self.folder / ".lock"):
            now = type(self).open(self.folder, create=True)
            if (now.toml, now.entries) != (before.toml, before.entries):
                raise DriveError(
                    f"{self.folder} was changed by something else meanwhile. Run this again."
                )
            write_all(contents)
            for path in set(map(self._path, before.entries)) - set(map(self._path, self.entries)):
                path.unlink(missing_ok=True)

    @property
    def _saved(self) -> Sequence[Entry]:
        return self.entries[: len(self.entries) - len(self.unsaved)]

    def _path(self, entry: Entry) -> Path:
        return self.folder / "imports" / f"{entry.digest}.parquet"

    def _load(self, entry: Entry) -> Table:
        try:
            return Table(
                entry.name, pl.read_parquet(self._path(entry), glob=False), entry.thousands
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
        content = path.read_bytes()
        if (version := Version.model_validate_json(content).format) > FORMAT:
            raise DriveError(
                f"{folder} is a drive of format {version}. Upgrade shieldcast to open it."
            )
        return tuple(Manifest.model_validate_json(content).logs)
    except (OSError, ValidationError):
        raise DriveError(
            f"{path} is damaged or cannot be opened. Restore it, or import the files into a new "
            "drive."
        ) from None
