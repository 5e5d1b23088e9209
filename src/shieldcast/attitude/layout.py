"""What a forecaster needs to know about a drive before it sees a row."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from shieldcast.channels import ATTITUDE, AZIMUTHS, DEVIATIONS, in_order, numbered
from shieldcast.drive.settings import Settings
from shieldcast.errors import InputError
from shieldcast.geometry.angles import shortest_turn
from shieldcast.readers.cadence import Cadence, cadence_of
from shieldcast.streaming import Array

TIME, RING = 0, 1
"""The first two columns of every matrix of rows. Either is NaN where the log lacks it."""


@dataclass(frozen=True)
class Layout:
    """The columns of a drive's rows, how they are spaced, and how far ahead to look."""

    columns: tuple[str, ...]
    channels: tuple[str, ...]
    """The attitude channels among the columns."""
    cadence: Cadence
    step_seconds: float | None
    time_zone: str | None
    horizon: int
    jack_bearings: tuple[float, ...]
    jack_areas: tuple[float, ...]

    @classmethod
    def of(cls, log: pl.DataFrame, settings: Settings) -> Self:
        names = [name for name in in_order(log.columns) if name not in ("time", "ring")]
        bearings, areas = settings.machine.jacks(numbered("jack_pressure", names))
        return cls(
            columns=("time", "ring", *names),
            channels=tuple(name for name in ATTITUDE if name in names),
            cadence=settings.log.rows or cadence_of(log),
            step_seconds=settings.log.step_seconds,
            time_zone=getattr(log.schema.get("time"), "time_zone", None),
            horizon=settings.forecast.horizon,
            jack_bearings=bearings,
            jack_areas=areas,
        )

    def find(self, names: Iterable[str]) -> tuple[int, ...]:
        """Return the column numbers of those names that the log has."""
        return tuple(self.columns.index(name) for name in names if name in self.columns)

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

    def matrix(self, log: pl.DataFrame) -> Array:
        """Return a log as (rows, columns), with NaN for gaps and time in seconds since 1970."""
        if "time" in log.columns:
            log = log.with_columns(pl.col("time").dt.epoch("us") / 1e6)
        columns = (
            pl.col(name) if name in log.columns else pl.lit(None).alias(name)
            for name in self.columns
        )
        return log.select(column.cast(pl.Float64) for column in columns).to_numpy(order="c")

    def row(self, sample: Mapping[str, Any]) -> Array:
        """Return one sample, keyed by channel name, as a matrix of one row."""
        values = [sample.get(name) for name in self.columns]
        try:
            if (time := values[TIME]) is not None:
                time = time if isinstance(time, datetime) else datetime.fromisoformat(time)
                values[TIME] = time.replace(tzinfo=time.tzinfo or self._zone or UTC).timestamp()
            return np.array([values], dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A sample takes numbers, and a datetime or ISO time: {error}."
            ) from None

    def moment(self, seconds: float) -> datetime | None:
        """Return a row's time as the log has it."""
        if math.isnan(seconds):
            return None
        return datetime.fromtimestamp(seconds, self._zone or UTC).replace(tzinfo=self._zone)

    @property
    def step_name(self) -> str:
        """What a crew would call a step."""
        if self.cadence == "ring" or not self.step_seconds:
            return self.cadence
        return "minute" if self.step_seconds == 60 else "step"

    @property
    def _zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.time_zone) if self.time_zone else None
