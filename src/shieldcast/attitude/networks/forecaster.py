"""A trained network as a forecaster."""

import numpy as np

from shieldcast.attitude.layout import Layout
from shieldcast.attitude.models.forecaster import Forecaster, Wait
from shieldcast.attitude.models.online import Online
from shieldcast.attitude.networks.course import feed_for
from shieldcast.attitude.networks.model_file import Served
from shieldcast.attitude.networks.recipes import RECIPES
from shieldcast.attitude.prepare import Steps
from shieldcast.streaming import Array


class NetworkForecaster(Forecaster):
    """It makes no forecast within its training part, where errors would flatter the intervals."""

    def __init__(self, served: Served, layout: Layout) -> None:
        self.served, self.card, self.identity = served, served.card, served.checksum
        self.layout = layout
        self.feed = feed_for(layout, self.card.scaling)
        self.base = Online(layout) if RECIPES[self.card.model].on_residuals else None
        self.wait = Wait(self.card.ends[0])

    def push(self, steps: Steps) -> Array:
        wanted = self.wait.push(len(steps))
        fed = self.feed.push(steps, wanted)
        change = np.full((*steps.level.shape, self.layout.horizon), np.nan)
        if len(fed.windows):
            change[wanted] = self.layout.shortest(fed.change(self.served))
        return change + self.base.push(steps) if self.base else change
