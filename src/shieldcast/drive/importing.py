"""Adds files to a drive. All is worked out and checked in memory before anything is written."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from shieldcast.channels import ATTITUDE, channel
from shieldcast.drive import settings_file
from shieldcast.drive.review import review
from shieldcast.drive.store import SIMULATED, Drive, Entry
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.readers import mapping
from shieldcast.readers.cadence import OPENING_ROWS, row_interval
from shieldcast.readers.columns import IGNORE, Column
from shieldcast.readers.table import Table

FAST_SECONDS = 10
RESAMPLED_SECONDS = 60
"""Five steps of a log faster than that would end before anyone could act, so it is resampled."""


@dataclass(frozen=True)
class MappedColumn:
    header: str
    channel: str
    unit: str
    multiplier: float
    """What the column's values are multiplied by, to be in the channel's unit and sign."""


@dataclass(frozen=True)
class ImportSummary:
    added: list[str]
    already_there: list[str]
    rows: int
    """In the drive's whole log."""
    mapped: list[MappedColumn]
    left_out: list[str]
    notes: list[str]
    """Every choice made between meanings, and whatever looks wrong."""
    simulated: bool


def stage(
    drive: Drive,
    tables: Sequence[Table],
    asked: Mapping[str, str],
    *,
    time_zone: str | None = None,
    trusted: bool = False,
) -> tuple[Drive, ImportSummary]:
    """Return the drive as it would be with these tables, unsaved.

    `asked` holds the user's `--map` options. Unless `trusted` to be logs, the tables must hold
    an attitude channel between them.
    """
    offered = {(entry := _entry(table)).digest: (entry, table) for table in tables}
    held = {entry.digest for entry in drive.entries}
    new = [pair for digest, pair in offered.items() if digest not in held]
    columns, notes = _map(drive, [table for _, table in new], asked)
    known = drive.settings.columns | columns

    def channels(table: Table) -> set[str]:
        return {column.channel for column in mapping.columns_of(table, known).values()} - {IGNORE}

    if (
        new
        and not (trusted and held)
        and not any(channels(table) & set(ATTITUDE) for table in tables)
    ):
        raise _no_attitude(new[0][1], notes)
    for entry, table in list(new):
        if len(channels(table)) < 2 and not channels(table) & set(ATTITUDE):
            notes.append(f"{table.name} holds no log that is recognised, so it is left out.")
            new.remove((entry, table))
    entries = (*drive.entries, *(entry for entry, _ in new))
    if len({entry.simulated for entry in entries}) > 1:
        raise InputError(f"{drive.folder} would mix simulated and real rows. Use a new folder.")

    toml = settings_file.with_columns(drive.toml, columns)
    if time_zone:
        toml = settings_file.with_values(toml, "log", {"time_zone": time_zone})
    staged = replace(drive, toml=toml, entries=entries, unsaved=tuple(table for _, table in new))
    if not set(staged.log.columns) & set(ATTITUDE):
        raise _no_attitude(staged.tables[-1], notes)
    interval = row_interval(staged.log.head(OPENING_ROWS))
    if not held and not staged.settings.log.step_seconds and interval and interval < FAST_SECONDS:
        staged = replace(
            staged, toml=settings_file.with_values(toml, "log", {"step_seconds": RESAMPLED_SECONDS})
        )
        notes.append(
            f"Rows are {interval:g} s apart, so forecasts step by {RESAMPLED_SECONDS} s. Every row "
            "is kept. To change the step, set log.step_seconds in drive.toml."
        )

    shown = tables or staged.tables
    used = {
        h: c
        for table in shown
        for h, c in mapping.columns_of(table, known).items()
        if c.channel != IGNORE
    }
    headers = dict.fromkeys(header for table in shown for header in table.frame.columns)
    return staged, ImportSummary(
        added=[entry.name for entry, _ in new],
        already_there=[entry.name for digest, (entry, _) in offered.items() if digest in held],
        rows=staged.log.height,
        mapped=[_described(header, column) for header, column in used.items()],
        left_out=[header for header in headers if header not in used and header != SIMULATED],
        notes=list(dict.fromkeys(notes + review(staged))),
        simulated=staged.simulated,
    )


def _entry(table: Table) -> Entry:
    text = io.BytesIO()
    table.frame.select(~pl.selectors.nested()).write_csv(text)
    simulated = (
        SIMULATED in table.frame.columns
        and table.frame[SIMULATED].cast(pl.String).str.contains("(?i)^(true|1)").any()
    )
    digest = hashlib.sha256(text.getbuffer()).hexdigest()[:24]
    return Entry(
        name=table.name, digest=digest, decimal_comma=table.decimal_comma, simulated=simulated
    )


def _map(
    drive: Drive, tables: Sequence[Table], asked: Mapping[str, str]
) -> tuple[dict[str, Column], list[str]]:
    """Return the lines to add to the column map, or to change in it, with notes."""
    known = drive.settings.columns
    columns: dict[str, Column] = {}
    notes: list[str] = []
    if asked:
        everything = [*drive.tables, *tables]
        columns = mapping.requested(asked, everything)
        for table in everything:
            chosen = mapping.columns_of(table, columns)
            wanted = {column.channel for column in chosen.values()} - {IGNORE}
            for header, column in mapping.columns_of(table, known).items():
                if header not in chosen and column.channel in wanted:
                    columns[header] = Column(channel=IGNORE)
                    notes.append(f'"{header}" is no longer used for {column.channel}.')
    for table in tables or drive.tables:
        for step in (mapping.propose, mapping.settle_units) if tables else (mapping.settle_units,):
            found, said = step(table, known | columns)
            columns |= found
            notes += said
    return columns, notes


def _described(header: str, column: Column) -> MappedColumn:
    if column.is_time:
        return MappedColumn(header, column.channel, column.unit or "", 1.0)
    return MappedColumn(
        header, column.channel, column.unit or channel(column.channel).unit, column.multiplier()
    )


def _no_attitude(table: Table, notes: Sequence[str]) -> NotEnoughDataError:
    headers = table.frame.columns
    more = f" and {len(headers) - 30} more" if len(headers) > 30 else ""
    return NotEnoughDataError(
        f"{table.name} has no attitude channel: no column with values was recognised as a "
        f"deviation, roll, pitch or azimuth. Its columns are "
        f"{mapping.quoted(h[:40] for h in headers[:30])}{more}. "
        + "".join(f"{note} " for note in notes)
        + f"Name each with an option such as {mapping.option('COLUMN', 'head_horizontal')}. "
        "`shieldcast channels` lists the names."
    )
