"""Copies a drive, also while it is being served or imported into."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shieldcast.drive import commits, copies, files
from shieldcast.drive.journal import Journal
from shieldcast.drive.manifest import manifest_json
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError


def back_up(drive: Drive, copy: Path) -> None:
    """Return once the whole copy is on disk. Until then, nothing bears its name."""
    if copy.exists() or copy.resolve().is_relative_to(drive.folder.resolve()):
        raise InputError(f"{copy} exists already, or lies within the drive. Name a new folder.")
    files.sweep_drafts(copy.parent)
    draft = files.draft_of(copy)
    try:
        with files.writing(copy):
            _copy(drive, draft)
            files.sync_names(draft.rglob("*"))
            files.rename(draft, copy)
            files.sync_names([copy])
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _copy(drive: Drive, draft: Path) -> None:
    files.write_synced(draft / commits.SETTINGS, drive.toml.encode())
    files.write_synced(draft / commits.MANIFEST, manifest_json(drive.entries))
    for entry in drive.entries:
        copies.copy_to(drive.folder, entry, draft / commits.table_path(entry))
    # Samples leave the journal only once archived, so the journal is copied before the archive.
    if Journal.exists(drive.folder):
        with Journal(drive.folder) as journal:
            journal.copy_to(draft)
    for place in _other_files(drive.folder):
        with suppress(FileNotFoundError):  # Caches and models are deleted while a drive is in use.
            files.write_synced(draft / place, drive.folder / place)


def _other_files(folder: Path) -> Iterator[Path]:
    """Yield the places of the files that are no part of a snapshot or of the journal."""
    for parent, folders, names in os.walk(folder, onerror=_unless_gone, followlinks=True):
        within = Path(parent).relative_to(folder)
        copied = () if within.parts else (commits.SETTINGS, commits.MANIFEST, commits.TABLES)
        for found in (folders, names):
            found[:] = [
                name
                for name in found
                if name not in copied and not name.startswith((".", "journal.sqlite"))
            ]
        yield from (within / name for name in names)


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
