"""Explains a drive's model over the scored part, and its last forecast in words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shieldcast import extras
from shieldcast.attitude import catalogue
from shieldcast.attitude.brief import ForecastProblem
from shieldcast.attitude.explain import linear, response
from shieldcast.attitude.explain.attribution import Attribution
from shieldcast.attitude.explain.importance import Importance
from shieldcast.attitude.explain.response import LAGS, JackLag
from shieldcast.attitude.explain.sentence import sentence
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.models.online import Online
from shieldcast.attitude.networks import model_file
from shieldcast.attitude.networks.course import BATCH_STEPS, fed_at
from shieldcast.attitude.networks.feed import spread
from shieldcast.attitude.networks.forecaster import SavedNetwork
from shieldcast.attitude.networks.recipes import RECIPES
from shieldcast.attitude.steps import Steps
from shieldcast.errors import InputError
from shieldcast.streaming import Array

FORECASTS = 30
"""As many as the paper explains."""


@dataclass(frozen=True)
class Explanation:
    """Of the change that is forecast at the horizon."""

    model: str
    simulated: bool
    step: str
    forecasts: int
    sentence: str
    """On the last of them."""
    importance: Importance
    jack_lags: list[JackLag]
    attribution: Attribution = field(repr=False)
    report: Path | None = None


def explain(brief: ForecastProblem) -> Explanation:
    name, layout = brief.settings.forecast.model, brief.layout
    if name in RECIPES:
        extras.require("deep", f"Explaining {name}")
    elif name != "online" and name in catalogue.MODELS:
        raise InputError(
            f"{name} has no inputs to explain. Set --model to online, or to a network."
        )
    model, origins = catalogue.build(brief), chosen_origins(brief)
    online = model.base if isinstance(model, SavedNetwork) else model
    parts, responses = [], list[Array]()
    for recent in approach(model, brief, origins):
        responses.append(response.responses(model, recent, layout, turn=len(responses)))
        if isinstance(online, Online):
            parts.append(linear.attribute(online, recent))
    attributions = [Attribution.join(parts)] if parts else []
    if isinstance(model, SavedNetwork):
        attributions.append(_of_network(model, brief, origins))
    attribution = sum(attributions[1:], attributions[0])
    return Explanation(
        model=name,
        simulated=brief.drive.simulated,
        step=layout.step_name,
        forecasts=len(origins),
        sentence=sentence(attribution, brief.steps[origins[-1] :][:1], layout),
        importance=Importance.of(attribution, layout.channels),
        jack_lags=response.lags(np.array(responses), brief.steps.scale[origins], layout),
        attribution=attribution,
    )


def chosen_origins(brief: ForecastProblem) -> NDArray[np.int64]:
    """Return logged steps spread over the scored part. The last is its end."""
    origins = np.arange(max(brief.origins.start, LAGS), brief.origins.stop)
    origins = origins[brief.steps.logged[origins]]
    if not len(origins):
        raise InputError(
            f"It is too early in the drive to explain. Choose a ring after the first {LAGS} steps."
        )
    return origins[spread(len(origins), FORECASTS)]


def approach(
    model: Forecaster, brief: ForecastProblem, origins: NDArray[np.int64]
) -> Iterator[Steps]:
    """For each origin, give the model all but the last `LAGS` steps up to it, and yield those."""
    given = 0
    for origin in origins.tolist():
        while given < (stop := origin + 1 - LAGS):
            batch = brief.steps[given : min(given + BATCH_STEPS, stop)]
            model.push(batch)
            given += len(batch)
            brief.progress("steps", given, int(origins[-1]))
        yield brief.steps[stop : origin + 1]


def _of_network(
    model: SavedNetwork, brief: ForecastProblem, origins: NDArray[np.int64]
) -> Attribution:
    from shieldcast.attitude.explain import gradients
    from shieldcast.attitude.networks import export

    card, layout = model.card, brief.layout
    file = model_file.weights_path(brief.drive.folder / "models", card.model)
    module = export.from_weights(model.weights or file, card, layout)
    explained = gradients.Explained(
        module, np.eye(layout.horizon)[-1].tolist(), less_last=card.scaling is not None
    )
    fed = fed_at(brief.steps, layout, card.scaling, origins)
    background = gradients.causal_background(brief.steps, layout, card.scaling, card.ends[0])
    return gradients.attribute(explained, model.feed.features, fed, background, brief.progress)
