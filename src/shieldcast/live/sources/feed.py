"""What every source does alike: reconnect, deliver through a full disk, and say what is wrong."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress

from shieldcast.errors import DriveError, InputError
from shieldcast.live.sources.source import Sample, Sink
from shieldcast.phrases import Phrase, listed

FIRST_WAIT, LONGEST_WAIT = 0.2, 10.0
GLANCE = 0.1
"""Seconds between looks at the stop signal, where it cannot be waited on."""

NOTICE_SECONDS = 10.0
"""A passing fault stays on the screen for this long, so that it can be read."""

logger = logging.getLogger(__name__)


class LinkError(Exception):
    """The link cannot go on, and is to be made again."""

    def __init__(self, trouble: str) -> None:
        super().__init__(trouble)
        self.trouble = trouble


class Stopped(BaseException):
    """Unwinds a source once it is told to stop."""


def back_off() -> Iterator[float]:
    wait = FIRST_WAIT
    while True:
        yield wait
        wait = min(2 * wait, LONGEST_WAIT)


def reason(error: BaseException) -> str:
    """Return a library's error in a few words."""
    if error.args and isinstance(error.args[0], Phrase):
        return error.args[0]
    if isinstance(error, TimeoutError):
        return Phrase("no answer in time")
    if isinstance(error, ConnectionRefusedError):
        return Phrase("connection refused")
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__)[:300].rstrip(
        "."
    )


def refusal(place: str, tags: Sequence[str]) -> str | None:
    """Name the nodes, topics or registers that a server will not give, if there are any."""
    if not tags:
        return None
    return Phrase(
        "{place} refuses {tags}. Check [source] in drive.toml.", place=place, tags=listed(tags)
    )


def turned_away(place: str, why: str) -> LinkError:
    return LinkError(
        Phrase(
            "{place} turns us away: {reason}. Check the user and the password.",
            place=place,
            reason=why,
        )
    )


class BaseSource:
    """A sink and its stop signal, as a source uses them."""

    def __init__(self, sink: Sink, stop: threading.Event) -> None:
        self.sink, self.stop = sink, stop
        self.waits = back_off()
        self._said: str | None = ""
        self._notice, self._notice_ends = "", 0.0

    def wait(self, seconds: float = 0.0) -> None:
        if self.stop.wait(min(max(seconds, 0.0), threading.TIMEOUT_MAX)):
            raise Stopped

    def report(self, trouble: str | None) -> None:
        """Say how the link stands. A notice outlasts the news that it is sound."""
        if trouble is None and time.monotonic() < self._notice_ends:
            trouble = self._notice
        if trouble != self._said:
            self._said = trouble
            self.sink.link(trouble)

    def notice(self, trouble: str) -> None:
        """Report a fault that the link carries on through."""
        self._notice, self._notice_ends = trouble, time.monotonic() + NOTICE_SECONDS
        self.report(trouble)

    def send(self, samples: Sequence[Sample], bookmark: str | None = None) -> None:
        """Return once each sample is stored, or refused for good.

        The source is held up meanwhile, which is what bounds its memory.
        """
        for wait in back_off():
            try:
                self.sink.deliver(samples, bookmark)
                break
            except (DriveError, OSError) as error:
                self.report(Phrase("Samples cannot be stored. {reason}", reason=str(error)))
                self.wait(wait)
            except InputError as error:
                self.notice(Phrase("A sample was left out. {reason}", reason=str(error)))
                if half := len(samples) // 2:
                    self.send(samples[:half])
                    self.send(samples[half:], bookmark)
                elif samples and bookmark:
                    self.send([], bookmark)
                break
        self.waits = back_off()


class Reconnecting(ABC):
    """A source that starts a new session whenever the last one fails."""

    place: str
    """Where it reads from, as messages put it."""

    @abstractmethod
    def session(self, feed: BaseSource) -> None:
        """Connect, subscribe and deliver, until something fails or there is no more."""

    def follow(self, sink: Sink, stop: threading.Event) -> None:
        feed = BaseSource(sink, stop)
        with suppress(Stopped):
            while True:
                feed.wait()
                try:
                    self.session(feed)
                except LinkError as error:
                    feed.report(error.trouble)
                except Exception as error:  # Each library has failures of many kinds.
                    logger.debug("The link to %s failed.", self.place, exc_info=True)
                    feed.report(
                        Phrase(
                            "No link to {place}: {reason}. Trying again.",
                            place=self.place,
                            reason=reason(error),
                        )
                    )
                feed.wait(next(feed.waits))
