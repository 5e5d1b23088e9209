"""Filling a drive, and reporting on it."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from shieldcast import changes
from shieldcast.api.arguments import (
    File,
    Priors,
    analyse,
    checked_language,
    require_attitude,
    stage_import,
)
from shieldcast.attitude import fitted
from shieldcast.changes import rule, take_out
from shieldcast.drive import exporting
from shieldcast.drive.exporting import back_up
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.files import write_text
from shieldcast.phrases import Language
from shieldcast.readers.cells import measured
from shieldcast.readers.kinds import check_kind
from shieldcast.readers.sources import Source
from shieldcast.results import Assessment, ImportSummary, Run, Undone
from shieldcast.sensing.drives import EXPORTS, judged
from shieldcast.sensing.record import Doubts, Ruled
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.alignment import AxisPoint
from shieldcast.tunnel.records import labelled
from shieldcast.tunnel.rings import Rings
from shieldcast.uplift import walk_forward
from shieldcast.uplift.readings import ring_table

TABLES = EXPORTS | {
    "rings": lambda drive: ring_table(judged(drive)),
    "built-rings": lambda drive: judged(drive).built_rings,
}


def run(
    drive: Folder,
    *files: Source,
    columns: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    alignment: str | None = None,
    profile: str | None = None,
    language: str | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Run:
    """Import any files, fit, forecast, and write `report.html` in the drive's folder.

    If the log cannot be forecast, the drive is left as it was.
    """
    chosen = checked_language(language)
    importing_any = bool(files or columns or time_zone or alignment or profile)
    before = Drive.open(drive, create=bool(files))
    after, imported = (
        stage_import(before, files, columns, time_zone, name=alignment, profile=profile)
        if importing_any
        else (before, None)
    )
    _require_forecastable(after)
    assessment = analyse(after, prior=prior, progress=progress).assess()
    changes.save(after, before)
    if assessment.backtest:
        replayed = assessment.backtest.replay
        fitted.keep(
            judged(after), after.folder / "models", replayed.tracker, replayed.steps, replayed.made
        )
    if assessment.uplift:
        assessment.uplift.walk.models = after.folder / "models"
        walk_forward.keep(assessment.uplift.walk)
    return Run(imported, assessment, _write_report(assessment, after, None, chosen))


def import_files(
    drive: Folder,
    *files: Source,
    kind: str | None = None,
    columns: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    alignment: str | None = None,
    profile: str | None = None,
) -> ImportSummary:
    """Add files or data frames to a drive, making it if need be.

    Each table is told from its content to be a log, a survey, ground, an alignment or ring points,
    unless `kind` says. `alignment` and `profile` choose by name within a LandXML file.
    `columns` gives the meaning of headers that are not recognised, as `{"DX1": "head_vertical:m"}`.
    A minus before the channel's name flips its sign.
    """
    if kind is not None:
        check_kind(kind)
        if not files:
            raise InputError(f"--as {kind} says what some files hold. Name the files too.")
    before = Drive.open(drive, create=bool(files))
    after, imported = stage_import(
        before, files, columns, time_zone, kind, name=alignment, profile=profile
    )
    changes.save(after, before)
    return imported


def undo(drive: Folder, name: str | None = None) -> Undone:
    """Take the last import out of a drive, or the file, folder or archive of this name.

    The `[columns]` lines that no other table uses go too. What is removed is kept in `undone/`.
    """
    return take_out(Drive.open(drive), name)


def export(drive: Folder, table: str = "log", out: File | None = None) -> pl.DataFrame:
    """Return a table in channel names and units, and write it to `out` if that is given."""
    if table not in TABLES:
        choices = ", ".join(TABLES)
        raise InputError(f'There is no table named "{table}". Choose from: {choices}.')
    opened = Drive.open(drive)
    if (frame := TABLES[table](opened)).is_empty() and table != "set-aside":
        raise NotEnoughDataError(
            f"{opened.folder} has no {table} to export. Import one, or see what was left out "
            f"with `shieldcast import {opened.folder}`."
        )
    frame = labelled(frame, opened.simulated)
    if out is not None:
        exporting.write_table(frame, Path(out))
    return frame


def backup(drive: Folder, copy: Folder) -> Path:
    """Copy a drive into a new folder, whole, also while it is being served."""
    back_up(Drive.open(drive), Path(copy))
    return Path(copy)


def report(
    drive: Folder,
    *,
    rings: Rings = (None, None),
    out: File | None = None,
    language: str | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Run:
    """Write the report as it stood at the last of `rings`, scored from the first."""
    chosen, opened = checked_language(language), Drive.open(drive)
    _require_forecastable(opened)
    assessment = analyse(opened, rings=rings, prior=prior, progress=progress).assess()
    return Run(None, assessment, _write_report(assessment, opened, out, chosen))


def _require_forecastable(drive: Drive) -> None:
    if judged(drive).survey.is_empty():
        require_attitude(drive)


def _write_report(
    assessment: Assessment, drive: Drive, out: File | None, language: Language | None
) -> Path:
    from shieldcast.views.page import report_page  # Plotly is slow to import.

    path = drive.folder / "report.html" if out is None else Path(out)
    write_text(path, report_page(assessment, judged(drive), language or drive.settings.language))
    return path


def doubts(drive: Folder) -> Doubts:
    """List the readings that are set aside from the models.

    Parameters
    ----------
    drive : path
        A drive's folder.

    Returns
    -------
    Doubts
        Its `doubts` are in the log's order. Each has an `id`, a `fault`, its `channels`, `rings`
        and `times`, and a `sentence`.
    """
    opened = Drive.open(drive)
    return Doubts(opened.name, opened.simulated, judged(opened).judged.doubts)


def accept(drive: Folder, doubt: str, *, unit: str | None = None) -> Ruled:
    """Believe the readings of one doubt, and leave every other row as it is.

    Parameters
    ----------
    drive : path
        A drive's folder.
    doubt : str
        Its `id`, such as ``"unit-601"``.
    unit : str, optional
        What those readings are in, such as ``"m"``. Default: the unit that their size points to.

    Returns
    -------
    Ruled
        The doubt that was ruled on. The ruling is a ``[[ruling]]`` table in drive.toml.
    """
    return rule(Drive.open(drive), doubt, "accept", unit)


def withdraw(drive: Folder, doubt: str) -> Ruled:
    """Take the readings of one doubt as never having come. They stay in the drive.

    Parameters
    ----------
    drive : path
        A drive's folder.
    doubt : str
        Its `id`, such as ``"tunnel-600"``.

    Returns
    -------
    Ruled
        The doubt that was ruled on. The ruling is a ``[[ruling]]`` table in drive.toml.
    """
    return rule(Drive.open(drive), doubt, "withdraw")


def alignment_at(drive: Folder, chainage: float | str) -> AxisPoint:
    """Return the design axis at a chainage, given in metres or as in `"K12+340.5"`."""
    opened = Drive.open(drive)
    if not (axis := judged(opened).route):
        raise NotEnoughDataError(
            f"{opened.folder} has no alignment. Import a LandXML file, or a table of chainage, "
            "easting, northing and elevation."
        )
    metres = measured(pl.Series([str(chainage).strip()]), "", 1.0, "m").item()
    if metres is None:
        raise InputError(f'"{chainage}" is not a chainage. Write it as 12340.5 or K12+340.5.')
    return AxisPoint.of(axis, metres, opened.simulated)
