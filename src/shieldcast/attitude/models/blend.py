"""Weighs rival forecasts by their record on this drive."""

from collections.abc import Sequence

import numpy as np

from shieldcast.attitude.steps import Steps
from shieldcast.scoring.conformal import ERROR_GROWTH
from shieldcast.streaming import Array, Due, RunningMean, Stream

LEARNING_RATE = 0.1
"""A rival's weight falls by a factor of e for each ten usual movements of extra error."""

TOGETHER = 15.0
"""All channels and steps ahead say about as much as this many separate ones."""

WORST_LOSS = 2.0
"""No one forecast counts for more than this many usual movements."""


class Blend(Stream):
    """Exponential weights over rivals, for each channel and step ahead."""

    def __init__(
        self, shape: tuple[int, int], prior: Sequence[float], memory: int, *, as_one: bool = False
    ) -> None:
        """`shape` is (channels, steps ahead). `prior` is each rival's weight before any record.

        `as_one` judges a rival on all channels and steps together, which tells much sooner.
        """
        self.as_one = as_one
        self.memory = memory
        self.prior = np.array(prior, dtype=float)[:, None, None]
        self.growth = np.arange(1.0, shape[1] + 1) ** ERROR_GROWTH
        self.due = Due((len(prior), *shape))
        self.record = RunningMean(memory, (len(prior), *shape))
        self.scored = np.zeros(shape)

    def push(self, steps: Steps, rivals: Array) -> Array:
        """Map (steps, rivals, channels, steps ahead) to the blend, without the rivals' axis."""
        due = self.due.push(rivals + steps.level[:, None, :, None])
        error = np.abs(due - steps.believed[:, None, :, None])
        loss = (error - error[:, :1]) / (steps.scale[:, None, :, None] * self.growth)
        loss = np.minimum(np.maximum(loss, -WORST_LOSS), WORST_LOSS)
        scored = self.scored + np.add.accumulate(~np.isnan(loss[:, 0]), axis=0, dtype=float)
        self.scored = scored[-1]
        total = self.record.push(loss) * np.minimum(scored, self.memory)[:, None]
        if self.as_one:
            total = TOGETHER * total.mean(axis=(2, 3), keepdims=True)
        weight = self.prior * np.exp(LEARNING_RATE * (total.min(axis=1, keepdims=True) - total))
        blend: Array = (weight * rivals).sum(axis=1) / weight.sum(axis=1)
        return blend
