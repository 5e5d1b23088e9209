"""How the rear body sits against the last ring built: its jack strokes and its tail gaps.

Each ring is built with its middle at the tail point, and square to the rear body as it then stands,
give or take its taper. So both measures start afresh with every ring.
"""

import numpy as np

from shieldcast.simulator.machine import Machine
from shieldcast.simulator.motion import Trajectory
from shieldcast.simulator.series import Channels, Floats, Indices, Vectors, directions, read
from shieldcast.simulator.timeline import Timeline

_START_STROKE = 450.0  # mm, with a new ring just built; typical

# The brushes carry the lining's free end along with the tail. The uplift model holds it there by
# 400 MN/m, against about 140 MN/m for the lining in young grout, so a quarter of a shift is left.
_SHIFT_LEFT = 0.25
_GAP_NOISE = 0.5  # mm, typical of a laser or ultrasonic gauge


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

    def strokes(self, step: Indices, ring: Indices, driven: Floats) -> Floats:
        """Return (entries, groups): the distance from the rear body to the ring's face, mm."""
        tilt = self._motion.rear_heading(step) - self._facing(ring)
        lead = self._motion.machine.jack_radius * _towards(tilt, self._jacks)
        return _START_STROKE + 1000 * driven[:, None] - lead

    def gaps(self, step: Indices, ring: Indices, driven: Floats) -> Floats:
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
        return machine.tail_gap + _towards(offset, self._gauges)

    def _facing(self, ring: Indices) -> Vectors:
        """Return the direction of each ring's own axis, mrad."""
        return self._motion.rear_heading(self._built_at[ring]) + self._misfit[ring]


def gap_channels(
    machine: Machine, timeline: Timeline, tail: Tail, rng: np.random.Generator
) -> Channels:
    """Return the tail gaps (mm), by row. The gauges pass to a new ring once it is complete."""
    ring = timeline.ring - (timeline.built < 1)
    driven = timeline.chainage[timeline.step] - ring * machine.ring_width
    gaps = tail.gaps(timeline.step, ring, driven)
    return {f"tail_gap_{n}": read(rng, gap, _GAP_NOISE, 1) for n, gap in enumerate(gaps.T, start=1)}


def _towards(vector: Vectors, sides: Vectors) -> Floats:
    """Return (vectors, sides): the part of each vector that lies along each unit direction."""
    return vector.real[:, None] * sides.real + vector.imag[:, None] * sides.imag
