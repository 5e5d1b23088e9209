"""Errors of a forecast, beside those of the naive one."""

import math
from dataclasses import dataclass

import numpy as np

from shieldcast.streaming import Array


@dataclass(frozen=True)
class Errors:
    mae: float
    rmse: float
    r2: float


@dataclass(frozen=True)
class Score:
    """A figure that cannot be worked out, such as skill on a constant channel, is NaN."""

    count: int
    mae: float
    rmse: float
    r2: float
    skill: float
    """1 - MAE / naive MAE."""
    coverage: float
    """The share of readings that fell inside their interval."""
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
