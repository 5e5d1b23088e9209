"""Adds a surveyor's file to a drive that is being served, or says why it must not be added."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from shieldcast.channels import ATTITUDE
from shieldcast.drive import importing
from shieldcast.drive.importing import ImportSummary
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError
from shieldcast.readers.table import Table
from shieldcast.tunnel.survey import SurveyTally, is_accepted
from shieldcast.tunnel.survey_checks import AHEAD_RINGS, POSITION, STRAY_RINGS, today

SURVEYS = ("survey", "ring-points")
MOST_CAUSES = 3


@dataclass(frozen=True)
class Upload(ImportSummary):
    offered: int = 0
    """The readings in the file, or its surveys of rings. It is 0 if the drive had the file."""
    used: int = 0
    waiting: int = 0
    """Of rings that the log does not have yet."""


def upload(folder: Path, tables: Sequence[Table], kind: str) -> Upload:
    """If another import is saved first, this one is judged again on the drive as it then is."""
    while True:
        before = Drive.open(folder)
        try:
            after, found = _staged(before, tables, kind)
            after.save(before)
        except DriveError:
            now = Drive.open(folder)
            if (now.toml, now.entries) == (before.toml, before.entries):
                raise
        else:
            return found


def _staged(before: Drive, tables: Sequence[Table], kind: str) -> tuple[Drive, Upload]:
    after, imported = importing.stage(before, tables, {}, kind=kind)
    if others := _of_another_kind(before, after):
        if not (rest := [table for table in tables if table.name not in others]):
            raise InputError(" ".join(others.values()))
        after, found = _staged(before, rest, kind)
        found.notes.extend(others.values())
        return after, found
    orders = [at for at, entry in enumerate(after.entries) if entry not in before.entries]
    if not orders:
        return after, Upload(**vars(imported))
    tally = after.surveyed.tally(orders) if kind == "survey" else _of_rings(after, orders)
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
    surveys, own = drive.ring_surveys, pl.col("order").is_in(orders)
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
    if "ring" not in drive.log.columns or is_accepted(name, drive.settings.survey):
        return
    last = drive.log.select(pl.max("ring")).item()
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
