"""Keeps a walk's record in the drive, so that the next forecast costs only the new rings."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from shieldcast.drive.files import write_all
from shieldcast.errors import DriveError
from shieldcast.progress import Progress, silent
from shieldcast.uplift.walk import WalkForward


@dataclass(frozen=True)
class UpliftFit:
    model: str
    simulated: bool
    readings: int
    """Stable ones."""
    features: tuple[str, ...]
    file: Path


def fit(walk: WalkForward, progress: Progress = silent) -> UpliftFit:
    walk.run(progress)
    keep(walk)
    now = walk.now
    return UpliftFit(
        walk.rule.model,
        walk.drive.simulated,
        len(now.known.stable),
        now.model.features,
        _file(walk),
    )


def follow(walk: WalkForward, progress: Progress = silent) -> WalkForward:
    """Finish a walk, from the first ring at which a kept one no longer holds."""
    if _file(walk).exists():
        _restore(walk)
    walk.run(progress)
    return walk


def keep(walk: WalkForward) -> None:
    write_all({_file(walk): save(walk.record._asdict() | {"knew": _knowledge(walk)})})


def _file(walk: WalkForward) -> Path:
    return walk.drive.folder / "models" / f"uplift-{walk.rule.model}.safetensors"


def _restore(walk: WalkForward) -> None:
    try:
        kept, knew = load_file(_file(walk)), _knowledge(walk)
        rows = min(len(knew), len(kept["knew"]))
        same = int(np.append(knew[:rows] == kept["knew"][:rows], False).argmin())
        for name, array in walk.record._asdict().items() if same else ():
            array[:same] = kept[name][:same]
    except (SafetensorError, KeyError, ValueError):
        raise DriveError(
            f"{_file(walk)} is damaged. Make it again with `shieldcast uplift fit`."
        ) from None
    walk.done = same


def _knowledge(walk: WalkForward) -> NDArray[np.uint64]:
    """Return, for each row, a digest of everything that its forecasts were made from."""
    fused, readings, rule = walk.fused, walk.readings, walk.rule
    stated = (
        rule.model,
        rule.horizon,
        rule.interval,
        fused.names,
        fused.ports,
        fused.machine,
        walk.drive.prior.digest,
    )
    digest = hashlib.blake2b(repr((version("shieldcast"), stated)).encode(), digest_size=8)
    read = np.column_stack((readings.row, readings.projected, readings.variance, readings.age))
    rows = np.arange(walk.last + 1)
    ends = np.searchsorted(readings.known, np.append(-1, rows), side="right")
    taken = np.searchsorted(readings.arrivals, rows, side="right")
    logged = fused.table["logged"].to_numpy()
    knew = np.empty(len(rows), dtype=np.uint64)
    for row in rows:
        ahead = fused.expected(row + np.arange(rule.horizon + 1), int(row))
        for part in (ahead, read[ends[row] : ends[row + 1]], taken[row], logged[row]):
            digest.update(part.tobytes())
        knew[row] = int.from_bytes(digest.digest())
    return knew
