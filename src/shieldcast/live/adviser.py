"""Live advice: when to work it out again, and when it is too old to follow.

The advice itself comes from `Analysis`, in a worker process, on the drive up to one sample.
"""

import math
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from shieldcast.analysis.answers import Analysis
from shieldcast.channels import numbered
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError, ShieldcastError
from shieldcast.phrases import Phrase
from shieldcast.sensing.present import Present
from shieldcast.settings.schema import DriveSettings
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.steering.situation import MOVED
from shieldcast.steering.track import NEEDED
from shieldcast.tasks import WorkerPool
from shieldcast.tunnel.alignment import TargetLine
from shieldcast.uplift import forecast, walk_forward
from shieldcast.uplift.advice import UpliftAdvice

EXPIRY_HOLDS = 3
"""Advice expires once the shield has driven this many times `steering.hold`."""

THRUST_MOVED = 0.05
"""A change of this share in the total of the jack pressures calls for new advice."""

TARGET_RINGS = 60
"""A review, which is journalled whole, holds the target line for at most this many rings."""

RETRY_TICKS = 20
"""With no advice, or no distance to go by, it is asked for again after this many ticks."""


@dataclass(frozen=True)
class Review:
    """The advice, as `steer` and `uplift advise` would give it."""

    number: int
    """The count goes on over restarts. A decision names the review that it answers."""
    until: int
    """This is the last sample that the advice takes in."""
    uplift: UpliftAdvice | None
    steering: SteeringAdvice | None
    remarks: list[str]
    """These tell of changes of trend, and of why either kind of advice is lacking."""
    target: TargetLine
    surveyed: bool = field(repr=False)


def compute_advice(folder: Path, number: int, until: int) -> Review:
    analysis = Analysis(replace(Drive.open(folder), until=until))
    uplift, steering, remarks = None, None, []
    if surveyed := bool(analysis.tunnel.survey.height):
        try:
            uplift = analysis.uplift
            remarks += forecast.remarks(uplift.outlook)
            with suppress(ShieldcastError):  # Advice does not wait for room on the disk.
                walk_forward.keep(analysis.walk)
        except NotEnoughDataError as lack:
            remarks.append(lack.args[0])
    try:
        steering = analysis.steering()
    except NotEnoughDataError as lack:
        remarks.append(lack.args[0])
    target = (analysis.target or TargetLine()).shortened(TARGET_RINGS)
    return Review(number, until, uplift, steering, remarks, target, surveyed)


class AdviceRequest(NamedTuple):
    """How things stood when a review was asked for."""

    present: Present
    generation: int


class Adviser:
    """Holds the latest review, and has at most one more being worked out."""

    def __init__(self, folder: Path, journal: Journal, wake: Callable[[], None]) -> None:
        self.folder, self.worker, self.wake = folder, WorkerPool(), wake
        self.number: int = journal.mark("review", 0)
        self.review: Review | None = None
        self.target = TargetLine(
            heights=(journal.mark("target", 0.0),), offsets=(journal.mark("target offset", 0.0),)
        )
        """The line outlasts a failed review and a restart, so that alarms keep their thresholds."""
        self.failure: str | None = None
        self.due = True
        self.job: Future[Review] | None = None
        self.generation = 0
        """This counts the times that the advice has been invalidated."""
        self.requested: AdviceRequest | None = None
        self.answered: AdviceRequest | None = None
        """This is the request that `review` answers."""

    def invalidate(self) -> None:
        """Withhold the advice until it has been worked out again from what is now known."""
        self.generation, self.due = self.generation + 1, True

    def request_if_due(
        self, sample: int, present: Present, settings: DriveSettings, *, blind: bool
    ) -> None:
        """Ask for a review if the shield has moved on, or its jacks have."""
        if self.job:
            return
        if self.requested and not self.due:
            then = self.requested.present
            self.due = _holds_since(then, present, settings) >= 1 or (
                not blind and self._is_overtaken(then, present, settings)
            )
        if self.due:
            self.due, self.requested = False, AdviceRequest(present, self.generation)
            self.job = self.worker.submit(compute_advice, self.folder, self.number + 1, sample)
            self.job.add_done_callback(lambda _: self.wake())

    def collect(self) -> Review | None:
        """Return the new review, if one has come."""
        if not (self.job and self.job.done()):
            return None
        job, self.job = self.job, None
        self.number += 1
        if error := job.exception():
            self.review, self.failure = None, str(error) or repr(error)
            return None
        self.review, self.failure, self.answered = job.result(), None, self.requested
        self.target = self.review.target
        return self.review

    def expired(self, present: Present, settings: DriveSettings) -> str | None:
        """Say so if the advice that is held must no longer be followed."""
        if not (self.answered and self.offers_steering):
            return None
        then, generation = self.answered
        if (
            generation != self.generation
            or _holds_since(then, present, settings) >= EXPIRY_HOLDS
            or _moved(then, present) > MOVED
            or self._exceeds_change_limit(present, settings)
        ):
            return Phrase("The advice is out of date, and is being worked out again.")
        return None

    @property
    def offers_steering(self) -> bool:
        """It is true if there is advice to follow, whether pressures or only a direction."""
        return bool(self.review and self.review.steering and self.review.steering.answer != "none")

    def _is_overtaken(self, asked: Present, present: Present, settings: DriveSettings) -> bool:
        """Tell whether new advice is called for before the shield has driven a whole hold."""
        if present.ticks == asked.ticks and present.time == asked.time:
            return False
        waited = present.advancing and present.ticks - asked.ticks >= RETRY_TICKS
        unplaced = present.ring is None and math.isnan(present.driven)
        if not self.offers_steering:
            waits = bool(self.review and self.review.steering and self.review.steering.waiting)
            return (waited and (waits or unplaced)) or _moved(asked, present) > MOVED
        # Pressures that are on their way to the advised ones call for no new advice.
        pressures, step = self._pressures(present), settings.steering.step
        astray = any(
            not min(old, advised) - 2 * step <= now <= max(old, advised) + 2 * step
            for old, advised, now in pressures
        )
        then, _, total = map(sum, zip(*pressures, strict=True)) if pressures else (0, 0, 0)
        return (
            astray
            or abs(total - then) > THRUST_MOVED * then
            or (waited and unplaced)
            or bool(self.expired(present, settings))
        )

    def _exceeds_change_limit(self, present: Present, settings: DriveSettings) -> bool:
        most = settings.steering.change + settings.steering.step / 2
        return any(abs(advised - now) > most for _, advised, now in self._pressures(present))

    def _pressures(self, present: Present) -> list[tuple[float, float, float]]:
        """Return each group's pressure in bar: when the advice was given, as advised, and now.

        A direction names no pressures, and holds for those that it was given at.
        """
        if not (self.answered and self.review and self.review.steering):
            return []
        then, groups = self.answered.present.working, self.review.steering.groups
        given = {f"jack_pressure_{each.group}": (each.now, each.advised) for each in groups} or {
            name: (then[name], then[name]) for name in numbered("jack_pressure", then)
        }
        found = ((*pair, present.working.get(name, math.nan)) for name, pair in given.items())
        return [each for each in found if not math.isnan(sum(each))]


def _holds_since(then: Present, now: Present, settings: DriveSettings) -> float:
    """Return how far the shield has driven, in holds. A new ring counts as one at least."""
    hold, width = settings.steering.hold, settings.machine.ring_width or math.nan
    rings = abs((now.ring or 0) - (then.ring or 0))
    by_distance = abs(now.driven - then.driven) / (hold * width)
    return max(float(rings), 0.0 if math.isnan(by_distance) else by_distance)


def _moved(then: Present, now: Present) -> float:
    """Return the most that the head or the tail has moved, in mm."""
    shared = [name for name in NEEDED if name in then.channels and name in now.channels]
    return max([0.0, *(abs(now[name].value - then[name].value) for name in shared)])
