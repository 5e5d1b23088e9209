"""The settings that make the target line, and the ring at which each change to them was made.

drive.toml is edited by hand, and says nothing of when. But a change was made while the log stood
where it stands now, so it is written down before the log next grows.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from shieldcast.drive.settings import DriveSettings
from shieldcast.errors import DriveError

FILE = Path("history", "target-line.json")


class Aim(BaseModel):
    """What the target line heads for."""

    model_config = ConfigDict(frozen=True)

    height: float | None
    """A line that the engineer has set, in mm above the design axis."""
    offsets: bool
    """Whether it makes up for the expected uplift, where no height is set."""
    cap: float | None
    deadband: float

    @classmethod
    def of(cls, settings: DriveSettings) -> Self:
        rule = settings.uplift
        return cls(
            height=settings.steering.target,
            offsets=rule.confirmed,
            cap=rule.cap,
            deadband=rule.deadband,
        )


Aims = list[tuple[int | None, Aim]]
"""Each with the ring after which it holds. The first holds from the start."""

_AIMS = TypeAdapter(Aims)


def history(folder: Path, settings: DriveSettings, ring: int | None) -> Aims:
    """Return the aims up to a ring. If the settings differ from the last, they change there."""
    aims = [each for each in _read(folder) if each[0] is None or ring is None or each[0] <= ring]
    now = Aim.of(settings)
    if not aims or ring is None:
        return [(None, now)]
    return aims if aims[-1][1] == now else [*aims, (ring, now)]


def record(
    folder: Path, settings: DriveSettings, last_ring: Callable[[], int | None]
) -> dict[Path, bytes]:
    """Return the file that writes down the present aim, by its place in the drive, if it is new."""
    aims = _read(folder)
    if aims and aims[-1][1] == Aim.of(settings):
        return {}
    aims = history(folder, settings, last_ring() if aims else None)
    return {FILE: _AIMS.dump_json(aims, indent=2)}


def _read(folder: Path) -> Aims:
    path = folder / FILE
    try:
        return _AIMS.validate_json(path.read_bytes()) if path.exists() else []
    except (OSError, ValidationError):
        raise DriveError(
            f"{path} is damaged. Restore it, or delete it to have the target line follow the "
            "present settings from the drive's start."
        ) from None
