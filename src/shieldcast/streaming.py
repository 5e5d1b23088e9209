"""Building blocks for causal computation over rows that arrive in batches of any size.

Each block's `push` takes an array whose first axis is time. What it returns for a row depends
on that row and those before it alone, and not on where the batches were cut. Anything built from
them is therefore the same code for a backtest, which pushes thousands of rows, and for a live
drive, which pushes one.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shieldcast.arrays import Array, Mask


class Stream:
    """Something that remembers the rows it has seen, in arrays and in other streams."""

    def state(self) -> dict[str, NDArray[Any]]:
        """Return all that is remembered, as arrays by name."""
        return {path: getattr(owner, name) for path, owner, name in self._arrays("")}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Carry on from the `state` of a stream that was built with the same arguments."""
        for path, owner, name in list(self._arrays("")):
            setattr(owner, name, np.array(state[path]).reshape(getattr(owner, name).shape))

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Forget, on leaving, whatever is pushed within."""
        before = [(owner, name, getattr(owner, name).copy()) for _, owner, name in self._arrays("")]
        try:
            yield
        finally:
            for owner, name, array in before:
                setattr(owner, name, array)

    def _arrays(self, prefix: str) -> Iterator[tuple[str, "Stream", str]]:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                yield prefix + name, self, name
            elif isinstance(value, Stream):
                yield from value._arrays(f"{prefix}{name}.")
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    yield from item._arrays(f"{prefix}{name}.{index}.")


class History(Stream):
    """Keeps the last `depth` rows, so that a batch can look back past its own start."""

    def __init__(self, depth: int, shape: tuple[int, ...] = (), fill: float = np.nan) -> None:
        self.rows = np.full((depth, *shape), fill)

    def push(self, rows: NDArray[Any]) -> Array:
        """Return the `depth` earlier rows, followed by `rows`."""
        joined = np.concatenate((self.rows, rows))
        self.rows = joined[len(rows) :]
        return joined

    def previous(self, rows: NDArray[Any]) -> Array:
        """Return, for each row, the one `depth` rows before it."""
        return self.push(rows)[: len(rows)]

    def windows(self, rows: NDArray[Any]) -> Array:
        """Return (rows, depth, ...): the rows before each row, latest first."""
        depth = len(self.rows)
        places = np.arange(len(rows))[:, None] + np.arange(depth - 1, -1, -1)
        return self.push(rows).take(places, axis=0)


class Hold(Stream):
    """Fills each NaN with the last number in its column."""

    def __init__(self, width: int, start: float = np.nan) -> None:
        self.last = np.full(width, start)

    def push(self, rows: Array) -> Array:
        missing = np.isnan(rows)
        if missing.any():
            source = np.where(missing, 0, np.arange(1, len(rows) + 1)[:, None])
            np.maximum.accumulate(source, axis=0, out=source)
            rows = np.concatenate((self.last[None], rows))[source, np.arange(len(self.last))]
        self.last = rows[-1]
        return rows


class Streak(Stream):
    """Counts the rows for which each column has been true without a break."""

    def __init__(self, width: int) -> None:
        self.count = np.zeros(width)

    def push(self, rows: Mask) -> Array:
        position = np.arange(1.0, len(rows) + 1)[:, None]
        last_false = np.maximum.accumulate(np.where(rows, -self.count, position), axis=0)
        counts: Array = position - last_false
        self.count = counts[-1]
        return counts


class Latch(Stream):
    """Is true in each column from a row that sets it until a row that resets it."""

    def __init__(self, width: int) -> None:
        self.held = Hold(width, start=0.0)

    def push(self, sets: Mask, resets: Mask) -> Mask:
        """Where a row does both, it sets."""
        if not (sets.any() or self.held.last.any()):
            return sets
        return self.held.push(np.where(sets, 1.0, np.where(resets, 0.0, np.nan))) > 0


class Tally(Stream):
    """Adds up each column's amounts since the last row that reset it, which itself counts as 0."""

    def __init__(self, width: int) -> None:
        self.total = np.zeros(width)

    def push(self, amounts: NDArray[Any], resets: Mask) -> Array:
        """No amount may be negative."""
        sums = self.total + np.add.accumulate(amounts, axis=0, dtype=float)
        totals: Array = sums - np.maximum.accumulate(sums * resets, axis=0)
        self.total = totals[-1]
        return totals


class Previous(Stream):
    """Gives, for each row, each column's last number before it."""

    def __init__(self, width: int) -> None:
        self.held = Hold(width)

    def push(self, rows: Array) -> Array:
        return np.concatenate((self.held.last[None], self.held.push(rows)[:-1]))


class RunningMean(Stream):
    """A plain mean of the first `span` numbers, then an exponential one. NaNs are passed over.

    `span` broadcasts against a row, so one stream can hold several spans of the same columns.
    The mean begins at `start`, which counts as `weight` numbers.
    """

    def __init__(
        self, span: ArrayLike, shape: tuple[int, ...], start: ArrayLike = 0.0, weight: float = 0.0
    ) -> None:
        self.span = np.array(span, dtype=float)
        self.mean = np.full(np.broadcast_shapes(self.span.shape, shape), start, dtype=float)
        self.count = np.full(shape, weight, dtype=float)

    def push(self, rows: NDArray[Any]) -> Array:
        known = ~np.isnan(rows)
        count = self.count + np.add.accumulate(known, axis=0, dtype=float)
        gain = known / np.minimum(np.maximum(count, 1.0), self.span)
        means: Array = gain * np.where(known, rows, 0.0)
        mean = self.mean
        for row, keep in zip(means, 1.0 - gain, strict=True):
            row += keep * mean
            mean = row
        self.mean, self.count = mean, count[-1]
        return means


class Due(Stream):
    """Lines forecasts up with the rows that they were made for.

    A row in holds the forecasts made there, with the step ahead on its last axis. A row out
    holds, for each step, the forecast made that many rows earlier: the one that now falls due.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.made = History(shape[-1], shape)

    def push(self, rows: Array) -> Array:
        joined = self.made.push(rows)
        horizon = rows.shape[-1]
        due = np.empty_like(rows)
        for step in range(horizon):
            first = horizon - 1 - step
            due[..., step] = joined[first : first + len(rows), ..., step]
        return due


class Schedule(Stream):
    """Cuts rows into periods, at whose ends costly work is done.

    Periods are fixed by the count of rows so far. They are short on a young drive, where each
    row matters most, and grow to `longest`.
    """

    GROWTH = 100

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.clock = np.array([0, 0, 1])  # Rows seen, and where this period starts and ends.

    @property
    def seen(self) -> int:
        """The rows so far, up to the end of the slice that was last yielded."""
        return int(self.clock[0])

    def split(self, count: int) -> Iterator[tuple[slice, int]]:
        """Yield slices of the next `count` rows, with the length of any period that each ends."""
        seen, start, end = self.clock.tolist()
        first = seen
        while seen < first + count:
            stop, period = min(end, first + count), 0
            if stop == end:
                period = end - start
                start, end = end, end + min(1 + end // self.GROWTH, self.longest)
            self.clock = np.array([stop, start, end])
            yield slice(seen - first, stop - first), period
            seen = stop
