"""The jacks and gauges as the operator has them, and the pressures that can really be set."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shieldcast.drive.steering_settings import SteeringSettings
from shieldcast.streaming import Array

MOST_ROUNDED_TOGETHER = 10
EVENING = 0.25
THRUST_FIRST = 10.0
"""Where the thrust and its centre cannot both be kept, the thrust counts this much more."""


@dataclass(frozen=True)
class Gauges:
    """Readings round the shield, in mm."""

    values: Array
    levers: Array
    """(gauges, 2): right and up, on a circle of radius 1."""
    per_mrad: float
    """mm that a reading changes by as the tail turns 1 mrad towards it."""


@dataclass(frozen=True)
class Controls:
    pressures: Array
    areas: Array
    levers: Array
    span: tuple[float, float]
    """The least and most bar."""
    strokes: Gauges
    """Zeros where the log has none."""
    gaps: Gauges | None
    articulation: Array
    """mrad, right and up."""

    def centre_of(self, pressures: Array) -> Array:
        force = pressures * self.areas
        centre: Array = force @ self.levers / force.sum(axis=-1, keepdims=True)
        return centre

    @cached_property
    def spread(self) -> Array:
        """(groups, 2): the least change of pressures that shifts the centre, at the same thrust."""
        return np.asarray(np.linalg.pinv(self._acts)[:, :2], dtype=float)

    @cached_property
    def _acts(self) -> Array:
        """(3, groups): what each group's bar adds to the centre, and to the thrust as a share."""
        shares: Array = self.areas / (self.pressures @ self.areas)
        return np.vstack((self.levers.T * shares, shares))

    def _evening(self, step: float) -> Array:
        """Return a small change towards even pressures that leaves thrust and centre as they are.

        Without it, slips and roundings pile up until opposite groups have no range left to steer.
        """
        smooth = np.column_stack((self.levers, np.ones(len(self.areas))))
        even = smooth @ np.linalg.lstsq(self._acts @ smooth, self._acts @ self.pressures)[0]
        change: Array = EVENING * (even - self.pressures)
        return change * min(1.0, 0.5 * step / (np.abs(change).max() + 1e-9))

    def _fitted(self, wanted: Array, low: Array, high: Array) -> Array:
        """Return pressures within bounds. What one group cannot take, the others make up."""
        fitted, free = wanted.copy(), np.ones(len(wanted), dtype=bool)
        acts = self._acts * [[1.0], [1.0], [THRUST_FIRST]]
        while (outside := free & ((fitted < low) | (fitted > high))).any():
            free &= ~outside
            fitted[outside] = np.clip(fitted, low, high)[outside]
            fitted[free] += np.linalg.lstsq(acts[:, free], acts @ (wanted - fitted))[0]
        return fitted

    def rounded(self, shift: Array, rule: SteeringSettings) -> Array:
        """Return the pressures on the control's steps that come nearest a shift of the centre.

        Rounding each alone would lose a small shift, and change the thrust. So every way of
        rounding up or down is tried.
        """
        step = rule.step
        evened = self.pressures + self._evening(step)
        wanted = evened + self.spread @ shift
        low = np.maximum(self.pressures - rule.change, self.span[0])
        high = np.minimum(self.pressures + rule.change, self.span[1])
        # A group that is far outside the limits comes back as fast as it may.
        low, high = (
            np.minimum(low, self.pressures + rule.change - step),
            np.maximum(high, self.pressures - rule.change + step),
        )
        least, most = np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9)
        wanted = self._fitted(wanted, step * least, step * most)
        if len(wanted) > MOST_ROUNDED_TOGETHER:
            ways = np.rint(wanted / step)[None]
        else:
            ways = np.floor(wanted / step) + list(itertools.product((0, 1), repeat=len(wanted)))
        ways = step * np.clip(ways, least, most)
        missed = (((ways - wanted) @ self._acts.T) ** 2).sum(axis=1)
        # Of ways that are much alike, the one that touches fewest groups is the best.
        moved = np.abs(ways - evened) @ self._acts[2]
        ties = 1e-3 * np.linalg.norm((ways - wanted) * self._acts[2], axis=1)
        best: Array = ways[np.argmin(np.sqrt(missed) + 0.3 * moved + ties)]
        return best
