"""What the models look at: features of the past, and the inputs that are known ahead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from shieldcast.arrays import Array
from shieldcast.channels import AZIMUTHS, DEVIATIONS, PITCHES, PLANES, ROLLS, STATIONS, numbered
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.sensing.layout import Pressures, StepLayout, ThrustCentre, checked_pressures
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import History, RunningMean, Stream

WINDOW = 30
"""The steps that a network, or an explanation, looks back over."""

CLIP = 2.0
"""Movements are cut off at this many times their usual size, and departures eased off to it."""

Counterparts = tuple[tuple[str, ...], ...]
"""Each entry is one quantity, named once for each plane."""

STEERING: Counterparts = (
    *(tuple(f"{station}_{plane}" for plane in PLANES) for station in STATIONS),
    *zip(AZIMUTHS, PITCHES, strict=True),
)
ROLLING: Counterparts = tuple((name,) for name in ROLLS)

LAGS = 3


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


def soft_clipped(departure: Array, size: Array) -> Array:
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
            proposed[:, centre.jacks] = checked_pressures(
                then, numbered("jack_pressure", layout.columns)
            )
        centres = centre.push(np.vstack((rows, proposed)))
        self.centres = np.pad(centres, ((0, layout.horizon), (0, 0)), mode="edge")
        self.horizon, self.seen = layout.horizon, np.zeros(1, dtype=np.int64)

    def push(self, count: int) -> Array:
        """Return (steps, planes, steps ahead): how far the thrust will shift at each."""
        origins = self.seen + np.arange(count)
        self.seen = self.seen + count
        course = self.centres[origins[:, None] + np.arange(self.horizon + 1)]
        return np.diff(course.swapaxes(1, 2))


class Term(NamedTuple):
    """One input: a feature as it was `lag` steps ago, or smoothed over `span` steps.

    A planned input has a negative `lag`.
    """

    feature: Feature
    span: int = 1
    lag: int = 0


@dataclass(frozen=True)
class Spans:
    """How far back running means reach, in steps."""

    motion: tuple[int, ...]
    departure: tuple[int, ...]
    surprise: int
    jack_lags: int
    slow: int


class Planes(Stream):
    """Inputs, in the same order for each plane:

    - each quantity's last few movements, and running means of them;
    - how far each has departed from its own running means, and likewise the slope between
      stations and the thrust's offset: the shield follows a change of slope, and the operator
      steers back towards the line of the last few hundred steps;
    - the first and last stations' deviations, which the operator steers back towards zero;
    - on a log by sample, the thrust's last few shifts, which the shield answers after a delay;
    - where they are known, how the design axis turns, and the thrust's shifts to come.
    """

    def __init__(
        self,
        layout: StepLayout,
        counterparts: Counterparts,
        spans: Spans,
        axis: Axis | None,
        plan: ThrustPlan | None,
    ) -> None:
        held = [names for names in counterparts if set(names) & set(layout.channels)]
        self.names = tuple(zip(*held, strict=True))
        """By plane, then by quantity. A plane may name a channel that the log lacks."""
        self.stations = sum(names[0] in DEVIATIONS for names in held)
        self.absent = ~np.isin(self.names, layout.channels)
        self.index = np.array(
            [[_place(name, layout.channels) for name in plane] for plane in self.names]
        )
        planes, quantities = self.index.shape

        self.spans, self.centre = spans, ThrustCentre(layout)
        self.steered = planes == len(PLANES) and bool(self.centre.jacks)

        self.axis = axis if planes == len(PLANES) else None
        self.plan = plan if self.steered else None
        planned = layout.horizon * bool(self.plan)

        signals = quantities + max(self.stations - 1, 0) + 2 * bool(self.axis) + self.steered
        departures = signals * len(spans.departure) + 2 * bool(self.stations)
        jack_lags = spans.jack_lags if self.steered else 0
        self.centres = History(jack_lags, (planes,))
        self.shift_size = RunningMean(spans.slow, (planes, 1))
        self.width = quantities * (LAGS + len(spans.motion)) + departures + jack_lags + planned
        self.reaches = np.append(np.zeros(self.width - planned), np.arange(planned))
        """The first step ahead that each input can be a cause of."""
        self.plan_size = RunningMean(spans.slow, (planes, 1)) if self.plan else None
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
        centre = (
            self.centre.push(steps.rows)[..., None]
            if self.steered
            else np.empty((count, planes, 0))
        )
        departures, moves = self._departures(steps, centre, scale)
        parts = [
            motion,
            self.lags.windows(motion).swapaxes(1, 2).reshape(count, planes, -1),
            self.rates.push(motion[..., None]).reshape(count, planes, -1),
            departures * moves,
        ]
        if len(self.centres.rows):
            centres = np.concatenate(
                (centre, self.centres.windows(centre[..., 0]).swapaxes(1, 2)), axis=-1
            )
            shifts = centres[..., :-1] - centres[..., 1:]
            # Most shifts are ripple and a few are the operator's, so these are not eased off.
            parts.append(shifts * moves / (self.shift_size.push(np.abs(shifts[..., :1])) + 1e-4))
        if self.plan and self.plan_size:
            shifts = self.plan.push(count)
            size = 2 * self.plan_size.push(np.abs(shifts[..., :1])) + 1e-4
            # Twice the proposed shift must have twice the effect.
            parts.append(
                moves * (soft_clipped(shifts, size) if self.plan.reactions else shifts / size)
            )
        inputs = np.concatenate(parts, axis=-1)
        inputs[np.isnan(inputs)] = 0.0
        return inputs

    def terms(self, plane: int) -> Iterator[Term]:
        """Say what each of a plane's inputs is, in order."""
        names, spans = self.names[plane], self.spans
        moves = [movement(name) for name in names]
        signals = [*map(position, names), *map(slope, names[1 : self.stations])]
        if self.axis:
            signals += [bend(PLANES[plane], where) for where in ("here", "ahead")]
        signals += [jack_difference(PLANES[plane])] * self.steered
        yield from (Term(move, lag=lag) for lag in range(LAGS) for move in moves)
        yield from (Term(move, span) for move in moves for span in spans.motion)
        yield from (Term(signal) for signal in signals for _ in spans.departure)
        ends = (names[0], names[self.stations - 1]) if self.stations else ()
        yield from (Term(position(name)) for name in ends)
        yield from (Term(signals[-1], lag=lag) for lag in range(len(self.centres.rows)))
        if self.plan:
            yield from (Term(signals[-1], lag=-1 - ahead) for ahead in range(self.plan.horizon))

    def _departures(self, steps: Steps, centre: Array, scale: Array) -> tuple[Array, Array]:
        """Return each departure in units of its usual size, and how much the plane usually moves.

        Their product is free of the departure's unit, so planes can share coefficients.
        """
        level = self.arrange(steps.level)
        stations = level[..., : self.stations]
        bends = [self.axis.bends(steps.rows)] if self.axis else []
        signals = (level, stations[..., :-1] - stations[..., 1:], *bends, centre)
        signal = np.concatenate(signals, axis=-1)[..., None]
        departure = (signal - self.means.push(signal)).reshape(*level.shape[:2], -1)
        moves = np.fmax.reduce(scale[..., : self.stations or None], axis=-1, keepdims=True)
        raw = np.concatenate((departure, stations[..., :1], stations[..., -1:], moves), axis=-1)
        size = self.sizes.push(np.abs(raw))
        return soft_clipped(raw[..., :-1], size[..., :-1]), size[..., -1:]


def _place(name: str, channels: Sequence[str]) -> int:
    return channels.index(name) if name in channels else 0
