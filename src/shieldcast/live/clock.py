"""The time in the log of each live sample, despite resends, late samples and wrong clocks.

A sample's stated time is the one that it came with. All times are in microseconds.
"""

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

EPOCH, MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
MINUTE, YEAR = timedelta(minutes=1) // MICROSECOND, YEAR_LEAP // MICROSECOND
FAR = CLOCK_LEAP // MICROSECOND
"""A sample that is this far ahead of both this computer and the log is refused."""
LEAP = 30 * MINUTE
"""A step forward of more than this may be a wrong date, and is watched."""
LONGEST_WRONG_DATE = 4000
"""After this many samples on a new date, that date is accepted as the log's."""
SET_BACK = (10 * MINUTE, 25 * 60 * MINUTE)
"""From times alone, a clock is taken to be set back only by an amount within these bounds."""
FEW = 3
"""A leap that only this many samples followed is undone even at a standstill."""
REMEMBERED = 20_000
"""At least this many recent samples are recognised if they are sent again."""

Readings = Mapping[str, float]
Key = tuple[int, int]
"""A sample is identified by its stated time and a hash of its attitude."""


class Leap(NamedTuple):
    """A step forward in time, from `before` to `start`, and the count of samples since."""

    before: int
    start: int
    samples: int = 1

    def next_sample(self) -> "Leap | None":
        """Return it as of the next sample, if it is still watched."""
        return (
            self._replace(samples=self.samples + 1) if self.samples < LONGEST_WRONG_DATE else None
        )


class ClockState(NamedTuple):
    """What is known as of the newest sample."""

    time: int = 0
    stated: int = 0
    ring: float = math.nan
    chainage: float = math.nan
    leap: Leap | None = None
    start: float = math.nan
    """This is the first chainage, which shows the way that the drive runs."""
    ring_began: int = 0
    catching_up: bool = False
    """This is true if the last sample to arrive was a late one."""
    last_leap: Leap | None = None
    """This is the newest leap, which may be a shorter one within `leap`."""

    def progress(self, readings: Readings) -> int:
        """Return 1 if the machine is further on in a sample, -1 if it is behind, or else 0."""
        rings = readings.get("ring", math.nan) - self.ring
        if abs(rings) > 0:
            return 1 if rings > 0 else -1
        driven = self.chainage - self.start
        metres = (readings.get("chainage", math.nan) - self.chainage) * np.sign(driven)
        return int(metres > ONWARD and abs(driven) > ONWARD) - int(metres < -ONWARD)


class TimedDelivery(NamedTuple):
    """A delivery with its times, which the clock takes on only once it is stored."""

    samples: list[Stored]
    latest: ClockState
    assigned: dict[Key, int]
    retimings: list[Retiming]
    has_new: bool


class Clock:
    """Gives samples their times in two phases: `timed` proposes them, and `commit` keeps them."""

    def __init__(self, log: pl.DataFrame, zone: str | None, leap: Sequence[int] | None) -> None:
        self.latest = ClockState(leap=Leap(*leap) if leap else None)
        self.assigned: dict[Key, int] = {}
        """Each recent sample's time is kept, so that it gets the same if it is sent again."""
        self.adopt(log, zone)

    def adopt(self, log: pl.DataFrame, zone: str | None) -> None:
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
            if len(times) and "ring" in ends and (earlier := log["ring"] != ends["ring"]).any():
                began = log["time"].filter(earlier).dt.epoch("us").drop_nulls()
                self.latest = self.latest._replace(ring_began=began[-1] if len(began) else 0)
        if len(times):
            recent = log.tail(REMEMBERED).select(
                pl.col("time").dt.epoch("us"), *(name for name in ATTITUDE if name in log)
            )
            for row in recent.filter(pl.col("time") >= times[-1] - SET_BACK[1]).to_dicts():
                self.assigned.setdefault(_key(row["time"], row), row["time"])

    def timed(self, samples: Sequence[tuple[datetime | None, Readings]]) -> TimedDelivery:
        latest, has_new, now = self.latest, False, self._micros(datetime.now(UTC))
        stored: list[Stored] = []
        assigned: dict[Key, int] = {}
        retimings = []
        for own, readings in samples:
            stated = (
                max(now, latest.time + 1) if own is None else self._stated(own, readings, latest)
            )
            if stated > max(now, latest.time) + FAR:
                raise InputError("A sample's time is over 15 hours ahead. Check the clocks.")
            key = _key(stated, readings)
            if (time := assigned.get(key) or self.assigned.get(key)) is None:
                if retiming := self._wrong_date(latest, stated, readings):
                    retimings.append(retiming)
                    outer = latest.leap if latest.leap and latest.leap.start < stated else None
                    latest = latest._replace(
                        time=stated - 1, stated=stated - 1, leap=outer, last_leap=None
                    )
                before, (latest, time) = latest, self._placed(latest, stated, readings, assigned)
                if abs(time - now) < LEAP and own is not None:  # This computer's clock agrees.
                    latest = latest._replace(leap=None, last_leap=None)
                assigned[key], has_new = time, has_new or latest.time > before.time
            stored.append(
                Stored(time, self.zone is not None, None if time == stated else stated, readings)
            )
        return TimedDelivery(stored, latest, assigned, retimings, has_new)

    def commit(self, timed: TimedDelivery) -> None:
        self.latest = timed.latest
        self.assigned |= timed.assigned
        for start, to, pace in timed.retimings:
            self.assigned = {
                key: time if time < start else to + int((time - start) * pace)
                for key, time in self.assigned.items()
            }
        if len(self.assigned) > 2 * REMEMBERED:
            self.assigned = dict(list(self.assigned.items())[-REMEMBERED:])

    @property
    def set_back(self) -> bool:
        """This is true while the samples' clock is behind the times that they are given."""
        return self.latest.stated < self.latest.time

    def _stated(self, time: datetime, readings: Readings, latest: ClockState) -> int:
        """Return a sample's stated time. An hour that comes twice is told by what came before."""
        first, second = (self._micros(time.replace(fold=fold)) for fold in (0, 1))
        if time.tzinfo or second <= first:
            return self._micros(time)
        again = first < latest.time - SET_BACK[0] and latest.progress(readings) >= 0
        return second if again and _key(first, readings) not in self.assigned else first

    def _wrong_date(self, latest: ClockState, stated: int, readings: Readings) -> Retiming | None:
        """Return how to undo a leap, if a sample goes on from before it and so shows it wrong."""
        leaps = [
            each
            for each in (latest.last_leap, latest.leap)
            if each and each.before < stated < each.start
        ]
        if not leaps:
            return None
        before, start, samples = leaps[0]
        # At a standstill, samples that were held up by an outage look the same.
        progress, obvious = latest.progress(readings), samples <= FEW or start - stated > YEAR
        if progress < 0 or not (progress or obvious):
            return None
        room = min(stated - before, samples * MINUTE + latest.time - start)
        wait = room // (samples + 1)
        return Retiming(
            start, stated - room + wait, (room - 2 * wait) / max(latest.time - start, 1)
        )

    def _placed(
        self, latest: ClockState, stated: int, readings: Readings, assigned: Mapping[Key, int]
    ) -> tuple[ClockState, int]:
        """Return the clock's state after a sample, and that sample's time in the log.

        A sample from before the newest is late, and keeps its time. But the clock has been set back
        if the machine is further on in it, or if the log has other readings for that time. Times
        then go on at half speed until the clock catches up.
        """
        progress = latest.progress(readings)
        if stated >= latest.time:
            time = stated
        elif latest.stated < stated:
            time = latest.time + (stated - latest.stated + 1) // 2
        elif progress > 0 or (
            progress == 0 and self._cannot_be_late(latest, stated, readings, assigned)
        ):
            time = latest.time + 1000
        elif stated == latest.stated:
            return latest, latest.time
        else:
            return latest._replace(catching_up=True), stated
        leap, last_leap = (
            each.next_sample() if each else None for each in (latest.leap, latest.last_leap)
        )
        if latest.time and time - latest.time > LEAP:
            last_leap = Leap(latest.time, time)
            leap = leap if leap and time - latest.time <= FAR else last_leap
        ring, chainage = (
            readings.get(name, getattr(latest, name)) for name in ("ring", "chainage")
        )
        start = chainage if math.isnan(latest.start) else latest.start
        began = time if ring > latest.ring else latest.ring_began
        after = ClockState(time, stated, ring, chainage, leap, start, began, last_leap=last_leap)
        return after, time

    def _cannot_be_late(
        self, latest: ClockState, stated: int, readings: Readings, assigned: Mapping[Key, int]
    ) -> bool:
        """Tell whether a sample's ring had not begun by its time, or the log has no gap then."""
        if "ring" in readings and stated < latest.ring_began - LEAP and not latest.leap:
            return True
        if latest.catching_up or not SET_BACK[0] <= latest.stated - stated <= SET_BACK[1]:
            return False
        times = np.unique([*self.assigned.values(), *assigned.values()])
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
        return (time.replace(tzinfo=None) - EPOCH) // MICROSECOND


def _key(stated: int, readings: Readings) -> Key:
    values = ((name, readings.get(name)) for name in ATTITUDE)
    attitude = tuple((name, round(value, 4)) for name, value in values if value is not None)
    return stated, hash(attitude)
