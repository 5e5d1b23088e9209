"""A forecasting problem: the log's steps, the settings, and the split into training and test."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Mask
from shieldcast.attitude.features import KnownPressures
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Phrase
from shieldcast.priors import Prior
from shieldcast.sensing.layout import RING, TIME, StepLayout
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.sensing.steps import Preparation, Steps
from shieldcast.settings.schema import DriveSettings
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.rings import Rings

TRAINING, BEFORE_TEST = 70, 85
"""The training part, and then the validation part, end at these per cents of the steps."""

FEWEST_STEPS = 30
BATCH_STEPS = 4096


@dataclass(frozen=True)
class ForecastProblem:
    """All that an attitude model is built from."""

    tunnel: JudgedTunnel
    settings: DriveSettings
    rings: Rings | None = None
    """A backtest will score these rings, so no model may be trained on them. Live use has None."""
    afresh: bool = False
    """If true, anything saved is ignored."""
    progress: Progress = silent
    plan: KnownPressures | None = None
    prior: Prior = field(default_factory=Prior)
    own_model: object | None = None
    """A researcher's model takes the place of the one that the settings name."""
    prior_given: bool = False
    """If true, the caller chose `prior`, so a network that was trained without it will not do."""
    models: Path | None = None
    """Fitted models are kept in this folder. With none, nothing is read or saved."""

    @property
    def model_name(self) -> str:
        own = self.own_model
        return self.settings.forecast.model if own is None else type(own).__name__

    @cached_property
    def layout(self) -> StepLayout:
        return StepLayout.of(self.tunnel.judged.layout, self.settings)

    @cached_property
    def axis(self) -> Axis | None:
        return Axis.of(self.tunnel, self.layout)

    @cached_property
    def preparation(self) -> Preparation:
        return Preparation(self.layout)

    @cached_property
    def steps(self) -> Steps:
        """The whole log's steps are made by `preparation`, which can then carry on from them."""
        steps = self.preparation.push(self.tunnel.judged.judgement)
        self.require_enough(steps.sound if steps else 0)
        assert steps is not None
        return steps

    @cached_property
    def origins(self) -> slice:
        """Forecasts are scored from the rings asked for, or from the step before the test part."""
        from_ring, to_ring = self.rings or (None, None)
        logged = np.flatnonzero(self.steps.logged)
        if (from_ring, to_ring) != (None, None):
            chosen = logged[self._within(self.steps.rows[logged, RING], from_ring, to_ring)]
            if from_ring is not None:
                return slice(int(chosen[0]), int(chosen[-1]) + 1)
            logged = logged[logged <= chosen[-1]]
        first = max(len(logged) * BEFORE_TEST // 100 - 1, 0)
        return slice(int(logged[first]), int(logged[-1]) + 1)

    @property
    def training_ends(self) -> tuple[int, int]:
        """The training and validation parts end here, and use no step after the first origin."""
        return split(self.origins.start + 1)

    def require_built_in(self, what: str) -> None:
        """Refuse a researcher's model for something that only shieldcast's own can be."""
        if self.own_model is not None:
            raise InputError(
                f"Your own model, {self.model_name}, cannot be {what}. Give it to "
                "backtest_attitude, forecast_attitude or track_attitude, or give a model's name."
            )

    def require_enough(
        self, sound_steps: int, fewest: int = FEWEST_STEPS, purpose: str | None = None
    ) -> None:
        if sound_steps >= fewest:
            return
        entries, by_ring = self.tunnel.entries, self.layout.cadence == "ring"
        whole = Phrase("The log of {drive}", drive=self.tunnel.name)
        remedy = Phrase("Import more of the log.")
        if not by_ring and "advance_speed" in self.layout.columns:
            remedy = Phrase("Import more of the log, and check that advance_speed is in mm/min.")
        raise NotEnoughDataError(
            Phrase(
                "{log} is too short to {purpose}: it has {count} {steps} with a sound attitude "
                "reading, and {fewest} are needed. {remedy}",
                log=entries[0].name if len(entries) == 1 else whole,
                purpose=purpose or Phrase("forecast"),
                count=sound_steps,
                steps=Phrase("rings") if by_ring else Phrase("advancing rows"),
                fewest=fewest,
                remedy=remedy,
            )
        )

    def _within(self, ring: Array, first: int | None, last: int | None) -> Mask:
        name = self.tunnel.name
        if np.isnan(ring).all():
            raise InputError(
                f"{name} has no ring numbers, so rings cannot be chosen. Map a column to ring."
            )
        low, high = -np.inf if first is None else first, np.inf if last is None else last
        within = (ring >= low) & (ring <= high)
        if not within.any():
            raise InputError(
                f"{name} has no steps in those rings. "
                f"Choose from {np.nanmin(ring):.0f} to {np.nanmax(ring):.0f}, the lower first."
            )
        return within


def split(count: int) -> tuple[int, int]:
    """Return where the training and validation parts end, if together they have `count` steps."""
    return count * TRAINING // BEFORE_TEST, count


def batches(steps: Steps) -> Iterator[Steps]:
    """Yield steps a few thousand at a time, which bounds the memory that a model needs."""
    return (steps[at : at + BATCH_STEPS] for at in range(0, len(steps), BATCH_STEPS))


def time_and_ring(steps: Steps, layout: StepLayout) -> pl.DataFrame:
    """Return each step's `time` and `ring`, as the log has them."""
    micros = pl.Series("time", np.rint(steps.rows[:, TIME] * 1e6), nan_to_null=True)
    time = micros.cast(pl.Int64).cast(pl.Datetime("us"))
    if layout.time_zone:
        time = time.dt.replace_time_zone("UTC").dt.convert_time_zone(layout.time_zone)
    ring = pl.Series("ring", steps.rows[:, RING], nan_to_null=True).cast(pl.Int64)
    return pl.DataFrame([time, ring])
