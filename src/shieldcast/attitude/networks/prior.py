"""The weights that other drives leave for `cnn-patchtst` to start from.

Its inputs and outputs are in units of their own usual size, so they mean the same on any machine.
The layers that touch them are kept by name. A drive takes the rows and columns that it has, and
starts the others from zero. Logs by sample teach one network, and coarser logs another.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shieldcast.attitude import problem
from shieldcast.attitude.networks.dataset import (
    FEWEST_STEPS,
    PRODUCT,
    RECIPES,
    Dataset,
    network_for,
)
from shieldcast.attitude.networks.inputs import CausalInputs
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.errors import NotEnoughDataError, require
from shieldcast.priors import PriorPart, packed, unpacked
from shieldcast.sensing.steps import StepLayout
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


def taught(brief: ForecastProblem, so_far: PriorPart) -> dict[str, NDArray[Any]]:
    """Return the part after it has learned all of one more drive, unless that is too short."""
    require("deep", "Teaching a network")
    from shieldcast.attitude.networks.training import Trainer, weights_of

    try:
        brief.require_enough(brief.steps.sound, FEWEST_STEPS)
    except NotEnoughDataError:
        return dict(so_far)
    recipe, layout = RECIPES[PRODUCT], brief.layout
    network = network_for(PRODUCT, layout, brief.settings).changed(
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
