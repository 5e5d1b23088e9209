"""Finds the rows that must not be joined to a log, since they would overwrite or displace its own.

It works on the tables as they came, in order, which is the only time that this can be seen.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from shieldcast.arrays import Indices, Mask
from shieldcast.channels import ATTITUDE, DEVIATIONS, Fault, channel, family
from shieldcast.readers.times import runs_backwards
from shieldcast.tunnel.counter import LEAP, SAME_POSITION, SLACK, TEMPORARY_RINGS, RingSequence
from shieldcast.tunnel.log import Named

STRAY, AFTER = "shieldcast: stray", "shieldcast: after ring"
"""These columns hold a stray row's fault and, in a log by ring, the ring that it came after."""

FEWEST_COMPARED, FEWEST_LEVELS = 10, 3
"""It takes this many rows to compare two tables' movements, and their levels."""
NOISE = {"mm": 2.0, "deg": 0.02, "bar": 3.0}
"""Two readings of a standing machine may differ by this much, or by 5% in other units."""
VERSIONS = 4
"""A ring is compared with its values in this many of the latest tables that have it."""
RECENT_RINGS = 3
"""A ring this near the last may be sent again with any values, as a correction."""

Accepted = Callable[[int], bool]
"""It tells whether the user has accepted another tunnel's rows that came after a ring."""


def sift_rings(
    tables: Sequence[Named], accepted: Accepted, *, live: bool
) -> tuple[list[Named], list[pl.DataFrame]]:
    """Return the tables of a log by ring without their stray rows, and those rows.

    With `live`, the last table is the live samples, which carry on from all the others.
    """
    placed = {}
    for at, (_, table) in enumerate(tables):
        if "ring" in table and table["ring"].count():
            rows, carries_on = table.drop_nulls("ring"), live and at == len(tables) - 1
            placed[at] = rows.reverse() if runs_backwards(rows["ring"]) and not carries_on else rows
    rings = [rows["ring"].to_numpy() for rows in placed.values()]
    slips = np.split(_slips(np.concatenate(rings)), np.cumsum([*map(len, rings)])[:-1])
    slipped = dict(zip(placed, slips, strict=True))

    held, kept, strays = _Held(), [], []
    for at, (name, table) in enumerate(tables):
        if at in placed:
            rows, carries_on = placed[at], live and at == len(tables) - 1
            fault, after = held.take(rows, slipped[at], accepted, carries_on=carries_on)
            if fault.any():
                marks = pl.Series(STRAY, fault, pl.Int8), pl.Series(AFTER, after)
                strays.append(rows.with_columns(marks).filter(pl.col(STRAY) > 0))
                table = rows.filter(fault == Fault.NONE)
        kept.append((name, table))
    return kept, strays


def _slips(rings: Indices) -> Mask:
    """Mark the rings that leap ahead in place of as many that never come, whatever their files."""
    slipped, every = np.zeros(len(rings), dtype=bool), set(rings.tolist())
    for start in (np.flatnonzero(np.diff(rings) > 1) + 1).tolist():
        before, later = int(rings[start - 1]), rings[start : start + LEAP + 1]
        count = int(np.argmax(later < later[0]))
        hole = range(before + 1, before + count + 1)
        if count and later[count] == hole.stop and every.isdisjoint(hole):
            slipped[start : start + count] = True
    return slipped


class _Held:
    """The rows that have a place so far."""

    def __init__(self) -> None:
        self.tables: list[pl.DataFrame] = []
        self.rings: dict[int, list[int]] = {}
        """This lists the tables that have each ring."""
        self.last_stray: tuple[int, Fault] | None = None
        """This holds the last row's ring and fault, if it was a stray."""

    def take(
        self, rows: pl.DataFrame, slipped: Mask, accepted: Accepted, *, carries_on: bool
    ) -> tuple[Indices, Indices]:
        """Return each row's fault, and the last ring that had a place when it came."""
        rings = rows["ring"].to_numpy()
        fault, after = np.zeros((2, len(rings)), dtype=np.int64)
        front = max(self.rings, default=int(rings[0]) - 1)
        off = slipped | self._off_count(rings, front, carries_on) | self._stuck(rows, carries_on)
        runs = list(_runs(rings, off, front))
        # The rows on the count take their places first, so a slip cannot take one of theirs.
        for run in sorted(runs, key=lambda run: bool(off[run.start])):
            if slipped[run.start]:
                fault[run] = Fault.COUNTER
            elif off[run.start]:
                belongs = self._belongs(rows[run], front, carries_on)
                fault[run] = Fault.NONE if belongs else Fault.COUNTER
            elif not carries_on:
                fault[run] = self._overlap_fault(rows[run], front)
            if fault[run.start] == Fault.TUNNEL and accepted(front):
                fault[run] = Fault.NONE
            if not fault[run.start]:
                self.tables.append(rows[run])
                for ring in rings[run].tolist():
                    self.rings.setdefault(ring, []).append(len(self.tables) - 1)
        after[:] = np.maximum.accumulate(np.where(fault, front, np.maximum(rings, front)))
        self.last_stray = (int(rings[-1]), Fault(fault[-1])) if fault[-1] else None
        return fault, after

    def _off_count(self, rings: Indices, front: int, carries_on: bool) -> Mask:
        steps, start = np.diff(rings), front if carries_on else min(front, int(rings[0]) - 1)
        regular = (steps >= 0) & (steps <= LEAP)
        shuffled = len(steps) >= FEWEST_COMPARED and np.mean(steps < 0) > 0.4 and not carries_on
        if (regular.all() and 0 <= rings[0] - start <= LEAP) or shuffled:
            return np.zeros(len(rings), dtype=bool)
        count = RingSequence(0, start, len(self.rings))
        visits = [count.push(float(ring)) for ring in rings]
        # A file may begin on a counter that was reset, and then rejoin the drive's own count.
        rejoins = (rings > front) & (rings <= front + np.arange(len(rings)) + 1 + SLACK)
        rejoins &= np.append(front, rings[:-1]) < front - SLACK
        off: Mask = np.array([bool(visit.fault) for visit in visits]) & ~rejoins
        return off

    def _stuck(self, rows: pl.DataFrame, carries_on: bool) -> Mask:
        """Mark the rings that came under the number of one before them.

        A ring may be sent again once with any values, and more often with a few changed. Where the
        next ring has several rows too, they are samples of it.
        """
        both = pl.concat([self._latest(rows.head(1)), rows], how="diagonal") if carries_on else rows
        names = _compared_channels(both)
        if len(names) < 3 or np.diff(both["ring"]).all():
            return np.zeros(rows.height, dtype=bool)
        differs = pl.mean_horizontal(pl.col(names) != pl.col(names).shift()) > 0.5
        stay = pl.col("ring").rle_id()
        anew = ((pl.col("ring").diff() == 0) & differs).fill_null(False)
        both = both.with_columns(stay=stay, anew=anew).with_columns(
            versions=pl.col("anew").sum().over("stay")
        )
        both = both.with_columns(
            before=pl.col("versions").shift(), after=pl.col("versions").shift(-1)
        )
        beside = pl.max_horizontal(0, pl.col("before").first(), pl.col("after").last()).over("stay")
        stuck = (
            (pl.col("anew").cum_sum().over("stay") > 0) & (pl.col("versions") >= 2) & (beside == 0)
        )
        return both.select(stuck).to_series().tail(rows.height).to_numpy()

    def _belongs(self, run: pl.DataFrame, front: int, carries_on: bool) -> bool:
        """Tell whether rows that are off the count are late, or are sent again."""
        rings = set(run["ring"])
        first, last = min(rings), max(rings)
        low, high = min(self.rings, default=0), max(self.rings, default=0)
        if not rings & self.rings.keys():
            precedes = last + 1 == low or (last < low and len(rings) > LEAP)
            restarts = carries_on and first <= 1
            return low < first < high or first - 1 == high or (precedes and not restarts)
        if len(rings) < run.height:
            return False
        recent = high - first < RECENT_RINGS and first <= front + carries_on * (high - front)
        return recent or _repeats(run, self._latest(run))

    def _overlap_fault(self, run: pl.DataFrame, front: int) -> Fault:
        """Judge a file's rows for rings that the drive has reached already."""
        first = run["ring"][0]
        if first > front or len(self.rings) <= TEMPORARY_RINGS:
            return Fault.NONE
        held = self._latest(run)
        if held.height and _repeats(run, held):
            return Fault.NONE
        if self.last_stray and 0 < first - self.last_stray[0] <= SLACK:
            return self.last_stray[1]
        last = self._latest(pl.DataFrame({"ring": [front]}))
        if first <= 1 < front - LEAP and _goes_on(run, last, collides=bool(held.height)):
            return Fault.COUNTER
        if held.height < FEWEST_COMPARED and first <= 1 < front - LEAP:
            return Fault.COUNTER if held.height and len(_compared_channels(run)) > 1 else Fault.NONE
        return Fault.TUNNEL if unlike(run.join(held, on="ring")) else Fault.NONE

    def _latest(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return what is held for the rings of some rows."""
        places = sorted(
            {at for ring in rows["ring"] for at in self.rings.get(ring, ())[-VERSIONS:]}
        )
        wanted = pl.col("ring").is_in(rows["ring"].implode())
        tables = (self.tables[at] for at in places)
        found = pl.concat([rows.clear(), *tables], how="diagonal").filter(wanted)
        return found.group_by("ring", maintain_order=True).agg(pl.all().drop_nulls().last())


def _runs(rings: Indices, off: Mask, front: int) -> Iterator[slice]:
    """Cut rows wherever they leave the count, rejoin it, or start another."""
    steps = np.diff(rings)
    cuts = (off[1:] != off[:-1]) | (off[1:] & ((steps < 0) | (steps > SLACK)))
    cuts |= (steps > SLACK) & (rings[:-1] <= front) & (rings[1:] > front)
    ends = [0, *(np.flatnonzero(cuts) + 1).tolist(), len(rings)]
    return map(slice, ends, ends[1:])


def _compared_channels(rows: pl.DataFrame) -> list[str]:
    """Return the channels that tell one ring, or one machine, from another."""
    kinds = (*ATTITUDE, "jack_pressure_N", "thrust", "torque")
    return [name for name in rows.columns if family(name) in kinds]


def _repeats(rows: pl.DataFrame, held: pl.DataFrame) -> bool:
    """Tell whether rows are those that are held, with some of their values corrected."""
    pairs, names = rows.join(held, on="ring"), _compared_channels(rows)
    new, old = pairs.select(names), pairs.select(f"{name}_right" for name in names)
    apart = np.abs(new.to_numpy() - old.to_numpy())
    if (apart < 0.051).sum() >= (apart >= 0.051).sum():
        return True
    return pairs.height >= FEWEST_COMPARED and not unlike(pairs)


def _goes_on(rows: pl.DataFrame, last: pl.DataFrame, *, collides: bool) -> bool:
    """Tell whether rows take up where the log's last ring left off, whatever their numbers."""
    ends = pl.concat([last, rows.head(1)], how="diagonal")
    if "time" in ends and ends["time"].count() == 2:
        return bool(ends["time"][1] > ends["time"][0])
    read_twice = (each for each in ends if each.name in DEVIATIONS and each.count() == 2)
    moves = [abs(after - before) for before, after in read_twice]
    # Many rows that lie before all the others are more likely the drive's own start.
    return (collides or rows.height <= LEAP) and len(moves) >= 4 and max(moves) < SAME_POSITION


def unlike(pairs: pl.DataFrame) -> bool:
    """Tell whether two tables, side by side, cannot be of one machine at the same moments.

    A corrected channel has another offset, sign or unit, but it still moves with the original.
    """
    alike = []
    for name in _compared_channels(pairs):
        if f"{name}_right" not in pairs:
            continue
        new, old = pairs.select(name, f"{name}_right").drop_nulls().to_numpy().T
        if len(new) >= FEWEST_LEVELS and np.diff(new).std() and np.diff(old).std():
            noise = NOISE.get(channel(name).unit) or 0.05 * old.mean()
            close = np.median(np.abs(new - old)) <= max(0.3 * old.std(), noise)
            moves_with = abs(np.corrcoef(np.diff(new), np.diff(old))[0, 1]) > 0.8
            alike.append(close or (moves_with and len(new) >= FEWEST_COMPARED))
    # A few rows cannot show how they move, so more channels must differ than a correction touches.
    enough = len(alike) >= (2 if pairs.height >= FEWEST_COMPARED else len(DEVIATIONS) + 1)
    return bool(enough and np.mean(alike) <= 0.25)


def of_another_tunnel(table: pl.DataFrame, held: pl.DataFrame) -> bool:
    """Tell whether a table by time disagrees with the rows held for the same times."""
    table, held = (each.drop_nulls("time").sort("time") for each in (table, held))
    wait = held.select(pl.col("time").diff().median()).item()
    if not wait:
        return False
    pairs = table.join_asof(held, on="time", strategy="nearest", tolerance=wait)
    return unlike(pairs)
