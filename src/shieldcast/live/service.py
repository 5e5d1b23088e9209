"""Starts and stops everything that follows a drive."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from shieldcast.drive import commits
from shieldcast.drive.files import make_folder, writing
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError
from shieldcast.live.archiver import archive
from shieldcast.live.intake import Intake
from shieldcast.live.monitor import Monitor
from shieldcast.live.sources import catalogue
from shieldcast.live.sources.source import Source

RETRY_SECONDS = 5.0


@contextmanager
def following(folder: Path) -> Iterator[Monitor]:
    """Yield a monitor that is running, and fed by the drive's source if it has one."""
    drive = Drive.open(folder, create=True)
    source, stop = catalogue.build(drive), threading.Event()
    replays_simulation = getattr(source, "simulated", None)
    if (
        replays_simulation is not None
        and drive.log.height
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
