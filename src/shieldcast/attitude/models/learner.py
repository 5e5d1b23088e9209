"""Learns, as the drive goes on, how one set of planes moves."""

from dataclasses import dataclass

import numpy as np

from shieldcast.attitude.ahead import Axis, ThrustPlan
from shieldcast.attitude.features import WINDOW, clipped, movement
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.planes import Counterparts, Planes, Spans, Term
from shieldcast.attitude.models.regression import Forgetting, SharedRegression
from shieldcast.attitude.steps import Steps
from shieldcast.streaming import Array, History, RunningMean, Schedule, Stream


@dataclass(frozen=True)
class Hyperparameters:
    spans: Spans
    memory: Forgetting
    huber: float
    """Errors past this many usual movements count by their size, and not its square."""
    refit_every: int


class Learner(Stream):
    """Regresses each coming step's movement on the planes' inputs, and on recent surprises.

    A surprise is the movement that the other inputs did not foresee, a step before. When the
    ground or the crew changes, surprises run one way well before the coefficients catch up.
    """

    def __init__(
        self,
        layout: StepLayout,
        counterparts: Counterparts,
        tuning: Hyperparameters,
        axis: Axis | None,
        plan: ThrustPlan | None,
    ) -> None:
        self.horizon, self.huber = layout.horizon, tuning.huber
        self.planes = Planes(layout, counterparts, tuning.spans, axis, plan)
        present = ~self.planes.absent
        planes, quantities = present.shape
        self.width = self.planes.width + quantities
        # Deviations behave alike in both planes. Azimuth and pitch come from unlike instruments.
        stations = slice(self.planes.stations)
        angles = slice(self.planes.stations, None)
        parts = [(slice(None), stations), *((slice(p, p + 1), angles) for p in range(planes))]
        self.parts = tuple(part for part in parts if present[part].any())
        self.regressions = [
            SharedRegression((*present[part].shape, self.horizon, self.width), tuning.memory)
            for part in self.parts
        ]
        self.foreseen = History(1, present.shape)
        self.surprises = RunningMean(tuning.spans.surprise, present.shape)
        self.schedule = Schedule(tuning.refit_every)
        depth = max(
            tuning.refit_every + self.horizon, 2 * WINDOW
        )  # The latter is for explanations.
        self.recent = History(depth, (planes, self.width + 2 * quantities), fill=0.0)

    def push(self, steps: Steps, change: Array) -> None:
        """Write this learner's channels into `change`."""
        motion, scale = self.planes.arrange(steps.motion), self.planes.arrange(steps.scale)
        own = self.planes.width
        inputs = np.zeros((*motion.shape[:2], self.width))
        inputs[..., :own] = self.planes.push(steps, motion, scale)
        moves = np.empty((*motion.shape, self.horizon))
        for span, period in self.schedule.split(len(steps)):
            now = inputs[span]
            surprise = motion[span] - self.foreseen.previous(self._predict(now)[..., 0])
            now[..., own:] = self.surprises.push(clipped(surprise, scale[span]))
            moves[span] = self._predict(now)
            self.recent.push(np.concatenate((now, motion[span], scale[span]), axis=-1))
            if period:
                self._learn(period)
        present = ~self.planes.absent
        change[:, self.planes.index[present]] = np.add.accumulate(moves[:, present], axis=-1)

    def terms(self, plane: int) -> list[Term]:
        surprises = (
            Term(movement(name), self.planes.spans.surprise) for name in self.planes.names[plane]
        )
        return [*self.planes.terms(plane), *surprises]

    def coefficients(self) -> Array:
        """Return (planes, quantities, steps ahead, inputs), for each step's own movement."""
        each_alone = np.eye(self.width)[:, None].repeat(len(self.planes.index), axis=1)
        return self._predict(each_alone).transpose(1, 2, 3, 0)

    def _predict(self, inputs: Array) -> Array:
        moves = np.zeros((len(inputs), *self.planes.index.shape, self.horizon))
        for (planes, quantities), regression in zip(self.parts, self.regressions, strict=True):
            moves[:, planes, quantities] = regression.predict(inputs[:, planes])
        return moves

    def _learn(self, period: int) -> None:
        width, count = self.width, self.planes.index.shape[1]
        recent = self.recent.rows.swapaxes(0, 1)
        origins = np.arange(-period, 0) - np.arange(1, self.horizon + 1)[:, None]
        then = recent[:, origins]
        if self.planes.plan and not self.planes.plan.reactions:
            reached = self.planes.reaches <= np.arange(self.horizon)[:, None]
            then[..., : self.planes.width] *= reached[:, None]
        outcome = recent[:, -period:, width:-count].swapaxes(1, 2)[:, :, None]
        scale = self.huber * then[..., -count:].transpose(0, 3, 1, 2)
        scale[scale == 0] = np.nan  # Before the first step there was no origin.
        for part, regression in zip(self.parts, self.regressions, strict=True):
            regression.learn(then[part[0], ..., :width], outcome[part], scale[part])
