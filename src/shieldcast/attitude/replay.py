"""Runs a log through a tracker as if it were live, keeping the forecasts from chosen origins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from shieldcast.attitude import fitted
from shieldcast.attitude.ahead import Axis, KnownPressures
from shieldcast.attitude.brief import ForecastProblem
from shieldcast.attitude.predictor import Predictions
from shieldcast.attitude.split import Rings
from shieldcast.attitude.steps import Steps
from shieldcast.attitude.tracker import Tracker
from shieldcast.drive.exporting import labelled
from shieldcast.drive.settings import DriveSettings
from shieldcast.drive.store import Drive
from shieldcast.progress import Progress, silent
from shieldcast.sensing.layout import RING, TIME
from shieldcast.streaming import Array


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
    axis: Axis | None
    conditional: bool
    """Whether the model was told the jack pressures ahead."""

    @cached_property
    def actual(self) -> Array:
        """The raw readings that `made` was made for. NaN where there is none."""
        origins = np.arange(self.origins.start, self.origins.stop)
        return self.steps.ahead(origins, self.tracker.layout.horizon)

    def times(self, rows: Array) -> pl.Series:
        """Return the `time` of some of the steps' rows, as the log has it."""
        zone = self.tracker.layout.time_zone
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
        limited = np.isfinite(self.tracker.predictor.limits[0])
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
    drive: Drive,
    settings: DriveSettings,
    rings: Rings,
    progress: Progress = silent,
    plan: KnownPressures | None = None,
) -> Replay:
    brief = ForecastProblem(drive, settings, rings, progress=progress, plan=plan)
    tracker = Tracker.of(brief)
    steps, origins = brief.steps, brief.origins
    resumable = rings[1] is None and plan is None
    done, parts = fitted.recalled(brief, tracker) if resumable else (0, [])
    tracker.preparation = brief.preparation
    if done < origins.stop:
        parts.append(
            np.array(
                tracker.predict(steps[done : origins.stop], max(origins.start - done, 0), progress)
            )
        )
    made = Predictions(*np.concatenate(parts, axis=1))
    made.forecast[~steps.logged[origins]] = np.nan
    covered = slice(0 if rings[0] is None else origins.start, origins.stop)
    return Replay(tracker, steps, covered, origins, made, brief.axis, plan is not None)
