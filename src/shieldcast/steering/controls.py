"""The jacks as the operator has them: their limits, and the pressures that shift the thrust."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array
from shieldcast.geometry.cross_section import even_bearings, jack_levers, thrust_centre
from shieldcast.settings.schema import SteeringSettings
from shieldcast.steering.track import Track

UNUSUAL = 0.025
"""Until the site sets a limit, it is where the crews went beyond at this share of the stations."""
DIRECTIONS = jack_levers(even_bearings(16))
"""The centres of thrust that are allowed form a polygon, whose sides face these ways."""

MOST_ROUNDED_TOGETHER = 10
EQUALISING = 0.25
"""Each move removes this share of the unevenness between groups that steers nothing."""
THRUST_FIRST = 10.0
"""Where the thrust and its centre cannot both be kept, the thrust counts this much more."""


class Gauges(NamedTuple):
    """Readings round the shield, in mm."""

    values: Array
    levers: Array
    """The shape is (gauges, 2): right and up, on a circle of radius 1."""
    per_mrad: float
    """A reading changes by this many mm as the tail turns 1 mrad towards it."""


class JackLimits(NamedTuple):
    """The least and the most pressure in bar, and the thrust's eccentricity in radii."""

    least: float
    most: float
    eccentricity: float

    @classmethod
    def of(cls, stations: Track, rule: SteeringSettings) -> Self:
        """Return the site's limits or, where it has none, what the crews usually kept within."""
        usual = [0.0, np.inf, 1.0]
        if (known := np.isfinite(stations.centre.sum(axis=1))).any():
            pressures, off = stations.pressures[known], np.hypot(*stations.centre[known].T)
            highest = np.quantile([pressures.max(axis=1), off], 1 - UNUSUAL, axis=1).tolist()
            usual = [float(np.quantile(pressures.min(axis=1), UNUSUAL)), *highest]
        least, most = rule.pressure or usual[:2]
        return cls(least, most, rule.eccentricity or usual[2])


@dataclass(frozen=True)
class Controls:
    """The present `pressures` in bar, their limits, and the gauges that steering moves."""

    pressures: Array
    areas: Array
    levers: Array
    rule: SteeringSettings
    limits: JackLimits
    strokes: Gauges
    """The strokes are zeros where the log has none."""
    gaps: Gauges | None
    ring_left: float = 1.0
    """The gauges were read with this share of the ring still to be driven."""

    def centre_of(self, pressures: Array) -> Array:
        centres = thrust_centre(np.atleast_2d(pressures), self.areas, self.levers)
        return centres.reshape(*pressures.shape[:-1], 2)

    @cached_property
    def centre(self) -> Array:
        return self.centre_of(self.pressures)

    @property
    def unusual(self) -> Self:
        """These are the same jacks, with only the limits that the site has set."""
        least, most = self.rule.pressure or (0.0, float(self.pressures.sum()))
        return replace(self, limits=JackLimits(least, most, 1.0))

    @cached_property
    def span(self) -> tuple[Array, Array]:
        """Each group stays between these. A usual limit gives way to a setting beyond it."""
        (least, most, _), now = self.limits, self.pressures
        if self.rule.pressure:
            return np.full(len(now), least), np.full(len(now), most)
        return np.minimum(least, now), np.maximum(most, now)

    @cached_property
    def eccentricity(self) -> float:
        """The thrust stays within this many radii of the centre, on the same terms."""
        return self.rule.eccentricity or max(self.limits.eccentricity, np.hypot(*self.centre))

    @cached_property
    def next_span(self) -> tuple[Array, Array]:
        """One move stays between these. A group outside its span comes back as fast as it may."""
        now, change, step = self.pressures, self.rule.change, self.rule.step
        low, high = np.maximum(now - change, self.span[0]), np.minimum(now + change, self.span[1])
        return np.minimum(low, now + change - step), np.maximum(high, now - change + step)

    @cached_property
    def move_reach(self) -> Array:
        """The limit on change lets one move shift the centre this far, in each of `DIRECTIONS`."""
        change = np.full(len(self.pressures), self.rule.change)
        return self.reach(-change, change)

    def reach(self, low: Array, high: Array) -> Array:
        """Return how far the centre can shift in each of `DIRECTIONS`, at the same thrust.

        Each group changes by `low` to `high` bar. That is a linear programme, and its dual has its
        least at one of the groups' own levers.
        """
        along = DIRECTIONS @ self.levers.T
        worth = (along[:, None] - along[..., None]) * self._jacobian[2]
        reach: Array = np.maximum(worth * low, worth * high).sum(axis=-1).min(axis=-1)
        return reach.clip(min=0)

    def shifted(self, shift: Array) -> Array:
        """Return the pressures on the control's steps that come nearest a shift of the centre.

        Rounding each alone would lose a small shift, and change the thrust. So every way of
        rounding up or down is tried. A group that would move by under half a step is left alone.
        """
        step, now, (low, high) = self.rule.step, self.pressures, self.next_span
        wanted = self._bounded(now + self._equalising_change() + self.spread @ shift, low, high)
        least, most = np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9)
        ways = step * np.clip(_roundings(wanted / step), least, most)
        allowed = (low <= now) & (now <= high)
        stays = allowed & ((np.abs(ways - now) <= step / 2) | (least > most))
        ways = np.vstack((np.where(stays, now, ways), np.where(allowed, now, ways[0])))

        missed = np.linalg.norm((ways - wanted) @ self._jacobian.T, axis=1)
        # Of ways that are much alike, the one that touches fewest groups is the best.
        touched = step * (ways != now) @ self._jacobian[2]
        ties = np.linalg.norm((ways - wanted) * self._jacobian[2], axis=1)
        excess = (np.hypot(*self.centre_of(ways).T) - self.eccentricity).clip(min=0)
        best: Array = ways[np.argmin(missed + 0.3 * touched + 0.1 * ties + 1e6 * excess)]
        return best

    @cached_property
    def spread(self) -> Array:
        """The shape is (groups, 2): the least change that shifts the centre, at the same thrust."""
        return np.asarray(np.linalg.pinv(self._jacobian)[:, :2], dtype=float)

    @cached_property
    def _jacobian(self) -> Array:
        """A group's column is what one bar adds to the centre, and to the thrust as a share."""
        shares: Array = self.areas / (self.pressures @ self.areas)
        return np.vstack(((self.levers - self.centre).T * shares, shares))

    def _equalising_change(self) -> Array:
        """Return a small change towards even pressures that leaves thrust and centre as they are.

        Without it, slips and roundings pile up until opposite groups have no range left to steer.
        """
        smooth = np.column_stack((self.levers, np.ones(len(self.areas))))
        even = smooth @ np.linalg.lstsq(self._jacobian @ smooth, self._jacobian @ self.pressures)[0]
        change: Array = EQUALISING * (even - self.pressures)
        return change * min(1.0, self.rule.step / (np.abs(change).max() + 1e-9))

    def _bounded(self, wanted: Array, low: Array, high: Array) -> Array:
        """Return pressures within bounds. What one group cannot take, the others make up."""
        fitted, free = wanted.copy(), np.ones(len(wanted), dtype=bool)
        jacobian = self._jacobian * [[1.0], [1.0], [THRUST_FIRST]]
        while (outside := free & ((fitted < low) | (fitted > high))).any():
            free &= ~outside
            fitted[outside] = np.clip(fitted, low, high)[outside]
            fitted[free] += np.linalg.lstsq(jacobian[:, free], jacobian @ (wanted - fitted))[0]
        return fitted


def _roundings(values: Array) -> Array:
    """Return every way of rounding values down or up, or only the nearest if they are many."""
    if len(values) > MOST_ROUNDED_TOGETHER:
        return np.rint(values)[None]
    ways: Array = np.floor(values) + list(itertools.product((0, 1), repeat=len(values)))
    return ways
