"""The types of arrays, and small functions on them."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]


def shortest_turn(angle: Array) -> Array:
    """Return the turn of at most 180° either way that ends where `angle` does."""
    return angle - 360.0 * np.rint(angle / 360.0)
