"""Keeps the judge abreast of a served drive. It needs no model, and no room on the disk."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from shieldcast.drive.journal import Stored, as_log
from shieldcast.drive.store import Drive
from shieldcast.live.intake import Delivery
from shieldcast.readers.cadence import OPENING_ROWS
from shieldcast.sensing.counter import LEAP
from shieldcast.sensing.layout import RING, TIME
from shieldcast.sensing.present import Present
from shieldcast.steering.situation import jack_groups
from shieldcast.streaming import Array

JUDGED_SINGLY = 64
"""In a longer backlog, the present is looked at once in `JUDGED_TOGETHER` samples."""
JUDGED_TOGETHER = 32
MOST_UNSTORED = 2000


class Sentry:
    """Samples that simply follow on go straight to the judge.

    Any other may change where earlier rows belong, so the drive is then judged afresh, as a command
    would judge it.
    """

    def __init__(self, drive: Drive, until: int) -> None:
        self.unstored: list[Stored] = []
        """The samples since the last that could be stored."""
        self.revised = False
        """Whether rows that a model may have taken have changed, until a caller clears it."""
        self.adopt(drive, until)

    def adopt(self, drive: Drive, until: int) -> None:
        """Judge a drive afresh, which was opened up to the sample `until`."""
        judged, self.until = drive.judged, until
        self.drive = replace(drive)  # Without what it has read.
        if self.unstored:
            recorded = pl.concat(
                [judged.recorded, _frame(self.unstored, drive.zone)], how="diagonal_relaxed"
            )
            judged = (
                judged.with_rows(recorded)
                if judged.recorded.height
                else drive.logbook.judged(recorded)
            )
        self.judge, self.jacks = copy.deepcopy(judged.judge), jack_groups(judged.log)
        self.present: Present = judged.present

    @property
    def readings(self) -> dict[str, float]:
        """The newest sample's, as they came."""
        return dict(zip(self.judge.layout.columns[2:], self.judge.newest[2:].tolist(), strict=True))

    def hear(self, deliveries: Sequence[Delivery]) -> Iterator[None]:
        """Judge some deliveries, and pause at each moment that alarms should be checked at."""
        stored = [each.last for each in deliveries if each.last is not None]
        for delivery in deliveries:
            samples, last = delivery.samples, delivery.last
            if last is None:
                self.unstored = [*self.unstored, *samples][-MOST_UNSTORED:]
            elif last <= self.until:
                continue
            else:
                samples, self.unstored = samples[max(self.until - last, -len(samples)) :], []
            if (young := OPENING_ROWS - self.judge.seen) > 0 and last and len(samples) > young:
                samples = samples[young:]
                self._afresh(last - len(samples))
                yield
            if delivery.retimed or not self._follow_on(samples, stored=last is not None):
                self._afresh(max(stored, default=self.until) if last else self.until)
                yield
                continue
            yield from self._push(self.judge.in_order(self._rows(samples)))
            self.until = last or self.until
            if last and self.judge.counter.revised:
                self._afresh(last)
                yield

    def _push(self, rows: Array) -> Iterator[None]:
        size = 1 if len(rows) <= JUDGED_SINGLY or self.judge.by_ring else JUDGED_TOGETHER
        for start in range(0, len(rows), size):
            self.judge.push(rows[start : start + size])
            self.present = self.judge.present
            yield

    def _follow_on(self, samples: Sequence[Stored], *, stored: bool) -> bool:
        judge = self.judge
        names = {name for sample in samples for name in sample.readings}
        known = {*judge.layout.columns} - ({"ring"} if self.present.ring is None else set())
        if judge.seen < OPENING_ROWS or not names <= known:
            return False
        if not judge.by_ring:
            return True
        rows = self._rows(samples)
        rings = [row[RING] for row in rows if not judge.has_seen(row)]
        steps = np.diff(rings, prepend=judge.counter.count.front)
        on_count = judge.newest[RING] == judge.counter.count.front
        return bool(((steps > 0) & (steps <= LEAP)).all() and (on_count or not (stored and rings)))

    def _rows(self, samples: Sequence[Stored]) -> Array:
        columns = self.judge.layout.columns
        rows = np.array([[*map(each.readings.get, columns)] for each in samples], dtype=float)
        rows = rows.reshape(len(samples), len(columns))
        rows[:, TIME] = [each.time / 1e6 for each in samples]
        return rows

    def _afresh(self, until: int) -> None:
        self.adopt(replace(self.drive, until=until), until)
        self.revised = True


def _frame(samples: Sequence[Stored], zone: str | None) -> pl.DataFrame:
    rows = [
        {"id": 0, "time": each.time, "zoned": int(each.zoned), "stated": 0, **each.readings}
        for each in samples
    ]
    return as_log(pl.DataFrame(rows, infer_schema_length=None), zone).unique(maintain_order=True)
