"""Angles in degrees, on a circle."""

import numpy as np

from shieldcast.streaming import Array


def shortest_turn(angle: Array) -> Array:
    """Return the turn of at most 180° either way that ends where `angle` does."""
    return angle - 360.0 * np.rint(angle / 360.0)
