"""The paper's searches: Optuna over its Table 1, and then the azimuth's weight in the loss.

Both go by the validation part alone. Trials are asked for in whole rounds, and each is proposed and
pruned by the earlier rounds only, so no number of workers and no interruption changes them.
"""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING, Self

from shieldcast.attitude.networks import fitting
from shieldcast.attitude.networks.serving import RECIPES, network_settings
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.channels import AZIMUTHS
from shieldcast.errors import DriveError
from shieldcast.files import make_folder, writing
from shieldcast.tasks import Progress, Runner

if TYPE_CHECKING:
    import optuna
    from optuna.storages import BaseStorage
    from optuna.trial import FrozenTrial

    from shieldcast.attitude.networks.training import Job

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
"""This many trials are asked for together, so no more run at once."""


@dataclass(frozen=True)
class Trial:
    """One training of the search.

    Attributes
    ----------
    settings : dict
        The settings that were tried, by their names in drive.toml.
    losses : list of float
        The validation loss after each epoch. It is on standardised targets, so it has no unit.
    pruned : bool
        Whether it was stopped early, for doing worse than the median of the earlier trials.
    """

    settings: dict[str, int | float]
    losses: list[float]
    pruned: bool

    @classmethod
    def of(cls, stored: "FrozenTrial") -> Self:
        losses = [loss for _, loss in sorted(stored.intermediate_values.items())]
        return cls(stored.params, losses, stored.state.name == "PRUNED")

    @property
    def loss(self) -> float:
        """This is the least of the losses."""
        return min(filter(math.isfinite, self.losses), default=math.inf)


@dataclass(frozen=True)
class WeightTrial:
    """One training with a given weight on the azimuth's loss.

    Attributes
    ----------
    weight : float
        The weight of the azimuths, where every other channel has 1.
    loss, azimuth_loss : float
        The validation loss of all the channels, and of the azimuths. Neither is weighted, so
        that trials can be compared.
    """

    weight: float
    loss: float
    azimuth_loss: float

    @classmethod
    def of(cls, job: "Job", checkpoint: bytes) -> Self:
        from shieldcast.attitude.networks.training import LossHistory

        by_channel = LossHistory.of(checkpoint).checked().channel_losses
        losses = dict(zip(job.dataset.layout.channels, by_channel, strict=True))
        azimuths = (loss for name, loss in losses.items() if name in AZIMUTHS)
        return cls(job.network.azimuth_weight, fmean(losses.values()), fmean(azimuths))


@dataclass(frozen=True)
class Tuning:
    """The outcome of a search for a network's settings.

    Attributes
    ----------
    model : str
        The network's name.
    simulated : bool
        Whether the drive is simulated.
    present_loss, best_loss : float
        The validation loss of the settings now in force, on a trial's budget, and the least found.
        They are on standardised targets, so they have no unit.
    best : dict
        The settings to change. It is empty if none did better.
    trials : list of Trial
        Every trial, in order.
    weights : list of WeightTrial
        The trials of the azimuth's weight. A log with no azimuth has none.
    applied : bool
        Whether `best` was written to drive.toml.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": range(1, 301), "head_vertical": np.sin(np.arange(300) / 5)})
    >>> tuned = shieldcast.tune_attitude(log, model="direct", trials=1, epochs=1, workers=1)
    >>> tuned.best_loss <= tuned.present_loss
    True
    """

    model: str
    simulated: bool
    present_loss: float
    best_loss: float
    best: dict[str, int | float]
    trials: list[Trial]
    weights: list[WeightTrial]
    applied: bool = False


def tune(
    problem: ForecastProblem,
    runner: Runner,
    trials: int = TRIALS,
    epochs: int = EPOCHS,
    windows: int | None = None,
) -> Tuning:
    """Search, carrying on from any trials that the problem's folder of models holds."""
    problem.require_built_in("tuned")
    name, progress = problem.model_name, problem.progress
    network = network_settings(name, problem.layout, problem.settings)
    network = network.changed(
        epochs=min(epochs, network.epochs), patience=min(PATIENCE, network.patience)
    )
    dataset = fitting.dataset_for(problem, name).thinned(windows)
    from shieldcast.attitude.networks.training import Job, LossHistory, train_all

    as_set = Job(RECIPES[name], dataset, network)
    folder = problem.models and problem.models / "tuning" / as_set.key
    done = _search(as_set, trials, runner, folder, progress)

    (checkpoint,) = train_all([as_set], runner, folder, progress, "epochs of the present settings")
    present = LossHistory.of(checkpoint).checked().best_loss
    leader = min(done, key=lambda trial: trial.loss)
    best = dict(leader.settings) if leader.loss < present else {}

    jobs = weight_jobs(replace(as_set, network=network.changed(**best)))
    checkpoints = train_all(jobs, runner, folder, progress, "epochs of azimuth weights")
    weights = list(map(WeightTrial.of, jobs, checkpoints))
    lowest = min((each.loss for each in weights), default=0.0)
    as_good = [each.weight for each in weights if each.loss <= (1 + TIE) * lowest]
    if as_good and network.azimuth_weight not in as_good:
        best["azimuth_weight"] = min(as_good, key=lambda each: abs(each - network.azimuth_weight))
    simulated = problem.tunnel.simulated
    return Tuning(name, simulated, present, min(present, leader.loss), best, done, weights)


def weight_jobs(job: "Job") -> list["Job"]:
    """Return the job with each azimuth weight. A log with no azimuth has none to try."""
    weights = () if set(AZIMUTHS).isdisjoint(job.dataset.layout.channels) else AZIMUTH_WEIGHTS
    return [replace(job, network=job.network.changed(azimuth_weight=each)) for each in weights]


def _search(
    job: "Job", count: int, runner: Runner, folder: Path | None, progress: Progress
) -> list[Trial]:
    """Run those of the first `count` trials that Optuna's storage does not hold as finished."""
    import optuna
    from optuna.trial import TrialState

    from shieldcast.attitude.networks.training import LossHistory, train_all

    storage, study = _open_study(folder)
    study_id = storage.get_study_id_from_name(study.study_name)
    stored_as = partial(storage.get_trial_id_from_study_id_trial_number, study_id)
    scratch = folder and folder / "trial"
    for first in range(0, count, ROUND):
        thresholds, pending = _medians([*map(Trial.of, study.trials[:first])]), {}
        for number in range(first, first + ROUND):
            study.sampler = optuna.samplers.TPESampler(
                seed=job.network.seed + number, n_startup_trials=ROUND, constant_liar=False
            )
            if number == len(study.trials):
                study.ask()
            if not study.trials[number].state.is_finished():
                # A trial that was asked for before an interruption suggests the same again.
                settings = _suggest(optuna.Trial(study, stored_as(number)), job.recipe.settings)
                network = job.network.changed(**settings)
                if number < count:
                    pending[number] = replace(job, network=network, thresholds=thresholds)
        if not pending:
            continue
        what = f"epochs of trials {min(pending) + 1} to {max(pending) + 1}, of {count}"
        checkpoints = train_all(list(pending.values()), runner, scratch, progress, what)
        for (number, each), checkpoint in zip(pending.items(), checkpoints, strict=True):
            history = LossHistory.of(checkpoint)
            for epoch, loss in enumerate(history.losses):
                storage.set_trial_intermediate_value(stored_as(number), epoch, loss)
            if each.is_pruned(history):
                study.tell(number, state=TrialState.PRUNED)
            else:
                study.tell(number, history.best_loss)
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
    return [*map(Trial.of, study.trials[:count])]


def _open_study(folder: Path | None) -> tuple["BaseStorage", "optuna.Study"]:
    """Return Optuna's study in a folder's journal, or in memory."""
    import optuna
    from optuna.storages import InMemoryStorage, JournalStorage
    from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if folder is None:
        return (memory := InMemoryStorage()), optuna.create_study(storage=memory)
    journal = folder / "trials.log"
    try:
        with writing(journal):
            make_folder(folder)
            # The default lock is a symbolic link, which Windows does not let every user make.
            backend = JournalFileBackend(str(journal), JournalFileOpenLock(str(journal)))
            storage = JournalStorage(backend)
            return storage, optuna.create_study(
                storage=storage, study_name="search", load_if_exists=True
            )
    except (KeyError, TypeError, ValueError):
        raise DriveError(f"{journal} is damaged. Delete it, and the search starts again.") from None


def _suggest(trial: "optuna.Trial", names: Sequence[str]) -> dict[str, int | float]:
    return {
        name: trial.suggest_float(name, *RANGES[name], log=True)
        if name in RANGES
        else trial.suggest_categorical(name, CHOICES[name])
        for name in names
    }


def _medians(earlier: list[Trial]) -> tuple[float, ...]:
    """Return the thresholds of median pruning: each epoch's loss in the trials that ran on."""
    epochs = zip_longest(*(each.losses for each in earlier if not each.pruned), fillvalue=math.nan)
    return tuple(median([*filter(math.isfinite, losses)] or [math.inf]) for losses in epochs)
