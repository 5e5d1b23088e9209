"""What the models look at: features of the past, and the inputs that are known ahead."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from shieldcast.arrays import Array
from shieldcast.channels import numbered
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.sensing.steps import Pressures, StepLayout, ThrustCentre, checked
from shieldcast.streaming import Stream

WINDOW = 30
"""The steps that a network, or an explanation, looks back over."""

CLIP = 2.0
"""Movements are cut off at this many times their usual size, and departures eased off to it."""


class Feature(NamedTuple):
    name: str
    group: Literal["attitude", "jack pressure", "other controls", "alignment"]


def position(channel: str) -> Feature:
    return Feature(channel, "attitude")


def movement(channel: str) -> Feature:
    return Feature(f"{channel}_movement", "attitude")


def slope(channel: str) -> Feature:
    """The station ahead's deviation, less this one's."""
    return Feature(f"{channel}_slope", "attitude")


def jack_difference(plane: str) -> Feature:
    """How far right, or up, the thrust acts."""
    return Feature(f"jack_difference_{plane}", "jack pressure")


def bend(plane: str, where: str) -> Feature:
    """How the design axis turns: its curvature, or its change of gradient."""
    return Feature(f"{plane}_curve_{where}", "alignment")


def clipped(motion: Array, scale: Array) -> Array:
    return np.minimum(np.maximum(motion, -CLIP * scale), CLIP * scale)


def eased(departure: Array, size: Array) -> Array:
    """Return a departure in units of its usual size, levelling off towards `CLIP`."""
    return CLIP * np.tanh(departure / (CLIP * size + 1e-9))


class KnownPressures(NamedTuple):
    """That a model is told the recorded jack pressures ahead, and how it may use them."""

    then: Sequence[Pressures] = ()
    """Those proposed for the steps after the log's end."""
    reactions: bool = False
    """Whether a step's movement may be read from the pressures after it. An operator reacts to
    what the shield did, so that helps with recorded pressures, and misleads with proposed ones."""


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
