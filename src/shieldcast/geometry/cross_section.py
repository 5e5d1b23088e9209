"""Geometry in the plane of a ring: the jacks' moment, the layers at the face, and circle fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from shieldcast.arrays import Array, Indices, Mask

FEWEST = 4
"""Three points fit some circle whatever is wrong with them."""

OVAL = 0.016
"""No ring is so oval that a point lies this share of the radius off the circle through the rest."""

OFF_CIRCLE = 0.06
OFF_PLANE = 0.3
"""A point may lie at least `OFF_CIRCLE` m off the circle through three others, and this far off its
plane."""

SUSPECT = 0.015
SCATTERS = 10.0
"""A point beyond `SUSPECT` is a stray too, if that is this many times the others' scatter."""

DILUTION = 5.0
"""Points that fix the centre this many times worse than each is known span under a quarter."""

TRIALS = 200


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


def thrust_centre(pressure: Array, areas: ArrayLike, levers: Array) -> Array:
    """Return (samples, 2): where the thrust acts, right and up, in jack circle radii.

    `pressure` is (samples, groups), and `areas` are the groups' piston areas, each in any one unit.
    The shield turns away from this point. It is NaN for a sample with a group missing or with no
    thrust, and where a negative pressure would put it outside the circle.
    """
    force = pressure * np.asarray(areas)
    total = force.sum(axis=1, keepdims=True)
    centre = force @ levers / np.where(total > 0, total, np.nan)
    return np.where(np.abs(centre) <= 1, centre, np.nan)


def share_above(depth: Array, axis_depth: Array, radius: float) -> Array:
    """Return the share of the face's area that lies above `depth`. All three are in one unit."""
    below_axis = np.clip((depth - axis_depth) / radius, -1.0, 1.0)
    share: Array = 0.5 + (np.arcsin(below_axis) + below_axis * np.sqrt(1 - below_axis**2)) / np.pi
    return share


class NoCircleError(ValueError):
    """Some points give no centre. The one argument says why."""


@dataclass(frozen=True)
class Circle:
    """A circle fitted to a ring's points, in m."""

    centre: Array
    radius: float
    misfit: float
    """This is the root mean square of the used points' distances from the circle, in its plane."""
    used: Mask


def fit_ring(points: Array) -> Circle:
    """Return the circle that most of these (n, 3) points lie on, by least squares on those."""
    if len(points) < FEWEST:
        raise NoCircleError(f"it has fewer than {FEWEST} points")
    origin = np.median(points, axis=0)
    points = points - origin
    used = _consensus(points)
    while True:
        if used.sum() < max(FEWEST, len(points) // 2 + 1):
            raise NoCircleError("too few of its points lie on one circle")
        centre, radius, misfits, leverage = _least_squares(points[used])
        worst = _stray(misfits, leverage, radius)
        if worst is None:
            return Circle(origin + centre, radius, float(np.sqrt(np.mean(misfits**2))), used)
        used[np.flatnonzero(used)[worst]] = False


@cache
def _triples(count: int) -> Indices:
    if count <= 12:
        return np.array(list(combinations(range(count), 3)))
    return np.random.default_rng(0).integers(count, size=(TRIALS, 3))


def _consensus(points: Array) -> Mask:
    """Try the circle through each three points, and mark those near the one that suits most."""
    first, *others = points[_triples(len(points)).T]
    u, v = others - first
    normal = np.cross(u, v)
    area = np.linalg.norm(normal, axis=1, keepdims=True)
    if not (spread := area[:, 0] > 1e-6).any():
        raise NoCircleError("its points lie on one line")
    first, u, v, normal, area = (each[spread] for each in (first, u, v, normal, area))
    across = (u**2).sum(axis=1, keepdims=True) * v - (v**2).sum(axis=1, keepdims=True) * u
    spoke = np.cross(across, normal) / (2 * area**2)
    seen = points - (first + spoke)[:, None]
    along = (seen * (normal / area)[:, None]).sum(axis=2)
    reach = np.sqrt(np.abs((seen**2).sum(axis=2) - along**2))
    allowed = max(OFF_CIRCLE, OVAL * float(np.median(np.linalg.norm(points, axis=1))))
    off = np.hypot((reach - np.linalg.norm(spoke, axis=1)[:, None]) / allowed, along / OFF_PLANE)
    near: Mask = off[(np.minimum(off, 1) ** 2).sum(axis=1).argmin()] < 1
    return near


def _least_squares(points: Array) -> tuple[Array, float, Array, Array]:
    """Return the centre, the radius, and each point's misfit and leverage."""
    middle = points.mean(axis=0)
    plane = np.linalg.svd(points - middle, full_matrices=False)[2][:2]
    flat, ones = (points - middle) @ plane.T, np.ones((len(points), 1))
    # The algebraic fit is biased on a short arc, so it only starts Gauss-Newton off.
    centre = np.linalg.lstsq(np.hstack([2 * flat, ones]), (flat**2).sum(axis=1))[0][:2]
    for _ in range(2):
        reach = np.linalg.norm(flat - centre, axis=1)
        slopes = np.hstack([(flat - centre) / np.maximum(reach, 1e-9)[:, None], ones])
        if np.linalg.eigvalsh(slopes.T @ slopes)[0] < 1 / (2 * DILUTION**2):
            raise NoCircleError("its points cover too little of the ring to fix its centre")
        inverse = np.linalg.solve(slopes.T @ slopes, slopes.T)
        *move, radius = inverse @ reach
        centre = centre + move
    misfits = np.linalg.norm(flat - centre, axis=1) - radius
    return middle + centre @ plane, float(radius), misfits, np.diag(slopes @ inverse)


def _stray(misfits: Array, leverage: Array, radius: float) -> int | None:
    """Return the point, if any, that lies well off the circle through the others."""
    if len(misfits) < 6:  # With fewer, the others have no scatter to judge it by.
        return None
    left_out = misfits / np.maximum(1 - leverage, 1e-9)
    worst = int((misfits * left_out).argmax())
    variance = ((misfits**2).sum() - (misfits * left_out)[worst]) / (len(misfits) - 4)
    allowed = max(SUSPECT, min(SCATTERS * np.sqrt(abs(variance)), OVAL * radius))
    return worst if abs(left_out[worst]) > allowed else None
