"""The limits on a plan, as bounds on quantities that are linear in its moves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shieldcast.drive.steering_settings import SteeringSettings
from shieldcast.steering.controls import Controls, Gauges
from shieldcast.steering.response import Paths, Response
from shieldcast.steering.track import Track
from shieldcast.streaming import Array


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
