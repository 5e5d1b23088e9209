"""Model-predictive control: the moves of the thrust that best hold the target line.

The paths are linear in the moves, so this is a quadratic programme. Limits on the jacks are hard
constraints, and limits on the path are soft. The first move is rounded to the controls' steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shieldcast.arrays import Array
from shieldcast.settings.schema import SteeringSettings
from shieldcast.steering.controls import DIRECTIONS, Controls, Gauges
from shieldcast.steering.kalman import POSITION
from shieldcast.steering.prediction import PathModel, PathOrigin
from shieldcast.steering.quadratic import TOLERANCE, Limit, at, exceeded, solve
from shieldcast.steering.response import AXIS, JOINT
from shieldcast.steering.track import MRAD
from shieldcast.tunnel.alignment import TargetLine

DELAY_RINGS = 0.15
"""An operator is expected to take this long over setting the pressures."""
HOLD_STARTS = (0, 1, 2, 3, 5, 8, 12, 18, 27)
"""Moves are blocked at these holds. Far ones are few, since they will be planned again."""
MOVE = 0.01
"""The solver's unit is this many radii, so that moves and deviations are of a like size."""
ARTICULATION_STEP = 0.01 * MRAD


class Manoeuvre(NamedTuple):
    """What to set now, and the paths with and without the change."""

    pressures: Array
    articulation: Array | None
    """The joint's angles are in mrad, or None where they are not the operator's to set."""
    advised: Array
    unchanged: Array
    turn: Array
    """The shield should turn by this many mrad in the next ring, right and up."""
    unmet: dict[str, float]
    """These limits cannot be kept, and are exceeded by this much."""
    binding: list[str]
    """These limits are kept, and hold the plan back."""


class _Solution(NamedTuple):
    """The best moves. The last three are under no move and under each unit move."""

    moves: Array
    binding: list[str]
    paths: Array
    path_limits: list[Limit]
    turns: Array


@dataclass(frozen=True)
class Planner:
    """The cost is the squares of the four deviations, summed by ring, plus that of the moves."""

    predictor: PathModel
    rule: SteeringSettings
    move_cost: float = 1.0
    """A move that changes the turn by 1 mm a ring costs this many mm² rings."""
    deadband: float = 0.0
    """A first move of fewer radii than this is not worth making."""

    @property
    def hold(self) -> int:
        """One set of pressures is held over this many stations."""
        return int(np.ceil(self.rule.hold / self.predictor.response.spacing - 1e-9))

    @property
    def hold_rings(self) -> float:
        return self.hold * self.predictor.response.spacing

    @cached_property
    def blocks(self) -> tuple[Array, Array]:
        """These are the share of each move that is made by each station, and its holds."""
        count, spacing = len(self.predictor.metres), self.predictor.response.spacing
        starts = self.hold * np.array([each for each in HOLD_STARTS if each * self.hold < count])
        holds = np.diff(starts, append=max(count, starts[-1] + self.hold)) / self.hold
        since = np.arange(1, count + 1) - starts[:, None] - DELAY_RINGS / spacing
        return np.clip(since / np.where(holds > 1, holds * self.hold, 1)[:, None], 0, 1), holds

    @cached_property
    def effects(self) -> Array:
        """This is the path that each move of one unit adds, in both planes at once."""
        response, made = self.predictor.response, self.blocks[0]
        shifts = np.pad(MOVE * made.T, ((1, 0), (0, 0)))[..., None] * np.ones(2)
        return self.predictor.effect(response.by_jacks(shifts)[1:].swapaxes(0, 1))

    @cached_property
    def _gains(self) -> Array:
        """The shape is (planes, moves, points of a path)."""
        return np.moveaxis(self.effects, 2, 0).reshape(2, len(self.effects), -1)

    def hessian(self, move_cost: float) -> Array:
        """Return (planes, moves, moves). A gain's variance adds to the expected cost of a move."""
        response, gains = self.predictor.response, self._gains
        caution = 1 + response.uncertainty[:, None, None] ** 2
        turn = MOVE * np.sqrt(response.jacks.sum(axis=1).prod()) / response.spacing
        rings = self.blocks[1] * self.hold_rings
        penalty = np.diag(move_cost * turn**2 / rings / response.spacing)
        hessian: Array = caution * gains @ gains.mT + penalty
        return hessian

    def feedback(self, move_cost: float) -> Array:
        """Return the weights on a path's errors that give the unlimited first move, in radii."""
        weights = -MOVE * np.linalg.solve(self.hessian(move_cost), self._gains)[:, 0]
        return weights.reshape(2, -1, 2).swapaxes(0, 1)

    @cached_property
    def _joint_hessian(self) -> Array:
        """Both planes' moves are in one row, by move and then by plane."""
        blocks: Array = np.einsum("pij,pq->ipjq", self.hessian(self.move_cost), np.eye(2))
        return blocks.reshape(2 * len(self.effects), -1)

    def wanted(self, origin: PathOrigin, controls: Controls, target: TargetLine) -> Array:
        """Return the first move in radii, if the crews' usual range were no limit, or else zero."""
        move: Array = MOVE * self._solved(origin, controls.unusual, target).moves[:2]
        return move if np.hypot(*move) > self.deadband else np.zeros(2)

    def plan(self, origin: PathOrigin, controls: Controls, target: TargetLine) -> Manoeuvre:
        """Return the best plan. It raises `UnsolvedError` if the solver does not converge."""
        joint, short = self._articulation(origin)
        solution, binding, paths, soft, turns = self._solved(origin, controls, target)
        count = len(solution)

        def begun_with(pressures: Array) -> Array:
            """Return the moves, with the second making up for what the first leaves out."""
            lost = solution[:2] - (controls.centre_of(pressures) - controls.centre) / MOVE
            return solution + np.append([-lost, lost], np.zeros(count))[:count]

        unmet, move, pressures = exceeded(soft, solution), MOVE * solution[:2], controls.pressures
        if_left = exceeded(soft, begun_with(pressures)) | _beyond(controls, pressures)
        if np.hypot(*move) > self.deadband or if_left:
            pressures = controls.shifted(move)
        solution = begun_with(pressures)
        unmet |= _beyond(controls, pressures)
        # The limit on change that a later move meets does not hold back pressures that stay.
        ignored = [*unmet, *["change"] * np.array_equal(pressures, controls.pressures)]
        unmet |= {"articulation": short} if short > 0.005 else {}
        return Manoeuvre(
            pressures=pressures,
            articulation=joint[0] if self.predictor.response.articulated else None,
            advised=at(paths, solution)[: self.predictor.ahead],
            unchanged=self._unchanged(origin, controls),
            turn=at(turns, solution)[0],
            unmet=unmet,
            binding=[name for name in binding if name not in ignored],
        )

    def follow(
        self, origin: PathOrigin, controls: Controls, target: TargetLine, pressures: Array
    ) -> Manoeuvre:
        """Return what would come of (holds, groups) pressures, the last of which stay."""
        hold = (np.arange(len(self.predictor.metres)) // self.hold).clip(max=len(pressures) - 1)
        joint, _ = self._articulation(origin)
        joint = joint - joint[0] + origin.articulation  # The crew goes on fitting it as they have.
        path = self._path(origin, controls.centre_of(pressures)[hold], joint)
        unmoved = self._path(origin, controls.centre, joint)
        line = line_ahead(self.predictor, target)
        soft, turns = self._path_limits(origin, controls, path[None], unmoved, line)
        change = np.abs(np.diff(pressures, axis=0, prepend=controls.pressures[None]))
        limits = [Limit("change", change[None], self.rule.change, np.inf), *soft]
        unmet = exceeded(limits, np.zeros(0)) | _beyond(controls, pressures)
        unchanged = self._unchanged(origin, controls)
        return Manoeuvre(
            pressures[0], None, path[: len(unchanged)], unchanged, turns[0, 0], unmet, []
        )

    def _solved(self, origin: PathOrigin, controls: Controls, target: TargetLine) -> _Solution:
        path = self._path(origin, controls.centre, self._articulation(origin)[0])
        line, count = line_ahead(self.predictor, target), 2 * len(self.effects)
        # Everything is linear in the moves, so no move and each unit move tell all.
        moves = np.eye(count + 1, count, -1).reshape(count + 1, -1, 2)
        paths = path + np.einsum("amp,mnpo->anpo", moves, self.effects)
        gradient = np.einsum("mnpo,npo->mp", self.effects, path - line).ravel()
        soft, turns = self._path_limits(origin, controls, paths, path, line)
        limits = [*_jack_limits(controls, moves), *soft]
        return _Solution(*solve(self._joint_hessian, gradient, limits), paths, soft, turns)

    def _path(self, origin: PathOrigin, centres: Array, joint: Array) -> Array:
        predictor, shape = self.predictor, (len(self.predictor.metres), 2)
        forced = predictor.forced_ahead(
            origin, *(np.broadcast_to(each, shape) for each in (centres, joint))
        )
        return predictor.free(origin.state) + predictor.effect(forced)

    def _unchanged(self, origin: PathOrigin, controls: Controls) -> Array:
        return self._path(origin, controls.centre, origin.articulation)[: self.predictor.ahead]

    def _articulation(self, origin: PathOrigin) -> tuple[Array, float]:
        """Return the joint's angles that follow the axis, and the degrees beyond its limit."""
        response, metres = self.predictor.response, self.predictor.metres
        limit = self.rule.articulation
        if not (response.articulated and limit):
            return np.tile(origin.articulation, (len(metres), 1)), 0.0
        bend = response.axis_turns(origin.face + metres + response.step / 2)
        coefficients = response.coefficients
        wanted = -bend * coefficients[:, AXIS] / coefficients[:, JOINT].sum(axis=1)
        most = np.floor(limit * MRAD / ARTICULATION_STEP + 1e-9)
        joint = ARTICULATION_STEP * np.clip(np.rint(wanted / ARTICULATION_STEP), -most, most)
        return joint, float(np.abs(wanted[: self.predictor.ahead]).max() / MRAD - limit)

    def _path_limits(
        self, origin: PathOrigin, controls: Controls, paths: Array, unmoved: Array, line: Array
    ) -> tuple[list[Limit], Array]:
        """Return the limits on some plans' paths, and each plan's turn in each ring, in mrad.

        `unmoved` is the path with no move, and `line` is the target line.
        """
        predictor, rule, response = self.predictor, self.rule, self.predictor.response
        ring, ahead = round(1 / response.spacing), predictor.ahead
        # A sway that dies away is not steering, so it counts against no limit.
        sway = predictor.free(origin.state) - predictor.free(origin.state, sway=False)
        paths = np.concatenate((paths, unmoved[None])) - sway
        now = np.broadcast_to(origin.state @ POSITION.T, paths[:, :1].shape)
        head, tail = np.moveaxis(np.hstack((now, paths[:, :ahead]))[:, ::ring], -1, 0)
        lead, steered = (head - tail)[:-1], _both_ways(np.diff(head, axis=1))
        # Nor is a drift away from the line, unless a move hastens it. The tail swings the wrong way
        # in every turn, so holding it too would throw the head about.
        drift = steered[-1] * (_both_ways(head[-1, 1:] - line[ring - 1 : ahead : ring, :, 0]) > 0)
        limits = [
            Limit("correction", steered[:-1], np.maximum(rule.correction, drift), 1.0),
            Limit("head_to_tail", _both_ways(lead[:, 1:]), rule.head_to_tail, 1.0),
        ]
        if rule.return_radius:
            most = 1000 * response.length * response.ring_width / rule.return_radius
            limits.append(Limit("return_radius", _both_ways(np.diff(lead, axis=1)), most, 1.0))

        # Each ring is built square to the shield, so only the turn since then skews it in the tail.
        axis = response.axis_turns(origin.face + predictor.metres[:ahead]).cumsum(axis=0)
        turns = np.diff(lead, axis=1) + np.diff(axis[ring - 1 :: ring], axis=0, prepend=0)
        turns /= response.length
        strokes = controls.strokes
        opposite = (strokes.levers @ strokes.levers.T).argmin(axis=1)
        pairs = {(min(pair), max(pair)) for pair in enumerate(opposite.tolist())}
        extremes = strokes.values.argmin(), strokes.values.argmax()
        one, other = np.transpose([*sorted(pairs), extremes])
        skew = _skewed(strokes, turns, controls.ring_left)
        differences = _both_ways(skew[..., one] - skew[..., other])
        limits.append(Limit("stroke_difference", differences, rule.stroke_difference, 3.0))
        if controls.gaps:
            gaps = _skewed(controls.gaps, turns, controls.ring_left)
            limits.append(Limit("tail_gap", -gaps, -rule.tail_gap, 30.0))
        return limits, turns


def line_ahead(predictor: PathModel, target: TargetLine) -> Array:
    """Return the target line as a path. The head is a shield's length further along it."""
    response = predictor.response
    ends = predictor.metres + response.length, predictor.metres
    return np.stack([target.ahead(metres / response.ring_width) for metres in ends], axis=-1)


def _jack_limits(controls: Controls, moves: Array) -> Iterator[Limit]:
    """Yield the sides of the polygons that each move, and the sum of the moves, stay within."""
    now, reach, (low, high) = controls.pressures, controls.move_reach, controls.span
    each, total = moves @ DIRECTIONS.T, moves.cumsum(axis=1) @ DIRECTIONS.T
    # The first move is limited by both at once, and a far one is spread over several holds.
    yield Limit("change", each[:, :4], reach / MOVE, np.inf)
    first = controls.reach(*(end - now for end in controls.next_span))
    yield Limit("pressure", each[:, 0], np.where(first < reach, first, np.inf) / MOVE, np.inf)
    span = controls.reach(low - now, high - now)
    yield Limit("pressure", total, span / MOVE, np.inf)
    # A thrust that is too far out comes back nearly as fast as those limits allow.
    out, radius = DIRECTIONS @ controls.centre, np.hypot(*controls.centre)
    inwards = np.min(np.minimum(first, span)[out < 0] / -out[out < 0], initial=1.0)
    room = max(controls.eccentricity, radius * (1 - 0.9 * inwards)) - out
    yield Limit("eccentricity", total, room / MOVE, np.inf)


def _beyond(controls: Controls, pressures: Array) -> dict[str, float]:
    """Return the limits on the jacks that some pressures exceed, and by how much."""
    low, high = controls.span
    outside = float(np.maximum(low - pressures, pressures - high).max())
    off = float(np.hypot(*controls.centre_of(pressures).T).max() - controls.eccentricity)
    found = {"pressure": outside} if outside > TOLERANCE else {}
    return found | ({"eccentricity": off} if off > MOVE * TOLERANCE else {})


def _both_ways(values: Array) -> Array:
    return np.stack((values, -values), axis=-1)


def _skewed(gauges: Gauges, turns: Array, left: float) -> Array:
    """Return (plans, rings, gauges), as each ring ends.

    The ring being driven starts as read, with a share `left` to go. Later ones start even.
    """
    change = gauges.per_mrad * turns @ gauges.levers.T
    return np.hstack((gauges.values + left * change[:, :1], gauges.values.mean() + change))
