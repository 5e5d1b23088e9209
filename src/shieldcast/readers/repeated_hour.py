"""Tells apart the two passes of the hour that repeats when a clock goes back, over many files.

A step back within a file settles its rows. So does a file that runs into the hour, or out of it.
The other runs of rows are placed where the log as a whole is most consistent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.arrays import Array

Rows = NDArray[np.intp]

HOUR = 3_600_000_000
"""All times here are in microseconds."""
MOST_STEPS_BACK = 3
"""In a file that is in no order, a step back means nothing."""

# These costs are in rough units of log-likelihood. Each outweighs those after it.
SPLIT_COPIES, CLASH, COUNTING_BACK, GAP, OUT_OF_ORDER, SECOND = 100.0, 50.0, 20.0, 8.0, 0.5, 0.01
SURE_ROWS = 50
"""Fewer rows may agree by chance, and count for less."""
BEAM = 256
SMOOTH = 0.4
"""A channel can show which rows follow which, if its steps are this small beside its spread."""
COUNTERS = {"ring": 0.5, "chainage": 0.05}
"""Each runs one way, to within this much."""


class Span(NamedTuple):
    """The times on the clock that come twice."""

    start: int
    end: int


@dataclass(frozen=True)
class TimedFile:
    """One file's rows around the hour, in its own order."""

    times: NDArray[np.int64]
    """These are as the clock showed them."""
    channels: pl.DataFrame
    ranks: tuple[Any, Any]
    """These are its places in the order of names, and in that of import."""
    whole: bool = True
    """This is False for a file from a stack, whose bounds are not sure."""


@dataclass(frozen=True)
class ClockRun:
    """Rows of one file that lie in one pass, or before or after the hour, in order of time."""

    file: int
    rows: Rows
    times: NDArray[np.int64]
    values: Array
    """The shape is (rows, channels), with NaN where there is no value."""
    inside: bool
    second: bool | None
    """This tells whether it comes after the change, if its own file shows that."""


def in_second_pass(files: Sequence[TimedFile], span: Span) -> list[dict[int, bool]]:
    """Return, for each file, whether each of its rows within the span came after the change."""
    hour = _RepeatedHour(files, span)
    found: list[dict[int, bool]] = [{} for _ in files]
    for run, second in zip(hour.runs, hour.passes(), strict=True):
        if run.inside:
            found[run.file].update(dict.fromkeys(run.rows.tolist(), second))
    return found


def written_twice(files: Sequence[TimedFile], span: Span) -> tuple[int, int] | None:
    """Return two files that meet only in this span and disagree there, as after a change."""
    hour = _RepeatedHour(files, span)
    outside = [
        {run.second for run in hour.runs if run.file == at and not run.inside}
        for at in range(len(files))
    ]
    clashes = [
        (one, other)
        for one, other in combinations([run for run in hour.runs if run.inside], 2)
        if one.file != other.file
        and not (outside[one.file] & outside[other.file])
        and hour.agreement(one, other) < 0
    ]
    if not clashes or hour.longest_step >= HOUR:
        return None
    first = min(max(one.times[0], other.times[0]) for one, other in clashes)
    last = max(min(one.times[-1], other.times[-1]) for one, other in clashes)
    reached = max(run.times[-1] for run in hour.runs if run.inside)
    # A few corrected rows are no change of clock, unless they begin just where one would.
    wraps = max(first - span.start, span.end - reached) <= hour.longest_step
    return (clashes[0][0].file, clashes[0][1].file) if wraps or last - first > HOUR / 2 else None


class _RepeatedHour:
    """The runs of rows around one change of clock, and the cost of each way of placing them."""

    def __init__(self, files: Sequence[TimedFile], span: Span) -> None:
        self.files, self.span = files, span
        self.names = list(dict.fromkeys(name for file in files for name in file.channels.columns))
        steps = np.concatenate([np.abs(np.diff(file.times)) for file in files])
        if not steps.any():
            steps = np.diff(np.unique(np.concatenate([file.times for file in files])))
        usual_step = np.quantile(steps[steps > 0], 0.75) if steps.any() else HOUR
        self.longest_step = 1.5 * float(usual_step)
        """No step between rows up to this long is a gap."""
        self.runs = [run for at in range(len(files)) for run in self._split(at)]
        self.runs.sort(key=lambda run: (run.second is None, run.times[0]))
        values = np.vstack([np.empty((0, len(self.names))), *(run.values for run in self.runs)])
        moves = [np.diff(run.values, axis=0) for run in self.runs]
        self.mean_change = _mean(np.abs(np.vstack([values[:0], *moves])))
        self.spread = _mean(np.abs(values - _mean(values)))

    def _split(self, at: int) -> Iterator[ClockRun]:
        file, (start, end) = self.files[at], self.span
        rows, steps = np.arange(len(file.times)), np.diff(file.times)
        set_back = max(end - start - self.longest_step, HOUR / 2)
        lone_step_back = len(steps) == 1 and -steps[0] > set_back
        if np.sign(steps).sum() < 0 and not lone_step_back:
            rows = rows[::-1]
        times = file.times[rows]
        if (np.diff(times) < -HOUR / 12).sum() > MOST_STEPS_BACK:
            return
        absent = pl.repeat(np.nan, len(rows), eager=True)
        columns = (file.channels.get_column(name, default=absent) for name in self.names)
        values = np.array([each.cast(pl.Float64).to_numpy() for each in columns])
        values = values.reshape(len(self.names), len(rows)).T
        before, after = rows[times < start], rows[times >= end]
        inside = rows[(times >= start) & (times < end)]
        parts: list[tuple[Rows, bool, bool | None]] = [(before, False, False), (after, False, True)]
        steps = np.diff(file.times[inside])
        # A clock may be put right by some seconds. Under an hourly one, a change is no step at all.
        least = -1 if self.longest_step > HOUR / 12 else -HOUR / 12
        if self.longest_step > end - start:
            least = 0
        if len(steps) and steps.min() <= least and (steps.min() < 0 or len(inside) == 2):
            back = int(steps.argmin()) + 1
            parts += [(inside[:back], True, False), (inside[back:], True, True)]
        else:
            one_sided = file.whole and bool(len(before)) != bool(len(after))
            parts.append((inside, True, bool(len(after)) if one_sided else None))
        for part, within, second in parts:
            if len(part := part[np.argsort(file.times[part], kind="stable")]):
                yield ClockRun(at, part, file.times[part], values[part], within, second)

    def agreement(self, one: ClockRun, other: ClockRun) -> float:
        """Return up to 1 for copies of the same rows, -1 for other rows at their times, else 0."""
        first, last = max(one.times[0], other.times[0]), min(one.times[-1], other.times[-1])
        if first > last:
            return 0.0
        held = [np.isfinite(run.values).any(axis=0) for run in (one, other)]
        times, mine, theirs = np.intersect1d(one.times, other.times, return_indices=True)
        if not len(times):
            return -1.0 if (held[0] == held[1]).all() else 0.0
        if any((np.diff(run.times) == 0).any() for run in (one, other)):
            # Under a coarse clock, a file may begin part-way through its first minute.
            mine, theirs = mine[times > first], theirs[times > first]
        apart = np.abs(one.values[mine] - other.values[theirs])
        same, known = apart <= 0.1 * self.mean_change + 1e-9, np.isfinite(apart)
        # Channels that stand still agree in either pass, so they show nothing.
        informative = known & (self._moved(one)[mine] | self._moved(other)[theirs])
        if informative.any() and same[informative].mean() > 0.5:
            return min(informative.any(axis=1).sum() / SURE_ROWS, 1.0)
        return -1.0 if (known & ~same).any() else 0.0

    def _moved(self, run: ClockRun) -> NDArray[np.bool_]:
        moved = np.diff(run.values, axis=0) != 0
        return np.vstack((moved.any(axis=0) if len(moved) else self.spread > 0, moved))

    def passes(self) -> list[bool]:
        """Return the cheapest placing of the runs, by beam search."""
        if all(run.second is not None for run in self.runs):
            return [bool(run.second) for run in self.runs]
        pairs = self._costs()
        pairs = pairs + pairs.transpose(2, 3, 0, 1)
        placed, costs = np.zeros((1, 0), dtype=int), np.zeros(1)
        for at, run in enumerate(self.runs):
            choices = (0, 1) if run.second is None else (int(run.second),)
            costs = np.concatenate(
                [costs + SECOND * c + pairs[at, c][np.arange(at), placed].sum(1) for c in choices]
            )
            placed = np.vstack([np.insert(placed, at, c, axis=1) for c in choices])
            best = np.argsort(costs, kind="stable")[:BEAM]
            placed, costs = placed[best], costs[best]
        return [bool(second) for second in placed[0]]

    def _costs(self) -> Array:
        """Return (runs, passes, runs, passes): what it costs to place two runs so."""
        runs, shift = self.runs, np.array([0, self.span.end - self.span.start])
        starts, ends = (
            np.array([run.times[at] for run in runs])[:, None] + shift for at in (0, -1)
        )
        gap = starts - ends[:, :, None, None]
        costs = np.zeros(gap.shape)
        opening, closing = (
            np.array([_first(run.values[::way]) for run in runs]) for way in (1, -1)
        )

        smooth = (self.mean_change <= SMOOTH * self.spread) & (self.mean_change > 0)
        for one, mine, other, theirs in np.argwhere((gap >= 0) & (gap <= self.longest_step)):
            if one != other and np.isfinite(jump := opening[other] - closing[one]).any():
                misfit = _mean(np.log1p((jump[smooth] / self.mean_change[smooth]) ** 2))
                costs[one, mine, other, theirs] -= max(GAP - float(misfit), 1.0)

        for at in (at for at, name in enumerate(self.names) if name in COUNTERS):
            falls = self.names[at] != "ring" and np.nansum(closing[:, at] - opening[:, at]) < 0
            onwards = (opening[:, at] - closing[:, at, None]) * (-1 if falls else 1)
            back = onwards < -COUNTERS[self.names[at]]
            costs += COUNTING_BACK * ((gap > 0) & back[:, None, :, None])

        for one, other in combinations([at for at, run in enumerate(runs) if run.inside], 2):
            agreement, apart = self.agreement(runs[one], runs[other]), 1 - np.eye(2)
            costs[one, :, other] += SPLIT_COPIES * max(agreement, 0) * apart
            if agreement < 0:
                costs[one, :, other] += CLASH * (1 - apart)
                ranks = (self.files[runs[at].file].ranks for at in (one, other))
                # Names are the surer guide, so they break a tie.
                for weight, mine, theirs in zip((1.2, 1.0), *ranks, strict=True):
                    costs[one, 0, other, 1] += weight * OUT_OF_ORDER * (mine > theirs)
                    costs[one, 1, other, 0] += weight * OUT_OF_ORDER * (mine < theirs)
        return costs


def _mean(values: Array) -> Array:
    """Return the mean along the first axis, and zero where nothing is known."""
    mean: Array = np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
    return mean


def _first(values: Array) -> Array:
    first: Array = values[np.isfinite(values).argmax(axis=0), np.arange(values.shape[1])]
    return first
