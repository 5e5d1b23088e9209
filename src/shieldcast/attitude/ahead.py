"""What may be known of the steps ahead: the design axis, and a plan for the jacks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shieldcast.attitude.features import ThrustCentre
from shieldcast.attitude.layout import StepLayout
from shieldcast.channels import numbered
from shieldcast.drive.route import DesignAxis
from shieldcast.drive.settings import MachineSettings
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.sensing.layout import RING, USUAL_LENGTH, USUAL_RING
from shieldcast.streaming import Array, Stream

Pressures = Sequence[float]
"""One for each jack group, in bar."""


class KnownPressures(NamedTuple):
    """That a model is told the recorded jack pressures ahead, and how it may use them."""

    then: Sequence[Pressures] = ()
    """Those proposed for the steps after the log's end."""
    reactions: bool = False
    """Whether a step's movement may be read from the pressures after it. An operator reacts to
    what the shield did, so that helps with recorded pressures, and misleads with proposed ones."""


@dataclass(frozen=True)
class Axis:
    """The design axis, and where a log's rows lie on it."""

    route: DesignAxis
    machine: MachineSettings
    layout: StepLayout

    @classmethod
    def of(cls, drive: Drive, layout: StepLayout) -> Self | None:
        machine = drive.settings.machine
        counted = machine.first_ring_chainage is not None and machine.ring_width
        placed = "chainage" in layout.columns or counted
        return cls(drive.route, machine, layout) if drive.route and placed else None

    @property
    def identity(self) -> str:
        return f"{self.route.digest} {self.machine}"

    def face(self, rows: Array) -> Array:
        """Return the face's distance along the route at each row, in m."""
        machine = self.machine
        if at := self.layout.find(["chainage"]):
            return self.route.distance(rows[:, at[0]])
        built = (rows[:, RING] - machine.first_ring) * (machine.ring_width or 0)
        first = self.route.distance([machine.first_ring_chainage or 0.0])
        return first + built + (machine.face_to_tail or 0.0)

    def bends(self, rows: Array) -> Array:
        """Return (rows, planes, 2): the axis's turn along the shield and ahead of it, in mrad/m."""
        length = self.machine.face_to_tail or USUAL_LENGTH
        rings = self.layout.horizon if self.layout.cadence == "ring" else 1
        places = np.array([-length, 0.0, rings * (self.machine.ring_width or USUAL_RING)])
        heading = self.route.heading(self.face(rows)[:, None] + places).swapaxes(1, 2)
        # Rounding leaves a straight exactly straight.
        bends: Array = np.round(np.diff(heading) / np.diff(places), 2)
        return bends


class ThrustPlan(Stream):
    """Where the thrust will act at the steps after each of a log's steps."""

    def __init__(self, layout: StepLayout, rows: Array, told: KnownPressures) -> None:
        """`rows` are all the steps, whose pressures are taken as planned."""
        then, self.reactions = told
        centre = ThrustCentre(layout)
        if not centre.jacks:
            raise NotEnoughDataError("A plan needs the pressures of three or more jack groups.")
        proposed = np.full((len(then), rows.shape[1]), np.nan)
        if len(then) > layout.horizon:
            raise InputError(
                f"The plan has {len(then)} steps, but the horizon is {layout.horizon}. "
                "Raise --horizon, or plan fewer."
            )
        if len(then):
            proposed[:, centre.jacks] = checked(then, numbered("jack_pressure", layout.columns))
        centres = centre.push(np.vstack((rows, proposed)))
        self.centres = np.pad(centres, ((0, layout.horizon), (0, 0)), mode="edge")
        self.horizon, self.seen = layout.horizon, np.zeros(1, dtype=np.int64)

    def push(self, count: int) -> Array:
        """Return (steps, planes, steps ahead): how far the thrust will shift at each."""
        origins = self.seen + np.arange(count)
        self.seen = self.seen + count
        course = self.centres[origins[:, None] + np.arange(self.horizon + 1)]
        return np.diff(course.swapaxes(1, 2))


def checked(plan: Sequence[Pressures], jacks: Sequence[str]) -> Array:
    """Return a plan as (steps, groups)."""
    for pressures in plan:
        sound = all(isinstance(p, int | float) and 0 <= p < math.inf for p in pressures)
        if len(pressures) != len(jacks) or not sound or not sum(pressures):
            raise InputError(
                f"Each step of a plan takes {len(jacks)} pressures in bar, for {jacks[0]} to "
                f"{jacks[-1]}, none negative and not all zero. {list(pressures)} does not fit."
            )
    return np.array(plan, dtype=float)
