"""What the commands on a drive return: an import, an undo, an assessment and a run."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.findings import Action, Quality
from shieldcast.attitude.tracker import Outlook
from shieldcast.scoring.metrics import Trust
from shieldcast.sensing.present import Present
from shieldcast.sensing.record import Doubt
from shieldcast.settings.schema import Corridor
from shieldcast.settings.target import OwnLine, TargetChange
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.steering.backtest import SteeringBacktest
from shieldcast.steering.jack_layout import JackLayout
from shieldcast.tunnel.rings import Rings
from shieldcast.uplift.advice import UpliftSummary


@dataclass(frozen=True)
class MappedColumn:
    """One column of an imported table, as it is read.

    Attributes
    ----------
    header : str
        Its name in the file.
    channel : str
        The channel that it gives.
    unit : str
        The unit that it is written in. For a date, the order of day and month.
    multiplier : float
        What its values are multiplied by, to be in the channel's unit and sign.
    """

    header: str
    channel: str
    unit: str
    multiplier: float


@dataclass(frozen=True)
class ImportSummary:
    """What an import added to a drive, and what the drive now holds.

    Attributes
    ----------
    added : list of str
        The tables added, with any that a later file had overruled and are in force again.
    already_there : list of str
        The tables that changed nothing.
    rows : int
        The rows of the drive's whole log.
    mapped : list of MappedColumn
        How each column that is used was read.
    left_out : list of str
        The headers that are not used. Their columns are kept, to be mapped later.
    notes : list of str
        Every choice made between meanings, and whatever looks wrong.
    simulated : bool
        Whether the drive's data is simulated.
    kinds : list of str
        What each of `added` was read as, such as ``"log"``.
    readings : int
        The accepted readings in the drive's whole survey.
    ground : list of str
        The channels that the drive's ground tables give.
    alignment : list of tuple of float
        The first and last chainage, in m, of each stretch of the axis between station equations.
    built_rings : int
        How many rings have a fitted centre.

    Examples
    --------
    >>> log = pl.DataFrame({"Ring": [1, 2], "Head vertical (cm)": [1.2, 1.5], "Crew": ["A", "B"]})
    >>> imported = shieldcast.import_files("west", log)
    >>> imported.mapped[1].multiplier, imported.left_out
    (10.0, ['Crew'])
    """

    added: list[str]
    already_there: list[str]
    rows: int
    mapped: list[MappedColumn]
    left_out: list[str]
    notes: list[str]
    simulated: bool
    kinds: list[str] = field(default_factory=list)
    readings: int = 0
    ground: list[str] = field(default_factory=list)
    alignment: list[tuple[float, float]] = field(default_factory=list)
    built_rings: int = 0


@dataclass(frozen=True)
class Undone:
    """What was taken out of a drive.

    Attributes
    ----------
    removed : list of str
        The tables, by the names that they were imported under.
    withdrawn : list of str
        The headers whose lines have left ``[columns]`` in drive.toml.
    kept : pathlib.Path
        The folder that holds the removed tables, and drive.toml as it was.
    simulated : bool
        Whether the drive's data is simulated.

    Examples
    --------
    >>> _ = shieldcast.import_files("west", pl.DataFrame({"Ring": [1], "Head vertical": [12]}))
    >>> shieldcast.undo("west").withdrawn
    ['Ring', 'Head vertical']
    """

    removed: list[str]
    withdrawn: list[str]
    kept: Path
    simulated: bool


@dataclass(frozen=True)
class RingTarget:
    """The target line at one ring.

    Attributes
    ----------
    ring : int or None
        The ring's number. It is None if the log has no rings.
    horizontal, vertical : float
        In mm from the design axis, right and up positive.
    """

    ring: int | None
    horizontal: float
    vertical: float


@dataclass(frozen=True)
class TargetSummary:
    """The target line, what the engineer has set of it, and who changed that when.

    Attributes
    ----------
    simulated : bool
        Whether the drive's data is simulated.
    own_line : OwnLine
        What drive.toml sets.
    rings : list of RingTarget
        The line that is steered by, from the ring being built. The last holds.
    notes : list of str
        Where the line is not as drive.toml asks, and why.
    history : list of TargetChange
        Each change to the engineer's line, oldest first.

    Examples
    --------
    >>> shieldcast.target_line("east").own_line.points
    ()
    """

    simulated: bool
    own_line: OwnLine
    rings: list[RingTarget]
    notes: list[str]
    history: list[TargetChange]


@dataclass(frozen=True)
class TailPath:
    """The tail, the target line and the rings so far in one plane, in mm from the design axis.

    Attributes
    ----------
    table : polars.DataFrame
        A row for each ``ring``, with the ``tail``. Where they are known it also has the ``target``
        line, the ``built`` ring's surveyed centre and, for other rings, ``tail_plus_uplift``.
    corridor : Corridor
        That plane's limits.
    """

    table: pl.DataFrame
    corridor: Corridor


@dataclass(frozen=True)
class Assessment:
    """A drive's forecasts, what to do about them, and how far to trust them.

    Attributes
    ----------
    name : str
        The drive's name.
    simulated : bool
        Whether the drive's data is simulated.
    rings : tuple of int or None
        The first ring scored and the last ring known. None is the drive's own end.
    notes : list of str
        What looks wrong in the drive's tables.
    doubts : list of Doubt
        The readings that are set aside.
    present : Present
        What is believed of each channel at the last row.
    limits : list of str
        What the drive's data does not allow.
    trust : dict
        How each forecast has scored, by group of attitude channels and for ``"uplift"``. If the
        log has jack pressures, ``"steering"`` says how the advice did in `steering_backtest`.
    actions : list of Action
        What the attitude forecast calls for.
    fallback : str or None
        A sentence on any simpler model that stands in for the chosen one.
    outlook, backtest, quality : Outlook, Backtest and Quality, or None
        The attitude's forecast, its scores and the state of its log, if the log allows them.
    uplift : UpliftSummary or None
        The uplift's forecast, scores and advice, once the survey has a stable reading.
    steering : SteeringAdvice or None
        The steering advice, if the log has deviations and jack pressures.
    heights : TailPath or None
        The heights so far, if both the tail's and some ring's are known, or a height is set.
    offsets : TailPath or None
        The same in plan, if the engineer has set a horizontal line.
    steering_backtest : SteeringBacktest or None
        The advice replayed on the chosen rings, or else the last hundred, if the drive allows it.
    jack_layout : JackLayout or None
        Whether the shield turns as drive.toml's jack groups say. It is None where `steering` is.
    """

    name: str
    simulated: bool
    rings: Rings
    notes: list[str]
    doubts: list[Doubt]
    present: Present
    limits: list[str] = field(default_factory=list)
    trust: dict[str, Trust] = field(default_factory=dict)
    actions: list[Action] = field(default_factory=list)
    fallback: str | None = None
    outlook: Outlook | None = None
    backtest: Backtest | None = None
    quality: Quality | None = None
    uplift: UpliftSummary | None = None
    steering: SteeringAdvice | None = None
    heights: TailPath | None = field(default=None, repr=False, compare=False)
    offsets: TailPath | None = field(default=None, repr=False, compare=False)
    steering_backtest: SteeringBacktest | None = None
    jack_layout: JackLayout | None = None


@dataclass(frozen=True)
class Run:
    """What a run or a report did.

    Attributes
    ----------
    imported : ImportSummary or None
        What was imported, if anything was offered.
    assessment : Assessment
        Every figure and sentence that the report shows.
    report : pathlib.Path
        The report, which is one HTML file that opens offline.

    Examples
    --------
    >>> log = shieldcast.export("east").select("ring", "head_vertical", "simulated").head(400)
    >>> ran = shieldcast.run("west", log)
    >>> ran.assessment.simulated, ran.assessment.uplift
    (True, None)
    """

    imported: ImportSummary | None
    assessment: Assessment
    report: Path
