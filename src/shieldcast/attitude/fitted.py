"""Builds the model that a problem names, and saves what it has learned.

The next forecast then costs only the new rows. A saved state is used only while the rows that it
covers, the settings and the release are unchanged.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from shieldcast.arrays import Array
from shieldcast.attitude.features import ThrustPlan
from shieldcast.attitude.forecasters import (
    Chronos,
    Forecaster,
    LinearTrend,
    Persistence,
    own_forecaster,
)
from shieldcast.attitude.networks import fitting, serving
from shieldcast.attitude.networks.serving import RECIPES, SavedNetwork, Training
from shieldcast.attitude.online import LinearModels, OnlineLinear
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.attitude.tracker import Predictions, Tracker
from shieldcast.errors import DriveError, InputError
from shieldcast.files import fingerprint, write_all
from shieldcast.sensing.judge import Judgement
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.sensing.steps import Steps

LATEST, BACKTEST = "attitude-{}.safetensors", "attitude-{}-scored.safetensors"

Rows = Judgement | Steps


class ModelEntry(NamedTuple):
    about: str
    build: Callable[[ForecastProblem], Forecaster]


def _default(problem: ForecastProblem) -> OnlineLinear:
    layout, axis, prior, known = problem.layout, problem.axis, problem.prior, problem.plan

    def plan() -> ThrustPlan | None:
        """A plan counts the steps that it has given, so each set of models needs its own."""
        return None if known is None else ThrustPlan(layout, problem.steps.rows, known)

    with_prior = LinearModels.from_prior(layout, axis, prior, plan()) if prior["attitude"] else None
    # A network cannot follow a plan.
    network = fitting.ensemble_member(problem) if known is None else None
    return OnlineLinear(layout, axis, plan(), network=network, with_prior=with_prior)


MODELS = {
    "online": ModelEntry("The default: robust linear models that keep learning.", _default),
    "persistence": ModelEntry("The last sound reading.", lambda each: Persistence(each.layout)),
    "drift": ModelEntry("It, plus the recent rate.", lambda each: LinearTrend(each.layout)),
    **{name: ModelEntry(recipe.about, fitting.forecaster) for name, recipe in RECIPES.items()},
    "chronos-2": ModelEntry("A pretrained general forecaster, used as it comes.", Chronos),
}


def build(problem: ForecastProblem) -> Forecaster:
    name, own = problem.model_name, problem.own_model
    if own is None and name not in MODELS:
        raise InputError(
            f'There is no model named "{name}". Set --model, or forecast.model in drive.toml, '
            f"to one of: {', '.join(MODELS)}."
        )
    if problem.plan is not None and (own is not None or name != "online"):
        raise InputError(f'Only the "online" model can follow a plan, and not "{name}".')
    return MODELS[name].build(problem) if own is None else own_forecaster(own, problem.layout)


@dataclass(frozen=True)
class Fitted:
    """What an attitude model was fitted on, and where it is kept.

    Attributes
    ----------
    model : str
        The model's name.
    simulated : bool
        Whether the drive is simulated.
    steps : int
        The steps of the log that the model has been given.
    channels : tuple of str
        The channels that it forecasts.
    file : Path or None
        The saved model. A fit of frames has none.
    training : Training or None
        How a network's training went. Other models have none.

    Examples
    --------
    >>> shieldcast.fit_attitude("east", model="drift").file.name
    'attitude-drift.safetensors'
    """

    model: str
    simulated: bool
    steps: int
    channels: tuple[str, ...]
    file: Path | None
    training: Training | None


def fit(problem: ForecastProblem) -> Fitted:
    """Learn from the whole log afresh, and save the result if there is a folder for it."""
    problem.require_built_in("saved")
    tracker = follow(replace(problem, afresh=True))
    model, file = tracker.predictor.model, _file(problem)
    if backtest := _file(problem, BACKTEST):
        backtest.unlink(missing_ok=True)
    if file and isinstance(model, SavedNetwork):
        file = serving.path(file.parent, model.card.model)
    return Fitted(
        model=problem.model_name,
        simulated=problem.tunnel.simulated,
        steps=int(tracker.seen[0]),
        channels=problem.layout.channels,
        file=file,
        training=model.card.training if isinstance(model, SavedNetwork) else None,
    )


def follow(problem: ForecastProblem) -> Tracker:
    """Return a tracker that has seen the whole log, starting from a saved one if that holds."""
    tracker, rows = Tracker(problem, build(problem)), problem.tunnel.judged.steps
    path, done = _file(problem), 0
    if path and path.exists() and not problem.afresh:
        with _opened(path) as file:
            if done := _rows_covered(file, tracker, rows):
                _restore(file, tracker)
    if done < len(rows):
        tracker.learn(rows[done:], problem.progress)
    problem.require_enough(int(tracker.seen[1]))
    if path and done < len(rows):
        _save(path, tracker, rows)
    return tracker


def keep(
    tunnel: JudgedTunnel, folder: Path, tracker: Tracker, steps: Steps, made: Predictions
) -> None:
    """Save a tracker that has seen exactly the drive's log, and its backtest's forecasts."""
    _save(folder / LATEST.format(tracker.model_name), tracker, tunnel.judged.steps)
    _save(folder / BACKTEST.format(tracker.model_name), tracker, steps, made=np.array(made))


def restore_backtest(problem: ForecastProblem, tracker: Tracker) -> tuple[int, list[Array]]:
    """Restore a tracker as `keep` left it, if its forecasts reach back to the first origin.

    Return the steps that it has seen, and those forecasts.
    """
    if not ((path := _file(problem, BACKTEST)) and path.exists()):
        return 0, []
    with _opened(path) as file:
        count, first = _rows_covered(file, tracker, problem.steps), problem.origins.start
        earliest = count - file.get_slice("made").get_shape()[1]
        if not count or first < earliest:
            return 0, []
        _restore(file, tracker)
        return count, [file.get_tensor("made")[:, first - earliest :]]


def _file(problem: ForecastProblem, pattern: str = LATEST) -> Path | None:
    """Return where a state is saved. A researcher's own model never is."""
    if problem.models is None or problem.own_model is not None:
        return None
    return problem.models / pattern.format(problem.model_name)


def _save(path: Path, tracker: Tracker, rows: Rows, **more: Array) -> None:
    state = {name: np.ascontiguousarray(array) for name, array in (tracker.state() | more).items()}
    write_all({path: save(state, {"learned_from": f"{len(rows)} {_key(tracker, rows)}"})})


def _restore(file: Any, tracker: Tracker) -> None:
    tracker.restore({name: file.get_tensor(name) for name in tracker.state()})


def _rows_covered(file: Any, tracker: Tracker, rows: Rows) -> int:
    """Return the rows that a saved state covers: none if they or the settings have changed."""
    count, key = file.metadata()["learned_from"].split()
    return int(count) if key == _key(tracker, rows[: int(count)]) else 0


def _key(tracker: Tracker, rows: Rows) -> str:
    settings, model = tracker.settings, tracker.predictor.model
    shapes = [(name, array.shape) for name, array in tracker.state().items()]
    made_by = (shapes, tracker.layout, settings.forecast, settings.tolerance, model.identity)
    return fingerprint(made_by, rows.rows, rows.fault)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise DriveError(
            f"{path} is damaged. Make it again with `shieldcast attitude fit`."
        ) from None
