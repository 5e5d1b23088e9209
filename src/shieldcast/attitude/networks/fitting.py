"""Finds a drive's saved network, or trains one, from a prior's weights where those do better.

A backtest never gets a network that saw its rows.

The inputs and outputs of `cnn-patchtst` are in units of their own usual size, so they mean the same
on any machine. A prior keeps the layers that touch them by name. A drive takes the rows and columns
that it has, and starts the others from zero. Logs by sample have a network of their own.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shieldcast.attitude.features import numbered_repeats
from shieldcast.attitude.networks import serving
from shieldcast.attitude.networks.dataset import CausalInputs, Dataset, Network, PublishedData
from shieldcast.attitude.networks.serving import (
    PRODUCT,
    RECIPES,
    Card,
    OnnxModel,
    SavedNetwork,
    Training,
    network_settings,
)
from shieldcast.attitude.online import online_changes
from shieldcast.attitude.problem import ForecastProblem, split
from shieldcast.errors import NotEnoughDataError, require
from shieldcast.files import write_all
from shieldcast.phrases import Phrase
from shieldcast.priors import PriorPart, packed, unpacked
from shieldcast.scoring.metrics import block_bootstrap, skill
from shieldcast.sensing.layout import StepLayout
from shieldcast.settings.schema import NetworkSettings

Weights = dict[str, NDArray[Any]]
AxisLabels = Mapping[str, list[str]]

SHAPE_SETTINGS = {"width", "heads", "layers", "feed_forward", "patch", "stride", "channels"}
"""Every drive must share these settings, to train one network."""

NAMED_AXES = {
    "inner.body.main.front.0.path.0.0.weight": (None, "inputs"),
    "inner.body.main.front.0.residual.weight": (None, "inputs"),
    "inner.body.main.head.6.weight": ("outputs",),
    "inner.body.main.head.6.bias": ("outputs",),
    "inner.body.direct.path.0.weight": (None, "recent"),
    "inner.body.direct.path.3.weight": ("outputs",),
    "inner.body.direct.path.3.bias": ("outputs",),
    "inner.body.gate.weight": ("outputs", "branches"),
    "inner.body.gate.bias": ("outputs",),
}
"""These axes of the weights depend on a drive's channels, so a prior labels their places."""

WORTHWHILE_GAIN = 0.01
"""To join the default, `cnn-patchtst` must save at least this share of its error."""

FEWEST_STEPS = 250
"""This many steps before the first origin leave the validation part a few whole windows."""

FEWEST_FROM_PRIOR = 100
"""A network that starts from a prior needs only this many, or ten horizons if that is more."""


def forecaster(problem: ForecastProblem) -> SavedNetwork:
    """Return the saved network, or else train one. Only a fit afresh saves it."""
    name, layout = problem.model_name, problem.layout
    if (file := _saved(problem, name)) and not problem.afresh:
        served = OnnxModel.load(file)
        card = served.card
        if cause := card.mismatch(name, layout, problem.steps):
            raise serving.refusal(file, f"does not suit this drive: {cause}")
        if card.network != network_settings(name, layout, problem.settings):
            raise serving.refusal(file, "was trained with other settings than drive.toml now has")
        other_prior = problem.prior_given and _prior_digest(problem) not in (None, card.prior)
        if _is_out_of_sample(card, problem) and not other_prior:
            return SavedNetwork(served, layout, serving.weights_path(file.parent, name))
    return _train(problem)


def ensemble_member(problem: ForecastProblem) -> SavedNetwork | None:
    """Return the drive's `cnn-patchtst`, if it has one that has earned a place in the default."""
    if file := _saved(problem, PRODUCT):
        served, layout = OnnxModel.load(file), problem.layout
        card = served.card
        suits = card.training.joins_default and not card.mismatch(PRODUCT, layout, problem.steps)
        if suits and _is_out_of_sample(card, problem):
            return SavedNetwork(served, layout, serving.weights_path(file.parent, PRODUCT))
    return None


def dataset_for(problem: ForecastProblem, name: str, fewest: int = FEWEST_STEPS) -> Dataset:
    """Return what a network may learn from: the steps up to the first origin."""
    require("deep", f"Training {name}")
    _require_enough(problem, fewest)
    recipe, ends = RECIPES[name], problem.training_ends
    steps, layout = problem.steps, problem.layout
    if recipe.published:
        return Dataset.published(PublishedData.of(steps, layout, ends), layout)
    return Dataset.causal(steps, layout, ends, on_residuals=recipe.on_residuals)


def _saved(problem: ForecastProblem, name: str) -> Path | None:
    file = serving.path(problem.models, name) if problem.models else None
    return file if file and file.exists() else None


def _is_out_of_sample(card: Card, problem: ForecastProblem) -> bool:
    return problem.rings is None or card.ends[1] <= problem.origins.start + 1


def _require_enough(problem: ForecastProblem, fewest: int) -> None:
    sound = problem.steps[: problem.origins.start + 1].sound
    problem.require_enough(sound, fewest, Phrase("train a network before the scored part"))


def _prior_digest(problem: ForecastProblem) -> str | None:
    """Return the digest of the problem's prior, if that has weights for its network."""
    prior = problem.prior
    return prior.digest if problem.model_name == PRODUCT and prior["network"] else None


def _train(problem: ForecastProblem) -> SavedNetwork:
    name, layout, folder = problem.model_name, problem.layout, problem.models
    network = network_settings(name, layout, problem.settings)
    require("deep", f"Training {name}")
    from shieldcast.attitude.networks.training import Trained, Trainer, as_onnx, as_weights

    start = start_from(problem.prior["network"] if name == PRODUCT else {}, layout, network)
    fewest = min(max(FEWEST_FROM_PRIOR, 10 * layout.horizon), FEWEST_STEPS)
    dataset, runs = dataset_for(problem, name, fewest if start else FEWEST_STEPS), []

    def train(on: Dataset, start: Weights | None) -> Trained:
        trainer = Trainer(RECIPES[name], on, network, start)
        runs.append(trainer.train(folder and folder / "training", problem.progress))
        return runs[-1]

    validated = train(dataset, None)
    if start and (tuned := train(dataset, start)).history.best_loss <= validated.history.best_loss:
        validated = tuned
    else:
        start = None
        _require_enough(problem, FEWEST_STEPS)
    final = dataset.for_final_fit()
    trained = validated if final is dataset else train(final, start)
    ends, history, weights = problem.training_ends, validated.history, as_weights(trained.module)
    gain, joins = _gain(validated, problem) if name == PRODUCT else (None, False)
    card = Card(
        model=name,
        made_for=serving.made_for(layout, dataset.scaling),
        network=network,
        scaling=dataset.scaling,
        ends=ends,
        learned=ends[0] if trained is validated else ends[1],
        sample=serving.sample(problem.steps, ends[1], layout).tolist(),
        weights=serving.digest(weights),
        training=Training(
            parameters=trained.parameters,
            epochs=len(history.losses),
            best_epoch=history.best_epoch,
            validation_loss=history.best_loss,
            gain=gain,
            joins_default=joins,
            from_prior=bool(start),
        ),
        prior=_prior_digest(problem),
    )
    content = as_onnx(trained.module, dataset.training.rows.shape[1], card)
    if problem.afresh and folder:
        file = serving.path(folder, name)
        write_all({serving.weights_path(folder, name): weights, file: content})
    for run in runs:
        run.discard_checkpoint()
    return SavedNetwork(OnnxModel(content), layout, weights)


def _gain(network: Network, problem: ForecastProblem) -> tuple[float, bool]:
    """Return what averaging with the default saves on validation, and whether that is enough."""
    (start, stop), layout = problem.training_ends, problem.layout
    steps, origins = problem.steps[:stop], np.arange(start, stop - layout.horizon)
    online = online_changes(steps, layout)[origins]
    own = CausalInputs(layout).push(steps, origins).change(network)
    actual = steps.ahead(origins, layout.horizon) - steps.level[origins, :, None]
    # Each channel counts by its own size, so that degrees and millimetres can be added.
    size = np.nansum(np.abs(actual), axis=(0, 2))[:, None] + 1e-9
    loss, default_loss = (
        np.nansum(np.abs(actual - forecast) / size, axis=(1, 2))
        for forecast in ((own + online) / 2, online)
    )
    gain = float(np.nan_to_num(skill(loss.sum(), default_loss.sum())))
    significant = block_bootstrap(loss, default_loss, layout.horizon).significant
    return gain, gain >= WORTHWHILE_GAIN and significant


def pretrain(problem: ForecastProblem, so_far: PriorPart) -> dict[str, NDArray[Any]]:
    """Return a prior's network after training on one more drive, unless that is too short."""
    require("deep", "Training a network")
    from shieldcast.attitude.networks.training import Trainer, weights_of

    try:
        problem.require_enough(problem.steps.sound, FEWEST_STEPS)
    except NotEnoughDataError:
        return dict(so_far)
    recipe, layout = RECIPES[PRODUCT], problem.layout
    network = network_settings(PRODUCT, layout, problem.settings).changed(
        **NetworkSettings().model_dump(include=SHAPE_SETTINGS)
    )
    dataset = Dataset.causal(problem.steps, layout, split(len(problem.steps)))
    start = start_from(so_far, layout, network)
    trainer = Trainer(recipe, dataset.with_validation_in_training(), network, start)
    weights, names = weights_of(trainer.train(None, problem.progress).module), _axis_labels(layout)

    if start:  # What only the earlier drives had is kept.
        old, old_names = _stored(so_far, layout)
        both = {axis: list(dict.fromkeys(old_names[axis] + own)) for axis, own in names.items()}
        weights, names = _reindexed(weights, names, both, _reindexed(old, old_names, both)), both
    own = weights | {"names": packed(names)}
    return dict(so_far) | {_prefix(layout) + key: array for key, array in own.items()}


def start_from(part: PriorPart, layout: StepLayout, network: NetworkSettings) -> Weights | None:
    """Return the weights for a drive's network to start from, if the part has any that fit it."""
    if _prefix(layout) + "names" not in part:
        return None
    from shieldcast.attitude.networks.training import build, weights_of

    fresh = weights_of(build(RECIPES[PRODUCT], len(CausalInputs(layout).features), layout, network))
    try:
        start = _reindexed(*_stored(part, layout), _axis_labels(layout))
    except (KeyError, IndexError, TypeError, ValueError):
        return None
    fits = start.keys() == fresh.keys() and all(
        array.shape == fresh[key].shape and np.isfinite(array).all() for key, array in start.items()
    )
    return start if fits else None


def _prefix(layout: StepLayout) -> str:
    return "fine/" if layout.cadence == "sample" else "coarse/"


def _stored(part: PriorPart, layout: StepLayout) -> tuple[Weights, AxisLabels]:
    prefix = _prefix(layout)
    own = {key.removeprefix(prefix): part[key] for key in part if key.startswith(prefix)}
    names = unpacked(own.pop("names"))
    return own, names


def _axis_labels(layout: StepLayout) -> AxisLabels:
    """Name every place along each of `NAMED_AXES`, in the network's order."""
    from shieldcast.attitude.networks.architectures import DIRECT_STEPS

    paths = [f"{channel} path" for channel in layout.channels]
    inputs = [*paths, *numbered_repeats(each.name for each in CausalInputs(layout).features)]
    outputs, recent = (
        [f"{channel} {step}" for step in range(steps) for channel in layout.channels]
        for steps in (layout.horizon, DIRECT_STEPS)
    )
    return {
        "inputs": inputs,
        "recent": recent,
        "outputs": outputs,
        "branches": [f"{branch} {name}" for branch in ("main", "direct") for name in outputs],
    }


def _reindexed(
    weights: Weights, names: AxisLabels, wanted: AxisLabels, under: Weights | None = None
) -> Weights:
    """Return the weights with other labels on their axes, and `under` or zeros in the gaps."""
    reindexed = dict(weights)
    for key, axes in NAMED_AXES.items():
        shape = list(weights[key].shape)
        source, target = ([np.arange(size) for size in shape] for _ in range(2))
        for at, axis in enumerate(axes):
            if axis:
                _, source[at], target[at] = np.intersect1d(
                    names[axis], wanted[axis], return_indices=True
                )
                shape[at] = len(wanted[axis])
        reindexed[key] = under[key].copy() if under else np.zeros(shape, np.float32)
        reindexed[key][np.ix_(*target)] = weights[key][np.ix_(*source)]
    return reindexed
