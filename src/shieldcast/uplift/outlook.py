"""The uplift expected of the ring being built, and of those after it."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

import numpy as np
import polars as pl

from shieldcast.channels import GROUND, label
from shieldcast.phrases import Phrase, clauses, listed
from shieldcast.streaming import Array
from shieldcast.uplift.doubts import SurveyDoubts
from shieldcast.uplift.features import FACE, Columns
from shieldcast.uplift.models.published import NAIVE_READINGS
from shieldcast.uplift.walk import WalkForward

TREND_READINGS = 10
LEAST_TREND = 5.0
"""mm. A smaller change is within what two surveys can differ by."""

STANDS_OUT = 0.6
"""Of a 90% band's half-width: about one standard error."""

TREND_RINGS = 3


@dataclass(frozen=True)
class RingUplift:
    ring: int
    forecast: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Trend:
    direction: Literal["rising", "falling"]
    from_ring: int
    change: float
    """mm, from the latest stable readings."""


@dataclass(frozen=True)
class UpliftOutlook:
    model: str
    simulated: bool
    interval: float
    limit: float
    rings: list[RingUplift]
    """From the ring being built."""
    naive: float
    """The mean of the last 5 stable readings."""
    stable_readings: int
    early_readings: int
    """Rings that are still rising, whose readings were projected."""
    last_read: int
    """The latest ring with a reading."""
    trend: Trend | None
    reliance: float
    """The weight of the model itself. The rest is on moving averages."""
    notes: list[str]

    @classmethod
    def of(cls, walk: WalkForward, plan: Columns | None = None) -> Self:
        now, first = walk.now, walk.fused.first_ring
        known, forecast, width = now.known, now.forecast(plan), now.half_width
        rings = (first + now.rows).tolist()
        edges = (forecast, forecast - width, forecast + width)
        trend = None
        if (step := turning(forecast, width, level := known.recent(TREND_READINGS))) is not None:
            change = float(forecast[step : step + TREND_RINGS].mean() - level)
            trend = Trend("rising" if change > 0 else "falling", rings[step], change)
        return cls(
            model=walk.rule.model,
            simulated=walk.drive.simulated,
            interval=walk.rule.interval,
            limit=walk.rule.limit,
            rings=[
                RingUplift(*row) for row in zip(rings, *map(np.ndarray.tolist, edges), strict=True)
            ],
            naive=known.recent(NAIVE_READINGS),
            stable_readings=len(known.stable),
            early_readings=len(known) - len(known.stable),
            last_read=first + int(known.row[-1]),
            trend=trend,
            reliance=float(now.weights[: len(now.weights) - now.model.naive_members].sum()),
            notes=_notes(walk),
        )

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([asdict(ring) for ring in self.rings])


def turning(forecast: Array, half_width: Array, level: float) -> int | None:
    """Return the first step from which several rings running all stand out from `level`."""
    side = np.sign(forecast - level) * (
        np.abs(forecast - level) > np.maximum(STANDS_OUT * half_width, LEAST_TREND)
    )
    run = min(TREND_RINGS, len(side))
    steps = np.flatnonzero(np.abs(np.convolve(side, np.ones(run), "valid")) == run)
    return int(steps[0]) if len(steps) else None


def _notes(walk: WalkForward) -> list[str]:
    fused = walk.fused
    have, notes = set(fused.names), SurveyDoubts.of(walk).said
    if partial := int(walk.readings.table["partial"].sum()):
        notes.append(
            Phrase(
                "{count:,} readings are measured from a first reading well behind the tail, so "
                "they miss part of the rise, and so does the forecast.",
                count=partial,
            )
        )
    if have & set(FACE) and not fused.face_shift:
        notes.append(
            Phrase(
                "Face pressure, thrust and torque are not shifted from the face to the ring: set "
                "machine.face_to_tail and machine.ring_width in drive.toml."
            )
        )
    logged = fused.table[fused.logged]
    ports = (*fused.ports.volumes, *fused.ports.pressures)
    if idle := [name for name in ports if (logged[name] > 0).sum() < 0.8 * logged.height]:
        notes.append(
            Phrase(
                "Zero or blank in over a fifth of the rings: {channels}.",
                channels=listed(label(name).inflected(name) for name in idle),
            )
        )
    lacking = {
        Phrase("grout volumes by port"): not fused.ports.volumes,
        Phrase("grout pressures"): not fused.ports.pressures,
        label("grout_density"): "grout_density" not in have,
        Phrase("ground properties"): not have & set(GROUND),
        Phrase("head and tail heights, or pitch"): not have & {"slope_change", "pitch_change"},
    }
    if missing := [name for name, lacks in lacking.items() if lacks]:
        notes.append(
            Phrase(
                "The forecast does without {inputs}, which this drive lacks.",
                inputs=clauses(missing),
            )
        )
    return notes
