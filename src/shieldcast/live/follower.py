"""One model, following the journal's samples."""

import math
from collections import deque
from typing import Any

import numpy as np
import polars as pl

from shieldcast.attitude.predictor import Predictions
from shieldcast.attitude.steps import Steps
from shieldcast.drive.journal import Forecast, as_log
from shieldcast.live.jobs import Loaded
from shieldcast.sensing.layout import RING, TIME
from shieldcast.streaming import Array, Due

REMEMBERED_STEPS = 240


class Follower:
    def __init__(self, loaded: Loaded) -> None:
        self.version, self.tracker, self.learned = loaded.version, loaded.tracker, loaded.learned
        self.cursor, self.layout = loaded.until, loaded.tracker.layout
        self.recent: deque[tuple[Array, Array, Any]] = deque(maxlen=REMEMBERED_STEPS)
        """Each step's row, believed readings and faults."""
        if loaded.recent:
            self._remember(loaded.recent)
        self.begin_score()

    def begin_score(self) -> None:
        self.due = Due((2, len(self.layout.channels), self.layout.horizon))
        self.errors, self.scored = np.zeros(2), 0

    @property
    def skill(self) -> float:
        """Over persistence since `begin_score`, with each channel counted by its usual movement."""
        return float(1 - self.errors[0] / self.errors[1]) if self.errors[1] else math.nan

    def rows(self, samples: pl.DataFrame) -> Array:
        return self.layout.matrix(as_log(samples, self.layout.time_zone))

    def take(self, rows: Array) -> list[Forecast]:
        """Take the next samples. Late and repeated ones are stored, but not forecast from."""
        self.cursor += len(rows)
        judge, forecasts = self.tracker.judge, []
        if steps := self.tracker.preparation.push(judge.push(judge.in_order(rows))):
            made = self.tracker.predict(steps, keep_from=0)
            self._remember(steps)
            self._score(steps, made)
            shown = made.forecast - self.layout.whole_turns(made.forecast)
            figures = np.stack((shown, made.half_width), axis=1)
            for row, each in zip(steps.rows[steps.logged], figures[steps.logged], strict=True):
                ring = None if np.isnan(row[RING]) else int(row[RING])
                time = self.layout.moment(row[TIME])
                forecasts.append(
                    Forecast(time, ring, str(self.version), self.layout.channels, each)
                )
        return forecasts

    def _remember(self, steps: Steps) -> None:
        steps = steps[-REMEMBERED_STEPS:]
        shown = steps.believed - self.layout.whole_turns(steps.believed)
        self.recent.extend(zip(steps.rows.copy(), shown, steps.fault.copy(), strict=True))

    def _score(self, steps: Steps, made: Predictions) -> None:
        naive = np.broadcast_to(steps.level[..., None], made.forecast.shape)
        due = self.due.push(np.stack((made.forecast, naive), axis=1))
        errors = np.abs(due - steps.believed[:, None, :, None]) / steps.scale[:, None, :, None]
        self.errors += np.nansum(errors + 0 * errors[:, :1], axis=(0, 2, 3))
        self.scored += len(steps)
