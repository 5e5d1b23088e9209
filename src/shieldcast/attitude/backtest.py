"""Scores a replay's forecasts against the raw readings, beside persistence."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from shieldcast.attitude.replay import Replay
from shieldcast.channels import GLOSSARY, GROUPS
from shieldcast.drive.route import SECTIONS
from shieldcast.scoring.exits import WarningScore, score_warnings
from shieldcast.scoring.metrics import Score, score
from shieldcast.scoring.significance import Significance, block_bootstrap
from shieldcast.sensing.layout import RING
from shieldcast.streaming import Mask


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
