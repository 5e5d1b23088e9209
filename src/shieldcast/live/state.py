"""What the screens show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np

from shieldcast import wording as say
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import ATTITUDE, DEVIATIONS, Fault, FaultName, family, label
from shieldcast.live.alarms import Alarm
from shieldcast.live.models import Follower, ModelRecord
from shieldcast.phrases import Phrase, listed
from shieldcast.sensing.present import Belief, Present
from shieldcast.sensing.present import State as Verdict
from shieldcast.settings.schema import Corridor, Tolerance
from shieldcast.steering.situation import unseen
from shieldcast.steering.track import NEEDED

Kind = Literal["stale", "link", "disk", "clock", "waiting", "jump", "drift", "fault"] | FaultName

WATCHED = (*ATTITUDE, "advance_speed", "tail_gap_N")
"""With the jack pressures, the channels whose absence is a fault."""

JUMP_STEPS = 20
"""A step of the total station is shown for this many steps."""
DRIFT_STEPS, SETTLED_STEPS = 30, 200
COVERAGE_SLACK = 0.1


@dataclass(frozen=True)
class Concern:
    kind: Kind
    sentence: str
    blinding: bool = False
    """Whether steering advice is withheld because of it."""


def of_sensors(present: Present, jacks: Sequence[str]) -> Iterator[Concern]:
    """Yield each fault, with those that steering advice is withheld for."""
    blindness = unseen(present, jacks)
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
        yield Concern(fault, sentence, bool(blindness) and fault in needed)


def of_model(follower: Follower, outlook: Outlook) -> Iterator[Concern]:
    yield from _jump(follower)
    yield from _drift(follower, outlook)


def _jump(follower: Follower) -> Iterator[Concern]:
    recent = follower.recent
    latest = (recent[-back][2] for back in range(1, min(JUMP_STEPS, len(recent)) + 1))
    if any((faults == Fault.JUMP).any() for faults in latest):
        yield Concern(
            "jump",
            Phrase("The deviations stepped together. Check whether the total station was moved."),
        )


def _drift(follower: Follower, outlook: Outlook) -> Iterator[Concern]:
    recent = follower.recent
    if follower.learned and len(recent) >= DRIFT_STEPS:
        rows = np.array([recent[-back][0] for back in range(1, DRIFT_STEPS + 1)])
        values = rows[:, follower.layout.find(follower.learned)]
        low, high = np.transpose(list(follower.learned.values()))
        outside = ((values < low) | (values > high)).mean(axis=0) > 0.8
        if names := [
            label(name) for name, out in zip(follower.learned, outside, strict=True) if out
        ]:
            yield Concern(
                "drift",
                Phrase(
                    "Outside the range that the model learned from: {names}.", names=listed(names)
                ),
            )
    placed = [each for each in outlook.channels if each.channel in DEVIATIONS] or outlook.channels
    if outlook.steps_seen >= SETTLED_STEPS:
        skill, coverage = np.mean([(each.skill, each.coverage) for each in placed], axis=0)
        if skill < 0:
            yield Concern(
                "drift", Phrase("Lately the forecast has done no better than assuming no change.")
            )
        if coverage < outlook.interval - COVERAGE_SLACK:
            yield Concern(
                "drift",
                Phrase(
                    "Lately the bands have held only {share} of readings.",
                    share=say.percent(coverage),
                ),
            )


@dataclass(frozen=True)
class Position:
    """Where a deviation or a roll stands against its limits. It needs no forecast."""

    now: float
    """From the design axis: the last sound reading, or a doubted one that stays past a limit."""
    state: Verdict
    doubted: bool
    corridor: Corridor


@dataclass(frozen=True)
class State:
    name: str
    simulated: bool
    sample: int
    """The number of the last sample that this takes in."""
    time: datetime | None
    ring: int | None
    readings: dict[str, float]
    """The newest sample's, as they came."""
    beliefs: dict[str, Belief]
    """Each channel's last sound reading, with its age and any fault."""
    positions: dict[str, Position]
    corridors: dict[str, Corridor]
    """By plane."""
    watching: bool
    """Whether every deviation is fresh and known. If not, the lack of an alarm proves nothing."""
    age: float | None
    """Seconds since a new sample arrived. None if none has since the start."""
    stale_after: float
    outlook: Outlook | None
    tolerance: Tolerance
    hard_limit: float
    jack_bearings: dict[str, float]
    alarms: list[Alarm]
    health: list[Concern]
    review: int
    """Changes when the advice does."""
    withheld: str | None
    """Why the steering advice must not be followed now."""
    model: ModelRecord


@dataclass(frozen=True)
class Recent:
    """The latest steps, oldest first. A doubted reading is null."""

    time: list[datetime | None]
    ring: list[float]
    readings: dict[str, list[float]]
