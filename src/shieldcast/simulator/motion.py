"""The record of where the shield has been, step by step."""

from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.machine import Machine
from shieldcast.simulator.route import Route
from shieldcast.simulator.series import Floats, Indices, Vectors
from shieldcast.simulator.timeline import Timeline


@dataclass(frozen=True)
class Trajectory:
    """The true state of the shield at the end of each step, filled in as it is driven."""

    machine: Machine
    front_chord: Vectors
    """Direction of the design axis alongside the front body, as for `Route.heading`, mrad."""
    rear_chord: Vectors
    """The same alongside the rear body."""
    tail_track: Vectors
    """Integral of the axis's heading as the tail passes along it, mm. Only differences count."""
    head: Vectors
    """Deviation from the design axis, mm."""
    joint: Vectors
    """Deviation of the articulation, mm."""
    tail: Vectors
    """Deviation from the design axis, mm."""
    jack_shares: Floats
    """(steps, groups): each group's force during the step, over the mean of all groups."""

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
