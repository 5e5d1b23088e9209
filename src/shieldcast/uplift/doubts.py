"""Whether the survey can be relied on at a ring: its sign, and its age."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from shieldcast.drive.store import Drive
from shieldcast.phrases import Phrase, sentences
from shieldcast.readers.mapping import option
from shieldcast.streaming import Array
from shieldcast.uplift.readings import Known
from shieldcast.uplift.walk import WalkForward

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
        return cls(_on_sign(known, walk.drive) if doubted else None, age)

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


def _on_sign(known: Known, drive: Drive) -> str:
    """Name the readings in doubt. A `--map` option flips every sheet, so it fits only all."""
    total = np.append(0.0, np.cumsum(known.uplift))
    end = int(np.argmax(np.maximum.accumulate(total) - total))
    start = int(np.argmax(total[: end + 1]))
    others = np.delete(known.uplift, slice(start, end))
    truly = Phrase("If the rings truly sink, set rings_sink = true under [survey] in drive.toml.")
    if start < end and len(others) >= 3 and np.median(others) > NOISE / 2:
        first, last = (known.fused.first_ring + int(known.row[at]) for at in (start, end - 1))
        fallen = drive.survey.filter(pl.col("uplift") < 0, pl.col("ring") >= first)
        some = Phrase(
            "Rings {first} to {last} read as sinking, although the others rose. Their sheet may "
            "count down as positive: see {source}. If so, correct its signs and import it again.",
            first=first,
            last=last,
            source=fallen.sort("ring", maintain_order=True)["source"][0],
        )
        return sentences(some, truly)
    whole = Phrase("The rings read as sinking. Check that the survey counts up as positive.")
    return sentences(whole, _flip(drive), truly)


def _flip(drive: Drive) -> str:
    """Return how to reverse the whole survey's sign, and keep its unit."""
    options = {
        option(header, f"{'-' * (column.sign > 0)}uplift{f':{column.unit}' if column.unit else ''}")
        for each in drive.mapped
        for header, column in each.columns.items()
        if column.channel == "uplift"
    }
    if not options:
        return Phrase("If it does not, correct the elevations and import them again.")
    return Phrase(
        "If it does not, run `shieldcast import {folder} {options}`.",
        folder=drive.folder,
        options=" ".join(sorted(options)),
    )
