"""Finds a drive's saved network, or trains one. A backtest never gets one that saw its rows.

Its inputs and outputs are in units of their own usual size, so they mean the same on any machine.
The layers that touch them are kept by name. A drive takes the rows and columns that it has, and
starts the others from zero. Logs by sample teach one network, and coarser logs another.
"""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shieldcast.attitude import problem
from shieldcast.attitude.networks import serving
from shieldcast.attitude.networks.dataset import (
    FEWEST_STEPS,
    CausalInputs,
    Dataset,
    Run,
    inputs_for,
    online_changes,
)
from shieldcast.attitude.networks.serving import (
    PRODUCT,
    RECIPES,
    Card,
    OnnxModel,
    SavedNetwork,
    Training,
    network_settings,
)
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.errors import NotEnoughDataError, require
from shieldcast.files import write_all
from shieldcast.phrases import Phrase
from shieldcast.priors import PriorPart, packed, unpacked
from shieldcast.scoring.metrics import block_bootstrap, skill
from shieldcast.sensing.layout import StepLayout
from shieldcast.settings.schema import NetworkSettings

Weights = dict[str, NDArray[Any]]
Names = Mapping[str, list[str]]

SIZE = {"width", "heads", "layers", "feed_forward", "patch", "stride", "channels"}
"""The settings that every drive must share, to teach one network."""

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

WORTHWHILE_GAIN = 0.01
"""The least share of the default's error that `cnn-patchtst` must save, to join it."""

FEWEST_FROM_PRIOR = 100
"""Steps, or ten horizons if that is more, for a network that starts from a prior."""


def pretrain(brief: ForecastProblem, so_far: PriorPart) -> dict[str, NDArray[Any]]:
    """Return the part after it has learned all of one more drive, unless that is too short."""
    require("deep", "Teaching a network")
    from shieldcast.attitude.networks.training import Trainer, weights_of

    try:
        brief.require_enough(brief.steps.sound, FEWEST_STEPS)
    except NotEnoughDataError:
        return dict(so_far)
    recipe, layout = RECIPES[PRODUCT], brief.layout
    network = network_settings(PRODUCT, layout, brief.settings).changed(
        **NetworkSettings().model_dump(include=SIZE)
    )
    course = Dataset.of(recipe, brief.steps, layout, problem.training_ends(len(brief.steps) - 1))
    start = start_from(so_far, layout, network)
    trainer = Trainer(recipe, course.with_validation_learned(), network, start)
    weights, names = weights_of(trainer.train(None, brief.progress).module), _names(layout)

    if start:  # What only the earlier drives had is kept.
        old, old_names = _held(so_far, layout)
        both = {axis: list(dict.fromkeys(old_names[axis] + own)) for axis, own in names.items()}
        weights, names = _laid(weights, names, both, _laid(old, old_names, both)), both
    own = weights | {"names": packed(names)}
    return dict(so_far) | {_prefix(layout) + key: array for key, array in own.items()}


def start_from(part: PriorPart, layout: StepLayout, network: NetworkSettings) -> Weights | None:
    """Return the weights for a drive's network to start from, if the part has any that fit it."""
    if _prefix(layout) + "names" not in part:
        return None
    from shieldcast.attitude.networks.training import build, weights_of

    fresh = weights_of(build(RECIPES[PRODUCT], len(CausalInputs(layout).features), layout, network))
    try:
        start = _laid(*_held(part, layout), _names(layout))
    except (KeyError, IndexError, TypeError, ValueError):
        return None
    fits = start.keys() == fresh.keys() and all(
        array.shape == fresh[key].shape and np.isfinite(array).all() for key, array in start.items()
    )
    return start if fits else None


def _prefix(layout: StepLayout) -> str:
    return "fine/" if layout.cadence == "sample" else "coarse/"


def _held(part: PriorPart, layout: StepLayout) -> tuple[Weights, Names]:
    prefix = _prefix(layout)
    own = {key.removeprefix(prefix): part[key] for key in part if key.startswith(prefix)}
    names = unpacked(own.pop("names"))
    return own, names


def _names(layout: StepLayout) -> Names:
    """Name every place along each of `NAMED_AXES`, in the network's order."""
    from shieldcast.attitude.networks.architectures import DIRECT_STEPS

    inputs, seen = [f"{channel} path" for channel in layout.channels], Counter[str]()
    for feature in CausalInputs(layout).features:
        seen[feature.name] += 1  # A departure comes once for each span.
        inputs.append(f"{feature.name} {seen[feature.name]}")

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


def _laid(weights: Weights, names: Names, wanted: Names, under: Weights | None = None) -> Weights:
    """Return the weights in the places of other names, laid over `under` or else over zeros."""
    laid = dict(weights)
    for key, axes in NAMED_AXES.items():
        shape = list(weights[key].shape)
        source, target = ([np.arange(size) for size in shape] for _ in range(2))
        for at, axis in enumerate(axes):
            if axis:
                _, source[at], target[at] = np.intersect1d(
                    names[axis], wanted[axis], return_indices=True
                )
                shape[at] = len(wanted[axis])
        laid[key] = under[key].copy() if under else np.zeros(shape, np.float32)
        laid[key][np.ix_(*target)] = weights[key][np.ix_(*source)]
    return laid


def forecaster(brief: ForecastProblem) -> SavedNetwork:
    """Return the saved network, or else train one. Only a fit afresh saves it."""
    name = brief.settings.forecast.model
    file = _saved(brief, name)
    if file and not brief.afresh:
        served = OnnxModel.load(file)
        if cause := served.card.mismatch(name, brief.layout, brief.steps):
            raise serving.refusal(file, f"does not suit this drive: {cause}")
        if served.card.network != network_settings(name, brief.layout, brief.settings):
            raise serving.refusal(file, "was trained with other settings than drive.toml now has")
        passed_over = brief.prior_given and _offered(brief, name) not in (None, served.card.prior)
        if _is_fair(served.card, brief) and not passed_over:
            return SavedNetwork(served, brief.layout)
    return _train(brief, name)


def ensemble_member(brief: ForecastProblem) -> SavedNetwork | None:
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


def dataset_for(brief: ForecastProblem, name: str, fewest: int = FEWEST_STEPS) -> Dataset:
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
    network = network_settings(name, layout, brief.settings)
    require("deep", f"Training {name}")
    from shieldcast.attitude.networks import training
    from shieldcast.attitude.networks.training import Trained, Trainer

    part = brief.prior["network"] if name == PRODUCT else {}
    start = start_from(part, layout, network)
    fewest = min(max(FEWEST_FROM_PRIOR, 10 * layout.horizon), FEWEST_STEPS)
    course, runs = dataset_for(brief, name, fewest if start else FEWEST_STEPS), []

    def train(on: Dataset, start: Weights | None) -> Trained:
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
    own = inputs_for(layout, None).push(steps, origins).change(run)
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
