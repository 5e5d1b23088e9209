"""How well warnings foretold that a limit would be passed."""

import math
from dataclasses import dataclass

import numpy as np

from shieldcast.streaming import Mask


@dataclass(frozen=True)
class WarningScore:
    exits: int
    """Times that a series left tolerance, after a whole horizon inside it."""
    hits: int
    """Exits that had a warning within the horizon before them."""
    false_alarms: int
    """Unbroken runs of warning that no reading out of tolerance followed within the horizon."""
    mean_lead: float
    """Steps from a hit's first warning to its exit. At most the horizon."""


def score_warnings(warned: Mask, outside: Mask, horizon: int) -> WarningScore:
    """Score `warned`, (origins, series), against `outside`, which may run on past the origins."""
    exits, false_alarms = 0, 0
    leads: list[int] = []
    for warning, out in zip(warned.T, outside.T, strict=True):
        passed = np.flatnonzero(out)
        fresh = passed[np.diff(passed, prepend=-horizon - 1) > horizon]
        for step in fresh[(fresh > 0) & (fresh < len(warning) + horizon)]:
            exits += 1
            first = max(step - horizon, 0)
            if (before := warning[first:step]).any():
                leads.append(int(step - first - before.argmax()))
        edges = np.flatnonzero(np.diff(warning, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            settled = stop + horizon <= len(out)
            false_alarms += bool(settled and not out[start : stop + horizon].any())
    return WarningScore(
        exits, len(leads), false_alarms, sum(leads) / len(leads) if leads else math.nan
    )
