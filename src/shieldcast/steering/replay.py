"""A recorded drive, steered otherwise.

The recorded deviations are kept, with every lurch. To them is added the effect of the difference
between another centre of thrust and the recorded one. The lead gains gain × difference, and loses a
share, the leak, of what has been added so far. The tail follows by ring width / length of that.

The gain comes from a regression of its own, so that the planner is not judged by its own model.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array
from shieldcast.steering.identification import huber, slow_mean
from shieldcast.steering.response import SLOW_RINGS, Response
from shieldcast.steering.track import Track, delayed, held

LAGS = 4
SETTLING_RINGS = 15
"""The first rings of a replay are not scored, since they still show the crew's steering."""


class Scenario(NamedTuple):
    """One plausible response: a factor on the fitted gain, and the leak of a ring."""

    gain: float
    leak: float


CASES = (
    Scenario(1.0, 0.07),
    Scenario(0.7, 0.0),
    Scenario(0.7, 0.15),
    Scenario(1.4, 0.0),
    Scenario(1.4, 0.15),
)
"""The first is the central one, and the rest are the corners of the range."""


@dataclass(frozen=True)
class Plant:
    """How the replayed shield responds, for one station."""

    gain: Array
    """This is the mm of lead for each radius, by plane."""
    error: Array
    """This is the gain's standard error."""
    share: float
    spacing: float

    @classmethod
    def fit(cls, stations: Track, response: Response) -> Self:
        """Regress the turn on the thrust, with the recent past and its slow means as controls.

        `response` gives only the sizes and the axis's curves.
        """
        spacing, lead = response.spacing, stations.lead
        # From one half ring's mean to the next, half of the turn is due to the station before.
        earlier = int(spacing < 1)
        thrust = (stations.centre + delayed(stations.centre, earlier)) / 2
        levels = np.stack((lead, stations.head, delayed(stations.centre, earlier)), axis=-1)
        past = [delayed(levels, lag) for lag in range(1, LAGS + 1)]
        past.append(delayed(slow_mean(levels, SLOW_RINGS / spacing)))
        geometry = response.inputs(stations)[..., -3:]
        inputs = np.dstack((thrust, *past, geometry, np.ones_like(lead)))
        vague = np.array([[0.0], [1e3]]) * np.ones(inputs.shape[-1])
        by_plane = zip(inputs.swapaxes(0, 1), (lead - delayed(lead)).T, strict=True)
        fits = [huber(*each, vague) for each in by_plane]
        gain, variance = np.array([(fit[0][0], fit[1][0, 0]) for fit in fits]).T
        return cls(gain, np.sqrt(variance), response.step / response.length, spacing)

    @property
    def is_plausible(self) -> bool:
        """It is true if the shield turns away from its thrust, beyond luck, in both planes."""
        return bool((self.gain + 2 * self.error < 0).all())


class Counterfactual:
    """Several replays of one track, driven together a station at a time."""

    def __init__(self, stations: Track, plant: Plant, cases: tuple[Scenario, ...]) -> None:
        factor, leak = np.transpose(cases)[..., None]
        self.gain, self.kept = plant.gain * factor, (1 - leak) ** plant.spacing
        self.share, self.earlier = plant.share, 0.5 * (plant.spacing < 1)
        self.recorded, self.centres = stations.readings, held(stations.centre)
        self.restart()

    def restart(self) -> None:
        """Put the shield back where it was recorded."""
        self.lead = self.tail = self.difference = np.zeros(2)

    def drive(self, station: int, centre: Array) -> Array:
        """Return the next station's head and tail, with the thrust at (..., cases, planes)."""
        before, self.difference = self.difference, centre - self.centres[station]
        felt = self.difference + self.earlier * (before - self.difference)
        self.tail = np.broadcast_to(self.tail + self.share * self.lead, centre.shape)
        self.lead = self.kept * self.lead + self.gain * felt
        readings: Array = self.recorded[station] + self.tail[..., None]
        readings[..., 0] += self.lead
        return readings
