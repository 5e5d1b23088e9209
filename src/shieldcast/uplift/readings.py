"""The survey as a model may see it: when each reading became known, and which are stable.

An early reading is projected to its stable value. A survey whose sign looks reversed, or that has
fallen behind the shield, is doubted.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Indices, Mask
from shieldcast.phrases import Phrase, sentences
from shieldcast.priors import PriorPart
from shieldcast.readers.mapping import option
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.settings.schema import UpliftSettings
from shieldcast.uplift.features import (
    AGES,
    CANDIDATES,
    FEATURES,
    LONGEST_CYCLE,
    RECENT,
    Columns,
    Fused,
)

AVERAGES = (5, 20, 100)
"""The simple rivals are the means of this many latest stable readings."""
NAIVE_READINGS = AVERAGES[0]
RECENT_COLUMNS = tuple(f"recent_uplift_{count}" for count in AVERAGES)

REREAD = 1.5
"""A survey with fewer readings than this to a ring reads each once, and holds stable values."""
USUAL_AGE_READINGS = 20
IN_THE_TAIL = 2
"""A ring is clear of the tail once this many more have been driven."""

RISE_READINGS = 120
"""The rise curve is fitted to this many early readings of rings that have since become stable."""
BANDWIDTH = 0.25
"""This is the Gaussian kernel's width over age, in the logarithm of hours and of rings."""
LEAST_SHARE = 0.05
PRIOR_SHARE_STD = 0.25
"""The share risen has this standard deviation before the drive has shown anything."""

OVERDUE_RINGS = 20
"""A survey is old once its latest reading lies this many rings beyond `uplift.stable_rings`."""

# The one public drive with surveys sinks now and then. Its lowest medians are -11 mm over 10
# readings and -1 mm over 100, and its highest log-likelihood ratio is about 14.
SINKING = ((10, -15.0), (100, -2.5))
"""Rings read as sinking if the median of so many stable readings is below so many mm."""
REVERSED = 20.0
"""At this log-likelihood ratio, a run of readings is taken to have changed sign."""
MOST_FROM_ONE = 12.0
"""One reading adds at most this much to the ratio, so that a slip does not stop the advice."""
BASELINE, LATEST, SEARCHED = 40, 30, 100
"""A run is compared with 40 readings before it, ends in the last 30, and spans at most 100."""
NOISE, FEW = 5.0, 10
"""Two surveys can differ by this many mm, so a few readings within that show no sign."""


@dataclass(frozen=True)
class Known:
    """What is known when the ring in row `origin` is built: each ring's best reading, in order."""

    fused: Fused
    origin: int
    row: Indices
    uplift: Array
    """This is the stable value in mm, as read or as projected."""
    variance: Array
    """A projection has this variance in mm², and a stable reading has zero."""
    age: Array
    """The shape is (readings, 2): hours since grouting, and rings advanced."""
    prior: PriorPart

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: slice | Mask | Indices) -> Self:
        parts = ("row", "uplift", "variance", "age")
        return replace(self, **{part: getattr(self, part)[chosen] for part in parts})

    @cached_property
    def stable(self) -> Self:
        return self[self.variance == 0]

    def recent(self, count: int) -> float:
        """Return the mean of the last stable readings, in mm."""
        return float(self.stable.uplift[-count:].mean())

    @property
    def averages(self) -> Array:
        """These are the simple rivals' forecasts in mm, one for each of `AVERAGES`."""
        return np.array([self.recent(count) for count in AVERAGES])

    def features(
        self, rows: Indices, smoothed: bool, plan: Columns | None = None
    ) -> dict[str, Array]:
        """Return some rings' features. One with no stable reading yet takes the usual age."""
        stable = self.stable
        at = np.minimum(np.searchsorted(stable.row, rows), len(stable) - 1)
        age = np.where((stable.row[at] == rows)[:, None], stable.age[at], self.usual_age)
        found = self.fused.features(rows, self.origin, smoothed, plan)
        return found | dict(zip(AGES, age.T, strict=True))

    @cached_property
    def usual_age(self) -> Array:
        """This is the median age at which the latest stable readings were taken."""
        ages = np.sort(self.stable.age[-USUAL_AGE_READINGS:], axis=0)
        middle: Array = ages[np.isfinite(ages).sum(axis=0) // 2, [0, 1]]
        return middle


class Readings:
    """A drive's readings, in the order in which they became known."""

    def __init__(
        self, survey: pl.DataFrame, fused: Fused, rule: UpliftSettings, prior: PriorPart
    ) -> None:
        self.survey, self.fused, self.prior = survey, fused, prior
        table = _timed(survey, fused, rule)
        self.arrivals = table["known"].to_numpy()
        self.rings_read = table["row"].is_first_distinct().cum_sum().to_numpy()
        mature = pl.col("maturity") >= 1
        table = table.filter((mature.cum_sum() - mature).over("row") == 0)
        self.table = table = table.with_columns(
            stable=pl.col("uplift").filter(mature).first().over("row"),
            stable_from=pl.col("known").filter(mature).first().over("row").fill_null(2**62),
        )
        self.row, self.known = table["row"].to_numpy(), table["known"].to_numpy()
        self.uplift, self.age = table["uplift"].to_numpy(), table.select(*AGES).to_numpy(order="c")
        self.projected, self.variance = self.uplift.copy(), np.zeros(table.height)
        early = table.with_row_index().filter(~mature)
        at = early["index"].to_numpy()
        self.projected[at], self.variance[at] = _project(early, rule.stable_hours)

    def as_of(self, origin: int, *, all_taken: bool = False) -> Known:
        """Return what was known when a row's ring was built or, with `all_taken`, is known now."""
        by = np.inf if all_taken else origin
        count = int(np.searchsorted(self.known, by, side="right"))
        latest = np.full(self.fused.table.height, -1)
        np.maximum.at(latest, self.row[:count], np.arange(count))
        best = latest[latest >= 0]
        taken = int(np.searchsorted(self.arrivals, by, side="right"))
        once = taken and taken < REREAD * self.rings_read[taken - 1]
        uplift = (self.uplift if once else self.projected)[best]
        variance = np.zeros(len(best)) if once else self.variance[best]
        row, age = self.row[best], self.age[best]
        return Known(self.fused, origin, row, uplift, variance, age, self.prior)

    @cached_property
    def final(self) -> Known:
        """These are the stable readings as they are known in the end."""
        return self.as_of(int(self.fused.logged[-1]), all_taken=True).stable

    @cached_property
    def as_built(self) -> dict[str, Array]:
        """Each row has the moving averages and the usual age from when its ring was built."""
        names = (*RECENT_COLUMNS, *AGES)
        table = np.full((self.fused.table.height, len(names)), np.nan)
        for row in range(self.fused.logged[-1] + 1):
            if len((known := self.as_of(row)).stable):
                table[row] = *known.averages, *known.usual_age
        return dict(zip(names, table.T, strict=True))


def ring_table(tunnel: JudgedTunnel) -> pl.DataFrame:
    """Return each logged ring's features and stable reading, with null for what the drive lacks.

    Nothing is filled in, but for the age of a ring with no stable reading, which is the one
    expected when it was built.
    """
    fused = Fused.of(tunnel)
    readings = Readings(tunnel.survey, fused, tunnel.settings.uplift, {})
    stable, blank = readings.final, np.full(fused.table.height, np.nan)
    found = fused.measured(raw=True) | readings.as_built | {"uplift": blank}
    for name, read in zip((*AGES, "uplift"), (*stable.age.T, stable.uplift), strict=True):
        found[name] = found[name].copy()
        found[name][stable.row] = read
    names = dict.fromkeys((*CANDIDATES, *(name for name in FEATURES if name != RECENT), *found))
    figures = pl.DataFrame({name: found.get(name, blank) for name in names}, nan_to_null=True)
    return fused.table.select("ring", "time", "chainage").hstack(figures)[fused.logged]


def _timed(survey: pl.DataFrame, fused: Fused, rule: UpliftSettings) -> pl.DataFrame:
    """Give each reading its ring's row, its age, and the row from whose building it is known.

    Its `maturity` is its age as a share of the age at which a reading is stable.
    """
    rings = fused.table[fused.logged].drop_nulls("ended")
    survey = survey.with_columns(row=pl.col("ring") - fused.first_ring).filter(
        pl.col("row").is_between(0, int(fused.logged[-1]))
    )
    row, time = pl.col("row"), pl.col("time")
    stated = pl.col("shield_ring") - fused.first_ring
    by_time = hours = afloat = pl.lit(None, pl.Int64)
    if rings.height:
        # A stray row under an old ring's number must not make readings known early.
        ends = rings["ended"].cum_min(reverse=True)
        rows = (rings["ring"] - fused.first_ring).append(pl.Series([fused.logged[-1] + 1]))
        times = survey["time"].cast(ends.dtype)
        by_time = pl.when(time.is_not_null()).then(rows.gather(ends.search_sorted(times)))
        hours, afloat = _hours(fused, survey["row"], pl.lit(times))
    survey = survey.with_columns(
        shield=pl.max_horizontal(stated, by_time), hours=hours, afloat=afloat
    )
    # With nothing else to go by, the shield had at least built the furthest ring read so far.
    survey = survey.sort("time", maintain_order=True).with_columns(least=row.cum_max())
    least = pl.when(time.is_not_null()).then(pl.col("least").max().over("time") + 1)
    waited = row + rule.stable_rings
    advanced = pl.coalesce("shield", least, waited) - row
    return survey.select(
        "row",
        "uplift",
        "partial",
        known=pl.max_horizontal(pl.coalesce("shield", pl.max_horizontal(least, waited)), row + 1),
        hours_since_grouting=pl.col("hours").cast(pl.Float64),
        afloat=pl.col("afloat").cast(pl.Float64),
        rings_advanced=advanced.cast(pl.Float64),
        maturity=pl.coalesce(pl.col("hours") / rule.stable_hours, advanced / rule.stable_rings),
    ).sort("known", maintain_order=True)


def _hours(fused: Fused, rows: pl.Series, read: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Return the hours to each reading from its ring's grouting, and from its clearing the tail.

    Grouting ends with the ring's last advance. But a ring that a standstill catches inside the tail
    has no grout round it yet, so its clock starts again when the shield has moved on.
    """
    times = [pl.lit(fused.table["time"].gather(rows + step)) for step in range(IN_THE_TAIL + 1)]
    logged = read <= fused.table["ended"].max()
    grouted = times[0]
    for before, after in pairwise(times):
        # A ring that the log lacks is no standstill, unless the log ends there.
        moved_on = pl.when(before < fused.table["time"].max()).then(after).otherwise(read)
        moved_on = pl.when(moved_on > read).then(read).otherwise(moved_on)
        stood = logged & (moved_on - before > timedelta(hours=LONGEST_CYCLE))
        grouted = pl.when(stood).then(moved_on).otherwise(grouted)
    cleared = pl.when(logged).then(moved_on).fill_null(grouted)
    return (read - grouted).dt.total_seconds() / 3600, (read - cleared).dt.total_seconds() / 3600


def _project(early: pl.DataFrame, stable_hours: float) -> tuple[Array, Array]:
    """Return each early reading's stable value in mm, and the variance of that in mm².

    The share risen at its age comes from a kernel regression on the early readings of those rings
    whose stable values were known by then.
    """
    early = early.with_columns(
        maturity=((pl.col("afloat") + 1) / stable_hours).fill_null(pl.col("maturity"))
    )
    uplift, stable, maturity, known, stable_from = (
        early[name].to_numpy() for name in ("uplift", "stable", "maturity", "known", "stable_from")
    )
    order = np.argsort(stable_from, kind="stable")
    age = early.select("afloat", "rings_advanced").to_numpy()
    place = np.nan_to_num(np.log1p(np.maximum(age, 0))) / BANDWIDTH
    # Grout stiffens at a steady rate, which leaves 5% of the rise at the stable age.
    usual = np.maximum(-np.expm1(-3 * maturity), LEAST_SHARE)
    share, variance = usual.copy(), np.empty_like(usual)
    for row in np.unique(known):
        now = np.flatnonzero(known == row)
        past = order[: np.searchsorted(stable_from, row, "right", order)][-RISE_READINGS:]
        weight = np.exp(-0.5 * ((place[now, None] - place[past]) ** 2).sum(axis=-1))
        size = np.mean(np.append(stable[past], uplift[now] / usual[now]) ** 2) + 1.0
        # The usual curve gives the trend among similar ages, and counts as a fifth of a reading.
        expected = usual[past] * stable[past]
        prior = 0.2 * size * usual[now] ** 2
        factor = (weight @ (uplift[past] * expected) + prior) / (weight @ expected**2 + prior)
        share[now] = np.maximum(usual[now] * factor, LEAST_SHARE)
        misfit = (weight * (uplift[past] - factor[:, None] * expected) ** 2).sum(axis=1)
        variance[now] = (misfit + 0.5 * size * PRIOR_SHARE_STD**2) / (weight.sum(axis=1) + 0.5)
        # A great leap from a small share is likelier a mistaken age than a great rise.
        leap = uplift[now] / share[now] - (stable[past[-10:]].mean() if len(past) else 0.0)
        variance[now] += (0.5 * leap * share[now] * (1 - share[now])) ** 2
    return uplift / share, variance / share**2


@dataclass(frozen=True)
class SurveyDoubts:
    """Each doubt is its cause and its remedy in sentences, or None where there is no such doubt."""

    sign: str | None
    age: str | None

    @property
    def said(self) -> list[str]:
        return [doubt for doubt in (self.sign, self.age) if doubt]


def age_doubt(known: Known, rule: UpliftSettings) -> str | None:
    back = known.origin - int(known.row[-1])
    if back <= rule.stable_rings + OVERDUE_RINGS:
        return None
    return Phrase("The latest reading is {age} rings back. Import the newer surveys.", age=back)


def sign_doubt(known: Known, survey: pl.DataFrame, remedy: str) -> str | None:
    """Name the readings that seem to count down. The `remedy` reverses all, so it fits only all."""
    if not reads_as_sinking(known):
        return None
    total = np.append(0.0, np.cumsum(known.uplift))
    end = int(np.argmax(np.maximum.accumulate(total) - total))
    start = int(np.argmax(total[: end + 1]))
    others = np.delete(known.uplift, slice(start, end))
    truly = Phrase("If the rings truly sink, set rings_sink = true under [survey] in drive.toml.")
    if start < end and len(others) >= 3 and np.median(others) > NOISE / 2:
        first, last = (known.fused.first_ring + int(known.row[at]) for at in (start, end - 1))
        fallen = survey.filter(pl.col("uplift") < 0, pl.col("ring") >= first)
        some = Phrase(
            "Rings {first} to {last} read as sinking, although the others rose. Their sheet may "
            "count down as positive: see {source}. If so, correct its signs and import it again.",
            first=first,
            last=last,
            source=fallen.sort("ring", maintain_order=True)["source"][0],
        )
        return sentences(some, truly)
    whole = Phrase("The rings read as sinking. Check that the survey counts up as positive.")
    return sentences(whole, remedy, truly)


def sign_remedy(tunnel: JudgedTunnel) -> str:
    """Say how to reverse the whole survey's sign, and keep its unit."""
    options = {
        option(header, f"{'-' * (column.sign > 0)}uplift{f':{column.unit}' if column.unit else ''}")
        for each in tunnel.mapped
        for header, column in each.columns.items()
        if column.channel == "uplift"
    }
    if not options:
        return Phrase("If it does not, correct the elevations and import them again.")
    if not tunnel.source:
        return Phrase("If it does not, reverse the sign of its uplift column.")
    return Phrase(
        "If it does not, run `shieldcast import {folder} {options}`.",
        folder=tunnel.source,
        options=" ".join(sorted(options)),
    )


def reads_as_sinking(known: Known) -> bool:
    """Tell whether the readings are what a survey that counts down as positive would give."""
    stable = known.stable.uplift
    clear = -NOISE if len(stable) < FEW else 0.0
    spans = (*SINKING, (len(stable), SINKING[-1][1]))
    if any(np.median(stable[-count:]) < min(level, clear) for count, level in spans):
        return True
    return _reversal(known.uplift, known.variance) >= REVERSED


def _reversal(uplift: Array, variance: Array) -> float:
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
            largest = max(largest, float(total[-LATEST:].max()))
    return largest
