"""The target line: the height at which the shield should steer, so that rings end on the axis."""

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.phrases import Phrase
from shieldcast.sensing.limits import TARGET_SHARE, TargetLine
from shieldcast.settings.schema import Aim, Aims, DriveSettings, aims_until
from shieldcast.uplift.walk_forward import WalkForward


def bounds(settings: DriveSettings, aim: Aim | None = None) -> tuple[float, float]:
    """Return the lowest and the highest that the target line may be, in mm above the axis."""
    low, high = settings.tolerance.plane("vertical").aims
    aim = aim or Aim.of(settings)
    cap = np.inf if aim.cap is None or aim.height is not None else aim.cap
    return max(low, -cap), min(high, cap)


def held_back(settings: DriveSettings) -> str | None:
    """Say so if drive.toml asks for a target line further from the axis than is allowed."""
    (low, high), height, cap = bounds(settings), settings.steering.target, settings.uplift.cap
    if height is not None:
        key, asked, held = "steering.target", height, min(max(height, low), high)
    else:
        key, asked, held = "uplift.cap", -low if cap is None else cap, -low
    if asked == held:
        return None
    return Phrase(
        "{key} is {asked:g} mm in drive.toml, and is held to {held:g} mm: the target line stays "
        "within {share:.0%} of the way to the limit.",
        key=key,
        asked=asked,
        held=held,
        share=TARGET_SHARE,
    )


def wanted(uplift: Array, settings: DriveSettings, aim: Aim) -> Array:
    """Return the height that an aim asks for at each expected uplift. NaN holds the line."""
    if aim.height is not None or not aim.offsets:
        return np.full(len(uplift), np.clip(aim.height or 0.0, *bounds(settings, aim)))
    cancelling = np.clip(-uplift, *bounds(settings, aim))
    return np.where(np.abs(uplift) <= aim.deadband, 0.0, cancelling)


def ramped(start: float, offsets: Array, ramp: float) -> Array:
    """Follow one offset for each ring, by no more than `ramp` a ring. NaN holds the line."""
    line = np.empty(len(offsets))
    for at, offset in enumerate(offsets.tolist()):
        line[at] = start = start + (
            min(max(offset - start, -ramp), ramp) if offset == offset else 0
        )
    return line


def heights(
    recorded: Aims, settings: DriveSettings, rings: Indices, now: int, uplift: Array
) -> Array:
    """Return the target line over a run of rings, as it is known when ring `now` is built."""
    asked = np.zeros(len(rings))
    for since, aim in aims_until(recorded, settings, now):
        later = rings > (-np.inf if since is None else since)
        asked[later] = wanted(uplift[later], settings, aim)
    return ramped(0.0, asked, settings.uplift.ramp)


def target_line(walk: WalkForward, coming: Array | None = None) -> Array:
    """Return the target line for each row's ring, and for the rings with the `coming` uplifts.

    A past ring's is as it stood when the ring before was built.
    """
    past = np.append(np.nan, walk.record.forecast[:-1, 1])
    uplift = past if coming is None else np.append(past, coming)
    rings = walk.fused.first_ring + np.arange(len(uplift))
    return heights(walk.aims, walk.settings, rings, int(rings[walk.last]), uplift)


def set_line(settings: DriveSettings, recorded: Aims, ring: int | None) -> TargetLine | None:
    """Return the target line where no uplift is forecast, unless it is the design axis."""
    if ring is None:
        line = wanted(np.zeros(1), settings, Aim.of(settings))
    else:
        # This many rings take the line across the whole of its range.
        reach = int(np.ptp(bounds(settings)) / settings.uplift.ramp) + 1
        rings = np.arange(ring - 2 * reach, ring + reach + 1)
        line = heights(recorded, settings, rings, ring, np.zeros(len(rings)))[2 * reach :]
    is_set = settings.steering.target is not None
    return TargetLine(tuple(line.tolist()), ring) if is_set or line.any() else None
