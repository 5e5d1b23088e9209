"""Scores a replay's forecasts against the raw readings, beside persistence."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Mask
from shieldcast.attitude import fitted
from shieldcast.attitude.problem import ForecastProblem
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
from shieldcast.sensing.layout import RING, TIME
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.tunnel.alignment import SECTIONS
from shieldcast.tunnel.records import labelled


@dataclass(frozen=True)
class Replay:
    tracker: Tracker
    """As it stood after the last origin."""
    steps: Steps
    """The whole log's."""
    covered: slice
    """The steps in the rings asked for, or all of them."""
    origins: slice
    made: Predictions
    """From each origin. NaN from a ring that the log lacks."""
    axis: Axis | None
    conditional: bool
    """Whether the model was told the jack pressures ahead."""

    @cached_property
    def actual(self) -> Array:
        """The raw readings that `made` was made for. NaN where there is none."""
        origins = np.arange(self.origins.start, self.origins.stop)
        return self.steps.ahead(origins, self.tracker.layout.horizon)

    def times(self, rows: Array) -> pl.Series:
        """Return the `time` of some of the steps' rows, as the log has it."""
        zone = self.tracker.layout.time_zone
        times = (
            pl.Series("time", np.rint(rows[:, TIME] * 1e6), nan_to_null=True)
            .cast(pl.Int64)
            .cast(pl.Datetime("us"))
        )
        return times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else times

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
        rows = self.steps.rows[self.origins]
        frame = pl.DataFrame(
            [
                self.times(rows).gather(origin),
                pl.Series("ring", rows[origin, RING], nan_to_null=True).cast(pl.Int64),
                pl.Series("step", step + 1),
                pl.Series("channel", layout.channels).gather(channel),
                *(
                    pl.Series(name, array[origin, channel, step], nan_to_null=True)
                    for name, array in values.items()
                ),
            ]
        )
        return labelled(frame, self.tracker.simulated)


def replay(brief: ForecastProblem) -> Replay:
    rings, plan, progress = brief.rings or (None, None), brief.plan, brief.progress
    tracker = fitted.new_tracker(brief)
    steps, origins = brief.steps, brief.origins
    resumable = rings[1] is None and plan is None
    done, parts = fitted.restore_backtest(brief, tracker) if resumable else (0, [])
    tracker.preparation = brief.preparation
    if done < origins.stop:
        parts.append(
            np.array(
                tracker.predict(steps[done : origins.stop], max(origins.start - done, 0), progress)
            )
        )
    made = Predictions(*np.concatenate(parts, axis=1))
    made.forecast[~steps.logged[origins]] = np.nan
    covered = slice(0 if rings[0] is None else origins.start, origins.stop)
    return Replay(tracker, steps, covered, origins, made, brief.axis, plan is not None)


@dataclass(frozen=True)
class Scores:
    """Of one channel, or of a group of channels in the same unit."""

    unit: str
    overall: Score
    by_step: list[Score]
    significance: Significance


@dataclass(frozen=True)
class Warnings:
    """The forecast's warnings, beside the site habit of warning near the limit."""

    forecast: WarningScore
    near_limit: WarningScore


@dataclass(frozen=True)
class Backtest:
    model: str
    simulated: bool
    conditional: bool
    """Whether it was told the recorded pressures ahead, which hold the operator's reactions."""
    step: str
    horizon: int
    interval: float
    origins: int
    rings: tuple[int, int] | None
    """The first and last origins' rings."""
    groups: dict[str, Scores]
    channels: dict[str, Scores]
    sections: dict[str, Scores]
    """Of the deviations, by the part of the alignment that the face was in."""
    warnings: Warnings | None
    """None where no channel has a tolerance."""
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
            model=settings.forecast.model,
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
        """Return the scores, one row for each channel and step ahead."""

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
    actual, forecast, width = (
        replay.actual[:, at],
        replay.made.forecast[:, at],
        replay.made.half_width[:, at],
    )
    naive = np.where(np.isnan(forecast), np.nan, replay.steps.level[replay.origins, at, None])
    actual, forecast, naive, width = (part[chosen] for part in (actual, forecast, naive, width))
    losses = [np.nansum(np.abs(actual - guess), axis=(1, 2)) for guess in (forecast, naive)]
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
