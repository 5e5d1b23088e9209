"""A drive's steps, made into what one kind of network learns from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shieldcast.attitude.ahead import Axis
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.online import Online
from shieldcast.attitude.networks import causal
from shieldcast.attitude.networks.feed import Examples, InputBatch, NetworkInputs
from shieldcast.attitude.networks.published import Published, PublishedInputs, Scaling
from shieldcast.attitude.networks.recipes import Recipe
from shieldcast.attitude.steps import Steps
from shieldcast.streaming import Array

FEWEST_STEPS = 250
"""Before the first origin. It leaves the validation part a few whole windows."""

BATCH_STEPS = 4096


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
        training, validation = causal.examples(steps, layout, ends, base)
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
    return causal.CausalInputs(layout) if scaling is None else PublishedInputs(layout, scaling)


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
