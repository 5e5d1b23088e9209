"""A whole log as it is judged, and the doubts that the user may rule on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, Self, cast

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Indices, Mask
from shieldcast.channels import LASTING, Fault, FaultName, channel, described, label, numbered
from shieldcast.phrases import Phrase, sentences
from shieldcast.sensing.judge import Judge, Judgement
from shieldcast.sensing.layout import RING, TIME, Installation, LogLayout
from shieldcast.sensing.present import Present
from shieldcast.settings.schema import Cadence, ReadingRuling
from shieldcast.tunnel.records import Tunnel
from shieldcast.tunnel.sifting import AFTER, STRAY

JOINED_ROWS = {"sample": 30, "reading": 2, "ring": 2}
"""Faults of one kind that are no further apart than this are one doubt."""

Verdict = Literal["accept", "withdraw"]


@dataclass(frozen=True)
class Doubt:
    """A stretch of readings that are set aside for one reason.

    Attributes
    ----------
    id : str
        What `accept` and `withdraw` know it by. It stays the same as the log grows.
    fault : str
        What is wrong, such as ``"frozen"``, ``"unit"`` or ``"counter"``.
    channels : list of str
        The channels that are doubted. It is empty where whole rows are.
    rows : int
        How many rows have the fault.
    rings : tuple of int or None
        The first and last ring, as believed. For rows with no place, the ring that they follow.
    times : tuple of datetime or None
        The first and last time, if the log has times.
    ongoing : bool
        Whether the fault holds at the log's last row.
    sentence, if_accepted : str
        The fault and its likely cause, and what accepting the readings would do.
    span : tuple
        The first and last ring, time or row number, as a ruling gives them.
    depth : int or None
        For rows that share one place, how many have been set aside there.
    """

    id: str
    fault: FaultName
    channels: list[str]
    rows: int
    rings: tuple[int, int] | None
    times: tuple[datetime, datetime] | None
    ongoing: bool
    sentence: str
    if_accepted: str
    span: tuple[int | datetime, int | datetime] = field(repr=False)
    depth: int | None = field(repr=False)

    def ruled(self, verdict: Verdict, unit: str | None = None) -> ReadingRuling:
        lasts = verdict == "accept" and self.ongoing and self.fault in LASTING
        return ReadingRuling(
            verdict=verdict,
            fault=self.fault,
            channels=tuple(self.channels),
            first=self.span[0],
            last=None if lasts else self.span[1],
            rows=self.depth if verdict == "withdraw" else None,
            unit=unit,
        )


@dataclass(frozen=True)
class Doubts:
    """The readings that are set aside in a drive, and that the user has yet to rule on.

    Attributes
    ----------
    drive : str
        The drive's name.
    simulated : bool
        Whether the drive's data is simulated.
    doubts : list of Doubt
        The doubts, in order of their start.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": [1, 2, 3], "head_vertical": [12, 15, -9999]})
    >>> (doubt,) = shieldcast.doubts(log).doubts
    >>> doubt.channels, doubt.rings, doubt.ongoing
    (['head_vertical'], (3, 3), True)
    """

    drive: str
    simulated: bool
    doubts: list[Doubt]


@dataclass(frozen=True)
class Ruled:
    """A user's ruling on one doubt.

    Attributes
    ----------
    verdict : {"accept", "withdraw"}
        Whether the readings are believed, or taken as never having come.
    id : str
        The doubt's id.
    doubt : Doubt or None
        The doubt, or None if it had been ruled on in this way already.
    simulated : bool
        Whether the drive's data is simulated.
    unit : str or None
        The unit that the user gave for the readings.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": [1, 2, 3], "head_vertical": [12, 15, -9999]})
    >>> _ = shieldcast.import_files("west", log)
    >>> shieldcast.withdraw("west", "dropout-3").doubt.rows
    1
    """

    verdict: Verdict
    id: str
    doubt: Doubt | None
    simulated: bool
    unit: str | None = None


def foremost(doubts: Sequence[Doubt], count: int) -> list[Doubt]:
    """Return those that most need a ruling: any that go on, then wrong settings, latest first."""
    ranked = sorted(doubts, key=lambda each: (each.ongoing, each.fault in LASTING))
    return ranked[::-1][:count]


def name_of(fault: FaultName, first: int | datetime, channels: Sequence[str]) -> str:
    """Return a doubt's id."""
    start = f"{first:%Y%m%d-%H%M%S}" if isinstance(first, datetime) else first
    of_jacks = fault == "unit" and numbered("jack_pressure", channels)
    return f"{fault}-{start}{'-jacks' * bool(of_jacks)}"


@dataclass(frozen=True)
class JudgedLog:
    """A whole log, with the verdict on each of its readings."""

    recorded: pl.DataFrame
    """Every row is as it came, with `STRAY` if some have no place."""
    site: Installation
    judge: Judge
    """The judge is as the last row left it. Copy it to push more."""
    judgement: Judgement
    _earlier: dict[int, Self] = field(default_factory=dict, repr=False)
    """The last answer of `until` is kept here."""

    @classmethod
    def of(
        cls,
        recorded: pl.DataFrame,
        layout: LogLayout,
        site: Installation,
        rulings: Sequence[ReadingRuling],
    ) -> Self:
        judge = Judge(layout, site, rulings)
        marks = recorded[STRAY].fill_null(0).to_numpy() if STRAY in recorded else None
        return cls(recorded, site, judge, judge.push(layout.matrix(recorded), marks))

    def until(self, ring: int | None) -> Self:
        """Return the log as it stood at the end of a ring."""
        within = np.flatnonzero(self.judgement.rows[:, RING] <= (np.inf if ring is None else ring))
        if ring is None or not len(within) or within[-1] + 1 == len(self.judgement):
            return self
        if ring not in self._earlier:
            self._earlier.clear()
            self._earlier[ring] = self.with_rows(self.recorded.head(int(within[-1]) + 1))
        return self._earlier[ring]

    def with_rows(self, recorded: pl.DataFrame) -> Self:
        """Judge other rows of the same drive by the same rules."""
        layout = LogLayout.of_log(recorded, self.layout.cadence, self.layout.step_seconds)
        return self.of(recorded, layout, self.site, self.judge.rulings)

    @property
    def layout(self) -> LogLayout:
        return self.judge.layout

    @cached_property
    def present(self) -> Present:
        return self.judge.present

    @cached_property
    def steps(self) -> Judgement:
        return self.judgement.steps

    @cached_property
    def log(self) -> pl.DataFrame:
        """The rows that have a place, with rings as believed, and accepted readings converted."""
        log, judgement = self.recorded.drop(STRAY, AFTER, strict=False), self.judgement
        ruled = {name for each in self.judge.rulings for name in each.channels} | {"ring"}
        corrected = (
            pl.Series(name, judgement.rows[:, at], nan_to_null=True)
            .cast(log[name].dtype)
            .zip_with(pl.Series((judgement.fault[:, at] == Fault.NONE) | (at == RING)), log[name])
            for at, name in enumerate(self.layout.columns)
            if name in ruled and name in log
        )
        log = log.with_columns(corrected)
        return log.filter(~judgement.stray) if judgement.stray.any() else log

    def sizes(self, counts: pl.Series) -> pl.Series:
        """Return what each row of `log` stands for, given that of each row that was not marked."""
        marked = self.recorded.get_column(STRAY, default=pl.Series().clear(len(self.judgement)))
        sizes = np.ones(len(marked), dtype=np.int64)
        sizes[marked.is_null().to_numpy()] = counts
        return pl.Series("rows", sizes[~self.judgement.stray])

    @cached_property
    def believed(self) -> pl.DataFrame:
        """`log`, with null for every reading that is set aside. A ring's number is kept."""
        doubted = self._doubted[~self.judgement.stray]
        return self.log.with_columns(
            self.log[name].set(pl.Series(doubted[:, at]), None)
            for at in np.flatnonzero(doubted.any(axis=0)).tolist()
            if (name := self.layout.columns[at]) != "ring"
        )

    @cached_property
    def doubts(self) -> list[Doubt]:
        """The doubts, in order of their start. Withdrawn readings are no longer doubts."""
        found = [
            (int(rows[0]), self._doubt(Fault(fault), rows, among))
            for fault in np.unique(self.judgement.fault[self._doubted]).tolist()
            if fault != Fault.WITHDRAWN
            for among in self._kinds(Fault(fault))
            for rows in self._stretches(Fault(fault), among)
        ]
        return [doubt for _, doubt in sorted(found, key=lambda pair: pair[0])]

    def set_aside(self) -> pl.DataFrame:
        """Return each reading that is set aside: its time, ring, channel, value and fault."""
        keys = [name for name in ("time", "ring") if name in self.recorded]
        rows, at = np.nonzero(self._doubted)
        values = self.layout.matrix(self.recorded)[rows, at]
        return (
            self.recorded.select(*keys, pl.int_range(1, pl.len() + 1).alias("row"))[rows]
            .with_columns(
                channel=pl.Series(self.layout.columns).gather(at),
                value=pl.Series(values, nan_to_null=True),
                fault=pl.Series([each.key for each in Fault]).gather(
                    self.judgement.fault[rows, at]
                ),
            )
            .drop_nulls("value")
            .remove(channel="time")
        )

    @cached_property
    def _doubted(self) -> Mask:
        fault = self.judgement.fault
        doubted: Mask = (fault != Fault.NONE) & (fault != Fault.MISSING)
        return doubted

    def _kinds(self, fault: Fault) -> list[Mask]:
        """Return the sets of columns that are ruled on together. One unit cannot serve both."""
        jacks = np.isin(np.arange(len(self.layout.columns)), self.layout.family("jack_pressure"))
        return [~jacks, jacks] if fault == Fault.UNIT else [jacks | ~jacks]

    def _stretches(self, fault: Fault, among: Mask) -> Iterator[Indices]:
        rows = np.flatnonzero(((self.judgement.fault == fault) & among).any(axis=1))
        apart = np.diff(rows) > JOINED_ROWS[self.layout.cadence]
        if self.layout.cadence == "ring" and fault in (Fault.COUNTER, Fault.TUNNEL):
            apart = np.diff(self.judgement.place[rows]) != 0
        yield from filter(len, np.split(rows, np.flatnonzero(apart) + 1))

    def _doubt(self, fault: Fault, rows: Indices, among: Mask) -> Doubt:
        judgement, layout, ends = self.judgement, self.layout, rows[[0, -1]]
        whole_rows = fault in (Fault.COUNTER, Fault.TUNNEL)
        cells = (judgement.fault[rows] == fault) & among & (not whole_rows)
        columns = np.flatnonzero(cells.any(axis=0)).tolist()
        channels, name = [layout.columns[at] for at in columns], cast("FaultName", fault.key)
        first, last = map(layout.moment, judgement.rows[ends, TIME])
        times = (first, last) if first and last else None
        numbers = judgement.rows[ends, RING]
        rings = None if np.isnan(numbers).any() else (int(numbers[0]), int(numbers[1]))
        by_ring = layout.cadence == "ring" and rings is not None
        span = times if times and not by_ring else tuple(map(int, judgement.place[ends]))
        shares_place = by_ring and whole_rows
        beliefs = self.present.channels
        now = [beliefs[each] for each in channels or beliefs]
        lately = len(judgement) - rows[-1] <= JOINED_ROWS[layout.cadence] * (1 + 4 * whole_rows)
        ongoing = bool(lately and any(each.fault == name for each in now))
        example = None
        if columns:
            said = np.where(cells, np.nan_to_num(np.abs(judgement.rows[rows])), -1)
            row, at = np.unravel_index(said.argmax(), said.shape)
            which = layout.columns[at]
            example = which, self.recorded[which][int(rows[row])], judgement.rows[rows[row], at]
        where = _where(rings, times, span, len(rows))
        if shares_place:
            stated = self.recorded["ring"].gather(ends)
            where = Phrase(
                "{rows} after ring {ring}, numbered {numbers}.",
                rows=say.count(len(rows), "row"),
                ring=span[0],
                numbers=_range(*stated),
            )
        return Doubt(
            id=name_of(name, span[0], channels),
            fault=name,
            channels=channels,
            rows=len(rows),
            rings=rings,
            times=times,
            ongoing=ongoing,
            sentence=sentences(where, described(name, channels)),
            if_accepted=_if_accepted(name, example, ongoing=ongoing),
            span=(span[0], span[1]),
            depth=int((judgement.stray & (judgement.place == span[0])).sum())
            if shares_place
            else None,
        )


@dataclass(frozen=True)
class JudgedTunnel(Tunnel):
    """A tunnel with the verdict on each reading of its log. The models are given this."""

    judged: JudgedLog

    @property
    def cadence(self) -> Cadence:
        return self.judged.layout.cadence


def _if_accepted(
    fault: FaultName, example: tuple[str, float, float] | None, *, ongoing: bool
) -> str:
    """Say what accepting would do. `example` is a channel, a reading and its converted value."""
    if not example:
        if fault == "counter":
            return Phrase(
                "If accepted, the rows are this drive's, and rings that fall back are counted on."
            )
        return Phrase(
            "If accepted, the rows are this drive's. "
            "A file's replace any that have the same ring or time."
        )
    name, read, meant = example
    figures = {
        "name": label(name),
        "read": f"{read:.6g}",
        "meant": say.with_unit(f"{meant:.6g}", channel(name).unit),
    }
    if fault not in ("unit", "wrapped"):
        return Phrase(
            "If accepted, they are used as they are, such as {meant} for {name}.", **figures
        )
    return sentences(
        Phrase("If accepted with no unit given, {read} for {name} is taken as {meant}.", **figures),
        Phrase("Later readings with this fault are converted too.") if ongoing else None,
    )


def _where(
    rings: tuple[int, int] | None,
    times: tuple[datetime, datetime] | None,
    span: Sequence[object],
    rows: int,
) -> str:
    count = say.count(rows, "row")
    if rings:
        return Phrase("{rows} at ring {rings}.", rows=count, rings=_range(*rings))
    start = f"{times[0]:%Y-%m-%d %H:%M}" if times else Phrase("row {number}", number=span[0])
    return Phrase("{rows} from {start}.", rows=count, start=start)


def _range(first: object, last: object) -> str:
    return f"{first}" if first == last else say.between(f"{first}", f"{last}")
