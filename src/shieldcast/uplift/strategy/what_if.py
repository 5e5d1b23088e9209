"""The uplift under grout settings that an engineer types in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from shieldcast.errors import InputError
from shieldcast.phrases import Phrase
from shieldcast.uplift.doubts import SurveyDoubts
from shieldcast.uplift.outlook import UpliftOutlook
from shieldcast.uplift.strategy.advice import Setting
from shieldcast.uplift.strategy.grouting import GroutPlan
from shieldcast.uplift.strategy.search import Search
from shieldcast.uplift.walk import WalkForward


@dataclass(frozen=True)
class WhatIf:
    simulated: bool
    settings: list[Setting]
    change: float
    """mm more uplift than with the grouting as it is."""
    margin: float
    """How far `change` may be out."""
    cautions: list[str]
    outlook: UpliftOutlook
    """Under the settings."""

    @classmethod
    def of(cls, walk: WalkForward, typed: Mapping[str, float]) -> Self:
        grouting = GroutPlan(walk.fused, walk.last, walk.settings.grout)
        _check(typed, grouting)
        both = {name: np.array([grouting.present[name], value]) for name, value in typed.items()}
        plans = grouting.plans(both)
        gain, margin = Search(walk.now, grouting).gains(plans)
        plan = {name: values[1:] for name, values in plans.items()}
        cautions = SurveyDoubts.of(walk).said
        cautions += [
            Phrase("It breaks {limit}.", limit=limit)
            for limit, by in grouting.breaches(plan)
            if by[0] > 0
        ]
        cautions += [
            Phrase("It lies outside {seen}, so the forecast is a guess.", seen=seen)
            for seen, outside in grouting.novelties(plan)
            if outside[0]
        ]
        return cls(
            simulated=walk.drive.simulated,
            settings=Setting.all(grouting, plan),
            change=-float(gain[1]),
            margin=float(margin[1]),
            cautions=cautions,
            outlook=UpliftOutlook.of(walk, plan),
        )


def _check(typed: Mapping[str, float], grouting: GroutPlan) -> None:
    choices = ", ".join(grouting.present)
    if not choices:
        raise InputError("The log has no grout channels, so there are no settings to try.")
    if not typed:
        raise InputError(f"Give at least one setting, as NAME=VALUE. The names are: {choices}.")
    for name, value in typed.items():
        if name not in grouting.present:
            raise InputError(f'"{name}" is not a grout channel of this drive. Use: {choices}.')
        if not (isinstance(value, int | float) and math.isfinite(value) and value >= 0):
            raise InputError(f"{name} must be a number that is not negative, not {value!r}.")
    if "grout_volume" in typed and typed.keys() & set(grouting.ports.volumes):
        raise InputError("The total follows from the ports' volumes. Give one or the other.")
