"""The way in for live samples: from a source or HTTP, through checks and the clock, to disk."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from importlib import import_module
from typing import Any, NamedTuple

from shieldcast.channels import LOG, SIMULATED, channel, family
from shieldcast.channels import number as group_of
from shieldcast.drive.journal import Journal, Stored
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError, require
from shieldcast.live.clock import Clock
from shieldcast.live.sources.source import Reconnecting, Sample
from shieldcast.readers.mapping import LARGEST_RING
from shieldcast.sensing.drives import judged

FIRST_WAIT, LEAST_WAIT = 120.0, 10.0
"""Data is stale after these seconds: until the samples' pace is known, and at the least."""

MOST_SAMPLES = 20_000
"""One delivery may hold this many samples."""

LARGEST = 3.5e38
"""A PLC's float holds no more than this. A misread one is kept, and doubted."""
LONGEST_NAME = 80
"""A message quotes this much of a name. Every channel's is shorter, so a cut one is refused."""
MOST_WAITING = 10_000
"""This many deliveries may wait for the judge."""

SOURCES = {
    "opcua": ("OpcUaSource", "live"),
    "mqtt": ("MqttSource", "live"),
    "modbus": ("ModbusSource", "live"),
    "files": ("FilesSource", None),
    "replay": ("ReplaySource", None),
}
"""Each kind of source, which is also its module's name, has a class and may need an extra."""

RETRY_SECONDS = 5.0


class Freshness:
    """The time since new data arrived, against its usual pace."""

    def __init__(self) -> None:
        self.last, self.any = time.monotonic(), False
        self.waits: deque[float] = deque(maxlen=12)

    def note_arrival(self) -> None:
        if self.any:
            self.waits.append(self.age)
        self.last, self.any = time.monotonic(), True

    @property
    def age(self) -> float:
        """The age is in seconds since the last arrival, or else since the start."""
        return time.monotonic() - self.last

    @property
    def stale_after(self) -> float:
        if not self.waits:
            return FIRST_WAIT
        # The upper quartile allows for samples that come in bursts, and ignores one long wait.
        usual = sorted(self.waits)[3 * (len(self.waits) - 1) // 4]
        return max(5 * usual, LEAST_WAIT)


class Delivery(NamedTuple):
    """Samples that arrived together, as they wait for the judge."""

    samples: list[Stored]
    last: int | None
    """This is the last one's number in the journal, or None if they could not be stored."""
    retimed: bool = False
    """This is true if they showed earlier samples to be wrongly dated."""


class Intake:
    """The sink of every source, and of `POST /api/samples`."""

    def __init__(self, drive: Drive, journal: Journal, arrived: Callable[[], None]) -> None:
        self.journal, self.arrived, self.lock = journal, arrived, threading.Lock()
        self.trouble: str | None = None
        """This says what is wrong with the source's link, if anything."""
        self.failure: str | None = None
        """This says why the last delivery could not be stored, if it could not."""
        self.stored, self.freshness = 0, Freshness()
        source = drive.settings.source
        self.source = [str(getattr(source, key, "")) for key in ("kind", "drive", "path")]
        self.by_ring = False
        """Where the log has a row for each ring, only the judge can tell which samples are new."""
        self.deliveries: deque[Delivery] = deque(maxlen=MOST_WAITING)
        """The judge sees every sample, whether or not there is room to store it."""
        self.clock = Clock(judged(drive).log, drive.zone, journal.mark("clock"))
        self.adopt(drive)

    def adopt(self, drive: Drive) -> None:
        """Follow the drive's clock and keys, which an import or drive.toml can change."""
        with self.lock:
            self.clock.adopt(judged(drive).log, drive.zone)
        self.needs_ring = drive.ordered_by == "ring"
        machine = drive.settings.machine
        self.groups = len(machine.jack_clock or machine.jack_area or ()) or math.inf

    def deliver(self, samples: Sequence[Sample], bookmark: str | None = None) -> None:
        if len(samples) > MOST_SAMPLES:
            raise InputError(f"Send at most {MOST_SAMPLES:,} samples at a time.")
        checked = [self._checked(sample, number) for number, sample in enumerate(samples, start=1)]
        try:
            with self.lock:
                self._store(checked, bookmark)
        finally:
            self.arrived()

    def _store(
        self, checked: Sequence[tuple[datetime | None, dict[str, float]]], bookmark: str | None
    ) -> None:
        timed = self.clock.timed(checked)
        marks: dict[str, Any] = {"clock": timed.latest.leap}
        if bookmark is not None:
            marks["bookmark"] = [self.source, bookmark]
        if timed.has_new and not self.by_ring:
            self.freshness.note_arrival()
        try:
            self.journal.write(timed.samples, marks=marks, retimings=timed.retimings)
        except DriveError as error:
            self.failure = str(error)
            self.deliveries.append(Delivery(timed.samples, None))
            raise
        self.clock.commit(timed)
        self.deliveries.append(Delivery(timed.samples, self.journal.newest, bool(timed.retimings)))
        self.failure, self.stored = None, self.stored + len(checked)

    def bookmark(self) -> str | None:
        source, bookmark = self.journal.mark("bookmark", (None, None))
        return str(bookmark) if source == self.source else None

    def link(self, trouble: str | None) -> None:
        self.trouble = trouble
        self.arrived()

    def _checked(self, sample: Sample, number: int) -> tuple[datetime | None, dict[str, float]]:
        try:
            if not isinstance(sample, Mapping):
                raise InputError("It is not an object keyed by channel name.")
            named = (pair for pair in sample.items() if pair[0] not in ("time", SIMULATED))
            readings = {name: _reading(name, value) for name, value in named}
            readings = {name: value for name, value in readings.items() if math.isfinite(value)}
            if (self.needs_ring or self.by_ring) and "ring" not in readings:
                raise InputError("This drive's log goes by rings, so each sample needs its ring.")
            for name in readings:
                if family(name) == "jack_pressure_N" and group_of(name) > self.groups:
                    raise InputError(
                        f"drive.toml lists {self.groups} jack groups, so {name} is not one."
                    )
            if len(sample) == ("time" in sample):
                raise InputError("It has no readings.")
            return _parsed_time(sample.get("time")), readings
        except InputError as error:
            raise InputError(f"Sample {number}: {error}") from None


def _parsed_time(time: Any) -> datetime | None:
    if time is None:
        return None
    try:
        stated = time if isinstance(time, datetime) else datetime.fromisoformat(time)
    except (TypeError, ValueError):
        raise InputError(f'{str(time)[:40]!r} is not a time like "2025-03-01T08:30:00".') from None
    if not 1980 <= stated.year < 2200:
        raise InputError(f"It is dated {stated.year}, so the logger's clock is wrong. Set it.")
    return stated


def _reading(name: Any, value: Any) -> float:
    name = str(name)[:LONGEST_NAME]
    channel(name)
    if family(name) not in LOG:
        raise InputError(f"{name} is not a channel of the machine's log.")
    if value is None:
        return math.nan
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or LARGEST < abs(value) != math.inf
    ):
        raise InputError(f"{name} must be a number or null, not {repr(value)[:40]}.")
    if name == "ring" and abs(value) > LARGEST_RING:
        raise InputError(f"{value} is too large for a ring's number.")
    return float(value // 1 if name == "ring" else value)


def open_source(drive: Drive) -> Reconnecting | None:
    """Return the source that drive.toml sets, if any. Nothing is connected until it is followed."""
    if (settings := drive.settings.source) is None:
        return None
    name, extra = SOURCES[settings.kind]
    if extra:
        require(extra, f'A source of kind "{settings.kind}"')
    module = import_module(f"{__package__}.sources.{settings.kind}")
    source: Reconnecting = getattr(module, name)(settings, drive)
    return source


def feed(source: Reconnecting, intake: Intake, stop: threading.Event) -> None:
    """Follow a source until it ends, and start it again after any error."""
    while not stop.is_set():
        try:
            source.follow(intake, stop)
            return
        except Exception as error:
            logging.getLogger("shieldcast").exception("The source failed, and will start again.")
            intake.link(str(error) or repr(error))
            stop.wait(RETRY_SECONDS)
