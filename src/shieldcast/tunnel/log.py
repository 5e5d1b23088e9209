"""The log: joined from files that overlap or stand side by side, and condensed if it is long."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Indices, Mask
from shieldcast.channels import DEVIATIONS, IMPOSSIBLE, in_order
from shieldcast.errors import InputError
from shieldcast.readers.mapping import quoted
from shieldcast.readers.table import OPENING_ROWS
from shieldcast.readers.times import runs_backwards
from shieldcast.settings.schema import Cadence

SPARSE_SECONDS = 300

ADVANCING_SPEED = 1.0
"""The machine counts as advancing from this speed, in mm/min."""

KEYS = ("time", "ring")
Named = tuple[str, pl.DataFrame]

STANDS_FOR = "shieldcast: rows"
"""This column counts the rows of the whole log from a kept row up to the next."""

FALL, LEAST_FALL = 0.9, 0.05
"""A grout counter that drops below this share of its last reading, and by this many m³, has been
reset or has met a spike."""


def cadence_of(log: pl.DataFrame) -> Cadence:
    """Tell from a log's first rows what each of them stands for."""
    opening = log.head(OPENING_ROWS)
    if "ring" in log.columns and opening["ring"].drop_nulls().n_unique() > 0.8 * opening.height:
        return "ring"
    interval = row_interval(opening)
    return "reading" if interval is not None and interval > SPARSE_SECONDS else "sample"


def row_interval(log: pl.DataFrame) -> float | None:
    """Return the median seconds between rows, if the log has times."""
    if "time" not in log.columns:
        return None
    seconds: float | None = log.select(pl.col("time").dt.epoch("ms").diff().median() / 1e3).item()
    return seconds


@dataclass(frozen=True)
class JoinCounts:
    """The counts of rows that were left out or merged as files were joined."""

    key: str = ""
    by_ring: bool = False
    unordered: bool = False
    unplaced: dict[str, int] = field(default_factory=dict)
    """This counts the rows with no key, by file."""
    merged: int = 0
    disputed: int = 0
    first_disputed: str = ""

    def __add__(self, later: "JoinCounts") -> "JoinCounts":
        return replace(
            self,
            key=self.key or later.key,
            unplaced=dict(Counter(self.unplaced) + Counter(later.unplaced)),
            merged=self.merged + later.merged,
            disputed=self.disputed + later.disputed,
            first_disputed=self.first_disputed or later.first_disputed,
        )

    @property
    def notes(self) -> list[str]:
        key = self.key
        notes = [
            f"{name}: rows with no {key} are left out ({count:,})."
            for name, count in self.unplaced.items()
        ]
        if self.unordered:
            notes.append(
                "The files have no time or ring, so they follow one another in the order imported."
            )
        if self.merged:
            notes.append(
                f"Rows that share a {key} with another are merged with it ({self.merged:,})."
            )
        if self.disputed:
            remedy = ' To keep every row of a ring, set log.rows = "sample" in drive.toml.'
            notes.append(
                f"Merged rows disagree ({self.disputed:,}, from {key} {self.first_disputed}). "
                f"The values that came last are used.{remedy * self.by_ring}"
            )
        return notes


@dataclass(frozen=True)
class Joined:
    """A log, and an account of how its files were joined."""

    log: pl.DataFrame
    counts: JoinCounts = field(default_factory=JoinCounts)


def join(files: Sequence[Named], cadence: Cadence | None) -> Joined:
    """Return one log, in order. Where files overlap, a later one's values replace an earlier's."""
    files = [(name, filled) for name, frame in files if (filled := _filled(frame)).width]
    if not files:
        return Joined(pl.DataFrame())
    keys = _shared_keys(files)
    frames = [
        frame.reverse() if keys and runs_backwards(frame[keys[0]]) else frame for _, frame in files
    ]
    if not keys:
        counts = JoinCounts(unordered=len(files) > 1)
        return Joined(_in_order(pl.concat(frames, how="diagonal")), counts)

    rows, by = _by_sample(frames, keys)
    by_ring = "ring" in keys and (cadence or _cadence(frames, rows, by)) == "ring"
    if by_ring:
        rows, by = pl.concat(frames, how="diagonal").drop_nulls("ring"), ["ring"]
    log = rows
    if _repeats(rows, by):
        log = rows.group_by(by).agg(_standing(rows, by))

    unplaced: Counter[str] = Counter()
    if by_ring or by[0] == "time":
        for name, frame in files:
            unplaced[name] += frame[by[0]].null_count()
    counts = JoinCounts(by[0], by_ring, unplaced=dict(+unplaced))
    if merged := sum(frame.height for frame in frames) - unplaced.total() - log.height:
        found = _disputed(rows, by)
        first = str(found.min()) if len(found) else ""
        counts = replace(counts, merged=merged, disputed=len(found), first_disputed=first)
    log = log if _rises(log[by[0]]) else log.sort(by)
    return Joined(_in_order(_filled(log.drop("turn", strict=False))), counts)


def _standing(rows: pl.DataFrame, by: list[str]) -> list[pl.Expr]:
    """Return each column's last value, but for a deviation that is suspect where another is not.

    That is a logger's code, a lost target's zeros, or the same figure in metres.
    """
    deviations = [name for name in DEVIATIONS if name in rows]
    lost = pl.lit(len(deviations) > 1) & pl.all_horizontal(
        True, pl.col(deviations).fill_null(0) == 0
    )

    def chosen(name: str) -> pl.Expr:
        value = pl.col(name)
        last = value.drop_nulls().last()
        if name not in deviations:
            return last
        possible = value.abs() <= IMPOSSIBLE
        largest = value.filter(possible).sort_by(value.filter(possible).abs()).last()
        in_metres = (1000 * value - largest).abs() < 0.05 * largest.abs()
        sound = possible & ~lost & ~(in_metres & (value != value.round(1)))
        return value.filter(sound).last().fill_null(last)

    return [chosen(name) for name in rows.columns if name not in by]


def _rises(keys: pl.Series) -> bool:
    return not keys.has_nulls() and bool((np.diff(keys.to_physical()) > 0).all())


def _repeats(frame: pl.DataFrame, by: list[str]) -> bool:
    return not _rises(frame[by[0]]) and frame.select(by).is_duplicated().any()


def _filled(frame: pl.DataFrame) -> pl.DataFrame:
    frame = pl.DataFrame([column for column in frame if column.null_count() < frame.height])
    if frame.width and all(column.has_nulls() for column in frame):
        return frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    return frame


def _in_order(log: pl.DataFrame) -> pl.DataFrame:
    return log[in_order(log.columns)]


def _shared_keys(files: Sequence[Named]) -> list[str]:
    lacking = {key: [name for name, frame in files if key not in frame.columns] for key in KEYS}
    keys = [key for key in KEYS if not lacking[key]]
    if not keys and any(len(names) < len(files) for names in lacking.values()):
        key = min(KEYS, key=lambda key: len(lacking[key]))
        raise InputError(
            f"{quoted(lacking[key][:3])} has no {key} column, so its rows cannot be put in order "
            f'with the others. Name one with --map "COLUMN={key}", or leave that table out.'
        )
    check_clocks(files)
    return keys


def check_clocks(files: Sequence[Named]) -> None:
    clocks = {frame["time"].dtype: name for name, frame in files if "time" in frame.columns}
    if len(clocks) > 1:
        raise InputError(
            f"Of {quoted(clocks.values())}, one gives its offset from UTC and one does not. "
            "Give the logger's time zone, as in --time-zone Europe/Berlin."
        )


def _cadence(frames: Sequence[pl.DataFrame], rows: pl.DataFrame, by: list[str]) -> Cadence:
    # Two tables by ring may each give a ring a different time, such as its start and its end.
    if all(frame.height > 2 and cadence_of(frame) == "ring" for frame in frames):
        return "ring"
    merged = rows if _rises(rows[by[0]]) else rows.unique(by).sort(by)
    return cadence_of(merged.with_columns(pl.col("ring").forward_fill()))


def _by_sample(frames: Sequence[pl.DataFrame], keys: list[str]) -> tuple[pl.DataFrame, list[str]]:
    """Return all rows, and the columns in which two versions of one sample agree.

    Rows of one file that share a key, as under a coarse clock, are told apart by their turn.
    """
    placed = []
    for frame in frames:
        if "ring" in frame.columns and (keys[0] == "time" or cadence_of(frame) != "ring"):
            frame = frame.with_columns(pl.col("ring").forward_fill())  # Written once for each ring.
        frame = frame.drop_nulls(keys[0])
        if _repeats(frame, keys[:1]) and (
            keys[0] == "time" or cadence_of(frame.unique(maintain_order=True)) == "ring"
        ):
            frame = frame.unique(maintain_order=True)
        placed.append(frame)
    if not any(_repeats(frame, keys[:1]) for frame in placed):
        return pl.concat(placed, how="diagonal"), keys[:1]

    placed = [
        frame.sort(keys, maintain_order=True).with_columns(turn=pl.int_range(pl.len()).over(keys))
        for frame in placed
    ]
    in_time = sorted(range(len(placed)), key=lambda at: placed[at][keys[0]].to_physical()[0])
    for earlier, later in pairwise(in_time):
        placed[later] = _carried_on(placed[earlier], placed[later], keys)
    return pl.concat(placed, how="diagonal"), [*keys, "turn"]


def _carried_on(earlier: pl.DataFrame, later: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Renumber the turns of a file that begins part-way through a ring, or a minute, of another."""
    first = later.head(1).drop("turn")
    shared = earlier.join(first, keys, how="semi", nulls_equal=True)
    if shared.is_empty() or set(earlier.columns) != set(later.columns):
        return later
    same_row = shared.join(first, first.columns, how="semi", nulls_equal=True)
    # Python compares the times of one zone by the clock, which may show an hour twice.
    ends = [
        frame.select(pl.col(keys).to_physical()).row(at)
        for frame in (earlier, later)
        for at in (0, -1)
    ]
    if same_row.height:
        start = same_row["turn"].min()
    elif ends[0] != ends[1] == ends[2] != ends[3]:
        start = earlier["turn"][-1] + 1
    else:
        return later
    opening = pl.all_horizontal(pl.col(key).eq_missing(pl.col(key).first()) for key in keys)
    return later.with_columns(pl.col("turn") + opening * pl.lit(start))


def _disputed(rows: pl.DataFrame, by: list[str]) -> pl.Series:
    """Return the key of each merged row whose versions differ."""
    values = [name for name in rows.columns if name not in by]
    if not values:
        return pl.Series()
    differ = pl.any_horizontal(pl.col(values).drop_nulls().n_unique() > 1)
    repeated = rows.filter(rows.select(by).is_duplicated())
    return repeated.group_by(by).agg(differ=differ).filter("differ")[by[0]]


def is_advancing(speed: Array) -> Mask:
    """Tell whether the machine advances at each speed, in mm/min. An unknown speed is no stop."""
    return ~(speed < ADVANCING_SPEED)


def advancing(log: pl.DataFrame, cadence: Cadence) -> pl.DataFrame:
    """Return a log without its standstills. A log by ring has none."""
    if cadence == "ring" or "advance_speed" not in log:
        return log
    return log.filter(is_advancing(log["advance_speed"].cast(pl.Float64).to_numpy()))


def condensed(log: pl.DataFrame, step_seconds: float, *, opens: bool) -> pl.DataFrame:
    """Return the rows that are needed of any stretch of a log, with `STANDS_FOR`.

    A step is the first advancing row in each `step_seconds`, so it is either the first row of that
    time or a start. With every stop kept too, no other row can pass for one. The stretch
    that `opens` the log keeps the rows from which its cadence is told.
    """
    if log.is_empty():
        return log.with_columns(pl.Series(STANDS_FOR, dtype=pl.Int64))
    slot = (log["time"].dt.epoch("us") / 1e6).to_numpy() // step_seconds
    stated = log.get_column("ring", default=pl.zeros(log.height, eager=True))
    ring = stated.forward_fill().fill_null(-1).to_numpy()
    keep = np.zeros(log.height, dtype=bool)
    keep[: OPENING_ROWS * opens] = keep[-1] = keep[_starts(slot)] = keep[_ends(ring)] = True
    for column in log:
        if column.has_nulls():  # A channel that is seldom written is still there in each step.
            rows = column.is_not_null().arg_true().to_numpy()
            keep[rows[_starts(slot[rows])]] = True
        if column.name == "advance_speed":
            speed = column.to_numpy()
            rows = np.flatnonzero(~np.isnan(speed))
            keep[rows[_ends(is_advancing(speed[rows]).astype(int))]] = True
        elif column.name.startswith("grout_volume"):
            count = column.to_numpy()
            rows = np.flatnonzero(count > 0)
            keep[rows[_ends(ring[rows])]] = keep[rows[_around_falls(count[rows])]] = True
    kept = np.flatnonzero(keep)
    return log[kept].with_columns(pl.Series(STANDS_FOR, np.diff(kept, append=log.height)))


def _starts(values: Array) -> Indices:
    """Return where each run of equal values starts."""
    return np.flatnonzero(np.diff(values, prepend=np.nan))


def _ends(values: Array) -> Indices:
    """Return both ends of each run of equal values."""
    starts = _starts(values)
    return np.concatenate((starts, starts - 1))  # Before the first comes the last.


def _around_falls(count: Array) -> Indices:
    """Return the two readings on each side of every fall, which tell a reset from a spike."""
    falls = np.flatnonzero((count[1:] < FALL * count[:-1]) & (np.diff(count) < -LEAST_FALL))
    return np.ravel(np.clip(falls[:, None] + np.arange(-1, 3), 0, len(count) - 1))
