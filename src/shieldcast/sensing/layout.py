"""What each column of a log's rows holds, where the jack groups are, and where they push."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from shieldcast.arrays import Array, shortest_turn
from shieldcast.channels import (
    ATTITUDE,
    AZIMUTHS,
    DEVIATIONS,
    PLANES,
    SIMULATED,
    channel,
    in_order,
    is_channel,
    numbered,
)
from shieldcast.errors import InputError
from shieldcast.geometry.cross_section import jack_levers, thrust_centre
from shieldcast.settings.schema import Cadence, DriveSettings
from shieldcast.streaming import Hold, Stream
from shieldcast.tunnel.log import cadence_of

TIME, RING = 0, 1
"""These are the first two columns of every matrix of rows. Either is NaN if the log lacks it."""

USUAL_LENGTH, USUAL_RING = 10.0, 1.5
"""A shield and a ring are taken to be this many metres long, where drive.toml does not say."""

Pressures = Sequence[float]
"""There is one pressure for each jack group, in bar."""


@dataclass(frozen=True)
class Installation:
    """What drive.toml says that bears on whether readings agree."""

    ring_width: float | None = None
    face_to_tail: float | None = None
    jack_areas: tuple[float, ...] = ()
    """The areas are in order of group. They are taken as equal where none is given."""
    stated_units: frozenset[str] = frozenset()
    """The user or a header has given these channels' units, so they need not be guessed."""


@dataclass(frozen=True)
class LogLayout:
    """The columns of a log's rows, and how the rows are spaced."""

    columns: tuple[str, ...]
    channels: tuple[str, ...]
    """These are the attitude channels among the columns."""
    cadence: Cadence
    step_seconds: float | None
    time_zone: str | None

    @classmethod
    def of_log(
        cls, log: pl.DataFrame, cadence: Cadence | None = None, step_seconds: float | None = None
    ) -> Self:
        names = in_order(filter(is_channel, set(log.columns) - {"time", "ring"}))
        return cls(
            columns=("time", "ring", *names),
            channels=tuple(name for name in ATTITUDE if name in names),
            cadence=cadence or cadence_of(log),
            step_seconds=step_seconds,
            time_zone=getattr(log.schema.get("time"), "time_zone", None),
        )

    def find(self, names: Iterable[str]) -> tuple[int, ...]:
        """Return the column numbers of those names that the log has."""
        return tuple(self._numbers[name] for name in names if name in self._numbers)

    def family(self, stem: str) -> tuple[int, ...]:
        """Return the column numbers of a numbered family, such as `jack_pressure`."""
        return self.find(numbered(stem, self.columns))

    def matrix(self, log: pl.DataFrame) -> Array:
        """Return a log as (rows, columns), with NaN for gaps and time in seconds since 1970."""
        columns = {name: log.get_column(name, default=None) for name in self.columns}
        if (time := columns["time"]) is not None:
            columns["time"] = time.dt.epoch("us") / 1e6
        blank = pl.Series(dtype=pl.Float64).clear(log.height)
        figures = {name: blank if each is None else each for name, each in columns.items()}
        return pl.DataFrame(figures).cast(pl.Float64).to_numpy(order="c", writable=True)

    def seconds(self, time: datetime) -> float:
        """Return a time as the rows hold it. One with no zone is read in the log's."""
        return time.replace(tzinfo=time.tzinfo or self._zone or UTC).timestamp()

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

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.columns)}

    @property
    def _zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.time_zone) if self.time_zone else None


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


class ThrustCentre(Stream):
    """Where the thrust last acted, right and up. It takes three jack groups to tell."""

    def __init__(self, layout: StepLayout) -> None:
        jacks = layout.family("jack_pressure")
        self.jacks = jacks if len(jacks) > 2 else ()
        self.areas, self.levers = np.array(layout.jack_areas), jack_levers(layout.jack_bearings)
        self.held = Hold(len(PLANES))

    def at(self, rows: Array) -> Array:
        """Return (rows, 2): where it acts at each row, or NaN where that row does not tell."""
        return thrust_centre(rows[:, self.jacks], self.areas, self.levers)

    def push(self, rows: Array) -> Array:
        return self.held.push(self.at(rows))


def checked_pressures(plan: Sequence[Pressures], jacks: Sequence[str]) -> Array:
    """Return a plan as (steps, groups) in bar, or refuse one that does not fit these jacks."""
    for pressures in plan:
        sound = all(isinstance(p, int | float) and 0 <= p < math.inf for p in pressures)
        if len(pressures) != len(jacks) or not sound or not sum(pressures):
            raise InputError(
                f"Each step of a plan takes {len(jacks)} pressures in bar, for {jacks[0]} to "
                f"{jacks[-1]}, none negative and not all zero. {list(pressures)} does not fit."
            )
    return np.array(plan, dtype=float)
