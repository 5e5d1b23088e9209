"""What every live source does alike: connect, reconnect, and deliver through a full disk."""

import asyncio
import logging
import math
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from shieldcast.errors import DriveError, InputError
from shieldcast.phrases import Phrase, listed
from shieldcast.readers.mapping import LARGEST_RING
from shieldcast.readers.units import Column
from shieldcast.settings.sources import KEY_PASSWORD, PASSWORD, Login

Sample = Mapping[str, Any]
"""A sample holds values by channel name, in channel units. None is missing or of bad quality.

`time` is a datetime or ISO text, and is the moment of arrival where it is left out.
"""

FIRST_WAIT, LONGEST_WAIT = 0.2, 10.0
POLL_SECONDS = 0.1
"""The stop signal is polled this often, where it cannot be waited on."""

NOTICE_SECONDS = 10.0
"""A transient fault stays on the screen for this long, so that it can be read."""

logger = logging.getLogger(__name__)

Values = dict[str, float | None]
Gather = Callable[[], Awaitable[tuple[Values, Sequence[str]]]]
"""This returns each channel's value now, and the tags that the server refuses."""

KEY_REMEDY = f"Check the file and, if the key is locked, the environment variable {KEY_PASSWORD}."


class Sink(Protocol):
    """Where a source's samples go. It may be called from any thread."""

    def deliver(self, samples: Sequence[Sample], bookmark: str | None = None) -> None:
        """Return once the samples are on disk, together with the source's `bookmark` if given.

        An `InputError` means that they are malformed and will never do. A `DriveError`, as on a
        full disk, means that nothing was stored, and that they should be offered again later.
        """

    def bookmark(self) -> str | None:
        """Return the last one delivered, from before a restart too."""

    def link(self, trouble: str | None) -> None:
        """Say what is wrong with the link, for the screen. None says that it is sound."""


class LinkError(Exception):
    """The link cannot go on, and is to be made again. The one argument is for the screen."""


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
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return words[:300].rstrip(".")


def refusal(place: str, tags: Sequence[str]) -> str | None:
    """Name the nodes, topics or registers that a server will not give, if there are any."""
    if not tags:
        return None
    return Phrase(
        "{place} refuses {tags}. Check [source] in drive.toml.", place=place, tags=listed(tags)
    )


def login_refused(place: str, why: str) -> LinkError:
    return LinkError(
        Phrase(
            "{place} turns us away: {reason}. Check the user and the password.",
            place=place,
            reason=why,
        )
    )


class Link:
    """A sink and its stop signal, as a source uses them."""

    def __init__(self, sink: Sink, stop: threading.Event) -> None:
        self.sink, self.stop = sink, stop
        self.waits = back_off()
        self._reported: str | None = ""
        self._notice, self._notice_ends = "", 0.0

    def wait(self, seconds: float = 0.0) -> None:
        if self.stop.wait(min(max(seconds, 0.0), threading.TIMEOUT_MAX)):
            raise Stopped

    def report(self, trouble: str | None) -> None:
        """Say what is wrong with the link, or None. A recent notice stays in place of None."""
        if trouble is None and time.monotonic() < self._notice_ends:
            trouble = self._notice
        if trouble != self._reported:
            self._reported = trouble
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
    """Messages give this as the place that it reads from."""

    @abstractmethod
    def session(self, link: Link) -> None:
        """Connect, subscribe and deliver, until something fails or there is no more."""

    def follow(self, sink: Sink, stop: threading.Event) -> None:
        """Deliver samples until `stop` is set. A source never writes to what it reads from."""
        link = Link(sink, stop)
        with suppress(Stopped):
            while True:
                link.wait()
                try:
                    self.session(link)
                except LinkError as error:
                    link.report(error.args[0])
                except Exception as error:  # Each library has failures of many kinds.
                    logger.debug("The link to %s failed.", self.place, exc_info=True)
                    link.report(
                        Phrase(
                            "No link to {place}: {reason}. Trying again.",
                            place=self.place,
                            reason=reason(error),
                        )
                    )
                link.wait(next(link.waits))


class Periodic(Reconnecting):
    """A source that takes one sample of all its channels every `period` seconds."""

    period: float

    @abstractmethod
    def connected(self) -> AbstractAsyncContextManager[Gather]:
        """Open a connection that remembers no value from an earlier one."""

    def session(self, link: Link) -> None:
        asyncio.run(self._until_stopped(link))

    async def _until_stopped(self, link: Link) -> None:
        sampling = asyncio.create_task(self._sample(link))
        while not sampling.done():
            if link.stop.is_set():
                sampling.cancel()
                await asyncio.gather(sampling, return_exceptions=True)
                return
            await asyncio.wait([sampling], timeout=POLL_SECONDS)
        sampling.result()

    async def _sample(self, link: Link) -> None:
        async with self.connected() as gather:
            due = time.monotonic()
            while not link.stop.is_set():
                values, refused = await gather()
                trouble = None
                if any(value is not None for value in values.values()):
                    await asyncio.to_thread(link.send, [{"time": datetime.now(UTC), **values}])
                else:
                    trouble = Phrase("{place} gives no good value.", place=self.place)
                link.report(refusal(self.place, refused) or trouble)
                due = max(due + self.period, time.monotonic())
                await asyncio.sleep(due - time.monotonic())


@dataclass(frozen=True)
class Credentials:
    """A source's passwords, which are in the environment, and its certificates and keys."""

    settings: Login
    folder: Path

    def password(self) -> str | None:
        if self.settings.user is None:
            return None
        if (password := os.environ.get(PASSWORD)) is None:
            raise self.fault("user", f"set the environment variable {PASSWORD} to its password.")
        return password

    def key_password(self) -> bytes | None:
        return os.environ.get(KEY_PASSWORD, "").encode() or None

    @contextmanager
    def file(self, key: str, remedy: str = "Export it again.") -> Iterator[Path]:
        """Give the path that a setting names, and explain any failure to load it."""
        path: Path = self.folder / getattr(self.settings, key)
        if not path.is_file():
            raise self.fault(key, f"there is no file {path}. Check its name and place.")
        try:
            yield path
        except (OSError, TypeError, ValueError):
            raise self.fault(key, f"{path} cannot be used as one. {remedy}") from None

    def fault(self, key: str, sentence: str) -> DriveError:
        return DriveError(f"{self.folder / 'drive.toml'}, source.{key}: {sentence}")


def reading(raw: object, column: Column, scale: float = 1.0) -> float | None:
    """Return a value in its channel's unit, or None if it is not a finite number."""
    if isinstance(raw, bool) or not isinstance(raw, int | float | str):
        return None
    try:
        value = float(raw) * scale * column.multiplier()
    except (ValueError, OverflowError):
        return None
    if column.channel == "ring":
        return math.floor(value) if abs(value) <= LARGEST_RING else None
    return value if math.isfinite(value) else None
