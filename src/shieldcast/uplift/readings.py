"""When each survey reading became known, and which of them are stable."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Indices, Mask
from shieldcast.priors import PriorPart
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

MEMORY = 120
"""Early readings of rings that have since become stable, from which the rise is learned."""

LIKENESS = 0.25
"""Two readings are of a like age within about this much, in the logarithm of hours and rings."""

LEAST_SHARE = 0.05
PRIOR_SCATTER = 0.25
"""Of the share risen, where the drive has shown nothing yet."""

REREAD = 1.5
"""A survey with fewer readings than this to a ring reads each once, and holds stable values."""

USUAL_AGE_OF = 20
IN_THE_TAIL = 2
"""A ring is clear of the tail once this many more have been driven."""
AVERAGES = (5, 20, 100)
NAIVE_READINGS = 5


def project(
    uplift: Array, age: Array, ripeness: Array, stable: Array, known: Indices, proved: Indices
) -> tuple[Array, Array]:
    """Return each early reading's stable value, and the variance of that, in mm².

    `age` is (readings, 2): hours clear of the tail and rings advanced, NaN where unknown.
    `ripeness` is the age as a share of the stable age, and `stable` the value that the ring went on
    to have. A reading is `known` from one row, and its ring's stable value is `proved` from
    another: each is projected from those proved by the time it is known.
    """
    order = np.argsort(proved, kind="stable")
    place = np.nan_to_num(np.log1p(np.maximum(age, 0))) / LIKENESS
    # Grout stiffens at a steady rate, which leaves 5% of the rise at the stable age.
    usual = np.maximum(-np.expm1(-3 * ripeness), LEAST_SHARE)
    share, variance = usual.copy(), np.empty_like(usual)
    for row in np.unique(known):
        now = np.flatnonzero(known == row)
        past = order[: np.searchsorted(proved, row, side="right", sorter=order)][-MEMORY:]
        weight = np.exp(-0.5 * ((place[now, None] - place[past]) ** 2).sum(axis=-1))
        size = np.mean(np.append(stable[past], uplift[now] / usual[now]) ** 2) + 1.0
        # The usual curve carries the trend among like ages, and counts as a fifth of a reading.
        expected = usual[past] * stable[past]
        prior = 0.2 * size * usual[now] ** 2
        factor = (weight @ (uplift[past] * expected) + prior) / (weight @ expected**2 + prior)
        share[now] = np.maximum(usual[now] * factor, LEAST_SHARE)
        misfit = (weight * (uplift[past] - factor[:, None] * expected) ** 2).sum(axis=1)
        variance[now] = (misfit + 0.5 * size * PRIOR_SCATTER**2) / (weight.sum(axis=1) + 0.5)
        # A great leap from a small share is likelier a mistaken age than a great rise.
        surprise = uplift[now] / share[now] - (stable[past[-10:]].mean() if len(past) else 0.0)
        variance[now] += (0.5 * surprise * share[now] * (1 - share[now])) ** 2
    return uplift / share, variance / share**2


@dataclass(frozen=True)
class Known:
    """What is known when one ring is built: the best reading of each ring so far, in order."""

    fused: Fused
    origin: int
    row: Indices
    uplift: Array
    """The stable value, as read or as projected."""
    variance: Array
    """Of a projection, mm². Zero for a stable reading."""
    age: Array
    """(readings, 2): hours since grouting, and rings advanced."""
    lessons: PriorPart
    """From other drives."""

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: slice | Mask | Indices) -> Self:
        parts = ("row", "uplift", "variance", "age")
        return replace(self, **{part: getattr(self, part)[chosen] for part in parts})

    @cached_property
    def stable(self) -> Self:
        return self[self.variance == 0]

    def recent(self, count: int) -> float:
        """Return the mean of the last stable readings: the naive forecast."""
        return float(self.stable.uplift[-count:].mean())

    def features(self, rows: Indices, felt: bool, plan: Columns | None = None) -> dict[str, Array]:
        """A ring with no stable reading yet takes the age at which the latest ones were read."""
        stable = self.stable
        at = np.minimum(np.searchsorted(stable.row, rows), len(stable) - 1)
        age = np.where((stable.row[at] == rows)[:, None], stable.age[at], self.usual_age)
        found = self.fused.features(rows, self.origin, felt, plan)
        return found | dict(zip(AGES, age.T, strict=True))

    @cached_property
    def usual_age(self) -> Array:
        ages = np.sort(self.stable.age[-USUAL_AGE_OF:], axis=0)
        middle: Array = ages[np.isfinite(ages).sum(axis=0) // 2, [0, 1]]
        return middle


class Readings:
    """A drive's readings, in the order in which they became known."""

    def __init__(
        self, survey: pl.DataFrame, fused: Fused, rule: UpliftSettings, lessons: PriorPart
    ) -> None:
        self.fused, self.lessons = fused, lessons
        table = _timed(survey, fused, rule)
        self.arrivals = table["known"].to_numpy()
        self.rings_read = table["row"].is_first_distinct().cum_sum().to_numpy()
        ripe = pl.col("ripeness") >= 1
        self.table = table = table.filter((ripe.cum_sum() - ripe).over("row") == 0).with_columns(
            stable=pl.col("uplift").filter(ripe).first().over("row"),
            proved=pl.col("known").filter(ripe).first().over("row").fill_null(2**62),
        )
        self.row, self.known = table["row"].to_numpy(), table["known"].to_numpy()
        self.uplift, self.age = table["uplift"].to_numpy(), table.select(*AGES).to_numpy(order="c")
        self.projected, self.variance = self.uplift.copy(), np.zeros(table.height)
        early = table.with_row_index().filter(~ripe)
        at = early["index"].to_numpy()
        self.projected[at], self.variance[at] = project(
            self.uplift[at],
            early.select("afloat", "rings_advanced").to_numpy(),
            early.select(pl.coalesce((pl.col("afloat") + 1) / rule.stable_hours, "ripeness"))
            .to_series()
            .to_numpy(),
            early["stable"].to_numpy(),
            self.known[at],
            early["proved"].to_numpy(),
        )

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
        return Known(
            self.fused, origin, self.row[best], uplift, variance, self.age[best], self.lessons
        )


def _timed(survey: pl.DataFrame, fused: Fused, rule: UpliftSettings) -> pl.DataFrame:
    """Give each reading its ring's row, its age, and the row from whose building it is known."""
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
        ripeness=pl.coalesce(pl.col("hours") / rule.stable_hours, advanced / rule.stable_rings),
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


def ring_table(tunnel: JudgedTunnel) -> pl.DataFrame:
    """Return one row for each logged ring, with null for whatever the drive lacks.

    Nothing is filled in, but for the age of a ring with no stable reading, which is the one
    expected when it was built.
    """
    fused = Fused.of(tunnel)
    readings = Readings(tunnel.survey, fused, tunnel.settings.uplift, {})
    rows = fused.logged
    recent, age = np.full((len(rows), len(AVERAGES)), np.nan), np.full((len(rows), 2), np.nan)
    for at, row in enumerate(rows):
        if len((known := readings.as_of(int(row))).stable):
            recent[at], age[at] = [known.recent(count) for count in AVERAGES], known.usual_age
    stable = readings.as_of(int(rows[-1]), all_taken=True).stable
    stable = stable[np.isin(stable.row, rows)]
    uplift, read = np.full(len(rows), np.nan), np.searchsorted(rows, stable.row)
    uplift[read], age[read] = stable.uplift, stable.age

    found = {name: values[rows] for name, values in fused.measured(raw=True).items()}
    found |= dict(zip(AGES, age.T, strict=True))
    names = dict.fromkeys((*CANDIDATES, *(name for name in FEATURES if name != RECENT), *found))
    columns = {name: found.get(name, np.full(len(rows), np.nan)) for name in names}
    columns |= {f"recent_uplift_{n}": mean for n, mean in zip(AVERAGES, recent.T, strict=True)}
    figures = pl.DataFrame(columns | {"uplift": uplift}, nan_to_null=True)
    return fused.table[rows].select("ring", "time", "chainage").hstack(figures)
