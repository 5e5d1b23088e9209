"""Finds a drive's saved network, or trains one. A backtest never gets one that saw its rows."""

from pathlib import Path

import numpy as np

from shieldcast.attitude import problem
from shieldcast.attitude.networks import prior, serving
from shieldcast.attitude.networks.dataset import (
    FEWEST_STEPS,
    PRODUCT,
    RECIPES,
    Dataset,
    feed_for,
    network_for,
    online_changes,
)
from shieldcast.attitude.networks.inputs import Run
from shieldcast.attitude.networks.serving import Card, OnnxModel, SavedNetwork, Training
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.errors import require
from shieldcast.files import write_all
from shieldcast.phrases import Phrase
from shieldcast.scoring.metrics import block_bootstrap, skill

WORTHWHILE_GAIN = 0.01
"""The least share of the default's error that `cnn-patchtst` must save, to join it."""

FEWEST_FROM_PRIOR = 100
"""Steps, or ten horizons if that is more, for a network that starts from a prior."""


def forecaster(brief: ForecastProblem) -> SavedNetwork:
    """Return the saved network, or else train one. Only a fit afresh saves it."""
    name = brief.settings.forecast.model
    file = _saved(brief, name)
    if file and not brief.afresh:
        served = OnnxModel.load(file)
        if cause := served.card.mismatch(name, brief.layout, brief.steps):
            raise serving.refusal(file, f"does not suit this drive: {cause}")
        if served.card.network != network_for(name, brief.layout, brief.settings):
            raise serving.refusal(file, "was trained with other settings than drive.toml now has")
        passed_over = brief.prior_given and _offered(brief, name) not in (None, served.card.prior)
        if _is_fair(served.card, brief) and not passed_over:
            return SavedNetwork(served, brief.layout)
    return _train(brief, name)


def ally(brief: ForecastProblem) -> SavedNetwork | None:
    """Return the drive's `cnn-patchtst`, if it has one that has earned a place in the default."""
    if file := _saved(brief, PRODUCT):
        served = OnnxModel.load(file)
        card = served.card
        if (
            card.training.joins_default
            and not card.mismatch(PRODUCT, brief.layout, brief.steps)
            and _is_fair(card, brief)
        ):
            return SavedNetwork(served, brief.layout)
    return None


def course_for(brief: ForecastProblem, name: str, fewest: int = FEWEST_STEPS) -> Dataset:
    """Return what a network may learn from: the steps up to the first origin."""
    require("deep", f"Training {name}")
    ends = problem.training_ends(brief.origins.start)
    _require_enough(brief, fewest)
    return Dataset.of(RECIPES[name], brief.steps, brief.layout, ends)


def checkpoints(brief: ForecastProblem) -> Path | None:
    return brief.models / "training" if brief.models else None


def _saved(brief: ForecastProblem, name: str) -> Path | None:
    file = serving.path(brief.models, name) if brief.models else None
    return file if file and file.exists() else None


def _is_fair(card: Card, brief: ForecastProblem) -> bool:
    return brief.rings is None or card.ends[1] <= brief.origins.start + 1


def _require_enough(brief: ForecastProblem, fewest: int) -> None:
    sound = brief.steps[: brief.origins.start + 1].sound
    brief.require_enough(sound, fewest, Phrase("train a network before the scored part"))


def _offered(brief: ForecastProblem, name: str) -> str | None:
    given = brief.prior
    return given.digest if name == PRODUCT and given["network"] else None


def _train(brief: ForecastProblem, name: str) -> SavedNetwork:
    recipe, layout = RECIPES[name], brief.layout
    network = network_for(name, layout, brief.settings)
    require("deep", f"Training {name}")
    from shieldcast.attitude.networks import training
    from shieldcast.attitude.networks.training import Trained, Trainer

    part = brief.prior["network"] if name == PRODUCT else {}
    start = prior.start_from(part, layout, network)
    fewest = min(max(FEWEST_FROM_PRIOR, 10 * layout.horizon), FEWEST_STEPS)
    course, runs = course_for(brief, name, fewest if start else FEWEST_STEPS), []

    def train(on: Dataset, start: prior.Weights | None) -> Trained:
        runs.append(Trainer(recipe, on, network, start).train(checkpoints(brief), brief.progress))
        return runs[-1]

    judged = train(course, None)
    if start and (tuned := train(course, start)).record.best_loss <= judged.record.best_loss:
        judged = tuned
    else:
        start = None
        _require_enough(brief, FEWEST_STEPS)
    final = course.to_forecast()
    trained = judged if final is course else train(final, start)
    ends, record = problem.training_ends(brief.origins.start), judged.record
    gain, joins = _gain(judged, brief, ends) if name == PRODUCT else (None, False)
    weights = training.as_weights(trained.module)
    card = Card(
        model=name,
        made_for=serving.made_for(layout, course.scaling),
        network=network,
        scaling=course.scaling,
        ends=ends,
        learned=ends[0] if trained is judged else ends[1],
        sample=serving.sample(brief.steps, ends[1], layout).tolist(),
        weights=serving.digest(weights),
        training=Training(
            trained.parameters,
            len(record.losses),
            record.best_epoch,
            record.best_loss,
            gain,
            joins,
            from_prior=bool(start),
        ),
        prior=_offered(brief, name),
    )
    content = training.as_onnx(trained.module, course.training.rows.shape[1], card)
    if brief.afresh and brief.models:
        write_all(
            {
                serving.weights_path(brief.models, name): weights,
                serving.path(brief.models, name): content,
            }
        )
    for run in runs:
        run.discard_checkpoint()
    return SavedNetwork(OnnxModel(content), layout, weights)


def _gain(run: Run, brief: ForecastProblem, ends: tuple[int, int]) -> tuple[float, bool]:
    """Return what averaging with the default saves on validation, and whether that is enough."""
    steps, layout = brief.steps[: ends[1]], brief.layout
    origins = slice(ends[0], ends[1] - layout.horizon)
    online = online_changes(steps, layout)[origins]
    own = feed_for(layout, None).push(steps, origins).change(run)
    actual = (
        steps.ahead(np.arange(len(steps))[origins], layout.horizon) - steps.level[origins, :, None]
    )
    # Each channel counts by its own size, so that degrees and millimetres can be added.
    size = np.nansum(np.abs(actual), axis=(0, 2))[:, None] + 1e-9
    loss, default_loss = (
        np.nansum(np.abs(actual - guess) / size, axis=(1, 2))
        for guess in ((own + online) / 2, online)
    )
    gain = float(np.nan_to_num(skill(loss.sum(), default_loss.sum())))
    return gain, gain >= WORTHWHILE_GAIN and block_bootstrap(
        loss, default_loss, layout.horizon
    ).significant
