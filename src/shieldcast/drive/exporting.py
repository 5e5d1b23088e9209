"""Getting data out of a drive: one table as a file, or the whole folder as a backup."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl

from shieldcast import files
from shieldcast.drive import commits, copies
from shieldcast.drive.commits import manifest_json
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.files import replacing
from shieldcast.readers.cells import guarded

EXCEL_ROWS = 1_048_575


def _csv(frame: pl.DataFrame, file: BinaryIO) -> None:
    zoned = any(isinstance(kind, pl.Datetime) and kind.time_zone for kind in frame.dtypes)
    guarded(frame).write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S%.f" + "%:z" * zoned)


def _excel(frame: pl.DataFrame, file: BinaryIO) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.worksheet import Worksheet

    if frame.height > EXCEL_ROWS:
        raise InputError(
            f"An Excel sheet holds {EXCEL_ROWS:,} rows, not {frame.height:,}. "
            "Write .csv or .parquet."
        )
    local = frame.with_columns(pl.selectors.datetime().dt.replace_time_zone(None))
    with Workbook(file, {"nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, Worksheet.write_string)  # Never as a formula or a link.
        local.write_excel(
            book,
            sheet,
            dtype_formats={pl.Float64: "General", pl.Int64: "0"},
            column_widths=150,
            freeze_panes="A2",
        )


WRITERS: dict[str, Callable[[pl.DataFrame, BinaryIO], object]] = {
    ".csv": _csv,
    ".xlsx": _excel,
    ".parquet": pl.DataFrame.write_parquet,
}


def check_name(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(WRITERS)}.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    check_name(path)
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](frame, file)


def back_up(drive: Drive, copy: Path) -> None:
    """Return once the whole copy is on disk. Until then, nothing bears its name."""
    if copy.exists() or copy.resolve().is_relative_to(drive.folder.resolve()):
        raise InputError(f"{copy} exists already, or lies within the drive. Name a new folder.")
    with files.new_folder(copy) as draft:
        _copy(drive, draft)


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
