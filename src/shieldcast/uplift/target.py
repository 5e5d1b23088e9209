"""The target line: the height at which the shield should steer, so that rings end on the axis."""

import math

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.phrases import Phrase
from shieldcast.settings.schema import (
    TARGET_SHARE,
    DriveSettings,
    TargetRule,
    TargetRules,
    rules_until,
)
from shieldcast.tunnel.alignment import TargetLine
from shieldcast.uplift.walk_forward import WalkForward


def target_bounds(settings: DriveSettings, rule: TargetRule | None = None) -> tuple[float, float]:
    """Return the lowest and the highest that the target line may be, in mm above the axis."""
    low, high = settings.tolerance.plane("vertical").target_bounds
    rule = rule or TargetRule.of(settings)
    cap = np.inf if rule.cap is None or rule.height is not None else rule.cap
    return max(low, -cap), min(high, cap)


def held_back(settings: DriveSettings) -> str | None:
    """Say so if drive.toml asks for a target line further from the axis than is allowed."""
    (low, high), height, cap = (
        target_bounds(settings),
        settings.steering.target,
        settings.uplift.cap,
    )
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


def wanted_heights(uplift: Array, settings: DriveSettings, rule: TargetRule) -> Array:
    """Return the height that a rule asks for at each expected uplift. NaN holds the line."""
    if rule.height is not None or not rule.offsets:
        return np.full(len(uplift), np.clip(rule.height or 0.0, *target_bounds(settings, rule)))
    cancelling = np.clip(-uplift, *target_bounds(settings, rule))
    return np.where(np.abs(uplift) <= rule.deadband, 0.0, cancelling)


def ramped(start: float, offsets: Array, ramp: float) -> Array:
    """Follow one offset for each ring, by no more than `ramp` a ring. NaN holds the line."""
    line = np.empty(len(offsets))
    for at, offset in enumerate(offsets.tolist()):
        start += 0.0 if math.isnan(offset) else min(max(offset - start, -ramp), ramp)
        line[at] = start
    return line


def target_heights(
    recorded: TargetRules, settings: DriveSettings, rings: Indices, now: int, uplift: Array
) -> Array:
    """Return the target line over a run of rings, as it is known when ring `now` is built."""
    asked = np.zeros(len(rings))
    for since, rule in rules_until(recorded, settings, now):
        later = rings > (-np.inf if since is None else since)
        asked[later] = wanted_heights(uplift[later], settings, rule)
    return ramped(0.0, asked, settings.uplift.ramp)


def target_line(walk: WalkForward, coming: Array | None = None) -> Array:
    """Return the target line for each row's ring, and for the rings with the `coming` uplifts.

    A past ring's is as it stood when the ring before was built.
    """
    past = np.append(np.nan, walk.record.forecast[:-1, 1])
    uplift = past if coming is None else np.append(past, coming)
    rings = walk.fused.first_ring + np.arange(len(uplift))
    return target_heights(walk.target_rules, walk.settings, rings, int(rings[walk.last]), uplift)


def set_line(settings: DriveSettings, recorded: TargetRules, ring: int | None) -> TargetLine | None:
    """Return the target line where no uplift is forecast, unless it is the design axis."""
    if ring is None:
        line = wanted_heights(np.zeros(1), settings, TargetRule.of(settings))
    else:
        # This many rings take the line across the whole of its range.
        reach = int(np.ptp(target_bounds(settings)) / settings.uplift.ramp) + 1
        rings = np.arange(ring - 2 * reach, ring + reach + 1)
        line = target_heights(recorded, settings, rings, ring, np.zeros(len(rings)))[2 * reach :]
    is_set = settings.steering.target is not None
    return TargetLine(tuple(line.tolist()), ring) if is_set or line.any() else None
