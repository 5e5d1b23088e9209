"""Puts the rows of an hour that comes twice at their right instants, whichever files hold them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl

from shieldcast.drive.copies import span_of
from shieldcast.drive.logbook import Page
from shieldcast.errors import InputError
from shieldcast.readers.kinds import OUTCOMES
from shieldcast.readers.mapping import Mapped, in_channels
from shieldcast.readers.repeated_hour import HOUR, Span, TimedFile, in_second_pass, written_twice
from shieldcast.readers.times import CHANGE_HOURS, CHANGE_MONTHS, clock_goes_back

AROUND = 3 * HOUR
"""The rows this near to the hour show what leads into it, and out of it."""
EPOCH = datetime(1970, 1, 1)
SATURDAY, SUNDAY = 5, 6

time = pl.col("time")
ON_THE_CLOCK = time.dt.replace_time_zone(None)
PAGE, PLACE, ROW = "shieldcast: page", "shieldcast: place", "shieldcast: row"


@dataclass(frozen=True)
class RetimedPage(Page):
    """A part of a large file, whose rows get their instants each time that they are read."""

    passes: tuple[tuple[int, bool], ...] = ()
    """Each pair is a row's number in the file, and whether it came after the change."""

    @property
    def key(self) -> object:
        return super().key, self.passes

    def whole(self, headers: Sequence[str] | None = None) -> Mapped:
        mapped = super().whole(headers)
        return _retimed(mapped, mapped.table.row_numbers, dict(self.passes))


def with_clock_changes(pages: Sequence[Page], fresh: Collection[int]) -> list[Page]:
    """Return the pages, with each row of a repeated hour in its own pass.

    With no time zone, refuse such an hour if one of the `fresh` pages is in it. A drive that holds
    one already must still open.
    """
    logs = {
        at: page
        for at, page in enumerate(pages)
        if page.mapped.kind == "log" and "time" in page.mapped.frame.columns
    }
    if not (zone := next((page.zone for page in logs.values()), None)):
        if not logs.keys().isdisjoint(fresh):
            _refuse_a_repeated_hour(logs, fresh)
        return list(pages)
    spans = _spans(logs)
    passes: dict[int, dict[int, bool]] = defaultdict(dict)
    for span in (span for year in _years(logs, spans) for span in _repeated(zone, year)):
        if not _reaching(spans, span):
            continue
        near = [at for at in _reaching(spans, span, AROUND) if _states_no_offset(logs[at])]
        if tables := _files({at: logs[at] for at in near}, span):
            found = in_second_pass([_file(rows, logs) for rows in tables], span)
            for rows, seconds in zip(tables, found, strict=True):
                places = rows.select(PAGE, PLACE).rows()
                for row, second in seconds.items():
                    passes[places[row][0]][places[row][1]] = second
    return [_placed(page, passes[at]) if at in passes else page for at, page in enumerate(pages)]


def _refuse_a_repeated_hour(logs: dict[int, Page], fresh: Collection[int]) -> None:
    logs = {at: page for at, page in logs.items() if _zone_of(page.mapped.frame) is None}
    spans = _spans(logs)
    new = {at: logs[at] for at in fresh if at in spans}
    for night in (night for year in _years(new, spans) for night in _nights(year)):
        found = []
        for span in night:
            near = _reaching(spans, span)
            stacked = any(_is_stack(logs[at].mapped.table.row_numbers) for at in near)
            meeting = any(
                span.start <= max(one[0], other[0]) <= min(one[1], other[1]) < span.end
                for one, other in combinations((spans[at] for at in near), 2)
            )
            if new.keys().isdisjoint(near) or not (stacked or meeting):
                continue
            tables = _files({at: logs[at] for at in near}, span)
            if tables and (pair := written_twice([_file(rows, logs) for rows in tables], span)):
                names = dict.fromkeys(logs[tables[at][PAGE][0]].mapped.table.name for at in pair)
                found.append((" and ".join(names), EPOCH + timedelta(microseconds=span.start)))
        if len(found) == 1:  # Files that disagree for longer are corrections.
            raise InputError(f"{found[0][0]}: {clock_goes_back(found[0][1])}")


def _spans(logs: dict[int, Page]) -> dict[int, tuple[int, int]]:
    """Return each page's first and last time on the clock. An excerpt has those rows too."""
    spans = {at: span_of(page.mapped.frame.select(ON_THE_CLOCK)) for at, page in logs.items()}
    return {at: span for at, span in spans.items() if span}


def _reaching(spans: dict[int, tuple[int, int]], span: Span, margin: int = 0) -> list[int]:
    start, end = span.start - margin, span.end + margin
    return [at for at, (first, last) in spans.items() if first < end and start <= last]


def _years(logs: dict[int, Page], spans: dict[int, tuple[int, int]]) -> list[int]:
    years: set[int] = set()
    for at in logs.keys() & spans.keys():
        first, last = np.array(spans[at], "datetime64[us]").astype("datetime64[Y]").astype(int)
        times = logs[at].mapped.frame["time"]
        years |= (
            {1970 + int(first)} if first == last else set(times.dt.year().drop_nulls().unique())
        )
    return sorted(year for year in years if year < date.max.year)


@cache
def _repeated(zone: str, year: int) -> list[Span]:
    """Return the times that a zone's clocks show twice in a year. All change on a quarter hour."""
    grid = pl.datetime_range(date(year, 1, 1), date(year + 1, 1, 1), "15m", eager=True)
    first, second = (
        grid.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.epoch("us")
        for which in ("earliest", "latest")
    )
    twice = (first != second).fill_null(False).to_numpy()
    edges = grid.dt.epoch("us").to_numpy()[np.flatnonzero(np.diff(twice, prepend=False))].tolist()
    return list(map(Span, edges[::2], edges[1::2]))


def _nights(year: int) -> Iterator[list[Span]]:
    """Yield the hours of each weekend night on which clocks may go back somewhere."""
    for day in (datetime(year, 1, 1) + timedelta(days) for days in range(365)):
        if day.month in CHANGE_MONTHS and day.weekday() in (SATURDAY, SUNDAY):
            midnight = (day - EPOCH) // timedelta(microseconds=1)
            starts = (midnight + ((hour + 12) % 24 - 12) * HOUR for hour in CHANGE_HOURS)
            yield [Span(start, start + HOUR) for start in starts]


def _zone_of(frame: pl.DataFrame) -> str | None:
    return getattr(frame.schema["time"], "time_zone", None)


def _states_no_offset(page: Page) -> bool:
    timing = {header: column for header, column in page.mapped.columns.items() if column.is_time}
    as_written = in_channels(page.mapped.table, timing, None, logged=False, lead=page.lead)
    return _zone_of(as_written) is None


def _is_stack(row_numbers: pl.Series) -> bool:
    return bool((row_numbers.diff() <= 0).any())


def _files(pages: dict[int, Page], span: Span) -> list[pl.DataFrame]:
    """Return the rows around a span, file by file. Parts are joined, and stacks taken apart."""
    near = {}
    for at, page in pages.items():
        mapped = page.whole()
        numbers = mapped.table.row_numbers.cast(pl.Int64)
        # A stack repeats row numbers, and an excerpt has no use for places.
        place = numbers if page.mapped.table.part else pl.int_range(len(numbers), eager=True)
        near[at] = mapped.frame.select(
            pl.selectors.numeric() - pl.selectors.by_name(*OUTCOMES, require_all=False),
            ON_THE_CLOCK.dt.epoch("us"),
            pl.lit(at).alias(PAGE),
            place.alias(PLACE),
            numbers.alias(ROW),
        ).filter(time.is_between(span.start - AROUND, span.end + AROUND))
    parts = {page.digest: at for at, page in pages.items() if page.mapped.table.part}
    before = {
        at: parts[part.follows]
        for at, page in pages.items()
        if (part := page.mapped.table.part) and part.follows in parts
    }
    files = []
    for last in sorted(pages.keys() - before.values()):
        chain = [last]
        while chain[0] in before and before[chain[0]] not in chain:
            chain.insert(0, before[chain[0]])
        rows = pl.concat([near[at] for at in chain], how="diagonal_relaxed")
        begins = (pl.col(ROW).diff() <= 0).fill_null(False)
        files += [
            file for _, file in rows.group_by(begins.cum_sum().alias(""), maintain_order=True)
        ]
    return files


def _file(rows: pl.DataFrame, logs: dict[int, Page]) -> TimedFile:
    at, place = rows.select(PAGE, PLACE).row(0)
    table = logs[at].mapped.table
    stem = re.sub(r"\.\w+$", "", table.name)
    name = [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", stem)]
    stacked = _is_stack(table.row_numbers) or table.name.endswith(", overlaps")
    return TimedFile(
        rows["time"].to_numpy(),
        rows.drop("time", PAGE, PLACE, ROW),
        ranks=([] if stacked else name, (at, place)),
        whole=not stacked,
    )


def _placed(page: Page, passes: dict[int, bool]) -> Page:
    table = page.mapped.table
    if not table.part:
        places = pl.int_range(table.height, eager=True)
        return replace(page, mapped=_retimed(page.mapped, places, passes))
    excerpt = _retimed(page.mapped, table.row_numbers, passes)
    return RetimedPage(**vars(replace(page, mapped=excerpt)), passes=tuple(sorted(passes.items())))


def _retimed(mapped: Mapped, places: pl.Series, passes: dict[int, bool]) -> Mapped:
    if "time" not in mapped.frame.columns:
        return mapped
    second = pl.lit(places.replace_strict(passes, default=None, return_dtype=pl.Boolean))
    which = pl.when(second).then(pl.lit("latest")).otherwise(pl.lit("earliest"))
    placed = ON_THE_CLOCK.dt.replace_time_zone(_zone_of(mapped.frame), ambiguous=which)
    times = pl.when(second.is_null()).then(time).otherwise(placed)
    return replace(mapped, frame=mapped.frame.with_columns(time=times))
