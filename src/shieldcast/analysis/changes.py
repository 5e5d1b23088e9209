"""A user's changes to a drive: an import, an undo, a ruling, a target line or an upload.

Each is worked out and judged in memory, and then saved whole. No reading is ever altered.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
from pydantic import ValidationError

from shieldcast.analysis.answers import Analysis
from shieldcast.analysis.results import ImportSummary, MappedColumn, Undone
from shieldcast.channels import ATTITUDE, SIMULATED, channel, is_channel
from shieldcast.drive import target_history
from shieldcast.drive.copies import span_of
from shieldcast.drive.importing import stage_tables
from shieldcast.drive.reimporting import without_import
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError, ShieldcastError
from shieldcast.files import Content
from shieldcast.readers.kinds import PLAN
from shieldcast.readers.landxml import DOCUMENT
from shieldcast.readers.mapping import in_channels
from shieldcast.readers.table import Table
from shieldcast.readers.units import Column
from shieldcast.sensing.drives import EXPORTS, judged, review, row_count
from shieldcast.sensing.record import Ruled, Verdict, name_of
from shieldcast.settings import document
from shieldcast.tunnel.survey import SurveyTally, is_accepted
from shieldcast.tunnel.survey_checks import AHEAD_RINGS, POSITION, STRAY_RINGS, today

SURVEYS = ("survey", "ring-points")
MOST_CAUSES = 3


def save(drive: Drive, before: Drive, extra: Mapping[Path, Content] | None = None) -> None:
    """Write a drive over `before`, the one that it was made from: all of it, or none.

    `extra` files, keyed by their places in the drive's subfolders, are part of the same change.
    """
    contents = dict(extra or {})
    if drive.snapshot != before.snapshot:
        with suppress(ShieldcastError):  # This change may be the one that mends the drive.
            stood = before if before.on_disk else drive
            contents |= target_history.record(drive.folder, _last_ring(stood), stood.settings)
    drive.commit(before, contents)


def _last_ring(drive: Drive) -> Callable[[], int | None]:
    """The log is judged only if the ring is asked for."""
    return lambda: judged(drive).judged.present.ring


def set_target(before: Drive, values: Mapping[str, object], by: str) -> Drive:
    """Set keys of the target line under `[steering]`, record who did, and return the drive."""
    after = replace(before, toml=document.with_values(before.toml, "steering", values))
    if after.settings.steering.own_line == before.settings.steering.own_line:
        after = before
    Analysis(after).targeting.check()
    history = target_history.record(
        before.folder, _last_ring(after), before.settings, (after.settings, by)
    )
    after.commit(before, history)
    return after


def stage(
    drive: Drive,
    tables: Sequence[Table],
    asked: Mapping[str, str],
    *,
    time_zone: str | None = None,
    kind: str | None = None,
    design: Mapping[str, str] | None = None,
) -> tuple[Drive, ImportSummary]:
    """Return the drive as it would be with these tables, unsaved, and a summary of the import.

    `asked` holds the user's `--map` options. Each table's kind is told from its content, unless
    `kind` gives it. A table that the drive holds as another kind is then read anew. `design`
    holds the keys to set under `[alignment]`.
    """
    values = {"log": {"time_zone": time_zone} if time_zone else {}, "alignment": design or {}}
    staged = stage_tables(
        drive, tables, asked, kind, values, tunnel_of=judged, is_export=_is_export
    )
    after, tunnel = staged.drive, judged(staged.drive)
    offered = {entry.digest for entry in staged.offered}
    shown = [
        mapped
        for entry, mapped in zip(after.entries, after.mapped, strict=True)
        if entry.digest in offered or not offered
    ]
    used = {header: column for each in shown for header, column in each.columns.items()}
    headers = dict.fromkeys(header for each in shown for header in each.table.frame.columns)
    return after, ImportSummary(
        added=[entry.name for entry in staged.added],
        already_there=[entry.name for entry in staged.already_there],
        rows=row_count(after),
        mapped=[_described(header, column) for header, column in used.items()],
        left_out=[header for header in headers if header not in (*used, SIMULATED, DOCUMENT)],
        notes=list(dict.fromkeys(staged.notes + review(after))),
        simulated=after.simulated,
        kinds=[entry.kind for entry in staged.added],
        readings=tunnel.survey.height,
        ground=tunnel.ground.channels if tunnel.ground else [],
        alignment=tunnel.alignment.stationing.spans if tunnel.alignment else [],
        built_rings=tunnel.built_rings["ring"].n_unique(),
    )


def _described(header: str, column: Column) -> MappedColumn:
    if column.is_time:
        return MappedColumn(header, column.channel, column.unit or "", 1.0)
    return MappedColumn(
        header, column.channel, column.unit or channel(column.channel).unit, column.multiplier()
    )


def _is_export(table: Table, drive: Drive) -> bool:
    """Tell the drive's own table, which is in channel units and must not be converted again."""
    frame = table.frame.drop(SIMULATED, strict=False)
    if not all(map(is_channel, frame.columns)):
        return False
    plain = {name: Column(channel=name) for name in frame.columns}
    if table.part and _is_of_the_log(table, plain, drive):
        return True
    possible = _exports_with(frame.columns)
    names = (name for name in possible if name != "log" or row_count(drive) == table.height)
    shape = (table.height, frame.width)
    alike = [own for name in names if (own := EXPORTS[name](drive)).shape == shape]
    if alike:
        with suppress(InputError):
            frame = in_channels(table.whole(), plain, drive.settings.log.time_zone)
    return any(_rounded(frame).equals(_rounded(own)) for own in alike)


def _exports_with(columns: Sequence[str]) -> list[str]:
    """Return the exports that may have these columns, which spares making the others."""
    if not set(ATTITUDE).isdisjoint(columns):
        return ["log"]
    return [name for name in EXPORTS if name != "survey" or "partial" in columns]


def _is_of_the_log(table: Table, plain: Mapping[str, Column], drive: Drive) -> bool:
    """Tell whether a part of a large file is a run of the log's own rows."""
    try:
        frame = in_channels(table.whole(), plain, drive.settings.log.time_zone)
    except InputError:
        return False
    if drive.ordered_by == "time" and (span := span_of(frame)):
        own = drive.logbook.between(*span)
    elif set(frame.columns) == set(judged(drive).log.columns):
        first = table.row_numbers[0] - 2  # Rows count from 1, under one row of headers.
        own = judged(drive).log.slice(first, frame.height)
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


def take_out(drive: Drive, name: str | None) -> Undone:
    """Undo the last import, or that of one file, and keep what it held."""
    removal = without_import(drive, name)
    save(removal.drive, drive, removal.files)
    removed = [entry.name for entry in removal.entries]
    return Undone(removed, removal.headers, drive.folder / removal.place, drive.simulated)


def rule(drive: Drive, name: str, verdict: Verdict, unit: str | None = None) -> Ruled:
    """Write a ruling on a doubt to drive.toml, in place of any other on the same doubt."""
    before = drive
    for at, earlier in enumerate(drive.settings.ruling):
        if name_of(earlier.fault, earlier.first, earlier.channels) == name:
            if (earlier.verdict, earlier.unit) != (verdict, unit):
                drive = replace(drive, toml=document.without_table(drive.toml, "ruling", at))
                break
            if name not in (doubt.id for doubt in judged(drive).judged.doubts):
                return Ruled(verdict, name, None, drive.simulated)
    doubts = {doubt.id: doubt for doubt in judged(drive).judged.doubts}
    if not (doubt := doubts.get(name)):
        listed = f"The latest are {', '.join(list(doubts)[-5:])}." if doubts else "It has none."
        raise InputError(f'{drive.name} has no doubt named "{name[:60]}". {listed}')
    if unit and not doubt.channels:
        raise InputError(f'"{name}" is of whole rows, so it takes no unit.')
    try:
        ruling = doubt.ruled(verdict, unit)
    except ValidationError as error:
        raise InputError(str(error.errors()[0]["ctx"]["error"])) from None
    table = ruling.model_dump(exclude_defaults=True)
    save(replace(drive, toml=document.with_table(drive.toml, "ruling", table)), before)
    return Ruled(verdict, name, doubt, drive.simulated, unit)


@dataclass(frozen=True)
class Upload(ImportSummary):
    """The import of a surveyor's file, with what became of its readings."""

    offered: int = 0
    """This counts the file's readings or ring surveys. It is 0 if the drive had the file."""
    used: int = 0
    waiting: int = 0
    """These are readings of rings that the log does not have yet."""


def upload(folder: Path, tables: Sequence[Table], kind: str) -> Upload:
    """Add a surveyor's file to a drive that is being served, or say why it must not be added.

    If another import is saved first, this one is judged again on the drive as it then is.
    """
    while True:
        before = Drive.open(folder)
        try:
            after, found = _staged(before, tables, kind)
            save(after, before)
        except DriveError:
            if Drive.open(folder).snapshot == before.snapshot:
                raise
        else:
            return found


def _staged(before: Drive, tables: Sequence[Table], kind: str) -> tuple[Drive, Upload]:
    after, imported = stage(before, tables, {}, kind=kind)
    if others := _of_another_kind(before, after):
        if not (rest := [table for table in tables if table.name not in others]):
            raise InputError(" ".join(others.values()))
        after, found = _staged(before, rest, kind)
        found.notes.extend(others.values())
        return after, found
    orders = [at for at, entry in enumerate(after.entries) if entry not in before.entries]
    if not orders:
        return after, Upload(**vars(imported))
    tally = judged(after).surveyed.tally(orders) if kind == "survey" else _of_rings(after, orders)
    _refuse_the_unusable(after.entries[orders[0]].name, tally, after)
    return after, Upload(
        **vars(imported), offered=tally.rows.height, used=tally.used, waiting=tally.waiting
    )


def _of_another_kind(before: Drive, after: Drive) -> dict[str, str]:
    """Return why each of the new tables is no survey, by its name."""
    held = {entry.digest: entry for entry in before.entries if entry.kind not in SURVEYS}
    logs = {
        frozenset(each.table.frame.columns): each.table.name
        for each in before.mapped
        if each.kind == "log" and set(each.frame.columns) & set(ATTITUDE)
    }
    found = {}
    for entry, table in zip(after.entries, after.tables, strict=True):
        if entry in before.entries:
            continue
        if own := held.get(entry.digest):
            found[entry.name] = (
                f"{entry.name} is in the drive already, as the {own.kind} {own.name}, and stays "
                "as it is. A log's uplift column is used with no upload."
            )
        elif name := logs.get(frozenset(table.frame.columns)):
            found[entry.name] = (
                f"{entry.name} has the columns of the log {name}, so it is no survey. Add it "
                "with `shieldcast import`, which also uses its uplift column."
            )
    return found


def _of_rings(drive: Drive, orders: Sequence[int]) -> SurveyTally:
    """Count each survey of a ring as one reading, which is used if it gives a centre."""
    surveys, own = judged(drive).ring_surveys, pl.col("order").is_in(orders)
    rows = surveys.points.filter(own).unique("survey", keep="last")
    names = tuple(drive.entries[order].name for order in orders)
    notes = [note for note in surveys.notes if note.startswith(names)]
    future = rows.filter(pl.col("time").dt.date() > today()).height
    if future and not is_accepted(names[0], drive.settings.survey):
        return SurveyTally(
            rows, 0, 0, future, ["It has dates after today's. Correct them.", *notes]
        )
    return SurveyTally(rows, surveys.centres.filter(own).height, 0, 0, notes)


def _refuse_the_unusable(name: str, tally: SurveyTally, drive: Drive) -> None:
    """The sender can mend a file at once, so this is stricter than an import."""
    rows, causes = tally.rows, " ".join(tally.notes[:MOST_CAUSES])
    if tally.doubted > tally.used or not tally.used + tally.waiting:
        raise InputError(
            f"Of the {rows.height:,} readings in {name}, {tally.used:,} can be used. {causes}"
        )
    log = judged(drive).log
    if "ring" not in log.columns or is_accepted(name, drive.settings.survey):
        return
    last = log.select(pl.max("ring")).item()
    far = rows.filter(last + AHEAD_RINGS < POSITION)["ring"].n_unique()
    # Live samples keep the log up to date, and only a date could show that it had fallen behind.
    unbuilt = (
        drive.newest_live
        and rows.select(((pl.col("ring") > last) & pl.col("time").is_null()).all()).item()
    )
    if unbuilt or far > STRAY_RINGS or far == rows["ring"].n_unique():
        first, top = rows.select(first=pl.min("ring"), top=pl.max("ring")).row(0)
        raise InputError(
            f"{name} has rings {first} to {top}, but the log ends at ring {last}, so it may be "
            "another tunnel's. If it is right, import the newer log first, or add its name to "
            "survey.accepted in drive.toml. If it numbers rings otherwise, set survey.ring_offset."
        )
