"""What a forecaster needs to know about a drive before it sees a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np

from shieldcast.channels import AZIMUTHS, DEVIATIONS, channel, numbered
from shieldcast.drive.settings import DriveSettings
from shieldcast.drive.store import SIMULATED
from shieldcast.errors import InputError
from shieldcast.geometry.angles import shortest_turn
from shieldcast.sensing.layout import TIME, LogLayout
from shieldcast.streaming import Array


@dataclass(frozen=True)
class StepLayout(LogLayout):
    """A log's layout, with its jacks and how far ahead to look."""

    horizon: int
    jack_bearings: tuple[float, ...]
    jack_areas: tuple[float, ...]

    @classmethod
    def of(cls, log: LogLayout, settings: DriveSettings) -> Self:
        shape = log.columns, log.channels, log.cadence, log.step_seconds, log.time_zone
        jacks = settings.machine.jacks(numbered("jack_pressure", log.columns))
        return cls(*shape, settings.forecast.horizon, *jacks)

    def whole_turns(self, values: Array) -> Array:
        """Return what to take from unwrapped (rows, channels, ...) values to show them.

        An azimuth then lies from 0° to 360°, and a roll or pitch within 180° of level.
        """
        lowest = [
            0.0 if name in AZIMUTHS else np.nan if name in DEVIATIONS else -180.0
            for name in self.channels
        ]
        turns = (values - np.reshape(lowest, (-1, *[1] * (values.ndim - 2)))) // 360
        return np.where(np.isnan(turns), 0.0, 360 * turns)

    def shortest(self, change: Array) -> Array:
        """Return (rows, channels, steps ahead) with changes of angle taken the short way."""
        return np.where(np.isin(self.channels, DEVIATIONS)[:, None], change, shortest_turn(change))

    def row(self, sample: Mapping[str, Any]) -> Array:
        """Return one sample, keyed by channel name, as a matrix of one row."""
        for name in sample.keys() - {*self.columns, SIMULATED}:
            channel(str(name))
        values = [sample.get(name) for name in self.columns]
        try:
            if (time := values[TIME]) is not None:
                time = time if isinstance(time, datetime) else datetime.fromisoformat(time)
                values[TIME] = self.seconds(time)
            return np.array([values], dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A sample takes numbers, and a datetime or ISO time: {error}."
            ) from None
