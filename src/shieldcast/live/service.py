"""Starts and stops everything that follows a drive.

It is a thread of the serving process, since no other process may write to the journal.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout

from shieldcast.drive import commits
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, require
from shieldcast.files import make_folder, writing
from shieldcast.live.intake import Intake
from shieldcast.live.monitor import Monitor
from shieldcast.live.sources.source import Source
from shieldcast.sensing.rulings import judged

KEPT_FRESH = 5000
"""Samples that stay out of the archive."""
PAUSE_SECONDS = 10.0

SOURCES = {
    "opcua": ("OpcUaSource", "live"),
    "mqtt": ("MqttSource", "live"),
    "modbus": ("ModbusSource", "live"),
    "files": ("FilesSource", None),
    "replay": ("ReplaySource", None),
}
"""By kind, which is also the module's name: its class, and the extra that it needs."""

RETRY_SECONDS = 5.0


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


def build(drive: Drive) -> Source | None:
    """Return the source that drive.toml sets, if any. Nothing is connected until it is followed."""
    if (settings := drive.settings.source) is None:
        return None
    name, extra = SOURCES[settings.kind]
    if extra:
        require(extra, f'A source of kind "{settings.kind}"')
    source: Source = getattr(import_module(f"{__package__}.sources.{settings.kind}"), name)(
        settings, drive
    )
    return source


@contextmanager
def following(folder: Path) -> Iterator[Monitor]:
    """Yield a monitor that is running, and fed by the drive's source if it has one."""
    drive = Drive.open(folder, create=True)
    source, stop = build(drive), threading.Event()
    replays_simulation = getattr(source, "simulated", None)
    if (
        replays_simulation is not None
        and judged(drive).log.height
        and replays_simulation != drive.simulated
    ):
        raise DriveError(f"{folder} would mix simulated and real rows. Use a new folder.")
    with ExitStack() as stack:
        stack.enter_context(alone(folder))
        commits.recover(folder)
        drive.save(drive)  # A new drive gets its drive.toml.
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
                threading.Thread(target=_feed, args=(source, monitor.intake, stop), name="source")
            )
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        del drive
        yield monitor


@contextmanager
def alone(folder: Path) -> Iterator[None]:
    """Keep any other server off a drive."""
    try:
        with writing(folder):
            make_folder(folder)
        with FileLock(folder / ".serving", timeout=0, thread_local=False):
            yield
    except Timeout:
        raise DriveError(f"{folder} is being served already. Stop that one first.") from None


def _feed(source: Source, intake: Intake, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            source.follow(intake, stop)
            return
        except (
            Exception
        ) as error:  # A source that fails in a new way is started again all the same.
            logging.getLogger("shieldcast").exception("The source failed, and will start again.")
            intake.link(str(error) or repr(error))
            stop.wait(RETRY_SECONDS)
