"""The monitor's figures, for Prometheus."""

import math
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shieldcast.views.web.feed import Broadcast


class Figures(Collector):
    def __init__(self, feed: Broadcast) -> None:
        self.feed, self.monitor = feed, feed.monitor

    def collect(self) -> Iterator[Metric]:
        monitor, state = self.monitor, self.monitor.state
        yield CounterMetricFamily(
            "shieldcast_samples", "Stored since the start.", monitor.intake.stored
        )
        plain = {
            "backlog_samples": (
                "Stored, but not yet forecast from.",
                monitor.journal.newest - state.sample,
            ),
            "data_age_seconds": ("Since a new sample came.", state.age),
            "ring": ("The ring being driven.", state.ring),
            "screens": ("Open event streams.", self.feed.screens),
            "health_concerns": ("Faults of sensors, links and disk, and drift.", len(state.health)),
        }
        for name, (about, value) in plain.items():
            yield GaugeMetricFamily(
                f"shieldcast_{name}", about, math.nan if value is None else value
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
        for name, about in by_channel.items():
            gauge = GaugeMetricFamily(f"shieldcast_{name}", about, labels=["channel"])
            for each in state.outlook.channels if state.outlook else []:
                gauge.add_metric([each.channel], getattr(each, name))
            yield gauge
