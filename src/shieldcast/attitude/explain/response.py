"""How long after the jacks shift the model expects each station to answer.

The model is replayed as if the thrust had been shifted some steps ago and held there, with all
else as logged. The lag is how long ago that must be for the next step to show half the full effect.
"""

from dataclasses import dataclass, replace

import numpy as np

from shieldcast.attitude.features import ThrustCentre
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.steps import Steps
from shieldcast.channels import DEVIATIONS
from shieldcast.streaming import Array

LAGS = 12
SHIFT = 0.03
"""In jack circle radii: about one notch of an operator's controls."""

WEAKEST = 0.1
"""A response under this many usual movements is too weak to read a lag from."""


@dataclass(frozen=True)
class JackLag:
    channel: str
    steps: int | None
    """From the shift to the movement. None where the model has learned no clear response."""
    response: list[float]
    """The next step's movement in mm, for a shift right or up made 1, 2, ... steps before it."""


def responses(model: Forecaster, recent: Steps, layout: StepLayout, turn: int) -> Array:
    """Return (channels, lags), for a model that is about to be given the `LAGS` steps of `recent`.

    The model is left as it was. `turn` picks the shift's diagonal, so that over several origins
    each plane's effect on the other averages out. Without jack pressures there are no lags.
    """
    centre = ThrustCentre(layout)
    if not centre.jacks:
        return np.empty((len(layout.channels), 0))
    direction = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)][turn % 4])

    def next_movement(steps_ago: int) -> Array:
        rows = recent.rows.copy()
        held = rows[LAGS - steps_ago :]
        force = (held[:, centre.jacks] * centre.areas).mean(axis=1, keepdims=True)
        held[:, centre.jacks] += 2 * SHIFT * force * (centre.levers @ direction) / centre.areas
        with model.trial():
            return model.push(replace(recent, rows=rows))[-1, :, 0]

    unshifted, *shifted = map(next_movement, range(LAGS + 1))
    sign = np.array(
        [direction[0 if name.endswith("horizontal") else 1] for name in layout.channels]
    )
    effect: Array = (sign * (np.array(shifted) - unshifted)).T
    return effect


def lags(found: Array, scale: Array, layout: StepLayout) -> list[JackLag]:
    """Read each station's lag from (origins, channels, lags), given their usual movements."""
    results = []
    for at, name in enumerate(layout.channels):
        if name in DEVIATIONS and found.size:
            response = np.nan_to_num(found[:, at]).mean(axis=0)
            peak = response[np.abs(response).argmax()]
            clear = abs(peak) >= WEAKEST * scale[:, at].mean()
            steps = 1 + int((response / peak >= 0.5).argmax()) if clear else None
            results.append(JackLag(name, steps, response.tolist()))
    return results
