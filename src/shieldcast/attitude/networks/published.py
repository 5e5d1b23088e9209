"""The paper's preprocessing, both as published and as it would have to be served.

As published, a centred filter smooths each ring. It reaches five steps ahead, which is the whole
horizon, so those examples have seen the future. They may train and score a network, and nothing
else. `PublishedInputs` gives the same network only what is known at the origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shieldcast.attitude.features import WINDOW, Feature, movement
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.networks.feed import (
    Examples,
    InputBatch,
    NetworkInputs,
    Places,
    windows_of,
)
from shieldcast.attitude.steps import Steps
from shieldcast.channels import ATTITUDE, TRENDS
from shieldcast.sensing.layout import RING
from shieldcast.streaming import Array, History, Hold

SIGMAS = 3
FILTER, ORDER = 11, 3
REACH = FILTER // 2
STRIDE = 3

_POWERS = np.vander(np.arange(FILTER) - REACH, ORDER + 1)
_FIT = _POWERS @ np.linalg.pinv(_POWERS)


def smoothed(rows: Array) -> Array:
    """Return (rows, columns) under a centred Savitzky-Golay filter, with cubics at the ends."""
    if len(rows) < FILTER:
        return rows
    middle = np.einsum("wlc,l->wc", windows_of(rows, FILTER), _FIT[REACH])
    return np.concatenate((_FIT[:REACH] @ rows[:FILTER], middle, _FIT[-REACH:] @ rows[-FILTER:]))


def inputs(layout: StepLayout) -> tuple[str, ...]:
    """Return the attitude channels, then every other one but the row's place."""
    others = (
        name for name in layout.columns if name not in ("time", "ring", "chainage", *ATTITUDE)
    )
    return (*layout.channels, *others)


def features(layout: StepLayout) -> tuple[Feature, ...]:
    def feature(name: str) -> Feature:
        if name in ATTITUDE or name in TRENDS:
            return Feature(name, "attitude")
        return Feature(
            name, "jack pressure" if name.startswith("jack_pressure") else "other controls"
        )

    return (*map(feature, inputs(layout)), *map(movement, layout.channels))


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
class Published:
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
        raw = Hold(len(inputs(layout))).push(steps.rows[: ends[-1], layout.find(inputs(layout))])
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
        self.features, self.scaling = features(layout), scaling
        self.layout, self.count = layout, len(layout.channels)
        self.columns = layout.find(inputs(layout))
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
