"""Explains a drive's model over the scored part, and its last forecast in words.

The lag of the jacks comes from the model's step response. It is replayed as if the thrust had been
shifted some steps ago and held there, with all else as logged. The lag is how long ago that must be
for the next step to show half the full effect.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from shieldcast import wording as say
from shieldcast.arrays import Array, Indices
from shieldcast.attitude import fitted
from shieldcast.attitude.attribution import (
    BLEND,
    Attribution,
    Importance,
    attribute_linear,
    attribute_network,
    causal_background,
)
from shieldcast.attitude.features import Feature
from shieldcast.attitude.forecasters import Forecaster
from shieldcast.attitude.networks.dataset import inputs_at, spread
from shieldcast.attitude.networks.serving import RECIPES, SavedNetwork
from shieldcast.attitude.online import OnlineLinear
from shieldcast.attitude.problem import ForecastProblem, batches
from shieldcast.channels import DEVIATIONS, GLOSSARY, label
from shieldcast.errors import InputError, require
from shieldcast.phrases import Phrase, listed
from shieldcast.sensing.layout import StepLayout, ThrustCentre
from shieldcast.sensing.steps import Steps

LONGEST_LAG = 12
SHIFT = 0.03
"""The thrust is shifted by this share of the jack circle's radius: about a notch of a control."""

WEAKEST = 0.1
"""A response under this many usual movements is too weak to read a lag from."""

JACKS, OTHERS = Phrase("the jack pressures"), Phrase("all else")

FORECASTS = 30
"""The paper explains this many forecasts."""


@dataclass(frozen=True)
class JackLag:
    """How soon the model expects a station to respond to the jacks.

    Attributes
    ----------
    channel : str
        The station's deviation, such as ``"head_vertical"``.
    steps : int or None
        The steps from a shift of the thrust to the movement. None if there is no clear response.
    response : list of float
        The next step's movement in mm, right or up positive, for a shift of the thrust right or
        up that was made 1, 2, ... steps before it.
    """

    channel: str
    steps: int | None
    response: list[float]


def step_responses(model: Forecaster, recent: Steps, layout: StepLayout, turn: int) -> Array:
    """Return (channels, lags), for a model whose next `LONGEST_LAG` steps are `recent`.

    The model is left as it was. `turn` picks the shift's diagonal, so that over several origins
    each plane's effect on the other averages out. Without jack pressures there are no lags.
    """
    centre = ThrustCentre(layout)
    if not centre.jacks:
        return np.empty((len(layout.channels), 0))
    direction = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)][turn % 4])
    rows = recent.rows.copy()
    force = (rows[:, centre.jacks] * centre.areas).mean(axis=1, keepdims=True)
    rows[:, centre.jacks] += 2 * SHIFT * force * (centre.levers @ direction) / centre.areas
    held, shifted = replace(recent, rows=rows), []
    with model.trial():
        for at in range(LONGEST_LAG):
            with model.trial():
                shifted.append(model.push(held[at:])[-1, :, 0])
            unshifted = model.push(recent[at : at + 1])[0, :, 0]
    sign = direction[[0 if name.endswith("horizontal") else 1 for name in layout.channels]]
    effect: Array = (sign * (np.array(shifted[::-1]) - unshifted)).T
    return effect


def jack_lags(responses: Array, scale: Array, layout: StepLayout) -> list[JackLag]:
    """Read each station's lag from (origins, channels, lags), given their usual movements."""
    results = []
    for at, name in enumerate(layout.channels):
        if name in DEVIATIONS and responses.size:
            response = np.nan_to_num(responses[:, at]).mean(axis=0)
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

    def as_move(value: float) -> str:
        by = say.with_unit(say.amount(abs(value), unit), unit)
        return say.move(by, kind, positive=bool(value > 0))

    def is_visible(value: float) -> bool:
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
    if not is_visible(change[at]):
        return Phrase("Over {span} the {part} should stay where it is.", **ahead)
    move = Phrase("Over {span} the {part} should move {by}", by=as_move(change[at]), **ahead)
    if channel in DEVIATIONS:
        end = say.offset(float(level[at] + change[at]), channel, unit)
        move = Phrase("{move}, to {end}", move=move, end=end)
    ranked = sorted(causes, key=lambda cause: -abs(causes[cause]))
    named = [
        cause
        for cause in dict.fromkeys([*ranked[:2], JACKS])
        if cause in causes and is_visible(causes[cause])
    ]
    causes[OTHERS] = change[at] - sum(causes[cause] for cause in named)
    named += [OTHERS] * (bool(named) and is_visible(causes[OTHERS]))
    if not named:
        return Phrase("{statement}.", statement=move)
    reasons = listed(
        Phrase("{by} due to {cause}", by=as_move(causes[cause]), cause=cause) for cause in named
    )
    return Phrase("{move}: {reasons}.", move=move, reasons=reasons)


def _cause(feature: Feature) -> str:
    if feature == BLEND:
        return Phrase("the blend with other forecasts")
    if feature.group == "own inputs":
        return label(feature.name)
    if feature.group != "attitude":
        return JACKS if feature.group == "jack pressure" else Phrase("the other controls")
    if feature.name.endswith("_movement"):
        return Phrase("recent movement")
    if feature.name in DEVIATIONS:
        return Phrase("its offset from the line")
    return Phrase("the way the shield is pointing")


@dataclass(frozen=True)
class Explanation:
    """Why an attitude model forecasts the change that it does at its horizon.

    Attributes
    ----------
    model : str
        The model's name.
    simulated : bool
        Whether the drive is simulated.
    step : str
        What a step is called, such as ``"ring"`` or ``"sample"``.
    forecasts : int
        The number of forecasts explained, which are spread over the scored part.
    sentence : str
        The last of them in words, with its main causes.
    importance : Importance
        Each input's share of them all.
    jack_lags : list of JackLag
        How soon each station responds to the jacks. It is empty without jack pressures.
    attribution : Attribution
        The SHAP values themselves.
    report : Path or None
        The page of figures. An explanation of frames has none.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": range(1, 51), "head_vertical": np.sin(np.arange(50) / 5)})
    >>> shieldcast.explain_attitude(log).sentence.startswith("Over 5 rings the head should")
    True
    """

    model: str
    simulated: bool
    step: str
    forecasts: int
    sentence: str
    importance: Importance
    jack_lags: list[JackLag]
    attribution: Attribution = field(repr=False)
    report: Path | None = None


def explain(problem: ForecastProblem) -> Explanation:
    problem.require_built_in("explained")
    name, layout = problem.model_name, problem.layout
    if name in RECIPES:
        require("deep", f"Explaining {name}")
    elif name != "online" and name in fitted.MODELS:
        raise InputError(
            f"{name} has no inputs to explain. Set --model to online, or to a network."
        )
    model, origins = fitted.build(problem), chosen_origins(problem)
    online = model.base if isinstance(model, SavedNetwork) else model
    parts, responses = [], list[Array]()
    for recent in replay_to(model, problem, origins):
        responses.append(step_responses(model, recent, layout, turn=len(responses)))
        if isinstance(online, OnlineLinear):
            parts.append(attribute_linear(online, recent))
    attributions = [Attribution.join(parts)] if parts else []
    if isinstance(model, SavedNetwork):
        attributions.append(_of_network(model, problem, origins))
    attribution = sum(attributions[1:], attributions[0])
    return Explanation(
        model=name,
        simulated=problem.tunnel.simulated,
        step=layout.step_name,
        forecasts=len(origins),
        sentence=sentence(attribution, problem.steps[origins[-1] :][:1], layout),
        importance=Importance.of(attribution, layout.channels),
        jack_lags=jack_lags(np.array(responses), problem.steps.scale[origins], layout),
        attribution=attribution,
    )


def chosen_origins(problem: ForecastProblem) -> Indices:
    """Return logged steps spread over the scored part. The last is its end."""
    origins = np.arange(max(problem.origins.start, LONGEST_LAG), problem.origins.stop)
    origins = origins[problem.steps.logged[origins]]
    if not len(origins):
        raise InputError(
            "It is too early in the drive to explain. "
            f"Choose a ring after the first {LONGEST_LAG} steps."
        )
    return origins[spread(len(origins), FORECASTS)]


def replay_to(model: Forecaster, problem: ForecastProblem, origins: Indices) -> Iterator[Steps]:
    """For each origin, give the model all but its last `LONGEST_LAG` steps, and yield those."""
    given = 0
    for origin in origins.tolist():
        for batch in batches(problem.steps[given : origin + 1 - LONGEST_LAG]):
            model.push(batch)
            given += len(batch)
            problem.progress("steps", given, int(origins[-1]))
        yield problem.steps[given : origin + 1]


def _of_network(model: SavedNetwork, problem: ForecastProblem, origins: Indices) -> Attribution:
    from shieldcast.attitude.networks.training import from_weights

    card, steps, layout = model.card, problem.steps, problem.layout
    return attribute_network(
        from_weights(model.weights, card, layout),
        np.eye(layout.horizon)[-1].tolist(),
        model.inputs.features,
        inputs_at(steps, layout, card.scaling, origins),
        causal_background(steps, layout, card.scaling, card.ends[0]),
        less_last=card.scaling is not None,
        progress=problem.progress,
    )
