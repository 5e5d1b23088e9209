"""Takes each sample through the judge, alarms, forecast and advice, and journals the outcome.

It is a thread of the serving process, since no other process may write to the journal.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from shieldcast.analysis import changes
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import DEVIATIONS, PLANES, numbered
from shieldcast.drive import commits, store
from shieldcast.drive.journal import Event, Journal, JournalWriter
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError, ShieldcastError
from shieldcast.files import make_folder, write_all, writing
from shieldcast.live.adviser import Adviser
from shieldcast.live.alarms import Alarms, Watcher
from shieldcast.live.intake import Delivery, Intake, feed, open_source
from shieldcast.live.judging import LiveJudge
from shieldcast.live.models import BATCH, Models, save_checkpoint
from shieldcast.live.state import Concern, Position, Recent, State, of_model, of_sensors
from shieldcast.phrases import Phrase, to_json
from shieldcast.sensing.drives import judged
from shieldcast.sensing.layout import RING, TIME
from shieldcast.sensing.present import State as Verdict
from shieldcast.sensing.record import Ruled
from shieldcast.steering.situation import unseen

log = logging.getLogger("shieldcast")

TICK_SECONDS = 0.25
HEARTBEAT_SECONDS = 1.0
STALLED_SECONDS = 60.0
SETTLING_TICKS = {"sample": 60, "reading": 2, "ring": 2}
"""An alarm that keeps coming back ends only when its cause has gone for this long."""
HOUSEKEEPING_SAMPLES = 20_000

WRONG_DATE = Phrase("Some samples were dated wrongly, and have been put between their neighbours.")

KEPT_FRESH = 5000
"""Samples that stay out of the archive."""
PAUSE_SECONDS = 10.0


class Monitor:
    """`run` is the one thread that changes it. Other threads go through its public methods."""

    def __init__(self, drive: Drive, journal: Journal) -> None:
        self.folder, self.journal = drive.folder, journal
        self.lock, self.woken = threading.RLock(), threading.Event()
        drive = replace(drive, until=journal.newest)
        self.sentry = LiveJudge(drive, drive.until)
        self.intake = Intake(drive, journal, self.woken.set)
        self.intake.by_ring = self.sentry.by_ring
        self.models = Models(drive.folder, journal, drive.settings)
        self.adviser = Adviser(drive.folder, journal.mark("review", 0), journal.mark("target", 0.0))
        self.alarms = Alarms(journal.mark("alarms", {}))
        self.listeners: list[Callable[[State], None]] = []
        self.cursor = self.housekept = journal.mark("cursor", 0)
        self.scribe = JournalWriter(journal)
        self.faults: dict[str, str] = {}
        """Of the drive's files, and of this program."""
        self.published = time.monotonic()
        self.refitted_at: int | None = journal.mark("refitted at")
        self.housekeeping: Future[None] | None = None
        self.blind = False
        self.unheard: list[Delivery] = []
        self._adopt(drive)
        self.state = self._state(self._check())

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.woken.wait(TICK_SECONDS)
            self.woken.clear()
            try:
                self.turn()
                self.faults.pop("turn", None)
            except Exception as error:  # Whatever goes wrong, samples are still stored.
                if "turn" not in self.faults:
                    log.exception("The monitor failed, and will try again.")
                self.faults["turn"] = str(error) or repr(error)
                with self.lock, suppress(Exception):  # The screens then say that the link is lost.
                    self._publish(None)

    def close(self) -> None:
        self.models.worker.close()
        self.adviser.worker.close()

    @property
    def is_sound(self) -> bool:
        stalled = time.monotonic() - self.published > STALLED_SECONDS
        return not (stalled or self.intake.failure or self.scribe.failure or "turn" in self.faults)

    def turn(self) -> None:
        with self.lock:
            self._notice_changes()
            before, heard = (self.cursor, self.models.record()), self._hear()
            newest = self.sentry.until
            self.cursor = self.models.tend(self.cursor, newest)
            review = self.adviser.collect()
            self._follow(min(newest, self.cursor + BATCH))
            if self.models.active and self.cursor < newest:
                self.woken.set()
            quiet = time.monotonic() - self.published < HEARTBEAT_SECONDS
            if heard or review or not quiet or before != (self.cursor, self.models.record()):
                self._publish(self._check())
            if review:
                shown = vars(review) | {"withheld": self.state.withheld}
                self._note("advice", to_json(shown, bilingual=True))
            self._plan_work(newest)
            self._write()

    def acknowledge(self, key: str, by: str) -> None:
        with self.lock:
            if key not in self.alarms.active:
                raise InputError(f'No alarm "{key}" is active.')
            if self.alarms.active[key].acknowledged:
                return
            alarm = self.alarms.acknowledge(key)
            self._note(
                "alarm", to_json({"change": "acknowledged", "by": by} | vars(alarm), bilingual=True)
            )
            self._settle()

    def decide(self, decision: dict[str, Any]) -> None:
        """Journal what the crew did about the advice on the screen."""
        with self.lock:
            self._note("decision", decision | {"review": decision["review"] or self.state.review})
            self._settle()

    def note_ruling(self, ruled: Ruled, by: str) -> None:
        with self.lock:
            if ruled.doubt:
                body = {"change": ruled.verdict, "finding": ruled.doubt.sentence, "by": by}
                self._note("data", to_json(body, bilingual=True))
        self.woken.set()

    def refit(self) -> None:
        with self.lock:
            self.models.refit()
            self.refitted_at = self.state.ring
        self.woken.set()

    def roll_back(self) -> None:
        with self.lock:
            self.models.roll_back()
        self.woken.set()

    def recent(self) -> Recent:
        with self.lock:
            follower = self.models.active
            steps = list(follower.recent) if follower else []
        if not (follower and steps):
            return Recent([], [], {})
        rows, believed, _ = map(np.array, zip(*steps, strict=True))
        readings = dict(zip(follower.layout.channels, believed.T.tolist(), strict=True))
        return Recent(
            [*map(follower.layout.moment, rows[:, TIME])], rows[:, RING].tolist(), readings
        )

    def _adopt(self, drive: Drive) -> None:
        self.settings, self.name, self.simulated = drive.settings, drive.name, drive.simulated
        with suppress(ShieldcastError):  # The watch does not wait for room on the disk.
            record = store.record_aim(self.folder, self.settings, lambda: self.sentry.present.ring)
            write_all({self.folder / place: content for place, content in record.items()})
        self.files, self.basis = self._files(), _basis(drive)

    def _files(self) -> list[tuple[int, int] | None]:
        paths = (self.folder / name for name in ("drive.toml", "manifest.json"))
        return [(p.stat().st_mtime_ns, p.stat().st_size) if p.exists() else None for p in paths]

    def _notice_changes(self) -> None:
        """Take up an import, or an edit of drive.toml. A faulty edit changes nothing."""
        if (files := self._files()) == self.files:
            return
        try:
            drive = replace(Drive.open(self.folder), until=self.sentry.until)
            self.sentry.adopt(drive, drive.until)
            if _basis(drive) != self.basis:
                self.adviser.doubt()
                self.intake.adopt(drive)
                self.models.adopt(drive.settings)
            self._adopt(drive)
            self.adviser.due = True
            self.faults.pop("files", None)
        except ShieldcastError as error:
            self.faults["files"] = str(error)
        self.files = files

    def _hear(self) -> bool:
        """Judge the samples that have come, and check the alarms at each. Tell whether any has."""
        sentry, deliveries = self.sentry, self.unheard
        while self.intake.deliveries:
            deliveries.append(self.intake.deliveries.popleft())
        rings = {each.readings.get("ring") for delivery in deliveries for each in delivery.samples}
        for _ in sentry.hear(deliveries):
            if self.intake.by_ring and sentry.judge.newest[RING] in rings:
                self.intake.freshness.note_arrival()
                rings.clear()
            self._raise(None)
            blind = bool(unseen(sentry.present, sentry.jacks))
            if sentry.judge.by_ring or (self.blind and not blind):
                self.adviser.doubt()
            self.blind = blind
        self.unheard = []  # Those of a turn that fails are heard again.
        if any(each.retimed for each in deliveries):
            self._note(
                "data", to_json({"change": "retimed", "finding": WRONG_DATE}, bilingual=True)
            )
        if sentry.revised:
            sentry.revised = False
            self.adviser.doubt()
            if self.models.active or self.models.job:
                self.models.adopt(self.settings)
        self.intake.by_ring = sentry.by_ring
        return bool(deliveries)

    def _follow(self, until: int) -> None:
        active, trial = self.models.active, self.models.trial
        if not active or until <= self.cursor:
            return
        samples = self.journal.samples(self.cursor, until)
        self.scribe.forecasts += active.take(active.rows(samples))
        if trial:
            trial.take(trial.rows(samples))
        self.cursor = until

    def _check(self) -> Outlook | None:
        """Check every alarm, and return the forecast that they were checked on."""
        active, present, outlook = self.models.active, self.sentry.present, None
        if active and set(active.layout.channels) <= present.channels.keys():
            active.tracker.target = self.adviser.target
            outlook = active.tracker.outlook(present)
        self._raise(outlook)
        return outlook

    def _raise(self, outlook: Outlook | None) -> None:
        present, review, alarms = self.sentry.present, self.adviser.review, self.alarms
        advised = self.adviser.offers_steering and not self._withheld()
        target = self.adviser.target.at(present.ring)
        watcher = Watcher(present, self.settings, target, fresh=self._fresh, advised=advised)
        watches = [watcher.data(self.intake.freshness.age, self._stale_after)]
        if not review or review.surveyed:
            watches.append(watcher.uplift(review.uplift if review else None))
        # The forecast's watches are made last, as they give way to a measured alarm.
        every = chain(watches, watcher.measured(), watcher.forecast(outlook, alarms.is_red))
        settling = SETTLING_TICKS[self.sentry.judge.layout.cadence]
        for change, alarm in alarms.check(every, present.ticks, settling):
            self._note("alarm", to_json({"change": change} | vars(alarm), bilingual=True))

    def _plan_work(self, newest: int) -> None:
        active, state = self.models.active, self.state
        self.adviser.consider(newest, self.sentry.present, self.settings, blind=self.blind)
        if active and state.ring is not None:
            self.refitted_at = state.ring if self.refitted_at is None else self.refitted_at
            idle = not (state.model.fitting or state.model.on_trial)
            if idle and abs(state.ring - self.refitted_at) >= self.settings.live.refit_rings:
                self.refit()
        reached = self.cursor if active else newest
        if reached - self.housekept >= HOUSEKEEPING_SAMPLES and (
            not self.housekeeping or self.housekeeping.done()
        ):
            self.housekept, version = reached, active.version if active else None
            self.housekeeping = self.models.worker.submit(
                save_checkpoint, self.folder, version, reached
            )

    def _note(self, kind: str, body: Any) -> None:
        self.scribe.events.append(self._stamped(Event(kind, body)))

    def _stamped(self, event: Event) -> Event:
        present, active = self.sentry.present, self.models.active
        model = str(active.version) if active else None
        return event._replace(time=present.time, ring=present.ring, model=model)

    def _settle(self) -> None:
        self._publish(self._check())
        self._write()
        if failure := self.scribe.failure:
            raise DriveError(failure)

    def _write(self) -> None:
        self.scribe.events += map(self._stamped, self.models.events)
        self.models.events.clear()
        marks = {
            "cursor": self.cursor,
            "alarms": self.alarms.kept(),
            "review": self.adviser.number,
            "target": self.adviser.target.at(self.sentry.present.ring),
            "refitted at": self.refitted_at,
        }
        marks |= self.models.marks()
        self.scribe.write(marks)

    @property
    def _stale_after(self) -> float:
        return self.settings.live.stale_seconds or self.intake.freshness.stale_after

    @property
    def _fresh(self) -> bool:
        freshness = self.intake.freshness
        return freshness.any and freshness.age <= self._stale_after and "turn" not in self.faults

    def _withheld(self) -> str | None:
        """Say why the steering advice must not be followed now, if it must not."""
        present = self.sentry.present
        stale = (concern.sentence for concern in self._troubles() if concern.blinding)
        return (
            next(stale, None)
            or unseen(present, self.sentry.jacks)
            or self.adviser.lapsed(present, self.settings)
        )

    def _troubles(self) -> Iterator[Concern]:
        if not self.intake.freshness.any:
            yield Concern(
                "stale",
                Phrase("No sample has arrived since the start. These are the log's last values."),
                True,
            )
        elif self.intake.freshness.age > self._stale_after:
            yield Concern(
                "stale", Phrase("No new data is arriving. The screen shows old values."), True
            )
        if self.intake.trouble:
            yield Concern("link", self.intake.trouble)
        if self.intake.failure or self.scribe.failure:
            yield Concern("disk", Phrase("Nothing can be stored. Free some space on the disk."))
        if self.intake.clock.set_back:
            yield Concern("clock", Phrase("The logger's clock has been set back. Check it."))
        if self.models.waiting:
            yield Concern(
                "waiting", Phrase("There is no forecast yet. {reason}", reason=self.models.waiting)
            )
        for fault in (self.faults.get("files"), self.faults.get("turn"), self.adviser.failure):
            if fault:
                yield Concern("fault", fault)

    def _state(self, outlook: Outlook | None) -> State:
        active, sentry, freshness = self.models.active, self.sentry, self.intake.freshness
        present, settings = sentry.present, self.settings
        concerns = [*self._troubles(), *of_sensors(present, sentry.jacks)]
        if active and outlook:
            concerns += of_model(active, outlook)
            channels = [replace(each, state=self._aged(each.state)) for each in outlook.channels]
            outlook = replace(outlook, channels=channels)
        forecast = {each.channel: each.state for each in outlook.channels} if outlook else {}
        positions, target = {}, self.adviser.target.at(present.ring)
        placed = set(DEVIATIONS) & present.channels.keys() - set(settings.live.unwatched)
        for name in sentry.judge.layout.channels:
            if corridor := settings.tolerance.corridor(name, target):
                belief = present[name]
                state = forecast.get(name) or self._aged(belief.state(corridor)) or "unknown"
                positions[name] = Position(
                    belief.shown(corridor), state, bool(belief.fault), corridor
                )
        jacks = numbered("jack_pressure", active.layout.columns) if active else ()
        return State(
            name=self.name,
            simulated=self.simulated,
            sample=self.cursor if active else sentry.until,
            time=present.time,
            ring=present.ring,
            readings=sentry.readings,
            beliefs=present.channels,
            positions=positions,
            corridors={plane: settings.tolerance.plane(plane, target) for plane in PLANES},
            watching=self._fresh and bool(placed) and all(present[name].known for name in placed),
            age=freshness.age if freshness.any else None,
            stale_after=self._stale_after,
            outlook=outlook,
            tolerance=settings.tolerance,
            hard_limit=settings.live.hard_limit,
            jack_bearings=dict(zip(jacks, active.layout.jack_bearings, strict=True))
            if active
            else {},
            alarms=self.alarms.shown(),
            health=concerns,
            review=self.adviser.number if self.adviser.review else 0,
            withheld=self._withheld(),
            model=self.models.record(),
        )

    def _aged(self, state: Verdict | None) -> Verdict | None:
        """An old reading is never clear."""
        return "unknown" if state == "clear" and not self._fresh else state

    def _publish(self, outlook: Outlook | None) -> None:
        self.state, self.published = self._state(outlook), time.monotonic()
        for listener in self.listeners:
            listener(self.state)


def _basis(drive: Drive) -> object:
    """Return what the attitude model rests on, of which a survey is no part."""
    tables = [entry.digest for entry in drive.entries if entry.kind in ("log", "alignment")]
    return tables, drive.settings


def archive(journal: Journal, stop: threading.Event) -> None:
    failing = False
    while not stop.is_set():
        try:
            journal.tidy(journal.newest - KEPT_FRESH, stop)
            failing = False
        except Exception:  # The samples are safe in the journal meanwhile.
            if not failing:
                logging.getLogger("shieldcast").exception("Archiving failed, and will try again.")
            failing = True
        stop.wait(PAUSE_SECONDS)


@contextmanager
def following(folder: Path) -> Iterator[Monitor]:
    """Yield a monitor that is running, and fed by the drive's source if it has one."""
    drive = Drive.open(folder, create=True)
    source, stop = open_source(drive), threading.Event()
    replays_simulation = getattr(source, "simulated", None)
    if (
        replays_simulation is not None
        and judged(drive).log.height
        and replays_simulation != drive.simulated
    ):
        raise DriveError(f"{folder} would mix simulated and real rows. Use a new folder.")
    with ExitStack() as stack:
        stack.enter_context(exclusive_access(folder))
        commits.recover(folder)
        changes.save(drive, drive)  # A new drive gets its drive.toml.
        journal = stack.enter_context(Journal(folder, create=True))
        if replays_simulation:
            journal.write(marks={"simulated": True})
        monitor = Monitor(Drive.open(folder), journal)
        stack.callback(monitor.close)
        threads = [
            threading.Thread(target=monitor.run, args=(stop,), name="monitor"),
            threading.Thread(target=archive, args=(journal, stop), name="archiver"),
        ]
        if source:
            threads.append(
                threading.Thread(target=feed, args=(source, monitor.intake, stop), name="source")
            )
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        del drive
        yield monitor


@contextmanager
def exclusive_access(folder: Path) -> Iterator[None]:
    """Keep any other server off a drive."""
    try:
        with writing(folder):
            make_folder(folder)
        with FileLock(folder / ".serving", timeout=0, thread_local=False):
            yield
    except Timeout:
        raise DriveError(f"{folder} is being served already. Stop that one first.") from None
