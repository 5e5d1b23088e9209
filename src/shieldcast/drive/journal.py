"""The journal: live samples, and every forecast, alarm, advice and decision made from them.

It is an SQLite file with a write-ahead log, so other commands read it while `serve` writes. Older
samples move to Parquet files beside it, which are far quicker to read whole.
"""

import io
import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from shieldcast.drive.files import write_all, writing
from shieldcast.errors import DriveError
from shieldcast.streaming import Array

NEWEST = 2**62
ARCHIVE = "samples"
ARCHIVED_TOGETHER = 20_000

SCHEMA = """
CREATE TABLE IF NOT EXISTS samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,  -- Microseconds since 1970: UTC if zoned, or else the site's clock.
    zoned INTEGER NOT NULL,
    stated INTEGER,         -- The sample's own time, where its clock had stepped back.
    readings TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS forecasts (
    time TEXT, ring INTEGER, model TEXT NOT NULL, channels TEXT NOT NULL, figures BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL, time TEXT, ring INTEGER, kind TEXT NOT NULL, model TEXT, body TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_kind ON events (kind);
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""


class Stored(NamedTuple):
    time: int
    zoned: bool
    stated: int | None
    readings: Mapping[str, float]


class Retiming(NamedTuple):
    """Moves the samples from `start` on, which were dated wrongly, to just after `to`."""

    start: int
    to: int
    pace: float
    """The new time between them, as a share of the old."""


class Forecast(NamedTuple):
    time: datetime | None
    ring: int | None
    model: str
    channels: Sequence[str]
    figures: Array
    """(forecast and half-width, channels, steps ahead)."""


class Event(NamedTuple):
    kind: str
    body: Any
    time: datetime | None = None
    ring: int | None = None
    """With `time`, the log's when it happened."""
    model: str | None = None


class Journal:
    """One connection, which threads may share."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.path, self.lock = folder / "journal.sqlite", threading.RLock()
        self.archive = folder / ARCHIVE
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        with self._translating():
            self.db = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
            try:
                self.db.execute("PRAGMA synchronous = FULL")
                if create:
                    self.db.execute("PRAGMA journal_mode = WAL")
                    self.db.executescript(f"BEGIN; {SCHEMA} COMMIT;")
            except sqlite3.Error:
                self.db.close()
                raise

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "journal.sqlite").exists()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.db.close()

    def write(
        self,
        samples: Sequence[Stored] = (),
        forecasts: Sequence[Forecast] = (),
        events: Sequence[Event] = (),
        marks: Mapping[str, Any] | None = None,
        retimings: Sequence[Retiming] = (),
    ) -> None:
        """Return once all of it is on disk. If that fails, none of it is."""
        now = datetime.now().astimezone().isoformat(timespec="milliseconds")
        with self.lock, self._translating(), self.db:
            self.db.executemany(
                "INSERT INTO samples (time, zoned, stated, readings) VALUES (?, ?, ?, ?)",
                ((*each[:3], json.dumps(each.readings, separators=(",", ":"))) for each in samples),
            )
            self.db.executemany(
                "UPDATE samples SET stated = coalesce(stated, time), "
                "time = ?2 + CAST((time - ?1) * ?3 AS INTEGER) WHERE time >= ?1",
                retimings,
            )
            self.db.executemany(
                "INSERT INTO forecasts VALUES (?, ?, ?, ?, ?)",
                (
                    (
                        _text(f.time),
                        f.ring,
                        f.model,
                        " ".join(f.channels),
                        f.figures.astype("<f8").tobytes(),
                    )
                    for f in forecasts
                ),
            )
            self.db.executemany(
                "INSERT INTO events (at, time, ring, kind, model, body) VALUES (?, ?, ?, ?, ?, ?)",
                ((now, _text(e.time), e.ring, e.kind, e.model, json.dumps(e.body)) for e in events),
            )
            self.db.executemany(
                "INSERT OR REPLACE INTO marks VALUES (?, ?)",
                ((name, json.dumps(value)) for name, value in (marks or {}).items()),
            )

    def mark(self, name: str, default: Any = None) -> Any:
        found = self._rows("SELECT value FROM marks WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    @property
    def newest(self) -> int:
        """The last sample's number. They count from 1, in order of arrival."""
        found = self._rows("SELECT seq FROM sqlite_sequence WHERE name = 'samples'")
        return int(found[0][0]) if found else 0

    def samples(self, after: int = 0, until: int = NEWEST) -> pl.DataFrame:
        """Return `id`, `time`, `zoned`, `stated` and the channels, in order of arrival."""
        # Samples are archived before they are deleted, so reading in this order misses none.
        fresh = self._fresh(after, until)
        if fresh.height and fresh["id"][0] == after + 1:
            return fresh
        until = int(fresh["id"][0]) - 1 if fresh.height else until
        parts = [read_batch(path) for last, path in archived(self.path.parent) if last > after]
        old = (part.filter(pl.col("id").is_between(after + 1, until)) for part in parts)
        return pl.concat([*old, fresh], how="diagonal")

    def tidy(self, until: int) -> None:
        """Move whole batches of the samples up to `until` into the archive."""
        while True:
            done = max((last for last, _ in archived(self.path.parent)), default=0)
            with self.lock, self._translating(), self.db:
                self.db.execute("DELETE FROM samples WHERE id <= ?", (done,))
            if (last := done + ARCHIVED_TOGETHER) > until:
                return
            self._fresh(done, last).write_parquet(content := io.BytesIO())
            write_all({self.archive / f"{last:012}.parquet": content.getvalue()})

    def copy_to(self, folder: Path) -> None:
        with Journal(folder) as copy, self.lock, self._translating():
            self.db.backup(copy.db)

    def forecasts(self) -> pl.DataFrame:
        """Return `time, ring, step, channel, forecast, lower, upper, model`, as they were made."""
        rows = self._rows("SELECT time, ring, model, channels, figures FROM forecasts")
        schema = {"time": pl.String, "ring": pl.Int64, "model": pl.String, "channel": pl.String}
        made = pl.DataFrame([row[:4] for row in rows], schema, orient="row")
        figures = [np.frombuffer(row[4], "<f8").reshape(2, -1) for row in rows]
        forecast, width = np.hstack([np.empty((2, 0)), *figures])
        sizes = np.array([each.shape[1] for each in figures], dtype=int)
        origin = np.repeat(np.arange(len(rows)), sizes)
        names = pl.col("channel").str.split(" ")
        within, horizon = pl.int_range(pl.len()).over("origin"), pl.col("size") // names.list.len()
        return (
            made[origin]
            .with_columns(origin=origin, size=sizes[origin])
            .select(
                "time",
                "ring",
                (within % horizon + 1).alias("step"),
                names.list.get(within // horizon),
                pl.Series("forecast", forecast),
                pl.Series("lower", forecast - width),
                pl.Series("upper", forecast + width),
                "model",
            )
            .drop_nans("forecast")
        )

    def events(
        self, kind: str | None = None, ring: int | None = None, before: int = NEWEST, most: int = -1
    ) -> list[dict[str, Any]]:
        """Return the latest events first."""
        names = ("id", "at", "time", "ring", "kind", "model", "body")
        rows = self._rows(
            f"SELECT {', '.join(names)} FROM events WHERE id < ?1 AND (?2 IS NULL OR kind = ?2) "
            "AND (?3 IS NULL OR ring = ?3) ORDER BY id DESC LIMIT ?4",
            *(before, kind, ring, most),
        )
        return [dict(zip(names, (*row[:-1], json.loads(row[-1])), strict=True)) for row in rows]

    def diary(self) -> pl.DataFrame:
        """Return every event, oldest first, with its body as JSON."""
        events = [
            event | {"body": json.dumps(event["body"], ensure_ascii=False)}
            for event in self.events()
        ]
        return pl.DataFrame(events[::-1], infer_schema_length=None)

    def _fresh(self, after: int, until: int) -> pl.DataFrame:
        rows = self._rows(
            "SELECT * FROM samples WHERE id > ? AND id <= ? ORDER BY id", after, until
        )
        keys = {"id": pl.Int64, "time": pl.Int64, "zoned": pl.Int64, "stated": pl.Int64}
        frame = pl.DataFrame([row[:4] for row in rows], keys, orient="row")
        readings = [json.loads(row[4]) for row in rows]
        names = dict.fromkeys((name for each in readings for name in each), pl.Float64)
        return frame.hstack(pl.DataFrame(readings, names)) if names else frame

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self.lock, self._translating():
            # A kill at the very first start can leave a journal with no tables yet.
            made = self.db.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
            return self.db.execute(query, values).fetchall() if made else []

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DriveError(
                f"{self.path} cannot be used: {error}. Check the disk's free space, or restore the "
                "file from a backup."
            ) from None


def archived(folder: Path) -> list[tuple[int, Path]]:
    """Return the last sample's number, and the file, of each batch in a drive's archive."""
    return sorted((int(path.stem), path) for path in (folder / ARCHIVE).glob("*.parquet"))


def read_batch(path: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError):
        raise DriveError(f"A file in {path.parent} is damaged. Restore it.") from None


def as_log(samples: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    """Return the journal's samples as rows of a log whose times are in `zone`, or in none."""
    time = pl.col("time").cast(pl.Datetime("us"))
    if zone:
        local = time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        universal = time.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        time = pl.when(pl.col("zoned") == 1).then(universal).otherwise(local)
    ring = [pl.col("ring").cast(pl.Int64)] if "ring" in samples else []
    return samples.with_columns(time, *ring).drop("id", "zoned", "stated")


def _text(time: datetime | None) -> str | None:
    return time.isoformat(" ") if time else None
