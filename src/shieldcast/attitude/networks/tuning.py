"""The paper's searches: Optuna over its Table 1, and then the azimuth's weight in the loss.

Both judge by the validation part alone. Each finished trial is written down, and the one in hand
keeps its checkpoint, so a search that is run again carries on, and ends as an unbroken one would.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from pydantic import ConfigDict, TypeAdapter, ValidationError

from shieldcast.attitude.brief import Brief
from shieldcast.attitude.networks import fitting, model_file
from shieldcast.attitude.networks.course import Course
from shieldcast.attitude.networks.recipes import RECIPES, Recipe, network_for
from shieldcast.channels import AZIMUTHS
from shieldcast.drive.files import write_all
from shieldcast.drive.network_settings import Network
from shieldcast.errors import DriveError
from shieldcast.progress import Progress

if TYPE_CHECKING:
    from optuna import Trial as Asked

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
    brief: Brief, trials: int = TRIALS, epochs: int = EPOCHS, windows: int | None = None
) -> Tuning:
    name = brief.settings.forecast.model
    network, recipe = network_for(name, brief.layout, brief.settings), RECIPES[name]
    network = network.changed(
        epochs=min(epochs, network.epochs), patience=min(PATIENCE, network.patience)
    )
    course = fitting.course_for(brief, name).thinned(windows)
    from shieldcast.attitude.networks.training import Trainer

    key = model_file.digest(repr((name, network, course.digest)).encode())[:20]
    folder = brief.drive.folder / "models" / "tuning" / key
    journal = folder / "trials.json"
    done = _read(journal)
    present = Trainer(recipe, course, network).train(folder).record.best_loss
    while len(done) < trials:
        brief.progress("trials", len(done), trials)
        done.append(
            _try(
                _ask(done, recipe.settings, network.seed), recipe, course, network, folder / "trial"
            )
        )
        write_all({journal: _JOURNAL.dump_json(done)})
        for checkpoint in (folder / "trial").glob("*.safetensors"):
            checkpoint.unlink()

    done = done[:trials]
    leader = min(done, key=lambda trial: trial.loss, default=None)
    best = dict(leader.settings) if leader and leader.loss < present else {}
    weights = search_weights(recipe, course, network.changed(**best), folder, brief.progress)
    lowest = min((each.loss for each in weights), default=0.0)
    as_good = [each.weight for each in weights if each.loss <= (1 + TIE) * lowest]
    if as_good and network.azimuth_weight not in as_good:
        best["azimuth_weight"] = min(as_good, key=lambda each: abs(each - network.azimuth_weight))
    best_loss = min(present, leader.loss if leader else math.inf)
    return Tuning(name, brief.drive.simulated, present, best_loss, best, done, weights)


def search_weights(
    recipe: Recipe, course: Course, network: Network, checkpoints: Path, progress: Progress
) -> list[WeightTrial]:
    """Try each azimuth weight. A log with no azimuth has none to try."""
    from shieldcast.attitude.networks.training import Trainer

    azimuths = [at for at, name in enumerate(course.layout.channels) if name in AZIMUTHS]
    tried: list[WeightTrial] = []
    for weight in AZIMUTH_WEIGHTS if azimuths else ():
        progress("azimuth weights", len(tried), len(AZIMUTH_WEIGHTS))
        trained = Trainer(recipe, course, network.changed(azimuth_weight=weight)).train(checkpoints)
        losses = trained.record.channel_losses
        tried.append(WeightTrial(weight, fmean(losses), fmean(losses[at] for at in azimuths)))
    return tried


def _ask(done: list[Trial], used: tuple[str, ...], seed: int) -> "Asked":
    """Return the next trial. It depends on the finished ones alone, so no restart changes it."""
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
    from optuna.trial import TrialState

    space: dict[str, BaseDistribution] = {
        key: CategoricalDistribution(each) for key, each in CHOICES.items()
    }
    space |= {key: FloatDistribution(*each, log=True) for key, each in RANGES.items()}
    space = {key: space[key] for key in used}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed + len(done))
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner())
    study.add_trials(
        optuna.trial.create_trial(
            state=TrialState.PRUNED if trial.pruned else TrialState.COMPLETE,
            value=trial.loss,
            params=trial.settings,
            distributions=space,
            intermediate_values=dict(enumerate(trial.losses)),
        )
        for trial in done
    )
    return study.ask(space)


def _try(
    asked: "Asked", recipe: Recipe, course: Course, network: Network, checkpoints: Path
) -> Trial:
    from shieldcast.attitude.networks.training import Trainer

    trainer = Trainer(recipe, course, network.changed(**asked.params))
    reported = 0
    for record in trainer.epochs(checkpoints):
        for epoch in range(reported, len(record.losses)):
            asked.report(record.losses[epoch], epoch)
        reported = len(record.losses)
        if asked.should_prune():
            return Trial(asked.params, record.losses, pruned=True)
    return Trial(asked.params, trainer.record.losses, pruned=False)


def _read(journal: Path) -> list[Trial]:
    try:
        return _JOURNAL.validate_json(journal.read_bytes()) if journal.exists() else []
    except ValidationError:
        raise DriveError(f"{journal} is damaged. Delete it, and the search starts again.") from None
