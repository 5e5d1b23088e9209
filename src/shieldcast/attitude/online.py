"""The default forecaster: robust linear models of each step's movement, which never stop learning.

Predicting each step's own movement and adding those up, instead of the whole change to each
horizon, lets a jump spoil one target instead of five, and every target is known a step later.

Its inputs are free of units: each is a movement, or a departure in its own usual sizes times the
usual movement. So one drive's normal equations hold for another, once divided by their own size.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shieldcast.arrays import Array
from shieldcast.attitude.features import ROLLING, STEERING, Spans, ThrustPlan
from shieldcast.attitude.forecasters import Forecaster
from shieldcast.attitude.regression import Forgetting, Hyperparameters, Learner, SharedRegression
from shieldcast.priors import Prior, PriorPart, SufficientStatistics, as_part, statistics_in
from shieldcast.scoring.conformal import ERROR_GROWTH
from shieldcast.sensing.layout import StepLayout
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import Due, RunningMean, Stream

LEARNING_RATE = 0.1
"""A rival's weight falls by a factor of e for each ten usual movements of extra error."""

TOGETHER = 15.0
"""All channels and steps ahead say about as much as this many separate ones."""

WORST_LOSS = 2.0
"""No one forecast counts for more than this many usual movements."""

# Chosen on the first 85% of each real drive, and on simulator seeds that are never reported.
COARSE = Hyperparameters(
    Spans(motion=(2, 5, 15), departure=(8, 30, 200), surprise=20, jack_lags=0, slow=200),
    Forgetting(shared=500, own=100, shared_penalty=80, own_penalty=500),
    huber=1.0,
    refit_every=1,
)
FINE = Hyperparameters(
    Spans(motion=(2, 5, 15, 50, 300), departure=(8, 40, 400), surprise=30, jack_lags=10, slow=2000),
    Forgetting(shared=20_000, own=5000, shared_penalty=80, own_penalty=500),
    huber=1.5,
    refit_every=256,
)

BATCH_STEPS = 4096

# Chosen on later stretches of the public drives, each taken as a new one, and on simulator seeds.
FULL_WEIGHT = {"sample": 20_000, "coarse": 1500}
"""A drive with fewer rows than this counts for less."""
WEIGHT = {"sample": 10_000.0, "coarse": 300.0}
"""The most rows of the new drive that a prior counts for."""
PENALTY = 0.1
"""Of an input's own size, in the other drives' fit."""
SHARED_PENALTY = 200
"""Rows for which coefficients are held to that fit. It can be firmer than one towards zero."""


class ExponentialWeights(Stream):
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


def hyperparameters_for(layout: StepLayout) -> Hyperparameters:
    return FINE if layout.cadence == "sample" else COARSE


def learners(
    layout: StepLayout, tuning: Hyperparameters, axis: Axis | None, plan: ThrustPlan | None = None
) -> list[Learner]:
    return [
        Learner(layout, counterparts, tuning, axis, plan)
        for counterparts in (STEERING, ROLLING)
        if any(name in layout.channels for names in counterparts for name in names)
    ]


class OnlineLinear(Forecaster):
    """The learners' forecast, drawn towards persistence wherever that has done better."""

    PRIOR = (1.0, 1.0, 10.0, 10.0)
    """Weights of persistence, half the forecast, all of it, and all of it rounded as the log is."""

    BOLD_PRIOR = (1.0, 1.0, 100.0, 100.0)
    """The same, where other drives have shown the forecast to work."""

    ALLIED_PRIOR = (1.0, 10.0)
    """Weights of an ally's forecast, and of the mean of that and this model's."""

    INFORMED_PRIOR = (1.0, 10.0)
    """Weights of the learners on their own, and informed by other drives."""

    def __init__(
        self,
        layout: StepLayout,
        ally: Forecaster | None = None,
        axis: Axis | None = None,
        plan: ThrustPlan | None = None,
        informed: Forecaster | None = None,
    ) -> None:
        self.ally, self.informed = ally, informed
        self.identity = "".join(each.identity for each in (ally, axis, informed) if each)
        self.prior: tuple[float, ...] = self.BOLD_PRIOR if informed else self.PRIOR
        self.prior += self.ALLIED_PRIOR if ally else ()
        tuning = hyperparameters_for(layout)
        self.shape = (len(layout.channels), layout.horizon)
        self.learners = learners(layout, tuning, axis, plan)
        self.resolution = np.full(len(layout.channels), 1.0)
        self.blend = ExponentialWeights(self.shape, self.prior, tuning.spans.slow)
        self.choice = (
            ExponentialWeights(self.shape, self.INFORMED_PRIOR, tuning.spans.slow, as_one=True)
            if informed
            else None
        )
        self.boldness = RunningMean(30, (2, len(layout.channels)))

    def push(self, steps: Steps) -> Array:
        rivals = np.zeros((len(steps), len(self.prior), *self.shape))
        learned = rivals[:, 2]
        for learner in self.learners:
            learner.push(steps, learned)
        if self.informed and self.choice:
            both = np.stack((learned, self.informed.push(steps)), axis=1)
            learned[:] = self.choice.push(steps, both)
        rivals[:, 1] = learned / 2
        rivals[:, 3] = _rounded(learned, self._resolution(steps.motion))
        if self.ally:
            allied = self.ally.push(steps)
            rivals[:, 4] = np.where(np.isnan(allied), learned, allied)
            rivals[:, 5] = (rivals[:, 4] + learned) / 2
        change = self.blend.push(steps, rivals)
        self.boldness.push(np.abs(np.stack((change[..., -1], learned[..., -1]), axis=1)))
        return change

    def reliance(self) -> Array:
        kept, learned = self.boldness.mean
        share: Array = np.minimum((kept + 1e-12) / (learned + 1e-12), 1.0)
        return share

    def _resolution(self, motion: Array) -> Array:
        size = np.abs(motion)
        smallest = np.minimum.accumulate(np.where(size > 1e-9, size, np.inf), axis=0)
        resolution: Array = np.minimum(smallest, self.resolution)
        self.resolution = resolution[-1]
        return resolution[..., None]


def _rounded(change: Array, resolution: Array) -> Array:
    """On a display of whole millimetres, the likeliest reading is a whole millimetre."""
    rounded: Array = np.rint(change / resolution) * resolution
    return rounded


def sufficient_statistics(steps: Steps, layout: StepLayout, axis: Axis | None) -> PriorPart:
    """Return what one drive teaches."""
    tuning, kind = hyperparameters_for(layout), _kind(layout)
    lasting = replace(
        tuning,
        memory=replace(tuning.memory, shared=np.inf),
        refit_every=max(tuning.refit_every, 16),
    )
    found = {}
    for learner in learners(layout, lasting, axis):
        for start in range(0, len(steps), BATCH_STEPS):
            batch = steps[start : start + BATCH_STEPS]
            learner.push(batch, np.empty((*batch.level.shape, layout.horizon)))
        for regression, at, key, inputs in _equations(learner, kind):
            equations, rows = regression.shared[at], regression.rows[at][0]
            if size := np.trace(equations) / len(inputs):
                weight = min(rows / FULL_WEIGHT[kind], 1.0)
                found[key] = SufficientStatistics(inputs, equations * weight / size)
    return as_part(found)


class OnlineWithPrior(Forecaster):
    """The default's learners, drawn towards what other drives taught instead of towards zero."""

    def __init__(
        self, layout: StepLayout, axis: Axis | None, prior: Prior, plan: ThrustPlan | None = None
    ) -> None:
        """A prior says nothing of a `plan`'s inputs, which are learned from this drive alone."""
        tuning, kind, evidence = (
            hyperparameters_for(layout),
            _kind(layout),
            statistics_in(prior["attitude"]),
        )
        tuning = replace(tuning, memory=replace(tuning.memory, shared_penalty=SHARED_PENALTY))
        self.horizon, self.identity = layout.horizon, prior.digest
        self.learners, self.knows_any = learners(layout, tuning, axis, plan), False
        for learner in self.learners:
            for regression, at, key, inputs in _equations(learner, kind):
                if key in evidence:
                    regression.believe(at, evidence[key].on(inputs), WEIGHT[kind], PENALTY)
                    self.knows_any = True

    def push(self, steps: Steps) -> Array:
        change = np.zeros((*steps.level.shape, self.horizon))
        for learner in self.learners:
            learner.push(steps, change)
        return change


def _kind(layout: StepLayout) -> str:
    return "sample" if layout.cadence == "sample" else "coarse"


def _equations(
    learner: Learner, kind: str
) -> Iterator[tuple[SharedRegression, tuple[int, int], str, tuple[str, ...]]]:
    """Yield each set of equations: where it is, its name, and its inputs' names."""
    for (planes, quantities), regression in zip(learner.parts, learner.regressions, strict=True):
        plane, seen = planes.start or 0, Counter[str]()
        inputs = []
        for term in learner.terms(plane):
            seen[name := f"{term.feature.name} {term.span} {term.lag}"] += 1
            inputs.append(f"{name} {seen[name]}")
        for target, channel in enumerate(learner.planes.names[plane][quantities]):
            for step in range(learner.horizon):
                yield regression, (target, step), f"{kind} {channel} {step + 1}", tuple(inputs)
