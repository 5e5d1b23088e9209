"""The random series from which disturbances and sensor noise are made.

A quantity with a horizontal and a vertical part is one complex number throughout the simulator:
the real part is to the right and the imaginary part is up, looking in the direction of drive.
"""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shieldcast.arrays import Array

Vectors = NDArray[np.complex128]
Channels = dict[str, Array]

_Number = TypeVar("_Number", np.float64, np.complex128)


def leaky_sum(shocks: NDArray[_Number], memory: float) -> NDArray[_Number]:
    """Return the running sum of `shocks`, each fading by a factor of e in `memory` samples.

    The recursion y[t] = a y[t-1] + x[t] is unrolled by doubling, so it takes a few array passes.
    """
    total = shocks.copy()
    reach = 1
    while reach < min(len(total), 25 * memory):
        total[reach:] += np.exp(-reach / memory) * total[:-reach]
        reach *= 2
    return total


def lagged(values: Array, memory: float) -> Array:
    """Return `values` through a first-order lag of `memory` samples, starting settled."""
    start = float(values[0])
    return start + leaky_sum(values - start, memory) * float(-np.expm1(-1 / memory))


def gauss_markov(rng: np.random.Generator, size: int, memory: float) -> Array:
    """Return a stationary AR(1) series of unit variance, correlated over `memory` samples."""
    shocks = rng.standard_normal(size)
    shocks[1:] *= np.sqrt(-np.expm1(-2 / memory))
    return leaky_sum(shocks, memory)


def vectors(right: Array, up: Array) -> Vectors:
    """Join horizontal and vertical parts."""
    return np.asarray(right + 1j * up, dtype=np.complex128)


def directions(bearings: tuple[float, ...]) -> Vectors:
    """Return a unit vector for each bearing, given in degrees clockwise from the crown."""
    angle = np.radians(bearings)
    return vectors(np.sin(angle), np.cos(angle))


def along(vector: Vectors, sides: Vectors) -> Array:
    """Return (vectors, sides): the part of each vector that lies along each unit direction."""
    return vector.real[:, None] * sides.real + vector.imag[:, None] * sides.imag


def measured(rng: np.random.Generator, values: Array, noise: float, decimals: int) -> Array:
    """Return `values` as an instrument shows them: with white noise, rounded to its resolution."""
    return rounded(values + noise * rng.standard_normal(len(values)), decimals)


def rounded(values: Array, decimals: int) -> Array:
    """Return `values` at an instrument's resolution."""
    # Adding zero turns the -0.0 that rounding leaves into 0.0.
    return np.round(values, decimals) + 0.0


def log_uniform(rng: np.random.Generator, ends: tuple[float, float]) -> float:
    """Draw a number between `ends`, evenly on a logarithmic scale."""
    return math.exp(rng.uniform(*np.log(ends)))
