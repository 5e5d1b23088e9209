"""The column map: proposing what a table's columns mean, and applying it."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl
from pydantic import ValidationError

from shieldcast.channels import COVARIATE, DEVIATIONS, NAMES, PLANES, channel, family
from shieldcast.errors import InputError
from shieldcast.readers.cells import as_number, finite, measured
from shieldcast.readers.headers import (
    BRACKETS,
    LOG_WORDS,
    UNITLESS,
    Guess,
    Vocabulary,
    fold,
    meanings,
    recognise,
    split_unit,
)
from shieldcast.readers.table import Table
from shieldcast.readers.times import as_time, date_order, localised
from shieldcast.readers.units import IGNORE, Column

METRES_BELOW = 0.2
"""No guidance system holds a shield within this many millimetres for long."""

LARGEST_RING = 1_000_000
RING_LABEL = r"(?i)^(?:ring|r|no\.?|第|#) ?|环$"


def columns_of(table: Table, known: Mapping[str, Column]) -> dict[str, Column]:
    """Return the lines of the column map that apply to a table, by its own headers."""
    folded = {fold(header): column for header, column in known.items()}
    return {
        header: folded[fold(header)] for header in table.frame.columns if fold(header) in folded
    }


def requested(asked: Mapping[str, str], tables: Sequence[Table]) -> dict[str, Column]:
    """Turn `{header: "[-]channel[:unit]"}`, as given to `--map`, into lines of the column map."""
    headers = list(dict.fromkeys(header for table in tables for header in table.frame.columns))
    columns = {}
    for name, meaning in asked.items():
        matches = [h for h in headers if fold(name) == fold(h)] or [
            h for h in headers if fold(name) == fold(split_unit(h)[0])
        ]
        if not matches:
            close = difflib.get_close_matches(name, headers, n=3, cutoff=0.5) or headers[:8]
            raise InputError(
                f"{option(name, meaning)}: no column has that header. "
                f"The nearest are {quoted(close)}."
            )
        channel, _, unit = (part.strip() for part in meaning.partition(":"))
        sign: Literal[1, -1] = -1 if channel.startswith("-") else 1
        channel = channel.lower().lstrip("-")
        for header in matches:
            stated = split_unit(header)[1] if _has_unit(channel) else None
            try:
                columns[header] = Column(channel=channel, unit=unit or stated, sign=sign)
            except ValidationError as error:
                raise InputError(
                    f"{option(name, meaning)}: {error.errors()[0]['ctx']['error']}"
                ) from None
    return columns


def propose(
    table: Table, known: Mapping[str, Column], others: Sequence[Table], vocabulary: Vocabulary
) -> tuple[dict[str, Column], list[str]]:
    """Return new lines for the headers that `known` lacks, and notes on every doubt.

    The lines will apply to the drive's `others` too, so none may clash there.
    """
    mapped = columns_of(table, known)
    rivals: dict[str, dict[str, Guess]] = defaultdict(dict)
    notes: list[str] = []
    for header in table.frame.columns:
        if header in mapped or not table.frame[header].count():
            continue
        if not (guess := recognise(header, vocabulary)):
            notes += _hints(header, vocabulary)
        elif _line(guess):
            rivals[guess.channel][header] = guess
        else:
            notes.append(f'"{header}" is not in a unit of {guess.channel}, so it is left out.')

    columns = {}
    for meant, guesses in rivals.items():
        top = max(guess.rank for guess in guesses.values())
        best = [header for header, guess in guesses.items() if guess.rank == top]
        used = _supplying_column(meant, best[0], known, [table, *others])
        if used is None and len(best) > 1:
            notes.append(
                f"{quoted(best)} could each be {meant}, so none is used. "
                f"To choose: {option(best[0], meant)}."
            )
            continue
        if used is None and (line := _line(guesses[best[0]])):
            used, columns[best[0]] = best[0], line
            if not guesses[used].sure:
                notes.append(
                    f'"{used}" is taken for {meant}{f" in {line.unit}" if line.unit else ""}, '
                    f"but does not say so for certain. To change that: {option(used, 'CHANNEL')}."
                )
        if unused := [header for header in guesses if header != used]:
            notes.append(
                f'"{used}" is used for {meant}, and not {quoted(unused)}. '
                f"To change that: {option(unused[0], meant)}."
            )
    return columns, notes


def _has_unit(channel: str) -> bool:
    return family(channel) not in (*UNITLESS, *NAMES, COVARIATE, IGNORE)


def _line(guess: Guess) -> Column | None:
    try:
        return Column(channel=guess.channel, unit=guess.unit)
    except ValidationError:
        return None


def _supplying_column(
    channel: str, header: str, known: Mapping[str, Column], tables: Sequence[Table]
) -> str | None:
    """Return the column that already supplies a channel in any table that has this header."""
    for table in tables:
        if fold(header) in map(fold, table.frame.columns):
            for holder, column in columns_of(table, known).items():
                if column.channel == channel:
                    return holder
    return None


def _hints(header: str, vocabulary: Vocabulary) -> list[str]:
    """Return a note on a header that is nearly recognised."""
    name = split_unit(header)[0]
    words = meanings(name) if vocabulary is LOG_WORDS else []
    guess = recognise(re.sub(BRACKETS, "", name), vocabulary)
    if guess or words == ["station"]:
        channel = guess.channel if guess else "chainage"
        meaning = channel if not _has_unit(channel) else f"{channel}:UNIT"
        return [
            f'"{header}" may be {channel}, but is left out. To use it: {option(header, meaning)}.'
        ]
    return [
        f'"{header}" is a deviation, but not clearly of the head or the tail, so it is '
        f"left out. To use it: {option(header, f'tail_{plane}')}, or head_{plane}."
        for plane in PLANES
        if plane in words and "deviation" in words and not {"head", "tail"} & set(words)
    ]


def settle_dates(
    tables: Sequence[Table], known: Mapping[str, Column]
) -> tuple[dict[str, Column], list[str]]:
    """Return the date orders that tables show between them, with notes."""
    found: dict[str, list[tuple[Table, str, Column]]] = defaultdict(list)
    for table in tables:
        for header, column in columns_of(table, known).items():
            if column.is_time and not column.unit and table.frame[header].dtype == pl.String:
                found[fold(header)].append((table, header, column))
    columns, notes = {}, []
    for places in found.values():
        table, header, column = places[-1]
        try:
            order = date_order(pl.concat([table.frame[header] for table, header, _ in places]))
        except InputError as error:
            raise InputError(
                f'{table.name}, column "{header}": {error} '
                f"Say which, as in {option(header, f'{column.channel}:dmy')}."
            ) from None
        if order:
            columns[header] = Column(channel=column.channel, unit=order)
            notes.append(
                f'Dates in "{header}" are read as {order}: no other order keeps them together.'
            )
    return columns, notes


def refuse_metres(table: Table, known: Mapping[str, Column], others: Sequence[Table]) -> None:
    """Refuse deviations and uplifts that state no unit and are too small to be in millimetres.

    A unit for the header would apply to the `others` too. So where one of them is in millimetres
    under it, these rows are let in, to be set aside and ruled on by themselves.
    """
    for header, column in columns_of(table, known).items():
        if column.channel in (*DEVIATIONS, "uplift") and column.unit is None:
            sizes = _sizes(table, header)
            # A day's survey may be a few rows, but true ones this small are whole tenths.
            enough = len(sizes) >= 10
            if column.channel == "uplift":
                enough = len(sizes) >= 3 and 2 * (sizes != sizes.round(1)).sum() > len(sizes)
            if not enough or (size := sizes.quantile(0.95) or 0) >= METRES_BELOW:
                continue
            alike = (
                _sizes(other, name)
                for other in others
                for name in columns_of(other, {header: column})
            )
            if not any((each.quantile(0.95) or 0) >= 1 for each in alike):
                raise InputError(
                    f'{table.name}, column "{header}": nearly all values lie within ±{size:.2g}, '
                    f"which looks like metres. Add {option(header, f'{column.channel}:m')}, "
                    "or :mm to keep them as they are."
                )


def _sizes(table: Table, header: str) -> pl.Series:
    sizes = as_number(table.frame[header], table.thousands).abs()
    return sizes.filter(sizes > 0)


def option(header: str, meaning: str) -> str:
    """Return a `--map` option in double quotes, which Windows shells take too."""
    return f'--map "{header}={meaning}"'


def quoted(headers: Iterable[str]) -> str:
    return ", ".join(f'"{header}"' for header in headers)


@dataclass(frozen=True)
class Mapped:
    """An imported table, beside what the column map makes of it."""

    kind: str
    table: Table
    columns: dict[str, Column]
    frame: pl.DataFrame
    """This holds the table's rows, one for one, in channel names and units."""

    def header(self, channel: str) -> str | None:
        return next((h for h, column in self.columns.items() if column.channel == channel), None)

    def blank(self, channel: str) -> pl.Series:
        """Mark the rows with nothing written for a channel, as against something unreadable."""
        parts = ("date", "time") if channel == "time" else (channel,)
        cells = self.table.frame.select(filter(None, map(self.header, parts)))
        return cells.select(pl.all_horizontal(pl.all().is_null())).to_series()


def in_channels(
    table: Table,
    known: Mapping[str, Column],
    zone: str | None,
    *,
    logged: bool = True,
    lead: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Return a table's mapped columns in channel names and units, row for row.

    Only among rows `logged` one after another does a step back in time show a change of clock.
    A part of a file has a `lead`, which may hold such a step, or the date of its first rows.
    """
    columns = columns_of(table, known)
    headers: dict[str, str] = {}
    for header, column in columns.items():
        if column.channel != IGNORE and headers.setdefault(column.channel, header) != header:
            first = headers[column.channel]
            spare = option(first, "date") if column.channel == "time" else option(header, IGNORE)
            raise InputError(
                f'{table.name}: "{first}" and "{header}" are both mapped to {column.channel}. '
                f"Change one under [columns] in drive.toml, or import with {spare}."
            )
    channels = {
        name: _values(table.frame[header], columns[header], table.thousands)
        for name, header in headers.items()
        if not columns[header].is_time
    }
    for name in filter(_counts_rings, channels):
        channels[name] = channels[name].set(channels[name].abs().fill_null(0) > LARGEST_RING, None)
    if "ring" in channels:
        channels["ring"] = channels["ring"].floor().cast(pl.Int64)
    timing = [headers[part] for part in ("date", "time") if part in headers]
    clock = _after_lead(lead, table.frame.select(timing))
    if timing := [header for header in timing if clock[header].count()]:
        times = _times(replace(table, frame=clock), timing, columns[timing[0]].unit, zone, logged)
        channels["time"] = times.tail(table.frame.height)
    return pl.DataFrame(channels)


def lead_after(mapped: Mapped, lead: pl.DataFrame | None) -> pl.DataFrame:
    """Return the `lead` of the next part of a file, from this one's excerpt and its own lead."""
    cells = mapped.table.frame.select(filter(None, map(mapped.header, ("date", "time"))))
    return _after_lead(lead, cells).select(pl.all().forward_fill()).tail(cells.height)


def _after_lead(lead: pl.DataFrame | None, cells: pl.DataFrame) -> pl.DataFrame:
    return cells if lead is None else pl.concat([lead, cells], how="diagonal_relaxed")


def _counts_rings(channel: str) -> bool:
    return "ring" in family(channel).split("_")


def _values(cells: pl.Series, column: Column, thousands: str) -> pl.Series:
    multiplier = column.multiplier()
    if column.channel in NAMES:
        return cells.cast(pl.String).str.strip_suffix(".0" * cells.dtype.is_float())
    if column.channel == "partial":
        return cells.cast(pl.String).str.contains("(?i)^(true|y|1|是)")
    if _counts_rings(column.channel) and cells.dtype == pl.String:
        cells = cells.str.replace_all(RING_LABEL, "")
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64)
        return finite(numbers if multiplier == 1 else numbers * multiplier)
    target = channel(column.channel).unit
    return measured(cells, thousands, abs(multiplier), target) * column.sign


def _times(
    table: Table, headers: Sequence[str], order: str | None, zone: str | None, logged: bool
) -> pl.Series:
    cells = table.frame[headers[-1]]
    place = f'{table.name}, column "{headers[0]}"'
    try:
        times = as_time(table.frame[headers[0]], cells if headers[1:] else None, order)
        if headers[1:] and not logged and times.dtype == pl.Datetime("us", None):
            days = as_time(table.frame[headers[0]], None, order)
            times = times.zip_with(cells.is_not_null(), days)  # A date with no time beside it.
        if "utc" in meanings(headers[-1]):
            times = times.dt.replace_time_zone("UTC")
        times = localised(times, zone) if zone or logged else times
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    unread = table.frame.select(headers).filter(times.is_null() & cells.is_not_null())
    if unread.height > max(3, 0.1 * len(cells)) or not times.count():
        example = " ".join(str(unread[header][0]) for header in headers)
        ignore = " ".join(option(header, IGNORE) for header in headers)
        raise InputError(
            f'{place}: "{example}" is not a date{f" in the order {order}" if order else ""} with '
            f"a time{f' in {zone}' if zone else ''}. If dates have a column of their own, add "
            f"{option('COLUMN', 'date')}. To go by the order of the rows instead, add {ignore}."
        )
    return times
