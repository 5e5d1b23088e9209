"""Adding tables to a drive in memory, and saying what was lost or mended in reading them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from shieldcast.channels import SIMULATED
from shieldcast.drive import copies
from shieldcast.drive.commits import Entry
from shieldcast.drive.copies import UnreadCells
from shieldcast.drive.reimporting import TunnelOf, as_held, overruled, with_meanings_kept
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError, NotEnoughDataError, ShieldcastError
from shieldcast.readers import mapping
from shieldcast.readers.across import by_reading, with_ends
from shieldcast.readers.headers import fold
from shieldcast.readers.kinds import (
    KINDS,
    Interpretation,
    classify,
    closest_kind,
    is_plain_log,
    read_as,
)
from shieldcast.readers.parquet import UndoneTable
from shieldcast.readers.table import Table
from shieldcast.readers.times import date_order
from shieldcast.readers.units import IGNORE, Column
from shieldcast.settings import document
from shieldcast.tunnel.dates import retimed
from shieldcast.tunnel.log import row_interval
from shieldcast.tunnel.survey_checks import end_of, today

FAST_SECONDS = 10
RESAMPLED_SECONDS = 60
"""Five steps of a log faster than that would end before anyone could act, so it is resampled."""


@dataclass(frozen=True)
class StagedImport:
    """A drive as an import would leave it, unsaved, and what became of the tables offered."""

    drive: Drive
    offered: list[Entry]
    added: list[Entry]
    """These include the tables that the drive held, but whose values a later file had overruled."""
    already_there: list[Entry]
    notes: list[str]


def stage_tables(
    before: Drive,
    tables: Sequence[Table],
    asked: Mapping[str, str],
    kind: str | None,
    values: Mapping[str, Mapping[str, str]],
    *,
    tunnel_of: TunnelOf,
    is_export: Callable[[Table, Drive], bool],
) -> StagedImport:
    """Work out what an import would do. `changes.stage` describes it, and gives the two functions.

    `values` are keys to set in drive.toml, by section. `is_export` tells a drive's own table.
    """
    drive, tables, notes = with_meanings_kept(before, list(as_held(tables, before)), asked)
    if kind != "log":
        tables = list(map(_reshaped, tables))
    offered = {(entry := _entry(table)).digest: (entry, table) for table in tables}
    held = {entry.digest for entry in drive.entries if kind in (None, entry.kind)}
    if held and not asked:
        held |= {digest for digest, (_, table) in offered.items() if is_export(table, drive)}
    new = [pair for digest, pair in offered.items() if digest not in held]
    everything = [*drive.tables, *(table for _, table in new)] if asked or new else []
    drive = _with_asked(drive, everything, asked, notes)
    read, columns = _interpreted([table for _, table in new], everything, drive, kind, notes)
    left_out = {_left_out(table, kind) for table, _ in read}
    hints = [note for note in notes if note not in left_out]
    _refuse_the_unrecognised(read, drive, kind, hints, any_held=len(offered) > len(new))

    batch = 1 + max((entry.batch for entry in drive.entries), default=0)
    kept = {}
    for (entry, table), (_, reading) in zip(new, read, strict=True):
        if reading.fits:
            record = {"kind": reading.kind, "batch": batch, "day": today()}
            if reading.kind != "log" and before.newest_live:
                record["live_end"] = end_of(tunnel_of(before).log)
            kept[entry.digest] = entry.model_copy(update=record), table
    staged = _with_tables(drive, kept, columns, notes, remapped=bool(asked))
    for section, keys in values.items():
        staged = replace(staged, toml=document.with_values(staged.toml, section, keys))
    added = [entry for entry, _ in kept.values()]
    if again := overruled(staged, {*offered}, held, tunnel_of):
        staged = _with_repeated(staged, again, len(drive.entries), batch)
        added = [*staged.entries[len(drive.entries) :][: len(again)], *added]
        notes += _on_reinstating(added[: len(again)])
    if not any(entry.kind == "log" for entry in before.entries):
        staged = with_step(staged, notes)
    if tunnel_of(staged).log.height and not tunnel_of(staged).has_attitude:
        if asked and not kind and _had_attitude(before, tunnel_of):
            raise _no_attitude(staged.tables[-1], [note for note in notes if note not in left_out])
        notes.append(
            "The log has no attitude channel, so only uplift can be forecast. If it has "
            f"deviations, name each as in {mapping.option('COLUMN', 'head_horizontal')}."
        )
    notes += [*_on_kinds(staged, added, asked), *_on_replacing(before, staged, added)]

    entries = [entry for entry, _ in offered.values()]
    held -= {entry.digest for entry in added}
    grown = {entry.name for entry in added if entry.follows is not None}
    there = _files([entry for entry in entries if entry.digest in held])
    there = [entry for entry in there if entry.name not in grown]
    return StagedImport(staged, entries, _files(added), there, notes)


def _interpreted(
    new: Sequence[Table],
    everything: Sequence[Table],
    drive: Drive,
    kind: str | None,
    notes: list[str],
) -> tuple[list[tuple[Table, Interpretation]], dict[str, Column]]:
    """Return each new table with its interpretation, and the column map with their lines."""
    read, columns = [], dict(drive.settings.columns)
    for table in new:
        stated = kind or (table.kind if isinstance(table, UndoneTable) else None)
        reading = (
            read_as(stated, table, columns, everything)
            if stated
            else classify(table, columns, everything)
        )
        notes += reading.notes
        if reading.fits:
            columns |= reading.lines
            notes += table.notes
        else:
            notes.append(_left_out(table, kind))
        read.append((table, reading))
    return read, columns


def _left_out(table: Table, kind: str | None) -> str:
    what = kind or "log, survey, ground or alignment"
    return f"{table.name} holds no {what} that is recognised, so it is left out."


def _with_tables(
    drive: Drive,
    kept: Mapping[str, tuple[Entry, Table]],
    columns: dict[str, Column],
    notes: list[str],
    *,
    remapped: bool,
) -> Drive:
    """Add tables, given by digest, and their columns. One that the drive holds keeps its place."""
    held = {entry.digest for entry in drive.entries}
    entries = [kept.get(entry.digest, (entry,))[0] for entry in drive.entries]
    entries += [entry for digest, (entry, _) in kept.items() if digest not in held]
    fresh = [table for digest, (_, table) in kept.items() if digest not in held]
    live = {drive.simulated} if drive.newest_live else set()
    if len({entry.simulated for entry in entries} | live) > 1:
        raise InputError(f"{drive.folder} would mix simulated and real rows. Use a new folder.")
    tables = [*drive.tables, *fresh]
    orders, said = mapping.settle_dates(tables, columns)
    columns |= orders
    notes += said
    for table in tables if remapped else fresh:
        mapping.refuse_metres(table, columns, tables)
    changed = {h: line for h, line in columns.items() if line != drive.settings.columns.get(h)}
    toml = document.with_columns(drive.toml, changed)
    return replace(drive, toml=toml, entries=tuple(entries), unsaved=(*drive.unsaved, *fresh))


def _refuse_the_unrecognised(
    read: Sequence[tuple[Table, Interpretation]],
    drive: Drive,
    kind: str | None,
    notes: Sequence[str],
    *,
    any_held: bool,
) -> None:
    """Refuse an import with nothing to add, or a log whose deviations may have been missed."""
    # A table that was undone has been accepted before.
    any_held |= any(isinstance(table, UndoneTable) and each.fits for table, each in read)
    fitting = [reading for _, reading in read if reading.fits]
    logs = [(table, each) for table, each in read if each.fits and each.kind == "log"]
    if read and not fitting and not any_held:
        table = max((table for table, _ in read), key=lambda table: table.frame.height)
        raise _not_a(kind or closest_kind(table), table, notes)
    surveyed = "survey" in [each.kind for each in fitting] + [each.kind for each in drive.entries]
    if logs and not (kind or any_held or surveyed or any(is_plain_log(each) for _, each in logs)):
        raise _no_attitude(max((table for table, _ in logs), key=lambda t: t.frame.height), notes)


def _not_a(kind: str, table: Table, notes: Sequence[str]) -> ShieldcastError:
    if kind == "log":
        return _no_attitude(table, notes)
    return InputError(
        f"{table.name} is not recognised as {kind}, which needs {KINDS[kind].needs}. "
        f"If it has those, add --as {kind}. "
        f"{_advice(table, notes, KINDS[kind].example)}"
    )


def _no_attitude(table: Table, notes: Sequence[str]) -> NotEnoughDataError:
    return NotEnoughDataError(
        f"{table.name} has no attitude channel: no column with values was recognised as a "
        f"deviation, roll, pitch or azimuth. {_advice(table, notes, 'head_horizontal')} "
        "For a log with only other channels, use --as log; for other tables, --as survey, "
        "ground, alignment or ring-points."
    )


def _advice(table: Table, notes: Sequence[str], example: str) -> str:
    headers = table.frame.columns
    more = f" and {len(headers) - 30} more" if len(headers) > 30 else ""
    return (
        f"Its columns are {mapping.quoted(h[:40] for h in headers[:30])}{more}. "
        + "".join(f"{note} " for note in notes)
        + f"Name each with an option such as {mapping.option('COLUMN', example)}. "
        "`shieldcast channels` lists the names."
    )


def _files(entries: Sequence[Entry]) -> list[Entry]:
    """Return one entry for each table, however many parts it is in."""
    digests = {entry.digest for entry in entries}
    return [entry for entry in entries if entry.follows not in digests]


def _reshaped(table: Table) -> Table:
    if isinstance(table, UndoneTable):
        return table
    shaped = with_ends(by_reading(table))
    if table.part and shaped.frame.columns != table.frame.columns:
        return _reshaped(table.whole())
    return shaped


def _on_kinds(drive: Drive, added: Sequence[Entry], asked: Mapping[str, str]) -> Iterator[str]:
    """Say where a table's kind may not be the one that the user has in mind."""
    for entry, each in zip(drive.entries, drive.mapped, strict=True):
        if each.kind == "log" and {"time", "uplift"} <= set(each.frame.columns) and entry in added:
            yield (
                f"{entry.name} is both a log and a survey. Its times are taken as the log's. If "
                "they are the readings', import it with --as survey."
            )
        for header, column in mapping.columns_of(each.table, drive.settings.columns).items():
            if header in asked and header not in each.columns and column.channel != IGNORE:
                yield (
                    f"{entry.name} is read as {each.kind}, which has no use for {column.channel}. "
                    "To change that, import it again with --as."
                )


def _alignments(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.kind == "alignment"]


def _with_repeated(drive: Drive, places: Sequence[int], at: int, batch: int) -> Drive:
    """List some tables a second time, ahead of the new ones that begin `at` an entry.

    Their first entries stay, so `undo` of this import leaves the drive exactly as it was.
    """
    entries = [drive.entries[place].model_copy(update={"batch": batch}) for place in places]
    tables = [drive.tables[place] for place in places]
    saved = len(drive.entries) - len(drive.unsaved)
    return replace(
        drive,
        entries=(*drive.entries[:at], *entries, *drive.entries[at:]),
        unsaved=(*drive.tables[saved:at], *tables, *drive.tables[at:]),
    )


def _on_reinstating(entries: Sequence[Entry]) -> Iterator[str]:
    for entry in _files(entries):
        if entry.kind != "alignment":
            yield (
                f"A later file had overruled values of {entry.name}, which are now in force "
                "again. To go back, undo this import."
            )


def _on_replacing(before: Drive, after: Drive, added: Sequence[Entry]) -> Iterator[str]:
    last = _alignments(after.entries)[-1:]
    for entry in _alignments(before.entries)[-1:] + _alignments(added):
        if last and entry.digest != last[0].digest:
            yield (
                f"{last[0].name} replaces {entry.name} as the drive's alignment. To go back, "
                "import the earlier file again."
            )


def _had_attitude(drive: Drive, tunnel_of: TunnelOf) -> bool:
    with suppress(ShieldcastError):  # The options may be there to mend a column map.
        return tunnel_of(drive).has_attitude
    return False


def with_step(drive: Drive, notes: list[str]) -> Drive:
    """Return the drive with `log.step_seconds` set, if its rows come too fast to forecast by."""
    interval = row_interval(drive.logbook.opening)
    if drive.settings.log.step_seconds or not interval or interval >= FAST_SECONDS:
        return drive
    notes.append(
        f"Rows are {interval:g} s apart, so forecasts step by {RESAMPLED_SECONDS} s. Every row "
        "is kept. To change the step, set log.step_seconds in drive.toml."
    )
    step = {"step_seconds": RESAMPLED_SECONDS}
    return replace(drive, toml=document.with_values(drive.toml, "log", step))


def _entry(table: Table) -> Entry:
    simulated = (
        SIMULATED in table.frame.columns
        and table.frame[SIMULATED].cast(pl.String).str.contains("(?i)^(true|1)").any()
    )
    return Entry(
        name=table.name,
        digest=table.part.digest if table.part else copies.digest_of([table]),
        thousands=table.thousands,
        simulated=simulated,
        follows=table.part.follows if table.part else None,
    )


def _with_asked(
    drive: Drive, tables: Sequence[Table], asked: Mapping[str, str], notes: list[str]
) -> Drive:
    """Return the drive with the `--map` options in force, and the columns they displace ignored."""
    if not asked:
        return drive
    columns = mapping.requested(asked, tables)
    drive = replace(drive, toml=document.with_columns(drive.toml, columns))
    displaced = {}
    for table in tables:
        chosen = mapping.columns_of(table, columns)
        wanted = {column.channel for column in chosen.values()} - {IGNORE}
        for header, column in mapping.columns_of(table, drive.settings.columns).items():
            if header not in chosen and column.channel in wanted:
                displaced[header] = f'"{header}" is no longer used for {column.channel}.'
    ignored = dict.fromkeys(displaced, Column(channel=IGNORE))
    toml = document.with_columns(drive.toml, ignored)
    notes += displaced.values()
    return replace(drive, toml=toml)


def review_tables(drive: Drive, log: pl.DataFrame) -> Iterator[str]:
    """Say what was lost or mended in reading a drive's tables, which make this log."""
    yield from _lines(drive)
    yield from _cells(drive)
    yield from dict.fromkeys(_dates(drive))
    yield from drive.logbook.joined.counts.notes
    yield from _rows(drive, log)
    yield from _dates_slipped(drive)


def _lines(drive: Drive) -> Iterator[str]:
    headers = {fold(header) for table in drive.tables for header in table.frame.columns}
    columns = drive.settings.columns
    if idle := [h for h in columns if fold(h) not in headers and columns[h].channel != IGNORE]:
        yield (
            f"drive.toml maps {mapping.quoted(idle)}, which no imported file has. "
            "Check the spelling."
        )


def _cells(drive: Drive) -> Iterator[str]:
    found: dict[str, list[UnreadCells]] = {}
    for entry, outline in zip(drive.entries, drive.outlines, strict=True):
        for header, unread in outline.unread.items():
            found.setdefault(f'{entry.name}, column "{header}"', []).append(unread)
    for place, parts in found.items():
        yield (
            f"{place}: cells that cannot be read count as missing "
            f'({sum(part.count for part in parts):,}, such as "{parts[0].example}"), '
            f"from row {parts[0].row}."
        )


def _dates(drive: Drive) -> Iterator[str]:
    for each in drive.mapped:
        for header, column in each.columns.items():
            if not (column.is_time and column.unit and "time" in each.frame):
                continue
            place, cells = f'{each.table.name}, column "{header}"', each.table.frame[header]
            with suppress(InputError):  # Dates that fit either order contradict neither.
                if date_order(cells) not in (None, column.unit):
                    yield (
                        f"{place}: dates are read as {column.unit}, as drive.toml says, but look "
                        f"like {date_order(cells)}. Check them."
                    )


def _rows(drive: Drive, log: pl.DataFrame) -> Iterator[str]:
    stated = drive.logbook.joined.log
    if "ring" in log.columns and "ring" not in stated.columns:
        yield (
            f"There is no ring column, so rings 1 to {log['ring'][-1]} are counted from the jack "
            "strokes falling back. They are not the site's own ring numbers."
        )
    elif "ring" in log.columns and stated["ring"][-1] is None:
        yield (
            f"The last rows have no ring number. They go on from ring "
            f"{stated['ring'].drop_nulls()[-1]}, by the jack strokes if there are any."
        )
    zoned = "time" in log.columns and log["time"].dtype == pl.Datetime("us", "UTC")
    if zoned and not drive.settings.log.time_zone:
        yield "Times are shown in UTC. For the site's own time, set log.time_zone in drive.toml."


def _dates_slipped(drive: Drive) -> Iterator[str]:
    logbook = drive.logbook
    for at, shift in logbook.shifts.items():
        yield (
            f"{logbook.pages[at].mapped.table.name}: its times do not fit the rings and chainage "
            f"of the files beside it, so they are moved {'on' if shift.by > 0 else 'back'} by "
            f"{abs(shift.by) / 3.6e9:,.1f} hours to follow on. Check the logger's clock."
        )
    for each in drive.mapped:
        if each.kind == "log" and not each.table.part and len(times := retimed(each.frame)[1]):
            yield (
                f"{each.table.name}: rows dated far from those around them ({len(times):,}, such "
                f"as {times[0]:%Y-%m-%d %H:%M}) are put between their neighbours."
            )
