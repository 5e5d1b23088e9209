"""The inputs of `cnn-patchtst`: only what is known at the origin, and nothing in absolute terms.

Movements are in units of the channel's usual movement, and everything else is a departure from
its own running mean, in units of its usual departure. So a 200° azimuth, a metre of drift and a
change of ground all look like the ordinary stretches that the network was trained on.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from shieldcast.attitude.features import (
    WINDOW,
    ThrustCentre,
    clipped,
    eased,
    jack_difference,
    movement,
    position,
    slope,
)
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.networks.feed import (
    Examples,
    Floats,
    InputBatch,
    NetworkInputs,
    Places,
    windows_of,
)
from shieldcast.attitude.steps import Steps
from shieldcast.channels import DEVIATIONS, PLANES
from shieldcast.streaming import Array, History, RunningMean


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
            (clipped(steps.motion, steps.scale) / unit, eased(departure, sizes[:, count:]))
        )
        rows[np.isnan(rows)] = 0.0
        return self.earlier.push(rows).astype(np.float32, order="C"), unit


def examples(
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
