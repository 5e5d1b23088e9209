"""The shield's motion under its jacks and articulation, with an operator in the loop.

The shield is two rigid bodies joined at the articulation. Per metre of advance it turns by

    efficiency * 2 * articulation / length  -  gain * steerability * (felt moment - balance)

and travels along the direction it points in, plus the ground's crab. The first term is the
curvature of the circle through its head, joint and tail. The felt moment is the jack moment after
the machine's delay and lag. Angles to the design axis are small, and are kept in mm/m.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.ground import Ground
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.operator import Display, Operator, Settings
from shieldcast.simulator.route import Route
from shieldcast.simulator.series import Floats, Vectors, directions
from shieldcast.simulator.shaking import Shaking
from shieldcast.simulator.timeline import Timeline

_ARTICULATION_TRAVEL = 0.3  # m of advance over which the joint moves 63% of the way to its setting


@dataclass(frozen=True)
class Motion:
    """The true state of the shield at the end of each step."""

    head: Vectors
    """Deviation from the design axis, mm."""
    joint: Vectors
    """Deviation of the articulation, mm."""
    tail: Vectors
    """Deviation from the design axis, mm."""
    front_heading: Vectors
    """Direction of the front body, as for `Route.heading`, mrad."""
    rear_heading: Vectors
    """Direction of the rear body, mrad."""
    jack_shares: Floats
    """(steps, groups): each group's pressure during the step, over the mean of all groups."""


def move_shield(
    machine: Machine,
    route: Route,
    timeline: Timeline,
    ground: Ground,
    shaking: Shaking,
    operator: Operator,
) -> Motion:
    """Drive the shield from the design axis to the end of the timeline, one step at a time.

    `ground` is given at the timeline's steps.
    """
    front, rear = machine.face_to_articulation, machine.articulation_to_tail
    length = machine.face_to_tail
    front_chord = route.chord(timeline.chainage, front)
    rear_chord = route.chord(timeline.chainage - front, rear)
    bends = front_chord - rear_chord
    axis = (front * front_chord + rear * rear_chord) / length
    axis_turns = np.diff(axis, prepend=axis[0])
    seconds, rings = timeline.seconds[timeline.advancing], timeline.step_ring

    steps = len(timeline.advance)
    heads, joints, tails = np.empty((3, steps), dtype=np.complex128)
    shares = np.empty((steps, len(machine.jack_bearings)))
    pending: deque[complex] = deque()
    settings = None
    following = machine.articulation_efficiency * 2 / length
    # `offset` is the joint's deviation and `trend` the slope of the tail-to-head line, less sway.
    offset = trend = head = tail = 0j
    articulation = bend = complex(bends[0])
    felt = complex(ground.balance[0])
    chainage = 0.0

    for step in range(steps):
        display = Display(seconds.item(step), rings.item(step), chainage, head, tail, bend)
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
        articulation += (chosen.articulation - articulation) * _closing(
            advance, _ARTICULATION_TRAVEL
        )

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

    return Motion(
        head=heads,
        joint=joints,
        tail=tails,
        front_heading=front_chord + (heads - joints) / front,
        rear_heading=rear_chord + (joints - tails) / rear,
        jack_shares=shares,
    )


def _closing(advance: float, distance: float) -> float:
    """Return the share of a gap that a first-order lag of `distance` metres closes in a step."""
    return -math.expm1(-advance / distance) if distance else 1.0


def _distribute(settings: Settings, machine: Machine) -> tuple[Floats, complex]:
    """Return each group's pressure over the mean of all groups, and the jack moment."""
    jacks = np.array(settings.jacks, dtype=np.float64)
    groups = len(machine.jack_bearings)
    if jacks.shape != (groups,) or not (jacks.min() >= 0 and 0 < jacks.sum() < math.inf):
        raise ValueError(
            f"The operator set the jacks to {settings.jacks}. "
            f"Give {groups} finite pressures, none negative and not all zero."
        )
    share = jacks / jacks.mean()
    return share, complex(share @ directions(machine.jack_bearings)) / groups
