"""The request handlers that open the drive. Each runs in a worker process, given its folder.

The API's handlers return results. The screens' handlers return HTML, which is far smaller to send
back than the results that it is made from.
"""

import math
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from shieldcast.analysis.answers import Analysis
from shieldcast.analysis.changes import Upload, rule, upload
from shieldcast.channels import label
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.live.models import ModelVersion
from shieldcast.phrases import Phrase
from shieldcast.readers.files import File
from shieldcast.readers.sources import read_tables
from shieldcast.sensing.record import Doubt, Ruled, Verdict
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.uplift.grouting import WhatIf
from shieldcast.views import screens, sheets
from shieldcast.views.ribbons import CLOCK
from shieldcast.views.screens import JournalEvent, Screen
from shieldcast.views.sheets import Stretch

LARGEST_SETTING = 10_000


def _analysis(folder: Path) -> Analysis:
    return Analysis(Drive.open(folder))


# The API


def doubts(folder: Path) -> list[Doubt]:
    return _analysis(folder).tunnel.judged.doubts


def rule_on(folder: Path, doubt: str, verdict: Verdict, unit: str | None) -> Ruled:
    return rule(Drive.open(folder), doubt, verdict, unit)


def try_pressures(folder: Path, plan: Sequence[Sequence[float]]) -> SteeringAdvice:
    return _analysis(folder).steering(plan)


def try_grouting(folder: Path, settings: Mapping[str, float]) -> WhatIf:
    return _analysis(folder).grouting(settings)


def add_survey(folder: Path, name: str, content: bytes, kind: str) -> Upload:
    """Import an upload. Messages call it by `name`, which never becomes part of a path."""
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch) / "upload").write_bytes(content)
        tables = read_tables(File(file, name))
    return upload(folder, tables, kind)


# The screens


def doubts_page(folder: Path, screen: Screen) -> str:
    return screens.doubts(screen, doubts(folder))


def why_attitude_page(folder: Path, screen: Screen, version: ModelVersion, ring: int | None) -> str:
    """Explain the version of the model that is in use, up to a ring."""
    drive = Drive.open(folder)
    settings = drive.settings.overridden("forecast", model=version.model)
    analysis = Analysis(drive, (None, ring), overridden=settings)
    explanation = analysis.attitude_explanation(version.folder(folder))
    return screens.why_attitude(screen, explanation, ring)


def why_uplift_page(folder: Path, screen: Screen, ring: int | None) -> str:
    explanation = _analysis(folder).uplift_explanation((None, None), ring)
    return screens.why_uplift(screen, explanation, ring)


def try_pressures_page(folder: Path, screen: Screen, typed: Mapping[str, str]) -> str:
    analysis = _analysis(folder)
    now, panel = analysis.pressures(), analysis.panel
    given = _numbers(typed, now, round(LARGEST_SETTING / panel.bar))
    pressures = now | {name: pressure * panel.bar for name, pressure in given.items()}
    outcome = analysis.steering([list(pressures.values())]) if typed else None
    return screens.what_if_steering(screen, now, typed, outcome, panel)


def try_grouting_page(folder: Path, screen: Screen, typed: Mapping[str, str]) -> str:
    analysis = _analysis(folder)
    now = analysis.grout_settings()
    outcome = analysis.grouting(settings) if (settings := _numbers(typed, now)) else None
    return screens.what_if_grouting(screen, now, typed, outcome)


def _numbers(
    typed: Mapping[str, str], known: Iterable[str], most: int = LARGEST_SETTING
) -> dict[str, float]:
    """Return the fields of a form that were filled in."""
    if unknown := typed.keys() - set(known):
        raise InputError(Phrase("This drive has no setting “{name}”.", name=min(unknown)[:60]))
    numbers = {}
    for name, text in typed.items():
        if text.strip():
            try:
                numbers[name] = float(text)
            except ValueError:
                numbers[name] = math.nan
            if not 0 <= numbers[name] <= most:
                values = {"name": label(name), "most": most}
                raise InputError(Phrase("{name}: give a number from 0 to {most}.", **values))
    return numbers


def drive_page(folder: Path, screen: Screen) -> str:
    tunnel = _analysis(folder).tunnel
    _require_rings(tunnel.log)
    return sheets.whole_drive(screen, tunnel)


def ring_page(folder: Path, screen: Screen, ring: int | None) -> str:
    """Return the sheet of a ring, which is the last unless it is given."""
    analysis = _analysis(folder)
    log = analysis.tunnel.log
    _require_rings(log)
    first, last = log.select(first=pl.min("ring"), last=pl.max("ring")).row(0)
    ring = last if ring is None else ring
    if (rows := log.filter(ring=ring)).is_empty():
        raise NotEnoughDataError(
            Phrase(
                "The log has no ring {ring}. Choose one from {first} to {last}.",
                ring=ring,
                first=first,
                last=last,
            )
        )
    with Journal(folder) as journal:
        stretch = _stretch(analysis, rows, journal, journal.events(ring=ring))
    return sheets.ring(screen, stretch, ring)


def shift_page(folder: Path, screen: Screen, start: datetime | None, hours: int) -> str:
    """Return the sheet of a shift, by the log's clock. With no `start`, it ends with the log."""
    analysis, length = _analysis(folder), timedelta(hours=hours)
    log = analysis.tunnel.log
    if "time" not in log or not log["time"].count():
        raise NotEnoughDataError(Phrase("The log has no times, so it has no shifts."))
    last_hour = log.select(CLOCK.max().dt.truncate("1h")).item()
    start = start or last_hour + timedelta(hours=1) - length
    end = start + length
    rows = log.filter(CLOCK.is_between(start, end, closed="left"))
    with Journal(folder) as journal:
        events = [
            event
            for ring in (rows["ring"].unique() if "ring" in rows else [None])
            for event in journal.events(ring=ring)
            if event["time"] and start <= datetime.fromisoformat(event["time"][:19]) < end
        ]
        stretch = _stretch(analysis, rows, journal, events)
    return sheets.shift(screen, stretch, start, hours)


def _require_rings(log: pl.DataFrame) -> None:
    if "ring" not in log or not log["ring"].count():
        raise NotEnoughDataError(Phrase("The log has no ring numbers yet."))


def _stretch(
    analysis: Analysis, rows: pl.DataFrame, journal: Journal, events: Iterable[JournalEvent]
) -> Stretch:
    by_id = dict(sorted({event["id"]: event for event in events}.items()))
    earlier = journal.events("alarm", before=min(by_id)) if by_id else []
    latest = {event["body"]["key"]: event for event in reversed(earlier)}.values()
    standing = [event for event in latest if event["body"]["change"] not in ("cleared", "retired")]
    return Stretch(
        analysis.tunnel, analysis.drive.with_every_row(rows), [*by_id.values()], standing
    )
