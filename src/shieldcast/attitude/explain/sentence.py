"""One forecast, in a sentence for the operator."""

from collections import defaultdict

import numpy as np

from shieldcast import wording as say
from shieldcast.attitude.explain.attribution import Attribution
from shieldcast.attitude.explain.linear import BLEND
from shieldcast.attitude.features import Feature
from shieldcast.attitude.layout import Layout
from shieldcast.attitude.prepare import Steps
from shieldcast.channels import DEVIATIONS, GLOSSARY, label

JACKS, OTHERS = "the jack pressures", "all else"
_WAYS = {
    "horizontal": ("left", "right"),
    "vertical": ("down", "up"),
    "pitch": ("nose down", "nose up"),
}


def sentence(attribution: Attribution, last: Steps, layout: Layout) -> str:
    """Describe the last origin: the station that should end furthest out, or the first angle."""
    change, level = attribution.explained[-1], last.level[0]
    reach = np.where(np.isin(layout.channels, DEVIATIONS), np.abs(level + change), -1.0)
    at = int(np.nan_to_num(reach, nan=-2.0).argmax())
    channel = layout.channels[at]
    unit, (part, _, kind) = GLOSSARY[channel].unit, channel.rpartition("_")

    def going(value: float) -> str:
        way = _WAYS.get(kind, ("anticlockwise", "clockwise"))[bool(value > 0)]
        return f"{say.with_unit(say.amount(abs(value), unit), unit)} {way}"

    def shows(value: float) -> bool:
        return float(say.amount(abs(value), unit)) > 0

    causes: dict[str, float] = defaultdict(
        float, {"the model's usual forecast": float(attribution.baseline[-1, at])}
    )
    for feature, values in attribution.values.items():
        causes[_cause(feature)] += float(values[-1, at].sum())
    ahead = f"Over {say.count(layout.horizon, layout.step_name)}"
    subject = f"the {part}" if channel in DEVIATIONS else f"the {label(channel)}"
    if age := int(last.age[0, at]):
        lost = f"{label(channel)} has had no sound reading for {say.count(age, layout.step_name)}"
        return f"The last forecast cannot be relied on: {lost}."
    if not shows(change[at]):
        return f"{ahead} {subject} should stay where it is."
    ending = (
        f", to {say.offset(float(level[at] + change[at]), channel, unit)}"
        if channel in DEVIATIONS
        else ""
    )
    ranked = sorted(causes, key=lambda cause: -abs(causes[cause]))
    named = [
        cause
        for cause in dict.fromkeys([*ranked[:2], JACKS])
        if cause in causes and shows(causes[cause])
    ]
    causes[OTHERS] = change[at] - sum(causes[cause] for cause in named)
    named += [OTHERS] * (bool(named) and shows(causes[OTHERS]))
    reasons = ", ".join(f"{going(causes[cause])} due to {cause}" for cause in named)
    return f"{ahead} {subject} should move {going(change[at])}{ending}{reasons and ': '}{reasons}."


def _cause(feature: Feature) -> str:
    if feature == BLEND:
        return "the blend with other forecasts"
    if feature.group != "attitude":
        return JACKS if feature.group == "jack pressure" else "the other controls"
    if feature.name.endswith("_movement"):
        return "recent movement"
    return (
        "its offset from the line"
        if feature.name in DEVIATIONS
        else "the way the shield is pointing"
    )
