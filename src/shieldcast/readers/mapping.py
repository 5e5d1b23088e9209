"""Proposes what a new table's columns mean, and never picks between two meanings in silence."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import polars as pl
from pydantic import ValidationError

from shieldcast.channels import DEVIATIONS, PLANES
from shieldcast.errors import InputError
from shieldcast.readers.columns import IGNORE, Column
from shieldcast.readers.headers import Guess, fold, meanings, recognise, split_unit
from shieldcast.readers.table import Table
from shieldcast.readers.times import date_order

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
        matches = [h for h in headers if fold(name) in (fold(h), fold(split_unit(h)[0]))]
        if not matches:
            close = difflib.get_close_matches(name, headers, n=3, cutoff=0.5) or headers[:8]
            raise InputError(
                f"{option(name, meaning)}: no column has that header. "
                f"The nearest are {quoted(close)}."
            )
        channel, _, unit = (part.strip() for part in meaning.partition(":"))
        for header in matches:
            stated = None if channel in ("time", "date", "ring", IGNORE) else split_unit(header)[1]
            line = {"channel": channel.lstrip("-").lower(), "unit": unit or stated}
            try:
                columns[header] = Column.model_validate(
                    line | {"sign": -1 if channel.startswith("-") else 1}
                )
            except ValidationError as error:
                raise InputError(
                    f"{option(name, meaning)}: {error.errors()[0]['ctx']['error']}"
                ) from None
    return columns


def propose(table: Table, known: Mapping[str, Column]) -> tuple[dict[str, Column], list[str]]:
    """Return new lines for the headers that `known` lacks, and notes on every doubt."""
    mapped = columns_of(table, known)
    taken = {column.channel for column in mapped.values()}
    rivals: dict[str, dict[str, Guess]] = defaultdict(dict)
    notes = []
    for header in table.frame.columns:
        if header in mapped or table.frame[header].null_count() == table.frame.height:
            continue
        if guess := recognise(header):
            rivals[guess.channel][header] = guess
        elif "deviation" in (words := meanings(header)):
            notes += [
                f'"{header}" is a deviation, but not clearly of the head or the tail, so it is '
                f"left out. To use it: {option(header, f'tail_{plane}')}, or head_{plane}."
                for plane in PLANES
                if plane in words
            ]

    columns = {}
    for channel, guesses in rivals.items():
        if channel in taken:
            continue
        top = max(guess.rank for guess in guesses.values())
        best = [header for header, guess in guesses.items() if guess.rank == top]
        others = [header for header in guesses if header != best[0]]
        if len(best) > 1:
            notes.append(
                f"{quoted(best)} could each be {channel}, so none is used. "
                f"To choose: {option(best[0], channel)}."
            )
            continue
        try:
            columns[best[0]] = Column(channel=channel, unit=guesses[best[0]].unit)
        except ValidationError:
            notes.append(f'"{best[0]}" is not in a unit of {channel}, so it is left out.')
            continue
        if others:
            notes.append(
                f'"{best[0]}" is used for {channel}, and not {quoted(others)}. '
                f"To change that: {option(others[0], channel)}."
            )
    return columns, notes


def settle_units(table: Table, known: Mapping[str, Column]) -> tuple[dict[str, Column], list[str]]:
    """Return the date orders that a table shows, with notes. Refuse deviations like metres."""
    columns, notes = {}, []
    for header, column in columns_of(table, known).items():
        if column.unit is not None:
            continue
        place = f'{table.name}, column "{header}"'
        if column.is_time:
            try:
                order = date_order(table.frame[header])
            except InputError as error:
                raise InputError(
                    f"{place}: {error} Say which, as in {option(header, f'{column.channel}:dmy')}."
                ) from None
            if order:
                columns[header] = Column(channel=column.channel, unit=order)
                notes.append(
                    f'Dates in "{header}" are read as {order}: no other order keeps them together.'
                )
        elif column.channel in DEVIATIONS:
            sizes = table.numbers(header).abs().to_frame().filter(pl.first() > 0).to_series()
            if len(sizes) >= 10 and (size := sizes.quantile(0.95) or 0) < METRES_BELOW:
                raise InputError(
                    f"{place}: nearly all values lie within ±{size:.2g}, which looks like metres. "
                    f"Add {option(header, f'{column.channel}:m')}, or :mm to keep them as they are."
                )
    return columns, notes


def option(header: str, meaning: str) -> str:
    """Return a `--map` option in double quotes, which Windows shells take too."""
    return f'--map "{header}={meaning}"'


def quoted(headers: Iterable[str]) -> str:
    return ", ".join(f'"{header}"' for header in headers)
