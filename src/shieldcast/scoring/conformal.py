"""Prediction intervals from a forecaster's own recent errors, corrected by their own coverage.

A half-width is a quantile of past errors, each divided by the scale known when its forecast was
made (split conformal prediction). An inflation factor then grows with every miss and shrinks with
every hit, so that coverage holds when errors change (adaptive conformal inference; Gibbs and
Candès, 2021). It acts on the logarithm of the width, so that an interval is never infinite.
"""

import math

import numpy as np

from shieldcast.arrays import Array
from shieldcast.streaming import Due, History, Schedule, Stream

ERROR_GROWTH = 0.75
"""Errors grow as this power of the steps ahead: between a random walk's 0.5 and a drift's 1."""

MAX_LOG_INFLATION = 1.5
"""The logarithm of the inflation factor stays within this of zero."""

INFLATION_PER_MISS, MISS_MEMORY = 0.04, 30
"""In `half_widths`, a miss widens the interval by this share, for about this many outcomes."""

PROBABILITIES = (np.arange(50) + 0.5) / 50
"""The probability of exceeding a limit is read from these quantiles of error."""


class AdaptiveIntervals(Stream):
    """Gives each series and step ahead a half-width, and a probability of exceeding a limit."""

    def __init__(
        self, shape: tuple[int, int], coverage: float, window: int, refresh_every: int
    ) -> None:
        """`shape` is (series, steps ahead). The last `window` errors of each are kept."""
        self.coverage = coverage
        self.rate = 30 / window
        self.schedule = Schedule(refresh_every)
        self.due = Due((3, *shape))
        self.recent = History(refresh_every, (2, *shape))
        self.scores = np.full((*shape, window), np.nan)
        # Until there are real errors, ten pseudo-errors of up to five times the scale stand in.
        growth = np.arange(1.0, shape[1] + 1) ** ERROR_GROWTH
        self.pseudo_errors = np.outer(growth, np.linspace(0.5, 5, 10))
        self.log_inflation = np.zeros(shape)
        self._refresh()

    def push(
        self, forecast: Array, actual: Array, scale: Array, margin: Array
    ) -> tuple[Array, Array]:
        """Return each forecast's half-width, and the chance that the truth will be out of bounds.

        `forecast` and its `scale` are (rows, series, steps ahead), and `actual` is each row's own
        reading, (rows, series). `margin` is (rows, 2, series, steps ahead): how far each forecast
        lies inside its upper and its lower bound.
        """
        width, chance = np.empty_like(forecast), np.empty_like(forecast)
        for span, period in self.schedule.split(len(forecast)):
            width[span] = self.quantiles[..., -1] * scale[span]
            chance[span] = self._chance(margin[span] / scale[span, None])
            due = self.due.push(np.stack((forecast[span], scale[span], width[span]), axis=1))
            self.recent.push(np.abs(due[:, :1] - actual[span, None, :, None]) / due[:, 1:])
            if period:
                self._learn(*self.recent.rows[-period:].swapaxes(0, 1))
        return width, chance

    def _chance(self, margin: Array) -> Array:
        """Take errors to be symmetric, and add up the probabilities beyond both bounds."""
        beyond = (self.quantiles[..., :-1] > np.abs(margin)[..., None]).mean(axis=-1) / 2
        chance: Array = np.where(margin < 0, 1 - beyond, beyond).sum(axis=1)
        return chance

    def _learn(self, in_scales: Array, in_widths: Array) -> None:
        misses, hits = (in_widths > 1).sum(axis=0), (in_widths <= 1).sum(axis=0)
        step = self.rate * (misses * self.coverage - hits * (1 - self.coverage))
        self.log_inflation = (self.log_inflation + step).clip(-MAX_LOG_INFLATION, MAX_LOG_INFLATION)
        kept = self.scores[..., len(in_scales) :]
        self.scores = np.concatenate((kept, in_scales.transpose(1, 2, 0)), axis=-1)
        self._refresh()

    def _refresh(self) -> None:
        # On a young drive most of the window is still empty, and need not be sorted.
        pseudo = self.pseudo_errors.shape[1]
        scores = self.scores[..., -(self.schedule.seen + pseudo) :].copy()
        oldest = scores[..., :pseudo]
        np.copyto(oldest, self.pseudo_errors, where=np.isnan(oldest))
        scores.sort(axis=-1)
        known = (~np.isnan(scores)).sum(axis=-1, keepdims=True)
        levels = np.append(PROBABILITIES, self.coverage)
        rank = np.minimum(np.ceil(levels * (known + 1)), known).astype(int)
        # The floor keeps a channel that never moves from having an interval of no width at all.
        quantiles = np.maximum(np.take_along_axis(scores, rank - 1, axis=-1), 0.01)
        self.quantiles: Array = quantiles * np.exp(self.log_inflation)[..., None]


def half_widths(errors: Array, missed: Array, coverage: float, scale: float) -> Array:
    """Return a half-width for each step ahead, where outcomes arrive at no fixed delay.

    `errors` is (outcomes, steps ahead), oldest first and NaN where no forecast was made. `missed`
    is 1 where an outcome lay outside its own interval, 0 where inside, and NaN likewise. While
    errors are few, pseudo-errors of up to twice `scale` make up their number.
    """
    count = np.isfinite(errors).sum(axis=0)
    least = math.ceil(1 / (1 - coverage) - 1e-9)
    pseudo_errors = np.linspace(2 * scale, 0, least, endpoint=False)[:, None]
    pseudo_errors = np.where(np.arange(least)[:, None] < least - count // 2, pseudo_errors, np.nan)
    pool = np.sort(np.vstack((np.abs(errors), pseudo_errors)), axis=0)
    known = np.isfinite(pool).sum(axis=0)
    rank = np.minimum(np.ceil(coverage * (known + 1) - 1e-9), known).astype(int)
    discount = (1 - 1 / MISS_MEMORY) ** np.arange(len(missed))[::-1]
    excess = discount @ np.where(np.isnan(missed), 0.0, missed - (1 - coverage))
    widths: Array = pool[rank - 1, np.arange(len(rank))] * np.exp(INFLATION_PER_MISS * excess)
    return widths
