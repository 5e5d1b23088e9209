"""Where the shield will go under given controls, and how far such paths have proved wrong."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array
from shieldcast.steering.kalman import POSITION, READING, Estimate, KalmanFilter
from shieldcast.steering.response import JACK_LAGS, Response
from shieldcast.steering.track import Track, held

FILTERED_STATIONS = 400
LENGTHS_AHEAD = 1.5
"""Paths are shown, and held to the limits, for this many of the shield's lengths."""
HORIZONS = 2
"""Plans look this many times as far, so that they leave the shield running true."""


class PathOrigin(NamedTuple):
    """The station from which a path starts."""

    state: Array
    centres: Array
    """The thrust acted here at the last stations, as (`JACK_LAGS` - 1, planes)."""
    face: float
    articulation: Array

    @classmethod
    def at(cls, stations: Track, state: Array, centres: Array) -> Self:
        """Start from the last of some stations, at which the thrust acted at `centres`."""
        face, joint = (held(each)[-1] for each in (stations.face, stations.articulation))
        return cls(state, centres[1 - JACK_LAGS :], face, np.nan_to_num(joint))


@dataclass(frozen=True)
class PathModel:
    """The response with a Kalman filter, which has been run over the recent `stations`.

    A path has the shape (..., stations ahead, planes, 2): the head and the tail, in mm.
    """

    response: Response
    stations: Track
    forced: Array
    """This is the forced turn into each station."""
    filter: KalmanFilter
    estimates: Estimate

    @classmethod
    def fit(cls, response: Response) -> Self:
        stations = response.stations[-FILTERED_STATIONS:]
        forced = response.forced(stations, held(stations.centre))
        model = KalmanFilter.fit(response.dynamics, response.spacing, forced, stations.readings)
        return cls(response, stations, forced, model, model.run(forced, stations.readings))

    @property
    def ahead(self) -> int:
        """A path that is shown has this many stations."""
        return max(math.ceil(LENGTHS_AHEAD * self.response.length / self.response.step), 6)

    @cached_property
    def metres(self) -> Array:
        """Each station that is planned for is this far ahead."""
        return self.response.step * np.arange(1.0, HORIZONS * self.ahead + 1)

    @property
    def origin(self) -> PathOrigin:
        return PathOrigin.at(self.stations, self.estimates.state[-1], held(self.stations.centre))

    def free(self, state: Array, *, sway: bool = True) -> Array:
        """Return the path from a state with nothing forcing a turn, with or without its sway."""
        output = (READING if sway else POSITION) @ self._powers[1:]
        path: Array = np.einsum("npos,...ps->...npo", output, state)
        return path

    def effect(self, forced: Array) -> Array:
        """Return what forced turns of (..., stations ahead, planes) add to a path."""
        count = forced.shape[-2]
        by_plane = forced.mT[..., None, :] @ self._convolution[:, :count, :count].reshape(
            2, count, -1
        )
        return by_plane.reshape(*forced.shape[:-2], 2, count, 2).swapaxes(-3, -2)

    def forced_ahead(self, origin: PathOrigin, centres: Array, articulation: Array) -> Array:
        """Return the forced turns under a centre of thrust and a joint for each station ahead."""
        response, faces = self.response, origin.face + np.append(0, self.metres)
        geometry = response.by_geometry(faces, np.vstack((origin.articulation, articulation)))
        return (
            response.by_jacks(np.vstack((origin.centres, centres)))[JACK_LAGS - 1 :] + geometry[1:]
        )

    def bands(self, coverage: float) -> tuple[Array, float]:
        """Return the half-widths of a path from here, and such paths' skill over persistence.

        Both come from the paths from past stations, under the controls that were in fact used. Each
        error is scaled by what the filter then expected, so a band widens in rough ground and after
        a lurch.
        """
        ahead, readings = self.ahead, self.stations.readings
        origins = np.arange(len(readings) // 4, len(readings) - ahead)
        later = origins[:, None] + np.arange(1, ahead + 1)
        made = self.free(self.estimates.state[origins])[:, :ahead] + self.effect(self.forced[later])
        errors = np.abs(made - readings[later])
        if not np.isfinite(errors).any(axis=0).all():
            return np.full(made.shape[1:], np.nan), math.nan
        naive = np.abs(readings[origins, None] - readings[later])
        both = np.isfinite(errors + naive)
        skill = 1 - errors[both].sum() / (naive[both].sum() or np.nan)

        output = READING @ self._powers[: ahead + 1]
        added = (output[:-1] @ self.filter.process * output[:-1]).sum(axis=-1).cumsum(axis=0)
        _, covariance, _, volatility = (part[[*origins, -1], None] for part in self.estimates)
        carried = (output[1:] @ covariance * output[1:]).sum(axis=-1)
        expected = volatility[..., None] * np.sqrt(carried + added)
        # The model has been fitted to these errors. They overlap, so a short log holds few of them.
        inflation = 1.1 + 2.5 * ahead / len(origins)
        multiple = np.nanquantile(errors / expected[:-1], coverage, axis=0)
        # The crews' own moves hid some of the ground's pull, by a gain that is not known exactly.
        hidden = np.abs(self.effect(self.forced[later] - self.forced[origins, None]))
        hidden = self.response.uncertainty[:, None] * np.quantile(hidden, coverage, axis=0)
        return np.hypot(inflation * multiple * expected[-1], hidden), float(skill)

    @cached_property
    def _powers(self) -> Array:
        return self.filter.powers(len(self.metres))

    @cached_property
    def _convolution(self) -> Array:
        """The shape is (planes, the station of a turn, the station read, 2)."""
        impulse = (POSITION @ self._powers[:-1] @ self.filter.turning[..., None])[..., 0]
        since = np.arange(len(impulse)) - np.arange(len(impulse))[:, None]
        effects: Array = impulse[since] * (since >= 0)[..., None, None]
        return np.moveaxis(effects, 2, 0)
