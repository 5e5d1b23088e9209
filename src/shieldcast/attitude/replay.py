"""Runs a log through a tracker as if it were live, keeping the forecasts from chosen origins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from shieldcast.attitude.layout import RING, TIME
from shieldcast.attitude.predictor import Predictions
from shieldcast.attitude.prepare import Steps
from shieldcast.attitude.tracker import Progress, Tracker, require_enough
from shieldcast.drive.exporting import labelled
from shieldcast.drive.settings import Settings
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.streaming import Array

Rings = tuple[int | None, int | None]
"""The first and last ring, both included. None is the drive's own end."""

TEST_FROM = 85
"""The per cent of steps before the scored part: 70 for training and 15 for validation."""


@dataclass(frozen=True)
class Replay:
    tracker: Tracker
    """As it stood after the last origin."""
    steps: Steps
    """The whole log's."""
    covered: slice
    """The steps in the rings asked for, or all of them."""
    origins: slice
    made: Predictions
    """From each origin. NaN from a ring that the log lacks."""

    @cached_property
    def actual(self) -> Array:
        """The raw readings that `made` was made for. NaN where there is none."""
        actual = np.full_like(self.made.forecast, np.nan)
        for step in range(self.tracker.layout.horizon):
            ahead = self.steps.measured[self.origins.start + step + 1 :][: len(actual)]
            actual[: len(ahead), :, step] = ahead
        return actual

    def times(self, rows: Array) -> pl.Series:
        """Return the `time` of some of the steps' rows, as the log has it."""
        zone = self.tracker.settings.log.time_zone
        times = (
            pl.Series("time", np.rint(rows[:, TIME] * 1e6), nan_to_null=True)
            .cast(pl.Int64)
            .cast(pl.Datetime("us"))
        )
        return times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else times

    def predictions(self) -> pl.DataFrame:
        """Return one row for each origin, step and channel."""
        layout, made = self.tracker.layout, self.made
        # A forecast's interval and actual stay on its own turn, so plain sums hold across north.
        turns = layout.whole_turns(made.forecast)
        origin, step, channel = np.nonzero(~np.isnan(made.forecast.swapaxes(1, 2)))
        limited = np.isfinite(self.tracker.predictor.limits)
        values = {
            "forecast": made.forecast - turns,
            "lower": made.forecast - turns - made.half_width,
            "upper": made.forecast - turns + made.half_width,
            "actual": self.actual - turns,
            "persistence": self.steps.level[self.origins, :, None] - turns,
            "chance": np.where(limited, made.chance, np.nan),
        }
        rows = self.steps.rows[self.origins]
        frame = pl.DataFrame(
            [
                self.times(rows).gather(origin),
                pl.Series("ring", rows[origin, RING], nan_to_null=True).cast(pl.Int64),
                pl.Series("step", step + 1),
                pl.Series("channel", layout.channels).gather(channel),
                *(
                    pl.Series(name, array[origin, channel, step], nan_to_null=True)
                    for name, array in values.items()
                ),
            ]
        )
        return labelled(frame, self.tracker.simulated)


def replay(
    drive: Drive, settings: Settings, rings: Rings, progress: Progress | None = None
) -> Replay:
    tracker = Tracker.of(drive, settings)
    steps = tracker.preparation.push(tracker.layout.matrix(drive.log))
    require_enough(steps.sound if steps else 0, tracker.layout, drive)
    assert steps is not None
    from_ring, to_ring = rings
    origins = _origins(steps, from_ring, to_ring, drive.name)
    made = tracker.predict(steps[: origins.stop], origins.start, progress)
    made.forecast[~steps.logged[origins]] = np.nan
    covered = slice(0 if from_ring is None else origins.start, origins.stop)
    return Replay(tracker, steps, covered, origins, made)


def _origins(steps: Steps, from_ring: int | None, to_ring: int | None, name: str) -> slice:
    logged = np.flatnonzero(steps.logged)
    ring = steps.rows[logged, RING]
    if (from_ring, to_ring) != (None, None):
        if np.isnan(ring).all():
            raise InputError(
                f"{name} has no ring numbers, so rings cannot be chosen. Map a column to ring."
            )
        low, high = (
            (-np.inf if from_ring is None else from_ring),
            (np.inf if to_ring is None else to_ring),
        )
        chosen = logged[(ring >= low) & (ring <= high)]
        if not len(chosen):
            raise InputError(
                f"{name} has no steps in those rings. "
                f"Choose from {np.nanmin(ring):.0f} to {np.nanmax(ring):.0f}, the lower first."
            )
        if from_ring is not None:
            return slice(int(chosen[0]), int(chosen[-1]) + 1)
        logged = logged[logged <= chosen[-1]]
    return slice(int(logged[max(len(logged) * TEST_FROM // 100 - 1, 0)]), int(logged[-1]) + 1)
