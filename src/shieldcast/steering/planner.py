"""Model-predictive control of the shield: the moves of the thrust that best follow a return curve.

The paths are linear in the moves, so this is a quadratic programme. Limits on the jacks are hard
constraints, and limits on the path are soft. The first move is rounded to the controls' steps.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shieldcast.arrays import Array
from shieldcast.geometry.cross_section import thrust_centre
from shieldcast.settings.schema import SteeringSettings
from shieldcast.steering.response import Paths, Response
from shieldcast.steering.track import MRAD, Track

# Chosen in closed loop, on simulator seeds below 100.
HEAD_WEIGHT = 4.0
"""The head outweighs the tail, which follows it and swings the wrong way at first."""
MOVE_COST = 6.0
"""A shift of the thrust by 0.1 radii costs as much as this many mm² of mean deviation."""
RETURN_LENGTHS = 0.3
"""The last of a return dies away over this share of the shield's length."""
RETURN_PACE = 0.8
"""A return uses this share of the correction allowed in a ring."""

DELAY_RINGS = 0.15
"""An operator is expected to take this long over setting the pressures."""
HOLD_STARTS = (0, 1, 2, 3, 5, 8, 12)
"""Moves are blocked at these holds. Far ones are few, since they will be planned again."""
MOVE = 0.01
"""The solver's unit is this many radii, so that moves and deviations are of a like size."""
SLACK_COST = 100.0
"""Each mm beyond the lightest limit costs this many mm², which no return is worth."""
TOLERANCE = 0.1
"""The solver's own tolerance may make a limit seem exceeded by this many mm or bar."""
UNCONVERGED = 2.0
"""A solution that exceeds a limit on the jacks by this many bar has not converged."""

ARTICULATION_STEP = 0.01 * MRAD
MOST_ROUNDED_TOGETHER = 10
EQUALISING = 0.25
"""Each move removes this share of the unevenness between groups that steers nothing."""
THRUST_FIRST = 10.0
"""Where the thrust and its centre cannot both be kept, the thrust counts this much more."""


@dataclass(frozen=True)
class Gauges:
    """Readings round the shield, in mm."""

    values: Array
    levers: Array
    """The shape is (gauges, 2): right and up, on a circle of radius 1."""
    per_mrad: float
    """A reading changes by this many mm as the tail turns 1 mrad towards it."""


@dataclass(frozen=True)
class Controls:
    """The jacks and gauges as the operator has them. Pressures and their `span` are in bar."""

    pressures: Array
    areas: Array
    levers: Array
    span: tuple[float, float]
    strokes: Gauges
    """The strokes are zeros where the log has none."""
    gaps: Gauges | None
    articulation: Array
    """The joint's angles are in mrad, right and up."""

    def centre_of(self, pressures: Array) -> Array:
        centres = thrust_centre(np.atleast_2d(pressures), self.areas, self.levers)
        return centres.reshape(*pressures.shape[:-1], 2)

    @cached_property
    def spread(self) -> Array:
        """The shape is (groups, 2): the least change that shifts the centre, at the same thrust."""
        return np.asarray(np.linalg.pinv(self._jacobian)[:, :2], dtype=float)

    @cached_property
    def _jacobian(self) -> Array:
        """A group's column is what one bar adds to the centre, and to the thrust as a share."""
        shares: Array = self.areas / (self.pressures @ self.areas)
        return np.vstack((self.levers.T * shares, shares))

    def _equalising_change(self, step: float) -> Array:
        """Return a small change towards even pressures that leaves thrust and centre as they are.

        Without it, slips and roundings pile up until opposite groups have no range left to steer.
        """
        smooth = np.column_stack((self.levers, np.ones(len(self.areas))))
        even = smooth @ np.linalg.lstsq(self._jacobian @ smooth, self._jacobian @ self.pressures)[0]
        change: Array = EQUALISING * (even - self.pressures)
        return change * min(1.0, 0.5 * step / (np.abs(change).max() + 1e-9))

    def _bounded(self, wanted: Array, low: Array, high: Array) -> Array:
        """Return pressures within bounds. What one group cannot take, the others make up."""
        fitted, free = wanted.copy(), np.ones(len(wanted), dtype=bool)
        jacobian = self._jacobian * [[1.0], [1.0], [THRUST_FIRST]]
        while (outside := free & ((fitted < low) | (fitted > high))).any():
            free &= ~outside
            fitted[outside] = np.clip(fitted, low, high)[outside]
            fitted[free] += np.linalg.lstsq(jacobian[:, free], jacobian @ (wanted - fitted))[0]
        return fitted

    def rounded(self, shift: Array, rule: SteeringSettings) -> Array:
        """Return the pressures on the control's steps that come nearest a shift of the centre.

        Rounding each alone would lose a small shift, and change the thrust. So every way of
        rounding up or down is tried.
        """
        step = rule.step
        evened = self.pressures + self._equalising_change(step)
        wanted = evened + self.spread @ shift
        low = np.maximum(self.pressures - rule.change, self.span[0])
        high = np.minimum(self.pressures + rule.change, self.span[1])
        # A group that is far outside the limits comes back as fast as it may.
        low = np.minimum(low, self.pressures + rule.change - step)
        high = np.maximum(high, self.pressures - rule.change + step)
        least, most = np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9)
        wanted = self._bounded(wanted, step * least, step * most)
        if len(wanted) > MOST_ROUNDED_TOGETHER:
            ways = np.rint(wanted / step)[None]
        else:
            ways = np.floor(wanted / step) + list(itertools.product((0, 1), repeat=len(wanted)))
        ways = step * np.clip(ways, least, most)
        missed = (((ways - wanted) @ self._jacobian.T) ** 2).sum(axis=1)
        # Of ways that are much alike, the one that touches fewest groups is the best.
        moved = np.abs(ways - evened) @ self._jacobian[2]
        ties = 1e-3 * np.linalg.norm((ways - wanted) * self._jacobian[2], axis=1)
        best: Array = ways[np.argmin(np.sqrt(missed) + 0.3 * moved + ties)]
        return best


class Limit(NamedTuple):
    """A constraint on `values` of (plans, ...), named by its key under [steering] in drive.toml."""

    name: str
    values: Array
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
    """Yield the constraints on (plans, holds, groups) pressures, and on each plan's `paths`."""
    changes = np.diff(pressures - controls.pressures, axis=1, prepend=0)
    yield Limit("change", changes, -rule.change, rule.change, np.inf)
    yield Limit("pressure", pressures, *controls.span, np.inf)

    def from_now(now: Array, ahead: Array) -> Array:
        return np.concatenate((np.broadcast_to(now, (len(ahead), 1, 2)), ahead), axis=1)

    ring = round(1 / response.spacing)
    head = from_now(past.head[-1], paths.head - paths.transient)[:, ::ring]
    tail = from_now(past.tail[-1], paths.tail - paths.transient)[:, ::ring]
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


class UnsolvedError(Exception):
    """The solver's answer is not a plan."""


@dataclass(frozen=True)
class Manoeuvre:
    """What to set now, and the paths of (stations ahead, planes) with and without the change."""

    pressures: Array
    articulation: Array | None
    """The joint's angles are in mrad, or None where they are not the operator's to set."""
    advised: Paths
    unchanged: Paths
    unmet: dict[str, float]
    """These limits cannot be kept, and are exceeded by this much."""
    binding: list[str]
    """These limits are kept, and hold the plan back."""


def hold_stations(response: Response, rule: SteeringSettings) -> int:
    """Return the stations over which one set of pressures is held."""
    return int(np.ceil(rule.hold / response.spacing - 1e-9))


def follow(
    response: Response, past: Track, controls: Controls, rule: SteeringSettings, pressures: Array
) -> Manoeuvre:
    """Return what would come of (holds, groups) pressures, the last of which stay."""
    hold = (np.arange(response.ahead) // hold_stations(response, rule)).clip(max=len(pressures) - 1)
    as_now = np.tile(controls.centre_of(controls.pressures), (len(hold), 1))
    centres = np.array([controls.centre_of(pressures)[hold], as_now])
    joint, _ = articulation(response, past, controls, rule)
    joint = joint - joint[0] + controls.articulation  # The crew goes on fitting it as they have.
    joints = np.array([joint, 0 * joint + controls.articulation])
    head, tail, transient = response.paths(past, np.array([len(past) - 1]), centres, joints)
    paths = Paths(head[:1], tail[:1], transient)
    bounds = limits(response, past, controls, rule, paths, pressures[None])
    unmet = _exceeded(list(bounds), np.zeros(0))
    followed, unchanged = (Paths(head[at], tail[at], transient[0]) for at in (0, 1))
    return Manoeuvre(pressures[0], None, followed, unchanged, unmet, [])


def plan(
    response: Response, past: Track, controls: Controls, rule: SteeringSettings, target: Array
) -> Manoeuvre:
    """Return the best plan. `target` is the target line's height in mm, by ring from this one."""
    ahead, now = response.ahead, np.array([len(past) - 1])
    starts = np.array(HOLD_STARTS) * hold_stations(response, rule)
    delay = DELAY_RINGS / response.spacing
    held = np.clip(np.arange(1, ahead + 1)[:, None] - starts[starts < ahead] - delay, 0, 1)
    count = 2 * held.shape[1]
    joint, short = articulation(response, past, controls, rule)

    # Everything is linear in the moves, so no move and each unit move tell all.
    moves = np.vstack((np.zeros(count), MOVE * np.eye(count))).reshape(count + 1, -1, 2)
    centres = controls.centre_of(controls.pressures) + held @ moves
    joints = np.concatenate(
        (np.broadcast_to(joint, centres.shape), [0 * joint + controls.articulation])
    )
    *parts, transient = response.paths(past, now, np.concatenate((centres, centres[:1])), joints)
    paths = Paths(parts[0][:-1], parts[1][:-1], transient)

    head, tail = _return_curve(response, past, rule, target)
    errors = np.hstack((np.sqrt(HEAD_WEIGHT) * (paths.head - head), paths.tail - tail))
    by_hold = controls.pressures + (moves @ controls.spread.T).cumsum(axis=1)
    bounds = list(limits(response, past, controls, rule, paths, by_hold))
    solution, binding = _solve(errors / np.sqrt(ahead), bounds)

    pressures = controls.rounded(MOVE * solution[:2], rule)
    unmet = _exceeded([limit for limit in bounds if limit.weight < np.inf], solution)
    outside = max(controls.span[0] - pressures.min(), pressures.max() - controls.span[1])
    unmet |= {"pressure": float(outside)} if outside > TOLERANCE else {}
    unmet |= {"articulation": short} if short > 0.005 else {}
    # The next move makes up for the rounding of this one.
    lost = solution[:2] - (controls.centre_of(pressures) - centres[0, 0]) / MOVE
    solution[:4] += np.concatenate((-lost, lost))[:count]
    return Manoeuvre(
        pressures=pressures,
        articulation=joint[0] if response.articulated else None,
        advised=Paths(_at(paths.head, solution), _at(paths.tail, solution), transient[0]),
        unchanged=Paths(parts[0][-1], parts[1][-1], transient[0]),
        unmet=unmet,
        binding=[name for name in binding if name not in unmet],
    )


def articulation(
    response: Response, past: Track, controls: Controls, rule: SteeringSettings
) -> tuple[Array, float]:
    """Return the joint's angles that follow the axis, and the degrees that its limit cuts off."""
    if not (response.articulated and rule.articulation):
        return np.tile(controls.articulation, (response.ahead, 1)), 0.0
    coefficients = np.array([model.coefficients for model in response.turning])
    bend = response.axis_turns(response.faces_ahead(past.face[-1]) + response.step / 2)
    wanted = -bend * coefficients[:, -3] / coefficients[:, -2:].sum(axis=1)
    most = np.floor(rule.articulation * MRAD / ARTICULATION_STEP + 1e-9)
    joint = ARTICULATION_STEP * np.clip(np.rint(wanted / ARTICULATION_STEP), -most, most)
    return joint, float(np.abs(wanted).max() / MRAD - rule.articulation)


def _return_curve(
    response: Response, past: Track, rule: SteeringSettings, target: Array
) -> tuple[Array, Array]:
    """Return where the head and the tail should be at each station.

    The curve closes on the target line at a steady pace, then eases in. The head is a shield's
    length further along it, which is how the tail comes to be there in time. Rings are built where
    the tail is, so a shield that always crabs holds its head off the line, and not its tail.
    """
    along = response.ring_width * np.arange(len(target))
    off = past.tail[-1] - [0.0, target[0]]
    pace = RETURN_PACE * rule.correction / response.ring_width
    ease = RETURN_LENGTHS * response.length
    steady = np.maximum(np.abs(off) / pace - ease, 0.0)

    def curve(metres: Array) -> Array:
        x = metres[:, None]
        decay = np.exp(-np.maximum(x - steady, 0) / ease)
        left = (np.abs(off) - pace * np.minimum(x, steady)) * decay
        line: Array = np.sign(off) * left + np.interp(x, along, target) * [0.0, 1.0]
        return line

    metres = response.metres
    lead = np.clip(response.usual_lead, -rule.head_to_tail, rule.head_to_tail)
    return curve(metres + response.length) + lead, curve(metres)


def _exceeded(bounds: list[Limit], solution: Array) -> dict[str, float]:
    exceeded = {}
    for limit in bounds:
        values = _at(limit.values, solution)
        if (by := max(limit.low - values.min(), values.max() - limit.high)) > TOLERANCE:
            exceeded[limit.name] = float(by)
    return exceeded


def _at(values: Array, solution: Array) -> Array:
    """Return what some moves give, from the `values` under no move and under each unit move."""
    found: Array = values[0] + np.tensordot(solution, values[1:] - values[0], axes=1)
    return found


def _solve(errors: Array, bounds: list[Limit]) -> tuple[Array, list[str]]:
    """Return the best moves, and the limits that bind.

    A limit on the path has a slack, which costs so much that it is used only where nothing else
    will do. It is one for each row, so that a breach that is here already does not excuse a later
    one. A limit on the jacks has none, and is widened to the present pressures.
    """
    count = len(errors) - 1
    flat = errors.reshape(count + 1, -1)
    gains = flat[1:] - flat[0]
    hessian = gains @ gains.T + MOVE_COST * (MOVE / 0.1) ** 2 * np.eye(count)
    gradient = gains @ flat[0]

    values = np.hstack([limit.values.reshape(count + 1, -1) for limit in bounds])
    owner = np.repeat(np.arange(len(bounds)), [limit.values[0].size for limit in bounds])
    low, high, weight = np.array([limit[2:] for limit in bounds])[owner].T
    # Each row is an upper bound, and most are never near, so they are added as they are violated.
    rows = np.vstack(((values[1:] - values[0]).T, (values[0] - values[1:]).T))
    room = np.concatenate((high - values[0], values[0] - low))
    owner, weight = np.tile(owner, 2), np.tile(weight, 2)
    room = np.where(np.isinf(weight), np.maximum(room, 0.0), room)

    solution = np.asarray(np.linalg.solve(hessian, -gradient), dtype=float)
    active = np.zeros(len(rows), dtype=bool)
    while (broken := (rows @ solution > room + TOLERANCE / 10) & ~active).any():
        active |= broken
        solution = _solve_with_slacks(hessian, gradient, rows[active], room[active], weight[active])
    tight = np.unique(owner[active & (rows @ solution > room - TOLERANCE)])
    return solution, [bounds[at].name for at in tight]


def _solve_with_slacks(
    hessian: Array, gradient: Array, rows: Array, room: Array, weight: Array
) -> Array:
    """Solve the quadratic programme, with a costly slack on each row of finite weight."""
    import osqp  # It is slow to import, and most commands never steer.
    from scipy.sparse import csc_matrix

    soft = np.isfinite(weight)
    count, slacks = len(gradient), soft.sum()
    # Slacks counted in mm, or in their cost, often fail to converge. Halfway between, they do.
    scale = np.sqrt(SLACK_COST * weight[soft])
    apart = np.zeros((slacks, count))
    solver = osqp.OSQP(algebra="builtin")
    solver.setup(
        P=csc_matrix(np.block([[hessian, apart.T], [apart, 0.2 * np.eye(slacks)]])),
        q=np.concatenate((gradient, scale)),
        A=csc_matrix(
            np.block([[rows, -np.eye(len(room))[:, soft] / scale], [apart, -np.eye(slacks)]])
        ),
        l=np.full(len(room) + slacks, -np.inf),
        u=np.concatenate((room, np.zeros(slacks))),
        eps_abs=1e-5,
        eps_rel=1e-5,
        eps_prim_inf=1e-14,  # There is always a solution, but large slacks can pass for none.
        max_iter=10_000,
        verbose=False,
    )
    found = solver.solve(raise_error=False)
    moves = np.array(found.x[:count], dtype=float)
    if "infeasible" in found.info.status or not (rows @ moves < room + UNCONVERGED)[~soft].all():
        raise UnsolvedError
    return moves
