"""What an engineer may ask of a live drive. Each runs in another process, on the drive as it is."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shieldcast.assessment import current_target
from shieldcast.drive.store import Drive
from shieldcast.drive.upload import Upload, upload
from shieldcast.errors import InputError
from shieldcast.readers.sources import read_tables
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.steering.situation import Situation
from shieldcast.uplift import fitted
from shieldcast.uplift.strategy.what_if import WhatIf
from shieldcast.uplift.walk import Walk


def try_pressures(folder: Path, plan: Sequence[Sequence[float]]) -> SteeringAdvice:
    drive = Drive.open(folder)
    return SteeringAdvice.of(
        Situation.of(drive), current_target(drive), plan, simulated=drive.simulated
    )


def try_grouting(folder: Path, settings: Mapping[str, float]) -> WhatIf:
    drive = Drive.open(folder)
    return WhatIf.of(fitted.follow(Walk(drive, drive.settings)), settings)


def add_survey(folder: Path, name: str, content: bytes, kind: str) -> Upload:
    """`name` is only a label: it never becomes part of a path."""
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch) / "upload").write_bytes(content)
        try:
            tables = [
                replace(table, name=table.name.replace(file.name, name, 1))
                for table in read_tables(file)
            ]
        except InputError as error:
            said = str(error).replace(str(file), file.name)
            raise InputError(said.replace(file.name, name, 1)) from None
    return upload(folder, tables, kind)
