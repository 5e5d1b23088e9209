"""The live state as others watch it: an event stream for screens, and metrics for Prometheus."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shieldcast.live.monitor import Monitor
from shieldcast.live.state import State
from shieldcast.phrases import to_json


def as_json(result: object) -> bytes:
    """Encode a result, with each sentence in every language."""
    content = to_json(result, bilingual=True)
    return json.dumps(content, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


class Broadcast:
    """Pushes the state to every open screen, encoded once however many there are.

    A slow screen skips to the latest state, so nothing ever queues up for it.
    """

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.screens, self.closed = monitor, 0, False
        self.review, self.advice = -1, b"null"
        self.loop: asyncio.AbstractEventLoop | None = None
        self.changed = asyncio.Event()
        with monitor.lock:
            self._publish(monitor.state)
            monitor.listeners.append(self._publish)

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

    def _publish(self, state: State) -> None:
        if state.review != self.review:
            self.review, self.advice = state.review, as_json(self.monitor.adviser.review)
        self.state = as_json(state)
        self._wake()

    def _wake(self) -> None:
        def renew() -> None:
            self.changed, awaited = asyncio.Event(), self.changed
            awaited.set()

        if self.loop and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(renew)


class Metrics(Collector):
    """Reads the metrics from the latest state, whenever Prometheus asks."""

    def __init__(self, broadcast: Broadcast) -> None:
        self.broadcast, self.monitor = broadcast, broadcast.monitor

    def collect(self) -> Iterator[Metric]:
        monitor, state = self.monitor, self.monitor.state
        yield CounterMetricFamily(
            "shieldcast_samples", "Stored since the start.", monitor.intake.stored
        )
        gauges = {
            "backlog_samples": (
                "Stored, but not yet forecast from.",
                monitor.journal.newest - state.sample,
            ),
            "data_age_seconds": ("Since a new sample came.", state.age),
            "ring": ("The ring being driven.", state.ring),
            "screens": ("Open event streams.", self.broadcast.screens),
            "health_concerns": ("Faults of sensors, links and disk, and drift.", len(state.health)),
        }
        for name, (help_text, value) in gauges.items():
            yield GaugeMetricFamily(
                f"shieldcast_{name}", help_text, math.nan if value is None else value
            )

        alarms = GaugeMetricFamily("shieldcast_alarms", "Active alarms.", labels=["level"])
        for level in ("yellow", "red"):
            alarms.add_metric([level], sum(alarm.level == level for alarm in state.alarms))
        yield alarms
        by_channel = {
            "level": "The last believed reading.",
            "skill": "Recent skill over persistence.",
            "coverage": "The share of recent readings inside their band.",
        }
        for name, help_text in by_channel.items():
            gauge = GaugeMetricFamily(f"shieldcast_{name}", help_text, labels=["channel"])
            for each in state.outlook.channels if state.outlook else []:
                gauge.add_metric([each.channel], getattr(each, name))
            yield gauge
