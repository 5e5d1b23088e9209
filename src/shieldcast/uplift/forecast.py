"""The uplift expected of the ring being built, and of those after it."""

from dataclasses import asdict, dataclass, field
from typing import Literal, Self

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Array, Indices
from shieldcast.channels import GROUND, label
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase, clauses, listed, sentences, together
from shieldcast.readers.mapping import option
from shieldcast.scoring.metrics import Score, Significance, Trust, block_bootstrap, score
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.tunnel.records import labelled
from shieldcast.uplift.features import FACE, Columns
from shieldcast.uplift.readings import AVERAGES, NAIVE_READINGS, Known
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

WARM_UP = 0.25
"""Unless rings are chosen, this share of the readings goes by before scoring starts."""

LEANING_BELOW = 0.7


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
        if (
            step := trend_start(forecast, width, level := known.recent(TREND_READINGS))
        ) is not None:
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


def trend_start(forecast: Array, half_width: Array, level: float) -> int | None:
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


@dataclass(frozen=True)
class UpliftBacktest:
    model: str
    simulated: bool
    interval: float
    rings: tuple[int, int]
    overall: Score
    """Of each ring's forecast as it was built. The naive one is the mean of the last 5 readings."""
    significance: Significance
    averages: dict[int, float]
    """The MAE of the mean of each number of latest readings."""
    by_rings_ahead: list[Score]
    """From 0, which is `overall`."""
    predictions: pl.DataFrame = field(repr=False)
    """`ring, forecast, lower, upper, actual, naive`."""

    @classmethod
    def of(cls, walk: WalkForward, from_ring: int | None = None) -> Self:
        record, first = walk.record, walk.fused.first_ring
        rows = np.flatnonzero(np.isfinite(record.forecast[:, 0]))
        read = rows[np.isfinite(walk.actual[rows])]
        if from_ring is not None:
            rows, read = rows[rows >= from_ring - first], read[read >= from_ring - first]
        elif len(read):
            read = read[int(WARM_UP * len(read)) :]
            rows = rows[rows >= read[0]]
        if not len(read):
            raise NotEnoughDataError(
                f"{walk.tunnel.name} has no ring {'' if from_ring is None else 'in that span '}"
                "was built after the first stable reading and has one of its own, so there is "
                "nothing to score. Import more surveys, or choose other rings."
            )
        actual = walk.actual[read]
        averages = np.abs(record.averages[read] - actual[:, None])
        scores = [_score(walk, read, step) for step in range(walk.rule.horizon + 1)]
        forecast, width = record.forecast[rows, 0], record.half_width[rows, 0]
        predictions = {
            "ring": first + rows,
            "forecast": forecast,
            "lower": forecast - width,
            "upper": forecast + width,
            "actual": walk.actual[rows],
            "naive": record.averages[rows, 0],
        }
        return cls(
            model=walk.rule.model,
            simulated=walk.tunnel.simulated,
            interval=walk.rule.interval,
            rings=(first + int(rows[0]), first + int(rows[-1])),
            overall=scores[0],
            significance=block_bootstrap(
                np.abs(record.forecast[read, 0] - actual), averages[:, 0], AVERAGES[0]
            ),
            averages=dict(zip(AVERAGES, averages.mean(axis=0).tolist(), strict=True)),
            by_rings_ahead=scores,
            predictions=labelled(
                pl.DataFrame(predictions, nan_to_null=True), walk.tunnel.simulated
            ),
        )


def _score(walk: WalkForward, read: Indices, step: int) -> Score:
    record, read = walk.record, read[read >= step]
    parts = (
        walk.actual[read],
        record.forecast[read - step, step],
        record.averages[read - step, 0],
        record.half_width[read - step, step],
    )
    return score(*(part[:, None, None] for part in parts))


def trust(backtest: UpliftBacktest) -> Trust:
    """It is proven only if it beats site practice beyond luck, and every longer mean as well."""
    found = backtest.overall
    readings, best = min(backtest.averages.items(), key=lambda pair: pair[1])
    naive = Phrase("{mae:.1f} mm for the mean of the last 5 readings", mae=found.naive.mae)
    longer = Phrase("{mae:.1f} mm for the last {readings}", mae=best, readings=readings)
    sentence = Phrase(
        "Over {rings}, its mean error is {mae:.1f} mm, against {averages}. "
        "Its {interval} bands held {coverage}.",
        rings=say.count(found.count, "surveyed ring"),
        mae=found.mae,
        averages=naive if readings == NAIVE_READINGS else together([naive, longer]),
        interval=say.percent(backtest.interval),
        coverage=say.percent(found.coverage),
    )
    if not found.mae < best:
        return Trust(
            "no better", sentences(sentence, Phrase("A moving average would have done as well."))
        )
    if not backtest.significance.significant:
        return Trust("unproven", sentences(sentence, Phrase("That gain could be luck.")))
    return Trust("better", sentence)


def remarks(outlook: UpliftOutlook) -> list[str]:
    """Return a change of trend, and a fall back to moving averages, where there is one."""
    said: list[str] = []
    if trend := outlook.trend:
        figures = {"ring": trend.from_ring, "by": abs(trend.change), "readings": TREND_READINGS}
        said.append(
            Phrase(
                "Uplift is rising: from ring {ring} it should be about {by:.0f} mm above the last "
                "{readings} stable readings.",
                **figures,
            )
            if trend.direction == "rising"
            else Phrase(
                "Uplift is falling: from ring {ring} it should be about {by:.0f} mm below the last "
                "{readings} stable readings.",
                **figures,
            )
        )
    if outlook.reliance < LEANING_BELOW:
        said.append(
            Phrase(
                "Moving averages have done better lately, so {share} of this forecast rests on "
                "them.",
                share=say.percent(1 - outlook.reliance),
            )
        )
    return said
