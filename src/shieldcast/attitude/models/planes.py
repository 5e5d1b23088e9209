"""A shield's motion, seen one plane at a time, as the inputs of a linear model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shieldcast.attitude.layout import Layout
from shieldcast.attitude.prepare import Steps
from shieldcast.channels import AZIMUTHS, DEVIATIONS, PITCHES, PLANES, ROLLS, STATIONS, numbered
from shieldcast.geometry.jacks import jack_levers, thrust_centre
from shieldcast.streaming import Array, History, Hold, RunningMean, Stream

Counterparts = tuple[tuple[str, ...], ...]
"""Each entry is one quantity, named once for each plane."""

STEERING: Counterparts = (
    *(tuple(f"{station}_{plane}" for plane in PLANES) for station in STATIONS),
    *zip(AZIMUTHS, PITCHES, strict=True),
)
ROLLING: Counterparts = tuple((name,) for name in ROLLS)

LAGS = 3
CLIP = 2.0
"""Movements are cut off at this many times their usual size, and departures eased off to it."""


@dataclass(frozen=True)
class Spans:
    """How far back running means reach, in steps."""

    motion: tuple[int, ...]
    departure: tuple[int, ...]
    surprise: int
    slow: int


class Planes(Stream):
    """Inputs, in the same order for each plane:

    - each quantity's last few movements, and running means of them;
    - how far each has departed from its own running means, and likewise the slope between
      stations and the thrust's offset: the shield follows a change of slope, and the operator
      steers back towards the line of the last few hundred steps;
    - the first and last stations' deviations, which the operator steers back towards zero.
    """

    def __init__(self, layout: Layout, counterparts: Counterparts, spans: Spans) -> None:
        held = [names for names in counterparts if set(names) & set(layout.channels)]
        self.names = tuple(zip(*held, strict=True))
        """By plane, then by quantity. A plane may name a channel that the log lacks."""
        self.stations = sum(names[0] in DEVIATIONS for names in held)
        self.absent = ~np.isin(self.names, layout.channels)
        self.index = np.array(
            [[_place(name, layout.channels) for name in plane] for plane in self.names]
        )
        planes, quantities = self.index.shape

        jacks = layout.find(numbered("jack_pressure", layout.columns))
        self.jacks = jacks if planes == len(PLANES) and len(jacks) > 2 else ()
        self.areas, self.levers = np.array(layout.jack_areas), jack_levers(layout.jack_bearings)
        self.centre = Hold(len(PLANES))

        signals = quantities + max(self.stations - 1, 0) + bool(self.jacks)
        departures = signals * len(spans.departure) + 2 * bool(self.stations)
        self.width = quantities * (LAGS + len(spans.motion)) + departures
        self.lags = History(LAGS - 1, (planes, quantities), fill=0.0)
        self.rates = RunningMean(spans.motion, (planes, quantities, 1))
        self.means = RunningMean(spans.departure, (planes, signals, 1))
        self.sizes = RunningMean(spans.slow, (planes, departures + 1))

    def arrange(self, by_channel: Array) -> Array:
        """Map (steps, channels) to (steps, planes, quantities), with NaN for absent channels."""
        return np.where(self.absent, np.nan, by_channel[:, self.index])

    def push(self, steps: Steps, motion: Array, scale: Array) -> Array:
        """Return (steps, planes, inputs), given the steps' motion and scale, arranged."""
        count, planes, _ = motion.shape
        motion = clipped(motion, scale)
        parts = (
            motion,
            self.lags.windows(motion).swapaxes(1, 2).reshape(count, planes, -1),
            self.rates.push(motion[..., None]).reshape(count, planes, -1),
            self._departures(steps, scale),
        )
        inputs = np.concatenate(parts, axis=-1)
        inputs[np.isnan(inputs)] = 0.0
        return inputs

    def _departures(self, steps: Steps, scale: Array) -> Array:
        level = self.arrange(steps.level)
        stations = level[..., : self.stations]
        signals = [level, stations[..., :-1] - stations[..., 1:]]
        if self.jacks:
            centre = thrust_centre(steps.rows[:, self.jacks] * self.areas, self.levers)
            signals.append(
                self.centre.push(np.where(np.abs(centre) <= 1, centre, np.nan))[..., None]
            )
        signal = np.concatenate(signals, axis=-1)[..., None]
        departure = (signal - self.means.push(signal)).reshape(*level.shape[:2], -1)

        # Each is put in terms of its own usual size, then of how much this plane usually moves.
        # That frees it from units, so planes and machines can share coefficients.
        moves = np.fmax.reduce(scale[..., : self.stations or None], axis=-1, keepdims=True)
        raw = np.concatenate((departure, stations[..., :1], stations[..., -1:], moves), axis=-1)
        size = self.sizes.push(np.abs(raw))
        eased: Array = CLIP * np.tanh(raw[..., :-1] / (CLIP * size[..., :-1] + 1e-9))
        return eased * size[..., -1:]


def clipped(motion: Array, scale: Array) -> Array:
    return np.minimum(np.maximum(motion, -CLIP * scale), CLIP * scale)


def _place(name: str, channels: Sequence[str]) -> int:
    return channels.index(name) if name in channels else 0
