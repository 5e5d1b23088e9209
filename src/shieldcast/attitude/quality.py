"""What a log held, what was wrong with it, and what it cannot be used for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.steps import Steps
from shieldcast.channels import ATTITUDE, DEVIATIONS, label, numbered
from shieldcast.phrases import Phrase, listed
from shieldcast.sensing.faults import Fault
from shieldcast.sensing.layout import RING, TIME

STANDSTILL_HOURS = 8.0


@dataclass(frozen=True)
class Quality:
    rows: int
    steps: int
    step_seconds: float | None
    """The median time between steps."""
    standstills: int | None
    """Gaps of over `STANDSTILL_HOURS` between steps. None without times."""
    missing_rings: int
    faults: dict[str, dict[str, int]]
    """Readings flagged, by channel and kind of fault."""
    limits: list[str]
    """What this log does not allow."""

    @classmethod
    def of(cls, steps: Steps, layout: StepLayout, log: pl.DataFrame) -> Self:
        rings = set(log["ring"].drop_nulls().unique()) if "ring" in log.columns else set()
        faults = steps.fault[steps.logged]
        waits = np.diff(steps.rows[steps.logged, TIME])
        waits = waits[~np.isnan(waits)]
        kinds = [kind for kind in Fault if kind and (kind <= Fault.MISSING or kind in faults)]
        return cls(
            rows=log.height,
            steps=len(faults),
            step_seconds=float(np.median(waits)) if len(waits) else None,
            standstills=int((waits > STANDSTILL_HOURS * 3600).sum()) if len(waits) else None,
            missing_rings=max(rings) - min(rings) + 1 - len(rings) if rings else 0,
            faults={
                name: {kind.key: int((column == kind).sum()) for kind in kinds}
                for name, column in zip(layout.channels, faults.T, strict=True)
            },
            limits=list(_limits(steps, layout)),
        )


def _limits(steps: Steps, layout: StepLayout) -> Iterator[str]:
    no_time, no_ring = (np.isnan(steps.rows[:, column]).all() for column in (TIME, RING))
    absent = [name for name in ATTITUDE if name not in layout.channels]
    if not set(layout.channels) & set(DEVIATIONS):
        yield Phrase(
            "There are no deviations, so there is no position forecast, bullseye or warning of "
            "leaving the line. These need head_horizontal and head_vertical, or the tail's."
        )
        absent = [name for name in absent if name not in DEVIATIONS]
    if absent:
        yield Phrase(
            "Not in the log, so not forecast: {channels}.", channels=listed(map(label, absent))
        )
    if len(numbered("jack_pressure", layout.columns)) < 3:
        yield Phrase("Without three or more jack pressures, forecasts cannot see the steering.")
    if layout.cadence == "ring":
        yield Phrase("There is one row per ring, so nothing is known of movement within a ring.")
    elif layout.cadence == "reading":
        yield Phrase(
            "Readings are sparse, so a step is the next reading, however far ahead that is."
        )
    if layout.cadence != "ring" and not layout.find(["advance_speed", "chainage", "jack_stroke_1"]):
        yield Phrase(
            "With no speed, chainage or stroke, stoppages are not seen: every row is a step."
        )
    if no_ring:
        yield Phrase("There are no ring numbers, so results cannot be chosen or shown by ring.")
    if no_time:
        yield Phrase(
            "There are no times, so the age of the last reading and any standstills are unknown."
        )
