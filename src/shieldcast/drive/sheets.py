"""Finds the sheets that do not follow on from what the drive held when they were imported.

That never changes as the log grows, so another tunnel's sheet stays out of use when the log comes
to its rings or dates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Self

import numpy as np
import polars as pl

from shieldcast.drive.manifest import Entry
from shieldcast.readers.log import Mapped
from shieldcast.streaming import Array, Mask

AHEAD_RINGS = 20
"""A fast day's advance: how far a sheet may run ahead of a log that is imported late."""
LAG_RINGS = 10
"""The shield is usually this far ahead of the rings that are read."""
STRAY_RINGS = 2
"""So few rings, far beyond the rest of their sheet, are mistyped."""
NEIGHBOURS, UNLIKE = 20, 40.0
"""A sheet is unlike the survey if it begins this many mm outside so many of the nearest rings."""

DAY = 86_400e6
"""In microseconds, as all times here are."""
SILENT_DAYS = 90

FUTURE = "left out, as it is dated after the day of its import. Correct the date."
LEAP = (
    f"left out, as it is dated over {SILENT_DAYS} days after the log and the readings before it. "
    "Correct the date."
)
FOREIGN = (
    "left out, as it looks like another tunnel's: when it was imported the log ended at ring "
    "{ring:.0f}, and it does not follow on from that. Check survey.ring_offset in drive.toml."
)

ring, time = pl.col("ring"), pl.col("time")

POSITION = pl.max_horizontal(ring, pl.col("shield_ring") - LAG_RINGS)
"""A ring that must have been built, for the reading to be true."""


def today() -> date:
    """Return the latest date anywhere, since a sheet's zone may not be known."""
    return (datetime.now(UTC) + timedelta(hours=14)).date()


@dataclass(frozen=True)
class SheetArrival:
    """How things stood when a table was imported. NaN is what no log showed."""

    day: date
    ring: float = np.nan
    time: float = np.nan
    """With `ring`, the log's last."""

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
    entries: Sequence[Entry], tables: Sequence[Mapped], log: pl.DataFrame, *, live: bool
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

    Each sheet is held against its `SheetArrival`, and against the sound rows of the sheets before it.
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
