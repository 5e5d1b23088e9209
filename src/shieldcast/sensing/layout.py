"""The shape of a log's rows, and what is known of the machine that made them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Self
from zoneinfo import ZoneInfo

import polars as pl

from shieldcast.arrays import Array
from shieldcast.channels import ATTITUDE, in_order, is_channel, numbered
from shieldcast.readers.times import Cadence, cadence_of

TIME, RING = 0, 1
"""The first two columns of every matrix of rows. Either is NaN where the log lacks it."""

USUAL_LENGTH, USUAL_RING = 10.0, 1.5
"""m, of a shield and a ring, where drive.toml does not say."""


@dataclass(frozen=True)
class LogLayout:
    """The columns of a log's rows, and how the rows are spaced."""

    columns: tuple[str, ...]
    channels: tuple[str, ...]
    """The attitude channels among the columns."""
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
class Installation:
    """What drive.toml says that bears on whether readings agree."""

    ring_width: float | None = None
    face_to_tail: float | None = None
    jack_areas: tuple[float, ...] = ()
    """By group number. They are taken as equal where none is given."""
    stated_units: frozenset[str] = frozenset()
    """The channels whose unit the user or a header has given, so that it need not be guessed."""
