"""The loop that follows a drive, from each sample to alarms, forecast, advice and the journal.

It runs as a thread of the serving process, since no other process may write to the journal.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from shieldcast.analysis import changes
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import DEVIATIONS, PLANES, numbered
from shieldcast.drive import commits, target_history
from shieldcast.drive.journal import Event, Journal, JournalWriter
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError, ShieldcastError
from shieldcast.files import make_folder, writing
from shieldcast.live.adviser import Adviser
from shieldcast.live.alarms import AlarmRules, Alarms
from shieldcast.live.intake import Delivery, Intake, feed, open_source
from shieldcast.live.judging import LiveJudge
from shieldcast.live.models import BATCH, ModelRegistry, save_checkpoint
from shieldcast.live.state import Concern, Position, Recent, State, of_intake, of_model, of_sensors
from shieldcast.phrases import Phrase, to_json
from shieldcast.sensing.drives import judged
from shieldcast.sensing.layout import RING
from shieldcast.sensing.present import State as Verdict
from shieldcast.sensing.record import Ruled
from shieldcast.steering.instructions import PanelUnit
from shieldcast.steering.situation import unseen

log = logging.getLogger("shieldcast")

POLL_SECONDS = 0.25
HEARTBEAT_SECONDS = 1.0
STALLED_SECONDS = 60.0
OFF_DELAY_TICKS = {"sample": 60, "reading": 2, "ring": 2}
"""A chattering alarm ends only when its cause has gone for this long, by the log's cadence."""
CHECKPOINT_SAMPLES = 20_000
UNARCHIVED_SAMPLES = 5000
ARCHIVE_SECONDS = 10.0

WRONG_DATE = Phrase("Some samples were dated wrongly, and have been put between their neighbours.")


class Monitor:
    """A served drive's state. `run` is its own thread, and others use its public methods."""

    def __init__(self, drive: Drive, journal: Journal) -> None:
        self.folder, self.journal = drive.folder, journal
        self.lock, self.woken = threading.RLock(), threading.Event()
        drive = replace(drive, until=journal.newest)
        self.judging = LiveJudge(drive, drive.until)
        self.intake = Intake(drive, journal, self.woken.set)
        self.intake.by_ring = self.judging.by_ring
        self.models = ModelRegistry(drive.folder, journal, drive.settings, self.woken.set)
        self.adviser = Adviser(drive.folder, journal, self.woken.set)
        self.alarms = Alarms(journal.mark("alarms", {}))
        self.listeners: list[Callable[[State], None]] = []
        self.cursor = self.checkpointed = journal.mark("cursor", 0)
        self.writer = JournalWriter(journal)
        self.faults: dict[str, str] = {}
        """A fault is in the drive's "files", or in a "step" of this program."""
        self.published = time.monotonic()
        self.refitted_at: int | None = journal.mark("refitted at")
        self.checkpoint: Future[None] | None = None
        self.blind = False
        """This is true while a reading that steering needs is lost or doubted."""
        self.unjudged: list[Delivery] = []
        self._adopt(drive)
        self.state = self._state(self._check_outlook())

    def run(self, stop: threading.Event) -> None:
        """Take a step when woken, and otherwise a few times a second, until `stop` is set."""
        while not stop.is_set():
            self.woken.wait(POLL_SECONDS)
            self.woken.clear()
            try:
                self.step()
                self.faults.pop("step", None)
            except Exception as error:  # Whatever goes wrong, samples are still stored.
                if "step" not in self.faults:
                    log.exception("The monitor failed, and will try again.")
                self.faults["step"] = str(error) or repr(error)
                with self.lock, suppress(Exception):  # The screens then say that the link is lost.
                    self._publish(None)

    def close(self) -> None:
        self.models.worker.close()
        self.adviser.worker.close()

    @property
    def is_sound(self) -> bool:
        stalled = time.monotonic() - self.published > STALLED_SECONDS
        return not (stalled or self.intake.failure or self.writer.failure or "step" in self.faults)

    def step(self) -> None:
        """Deal with whatever has come since the last step, publish the state, and journal it."""
        with self.lock:
            self._notice_changes()
            before, arrived = (self.cursor, self.models.record()), self._judge_deliveries()
            newest = self.judging.until
            self.cursor = self.models.poll(self.cursor, newest)
            review = self.adviser.collect()
            self._forecast(min(newest, self.cursor + BATCH))
            if self.models.champion and self.cursor < newest:
                self.woken.set()
            elif not self.judging.unstored:
                self.models.match_columns(self.judging.judge.layout.columns)
            quiet = time.monotonic() - self.published < HEARTBEAT_SECONDS
            if arrived or review or not quiet or before != (self.cursor, self.models.record()):
                self._publish(self._check_outlook())
            if review:
                self._record_event("advice", vars(review) | {"withheld": self.state.withheld})
            self._schedule_jobs(newest)
            self._write()

    def acknowledge(self, key: str, by: str) -> None:
        with self.lock:
            if key not in self.alarms.active:
                raise InputError(f'No alarm "{key}" is active.')
            if self.alarms.active[key].acknowledged:
                return
            alarm = self.alarms.acknowledge(key)
            self._record_event("alarm", {"change": "acknowledged", "by": by} | vars(alarm))
            self._commit()

    def decide(self, decision: dict[str, Any]) -> None:
        """Journal what the crew did about the advice on the screen."""
        with self.lock:
            review = decision["review"] or self.state.review
            self._record_event("decision", decision | {"review": review})
            self._commit()

    def note_ruling(self, ruled: Ruled, by: str) -> None:
        with self.lock:
            if ruled.doubt:
                body = {"change": ruled.verdict, "finding": ruled.doubt.sentence, "by": by}
                self._record_event("data", body)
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
            return Recent.of(self.models.champion)

    def _adopt(self, drive: Drive) -> None:
        self.settings, self.name, self.simulated = drive.settings, drive.name, drive.simulated
        with suppress(ShieldcastError):  # Monitoring does not wait for room on the disk.
            if record := target_history.record(
                self.folder, lambda: self.judging.present.ring, self.settings
            ):
                drive.commit(drive, record)
            if changed := drive.target_history.unjournalled(self.journal):
                self.journal.write(events=changed)
        self.file_stamps, self.model_inputs = self._file_stamps(), _model_inputs(drive)

    def _file_stamps(self) -> list[tuple[int, int] | None]:
        paths = (self.folder / name for name in ("drive.toml", "manifest.json"))
        return [(p.stat().st_mtime_ns, p.stat().st_size) if p.exists() else None for p in paths]

    def _notice_changes(self) -> None:
        """Take up an import, or an edit of drive.toml. A faulty edit changes nothing."""
        if (files := self._file_stamps()) == self.file_stamps:
            return
        try:
            drive = replace(Drive.open(self.folder), until=self.judging.until)
            self.judging.adopt(drive, drive.until)
            if _model_inputs(drive) != self.model_inputs:
                self.adviser.invalidate()
                self.intake.adopt(drive)
                self.models.adopt(drive.settings)
            self._adopt(drive)
            self.adviser.due = True
            self.faults.pop("files", None)
        except ShieldcastError as error:
            self.faults["files"] = str(error)
        self.file_stamps = files

    def _judge_deliveries(self) -> bool:
        """Judge the samples that have come, and check the alarms at each. Tell whether any has."""
        judging, deliveries = self.judging, self.unjudged
        while self.intake.deliveries:
            deliveries.append(self.intake.deliveries.popleft())
        rings = {each.readings.get("ring") for delivery in deliveries for each in delivery.samples}
        for _ in judging.take(deliveries):
            if self.intake.by_ring and judging.judge.newest[RING] in rings:
                self.intake.freshness.note_arrival()
                rings.clear()
            self._check_alarms(None)
            blind = bool(unseen(judging.present, judging.jacks))
            if judging.judge.by_ring or (self.blind and not blind):
                self.adviser.invalidate()
            self.blind = blind
        self.unjudged = []  # If a step fails before here, they are judged again.
        if any(each.retimed for each in deliveries):
            self._record_event("data", {"change": "retimed", "finding": WRONG_DATE})
        if judging.revised:
            judging.revised = False
            self.adviser.invalidate()
            if self.models.champion or self.models.job:
                self.models.adopt(self.settings)
        self.intake.by_ring = judging.by_ring
        return bool(deliveries)

    def _forecast(self, until: int) -> None:
        """Give the models the journal's samples up to `until`."""
        champion, challenger = self.models.champion, self.models.challenger
        if not champion or until <= self.cursor:
            return
        samples = self.journal.samples(self.cursor, until)
        self.writer.forecasts += champion.take(samples)
        if challenger:
            challenger.take(samples)
        self.cursor = until

    def _check_outlook(self) -> Outlook | None:
        """Check every alarm, and return the forecast that they were checked on."""
        champion, present, outlook = self.models.champion, self.judging.present, None
        if champion and set(champion.layout.channels) <= present.channels.keys():
            champion.tracker.target = self.adviser.target
            outlook = champion.tracker.outlook(present)
        self._check_alarms(outlook)
        return outlook

    def _check_alarms(self, outlook: Outlook | None) -> None:
        present, review, alarms = self.judging.present, self.adviser.review, self.alarms
        advised = self.adviser.offers_steering and not self._withheld()
        target = self.adviser.target.at(present.ring)
        rules = AlarmRules(present, self.settings, target, fresh=self._fresh, advised=advised)
        conditions = [rules.data(self.intake.freshness.age, self._stale_after)]
        if not review or review.surveyed:
            conditions.append(rules.uplift(review.uplift if review else None))
        # The forecast's conditions are made last, as they give way to a measured alarm.
        every = chain(conditions, rules.measured(), rules.forecast(outlook, alarms.is_red))
        off_delay = OFF_DELAY_TICKS[self.judging.judge.layout.cadence]
        for change, alarm in alarms.check(every, present.ticks, off_delay):
            self._record_event("alarm", {"change": change} | vars(alarm))

    def _schedule_jobs(self, newest: int) -> None:
        champion, state = self.models.champion, self.state
        self.adviser.request_if_due(newest, self.judging.present, self.settings, blind=self.blind)
        if champion and state.ring is not None:
            self.refitted_at = state.ring if self.refitted_at is None else self.refitted_at
            idle = not (state.model.fitting or state.model.on_trial)
            if idle and abs(state.ring - self.refitted_at) >= self.settings.live.refit_rings:
                self.refit()
        is_saving = self.checkpoint and not self.checkpoint.done()
        if champion and not is_saving and self.cursor - self.checkpointed >= CHECKPOINT_SAMPLES:
            self.checkpointed = self.cursor
            self.checkpoint = self.models.worker.submit(
                save_checkpoint, self.folder, champion.version, self.cursor
            )

    def _record_event(self, kind: str, body: dict[str, Any]) -> None:
        self.writer.events.append(self._stamped(Event(kind, to_json(body, bilingual=True))))

    def _stamped(self, event: Event) -> Event:
        present, champion = self.judging.present, self.models.champion
        model = str(champion.version) if champion else None
        return event._replace(time=present.time, ring=present.ring, model=model)

    def _commit(self) -> None:
        """Publish and journal a user's action at once, and raise if it cannot be stored."""
        self._publish(self._check_outlook())
        self._write()
        if failure := self.writer.failure:
            raise DriveError(failure)

    def _write(self) -> None:
        self.writer.events += map(self._stamped, self.models.events)
        self.models.events.clear()
        target = self.adviser.target.at(self.judging.present.ring)
        marks = {
            "cursor": self.cursor,
            "alarms": self.alarms.saved(),
            "review": self.adviser.number,
            "target": target["vertical"],
            "target offset": target["horizontal"],
            "refitted at": self.refitted_at,
        }
        self.writer.write(marks | self.models.marks())

    @property
    def _stale_after(self) -> float:
        return self.settings.live.stale_seconds or self.intake.freshness.stale_after

    @property
    def _fresh(self) -> bool:
        freshness = self.intake.freshness
        return freshness.any and freshness.age <= self._stale_after and "step" not in self.faults

    def _withheld(self) -> str | None:
        """Say why the steering advice must not be followed now, if it must not."""
        present = self.judging.present
        stale = (concern.sentence for concern in self._concerns() if concern.blinding)
        return (
            next(stale, None)
            or unseen(present, self.judging.jacks)
            or self.adviser.expired(present, self.settings)
        )

    def _concerns(self) -> Iterator[Concern]:
        yield from of_intake(self.intake, self._stale_after, self.writer.failure)
        if self.models.waiting:
            yield Concern(
                "waiting", Phrase("There is no forecast yet. {reason}", reason=self.models.waiting)
            )
        for fault in (self.faults.get("files"), self.faults.get("step"), self.adviser.failure):
            if fault:
                yield Concern("fault", fault)

    def _state(self, outlook: Outlook | None) -> State:
        champion, judging, freshness = self.models.champion, self.judging, self.intake.freshness
        present, settings = judging.present, self.settings
        concerns = [*self._concerns(), *of_sensors(present, judging.jacks)]
        if champion and outlook:
            concerns += of_model(champion, outlook)
            channels = [replace(each, state=self._aged(each.state)) for each in outlook.channels]
            outlook = replace(outlook, channels=channels)
        target = self.adviser.target.at(present.ring)
        watched = set(DEVIATIONS) & present.channels.keys() - set(settings.live.unwatched)
        jacks = numbered("jack_pressure", champion.layout.columns) if champion else ()
        bearings = champion.layout.jack_bearings if champion else ()
        return State(
            name=self.name,
            simulated=self.simulated,
            sample=self.cursor if champion else judging.until,
            time=present.time,
            ring=present.ring,
            readings=judging.readings,
            beliefs=present.channels,
            positions=self._positions(outlook, target),
            corridors={plane: settings.tolerance.plane(plane, target) for plane in PLANES},
            watching=self._fresh and bool(watched) and all(present[name].known for name in watched),
            age=freshness.age if freshness.any else None,
            stale_after=self._stale_after,
            outlook=outlook,
            tolerance=settings.tolerance,
            hard_limit=settings.live.hard_limit,
            jack_bearings=dict(zip(jacks, bearings, strict=True)),
            alarms=self.alarms.ranked(),
            health=concerns,
            review=self.adviser.number if self.adviser.review else 0,
            withheld=self._withheld(),
            model=self.models.record(),
            panel=PanelUnit.of(settings, judging.jacks),
        )

    def _positions(self, outlook: Outlook | None, target: dict[str, float]) -> dict[str, Position]:
        forecast = {each.channel: each.state for each in outlook.channels} if outlook else {}
        positions = {}
        for name in self.judging.judge.layout.channels:
            if corridor := self.settings.tolerance.corridor(name, target):
                belief = self.judging.present[name]
                state = forecast.get(name) or self._aged(belief.state(corridor)) or "unknown"
                doubted = bool(belief.fault)
                positions[name] = Position(belief.shown(corridor), state, doubted, corridor)
        return positions

    def _aged(self, state: Verdict | None) -> Verdict | None:
        """Return a verdict as it stands now: an old reading is never clear."""
        return "unknown" if state == "clear" and not self._fresh else state

    def _publish(self, outlook: Outlook | None) -> None:
        self.state, self.published = self._state(outlook), time.monotonic()
        for listener in self.listeners:
            listener(self.state)


def _model_inputs(drive: Drive) -> object:
    """Return what the attitude model rests on, of which a survey is no part."""
    tables = [entry.digest for entry in drive.entries if entry.kind in ("log", "alignment")]
    return tables, drive.settings


def archive(journal: Journal, stop: threading.Event) -> None:
    """Move old samples out of the journal from time to time, until `stop` is set."""
    failing = False
    while not stop.is_set():
        try:
            journal.archive_until(journal.newest - UNARCHIVED_SAMPLES, stop)
            failing = False
        except Exception:  # The samples are safe in the journal meanwhile.
            if not failing:
                log.exception("Archiving failed, and will try again.")
            failing = True
        stop.wait(ARCHIVE_SECONDS)


@contextmanager
def following(folder: Path) -> Iterator[Monitor]:
    """Yield a monitor that is running, and fed by the drive's source if it has one."""
    drive = Drive.open(folder, create=True)
    source, stop = open_source(drive), threading.Event()
    replays_simulation = getattr(source, "simulated", None)
    if replays_simulation not in (None, drive.simulated) and judged(drive).log.height:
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
        loops = {"monitor": partial(monitor.run), "archiver": partial(archive, journal)}
        if source:
            loops["source"] = partial(feed, source, monitor.intake)
        for name, loop in loops.items():
            thread = threading.Thread(target=loop, args=(stop,), name=name)
            thread.start()
            stack.callback(thread.join)
        stack.callback(monitor.woken.set)
        stack.callback(stop.set)
        del drive  # It holds the whole log, which would stay in memory while the server runs.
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
