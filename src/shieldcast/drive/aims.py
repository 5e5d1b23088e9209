"""The settings that make the target line, and the ring at which each change to them was made.

drive.toml is edited by hand, and says nothing of when. But a change was made while the log stood
where it stands now, so it is written down before the log next grows.
"""

from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from shieldcast.errors import DriveError
from shieldcast.settings.schema import Aim, Aims, DriveSettings, aims_until

FILE = Path("history", "target-line.json")

_AIMS = TypeAdapter(Aims)


def record(
    folder: Path, settings: DriveSettings, last_ring: Callable[[], int | None]
) -> dict[Path, bytes]:
    """Return the file that writes down the present aim, by its place in the drive, if it is new."""
    aims = read(folder)
    if aims and aims[-1][1] == Aim.of(settings):
        return {}
    aims = aims_until(aims, settings, last_ring() if aims else None)
    return {FILE: _AIMS.dump_json(aims, indent=2)}


def read(folder: Path) -> Aims:
    path = folder / FILE
    try:
        return _AIMS.validate_json(path.read_bytes()) if path.exists() else []
    except (OSError, ValidationError):
        raise DriveError(
            f"{path} is damaged. Restore it, or delete it to have the target line follow the "
            "present settings from the drive's start."
        ) from None
