"""A forecasting problem: the log's steps, the settings, and the split into training and test."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from shieldcast.attitude.features import KnownPressures
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Phrase
from shieldcast.priors import Prior
from shieldcast.sensing.layout import RING, StepLayout
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.sensing.steps import Preparation, Steps
from shieldcast.settings.schema import DriveSettings
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.rings import Rings

TRAINING, BEFORE_TEST = 70, 85
"""The per cent of steps at which the training part ends, and then the validation part."""

FEWEST_STEPS = 30


def training_ends(first_origin: int) -> tuple[int, int]:
    """Return where the training and validation parts end, using no step after `first_origin`."""
    return (first_origin + 1) * TRAINING // BEFORE_TEST, first_origin + 1


def forecast_origins(steps: Steps, rings: Rings, name: str) -> slice:
    """Return the steps to forecast from: the rings asked for, or the last part and one more."""
    from_ring, to_ring = rings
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
    return slice(int(logged[max(len(logged) * BEFORE_TEST // 100 - 1, 0)]), int(logged[-1]) + 1)


@dataclass(frozen=True)
class ForecastProblem:
    tunnel: JudgedTunnel
    settings: DriveSettings
    rings: Rings | None = None
    """Those that a backtest will score, which a model must not have learned. None for live use."""
    afresh: bool = False
    """Whether to pass over anything saved."""
    progress: Progress = silent
    plan: KnownPressures | None = None
    prior: Prior = field(default_factory=Prior)
    own_model: object | None = None
    """A researcher's model, in place of the one that the settings name."""
    prior_given: bool = False
    """Whether the caller chose `prior`, so that a network trained without it will not do."""
    models: Path | None = None
    """The folder of fitted models. With none, nothing is read or saved."""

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
        """The whole log's, from `preparation`."""
        steps = self.preparation.push(self.tunnel.judged.judgement)
        self.require_enough(steps.sound if steps else 0)
        assert steps is not None
        return steps

    @cached_property
    def origins(self) -> slice:
        return forecast_origins(self.steps, self.rings or (None, None), self.tunnel.name)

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
