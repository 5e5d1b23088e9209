"""Pushes the state to every open screen. It is written out once, however many there are."""

import asyncio
import json
from collections.abc import AsyncIterator

from shieldcast.live.monitor import Monitor
from shieldcast.live.state import State
from shieldcast.plain import to_json


def as_json(result: object) -> bytes:
    content = to_json(result, bilingual=True)
    return json.dumps(content, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


class Broadcast:
    """A slow screen skips to the latest state, so nothing ever queues up for it."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.screens, self.closed = monitor, 0, False
        self.review, self.advice = -1, b"null"
        self.loop: asyncio.AbstractEventLoop | None = None
        self.changed = asyncio.Event()
        with monitor.lock:
            self._take(monitor.state)
            monitor.listeners.append(self._take)

    def close(self) -> None:
        self.closed = True
        self._wake()

    async def events(self) -> AsyncIterator[bytes]:
        self.loop, sent = asyncio.get_running_loop(), None
        self.screens += 1
        try:
            yield b"retry: 1000\n\n"
            while not self.closed:
                changed, advice, state = self.changed, self.advice, self.state
                if advice is not sent:
                    sent = advice
                    yield b"event: advice\ndata: " + advice + b"\n\n"
                yield b"event: state\ndata: " + state + b"\n\n"
                await changed.wait()
        finally:
            self.screens -= 1

    def _take(self, state: State) -> None:
        if state.review != self.review:
            self.review, self.advice = state.review, as_json(self.monitor.adviser.review)
        self.state = as_json(state)
        self._wake()

    def _wake(self) -> None:
        def renew() -> None:
            self.changed, passed = asyncio.Event(), self.changed
            passed.set()

        if self.loop and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(renew)
