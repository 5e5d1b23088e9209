"""What the cabin's instruments show as the drive goes, free of sensor noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shieldcast.simulator.motion import Trajectory
from shieldcast.simulator.series import Floats, Indices
from shieldcast.simulator.tail import Tail


@dataclass(frozen=True)
class Instruments:
    """What a `Display` works its readings out from. It is no part of the operator's view."""

    motion: Trajectory
    tail: Tail
    mean_pressure: Floats
    """By step: the thrust over the area of all pistons, bar."""


class Display(NamedTuple):
    """What the cabin shows before a step. Complex values are right + 1j * up.

    The properties are worked out only when read, and a display that is kept goes on showing its
    own moment.
    """

    seconds: int
    """Time since the start of the drive."""
    ring: int
    chainage: float
    """Of the face, m."""
    head: complex
    """Deviation from the design axis, mm."""
    tail: complex
    """Deviation from the design axis, mm."""
    bend: complex
    """The articulation that fits the shield to the design axis here, mm/m."""
    step: int
    """How many advancing rows have been logged."""
    instruments: Instruments

    @property
    def pressures(self) -> tuple[float, ...]:
        """Each jack group's pressure in the latest step, bar."""
        motion, step = self.instruments.motion, self._latest[0]
        shares = motion.jack_shares[step] / motion.machine.area_shares
        return tuple((self.instruments.mean_pressure[step] * shares).tolist())

    @property
    def strokes(self) -> tuple[float, ...]:
        """Each jack group's stroke, mm."""
        return tuple(self.instruments.tail.strokes(*self._on_last_ring)[0].tolist())

    @property
    def articulation(self) -> complex:
        """Heading of the front body less that of the rear, as the joint now stands, mm/m."""
        return complex(self.instruments.motion.articulation(self._latest)[0])

    @property
    def tail_gaps(self) -> tuple[float, ...]:
        """The clearance at each of `Machine.tail_gap_bearings`, mm."""
        return tuple(self.instruments.tail.gaps(*self._on_last_ring)[0].tolist())

    @property
    def _latest(self) -> Indices:
        return np.array([max(self.step - 1, 0)])

    @property
    def _on_last_ring(self) -> tuple[Indices, Indices, Floats]:
        ring = np.array([self.ring - 1])
        return self._latest, ring, self.chainage - ring * self.instruments.motion.machine.ring_width
