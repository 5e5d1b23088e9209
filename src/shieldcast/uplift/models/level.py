"""Carries what the features leave unexplained, from the rings that are read to the next ones."""

from typing import NamedTuple

import numpy as np

from shieldcast.streaming import Array, Indices

SHIFT = 15.0
"""The usual size of a sudden, lasting change of level, in mm."""

SHIFT_RINGS = 1000.0
"""The rings between two such changes. It is high, so that a long swell is not taken for one."""


class Kernel(NamedTuple):
    """How alike two rings are. Variances are shares of that of the swells and scatter together."""

    swell: float
    """Rings."""
    scatter: float
    drift: float
    drift_rings: float

    def between(self, apart: Indices) -> Array:
        rings = np.arange(apart.max() + 1.0)
        swells = (1 + rings / self.swell) * np.exp(-rings / self.swell)
        alike: Array = (1 - self.scatter) * swells + self.drift * np.exp(-rings / self.drift_rings)
        alike[0] += self.scatter
        return alike[apart]


def carried(left: Array, read: Indices, among: Array, across: Array) -> Array:
    """Return (members, rings asked about): the level, by kriging that allows for sudden shifts.

    `left` is (members, readings), at the rows `read`. `among` is its covariance, and `across` its
    covariance with the rings asked about. A shift may begin at any reading, and each such start
    counts by how well it explains them all.
    """
    inverse = np.asarray(np.linalg.inv(among), dtype=float)
    weights: Array = (inverse @ left[..., None])[..., 0]
    # Column j of `steps` is the inverse times a step that begins at reading j.
    steps = _from_each(inverse)
    precision = np.einsum("mjj->mj", _from_each(steps.swapaxes(1, 2))) + SHIFT**-2
    size = _from_each(weights) / precision
    hazard = np.minimum(np.diff(read, prepend=read[0] - 1) / SHIFT_RINGS, 1.0)
    odds = np.log(hazard) + (size**2 * precision - np.log(precision * SHIFT**2)) / 2
    chance = np.exp(odds - np.logaddexp.reduce(odds, axis=1, initial=0.0)[:, None])
    level: Array = across @ weights[..., None] + (1 - across @ steps) @ (chance * size)[..., None]
    return level[..., 0]


def _from_each(values: Array) -> Array:
    """Return the sum from each place on the last axis to its end."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]
