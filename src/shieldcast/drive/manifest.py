"""`manifest.json`: the folder's format, and the imported tables in order."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from shieldcast.errors import DriveError
from shieldcast.readers.kinds import KINDS

FORMAT = 1


def _known_kind(kind: str) -> str:
    if kind not in KINDS:
        raise DriveError(
            f'The drive holds a table of kind "{kind}". Upgrade shieldcast to open it.'
        )
    return kind


class Entry(BaseModel):
    name: str
    digest: str = Field(pattern=r"^[0-9a-f]+$")
    thousands: str = Field(pattern=r"^[.,]?$")
    simulated: bool
    kind: Annotated[str, AfterValidator(_known_kind)] = "log"
    follows: str | None = Field(None, pattern=r"^[0-9a-f]*$")
    """For a part of a large file, the digest of the part before it: empty if it is the first."""
    batch: int = 0
    """Which import brought it, counting from 1. It is 0 where that was not recorded."""
    day: date | None = None
    """Of that import, where it was recorded."""
    live_end: tuple[int | None, int | None] = (None, None)
    """The log's last ring and time then, in microseconds since 1970, if it had live samples."""


class Version(BaseModel):
    format: int = FORMAT


class Manifest(Version):
    logs: list[Entry] = []
    """The tables of every kind. One that was imported again to overrule others is here twice."""


def manifest_json(entries: Sequence[Entry]) -> bytes:
    return Manifest(logs=list(entries)).model_dump_json(indent=2).encode()


def read_manifest(folder: Path) -> tuple[Entry, ...] | None:
    """Return the entries of the manifest in a folder, or None if it has none."""
    path = folder / "manifest.json"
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
