"""The forecasters, by name."""

from collections.abc import Callable
from typing import NamedTuple

from shieldcast.attitude.inputs import ThrustPlan
from shieldcast.attitude.models.baselines import Forecaster, LinearTrend, Persistence
from shieldcast.attitude.models.chronos import Chronos
from shieldcast.attitude.models.online import Online, OnlineWithPrior
from shieldcast.attitude.networks import fitting
from shieldcast.attitude.networks.dataset import RECIPES
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.errors import InputError


class ModelEntry(NamedTuple):
    about: str
    build: Callable[[ForecastProblem], Forecaster]


def _default(brief: ForecastProblem) -> Online:
    def plan() -> ThrustPlan | None:
        """A plan counts the steps that it has given, so each set of learners needs its own."""
        return (
            None if brief.plan is None else ThrustPlan(brief.layout, brief.steps.rows, brief.plan)
        )

    prior = brief.prior
    informed = (
        OnlineWithPrior(brief.layout, brief.axis, prior, plan()) if prior["attitude"] else None
    )
    useful = informed if informed and informed.knows_any else None
    ally = fitting.ally(brief) if brief.plan is None else None  # A network cannot follow a plan.
    return Online(brief.layout, ally, brief.axis, plan(), useful)


MODELS = {
    "online": ModelEntry(
        "The default: robust linear models that keep learning.",
        _default,
    ),
    "persistence": ModelEntry("The last sound reading.", lambda brief: Persistence(brief.layout)),
    "drift": ModelEntry("It, plus the recent rate.", lambda brief: LinearTrend(brief.layout)),
    **{name: ModelEntry(recipe.about, fitting.forecaster) for name, recipe in RECIPES.items()},
    "chronos-2": ModelEntry("A pretrained general forecaster, used as it comes.", Chronos),
}


def build(brief: ForecastProblem) -> Forecaster:
    name = brief.settings.forecast.model
    if name not in MODELS:
        raise InputError(
            f'There is no model named "{name}". Set --model, or forecast.model in drive.toml, '
            f"to one of: {', '.join(MODELS)}."
        )
    if brief.plan is not None and name != "online":
        raise InputError(f'Only the "online" model can follow a plan, and not "{name}".')
    return MODELS[name].build(brief)
