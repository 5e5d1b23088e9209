"""The files of an import: finding them in folders and zip archives, and limiting their size.

Each limit is checked before the memory that it guards is taken.
"""

import os
import re
import shutil
import uuid
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from shieldcast.errors import InputError

MB = 10**6
FILE_BYTES = 50_000 * MB
LINE_BYTES = 1 * MB
COLUMNS = 5_000
SHEET_CELLS = 100_000_000
FILES = 100_000
FOLDER_DEPTH = 20
ARCHIVE_DEPTH = 3
UNPACKED_BYTES = 20_000 * MB
COMPRESSION_RATIO = 300
"""This limits unpacked over packed size. A log packs 5 to 50 times, and one repeated byte 1,000."""

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
SMALL_BYTES = 20 * MB
"""Up to this size, it does no harm however tightly a file is packed."""

SUFFIXES = re.compile(r"(?i)\.(csv|tsv|txt|dat|log|xls[xmb]?|parquet|xml|landxml|ags|zip)$")
HIDDEN = re.compile(r"(^|/)(\.[^./]|~\$|__MACOSX/)")
"""Operating systems and Excel leave these beside a user's files."""

DRIVE_FOLDERS = (
    "imports",
    "samples",
    "cache",
    "models",
    "undone",
    "attitude-study",
    "uplift-study",
)

UNDONE_TABLE = re.compile(r"\d{4,}_.*\.parquet")
SETTINGS, LISTING = "drive.toml", "tables.json"
"""These lie beside the tables that `undo` has taken out of a drive, and say what they mean."""


@dataclass(frozen=True)
class File:
    """A file on disk, and the name that its tables, notes and errors are to bear."""

    path: Path
    name: str
    """Messages give this name, which includes any folders or archives that the file lies in."""
    named: bool = True
    """This is False if the user named only its folder or archive."""
    settings: Path | None = None
    """A table that was undone has drive.toml beside it, as that was then."""
    listing: Path | None = None
    """Such a table may also have a list that gives its name and kind."""

    def signature(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(4)
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be opened: {error.strerror}. Check its name and place."
            ) from None

    def size(self) -> int:
        return self.path.stat().st_size


class LimitError(InputError):
    """A file exceeds a limit. This stops an import even where other faults only leave it out."""


def check_limit(name: str, amount: int, most: int, what: str, remedy: str) -> None:
    if amount > most:
        raise LimitError(f"{name} has over {most:,} {what}, which is the limit. {remedy}")


def check_columns(name: str, count: int) -> None:
    check_limit(name, count, COLUMNS, "columns", "Export only the columns that are needed.")


@contextmanager
def open_archive(file: File) -> Iterator[ZipFile]:
    """Open a zip file. Damage that shows only as it is read gets the same message."""
    try:
        with ZipFile(file.path) as archive:
            yield archive
    except (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise InputError(
            f"{file.name} cannot be unpacked: it is damaged or has a password, or the disk is "
            "full. Unpack it yourself, or save it again."
        ) from None


def members(archive: ZipFile, name: str, most_bytes: int) -> list[ZipInfo]:
    """Return the files within. None is ever read past the size that it states here."""
    found = [member for member in archive.infolist() if not member.filename.endswith("/")]
    unpacked = sum(member.file_size for member in found)
    packed = Path(archive.filename or "").stat().st_size
    remedy = "If it is sound, unpack it or save it as CSV, and import that."
    check_limit(name, len(found), FILES, "files", "Import it in parts.")
    check_limit(name, unpacked, most_bytes, "bytes when unpacked", remedy)
    if unpacked > SMALL_BYTES:
        check_limit(name, unpacked // packed, COMPRESSION_RATIO, "times its size within", remedy)
    # The other methods unpack a whole block at once, however large it turns out to be.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in found):
        raise InputError(f"{name} is not packed with Deflate. Unpack it, and import the folder.")
    return found


@dataclass
class FileFinder:
    """Walks the folders and archives of one import, and counts what it finds against the limits."""

    scratch: Path
    """Archives are unpacked here, never under their members' own names."""
    skipped: list[str] = field(default_factory=list)
    count: int = 0
    unpacked: int = 0

    def files(self, file: File, depth: int = 0) -> Iterator[File]:
        """Yield a file itself, or those within it in the order of their names."""
        if file.path.is_dir():
            within = self._in_folder(file)
        elif file.signature() in ZIP_SIGNATURES and not _is_workbook(file):
            depth += 1
            check_limit(file.name, depth, ARCHIVE_DEPTH, "nested archives", "Unpack it.")
            within = self._in_archive(file)
        else:
            yield file if depth else _with_records(file, file.path.name, _records_beside(file.path))
            return
        for each in sorted(within, key=lambda each: _natural_order(each.name)):
            yield from self.files(each, depth)

    def _in_folder(self, folder: File) -> Iterator[File]:
        top = folder.path.resolve().name
        for place, folders, names in os.walk(folder.path, onerror=_refuse_folder):
            parts = Path(place).relative_to(folder.path).parts
            remedy = "Name the folder that holds the files."
            check_limit(top, len(parts), FOLDER_DEPTH, "nested folders", remedy)
            folders[:] = [name for name in folders if not name.startswith(".")]
            if {"drive.toml", "manifest.json"} <= set(names):  # A drive's own copies are not new.
                folders[:] = [name for name in folders if name not in DRIVE_FOLDERS]
            for name in sorted(set(names) - _undo_records(names)):
                path, within = Path(place, name), "/".join((*parts, name))
                if path.is_file() and self._wanted(top, within):
                    yield File(path, f"{top}/{within}", named=False)

    def _in_archive(self, file: File) -> Iterator[File]:
        with open_archive(file) as archive:
            unpacking = members(archive, file.name, UNPACKED_BYTES - self.unpacked)
            self.unpacked += sum(member.file_size for member in unpacking)
            folders: dict[str, list[tuple[str, ZipInfo]]] = defaultdict(list)
            for member in unpacking:
                folder, slash, name = member.filename.replace("\\", "/").rpartition("/")
                folders[folder + slash].append((name, member))
            for folder, held in folders.items():
                named = dict(held)
                beside = {name: self._unpack(archive, named[name]) for name in _undo_records(named)}
                for name, member in held:
                    if name not in beside and self._wanted(file.name, folder + name):
                        path = self._unpack(archive, member)
                        found = File(path, f"{file.name}/{folder}{name}", named=False)
                        yield _with_records(found, name, beside)

    def _unpack(self, archive: ZipFile, member: ZipInfo) -> Path:
        path = self.scratch / uuid.uuid4().hex
        with archive.open(member) as packed, path.open("wb") as copy:
            shutil.copyfileobj(packed, copy)
        return path

    def _wanted(self, top: str, within: str) -> bool:
        self.count += 1
        check_limit(top, self.count, FILES, "files", "Import it in parts.")
        if HIDDEN.search(within):
            return False
        if not (wanted := bool(SUFFIXES.search(within))):
            self.skipped.append(PurePosixPath(within).name)
        return wanted


def _undo_records(names: Collection[str]) -> set[str]:
    """Return which of a folder's files say what its tables mean, if `undo` wrote the folder."""
    undone = SETTINGS in names and "manifest.json" not in names
    if undone and any(map(UNDONE_TABLE.fullmatch, names)):
        return {SETTINGS, LISTING}.intersection(names)
    return set()


def _records_beside(path: Path) -> dict[str, Path]:
    if not UNDONE_TABLE.fullmatch(path.name):
        return {}
    there = [name for name in (SETTINGS, LISTING, "manifest.json") if path.with_name(name).exists()]
    return {name: path.with_name(name) for name in _undo_records([path.name, *there])}


def _with_records(file: File, name: str, beside: Mapping[str, Path]) -> File:
    if not UNDONE_TABLE.fullmatch(name):
        return file
    return replace(file, settings=beside.get(SETTINGS), listing=beside.get(LISTING))


def _is_workbook(file: File) -> bool:
    with open_archive(file) as archive:
        return not WORKBOOK_PARTS.isdisjoint(archive.namelist())


def _natural_order(name: str) -> list[str]:
    """Put ring_9 before ring_10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be opened: {error.strerror}. Check its permissions.")
