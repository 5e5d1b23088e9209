"""Puts live samples on the log's clock, through resends, late news and clocks that go wrong."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from shieldcast.channels import ATTITUDE
from shieldcast.drive.journal import Retiming, Stored
from shieldcast.errors import InputError
from shieldcast.tunnel.dates import CLOCK_LEAP, ONWARD, YEAR_LEAP

EPOCH, TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
MINUTE, FAR, YEAR = (each // TICK for each in (timedelta(minutes=1), CLOCK_LEAP, YEAR_LEAP))
LEAP = 30 * MINUTE
"""A step forward of more than this may be a wrong date, and is watched."""
LONGEST_SLIP = 4000
"""Samples. After so many on a new date, that date is the log's."""
SET_BACK = (10 * MINUTE, 25 * 60 * MINUTE)
"""The least and the most by which a clock is taken to be set back, on its own evidence."""
FEW = 3
REMEMBERED = 20_000

Readings = Mapping[str, float]
Key = tuple[int, int]
"""A sample's own time, and a hash of its attitude."""


class Leap(NamedTuple):
    before: int
    start: int
    """With `before`, the times on each side of it."""
    samples: int = 1

    def one_on(self) -> "Leap | None":
        """Return it as of the next sample, if it is still watched."""
        return self._replace(samples=self.samples + 1) if self.samples < LONGEST_SLIP else None


class Latest(NamedTuple):
    time: int = 0
    stated: int = 0
    ring: float = math.nan
    chainage: float = math.nan
    leap: Leap | None = None
    start: float = math.nan
    """The first chainage, which shows the way that the drive runs."""
    ring_began: int = 0
    catching_up: bool = False
    """Whether the last sample to arrive was a late one."""
    hop: Leap | None = None
    """The newest leap, which may be a shorter one within `leap`."""


class Timed(NamedTuple):
    """A delivery with its times, which the clock takes on only once it is stored."""

    samples: list[Stored]
    latest: Latest
    given: dict[Key, int]
    retimings: list[Retiming]
    is_news: bool


class Clock:
    def __init__(self, log: pl.DataFrame, zone: str | None, leap: Sequence[int] | None) -> None:
        self.latest = Latest(leap=Leap(*leap) if leap else None)
        self.given: dict[Key, int] = {}
        """The time that each recent sample got, so that a resent one gets the same."""
        self.follow(log, zone)

    def follow(self, log: pl.DataFrame, zone: str | None) -> None:
        """Take up the log's zone, and its last rows if they are the newest."""
        self.zone = ZoneInfo(zone) if zone else None
        ends = {
            name: log[name].drop_nulls()[-1]
            for name in ("ring", "chainage")
            if name in log and log[name].count()
        }
        if "chainage" in ends:
            self.latest = self.latest._replace(start=log["chainage"].drop_nulls()[0])
        times = log["time"].dt.epoch("us").drop_nulls() if "time" in log else pl.Series()
        if not self.latest.time or (len(times) and times[-1] > self.latest.time):
            time = times[-1] if len(times) else 0
            self.latest = self.latest._replace(time=time, stated=time, **ends)
            if len(times) and "ring" in ends and (log["ring"] != ends["ring"]).any():
                began = (
                    log.filter(pl.col("ring") != ends["ring"])["time"].dt.epoch("us").drop_nulls()
                )
                self.latest = self.latest._replace(ring_began=began[-1] if len(began) else 0)
        if len(times):
            recent = log.tail(REMEMBERED).select(
                pl.col("time").dt.epoch("us"), *(name for name in ATTITUDE if name in log)
            )
            for row in recent.filter(pl.col("time") >= times[-1] - SET_BACK[1]).to_dicts():
                self.given.setdefault(_key(row["time"], row), row["time"])

    def timed(self, samples: Sequence[tuple[datetime | None, Readings]]) -> Timed:
        latest, is_news, now = self.latest, False, self._micros(datetime.now(UTC))
        stored: list[Stored] = []
        given: dict[Key, int] = {}
        retimings = []
        for own, readings in samples:
            stated = (
                max(now, latest.time + 1) if own is None else self._stated(own, readings, latest)
            )
            if stated > max(now, latest.time) + FAR:
                raise InputError("A sample's time is over 15 hours ahead. Check the clocks.")
            key = _key(stated, readings)
            if (time := given.get(key) or self.given.get(key)) is None:
                if retiming := self._slip(latest, stated, readings):
                    retimings.append(retiming)
                    outer = latest.leap if latest.leap and latest.leap.start < stated else None
                    latest = latest._replace(
                        time=stated - 1, stated=stated - 1, leap=outer, hop=None
                    )
                before, (latest, time) = latest, self._placed(latest, stated, readings, given)
                if abs(time - now) < LEAP and own is not None:
                    latest = latest._replace(leap=None, hop=None)  # This computer bears it out.
                given[key], is_news = time, is_news or latest.time > before.time
            stored.append(
                Stored(time, self.zone is not None, None if time == stated else stated, readings)
            )
        return Timed(stored, latest, given, retimings, is_news)

    def keep(self, timed: Timed) -> None:
        self.latest = timed.latest
        self.given |= timed.given
        for start, to, pace in timed.retimings:
            self.given = {
                key: time if time < start else to + int((time - start) * pace)
                for key, time in self.given.items()
            }
        if len(self.given) > 2 * REMEMBERED:
            self.given = dict(list(self.given.items())[-REMEMBERED:])

    @property
    def set_back(self) -> bool:
        """Whether the samples' clock is behind the times that they are given."""
        return self.latest.stated < self.latest.time

    def _stated(self, time: datetime, readings: Readings, latest: Latest) -> int:
        """Return a sample's own time. An hour that comes twice is told by what came before."""
        first, second = (self._micros(time.replace(fold=fold)) for fold in (0, 1))
        if time.tzinfo or second <= first:
            return self._micros(time)
        again = first < latest.time - SET_BACK[0] and self._progress(latest, readings) >= 0
        return second if again and _key(first, readings) not in self.given else first

    def _slip(self, latest: Latest, stated: int, readings: Readings) -> Retiming | None:
        """Tell whether a sample goes on from before a leap, which was then a wrong date."""
        leaps = [
            each for each in (latest.hop, latest.leap) if each and each.before < stated < each.start
        ]
        if not leaps:
            return None
        before, start, samples = leaps[0]
        # At a standstill, samples that were held up by an outage look the same.
        progress, plain = self._progress(latest, readings), samples <= FEW or start - stated > YEAR
        if progress < 0 or not (progress or plain):
            return None
        room = min(stated - before, samples * MINUTE + latest.time - start)
        wait = room // (samples + 1)
        return Retiming(
            start, stated - room + wait, (room - 2 * wait) / max(latest.time - start, 1)
        )

    def _placed(
        self, latest: Latest, stated: int, readings: Readings, given: Mapping[Key, int]
    ) -> tuple[Latest, int]:
        """Return the newest sample's marks after this one, and this one's time in the log.

        A sample from before the newest is late, and keeps its time. But the clock has been set back
        if the machine is further on in it, or if the log has other readings for that time. Times
        then go on at half speed until the clock catches up.
        """
        progress = self._progress(latest, readings)
        if stated >= latest.time:
            time = stated
        elif latest.stated < stated:
            time = latest.time + (stated - latest.stated + 1) // 2
        elif progress > 0 or (
            progress == 0 and self._cannot_be_late(latest, stated, readings, given)
        ):
            time = latest.time + 1000
        elif stated == latest.stated:
            return latest, latest.time
        else:
            return latest._replace(catching_up=True), stated
        leap, hop = (each.one_on() if each else None for each in (latest.leap, latest.hop))
        if latest.time and time - latest.time > LEAP:
            hop = Leap(latest.time, time)
            leap = leap if leap and time - latest.time <= FAR else hop
        ring, chainage = (
            readings.get(name, getattr(latest, name)) for name in ("ring", "chainage")
        )
        start = chainage if math.isnan(latest.start) else latest.start
        began = time if ring > latest.ring else latest.ring_began
        return Latest(time, stated, ring, chainage, leap, start, began, hop=hop), time

    def _progress(self, latest: Latest, readings: Readings) -> int:
        """Return 1 if the machine is further on in a sample, -1 if it is behind, or else 0."""
        rings = readings.get("ring", math.nan) - latest.ring
        if abs(rings) > 0:
            return 1 if rings > 0 else -1
        driven = latest.chainage - latest.start
        metres = (readings.get("chainage", math.nan) - latest.chainage) * np.sign(driven)
        return int(metres > ONWARD and abs(driven) > ONWARD) - int(metres < -ONWARD)

    def _cannot_be_late(
        self, latest: Latest, stated: int, readings: Readings, given: Mapping[Key, int]
    ) -> bool:
        """Tell whether a sample's ring had not begun by its time, or the log has no gap then."""
        if "ring" in readings and stated < latest.ring_began - LEAP and not latest.leap:
            return True
        if latest.catching_up or not SET_BACK[0] <= latest.stated - stated <= SET_BACK[1]:
            return False
        times = np.unique([*self.given.values(), *given.values()])
        at = np.searchsorted(times, stated)
        if not 0 < at < len(times):
            return bool(at < len(times) and times[at] == stated)
        return bool(
            times[at] == stated or times[at] - times[at - 1] <= 1.5 * np.median(np.diff(times))
        )

    def _micros(self, time: datetime) -> int:
        if self.zone:
            time = time.replace(tzinfo=time.tzinfo or self.zone).astimezone(UTC)
        elif time.tzinfo:
            time = time.astimezone()  # A log with no zone keeps the site's time, as its PC does.
        return (time.replace(tzinfo=None) - EPOCH) // TICK


def _key(stated: int, readings: Readings) -> Key:
    values = ((name, readings.get(name)) for name in ATTITUDE)
    return stated, hash(
        tuple((name, round(value, 4)) for name, value in values if value is not None)
    )
