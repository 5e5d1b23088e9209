"""Array types, and the random series from which disturbances and sensor noise are made.

A quantity with a horizontal and a vertical part is one complex number throughout the simulator:
the real part is to the right and the imaginary part is up, looking in the direction of drive.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Vectors = NDArray[np.complex128]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Channels = dict[str, Floats]

_Number = TypeVar("_Number", np.float64, np.complex128)


def fading_sum(shocks: NDArray[_Number], memory: float) -> NDArray[_Number]:
    """Return the running sum of `shocks`, each fading by a factor of e in `memory` samples.

    The recursion y[t] = a y[t-1] + x[t] is unrolled by doubling, so it takes a few array passes.
    """
    total = shocks.copy()
    reach = 1
    while reach < min(len(total), 25 * memory):
        total[reach:] += np.exp(-reach / memory) * total[:-reach]
        reach *= 2
    return total


def lagged(values: Floats, memory: float) -> Floats:
    """Return `values` through a first-order lag of `memory` samples, starting settled."""
    start = float(values[0])
    return start + fading_sum(values - start, memory) * float(-np.expm1(-1 / memory))


def wander(rng: np.random.Generator, size: int, memory: float) -> Floats:
    """Return a stationary series of unit variance that forgets in `memory` samples."""
    shocks = rng.standard_normal(size)
    shocks[1:] *= np.sqrt(-np.expm1(-2 / memory))
    return fading_sum(shocks, memory)


def vectors(right: Floats, up: Floats) -> Vectors:
    """Join horizontal and vertical parts."""
    return np.asarray(right + 1j * up, dtype=np.complex128)


def directions(bearings: tuple[float, ...]) -> Vectors:
    """Return a unit vector for each bearing, given in degrees clockwise from the crown."""
    angle = np.radians(bearings)
    return vectors(np.sin(angle), np.cos(angle))


def along(vector: Vectors, direction: complex) -> Floats:
    """Return the part of each vector that lies along a unit `direction`."""
    return vector.real * direction.real + vector.imag * direction.imag


def read(rng: np.random.Generator, values: Floats, noise: float, decimals: int) -> Floats:
    """Return `values` as an instrument shows them: with white noise, rounded to its resolution."""
    # Adding zero turns the -0.0 that rounding leaves into 0.0.
    return np.round(values + noise * rng.standard_normal(len(values)), decimals) + 0.0
