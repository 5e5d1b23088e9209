"""Mends dates that have slipped, by the order of the rows and the machine's own progress."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from shieldcast.arrays import Indices
from shieldcast.readers.times import runs_backwards
from shieldcast.tunnel.counter import SAME_PLACE

MICROSECOND = timedelta(microseconds=1)
FEWEST_ROWS = 10
OVERLAP = timedelta(minutes=30)
"""Two files' clocks may differ by this much, and neither be wrong."""
ONWARD = 0.05
"""A face this many metres from its last chainage has moved."""
CLOCK_LEAP = timedelta(hours=15)
"""This is more than any time zone's offset, and less than a slip of a day."""
YEAR_LEAP = timedelta(days=300)
EDGE_ROWS = 3


class Shift(NamedTuple):
    """Moves a table's times from `start` on. Both are in microseconds."""

    start: int
    by: int

    def of(self, time: int) -> int:
        return time + self.by * (time >= self.start)

    def applied(self, table: pl.DataFrame) -> pl.DataFrame:
        late = pl.col("time").dt.epoch("us") >= self.start
        return table.with_columns(pl.col("time") + pl.duration(microseconds=late * self.by))


def misdated(tables: Sequence[pl.DataFrame]) -> dict[int, Shift]:
    """Return how to move the tables in which the machine goes on from another, at an earlier time.

    The rows before are moved back if they leapt ahead, and then fit. If not, the table moves on.
    """
    shifts: dict[int, Shift] = {}
    timed = {at: table.drop_nulls("time") for at, table in enumerate(tables) if "time" in table}
    times = {
        at: np.sort(each["time"].dt.epoch("us").to_numpy())
        for at, each in timed.items()
        if each.height
    }
    order = list(times)
    for number, (last, at) in enumerate(pairwise(order)):
        if times[at][0] >= times[last][-1]:
            continue
        onward = _first_onward(timed[at].sort("time"), timed[last].sort("time"))
        if onward is None or onward > times[last][-1] - OVERLAP // MICROSECOND:
            continue
        earlier = np.append(times[order[number - 1]][-1:] if number else [], times[last]).astype(
            np.int64
        )
        wait = int(np.median(np.diff(earlier))) if len(earlier) > 1 else 1
        cut = int(np.searchsorted(earlier, times[at][0]))
        back = int(earlier[cut] - earlier[cut - 1]) - wait if cut else 0
        if back > 0 and earlier[-1] - back < times[at][0] and last not in shifts:
            shifts[last] = Shift(int(earlier[cut]), -back)
        else:
            shifts[at] = Shift(int(times[at][0]), int(earlier[-1] - times[at][0]) + wait)
            times[at] = times[at] + shifts[at].by
    return shifts


def _first_onward(table: pl.DataFrame, last: pl.DataFrame) -> int | None:
    """Return when a table first gets beyond the last one's end, if it begins at that end."""
    for name, reach, least in (("chainage", SAME_PLACE, ONWARD), ("ring", 1, 0)):
        if all(name in each and each[name].count() for each in (table, last)):
            start, end = last[name].drop_nulls().gather([0, -1])
            way = -1 if name == "chainage" and end < start - least else 1
            beyond = (table[name] - end) * way
            begins = beyond.drop_nulls()[0]
            if not -least <= begins <= reach or (name == "chainage" and abs(end - start) <= least):
                return None
            return next(iter(table["time"].dt.epoch("us").filter(beyond > least).head(1)), None)
    return None


def retimed(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Give a time beside their neighbours' to rows whose date has slipped.

    Also return the times that they had.
    """
    if "time" not in table or table["time"].count() < FEWEST_ROWS:
        return table, pl.Series(dtype=pl.Datetime)
    known = table["time"].is_not_null().arg_true().to_numpy()
    stated = table["time"].drop_nulls().to_physical().to_numpy()
    times = _mended(stated[::-1])[::-1] if runs_backwards(table["time"]) else _mended(stated)
    rows = known[times != stated]
    if len(rows):
        mended = table["time"].to_physical().clone().scatter(rows, times[times != stated])
        return table.with_columns(mended.cast(table["time"].dtype)), table["time"].gather(rows)
    return table, pl.Series(dtype=pl.Datetime)


def _mended(stated: Indices) -> Indices:
    """Slipped rows lie far from both their neighbours, which close up.

    At either end there is one neighbour, and a leap may be a long stop or a late row.
    """
    leap, year = (each // MICROSECOND for each in (CLOCK_LEAP, YEAR_LEAP))
    waits = np.diff(stated)
    leaps = np.flatnonzero(np.abs(waits) > leap).tolist()
    if not leaps or (usual := int(np.median(np.abs(waits)))) > leap / 10:
        return stated
    times = stated.copy()
    for out, back in pairwise(leaps):
        gap, count = stated[back + 1] - stated[out], back - out
        fits = usual * count / 2 <= gap <= min(leap, 10 * usual * (count + 1))
        if fits and times[out] == stated[out]:
            times[out : back + 2] = times[out] + np.linspace(0, gap, count + 2).astype(np.int64)
    waits = np.diff(times)
    for at in np.flatnonzero(np.abs(waits) > leap).tolist():
        if at < EDGE_ROWS and (waits[at] > year or times[at] > times[-1] + leap):
            times[: at + 1] += waits[at] - usual
        elif len(waits) - at <= EDGE_ROWS and abs(waits[at]) > year:
            times[at + 1 :] -= waits[at] - usual
    return times
