"""What `import shieldcast` offers. The command line is a thin layer over these functions."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl
from pydantic import ValidationError

from shieldcast import simulator
from shieldcast.assessment import Assessment, Run
from shieldcast.attitude import fitted
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.brief import Brief
from shieldcast.attitude.fitted import Fitted
from shieldcast.attitude.outlook import Outlook
from shieldcast.attitude.replay import replay
from shieldcast.attitude.split import Rings
from shieldcast.attitude.tracker import Tracker
from shieldcast.drive import exporting, importing, settings_file
from shieldcast.drive.files import write_text
from shieldcast.drive.importing import ImportSummary
from shieldcast.drive.settings import Settings
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import InputError
from shieldcast.progress import Progress, silent
from shieldcast.readers.sources import Source, read_tables

KINDS = ("log",)
DEMO_RINGS = 300

File = str | os.PathLike[str]


def run(
    drive: Folder,
    *files: Source,
    columns: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    progress: Progress = silent,
) -> Run:
    """Import any files, fit, forecast, and write `report.html` in the drive's folder.

    If the log cannot be forecast, the drive is left as it was.
    """
    importing_any = bool(files or columns or time_zone)
    before = Drive.open(drive, create=bool(files))
    after, imported = _stage(before, files, columns, time_zone) if importing_any else (before, None)
    assessment = Assessment.of(after, progress=progress)
    after.save(before)
    fitted.keep(after, assessment.backtest.replay.tracker)
    return Run(imported, assessment, _write_report(assessment, after, None))


def import_files(
    drive: Folder,
    *files: Source,
    kind: str | None = None,
    columns: Mapping[str, str] | None = None,
    time_zone: str | None = None,
) -> ImportSummary:
    """Add files or data frames to a drive, making it if need be.

    `columns` gives the meaning of headers that are not recognised, as `{"DX1": "head_vertical:m"}`.
    A minus before the channel's name flips its sign.
    """
    if kind is not None:
        _check_kind(kind)
    before = Drive.open(drive, create=bool(files))
    after, imported = _stage(before, files, columns, time_zone, trusted=kind is not None)
    after.save(before)
    return imported


def export(drive: Folder, table: str = "log", out: File | None = None) -> pl.DataFrame:
    """Return a table in channel names and units, and write it to `out` if that is given."""
    _check_kind(table)
    opened = Drive.open(drive)
    frame = exporting.labelled(opened.log, opened.simulated)
    if out is not None:
        exporting.write_table(frame, Path(out))
    return frame


def report(
    drive: Folder,
    *,
    rings: Rings = (None, None),
    out: File | None = None,
    progress: Progress = silent,
) -> Run:
    """Write the report as it stood at the last of `rings`, scored from the first."""
    opened = Drive.open(drive)
    assessment = Assessment.of(opened, rings, progress)
    return Run(None, assessment, _write_report(assessment, opened, out))


def fit_attitude(
    drive: Folder,
    *,
    model: str | None = None,
    horizon: int | None = None,
    progress: Progress = silent,
) -> Fitted:
    """Learn from the whole log afresh, and keep the result in the drive."""
    opened = Drive.open(drive)
    return fitted.fit(
        Brief(opened, _settings(opened, model=model, horizon=horizon), progress=progress)
    )


def track_attitude(
    drive: Folder | Source,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    progress: Progress = silent,
) -> Tracker:
    """Return a tracker that has seen the log so far. Its `update` takes each new row, in memory."""
    opened = _open(drive)
    settings = _settings(opened, model=model, horizon=horizon, interval=interval)
    return fitted.follow(Brief(opened, settings, progress=progress))


def forecast_attitude(
    drive: Folder | Source,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    progress: Progress = silent,
) -> Outlook:
    """Forecast from the last step of a drive or a data frame."""
    return track_attitude(
        drive, model=model, horizon=horizon, interval=interval, progress=progress
    ).outlook()


def backtest_attitude(
    drive: Folder | Source,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    from_ring: int | None = None,
    to_ring: int | None = None,
    predictions: File | None = None,
    progress: Progress = silent,
) -> Backtest:
    """Score forecasts from the last 15% of a drive or a data frame, or from `from_ring` on."""
    if predictions is not None:
        exporting.check_name(Path(predictions))
    opened = _open(drive)
    settings = _settings(opened, model=model, horizon=horizon, interval=interval)
    backtest = Backtest.of(replay(opened, settings, (from_ring, to_ring), progress))
    if predictions is not None:
        exporting.write_table(backtest.predictions, Path(predictions))
    return backtest


def simulate(drive: Folder, *, rings: int = 1480, seed: int = 0) -> ImportSummary:
    """Fill a drive with a simulated log, in place of any simulated before."""
    before = Drive.open(drive, create=True)
    try:
        made = simulator.simulate(rings, seed)
    except ValueError as error:
        raise InputError(str(error)) from None
    sizes = {key: getattr(made.machine, key) for key in ("diameter", "ring_width", "face_to_tail")}
    emptied = replace(
        before,
        toml=settings_file.with_values(before.toml, "machine", sizes),
        entries=() if before.simulated else before.entries,
    )
    (table,) = read_tables(exporting.labelled(made.log, simulated=True))
    after, imported = importing.stage(
        emptied, [replace(table, name=f"simulated log, seed {seed}")], {}
    )
    after.save(before)
    return imported


def demo(
    drive: Folder = "demo-drive",
    *,
    rings: int = DEMO_RINGS,
    seed: int = 0,
    progress: Progress = silent,
) -> Run:
    """Simulate a drive, then run it."""
    simulate(drive, rings=rings, seed=seed)
    return run(drive, progress=progress)


def _stage(
    drive: Drive,
    files: tuple[Source, ...],
    columns: Mapping[str, str] | None,
    time_zone: str | None,
    trusted: bool = False,
) -> tuple[Drive, ImportSummary]:
    tables = [table for file in files for table in read_tables(file)]
    return importing.stage(drive, tables, columns or {}, time_zone=time_zone, trusted=trusted)


def _open(drive: Folder | Source) -> Drive:
    """Open a drive's folder, or take a data frame as a drive that is never saved."""
    if isinstance(drive, str | os.PathLike):
        return Drive.open(drive)
    return _stage(Drive(Path("the data frame"), settings_file.template()), (drive,), None, None)[0]


def _settings(drive: Drive, **forecast: object) -> Settings:
    try:
        return drive.settings.with_forecast(**forecast)
    except ValidationError as error:
        raise InputError(settings_file.explain(error)) from None


def _check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise InputError(f'There is no table named "{kind}". Choose from: {", ".join(KINDS)}.')


def _write_report(assessment: Assessment, drive: Drive, out: File | None) -> Path:
    from shieldcast.views.report import render  # Plotly is slow to import.

    path = drive.folder / "report.html" if out is None else Path(out)
    write_text(path, render(assessment, drive))
    return path
