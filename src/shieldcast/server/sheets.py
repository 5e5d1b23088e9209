"""The sheet of one ring, and of one shift: what was read, advised and decided."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

import plotly.graph_objects as go
import polars as pl

from shieldcast import wording as say
from shieldcast.channels import DEVIATIONS, channel, in_order, is_channel, label
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Language, Phrase, sentences
from shieldcast.readers.times import Cadence
from shieldcast.sensing.drives import judged
from shieldcast.server import ribbon
from shieldcast.server.frame import Frame
from shieldcast.views.tables import TextTable

KINDS = {
    "alarm": Phrase("Alarms"),
    "advice": Phrase("Advice given"),
    "decision": Phrase("Decisions"),
    "model": Phrase("Models"),
    "data": Phrase("Doubted readings"),
}
LEVELS = {"yellow": Phrase("▲ Yellow"), "red": Phrase("■ Red")}
CHANGES = {
    "raised": Phrase("raised"),
    "eased": Phrase("eased"),
    "cleared": Phrase("cleared"),
    "retired": Phrase("retired"),
    "acknowledged": Phrase("acknowledged"),
    "standing": Phrase("standing from before"),
}
SUBJECTS = {"steering": Phrase("Steering"), "grouting": Phrase("Grouting")}
CHOICES = {
    "followed": Phrase("Followed"),
    "changed": Phrase("Changed"),
    "declined": Phrase("Declined"),
}

Body = Mapping[str, Any]

MOST_POINTS = 2000
CLOCK = pl.col("time").dt.replace_time_zone(None)


@dataclass(frozen=True)
class Line:
    kind: str
    time: str
    """The log's, or this computer's where the log has none."""
    ring: int | None
    title: str
    text: str
    by: str
    model: str

    @classmethod
    def of(cls, event: Mapping[str, Any], language: Language) -> Self:
        body = _in(language, event["body"])
        tell = {
            "alarm": _alarm,
            "advice": _advice,
            "decision": _decision,
            "model": _model,
            "data": _data,
        }
        title, text = tell[event["kind"]](body)
        time = (event["time"] or event["at"])[:19].replace("T", " ")
        by, model = body.get("by", ""), event["model"] or ""
        return cls(event["kind"], time, event["ring"], title, text, by, model)


def _in(language: Language, body: Any) -> Any:
    """Return an event's body with each sentence in one language."""
    if isinstance(body, dict):
        return body.get(language) or {key: _in(language, each) for key, each in body.items()}
    return [_in(language, each) for each in body] if isinstance(body, list) else body


def _pair(subject: str, outcome: str) -> str:
    return Phrase("{subject}: {outcome}", subject=subject, outcome=outcome)


def _alarm(body: Body) -> tuple[str, str]:
    action = body["action"] if body["change"] == "raised" else None
    return _pair(LEVELS[body["level"]], CHANGES[body["change"]]), sentences(body["finding"], action)


def _advice(body: Body) -> tuple[str, str]:
    steering, uplift = body["steering"] or {}, body["uplift"] or {}
    said = sentences(
        body.get("withheld") or steering.get("sentence"), uplift.get("reason"), *body["remarks"]
    )
    return Phrase("Advice"), said


def _decision(body: Body) -> tuple[str, str]:
    return _pair(SUBJECTS[body["subject"]], CHOICES[body["choice"]]), body["note"]


def _data(body: Body) -> tuple[str, str]:
    titles = {
        "accept": Phrase("Accepted"),
        "withdraw": Phrase("Withdrawn"),
        "retimed": Phrase("Wrong date"),
    }
    return titles[body["change"]], body["finding"]


def _model(body: Body) -> tuple[str, str]:
    if body["outcome"] == "failed":
        return Phrase("Fitting failed"), body["reason"]
    if body["outcome"] == "rolled back":
        return Phrase("Rolled back"), f"{body['version']} → {body['to']}"
    new, old = (math.nan if body[key] is None else body[key] for key in ("skill", "its_skill"))
    return Phrase("Put in use") if body["outcome"] == "promoted" else Phrase("Rejected"), Phrase(
        "On trial, {new} had a skill of {skill}, and {old} had {its_skill}.",
        new=body["version"],
        skill=say.percent(new, 1),
        old=body["against"],
        its_skill=say.percent(old, 1),
    )


def ring(folder: Path, frame: Frame, number: int | None) -> str:
    drive = Drive.open(folder)
    log = ribbon.ringed(drive)
    rings = log["ring"].unique().sort()
    number = rings[-1] if number is None else number
    if (rows := log.filter(ring=number)).is_empty():
        raise NotEnoughDataError(
            Phrase(
                "The log has no ring {ring}. Choose one from {first} to {last}.",
                ring=number,
                first=rings[0],
                last=rings[-1],
            )
        )
    with Journal(folder) as journal:
        events = journal.events(ring=number)
    return frame.render(
        "ring",
        ring=number,
        earlier=rings.filter(rings < number).max(),
        later=rings.filter(rings > number).min(),
        surveys=_surveys(drive, number),
        **_sheet(drive, frame, drive.filled_in(rows), events),
    )


def shift(folder: Path, frame: Frame, start: datetime | None, hours: int) -> str:
    """`start` is by the log's clock. Without it, the shift ends with the log's last hour."""
    drive, length = Drive.open(folder), timedelta(hours=hours)
    if "time" not in judged(drive).log or not judged(drive).log["time"].count():
        raise NotEnoughDataError(Phrase("The log has no times, so it has no shifts."))
    last = judged(drive).log.select(CLOCK.max().dt.truncate("1h")).item()
    start = start or last + timedelta(hours=1) - length
    rows = judged(drive).log.filter(CLOCK.is_between(start, start + length, closed="left"))
    with Journal(folder) as journal:
        rings = rows["ring"].unique() if "ring" in rows else [None]
        events = [
            event
            for number in rings
            for event in journal.events(ring=number)
            if event["time"]
            and start <= datetime.fromisoformat(event["time"][:19]) < start + length
        ]
    return frame.render(
        "shift",
        start=start,
        length=length,
        hours=hours,
        rings=_ring_ends(rows, judged(drive).cadence),
        **_sheet(drive, frame, drive.filled_in(rows), events),
    )


def _sheet(
    drive: Drive, frame: Frame, rows: pl.DataFrame, events: Iterable[Mapping[str, Any]]
) -> dict[str, Any]:
    moving = ribbon.moving(rows, judged(drive).cadence)
    by_number = {event["id"]: event for event in events}
    standing = _standing(drive, min(by_number)) if by_number else []
    told = [*standing, *(by_number[number] for number in sorted(by_number))]
    lines = [Line.of(event, frame.language) for event in told]
    times = rows.get_column("time", default=pl.Series()).drop_nulls()
    return {
        "times": (times[0], times[-1]) if len(times) else None,
        "readings": _readings(moving),
        "figures": [
            _course(drive, moving, title, names)
            for title, names in ribbon.alike(moving).items()
            if names[0] in DEVIATIONS and moving.height > 1
        ],
        "diary": {
            KINDS[kind]: [line for line in lines if line.kind == kind]
            for kind in ("advice", "decision", "alarm")
        },
    }


def _standing(drive: Drive, before: int) -> list[Mapping[str, Any]]:
    """Return the last word on each alarm that had not cleared by an event."""
    with Journal(drive.folder) as journal:
        earlier = journal.events("alarm", before=before)
    last = {event["body"]["key"]: event for event in reversed(earlier)}
    return [
        event | {"body": event["body"] | {"change": "standing"}}
        for event in last.values()
        if event["body"]["change"] not in ("cleared", "retired")
    ]


def _readings(rows: pl.DataFrame) -> list[TextTable]:
    """Return two tables, to stand side by side."""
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
            figures = (f"{value:z.{places}f}" for value in (read.min(), read.max(), read[-1]))
            lines.append((say.heading(name, unit) if unit else label(name), *figures))
    headers = (Phrase("channel"), Phrase("lowest"), Phrase("highest"), Phrase("last"))
    half = (len(lines) + 1) // 2
    return [TextTable(headers, part) for part in (lines[:half], lines[half:]) if part]


def _ring_ends(rows: pl.DataFrame, cadence: Cadence) -> TextTable | None:
    if "ring" not in rows or not rows["ring"].count():
        return None
    names = [name for name in DEVIATIONS if name in rows]
    ends = (
        ribbon.moving(rows.drop_nulls("ring"), cadence)
        .group_by("ring", maintain_order=True)
        .agg(CLOCK.max().dt.strftime("%H:%M"), *(pl.col(n).drop_nulls().last() for n in names))
    )
    return TextTable(
        (label("ring"), label("time"), *(say.heading(name, "mm") for name in names)),
        [
            (str(number), time, *(say.DASH if v is None else say.amount(v, "mm") for v in values))
            for number, time, *values in ends.rows()
        ],
    )


def _surveys(drive: Drive, number: int) -> TextTable:
    read = judged(drive).survey.filter(ring=number).select("time", "uplift", "source")
    return TextTable(
        (label("time"), say.heading("uplift", "mm"), Phrase("File")),
        [
            (f"{time:%Y-%m-%d %H:%M}" if time else say.DASH, say.amount(uplift, "mm"), source)
            for time, uplift, source in read.rows()
        ],
    )


def _course(drive: Drive, rows: pl.DataFrame, title: str, names: list[str]) -> go.Figure:
    """Return the readings in order, broken wherever the log pauses."""
    timed = "time" in rows and rows["time"].count() > 0
    points = rows.select(*names, x=CLOCK if timed else pl.int_range(pl.len()) + 1)
    points = points.gather_every(points.height // MOST_POINTS + 1)
    wait = -pl.col("x").to_physical().diff(-1)
    pauses = points.filter(wait > 5 * wait.median()).select("x")
    points = pl.concat([points, pauses], how="diagonal").sort("x", maintain_order=True)
    traces = [
        {"x": points["x"].to_list(), "y": points[name].round(1).to_list()}
        | ribbon.look(name, marked=points.height <= ribbon.MARKED_RINGS)
        for name in names
    ]
    reach = max(points.select(pl.col(names).abs().quantile(0.98).fill_null(0)).row(0))
    along = label("time") if timed else Phrase("step")
    drawn = ribbon.limited(drive, traces, title, names[0], along, 140, reach)
    return drawn.update_xaxes(tickformat="%H:%M") if timed else drawn
