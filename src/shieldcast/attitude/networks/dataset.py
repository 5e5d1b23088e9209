"""The inputs of the networks: the paper's preprocessing, and the product's causal one.

Movements are in units of the channel's usual movement, and everything else is a departure from
its own running mean, in units of its usual departure. So a 200° azimuth, a metre of drift and a
change of ground all look like the ordinary stretches that the network was trained on.

As published, a centred filter smooths each ring. It reaches five steps ahead, which is the whole
horizon, so those examples have seen the future. They may train and score a network, and nothing
else. `PublishedInputs` gives the same network only what is known at the origin.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from shieldcast.arrays import Array
from shieldcast.attitude.features import (
    WINDOW,
    Feature,
    clipped,
    jack_difference,
    movement,
    position,
    slope,
    soft_clipped,
)
from shieldcast.attitude.online import OnlineLinear
from shieldcast.channels import ATTITUDE, DEVIATIONS, PLANES, TRENDS
from shieldcast.sensing.layout import RING, StepLayout, ThrustCentre
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import History, Hold, RunningMean, Stream

Floats = NDArray[np.float32]
Places = slice | NDArray[np.int64]
Run = Callable[[Floats], Floats]
"""A trained network: from windows to (origins, steps ahead, channels)."""

SIGMAS = 3
FILTER, ORDER = 11, 3
REACH = FILTER // 2
STRIDE = 3

_POWERS = np.vander(np.arange(FILTER) - REACH, ORDER + 1)
_FIT = _POWERS @ np.linalg.pinv(_POWERS)

FEWEST_STEPS = 250
"""Before the first origin. It leaves the validation part a few whole windows."""

BATCH_STEPS = 4096


class InputBatch(NamedTuple):
    """A network's inputs, and what turns its outputs into changes from the last reading."""

    windows: Floats
    """(origins, window, features), the origin's own step last."""
    offset: Array
    unit: Array

    def change(self, run: Run) -> Array:
        """Return (origins, channels, steps ahead)."""
        return self.offset[..., None] + self.unit[..., None] * run(self.windows).swapaxes(1, 2)


class NetworkInputs(Stream, ABC):
    """Makes a window for each step, from that step and those before it."""

    features: tuple[Feature, ...]

    @abstractmethod
    def push(self, steps: Steps, wanted: Places) -> InputBatch:
        """Take the next steps, and return the inputs for those `wanted`."""


@dataclass(frozen=True)
class Examples:
    """Windows to learn from. Each is a view of `rows`, so they take no memory of their own."""

    rows: Floats
    """(steps, features)."""
    starts: NDArray[np.int64]
    """The first row of each example's window."""
    targets: Floats
    """(examples, steps ahead, channels). NaN where unknown."""

    def __len__(self) -> int:
        return len(self.starts)

    def thinned(self, most: int | None) -> Self:
        """Return no more than `most` of the examples, evenly spread."""
        kept = spread(len(self), most)
        return replace(self, starts=self.starts[kept], targets=self.targets[kept])

    def windows(self) -> Floats:
        return windows_of(self.rows, WINDOW)[self.starts]


def windows_of(rows: NDArray[Any], length: int) -> NDArray[Any]:
    """Return a view of (rows, columns) as (windows, length, columns)."""
    return sliding_window_view(rows, length, axis=0).swapaxes(1, 2)


def spread(count: int, most: int | None) -> NDArray[np.int64]:
    """Return up to `most` evenly spread places among `count`."""
    return np.linspace(0, count - 1, min(most or count, count)).round().astype(np.int64)


class CausalInputs(NetworkInputs):
    """Each channel's movement. Then, for each of two spans, the departures of each channel, of
    the slopes between stations, and of the thrust. Other controls added nothing in validation."""

    def __init__(self, layout: StepLayout) -> None:
        channels = layout.channels
        self.spans, sizes = ((40, 400), 200) if layout.cadence == "sample" else ((30, 200), 30)
        self.centre = ThrustCentre(layout)
        slopes = [
            pair
            for plane in PLANES
            for pair in pairwise(
                name for name in channels if name in DEVIATIONS and name.endswith(plane)
            )
        ]
        self.ahead, self.behind = (
            tuple(channels.index(pair[end]) for pair in slopes) for end in (0, 1)
        )
        self.signals = (
            *map(position, channels),
            *(slope(behind) for _, behind in slopes),
            *(jack_difference(plane) for plane in PLANES if self.centre.jacks),
        )
        self.features = (*map(movement, channels), *self.signals * len(self.spans))
        self.means = RunningMean([[span] for span in self.spans], (1, len(self.signals)))
        self.sizes = RunningMean(sizes, (len(self.features),))
        self.earlier = History(WINDOW - 1, (len(self.features),), fill=0.0)

    def push(self, steps: Steps, wanted: Places) -> InputBatch:
        rows, unit = self.rows(steps)
        return InputBatch(
            windows_of(rows, WINDOW)[wanted], np.zeros_like(unit[wanted]), unit[wanted]
        )

    def rows(self, steps: Steps) -> tuple[Floats, Array]:
        """Return the features of these steps and the window before them, and each one's unit."""
        level, count = steps.level, steps.level.shape[1]
        signals = [level, level[:, self.ahead] - level[:, self.behind]]
        if self.centre.jacks:
            signals.append(self.centre.push(steps.rows))
        signal = np.hstack(signals)[:, None]
        departure = (signal - self.means.push(signal)).reshape(len(steps), -1)
        sizes = self.sizes.push(np.hstack((steps.scale, np.abs(departure))))
        unit = sizes[:, :count]
        rows = np.hstack(
            (clipped(steps.motion, steps.scale) / unit, soft_clipped(departure, sizes[:, count:]))
        )
        rows[np.isnan(rows)] = 0.0
        return self.earlier.push(rows).astype(np.float32, order="C"), unit


def causal_examples(
    steps: Steps, layout: StepLayout, ends: Sequence[int], base: Array | None = None
) -> tuple[Examples, ...]:
    """Return the parts that finish at `ends`. Targets are each coming step's own movement.

    With `base`, another model's forecasts from each step, they are what that model left over.
    """
    steps = steps[: ends[-1]]
    rows, unit = CausalInputs(layout).rows(steps)
    parts = []
    for start, stop in pairwise((0, *ends)):
        origins = np.arange(max(start - 1, 0), stop - layout.horizon)
        moves = steps.motion[origins[:, None] + np.arange(1, layout.horizon + 1)]
        if base is not None:
            moves -= np.diff(base[origins], axis=-1, prepend=0.0).swapaxes(1, 2)
        known = ~np.isnan(moves).all(axis=(1, 2))
        parts.append(
            Examples(rows, origins[known], (moves / unit[origins, None])[known].astype(np.float32))
        )
    return tuple(parts)


def symmetries(layout: StepLayout) -> Floats:
    """Return (images, features, features): the drive's mirror images, itself first.

    A drive seen in a mirror is as lawful as the drive. So is one turned on its side, where both
    planes are logged alike and no angle tells them apart. On a short drive that is up to eight
    times as much to learn from.
    """
    names = [feature.name for feature in CausalInputs(layout).features]

    def flip(*words: str) -> Array:
        return np.diag([-1.0 if any(word in name for word in words) else 1.0 for name in names])

    across, up = flip("horizontal", "azimuth", "roll"), flip("vertical", "pitch", "roll")
    images = [np.eye(len(names)), across, up, across @ up]
    one, other = ([at for at, name in enumerate(names) if plane in name] for plane in PLANES)
    alike = [names[at].replace(*PLANES) for at in one] == [names[at] for at in other]
    if alike and len(one + other) == len(names):
        swap = np.zeros_like(across)
        swap[one + other, other + one] = 1
        images += [image @ swap for image in images]
    return np.array(images, dtype=np.float32)


def smoothed(rows: Array) -> Array:
    """Return (rows, columns) under a centred Savitzky-Golay filter, with cubics at the ends."""
    if len(rows) < FILTER:
        return rows
    middle = np.einsum("wlc,l->wc", windows_of(rows, FILTER), _FIT[REACH])
    return np.concatenate((_FIT[:REACH] @ rows[:FILTER], middle, _FIT[-REACH:] @ rows[-FILTER:]))


def input_channels(layout: StepLayout) -> tuple[str, ...]:
    """Return the attitude channels, then every other one but the row's place."""
    others = (
        name for name in layout.columns if name not in ("time", "ring", "chainage", *ATTITUDE)
    )
    return (*layout.channels, *others)


def published_features(layout: StepLayout) -> tuple[Feature, ...]:
    def feature(name: str) -> Feature:
        if name in ATTITUDE or name in TRENDS:
            return Feature(name, "attitude")
        return Feature(
            name, "jack pressure" if name.startswith("jack_pressure") else "other controls"
        )

    return (*map(feature, input_channels(layout)), *map(movement, layout.channels))


@dataclass(frozen=True)
class Scaling:
    """The training part's statistics."""

    raw_mean: tuple[float, ...]
    raw_deviation: tuple[float, ...]
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    """With `mean`, of the smoothed inputs and then the targets' differences."""

    def clipped(self, raw: Array) -> Array:
        """The paper is silent on gaps. One with no earlier value to hold takes the mean."""
        mean, reach = np.array(self.raw_mean), SIGMAS * np.array(self.raw_deviation)
        return np.where(np.isnan(raw), mean, np.clip(raw, mean - reach, mean + reach))


@dataclass(frozen=True)
class PublishedData:
    """A log as the paper prepares it."""

    scaling: Scaling
    raw: Array
    smooth: Array
    """With `raw`, (steps, inputs), in the channels' own units."""
    parts: tuple[Examples, ...]

    @classmethod
    def of(cls, steps: Steps, layout: StepLayout, ends: Sequence[int]) -> Self:
        """Prepare the parts that finish at `ends`. The first is for training."""
        count, length = len(layout.channels), WINDOW + layout.horizon
        raw = Hold(len(input_channels(layout))).push(
            steps.rows[: ends[-1], layout.find(input_channels(layout))]
        )
        known = np.ma.masked_invalid(raw[: ends[0]])
        bounds = Scaling(
            tuple(known.mean(axis=0).filled(0)), tuple(known.std(axis=0).filled(0)), (), ()
        )

        rings = [
            _rings(steps.rows[:, RING], start, stop, length) for start, stop in pairwise((0, *ends))
        ]
        smooth = bounds.clipped(raw)
        for start, stop in np.concatenate(rings):
            smooth[start:stop] = smoothed(smooth[start:stop])
        rows = np.hstack((smooth, np.diff(smooth[:, :count], axis=0, prepend=smooth[:1, :count])))
        mean, deviation = rows[: ends[0]].mean(axis=0), rows[: ends[0]].std(axis=0)
        deviation[deviation < 1e-9] = 1.0
        scaled = ((rows - mean) / deviation).astype(np.float32, order="C")

        parts = []
        for spans in rings:
            starts = np.concatenate(
                [np.arange(start, stop - length + 1, STRIDE) for start, stop in spans]
            )
            ahead = starts[:, None] + np.arange(WINDOW, length)
            parts.append(Examples(scaled, starts, scaled[:, :count][ahead]))
        scaling = Scaling(bounds.raw_mean, bounds.raw_deviation, tuple(mean), tuple(deviation))
        return cls(scaling, raw, smooth, tuple(parts))


def _rings(ring: Array, start: int, stop: int, length: int) -> NDArray[np.int64]:
    """Return (rings, 2): where each starts and stops. Where most are too short, there is one."""
    changes = start + 1 + np.flatnonzero(np.abs(np.diff(ring[start:stop])) > 0)
    edges = np.array([start, *changes, stop])
    if np.median(np.diff(edges)) < length:
        edges = edges[[0, -1]]
    return np.column_stack((edges[:-1], edges[1:]))


class PublishedInputs(NetworkInputs):
    """The filter is run afresh at each origin, on the rows up to it, and across rings."""

    LENGTH = WINDOW + 1 + REACH

    def __init__(self, layout: StepLayout, scaling: Scaling) -> None:
        self.features, self.scaling = published_features(layout), scaling
        self.layout, self.count = layout, len(layout.channels)
        self.columns = layout.find(input_channels(layout))
        self.filter = smoothed(np.eye(self.LENGTH))[REACH:]
        self.held = Hold(len(self.columns))
        self.earlier = History(self.LENGTH - 1, (len(self.columns),))

    def push(self, steps: Steps, wanted: Places) -> InputBatch:
        mean, deviation = np.array(self.scaling.mean), np.array(self.scaling.deviation)
        rows = self.scaling.clipped(self.earlier.push(self.held.push(steps.rows[:, self.columns])))
        smooth = self.filter @ windows_of(rows, self.LENGTH)[wanted]
        windows = np.concatenate(
            (smooth[:, 1:], np.diff(smooth[..., : self.count], axis=1)), axis=-1
        )
        # The network gives an angle as the log has it, and not unwrapped.
        level = steps.level[wanted] - self.layout.whole_turns(steps.level[wanted])
        return InputBatch(
            ((windows - mean) / deviation).astype(np.float32),
            offset=mean[: self.count] - level,
            unit=np.broadcast_to(deviation[: self.count], level.shape),
        )


@dataclass(frozen=True)
class Dataset:
    layout: StepLayout
    training: Examples
    validation: Examples
    scaling: Scaling | None
    """The paper's, or None where the examples are the product's causal ones."""

    @classmethod
    def of(cls, recipe: Any, steps: Steps, layout: StepLayout, ends: Sequence[int]) -> Self:
        """Use no step from the second of `ends` on."""
        if recipe.published:
            prepared = PublishedData.of(steps, layout, ends)
            return cls(layout, prepared.parts[0], prepared.parts[1], prepared.scaling)
        base = online_changes(steps[: ends[-1]], layout) if recipe.on_residuals else None
        training, validation = causal_examples(steps, layout, ends, base)
        return cls(layout, training, validation, None)

    def thinned(self, most: int | None) -> Self:
        return replace(
            self,
            training=self.training.thinned(most),
            validation=self.validation.thinned(most and most // 4),
        )

    def with_validation_learned(self) -> Self:
        parts = (self.training, self.validation)
        starts, targets = [part.starts for part in parts], [part.targets for part in parts]
        return replace(
            self,
            training=Examples(self.training.rows, np.concatenate(starts), np.concatenate(targets)),
        )

    def to_forecast(self) -> Self:
        """Return what to train on in the end, once validation has had its say.

        That differs only for the product's network on a coarse log, where the latest rows are
        worth too much to leave out.
        """
        coarse = self.scaling is None and self.layout.cadence != "sample"
        return self.with_validation_learned() if coarse else self

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.training.rows.tobytes())
        for part in (self.training, self.validation):
            digest.update(part.starts.tobytes() + part.targets.tobytes())
        return digest.hexdigest()


def inputs_for(layout: StepLayout, scaling: Scaling | None) -> NetworkInputs:
    return CausalInputs(layout) if scaling is None else PublishedInputs(layout, scaling)


def inputs_at(
    steps: Steps, layout: StepLayout, scaling: Scaling | None, origins: NDArray[np.int64]
) -> InputBatch:
    """Return a network's causal inputs at some origins, which are in order."""
    feed, batches = inputs_for(layout, scaling), []
    for at in range(0, origins[-1] + 1, BATCH_STEPS):
        wanted = origins[(origins >= at) & (origins < at + BATCH_STEPS)] - at
        batches.append(feed.push(steps[at : at + BATCH_STEPS], wanted))
    return InputBatch(*map(np.concatenate, zip(*batches, strict=True)))


def online_changes(steps: Steps, layout: StepLayout, axis: Axis | None = None) -> Array:
    """Return the default model's forecast from every step, each made without the later ones."""
    model = OnlineLinear(layout, axis=axis)
    return np.concatenate(
        [model.push(steps[at : at + BATCH_STEPS]) for at in range(0, len(steps), BATCH_STEPS)]
    )
