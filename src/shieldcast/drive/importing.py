"""Adds files to a drive. All is worked out and checked in memory before anything is written."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from shieldcast.channels import SIMULATED, channel
from shieldcast.drive import copies
from shieldcast.drive.commits import Entry
from shieldcast.drive.reimporting import as_held, is_export, overruled, with_meanings_kept
from shieldcast.drive.review import review
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError, NotEnoughDataError, ShieldcastError
from shieldcast.readers import mapping
from shieldcast.readers.grid import by_reading, with_ends
from shieldcast.readers.kinds import (
    KINDS,
    Interpretation,
    classify,
    closest_kind,
    is_plain_log,
    read_as,
)
from shieldcast.readers.landxml import DOCUMENT
from shieldcast.readers.parquet import UndoneTable
from shieldcast.readers.table import Table
from shieldcast.readers.times import row_interval
from shieldcast.readers.units import IGNORE, Column
from shieldcast.settings import document
from shieldcast.tunnel.survey_checks import end_of, today

OWN_COLUMNS = (SIMULATED, DOCUMENT)

FAST_SECONDS = 10
RESAMPLED_SECONDS = 60
"""Five steps of a log faster than that would end before anyone could act, so it is resampled."""


def refuse_the_unrecognised(
    read: Sequence[tuple[Table, Interpretation]],
    drive: Drive,
    kind: str | None,
    notes: Sequence[str],
    any_held: bool,
) -> None:
    """Refuse an import with nothing to add, or a log whose deviations may have been missed."""
    fitting = [reading for _, reading in read if reading.fits]
    logs = [(table, each) for table, each in read if each.fits and each.kind == "log"]
    if read and not fitting and not any_held:
        table = max((table for table, _ in read), key=lambda table: table.frame.height)
        raise _not_a(kind or closest_kind(table), table, notes)
    surveyed = "survey" in [each.kind for each in fitting] + [each.kind for each in drive.entries]
    if logs and not (kind or any_held or surveyed or any(is_plain_log(each) for _, each in logs)):
        raise no_attitude(max((table for table, _ in logs), key=lambda t: t.frame.height), notes)


def _not_a(kind: str, table: Table, notes: Sequence[str]) -> ShieldcastError:
    if kind == "log":
        return no_attitude(table, notes)
    return InputError(
        f"{table.name} is not recognised as {kind}, which needs {KINDS[kind].needs}. "
        f"If it has those, add --as {kind}. "
        f"{_advice(table, notes, KINDS[kind].example)}"
    )


def no_attitude(table: Table, notes: Sequence[str]) -> NotEnoughDataError:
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
        + "".join(f"{note} " for note in notes if " holds no " not in note)
        + f"Name each with an option such as {mapping.option('COLUMN', example)}. "
        "`shieldcast channels` lists the names."
    )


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
    """With those that the drive held, but whose values a later file had overruled."""
    already_there: list[str]
    rows: int
    """In the drive's whole log."""
    mapped: list[MappedColumn]
    left_out: list[str]
    notes: list[str]
    """Every choice made between meanings, and whatever looks wrong."""
    simulated: bool
    kinds: list[str] = field(default_factory=list)
    """What each of `added` was read as."""
    readings: int = 0
    """Accepted, in the drive's whole survey."""
    ground: list[str] = field(default_factory=list)
    """The channels that the drive's ground tables give."""
    alignment: list[tuple[float, float]] = field(default_factory=list)
    """The first and last chainage of the design axis, between its station equations."""
    built_rings: int = 0
    """How many rings have a fitted centre."""


def stage(
    drive: Drive,
    tables: Sequence[Table],
    asked: Mapping[str, str],
    *,
    time_zone: str | None = None,
    kind: str | None = None,
    design: Mapping[str, str] | None = None,
) -> tuple[Drive, ImportSummary]:
    """Return the drive as it would be with these tables, unsaved.

    `asked` holds the user's `--map` options. Each table's kind is told from its content, unless
    `kind` gives it. A table that the drive holds as another kind is then read anew. `design`
    holds the keys to set under `[alignment]`.
    """
    before = drive
    drive, tables, notes = with_meanings_kept(drive, list(as_held(tables, drive)), asked)
    if kind != "log":
        tables = list(map(_reshaped, tables))
    offered = {(entry := _entry(table)).digest: (entry, table) for table in tables}
    held = {entry.digest for entry in drive.entries if kind in (None, entry.kind)}
    if held and not asked:
        held |= {digest for digest, (_, table) in offered.items() if is_export(table, drive)}
    new = [pair for digest, pair in offered.items() if digest not in held]
    everything = [*drive.tables, *(table for _, table in new)] if asked or new else []
    drive, said = _with_asked(drive, everything, asked)
    notes += said
    known = dict(drive.settings.columns)

    batch = 1 + max((entry.batch for entry in drive.entries), default=0)
    read: list[tuple[Entry, Table, Interpretation]] = []
    for entry, table in new:
        stated = kind or (table.kind if isinstance(table, UndoneTable) else None)
        reading = (
            read_as(stated, table, known, everything)
            if stated
            else classify(table, known, everything)
        )
        notes += reading.notes
        if reading.fits:
            known |= reading.lines
            notes += table.notes
        else:
            what = kind or "log, survey, ground or alignment"
            notes.append(f"{table.name} holds no {what} that is recognised, so it is left out.")
        told = entry.model_copy(update={"kind": reading.kind, "batch": batch, "day": today()})
        if reading.kind != "log" and before.newest_live:
            told = told.model_copy(update={"live_end": end_of(before.log)})
        read.append((told, table, reading))
    # A table that was undone has been accepted before.
    vouched = any(isinstance(table, UndoneTable) and reading.fits for _, table, reading in read)
    refuse_the_unrecognised(
        [each[1:] for each in read], drive, kind, notes, vouched or len(offered) > len(new)
    )

    kept = {entry.digest: (entry, table) for entry, table, reading in read if reading.fits}
    added = [entry for entry, _ in kept.values()]
    entries = [kept.get(entry.digest, (entry,))[0] for entry in drive.entries]
    for entry in drive.entries:
        kept.pop(entry.digest, None)
    entries += [entry for entry, _ in kept.values()]
    fresh = [table for _, table in kept.values()]
    live = {before.simulated} if before.newest_live else set()
    if len({entry.simulated for entry in entries} | live) > 1:
        raise InputError(f"{drive.folder} would mix simulated and real rows. Use a new folder.")
    orders, said = mapping.settle_dates([*drive.tables, *fresh], known)
    known |= orders
    notes += said
    for table in [*(drive.tables if asked else ()), *fresh]:
        mapping.refuse_metres(table, known, [*drive.tables, *fresh])

    changed = {h: c for h, c in known.items() if c != drive.settings.columns.get(h)}
    toml = document.with_columns(drive.toml, changed)
    if time_zone:
        toml = document.with_values(toml, "log", {"time_zone": time_zone})
    toml = document.with_values(toml, "alignment", design or {})
    staged = replace(drive, toml=toml, entries=tuple(entries), unsaved=(*drive.unsaved, *fresh))
    again = overruled(staged, {*offered}, held)
    if again:
        staged = _with_repeated(staged, again, len(drive.entries), batch)
        added = [*staged.entries[len(drive.entries) :][: len(again)], *added]
        notes += _on_reinstating(added[: len(again)])
    if not any(entry.kind == "log" for entry in before.entries):
        staged = with_step(staged, notes)
    if staged.log.height and not staged.has_attitude:
        if asked and not kind and _had_attitude(before):
            raise no_attitude(staged.tables[-1], notes)
        notes.append(
            "The log has no attitude channel, so only uplift can be forecast. If it has "
            f"deviations, name each as in {mapping.option('COLUMN', 'head_horizontal')}."
        )
    notes += _on_kinds(staged, added, asked)
    notes += _on_replacing(before, staged, added)

    shown = [
        mapped
        for entry, mapped in zip(staged.entries, staged.mapped, strict=True)
        if entry.digest in offered or not tables
    ]
    used = {header: column for each in shown for header, column in each.columns.items()}
    headers = dict.fromkeys(header for each in shown for header in each.table.frame.columns)
    held -= {entry.digest for entry in added}
    there = [entry for digest, (entry, _) in offered.items() if digest in held]
    grown = {entry.name for entry in added if entry.follows is not None}
    return staged, ImportSummary(
        added=[entry.name for entry in _files(added)],
        already_there=[entry.name for entry in _files(there) if entry.name not in grown],
        rows=staged.row_count(),
        mapped=[_described(header, column) for header, column in used.items()],
        left_out=[header for header in headers if header not in used and header not in OWN_COLUMNS],
        notes=list(dict.fromkeys(notes + review(staged))),
        simulated=staged.simulated,
        kinds=[entry.kind for entry in _files(added)],
        readings=staged.survey.height,
        ground=staged.ground.channels if staged.ground else [],
        alignment=staged.alignment.stationing.spans if staged.alignment else [],
        built_rings=staged.built_rings["ring"].n_unique(),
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


def _had_attitude(drive: Drive) -> bool:
    with suppress(ShieldcastError):  # The options may be there to mend a column map.
        return drive.has_attitude
    return False


def with_step(drive: Drive, notes: list[str]) -> Drive:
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
    drive: Drive, tables: Sequence[Table], asked: Mapping[str, str]
) -> tuple[Drive, list[str]]:
    """Return the drive with the `--map` options in force, and the columns they displace ignored."""
    if not asked:
        return drive, []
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
    return replace(drive, toml=toml), list(displaced.values())


def _described(header: str, column: Column) -> MappedColumn:
    if column.is_time:
        return MappedColumn(header, column.channel, column.unit or "", 1.0)
    return MappedColumn(
        header, column.channel, column.unit or channel(column.channel).unit, column.multiplier()
    )
