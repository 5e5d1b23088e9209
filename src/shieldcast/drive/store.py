"""The drive's folder.

Each imported table is kept whole, under its own headers. The column map is applied whenever the
log is read, which is why a correction in drive.toml needs no new import. `manifest.json` lists the
tables in order, and `commits` changes it together with drive.toml.
"""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar, cast

import polars as pl

from shieldcast.drive import commits, copies
from shieldcast.drive.clock_changes import with_clock_changes
from shieldcast.drive.commits import Entry
from shieldcast.drive.copies import Cache, Outline, span_of
from shieldcast.drive.journal import NEWEST, Journal
from shieldcast.drive.logbook import Logbook, Page
from shieldcast.drive.target_history import TargetHistory
from shieldcast.errors import DriveError, InputError
from shieldcast.files import Content, fingerprint
from shieldcast.priors import Prior
from shieldcast.readers.kinds import KINDS
from shieldcast.readers.mapping import Mapped, columns_of, in_channels, lead_after
from shieldcast.readers.table import Table
from shieldcast.settings import document
from shieldcast.settings.schema import DriveSettings, parse_settings
from shieldcast.tunnel.alignment import read_alignment
from shieldcast.tunnel.ground import Ground, read_ground
from shieldcast.tunnel.rings import with_rings

T = TypeVar("T")

Folder = str | os.PathLike[str]

IN_MEMORY = Path("the data frame")
"""This stands for the folder of a drive that is made of data frames."""


@dataclass(frozen=True)
class Drive:
    """A drive as it is on disk or, until `commit`, as a change would leave it.

    Every analysis takes one in place of a folder. `Drive.open` and `from_frames` make them.

    Attributes
    ----------
    name : str
        The ``name`` in drive.toml, or else that of the folder.
    settings : DriveSettings
        The contents of drive.toml.
    ground : Ground or None
        What the ground tables say. Its ``at(rings, chainages)`` takes chainages in m.

    Examples
    --------
    >>> shieldcast.Drive.open("east").settings.machine.ring_width
    1.6
    """

    folder: Path
    toml: str
    entries: tuple[Entry, ...] = ()
    unsaved: tuple[Table, ...] = ()
    """These are the tables of the last entries, where those are not yet on disk."""
    until: int = NEWEST
    """No live sample after this one counts."""
    live: pl.DataFrame | None = None
    """The journal's samples are held here where there is no folder to read them from."""
    given_prior: Prior | None = None
    """This prior takes the place of the one that drive.toml names."""
    cache: Cache = field(default_factory=Cache, compare=False, repr=False)
    _derived: dict[object, object] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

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
        parse_settings(toml, path / "drive.toml", with_columns=False)
        return cls(path, toml, entries, cache=Cache(path / "cache"))

    @cached_property
    def settings(self) -> DriveSettings:
        return parse_settings(self.toml, self.folder / "drive.toml")

    @cached_property
    def prior(self) -> Prior:
        named = self.settings.prior
        prior = self.given_prior or (Prior.read(self.folder / named) if named else Prior())
        if prior.sources and self.identity in prior.sources:
            raise InputError(
                f"The prior was made from {self.name} itself, so its scores would see the future. "
                "Make it from other drives alone."
            )
        return prior

    def with_prior(self, prior: Prior) -> Self:
        """Return this drive with another prior, and whatever it has read already."""
        informed = replace(self, given_prior=prior)
        vars(informed).update(
            {k: v for k, v in vars(self).items() if k not in ("given_prior", "prior")}
        )
        return informed

    @property
    def identity(self) -> str:
        """A digest of the first log, which stays the same however the drive grows or moves."""
        logs = (entry.digest for entry in self.entries if entry.kind == "log")
        first = next(logs, None) or with_rings(self.logbook.joined.log).head(1).rows()
        return hashlib.sha256(repr(first).encode()).hexdigest()[:16]

    @property
    def fingerprint(self) -> str:
        """A key that changes with anything in the drive."""
        return fingerprint(self.toml, self.entries, self.newest_live)

    def in_memory(self) -> Self:
        """Return the drive in memory, with no prior, for a process that cannot see its folder."""
        toml = document.with_key(self.toml, "name", self.name)
        nowhere = Path(os.devnull) / "drive"
        return replace(
            self,
            folder=nowhere,
            toml=toml,
            unsaved=tuple(table.whole() for table in self.tables),
            given_prior=Prior(),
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
        """The table of each entry. For a part of a large file, it is an excerpt."""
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

    def with_every_row(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return a run of the rows of `log`, with any that were left out between them."""
        if not (self.logbook.condensed and (span := span_of(rows))):
            return rows
        every = self.logbook.between(*span)
        if "ring" in rows:
            every = every.drop("ring", strict=False).join_asof(rows["time", "ring"], on="time")
        return pl.concat([rows.clear(), every], how="diagonal")

    @property
    def outlines(self) -> list[Outline]:
        return [page.outline(self.cache) for page in self._pages]

    @property
    def target_history(self) -> TargetHistory:
        """Each recorded change to the settings that make the target line."""
        return TargetHistory.read(self.folder)

    @property
    def models(self) -> Path | None:
        """The folder of fitted models. A drive that is only in memory has none."""
        return self.folder / "models" if self.on_disk else None

    @cached_property
    def ground(self) -> Ground | None:
        """The ground along the drive, or None if no table describes it.

        Examples
        --------
        >>> from shieldcast.drive.store import Drive
        >>> soil = pl.DataFrame({"chainage": [1000, 1100], "water_content": [30, 40]})
        >>> _ = shieldcast.import_files("west", soil)
        >>> Drive.open("west").ground.channels
        ['water_content']
        """
        return read_ground(self.mapped, self.settings, read_alignment(self.mapped, self.settings))

    def once(self, derive: Callable[[Self], T]) -> T:
        """Return what a function makes of this drive, which is worked out only the first time."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast("T", self._derived[derive])

    def commit(self, before: Self, extra: Mapping[Path, Content] | None = None) -> None:
        """Write this drive over `before`, the one that it was made from: all of it, or none.

        `extra` files, keyed by their places in the drive's subfolders, are part of the same change.
        Call `changes.save`, which adds the history of the target line to them.
        """
        contents, changed = dict(extra or {}), self.snapshot != before.snapshot
        for entry, table in zip(self.entries[len(self._saved) :], self.unsaved, strict=True):
            if changed and not isinstance(table, copies.StoredTable):
                contents[commits.table_path(entry)] = copies.content_of(table)
                copies.remember(table, self.cache)
        commits.commit(self.folder, before.snapshot, self.snapshot, contents)
        if changed:
            self.cache.flush()
            self.cache.prune()

    @property
    def snapshot(self) -> commits.Snapshot:
        return commits.Snapshot(self.toml, self.entries)

    @property
    def _saved(self) -> Sequence[Entry]:
        return self.entries[: len(self.entries) - len(self.unsaved)]
