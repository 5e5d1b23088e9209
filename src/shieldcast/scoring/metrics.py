"""Scores of forecasts and warnings, and whether a gain over a rival could be luck."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shieldcast.arrays import Array, Mask

RESAMPLES = 2000
FEWEST_BLOCKS = 4
LEVEL = 0.05
"""This is the significance level of the one-sided test."""


@dataclass(frozen=True)
class Errors:
    """The size of a forecast's errors.

    Attributes
    ----------
    mae, rmse : float
        The mean absolute and root mean square errors, in the unit of what was forecast.
    r2 : float
        The coefficient of determination, as a mean over the series.
    """

    mae: float
    rmse: float
    r2: float


@dataclass(frozen=True)
class Score:
    """A forecast's score against raw readings, beside the naive forecast's.

    A figure that cannot be worked out, such as skill on a constant channel, is NaN.

    Attributes
    ----------
    count : int
        The forecasts that had a reading to be scored against.
    mae, rmse : float
        The mean absolute and root mean square errors, in the unit of what was forecast.
    r2 : float
        The coefficient of determination, as a mean over the series.
    skill : float
        1 - MAE / the naive forecast's MAE. It is positive where the forecast is the better.
    coverage : float
        The share of readings that fell inside their interval.
    half_width : float
        The intervals' mean half-width, in the unit of what was forecast.
    naive : Errors
        The naive forecast's errors on the same readings.
    """

    count: int
    mae: float
    rmse: float
    r2: float
    skill: float
    coverage: float
    half_width: float
    naive: Errors


def score(actual: Array, forecast: Array, naive: Array, half_width: Array) -> Score:
    """Score arrays of (origins, series, steps ahead), wherever a forecast has a reading."""
    known = ~np.isnan(actual - forecast)
    actual = np.where(known, actual, np.nan)
    own, base = _errors(actual, forecast), _errors(actual, naive)
    return Score(
        count=int(known.sum()),
        mae=own.mae,
        rmse=own.rmse,
        r2=own.r2,
        skill=skill(own.mae, base.mae),
        coverage=_mean(np.heaviside(half_width - np.abs(actual - forecast), 1.0)),
        half_width=_mean(half_width[known]),
        naive=base,
    )


def skill(error: float, naive_error: float) -> float:
    return 1 - error / naive_error if naive_error > 1e-12 else math.nan


def _errors(actual: Array, forecast: Array) -> Errors:
    error = actual - forecast
    # Each series has its own R², or the gap between two series' means would count as explained.
    r2 = [
        skill(_mean(error[:, series] ** 2), _mean((values - _mean(values)) ** 2))
        for series, values in enumerate(actual.swapaxes(0, 1))
    ]
    return Errors(_mean(np.abs(error)), math.sqrt(_mean(error**2)), _mean(np.array(r2)))


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else math.nan


@dataclass(frozen=True)
class Significance:
    """Whether a gain over the naive forecast could be luck, by a circular block bootstrap.

    Attributes
    ----------
    skill_low, skill_high : float
        The bounds of a 90% confidence interval of the skill. NaN with too few forecasts.
    p_value : float
        How often a forecast no better than the naive one would do this well. It is one-sided.
    significant : bool
        Whether `p_value` is under 0.05.
    """

    skill_low: float
    skill_high: float
    p_value: float
    significant: bool


@dataclass(frozen=True)
class Trust:
    """How far a forecast has earned trust on this drive.

    Attributes
    ----------
    verdict : str
        ``"better"`` than the naive forecast beyond luck, ``"unproven"`` or ``"no better"``.
    sentence : str
        The verdict with its evidence, for the crew.
    """

    verdict: Literal["better", "unproven", "no better"]
    sentence: str


def block_bootstrap(loss: Array, naive_loss: Array, horizon: int) -> Significance:
    """Test two forecasts' absolute errors, each summed per origin, in order of origin.

    Neighbouring origins share their errors, so they are resampled in blocks, round a circle.
    With too few blocks to tell, the figures are NaN and the gain is not significant.
    """
    count = len(loss)
    length = max(2 * horizon, math.isqrt(count))
    blocks = count // length
    if blocks < FEWEST_BLOCKS or not naive_loss.any():
        return Significance(math.nan, math.nan, math.nan, significant=False)
    both = np.stack((loss, naive_loss))
    running = np.cumsum(np.pad(both, ((0, 0), (0, length)), mode="wrap"), axis=1)
    sums = running[:, length:] - running[:, :-length]
    starts = np.random.default_rng(0).integers(count, size=(RESAMPLES, blocks))
    own, naive = sums.take(starts, axis=1).sum(axis=-1)
    skills = 1 - own[naive > 0] / naive[naive > 0]
    low, high = np.quantile(skills, [LEVEL, 1 - LEVEL])
    p_value = (1 + int((skills <= 0).sum())) / (1 + len(skills))
    return Significance(float(low), float(high), p_value, significant=p_value < LEVEL)


@dataclass(frozen=True)
class WarningScore:
    """How well a rule warned of exits from tolerance.

    Attributes
    ----------
    exits : int
        The times that a series left tolerance, after a whole horizon inside it.
    hits : int
        The exits that had a warning within the horizon before them.
    false_alarms : int
        The unbroken runs of warning that no reading out of tolerance followed within the horizon.
    mean_lead : float
        The mean number of steps from a hit's first warning to its exit. At most the horizon.
    """

    exits: int
    hits: int
    false_alarms: int
    mean_lead: float


def score_warnings(warned: Mask, outside: Mask, horizon: int) -> WarningScore:
    """Score `warned`, (origins, series), against `outside`, which may run on past the origins."""
    exits, false_alarms = 0, 0
    leads: list[int] = []
    for warning, out in zip(warned.T, outside.T, strict=True):
        exceeded = np.flatnonzero(out)
        fresh = exceeded[np.diff(exceeded, prepend=-horizon - 1) > horizon]
        for step in fresh[(fresh > 0) & (fresh < len(warning) + horizon)]:
            exits += 1
            first = max(step - horizon, 0)
            if (before := warning[first:step]).any():
                leads.append(int(step - first - before.argmax()))
        edges = np.flatnonzero(np.diff(warning, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            settled = stop + horizon <= len(out)
            false_alarms += bool(settled and not out[start : stop + horizon].any())
    return WarningScore(
        exits, len(leads), false_alarms, sum(leads) / len(leads) if leads else math.nan
    )
