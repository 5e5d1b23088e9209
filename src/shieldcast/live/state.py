"""What the screens show: positions, alarms, and concerns about the data and the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress, islice
from typing import Literal, Self

import numpy as np

from shieldcast import wording as say
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import ATTITUDE, DEVIATIONS, Fault, FaultName, family, label
from shieldcast.live.alarms import Alarm
from shieldcast.live.intake import Intake
from shieldcast.live.models import ModelRecord, RecentStep, RunningModel
from shieldcast.phrases import Phrase, listed
from shieldcast.sensing.layout import RING, TIME
from shieldcast.sensing.present import Belief, Present
from shieldcast.sensing.present import State as Verdict
from shieldcast.settings.schema import Corridor, Tolerance
from shieldcast.steering.instructions import PanelUnit
from shieldcast.steering.situation import unseen
from shieldcast.steering.track import NEEDED

Kind = Literal["stale", "link", "disk", "clock", "waiting", "jump", "drift", "fault"] | FaultName

WATCHED = (*ATTITUDE, "advance_speed", "tail_gap_N")
"""The absence of one of these channels, or of a jack pressure, is a fault."""

JUMP_STEPS = 20
"""A step of the total station is shown for this many steps."""
DRIFT_STEPS = 30
"""A control has drifted if it was out of range for most of this many steps."""
SETTLED_STEPS = 200
"""Skill and coverage are checked once the model has seen this many steps."""
COVERAGE_SLACK = 0.1


@dataclass(frozen=True)
class Concern:
    kind: Kind
    sentence: str
    blinding: bool = False
    """This is true if steering advice is withheld because of it."""


def of_intake(intake: Intake, stale_after: float, write_failure: str | None) -> Iterator[Concern]:
    """Yield what is wrong with the flow of samples, from the link to the disk."""
    if not intake.freshness.any:
        sentence = Phrase("No sample has arrived since the start. These are the log's last values.")
        yield Concern("stale", sentence, blinding=True)
    elif intake.freshness.age > stale_after:
        sentence = Phrase("No new data is arriving. The screen shows old values.")
        yield Concern("stale", sentence, blinding=True)
    if intake.trouble:
        yield Concern("link", intake.trouble)
    if intake.failure or write_failure:
        yield Concern("disk", Phrase("Nothing can be stored. Free some space on the disk."))
    if intake.clock.set_back:
        yield Concern("clock", Phrase("The logger's clock has been set back. Check it."))


def of_sensors(present: Present, jacks: Sequence[str]) -> Iterator[Concern]:
    """Yield each sensor fault, and mark those that steering advice is withheld for."""
    withheld = unseen(present, jacks)
    shown = [
        name
        for name, belief in present.channels.items()
        if belief.fault and (belief.fault != "missing" or name in jacks or family(name) in WATCHED)
    ]
    needed = {
        belief.fault
        for name, belief in present.channels.items()
        if name in (*NEEDED, *jacks, "ring") and not belief.known
    }
    for fault, sentence in present.faults(shown):
        yield Concern(fault, sentence, bool(withheld) and fault in needed)


def of_model(model: RunningModel, outlook: Outlook) -> Iterator[Concern]:
    """Yield a recent jump of the deviations, and any drift of the inputs or of the accuracy."""
    if any((step.faults == Fault.JUMP).any() for step in _latest(model, JUMP_STEPS)):
        sentence = Phrase(
            "The deviations stepped together. Check whether the total station was moved."
        )
        yield Concern("jump", sentence)
    for drift in (*_input_drift(model), *_accuracy_drift(outlook)):
        yield Concern("drift", drift)


def _latest(model: RunningModel, count: int) -> Iterator[RecentStep]:
    return islice(reversed(model.recent), count)


def _input_drift(model: RunningModel) -> Iterator[str]:
    if model.ranges and len(model.recent) >= DRIFT_STEPS:
        rows = np.array([step.row for step in _latest(model, DRIFT_STEPS)])
        values = rows[:, model.layout.find(model.ranges)]
        low, high = np.transpose(list(model.ranges.values()))
        outside = ((values < low) | (values > high)).mean(axis=0) > 0.8
        if names := [label(name) for name in compress(model.ranges, outside)]:
            yield Phrase(
                "Outside the range that the model learned from: {names}.", names=listed(names)
            )


def _accuracy_drift(outlook: Outlook) -> Iterator[str]:
    scored = [each for each in outlook.channels if each.channel in DEVIATIONS] or outlook.channels
    if outlook.steps_seen >= SETTLED_STEPS:
        skill, coverage = np.mean([(each.skill, each.coverage) for each in scored], axis=0)
        if skill < 0:
            yield Phrase("Lately the forecast has done no better than assuming no change.")
        if coverage < outlook.interval - COVERAGE_SLACK:
            share = say.percent(coverage)
            yield Phrase("Lately the bands have held only {share} of readings.", share=share)


@dataclass(frozen=True)
class Position:
    """Where a deviation or a roll stands against its limits. It needs no forecast."""

    now: float
    """This is the last sound reading, or a doubted one that stays beyond a limit."""
    state: Verdict
    doubted: bool
    corridor: Corridor


@dataclass(frozen=True)
class State:
    name: str
    simulated: bool
    sample: int
    """This is the number of the last sample that the state takes in."""
    time: datetime | None
    ring: int | None
    readings: dict[str, float]
    """These are the newest sample's readings, as they came."""
    beliefs: dict[str, Belief]
    """Each channel has its last sound reading, with its age and any fault."""
    positions: dict[str, Position]
    corridors: dict[str, Corridor]
    """Each plane has one."""
    watching: bool
    """Every deviation is fresh and known. If not, the lack of an alarm proves nothing."""
    age: float | None
    """The age is in seconds since a new sample arrived, or None if none has since the start."""
    stale_after: float
    outlook: Outlook | None
    tolerance: Tolerance
    hard_limit: float
    jack_bearings: dict[str, float]
    alarms: list[Alarm]
    health: list[Concern]
    review: int
    """This number changes when the advice does."""
    withheld: str | None
    """This says why the steering advice must not be followed now."""
    model: ModelRecord
    panel: PanelUnit
    """The screen shows jack pressures in this unit. Those in `readings` are in bar."""


@dataclass(frozen=True)
class Recent:
    """The latest steps, oldest first. A doubted reading is null."""

    time: list[datetime | None]
    ring: list[float]
    readings: dict[str, list[float]]

    @classmethod
    def of(cls, model: RunningModel | None) -> Self:
        if not (model and model.recent):
            return cls([], [], {})
        rows, believed, _ = map(np.array, zip(*model.recent, strict=True))
        readings = dict(zip(model.layout.channels, believed.T.tolist(), strict=True))
        return cls([*map(model.layout.moment, rows[:, TIME])], rows[:, RING].tolist(), readings)
