"""What is believed now: each channel's last sound reading, its age, and any fault."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray

from shieldcast.arrays import Array, Mask
from shieldcast.channels import Fault, FaultName, described
from shieldcast.phrases import sentences
from shieldcast.sensing.layout import RING, TIME, LogLayout
from shieldcast.settings.schema import Corridor
from shieldcast.streaming import Stream

BLIND_TICKS = 5
"""After more ticks than this with no sound reading, a channel's value is not known."""
BRIEF: tuple[FaultName, ...] = ("spike", "missing", "dropout")
"""These faults come and go, and say nothing against the reading before."""
LONGEST_WAIT = 20
"""An attitude channel that is absent for this many samples is missing, even if it is sparse."""
FOREIGN_TICKS = 30
"""A log that has lately had another tunnel's rows in it may be that tunnel's at any row."""

State = Literal["clear", "caution", "warning", "outside", "unknown"]
"""A channel is well inside its limits, near one, likely to exceed one, beyond one, or unknown."""


@dataclass(frozen=True)
class Belief:
    """One channel, as the latest row leaves it.

    Attributes
    ----------
    value : float
        The last sound reading, in the channel's unit and sign. NaN if there has been none.
    seconds, metres : float
        That reading's age at the latest row. NaN where the log cannot tell.
    age : int
        Its age in steps, which count on at a standstill.
    fault : str or None
        What is wrong with the channel now.
    doubted : float
        The latest doubted reading since then, in the channel's unit. NaN if none has a meaning.
    persists : bool
        Whether the reading before that was doubted too, and was much the same.
    """

    value: float
    seconds: float
    metres: float
    age: int
    fault: FaultName | None
    doubted: float
    persists: bool

    @property
    def known(self) -> bool:
        """Whether `value` can stand for the present."""
        if math.isnan(self.value):
            return False
        return not self.fault or (self.fault in BRIEF and self.age <= BLIND_TICKS)

    def shown(self, corridor: Corridor) -> float:
        """Return the last sound reading, unless a doubted one stays beyond a limit."""
        return self.doubted if self.persists and corridor.exceeded_by(self.doubted) else self.value

    def state(self, corridor: Corridor) -> State:
        """Only a sound reading is clear. A doubted one that stays beyond a limit is outside."""
        if self.persists and corridor.exceeded_by(self.doubted):
            return "outside"
        if not self.known:
            return "unknown"
        if corridor.exceeded_by(self.value):
            return "outside"
        return "caution" if self.fault or corridor.neared_by(self.value) else "clear"


@dataclass(frozen=True)
class Present:
    """The log's latest row, as it is believed.

    Attributes
    ----------
    time : datetime or None
        The row's time, if the log has times.
    ring : int or None
        The ring being built, as believed.
    channels : dict
        A `Belief` for each channel, by name.
    driven : float
        The metres driven since the log began. NaN where it cannot tell.
    ticks : int
        The steps so far, which count on at a standstill.
    advancing : bool
        Whether the machine is advancing.
    working : dict
        Each channel's sound reading at the last step. In a log by sample, the median of three.
    """

    time: datetime | None
    ring: int | None
    channels: dict[str, Belief]
    driven: float = field(repr=False)
    ticks: int = field(repr=False)
    advancing: bool = field(repr=False)
    working: dict[str, float] = field(repr=False)

    def __getitem__(self, channel: str) -> Belief:
        return self.channels[channel]

    def faults(self, among: Iterable[str] | None = None) -> Iterator[tuple[FaultName, str]]:
        """Yield each fault of some channels, or of any, with a sentence that names them."""
        faulty = defaultdict(list)
        for name in self.channels if among is None else among:
            if name in self.channels and (fault := self[name].fault):
                faulty[fault].append(name)
        for fault, names in faulty.items():
            yield fault, described(fault, names)

    def why_unknown(self, needed: Iterable[str]) -> str | None:
        """Say why some of these channels are not known, if they are not."""
        lost = [name for name in needed if name in self.channels and not self[name].known]
        return sentences(*(sentence for _, sentence in self.faults(lost))) or None


class LatestReadings(Stream):
    """Keeps what `Present` is made from."""

    def __init__(self, layout: LogLayout) -> None:
        self.layout, width = layout, len(layout.columns)
        self.now = np.array([0, 0, np.nan, 0.0])
        """This holds the count of rows and of ticks, the time and the metres driven."""
        self.sound = np.full((5, width), np.nan)
        """This holds each column's last sound value, and `now` as it was then."""
        self.latest = np.full((2, 2, width), np.nan)
        """This holds the last two readings that had a meaning, and their rows."""
        self.arrivals = np.full((10, width), np.nan)
        """These are the last rows in which each column had an entry."""
        self.fault = np.full(width, Fault.MISSING, dtype=np.int8)
        self.steps = np.full((3 if layout.cadence == "sample" else 1, width), np.nan)
        self.flags = np.array([False, False])
        """These say whether the machine advances, and whether its metres are known."""
        self.foreign_tick = np.array([-np.inf])
        """A row of another tunnel last came at this tick."""

    def push(
        self, meant: Array, fault: NDArray[np.int8], tick: Mask, step: Mask, metres: Array
    ) -> None:
        rows = self.now[0] + np.arange(1, len(meant) + 1)
        ticks = self.now[1] + np.add.accumulate(tick, dtype=float)
        times = np.fmax.accumulate(np.append(self.now[2], meant[:, TIME]))[1:]
        marks = np.array([rows, ticks, times, metres])
        every = np.arange(meant.shape[1])

        sound = fault == Fault.NONE
        last = len(meant) - 1 - sound[::-1].argmax(axis=0)
        newer = np.concatenate((meant[last, every][None], marks[:, last]))
        self.sound = np.where(sound[last, every], newer, self.sound)
        numbers = np.broadcast_to(rows[:, None], meant.shape)
        says = ~np.isnan(meant)
        self.latest = np.array(
            [_latest(self.latest[0], meant, says), _latest(self.latest[1], numbers, says)]
        )
        self.arrivals = _latest(self.arrivals, numbers, fault != Fault.MISSING)
        # A row that lacks a channel says nothing new of it, so any fault that it had stands.
        last = len(meant) - 1 - (fault != Fault.MISSING)[::-1].argmax(axis=0)
        latest = fault[last, every]
        self.fault = np.where(latest == Fault.MISSING, self.fault, latest)

        kept = np.flatnonzero(step)[-len(self.steps) :]
        self.steps = np.concatenate((self.steps, np.where(sound[kept], meant[kept], np.nan)))[
            len(kept) :
        ]
        self.foreign_tick = np.append(self.foreign_tick, ticks[fault[:, RING] == Fault.TUNNEL])[-1:]
        self.now = marks[:, -1]

    def present(self, ring: float) -> Present:
        layout, (row, tick, time, driven) = self.layout, self.now.tolist()
        driven = driven if self.flags[1] else math.nan
        value, sound_row, sound_tick, sound_time, sound_metres = self.sound
        (before, latest), (before_row, latest_row) = self.latest
        doubted = np.where(latest_row <= sound_row, np.nan, latest)
        persists = ~(before_row <= sound_row) & (np.abs(before - doubted) <= np.abs(doubted) / 3)

        # A channel that is written only now and then is not missing until it is overdue.
        waits = np.sort(np.diff(self.arrivals, axis=0), axis=0)
        known = np.maximum((waits > 0).sum(axis=0) - 1, 0)
        middle, longer = (waits[known * share // 4, np.arange(len(value))] for share in (2, 3))
        overdue = ~(row - self.arrivals[-1] <= np.where(middle > 1, 2 * longer, 0))
        attitude = list(layout.find(layout.channels))
        longest = LONGEST_WAIT * (layout.cadence == "sample")
        overdue[attitude] |= (tick - sound_tick[attitude] > longest) & (
            row > self.arrivals[-1, attitude]
        )
        fault = np.where(overdue & (self.fault <= Fault.DROPOUT), Fault.MISSING, self.fault)
        if layout.cadence == "sample" and tick - self.foreign_tick[0] < FOREIGN_TICKS:
            fault[:] = Fault.TUNNEL
        age = np.where(fault > Fault.NONE, np.fmax(tick - np.nan_to_num(sound_tick), 1), 0)

        names = [cast("FaultName", each.key) if each else None for each in Fault]
        figures = np.array([value, time - sound_time, driven - sound_metres, doubted]).T.tolist()
        counts = np.array([age, fault, persists], dtype=int).T.tolist()
        beliefs = {
            name: Belief(sound, seconds, metres, age, names[fault], doubted, bool(persists))
            for name, (sound, seconds, metres, doubted), (age, fault, persists) in zip(
                layout.columns, figures, counts, strict=True
            )
        }
        del beliefs["time"]
        if math.isnan(ring):
            del beliefs["ring"]
        ordered = np.sort(self.steps, axis=0)
        middle = ordered[np.isfinite(ordered).sum(axis=0) // 2, np.arange(len(value))]
        return Present(
            time=layout.moment(time),
            ring=None if math.isnan(ring) else int(ring),
            channels=beliefs,
            driven=driven,
            ticks=int(tick),
            advancing=bool(self.flags[0]),
            working=dict(zip(layout.columns, middle.tolist(), strict=True)),
        )


def _latest(kept: Array, values: Array, counts: Mask) -> Array:
    """Return as many rows as are `kept`: each column's last values that count, oldest first."""
    depth = len(kept)
    joined = np.concatenate((kept, values[-depth:]))[-depth:]
    for at in np.flatnonzero(~counts[-depth:].all(axis=0)):
        joined[:, at] = np.append(kept[:, at], values[counts[:, at], at][-depth:])[-depth:]
    return joined
