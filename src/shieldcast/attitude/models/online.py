"""The default forecaster: robust linear models of each step's movement, which never stop learning.

Predicting each step's own movement and adding those up, instead of the whole change to each
horizon, lets a jump spoil one target instead of five, and every target is known a step later.
"""

import numpy as np

from shieldcast.attitude.ahead import Axis, ThrustPlan
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.blend import Blend
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.models.learner import Hyperparameters, Learner
from shieldcast.attitude.models.planes import ROLLING, STEERING, Spans
from shieldcast.attitude.models.regression import Forgetting
from shieldcast.attitude.steps import Steps
from shieldcast.streaming import Array, RunningMean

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


def tuning_for(layout: StepLayout) -> Hyperparameters:
    return FINE if layout.cadence == "sample" else COARSE


def learners(
    layout: StepLayout, tuning: Hyperparameters, axis: Axis | None, plan: ThrustPlan | None = None
) -> list[Learner]:
    return [
        Learner(layout, counterparts, tuning, axis, plan)
        for counterparts in (STEERING, ROLLING)
        if any(name in layout.channels for names in counterparts for name in names)
    ]


class Online(Forecaster):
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
        tuning = tuning_for(layout)
        self.shape = (len(layout.channels), layout.horizon)
        self.learners = learners(layout, tuning, axis, plan)
        self.resolution = np.full(len(layout.channels), 1.0)
        self.blend = Blend(self.shape, self.prior, tuning.spans.slow)
        self.choice = (
            Blend(self.shape, self.INFORMED_PRIOR, tuning.spans.slow, as_one=True)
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
