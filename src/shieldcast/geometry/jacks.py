"""How the thrust jacks' forces add up."""

from collections.abc import Sequence

import numpy as np

from shieldcast.streaming import Array


def even_bearings(groups: int) -> list[float]:
    """Return the default layout: group 1 at the crown, the rest evenly spaced clockwise."""
    return [360.0 * group / groups for group in range(groups)]


def clock_bearing(hours: float) -> float:
    """Return a clock position as degrees clockwise from the crown."""
    return hours % 12.0 * 30.0


def jack_levers(bearing: Sequence[float]) -> Array:
    """Return (groups, 2): how far right and up each group sits on a circle of radius 1.

    `bearing` is in degrees, clockwise from the crown, looking in the direction of drive.
    """
    angle = np.radians(bearing)
    return np.column_stack([np.sin(angle), np.cos(angle)])


def thrust_centre(force: Array, levers: Array) -> Array:
    """Return (samples, 2): where the thrust acts, right and up, in jack circle radii.

    `force` is (samples, groups) in any one unit. The shield turns away from this point.
    A sample with a group missing, or with no thrust, has no centre and gives NaN.
    """
    total = force.sum(axis=1, keepdims=True)
    centre: Array = force @ levers / np.where(total > 0, total, np.nan)
    return centre
