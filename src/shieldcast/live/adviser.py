"""Keeps the advice up to date, and says when what it was worked out from no longer holds."""

import math
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from shieldcast.analysis.answers import Analysis
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError, ShieldcastError
from shieldcast.phrases import Phrase
from shieldcast.sensing.drives import judged
from shieldcast.sensing.present import Present
from shieldcast.settings.schema import DriveSettings
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.steering.situation import MOVED
from shieldcast.steering.track import NEEDED
from shieldcast.tasks import WorkerPool
from shieldcast.tunnel.alignment import TargetLine
from shieldcast.uplift import forecast, walk_forward
from shieldcast.uplift.advice import UpliftAdvice

LAPSE_HOLDS = 3
"""Advice from this many holds ago is not shown."""

THRUST_MOVED = 0.05

LOOK_AGAIN = 20
"""Ticks of advance after which it asks again, while it has no advice or no distance to go by."""


@dataclass(frozen=True)
class Review:
    """The advice, as `steer` and `uplift advise` would give it."""

    number: int
    """Counts on over restarts. A decision names the review that it answers."""
    until: int
    uplift: UpliftAdvice | None
    steering: SteeringAdvice | None
    remarks: list[str]
    """Changes of trend, and why either kind of advice is lacking."""
    target: TargetLine
    surveyed: bool = field(repr=False)


def compute_advice(folder: Path, number: int, until: int) -> Review:
    drive = replace(Drive.open(folder), until=until)
    analysis, uplift, steering = Analysis(drive), None, None
    remarks = []
    if judged(drive).survey.height:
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
    target, surveyed = analysis.target or TargetLine(), bool(judged(drive).survey.height)
    return Review(number, until, uplift, steering, remarks, target, surveyed)


class Adviser:
    def __init__(self, folder: Path, number: int, target: float) -> None:
        self.folder, self.worker, self.number = folder, WorkerPool(), number
        self.review: Review | None = None
        self.target = TargetLine((target,))
        """It outlasts a failed review and a restart, so that alarms keep their thresholds."""
        self.failure: str | None = None
        self.due = True
        self.job: Future[Review] | None = None
        self.asked: Present | None = None
        self.given: Present | None = None
        """The presents at which the last review, and the one that is held, were asked for."""
        self.doubts = self.answered = 0
        """How often the advice has been put in doubt: in all, and when the last was asked for."""
        self.settled = -1
        """The same, for the review that is held."""

    def doubt(self) -> None:
        """Withhold the advice until it has been worked out again from what is now known."""
        self.doubts, self.due = self.doubts + 1, True

    def consider(
        self, sample: int, present: Present, settings: DriveSettings, *, blind: bool
    ) -> None:
        """Ask for a review if the shield has moved on, or its jacks have."""
        if self.job:
            return
        if self.asked and not self.due:
            self.due = self._holds_since(self.asked, present, settings) >= 1 or (
                not blind and self._is_overtaken(self.asked, present, settings)
            )
        if self.due:
            self.due, self.asked, self.answered = False, present, self.doubts
            self.job = self.worker.submit(compute_advice, self.folder, self.number + 1, sample)

    def collect(self) -> Review | None:
        """Return the new review, if one has come."""
        if not (self.job and self.job.done()):
            return None
        job, self.job = self.job, None
        self.number, self.settled = self.number + 1, self.answered
        if error := job.exception():
            self.review, self.failure = None, str(error) or repr(error)
            return None
        self.review, self.failure, self.given = job.result(), None, self.asked
        self.target = self.review.target
        return self.review

    def lapsed(self, present: Present, settings: DriveSettings) -> str | None:
        """Say so if the advice that is held must no longer be followed."""
        if not ((then := self.given) and self.offers_steering):
            return None
        if (
            self.settled != self.doubts
            or self._holds_since(then, present, settings) >= LAPSE_HOLDS
            or _moved(then, present) > MOVED
            or self._asks_too_much(present, settings)
        ):
            return Phrase("The advice is out of date, and is being worked out again.")
        return None

    @property
    def offers_steering(self) -> bool:
        return bool(self.review and self.review.steering and self.review.steering.groups)

    def _holds_since(self, then: Present, now: Present, settings: DriveSettings) -> float:
        hold, width = settings.steering.hold, settings.machine.ring_width or math.nan
        rings = abs((now.ring or 0) - (then.ring or 0))
        by_distance = abs(now.driven - then.driven) / (hold * width)
        return max(float(rings), 0.0 if math.isnan(by_distance) else by_distance)

    def _is_overtaken(self, asked: Present, present: Present, settings: DriveSettings) -> bool:
        if present.ticks == asked.ticks and present.time == asked.time:
            return False
        waited = present.advancing and present.ticks - asked.ticks >= LOOK_AGAIN
        if not self.offers_steering:
            unplaced = present.ring is None and math.isnan(present.driven)
            waits = bool(self.review and self.review.steering and self.review.steering.waiting)
            return (waited and (waits or unplaced)) or _moved(asked, present) > MOVED
        # Pressures that are on their way to the advised ones call for no new advice.
        pressures, step = self._pressures(present), settings.steering.step
        astray = any(
            not min(a, b) - 2 * step <= now <= max(a, b) + 2 * step for a, b, now in pressures
        )
        then, _, total = map(sum, zip(*pressures, strict=True)) if pressures else (0, 0, 0)
        return (
            astray
            or abs(total - then) > THRUST_MOVED * then
            or (waited and math.isnan(present.driven) and present.ring is None)
            or bool(self.lapsed(present, settings))
        )

    def _asks_too_much(self, present: Present, settings: DriveSettings) -> bool:
        most = settings.steering.change + settings.steering.step / 2
        return any(abs(advised - now) > most for _, advised, now in self._pressures(present))

    def _pressures(self, present: Present) -> list[tuple[float, float, float]]:
        """Return each group's pressure: when the advice was given, as advised, and now."""
        groups = self.review.steering.groups if self.review and self.review.steering else []
        found = (
            (each.now, each.advised, present.working.get(f"jack_pressure_{each.group}", math.nan))
            for each in groups
        )
        return [each for each in found if not math.isnan(each[2])]


def _moved(then: Present, now: Present) -> float:
    """Return the most that the head or the tail has moved, in mm."""
    shared = [name for name in NEEDED if name in then.channels and name in now.channels]
    return max([0.0, *(abs(now[name].value - then[name].value) for name in shared)])
