"""The networks that can be asked for by name, and the dataset that each learns from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shieldcast.arrays import Array
from shieldcast.attitude.models.online import Online
from shieldcast.attitude.networks import inputs
from shieldcast.attitude.networks.inputs import (
    Examples,
    InputBatch,
    NetworkInputs,
    Published,
    PublishedInputs,
    Scaling,
)
from shieldcast.errors import DriveError, InputError
from shieldcast.sensing.steps import Axis, StepLayout, Steps
from shieldcast.settings.schema import DriveSettings, NetworkSettings

PUBLISHED, PRODUCT = "cnn-patchtst-published", "cnn-patchtst"

# Chosen on the first 85% of the ZJ drive, and on a simulator seed that is never reported.
COARSE = NetworkSettings(learning_rate=2e-3, weight_decay=1.0, epochs=12, azimuth_weight=1)
FINE = NetworkSettings(learning_rate=2e-3, weight_decay=0.05, epochs=4, batch=128, azimuth_weight=1)

FEWEST_STEPS = 250
"""Before the first origin. It leaves the validation part a few whole windows."""

BATCH_STEPS = 4096


@dataclass(frozen=True)
class Recipe:
    architecture: str
    about: str
    published: bool = True
    """Whether it has the paper's preprocessing, loss and schedule, or else the product's."""
    on_residuals: bool = False

    @property
    def settings(self) -> tuple[str, ...]:
        """Those of the paper's Table 1 that bear on this architecture."""
        patches = ("width", "layers", "feed_forward", "patch", "stride", "dropout")
        own = {
            "direct": (),
            "dlinear": (),
            "gru": ("dropout",),
            "lstm": ("dropout",),
            "cnn-lstm": ("dropout", "channels"),
            "patchtst": (*patches, "heads"),
            "no-transformer": (*patches, "channels"),
        }.get(self.architecture, (*patches, "heads", "channels"))
        return (*own, "learning_rate", "weight_decay", "batch")


BASELINES = {
    "gru": Recipe("gru", "The paper's GRU baseline."),
    "lstm": Recipe("lstm", "The paper's LSTM baseline."),
    "cnn-lstm": Recipe("cnn-lstm", "The paper's CNN-LSTM baseline."),
    "patchtst": Recipe("patchtst", "The paper's PatchTST baseline."),
    "dlinear": Recipe("dlinear", "The paper's DLinear baseline."),
    "direct": Recipe("direct", "The paper's direct branch alone."),
}
ABLATIONS = {
    "no-transformer": Recipe("no-transformer", "The published model without attention."),
    "no-direct": Recipe("no-direct", "The published model without its direct branch."),
    "no-gate": Recipe("no-gate", "The published model with an even mix for its gate."),
}
RECIPES = {
    PRODUCT: Recipe(
        "cnn-patchtst", "CNN-PatchTST, made causal and on increments.", published=False
    ),
    "cnn-patchtst-residual": Recipe(
        "cnn-patchtst",
        "The default, plus that network on its errors.",
        published=False,
        on_residuals=True,
    ),
    PUBLISHED: Recipe("cnn-patchtst", "CNN-PatchTST as published, served without the future."),
    **BASELINES,
    **ABLATIONS,
}


def network_for(name: str, layout: StepLayout, settings: DriveSettings) -> NetworkSettings:
    """Return a model's own settings, with any that drive.toml gives in their place."""
    choices = ", ".join(RECIPES)
    if name not in RECIPES:
        raise InputError(f'"{name}" is not a network. Set --model to one of: {choices}.')
    if strays := settings.networks.keys() - RECIPES.keys():
        raise DriveError(
            f"drive.toml, networks.{min(strays)}: no such network. Name one of: {choices}."
        )
    own = (
        NetworkSettings()
        if RECIPES[name].published
        else FINE
        if layout.cadence == "sample"
        else COARSE
    )
    return own.changed(
        **settings.networks.get(name, NetworkSettings()).model_dump(exclude_unset=True)
    )


@dataclass(frozen=True)
class Dataset:
    layout: StepLayout
    training: Examples
    validation: Examples
    scaling: Scaling | None
    """The paper's, or None where the examples are the product's causal ones."""

    @classmethod
    def of(cls, recipe: Recipe, steps: Steps, layout: StepLayout, ends: Sequence[int]) -> Self:
        """Use no step from the second of `ends` on."""
        if recipe.published:
            prepared = Published.of(steps, layout, ends)
            return cls(layout, prepared.parts[0], prepared.parts[1], prepared.scaling)
        base = online_changes(steps[: ends[-1]], layout) if recipe.on_residuals else None
        training, validation = inputs.examples(steps, layout, ends, base)
        return cls(layout, training, validation, None)

    def thinned(self, most: int | None) -> Self:
        return replace(
            self,
            training=self.training.thinned(most),
            validation=self.validation.thinned(most and most // 4),
        )

    def with_validation_learned(self) -> Self:
        parts = (self.training, self.validation)
        starts, targets = [part.starts for part in parts], [part.targets for part in parts]
        return replace(
            self,
            training=Examples(self.training.rows, np.concatenate(starts), np.concatenate(targets)),
        )

    def to_forecast(self) -> Self:
        """Return what to train on in the end, once validation has had its say.

        That differs only for the product's network on a coarse log, where the latest rows are
        worth too much to leave out.
        """
        coarse = self.scaling is None and self.layout.cadence != "sample"
        return self.with_validation_learned() if coarse else self

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.training.rows.tobytes())
        for part in (self.training, self.validation):
            digest.update(part.starts.tobytes() + part.targets.tobytes())
        return digest.hexdigest()


def feed_for(layout: StepLayout, scaling: Scaling | None) -> NetworkInputs:
    return inputs.CausalInputs(layout) if scaling is None else PublishedInputs(layout, scaling)


def fed_at(
    steps: Steps, layout: StepLayout, scaling: Scaling | None, origins: NDArray[np.int64]
) -> InputBatch:
    """Return a network's causal inputs at some origins, which are in order."""
    feed, batches = feed_for(layout, scaling), []
    for at in range(0, origins[-1] + 1, BATCH_STEPS):
        wanted = origins[(origins >= at) & (origins < at + BATCH_STEPS)] - at
        batches.append(feed.push(steps[at : at + BATCH_STEPS], wanted))
    return InputBatch(*map(np.concatenate, zip(*batches, strict=True)))


def online_changes(steps: Steps, layout: StepLayout, axis: Axis | None = None) -> Array:
    """Return the default model's forecast from every step, each made without the later ones."""
    model = Online(layout, axis=axis)
    return np.concatenate(
        [model.push(steps[at : at + BATCH_STEPS]) for at in range(0, len(steps), BATCH_STEPS)]
    )
