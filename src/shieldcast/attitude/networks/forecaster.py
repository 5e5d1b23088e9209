"""A trained network as a forecaster."""

import numpy as np

from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.forecaster import Forecaster, Wait
from shieldcast.attitude.models.online import Online
from shieldcast.attitude.networks.course import feed_for
from shieldcast.attitude.networks.feed import Run
from shieldcast.attitude.networks.model_file import OnnxModel
from shieldcast.attitude.networks.published import Scaling
from shieldcast.attitude.networks.recipes import RECIPES
from shieldcast.attitude.steps import Steps
from shieldcast.streaming import Array


class NetworkForecaster(Forecaster):
    """It makes no forecast of the steps that it learned, whose errors would flatter its record."""

    def __init__(
        self, run: Run, layout: StepLayout, scaling: Scaling | None, trained_steps: int
    ) -> None:
        self.run, self.layout, self.scaling = run, layout, scaling
        self.feed = feed_for(layout, scaling)
        self.wait = Wait(trained_steps)
        self.base: Online | None = None
        """The model whose errors the network forecasts, if it was trained on those."""

    def push(self, steps: Steps) -> Array:
        wanted = self.wait.push(len(steps))
        fed = self.feed.push(steps, wanted)
        change = np.full((*steps.level.shape, self.layout.horizon), np.nan)
        if len(fed.windows):
            change[wanted] = self.layout.shortest(fed.change(self.run))
        return change + self.base.push(steps) if self.base else change


class SavedNetwork(NetworkForecaster):
    def __init__(self, served: OnnxModel, layout: StepLayout, weights: bytes | None = None) -> None:
        super().__init__(served, layout, served.card.scaling, served.card.learned - 1)
        self.card, self.identity = served.card, served.checksum
        self.weights = weights
        """For PyTorch, where it has just been trained and they may not be on disk."""
        if RECIPES[self.card.model].on_residuals:
            self.base = Online(layout)
