"""How large a file may be. Each limit is checked before the memory that it guards is taken."""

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
WHOLE_BYTES = 200 * MB
"""Of text that cannot be read in parts."""
LINE_BYTES = 1 * MB
COLUMNS = 5_000
SHEET_CELLS = 100_000_000
FILES = 100_000
FOLDER_DEPTH = 20
ARCHIVE_DEPTH = 3
UNPACKED_BYTES = 20_000 * MB
PACKING = 300
"""Unpacked over packed size. A log packs some 5 to 50 times, and a run of one byte 1,000 times."""

OPENING_BYTES = 2 * LINE_BYTES

SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
SMALL_BYTES = 20 * MB
"""Up to this size, it does no harm however tightly a file is packed."""

SUFFIXES = re.compile(r"(?i)\.(csv|tsv|txt|dat|log|xls[xmb]?|parquet|xml|landxml|ags|zip)$")
HIDDEN = re.compile(r"(^|/)(\.[^./]|~\$|__MACOSX/)")
"""What systems and Excel leave beside a user's files."""

OF_A_DRIVE = ("imports", "samples", "cache", "models", "undone", "attitude-study", "uplift-study")

UNDONE_TABLE = re.compile(r"\d{4,}_.*\.parquet")
SETTINGS, LISTING = "drive.toml", "tables.json"
"""What lies beside the tables that `undo` has taken out of a drive, and says what they mean."""


class LimitError(InputError):
    """A file is past a limit. This stops an import even where other faults only leave it out."""


def check_limit(name: str, amount: int, most: int, what: str, remedy: str) -> None:
    if amount > most:
        raise LimitError(f"{name} has over {most:,} {what}, which is the limit. {remedy}")


def check_columns(name: str, count: int) -> None:
    check_limit(name, count, COLUMNS, "columns", "Export only the columns that are needed.")


def check_whole(path: Path) -> None:
    what = "bytes of text that is not a plain table"
    remedy = "Export a log as CSV with one row on each line, or an alignment alone."
    check_limit(path.name, path.stat().st_size, WHOLE_BYTES, what, remedy)


def check_text(path: Path) -> None:
    with path.open("rb") as file:
        opening = file.read(OPENING_BYTES)
        if opening.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
            return  # XML may well be all on one line.
        for line in opening.splitlines()[:100]:
            check_columns(path.name, max(map(line.count, b"\t;|")) or line.count(b","))
        # A look at every millionth byte finds any line that is twice as long as the limit.
        for offset in range(0, path.stat().st_size, LINE_BYTES):
            file.seek(offset)
            if b"\r" not in (line := file.readline(LINE_BYTES + 1)):
                remedy = "It is not a table, or is damaged. Export it again."
                check_limit(
                    path.name, len(line.strip(b"\0")), LINE_BYTES, "bytes on one line", remedy
                )


@contextmanager
def opened(path: Path, name: str) -> Iterator[ZipFile]:
    """Open a zip file. Damage that shows only as it is read gets the same message."""
    try:
        with ZipFile(path) as archive:
            yield archive
    except (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise InputError(
            f"{name} cannot be unpacked: it is damaged or has a password, or the disk is full. "
            "Unpack it yourself, or save it again."
        ) from None


def is_workbook(archive: ZipFile) -> bool:
    return not WORKBOOK_PARTS.isdisjoint(archive.namelist())


def members(archive: ZipFile, name: str, most_bytes: int) -> list[ZipInfo]:
    """Return the files within. None is ever read past the size that it states here."""
    found = [member for member in archive.infolist() if not member.filename.endswith("/")]
    unpacked = sum(member.file_size for member in found)
    packed = Path(archive.filename or "").stat().st_size
    remedy = "If it is sound, unpack it or save it as CSV, and import that."
    check_limit(name, len(found), FILES, "files", "Import it in parts.")
    check_limit(name, unpacked, most_bytes, "bytes when unpacked", remedy)
    if unpacked > SMALL_BYTES:
        check_limit(name, unpacked // packed, PACKING, "times its size within", remedy)
    # The other methods unpack a whole block at once, however large it turns out to be.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in found):
        raise InputError(f"{name} is not packed with Deflate. Unpack it, and import the folder.")
    return found


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """As messages put it, with the folders or archives that it lies in."""
    named: bool = True
    """Whether the user named it, and not just its folder."""
    settings: Path | None = None
    """For a table that was undone, drive.toml as it was then."""
    listing: Path | None = None
    """For such a table, the list that gives its name and kind, if there is one."""

    def signature(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(4)
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be opened: {error.strerror}. Check its name and place."
            ) from None


@dataclass
class Gathering:
    scratch: Path
    """Where archives are unpacked, under names of our own."""
    passed_over: list[str] = field(default_factory=list)
    count: int = 0
    unpacked: int = 0

    def files(self, file: File, depth: int = 0) -> Iterator[File]:
        """Yield a file itself, or those within it in the order of their names."""
        if file.path.is_dir():
            within = self._in_folder(file)
        elif file.signature() in SIGNATURES and not _is_workbook(file):
            depth += 1
            check_limit(file.name, depth, ARCHIVE_DEPTH, "nested archives", "Unpack it.")
            within = self._in_archive(file)
        else:
            yield file if depth else _with_meaning(file, file.path.name, _beside(file.path))
            return
        for each in sorted(within, key=lambda each: _naturally(each.name)):
            yield from self.files(each, depth)

    def _in_folder(self, folder: File) -> Iterator[File]:
        top = folder.path.resolve().name
        for place, folders, names in os.walk(folder.path, onerror=_refuse_folder):
            parts = Path(place).relative_to(folder.path).parts
            remedy = "Name the folder that holds the files."
            check_limit(top, len(parts), FOLDER_DEPTH, "nested folders", remedy)
            folders[:] = [name for name in folders if not name.startswith(".")]
            if {"drive.toml", "manifest.json"} <= set(names):  # A drive's own copies are not new.
                folders[:] = [name for name in folders if name not in OF_A_DRIVE]
            for name in sorted(set(names) - _describing(names)):
                path, within = Path(place, name), "/".join((*parts, name))
                if path.is_file() and self._wanted(top, within):
                    yield File(path, f"{top}/{within}", named=False)

    def _in_archive(self, file: File) -> Iterator[File]:
        with opened(file.path, file.name) as archive:
            unpacking = members(archive, file.name, UNPACKED_BYTES - self.unpacked)
            self.unpacked += sum(member.file_size for member in unpacking)
            folders: dict[str, list[tuple[str, ZipInfo]]] = defaultdict(list)
            for member in unpacking:
                folder, slash, name = member.filename.replace("\\", "/").rpartition("/")
                folders[folder + slash].append((name, member))
            for folder, held in folders.items():
                named = dict(held)
                beside = {name: self._unpack(archive, named[name]) for name in _describing(named)}
                for name, member in held:
                    if name not in beside and self._wanted(file.name, folder + name):
                        path = self._unpack(archive, member)
                        found = File(path, f"{file.name}/{folder}{name}", named=False)
                        yield _with_meaning(found, name, beside)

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
            self.passed_over.append(PurePosixPath(within).name)
        return wanted


def _describing(names: Collection[str]) -> set[str]:
    """Return which of a folder's files say what its tables mean, if `undo` wrote the folder."""
    undone = SETTINGS in names and "manifest.json" not in names
    if undone and any(map(UNDONE_TABLE.fullmatch, names)):
        return {SETTINGS, LISTING}.intersection(names)
    return set()


def _beside(path: Path) -> dict[str, Path]:
    if not UNDONE_TABLE.fullmatch(path.name):
        return {}
    there = [name for name in (SETTINGS, LISTING, "manifest.json") if path.with_name(name).exists()]
    return {name: path.with_name(name) for name in _describing([path.name, *there])}


def _with_meaning(file: File, name: str, beside: Mapping[str, Path]) -> File:
    if not UNDONE_TABLE.fullmatch(name):
        return file
    return replace(file, settings=beside.get(SETTINGS), listing=beside.get(LISTING))


def _is_workbook(file: File) -> bool:
    with opened(file.path, file.name) as archive:
        return is_workbook(archive)


def _naturally(name: str) -> list[str]:
    """Put ring_9 before ring_10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be opened: {error.strerror}. Check its permissions.")
