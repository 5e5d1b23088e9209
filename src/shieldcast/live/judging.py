"""Sensor checks on live samples as they arrive. They need no model, and no room on the disk."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.channels import numbered
from shieldcast.drive.journal import Stored, as_log
from shieldcast.drive.store import Drive
from shieldcast.live.intake import Delivery
from shieldcast.readers.table import OPENING_ROWS
from shieldcast.sensing.drives import judge_rows, judged
from shieldcast.sensing.layout import RING, TIME
from shieldcast.sensing.present import Present
from shieldcast.steering.situation import jack_groups
from shieldcast.tunnel.counter import LEAP
from shieldcast.tunnel.log import is_advancing
from shieldcast.tunnel.rings import RETRACTION

JUDGED_SINGLY = 64
"""In a longer backlog, the present is looked at once in `JUDGED_TOGETHER` samples."""
JUDGED_TOGETHER = 32
MOST_UNSTORED = 2000


class LiveJudge:
    """Keeps what is believed about a served drive up to date.

    Samples that simply follow on are judged incrementally. Any other may change where earlier rows
    belong, so the whole drive is then judged afresh, as a command would judge it.
    """

    def __init__(self, drive: Drive, until: int) -> None:
        self.unstored: list[Stored] = []
        """These samples have come since the last that could be stored."""
        self.revised = False
        """This is set when rows that a model may have taken change, and the caller clears it."""
        self.adopt(drive, until)

    def adopt(self, drive: Drive, until: int) -> None:
        """Judge a drive afresh, which was opened up to the sample `until`."""
        record, self.until = judged(drive).judged, until
        self.drive = replace(drive)  # Without what it has read.
        if self.unstored:
            recorded = pl.concat(
                [record.recorded, _frame(self.unstored, drive.zone)], how="diagonal_relaxed"
            )
            record = (
                record.with_rows(recorded)
                if record.recorded.height
                else judge_rows(drive, recorded)
            )
        self.judge, self.jacks = copy.deepcopy(record.judge), jack_groups(record.log)
        self.present: Present = record.present
        self.keyed = drive.ordered_by is not None
        """A log that has neither times nor rings takes neither from a sample."""
        strokes = (
            self.present[name].value for name in numbered("jack_stroke", self.present.channels)
        )
        self.extended = min((each for each in strokes if each > 0), default=0.0)
        """The jacks have come out this far in this ring, in mm."""

    @property
    def by_ring(self) -> bool:
        """This is true once the log is known to have a row for each ring."""
        return self.judge.by_ring and self.judge.seen >= OPENING_ROWS

    @property
    def readings(self) -> dict[str, float]:
        """These are the newest sample's readings, as they came."""
        return dict(zip(self.judge.layout.columns[2:], self.judge.newest[2:].tolist(), strict=True))

    def take(self, deliveries: Sequence[Delivery]) -> Iterator[None]:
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
            if last and 0 < (opening := OPENING_ROWS - self.judge.seen) < len(samples):
                samples = samples[opening:]
                self._judge_afresh(last - len(samples))
                yield
            if delivery.retimed or not self._follow_on(samples, stored=last is not None):
                self._judge_afresh(max(stored, default=self.until) if last else self.until)
                yield
                continue
            rows = self.judge.in_order(self._rows(samples))
            yield from self._push(rows) if len(rows) else [None]
            self.until = last or self.until
            if last and self.judge.counter.revised:
                self._judge_afresh(last)
                yield

    def _push(self, rows: Array) -> Iterator[None]:
        size = 1 if len(rows) <= JUDGED_SINGLY or self.judge.by_ring else JUDGED_TOGETHER
        for start in range(0, len(rows), size):
            self.judge.push(rows[start : start + size])
            self.present = self.judge.present
            yield

    def _follow_on(self, samples: Sequence[Stored], *, stored: bool) -> bool:
        """Tell whether samples can be judged without looking again at earlier rows."""
        judge = self.judge
        names = {name for sample in samples for name in sample.readings}
        known = {*judge.layout.columns} - ({"ring"} if self.present.ring is None else set())
        names -= set() if self.keyed else {"ring"}
        if judge.seen < OPENING_ROWS or not names <= known:
            return False
        if not judge.by_ring:
            return "ring" in names or not self._begins_ring(self._rows(samples))
        rows = self._rows(samples)
        rings = [row[RING] for row in rows if not judge.has_seen(row)]
        steps = np.diff(rings, prepend=judge.counter.count.front)
        on_count = judge.newest[RING] == judge.counter.count.front
        return bool(((steps > 0) & (steps <= LEAP)).all() and (on_count or not (stored and rings)))

    def _begins_ring(self, rows: Array) -> bool:
        """Tell whether the jacks have fallen back, which counts a ring where none is stated."""
        layout = self.judge.layout
        strokes = rows[:, layout.family("jack_stroke")]
        moving = is_advancing(rows[:, layout.find(["advance_speed"])]).all(axis=1)
        is_read = (np.abs(strokes) > 0).any(axis=1)
        strokes = np.where(strokes == 0, np.nan, strokes)[moving & is_read]
        begins = False
        for stroke in np.nanmedian(strokes, axis=1).tolist() if len(strokes) else ():
            falls = stroke < self.extended - RETRACTION
            begins, self.extended = begins or falls, stroke if falls else max(self.extended, stroke)
        return begins

    def _rows(self, samples: Sequence[Stored]) -> Array:
        columns = self.judge.layout.columns
        rows = np.array([[*map(each.readings.get, columns)] for each in samples], dtype=float)
        rows = rows.reshape(len(samples), len(columns))
        rows[:, RING] *= 1.0 if self.keyed else np.nan
        rows[:, TIME] = [each.time / 1e6 for each in samples]
        return rows

    def _judge_afresh(self, until: int) -> None:
        self.adopt(replace(self.drive, until=until), until)
        self.revised = True


def _frame(samples: Sequence[Stored], zone: str | None) -> pl.DataFrame:
    rows = [
        {"id": 0, "time": each.time, "zoned": int(each.zoned), "stated": 0, **each.readings}
        for each in samples
    ]
    return as_log(pl.DataFrame(rows, infer_schema_length=None), zone).unique(maintain_order=True)
