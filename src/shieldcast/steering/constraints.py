"""The jacks and gauges as the operator has them, and the constraints that they put on a plan."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shieldcast.arrays import Array
from shieldcast.settings.schema import SteeringSettings
from shieldcast.steering.response import Paths, Response
from shieldcast.steering.track import Track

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


class Limit(NamedTuple):
    name: str
    """Its key under [steering] in drive.toml."""
    values: Array
    """(plans, ...)."""
    low: float
    high: float
    weight: float
    """Where not all can be kept, the lighter gives way. An infinite one never does."""


def limits(
    response: Response,
    past: Track,
    controls: Controls,
    rule: SteeringSettings,
    paths: Paths,
    pressures: Array,
) -> Iterator[Limit]:
    """`pressures` is (plans, holds, groups), and `paths` is what follows from each plan."""
    changes = np.diff(pressures - controls.pressures, axis=1, prepend=0)
    yield Limit("change", changes, -rule.change, rule.change, np.inf)
    yield Limit("pressure", pressures, *controls.span, np.inf)

    def from_now(now: Array, ahead: Array) -> Array:
        return np.concatenate((np.broadcast_to(now, (len(ahead), 1, 2)), ahead), axis=1)

    ring = round(1 / response.spacing)
    head = from_now(past.head[-1], paths.head - paths.passing)[:, ::ring]
    tail = from_now(past.tail[-1], paths.tail - paths.passing)[:, ::ring]
    # The tail swings the wrong way in every turn, so holding it too would throw the head about.
    yield Limit("correction", np.diff(head, axis=1), -rule.correction, rule.correction, 1.0)
    lead = head - tail
    yield Limit("head_to_tail", lead[:, 1:], -rule.head_to_tail, rule.head_to_tail, 1.0)

    # Each ring is built square to the shield, so only the turn since then skews it in the tail.
    axis = response.axis_turns(response.faces_ahead(past.face[-1])).cumsum(axis=0)[ring - 1 :: ring]
    turns = (np.diff(lead, axis=1) + np.diff(axis, axis=0, prepend=0)) / response.length
    strokes = controls.strokes
    opposite = (strokes.levers @ strokes.levers.T).argmin(axis=1)
    pairs = {(min(pair), max(pair)) for pair in enumerate(opposite.tolist())}
    one, other = np.transpose([*sorted(pairs), (strokes.values.argmin(), strokes.values.argmax())])
    skew = _skewed(strokes, turns)
    most = rule.stroke_difference
    yield Limit("stroke_difference", skew[..., one] - skew[..., other], -most, most, 3.0)
    if controls.gaps:
        yield Limit("tail_gap", _skewed(controls.gaps, turns), rule.tail_gap, np.inf, 30.0)


def _skewed(gauges: Gauges, turns: Array) -> Array:
    """Return (plans, rings, gauges). The first ring starts as read, and later ones even."""
    start = np.full((turns.shape[1], len(gauges.values)), gauges.values.mean())
    start[0] = gauges.values
    skewed: Array = start + gauges.per_mrad * turns @ gauges.levers.T
    return skewed
