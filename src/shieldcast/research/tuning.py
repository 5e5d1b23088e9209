"""The paper's searches: Optuna over its Table 1, and then the azimuth's weight in the loss.

Both judge by the validation part alone. Trials are asked for in rounds, and each is proposed and
pruned by the earlier rounds only, so no number of workers and no interruption changes them.
"""

import math
import shutil
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError

from shieldcast.attitude.networks import fitting, serving
from shieldcast.attitude.networks.serving import RECIPES, network_settings
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.channels import AZIMUTHS
from shieldcast.errors import DriveError
from shieldcast.files import write_all
from shieldcast.tasks import Runner

if TYPE_CHECKING:
    from shieldcast.attitude.networks.training import LossHistory
    from shieldcast.research.trainings import Job

CHOICES: dict[str, tuple[float, ...]] = {
    "width": (16, 32, 64),
    "heads": (2, 4, 8),
    "layers": (1, 2, 3),
    "feed_forward": (64, 128, 256, 512),
    "dropout": (0.05, 0.1, 0.15, 0.2, 0.25, 0.3),
    "patch": (2, 4, 6, 8),
    "stride": (1, 2, 3, 4),
    "channels": (16, 32, 64, 128),
    "batch": (32, 64, 128),
}
RANGES = {"learning_rate": (5e-5, 5e-3), "weight_decay": (1e-4, 5e-2)}
AZIMUTH_WEIGHTS = (1.0, 2.0, 3.0, 5.0, 8.0)
TIE = 0.01
"""Weights whose losses are this close count as equal."""

TRIALS, EPOCHS, PATIENCE = 50, 60, 8
ROUND = 8
"""Trials that are asked for together, and so the most that run at once."""


@dataclass(frozen=True)
class Trial:
    settings: dict[str, int | float]
    losses: list[float]
    """On validation, after each epoch."""
    pruned: bool

    @property
    def loss(self) -> float:
        return min(filter(math.isfinite, self.losses), default=math.inf)


@dataclass(frozen=True)
class WeightTrial:
    """Validation losses before weighting, so that weights can be compared."""

    weight: float
    loss: float
    azimuth_loss: float

    @classmethod
    def of(cls, job: "Job", record: "LossHistory") -> Self:
        losses = dict(zip(job.course.layout.channels, record.sound().channel_losses, strict=True))
        azimuths = (loss for name, loss in losses.items() if name in AZIMUTHS)
        return cls(job.network.azimuth_weight, fmean(losses.values()), fmean(azimuths))


@dataclass(frozen=True)
class Tuning:
    model: str
    simulated: bool
    present_loss: float
    """Of the settings now in force, on the same budget as a trial."""
    best_loss: float
    best: dict[str, int | float]
    """The settings to change. Empty if none did better."""
    trials: list[Trial]
    weights: list[WeightTrial]
    applied: bool = False


_JOURNAL = TypeAdapter(list[Trial], config=ConfigDict(ser_json_inf_nan="constants"))


def tune(
    brief: ForecastProblem,
    runner: Runner,
    trials: int = TRIALS,
    epochs: int = EPOCHS,
    windows: int | None = None,
) -> Tuning:
    name = brief.settings.forecast.model
    network, recipe = network_settings(name, brief.layout, brief.settings), RECIPES[name]
    network = network.changed(
        epochs=min(epochs, network.epochs), patience=min(PATIENCE, network.patience)
    )
    course = fitting.dataset_for(brief, name).thinned(windows)
    from shieldcast.research.trainings import Job, train_all

    key = serving.digest(repr((name, network, course.digest)).encode())[:20]
    folder = (brief.models or Path()) / "tuning" / key
    journal = folder / "trials.json"
    done = _read(journal)
    as_set = Job(recipe, course, network)
    while (first := len(done)) < trials:
        known = done[: first - first % ROUND]
        numbers = range(first, min(len(known) + ROUND, trials))
        asked = [_ask(known, recipe.settings, network.seed + number) for number in numbers]
        jobs = [Job(recipe, course, network.changed(**each), _medians(known)) for each in asked]
        what = f"epochs of trials {first + 1} to {numbers.stop}, of {trials}"
        records = train_all(jobs, runner, folder / "trial", brief.progress, what)
        done += [
            Trial(settings, record.losses, job.is_pruned(record))
            for settings, job, record in zip(asked, jobs, records, strict=True)
        ]
        write_all({journal: _JOURNAL.dump_json(done)})
        shutil.rmtree(folder / "trial", ignore_errors=True)

    what = "epochs of the present settings"
    present = train_all([as_set], runner, folder, brief.progress, what)[0].sound().best_loss
    done = done[:trials]
    leader = min(done, key=lambda trial: trial.loss, default=None)
    best = dict(leader.settings) if leader and leader.loss < present else {}
    jobs = weight_jobs(replace(as_set, network=network.changed(**best)))
    records = train_all(jobs, runner, folder, brief.progress, "epochs of azimuth weights")
    weights = list(map(WeightTrial.of, jobs, records))
    lowest = min((each.loss for each in weights), default=0.0)
    as_good = [each.weight for each in weights if each.loss <= (1 + TIE) * lowest]
    if as_good and network.azimuth_weight not in as_good:
        best["azimuth_weight"] = min(as_good, key=lambda each: abs(each - network.azimuth_weight))
    best_loss = min(present, leader.loss if leader else math.inf)
    return Tuning(name, brief.tunnel.simulated, present, best_loss, best, done, weights)


def weight_jobs(job: "Job") -> list["Job"]:
    """Return the job with each azimuth weight. A log with no azimuth has none to try."""
    weights = () if set(AZIMUTHS).isdisjoint(job.course.layout.channels) else AZIMUTH_WEIGHTS
    return [replace(job, network=job.network.changed(azimuth_weight=each)) for each in weights]


def _ask(known: list[Trial], used: tuple[str, ...], seed: int) -> dict[str, int | float]:
    """Return the settings to try next."""
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
    from optuna.trial import TrialState

    space: dict[str, BaseDistribution] = {
        key: CategoricalDistribution(each) for key, each in CHOICES.items()
    }
    space |= {key: FloatDistribution(*each, log=True) for key, each in RANGES.items()}
    space = {key: space[key] for key in used}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=ROUND)
    )
    study.add_trials(
        optuna.trial.create_trial(
            state=TrialState.PRUNED if trial.pruned else TrialState.COMPLETE,
            value=trial.loss,
            params=trial.settings,
            distributions=space,
            intermediate_values=dict(enumerate(trial.losses)),
        )
        for trial in known
    )
    return study.ask(space).params


def _medians(known: list[Trial]) -> tuple[float, ...]:
    """Return the bar of the median pruning rule: each epoch's loss, in the trials that ran on."""
    epochs = zip_longest(*(trial.losses for trial in known if not trial.pruned), fillvalue=math.nan)
    return tuple(median([*filter(math.isfinite, losses)] or [math.inf]) for losses in epochs)


def _read(journal: Path) -> list[Trial]:
    try:
        return _JOURNAL.validate_json(journal.read_bytes()) if journal.exists() else []
    except ValidationError:
        raise DriveError(f"{journal} is damaged. Delete it, and the search starts again.") from None
