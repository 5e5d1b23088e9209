"""Exact SHAP values of the default model, against a shield at rest on its running means."""

from collections import defaultdict

import numpy as np

from shieldcast.attitude.explain.attribution import Attribution
from shieldcast.attitude.features import WINDOW, Feature
from shieldcast.attitude.models.online import Online
from shieldcast.attitude.models.planes import Term
from shieldcast.attitude.steps import Steps
from shieldcast.streaming import Array

BLEND = Feature("blend", "attitude")


def attribute(model: Online, recent: Steps) -> Attribution:
    """Split the change that the model would forecast at its horizon, after these next steps."""
    with model.trial():
        model.push(recent[:-1])
        coefficients = [learner.coefficients().sum(axis=2) for learner in model.learners]
        explained = model.push(recent[-1:])[..., -1]
        inputs = [learner.recent.rows[::-1] for learner in model.learners]
    values: dict[Feature, Array] = defaultdict(lambda: np.zeros((*explained.shape, WINDOW)))
    for learner, weights, past in zip(model.learners, coefficients, inputs, strict=True):
        for plane, absent in enumerate(learner.planes.absent):
            channels = learner.planes.index[plane, ~absent]
            for at, term in enumerate(learner.terms(plane)):
                history = past[:, plane, at]
                if history.any():
                    values[term.feature][0, channels] += np.outer(
                        weights[plane, ~absent, at], _by_lag(history, term)
                    )
    learned = sum(part.sum(axis=-1) for part in values.values())
    values[BLEND][..., 0] = explained - learned
    return Attribution(dict(values), np.zeros_like(explained), explained)


def _by_lag(history: Array, term: Term) -> Array:
    """Share out an input's latest value among the steps that built it up.

    A running mean keeps a fixed share of itself at each step, and the rest is that step's news.
    Whatever is older than the window goes to its last lag.
    """
    keep = 1 - 1 / term.span
    kept = keep ** np.arange(WINDOW - term.lag) * history[: WINDOW - term.lag]
    return np.concatenate((np.zeros(term.lag), -np.diff(kept, append=0.0)))
