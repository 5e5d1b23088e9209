"""The logged channels of the thrust jacks and the articulation cylinders.

Pressures, strokes and noise levels are typical of a machine of this size.
"""

import numpy as np

from shieldcast.simulator.ground import Ground
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import Channels, Floats, along, directions, lagged, read, wander
from shieldcast.simulator.shield import Motion
from shieldcast.simulator.timeline import SAMPLE_SECONDS, Timeline

_KN_PER_BAR_M2 = 100.0
_HOLDING = 0.45  # share of the working thrust that holds the face at a stop
_RETRACTED_PRESSURE = 4.0  # bar
_START_STROKE = 450.0  # mm, with a new ring just built
_CLEARANCE = 250.0  # mm by which a jack draws further back to let a segment in
_RING_MISFIT = 2.0  # mm/m between a new ring's face and the shield, for want of the exact taper

_ARTICULATION_BEARINGS = (45.0, 135.0, 225.0, 315.0)
_ARTICULATION_MID_STROKE = 120.0  # mm
_ARTICULATION_AREA = 1.6  # m², all cylinders together
_FRONT_LOAD = 0.7  # share of the thrust that passes through the joint


def hydraulic_channels(
    machine: Machine, timeline: Timeline, ground: Ground, motion: Motion, rng: np.random.Generator
) -> Channels:
    """Return speed (mm/min), thrust (kN), strokes (mm) and pressures (bar), by row."""
    speed = timeline.advance * 1000 * 60 / SAMPLE_SECONDS
    # Cutting faster than the ground has lately allowed takes more thrust.
    effort = (speed / lagged(speed, 200.0)) ** 0.2 * np.exp(0.02 * wander(rng, len(speed), 30.0))
    load = (ground.thrust * effort)[timeline.step] * np.where(timeline.advancing, 1.0, _HOLDING)

    pressures = _jack_pressures(machine, timeline, motion, load, rng)
    thrust = np.sum(list(pressures.values()), axis=0) * machine.piston_area * _KN_PER_BAR_M2
    return {
        "advance_speed": np.round(speed, 1)[timeline.step] * timeline.advancing,
        "thrust": np.round(thrust),
        **_jack_strokes(machine, timeline, motion, rng),
        **pressures,
        **_articulation(machine, timeline, motion, load, rng),
    }


def _placing(machine: Machine, timeline: Timeline, group: int) -> Floats:
    """Return, by row, how far a group is through its turn in the ring build, from 0 to 1.

    Segments are placed from the invert upwards.
    """
    order = np.argsort(directions(machine.jack_bearings).imag.round(6), kind="stable")
    turn: int = order.tolist().index(group)
    return np.clip(timeline.built * len(order) - turn, 0.0, 1.0)


def _jack_pressures(
    machine: Machine, timeline: Timeline, motion: Motion, load: Floats, rng: np.random.Generator
) -> Channels:
    groups = len(machine.jack_bearings)
    mean = load / (groups * machine.piston_area * _KN_PER_BAR_M2)
    channels = {}
    for group in range(groups):
        ripple = 1 + 0.008 * wander(rng, len(load), 3.0)
        pressure = mean * motion.jack_shares[timeline.step, group] * ripple
        placing = _placing(machine, timeline, group)
        pressure[(placing > 0) & (placing < 1)] = _RETRACTED_PRESSURE
        channels[f"jack_pressure_{group + 1}"] = np.maximum(read(rng, pressure, 0.4, 1), 0.0)
    return channels


def _jack_strokes(
    machine: Machine, timeline: Timeline, motion: Motion, rng: np.random.Generator
) -> Channels:
    """Return the distance from the rear body to the face of the last ring, at each group."""
    ring = timeline.ring - 1
    heading = motion.rear_heading[timeline.step]
    # Each ring is built square to the shield as it then stands, give or take its taper.
    built_at = np.append(timeline.first_steps, len(timeline.advance)) - 1
    faces = motion.rear_heading[np.maximum(built_at, 0)]
    faces += _RING_MISFIT * (rng.standard_normal((len(faces), 2)) @ [1, 1j])
    driven = 1000 * (timeline.chainage[timeline.step] - ring * machine.ring_width)

    channels = {}
    for group, direction in enumerate(directions(machine.jack_bearings)):
        old = _START_STROKE + driven - machine.jack_radius * along(heading - faces[ring], direction)
        new = _START_STROKE - machine.jack_radius * along(heading - faces[ring + 1], direction)
        placing = _placing(machine, timeline, group)
        stroke = np.interp(placing, [0.0, 0.3], [1.0, 0.0]) * (old - new) + new
        stroke -= np.interp(placing, [0.0, 0.3, 0.8, 1.0], [0.0, _CLEARANCE, _CLEARANCE, 0.0])
        channels[f"jack_stroke_{group + 1}"] = read(rng, stroke, 0.3, 0)
    return channels


def _articulation(
    machine: Machine, timeline: Timeline, motion: Motion, load: Floats, rng: np.random.Generator
) -> Channels:
    """Return the cylinders' strokes, longer on the outside of a bend, and their pressures."""
    angle = (motion.front_heading - motion.rear_heading)[timeline.step]
    jacks = directions(machine.jack_bearings)
    moment = ((motion.jack_shares * jacks).mean(axis=1))[timeline.step]
    mean = _FRONT_LOAD * load / (_ARTICULATION_AREA * _KN_PER_BAR_M2)
    strokes, pressures = {}, {}
    for number, direction in enumerate(directions(_ARTICULATION_BEARINGS), start=1):
        stroke = _ARTICULATION_MID_STROKE - machine.jack_radius * along(angle, direction)
        friction = 0.04 * wander(rng, len(timeline.advance), 60.0)[timeline.step]
        pressure = mean * (1 + along(moment, direction) + friction)
        strokes[f"articulation_stroke_{number}"] = read(rng, stroke, 0.1, 1)
        pressures[f"articulation_pressure_{number}"] = np.maximum(read(rng, pressure, 0.5, 1), 0.0)
    return strokes | pressures
