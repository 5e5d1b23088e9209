"""Where the shield truly is and how the ground is pulling it, by a robust Kalman filter.

The lead is the head's deviation less the tail's. In each plane, from one station to the next:

    turn = forced turn - leak · lead + lasting pull + passing pull + noise
    lead += turn
    tail += share · lead + swing · turn + crab + noise

The lasting pull and the crab are random walks. The readings also hold a sway that dies away, and
noise. How large each disturbance is differs from drive to drive, so their variances are fitted to
the log by Whittle's likelihood. Every array may have leading axes, of which the last is the plane.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array

STATES = 7
LEAD, TAIL, LASTING_PULL, PASSING_PULL, CRAB, HEAD_SWAY, TAIL_SWAY = _ONLY = np.eye(STATES)
SWAY = np.array([HEAD_SWAY, TAIL_SWAY])
POSITION = np.array([LEAD + TAIL, TAIL])
READING = POSITION + SWAY
"""Each of these three takes a state to the head's and the tail's part of it, in mm."""

PULL_LEFT, SWAY_LEFT = 0.7, 0.4
"""These shares of a passing pull and of a sway are left a ring later."""
DISTURBANCES = {
    "turn": 0.5,
    "shift": 0.3,
    "tail step": 0.3,
    "lasting pull": 0.4,
    "passing pull": 0.3,
    "crab": 0.02,
    "sway": 0.2,
    "head sway": 0.2,
    "tail sway": 0.2,
}
"""The prior's standard deviations, as shares of the spread of the residuals."""
PRIOR_STATIONS = 5
READING_NOISE = 0.1
"""Every reading is at least this many mm uncertain."""

OUTLIER = 3.0
"""An innovation of more than this many standard deviations holds a station move or a lurch."""
LASTING = 0.7
"""It is this likely to stay, until the next readings show whether it did."""
VOLATILITY_STATIONS = 30
_NOISE = READING_NOISE**2 * np.eye(2)
_DIFFUSE = np.diag(np.array([1e3, 1e3, 30.0, 1.0, 3.0, 1.0, 1.0]) ** 2)
_MOVE = np.array([LEAD, TAIL - LEAD])
"""This takes a step of the head and the tail to the state."""


class Estimate(NamedTuple):
    """What the filter knows after a station."""

    state: Array
    covariance: Array
    gain: Array
    """This is the Kalman gain that the station's readings were given. It is zero without them."""
    volatility: Array
    """The latest innovations are this many times as large as the model expects."""


@dataclass(frozen=True)
class KalmanFilter:
    """The state-space model of the shield."""

    transition: Array
    turning: Array
    """A turn of 1 mm adds this to the state."""
    process: Array
    """This is the covariance of what the disturbances add at each station."""

    @classmethod
    def fit(cls, dynamics: Array, spacing: float, forced: Array, readings: Array) -> Self:
        """Fit the disturbances to `forced` turns and (..., 2) `readings`, with stations first.

        The last axis of `dynamics` holds the leak, the share and the swing.
        """
        leak, share, swing = np.moveaxis(dynamics, -1, 0)[..., None]
        turning = LEAD + swing * TAIL
        turn = LASTING_PULL + PASSING_PULL - leak * LEAD
        left = [1, 1, 1, PULL_LEFT**spacing, 1, SWAY_LEFT**spacing, SWAY_LEFT**spacing]
        transition = np.diag(left) + _outer(turning, turn) + _outer(TAIL, CRAB + share * LEAD)
        added = turning, TAIL, TAIL - LEAD, LASTING_PULL, PASSING_PULL, CRAB, SWAY.sum(0), *SWAY
        sources = np.stack(np.broadcast_arrays(*added), axis=-1)

        # The two equations' residuals, as weights on a station's readings and on those before.
        lead, tail = np.array([1.0, -1.0]), np.array([0.0, 1.0])
        now = np.stack(np.broadcast_arrays(lead, tail - swing * lead), axis=-2)
        before = np.stack(((leak - 1) * lead, (swing - share) * lead - tail), axis=-2)
        residuals = np.matvec(now, readings[1:]) + np.matvec(before, readings[:-1])
        residuals[..., 0] -= forced[1:]

        frequency = np.fft.rfftfreq(len(residuals))[1:]
        delay = np.exp(-2j * np.pi * frequency).reshape(-1, *[1] * transition.ndim)
        response = READING @ np.linalg.solve(_ONLY - delay * transition, sources)
        variances = _whittle(residuals, (now + delay * before) @ response)
        return cls(transition, turning, sources * variances[..., None, :] @ sources.mT)

    def run(self, forced: Array, readings: Array) -> Estimate:
        """Return the estimate after each station, with the stations first."""
        state = np.zeros((*forced.shape[1:], STATES))
        found = [Estimate(state, _DIFFUSE, state, np.ones(forced.shape[1:]))]
        for turn, reading in zip(forced, readings, strict=True):
            found.append(self.update(found[-1], turn, reading))
        return Estimate(*map(np.array, zip(*found[1:], strict=True)))

    def predict(self, state: Array, forced: Array) -> Array:
        """Return the state at the next station, before its readings."""
        coming: Array = np.matvec(self.transition, state) + forced[..., None] * self.turning
        return coming

    def update(self, before: Estimate, forced: Array, readings: Array) -> Estimate:
        """Take in one station. A plane with a reading that is NaN is only predicted."""
        state = self.predict(before.state, forced)
        covariance = self.transition @ before.covariance @ self.transition.mT + self.process
        innovation = readings - state @ READING.T
        known = np.isfinite(innovation.sum(axis=-1))
        innovation = np.where(known[..., None], innovation, 0.0)

        precision = _precision(covariance)
        size = np.sqrt(np.vecdot(innovation, np.matvec(precision, innovation)) / 2)
        usual = np.minimum(size, OUTLIER * before.volatility)
        if (size > usual).any():
            # The excess is put down to the position, so that it is never taken for a pull.
            excess = innovation * (1 - usual / np.maximum(size, 1e-12))[..., None]
            moved, swayed = excess @ _MOVE, excess @ SWAY
            covariance = (
                covariance + LASTING * _outer(moved, moved) + (1 - LASTING) * _outer(swayed, swayed)
            )
            precision = _precision(covariance)
        shared = covariance @ READING.T
        gain = shared @ precision * known[..., None, None]
        covariance = covariance - gain @ shared.mT
        variance = before.volatility**2
        variance = variance + known * (usual**2 + 0.01 - variance) / VOLATILITY_STATIONS
        return Estimate(
            state + np.matvec(gain, innovation),
            (covariance + covariance.mT) / 2,
            gain,
            np.sqrt(variance),
        )

    def correct(self, state: Array, gain: Array, readings: Array) -> Array:
        """Return a predicted state with a station's readings taken in at a given Kalman gain."""
        innovation = readings - state @ READING.T
        corrected: Array = state + np.matvec(gain, np.where(np.isnan(innovation), 0, innovation))
        return corrected

    def powers(self, stations: int) -> Array:
        """Return the transition over 0 to `stations` stations, which come first."""
        powers = [np.broadcast_to(_ONLY, self.transition.shape)]
        for _ in range(stations):
            powers.append(self.transition @ powers[-1])
        return np.array(powers)


def _whittle(residuals: Array, response: Array) -> Array:
    """Return the most probable variance of each disturbance, under an inverse gamma prior.

    `response` is (frequencies, ..., 2, disturbances): what each does to the two `residuals`.
    """
    series = np.apply_along_axis(_bridged, 0, residuals)
    # Station moves and lurches are not among these disturbances, so they are cut down.
    neighbours = np.concatenate((series[:1], series, series[-1:]))
    level = np.median([neighbours[:-2], series, neighbours[2:]], axis=0)
    spread = np.abs(np.diff(series, axis=0)).mean(axis=0) + READING_NOISE
    series = level + np.clip(series - level, -OUTLIER * spread, OUTLIER * spread)
    spectrum = np.fft.rfft(series, axis=0, norm="ortho")[1:]

    prior = (np.array([*DISTURBANCES.values()]) * spread[..., :1]) ** 2
    variances: Array = prior
    adjoint = response.conj().mT
    for _ in range(12):
        density = response * variances[..., None, :] @ adjoint + _NOISE
        whitened = adjoint @ np.linalg.inv(density)
        seen = (np.abs(np.matvec(whitened, spectrum)) ** 2).sum(axis=0)
        expected = (whitened * response.mT).real.sum(axis=(0, -1))
        weight = PRIOR_STATIONS / 2 / variances
        variances = variances * (seen + weight * prior / variances) / (expected + weight)
    return variances


def _bridged(series: Array) -> Array:
    """Return a series with straight lines across its gaps, where zeros would look like steps."""
    known = np.flatnonzero(np.isfinite(series))
    return (
        np.interp(np.arange(len(series)), known, series[known])
        if len(known)
        else np.zeros(len(series))
    )


def _precision(covariance: Array) -> Array:
    """Return the inverse of the readings' covariance."""
    return np.asarray(np.linalg.inv(READING @ covariance @ READING.T + _NOISE), dtype=float)


def _outer(one: Array, other: Array) -> Array:
    return one[..., :, None] * other[..., None, :]
