"""The walk-forward test: a replay of the log, scored on its raw readings beside persistence."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Mask
from shieldcast.attitude import fitted
from shieldcast.attitude.problem import ForecastProblem, time_and_ring
from shieldcast.attitude.tracker import Predictions, Tracker
from shieldcast.channels import GLOSSARY, GROUPS
from shieldcast.scoring.metrics import (
    Score,
    Significance,
    WarningScore,
    block_bootstrap,
    score,
    score_warnings,
)
from shieldcast.sensing.layout import RING
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.tunnel.alignment import SECTIONS
from shieldcast.tunnel.records import labelled


@dataclass(frozen=True)
class Replay:
    """A log as a tracker went through it, with the forecasts from each origin."""

    tracker: Tracker
    """It stands as it did after the last origin."""
    steps: Steps
    """These are the whole log's."""
    covered: slice
    """These steps are in the rings asked for. With none asked for, all are."""
    origins: slice
    made: Predictions
    """The forecasts are NaN from a ring that the log lacks."""
    axis: Axis | None
    conditional: bool
    """If true, the jack pressures after each origin were known inputs."""

    @cached_property
    def actual(self) -> Array:
        """These are the raw readings that were forecast, with NaN where there is none."""
        origins = np.arange(self.origins.start, self.origins.stop)
        return self.steps.ahead(origins, self.tracker.layout.horizon)

    def predictions(self) -> pl.DataFrame:
        """Return one row for each origin, step and channel."""
        layout, made = self.tracker.layout, self.made
        # A forecast's interval and actual stay on its own turn, so plain sums hold across north.
        turns = layout.whole_turns(made.forecast)
        origin, step, channel = np.nonzero(~np.isnan(made.forecast.swapaxes(1, 2)))
        limited = np.isfinite(self.tracker.predictor.limits[0])
        values = {
            "forecast": made.forecast - turns,
            "lower": made.forecast - turns - made.half_width,
            "upper": made.forecast - turns + made.half_width,
            "actual": self.actual - turns,
            "persistence": self.steps.level[self.origins, :, None] - turns,
            "chance": np.where(limited, made.chance, np.nan),
        }
        frame = pl.DataFrame(
            [
                *time_and_ring(self.steps[self.origins], layout)[origin],
                pl.Series("step", step + 1),
                pl.Series("channel", layout.channels).gather(channel),
                *(
                    pl.Series(name, array[origin, channel, step], nan_to_null=True)
                    for name, array in values.items()
                ),
            ]
        )
        return labelled(frame, self.tracker.simulated)


def replay(problem: ForecastProblem) -> Replay:
    """Forecast from each origin in turn, carrying on from a saved backtest where one holds."""
    rings, plan = problem.rings or (None, None), problem.plan
    tracker = Tracker(problem, fitted.build(problem))
    steps, origins = problem.steps, problem.origins
    resumable = rings[1] is None and plan is None
    done, parts = fitted.restore_backtest(problem, tracker) if resumable else (0, [])
    tracker.preparation = problem.preparation
    if done < origins.stop:
        new, keep_from = steps[done : origins.stop], max(origins.start - done, 0)
        parts.append(np.array(tracker.predict(new, keep_from, problem.progress)))
    made = Predictions(*np.concatenate(parts, axis=1))
    made.forecast[~steps.logged[origins]] = np.nan
    covered = slice(0 if rings[0] is None else origins.start, origins.stop)
    return Replay(tracker, steps, covered, origins, made, problem.axis, plan is not None)


@dataclass(frozen=True)
class Scores:
    """The scores of one channel, or of a group of channels in the same unit.

    Attributes
    ----------
    unit : str
        The unit of the errors: ``"mm"`` or ``"deg"``.
    overall : Score
        The score over all the steps ahead.
    by_step : list of Score
        The score at each step ahead, from the first.
    significance : Significance
        Whether the gain over persistence could be luck.
    """

    unit: str
    overall: Score
    by_step: list[Score]
    significance: Significance


@dataclass(frozen=True)
class Warnings:
    """How well exits from tolerance were warned of.

    Attributes
    ----------
    forecast : WarningScore
        The score of warning when the forecast's chance of an exit is high.
    near_limit : WarningScore
        The score of the site's habit of warning near the limit.
    """

    forecast: WarningScore
    near_limit: WarningScore


@dataclass(frozen=True)
class Backtest:
    """The scores of an attitude model in a walk-forward test, beside those of persistence.

    Attributes
    ----------
    model : str
        The model's name, or the class's name for a model of your own.
    simulated : bool
        Whether the drive is simulated.
    conditional : bool
        Whether the recorded jack pressures ahead, which hold the operator's reactions, were inputs.
    step : str
        What a step is called, such as ``"ring"`` or ``"sample"``.
    horizon : int
        The steps ahead that were forecast.
    interval : float
        The share of readings that the intervals were meant to hold.
    origins : int
        The number of steps from which forecasts were scored.
    rings : (int, int) or None
        The rings of the first and last origins.
    groups : dict of str to Scores
        The scores of ``"position"``, ``"roll"``, ``"pitch"`` and ``"azimuth"``.
    channels : dict of str to Scores
        Each channel's scores.
    sections : dict of str to Scores
        The deviations' scores, by the part of the alignment that the face was in.
    warnings : Warnings or None
        How well exits from tolerance were warned of. None if no channel has a tolerance.
    replay : Replay
        The arrays behind the scores.

    Examples
    --------
    >>> position = shieldcast.backtest_attitude("east").groups["position"]
    >>> position.unit, position.overall.mae < position.overall.naive.mae
    ('mm', True)
    """

    model: str
    simulated: bool
    conditional: bool
    step: str
    horizon: int
    interval: float
    origins: int
    rings: tuple[int, int] | None
    groups: dict[str, Scores]
    channels: dict[str, Scores]
    sections: dict[str, Scores]
    warnings: Warnings | None
    replay: Replay = field(repr=False)

    @classmethod
    def of(cls, replay: Replay) -> Self:
        layout, settings = replay.tracker.layout, replay.tracker.settings
        members = {
            group: [name for name in layout.channels if name in names]
            for group, names in GROUPS.items()
        }
        rings = replay.steps.rows[replay.origins, RING]
        rings = rings[~np.isnan(rings)]
        return cls(
            model=replay.tracker.model_name,
            simulated=replay.tracker.simulated,
            conditional=replay.conditional,
            step=layout.step_name,
            horizon=layout.horizon,
            interval=settings.forecast.interval,
            origins=int(replay.steps.logged[replay.origins].sum()),
            rings=(int(rings[0]), int(rings[-1])) if len(rings) else None,
            groups={group: _scores(replay, names) for group, names in members.items() if names},
            channels={name: _scores(replay, [name]) for name in layout.channels},
            sections=_sections(replay, members["position"]),
            warnings=_warnings(replay),
            replay=replay,
        )

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """Every forecast beside its reading, one row for each origin, step and channel."""
        return self.replay.predictions()

    def frame(self) -> pl.DataFrame:
        """Return the scores as a table.

        Returns
        -------
        polars.DataFrame
            One row for each channel and step ahead, with the fields of `Score`. Persistence's
            errors begin with ``naive_``.

        Examples
        --------
        >>> shieldcast.backtest_attitude("east").frame().columns[:5]
        ['channel', 'step', 'count', 'mae', 'rmse']
        """

        def flat(score: Score) -> dict[str, Any]:
            figures = asdict(score)
            naive = figures.pop("naive")
            return figures | {f"naive_{name}": value for name, value in naive.items()}

        return pl.DataFrame(
            {"channel": name, "step": step, **flat(score)}
            for name, scores in self.channels.items()
            for step, score in enumerate(scores.by_step, start=1)
        ).fill_nan(None)


def _sections(replay: Replay, names: Sequence[str]) -> dict[str, Scores]:
    if not (names and (axis := replay.axis)):
        return {}
    section = axis.route.section(axis.face(replay.steps.rows[replay.origins]))
    section[~replay.steps.logged[replay.origins]] = ""
    return {name: _scores(replay, names, section == name) for name in SECTIONS if name in section}


def _scores(replay: Replay, names: Sequence[str], chosen: Mask | slice = slice(None)) -> Scores:
    layout = replay.tracker.layout
    at = [layout.channels.index(name) for name in names]
    made = replay.made
    actual, forecast, width = replay.actual[:, at], made.forecast[:, at], made.half_width[:, at]
    naive = np.where(np.isnan(forecast), np.nan, replay.steps.level[replay.origins, at, None])
    actual, forecast, naive, width = (part[chosen] for part in (actual, forecast, naive, width))
    losses = [np.nansum(np.abs(actual - each), axis=(1, 2)) for each in (forecast, naive)]
    return Scores(
        unit=GLOSSARY[names[0]].unit,
        overall=score(actual, forecast, naive, width),
        by_step=[
            score(*(part[..., step : step + 1] for part in (actual, forecast, naive, width)))
            for step in range(layout.horizon)
        ],
        significance=block_bootstrap(losses[0], losses[1], layout.horizon),
    )


def _warnings(replay: Replay) -> Warnings | None:
    layout, tolerance = replay.tracker.layout, replay.tracker.settings.tolerance
    low, high = replay.tracker.predictor.limits[..., 0]
    if np.isinf(high).all():
        return None
    level = replay.steps.level[replay.origins.start : replay.origins.stop + layout.horizon]
    level = level - layout.whole_turns(level)
    share = np.maximum(level / low, level / high)
    warned = replay.made.chance.max(axis=-1) >= tolerance.warning_chance
    near = share[: len(warned)] > tolerance.caution
    return Warnings(
        *(score_warnings(raised, share > 1, layout.horizon) for raised in (warned, near))
    )
