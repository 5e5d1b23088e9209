"""What would follow from pressures or grout settings that an engineer types in."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import plotly.graph_objects as go

from shieldcast import wording as say
from shieldcast.analysis import Analysis
from shieldcast.channels import PLANES, channel, label
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.phrases import Phrase
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.uplift.strategy.grouting import GroutPlan
from shieldcast.views.screen.frame import Frame
from shieldcast.views.steering import figures, tables
from shieldcast.views.uplift.pages import VIEWS

LARGEST = 10_000


def steering(folder: Path, frame: Frame, typed: Mapping[str, str]) -> str:
    analysis = Analysis(Drive.open(folder))
    situation = analysis.situation
    now = dict(zip(situation.jacks, situation.controls().pressures.tolist(), strict=True))
    given, found = _numbers(typed, now), None
    if typed:
        plan = [list((now | given).values())]
        found = analysis.steering(plan)
    return frame.render(
        "what-if-steering",
        fields=_fields(now, typed),
        found=found,
        figures=[_path(found, plane) for plane in PLANES] if found and found.groups else [],
        steering_tables=tables,
    )


def grouting(folder: Path, frame: Frame, typed: Mapping[str, str]) -> str:
    analysis = Analysis(Drive.open(folder))
    walk = analysis.walk
    now = GroutPlan(walk.fused, walk.last, walk.settings.grout).present
    found = analysis.grouting(given) if (given := _numbers(typed, now)) else None
    return frame.render("what-if-grouting", fields=_fields(now, typed), found=found, **VIEWS)


def _numbers(typed: Mapping[str, str], known: Iterable[str]) -> dict[str, float]:
    """Return the fields that were filled in."""
    if unknown := typed.keys() - set(known):
        raise InputError(Phrase("This drive has no setting “{name}”.", name=min(unknown)[:60]))
    numbers = {}
    for name, text in typed.items():
        if text.strip():
            try:
                numbers[name] = float(text)
            except ValueError:
                numbers[name] = math.nan
            if not 0 <= numbers[name] <= LARGEST:
                raise InputError(
                    Phrase(
                        "{name}: give a number from 0 to {most}.", name=label(name), most=LARGEST
                    )
                )
    return numbers


def _fields(now: Mapping[str, float], typed: Mapping[str, str]) -> list[tuple[str, ...]]:
    """Return each field's name, label, present value and typed text."""
    return [
        (name, say.heading(name, channel(name).unit), say.figure(value), typed.get(name, ""))
        for name, value in now.items()
    ]


def _path(found: SteeringAdvice, plane: str) -> go.Figure:
    """The report calls this path advised, which these pressures are not."""
    drawn = figures.path(found, plane)
    drawn.spec["data"][-1]["name"] = drawn.data[-1].name = Phrase("if set")
    return drawn
