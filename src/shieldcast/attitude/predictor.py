"""A model with its intervals and its running record: prepared steps in, forecasts out."""

from typing import NamedTuple

import numpy as np

from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.steps import Steps
from shieldcast.drive.settings import DriveSettings
from shieldcast.scoring.conformal import ERROR_GROWTH, AdaptiveIntervals
from shieldcast.streaming import Array, Due, RunningMean, Stream


class Predictions(NamedTuple):
    """Each is (origins, channels, steps ahead), with angles unwrapped."""

    forecast: Array
    half_width: Array
    chance: Array
    """Of the reading being out of tolerance at that step. Zero for a channel with no limit."""


class Predictor(Stream):
    def __init__(self, layout: StepLayout, settings: DriveSettings, model: Forecaster) -> None:
        self.layout = layout
        shape = (len(layout.channels), layout.horizon)
        window, refresh_every = (4000, 256) if layout.cadence == "sample" else (400, 4)
        self.ahead = np.arange(1.0, layout.horizon + 1)
        corridors = map(settings.tolerance.corridor, layout.channels)
        limits = [(each.low, each.high) if each else (-np.inf, np.inf) for each in corridors]
        self.limits = np.transpose(limits)[..., None]
        """(low and high, channels, 1)."""
        self.model = model
        self.intervals = AdaptiveIntervals(shape, settings.forecast.interval, window, refresh_every)
        self.due = Due((3, *shape))
        self.record = RunningMean(window, (3, *shape))
        """Recent means of the model's error, persistence's error, and being inside the interval."""

    def push(self, steps: Steps) -> Predictions:
        made = np.empty((len(steps), 3, *self.record.mean.shape[1:]))
        forecast, naive, width = made[:, 0], made[:, 1], made[:, 2]
        naive[:] = steps.level[..., None]
        forecast[:] = naive + self.model.push(steps)

        # A forecast from an old reading has further to reach.
        scale = steps.scale[..., None] * (1 + steps.age[..., None] / self.ahead) ** ERROR_GROWTH
        shown = forecast - self.layout.whole_turns(forecast)
        room = (shown[:, None] - self.limits) * np.array([1.0, -1.0])[:, None, None]
        width[:], chance = self.intervals.push(forecast, steps.measured, scale, room)

        due = self.due.push(made)
        outcome = np.abs(due - steps.measured[:, None, :, None])
        outcome[:, 1] += 0 * outcome[:, 0]  # Persistence is scored only where the model is.
        outcome[:, 2] = np.heaviside(due[:, 2] - outcome[:, 0], 1.0)
        self.record.push(outcome)
        return Predictions(forecast, width, chance)
