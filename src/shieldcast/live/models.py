"""The model in use, and the trial by which another can take its place."""

import math
import shutil
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from shieldcast.analysis import changes
from shieldcast.analysis.answers import Analysis
from shieldcast.arrays import Array
from shieldcast.attitude import fitted
from shieldcast.attitude.tracker import Predictions, Tracker
from shieldcast.channels import family
from shieldcast.drive import importing
from shieldcast.drive.journal import Event, Forecast, Journal, as_log
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Phrase, to_json
from shieldcast.sensing.drives import judged
from shieldcast.sensing.layout import RING, TIME
from shieldcast.sensing.steps import Preparation, Steps
from shieldcast.settings.schema import DriveSettings
from shieldcast.streaming import Due
from shieldcast.tasks import WorkerPool

RECENT_STEPS = 500
WATCHED = ("advance_speed", "thrust", "torque", "face_pressure", "jack_pressure_N")

REMEMBERED_STEPS = 240

TRIAL_STEPS = {"ring": 30, "reading": 30, "sample": 600}
WORTHWHILE = 0.02
"""The share of the error that a new model must save."""

FIRST_TRY, REST_SECONDS = 60, 2.0
"""The samples with which a young drive is first tried, and the least wait between tries."""

BATCH = 2048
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
    version: ModelVersion
    until: int
    tracker: Tracker
    recent: Steps | None
    learned: dict[str, tuple[float, float]]
    """The range of each control that the model has seen."""


def load_model(
    folder: Path, version: ModelVersion, until: int, afresh: bool = False
) -> LoadedModel:
    """Return a tracker that has seen the log up to a sample."""
    drive = replace(Drive.open(folder), until=until)
    if not judged(drive).has_attitude:
        raise NotEnoughDataError(Phrase("No attitude channel has arrived yet."))
    if not drive.entries and (slowed := importing.with_step(drive, [])).toml != drive.toml:
        changes.save(slowed, drive)
        drive = slowed
    settings = drive.settings.overridden("forecast", model=version.model)
    brief = replace(
        Analysis(drive, overridden=settings).problem,
        afresh=afresh,
        models=version.folder(folder) or drive.models,
    )
    tracker, layout = fitted.follow(brief), brief.layout
    steps = judged(drive).judged.steps
    recent = Preparation(layout).push(steps[-RECENT_STEPS:])
    log = judged(drive).judged.believed.filter(
        judged(drive).judged.judgement.step[~judged(drive).judged.judgement.stray]
    )
    learned = {
        column.name: (column.quantile(0.001) or -np.inf, column.quantile(0.999) or np.inf)
        for column in log
        if family(column.name) in WATCHED
    }
    return LoadedModel(version, until, tracker, recent, learned)


def save_checkpoint(folder: Path, version: ModelVersion | None, until: int) -> None:
    """Save the tracker, so that restarting stays quick."""
    if version:
        load_model(folder, version, until)


class Follower:
    def __init__(self, loaded: LoadedModel) -> None:
        self.version, self.tracker, self.learned = loaded.version, loaded.tracker, loaded.learned
        self.cursor, self.layout = loaded.until, loaded.tracker.layout
        self.recent: deque[tuple[Array, Array, Any]] = deque(maxlen=REMEMBERED_STEPS)
        """Each step's row, believed readings and faults."""
        if loaded.recent:
            self._remember(loaded.recent)
        self.begin_score()

    def begin_score(self) -> None:
        self.due = Due((2, len(self.layout.channels), self.layout.horizon))
        self.errors, self.scored = np.zeros(2), 0

    @property
    def skill(self) -> float:
        """Over persistence since `begin_score`, with each channel counted by its usual movement."""
        return float(1 - self.errors[0] / self.errors[1]) if self.errors[1] else math.nan

    def rows(self, samples: pl.DataFrame) -> Array:
        return self.layout.matrix(as_log(samples, self.layout.time_zone))

    def take(self, rows: Array) -> list[Forecast]:
        """Take the next samples. Late and repeated ones are stored, but not forecast from."""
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
        steps = steps[-REMEMBERED_STEPS:]
        shown = steps.believed - self.layout.whole_turns(steps.believed)
        self.recent.extend(zip(steps.rows.copy(), shown, steps.fault.copy(), strict=True))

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
    """The one that a roll-back returns to."""
    on_trial: str | None
    trial_done: float | None
    """A share."""
    fitting: bool


class Models:
    """A refitted model runs beside the old on samples that neither has seen, and must beat it."""

    def __init__(self, folder: Path, journal: Journal, settings: DriveSettings) -> None:
        self.folder, self.journal, self.worker = folder, journal, WorkerPool()
        self.active: Follower | None = None
        self.trial: Follower | None = None
        self.waiting: str | None = None
        """Why no model could be loaded."""
        self.job: tuple[Purpose, ModelVersion, Future[LoadedModel]] | None = None
        self.wanted: tuple[Purpose, ModelVersion] | None = None
        self.returning: ModelVersion | None = None
        """The version that a roll-back is loading."""
        self.events: list[Event] = []
        kept = journal.mark("versions", {"set": None, "line": [], "made": 1})
        self.line = [ModelVersion(**each) for each in kept["line"]]
        """The versions in use since the last roll-back, the present one last."""
        self.configured, self.made, self.tried = kept["set"], kept["made"], 0
        self.next_try = 0.0
        self.adopt(settings)

    def adopt(self, settings: DriveSettings) -> None:
        """Load the present model again, since the drive has changed under it."""
        self.settings = settings
        if settings.forecast.model != self.configured or not self.line:
            self.configured, self.returning = settings.forecast.model, None
            self.line = [ModelVersion(1, self.configured)]
        self._resume()

    def refit(self) -> None:
        if self.trial or self.job or self.wanted:
            raise InputError("A model is being fitted or tried already. Wait for its outcome.")
        if not self.active:
            raise InputError("No model is in use yet. Refit once there is a forecast.")
        self.made += 1
        self.wanted = (
            "refit",
            ModelVersion(self.made, self.settings.live.challenger or self.configured),
        )

    def roll_back(self) -> None:
        """Undo the last promotion. However often this is asked, it goes back once."""
        if len(self.line) < 2:
            raise InputError("There is no earlier model to go back to.")
        if not self.returning:
            self.returning = self.line[-2]
            self._resume()

    def tend(self, cursor: int, newest: int) -> int:
        """Start and collect the background work. Return the last sample that is dealt with."""
        if self.job and self.job[2].done():
            finished, self.job = self.job, None
            cursor = self._collect(*finished, cursor)
        rested = time.monotonic() > self.next_try or newest > 2 * self.tried + FIRST_TRY
        if not (self.job or self.active or self.wanted) and newest > self.tried and rested:
            self._resume()
        if self.wanted and not self.job:
            (purpose, version), self.wanted = self.wanted, None
            # A young drive is tried at growing lengths, so that its first forecasts are kept too.
            until = (
                cursor
                if self.active or not self.waiting
                else min(newest, 2 * self.tried + FIRST_TRY)
            )
            self.tried, self.next_try = until, time.monotonic() + REST_SECONDS
            job = self.worker.submit(load_model, self.folder, version, until, purpose == "refit")
            self.job = purpose, version, job
        if self.active and self.trial and self.trial.scored >= self._trial_steps:
            self._judge(self.active, self.trial)
        return cursor

    def marks(self) -> dict[str, Any]:
        line = [*map(asdict, self.line)]
        return {"versions": {"set": self.configured, "line": line, "made": self.made}}

    def record(self) -> ModelRecord:
        return ModelRecord(
            in_use=str(self.active.version) if self.active else None,
            previous=str(self.line[-2]) if len(self.line) > 1 else None,
            on_trial=str(self.trial.version) if self.trial else None,
            trial_done=self.trial.scored / self._trial_steps if self.trial else None,
            fitting=bool(self.job or self.wanted),
        )

    @property
    def _trial_steps(self) -> int:
        return TRIAL_STEPS[self.active.layout.cadence if self.active else "ring"]

    def _resume(self) -> None:
        """Ask for the version that should be in use, in place of any refit or trial."""
        if self.trial:
            self._delete(self.trial.version)
        self.wanted, self.trial = ("resume", self.returning or self.line[-1]), None

    def _collect(
        self, purpose: Purpose, version: ModelVersion, job: Future[LoadedModel], cursor: int
    ) -> int:
        if purpose == "refit" and self.wanted:  # Its rival is about to be replaced.
            self._delete(version)
            return cursor
        going_back = version == self.returning
        if error := job.exception():
            reason = error.args[0] if error.args else repr(error)
            if not self.active:
                self.waiting = reason
            if not isinstance(error, NotEnoughDataError) or purpose == "refit" or going_back:
                self._note("failed", reason=reason)
            if going_back:
                self.returning = None
                self._resume()  # The drive may have changed under the model that stays.
            return cursor
        follower = Follower(job.result())
        while follower.cursor < cursor:
            until = min(follower.cursor + BATCH, cursor)
            follower.take(follower.rows(self.journal.samples(follower.cursor, until)))
            follower.cursor = until  # Lost samples are passed over too.
        if purpose == "refit" and self.active:
            self.trial = follower
            self.active.begin_score()
            follower.begin_score()
        else:
            self.active, self.trial, self.waiting = follower, None, None
            if going_back:
                self._note("rolled back", version=str(self.line[-1]), to=str(version))
                # With nothing left to go back to, a request that is repeated late does no harm.
                self.line, self.returning = [version], None
        return follower.cursor

    def _judge(self, old: Follower, new: Follower) -> None:
        better = 1 - new.skill < (1 - WORTHWHILE) * (1 - old.skill)
        figures = {"skill": new.skill, "against": str(old.version), "its_skill": old.skill}
        self._note("promoted" if better else "rejected", version=str(new.version), **figures)
        self.trial = None
        if better:
            self.active = new
            self.line.append(new.version)
        else:
            self._delete(new.version)

    def _delete(self, refitted: ModelVersion) -> None:
        shutil.rmtree(refitted.folder(self.folder), ignore_errors=True)

    def _note(self, outcome: str, **facts: object) -> None:
        self.events.append(Event("model", to_json({"outcome": outcome} | facts, bilingual=True)))
