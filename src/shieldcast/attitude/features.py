"""The inputs of the attitude models, each computed from a step and those before it alone.

Every input is free of units. A movement is measured against the channel's usual movement, and
anything else is a departure from its own running mean, measured against its usual departure. So a
200° azimuth, a metre of drift and a change of ground all look like ordinary stretches.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from shieldcast.arrays import Array
from shieldcast.channels import (
    AZIMUTHS,
    DEVIATIONS,
    PITCHES,
    PLANES,
    ROLLS,
    STATIONS,
    covariates,
    numbered,
)
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.sensing.layout import Pressures, StepLayout, ThrustCentre, checked_pressures
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import History, Hold, RunningMean, Stream

WINDOW = 30
"""A network, or an explanation, looks back over this many steps."""

LAGS = 3
"""A regression is given this many of the latest steps one by one."""

CLIP = 2.0
"""Inputs are limited to this many times their usual size."""

Counterparts = tuple[tuple[str, ...], ...]
"""Each entry is one quantity, named once for each plane."""

STEERING: Counterparts = (
    *(tuple(f"{station}_{plane}" for plane in PLANES) for station in STATIONS),
    *zip(AZIMUTHS, PITCHES, strict=True),
)
ROLLING: Counterparts = tuple((name,) for name in ROLLS)


class Feature(NamedTuple):
    """An input, as explanations name it."""

    name: str
    group: Literal["attitude", "jack pressure", "other controls", "alignment", "own inputs"]


def position(channel: str) -> Feature:
    return Feature(channel, "attitude")


def movement(channel: str) -> Feature:
    return Feature(f"{channel}_movement", "attitude")


def slope(channel: str) -> Feature:
    """Name the deviation of the station ahead, less this one's."""
    return Feature(f"{channel}_slope", "attitude")


def jack_difference(plane: str) -> Feature:
    """Name how far right, or up, the thrust acts."""
    return Feature(f"jack_difference_{plane}", "jack pressure")


def bend(plane: str, where: str) -> Feature:
    """Name the design axis's curvature, or its change of gradient."""
    return Feature(f"{plane}_curve_{where}", "alignment")


def covariate(channel: str) -> Feature:
    return Feature(channel, "own inputs")


def numbered_repeats(names: Iterable[str]) -> tuple[str, ...]:
    """Make inputs' names distinct for a prior, by adding to each how often it has occurred."""
    counts = defaultdict[str, Iterator[int]](lambda: itertools.count(1))
    return tuple(f"{name} {next(counts[name])}" for name in names)


def clipped(motion: Array, scale: Array) -> Array:
    return np.minimum(np.maximum(motion, -CLIP * scale), CLIP * scale)


def soft_clipped(departure: Array, size: Array, floor: Array | float = 1e-9) -> Array:
    """Return a departure in units of its usual size, levelling off towards `CLIP`."""
    return CLIP * np.tanh(departure / (CLIP * size + floor))


class KnownPressures(NamedTuple):
    """The recorded jack pressures after each origin, taken as known inputs."""

    proposed: Sequence[Pressures] = ()
    """These pressures follow the log's last step."""
    reactions: bool = False
    """If true, a step's movement may be read from the pressures after it. An operator reacts to
    what the shield did, so that helps with recorded pressures, and misleads with proposed ones."""


class ThrustPlan(Stream):
    """Gives the shifts of the centre of thrust that follow each of a log's steps."""

    def __init__(self, layout: StepLayout, rows: Array, known: KnownPressures) -> None:
        """`rows` are all the log's steps, whose pressures are taken as planned."""
        plan, self.reactions = known
        centre = ThrustCentre(layout)
        if not centre.jacks:
            raise NotEnoughDataError("A plan needs the pressures of three or more jack groups.")
        if len(plan) > layout.horizon:
            raise InputError(
                f"The plan has {len(plan)} steps, but the horizon is {layout.horizon}. "
                "Raise --horizon, or plan fewer."
            )
        proposed = np.full((len(plan), rows.shape[1]), np.nan)
        if len(plan):
            jacks = numbered("jack_pressure", layout.columns)
            proposed[:, centre.jacks] = checked_pressures(plan, jacks)
        centres = centre.push(np.vstack((rows, proposed)))
        self.centres = np.pad(centres, ((0, layout.horizon), (0, 0)), mode="edge")
        self.horizon, self.seen = layout.horizon, np.zeros(1, dtype=np.int64)

    def push(self, count: int) -> Array:
        """Return (steps, planes, steps ahead): how far the thrust will shift at each."""
        origins = self.seen + np.arange(count)
        self.seen = self.seen + count
        path = self.centres[origins[:, None] + np.arange(self.horizon + 1)]
        return np.diff(path.swapaxes(1, 2))


class ScaledCovariates(Stream):
    """Gives each of the user's own columns as a departure, and then each as its latest change."""

    def __init__(self, layout: StepLayout, span: int) -> None:
        names = covariates(layout.columns)
        self.columns, self.features = layout.find(names), 2 * tuple(map(covariate, names))
        self.held, self.earlier = Hold(len(names)), History(1, (len(names),))
        self.means = RunningMean(span, (len(names),))
        self.sizes = RunningMean(span, (len(self.features),))

    def push(self, steps: Steps) -> Array:
        if not self.features:
            return np.empty((len(steps), 0))
        values = self.held.push(steps.rows[:, self.columns])
        means = self.means.push(values)
        raw = np.hstack((values - means, values - self.earlier.previous(values)))
        # A covariate may be in any unit, so rounding errors are known by their relative size.
        raw[np.abs(raw) < 1e-9 * np.abs(np.hstack((means, means)))] = 0.0
        return np.nan_to_num(soft_clipped(raw, self.sizes.push(np.abs(raw)), floor=1e-300))


class StepFeatures(Stream):
    """Gives one row of inputs for each step, for a network or a researcher's regressor.

    A row has each channel's movement. Then, for each of two spans, it has the departures of each
    channel, of the slopes between stations, and of the centre of thrust. The covariates come last.
    Other controls added nothing in validation.
    """

    def __init__(self, layout: StepLayout) -> None:
        channels = layout.channels
        spans, size_span = ((40, 400), 200) if layout.cadence == "sample" else ((30, 200), 30)
        self.centre, self.covariates = ThrustCentre(layout), ScaledCovariates(layout, spans[-1])
        slopes = [
            pair
            for plane in PLANES
            for pair in itertools.pairwise(
                name for name in channels if name in DEVIATIONS and name.endswith(plane)
            )
        ]
        self.ahead, self.behind = (
            tuple(channels.index(pair[end]) for pair in slopes) for end in (0, 1)
        )
        signals = (
            *map(position, channels),
            *(slope(behind) for _, behind in slopes),
            *(jack_difference(plane) for plane in PLANES if self.centre.jacks),
        )
        of_shield = (*map(movement, channels), *signals * len(spans))
        self.features = (*of_shield, *self.covariates.features)
        self.means = RunningMean([[span] for span in spans], (1, len(signals)))
        self.sizes = RunningMean(size_span, (len(of_shield),))

    def push(self, steps: Steps) -> tuple[Array, Array]:
        """Return (steps, features), with 0 where unknown, and each channel's usual movement."""
        level, count = steps.level, steps.level.shape[1]
        signals = [level, level[:, self.ahead] - level[:, self.behind]]
        if self.centre.jacks:
            signals.append(self.centre.push(steps.rows))
        signal = np.hstack(signals)[:, None]
        departure = (signal - self.means.push(signal)).reshape(len(steps), -1)
        sizes = self.sizes.push(np.hstack((steps.scale, np.abs(departure))))
        unit = sizes[:, :count]
        parts = (
            clipped(steps.motion, steps.scale) / unit,
            soft_clipped(departure, sizes[:, count:]),
            self.covariates.push(steps),
        )
        return np.nan_to_num(np.hstack(parts)), unit


class Term(NamedTuple):
    """One input of a regression: a feature `lag` steps ago, or its mean over `span` steps.

    A planned input has a negative `lag`.
    """

    feature: Feature
    span: int = 1
    lag: int = 0


@dataclass(frozen=True)
class Spans:
    """How far back each running mean reaches, in steps."""

    motion: tuple[int, ...]
    departure: tuple[int, ...]
    innovation: int
    jack_lags: int
    slow: int


class PlaneFeatures(Stream):
    """Gives the default model's inputs, in the same order for each plane.

    - Each quantity's last few movements, and running means of them.
    - How far each has departed from its own running means, and likewise the slope between
      stations and the centre of thrust. The shield follows a change of slope, and the operator
      steers back towards the line of the last few hundred steps.
    - The first and last stations' deviations, which the operator steers back towards zero.
    - On a log by sample, the thrust's last few shifts, to which the shield responds after a delay.
    - The covariates' last few values. Each plane has its own copy, since their effects may differ.
    - Where they are known, how the design axis turns, and the thrust's shifts to come.
    """

    def __init__(
        self,
        layout: StepLayout,
        counterparts: Counterparts,
        spans: Spans,
        axis: Axis | None,
        plan: ThrustPlan | None,
    ) -> None:
        logged = [names for names in counterparts if set(names) & set(layout.channels)]
        self.names = tuple(zip(*logged, strict=True))
        """These go by plane, then by quantity. A plane may name a channel that the log lacks."""
        self.stations = sum(names[0] in DEVIATIONS for names in logged)
        self.absent = ~np.isin(self.names, layout.channels)
        places = {name: at for at, name in enumerate(layout.channels)}
        self.index = np.array([[places.get(name, 0) for name in plane] for plane in self.names])
        planes, quantities = self.index.shape

        self.spans, self.centre = spans, ThrustCentre(layout)
        self.steered = planes == len(PLANES) and bool(self.centre.jacks)
        self.axis = axis if planes == len(PLANES) else None
        self.plan = plan if self.steered else None

        signals = quantities + max(self.stations - 1, 0) + 2 * bool(self.axis) + self.steered
        departures = signals * len(spans.departure) + 2 * bool(self.stations)
        self.lags = History(LAGS - 1, (planes, quantities), fill=0.0)
        self.rates = RunningMean(spans.motion, (planes, quantities, 1))
        self.means = RunningMean(spans.departure, (planes, signals, 1))
        self.sizes = RunningMean(spans.slow, (planes, departures + 1))
        self.centres = History(spans.jack_lags * self.steered, (planes,))
        self.shift_size = RunningMean(spans.slow, (planes, 1))
        self.plan_size = RunningMean(spans.slow, (planes, 1))
        self.covariates = ScaledCovariates(layout, spans.slow)
        self.covariate_lags = History(LAGS - 1, (len(self.covariates.features),), fill=0.0)

        self.reaches = np.array([max(-1 - term.lag, 0) for term in self.terms(0)])
        """Each input can be a cause of the movement from this step ahead on."""
        self.width = len(self.reaches)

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
        own = [Term(each, lag=lag) for lag in range(LAGS) for each in self.covariates.features]
        yield from own * len(self.names)
        if self.plan:
            yield from (Term(signals[-1], lag=-1 - ahead) for ahead in range(self.plan.horizon))

    def arrange(self, by_channel: Array) -> Array:
        """Map (steps, channels) to (steps, planes, quantities), with NaN for absent channels."""
        return np.where(self.absent, np.nan, by_channel[:, self.index])

    def push(self, steps: Steps, motion: Array, scale: Array) -> Array:
        """Return (steps, planes, inputs), given the steps' motion and scale, arranged."""
        count, planes, _ = motion.shape
        motion = clipped(motion, scale)
        centre = np.empty((count, planes, 0))
        if self.steered:
            centre = self.centre.push(steps.rows)[..., None]
        departures, unit = self._departures(steps, centre, scale)
        parts = [
            motion,
            self.lags.windows(motion).swapaxes(1, 2).reshape(count, planes, -1),
            self.rates.push(motion[..., None]).reshape(count, planes, -1),
            departures * unit,
        ]
        if len(self.centres.rows):
            earlier = self.centres.windows(centre[..., 0]).swapaxes(1, 2)
            shifts = -np.diff(np.concatenate((centre, earlier), axis=-1))
            # Most shifts are ripple and a few are the operator's, so these are not clipped.
            parts.append(shifts * unit / (self.shift_size.push(np.abs(shifts[..., :1])) + 1e-4))
        if self.covariates.features:
            own = with_lags(self.covariates.push(steps), self.covariate_lags)
            parts += [own[:, None] * unit * only[:, None] for only in np.eye(planes)]
        if self.plan:
            shifts = self.plan.push(count)
            size = 2 * self.plan_size.push(np.abs(shifts[..., :1])) + 1e-4
            # Twice the proposed shift must have twice the effect.
            scaled = soft_clipped(shifts, size) if self.plan.reactions else shifts / size
            parts.append(unit * scaled)
        inputs = np.concatenate(parts, axis=-1)
        inputs[np.isnan(inputs)] = 0.0
        return inputs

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


def with_lags(rows: Array, earlier: History) -> Array:
    """Return each of (rows, columns) followed by the rows before it, latest first."""
    return np.hstack((rows, earlier.windows(rows).reshape(len(rows), -1)))
