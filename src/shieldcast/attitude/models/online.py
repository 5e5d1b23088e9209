"""The default forecaster: robust linear models of each step's movement, which never stop learning.

Predicting each step's own movement and adding those up, instead of the whole change to each
horizon, lets a jump spoil one target instead of five, and every target is known a step later.
"""

from dataclasses import dataclass

import numpy as np

from shieldcast.attitude.layout import Layout
from shieldcast.attitude.models.blend import Blend
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.models.planes import ROLLING, STEERING, Counterparts, Planes, Spans
from shieldcast.attitude.models.regression import Memory, SharedRegression
from shieldcast.attitude.prepare import Steps
from shieldcast.streaming import Array, History, RunningMean, Schedule, Stream


@dataclass(frozen=True)
class Tuning:
    spans: Spans
    memory: Memory
    huber: float
    """Errors past this many usual movements count by their size, and not its square."""
    refit_every: int


# Chosen on the first 85% of each real drive and on simulator seeds that are never reported.
COARSE = Tuning(Spans((2, 5, 15), (8, 30, 200), 200), Memory(500, 100, 80, 500), 1.0, 3)
FINE = Tuning(
    Spans((2, 5, 15, 50, 300), (8, 40, 400), 2000), Memory(20_000, 5000, 80, 500), 1.5, 256
)


class Learner(Stream):
    """Forecasts the channels of one set of planes."""

    def __init__(self, layout: Layout, counterparts: Counterparts, tuning: Tuning) -> None:
        self.horizon, self.huber = layout.horizon, tuning.huber
        self.planes = Planes(layout, counterparts, tuning.spans)
        present = ~self.planes.absent
        planes, quantities = present.shape
        # Deviations behave alike in both planes. Azimuth and pitch come from unlike instruments.
        stations = slice(self.planes.stations)
        angles = slice(self.planes.stations, None)
        parts = [(slice(None), stations), *((slice(p, p + 1), angles) for p in range(planes))]
        self.parts = tuple(part for part in parts if present[part].any())
        self.regressions = [
            SharedRegression((*present[part].shape, self.horizon, self.planes.width), tuning.memory)
            for part in self.parts
        ]
        self.schedule = Schedule(tuning.refit_every)
        depth = tuning.refit_every + self.horizon
        self.recent = History(depth, (planes, self.planes.width + 2 * quantities), fill=0.0)

    def push(self, steps: Steps, change: Array) -> None:
        """Write this learner's channels into `change`."""
        motion, scale = self.planes.arrange(steps.motion), self.planes.arrange(steps.scale)
        inputs = self.planes.push(steps, motion, scale)
        kept = np.concatenate((inputs, motion, scale), axis=-1)
        moves = np.zeros((*motion.shape, self.horizon))
        for span, period in self.schedule.split(len(steps)):
            for (planes, quantities), regression in zip(self.parts, self.regressions, strict=True):
                moves[span, planes, quantities] = regression.predict(inputs[span, planes])
            self.recent.push(kept[span])
            if period:
                self._learn(period)
        present = ~self.planes.absent
        change[:, self.planes.index[present]] = np.add.accumulate(moves[:, present], axis=-1)

    def _learn(self, period: int) -> None:
        width, count = self.planes.width, self.planes.index.shape[1]
        recent = self.recent.rows.swapaxes(0, 1)
        origins = np.arange(-period, 0) - np.arange(1, self.horizon + 1)[:, None]
        then = recent[:, origins]
        outcome = recent[:, -period:, width:-count].swapaxes(1, 2)[:, :, None]
        scale = self.huber * then[..., -count:].transpose(0, 3, 1, 2)
        scale[scale == 0] = np.nan  # Before the first step there was no origin.
        for part, regression in zip(self.parts, self.regressions, strict=True):
            regression.learn(then[part[0], ..., :width], outcome[part], scale[part])


class Online(Forecaster):
    """The learners' forecast, drawn towards persistence wherever that has done better."""

    PRIOR = (1.0, 1.0, 10.0, 10.0)
    """Weights of persistence, half the forecast, all of it, and all of it rounded as the log is."""

    def __init__(self, layout: Layout) -> None:
        tuning = FINE if layout.cadence == "sample" else COARSE
        self.shape = (len(layout.channels), layout.horizon)
        self.learners = [
            Learner(layout, counterparts, tuning)
            for counterparts in (STEERING, ROLLING)
            if any(name in layout.channels for names in counterparts for name in names)
        ]
        self.resolution = np.full(len(layout.channels), 1.0)
        self.blend = Blend(self.shape, self.PRIOR, tuning.spans.slow)
        self.boldness = RunningMean(30, (2, len(layout.channels)))

    def push(self, steps: Steps) -> Array:
        rivals = np.zeros((len(steps), len(self.PRIOR), *self.shape))
        learned = rivals[:, 2]
        for learner in self.learners:
            learner.push(steps, learned)
        rivals[:, 1] = learned / 2
        rivals[:, 3] = self._rounded(learned, steps.motion)
        change = self.blend.push(steps, rivals)
        self.boldness.push(np.abs(np.stack((change[..., -1], learned[..., -1]), axis=1)))
        return change

    def reliance(self) -> Array:
        kept, learned = self.boldness.mean
        share: Array = np.minimum((kept + 1e-12) / (learned + 1e-12), 1.0)
        return share

    def _rounded(self, change: Array, motion: Array) -> Array:
        """On a display of whole millimetres, the likeliest reading is a whole millimetre."""
        size = np.abs(motion)
        smallest = np.minimum.accumulate(np.where(size > 1e-9, size, np.inf), axis=0)
        resolution = np.minimum(smallest, self.resolution)
        self.resolution = resolution[-1]
        rounded: Array = np.rint(change / resolution[..., None]) * resolution[..., None]
        return rounded
