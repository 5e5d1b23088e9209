"""Proposes what a new table's columns mean, and never picks between two meanings in silence."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import polars as pl
from pydantic import ValidationError

from shieldcast.channels import DEVIATIONS, NAMES, PLANES
from shieldcast.errors import InputError
from shieldcast.readers.columns import IGNORE, Column
from shieldcast.readers.headers import (
    BRACKETS,
    LOG_WORDS,
    UNITLESS,
    Guess,
    fold,
    meanings,
    recognise,
    split_unit,
)
from shieldcast.readers.numbers import as_number
from shieldcast.readers.table import Table
from shieldcast.readers.times import date_order
from shieldcast.readers.vocabulary import Vocabulary

METRES_BELOW = 0.2
"""No guidance system holds a shield within this many millimetres for long."""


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
        channel = channel.lower()
        for header in matches:
            stated = split_unit(header)[1] if _has_unit(channel.lstrip("-")) else None
            line = {"channel": channel.lstrip("-"), "unit": unit or stated}
            try:
                columns[header] = Column.model_validate(
                    line | {"sign": -1 if channel.startswith("-") else 1}
                )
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
    for channel, guesses in rivals.items():
        top = max(guess.rank for guess in guesses.values())
        best = [header for header, guess in guesses.items() if guess.rank == top]
        used = _holder(channel, best[0], known, [table, *others])
        if used is None and len(best) > 1:
            notes.append(
                f"{quoted(best)} could each be {channel}, so none is used. "
                f"To choose: {option(best[0], channel)}."
            )
            continue
        if used is None and (line := _line(guesses[best[0]])):
            used, columns[best[0]] = best[0], line
            if not guesses[used].sure:
                notes.append(
                    f'"{used}" is taken for {channel}{f" in {line.unit}" if line.unit else ""}, '
                    f"but does not say so for certain. To change that: {option(used, 'CHANNEL')}."
                )
        if unused := [header for header in guesses if header != used]:
            notes.append(
                f'"{used}" is used for {channel}, and not {quoted(unused)}. '
                f"To change that: {option(unused[0], channel)}."
            )
    return columns, notes


def _has_unit(channel: str) -> bool:
    return channel not in (*UNITLESS, *NAMES, IGNORE)


def _line(guess: Guess) -> Column | None:
    try:
        return Column(channel=guess.channel, unit=guess.unit)
    except ValidationError:
        return None


def _holder(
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
