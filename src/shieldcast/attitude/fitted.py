"""The forecasters, by name."""

import copy
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from shieldcast.arrays import Array
from shieldcast.attitude.features import ThrustPlan
from shieldcast.attitude.forecasters import Chronos, Forecaster, LinearTrend, Persistence
from shieldcast.attitude.networks import fitting, serving
from shieldcast.attitude.networks.serving import RECIPES, SavedNetwork, Training
from shieldcast.attitude.online import OnlineLinear, OnlineWithPrior
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.attitude.tracker import Predictions, Tracker
from shieldcast.errors import DriveError, InputError
from shieldcast.files import write_all
from shieldcast.sensing.judge import Judgement
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.sensing.steps import Steps
from shieldcast.settings.schema import DriveSettings

SCORED = "-scored"

Learned = Judgement | Steps


class ModelEntry(NamedTuple):
    about: str
    build: Callable[[ForecastProblem], Forecaster]


def _default(brief: ForecastProblem) -> OnlineLinear:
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
    ally = (
        fitting.ensemble_member(brief) if brief.plan is None else None
    )  # A network cannot follow a plan.
    return OnlineLinear(brief.layout, ally, brief.axis, plan(), useful)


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


def new_tracker(brief: ForecastProblem) -> Tracker:
    """Return a tracker whose judge has seen the log, and whose model has seen none of it."""
    tunnel, model = brief.tunnel, build(brief)
    judge = copy.deepcopy(tunnel.judged.judge)
    return Tracker(brief.layout, brief.settings, model, judge, simulated=tunnel.simulated)


@dataclass(frozen=True)
class Fitted:
    model: str
    simulated: bool
    steps: int
    channels: tuple[str, ...]
    file: Path
    training: Training | None
    """For a network."""


def follow(brief: ForecastProblem) -> Tracker:
    """Return a tracker that has seen the whole log, starting from a saved one if that holds."""
    tracker = new_tracker(brief)
    judged = brief.tunnel.judged.steps
    done = 0
    if brief.models and not brief.afresh:
        done = _restore(tracker, judged, _file(brief.models, brief.settings))
    if done < len(judged):
        tracker.learn(judged[done:], brief.progress)
    brief.require_enough(int(tracker.seen[1]))
    if brief.models and done < len(judged):
        _save(_file(brief.models, brief.settings), tracker, judged)
    return tracker


def fit(brief: ForecastProblem) -> Fitted:
    tracker = follow(replace(brief, afresh=True))
    _file(brief.models or Path(), brief.settings, SCORED).unlink(missing_ok=True)
    model, file = tracker.predictor.model, _file(brief.models or Path(), brief.settings)
    if isinstance(model, SavedNetwork):
        file = serving.path(file.parent, model.card.model)
    return Fitted(
        model=brief.settings.forecast.model,
        simulated=brief.tunnel.simulated,
        steps=int(tracker.seen[0]),
        channels=brief.layout.channels,
        file=file,
        training=model.card.training if isinstance(model, SavedNetwork) else None,
    )


def keep(
    tunnel: JudgedTunnel, folder: Path, tracker: Tracker, steps: Steps, made: Predictions
) -> None:
    """Save a tracker that has seen exactly the drive's log, and its last forecasts."""
    _save(_file(folder, tracker.settings), tracker, tunnel.judged.steps)
    _save(_file(folder, tracker.settings, SCORED), tracker, steps, made=np.array(made))


def restore_backtest(brief: ForecastProblem, tracker: Tracker) -> tuple[int, list[Array]]:
    """Restore a tracker as `keep` left it, if its forecasts reach back to the first origin.

    Return the steps that it has seen, and those forecasts.
    """
    if not (brief.models and (path := _file(brief.models, brief.settings, SCORED)).exists()):
        return 0, []
    with _opened(path) as file:
        count, first = _covered(file, tracker, brief.steps), brief.origins.start
        earliest = count - file.get_slice("made").get_shape()[1]
        if not count or first < earliest:
            return 0, []
        tracker.restore({name: file.get_tensor(name) for name in tracker.state()})
        return count, [file.get_tensor("made")[:, first - earliest :]]


def _save(path: Path, tracker: Tracker, rows: Learned, **more: Array) -> None:
    state = {name: np.ascontiguousarray(array) for name, array in (tracker.state() | more).items()}
    content = save(state, {"learned_from": f"{len(rows)} {_fingerprint(tracker, rows)}"})
    write_all({path: content})


def _file(folder: Path, settings: DriveSettings, part: str = "") -> Path:
    return folder / f"attitude-{settings.forecast.model}{part}.safetensors"


def _restore(tracker: Tracker, rows: Learned, path: Path) -> int:
    """Return how many of `rows` the restored tracker has seen."""
    if not path.exists():
        return 0
    with _opened(path) as file:
        count = _covered(file, tracker, rows)
        if count:
            tracker.restore({name: file.get_tensor(name) for name in tracker.state()})
    return count


def _covered(file: Any, tracker: Tracker, rows: Learned) -> int:
    """Return the rows that a saved state covers: none if they or the settings have changed."""
    count, fingerprint = file.metadata()["learned_from"].split()
    return int(count) if fingerprint == _fingerprint(tracker, rows[: int(count)]) else 0


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise DriveError(
            f"{path} is damaged. Make it again with `shieldcast attitude fit`."
        ) from None


def _fingerprint(tracker: Tracker, rows: Learned) -> str:
    settings = tracker.settings
    shapes = [(name, array.shape) for name, array in tracker.state().items()]
    made_by = (version("shieldcast"), shapes, tracker.layout, settings.forecast, settings.tolerance)
    digest = hashlib.sha256(repr((made_by, tracker.predictor.model.identity)).encode())
    digest.update(rows.rows.data)
    digest.update(np.ascontiguousarray(rows.fault).data)
    return digest.hexdigest()
