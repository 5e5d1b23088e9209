"""Adds files to a drive. All is worked out and checked in memory before anything is written."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from shieldcast.channels import ATTITUDE, channel, is_channel
from shieldcast.drive import settings_file
from shieldcast.drive.review import review
from shieldcast.drive.store import SIMULATED, Drive, Entry
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.readers import mapping
from shieldcast.readers.cadence import OPENING_ROWS, row_interval
from shieldcast.readers.columns import IGNORE, Column
from shieldcast.readers.headers import UNITLESS
from shieldcast.readers.log import in_channels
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
    if held and not asked:
        held |= {digest for digest, (_, table) in offered.items() if _is_export(table, drive)}
    new = [pair for digest, pair in offered.items() if digest not in held]
    everything = [*drive.tables, *(table for _, table in new)] if asked or new else []
    drive, notes = _with_asked(drive, everything, asked)
    known = dict(drive.settings.columns)

    def channels(table: Table, columns: Mapping[str, Column]) -> set[str]:
        mapped = mapping.columns_of(table, columns).items()
        return {column.channel for header, column in mapped if table.frame[header].count()}

    kept = []
    for entry, table in new:
        found, said = mapping.propose(table, known, everything)
        notes += said
        if _is_log(channels(table, known | found)):
            known |= found
            notes += table.notes
            kept.append((entry, table))
        else:
            notes.append(f"{table.name} holds no log that is recognised, so it is left out.")
    has_attitude = any(channels(table, known) & set(ATTITUDE) for table in tables)
    if new and not has_attitude and not (trusted and held and kept):
        raise _no_attitude(max((t for _, t in new), key=lambda t: t.frame.height), notes, held)
    new = kept
    fresh = [table for _, table in new]
    orders, said = mapping.settle_dates([*drive.tables, *fresh], known)
    known |= orders
    notes += said
    for table in [*(drive.tables if asked else ()), *fresh]:
        mapping.refuse_metres(table, known)

    entries = (*drive.entries, *(entry for entry, _ in new))
    if len({entry.simulated for entry in entries}) > 1:
        raise InputError(f"{drive.folder} would mix simulated and real rows. Use a new folder.")

    changed = {h: c for h, c in known.items() if c != drive.settings.columns.get(h)}
    toml = settings_file.with_columns(drive.toml, changed)
    if time_zone:
        toml = settings_file.with_values(toml, "log", {"time_zone": time_zone})
    staged = replace(drive, toml=toml, entries=entries, unsaved=tuple(fresh))
    if not set(staged.log.columns) & set(ATTITUDE):
        raise _no_attitude(staged.tables[-1], notes, set())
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
    table.frame.write_csv(text)
    simulated = (
        SIMULATED in table.frame.columns
        and table.frame[SIMULATED].cast(pl.String).str.contains("(?i)^(true|1)").any()
    )
    digest = hashlib.sha256(text.getbuffer()).hexdigest()[:24]
    return Entry(name=table.name, digest=digest, thousands=table.thousands, simulated=simulated)


def _is_export(table: Table, drive: Drive) -> bool:
    """Tell the drive's own log, which is in channel units and must not be converted again."""
    frame = table.frame.drop(SIMULATED, strict=False)
    if not all(map(is_channel, frame.columns)) or frame.shape != drive.log.shape:
        return False
    plain = {name: Column(channel=name) for name in frame.columns}
    with suppress(InputError):
        frame = in_channels(table, plain, drive.settings.log.time_zone)
    return _rounded(frame).equals(_rounded(drive.log))


def _rounded(log: pl.DataFrame) -> pl.DataFrame:
    """Excel keeps fewer digits than the drive does."""
    return log.select(sorted(log.columns)).with_columns(pl.selectors.float().cast(pl.Float32))


def _with_asked(
    drive: Drive, tables: Sequence[Table], asked: Mapping[str, str]
) -> tuple[Drive, list[str]]:
    """Return the drive with the `--map` options in force, and the columns they displace ignored."""
    if not asked:
        return drive, []
    columns = mapping.requested(asked, tables)
    drive = replace(drive, toml=settings_file.with_columns(drive.toml, columns))
    displaced = {}
    for table in tables:
        chosen = mapping.columns_of(table, columns)
        wanted = {column.channel for column in chosen.values()} - {IGNORE}
        for header, column in mapping.columns_of(table, drive.settings.columns).items():
            if header not in chosen and column.channel in wanted:
                displaced[header] = f'"{header}" is no longer used for {column.channel}.'
    ignored = dict.fromkeys(displaced, Column(channel=IGNORE))
    toml = settings_file.with_columns(drive.toml, ignored)
    return replace(drive, toml=toml), list(displaced.values())


def _is_log(channels: set[str]) -> bool:
    """Tell a log from a cover sheet, which may well hold a date, a ring or a depth."""
    readings = channels - {*UNITLESS, IGNORE}
    return bool(readings & set(ATTITUDE) or (readings and channels & set(UNITLESS)))


def _described(header: str, column: Column) -> MappedColumn:
    if column.is_time:
        return MappedColumn(header, column.channel, column.unit or "", 1.0)
    return MappedColumn(
        header, column.channel, column.unit or channel(column.channel).unit, column.multiplier()
    )


def _no_attitude(table: Table, notes: Sequence[str], held: set[str]) -> NotEnoughDataError:
    headers = table.frame.columns
    more = f" and {len(headers) - 30} more" if len(headers) > 30 else ""
    return NotEnoughDataError(
        f"{table.name} has no attitude channel: no column with values was recognised as a "
        f"deviation, roll, pitch or azimuth. Its columns are "
        f"{mapping.quoted(h[:40] for h in headers[:30])}{more}. "
        + "".join(f"{note} " for note in notes if "holds no log" not in note)
        + f"Name each with an option such as {mapping.option('COLUMN', 'head_horizontal')}. "
        "`shieldcast channels` lists the names."
        + " To add only other channels to this drive, use --as log."
        * bool(held)
    )
