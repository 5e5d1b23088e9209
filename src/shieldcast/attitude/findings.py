"""What a forecast, its backtest and its log mean for the crew, in sentences."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.attitude.backtest import Backtest, Scores
from shieldcast.attitude.tracker import ChannelOutlook, Outlook
from shieldcast.channels import ATTITUDE, DEVIATIONS, Fault, described, in_order, label, numbered
from shieldcast.phrases import Phrase, listed, sentences
from shieldcast.scoring.metrics import Trust
from shieldcast.sensing.layout import RING, TIME, StepLayout
from shieldcast.sensing.present import State
from shieldcast.sensing.steps import Steps
from shieldcast.settings.schema import Corridor

URGENCY: tuple[State, ...] = ("outside", "warning", "unknown", "caution", "clear")

COVERAGE_SLACK = 0.05
"""Intervals are called too narrow once their coverage falls this far short."""

SETTLING = 0.2
"""A standing shield that moves by this share of the limit is worth a look."""

STANDSTILL_HOURS = 8.0


@dataclass(frozen=True)
class Action:
    """Something that needs the crew's attention.

    Attributes
    ----------
    state : str
        How urgent it is: ``"outside"``, ``"warning"``, ``"unknown"``, ``"caution"`` or ``"clear"``.
    finding, remedy : str
        What was found, and what to do about it.
    """

    state: State
    finding: str
    remedy: str


def actions(outlook: Outlook) -> list[Action]:
    """Return what needs attention, the most urgent first. There is always at least one."""
    found = [
        action
        for each in outlook.channels
        if each.corridor
        for action in (
            *_suspect_reading(each, each.corridor),
            *_sound_reading(each, each.corridor, outlook),
        )
    ]
    found += _lost_readings(outlook)
    if not any(each.channel in DEVIATIONS for each in outlook.channels):
        found.append(
            Action(
                "unknown",
                Phrase("This log has no deviations, so the shield's position cannot be checked."),
                Phrase("Read the position from the guidance display, and import its export too."),
            )
        )
    if not found:
        highest = max(max(each.chance) for each in outlook.channels if each.chance)
        finding = Phrase(
            "The shield is well inside tolerance. The highest chance of exceeding a limit in the "
            "next {span} is {chance}.",
            span=say.count(outlook.horizon, outlook.step),
            chance=say.chance(highest),
        )
        found.append(Action("clear", finding, Phrase("Carry on.")))
    others = outlook.present.channels.keys() - {each.channel for each in outlook.channels}
    found += [
        Action("caution", sentence, Phrase("Those readings are set aside. Check their source."))
        for fault, sentence in outlook.present.faults(in_order(others))
        if fault not in ("missing", "withdrawn", *(each.fault for each in outlook.channels))
    ]
    return sorted(found, key=lambda action: URGENCY.index(action.state))


def beside_advice(found: list[Action]) -> list[Action]:
    """Return the actions as they stand beside advice to steer, when none may say to carry on."""
    follow = Phrase("Follow the steering advice.")
    return [replace(each, remedy=follow) if each.state == "clear" else each for each in found]


def _lost_readings(outlook: Outlook) -> Iterator[Action]:
    """Yield one action for all the channels that have had the same fault equally long."""
    lost = defaultdict(list)
    for each in outlook.channels:
        belief = each.belief
        if each.state and belief.fault and not (belief.known and belief.fault == "spike"):
            lost[belief.fault, belief.age, belief.known].append(each.channel)
    for (fault, age, known), names in lost.items():
        finding = Phrase(
            "There has been no sound reading for {span} of {channels}. "
            "The forecast starts from the last one.",
            span=say.count(age, outlook.step),
            channels=listed(map(label, names)),
        )
        yield Action(
            "caution" if known else "unknown",
            sentences(finding, None if fault == "missing" else described(fault, names)),
            Phrase("Check the guidance system before relying on it."),
        )


def _suspect_reading(each: ChannelOutlook, corridor: Corridor) -> Iterator[Action]:
    belief, beyond = each.belief, corridor.exceeded_by(each.belief.doubted)
    if math.isnan(belief.doubted):
        return
    figures = _figures(each, corridor, belief.doubted) | {"sound": _offset(each, belief.value)}
    if beyond and belief.persists:
        yield Action(
            "outside",
            Phrase(
                "{name} reads {level}, past the {limit} limit. The reading is doubted.", **figures
            ),
            Phrase("Check the guidance system now, and confirm the position by survey."),
        )
    elif belief.fault == "spike":
        yield Action(
            "warning" if beyond else "caution",
            Phrase(
                "{name} last read {level}, a leap from {sound}. It is held back as a spike.",
                **figures,
            ),
            Phrase(
                "Check the guidance system now: if the reading is real, this forecast is wrong."
            ),
        )


def _sound_reading(each: ChannelOutlook, corridor: Corridor, outlook: Outlook) -> Iterator[Action]:
    if not (each.belief.known and each.chance):
        return
    value = each.belief.value
    figures = _figures(each, corridor, value)
    ahead = Phrase(
        "In {span} it should be {level}.",
        span=say.count(outlook.horizon, outlook.step),
        level=_offset(each, each.forecast[-1]),
    )
    if abs(value - each.level) > SETTLING * abs(corridor.limit_for(value)):
        yield Action(
            "outside" if corridor.exceeded_by(value) else "caution",
            Phrase(
                "{name} has gone from {before} to {level} since the last advance. "
                "The limit is {limit}.",
                before=_offset(each, each.level),
                **figures,
            ),
            Phrase("Confirm the reading before driving on: the forecast does not allow for it."),
        )
    elif corridor.exceeded_by(value):
        yield Action(
            "outside",
            sentences(Phrase("{name} is {level}, past the {limit} limit.", **figures), ahead),
            Phrase("Confirm the reading by survey, and plan a gradual return."),
        )
    elif each.state == "warning":
        finding = Phrase(
            "{name} is {level}, and the chance that it exceeds the {limit} limit is {chance}.",
            chance=say.chance(max(each.chance)),
            **figures,
        )
        yield Action(
            "warning",
            sentences(finding, ahead),
            Phrase("Review the steering now, while a small correction will do."),
        )
    elif corridor.neared_by(value):
        finding = Phrase("{name} is {level}, near the {limit} limit.", **figures)
        yield Action(
            "caution", sentences(finding, ahead), Phrase("Watch it, and do not let it grow.")
        )


def _offset(each: ChannelOutlook, value: float) -> str:
    return say.offset(value, each.channel, each.unit)


def _figures(each: ChannelOutlook, corridor: Corridor, value: float) -> dict[str, str]:
    return {
        "name": label(each.channel).capitalize(),
        "level": _offset(each, value),
        "limit": corridor.written(each.unit),
    }


def trust(backtest: Backtest, scores: Scores) -> Trust:
    """Say how far one group's forecasts have earned trust on this drive."""
    score, test = scores.overall, scores.significance
    if not score.count:
        return Trust(
            "unproven", Phrase("There were no recent readings to check the forecasts against.")
        )
    if not score.naive.mae > 0:
        return Trust(
            "unproven", Phrase("The readings never changed, so there was nothing to forecast.")
        )
    own, naive = (
        say.with_unit(say.error(mae), scores.unit) for mae in (score.mae, score.naive.mae)
    )
    errors = Phrase(
        "Forecasts were out by {own} on average, against {naive} for assuming no change",
        own=own,
        naive=naive,
    )
    held = {"interval": say.percent(backtest.interval), "coverage": say.percent(score.coverage)}
    bands = Phrase("The {interval} bands held {coverage} of readings.", **held)
    if score.coverage < backtest.interval - COVERAGE_SLACK:
        bands = Phrase(
            "The {interval} bands held {coverage} of readings, so take them as too narrow.", **held
        )
    parts = {"errors": errors, "skill": say.percent(score.skill), "bands": bands}
    if test.significant:
        return Trust("better", Phrase("{errors}: {skill} better. {bands}", **parts))
    if score.skill >= 0.005:
        return Trust(
            "unproven", Phrase("{errors}: {skill} better, which could be luck. {bands}", **parts)
        )
    return Trust(
        "no better", Phrase("{errors}. Go by the last reading and the band. {bands}", **parts)
    )


def fallback(outlook: Outlook) -> str | None:
    """Say which channels lean on persistence, if any do."""
    leaning = [label(each.channel) for each in outlook.channels if each.leans_on_persistence]
    if not leaning:
        return None
    return Phrase(
        "The model's recent record is poor for {channels}, so it leans towards the last reading.",
        channels=listed(leaning),
    )


@dataclass(frozen=True)
class Quality:
    """How complete and how sound a log is.

    Attributes
    ----------
    rows, steps : int
        The log's rows, and the steps of advance among them.
    step_seconds : float or None
        The median time between steps, in seconds.
    standstills : int or None
        The gaps of over eight hours between steps. None in a log without times.
    missing_rings : int
        The rings between the first and the last that have no row.
    faults : dict
        The number of readings flagged, by channel and then by kind of fault.
    limits : list of str
        What this log does not allow, in sentences.
    """

    rows: int
    steps: int
    step_seconds: float | None
    standstills: int | None
    missing_rings: int
    faults: dict[str, dict[str, int]]
    limits: list[str]

    @classmethod
    def of(cls, steps: Steps, layout: StepLayout, log: pl.DataFrame) -> Self:
        rings = set(log["ring"].drop_nulls().unique()) if "ring" in log.columns else set()
        faults = steps.fault[steps.logged]
        waits = np.diff(steps.rows[steps.logged, TIME])
        waits = waits[~np.isnan(waits)]
        kinds = [kind for kind in Fault if kind and (kind <= Fault.MISSING or kind in faults)]
        return cls(
            rows=log.height,
            steps=len(faults),
            step_seconds=float(np.median(waits)) if len(waits) else None,
            standstills=int((waits > STANDSTILL_HOURS * 3600).sum()) if len(waits) else None,
            missing_rings=max(rings) - min(rings) + 1 - len(rings) if rings else 0,
            faults={
                name: {kind.key: int((column == kind).sum()) for kind in kinds}
                for name, column in zip(layout.channels, faults.T, strict=True)
            },
            limits=list(_limits(steps, layout)),
        )


def _limits(steps: Steps, layout: StepLayout) -> Iterator[str]:
    no_time, no_ring = (np.isnan(steps.rows[:, column]).all() for column in (TIME, RING))
    absent = [name for name in ATTITUDE if name not in layout.channels]
    if not set(layout.channels) & set(DEVIATIONS):
        yield Phrase(
            "There are no deviations, so there is no position forecast, bullseye or warning of "
            "leaving the line. These need head_horizontal and head_vertical, or the tail's."
        )
        absent = [name for name in absent if name not in DEVIATIONS]
    if absent:
        yield Phrase(
            "Not in the log, so not forecast: {channels}.", channels=listed(map(label, absent))
        )
    if len(numbered("jack_pressure", layout.columns)) < 3:
        yield Phrase("Without three or more jack pressures, forecasts cannot see the steering.")
    if layout.cadence == "ring":
        yield Phrase("There is one row per ring, so nothing is known of movement within a ring.")
    elif layout.cadence == "reading":
        yield Phrase(
            "Readings are sparse, so a step is the next reading, however far ahead that is."
        )
    if layout.cadence != "ring" and not layout.find(["advance_speed", "chainage", "jack_stroke_1"]):
        yield Phrase(
            "With no speed, chainage or stroke, stoppages are not seen: every row is a step."
        )
    if no_ring:
        yield Phrase("There are no ring numbers, so results cannot be chosen or shown by ring.")
    if no_time:
        yield Phrase(
            "There are no times, so the age of the last reading and any standstills are unknown."
        )
