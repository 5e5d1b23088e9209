"""Follows one drive, row by row. Backtests and live forecasts are both made by this."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from shieldcast.attitude import catalogue
from shieldcast.attitude.brief import ForecastProblem
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.outlook import ChannelOutlook, Outlook
from shieldcast.attitude.predictor import Predictions, Predictor
from shieldcast.attitude.steps import Preparation, Steps
from shieldcast.channels import GLOSSARY
from shieldcast.drive.settings import DriveSettings
from shieldcast.errors import InputError
from shieldcast.progress import Progress, silent
from shieldcast.scoring.metrics import skill
from shieldcast.sensing.judge import Judge, Judgement
from shieldcast.sensing.layout import RING, TIME
from shieldcast.sensing.limits import TargetLine
from shieldcast.sensing.present import Present
from shieldcast.streaming import Stream

BATCH_STEPS = 1024


class Tracker(Stream):
    def __init__(
        self,
        layout: StepLayout,
        settings: DriveSettings,
        model: Forecaster,
        judge: Judge,
        *,
        simulated: bool,
    ) -> None:
        self.layout, self.settings, self.simulated = layout, settings, simulated
        self.judge, self.target = judge, TargetLine()
        self.preparation = Preparation(layout)
        self.predictor = Predictor(layout, settings, model)
        self.seen = np.zeros(2, dtype=np.int64)
        """Steps so far, and those among them that had a reading."""
        self.last_row = np.full(len(layout.columns), np.nan)
        self.level = np.full(len(layout.channels), np.nan)
        self.last_predictions = np.full((3, len(layout.channels), layout.horizon), np.nan)

    @classmethod
    def of(cls, brief: ForecastProblem) -> Self:
        """Return a tracker for a drive. Its judge has seen the log, and its model none of it."""
        drive, model = brief.drive, catalogue.build(brief)
        judge = copy.deepcopy(drive.judged.judge)
        return cls(brief.layout, brief.settings, model, judge, simulated=drive.simulated)

    def update(self, sample: Mapping[str, Any]) -> Outlook:
        """Take the next row, keyed by channel name, and return the forecast as it now stands.

        The latest row, given again, counts once. An older one is refused.
        """
        row = self.layout.row(sample)
        if not self.judge.has_seen(row[0]):
            if self.judge.is_late(row[0]):
                key = "ring" if self.layout.cadence == "ring" else "time"
                raise InputError(
                    f"The row's {key}, {sample[key]}, is not after the last one's. A tracker takes "
                    "rows in order: import a late or corrected row, and track the drive again."
                )
            self.learn(self.judge.push(row))
        return self.outlook()

    def learn(self, judged: Judgement, progress: Progress = silent) -> None:
        """Take the next rows, as they were judged."""
        if steps := self.preparation.push(judged):
            self.predict(steps, keep_from=len(steps) - 1, progress=progress)

    def predict(self, steps: Steps, keep_from: int, progress: Progress = silent) -> Predictions:
        """Take steps that this tracker's preparation made, and return the later ones' forecasts."""
        kept = np.empty((3, len(steps) - keep_from, *self.last_predictions.shape[1:]))
        for start in range(0, len(steps), BATCH_STEPS):
            stop = min(start + BATCH_STEPS, len(steps))
            made = self.predictor.push(steps[start:stop])
            if stop > keep_from:
                first = max(start, keep_from)
                kept[:, first - keep_from : stop - keep_from] = [
                    part[first - start :] for part in made
                ]
            progress("steps", stop, len(steps))
        self.seen = self.seen + np.array([steps.logged.sum(), steps.sound])
        self.last_row, self.level = steps.rows[-1].copy(), steps.level[-1].copy()
        self.last_predictions = kept[:, -1].copy()
        return Predictions(*kept)

    def outlook(self, present: Present | None = None) -> Outlook:
        """Return the forecast from the last step. `present` is its own judge's unless given."""
        layout, settings, present = self.layout, self.settings, present or self.judge.present
        row = [None if math.isnan(value) else value for value in self.last_row.tolist()]
        ring = row[RING]
        return Outlook(
            model=settings.forecast.model,
            simulated=self.simulated,
            time=layout.moment(self.last_row[TIME]),
            log_ends=present.time,
            ring=None if ring is None else int(ring),
            chainage=next((row[at] for at in layout.find(["chainage"])), None),
            steps_seen=int(self.seen[0]),
            step=layout.step_name,
            horizon=layout.horizon,
            interval=settings.forecast.interval,
            caution=settings.tolerance.caution,
            channels=list(self._channels(present)) if self.seen[0] else [],
            present=present,
        )

    def _channels(self, present: Present) -> Iterator[ChannelOutlook]:
        layout, tolerance, target = (
            self.layout,
            self.settings.tolerance,
            self.target.at(present.ring),
        )
        beliefs = [present[name] for name in layout.channels]
        forecast, width, chance = self.last_predictions
        forecast = forecast - layout.whole_turns(forecast[None])[0]
        read = np.array(
            [self.level, *zip(*((each.value, each.doubted) for each in beliefs), strict=True)]
        )
        levels, sound, doubted = (read - layout.whole_turns(read)).tolist()
        error, naive_error, covered = self.predictor.record.mean.mean(axis=-1).tolist()
        reliance = np.broadcast_to(self.predictor.model.reliance(), self.level.shape)
        for at, (name, belief) in enumerate(zip(layout.channels, beliefs, strict=True)):
            corridor, chances = tolerance.corridor(name, target), chance[at].tolist()
            latest = corridor.shown(belief) if corridor else sound[at]
            state = corridor.state(belief) if corridor else None
            if state in ("clear", "caution") and max(chances) >= tolerance.warning_chance:
                state = "warning"
            yield ChannelOutlook(
                channel=name,
                unit=GLOSSARY[name].unit,
                level=levels[at],
                age=belief.age,
                reading=doubted[at] if belief.fault else sound[at],
                fault=belief.fault,
                standing=latest if abs(latest - levels[at]) > 1e-9 else None,
                forecast=forecast[at].tolist(),
                lower=(forecast[at] - width[at]).tolist(),
                upper=(forecast[at] + width[at]).tolist(),
                limit=abs(corridor.limit_for(latest)) if corridor else None,
                chance=chances if corridor else None,
                state=state,
                skill=skill(error[at], naive_error[at]),
                coverage=covered[at],
                reliance=float(reliance[at]),
                target=corridor.target if corridor else 0.0,
                belief=belief,
                corridor=corridor,
            )
