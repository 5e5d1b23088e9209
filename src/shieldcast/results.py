"""What the commands on a drive return: an import, an undo, an assessment and a run."""

from dataclasses import dataclass, field
from pathlib import Path

from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.findings import Action, Quality
from shieldcast.attitude.tracker import Outlook
from shieldcast.scoring.metrics import Trust
from shieldcast.sensing.present import Present
from shieldcast.sensing.record import Doubt
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.tunnel.rings import Rings
from shieldcast.uplift.advice import UpliftSummary


@dataclass(frozen=True)
class MappedColumn:
    header: str
    channel: str
    unit: str
    multiplier: float
    """What the column's values are multiplied by, to be in the channel's unit and sign."""


@dataclass(frozen=True)
class ImportSummary:
    added: list[str]
    """With those that the drive held, but whose values a later file had overruled."""
    already_there: list[str]
    rows: int
    """In the drive's whole log."""
    mapped: list[MappedColumn]
    left_out: list[str]
    notes: list[str]
    """Every choice made between meanings, and whatever looks wrong."""
    simulated: bool
    kinds: list[str] = field(default_factory=list)
    """What each of `added` was read as."""
    readings: int = 0
    """Accepted, in the drive's whole survey."""
    ground: list[str] = field(default_factory=list)
    """The channels that the drive's ground tables give."""
    alignment: list[tuple[float, float]] = field(default_factory=list)
    """The first and last chainage of the design axis, between its station equations."""
    built_rings: int = 0
    """How many rings have a fitted centre."""


@dataclass(frozen=True)
class Undone:
    removed: list[str]
    """The tables, by the names that they were imported under."""
    withdrawn: list[str]
    """The headers whose lines have left `[columns]`."""
    kept: Path
    """The folder that holds the removed tables, and drive.toml as it was."""
    simulated: bool


@dataclass(frozen=True)
class Assessment:
    """The whole picture: the forecast, what to do about it, and how far to trust it."""

    name: str
    simulated: bool
    rings: Rings
    notes: list[str]
    """What looks wrong in the drive's tables."""
    doubts: list[Doubt]
    """The readings that are set aside."""
    present: Present
    limits: list[str] = field(default_factory=list)
    """What they do not allow."""
    trust: dict[str, Trust] = field(default_factory=dict)
    """By group of attitude channels, and for `uplift`."""
    actions: list[Action] = field(default_factory=list)
    fallback: str | None = None
    outlook: Outlook | None = None
    backtest: Backtest | None = None
    quality: Quality | None = None
    """With the four before it, of the attitude. None where the log does not allow that."""
    uplift: UpliftSummary | None = None
    """None without a stable reading."""
    steering: SteeringAdvice | None = None
    """None where the log lacks the deviations or the jack pressures."""


@dataclass(frozen=True)
class Run:
    """What a run did: the import, if there was one, the assessment, and where its report is."""

    imported: ImportSummary | None
    assessment: Assessment
    report: Path
