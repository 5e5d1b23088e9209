"""The dimensions of the shield, and how readily it answers its jacks.

Each range is that of ordinary practice for closed-face shields, as judged.
"""

import math
from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.series import log_uniform

_FANGBAI_DIAMETER = 8.84  # m

_MACHINE_STREAM = 1  # keeps the draw apart from a drive with the same seed

# The ranges of `draw_machine` are those of ordinary practice for closed-face shields, as judged.
# Sizes run from a metro shield to a large road shield. Pairs are for the least and the greatest.
_DIAMETER = (6.0, 15.0)  # m
_LENGTH = (8.5, 14.0)  # m
_RING_WIDTH = (1.2, 2.0)  # m
_ANNULUS = (0.14, 0.23)  # m between the ground and the lining
_THICKNESS = (0.30, 0.65)  # m of segment
_TAIL_GAP = (30.0, 40.0)  # mm

# A larger lining floats harder, so its grout is mixed to set sooner.
_QUICKENING = 0.8  # power of the diameter; calibrated to keep uplift within about 15 to 80 mm

# Pairs from here on are the ends of a range that is drawn from.
_SCATTER = (0.92, 1.08)  # factor on the length that suits the diameter
_FRONT_SHARE = (0.40, 0.50)  # of the length
_PISTONS = (1.0, 1.3)  # factor on the piston area that suits the face; jacks are rated near 350 bar
_INVERT_EXCESS = (0.15, 0.30)  # of the mean area: more jacks at the invert carry the heavy head
_GAIN = (0.55, 1.8)  # factor on both gains
_PLANE_GAIN = (0.9, 1.1)  # factor on each
_DELAY = (0, 6)  # advancing rows
_LAG = (0.05, 0.40)  # m
_EFFICIENCY = (0.85, 1.0)


@dataclass(frozen=True)
class Machine:
    """An articulated slurry shield.

    The diameter and the six jack groups are those of the Fangbai Intercity Railway machine. Its
    other dimensions are unpublished, so they are typical of its class. The response is calibrated.

    Parameters
    ----------
    diameter, lining_diameter : float
        These are the excavated diameter and the outer diameter of a ring, in m.
    ring_width : float
        The shield advances this far for each ring, in m.
    face_to_tail, face_to_articulation : float
        These are the lengths of the shield and of its front body, in m.
    jack_bearings : tuple[float, ...]
        The jack groups act at these bearings, in degrees clockwise from the crown.
    piston_area : float
        This is the piston area of one jack group in m², or the mean where groups differ.
    horizontal_gain, vertical_gain : float
        In average ground the shield turns away from the thrust by this many mm/m, per metre driven,
        per unit of jack moment. The jack moment is where the thrust acts, as a fraction of the jack
        circle's radius.
    response_delay : int
        This many advancing samples pass between a change of pressures and the start of the turn.
    response_lag : float
        The turn then builds up to 63% of its final rate over this advance, in m.
    articulation_efficiency : float
        With no jack moment, the shield follows this share of the curvature of its bent shape.
    lining_thickness : float
        A segment is this thick, in m.
    grout_bearings : tuple[float, ...]
        The grout ports are at these bearings, in degrees clockwise from the crown. Ports 1 and 6
        are upper, 2 and 5 middle, and 3 and 4 lower.
    jack_areas : tuple[float, ...] | None
        These are the groups' piston areas, on any scale. None makes them equal.
    tail_gap : float
        This is the clearance between the tail skin and a ring that is centred in it, in mm.
    tail_overlap : float
        This much lining is inside the tail, from the seal to the front of a ring just built, in m.
    tail_gap_bearings : tuple[float, ...]
        The tail gap is measured at these bearings, in degrees clockwise from the crown.
    grout_setting : float
        This factor scales the time that its grout takes to stiffen.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> round(simulator.Machine(diameter=6.5, lining_diameter=6.2).void_area, 2)
    2.99
    """

    diameter: float = _FANGBAI_DIAMETER
    lining_diameter: float = 8.5
    ring_width: float = 1.6
    face_to_tail: float = 10.0
    face_to_articulation: float = 4.4
    jack_bearings: tuple[float, ...] = (0.0, 60.0, 120.0, 180.0, 240.0, 300.0)
    piston_area: float = 0.33
    horizontal_gain: float = 4.5
    vertical_gain: float = 3.0
    response_delay: int = 2
    response_lag: float = 0.12
    articulation_efficiency: float = 0.92
    lining_thickness: float = 0.4
    grout_bearings: tuple[float, ...] = (30.0, 90.0, 150.0, 210.0, 270.0, 330.0)
    jack_areas: tuple[float, ...] | None = None
    tail_gap: float = 35.0
    tail_overlap: float = 2.4
    tail_gap_bearings: tuple[float, ...] = (0.0, 90.0, 180.0, 270.0)
    grout_setting: float = 1.0

    def __post_init__(self) -> None:
        sizes = ("ring_width", "piston_area", "tail_gap", "tail_overlap", "grout_setting")
        for name in (*sizes, "horizontal_gain", "vertical_gain"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}.")
        if not 0 < self.lining_diameter < self.diameter:
            raise ValueError("lining_diameter must lie between 0 and diameter.")
        if not 0 < self.face_to_articulation < self.face_to_tail:
            raise ValueError("face_to_articulation must lie between 0 and face_to_tail.")
        if self.response_delay < 0 or self.response_lag < 0:
            raise ValueError("response_delay and response_lag cannot be negative.")
        if len(self.jack_bearings) < 3:
            raise ValueError("jack_bearings needs at least 3 groups to steer in both planes.")
        if not 0 < self.lining_thickness < self.lining_diameter / 2:
            raise ValueError("lining_thickness must lie between 0 and the lining's radius.")
        if len(self.grout_bearings) != 6:
            raise ValueError("grout_bearings needs 6 ports: two upper, two middle and two lower.")
        areas, groups = self.jack_areas, len(self.jack_bearings)
        if areas is not None and (len(areas) != groups or not all(0 < a < math.inf for a in areas)):
            raise ValueError(f"jack_areas needs {groups} positive areas, not {areas}.")
        if not self.tail_gap_bearings:
            raise ValueError("tail_gap_bearings needs at least one position.")

    @property
    def area_shares(self) -> tuple[float, ...]:
        """Return each jack group's piston area over `piston_area`, the mean of all groups."""
        areas = self.jack_areas or (1.0,) * len(self.jack_bearings)
        return tuple(area * len(areas) / sum(areas) for area in areas)

    @property
    def size(self) -> float:
        """Return the face's area over the Fangbai machine's. The thrust needed grows with it."""
        return (self.diameter / _FANGBAI_DIAMETER) ** 2

    @property
    def articulation_to_tail(self) -> float:
        """Return the length of the rear body, m."""
        return self.face_to_tail - self.face_to_articulation

    @property
    def jack_radius(self) -> float:
        """Return the radius of the jack circle, m: the middle of the lining."""
        return (self.lining_diameter - self.lining_thickness) / 2

    @property
    def bore(self) -> float:
        """Return the inner diameter of a ring, m."""
        return self.lining_diameter - 2 * self.lining_thickness

    @property
    def void_area(self) -> float:
        """Return the cross-section of the gap between the ground and the lining, m²."""
        return math.pi / 4 * (self.diameter**2 - self.lining_diameter**2)


def draw_machine(seed: int) -> Machine:
    """Draw a shield of 6 to 15 m, with 4 or 6 jack groups and a response of its own.

    Parameters
    ----------
    seed : int
        The same seed gives the same machine.

    Returns
    -------
    Machine
        It is for the `machine` of `simulate`.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> 6 <= simulator.draw_machine(1).diameter <= 15
    True
    """
    rng = np.random.default_rng([_MACHINE_STREAM, seed])
    usual, diameter = Machine(), round(log_uniform(rng, _DIAMETER), 2)

    def to_suit(ends: tuple[float, float], decimals: int) -> float:
        return round(float(np.interp(diameter, _DIAMETER, ends)), decimals)

    length = round(to_suit(_LENGTH, 1) * log_uniform(rng, _SCATTER), 1)
    ring_width = to_suit(_RING_WIDTH, 1)
    groups = int(rng.choice([4, 6]))
    bearings = np.arange(groups) * 360 / groups
    areas = np.round(1 - rng.uniform(*_INVERT_EXCESS) * np.cos(np.radians(bearings)), 2)
    pistons = usual.piston_area * len(usual.jack_bearings) * (diameter / usual.diameter) ** 2
    gain = log_uniform(rng, _GAIN)
    return Machine(
        diameter=diameter,
        lining_diameter=round(diameter - 2 * to_suit(_ANNULUS, 2), 2),
        lining_thickness=to_suit(_THICKNESS, 2),
        ring_width=ring_width,
        face_to_tail=length,
        face_to_articulation=round(length * rng.uniform(*_FRONT_SHARE), 1),
        jack_bearings=tuple(bearings.tolist()),
        jack_areas=tuple(areas.tolist()) if rng.choice([True, False]) else None,
        piston_area=round(pistons / groups * log_uniform(rng, _PISTONS), 3),
        horizontal_gain=usual.horizontal_gain * gain * log_uniform(rng, _PLANE_GAIN),
        vertical_gain=usual.vertical_gain * gain * log_uniform(rng, _PLANE_GAIN),
        response_delay=int(rng.integers(*_DELAY, endpoint=True)),
        response_lag=log_uniform(rng, _LAG),
        articulation_efficiency=rng.uniform(*_EFFICIENCY),
        tail_gap=to_suit(_TAIL_GAP, 0),
        tail_overlap=round(ring_width * usual.tail_overlap / usual.ring_width, 2),
        grout_setting=(usual.diameter / diameter) ** _QUICKENING,
    )
