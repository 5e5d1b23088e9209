"""Follows one drive step by step, and gives its outlook. Backtests and live use share it."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.attitude.forecasters import Forecaster
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.channels import GLOSSARY
from shieldcast.errors import InputError
from shieldcast.scoring.conformal import ERROR_GROWTH, AdaptiveIntervals
from shieldcast.scoring.metrics import skill
from shieldcast.sensing.judge import Judgement
from shieldcast.sensing.layout import RING, TIME, StepLayout
from shieldcast.sensing.present import Belief, Present, State
from shieldcast.sensing.steps import Preparation, Steps
from shieldcast.settings.schema import Corridor, DriveSettings
from shieldcast.streaming import Due, RunningMean, Stream
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.alignment import TargetLine

LEANING_BELOW = 0.7
"""A model that keeps less than this share of its forecast is said to lean on persistence."""

BATCH_STEPS = 1024


class Predictions(NamedTuple):
    """Forecasts as arrays of (origins, channels, steps ahead), with angles unwrapped."""

    forecast: Array
    half_width: Array
    chance: Array
    """This is the probability of being out of tolerance, or zero for a channel with no limit."""


class Predictor(Stream):
    """Gives a model's forecasts their intervals, and scores them as the readings arrive."""

    def __init__(self, layout: StepLayout, settings: DriveSettings, model: Forecaster) -> None:
        self.layout = layout
        shape = (len(layout.channels), layout.horizon)
        window, refresh_every = (4000, 256) if layout.cadence == "sample" else (400, 4)
        self.ahead = np.arange(1.0, layout.horizon + 1)
        corridors = map(settings.tolerance.corridor, layout.channels)
        limits = [(each.low, each.high) if each else (-np.inf, np.inf) for each in corridors]
        self.limits = np.transpose(limits)[..., None]
        """The shape is (low and high, channels, 1)."""
        self.model = model
        self.intervals = AdaptiveIntervals(shape, settings.forecast.interval, window, refresh_every)
        self.due = Due((3, *shape))
        self.scores = RunningMean(window, (3, *shape))
        """These are running means of the model's error, persistence's, and the coverage."""

    def push(self, steps: Steps) -> Predictions:
        made = np.empty((len(steps), 3, *self.scores.mean.shape[1:]))
        forecast, naive, width = made[:, 0], made[:, 1], made[:, 2]
        naive[:] = steps.level[..., None]
        forecast[:] = naive + self.model.push(steps)

        # A forecast from an old reading has further to reach.
        scale = steps.scale[..., None] * (1 + steps.age[..., None] / self.ahead) ** ERROR_GROWTH
        shown = forecast - self.layout.whole_turns(forecast)
        margin = (shown[:, None] - self.limits) * np.array([1.0, -1.0])[:, None, None]
        width[:], chance = self.intervals.push(forecast, steps.measured, scale, margin)

        due = self.due.push(made)
        outcome = np.abs(due - steps.measured[:, None, :, None])
        outcome[:, 1] += 0 * outcome[:, 0]  # Persistence is scored only where the model is.
        outcome[:, 2] = np.heaviside(due[:, 2] - outcome[:, 0], 1.0)
        self.scores.push(outcome)
        return Predictions(forecast, width, chance)


@dataclass(frozen=True)
class ChannelOutlook:
    """One channel's forecast, and how it stands against its limits.

    Values are in `unit`. Deviations are from the design axis, right and up positive. Pitch is
    positive nose up, and roll and azimuth clockwise.

    Attributes
    ----------
    channel : str
        The channel's name, such as ``"head_vertical"``.
    unit : str
        ``"mm"`` for a deviation, or ``"deg"`` for an angle.
    level : float
        The last step's believed reading, from which the forecast starts.
    age : int
        The steps since the last sound reading, counting on at a standstill.
    reading : float
        The latest raw reading. It differs from `level` where it is suspect.
    fault : str or None
        The sensor fault that the latest reading shows, if any.
    standing : float or None
        The latest reading, if it has changed since the last step. It is not forecast from.
    forecast, lower, upper : list of float
        The forecast for each step ahead, and the bounds of its interval.
    limit : float or None
        How far from the design axis the channel may be, on the side that it is now.
    chance : list of float or None
        The probability of being out of tolerance at each step ahead, if there is a limit.
    state : str or None
        ``"clear"``, ``"caution"``, ``"warning"``, ``"outside"`` or ``"unknown"``, given a limit.
    skill : float
        1 - MAE / persistence's MAE, over this drive's recent steps.
    coverage : float
        The share of those steps' readings that fell inside their intervals.
    reliance : float
        The share of the model's own forecast that is kept. The rest is persistence.
    target : float
        The target line, from which caution is reckoned. It moves no limit.
    belief : Belief
        What the sensor checks make of the latest reading.
    corridor : Corridor or None
        The channel's limits, if it has any.
    """

    channel: str
    unit: str
    level: float
    age: int
    reading: float
    fault: str | None
    standing: float | None
    forecast: list[float]
    lower: list[float]
    upper: list[float]
    limit: float | None
    chance: list[float] | None
    state: State | None
    skill: float
    coverage: float
    reliance: float
    target: float
    belief: Belief
    corridor: Corridor | None

    @property
    def now(self) -> float:
        """Where the channel is now, allowing for any movement since the last step."""
        return self.level if self.standing is None else self.standing

    @property
    def leans_on_persistence(self) -> bool:
        """Whether a poor recent record has drawn the forecast well towards the last reading."""
        return self.reliance < LEANING_BELOW


@dataclass(frozen=True)
class Outlook:
    """The forecast from the latest step, whose time, ring and chainage it gives.

    Attributes
    ----------
    model : str
        The model's name, or the class's name for a model of your own.
    simulated : bool
        Whether the drive is simulated.
    time, ring, chainage : datetime, int and float, or None
        The step from which the forecast is made. Chainage is in m.
    log_ends : datetime or None
        The time of the log's last row, which is later than `time` at a standstill.
    steps_seen : int
        The steps that the model has been given.
    step : str
        What a step is called, such as ``"ring"`` or ``"sample"``.
    horizon : int
        The steps ahead that are forecast.
    interval : float
        The share of readings that the intervals are meant to hold.
    caution : float
        The share of the way to a limit beyond which a channel is near it.
    channels : list of ChannelOutlook
        Each attitude channel's forecast.
    present : Present
        Every channel, as the log's latest row leaves it.
    planned : bool
        Whether the forecast assumes jack pressures that you proposed.

    Examples
    --------
    >>> outlook = shieldcast.forecast_attitude("east")
    >>> outlook.ring, len(outlook["head_vertical"].forecast)
    (40, 5)
    """

    model: str
    simulated: bool
    time: datetime | None
    log_ends: datetime | None
    ring: int | None
    chainage: float | None
    steps_seen: int
    step: str
    horizon: int
    interval: float
    caution: float
    channels: list[ChannelOutlook]
    present: Present = field(repr=False)
    planned: bool = False

    def __getitem__(self, channel: str) -> ChannelOutlook:
        return {each.channel: each for each in self.channels}[channel]

    def frame(self) -> pl.DataFrame:
        """Return the forecasts as a table.

        Returns
        -------
        polars.DataFrame
            One row for each channel and step ahead, in the channel's unit.

        Examples
        --------
        >>> shieldcast.forecast_attitude("east").frame().columns
        ['channel', 'step', 'forecast', 'lower', 'upper', 'chance']
        """
        steps, unknown = range(1, self.horizon + 1), [math.nan] * self.horizon
        columns = [
            pl.Series("channel", [one.channel for one in self.channels for _ in steps], pl.String),
            pl.Series("step", [*steps] * len(self.channels), pl.Int64),
        ]
        for name in ("forecast", "lower", "upper", "chance"):
            values = np.ravel([getattr(each, name) or unknown for each in self.channels])
            columns.append(pl.Series(name, values, nan_to_null=True))
        return pl.DataFrame(columns)


class Tracker(Stream):
    """Follows a drive in memory, learning from each row as the backtest does.

    Attributes
    ----------
    model_name : str
        The model's name, or the class's name for a model of your own.
    simulated : bool
        Whether the drive is simulated.

    Examples
    --------
    >>> shieldcast.track_attitude("east").outlook().ring
    40
    """

    def __init__(self, problem: ForecastProblem, model: Forecaster) -> None:
        """Its sensor checks have seen the problem's log, and its model has seen none of it."""
        layout, settings = problem.layout, problem.settings
        self.layout, self.settings, self.model_name = layout, settings, problem.model_name
        self.simulated = problem.tunnel.simulated
        self.judge, self.target = copy.deepcopy(problem.tunnel.judged.judge), TargetLine()
        self.preparation = Preparation(layout)
        self.predictor = Predictor(layout, settings, model)
        self.seen = np.zeros(2, dtype=np.int64)
        """These count the steps so far, and those among them that had a sound reading."""
        self.last_row = np.full(len(layout.columns), np.nan)
        self.level = np.full(len(layout.channels), np.nan)
        self.last_predictions = np.full((3, len(layout.channels), layout.horizon), np.nan)

    def update(self, sample: Mapping[str, Any]) -> Outlook:
        """Take the log's next row, and return the forecast as it now stands. Nothing is saved.

        Parameters
        ----------
        sample : dict, pandas.Series or named tuple
            The row's values by channel name, in the glossary's units, with its ``time`` or, in
            a log by ring, its ``ring``. A column of your own goes by its channel's name, such as
            ``covariate_water_head``. The latest row, given again, counts once. An older one is
            refused.

        Returns
        -------
        Outlook
            The forecast from the last advancing row.

        Examples
        --------
        >>> log = pl.DataFrame({"ring": range(1, 51), "head_vertical": np.sin(np.arange(50) / 5)})
        >>> tracker = shieldcast.track_attitude(log)
        >>> tracker.update({"ring": 51, "head_vertical": -0.5})["head_vertical"].level
        -0.5
        """
        sample = sample._asdict() if hasattr(sample, "_asdict") else dict(sample)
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
        kept = []
        for start in range(0, len(steps), BATCH_STEPS):
            stop = min(start + BATCH_STEPS, len(steps))
            made = self.predictor.push(steps[start:stop])
            kept.append(np.array([part[max(keep_from - start, 0) :] for part in made]))
            progress("steps", stop, len(steps))
        self.seen = self.seen + np.array([steps.logged.sum(), steps.sound])
        self.last_row, self.level = steps.rows[-1].copy(), steps.level[-1].copy()
        self.last_predictions = kept[-1][:, -1].copy()
        return Predictions(*np.concatenate(kept, axis=1))

    def outlook(self, present: Present | None = None) -> Outlook:
        """Return the forecast from the last step.

        Parameters
        ----------
        present : Present, optional
            The latest readings, as judged elsewhere. Default: as this tracker has judged them.

        Returns
        -------
        Outlook
            Each channel's forecast and interval, in mm or degrees.

        Examples
        --------
        >>> shieldcast.track_attitude("east").outlook().horizon
        5
        """
        layout, settings, present = self.layout, self.settings, present or self.judge.present
        row = [None if math.isnan(value) else value for value in self.last_row.tolist()]
        ring = row[RING]
        return Outlook(
            model=self.model_name,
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
        layout, tolerance = self.layout, self.settings.tolerance
        target = self.target.at(present.ring)
        beliefs = [present[name] for name in layout.channels]
        forecast, width, chance = self.last_predictions
        forecast = forecast - layout.whole_turns(forecast[None])[0]
        read = np.array(
            [self.level, *zip(*((each.value, each.doubted) for each in beliefs), strict=True)]
        )
        levels, sound, doubted = (read - layout.whole_turns(read)).tolist()
        error, naive_error, covered = self.predictor.scores.mean.mean(axis=-1).tolist()
        reliance = np.broadcast_to(self.predictor.model.reliance(), self.level.shape)
        for at, (name, belief) in enumerate(zip(layout.channels, beliefs, strict=True)):
            corridor, chances = tolerance.corridor(name, target), chance[at].tolist()
            latest = belief.shown(corridor) if corridor else sound[at]
            state = belief.state(corridor) if corridor else None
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
