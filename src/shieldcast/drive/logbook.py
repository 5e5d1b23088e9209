"""The one log that a drive's tables and live samples make: whole, or condensed if it is long.

Each imported table is one `Page` of the `Logbook`. A long log is condensed in stretches. A stretch
is made from every source that reaches into it, so files may overlap or stand side by side. It is
cached under those sources, so a new file costs only the stretches that it touches.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from shieldcast.channels import Fault, in_order
from shieldcast.drive.archive import archived, read_batch
from shieldcast.drive.copies import Cache, Outline, span_of
from shieldcast.drive.journal import Journal, as_log
from shieldcast.readers.kinds import OUTCOMES
from shieldcast.readers.mapping import Mapped, in_channels
from shieldcast.readers.table import OPENING_ROWS
from shieldcast.settings.schema import DriveSettings
from shieldcast.tunnel import dates, sifting
from shieldcast.tunnel.log import (
    KEYS,
    STANDS_FOR,
    JoinCounts,
    Joined,
    Named,
    check_clocks,
    condensed,
    join,
)
from shieldcast.tunnel.sifting import AFTER, STRAY

FEWEST_ROWS = 20_000
"""Smaller sources share a stretch."""

LIVE = "the live samples"

LONG_ROWS = 100_000
"""A resampled log with more rows is condensed."""


@dataclass(frozen=True)
class LogSource:
    """Some of the log's rows: a table, or a batch of live samples."""

    name: str
    key: object
    """The key holds all that the rows depend on. It is None if they are not worth caching."""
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

    def made(start: float, end: float) -> tuple[pl.DataFrame, JoinCounts]:
        joined = joined_between(sources, start, end)
        return condensed(joined.log, step_seconds, opens=start == starts[0]), joined.counts

    logs, counts = [], JoinCounts()
    for start, end in pairwise((*starts, math.inf)):
        within = [each for each in sources if each.reaches(start, end)]
        # A stretch's end matters only if it cuts a source, so the last one outlives a new file.
        cut = end if any(each.span[1] >= end for each in within) else None
        keys, make = [(each.name, each.key) for each in within], partial(made, start, end)
        lasting = all(each.key for each in within)
        key = keys, start, cut, step_seconds, start == starts[0]
        log, own = cache.get(key, JoinCounts, make) if lasting else make()
        logs.append(log)
        counts += own
    return Joined(pl.concat(logs, how="diagonal", rechunk=True), counts)


def _starts(sources: Sequence[LogSource]) -> Iterator[int]:
    rows, start = FEWEST_ROWS, None
    for source in sorted(sources, key=lambda each: each.span):
        if max(rows, source.rows) >= FEWEST_ROWS and source.span[0] != start:
            yield (start := source.span[0])
            rows = 0
        rows += source.rows


@dataclass(frozen=True)
class Page:
    """One imported table. Of a part of a large file, `mapped` may be only an excerpt."""

    digest: str
    mapped: Mapped
    zone: str | None
    lead: pl.DataFrame | None = None
    """These times come before it in its file."""

    @property
    def key(self) -> object:
        table = self.mapped.table
        follows = table.part.follows if table.part else ""
        return self.digest, follows, table.thousands, self.mapped.columns, self.zone

    def whole(self, headers: Sequence[str] | None = None) -> Mapped:
        mapped = self.mapped
        if not mapped.table.part:
            return mapped
        columns = {header: mapped.columns[header] for header in headers or mapped.columns}
        table = mapped.table.whole(list(columns))
        frame = in_channels(table, columns, self.zone, lead=self.lead)
        return Mapped(mapped.kind, table, columns, frame)

    def rows(self) -> pl.DataFrame:
        return dates.retimed(self.whole().frame.drop(OUTCOMES, strict=False))[0]

    def outline(self, cache: Cache) -> Outline:
        if not self.mapped.table.part:
            return Outline.of(self.mapped)
        return cache.get(self.key, Outline, self._outlined)[1]

    def _outlined(self) -> tuple[pl.DataFrame, Outline]:
        """Read all but the columns of plain figures, in which the excerpt would show any fault."""
        cells, faulty = self.mapped.table.frame, Outline.of(self.mapped).unread
        headers = [
            header
            for header, column in self.mapped.columns.items()
            if column.is_time
            or column.channel == "ring"
            or header in faulty
            or not cells[header].dtype.is_numeric()
        ]
        return pl.DataFrame(), Outline.of(self.whole(headers))


@dataclass(frozen=True)
class Logbook:
    """A drive's imported logs and live samples, and the one log that they make."""

    pages: Sequence[Page]
    settings: DriveSettings
    cache: Cache
    folder: Path
    until: int
    """No live sample after this one counts."""
    live: pl.DataFrame | None
    """The journal's samples are held here where there is no folder to read them from."""

    @property
    def zone(self) -> str | None:
        """The time zone of the log's times, if they have one."""
        clocks = (page.mapped.frame.schema.get("time") for page in self.pages)
        zones = (getattr(clock, "time_zone", None) for clock in clocks)
        return self.settings.log.time_zone or next(filter(None, zones), None)

    @cached_property
    def ordered_by(self) -> str | None:
        """The key that every imported log has, and by which live samples join them."""
        logs = [page.mapped.frame for page in self.pages]
        return next(
            (key for key in KEYS if all(key in log and log[key].count() for log in logs)), None
        )

    @property
    def opening(self) -> pl.DataFrame:
        """The first rows, which the excerpts of a large file have too."""
        if any(page.mapped.table.part for page in self.pages):
            return join(self._excerpts, self.settings.log.rows).log.head(OPENING_ROWS)
        return self.joined.log.head(OPENING_ROWS)

    @property
    def whole(self) -> Joined:
        return self._sifted[0]

    def with_strays(self, log: pl.DataFrame) -> pl.DataFrame:
        """Put the rows that have no place back among a log's, where they came, marked `STRAY`."""
        if not (strays := self._strays):
            return log
        rows = pl.concat([log, *strays], how="diagonal")
        place = pl.coalesce(AFTER, "ring") if AFTER in rows else pl.col("time")
        order = [place, pl.col(STRAY).is_not_null()]
        # Until the drive's own log has gone on, nothing shows which of the tunnels is wanted.
        latest = AFTER not in rows and len(self.pages) - 1 in self._foreign and not self._live
        return rows.sort(order[::-1] if latest else order, maintain_order=True)

    @property
    def stated_units(self) -> frozenset[str]:
        """The channels whose unit the user or a header has given."""
        columns = (column for page in self.pages for column in page.mapped.columns.values())
        return frozenset(column.channel for column in columns if column.unit)

    @cached_property
    def condensed(self) -> Joined | None:
        """The condensed log, with `STANDS_FOR`, or None where the whole log is used."""
        step, cadence = self.settings.log.step_seconds, self.settings.log.rows
        if not step or cadence == "ring" or self.ordered_by != "time":
            return None
        if sum(source.rows for source in self.sources) <= LONG_ROWS:
            return None
        check_clocks(self._excerpts)
        return condensed_log(self.sources, step, self.cache)

    @cached_property
    def joined(self) -> Joined:
        """The rows that models and reports use, with rings as the files state them."""
        if not self.condensed:
            return self.whole
        log = self.condensed.log.drop(STANDS_FOR)
        return replace(self.condensed, log=log.select(in_order(log.columns)))

    @property
    def stands_for(self) -> pl.Series:
        """How many rows of the whole log each row of `joined` stands for."""
        if self.condensed:
            return self.condensed.log[STANDS_FOR]
        return pl.ones(self.whole.log.height, pl.Int64, eager=True)

    def between(self, first: int, last: int) -> pl.DataFrame:
        """Return every row from one time to another, given in microseconds since 1970."""
        return joined_between(self.sources, first, last + 1).log

    def samples(self, after: int = 0) -> pl.DataFrame | None:
        if not Journal.exists(self.folder):
            return self.live
        with Journal(self.folder) as journal:
            return journal.samples(after, self.until)

    @cached_property
    def sources(self) -> list[LogSource]:
        """The log's sources, in the order in which they overrule one another."""
        own = (source for at, source in self._imported.items() if at not in self._foreign)
        return [*own, *self._live]

    @cached_property
    def _sifted(self) -> tuple[Joined, list[pl.DataFrame]]:
        """The whole log and, if it is by ring, the rows that have no place in it."""
        named: list[Named] = [
            (page.mapped.table.name, self._rows(at)) for at, page in enumerate(self.pages)
        ]
        if (samples := self._samples) is not None:
            named.append((LIVE, self._as_log(samples)))
        joined = join(named, self.settings.log.rows)
        if joined.counts.by_ring:
            kept, strays = sifting.sift_rings(named, self._accepted, live=samples is not None)
            return (join(kept, "ring") if strays else joined), strays
        if self._foreign:
            kept = [each for at, each in enumerate(named) if at not in self._foreign]
            joined = join(kept, self.settings.log.rows)
        return joined, []

    @property
    def _strays(self) -> list[pl.DataFrame]:
        if not self.condensed and self.whole.counts.by_ring:
            return self._sifted[1]
        tables = [self._imported[at].read().drop_nulls("time").sort("time") for at in self._foreign]
        if self.condensed and (step := self.settings.log.step_seconds):
            tables = [condensed(table, step, opens=False).drop(STANDS_FOR) for table in tables]
        return [
            each.with_columns(pl.lit(int(Fault.TUNNEL), pl.Int8).alias(STRAY)) for each in tables
        ]

    @cached_property
    def _foreign(self) -> list[int]:
        """The pages whose rows disagree with those that the drive holds for the same times."""
        if self.ordered_by != "time":
            return []
        held, foreign = list(self._live), []
        for at, source in self._imported.items():
            first, last = source.span
            overlaps = {min(last, each.span[1]) - max(first, each.span[0]): each for each in held}
            longest = max(overlaps, default=0)
            if longest > 0 and self._differs(source, overlaps[longest]):
                foreign.append(at)
            else:
                held.append(source)
        return foreign

    def _differs(self, source: LogSource, held: LogSource) -> bool:
        def compared() -> tuple[pl.DataFrame, datetime | None]:
            rows = source.read()
            foreign = sifting.of_another_tunnel(rows, held.read())
            return pl.DataFrame(), rows.select(pl.min("time")).item() if foreign else None

        lasting = held.key and source.rows + held.rows > FEWEST_ROWS
        kind: Any = datetime | None
        _, start = self.cache.get((source.key, held.key), kind, compared) if lasting else compared()
        return start is not None and not self._accepted(start)

    def _accepted(self, place: int | datetime) -> bool:
        """Tell whether the user has accepted the rows of another tunnel that begin at a place."""
        rulings = (each for each in self.settings.ruling if each.fault == "tunnel")
        return any(each.verdict == "accept" and each.reaches(place) for each in rulings)

    @cached_property
    def _imported(self) -> dict[int, LogSource]:
        sources = {}
        for at, page in enumerate(self.pages):
            if (outline := page.outline(self.cache)).span:
                (first, last), shift = outline.span, self.shifts.get(at)
                span = (shift.of(first), shift.of(last)) if shift else outline.span
                key = (page.key, shift) if shift else page.key
                name, rows = page.mapped.table.name, partial(self._rows, at)
                sources[at] = LogSource(name, key, outline.rows, span, rows)
        return sources

    @cached_property
    def shifts(self) -> dict[int, dates.Shift]:
        """How the pages that are dated wrongly are moved."""
        frames = (page.mapped.frame for page in self.pages)
        keys = pl.col("^(time|ring|chainage)$")
        if len(self.pages) < 2 or self.ordered_by != "time":
            return {}
        return dates.misdated([dates.retimed(frame.select(keys))[0] for frame in frames])

    def _rows(self, at: int) -> pl.DataFrame:
        rows = self.pages[at].rows()
        return self.shifts[at].applied(rows) if at in self.shifts else rows

    @cached_property
    def _live(self) -> list[LogSource]:
        return list(self._live_sources())

    @cached_property
    def _samples(self) -> pl.DataFrame | None:
        return self.samples()

    @property
    def _excerpts(self) -> list[tuple[str, pl.DataFrame]]:
        return [(page.mapped.table.name, page.mapped.frame) for page in self.pages]

    def _live_sources(self) -> Iterator[LogSource]:
        done, batched = 0, self.settings.log.step_seconds and Journal.exists(self.folder)
        for last, path in archived(self.folder) if batched else ():
            if last <= self.until:
                key = (last, path.stat().st_size, path.stat().st_mtime_ns, self.zone)
                read, done = partial(self._batch, path), last
                _, outline = self.cache.get(key, Outline, partial(self._batch_outline, path))
                if outline.span:
                    yield LogSource(LIVE, key, outline.rows, outline.span, read)
        if (samples := self.samples(done) if done else self._samples) is not None:
            fresh = self._as_log(samples)
            if span := span_of(fresh):
                yield LogSource(LIVE, None, fresh.height, span, fresh.clone)

    def _batch(self, path: Path) -> pl.DataFrame:
        return self._as_log(read_batch(path))

    def _batch_outline(self, path: Path) -> tuple[pl.DataFrame, Outline]:
        log = self._batch(path)
        return pl.DataFrame(), Outline(log.height, span_of(log))

    def _as_log(self, samples: pl.DataFrame) -> pl.DataFrame:
        log = as_log(samples, self.zone).sort("time", maintain_order=True)
        return log if self.ordered_by else log.drop("time", "ring", strict=False)
