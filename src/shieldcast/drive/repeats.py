"""Recognises an offered table as one that the drive holds already, or has exported."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from shieldcast.channels import is_channel
from shieldcast.drive import copies
from shieldcast.drive.exporting import TABLES
from shieldcast.drive.outline import span_of
from shieldcast.drive.store import SIMULATED, Drive
from shieldcast.errors import InputError
from shieldcast.readers.columns import Column
from shieldcast.readers.kinds import PLAN
from shieldcast.readers.log import in_channels
from shieldcast.readers.table import Table


def by_file(tables: Sequence[Table]) -> list[list[Table]]:
    """Put the parts of each large file together. Any other table stands alone."""
    files: list[list[Table]] = []
    for table in tables:
        if not (files and table.part and table.part.follows):
            files.append([])
        files[-1].append(table)
    return files


def as_held(tables: Sequence[Table], drive: Drive) -> Iterator[Table]:
    """Put the drive's own copy in place of a large file that it holds as one table."""
    for parts in by_file(tables):
        height = sum(part.height for part in parts)
        held = zip(drive.entries, drive.tables, strict=True) if parts[0].part else ()
        alike = {e.digest: own for e, own in held if not own.part and own.height == height}
        own = alike.get(copies.digest_of(parts)) if alike else None
        yield from [replace(own, name=parts[0].name)] if own else parts


def is_export(table: Table, drive: Drive) -> bool:
    """Tell the drive's own table, which is in channel units and must not be converted again."""
    frame = table.frame.drop(SIMULATED, strict=False)
    if not all(map(is_channel, frame.columns)):
        return False
    plain = {name: Column(channel=name) for name in frame.columns}
    if table.part and _is_of_the_log(table, plain, drive):
        return True
    names = (name for name in TABLES if name != "log" or drive.row_count() == table.height)
    shape = (table.height, frame.width)
    alike = [own for name in names if (own := TABLES[name](drive)).shape == shape]
    if alike:
        with suppress(InputError):
            frame = in_channels(table.whole(), plain, drive.settings.log.time_zone)
    return any(_rounded(frame).equals(_rounded(own)) for own in alike)


def _is_of_the_log(table: Table, plain: Mapping[str, Column], drive: Drive) -> bool:
    """Tell whether a part of a large file is a run of the log's own rows."""
    try:
        frame = in_channels(table.whole(), plain, drive.settings.log.time_zone)
    except InputError:
        return False
    if drive.ordered_by == "time" and (span := span_of(frame)):
        own = drive.logbook.between(*span)
    elif set(frame.columns) == set(drive.log.columns):
        own = drive.log.slice(table.row_numbers[0] - 2, frame.height)  # Under one row of headers.
    else:
        return False
    if own.height != frame.height:
        return False
    if "ring" in frame:  # An export has a ring in every row, whether or not its file stated one.
        stated = own.get_column("ring", default=frame["ring"])
        own = own.with_columns(stated.fill_null(frame["ring"]))
    return _rounded(frame).equals(_rounded(own))


def _rounded(frame: pl.DataFrame) -> pl.DataFrame:
    """Excel keeps fewer digits than the drive does, and an empty column has no type."""
    filled = frame.select(sorted(column.name for column in frame if column.count()))
    on_grid = pl.selectors.by_name(*PLAN, require_all=False)  # Too large for Float32's digits.
    return filled.with_columns(
        (pl.selectors.numeric() - on_grid).cast(pl.Float32), on_grid.round(6)
    )
