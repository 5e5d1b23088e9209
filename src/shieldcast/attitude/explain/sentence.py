"""One forecast, in a sentence for the operator."""

from collections import defaultdict

import numpy as np

from shieldcast import wording as say
from shieldcast.attitude.explain.attribution import Attribution
from shieldcast.attitude.explain.linear import BLEND
from shieldcast.attitude.features import Feature
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.steps import Steps
from shieldcast.channels import DEVIATIONS, GLOSSARY, label
from shieldcast.phrases import Phrase, listed

JACKS, OTHERS = Phrase("the jack pressures"), Phrase("all else")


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
