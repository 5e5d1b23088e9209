"""Finds the survey sheets, revisions and readings that do not fit those before them.

That never changes as the log grows, so another tunnel's sheet stays out of use when the log comes
to its rings or dates.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Protocol, Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Mask
from shieldcast.readers.mapping import Mapped
from shieldcast.settings.schema import SurveySettings

AHEAD_RINGS = 20
"""A sheet may run a fast day's advance ahead of a log that is imported late."""
LAG_RINGS = 10
"""The shield is usually this far ahead of the rings that are read."""
STRAY_RINGS = 2
"""So few rings, far beyond the rest of their sheet, are mistyped."""
NEIGHBOURS, UNLIKE = 20, 40.0
"""A sheet is unlike the survey if it begins this many mm outside so many of the nearest rings."""

DAY = 86_400e6
"""All times here are in microseconds."""
SILENT_DAYS = 90

TINY = 0.3
"""An uplift in metres, written as millimetres, is smaller than this."""

RECENT = 30
CLEAR_OF_ZERO = 2.0
"""Where no recent reading is within this many mm of zero, a tiny one is an outlier."""

SAME = ("ring", "clock", "moment", "survey")
"""Rows that agree in these are versions of one reading."""

LEAST_MIRRORED = 10.0
"""Readings that only change sign are in doubt if they had risen by this many mm in all."""

FUTURE = "left out, as it is dated after the day of its import. Correct the date."
LEAP = (
    f"left out, as it is dated over {SILENT_DAYS} days after the log and the readings before it. "
    "Correct the date."
)
FOREIGN = (
    "left out, as it looks like another tunnel's: when it was imported the log ended at ring "
    "{ring:.0f}, and it does not follow on from that. Check survey.ring_offset in drive.toml."
)
STAYS = "The earlier value stays in use."
SCALED = f"left out, as it looks off by a factor of 1,000 from an earlier file. {STAYS}"
SCALED_FILE = "left out, as most of the file is off by a factor of 1,000. Correct its unit."
SPOILING = (
    f"left out, as it would put an uplift that is not believed in place of a sound one. {STAYS}"
)
MIRRORED = f"left out, as it is an earlier file's reading with down counted as positive. {STAYS}"

ring, time, order, figure, was = map(pl.col, ("ring", "time", "order", "figure", "was"))
built, was_built = pl.col("built_elevation"), pl.col("was_built")

POSITION = pl.max_horizontal(ring, pl.col("shield_ring") - LAG_RINGS)
"""This ring must have been built, for the reading to be true."""

Measure = Callable[[pl.DataFrame], pl.DataFrame]
"""It gives the readings that some rows would leave in use."""


def today() -> date:
    """Return the latest date anywhere, since a sheet's zone may not be known."""
    return (datetime.now(UTC) + timedelta(hours=14)).date()


class ImportRecord(Protocol):
    """When a table was imported. The tables of one `batch` came together."""

    name: str
    kind: str
    batch: int
    day: date | None
    live_end: tuple[int | None, int | None]


@dataclass(frozen=True)
class SheetArrival:
    """How things stood when a table was imported. NaN is what no log showed."""

    day: date
    ring: float = np.nan
    time: float = np.nan
    """`ring` and `time` are the log's last."""

    def after(self, end: tuple[int | None, int | None]) -> Self:
        """Return how they stand with some more of the log, which has this last ring and time."""
        ends = np.fmax([self.ring, self.time], np.array(end, dtype=float))
        return replace(self, ring=float(ends[0]), time=float(ends[1]))


def end_of(log: pl.DataFrame) -> tuple[int | None, int | None]:
    ring, time = (
        log.select(pl.col(name).to_physical().max()).item() if name in log.columns else None
        for name in ("ring", "time")
    )
    return ring, time


def arrivals(
    entries: Sequence[ImportRecord], tables: Sequence[Mapped], log: pl.DataFrame, *, live: bool
) -> list[SheetArrival]:
    """Return one for each table. The logs of its own import count as held already.

    Where an entry does not record how far the `live` samples had come, all of them count.
    """
    held, by_batch = SheetArrival(today()), {}
    for entry, table in sorted(zip(entries, tables, strict=True), key=lambda pair: pair[0].batch):
        by_batch[entry.batch] = held = (
            held.after(end_of(table.frame)) if entry.kind == "log" else held
        )
    surveyed = {entry.batch for entry in entries if entry.kind != "log"}
    for batch in surveyed if {"ring", "time"} <= set(log.columns) else ():
        if np.isfinite(end := by_batch[batch].time):  # Its files may state no rings of their own.
            then = log.select("ring", "time").filter(time.to_physical() <= end)
            by_batch[batch] = by_batch[batch].after(end_of(then))
    unrecorded = end_of(log) if live else (None, None)
    return [
        replace(by_batch[entry.batch], day=entry.day).after(entry.live_end)
        if entry.day
        else by_batch[entry.batch].after(unrecorded)
        for entry in entries
    ]


def set_aside(
    rows: pl.DataFrame, arrived: Sequence[SheetArrival]
) -> Iterator[tuple[pl.Series, str]]:
    """Yield the `id` of each set of rows that is in doubt, with the cause.

    Each sheet is compared with its `SheetArrival`, and with the sound rows of earlier sheets.
    """
    rows = rows.sort("order", "ring", maintain_order=True)
    figures = rows.select(
        ring, "uplift", position=POSITION, time=time.to_physical(), day=time.dt.date().to_physical()
    )
    rings, uplift, position, times, days = figures.cast(pl.Float64).to_numpy().T
    orders, starts = np.unique(rows["order"].to_numpy(), return_index=True)
    accepted, sound = rows["accepted"].to_numpy(), np.ones(rows.height, dtype=bool)
    frontier = latest = np.nan
    for order, start, end in zip(orders, starts, [*starts[1:], rows.height], strict=False):
        sheet, held = slice(start, end), arrived[order]
        checks: dict[str, Mask] = {}
        if not accepted[start]:
            logged = times[sheet] <= held.time + DAY  # The logger's calendar may be as far out.
            checks[FUTURE] = (days[sheet] > (held.day - date(1970, 1, 1)).days) & ~logged
            checks[LEAP] = _after_a_silence(times[sheet], held.time, latest)
        if not accepted[start] and position[sheet].max() > held.ring:
            read = np.flatnonzero(sound[:start] & np.isfinite(uplift[:start]))
            checks[FOREIGN.format(ring=held.ring)] = _foreign(
                position[sheet],
                np.isfinite(times[sheet] + held.time),
                held.ring,
                np.fmax(frontier, held.ring),
                _unlike(rings[sheet], uplift[sheet], rings[read], uplift[read]),
            )
        for finding, doubted in checks.items():
            if (doubted := doubted & sound[sheet]).any():
                yield rows["id"][sheet].filter(doubted), finding
                sound[sheet] &= ~doubted
        frontier = np.fmax.reduce(position[sheet][sound[sheet]], initial=frontier)
        latest = np.fmax.reduce(times[sheet][sound[sheet]], initial=latest)


def _after_a_silence(times: Array, logged: float, latest: float) -> Mask:
    """Mark the readings from the first that is long after both the log and the reading before."""
    in_order = np.sort(times)
    before = np.maximum(np.fmax(np.append(np.nan, in_order[:-1]), latest), logged)
    late: Mask = times >= in_order[in_order - before > SILENT_DAYS * DAY].min(initial=np.inf)
    return late


def _foreign(position: Array, dated: Mask, logged: float, frontier: float, unlike: bool) -> Mask:
    """Mark a sheet that is cut off from the log, or else its stray rings.

    The log ended at ring `logged`, and with the sheets before, the drive reached `frontier`.
    A later log can check the readings that are `dated`, so those are given more trust.
    """
    beyond, far = position.min() > logged, position.max() > frontier + AHEAD_RINGS
    if (beyond and far) or (unlike and (far or (beyond and not dated.all()))):
        return np.ones(len(position), dtype=bool)
    steps = np.unique(np.maximum(np.append(position, frontier), frontier))[-1 - STRAY_RINGS :]
    stray: Mask = position >= steps[1:][np.diff(steps) > AHEAD_RINGS].min(initial=np.inf)
    return stray & ~dated


def _unlike(rings: Array, uplift: Array, read_rings: Array, read: Array) -> bool:
    """Tell whether a sheet, in order of ring, begins far outside the readings nearest to it."""
    opening = uplift[np.isfinite(uplift)][:NEIGHBOURS]
    if not (len(opening) and len(read)):
        return False
    distance = np.abs(read_rings - rings[0])
    near = read[distance <= distance.min() + NEIGHBOURS]
    return not near.min() - UNLIKE <= np.median(opening) <= near.max() + UNLIKE


def in_metres(ring: Array, moment: Array, uplift: Array) -> Mask:
    """Mark the tiny readings that make sense only in metres. They come in order of `moment`.

    One does if it has finer digits than the others, or if 1,000 times it is what the ring's last
    reading, or all the recent ones, would lead one to expect. A true 0.1 mm does neither.
    """
    tiny = (uplift != 0) & (np.abs(uplift) < TINY)
    sound = np.flatnonzero(~tiny)
    slipped = np.zeros(len(uplift), dtype=bool)
    for at in np.flatnonzero(tiny):
        known = sound[: np.searchsorted(moment[sound], moment[at], side="right")]
        recent, own = uplift[known[-RECENT:]], uplift[known[ring[known] == ring[at]]]
        meant = 1000 * uplift[at]
        finer = _rounds_to(recent, 2) and not _rounds_to(uplift[at], 2) and _rounds_to(meant, 2)
        outlier = (
            len(recent) > 0
            and np.abs(recent).min() > CLEAR_OF_ZERO
            and np.abs(meant / recent - 1).min() < 0.3
        )
        follows = len(own) > 0 and abs(meant - own[-1]) < 0.5 * abs(own[-1])
        slipped[at] = finer or outlier or follows
    return slipped


def elevation_slipped(elevation: pl.Expr) -> pl.Expr:
    """Mark elevations, in order of reading, that are metres and a vast ratio from those before."""
    usual = elevation.rolling_median(9, min_samples=3)
    ratio = (elevation / usual).abs()
    return ((elevation - usual).abs() > 1) & (ratio.is_between(5e-4, 2e-3) | (ratio > 500))


def _rounds_to(values: Array | float, places: int) -> bool:
    return bool(np.allclose(values, np.round(values, places), rtol=0, atol=1e-6))


def suspect(
    rows: pl.DataFrame, measure: Measure, settings: SurveySettings
) -> Iterator[tuple[pl.Series, str]]:
    """Yield the `id` of each set of rows to leave out, with the cause.

    The files are taken in order. One with a drastic change is tried with it and without it.
    """
    rows = _with_earlier(rows)
    changed = (figure != was).fill_null(False)
    if rows.filter(changed | (built != was_built)).is_empty():
        return
    last = changed & (order == order.max().over(SAME))
    failed = rows.filter(last).join(measure(rows), on=SAME, how="anti", nulls_equal=True)["id"]
    in_mm = pl.when(pl.col("uplift").is_null()).then(1000).otherwise(1)
    drastic = pl.any_horizontal(
        _scaled(),
        _mirrored() & (not settings.rings_sink),
        pl.col("id").is_in(failed.implode()),
        in_mm * (figure - was).abs() > settings.largest,
        1000 * (built - was_built).abs() > settings.largest,
    ).fill_null(False) & ~pl.col("accepted")

    done = -1
    while (left := rows.filter(drastic, order > done)).height:
        done = left["order"].sort()[0]
        known, changes = rows.filter(order <= done), left.filter(order=done)
        for ids, finding in _judged(known, changes, measure, settings):
            # A sheet that grows repeats its slips, and each need not be tried again.
            version = [*SAME, "figure", "built_elevation"]
            refused = rows.filter(pl.col("id").is_in(ids.implode()))
            again = rows.filter(order > done, ~pl.col("accepted")).join(
                refused.filter(changed), on=version, how="semi", nulls_equal=True
            )
            if len(ids := pl.concat([refused["id"], again["id"]])):
                yield ids, finding
                rows = _with_earlier(rows.remove(pl.col("id").is_in(ids.implode())))


def _with_earlier(rows: pl.DataFrame) -> pl.DataFrame:
    """Add what the files before each row's own gave as its figure, and as its ring's as-built."""

    def earlier(value: pl.Expr, *keys: str | pl.Expr) -> pl.Expr:
        return value.forward_fill().shift().over(*keys)

    rows = rows.sort("order", maintain_order=True).with_columns(
        was=earlier(figure, *SAME), was_built=earlier(built, ring, pl.col("survey").is_null())
    )
    return rows.with_columns(
        was.first().over(*SAME, order), was_built.first().over(ring, "survey", order)
    )


def _scaled() -> pl.Expr:
    pairs = ((figure / was).log10().abs(), (built / was_built).log10().abs())
    return pl.any_horizontal(each.is_between(2.7, 3.3) for each in pairs).fill_null(False)


def _mirrored() -> pl.Expr:
    return (pl.col("uplift") + was).abs() < 0.1 * was.abs()


def _judged(
    known: pl.DataFrame, changes: pl.DataFrame, measure: Measure, settings: SurveySettings
) -> Iterator[tuple[pl.Series, str]]:
    """Judge the drastic `changes` of the last of the files `known`, by the readings they cost."""
    without = known.join(changes, on="id", how="anti")
    counts = [
        measure(rows).remove("datum").select("ring", gain=pl.lit(sign))
        for rows, sign in ((known, 1), (without, -1))
    ]
    gains = pl.concat(counts).group_by("ring").agg(pl.sum("gain"))
    gain, total = pl.col("gain").fill_null(0), gains["gain"].sum()
    changes = changes.join(gains, on="ring", how="left")

    # No survey in millimetres is finer than a tenth, so such a figure was in metres.
    from_metres = pl.col("uplift").is_not_null() & (was.abs() < TINY) & (was != was.round(1))
    mends = (gain > 0) | ((gain == 0) & ((total > 0) | (from_metres & (total == 0))))
    scaled = changes.filter(_scaled() & ~mends.fill_null(False))
    yield scaled["id"], SCALED
    file = known.filter(order == order.max())
    compared = file.filter((was != 0) | was_built.is_not_null())
    if scaled.height > max(1, compared.height / 2):
        yield file["id"], SCALED_FILE
    yield changes.filter(gain < 0)["id"], SPOILING
    mirrored = changes.filter(_mirrored())
    if not settings.rings_sink and mirrored.height > 1 and mirrored["was"].sum() > LEAST_MIRRORED:
        yield mirrored["id"], MIRRORED
