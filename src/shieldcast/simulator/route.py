"""The design axis, which is a straight and two curves through one sag, and the path along it."""

import math
from dataclasses import dataclass

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import Channels, Vectors, vectors
from shieldcast.simulator.timeline import Timeline

SECTIONS = ("straight", "right", "left")

# Shares of the length at which the curves begin. The straight is the Fangbai drive's 208 rings in
# 1,480. The right curve is the longer, so the left one turns back through headings already driven.
_RIGHT_BEGINS = 0.14
_LEFT_BEGINS = 0.60
_NORTH_AT = 0.92

_TRANSITION = 30.0  # m of clothoid at each end of a curve; less on a short drive
_SAG_RADIUS = 5000.0  # m
_GRADIENT = 8.0  # mm/m; gives pitch the Fangbai drive's standard deviation of about 0.44°

_ORIGIN = (20_000.0, 50_000.0, -20.0)  # m: easting, northing, elevation at chainage 0; arbitrary
_BEFORE, _BEYOND = 40, 60  # m of axis tabulated past each end: the shield's length and a look ahead
_PIECES = 10  # to a metre; straight pieces this short stay within 0.01 mm of a kilometre of curve


@dataclass(frozen=True)
class Route:
    """A design axis from chainage 0 to `length`, continued beyond both ends.

    Parameters
    ----------
    length : float
        The drive is this long, in m.
    radius : float
        Both curves have this radius, in m.
    start_azimuth : float | None
        The straight has this azimuth, in degrees. With None, the drive crosses north once in each
        curve.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> simulator.simulate(rings=5).route.length
    8.0
    """

    length: float
    radius: float = 350.0
    start_azimuth: float | None = None

    def section(self, chainage: Array) -> Indices:
        """Return the position in `SECTIONS` of the section that holds each chainage."""
        begins = [_RIGHT_BEGINS * self.length, _LEFT_BEGINS * self.length]
        return np.searchsorted(begins, chainage).astype(np.int64)

    def heading(self, chainage: Array) -> Vectors:
        """Return the direction of the axis in mrad: turn from the straight, and gradient."""
        transition = min(_TRANSITION, 0.04 * self.length)

        def turn_since(begin: float) -> Array:
            beyond = np.maximum(chainage - begin, 0.0)
            within = np.minimum(beyond, transition)
            arc: Array = within**2 / (2 * transition) + beyond - within
            return arc * 1000 / self.radius

        reversal = _LEFT_BEGINS * self.length
        turn = (
            turn_since(_RIGHT_BEGINS * self.length)
            - turn_since(reversal - transition)
            - turn_since(reversal)
        )
        gradient = (chainage - self.length / 2) * 1000 / _SAG_RADIUS
        return vectors(turn, np.clip(gradient, -_GRADIENT, _GRADIENT))

    def chord(self, chainage: Array, length: float) -> Vectors:
        """Return the `heading` of the chord from `length` metres behind each chainage up to it."""
        nodes, weights = np.polynomial.legendre.leggauss(5)
        mean = np.zeros(len(chainage), dtype=np.complex128)
        for node, weight in zip(nodes, weights, strict=True):
            mean += self.heading(chainage - length * (node + 1) / 2) * weight / 2
        return mean

    def azimuth(self, heading: Vectors) -> Array:
        """Return the azimuth of each `heading` in degrees, not yet wrapped to one turn."""
        start = self.start_azimuth
        if start is None:
            start = -np.degrees(self.heading(np.array([_NORTH_AT * self.length]))[0].real / 1000)
        return start + np.degrees(heading.real / 1000)

    def points(self) -> Channels:
        """Return `chainage`, `easting`, `northing` and `elevation` at every metre, to 0.1 mm."""
        chainage = np.arange(-_BEFORE, math.ceil(self.length) + _BEYOND + 1, dtype=np.float64)
        middles = (np.arange((len(chainage) - 1) * _PIECES) + 0.5) / _PIECES - _BEFORE
        heading = self.heading(middles)
        azimuth = np.radians(self.azimuth(heading))
        slopes = {
            "easting": np.sin(azimuth),
            "northing": np.cos(azimuth),
            "elevation": heading.imag / 1000,
        }
        columns = {"chainage": chainage}
        for (name, slope), origin in zip(slopes.items(), _ORIGIN, strict=True):
            travelled = np.append(0.0, np.cumsum(slope))[::_PIECES] / _PIECES
            columns[name] = np.round(origin + travelled - travelled[_BEFORE], 4)
        return columns


@dataclass(frozen=True)
class Trajectory:
    """The true state of the shield at the end of each step, filled in as it is driven.

    Attributes
    ----------
    machine : Machine
        This is the shield.
    front_chord, rear_chord : ndarray of complex
        These are the directions of the design axis alongside each body, as for `Route.heading`, in
        mrad.
    tail_track : ndarray of complex
        This is the integral of the axis's heading as the tail moves along it, in mm. Only
        differences count.
    head, joint, tail : ndarray of complex
        These are the deviations from the design axis, in mm.
    jack_shares : ndarray
        This is (steps, groups): each group's force during the step, over the mean of all groups.
    """

    machine: Machine
    front_chord: Vectors
    rear_chord: Vectors
    tail_track: Vectors
    head: Vectors
    joint: Vectors
    tail: Vectors
    jack_shares: Array

    @classmethod
    def on_axis(cls, machine: Machine, route: Route, timeline: Timeline) -> "Trajectory":
        """Return the record of a shield that keeps to the design axis under an even thrust."""
        chainage, advance = timeline.chainage, timeline.advance
        front, rear = machine.face_to_articulation, machine.articulation_to_tail
        passed = route.heading(chainage - machine.face_to_tail - advance / 2)
        head, joint, tail = np.zeros((3, len(advance)), dtype=np.complex128)
        return cls(
            machine=machine,
            front_chord=route.chord(chainage, front),
            rear_chord=route.chord(chainage - front, rear),
            tail_track=np.cumsum(passed * advance),
            head=head,
            joint=joint,
            tail=tail,
            jack_shares=np.ones((len(advance), len(machine.jack_bearings))),
        )

    def front_heading(self, step: Indices) -> Vectors:
        """Return the direction of the front body after each `step`, mrad."""
        trend = (self.head[step] - self.joint[step]) / self.machine.face_to_articulation
        return self.front_chord[step] + trend

    def rear_heading(self, step: Indices) -> Vectors:
        """Return the direction of the rear body after each `step`, mrad."""
        trend = (self.joint[step] - self.tail[step]) / self.machine.articulation_to_tail
        return self.rear_chord[step] + trend

    def articulation(self, step: Indices) -> Vectors:
        """Return the front body's heading less the rear body's after each `step`, mm/m."""
        return self.front_heading(step) - self.rear_heading(step)
