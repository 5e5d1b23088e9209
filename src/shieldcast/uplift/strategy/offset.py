"""Turns expected uplift into the height at which the shield should steer."""

import numpy as np

from shieldcast.drive.settings import Settings
from shieldcast.drive.store import Drive
from shieldcast.drive.uplift_settings import Uplift
from shieldcast.sensing.limits import TargetLine
from shieldcast.streaming import Array
from shieldcast.uplift.walk import Walk


def wanted(uplift: Array, rule: Uplift) -> Array:
    """Return the offset from the design axis that cancels an uplift, in mm, up positive."""
    return np.where(np.abs(uplift) > rule.deadband, np.clip(-uplift, -rule.cap, rule.cap), 0.0)


def ramped(start: float, offsets: Array, ramp: float) -> Array:
    """Follow one offset for each ring, by no more than `ramp` a ring. NaN holds the line."""
    line = np.empty(len(offsets))
    for at, offset in enumerate(offsets.tolist()):
        line[at] = start = start + (
            min(max(offset - start, -ramp), ramp) if offset == offset else 0
        )
    return line


def target_line(walk: Walk) -> Array:
    """Return the offset for each row's ring, as it stood when the ring before was built."""
    expected = np.append(np.nan, walk.record.forecast[:-1, 1])
    offsets = np.where(np.isnan(expected), np.nan, wanted(expected, walk.rule))
    return ramped(0.0, offsets, walk.rule.ramp)


def set_line(drive: Drive, ring: int | None) -> TargetLine | None:
    return None


def bounds(settings: Settings) -> tuple[float, float]:
    return settings.tolerance.plane("vertical").aims
