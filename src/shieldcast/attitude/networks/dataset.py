"""The windows that a network is trained on and served: the paper's, and the product's causal ones.

As published, a centred filter smooths each ring. It reaches five steps ahead, which is the whole
horizon, so those examples have seen the future. They may train and score a network, and nothing
else. `PublishedInputs` gives the same network only what is known at the origin.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from typing_extensions import override

from shieldcast.arrays import Array, Indices
from shieldcast.attitude.features import (
    WINDOW,
    Feature,
    StepFeatures,
    covariate,
    movement,
)
from shieldcast.attitude.online import online_changes
from shieldcast.attitude.problem import BATCH_STEPS
from shieldcast.channels import ATTITUDE, PLANES, TRENDS, covariates
from shieldcast.files import fingerprint
from shieldcast.sensing.layout import RING, StepLayout
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import History, Hold, Stream

Floats = NDArray[np.float32]
Network = Callable[[Floats], Floats]
"""A trained network maps windows to (origins, steps ahead, channels)."""

SIGMAS, FILTER_LENGTH, FILTER_ORDER, STRIDE = 3, 11, 3, 3
"""The paper clips at 3σ, smooths by a Savitzky-Golay filter, and takes every third window."""
REACH = FILTER_LENGTH // 2

_POWERS = np.vander(np.arange(FILTER_LENGTH) - REACH, FILTER_ORDER + 1)
_FIT = _POWERS @ np.linalg.pinv(_POWERS)

MIRRORS = (*PLANES, "roll")
"""A covariate is given once for each of these, and each copy changes sign with its namesake."""


class InputBatch(NamedTuple):
    """A network's inputs, and what turns its outputs into changes from the last reading."""

    windows: Floats
    """The shape is (origins, window, features), with the origin's own step last."""
    offset: Array
    unit: Array

    def change(self, network: Network) -> Array:
        """Return (origins, channels, steps ahead)."""
        return self.offset[..., None] + self.unit[..., None] * network(self.windows).swapaxes(1, 2)


class NetworkInputs(Stream, ABC):
    """Makes a window for each step, from that step and those before it."""

    features: tuple[Feature, ...]

    @abstractmethod
    def push(self, steps: Steps, wanted: slice | Indices) -> InputBatch:
        """Take the next steps, and return the inputs for those `wanted`."""


@dataclass(frozen=True)
class Examples:
    """Windows to learn from. Each is a view of `rows`, so they take no memory of their own."""

    rows: Floats
    """The shape is (steps, features)."""
    starts: Indices
    """Each example's window starts at one of these rows."""
    targets: Floats
    """The shape is (examples, steps ahead, channels), with NaN where unknown."""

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


def spread(count: int, most: int | None) -> Indices:
    """Return up to `most` evenly spread places among `count`."""
    return np.linspace(0, count - 1, min(most or count, count)).round().astype(np.int64)


class CausalInputs(NetworkInputs):
    """The product's windows, whose rows are the steps' features."""

    def __init__(self, layout: StepLayout) -> None:
        self.source = StepFeatures(layout)
        own, features = len(self.source.covariates.features), self.source.features
        shield = len(features) - own
        self.columns = (*range(shield), *[*range(shield, shield + own)] * len(MIRRORS))
        self.features = tuple(features[at] for at in self.columns)
        self.mirrored_as = (
            *(feature.name for feature in features[:shield]),
            *(name for name in MIRRORS for _ in range(own)),
        )
        self.earlier = History(WINDOW - 1, (len(self.features),), fill=0.0)

    @override
    def push(self, steps: Steps, wanted: slice | Indices) -> InputBatch:
        rows, unit = self.rows(steps)
        windows = windows_of(rows, WINDOW)[wanted]
        return InputBatch(windows, np.zeros_like(unit[wanted]), unit[wanted])

    def rows(self, steps: Steps) -> tuple[Floats, Array]:
        """Return the features of these steps and the window before them, and each one's unit."""
        rows, unit = self.source.push(steps)
        return self.earlier.push(rows[:, self.columns]).astype(np.float32, order="C"), unit


def symmetries(layout: StepLayout) -> Floats:
    """Return (images, features, features): the drive's mirror images, itself first.

    A drive seen in a mirror obeys the same mechanics. So does one turned on its side, where both
    planes are logged alike and no angle or covariate tells them apart. Augmenting a short drive
    with these gives up to eight times as much to learn from.
    """
    names = CausalInputs(layout).mirrored_as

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
    if len(rows) < FILTER_LENGTH:
        return rows
    middle = np.einsum("wlc,l->wc", windows_of(rows, FILTER_LENGTH), _FIT[REACH])
    return np.concatenate(
        (_FIT[:REACH] @ rows[:FILTER_LENGTH], middle, _FIT[-REACH:] @ rows[-FILTER_LENGTH:])
    )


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
        if covariates([name]):
            return covariate(name)
        return Feature(
            name, "jack pressure" if name.startswith("jack_pressure") else "other controls"
        )

    return (*map(feature, input_channels(layout)), *map(movement, layout.channels))


@dataclass(frozen=True)
class Scaling:
    """The training part's means and standard deviations, of the raw inputs and of the features."""

    raw_mean: tuple[float, ...]
    raw_deviation: tuple[float, ...]
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def clipped(self, raw: Array) -> Array:
        """Clip at 3σ. The paper is silent on gaps: one with no earlier value takes the mean."""
        mean, reach = np.array(self.raw_mean), SIGMAS * np.array(self.raw_deviation)
        return np.where(np.isnan(raw), mean, np.clip(raw, mean - reach, mean + reach))


@dataclass(frozen=True)
class PublishedData:
    """A log as the paper prepares it."""

    scaling: Scaling
    raw: Array
    smooth: Array
    """Like `raw`, this is (steps, inputs), in the channels' own units."""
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


def _rings(ring: Array, start: int, stop: int, length: int) -> Indices:
    """Return (rings, 2): where each starts and stops. Where most are too short, there is one."""
    changes = start + 1 + np.flatnonzero(np.abs(np.diff(ring[start:stop])) > 0)
    edges = np.array([start, *changes, stop])
    if np.median(np.diff(edges)) < length:
        edges = edges[[0, -1]]
    return np.column_stack((edges[:-1], edges[1:]))


class PublishedInputs(NetworkInputs):
    """The paper's windows, with the filter run afresh on the rows up to each origin."""

    LENGTH = WINDOW + 1 + REACH

    def __init__(self, layout: StepLayout, scaling: Scaling) -> None:
        self.features, self.scaling = published_features(layout), scaling
        self.layout, self.count = layout, len(layout.channels)
        self.columns = layout.find(input_channels(layout))
        self.filter = smoothed(np.eye(self.LENGTH))[REACH:]
        self.held = Hold(len(self.columns))
        self.earlier = History(self.LENGTH - 1, (len(self.columns),))

    @override
    def push(self, steps: Steps, wanted: slice | Indices) -> InputBatch:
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
    """A network's training and validation examples."""

    layout: StepLayout
    training: Examples
    validation: Examples
    scaling: Scaling | None
    """This is None where the examples are the product's causal ones."""

    @classmethod
    def published(cls, data: PublishedData, layout: StepLayout) -> Self:
        return cls(layout, data.parts[0], data.parts[1], data.scaling)

    @classmethod
    def causal(
        cls, steps: Steps, layout: StepLayout, ends: Sequence[int], *, on_residuals: bool = False
    ) -> Self:
        """Return the parts that finish at `ends`. Targets are each coming step's own movement.

        With `on_residuals`, they are the errors of the default model's forecasts of it.
        """
        steps = steps[: ends[-1]]
        rows, unit = CausalInputs(layout).rows(steps)
        base = online_changes(steps, layout) if on_residuals else None
        parts = []
        for start, stop in pairwise((0, *ends)):
            origins = np.arange(max(start - 1, 0), stop - layout.horizon)
            moves = steps.motion[origins[:, None] + np.arange(1, layout.horizon + 1)]
            if base is not None:
                moves -= np.diff(base[origins], axis=-1, prepend=0.0).swapaxes(1, 2)
            known = ~np.isnan(moves).all(axis=(1, 2))
            targets = (moves / unit[origins, None])[known].astype(np.float32)
            parts.append(Examples(rows, origins[known], targets))
        return cls(layout, parts[0], parts[1], None)

    def thinned(self, most: int | None) -> Self:
        validation = self.validation.thinned(most and most // 4)
        return replace(self, training=self.training.thinned(most), validation=validation)

    def with_validation_in_training(self) -> Self:
        starts = np.concatenate((self.training.starts, self.validation.starts))
        targets = np.concatenate((self.training.targets, self.validation.targets))
        return replace(self, training=Examples(self.training.rows, starts, targets))

    def for_final_fit(self) -> Self:
        """Return what to train on in the end, once validation has chosen among the models.

        That differs only for the product's network on a coarse log, where the latest rows are
        worth too much to leave out.
        """
        coarse = self.scaling is None and self.layout.cadence != "sample"
        return self.with_validation_in_training() if coarse else self

    @cached_property
    def digest(self) -> str:
        training, validation = self.training, self.validation
        examples = (training.starts, training.targets, validation.starts, validation.targets)
        return fingerprint(training.rows, *examples)


def inputs_for(layout: StepLayout, scaling: Scaling | None) -> NetworkInputs:
    return CausalInputs(layout) if scaling is None else PublishedInputs(layout, scaling)


def inputs_at(
    steps: Steps, layout: StepLayout, scaling: Scaling | None, origins: Indices
) -> InputBatch:
    """Return a network's causal inputs at some origins, which are in order."""
    inputs, parts = inputs_for(layout, scaling), []
    for at in range(0, origins[-1] + 1, BATCH_STEPS):
        wanted = origins[(origins >= at) & (origins < at + BATCH_STEPS)] - at
        parts.append(inputs.push(steps[at : at + BATCH_STEPS], wanted))
    return InputBatch(*map(np.concatenate, zip(*parts, strict=True)))
