"""The drive's folder.

Each imported table is kept whole, under its own headers. The column map is applied whenever the
log is read, which is why a correction in drive.toml needs no new import. `manifest.json` lists the
tables in order, and `commits` changes it together with drive.toml.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Self

import polars as pl

from shieldcast.drive import aims, commits, copies
from shieldcast.drive.clock_changes import with_clock_changes
from shieldcast.drive.commits import Entry
from shieldcast.drive.copies import Cache, Outline, span_of
from shieldcast.drive.journal import NEWEST, Journal
from shieldcast.drive.logbook import Logbook, Page
from shieldcast.errors import DriveError, InputError, ShieldcastError
from shieldcast.files import Content
from shieldcast.geometry.alignment import Alignment
from shieldcast.priors import Prior
from shieldcast.readers.kinds import KINDS
from shieldcast.readers.mapping import Mapped, columns_of, in_channels, lead_after
from shieldcast.readers.table import Table
from shieldcast.sensing.record import JudgedLog, JudgedTunnel
from shieldcast.settings import document
from shieldcast.settings.schema import Aims, DriveSettings
from shieldcast.tunnel.alignment import DesignAxis
from shieldcast.tunnel.built_rings import RingSurveys
from shieldcast.tunnel.ground import Ground
from shieldcast.tunnel.rings import with_rings
from shieldcast.tunnel.survey import Survey

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Drive:
    """A drive as it is on disk or, until `save`, as an import would leave it."""

    folder: Path
    toml: str
    entries: tuple[Entry, ...] = ()
    unsaved: tuple[Table, ...] = ()
    """The tables of the last entries, where those are not yet on disk."""
    until: int = NEWEST
    """The last live sample that counts."""
    live: pl.DataFrame | None = None
    """The journal's samples, where there is no folder to read them from."""
    lent: Prior | None = None
    """A prior in place of the one that drive.toml names."""
    cache: Cache = field(default_factory=Cache, compare=False, repr=False)

    @classmethod
    def open(cls, folder: Folder, *, create: bool = False) -> Self:
        """Open a drive. With `create`, a missing one is begun in memory; nothing is written."""
        path = Path(folder)
        if path.is_file():
            raise DriveError(
                f"{path} is a file, but the drive's folder comes first, as in "
                f"`shieldcast run my-drive {path}`."
            )
        toml, entries = commits.read(path)
        if not (entries or create or Journal.exists(path)):
            raise DriveError(
                f"There is no drive in {path}. Begin one with `shieldcast run {path} LOG.csv`."
            )
        # Faults are reported before any work starts, but for those that --map may yet mend.
        document.parse(toml, path / "drive.toml", with_columns=False)
        return cls(path, toml, entries, cache=Cache(path / "cache"))

    @cached_property
    def settings(self) -> DriveSettings:
        return document.parse(self.toml, self.folder / "drive.toml")

    @cached_property
    def prior(self) -> Prior:
        named = self.settings.prior
        prior = self.lent or (Prior.read(self.folder / named) if named else Prior())
        if prior.sources and self.identity in prior.sources:
            raise InputError(
                f"The prior was made from {self.name} itself, so its scores would see the future. "
                "Make it from other drives alone."
            )
        return prior

    def informed_by(self, prior: Prior) -> Self:
        """Return this drive with another prior, and whatever it has read already."""
        informed = replace(self, lent=prior)
        vars(informed).update({k: v for k, v in vars(self).items() if k not in ("lent", "prior")})
        return informed

    @property
    def identity(self) -> str:
        """Tells one drive from another by its first log, however either has grown or moved."""
        logs = (entry.digest for entry in self.entries if entry.kind == "log")
        return hashlib.sha256(
            repr(next(logs, None) or self.log.head(1).rows()).encode()
        ).hexdigest()[:16]

    @property
    def fingerprint(self) -> str:
        """Changes with anything in the drive."""
        content = (version("shieldcast"), self.toml, self.entries, self.newest_live)
        return hashlib.sha256(repr(content).encode()).hexdigest()

    def carried(self) -> Self:
        """Return the drive in memory, with no prior, for a process that cannot see its folder."""
        toml = document.with_key(self.toml, "name", self.name)
        nowhere = Path(os.devnull) / "drive"
        return replace(
            self,
            folder=nowhere,
            toml=toml,
            unsaved=tuple(table.whole() for table in self.tables),
            lent=Prior(),
            live=self.logbook.samples(),
            cache=Cache(),
        )

    @property
    def name(self) -> str:
        return self.settings.name or self.folder.resolve().name

    @property
    def simulated(self) -> bool:
        if self.entries or not Journal.exists(self.folder):
            return any(entry.simulated for entry in self.entries)
        with Journal(self.folder) as journal:
            return bool(journal.mark("simulated"))

    @property
    def newest_live(self) -> int:
        """The last live sample's number, or 0."""
        if not Journal.exists(self.folder):
            return 0
        with Journal(self.folder) as journal:
            return journal.newest

    @property
    def on_disk(self) -> bool:
        return bool(self._saved) or Journal.exists(self.folder)

    @cached_property
    def tables(self) -> list[Table]:
        """One for each entry. Of a part of a large file, it is an excerpt."""
        saved = (copies.load(self.folder, entry, self.cache) for entry in self._saved)
        return [*saved, *self.unsaved]

    @cached_property
    def _pages(self) -> list[Page]:
        lines = {name: kind.lines(self.settings.columns) for name, kind in KINDS.items()}
        zone = self.settings.log.time_zone
        pages = []
        leads: dict[str | None, pl.DataFrame] = {}
        for entry, table in zip(self.entries, self.tables, strict=True):
            columns, logged = columns_of(table, lines[entry.kind]), entry.kind == "log"
            if not logged or any(column.channel == "uplift" for column in columns.values()):
                table = table.whole()
            lead = leads.get(entry.follows)
            frame = in_channels(table, columns, zone, logged=logged, lead=lead)
            mapped = Mapped(entry.kind, table, columns, frame)
            pages.append(Page(entry.digest, mapped, zone, lead))
            if entry.follows is not None:
                leads[entry.digest] = lead_after(mapped, lead)
        return with_clock_changes(pages, fresh=range(len(self._saved), len(pages)))

    @cached_property
    def mapped(self) -> list[Mapped]:
        """Each table in channel names and units. Of a part of a large log, it is an excerpt."""
        return [page.mapped for page in self._pages]

    @cached_property
    def logbook(self) -> Logbook:
        logs = [page for page in self._pages if page.mapped.kind == "log"]
        return Logbook(logs, self.settings, self.cache, self.folder, self.until, self.live)

    @property
    def zone(self) -> str | None:
        return self.logbook.zone

    @property
    def ordered_by(self) -> str | None:
        return self.logbook.ordered_by

    @cached_property
    def judged(self) -> JudgedLog:
        """The log's rows, imported or live, with the verdict on each reading."""
        judged = self.logbook.judged(self.logbook.joined.log)
        if self.cache.waiting and self.on_disk and not self.unsaved:
            self.cache.flush()
        return judged

    @property
    def log(self) -> pl.DataFrame:
        """The rows that have a place, in order, in channel names and units.

        That is every such row, unless the log is long and resampled.
        """
        return self.judged.log

    @property
    def whole_log(self) -> pl.DataFrame:
        """Every row that has a place, however many there are."""
        if not self.logbook.condensed:
            return self.log
        if self.settings.ruling or {"counter", "tunnel"} & {d.fault for d in self.judged.doubts}:
            return self.logbook.judged(self.logbook.whole.log).log
        return with_rings(self.logbook.whole.log)

    def filled_in(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return a run of the rows of `log`, with any that were left out between them."""
        if not (self.logbook.condensed and (span := span_of(rows))):
            return rows
        every = self.logbook.between(*span)
        if "ring" in rows:
            every = every.drop("ring", strict=False).join_asof(rows["time", "ring"], on="time")
        return pl.concat([rows.clear(), every], how="diagonal")

    def row_count(self, first: int | None = None, last: int | None = None) -> int:
        """Return how many rows the whole log has, from one ring to another."""
        counts = self.judged.sizes(self.logbook.stands_for)
        rows = pl.DataFrame([counts, *self.log.select(pl.col("^ring$"))])
        if first is not None:
            rows = rows.filter(pl.col("ring") >= first)
        if last is not None:
            rows = rows.filter(pl.col("ring") <= last)
        return int(rows.to_series().sum())

    @property
    def outlines(self) -> list[Outline]:
        return [page.outline(self.cache) for page in self._pages]

    @cached_property
    def tunnel(self) -> JudgedTunnel:
        live = self.live is not None or self.newest_live > 0
        known = self.name, str(self.folder), self.simulated, self.settings
        return JudgedTunnel(*known, self.log, self.mapped, self.entries, live, self.judged)

    @property
    def aims(self) -> Aims:
        """Each recorded change to the settings that make the target line."""
        return aims.read(self.folder)

    @property
    def models(self) -> Path | None:
        """The folder of fitted models. A drive that is only in memory has none."""
        return self.folder / "models" if self.on_disk else None

    @property
    def has_attitude(self) -> bool:
        return self.tunnel.has_attitude

    @property
    def surveyed(self) -> Survey:
        return self.tunnel.surveyed

    @property
    def survey(self) -> pl.DataFrame:
        return self.tunnel.survey

    @property
    def ground(self) -> Ground | None:
        return self.tunnel.ground

    @property
    def alignment(self) -> Alignment | None:
        return self.tunnel.alignment

    @property
    def direction(self) -> int | None:
        return self.tunnel.direction

    @property
    def route(self) -> DesignAxis | None:
        return self.tunnel.route

    @property
    def ring_surveys(self) -> RingSurveys:
        return self.tunnel.ring_surveys

    @property
    def built_rings(self) -> pl.DataFrame:
        return self.tunnel.built_rings

    def save(self, before: Self, extra: Mapping[Path, Content] | None = None) -> None:
        """Write this drive over `before`, the one that it was made from: all of it, or none.

        `extra` files, keyed by their places in the drive's subfolders, are part of the same change.
        """
        old, new = (commits.Snapshot(drive.toml, drive.entries) for drive in (before, self))
        contents = dict(extra or {})
        for entry, table in zip(self.entries[len(self._saved) :], self.unsaved, strict=True):
            if new != old and not isinstance(table, copies.StoredTable):
                contents[commits.table_path(entry)] = copies.content_of(table)
                copies.remember(table, self.cache)
        if new != old:
            with suppress(ShieldcastError):  # This change may be the one that mends the drive.
                stood = before if before.on_disk else self
                contents |= aims.record(
                    self.folder, stood.settings, lambda: stood.judged.present.ring
                )
        commits.commit(self.folder, old, new, contents)
        if new != old:
            self.cache.flush()
            self.cache.prune()

    @property
    def _saved(self) -> Sequence[Entry]:
        return self.entries[: len(self.entries) - len(self.unsaved)]
