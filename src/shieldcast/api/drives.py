"""Filling a drive, reporting on it, ruling on its readings, and getting its data out."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from shieldcast.analysis import changes
from shieldcast.analysis.answers import Analysis
from shieldcast.analysis.results import Assessment, ImportSummary, Run, Undone
from shieldcast.api.arguments import (
    DriveLike,
    File,
    Priors,
    analyse,
    checked_language,
    open_drive,
    require_attitude,
    stage_import,
    stored_drive,
)
from shieldcast.drive import exporting
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.files import write_text
from shieldcast.phrases import Language
from shieldcast.readers.cells import metres_of
from shieldcast.readers.kinds import check_kind
from shieldcast.readers.sources import Source
from shieldcast.sensing.drives import EXPORTS, judged
from shieldcast.sensing.record import Doubts, Ruled
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.alignment import AxisPoint
from shieldcast.tunnel.records import labelled
from shieldcast.tunnel.rings import Rings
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
    """Import any files, fit, forecast, and write ``report.html`` in the drive's folder.

    If nothing can be forecast, the drive is left as it was.

    Parameters
    ----------
    drive : path
        A drive's folder. It is made if it does not exist.
    *files : path or DataFrame
        Files, folders or archives of them, or Polars or pandas frames.
    columns : dict, optional
        The meaning of headers that are not recognised, such as ``{"DX1": "head_vertical:m"}``. A
        minus before the channel's name flips its sign.
    time_zone : str, optional
        The zone of times that state none, such as ``"Asia/Shanghai"``.
    alignment, profile : str, optional
        Which to use, by name, where a LandXML file holds several.
    language : {"en", "zh"}, optional
        The report's language. Default: ``language`` in drive.toml.
    prior : path or list of path, optional
        Files made by `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with a stage's name, the work done and the total.

    Returns
    -------
    Run
        What was imported, the assessment, and the report's path.

    Examples
    --------
    >>> log = shieldcast.export("east").select("ring", "head_vertical", "simulated").head(400)
    >>> ran = shieldcast.run("west", log)
    >>> ran.imported.rows, ran.report.name
    (400, 'report.html')
    """
    chosen, before = checked_language(language), stored_drive(drive, "run", create=bool(files))
    after, imported = before, None
    if files or columns or time_zone or alignment or profile:
        after, imported = stage_import(
            before, files, columns, time_zone, name=alignment, profile=profile
        )
    analysis = replace(_analyse(after, (None, None), prior, progress), to_be_saved=True)
    assessment = analysis.assess()
    changes.save(after, before)
    analysis.save_models(assessment)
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
    """Add files or data frames to a drive. If any is refused, none is added.

    Parameters
    ----------
    drive : path
        A drive's folder. It is made if it does not exist.
    *files : path or DataFrame
        Files, folders or archives of them, or Polars or pandas frames.
    kind : {"log", "survey", "ground", "alignment", "ring-points"}, optional
        What the tables hold. Default: each is told from its content.
    columns : dict, optional
        The meaning of headers that are not recognised, such as ``{"DX1": "head_vertical:m"}``. A
        minus before the channel's name flips its sign.
    time_zone : str, optional
        The zone of times that state none, such as ``"Asia/Shanghai"``.
    alignment, profile : str, optional
        Which to use, by name, where a LandXML file holds several.

    Returns
    -------
    ImportSummary
        What was added, how each column was read, and whatever looks wrong.

    Examples
    --------
    >>> log = pl.DataFrame({"Ring": [1, 2, 3], "DX1": [0.012, 0.015, 0.011]})
    >>> shieldcast.import_files("west", log, columns={"DX1": "head_vertical:m"}).rows
    3
    >>> shieldcast.export("west")["head_vertical"].to_list()
    [12.0, 15.0, 11.0]
    """
    if kind is not None:
        check_kind(kind)
        if not files:
            raise InputError(f"--as {kind} says what some files hold. Name the files too.")
    before = stored_drive(drive, "import_files", create=bool(files))
    after, imported = stage_import(
        before, files, columns, time_zone, kind, name=alignment, profile=profile
    )
    changes.save(after, before)
    return imported


def undo(drive: Folder, name: str | None = None) -> Undone:
    """Take an import out of a drive, and keep what it held in ``undone/``.

    The lines of ``[columns]`` that no other table uses go too.

    Parameters
    ----------
    drive : path
        A drive's folder.
    name : str, optional
        The name of an imported file, folder or archive. Default: all of the last import.

    Returns
    -------
    Undone
        What was removed, and the folder from which it can be imported again.

    Examples
    --------
    >>> undone = shieldcast.undo("east", "simulated survey")
    >>> shieldcast.import_files("east", undone.kept).kinds
    ['survey']
    """
    return changes.take_out(stored_drive(drive, "undo"), name)


def export(drive: DriveLike, table: str = "log", out: File | None = None) -> pl.DataFrame:
    """Return one of a drive's tables, in channel names and units.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or its tables, or a drive made by `from_frames`.
    table : str, default "log"
        One of ``log``, ``survey``, ``ground``, ``alignment``, ``ring-points``, ``set-aside``,
        ``forecasts``, ``journal``, ``rings`` and ``built-rings``.
    out : path, optional
        A ``.csv``, ``.xlsx`` or ``.parquet`` file to write it to as well.

    Returns
    -------
    polars.DataFrame
        The table. That of a simulated drive has a column ``simulated``.

    Examples
    --------
    >>> shieldcast.export("east", "survey", out="survey.csv").columns[:3]
    ['ring', 'uplift', 'time']
    """
    if table not in TABLES:
        raise InputError(f'There is no table named "{table}". Choose from: {", ".join(TABLES)}.')
    opened = open_drive(drive)
    if (frame := TABLES[table](opened)).is_empty() and table != "set-aside":
        remedy = f"Import one, or see what was left out with `shieldcast import {opened.folder}`."
        raise NotEnoughDataError(
            f"{opened.folder} has no {table} to export. "
            + (remedy if opened.on_disk else "Give it among a list of frames.")
        )
    frame = labelled(frame, opened.simulated)
    if out is not None:
        exporting.write_table(frame, Path(out))
    return frame


def backup(drive: Folder, copy: Folder) -> Path:
    """Copy a drive whole, also while it is being served.

    Parameters
    ----------
    drive : path
        A drive's folder.
    copy : path
        A new folder, outside the drive.

    Returns
    -------
    pathlib.Path
        The copy, which is a drive itself.

    Examples
    --------
    >>> shieldcast.backup("east", "east-monday").name
    'east-monday'
    """
    exporting.back_up(stored_drive(drive, "backup"), Path(copy))
    return Path(copy)


def report(
    drive: DriveLike,
    *,
    rings: Rings = (None, None),
    out: File | None = None,
    language: str | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Run:
    """Write the report, as it would have stood at any ring.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or its tables, or a drive made by `from_frames`.
    rings : tuple of int or None, optional
        Scores begin at the first ring, and nothing after the second is known. Default: all.
    out : path, optional
        The file to write, which frames need. Default: ``report.html`` in the drive's folder.
    language : {"en", "zh"}, optional
        The report's language. Default: ``language`` in drive.toml.
    prior : path or list of path, optional
        Files made by `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with a stage's name, the work done and the total.

    Returns
    -------
    Run
        The assessment, and the report's path.

    Examples
    --------
    >>> log = shieldcast.export("east").select("ring", "head_vertical", "simulated").head(400)
    >>> shieldcast.report(log, out="start.html").assessment.present.ring
    3
    """
    chosen, opened = checked_language(language), open_drive(drive)
    if out is None and not opened.on_disk:
        raise InputError('Data frames have no folder for the report. Give out="report.html".')
    assessment = _analyse(opened, rings, prior, progress).assess()
    return Run(None, assessment, _write_report(assessment, opened, out, chosen))


def doubts(drive: DriveLike) -> Doubts:
    """List the readings that are set aside from the models.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or its tables, or a drive made by `from_frames`.

    Returns
    -------
    Doubts
        One doubt for each stretch of readings with the same fault, in the log's order.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": [1, 2, 3], "head_vertical": [12, 15, -9999]})
    >>> [doubt.id for doubt in shieldcast.doubts(log).doubts]
    ['dropout-3']
    """
    tunnel = judged(open_drive(drive))
    return Doubts(tunnel.name, tunnel.simulated, tunnel.judged.doubts)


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

    Examples
    --------
    >>> log = pl.DataFrame({"ring": [1, 2, 3], "head_vertical": [12.0, 15.0, 0.014]})
    >>> _ = shieldcast.import_files("west", log)
    >>> _ = shieldcast.accept("west", "unit-3", unit="m")
    >>> shieldcast.export("west")["head_vertical"].to_list()
    [12.0, 15.0, 14.0]
    """
    return changes.rule(stored_drive(drive, "accept"), doubt, "accept", unit)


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

    Examples
    --------
    >>> log = pl.DataFrame({"ring": [1, 2, 3], "head_vertical": [12, 15, -9999]})
    >>> _ = shieldcast.import_files("west", log)
    >>> _ = shieldcast.withdraw("west", "dropout-3")
    >>> shieldcast.doubts("west").doubts
    []
    """
    return changes.rule(stored_drive(drive, "withdraw"), doubt, "withdraw")


def alignment_at(drive: DriveLike, chainage: float | str) -> AxisPoint:
    """Return the design axis at a chainage.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or its tables, or a drive made by `from_frames`.
    chainage : float or str
        In m, or written as in ``"K12+340.5"``.

    Returns
    -------
    AxisPoint
        Its place, direction, radius and gradient, looking in the direction of drive.

    Examples
    --------
    >>> axis = pl.DataFrame({"chainage": [0, 100], "easting": [0, 100], "northing": [0, 0]})
    >>> point = shieldcast.alignment_at(axis, "K0+040")
    >>> round(point.easting), round(point.azimuth), point.section
    (40, 90, 'straight')
    """
    opened = open_drive(drive)
    if not (axis := judged(opened).route):
        raise NotEnoughDataError(
            f"{opened.folder} has no alignment. Import a LandXML file, or a table of chainage, "
            "easting, northing and elevation."
        )
    if (metres := metres_of(str(chainage))) is None:
        raise InputError(f'"{chainage}" is not a chainage. Write it as 12340.5 or K12+340.5.')
    return AxisPoint.of(axis, metres, opened.simulated)


def _analyse(drive: Drive, rings: Rings, prior: Priors, progress: Progress) -> Analysis:
    if judged(drive).survey.is_empty():
        require_attitude(drive)
    return analyse(drive, rings=rings, prior=prior, progress=progress)


def _write_report(
    assessment: Assessment, drive: Drive, out: File | None, language: Language | None
) -> Path:
    from shieldcast.views.page import report_page  # Only pages need the templates.

    path = drive.folder / "report.html" if out is None else Path(out)
    write_text(path, report_page(assessment, judged(drive), language or drive.settings.language))
    return path
