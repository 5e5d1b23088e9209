"""The uplift expected of the ring being built, and of those after it."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.channels import GROUND, label
from shieldcast.phrases import Phrase, clauses, listed, sentences
from shieldcast.readers.mapping import option
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.uplift.features import FACE, Columns
from shieldcast.uplift.models import NAIVE_READINGS
from shieldcast.uplift.readings import Known
from shieldcast.uplift.walk_forward import WalkForward

OVERDUE_RINGS = 20
"""A survey is old once its latest reading lies this many rings beyond `uplift.stable_rings`."""

# The one public drive with surveys sinks now and then. Its lowest medians are -11 mm over 10
# readings and -1 mm over 100, and its highest log-likelihood ratio is about 14.
SINKING = ((10, -15.0), (100, -2.5))
"""Rings read as sinking if the median of so many stable readings is below so many mm."""
REVERSED = 20.0
"""The log-likelihood ratio at which a run of readings is taken to have changed sign."""

NOISE = 5.0
"""mm. Two surveys can differ by this much, so a few readings within it show no sign."""
FEW = 10
MOST_FROM_ONE = 12.0
"""Of the ratio, so that one mistyped reading does not stop the advice."""
BASELINE, RECENT, SEARCHED = 40, 30, 100
"""Readings: those that a run is compared with, that it must reach into, and that it may span."""

TREND_READINGS = 10
LEAST_TREND = 5.0
"""mm. A smaller change is within what two surveys can differ by."""

STANDS_OUT = 0.6
"""Of a 90% band's half-width: about one standard error."""

TREND_RINGS = 3


@dataclass(frozen=True)
class SurveyDoubts:
    """Each is the cause and its remedy in sentences, or None where there is no such doubt."""

    sign: str | None
    age: str | None

    @classmethod
    def of(cls, walk: WalkForward) -> Self:
        known, age = walk.now.known, None
        back = known.origin - int(known.row[-1])
        if back > walk.rule.stable_rings + OVERDUE_RINGS:
            age = Phrase(
                "The latest reading is {age} rings back. Import the newer surveys.", age=back
            )
        doubted = not walk.settings.survey.rings_sink and reads_as_sinking(known)
        return cls(_on_sign(known, walk.tunnel) if doubted else None, age)

    @property
    def said(self) -> list[str]:
        return [doubt for doubt in (self.sign, self.age) if doubt]


def reads_as_sinking(known: Known) -> bool:
    """Tell whether the readings are what a survey that counts down as positive would give."""
    stable = known.stable.uplift
    clear = -NOISE if len(stable) < FEW else 0.0
    spans = (*SINKING, (len(stable), SINKING[-1][1]))
    if any(np.median(stable[-count:]) < min(level, clear) for count, level in spans):
        return True
    return reversal(known.uplift, known.variance) >= REVERSED


def reversal(uplift: Array, variance: Array) -> float:
    """Return the CUSUM statistic for a recent change from the usual uplift to its negative.

    That is the largest log-likelihood ratio of any run of readings, each against the median and
    spread of those before the run. `variance` is that of an early reading's projection, in mm².
    """
    largest, count = 0.0, len(uplift)
    for start in range(max(count - SEARCHED, 3), count):
        before = uplift[max(start - BASELINE, 0) : start]
        if uplift[start] < 0 < (usual := float(np.median(before))):
            spread = max(1.4826 * float(np.median(np.abs(before - usual))), 0.3 * usual, 3.0)
            ratio = -2 * usual * uplift[start:].clip(-usual, usual) / (spread**2 + variance[start:])
            total = np.cumsum(ratio.clip(-MOST_FROM_ONE, MOST_FROM_ONE))
            largest = max(largest, float(total[-RECENT:].max()))
    return largest


def _on_sign(known: Known, tunnel: JudgedTunnel) -> str:
    """Name the readings in doubt. A `--map` option flips every sheet, so it fits only all."""
    total = np.append(0.0, np.cumsum(known.uplift))
    end = int(np.argmax(np.maximum.accumulate(total) - total))
    start = int(np.argmax(total[: end + 1]))
    others = np.delete(known.uplift, slice(start, end))
    truly = Phrase("If the rings truly sink, set rings_sink = true under [survey] in drive.toml.")
    if start < end and len(others) >= 3 and np.median(others) > NOISE / 2:
        first, last = (known.fused.first_ring + int(known.row[at]) for at in (start, end - 1))
        fallen = tunnel.survey.filter(pl.col("uplift") < 0, pl.col("ring") >= first)
        some = Phrase(
            "Rings {first} to {last} read as sinking, although the others rose. Their sheet may "
            "count down as positive: see {source}. If so, correct its signs and import it again.",
            first=first,
            last=last,
            source=fallen.sort("ring", maintain_order=True)["source"][0],
        )
        return sentences(some, truly)
    whole = Phrase("The rings read as sinking. Check that the survey counts up as positive.")
    return sentences(whole, _flip(tunnel), truly)


def _flip(tunnel: JudgedTunnel) -> str:
    """Return how to reverse the whole survey's sign, and keep its unit."""
    options = {
        option(header, f"{'-' * (column.sign > 0)}uplift{f':{column.unit}' if column.unit else ''}")
        for each in tunnel.mapped
        for header, column in each.columns.items()
        if column.channel == "uplift"
    }
    if not options:
        return Phrase("If it does not, correct the elevations and import them again.")
    return Phrase(
        "If it does not, run `shieldcast import {folder} {options}`.",
        folder=tunnel.source,
        options=" ".join(sorted(options)),
    )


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
            simulated=walk.tunnel.simulated,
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
