"""Applies the column map to tables, and joins them into one log."""

from collections.abc import Mapping, Sequence

import polars as pl

from shieldcast.channels import in_order
from shieldcast.errors import InputError
from shieldcast.readers.cadence import Cadence, cadence_of
from shieldcast.readers.columns import IGNORE, Column
from shieldcast.readers.mapping import columns_of, option
from shieldcast.readers.table import Table
from shieldcast.readers.times import as_time

LARGEST_RING = 1_000_000


def in_channels(table: Table, known: Mapping[str, Column], zone: str | None) -> pl.DataFrame:
    """Return a table's mapped columns in channel names and units, row for row."""
    columns = columns_of(table, known)
    headers: dict[str, str] = {}
    for header, column in columns.items():
        if column.channel != IGNORE and headers.setdefault(column.channel, header) != header:
            raise InputError(
                f'{table.name}: "{headers[column.channel]}" and "{header}" are both mapped to '
                f'{column.channel}. Map one to "{"date" if column.is_time else IGNORE}".'
            )
    channels = {
        channel: table.numbers(header) * columns[header].multiplier()
        for channel, header in headers.items()
        if not columns[header].is_time
    }
    if "ring" in channels:
        ring = channels["ring"].floor()
        channels["ring"] = ring.set(ring.abs().fill_null(0) > LARGEST_RING, None).cast(pl.Int64)
    if timing := [headers[part] for part in ("date", "time") if part in headers]:
        channels["time"] = _times(table, timing, columns[timing[0]].unit, zone)
    return pl.DataFrame(channels)


def _times(table: Table, headers: Sequence[str], order: str | None, zone: str | None) -> pl.Series:
    cells = table.frame[headers[0]]
    place = f'{table.name}, column "{headers[0]}"'
    try:
        times = as_time(cells, table.frame[headers[1]] if headers[1:] else None, order, zone)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    unread = cells.filter(times.is_null()).drop_nulls()
    if len(unread) > max(3, 0.1 * len(cells)) or (len(unread) and times.null_count() == len(times)):
        raise InputError(
            f'{place}: "{unread[0]}" is not a date{f" in the order {order}" if order else ""} with '
            f"a time. If dates have a column of their own, add {option('COLUMN', 'date')}. "
            f"To go by the order of the rows instead, add {option(headers[0], IGNORE)}."
        )
    return times


def join(frames: Sequence[pl.DataFrame], cadence: Cadence | None) -> pl.DataFrame:
    """Return one log, in order. Where frames overlap, a later one's values replace an earlier's.

    A row is left out if it repeats another, or lacks the time or ring that would place it.
    """
    frames = [frame.select(column for column in frame if column.count()) for frame in frames]
    frames = [frame for frame in frames if frame.width]
    keys = [name for name in ("time", "ring") if all(name in frame.columns for frame in frames)]
    if not keys and any({"time", "ring"} & set(frame.columns) for frame in frames):
        raise InputError(
            "These files share neither a time nor a ring column, so their rows cannot be put in "
            "order. Map one of the two in every file."
        )
    if not frames:
        return pl.DataFrame()
    log = pl.concat(frames, how="diagonal")
    if keys:
        log = _merged(frames, keys)
        if "ring" in keys and (cadence or cadence_of(log)) == "ring":
            log = _last_of_each(pl.concat(frames, how="diagonal").drop_nulls("ring"), ["ring"])
    if "ring" in log.columns:
        log = log.with_columns(pl.col("ring").forward_fill())
    return log.select(in_order(log.columns))


def _merged(frames: Sequence[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    """Match rows by key. Those that share one within a frame, as under a coarse clock, all stay."""
    numbered = []
    for frame in frames:
        frame = frame.drop_nulls(keys[0])
        turn = pl.lit(0, dtype=pl.Int64)
        if frame[keys[0]].is_duplicated().any():
            if "time" in keys or frame["ring"].n_unique() * 2 >= frame.height:
                frame = frame.unique(maintain_order=True)
            turn = pl.int_range(pl.len()).over(keys)
        numbered.append(frame.with_columns(turn=turn))
    return _last_of_each(pl.concat(numbered, how="diagonal"), [*keys, "turn"]).drop("turn")


def _last_of_each(log: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    if log[keys[0]].is_duplicated().any():
        log = log.group_by(keys).agg(pl.all().drop_nulls().last())
    return log.sort(keys)
