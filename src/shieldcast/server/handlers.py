"""Request handlers: what an engineer may ask of a live drive. Each runs in another process."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shieldcast.analysis.answers import Analysis
from shieldcast.analysis.changes import Upload, rule, upload
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.readers.sources import read_tables
from shieldcast.sensing.drives import judged
from shieldcast.sensing.record import Doubt, Ruled, Verdict
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.uplift.grouting import WhatIf


def doubts(folder: Path) -> list[Doubt]:
    return judged(Drive.open(folder)).judged.doubts


def rule_on(folder: Path, doubt: str, verdict: Verdict, unit: str | None) -> Ruled:
    return rule(Drive.open(folder), doubt, verdict, unit)


def try_pressures(folder: Path, plan: Sequence[Sequence[float]]) -> SteeringAdvice:
    return Analysis(Drive.open(folder)).steering(plan)


def try_grouting(folder: Path, settings: Mapping[str, float]) -> WhatIf:
    return Analysis(Drive.open(folder)).grouting(settings)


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
