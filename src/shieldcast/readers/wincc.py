"""Siemens WinCC exports, in which each value has its own time.

The long form has a row for each value: `VarName;TimeString;VarValue;Validity;Time_ms`. The trend
form has a pair of columns for each tag: `NAME Time` and `NAME ValueY`.
"""

import re
from contextlib import suppress
from datetime import datetime

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.cells import as_number
from shieldcast.readers.files import SHEET_CELLS, check_columns, check_limit
from shieldcast.readers.headers import distinct
from shieldcast.readers.table import Table, spill
from shieldcast.readers.times import as_time

LONG = {"VarName", "TimeString", "VarValue"}
TREND = re.compile(r"(.+) ValueY")

ZERO = datetime(1899, 12, 30)
MS_PER_COUNT = 86.4
"""`Time_ms` counts millionths of a day from `ZERO`."""

CYCLIC = 0.9
"""A tag that is in this share of the rows is logged every cycle, so its gaps are real."""


def by_time(tables: list[Table]) -> list[Table]:
    """Return a file's WinCC exports with one row per time, and any other tables as they are."""
    if tables[0].part and _is_wincc(tables[0]):  # One time's values may lie in any of the parts.
        return spill([_by_time(tables)])
    return [_by_time([table]) if _is_wincc(table) else table for table in tables]


def _is_wincc(table: Table) -> bool:
    return set(table.frame.columns) >= LONG or any(map(TREND.fullmatch, table.frame.columns))


def _by_time(parts: list[Table]) -> Table:
    table = parts[0]
    if set(table.frame.columns) >= LONG:
        values = _timed(pl.concat(_long(part.whole()) for part in parts))
    else:
        values = pl.concat(_trends(part.whole()) for part in parts)
    values = values.drop_nulls(["tag", "time"])
    tags = values["tag"].unique(maintain_order=True)
    if tags.is_empty():
        raise InputError(f"{table.name} has no logged values. Check the export that made it.")
    check_columns(table.name, len(tags))
    cells = len(tags) * values["time"].n_unique()
    check_limit(table.name, cells, 10 * SHEET_CELLS, "cells", "Export fewer tags or days.")
    numbers = list(map(str, range(len(tags))))
    rows = values.with_columns(
        pl.col("tag").replace_strict(tags, numbers),
        pl.col("value").fill_null(float("nan")),  # Logged but unusable, as against not logged.
        turn=pl.int_range(pl.len()).over("tag", "time"),  # Within a second, or a repeated hour.
    ).pivot("tag", index=["time", "turn", "run"], values="value", maintain_order=True)

    notes = table.notes
    if slow := [number for number in numbers if rows[number].count() < CYCLIC * rows.height]:
        rows = rows.with_columns(moment=_moments(rows["time"])).with_columns(map(_held, slow))
        notes += (
            f"{table.name}: tags that are logged less often than others ({len(slow)}) keep each "
            "value until their next, but not over a stop of the logger.",
        )
    frame = rows.select("time", pl.col(numbers).fill_nan(None))
    frame.columns = distinct(["time", *tags])
    return Table(table.name, frame, notes=notes)


def _long(table: Table) -> pl.DataFrame:
    frame = table.frame
    absent = pl.Series(dtype=pl.Float64).clear(frame.height)
    valid = as_number(frame.get_column("Validity", default=absent), "").ne_missing(0)
    return frame.select(
        tag=pl.col("VarName").cast(pl.String),
        time=pl.col("TimeString").cast(pl.String),
        value=pl.when(valid).then(as_number(frame["VarValue"], table.thousands)),
        count=as_number(frame.get_column("Time_ms", default=absent), table.thousands),
    )


def _timed(values: pl.DataFrame) -> pl.DataFrame:
    """Number the logger's runs, drop its own marks, and take the times that need no date order."""
    stops = pl.col("tag").eq_missing("$RT_OFF$").cum_sum()
    values = values.with_columns(run=stops).filter(~pl.col("tag").str.contains(r"^\$.*\$$"))
    counts = values["count"]
    # Saved again from Excel, the counts may be cut to 4.5364E+10, and then only the text is right.
    whole = counts.is_between(2e10, 8e10).all(ignore_nulls=False)
    if whole and counts.n_unique() >= values["time"].n_unique() and (counts % 1e5 != 0).any():
        # Some panels drop the count's decimals, which puts it up to one count early.
        seconds = ((pl.col("count") + 1) * MS_PER_COUNT // 1000).cast(pl.Int64)
        return values.with_columns(time=ZERO + pl.duration(seconds=seconds, time_unit="us"))
    return values


def _trends(table: Table) -> pl.DataFrame:
    trends = []
    for cells in table.frame:
        if found := TREND.fullmatch(cells.name):
            if (clock := f"{found[1]} Time") not in table.frame.columns:
                raise InputError(
                    f'{table.name}: the WinCC trend "{cells.name}" has no "{clock}" beside it. '
                    "Export it again with its time column."
                )
            value, time = as_number(cells, table.thousands), pl.col(clock).cast(pl.String)
            trends.append(table.frame.select(tag=pl.lit(found[1]), time=time, value=value, run=0))
    return pl.concat(trends)


def _moments(times: pl.Series) -> pl.Series:
    """Return times to put rows in order by. A doubt over days and months is raised on import."""
    with suppress(InputError):
        return as_time(times, None, None)
    return as_time(times, None, "dmy")


def _held(tag: str) -> pl.Expr:
    """Carry each value on, for no longer than the tag ever goes between two of its own."""
    logged = pl.when(pl.col(tag).is_not_null()).then("moment")
    longest = logged.drop_nulls().sort().diff().max()
    age = pl.col("moment") - logged.forward_fill().over("run", order_by="moment")
    carried = pl.col(tag).forward_fill().over("run", order_by="moment")
    return pl.when(age <= longest).then(carried).otherwise(tag).alias(tag)
