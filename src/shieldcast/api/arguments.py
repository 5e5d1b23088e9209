"""Turns the arguments that callers give into drives and settings."""

import difflib
import operator
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, SupportsIndex, cast, get_args

import numpy as np
import polars as pl
import tomlkit
from numpy.typing import ArrayLike
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from shieldcast.analysis import changes
from shieldcast.analysis.answers import Analysis
from shieldcast.analysis.results import ImportSummary
from shieldcast.channels import LOG, is_channel, numbered
from shieldcast.drive.store import IN_MEMORY, Drive, Folder
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.fleet import fitting
from shieldcast.phrases import Language
from shieldcast.priors import Prior
from shieldcast.readers.sources import PandasFrame, Source, read_all
from shieldcast.sensing.drives import judged
from shieldcast.settings import document
from shieldcast.settings.schema import DriveSettings
from shieldcast.tasks import Progress, executor, silent
from shieldcast.tunnel.rings import Rings

File = str | os.PathLike[str]
Frame = pl.DataFrame | pl.LazyFrame | PandasFrame
DriveLike = Folder | Frame | Sequence[Frame] | Drive

Priors = File | Sequence[File]
"""Priors are given as files made by `fit_fleet`, or as drives' folders."""


def stage_import(
    drive: Drive,
    files: tuple[Source, ...],
    columns: Mapping[str, str] | None,
    time_zone: str | None,
    kind: str | None = None,
    **design: str | None,
) -> tuple[Drive, ImportSummary]:
    tables, passed_over = read_all(files)
    chosen = {key: value for key, value in design.items() if value}
    staged, imported = changes.stage(
        drive, tables, _by_header(columns), time_zone=time_zone, kind=kind, design=chosen
    )
    return staged, replace(imported, notes=passed_over + imported.notes)


def from_frames(
    *frames: Frame,
    settings: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    covariates: Iterable[str] = (),
) -> Drive:
    """Make a drive in memory, which every analysis takes in place of a folder. Nothing is written.

    Parameters
    ----------
    *frames : polars.DataFrame or pandas.DataFrame
        A log, and any survey, ground, alignment or ring points. Each is told by its content.
    settings : dict, optional
        What drive.toml would hold, such as ``{"machine": {"ring_width": 1.5}}``.
    columns : dict, optional
        The meaning of headers that are not recognised, such as ``{"DX1": "head_vertical:m"}``.
    covariates : list of str, optional
        The headers of your own columns of the log, in any unit, to be inputs to the models.
        ``"Water head"`` becomes the channel ``covariate_water_head``.

    Returns
    -------
    Drive
        The drive, which keeps what it has worked out from one analysis to the next.

    Examples
    --------
    >>> log = shieldcast.export("east").with_columns(water_head=pl.col("ring") / 10)
    >>> survey = shieldcast.export("east", "survey")
    >>> drive = shieldcast.from_frames(
    ...     log, survey, settings={"uplift": {"horizon": 2}}, covariates=["water_head"]
    ... )
    >>> shieldcast.predict_uplift(drive).frame().height
    3
    """
    if not frames or any(isinstance(frame, str | os.PathLike | Sequence) for frame in frames):
        raise InputError(
            "Give data frames, each as an argument of its own. Read a file into one first, or "
            "put it in a folder with import_files."
        )
    own = _as_covariates([covariates] if isinstance(covariates, str) else covariates)
    empty = Drive(IN_MEMORY, _as_toml({} if settings is None else settings))
    drive, imported = stage_import(empty, frames, own | _by_header(columns), None)
    tunnel = judged(drive)
    for header, name in own.items():
        if not tunnel.log.get_column(name, default=pl.Series()).count():
            raise InputError(
                f'The covariate "{header}" holds no number in the log. Give a category one column '
                "of 0 and 1 for each of its values."
            )
    if len(frames) > 1 and any(doubt.fault == "tunnel" for doubt in tunnel.judged.doubts):
        raise InputError("These frames disagree on the same rings or times. Give one tunnel's.")
    lacking = [name for name in LOG if name not in tunnel.log]
    for header in imported.left_out:
        if meant := difflib.get_close_matches(header.lower(), lacking, n=1, cutoff=0.85):
            warnings.warn(f'"{header}" is not used. Did you mean {meant[0]}?', stacklevel=2)
    return drive


def _as_covariates(headers: Iterable[object]) -> dict[str, str]:
    own = {}
    for header in map(str, headers):
        name = re.sub(r"\W+", "_", header.lower()).strip("_")
        if is_channel(name) and not name.startswith("covariate_"):
            raise InputError(
                f'"{header}" is a channel, which the models use as they need it. To make it a '
                "covariate too, copy the column under another name."
            )
        own[header] = f"covariate_{name.removeprefix('covariate_')}"
    return own


def _as_toml(settings: Mapping[str, Any]) -> str:
    try:
        values = to_jsonable_python(settings, fallback=lambda array: array.tolist())
        DriveSettings.model_validate(values)
        return tomlkit.dumps(values)
    except ValidationError as error:
        raise InputError(f"settings, {document.explain(error)}") from None
    except (TypeError, AttributeError) as error:
        raise InputError(f"settings takes the tables and values of drive.toml. {error}") from None


def _by_header(columns: Mapping[str, str] | None) -> dict[str, str]:
    return {} if columns is None else {str(key): value for key, value in columns.items()}


def open_drive(drive: DriveLike) -> Drive:
    """Open a drive's folder, or take data frames as a drive that is never saved."""
    if isinstance(drive, Drive):
        return drive
    if isinstance(drive, str | os.PathLike):
        return Drive.open(drive)
    return from_frames(*drive) if isinstance(drive, Sequence) else from_frames(drive)


def stored_drive(drive: object, function: str, *, create: bool = False) -> Drive:
    """Open a drive for a function that changes or copies its folder."""
    folder = drive.folder if isinstance(drive, Drive) and drive.on_disk else drive
    if not isinstance(folder, str | os.PathLike):
        raise InputError(
            f"{function} takes a drive's folder first, and data frames have none. Put them in a "
            'folder with shieldcast.import_files("my-drive", frame), and give that folder.'
        )
    return Drive.open(folder, create=create)


def analyse(
    drive: DriveLike,
    *,
    rings: Rings = (None, None),
    prior: Priors = (),
    progress: Progress = silent,
    forecast: Mapping[str, Any] | None = None,
    uplift: Mapping[str, Any] | None = None,
) -> Analysis:
    """Return a drive's analysis, with any values given for its `forecast` or `uplift` settings.

    A `model` among those that is not a name is the researcher's own.
    """
    opened = with_priors(open_drive(drive), prior, progress)
    if forecast is not None:
        require_attitude(opened)
    changes = dict(forecast or uplift or {})
    own = None if isinstance(changes.get("model"), str) else changes.pop("model", None)
    try:
        settings = opened.settings.overridden("forecast" if forecast else "uplift", **changes)
    except ValidationError as error:
        raise InputError(document.explain(error)) from None
    return Analysis(opened, checked_rings(rings), progress, settings, own)


def checked_rings(rings: Iterable[SupportsIndex | None]) -> Rings:
    try:
        first, last = (None if ring is None else operator.index(ring) for ring in rings)
    except (TypeError, ValueError):
        raise InputError(
            f"Rings are whole numbers, the first and the last, as in (100, 200), not {rings!r}."
        ) from None
    return first, last


def checked_plan(plan: ArrayLike | None) -> list[list[float]]:
    """Return a plan, given as lists, an array or a frame, as a list of steps."""
    if jacks := numbered("jack_pressure", map(str, getattr(plan, "columns", ()))):
        plan = cast("Any", plan)[list(jacks)]
    try:
        steps = np.asarray(() if plan is None else plan, dtype=float)
    except (TypeError, ValueError):
        steps = np.empty(1)
    if steps.size and steps.ndim != 2:
        raise InputError(
            "A plan has one row of pressures in bar for each step, with one for each jack group, "
            "as in [[80, 120, 160, 120]]."
        )
    return cast("list[list[float]]", steps.tolist())


def require_attitude(drive: Drive) -> None:
    if not judged(drive).has_attitude:
        lacks = "no attitude channel in its log" if judged(drive).log.height else "no log"
        raise NotEnoughDataError(
            f"{drive.folder} has {lacks}, so the shield's attitude cannot be forecast. Import a "
            "log with a deviation, roll, pitch or azimuth, or name its column as in "
            '--map "COLUMN=head_horizontal".'
        )


def checked_language(language: str | None) -> Language | None:
    if language not in (None, *get_args(Language)):
        raise InputError(f'There is no language "{language}". Choose en or zh.')
    return cast("Language | None", language)


def check_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"{name} must be at least 1, not {count}.")


def with_priors(drive: Drive, priors: Priors, progress: Progress = silent) -> Drive:
    """Return a drive with these priors in place of its own. With none, it keeps its own."""
    given = [Path(priors)] if isinstance(priors, str | os.PathLike) else [*map(Path, priors)]
    if not given:
        return drive
    folders = [path for path in given if path.is_dir()]
    files = [Prior.read(path) for path in given if path not in folders]
    kept = drive.folder / "models" / "priors" if drive.on_disk else None
    with executor() as runner:
        prior = fitting.pooled([*files, *fitting.fit_each(runner, folders, kept, progress)])
    return drive.with_prior(prior)
