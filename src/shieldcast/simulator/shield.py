"""The shield's motion under its jacks and articulation, with an operator in the loop.

The shield is two rigid bodies joined at the articulation. Per metre of advance it turns by

    efficiency * 2 * articulation / length  -  gain * steerability * (felt moment - balance)

and travels along the direction it points in, plus the ground's crab. The first term is the
curvature of the circle through its head, joint and tail. The felt moment is the jack moment after
the machine's delay and lag. Angles to the design axis are small, and are kept in mm/m.

Every figure here is calibrated to the persistence errors reported for the Fangbai drive.
"""

import cmath
import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from shieldcast.arrays import Array
from shieldcast.simulator.ground import TrueGround
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.operator import Display, HumanOperator, Instruments, Operator, Settings
from shieldcast.simulator.series import (
    Vectors,
    directions,
    gauss_markov,
    lagged,
    leaky_sum,
    vectors,
)
from shieldcast.simulator.timeline import Timeline

# Pairs are horizontal, then vertical. Its own weight steadies the shield vertically.
_SHIFT = (0.160, 0.100)  # mm per step
_TILT = (0.022, 0.0060)  # mm/m per step
_FLEX = (0.022, 0.0060)  # mm/m per step
_PUSH_MEMORY = 1.6  # steps for which one push from the face lasts
_SWAY_MEMORY = 14.0  # steps in which the ground presses the shield back

_SLIPS_PER_METRE = 0.28
_SLIP = (8.5, 6.0)  # mm
_SLIP_TILT = (0.35, 0.02)  # mm/m
_SLIP_ROLL = 0.002  # degrees
_RESTART = 0.15  # a lurch on taking up thrust, relative to a slip
_SLIP_MEMORY = 45.0  # steps
_OVERCUT = 40.0  # mm of room to lurch into

_ROLL_RATE = 0.015  # degrees per metre, against the cutterhead's rotation
_ROLL_SHAKE = 0.0007  # degrees per step
_ROLL_TOLERATED = (0.05, 0.35)  # degrees, at which the crew reverses the cutterhead

_ARTICULATION_TRAVEL = 0.3  # m of advance over which the joint moves 63% of the way to its setting


@dataclass(frozen=True)
class Shaking:
    """The unsteered motion, by step.

    Attributes
    ----------
    unrest : ndarray
        The shield is shaken this hard. It is near 1 on average, and comes in spells.
    shift : ndarray of complex
        The whole shield is displaced by this, in mm.
    tilt : ndarray of complex
        The whole shield turns by this about its articulation, in mm/m.
    flex : ndarray of complex
        The joint gives by this, on top of the angle that it is set to, in mm/m.
    front_roll, rear_roll : ndarray
        They are in degrees, clockwise.
    """

    unrest: Array
    shift: Vectors
    tilt: Vectors
    flex: Vectors
    front_roll: Array
    rear_roll: Array


def draw_shaking(timeline: Timeline, ground: TrueGround, rng: np.random.Generator) -> Shaking:
    """Draw the unsteered motion. `ground` is given at the timeline's steps."""
    steps = len(timeline.advance)
    spells = 0.90 * gauss_markov(rng, steps, 20.0) + 0.35 * gauss_markov(rng, steps, 500.0)
    unrest = ground.roughness * np.exp(np.minimum(spells, 2.6) - 0.45)
    slips = rng.random(steps) < _SLIPS_PER_METRE * timeline.advance * ground.roughness
    lurching = np.where(slips, 1.0, _RESTART * timeline.restart)

    def sway(push: float, slip: float) -> Array:
        pushes = push * unrest * gauss_markov(rng, steps, _PUSH_MEMORY)
        lurches = slip * lurching * np.clip(rng.laplace(size=steps), -4.0, 4.0)
        return leaky_sum(pushes, _SWAY_MEMORY) + leaky_sum(lurches, _SLIP_MEMORY)

    def confined(shift: Array) -> Array:
        return _OVERCUT * np.tanh(shift / _OVERCUT)

    shift = vectors(confined(sway(_SHIFT[0], _SLIP[0])), confined(sway(_SHIFT[1], _SLIP[1])))
    tilt = vectors(sway(_TILT[0], _SLIP_TILT[0]), sway(_TILT[1], _SLIP_TILT[1]))
    flex = vectors(sway(_FLEX[0], 0.0), sway(_FLEX[1], 0.0))
    roll = _roll(timeline, ground, rng) + sway(_ROLL_SHAKE, _SLIP_ROLL)
    # The articulation joint has a little play, so the rear body rolls late and never quite alike.
    play = 0.02 * lagged(gauss_markov(rng, steps, 3000.0), 100.0)
    return Shaking(unrest, shift, tilt, flex, roll, lagged(roll, 0.7) + play)


def _roll(timeline: Timeline, ground: TrueGround, rng: np.random.Generator) -> Array:
    """Return the roll that the cutting torque builds up, turned back between rings."""
    torque = ground.roughness * np.exp(0.6 * gauss_markov(rng, len(timeline.advance), 150.0))
    twist = _ROLL_RATE * torque * timeline.advance
    ring = timeline.step_ring - 1
    by_ring = np.bincount(ring, twist)
    tolerated = rng.uniform(*_ROLL_TOLERATED, size=len(by_ring))
    senses = np.empty(len(by_ring))
    roll, sense = 0.0, rng.choice([-1.0, 1.0])
    for index, amount in enumerate(by_ring):
        if sense * roll > tolerated[index]:
            sense = -sense
        senses[index] = sense
        roll += sense * amount
    return np.cumsum(twist * senses[ring])


def move_shield(
    instruments: Instruments,
    timeline: Timeline,
    ground: TrueGround,
    shaking: Shaking,
    crews: HumanOperator,
    operator: Operator | None,
    handover: int,
) -> None:
    """Drive the shield from the design axis to the end of the timeline, one step at a time.

    Each step is recorded in `instruments.motion`. `ground` is given at the timeline's steps. The
    `crews` steer, except that an `operator` does from the excavation of ring `handover` on.
    """
    motion = instruments.motion
    machine = motion.machine
    front, rear = machine.face_to_articulation, machine.articulation_to_tail
    length = machine.face_to_tail
    bends = motion.front_chord - motion.rear_chord
    axis = (front * motion.front_chord + rear * motion.rear_chord) / length
    axis_turns = np.diff(axis, prepend=axis[0])
    seconds, rings = timeline.seconds[timeline.advancing], timeline.step_ring

    heads, joints, tails, shares = motion.head, motion.joint, motion.tail, motion.jack_shares
    pending: deque[complex] = deque()
    settings = None
    following = machine.articulation_efficiency * 2 / length
    # `offset` is the joint's deviation and `trend` the slope of the tail-to-head line, less sway.
    offset = trend = head = tail = 0j
    articulation = bend = complex(bends[0])
    felt = complex(ground.balance[0])
    chainage = 0.0

    for step, ring in enumerate(rings.tolist()):
        display = Display(seconds.item(step), ring, chainage, head, tail, bend, step, instruments)
        chosen = crews.steer(display)
        if operator is not None and ring >= handover:
            chosen = operator.steer(display)
        if chosen is not settings:
            settings = chosen
            share, moment = _distribute(settings, machine)
        shares[step] = share

        advance = timeline.advance.item(step)
        chainage += advance
        pending.append(moment)
        if len(pending) > machine.response_delay:
            felt += (pending.popleft() - felt) * _closing(advance, machine.response_lag)
        wanted = crews.articulation if chosen.articulation is None else chosen.articulation
        articulation += (wanted - articulation) * _closing(advance, _ARTICULATION_TRAVEL)

        excess = (felt - ground.balance.item(step)) * ground.steerability.item(step)
        push = complex(machine.horizontal_gain * excess.real, machine.vertical_gain * excess.imag)
        trend += (following * articulation - push) * advance - axis_turns.item(step)
        offset += (trend + ground.crab.item(step)) * advance

        # Bending more than the axis does throws head and tail to the same side of the joint.
        bend = bends.item(step)
        throw = (articulation + shaking.flex.item(step) - bend) * front * rear / length
        slope = trend + shaking.tilt.item(step)
        joints[step] = joint = offset + shaking.shift.item(step)
        heads[step] = head = joint + front * slope + throw
        tails[step] = tail = joint - rear * slope + throw


def _closing(advance: float, distance: float) -> float:
    """Return the share of a gap that a first-order lag of `distance` metres closes in a step."""
    return -math.expm1(-advance / distance) if distance else 1.0


def _distribute(settings: Settings, machine: Machine) -> tuple[Array, complex]:
    """Return each group's force over the mean of all groups, and the jack moment."""
    jacks = np.array(settings.jacks, dtype=np.float64)
    groups = len(machine.jack_bearings)
    if jacks.shape != (groups,) or not (jacks.min() >= 0 and 0 < jacks.sum() < math.inf):
        raise ValueError(
            f"The operator set the jacks to {settings.jacks}. "
            f"Give {groups} finite pressures, none negative and not all zero."
        )
    if not cmath.isfinite(settings.articulation or 0j):
        raise ValueError(
            f"The operator set the articulation to {settings.articulation}. "
            "Give a finite angle, or None to leave it to the crews."
        )
    forces = jacks * machine.area_shares
    share = forces / forces.mean()
    return share, complex(share @ directions(machine.jack_bearings)) / groups
