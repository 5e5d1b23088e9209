"""The journal: live samples, and every forecast, alarm, advice and decision made from them.

It is an SQLite file with a write-ahead log, so other commands read it while `serve` writes. Older
samples move to Parquet files beside it, which are far quicker to read whole.

Only the server's one connection writes or checkpoints. SQLite before 3.51.3 can corrupt a file if
two connections do so at once: see "The WAL-Reset Bug" in https://sqlite.org/wal.html.
"""

import json
import re
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from time import sleep
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.drive import archive
from shieldcast.errors import DriveError
from shieldcast.files import make_folder, sync_names, writing

T = TypeVar("T")

NEWEST = 2**62
ARCHIVED_TOGETHER = 20_000
MOVED_TOGETHER = 1000
"""Archiving reads and deletes in pieces of this many samples, so that new ones hardly wait."""
PAUSE_SECONDS = 0.01
"""Archiving pauses between pieces. A lock is not fair, so a waiting thread might never get it."""

MOST_UNWRITTEN = 10_000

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
    """One live sample, as a row of the table `samples`."""

    time: int
    zoned: bool
    stated: int | None
    readings: Mapping[str, float]


class Retiming(NamedTuple):
    """Moves the samples from `start` on, which were dated wrongly, to just after `to`."""

    start: int
    to: int
    pace: float
    """The new time between samples is this share of the old."""


class Forecast(NamedTuple):
    """One live forecast, as it was made."""

    time: datetime | None
    ring: int | None
    model: str
    channels: Sequence[str]
    figures: Array
    """The shape is (forecast and half-width, channels, steps ahead)."""


class Event(NamedTuple):
    """An alarm, a piece of advice or a decision."""

    kind: str
    body: Any
    time: datetime | None = None
    ring: int | None = None
    """`time` and `ring` are the log's when the event happened."""
    model: str | None = None
    at: datetime | None = None
    """This is the computer's time, for an event that happened before it could be journalled."""

    def row(self, now: datetime) -> dict[str, Any]:
        """Return the event as the journal stores it, but for its number."""
        return {
            "at": (self.at or now).isoformat(timespec="milliseconds"),
            "time": _text(self.time),
            "ring": self.ring,
            "kind": self.kind,
            "model": self.model,
            "body": self.body,
        }


class Journal:
    """One connection, which threads may share. It is read-only, unless opened with `create`."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.path, self.lock = folder / "journal.sqlite", threading.RLock()
        self.folder, self.archive = folder, folder / archive.ARCHIVE
        self._held = ExitStack()
        self._at_rest: tuple[int, ...] | None = None
        """This is the file's `_resting_state`, if the connection counts on its staying so."""
        with self._translating(), ExitStack() as failing:
            failing.push(self)
            self.db = self._open_writer() if create else self._open_reader()
            failing.pop_all()

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "journal.sqlite").exists()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self._held.close()

    def write(
        self,
        samples: Sequence[Stored] = (),
        forecasts: Sequence[Forecast] = (),
        events: Sequence[Event] = (),
        marks: Mapping[str, Any] | None = None,
        retimings: Sequence[Retiming] = (),
    ) -> None:
        """Return once all of it is on disk. If that fails, none of it is."""
        now = datetime.now().astimezone()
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
                "INSERT INTO events (at, time, ring, kind, model, body) "
                "VALUES (:at, :time, :ring, :kind, :model, :body)",
                (event.row(now) | {"body": json.dumps(event.body)} for event in events),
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
        until = min(until, self.newest)
        # Samples are archived before they are deleted, so reading in this order misses none.
        found = self._fresh(after, until)
        if found.height >= until - after:
            return found
        done, parts = after, []
        wanted = pl.col("id").is_between(after + 1, until) & ~pl.col("id").is_in(
            found["id"].implode()
        )
        for last, path in archive.batches(self.folder):
            if done < min(last, until):
                parts.append(archive.read_batch(path).filter(wanted))
                done = last
        found = pl.concat([*parts, found], how="diagonal")
        found = found if found["id"].is_sorted() else found.sort("id")
        archive.check_complete(self.folder, found["id"], after, until)
        return found

    def archive_until(self, until: int, stop: threading.Event | None = None) -> None:
        """Move whole batches of the samples up to `until` into the archive."""
        done, oldest = 0, self._rows("SELECT min(id) FROM samples")[0][0] or NEWEST
        for done, path in archive.batches(self.folder):
            if done >= oldest:  # A kill came between archiving these and deleting them.
                self._delete_archived(path)
        while (last := done + ARCHIVED_TOGETHER) <= until and not (stop and stop.is_set()):
            with Journal(self.folder) as reader:  # Its own connection holds up no sample.
                starts = range(done, last, MOVED_TOGETHER)
                pieces = [reader._fresh(at, min(at + MOVED_TOGETHER, last)) for at in starts]
            batch = pl.concat(pieces, how="diagonal", rechunk=True)
            self._delete_archived(archive.write_batch(self.folder, last, batch))
            done = last

    def copy_to(self, folder: Path) -> None:
        """Copy the journal as it is at one moment, and return once the copy is on disk."""
        with self._translating(), closing(sqlite3.connect(folder / self.path.name)) as copy:
            copy.execute("PRAGMA synchronous = FULL")
            self._read(lambda db: db.backup(copy))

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

    def _fresh(self, after: int, until: int) -> pl.DataFrame:
        rows = self._rows(
            "SELECT * FROM samples WHERE id > ? AND id <= ? ORDER BY id", after, until
        )
        keys = {"id": pl.Int64, "time": pl.Int64, "zoned": pl.Int64, "stated": pl.Int64}
        frame = pl.DataFrame([row[:4] for row in rows], keys, orient="row")
        readings = [json.loads(row[4]) for row in rows]
        names = dict.fromkeys((name for each in readings for name in each), pl.Float64)
        return frame.hstack(pl.DataFrame(readings, names)) if names else frame

    def _delete_archived(self, path: Path) -> None:
        """Delete only those samples that a batch is seen to hold, once its name is on disk."""
        ids = archive.read_batch(path).select("id")
        with writing(path):
            sync_names([path, path.parent])
        for piece in ids.iter_slices(MOVED_TOGETHER):
            with self.lock, self._translating(), self.db:
                self.db.executemany("DELETE FROM samples WHERE id = ?", piece.rows())
            sleep(PAUSE_SECONDS)

    def _rows(self, query: str, *values: object) -> list[Any]:
        def rows(db: sqlite3.Connection) -> list[Any]:
            # A kill at the very first start can leave a journal with no tables yet.
            made = db.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
            return db.execute(query, values).fetchall() if made else []

        return self._read(rows)

    def _read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do some reading, and do it again if a server has begun on a file that was at rest."""
        with self.lock, self._translating():
            while True:
                try:
                    result = work(self.db)
                    if not self._is_outdated():
                        return result
                except sqlite3.Error:
                    if not self._is_outdated():
                        raise
                self._held.close()
                self.db = self._open_reader()

    def _open_writer(self) -> sqlite3.Connection:
        with writing(self.folder):
            make_folder(self.folder)
        db = self._connect(self.path, "mode=rwc")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA journal_mode = WAL")
        db.executescript(f"BEGIN; {SCHEMA} COMMIT;")
        # A journal from a backup may be older than the archive, whose numbers must not be reused.
        if done := max((last for last, _ in archive.batches(self.folder)), default=0):
            with db:
                db.execute("DELETE FROM sqlite_sequence WHERE name = 'samples' AND seq < ?", [done])
                db.execute(
                    "INSERT INTO sqlite_sequence SELECT 'samples', ? "
                    "WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'samples')",
                    [done],
                )
        return db

    def _open_reader(self) -> sqlite3.Connection:
        """Open the journal read-only, wherever it lies.

        A file at rest is opened as immutable. Otherwise SQLite would make a write-ahead log for it,
        which fails in a read-only folder, and in any other is left behind under the reader's name.
        """
        self._at_rest = self._resting_state()
        if self._at_rest:
            return self._connect(self.path, "mode=ro&immutable=1")
        db = self._connect(self.path, "mode=ro")
        try:
            db.execute("PRAGMA schema_version")
        except sqlite3.OperationalError:
            if self._resting_state():  # The server has stopped just now.
                return self._open_reader()
            if Path(f"{self.path}-shm").exists():
                raise
            # A log without its index can be read only where SQLite may make a new index.
            scratch = Path(self._held.enter_context(tempfile.TemporaryDirectory()))
            with writing(scratch):
                for name in (self.path.name, f"{self.path.name}-wal"):
                    shutil.copyfile(self.folder / name, scratch / name)
            return self._connect(scratch / self.path.name, "mode=ro")
        return db

    def _connect(self, path: Path, options: str) -> sqlite3.Connection:
        # SQLite refuses a host in a URI, so a Windows share's server goes into the path.
        uri = re.sub(r"^file://(?=[^/])", "file:////", path.absolute().as_uri())
        db = sqlite3.connect(f"{uri}?{options}", timeout=30, check_same_thread=False, uri=True)
        return self._held.enter_context(closing(db))

    def _resting_state(self) -> tuple[int, ...] | None:
        """Return what would show a change to the file, or None if it has a write-ahead log."""
        if Path(f"{self.path}-wal").exists() or not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _is_outdated(self) -> bool:
        return self._at_rest is not None and self._at_rest != self._resting_state()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DriveError(
                f"{self.path} cannot be used: {error}. Check the disk's free space, or restore the "
                "file from a backup."
            ) from None


def event_table(journal: Journal | None, waiting: Sequence[Event] = ()) -> pl.DataFrame:
    """Return every event, oldest first, with its body as JSON. Those `waiting` have no id yet."""
    now = datetime.now().astimezone()
    events = journal.events()[::-1] if journal else []
    events += ({"id": None} | event.row(now) for event in waiting)
    rows = [event | {"body": json.dumps(event["body"], ensure_ascii=False)} for event in events]
    return pl.DataFrame(rows, infer_schema_length=None)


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


class JournalWriter:
    """A buffer of forecasts and events, which keeps them while the journal cannot be written."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.forecasts: list[Forecast] = []
        self.events: list[Event] = []
        self.marks: dict[str, Any] = {}
        self.failure: str | None = None

    def write(self, marks: dict[str, Any]) -> None:
        """Write what is waiting, with the `marks` that say how far the monitor has come."""
        if marks == self.marks and not self.events:
            return
        try:
            self.journal.write((), self.forecasts, self.events, marks)
        except DriveError as error:
            self.failure = str(error)
            del self.forecasts[:-MOST_UNWRITTEN], self.events[:-MOST_UNWRITTEN]
        else:
            self.forecasts, self.events, self.marks, self.failure = [], [], marks, None
