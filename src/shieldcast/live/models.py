"""The attitude model in use, and the champion and challenger trial by which another replaces it.

A refitted model runs beside the one in use, on samples that neither has seen, and must beat it.
"""

import math
import shutil
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.analysis import changes
from shieldcast.analysis.answers import Analysis
from shieldcast.arrays import Array
from shieldcast.attitude.tracker import Predictions, Tracker
from shieldcast.channels import family
from shieldcast.drive import importing
from shieldcast.drive.journal import Event, Forecast, Journal, as_log
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Phrase, to_json
from shieldcast.sensing.layout import RING, TIME
from shieldcast.sensing.steps import Preparation, Steps
from shieldcast.settings.schema import DriveSettings
from shieldcast.streaming import Due
from shieldcast.tasks import WorkerPool

CONTROLS = ("advance_speed", "thrust", "torque", "face_pressure", "jack_pressure_N")
"""These channels are checked for drift out of the range that the model was trained on."""
RECENT_STEPS = 240
"""This many steps are remembered, for the screens and the checks for drift."""
WARM_UP_STEPS = 500
"""When a model is loaded, the recent steps are prepared from this many rows."""

TRIAL_STEPS = {"ring": 30, "reading": 30, "sample": 600}
WORTHWHILE = 0.02
"""A challenger must save this share of the champion's error."""

FIRST_TRY = 60
"""A young drive's model is first tried on this many samples."""
RETRY_SECONDS = 2.0

BATCH = 2048
"""A backlog is forecast this many samples at a time."""

Purpose = Literal["resume", "refit"]


@dataclass(frozen=True)
class ModelVersion:
    """One fitting of an attitude model. The first is the drive's own, in `models`."""

    number: int
    model: str

    def __str__(self) -> str:
        return f"{self.model} v{self.number}"

    def folder(self, drive: Path) -> Path:
        return drive / "models" / ("" if self.number == 1 else f"v{self.number}")


@dataclass(frozen=True)
class LoadedModel:
    """A model that has seen the log up to the sample `until`, as a worker hands it back."""

    version: ModelVersion
    until: int
    tracker: Tracker
    recent: Steps | None
    ranges: dict[str, tuple[float, float]]
    """This is the range of each of `CONTROLS` in the training data."""


def load_model(
    folder: Path, version: ModelVersion, until: int, afresh: bool = False
) -> LoadedModel:
    """Bring a model up to a sample, and save it. With `afresh`, it is fitted from the start."""
    drive = replace(Drive.open(folder), until=until)
    settings = drive.settings.overridden("forecast", model=version.model)
    analysis = Analysis(drive, overridden=settings)
    if not analysis.tunnel.has_attitude:
        raise NotEnoughDataError(Phrase("No attitude channel has arrived yet."))
    if not drive.entries and (resampled := importing.with_step(drive, [])).toml != drive.toml:
        changes.save(resampled, drive)
        return load_model(folder, version, until, afresh)
    tracker = analysis.kept_tracker(version.folder(folder), afresh=afresh)
    log = analysis.tunnel.judged
    recent = Preparation(tracker.layout).push(log.steps[-WARM_UP_STEPS:])
    ranges = {
        column.name: (column.quantile(0.001) or -np.inf, column.quantile(0.999) or np.inf)
        for column in log.believed.filter(log.judgement.step[~log.judgement.stray])
        if family(column.name) in CONTROLS
    }
    return LoadedModel(version, until, tracker, recent, ranges)


def save_checkpoint(folder: Path, version: ModelVersion, until: int) -> None:
    """Save the tracker, so that restarting stays quick."""
    load_model(folder, version, until)


class RecentStep(NamedTuple):
    row: Array
    believed: Array
    faults: NDArray[Any]


class RunningModel:
    """A model that forecasts from each new sample, and keeps its own score."""

    def __init__(self, loaded: LoadedModel) -> None:
        self.version, self.tracker, self.ranges = loaded.version, loaded.tracker, loaded.ranges
        self.cursor, self.layout = loaded.until, loaded.tracker.layout
        self.recent: deque[RecentStep] = deque(maxlen=RECENT_STEPS)
        if loaded.recent:
            self._remember(loaded.recent)
        self.reset_score()

    def reset_score(self) -> None:
        self.due = Due((2, len(self.layout.channels), self.layout.horizon))
        self.errors, self.scored = np.zeros(2), 0

    @property
    def skill(self) -> float:
        """The skill is over persistence since `reset_score`, with each channel's errors scaled."""
        return float(1 - self.errors[0] / self.errors[1]) if self.errors[1] else math.nan

    def take(self, samples: pl.DataFrame) -> list[Forecast]:
        """Take the next samples. Late and repeated ones are stored, but not forecast from."""
        rows = self.layout.matrix(as_log(samples, self.layout.time_zone))
        self.cursor += len(rows)
        judge, forecasts = self.tracker.judge, []
        if steps := self.tracker.preparation.push(judge.push(judge.in_order(rows))):
            made = self.tracker.predict(steps, keep_from=0)
            self._remember(steps)
            self._score(steps, made)
            shown = made.forecast - self.layout.whole_turns(made.forecast)
            figures = np.stack((shown, made.half_width), axis=1)
            for row, each in zip(steps.rows[steps.logged], figures[steps.logged], strict=True):
                ring = None if np.isnan(row[RING]) else int(row[RING])
                time = self.layout.moment(row[TIME])
                forecasts.append(
                    Forecast(time, ring, str(self.version), self.layout.channels, each)
                )
        return forecasts

    def _remember(self, steps: Steps) -> None:
        steps = steps[-RECENT_STEPS:]
        shown = steps.believed - self.layout.whole_turns(steps.believed)
        self.recent.extend(map(RecentStep, steps.rows.copy(), shown, steps.fault.copy()))

    def _score(self, steps: Steps, made: Predictions) -> None:
        naive = np.broadcast_to(steps.level[..., None], made.forecast.shape)
        due = self.due.push(np.stack((made.forecast, naive), axis=1))
        errors = np.abs(due - steps.believed[:, None, :, None]) / steps.scale[:, None, :, None]
        self.errors += np.nansum(errors + 0 * errors[:, :1], axis=(0, 2, 3))
        self.scored += len(steps)


@dataclass(frozen=True)
class ModelRecord:
    in_use: str | None
    previous: str | None
    """A roll-back returns to this one."""
    on_trial: str | None
    trial_done: float | None
    """This share of the trial is over."""
    fitting: bool


class ModelRegistry:
    """The champion, any challenger, and the one job at a time that loads or refits a model."""

    def __init__(
        self, folder: Path, journal: Journal, settings: DriveSettings, wake: Callable[[], None]
    ) -> None:
        self.folder, self.journal, self.worker, self.wake = folder, journal, WorkerPool(), wake
        self.champion: RunningModel | None = None
        self.challenger: RunningModel | None = None
        self.waiting: str | None = None
        """This says why no model could be loaded."""
        self.job: tuple[Purpose, ModelVersion, Future[LoadedModel]] | None = None
        self.queued: tuple[Purpose, ModelVersion] | None = None
        self.restoring: ModelVersion | None = None
        """This is the version that a roll-back is loading."""
        self.events: list[Event] = []
        kept = journal.mark("versions", {"set": None, "line": [], "made": 1})
        self.line = [ModelVersion(**each) for each in kept["line"]]
        """These versions have been in use since the last roll-back. The last is the champion."""
        self.configured, self.last_number = kept["set"], kept["made"]
        self.tried_until, self.next_try = 0, 0.0
        self.reloaded_for: tuple[str, ...] = ()
        self.adopt(settings)

    def adopt(self, settings: DriveSettings) -> None:
        """Load the present model again, since the drive has changed under it."""
        self.settings = settings
        if settings.forecast.model != self.configured or not self.line:
            self.configured, self.restoring = settings.forecast.model, None
            self.line = [ModelVersion(1, self.configured)]
        self._resume()

    def match_columns(self, columns: tuple[str, ...]) -> None:
        """Load the champion again, once, if the log has gained a channel since it was loaded."""
        if not self.champion or self.job or self.queued:
            return
        if columns not in (self.champion.layout.columns, self.reloaded_for):
            self.reloaded_for = columns
            self._resume()

    def refit(self) -> None:
        if self.challenger or self.job or self.queued:
            raise InputError("A model is being fitted or tried already. Wait for its outcome.")
        if not self.champion:
            raise InputError("No model is in use yet. Refit once there is a forecast.")
        self.last_number += 1
        model = self.settings.live.challenger or self.configured
        self.queued = "refit", ModelVersion(self.last_number, model)

    def roll_back(self) -> None:
        """Undo the last promotion. However often this is asked, it goes back once."""
        if len(self.line) < 2:
            raise InputError("There is no earlier model to go back to.")
        if not self.restoring:
            self.restoring = self.line[-2]
            self._resume()

    def poll(self, cursor: int, newest: int) -> int:
        """Start and collect the background work. Return the last sample that is dealt with."""
        if self.job and self.job[2].done():
            finished, self.job = self.job, None
            cursor = self._collect(*finished, cursor)
        # A young drive is tried at growing lengths, so that its first forecasts are kept too.
        next_length = 2 * self.tried_until + FIRST_TRY
        rested = time.monotonic() > self.next_try or newest > next_length
        if not (self.job or self.champion or self.queued) and newest > self.tried_until and rested:
            self._resume()
        if self.queued and not self.job:
            (purpose, version), self.queued = self.queued, None
            until = cursor if self.champion or not self.waiting else min(newest, next_length)
            self.tried_until, self.next_try = until, time.monotonic() + RETRY_SECONDS
            job = self.worker.submit(load_model, self.folder, version, until, purpose == "refit")
            job.add_done_callback(lambda _: self.wake())
            self.job = purpose, version, job
        if self.champion and self.challenger and self.challenger.scored >= self._trial_steps:
            self._end_trial(self.champion, self.challenger)
        return cursor

    def marks(self) -> dict[str, Any]:
        line = [*map(asdict, self.line)]
        return {"versions": {"set": self.configured, "line": line, "made": self.last_number}}

    def record(self) -> ModelRecord:
        return ModelRecord(
            in_use=str(self.champion.version) if self.champion else None,
            previous=str(self.line[-2]) if len(self.line) > 1 else None,
            on_trial=str(self.challenger.version) if self.challenger else None,
            trial_done=self.challenger.scored / self._trial_steps if self.challenger else None,
            fitting=bool(self.job or self.queued),
        )

    @property
    def _trial_steps(self) -> int:
        return TRIAL_STEPS[self.champion.layout.cadence if self.champion else "ring"]

    def _resume(self) -> None:
        """Ask for the version that should be in use, in place of any refit or trial."""
        if self.challenger:
            self._delete(self.challenger.version)
        self.queued, self.challenger = ("resume", self.restoring or self.line[-1]), None

    def _collect(
        self, purpose: Purpose, version: ModelVersion, job: Future[LoadedModel], cursor: int
    ) -> int:
        if purpose == "refit" and self.queued:  # Its rival is about to be replaced.
            self._delete(version)
            return cursor
        going_back = version == self.restoring
        if error := job.exception():
            reason = error.args[0] if error.args else repr(error)
            if not self.champion:
                self.waiting = reason
            if not isinstance(error, NotEnoughDataError) or purpose == "refit" or going_back:
                self._record_event("failed", reason=reason)
            if going_back:
                self.restoring = None
                self._resume()  # The drive may have changed under the model that stays.
            return cursor
        model = RunningModel(job.result())
        while model.cursor < cursor:
            until = min(model.cursor + BATCH, cursor)
            model.take(self.journal.samples(model.cursor, until))
            model.cursor = until  # Lost samples are skipped too.
        if purpose == "refit" and self.champion:
            self.challenger = model
            self.champion.reset_score()
            model.reset_score()
        else:
            self.champion, self.challenger, self.waiting = model, None, None
            if going_back:
                self._record_event("rolled back", version=str(self.line[-1]), to=str(version))
                # With nothing left to go back to, a request that is repeated late does no harm.
                self.line, self.restoring = [version], None
        return model.cursor

    def _end_trial(self, old: RunningModel, new: RunningModel) -> None:
        better = 1 - new.skill < (1 - WORTHWHILE) * (1 - old.skill)
        figures = {"skill": new.skill, "against": str(old.version), "its_skill": old.skill}
        self._record_event(
            "promoted" if better else "rejected", version=str(new.version), **figures
        )
        self.challenger = None
        if better:
            self.champion = new
            self.line.append(new.version)
        else:
            self._delete(new.version)

    def _delete(self, refitted: ModelVersion) -> None:
        shutil.rmtree(refitted.folder(self.folder), ignore_errors=True)

    def _record_event(self, outcome: str, **facts: object) -> None:
        self.events.append(Event("model", to_json({"outcome": outcome} | facts, bilingual=True)))
