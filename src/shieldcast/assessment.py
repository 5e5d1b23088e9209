"""One drive's whole picture: the forecast, what to do about it, and how far to trust it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from shieldcast.attitude import findings
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.findings import Action, Trust
from shieldcast.attitude.outlook import Outlook
from shieldcast.attitude.quality import Quality
from shieldcast.attitude.replay import replay
from shieldcast.attitude.split import Rings
from shieldcast.drive.importing import ImportSummary
from shieldcast.drive.review import review
from shieldcast.drive.store import Drive
from shieldcast.progress import Progress, silent


@dataclass(frozen=True)
class Assessment:
    name: str
    simulated: bool
    rings: Rings
    actions: list[Action]
    trust: dict[str, Trust]
    """By group of channels."""
    fallback: str | None
    outlook: Outlook
    backtest: Backtest
    quality: Quality
    notes: list[str]
    """What looks wrong in the log."""

    @classmethod
    def of(cls, drive: Drive, rings: Rings = (None, None), progress: Progress = silent) -> Self:
        """Assess a drive as it stood at the last of `rings`, scoring from the first."""
        first, last = rings
        replayed = replay(drive, drive.settings, rings, progress)
        outlook, backtest = replayed.tracker.outlook(), Backtest.of(replayed)
        log = drive.log
        if first is not None:
            log = log.filter(pl.col("ring") >= first)
        if last is not None:
            log = log.filter(pl.col("ring") <= last)
        return cls(
            name=drive.name,
            simulated=drive.simulated,
            rings=rings,
            actions=findings.actions(outlook),
            trust={
                group: findings.trust(backtest, scores) for group, scores in backtest.groups.items()
            },
            fallback=findings.fallback(outlook),
            outlook=outlook,
            backtest=backtest,
            quality=Quality.of(replayed.steps[replayed.covered], replayed.tracker.layout, log),
            notes=review(drive),
        )


@dataclass(frozen=True)
class Run:
    """What a run did: the import, if there was one, the assessment, and where its report is."""

    imported: ImportSummary | None
    assessment: Assessment
    report: Path
