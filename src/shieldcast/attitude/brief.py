"""What a model is told about the job, before it is built."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shieldcast.attitude import split
from shieldcast.attitude.ahead import Axis, KnownPressures
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.split import Rings
from shieldcast.attitude.steps import Preparation, Steps
from shieldcast.drive.settings import DriveSettings
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase
from shieldcast.progress import Progress, silent

FEWEST_STEPS = 30


@dataclass(frozen=True)
class ForecastProblem:
    drive: Drive
    settings: DriveSettings
    rings: Rings | None = None
    """Those that a backtest will score, which a model must not have learned. None for live use."""
    afresh: bool = False
    """Whether to pass over anything saved."""
    progress: Progress = silent
    plan: KnownPressures | None = None
    kept_in: Path | None = None
    """Another folder than the drive's `models`."""

    @cached_property
    def layout(self) -> StepLayout:
        return StepLayout.of(self.drive.judged.layout, self.settings)

    @cached_property
    def axis(self) -> Axis | None:
        return Axis.of(self.drive, self.layout)

    @cached_property
    def preparation(self) -> Preparation:
        return Preparation(self.layout)

    @cached_property
    def steps(self) -> Steps:
        """The whole log's, from `preparation`."""
        steps = self.preparation.push(self.drive.judged.judgement)
        self.require_enough(steps.sound if steps else 0)
        assert steps is not None
        return steps

    @cached_property
    def origins(self) -> slice:
        return split.origins(self.steps, self.rings or (None, None), self.drive.name)

    @property
    def models(self) -> Path | None:
        """The folder of fitted models. A drive that is only a data frame has none."""
        return self.kept_in or (self.drive.folder / "models" if self.drive.on_disk else None)

    def require_enough(
        self, sound_steps: int, fewest: int = FEWEST_STEPS, purpose: str | None = None
    ) -> None:
        if sound_steps >= fewest:
            return
        entries, by_ring = self.drive.entries, self.layout.cadence == "ring"
        whole = Phrase("The log of {drive}", drive=self.drive.name)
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
