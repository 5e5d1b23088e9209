"""Writing that either happens whole or not at all, and the keys of what is saved.

Every write outlasts a power cut once it has returned.
"""

import errno
import hashlib
import io
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

import numpy as np
import psutil  # type: ignore[import-untyped]

from shieldcast.errors import InputError

Content = bytes | Path
"""Content is the bytes themselves, or a file to copy."""

HOST = f"{zlib.crc32(platform.node().encode()):08x}"
DRAFT = re.compile(r"\.(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{32}\.draft")
DAY_SECONDS = 86_400

RENAME_WAITS = (0.01, 0.05, 0.2, 1.0) if os.name == "nt" else ()
"""Windows refuses to replace a file that is open, so a rename waits this many seconds in turn."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is complete and on disk."""
    # Libraries write to memory, since each has its own way of reporting a full disk.
    content = io.BytesIO()
    yield content
    write_all({path: content.getvalue()})


def write_text(path: Path, text: str) -> None:
    write_all({path: text.encode()})


def write_all(contents: Mapping[Path, Content]) -> None:
    """Replace files in the order given, once all of them are complete and on disk.

    Each file is replaced whole, but a kill may come between two. `commits` changes several as one.
    """
    drafts = {path: draft_of(path) for path in contents}
    for folder in {path.parent for path in contents}:
        sweep_drafts(folder)
    try:
        for path, draft in drafts.items():
            with writing(path):
                write_synced(draft, contents[path])
        for path, draft in drafts.items():
            with writing(path):
                rename(draft, path)
                sync_names([path])
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill with synced files. It takes the name `path` only once it is whole."""
    sweep_drafts(path.parent)
    draft = draft_of(path)
    try:
        with writing(path):
            yield draft
            sync_names(draft.rglob("*"))
            rename(draft, path)
            sync_names([path])
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_synced(path: Path, content: Content) -> None:
    """Write a file in place, and return once its content is on disk."""
    make_folder(path.parent)
    source = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
    with source, path.open("wb") as file:
        shutil.copyfileobj(source, file, 2**20)
        file.flush()
        os.fsync(file.fileno())


def make_folder(folder: Path) -> None:
    """Make a folder and those above it, and return once their names are on disk."""
    missing = [each for each in (folder, *folder.parents) if not each.is_dir()]
    if missing:
        folder.mkdir(parents=True, exist_ok=True)
        sync_names(missing)


def rename(source: Path, target: Path) -> None:
    for wait in RENAME_WAITS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(wait)
    source.replace(target)


def sync_names(paths: Iterable[Path]) -> None:
    """Return once the making, renaming or deleting of these files is on disk.

    A name belongs to its folder, so syncing a file's content does not save it.
    """
    for folder, path in {path.parent: path for path in paths}.items():
        try:
            _sync(folder, os.O_RDONLY)
        except PermissionError:
            # Windows cannot open a folder. There, flushing a file also flushes its metadata.
            with suppress(PermissionError, FileNotFoundError, IsADirectoryError):
                _sync(path, os.O_RDWR)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some shares sync no folders.
                raise


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def draft_of(path: Path) -> Path:
    """Return a name beside `path` that says which process is writing it."""
    return path.parent / f".{HOST}-{os.getpid()}-{uuid.uuid4().hex}.draft"


def sweep_drafts(folder: Path, depth: int = 0) -> None:
    """Delete the drafts that killed processes have left in a folder, and `depth` levels below."""
    for level in range(depth + 1):
        with suppress(OSError):  # A server may remove a model's folder meanwhile.
            for path in list(folder.glob("*/" * level + ".*.draft")):
                with suppress(OSError):
                    if _is_abandoned(path):
                        remove(path)


def _is_abandoned(draft: Path) -> bool:
    if not (named := DRAFT.fullmatch(draft.name)):
        return False
    ended = named["host"] == HOST and not psutil.pid_exists(int(named["pid"]))
    return ended or not named["host"] or is_stale(draft)


def is_stale(path: Path) -> bool:
    """Tell whether a file was last changed longer ago than any command goes on needing it."""
    return time.time() - path.stat().st_mtime > DAY_SECONDS


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}. Close it if it is open in "
            "another program, and check the folder's permissions and free space."
        ) from None


@cache
def release() -> str:
    return version("shieldcast")


def fingerprint(*parts: object) -> str:
    """Return the key of something saved, which changes with the release and with any of its parts.

    An array counts by its contents, and anything else by its `repr`.
    """
    digest = hashlib.sha256(release().encode())
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
            part = part.shape
        digest.update(repr(part).encode())
    return digest.hexdigest()[:32]
