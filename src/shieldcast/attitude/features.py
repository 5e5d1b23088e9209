"""What the product's models look at, and what explanations call it."""

from typing import Literal, NamedTuple

import numpy as np

from shieldcast.attitude.layout import StepLayout
from shieldcast.channels import PLANES, numbered
from shieldcast.geometry.jacks import jack_levers, thrust_centre
from shieldcast.streaming import Array, Hold, Stream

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


class ThrustCentre(Stream):
    """Where the thrust last acted, right and up. It takes three jack groups to tell."""

    def __init__(self, layout: StepLayout) -> None:
        jacks = layout.find(numbered("jack_pressure", layout.columns))
        self.jacks = jacks if len(jacks) > 2 else ()
        self.areas, self.levers = np.array(layout.jack_areas), jack_levers(layout.jack_bearings)
        self.held = Hold(len(PLANES))

    def push(self, rows: Array) -> Array:
        centre = thrust_centre(rows[:, self.jacks] * self.areas, self.levers)
        return self.held.push(np.where(np.abs(centre) <= 1, centre, np.nan))
