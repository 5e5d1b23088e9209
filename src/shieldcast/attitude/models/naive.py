"""The forecasts that anyone could make from the guidance display."""

import numpy as np

from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.steps import Steps
from shieldcast.streaming import Array, History


class Persistence(Forecaster):
    """The shield stays where it was last seen."""

    def __init__(self, layout: StepLayout) -> None:
        self.horizon = layout.horizon

    def push(self, steps: Steps) -> Array:
        return np.zeros((*steps.level.shape, self.horizon))


class LinearTrend(Forecaster):
    """The shield carries on at its mean rate over the last ten steps."""

    STEPS = 10

    def __init__(self, layout: StepLayout) -> None:
        self.ahead = np.arange(1.0, layout.horizon + 1)
        self.earlier = History(self.STEPS - 1, (len(layout.channels),))

    def push(self, steps: Steps) -> Array:
        recent = np.concatenate((steps.motion[:, None], self.earlier.windows(steps.motion)), axis=1)
        rate = np.nansum(recent, axis=1) / np.maximum((~np.isnan(recent)).sum(axis=1), 1)
        change: Array = rate[..., None] * self.ahead
        return change
