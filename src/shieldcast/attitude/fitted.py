"""Keeps what a tracker has learned, so that the next forecast costs only the new rows."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from shieldcast.attitude.tracker import Progress, Tracker, require_enough
from shieldcast.drive.files import replacing
from shieldcast.drive.settings import Settings
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError
from shieldcast.streaming import Array


@dataclass(frozen=True)
class Fitted:
    model: str
    simulated: bool
    steps: int
    channels: tuple[str, ...]
    file: Path


def learn(drive: Drive, settings: Settings, progress: Progress | None = None) -> Tracker:
    """Return a new tracker that has seen the whole log."""
    tracker = Tracker.of(drive, settings)
    tracker.push(tracker.layout.matrix(drive.log), progress)
    require_enough(int(tracker.seen[1]), tracker.layout, drive)
    return tracker


def resume(drive: Drive, settings: Settings, progress: Progress | None = None) -> Tracker:
    """Return and save the tracker that `learn` would, starting from the saved one if it holds."""
    tracker = Tracker.of(drive, settings)
    rows = tracker.layout.matrix(drive.log)
    done = _restore(tracker, rows, _file(drive, settings))
    if done < len(rows):
        tracker.push(rows[done:], progress)
        require_enough(int(tracker.seen[1]), tracker.layout, drive)
        keep(drive, tracker)
    return tracker


def keep(drive: Drive, tracker: Tracker) -> Fitted:
    """Save a tracker that has seen exactly the drive's log."""
    rows, path = tracker.layout.matrix(drive.log), _file(drive, tracker.settings)
    state = {name: np.ascontiguousarray(array) for name, array in tracker.state().items()}
    with replacing(path) as file:
        file.write(save(state, {"learned_from": f"{len(rows)} {_fingerprint(tracker, rows)}"}))
    return Fitted(
        tracker.settings.forecast.model,
        drive.simulated,
        int(tracker.seen[0]),
        tracker.layout.channels,
        path,
    )


def _file(drive: Drive, settings: Settings) -> Path:
    return drive.folder / "models" / f"attitude-{settings.forecast.model}.safetensors"


def _restore(tracker: Tracker, rows: Array, path: Path) -> int:
    """Return the rows that the saved state covers: none if they or the settings have changed."""
    if not path.exists():
        return 0
    try:
        with safe_open(path, "numpy") as file:
            count, fingerprint = file.metadata()["learned_from"].split()
            if fingerprint != _fingerprint(tracker, rows[: int(count)]):
                return 0
            tracker.restore({name: file.get_tensor(name) for name in tracker.state()})
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise DriveError(
            f"{path} is damaged. Make it again with `shieldcast attitude fit`."
        ) from None
    return int(count)


def _fingerprint(tracker: Tracker, rows: Array) -> str:
    settings = tracker.settings
    made_by = (version("shieldcast"), tracker.layout, settings.forecast, settings.tolerance)
    digest = hashlib.sha256(repr(made_by).encode())
    digest.update(rows.data)
    return digest.hexdigest()
