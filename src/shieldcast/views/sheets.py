"""The served pages that show the log as it was recorded: the whole drive, a ring and a shift."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from shieldcast import wording as say
from shieldcast.channels import DEVIATIONS, channel, in_order, is_channel, label
from shieldcast.phrases import Phrase
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.tunnel.log import advancing
from shieldcast.views import ribbons, uplift_figures
from shieldcast.views.screens import KINDS, JournalEvent, JournalLine, Screen
from shieldcast.views.tables import TextTable


@dataclass(frozen=True)
class Stretch:
    """What was recorded over one ring or one shift."""

    tunnel: JudgedTunnel
    rows: pl.DataFrame
    events: Sequence[JournalEvent]
    """The events are in order, the oldest first."""
    standing: Sequence[JournalEvent]
    """These are the last events of the alarms that were still active when the stretch began."""


def whole_drive(screen: Screen, tunnel: JudgedTunnel) -> str:
    """Show the drive ring by ring. No model is replayed, so its length hardly matters."""
    rows = _without_standstills(tunnel.log.drop_nulls("ring"), tunnel)
    figures = ribbons.of_rings(rows, tunnel) | uplift_figures.of_survey(tunnel)
    first, last = rows["ring"].min(), rows["ring"].max()
    return screen.render("drive", figures=figures, first=first, last=last)


def ring(screen: Screen, stretch: Stretch, number: int) -> str:
    rings = stretch.tunnel.log["ring"]
    return screen.render(
        "ring",
        ring=number,
        earlier=rings.filter(rings < number).max(),
        later=rings.filter(rings > number).min(),
        surveys=_surveys(stretch.tunnel.survey.filter(ring=number)),
        **_sheet(screen, stretch),
    )


def shift(screen: Screen, stretch: Stretch, start: datetime, hours: int) -> str:
    return screen.render(
        "shift",
        start=start,
        length=timedelta(hours=hours),
        hours=hours,
        rings=_last_advances(stretch),
        **_sheet(screen, stretch),
    )


def _sheet(screen: Screen, stretch: Stretch) -> dict[str, Any]:
    """Return what the sheets of a ring and of a shift both show."""
    rows = _without_standstills(stretch.rows, stretch.tunnel)
    standing = [
        {**event, "body": event["body"] | {"change": "standing"}} for event in stretch.standing
    ]
    lines = [JournalLine.of(event, screen.language) for event in (*standing, *stretch.events)]
    times = stretch.rows.get_column("time", default=pl.Series()).drop_nulls()
    return {
        "times": (times[0], times[-1]) if len(times) else None,
        "readings": _readings(rows),
        "figures": ribbons.of_rows(rows, stretch.tunnel),
        "journal": {
            KINDS[kind]: [line for line in lines if line.kind == kind]
            for kind in ("advice", "decision", "alarm")
        },
    }


def _without_standstills(rows: pl.DataFrame, tunnel: JudgedTunnel) -> pl.DataFrame:
    """Leave out the standstills, unless there is nothing else."""
    moving = advancing(rows, tunnel.cadence)
    return moving if moving.height else rows


def _readings(rows: pl.DataFrame) -> list[TextTable]:
    """Return each channel's range and last value, in two tables to stand side by side."""
    names = in_order(
        name
        for name in rows.columns
        if name not in ("time", "ring") and is_channel(name) and rows[name].dtype.is_numeric()
    )
    lines = []
    for name in names:
        if len(read := rows[name].drop_nulls().to_numpy()):
            unit = channel(name).unit
            places = {"deg": 3, "mm": 1}.get(unit, 0 if unit.startswith("kN") else 2)
            cells = (f"{value:z.{places}f}" for value in (read.min(), read.max(), read[-1]))
            lines.append((say.heading(name, unit) if unit else label(name), *cells))
    headers = (Phrase("channel"), Phrase("lowest"), Phrase("highest"), Phrase("last"))
    half = (len(lines) + 1) // 2
    return [TextTable(headers, part) for part in (lines[:half], lines[half:]) if part]


def _last_advances(stretch: Stretch) -> TextTable | None:
    rows = stretch.rows
    if "ring" not in rows or not rows["ring"].count():
        return None
    names = [name for name in DEVIATIONS if name in rows]
    ends = (
        _without_standstills(rows.drop_nulls("ring"), stretch.tunnel)
        .group_by("ring", maintain_order=True)
        .agg(ribbons.CLOCK.max().dt.strftime("%H:%M"), pl.col(names).drop_nulls().last())
    )
    return TextTable(
        (label("ring"), label("time"), *(say.heading(name, "mm") for name in names)),
        [
            (str(number), time, *(say.DASH if v is None else say.amount(v, "mm") for v in values))
            for number, time, *values in ends.rows()
        ],
    )


def _surveys(readings: pl.DataFrame) -> TextTable:
    return TextTable(
        (label("time"), say.heading("uplift", "mm"), Phrase("File")),
        [
            (say.or_dash(time, "%Y-%m-%d %H:%M"), say.amount(uplift, "mm"), source)
            for time, uplift, source in readings.select("time", "uplift", "source").rows()
        ],
    )
