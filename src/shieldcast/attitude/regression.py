"""Robust ridge regression with exponential forgetting, pooled over the planes of a shield."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from shieldcast.arrays import Array
from shieldcast.attitude.features import (
    WINDOW,
    Counterparts,
    PlaneFeatures,
    Spans,
    Term,
    ThrustPlan,
    clipped,
    movement,
)
from shieldcast.sensing.layout import StepLayout
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import History, RunningMean, Schedule, Stream


@dataclass(frozen=True)
class Forgetting:
    """The time constants of forgetting and the ridge penalties, all counted in rows.

    A penalty weighs on a coefficient as that many rows would, whatever the size of its input.
    """

    shared: float
    own: float
    shared_penalty: float
    own_penalty: float


class GaussianPrior:
    """The coefficients that other drives give, and normal equations that draw a fit to them."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.mean, self.equations = np.zeros(shape[:-1]), np.zeros(shape)


class SharedRegression(Stream):
    """One linear model for each plane, target and step ahead.

    A shield steers left much as it steers up, so the planes first fit one model together, with
    a long memory. Each then departs from it as far as its own recent rows justify.
    """

    def __init__(self, shape: tuple[int, ...], forgetting: Forgetting) -> None:
        """`shape` is (planes, targets, steps ahead, inputs)."""
        _, targets, horizon, inputs = shape
        self.forgetting = forgetting
        self.coefficients = np.zeros(shape)
        # The normal equations, with their right-hand side as a last column.
        self.own = np.zeros((*shape, inputs + 1))
        self.shared = np.zeros((targets, horizon, inputs, inputs + 1))
        self.rows = np.zeros((targets, horizon, 1))
        self.prior: GaussianPrior | None = None

    def set_prior(
        self, at: tuple[int, int], equations: Array, weight: float, penalty: float
    ) -> None:
        """Take other drives' equations for one target and step, as worth `weight` rows of this."""
        self.prior = prior = self.prior or GaussianPrior(self.shared.shape)
        sizes = np.diag(equations)
        prior.mean[at] = _ridge(equations, penalty * sizes + 1e-3 * sizes.mean() + 1e-12, 0.0)
        precision = weight * equations[:, :-1] / max(sizes.mean(), 1.0)
        prior.equations[at] = np.column_stack((precision, precision @ prior.mean[at]))
        self.coefficients[:, *at] = prior.mean[at]

    def predict(self, inputs: Array) -> Array:
        """Map (rows, planes, inputs) to (rows, planes, targets, steps ahead)."""
        planes, targets, horizon, width = self.coefficients.shape
        flat = inputs.swapaxes(0, 1) @ self.coefficients.reshape(planes, -1, width).swapaxes(1, 2)
        return flat.swapaxes(0, 1).reshape(-1, planes, targets, horizon)

    def learn(self, inputs: Array, outcome: Array, scale: Array) -> None:
        """Learn from a batch of rows, and solve for new coefficients.

        `inputs` is (planes, steps ahead, rows, inputs): what was known that many steps before
        each row. `outcome` is (planes, targets, 1, rows), NaN where unknown. `scale` is
        (planes, targets, steps ahead, rows): the size of an ordinary error, beyond which the loss
        is absolute instead of squared (Huber's).
        """
        inputs = inputs[:, None]
        residual = outcome - (inputs @ self.coefficients[..., None])[..., 0]
        weight = 1 / np.maximum(np.abs(residual), scale)
        unknown = np.isnan(weight)
        weight[unknown] = 0.0
        table = np.empty((*weight.shape, self.own.shape[-1]))
        table[..., :-1], table[..., -1] = inputs, np.where(np.isnan(outcome), 0.0, outcome)
        batch = (inputs * weight[..., None]).swapaxes(-1, -2) @ table

        count = outcome.shape[-1]
        self.own *= (1 - 1 / self.forgetting.own) ** count
        self.own += batch
        kept = (1 - 1 / self.forgetting.shared) ** count
        self.shared *= kept
        for plane in batch:
            self.shared += plane
        self.rows = kept * self.rows + (~unknown).sum(axis=(0, -1))[..., None]

        one_row = np.einsum("...ii->...i", self.shared[..., :-1]) / np.maximum(self.rows, 1) + 1e-9
        equations, centre = self.shared, np.zeros_like(one_row)
        if prior := self.prior:
            equations, centre = prior.equations * one_row.mean(axis=-1)[..., None, None], prior.mean
            equations += self.shared
        shared = _ridge(equations, self.forgetting.shared_penalty * one_row, centre)
        self.coefficients = _ridge(self.own, self.forgetting.own_penalty * one_row, centre=shared)


def _ridge(equations: Array, penalty: Array, centre: Array | float) -> Array:
    """Solve normal equations, with the coefficients shrunk towards `centre`."""
    left = equations[..., :-1].copy()
    np.einsum("...ii->...i", left)[...] += penalty
    right: Array = equations[..., -1] + penalty * centre
    for at in np.ndindex(right.shape[:-1]):
        # Cholesky's method takes half the time, but a prior's rounding can make it fail.
        _, solution, failed = dposv(left[at].T, right[at], lower=True)
        right[at] = np.linalg.solve(left[at], right[at]) if failed else solution
    return right


@dataclass(frozen=True)
class Hyperparameters:
    spans: Spans
    forgetting: Forgetting
    huber: float
    """Errors beyond this many usual movements count by their size, and not its square."""
    refit_every: int


class MovementModel(Stream):
    """Regresses each coming step's movement on the planes' inputs, and on recent innovations.

    An innovation is the error of the forecast that the other inputs gave a step before. When the
    ground or the crew changes, innovations run one way well before the coefficients catch up.
    """

    def __init__(
        self,
        layout: StepLayout,
        counterparts: Counterparts,
        hyperparameters: Hyperparameters,
        axis: Axis | None,
        plan: ThrustPlan | None,
    ) -> None:
        self.horizon, self.huber = layout.horizon, hyperparameters.huber
        self.planes = PlaneFeatures(layout, counterparts, hyperparameters.spans, axis, plan)
        present = ~self.planes.absent
        planes, quantities = present.shape
        self.width = self.planes.width + quantities
        # Deviations behave alike in both planes. Azimuth and pitch come from unlike instruments.
        stations = slice(self.planes.stations)
        angles = slice(self.planes.stations, None)
        parts = [(slice(None), stations), *((slice(p, p + 1), angles) for p in range(planes))]
        self.parts = tuple(part for part in parts if present[part].any())
        self.regressions = [
            SharedRegression(
                (*present[part].shape, self.horizon, self.width), hyperparameters.forgetting
            )
            for part in self.parts
        ]
        self.predicted = History(1, present.shape)
        self.innovations = RunningMean(hyperparameters.spans.innovation, present.shape)
        self.schedule = Schedule(hyperparameters.refit_every)
        # Explanations trace each input back over two windows.
        depth = max(hyperparameters.refit_every + self.horizon, 2 * WINDOW)
        self.recent = History(depth, (planes, self.width + 2 * quantities), fill=0.0)

    def push(self, steps: Steps, change: Array) -> None:
        """Write the forecasts of this model's channels into `change`."""
        motion, scale = self.planes.arrange(steps.motion), self.planes.arrange(steps.scale)
        own = self.planes.width
        inputs = np.zeros((*motion.shape[:2], self.width))
        inputs[..., :own] = self.planes.push(steps, motion, scale)
        moves = np.empty((*motion.shape, self.horizon))
        for span, period in self.schedule.split(len(steps)):
            now = inputs[span]
            innovation = motion[span] - self.predicted.previous(self._predict(now)[..., 0])
            now[..., own:] = self.innovations.push(clipped(innovation, scale[span]))
            moves[span] = self._predict(now)
            self.recent.push(np.concatenate((now, motion[span], scale[span]), axis=-1))
            if period:
                self._learn(period)
        present = ~self.planes.absent
        change[:, self.planes.index[present]] = np.add.accumulate(moves[:, present], axis=-1)

    def terms(self, plane: int) -> list[Term]:
        innovations = (
            Term(movement(name), self.planes.spans.innovation) for name in self.planes.names[plane]
        )
        return [*self.planes.terms(plane), *innovations]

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
