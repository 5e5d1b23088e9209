"""What other drives teach the default model.

Its inputs are free of units: each is a movement, or a departure in its own usual sizes times the
usual movement. So one drive's normal equations hold for another, once divided by their own size.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shieldcast.attitude.ahead import Axis, ThrustPlan
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.models.learner import Learner
from shieldcast.attitude.models.online import learners, tuning_for
from shieldcast.attitude.models.regression import SharedRegression
from shieldcast.attitude.steps import Steps
from shieldcast.drive.prior import Part, Prior, as_part, evidence_in
from shieldcast.scoring.evidence import Evidence
from shieldcast.streaming import Array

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


def taught(steps: Steps, layout: StepLayout, axis: Axis | None) -> Part:
    """Return what one drive teaches."""
    tuning, kind = tuning_for(layout), _kind(layout)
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
                found[key] = Evidence(inputs, equations * weight / size)
    return as_part(found)


class OnlineWithPrior(Forecaster):
    """The default's learners, drawn towards what other drives taught instead of towards zero."""

    def __init__(
        self, layout: StepLayout, axis: Axis | None, prior: Prior, plan: ThrustPlan | None = None
    ) -> None:
        """A prior says nothing of a `plan`'s inputs, which are learned from this drive alone."""
        tuning, kind, evidence = tuning_for(layout), _kind(layout), evidence_in(prior["attitude"])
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
