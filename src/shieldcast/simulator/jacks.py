"""The jacks and the tail: pressures, strokes and tail gaps, as they are logged.

Pressures, strokes and noise levels are typical of a machine of this size. Each ring is built with
its middle at the tail point, and square to the rear body as it then stands, give or take its taper.
So strokes and gaps start afresh with every ring.
"""

from dataclasses import dataclass

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.simulator.ground import TrueGround
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.route import Trajectory
from shieldcast.simulator.series import (
    Channels,
    Vectors,
    along,
    directions,
    gauss_markov,
    lagged,
    measured,
    rounded,
    vectors,
)
from shieldcast.simulator.timeline import SAMPLE_SECONDS, Timeline

_START_STROKE = 450.0  # mm, with a new ring just built; typical

# The brushes carry the lining's free end along with the tail. The uplift model holds it there by
# 400 MN/m, against about 140 MN/m for the lining in young grout, so a quarter of a shift is left.
_SHIFT_LEFT = 0.25
_GAP_NOISE = 0.5  # mm, typical of a laser or ultrasonic gauge

_KN_PER_BAR_M2 = 100.0
_HOLDING = 0.45  # share of the working thrust that holds the face at a stop
_RETRACTED_PRESSURE = 4.0  # bar
_RIPPLE = 0.008  # relative wander of each group's pressure about its setting
_PRESSURE_NOISE = 0.4  # bar
_STROKE_NOISE = 0.3  # mm
_CLEARANCE = 250.0  # mm by which a jack draws further back to let a segment in
_RING_MISFIT = 2.0  # mm/m between a new ring's face and the shield, for want of the exact taper

_ARTICULATION_BEARINGS = (45.0, 135.0, 225.0, 315.0)
_ARTICULATION_MID_STROKE = 120.0  # mm, at a `Machine.size` of 1
_ARTICULATION_AREA = 1.6  # m², all cylinders together, at a `Machine.size` of 1
_FRONT_LOAD = 0.7  # share of the thrust that passes through the joint


class Tail:
    """The strokes and gaps that follow from a `motion`, as far as that has been filled in.

    Methods take, entry by entry, the latest `step`, the last `ring` built (0 for the one that the
    drive starts from) and the metres `driven` since it was built.
    """

    def __init__(self, motion: Trajectory, timeline: Timeline, misfit: Vectors) -> None:
        self._motion = motion
        self._misfit = misfit
        self._built_at = np.append(0, timeline.last_steps)
        self._jacks = directions(motion.machine.jack_bearings)
        self._gauges = directions(motion.machine.tail_gap_bearings)

    def strokes(self, step: Indices, ring: Indices, driven: Array) -> Array:
        """Return (entries, groups): the distance from the rear body to the ring's face, mm."""
        tilt = self._motion.rear_heading(step) - self._facing(ring)
        lead = self._motion.machine.jack_radius * along(tilt, self._jacks)
        return _START_STROKE + 1000 * driven[:, None] - lead

    def gaps(self, step: Indices, ring: Indices, driven: Array) -> Array:
        """Return (entries, gauges): the clearance at the ring's leading edge, mm.

        The rear body pivots on the lining at its seal, `tail_overlap` behind that edge. A gap of
        zero or less means that the tail binds on the ring.
        """
        motion, machine = self._motion, self._motion.machine
        built, facing = self._built_at[ring], self._facing(ring)
        tilt = motion.rear_heading(step) - facing
        moved = motion.tail_track[step] - motion.tail_track[built]
        moved += motion.tail[step] - motion.tail[built]
        to_seal = machine.tail_overlap - machine.ring_width / 2
        shift = moved - facing * driven - tilt * to_seal
        offset = machine.tail_overlap * tilt + _SHIFT_LEFT * shift
        return machine.tail_gap + along(offset, self._gauges)

    def _facing(self, ring: Indices) -> Vectors:
        """Return the direction of each ring's own axis, mrad."""
        return self._motion.rear_heading(self._built_at[ring]) + self._misfit[ring]


def draw_gap_errors(machine: Machine, timeline: Timeline, rng: np.random.Generator) -> Channels:
    """Draw the error of each tail gap (mm), by row."""
    noise = rng.standard_normal((len(machine.tail_gap_bearings), len(timeline.step)))
    return {f"tail_gap_{n}": _GAP_NOISE * each for n, each in enumerate(noise, start=1)}


def gap_channels(
    machine: Machine, timeline: Timeline, tail: Tail, errors: Channels, rows: slice
) -> Channels:
    """Return the tail gaps (mm) in some `rows`, given the `errors` of those rows.

    The gauges pass to a new ring once it is complete.
    """
    step, ring = timeline.step[rows], timeline.ring[rows] - (timeline.built[rows] < 1)
    gaps = tail.gaps(step, ring, timeline.chainage[step] - ring * machine.ring_width)
    named = ((f"tail_gap_{n}", gap) for n, gap in enumerate(gaps.T, start=1))
    return {name: rounded(gap + errors[name], 1) for name, gap in named}


@dataclass(frozen=True)
class Hydraulics:
    """What the jacks meet, however they are steered.

    Attributes
    ----------
    speed : ndarray
        By step, this is the advance speed in mm/min.
    load : ndarray
        By row, this is the thrust needed, in kN.
    mean_pressure : ndarray
        By row, this is that thrust over the area of all pistons, in bar.
    ripple : ndarray
        By group and row, this factor scales the pressure that is set.
    noise : ndarray
        By group and row, this is the error of the pressure sensor, in bar.
    misfit : ndarray of complex
        By ring, from 0, this is the direction of its axis less the rear body's as it is built, in
        mm/m.
    stroke_noise : ndarray
        By group and row, this is the error of the stroke sensor, in mm.
    """

    speed: Array
    load: Array
    mean_pressure: Array
    ripple: Array
    noise: Array
    misfit: Vectors
    stroke_noise: Array


def draw_hydraulics(
    machine: Machine, timeline: Timeline, ground: TrueGround, rng: np.random.Generator
) -> Hydraulics:
    """Draw the load and the chance errors. `ground` is given at the timeline's steps."""
    speed = timeline.advance * 1000 * 60 / SAMPLE_SECONDS
    # Cutting faster than the ground has lately allowed takes more thrust.
    effort = (speed / lagged(speed, 200.0)) ** 0.2 * np.exp(
        0.02 * gauss_markov(rng, len(speed), 30.0)
    )
    load = (ground.thrust * effort)[timeline.step] * np.where(timeline.advancing, 1.0, _HOLDING)

    groups = len(machine.jack_bearings)
    ripple, noise = np.empty((2, groups, len(load)))
    for group in range(groups):
        ripple[group] = 1 + _RIPPLE * gauss_markov(rng, len(load), 3.0)
        noise[group] = _PRESSURE_NOISE * rng.standard_normal(len(load))
    misfit = _RING_MISFIT * vectors(*rng.standard_normal((timeline.ring[-1] + 1, 2)).T)
    mean = load / (groups * machine.piston_area * _KN_PER_BAR_M2)
    stroke_noise = _STROKE_NOISE * rng.standard_normal((groups, len(load)))
    return Hydraulics(speed, load, mean, ripple, noise, misfit, stroke_noise)


def jack_channels(
    timeline: Timeline, hydraulics: Hydraulics, motion: Trajectory, tail: Tail, rows: slice
) -> Channels:
    """Return speed (mm/min), thrust (kN), strokes (mm) and pressures (bar) in some `rows`."""
    machine, step = motion.machine, timeline.step[rows]
    placing = _placing(machine, timeline.built[rows])
    shares = (motion.jack_shares[step] / machine.area_shares).T
    pressures = hydraulics.mean_pressure[rows] * shares * hydraulics.ripple[:, rows]
    pressures[(placing > 0) & (placing < 1)] = _RETRACTED_PRESSURE
    pressures = np.maximum(rounded(pressures + hydraulics.noise[:, rows], 1), 0.0)
    weighted = [each * area for each, area in zip(pressures, machine.area_shares, strict=True)]

    # Each group's stroke passes from the last ring to the new one in its turn.
    ring = timeline.ring[rows] - 1
    driven = timeline.chainage[step] - ring * machine.ring_width
    old = tail.strokes(step, ring, driven).T
    new = tail.strokes(step, ring + 1, np.zeros_like(driven)).T
    strokes = np.interp(placing, [0.0, 0.3], [1.0, 0.0]) * (old - new) + new
    strokes -= np.interp(placing, [0.0, 0.3, 0.8, 1.0], [0.0, _CLEARANCE, _CLEARANCE, 0.0])
    strokes = rounded(strokes + hydraulics.stroke_noise[:, rows], 0)
    return {
        "advance_speed": np.round(hydraulics.speed[step], 1) * timeline.advancing[rows],
        "thrust": np.round(np.sum(weighted, axis=0) * machine.piston_area * _KN_PER_BAR_M2),
        **{f"jack_stroke_{n}": each for n, each in enumerate(strokes, start=1)},
        **{f"jack_pressure_{n}": each for n, each in enumerate(pressures, start=1)},
    }


def _placing(machine: Machine, built: Array) -> Array:
    """Return (groups, rows): how far each group is through its turn in the build, from 0 to 1.

    Segments are placed from the invert upwards.
    """
    order = np.argsort(directions(machine.jack_bearings).imag.round(6), kind="stable")
    placing: Array = np.clip(built * len(order) - np.argsort(order)[:, None], 0.0, 1.0)
    return placing


def articulation_channels(
    machine: Machine, timeline: Timeline, motion: Trajectory, load: Array, rng: np.random.Generator
) -> Channels:
    """Return the cylinders' strokes, longer on the outside of a bend, and their pressures."""
    angle = motion.articulation(timeline.step)
    jacks = directions(machine.jack_bearings)
    moment = ((motion.jack_shares * jacks).mean(axis=1))[timeline.step]
    mean = _FRONT_LOAD * load / (_ARTICULATION_AREA * machine.size * _KN_PER_BAR_M2)
    mid_stroke = _ARTICULATION_MID_STROKE * machine.size
    strokes, pressures = {}, {}
    cylinders = directions(_ARTICULATION_BEARINGS)
    by_cylinder = zip(along(angle, cylinders).T, along(moment, cylinders).T, strict=True)
    for number, (shortening, loading) in enumerate(by_cylinder, start=1):
        stroke = mid_stroke - machine.jack_radius * shortening
        friction = 0.04 * gauss_markov(rng, len(timeline.advance), 60.0)[timeline.step]
        pressure = mean * (1 + loading + friction)
        strokes[f"articulation_stroke_{number}"] = measured(rng, stroke, 0.1, 1)
        pressures[f"articulation_pressure_{number}"] = np.maximum(
            measured(rng, pressure, 0.5, 1), 0.0
        )
    return strokes | pressures
