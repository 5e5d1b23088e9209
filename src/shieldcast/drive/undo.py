"""Takes an import out of a drive again, and keeps what it held."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from shieldcast.drive import copies
from shieldcast.drive.commits import Entry
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.files import Content
from shieldcast.readers.files import LISTING, SETTINGS
from shieldcast.readers.headers import fold
from shieldcast.readers.mapping import quoted
from shieldcast.readers.parquet import Listed, Listing
from shieldcast.settings import document

UNDONE = Path("undone")


@dataclass(frozen=True)
class Undone:
    removed: list[str]
    """The tables, by the names that they were imported under."""
    withdrawn: list[str]
    """The headers whose lines have left `[columns]`."""
    kept: Path
    """The folder that holds the removed tables, and drive.toml as it was."""
    simulated: bool


def take_out(drive: Drive, name: str | None) -> Undone:
    """Remove the last import or, of the last import that has it, one file, folder or archive."""
    chosen = _chosen(drive, name)
    held = list(zip(drive.entries, drive.tables, strict=True))
    gone = [table for entry, table in held if entry in chosen]
    staying = [table for entry, table in held if entry not in chosen]
    headers = {fold(header) for table in gone for header in table.frame.columns}
    headers -= {fold(header) for table in staying for header in table.frame.columns}
    toml, withdrawn = document.without_columns(drive.toml, headers, _live_channels(drive))

    names = (chosen[-1].digest[:12] + f"-{number}" * (number > 1) for number in count(1))
    kept = next(place for name in names if not (drive.folder / (place := UNDONE / name)).exists())
    lighter = replace(drive, toml=toml, entries=tuple(e for e in drive.entries if e not in chosen))
    lighter.save(drive, {kept / name: content for name, content in _kept(drive, chosen).items()})
    return Undone([entry.name for entry in chosen], withdrawn, drive.folder / kept, drive.simulated)


def _kept(drive: Drive, entries: Sequence[Entry]) -> dict[str, Content]:
    """Return, by name, the files from which an import can restore these tables exactly."""
    contents: dict[str, Content] = {SETTINGS: drive.toml.encode()}
    listed = {}
    for number, entry in enumerate(entries, start=1):
        label = re.sub(r"[^\w.-]+", "_", entry.name)[-60:]
        contents[name := f"{number:04}_{label}.parquet"] = copies.path_of(drive.folder, entry)
        listed[name] = Listed.model_validate(entry, from_attributes=True)
    return contents | {LISTING: Listing(tables=listed).model_dump_json(indent=2).encode()}


def _chosen(drive: Drive, name: str | None) -> Sequence[Entry]:
    if not drive.entries:
        raise InputError(f"{drive.folder} holds no imported file, so there is nothing to undo.")
    if name is None:
        last = max(reversed(drive.entries), key=lambda entry: entry.batch)
        # Tables from before imports were numbered go one at a time.
        return [e for e in drive.entries if e.batch == last.batch] if last.batch else [last]
    for spelling in (name, Path(name).name):
        part = re.compile(rf"(^|/){re.escape(spelling)}($|/|, )")
        if spelling and (named := [e for e in drive.entries if part.search(e.name)]):
            last = max(named, key=lambda entry: entry.batch)
            return [entry for entry in named if entry.batch == last.batch]
    latest = list(dict.fromkeys(entry.name for entry in reversed(drive.entries)))[:10]
    raise InputError(
        f'{drive.folder} holds no table named "{name}". The latest are {quoted(latest)}. '
        "Name one of those, or none to undo the last import."
    )


def _live_channels(drive: Drive) -> set[str]:
    """Return the channels that a live source gives, whose lines it may be reading."""
    if not (newest := drive.newest_live):
        return set()
    with Journal(drive.folder) as journal:
        return set(journal.samples(after=max(newest - 100, 0)).columns)
