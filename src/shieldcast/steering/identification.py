"""Closed-loop identification of a linear model with a drifting, autoregressive disturbance (ARARX).

An operator pushes harder because the shield has strayed, so pressure and turn share a cause: the
ground. Ordinary least squares puts that down to the pressure, and can get even the sign wrong. Here
the disturbance has a model of its own, a slow mean plus an autoregression, and both sides are
prewhitened with it. The operator cannot have reacted to the innovations that are left, so they do
not bias the gain. The fit is generalised least squares, by Cochrane and Orcutt's iteration, with
Huber's loss and a Gaussian prior, which other drives can supply.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shieldcast.arrays import Array
from shieldcast.priors import PriorPart

LAGS, NEAR_LAGS = 6, 2
HUBER = 1.345
MOST_ITERATIONS = 40
AUTOREGRESSION_PRIOR = np.array([np.zeros(LAGS), 0.5 / np.arange(1, LAGS + 1)])

LEAST_LOG_GAIN_STD = 0.5
"""Machines differ by at least this standard deviation, in the logarithm of their gain."""
STD_BY_LAG = np.array([0.8, 0.5, 0.3])
"""Each lag's coefficient has this share of the gain's standard deviation."""


@dataclass(frozen=True)
class ArxModel:
    """A regression on exogenous inputs, which was fitted to `rows`."""

    coefficients: Array
    covariance: Array
    rows: int

    @classmethod
    def fit(
        cls, inputs: Array, output: Array, prior: Array, time_constant: float, memory: float
    ) -> Self:
        """Fit from a `prior` of (2, inputs): each coefficient's mean and standard deviation.

        The slow mean forgets over `time_constant` rows. The coefficients drift, so a row's weight
        falls over `memory` rows.
        """
        weights = np.exp(np.arange(1 - len(output), 1) / memory)
        table = np.column_stack((inputs, output))
        table[~np.isfinite(table).all(axis=1)] = np.nan
        table -= np.vstack((table[:1], slow_mean(table, time_constant)[:-1]))
        earlier = _lagged(np.vstack((0 * table[:1], table[:-1]))).copy()
        # The far lags matter little, so a gap there costs no more rows.
        earlier[..., NEAR_LAGS:] = np.nan_to_num(earlier[..., NEAR_LAGS:])
        autoregression, coefficients = np.zeros(LAGS), prior[0]
        for _ in range(MOST_ITERATIONS):
            innovations, before = table - earlier @ autoregression, coefficients
            coefficients, covariance, rows = huber(
                innovations[:, :-1], innovations[:, -1], prior, weights, start=coefficients
            )
            residual = np.append(-coefficients, 1.0)
            autoregression, *_ = huber(
                residual @ earlier, table @ residual, AUTOREGRESSION_PRIOR, start=autoregression
            )
            if (np.abs(coefficients - before) < 0.01 * np.sqrt(np.diag(covariance))).all():
                break
        return cls(coefficients, covariance, rows)


def slow_mean(values: Array, time_constant: float) -> Array:
    """Return the exponentially weighted mean up to each row, skipping NaN."""
    known = np.isfinite(values)
    rows = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    # A track is at most some hundreds of time constants long, so these weights stay finite.
    weights = known * (1 - 1 / time_constant) ** (len(values) / 2 - rows)
    total, count = (np.where(known, values, 0.0) * weights).cumsum(axis=0), weights.cumsum(axis=0)
    mean: Array = total / np.where(count > 0, count, np.nan)
    return mean


def _lagged(values: Array) -> Array:
    """Add a last axis that holds each row and the ones before it, latest first."""
    padded = np.concatenate((np.zeros((LAGS - 1, *values.shape[1:])), values))
    return sliding_window_view(padded, LAGS, axis=0)[..., ::-1]


def huber(
    inputs: Array,
    output: Array,
    prior: Array,
    weights: Array | float = 1.0,
    start: Array | None = None,
) -> tuple[Array, Array, int]:
    """Return the coefficients, their covariance and the rows used, by reweighted least squares.

    From a `start`, as within an outer iteration, it makes only two passes.
    """
    known = np.isfinite(inputs.sum(axis=1) + output)
    weights = np.broadcast_to(weights, output.shape)[known]
    inputs, output, (mean, std) = inputs[known], output[known], prior
    coefficients, covariance = mean if start is None else start, np.diag(std**2)
    # A few rows can be fitted exactly, so the scale allows for the degrees of freedom.
    least = 0.5 * np.abs(output).sum() / max(len(output), 1) ** 2 * len(mean)
    for _ in range((6 if start is None else 2) * bool(len(output))):
        errors = np.abs(output - inputs @ coefficients)
        # On a display of whole millimetres, most errors can be exactly zero.
        scale = np.hypot(max(1.48 * np.median(errors), 0.6 * errors.mean(), 1e-3), least)
        weighted = inputs.T * weights * np.minimum(1, HUBER * scale / (errors + 1e-12)) / scale**2
        covariance = np.linalg.inv(weighted @ inputs + np.diag(std**-2.0))
        coefficients = covariance @ (weighted @ output + mean / std**2)
    return coefficients, covariance, len(output)


def gain_statistics(coefficients: Array, spacing: float, size: float) -> PriorPart:
    """Return one drive's sufficient statistics: a count, two moments of its log gain, and its lags.

    `coefficients` is (planes, lags), in mm a station. `size` is a station's length times the
    shield's, in m².
    """
    total = coefficients.sum(axis=1, keepdims=True)
    gain = np.log(-total / size)
    return {f"{spacing:g}": np.hstack((np.ones_like(gain), gain, gain**2, coefficients / total))}


def pooled(one: PriorPart, other: PriorPart, sign: int = 1) -> PriorPart:
    """Add up two sets of gain statistics, or take the second out of the first."""
    sums = {key: np.add(one.get(key, 0), sign * other.get(key, 0)) for key in {*one, *other}}
    return {key: sums[key] for key in sorted(sums) if sums[key][0, 0]}


def gain_prior(part: PriorPart, spacing: float, size: float) -> Array | None:
    """Return (planes, 2, lags): the mean and standard deviation of the jacks' coefficients."""
    if not part:
        return None
    count, gain, square = np.sum([sums[:, :3] for sums in part.values()], axis=0).T[..., None]
    own = part.get(f"{spacing:g}")
    shape = np.array([0.5, 0.5, 0.0]) if own is None else own[:, 3:] / own[:, :1]
    total = -size * np.exp(gain / count)
    std = np.sqrt(square / count - (gain / count) ** 2 + LEAST_LOG_GAIN_STD**2 * (1 + 1 / count))
    return np.stack((total * shape, -total * std * STD_BY_LAG), axis=1)
