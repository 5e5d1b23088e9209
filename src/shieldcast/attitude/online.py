"""The default forecaster: robust linear models of each step's movement, which never stop learning.

Each coming step's own movement is forecast, and those are added up. A jump then spoils one target
instead of five, and every target is known a step later. The result is combined with persistence by
exponential weights.

The inputs are free of units, so one drive's normal equations hold for another, once divided by
their own size. Those sufficient statistics are the model's part of a prior.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from typing_extensions import override

from shieldcast.arrays import Array
from shieldcast.attitude.features import ROLLING, STEERING, Spans, ThrustPlan, numbered_repeats
from shieldcast.attitude.forecasters import Forecaster
from shieldcast.attitude.problem import batches
from shieldcast.attitude.regression import (
    Forgetting,
    Hyperparameters,
    MovementModel,
    SharedRegression,
)
from shieldcast.priors import Prior, PriorPart, SufficientStatistics, as_part, statistics_in
from shieldcast.scoring.conformal import ERROR_GROWTH
from shieldcast.sensing.layout import StepLayout
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import Due, RunningMean, Stream

LEARNING_RATE = 0.1
"""An expert's weight falls by a factor of e for each ten usual movements of extra error."""

EFFECTIVE_SERIES = 15.0
"""All the channels and steps ahead are about as informative as this many independent ones."""

WORST_LOSS = 2.0
"""No one forecast counts for more than this many usual movements."""

# Chosen on the first 85% of each real drive, and on simulator seeds that are never reported.
COARSE = Hyperparameters(
    Spans(motion=(2, 5, 15), departure=(8, 30, 200), innovation=20, jack_lags=0, slow=200),
    Forgetting(shared=500, own=100, shared_penalty=80, own_penalty=500),
    huber=1.0,
    refit_every=1,
)
FINE = Hyperparameters(
    Spans(
        motion=(2, 5, 15, 50, 300), departure=(8, 40, 400), innovation=30, jack_lags=10, slow=2000
    ),
    Forgetting(shared=20_000, own=5000, shared_penalty=80, own_penalty=500),
    huber=1.5,
    refit_every=256,
)

# Chosen on later stretches of the public drives, each taken as a new one, and on simulator seeds.
FULL_WEIGHT = {"sample": 20_000, "coarse": 1500}
"""A drive with fewer rows than this counts for less in a prior."""
PRIOR_WEIGHT = {"sample": 10_000.0, "coarse": 300.0}
"""A prior counts for at most this many rows of the new drive."""
PRIOR_RIDGE = 0.1
"""The prior's mean is a ridge fit, whose penalty is this share of each input's own size."""
PRIOR_PENALTY = 200
"""Coefficients are shrunk towards that mean by this many rows, which is more than towards zero."""


class ExponentialWeights(Stream):
    """Averages experts' forecasts by their recent losses, for each channel and step ahead."""

    def __init__(
        self, shape: tuple[int, int], prior: Sequence[float], memory: int, *, pooled: bool = False
    ) -> None:
        """`shape` is (channels, steps ahead). `prior` is each expert's initial weight.

        `pooled` scores an expert on all channels and steps together, which decides much sooner.
        """
        self.pooled = pooled
        self.memory = memory
        self.prior = np.array(prior, dtype=float)[:, None, None]
        self.growth = np.arange(1.0, shape[1] + 1) ** ERROR_GROWTH
        self.due = Due((len(prior), *shape))
        self.losses = RunningMean(memory, (len(prior), *shape))
        self.scored = np.zeros(shape)

    def push(self, steps: Steps, experts: Array) -> Array:
        """Map (steps, experts, channels, steps ahead) to the blend, without the experts' axis."""
        due = self.due.push(experts + steps.level[:, None, :, None])
        error = np.abs(due - steps.believed[:, None, :, None])
        loss = (error - error[:, :1]) / (steps.scale[:, None, :, None] * self.growth)
        loss = np.minimum(np.maximum(loss, -WORST_LOSS), WORST_LOSS)
        scored = self.scored + np.add.accumulate(~np.isnan(loss[:, 0]), axis=0, dtype=float)
        self.scored = scored[-1]
        total = self.losses.push(loss) * np.minimum(scored, self.memory)[:, None]
        if self.pooled:
            total = EFFECTIVE_SERIES * total.mean(axis=(2, 3), keepdims=True)
        weight = self.prior * np.exp(LEARNING_RATE * (total.min(axis=1, keepdims=True) - total))
        blend: Array = (weight * experts).sum(axis=1) / weight.sum(axis=1)
        return blend


class NamedEquations(NamedTuple):
    """The normal equations of one channel and step ahead, with the names that a prior uses."""

    regression: SharedRegression
    at: tuple[int, int]
    key: str
    inputs: tuple[str, ...]


def hyperparameters_for(layout: StepLayout) -> Hyperparameters:
    return FINE if layout.cadence == "sample" else COARSE


class LinearModels(Forecaster):
    """The regressions' own forecast, with one model for steering and one for roll."""

    def __init__(
        self,
        layout: StepLayout,
        hyperparameters: Hyperparameters,
        axis: Axis | None,
        plan: ThrustPlan | None = None,
    ) -> None:
        self.horizon = layout.horizon
        self.kind = "sample" if layout.cadence == "sample" else "coarse"
        self.models = [
            MovementModel(layout, counterparts, hyperparameters, axis, plan)
            for counterparts in (STEERING, ROLLING)
            if any(name in layout.channels for names in counterparts for name in names)
        ]

    @classmethod
    def from_prior(
        cls, layout: StepLayout, axis: Axis | None, prior: Prior, plan: ThrustPlan | None = None
    ) -> Self | None:
        """Return models that shrink towards a prior instead of zero, if it knows any channel.

        Inputs that the prior lacks, such as a plan's, are learned from this drive alone.
        """
        usual, statistics = hyperparameters_for(layout), statistics_in(prior["attitude"])
        forgetting = replace(usual.forgetting, shared_penalty=PRIOR_PENALTY)
        linear = cls(layout, replace(usual, forgetting=forgetting), axis, plan)
        known = [each for each in linear.equations() if each.key in statistics]
        for regression, at, key, inputs in known:
            equations = statistics[key].on(inputs)
            regression.set_prior(at, equations, PRIOR_WEIGHT[linear.kind], PRIOR_RIDGE)
        linear.identity = prior.digest
        return linear if known else None

    @override
    def push(self, steps: Steps) -> Array:
        change = np.zeros((*steps.level.shape, self.horizon))
        for model in self.models:
            model.push(steps, change)
        return change

    def equations(self) -> Iterator[NamedEquations]:
        for model in self.models:
            parts = zip(model.parts, model.regressions, strict=True)
            for (planes, quantities), regression in parts:
                plane = planes.start or 0
                inputs = numbered_repeats(
                    f"{term.feature.name} {term.span} {term.lag}" for term in model.terms(plane)
                )
                for target, channel in enumerate(model.planes.names[plane][quantities]):
                    for step in range(self.horizon):
                        key = f"{self.kind} {channel} {step + 1}"
                        yield NamedEquations(regression, (target, step), key, inputs)


class OnlineLinear(Forecaster):
    """The linear models' forecast, drawn towards persistence wherever that has done better."""

    WEIGHTS = (1.0, 1.0, 10.0, 10.0)
    """The experts are persistence, half the forecast, all of it, and all of it rounded."""

    WEIGHTS_WITH_PRIOR = (1.0, 1.0, 100.0, 100.0)
    """These take their place where other drives have shown the forecast to work."""

    NETWORK_WEIGHTS = (1.0, 10.0)
    """A network adds two experts: its own forecast, and the mean of that and the linear one."""

    PRIOR_CHOICE = (1.0, 10.0)
    """The linear forecast is itself a blend of the models without a prior, and those with it."""

    def __init__(
        self,
        layout: StepLayout,
        axis: Axis | None = None,
        plan: ThrustPlan | None = None,
        *,
        network: Forecaster | None = None,
        with_prior: LinearModels | None = None,
    ) -> None:
        self.network, self.with_prior = network, with_prior
        self.identity = "".join(each.identity for each in (network, axis, with_prior) if each)
        weights: tuple[float, ...] = self.WEIGHTS_WITH_PRIOR if with_prior else self.WEIGHTS
        weights += self.NETWORK_WEIGHTS if network else ()
        hyperparameters = hyperparameters_for(layout)
        shape, memory = (len(layout.channels), layout.horizon), hyperparameters.spans.slow
        self.linear = LinearModels(layout, hyperparameters, axis, plan)
        self.resolution = np.full(len(layout.channels), 1.0)
        self.blend = ExponentialWeights(shape, weights, memory)
        self.prior_choice = ExponentialWeights(shape, self.PRIOR_CHOICE, memory, pooled=True)
        self.sizes = RunningMean(30, (2, len(layout.channels)))
        """These are the recent sizes of the blended forecast, and of the linear one."""

    @override
    def push(self, steps: Steps) -> Array:
        linear = self.linear.push(steps)
        if self.with_prior:
            both = np.stack((linear, self.with_prior.push(steps)), axis=1)
            linear = self.prior_choice.push(steps, both)
        experts = [np.zeros_like(linear), linear / 2, linear, self._rounded(linear, steps.motion)]
        if self.network:
            learned = self.network.push(steps)
            learned = np.where(np.isnan(learned), linear, learned)
            experts += [learned, (learned + linear) / 2]
        change = self.blend.push(steps, np.stack(experts, axis=1))
        self.sizes.push(np.abs(np.stack((change[..., -1], linear[..., -1]), axis=1)))
        return change

    @override
    def reliance(self) -> Array:
        blended, linear = self.sizes.mean
        share: Array = np.minimum((blended + 1e-12) / (linear + 1e-12), 1.0)
        return share

    def _rounded(self, change: Array, motion: Array) -> Array:
        """Round as the log does: where it has whole millimetres, so has the likeliest reading."""
        size = np.abs(motion)
        smallest = np.minimum.accumulate(np.where(size > 1e-9, size, np.inf), axis=0)
        resolution = np.minimum(smallest, self.resolution)[..., None]
        self.resolution = resolution[-1, :, 0]
        rounded: Array = np.rint(change / resolution) * resolution
        return rounded


def online_changes(steps: Steps, layout: StepLayout, axis: Axis | None = None) -> Array:
    """Return the default model's forecast from every step, each made without the later ones."""
    return np.concatenate(list(map(OnlineLinear(layout, axis).push, batches(steps))))


def sufficient_statistics(steps: Steps, layout: StepLayout, axis: Axis | None) -> PriorPart:
    """Return one drive's normal equations, with nothing forgotten, as its part of a prior."""
    usual = hyperparameters_for(layout)
    lasting = replace(
        usual,
        forgetting=replace(usual.forgetting, shared=np.inf),
        refit_every=max(usual.refit_every, 16),
    )
    linear, statistics = LinearModels(layout, lasting, axis), {}
    for batch in batches(steps):
        linear.push(batch)
    for regression, at, key, inputs in linear.equations():
        equations, rows = regression.shared[at], regression.rows[at][0]
        if size := np.trace(equations) / len(inputs):
            weight = min(rows / FULL_WEIGHT[linear.kind], 1.0)
            statistics[key] = SufficientStatistics(inputs, equations * weight / size)
    return as_part(statistics)
