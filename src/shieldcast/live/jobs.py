"""The slow work of a live drive. Each job runs in another process, on the drive up to a sample."""

import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from shieldcast.analysis import Analysis
from shieldcast.attitude import fitted
from shieldcast.attitude.tracker import Tracker
from shieldcast.channels import family
from shieldcast.drive import importing
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError, ShieldcastError
from shieldcast.phrases import Phrase
from shieldcast.sensing.limits import TargetLine
from shieldcast.sensing.rulings import judged
from shieldcast.sensing.steps import Preparation, Steps
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.tasks import end, processes
from shieldcast.uplift import backtest, walk_forward
from shieldcast.uplift.advice import UpliftAdvice

RECENT_STEPS = 500
WATCHED = ("advance_speed", "thrust", "torque", "face_pressure", "jack_pressure_N")

Result = TypeVar("Result")

JOBS_IN_A_LIFE = 200
"""Then it starts anew, which hands back whatever memory its libraries have kept."""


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
class Loaded:
    version: ModelVersion
    until: int
    tracker: Tracker
    recent: Steps | None
    learned: dict[str, tuple[float, float]]
    """The range of each control that the model has seen."""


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


def load(folder: Path, version: ModelVersion, until: int, afresh: bool = False) -> Loaded:
    """Return a tracker that has seen the log up to a sample."""
    drive = replace(Drive.open(folder), until=until)
    if not judged(drive).has_attitude:
        raise NotEnoughDataError(Phrase("No attitude channel has arrived yet."))
    if not drive.entries and (slowed := importing.with_step(drive, [])).toml != drive.toml:
        slowed.save(drive)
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
    return Loaded(version, until, tracker, recent, learned)


def review(folder: Path, number: int, until: int) -> Review:
    drive = replace(Drive.open(folder), until=until)
    analysis, uplift, steering = Analysis(drive), None, None
    remarks = []
    if judged(drive).survey.height:
        try:
            uplift = analysis.uplift
            remarks += backtest.remarks(uplift.outlook)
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


def keep_house(folder: Path, version: ModelVersion | None, until: int) -> None:
    """Save the tracker, so that restarting stays quick."""
    if version:
        load(folder, version, until)


class Worker:
    def __init__(self, count: int = 1) -> None:
        self.count, self.jobs, self.lock = count, 0, threading.Lock()
        self.pool = processes(count, yielding=True)

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        with self.lock:
            self.jobs += 1
            if self.jobs % JOBS_IN_A_LIFE:
                try:
                    return self.pool.submit(job, *arguments)
                except BrokenExecutor:
                    pass
            self.pool.shutdown(wait=False)
            self.pool = processes(self.count, yielding=True)
            return self.pool.submit(job, *arguments)

    def close(self) -> None:
        """Stop at once. Every write that a job makes is whole or not at all."""
        end(self.pool)
