"""Explains a drive's model over the scored part, and its last forecast in words.

The model is replayed as if the thrust had been shifted some steps ago and held there, with all
else as logged. The lag is how long ago that must be for the next step to show half the full effect.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shieldcast import wording as say
from shieldcast.arrays import Array
from shieldcast.attitude import fitted
from shieldcast.attitude.attribution import BLEND, Attribution, Importance, attribute_linear
from shieldcast.attitude.features import Feature
from shieldcast.attitude.forecasters import Forecaster
from shieldcast.attitude.networks import serving
from shieldcast.attitude.networks.dataset import BATCH_STEPS, inputs_at, spread
from shieldcast.attitude.networks.serving import RECIPES, SavedNetwork
from shieldcast.attitude.online import OnlineLinear
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.channels import DEVIATIONS, GLOSSARY, label
from shieldcast.errors import InputError, require
from shieldcast.phrases import Phrase, listed
from shieldcast.sensing.layout import StepLayout, ThrustCentre
from shieldcast.sensing.steps import Steps

LAGS = 12
SHIFT = 0.03
"""In jack circle radii: about one notch of an operator's controls."""

WEAKEST = 0.1
"""A response under this many usual movements is too weak to read a lag from."""

JACKS, OTHERS = Phrase("the jack pressures"), Phrase("all else")

FORECASTS = 30
"""As many as the paper explains."""


@dataclass(frozen=True)
class JackLag:
    channel: str
    steps: int | None
    """From the shift to the movement. None where the model has learned no clear response."""
    response: list[float]
    """The next step's movement in mm, for a shift right or up made 1, 2, ... steps before it."""


def responses(model: Forecaster, recent: Steps, layout: StepLayout, turn: int) -> Array:
    """Return (channels, lags), for a model that is about to be given the `LAGS` steps of `recent`.

    The model is left as it was. `turn` picks the shift's diagonal, so that over several origins
    each plane's effect on the other averages out. Without jack pressures there are no lags.
    """
    centre = ThrustCentre(layout)
    if not centre.jacks:
        return np.empty((len(layout.channels), 0))
    direction = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)][turn % 4])

    def next_movement(steps_ago: int) -> Array:
        rows = recent.rows.copy()
        held = rows[LAGS - steps_ago :]
        force = (held[:, centre.jacks] * centre.areas).mean(axis=1, keepdims=True)
        held[:, centre.jacks] += 2 * SHIFT * force * (centre.levers @ direction) / centre.areas
        with model.trial():
            return model.push(replace(recent, rows=rows))[-1, :, 0]

    unshifted, *shifted = map(next_movement, range(LAGS + 1))
    sign = np.array(
        [direction[0 if name.endswith("horizontal") else 1] for name in layout.channels]
    )
    effect: Array = (sign * (np.array(shifted) - unshifted)).T
    return effect


def lags(found: Array, scale: Array, layout: StepLayout) -> list[JackLag]:
    """Read each station's lag from (origins, channels, lags), given their usual movements."""
    results = []
    for at, name in enumerate(layout.channels):
        if name in DEVIATIONS and found.size:
            response = np.nan_to_num(found[:, at]).mean(axis=0)
            peak = response[np.abs(response).argmax()]
            clear = abs(peak) >= WEAKEST * scale[:, at].mean()
            steps = 1 + int((response / peak >= 0.5).argmax()) if clear else None
            results.append(JackLag(name, steps, response.tolist()))
    return results


def sentence(attribution: Attribution, last: Steps, layout: StepLayout) -> str:
    """Describe the last origin: the station that should end furthest out, or the first angle."""
    change, level = attribution.explained[-1], last.level[0]
    reach = np.where(np.isin(layout.channels, DEVIATIONS), np.abs(level + change), -1.0)
    at = int(np.nan_to_num(reach, nan=-2.0).argmax())
    channel = layout.channels[at]
    unit, (part, _, kind) = GLOSSARY[channel].unit, channel.rpartition("_")

    def going(value: float) -> str:
        by = say.with_unit(say.amount(abs(value), unit), unit)
        return say.move(by, kind, positive=bool(value > 0))

    def shows(value: float) -> bool:
        return float(say.amount(abs(value), unit)) > 0

    causes: dict[str, float] = defaultdict(
        float, {Phrase("the model's usual forecast"): float(attribution.baseline[-1, at])}
    )
    for feature, values in attribution.values.items():
        causes[_cause(feature)] += float(values[-1, at].sum())
    if age := int(last.age[0, at]):
        return Phrase(
            "The last forecast cannot be relied on: {channel} has had no sound reading for {span}.",
            channel=label(channel),
            span=say.count(age, layout.step_name),
        )
    ahead = {
        "span": say.count(layout.horizon, layout.step_name),
        "part": label(part if channel in DEVIATIONS else channel),
    }
    if not shows(change[at]):
        return Phrase("Over {span} the {part} should stay where it is.", **ahead)
    move = Phrase("Over {span} the {part} should move {by}", by=going(change[at]), **ahead)
    if channel in DEVIATIONS:
        end = say.offset(float(level[at] + change[at]), channel, unit)
        move = Phrase("{move}, to {end}", move=move, end=end)
    ranked = sorted(causes, key=lambda cause: -abs(causes[cause]))
    named = [
        cause
        for cause in dict.fromkeys([*ranked[:2], JACKS])
        if cause in causes and shows(causes[cause])
    ]
    causes[OTHERS] = change[at] - sum(causes[cause] for cause in named)
    named += [OTHERS] * (bool(named) and shows(causes[OTHERS]))
    if not named:
        return Phrase("{statement}.", statement=move)
    reasons = listed(
        Phrase("{by} due to {cause}", by=going(causes[cause]), cause=cause) for cause in named
    )
    return Phrase("{move}: {reasons}.", move=move, reasons=reasons)


def _cause(feature: Feature) -> str:
    if feature == BLEND:
        return Phrase("the blend with other forecasts")
    if feature.group != "attitude":
        return JACKS if feature.group == "jack pressure" else Phrase("the other controls")
    if feature.name.endswith("_movement"):
        return Phrase("recent movement")
    return (
        Phrase("its offset from the line")
        if feature.name in DEVIATIONS
        else Phrase("the way the shield is pointing")
    )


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
        require("deep", f"Explaining {name}")
    elif name != "online" and name in fitted.MODELS:
        raise InputError(
            f"{name} has no inputs to explain. Set --model to online, or to a network."
        )
    model, origins = fitted.build(brief), chosen_origins(brief)
    online = model.base if isinstance(model, SavedNetwork) else model
    parts, answers = [], list[Array]()
    for recent in approach(model, brief, origins):
        answers.append(responses(model, recent, layout, turn=len(answers)))
        if isinstance(online, OnlineLinear):
            parts.append(attribute_linear(online, recent))
    attributions = [Attribution.join(parts)] if parts else []
    if isinstance(model, SavedNetwork):
        attributions.append(_of_network(model, brief, origins))
    attribution = sum(attributions[1:], attributions[0])
    return Explanation(
        model=name,
        simulated=brief.tunnel.simulated,
        step=layout.step_name,
        forecasts=len(origins),
        sentence=sentence(attribution, brief.steps[origins[-1] :][:1], layout),
        importance=Importance.of(attribution, layout.channels),
        jack_lags=lags(np.array(answers), brief.steps.scale[origins], layout),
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
    from shieldcast.attitude.networks import gradients, training

    card, layout = model.card, brief.layout
    file = serving.weights_path(brief.models or Path(), card.model)
    module = training.from_weights(model.weights or file, card, layout)
    explained = gradients.Explained(
        module, np.eye(layout.horizon)[-1].tolist(), less_last=card.scaling is not None
    )
    fed = inputs_at(brief.steps, layout, card.scaling, origins)
    background = gradients.causal_background(brief.steps, layout, card.scaling, card.ends[0])
    return gradients.attribute(explained, model.feed.features, fed, background, brief.progress)
