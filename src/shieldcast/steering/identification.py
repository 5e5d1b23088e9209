"""A linear law with a drifting disturbance, fitted where the inputs react to the outcome.

An operator pushes harder because the shield has strayed, so pressure and turn share a cause: the
ground. A plain regression puts that down to the pressure, and can get even the sign wrong. Here the
disturbance has a model of its own, a slow mean plus an autoregression, and both sides are filtered
until only its news is left. The operator cannot have reacted to news, so the fit is then fair
(generalised least squares, by Cochrane and Orcutt's iteration, with Huber's loss).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shieldcast.arrays import Array, Mask
from shieldcast.priors import PriorPart

LAGS, NEAR_LAGS = 6, 2
HUBER = 1.345
MOST_ROUNDS = 40

_MEMORY_PRIOR = np.array([np.zeros(LAGS), 0.5 / np.arange(1, LAGS + 1)])

LEAST_SPREAD = 0.5
"""Machines differ by at least this much, in the logarithm of their gain."""

SPREAD_OVER_LAGS = np.array([0.8, 0.5, 0.3])


@dataclass(frozen=True)
class Law:
    effect: Array
    doubt: Array
    """The covariance of `effect`."""
    echo: Array
    """(steps ahead, `LAGS`): what the latest departures from the slow mean leave behind."""
    slow: float
    """Rows over which the slow mean forgets."""
    rows: int
    """That it was fitted to."""

    @classmethod
    def fit(cls, inputs: Array, outcome: Array, prior: Array, slow: float, ahead: int) -> Self:
        """`prior` is (2, inputs): each effect's mean and standard deviation before any evidence."""
        table = np.column_stack((inputs, outcome))
        table[~np.isfinite(table).all(axis=1)] = np.nan
        table -= np.vstack((table[:1], _slow_mean(table, slow)[:-1]))
        earlier = _latest(np.vstack((0 * table[:1], table[:-1]))).copy()
        # The far lags matter little, so a gap there costs no more rows.
        earlier[..., NEAR_LAGS:] = np.nan_to_num(earlier[..., NEAR_LAGS:])
        memory, effect = np.zeros(LAGS), prior[0]
        for _ in range(MOST_ROUNDS):
            news, before = table - earlier @ memory, effect
            effect, doubt, rows = _robust(news[:, :-1], news[:, -1], prior)
            unexplained = np.append(-effect, 1.0)
            memory, *_ = _robust(unexplained @ earlier, table @ unexplained, _MEMORY_PRIOR)
            if (np.abs(effect - before) < 0.01 * np.sqrt(np.diag(doubt))).all():
                break
        return cls(effect, doubt, _echo(memory, slow, ahead), slow, rows)

    def disturbance(
        self, inputs: Array, outcome: Array, measured: Mask | None = None
    ) -> tuple[Array, Array]:
        """Return, from each row, the slow mean (rows, 1) and what will pass (rows, steps ahead).

        Rows that were not `measured` are interpolated, so only their sum over a gap says anything.
        """
        left = outcome - inputs @ self.effect
        gaps = np.zeros(len(left), dtype=bool) if measured is None else ~measured & ~np.isnan(left)
        gap = np.cumsum(~gaps)[gaps]
        left[gaps] = np.bincount(gap, left[gaps])[gap] / np.bincount(gap)[gap]
        mean = _slow_mean(left, self.slow)
        departure = np.nan_to_num(left - np.append(np.nan, mean[:-1])) * ~gaps
        return mean[:, None], _latest(departure) @ self.echo.T


def _slow_mean(values: Array, slow: float) -> Array:
    """A track is never more than some tens of `slow` long, so growing weights cannot overflow."""
    known = np.isfinite(values)
    weights = known * (1 - 1 / slow) ** -np.arange(len(values)).reshape(
        -1, *[1] * (values.ndim - 1)
    )
    total, count = (np.where(known, values, 0.0) * weights).cumsum(axis=0), weights.cumsum(axis=0)
    mean: Array = total / np.where(count > 0, count, np.nan)
    return mean


def _latest(values: Array) -> Array:
    """Add a last axis that holds each row and the ones before it, latest first."""
    padded = np.concatenate((np.zeros((LAGS - 1, *values.shape[1:])), values))
    return sliding_window_view(padded, LAGS, axis=0)[..., ::-1]


def _robust(inputs: Array, outcome: Array, prior: Array) -> tuple[Array, Array, int]:
    known = np.isfinite(inputs.sum(axis=1) + outcome)
    inputs, outcome, (mean, spread) = inputs[known], outcome[known], prior
    effect, doubt = mean, np.diag(spread**2)
    for _ in range(6 if len(outcome) else 0):
        size = np.abs(outcome - inputs @ effect)
        # On a display of whole millimetres, most errors can be exactly zero.
        scale = max(1.48 * np.median(size), 0.6 * size.mean(), 1e-3)
        weighted = inputs.T * np.minimum(1, HUBER * scale / (size + 1e-12)) / scale**2
        doubt = np.linalg.inv(weighted @ inputs + np.diag(spread**-2.0))
        effect = doubt @ (weighted @ outcome + mean / spread**2)
    return effect, doubt, len(outcome)


def _echo(memory: Array, slow: float, ahead: int) -> Array:
    # A memory that grew on its own would run away, so its roots are drawn inside the unit circle.
    largest = np.abs(np.roots([1.0, *-memory])).max(initial=0.0)
    memory = memory * (0.95 / max(largest, 0.95)) ** np.arange(1, LAGS + 1)
    recent, shift, echo = np.eye(LAGS), np.zeros(LAGS), []
    for _ in range(ahead):
        departure = memory @ recent
        echo.append(shift + departure)
        recent, shift = np.vstack((departure, recent[:-1])), shift + departure / slow
    return np.array(echo)


def taught(effects: Array, spacing: float, size: float) -> PriorPart:
    """`effects` is (planes, lags), in mm a station. `size` is its length times the shield's."""
    total = effects.sum(axis=1, keepdims=True)
    gain = np.log(-total / size)
    return {f"{spacing:g}": np.hstack((np.ones_like(gain), gain, gain**2, effects / total))}


def pooled(one: PriorPart, other: PriorPart, sign: int = 1) -> PriorPart:
    sums = {key: np.add(one.get(key, 0), sign * other.get(key, 0)) for key in {*one, *other}}
    return {key: sums[key] for key in sorted(sums) if sums[key][0, 0]}


def expected(part: PriorPart, spacing: float, size: float) -> Array | None:
    """Return (planes, 2, lags): the mean and standard deviation of each of the jacks' effects."""
    if not part:
        return None
    count, gain, square = np.sum([sums[:, :3] for sums in part.values()], axis=0).T[..., None]
    own = part.get(f"{spacing:g}")
    shape = np.array([0.5, 0.5, 0.0]) if own is None else own[:, 3:] / own[:, :1]
    total = -size * np.exp(gain / count)
    spread = np.sqrt(square / count - (gain / count) ** 2 + LEAST_SPREAD**2 * (1 + 1 / count))
    return np.stack((total * shape, -total * spread * SPREAD_OVER_LAGS), axis=1)
