"""The shield's motion under its jacks and articulation, with an operator in the loop.

The shield is two rigid bodies joined at the articulation. Per metre of advance it turns by

    efficiency * 2 * articulation / length  -  gain * steerability * (felt moment - balance)

and travels along the direction it points in, plus the ground's crab. The first term is the
curvature of the circle through its head, joint and tail. The felt moment is the jack moment after
the machine's delay and lag. Ground with a leak also turns it back towards the direction of the
design axis. Angles to that axis are small, and are kept in mm/m.
"""

import cmath
import math
from collections import deque

import numpy as np

from shieldcast.arrays import Array
from shieldcast.simulator.conditions import Conditions
from shieldcast.simulator.ground import TrueGround
from shieldcast.simulator.logger import Logger
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.operator import Display, HumanOperator, Instruments, Operator, Settings
from shieldcast.simulator.series import directions

_ARTICULATION_TRAVEL = 0.3  # m of advance over which the joint moves 63% of the way to its setting


def move_shield(
    logger: Logger,
    ground: TrueGround,
    conditions: Conditions,
    crews: HumanOperator,
    operator: Operator | None,
    handover: int,
) -> None:
    """Drive the shield from the design axis to the end of the timeline, one step at a time.

    Each step is recorded in `logger.motion`. `ground` is given at the timeline's steps. The
    `crews` steer, except where an `operator` does, from the excavation of ring `handover` on.
    """
    motion, timeline, shaking = logger.motion, logger.timeline, logger.shaking
    machine = motion.machine
    front, rear = machine.face_to_articulation, machine.articulation_to_tail
    length = machine.face_to_tail
    bends = motion.front_chord - motion.rear_chord
    axis = (front * motion.front_chord + rear * motion.rear_chord) / length
    axis_turns = np.diff(axis, prepend=axis[0])
    seconds, rings = timeline.seconds[timeline.advancing], timeline.step_ring
    instruments = Instruments(logger, logger.hydraulics.mean_pressure[timeline.advancing])
    # The small steps of a sound station are left out, so that `faults` changes only readings.
    station = logger.faults.station[timeline.advancing] * bool(conditions.station_error)
    kept = (1 - conditions.leak) ** (timeline.advance / machine.ring_width)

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
        error = station.item(step)
        display = Display(
            seconds.item(step), ring, chainage, head + error, tail + error, bend, step, instruments
        )
        by_crews = crews.steer(display)
        by_operator = operator.steer(display) if operator is not None and ring >= handover else None
        if (chosen := by_operator or by_crews) is not settings:
            settings = chosen
            share, moment = _distribute(settings, machine)
        if by_operator:
            crews.watch(by_operator, moment)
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
        trend *= kept.item(step)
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
