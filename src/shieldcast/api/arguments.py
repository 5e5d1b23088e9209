"""Turns the arguments that callers give into drives and settings."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from pydantic import ValidationError

from shieldcast.drive import importing
from shieldcast.drive.importing import ImportSummary
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Language
from shieldcast.readers.sources import Source, read_all
from shieldcast.settings import document
from shieldcast.settings.schema import DriveSettings

File = str | os.PathLike[str]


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
    staged, imported = importing.stage(
        drive, tables, columns or {}, time_zone=time_zone, kind=kind, design=chosen
    )
    return staged, replace(imported, notes=passed_over + imported.notes)


def open_drive(drive: Folder | Source) -> Drive:
    """Open a drive's folder, or take a data frame as a drive that is never saved."""
    if isinstance(drive, str | os.PathLike):
        return Drive.open(drive)
    return stage_import(Drive(Path("the data frame"), document.template()), (drive,), None, None)[0]


def require_attitude(drive: Drive) -> None:
    if not drive.has_attitude:
        lacks = "no attitude channel in its log" if drive.log.height else "no log"
        raise NotEnoughDataError(
            f"{drive.folder} has {lacks}, so the shield's attitude cannot be forecast. Import a "
            "log with a deviation, roll, pitch or azimuth, or name its column as in "
            '--map "COLUMN=head_horizontal".'
        )


def settings_with(drive: Drive, **forecast: object) -> DriveSettings:
    """Return the settings for an attitude forecast, if the drive allows one."""
    require_attitude(drive)
    return overridden(drive, "forecast", **forecast)


def overridden(drive: Drive, section: str, **changes: object) -> DriveSettings:
    try:
        return drive.settings.overridden(section, **changes)
    except ValidationError as error:
        raise InputError(document.explain(error)) from None


def checked_language(language: str | None) -> Language | None:
    if language not in (None, *get_args(Language)):
        raise InputError(f'There is no language "{language}". Choose en or zh.')
    return cast("Language | None", language)


def check_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"{name} must be at least 1, not {count}.")
