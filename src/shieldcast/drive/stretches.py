"""Joins and condenses a long log one stretch of time after another.

A stretch is made from every source that reaches into it, so files may overlap or stand side by
side. It is cached under those sources, so a new file costs only the stretches that it touches.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import polars as pl

from shieldcast.drive.cache import Cache
from shieldcast.drive.condensing import condensed
from shieldcast.readers.joining import Account, Joined, join

FEWEST_ROWS = 20_000
"""Smaller sources share a stretch."""


@dataclass(frozen=True)
class LogSource:
    """Some of the log's rows: a table, or a batch of live samples."""

    name: str
    key: object
    """All that the rows depend on, or None if they are not worth caching."""
    rows: int
    span: tuple[int, int]
    read: Callable[[], pl.DataFrame]

    def reaches(self, start: float, end: float) -> bool:
        return self.span[0] < end and start <= self.span[1]

    def between(self, start: float, end: float) -> pl.DataFrame:
        """Rows with no time count as being at the source's first."""
        if start <= self.span[0] and self.span[1] < end:
            return self.read()
        time = pl.col("time").dt.epoch("us").fill_null(self.span[0])
        return self.read().filter(time.is_between(start, end, closed="left"))


def joined_between(sources: Sequence[LogSource], start: float, end: float) -> Joined:
    within = (each for each in sources if each.reaches(start, end))
    named = [(each.name, each.between(start, end)) for each in within]
    return join([(name, rows) for name, rows in named if rows["time"].count()], "sample")


def condensed_log(sources: Sequence[LogSource], step_seconds: float, cache: Cache) -> Joined:
    starts = list(_starts(sources))

    def made(start: float, end: float) -> tuple[pl.DataFrame, Account]:
        joined = joined_between(sources, start, end)
        return condensed(joined.log, step_seconds, opens=start == starts[0]), joined.account

    logs, account = [], Account()
    for start, end in pairwise((*starts, math.inf)):
        within = [each for each in sources if each.reaches(start, end)]
        # A stretch's end matters only if it cuts a source, so the last one outlives a new file.
        cut = end if any(each.span[1] >= end for each in within) else None
        keys, make = [(each.name, each.key) for each in within], partial(made, start, end)
        lasting = all(each.key for each in within)
        key = keys, start, cut, step_seconds, start == starts[0]
        log, own = cache.get(key, Account, make) if lasting else make()
        logs.append(log)
        account += own
    return Joined(pl.concat(logs, how="diagonal", rechunk=True), account)


def _starts(sources: Sequence[LogSource]) -> Iterator[int]:
    rows, start = FEWEST_ROWS, None
    for source in sorted(sources, key=lambda each: each.span):
        if max(rows, source.rows) >= FEWEST_ROWS and source.span[0] != start:
            yield (start := source.span[0])
            rows = 0
        rows += source.rows
