"""Changes drive.toml, the manifest and the tables as one, also through a kill or a power cut.

1. Every new file is written to `.commit/` and synced: drive.toml first, and the manifest last.
2. drive.toml leaves `.commit/` for its place. This one step is the commit point.
3. The other files follow it, and the manifest last.

So the change is in force exactly if `.commit/` holds a manifest and no drive.toml. Recovery rolls
it forward if so, and discards it if not. Neither touches the drive's own drive.toml, which always
holds the settings in force and may be edited by hand at any time.

Writers take turns by a lock. Readers take none, and need no recovery to see the right drive.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Annotated, NamedTuple

from filelock import FileLock
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from shieldcast import files
from shieldcast.errors import DriveError
from shieldcast.files import Content
from shieldcast.readers.kinds import KINDS
from shieldcast.settings import document

FORMAT = 1

SETTINGS, MANIFEST = "drive.toml", "manifest.json"
STAGING, TABLES = ".commit", "imports"
RETIRED = ".retired"
"""Removed tables stay here for a day, since a command that began earlier may read them."""


def _known_kind(kind: str) -> str:
    if kind not in KINDS:
        raise DriveError(
            f'The drive holds a table of kind "{kind}". Upgrade shieldcast to open it.'
        )
    return kind


class Entry(BaseModel):
    """One imported table, as the manifest lists it."""

    name: str
    digest: str = Field(pattern=r"^[0-9a-f]+$")
    thousands: str = Field(pattern=r"^[.,]?$")
    simulated: bool
    kind: Annotated[str, AfterValidator(_known_kind)] = "log"
    follows: str | None = Field(None, pattern=r"^[0-9a-f]*$")
    """A part of a large file names the digest of the part before it, or "" if it is the first."""
    batch: int = 0
    """Imports are numbered from 1. It is 0 where the import was not recorded."""
    day: date | None = None
    """This is the day of that import, where it was recorded."""
    live_end: tuple[int | None, int | None] = (None, None)
    """A log with live samples then ended at this ring and time, in microseconds since 1970."""


class Version(BaseModel):
    """The part of a manifest that every format has."""

    format: int = FORMAT


class Manifest(Version):
    logs: list[Entry] = []
    """Tables of every kind are listed. One that was imported again to overrule others comes
    twice."""


def manifest_json(entries: Sequence[Entry]) -> bytes:
    return Manifest(logs=list(entries)).model_dump_json(indent=2).encode()


def read_manifest(folder: Path) -> tuple[Entry, ...] | None:
    """Return the entries of the manifest in a folder, or None if it has none."""
    path = folder / MANIFEST
    try:
        content = path.read_bytes()
        if (stated := Version.model_validate_json(content).format) > FORMAT:
            raise DriveError(
                f"{folder} is a drive of format {stated}. Upgrade shieldcast to open it."
            )
        return tuple(Manifest.model_validate_json(content).logs)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValidationError):
        raise DriveError(
            f"{path} is damaged or cannot be opened. Restore it, or import the files into a new "
            "drive."
        ) from None


class Snapshot(NamedTuple):
    """The text of drive.toml, and the tables that are in force with it."""

    toml: str
    entries: tuple[Entry, ...]


def read(folder: Path) -> Snapshot:
    """Return the settings and tables in force. A missing drive has the template and no tables."""
    if (folder / STAGING).exists():
        recover(folder)
    return _snapshot(folder)


def table_path(entry: Entry) -> Path:
    """Return the place of a table within the drive's folder."""
    return Path(TABLES, f"{entry.digest}.parquet")


def places_of(path: Path) -> tuple[Path, ...]:
    """Return where a table in `imports/` may be, in the order in which it moves through them."""
    folder = path.parent.parent
    return folder / STAGING / TABLES / path.name, path, folder / RETIRED / path.name


def commit(
    folder: Path, before: Snapshot, after: Snapshot, contents: Mapping[Path, Content]
) -> None:
    """Take a drive from one snapshot to another, and add files at places within its folder."""
    if before == after and not contents and (folder / SETTINGS).exists():
        _sweep(folder)
        return
    staging = folder / STAGING
    with files.writing(folder), _locked(folder, timeout=-1):
        _recover(folder)
        _check_unchanged(folder, before)
        try:
            _stage(staging, {Path(SETTINGS): after.toml.encode()})
            _stage(staging, contents)
            _stage(staging, {Path(MANIFEST): manifest_json(after.entries)})
            _check_unchanged(folder, before)  # An editor takes no lock.
            if after.toml == before.toml and (folder / SETTINGS).exists():
                (staging / SETTINGS).unlink()
            else:
                files.rename(staging / SETTINGS, folder / SETTINGS)
        finally:
            with suppress(OSError):  # The outcome is decided, and the next command can finish.
                _recover(folder)


def recover(folder: Path) -> None:
    """Clear up after any kill, unless a writer is at work or the drive is read-only."""
    with suppress(OSError), _locked(folder, timeout=0):
        _recover(folder)


def wait(folder: Path) -> None:
    """Return once any commit that is under way has put all its files in place."""
    if (folder / STAGING).exists():
        with files.writing(folder), _locked(folder, timeout=-1):
            _recover(folder)


@contextmanager
def _locked(folder: Path, timeout: float) -> Iterator[None]:
    files.make_folder(folder)
    with FileLock(folder / ".lock", timeout=timeout):
        yield


def _snapshot(folder: Path) -> Snapshot:
    """Read until two readings agree, since a commit may come between the two files."""
    previous: Snapshot | str | None = None
    while True:
        try:
            if (found := _read_once(folder)) == previous:
                return found
            previous = found
        except DriveError as error:
            if str(error) == previous:
                raise
            previous = str(error)


def _read_once(folder: Path) -> Snapshot:
    staged = read_manifest(folder / STAGING) if _is_committed(folder) else None
    entries = (read_manifest(folder) or ()) if staged is None else staged
    toml = folder / SETTINGS
    return Snapshot(
        document.read(toml) if entries or toml.exists() else document.template(), entries
    )


def _is_committed(folder: Path) -> bool:
    return (folder / STAGING / MANIFEST).exists() and not (folder / STAGING / SETTINGS).exists()


def _check_unchanged(folder: Path, before: Snapshot) -> None:
    if _snapshot(folder) != before:
        raise DriveError(f"{folder} was changed by something else meanwhile. Run this again.")


def _stage(staging: Path, contents: Mapping[Path, Content]) -> None:
    for place, content in contents.items():
        files.write_synced(staging / place, content)
    files.sync_names(staging / place for place in contents)


def _recover(folder: Path) -> None:
    staging = folder / STAGING
    if _is_committed(folder):
        _roll_forward(folder)
    elif (staging / MANIFEST).exists():
        # A manifest that outlasted drive.toml here would pass for a committed one.
        (staging / MANIFEST).unlink()
        files.sync_names([staging / MANIFEST])
    files.remove(staging)
    _sweep(folder)


def _roll_forward(folder: Path) -> None:
    staging = folder / STAGING
    files.sync_names([folder / SETTINGS, staging / SETTINGS])
    staged = sorted(path for path in staging.glob("*/**/*") if path.is_file())
    targets = {path: folder / path.relative_to(staging) for path in staged}
    for path, target in targets.items():
        files.make_folder(target.parent)
        files.rename(path, target)
    files.sync_names(targets.values())
    old, new = ({*map(table_path, read_manifest(each) or ())} for each in (folder, staging))
    _retire(folder, old - new)
    files.rename(staging / MANIFEST, folder / MANIFEST)
    files.sync_names([folder / MANIFEST])


def _retire(folder: Path, places: Iterable[Path]) -> None:
    for place in places:
        with suppress(OSError):  # A table that stays behind takes up room, and does no other harm.
            (folder / RETIRED).mkdir(exist_ok=True)
            os.utime(folder / place)
            files.rename(folder / place, folder / RETIRED / place.name)


def _sweep(folder: Path) -> None:
    files.sweep_drafts(folder, depth=2)
    for path in (folder / RETIRED).glob("*.parquet"):
        with suppress(OSError):
            if files.is_stale(path):
                path.unlink()
