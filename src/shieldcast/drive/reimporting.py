"""Going back on imports: undoing one, and offering again a table that is overruled or undone.

A file is overruled if the drive would read differently with that file after the later ones. That
is worked out by the code that reads the drive, so no rule of precedence is written twice.

The column map has one line for each header. Where a header has come to mean something else, the
restored column is therefore renamed, and gets a line of its own.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from shieldcast.drive import copies
from shieldcast.drive.commits import Entry
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.files import Content
from shieldcast.readers.files import LISTING, SETTINGS
from shieldcast.readers.headers import fold, split_unit
from shieldcast.readers.mapping import columns_of, quoted
from shieldcast.readers.parquet import Listed, Listing, UndoneTable
from shieldcast.readers.table import Table, spill
from shieldcast.readers.units import IGNORE, Column
from shieldcast.settings import document
from shieldcast.settings.schema import Cadence
from shieldcast.tunnel.log import join
from shieldcast.tunnel.records import Tunnel

Places = Sequence[int]
"""Tables are known by their places among a drive's entries."""
TunnelOf = Callable[[Drive], Tunnel]
"""It reads a drive as the models are given it, which takes the judge of readings."""
Outcome = Callable[[Places], list[pl.DataFrame]]
"""It gives what some of a drive's tables would make, if they were imported in this order."""

UNDONE = Path("undone")


class Removal(NamedTuple):
    """A drive without some of its tables, unsaved, and the files that keep what it has lost."""

    drive: Drive
    entries: Sequence[Entry]
    headers: list[str]
    """The lines of these headers have left `[columns]`."""
    place: Path
    """The files go into this folder, within the drive's."""
    files: dict[Path, Content]


def without_import(drive: Drive, name: str | None) -> Removal:
    """Remove the last import or, of the last import that has it, one file, folder or archive."""
    chosen = _chosen(drive, name)
    held = list(zip(drive.entries, drive.tables, strict=True))
    gone = [table for entry, table in held if entry in chosen]
    staying = [table for entry, table in held if entry not in chosen]
    headers = {fold(header) for table in gone for header in table.frame.columns}
    headers -= {fold(header) for table in staying for header in table.frame.columns}
    toml, withdrawn = document.without_columns(drive.toml, headers, _live_channels(drive))

    names = (chosen[-1].digest[:12] + f"-{number}" * (number > 1) for number in count(1))
    kept = next(place for name in names if not (drive.folder / (place := UNDONE / name)).exists())
    lighter = replace(drive, toml=toml, entries=tuple(e for e in drive.entries if e not in chosen))
    files = {kept / name: content for name, content in _kept(drive, chosen).items()}
    return Removal(lighter, chosen, withdrawn, kept, files)


def _chosen(drive: Drive, name: str | None) -> Sequence[Entry]:
    if not drive.entries:
        raise InputError(f"{drive.folder} holds no imported file, so there is nothing to undo.")
    if name is None:
        last = max(reversed(drive.entries), key=lambda entry: entry.batch)
        # Tables from before imports were numbered go one at a time.
        return [e for e in drive.entries if e.batch == last.batch] if last.batch else [last]
    for spelling in (name, Path(name).name):
        part = re.compile(rf"(^|/){re.escape(spelling)}($|/|, )")
        if spelling and (named := [e for e in drive.entries if part.search(e.name)]):
            last = max(named, key=lambda entry: entry.batch)
            return [entry for entry in named if entry.batch == last.batch]
    latest = list(dict.fromkeys(entry.name for entry in reversed(drive.entries)))[:10]
    raise InputError(
        f'{drive.folder} holds no table named "{name}". The latest are {quoted(latest)}. '
        "Name one of those, or none to undo the last import."
    )


def _kept(drive: Drive, entries: Sequence[Entry]) -> dict[str, Content]:
    """Return, by name, the files from which an import can restore these tables exactly."""
    contents: dict[str, Content] = {SETTINGS: drive.toml.encode()}
    listed = {}
    for number, entry in enumerate(entries, start=1):
        label = re.sub(r"[^\w.-]+", "_", entry.name)[-60:]
        contents[name := f"{number:04}_{label}.parquet"] = copies.path_of(drive.folder, entry)
        listed[name] = Listed.model_validate(entry, from_attributes=True)
    return contents | {LISTING: Listing(tables=listed).model_dump_json(indent=2).encode()}


def _live_channels(drive: Drive) -> set[str]:
    """Return the channels that a live source gives, whose lines it may be reading."""
    if not (newest := drive.newest_live):
        return set()
    with Journal(drive.folder) as journal:
        return set(journal.samples(after=max(newest - 100, 0)).columns)


def _by_file(tables: Sequence[Table]) -> list[list[Table]]:
    """Put the parts of each large file together. Any other table stands alone."""
    files: list[list[Table]] = []
    for table in tables:
        if not (files and table.part and table.part.follows):
            files.append([])
        files[-1].append(table)
    return files


def as_held(tables: Sequence[Table], drive: Drive) -> Iterator[Table]:
    """Put the drive's own copy in place of a large file that it holds as one table."""
    for parts in _by_file(tables):
        height = sum(part.height for part in parts)
        held = zip(drive.entries, drive.tables, strict=True) if parts[0].part else ()
        alike = {e.digest: own for e, own in held if not own.part and own.height == height}
        own = alike.get(copies.digest_of(parts)) if alike else None
        yield from [replace(own, name=parts[0].name)] if own else parts


def overruled(drive: Drive, offered: Set[str], held: Set[str], tunnel_of: TunnelOf) -> list[int]:
    """Return the places of the tables that must be imported again to be in force.

    `offered` and `held` are digests. Files that are offered together keep their order, so a
    correction goes on overruling its original. The drive has the new ones among them already.
    """
    last = {entry.digest: at for at, entry in enumerate(drive.entries)}
    places = sorted(at for digest, at in last.items() if digest in offered)
    others = sorted(at for digest, at in last.items() if digest not in offered)
    if not (places and others and places[0] < others[-1]):
        return []
    again: list[int] = []
    for file in _files(drive, places):
        if drive.entries[file[0]].digest in held:
            rivals = [*(at for at in others if at > file[-1]), *again]
            following = [at for at in places if at > file[-1]]
            again += file if _is_overruled(drive, file, rivals, following, tunnel_of) else ()
    return again


def _files(drive: Drive, places: Places) -> list[list[int]]:
    files: list[list[int]] = []
    for at in places:
        if not (files and drive.entries[at].follows == drive.entries[files[-1][-1]].digest):
            files.append([])
        files[-1].append(at)
    return files


def _is_overruled(
    drive: Drive, file: Places, rivals: Places, following: Places, tunnel_of: TunnelOf
) -> bool:
    """Tell whether `rivals` overrule values of a file that the `following` files leave alone."""

    def of_tunnel(frames: Callable[[Tunnel], list[pl.DataFrame]]) -> Outcome:
        return lambda places: frames(tunnel_of(_only(drive, places)))

    def differs(outcome: Outcome, own: Places, shares: Callable[[int], bool]) -> bool:
        over, then = list(filter(shares, rivals)), list(filter(shares, following))
        # The first comparison is the quicker, and settles most cases.
        return bool(over) and not any(
            _same(outcome([*own, *over, *rest]), outcome([*over, *own, *rest]))
            for rest in ([[], then] if then else [[]])
        )

    kind = drive.entries[file[0]].kind
    if kind == "alignment":
        kinds = [[drive.entries[at].kind for at in each] for each in (rivals, following)]
        return kind in kinds[0] and kind not in kinds[1]
    if _is_survey(drive, file[0]) and differs(
        of_tunnel(_survey), file, _of_same_rings(drive, file)
    ):
        return True
    if kind == "log":
        return any(
            differs(partial(_log, drive), [part], _overlapping(drive, part)) for part in file
        )
    frames = {"ground": _ground, "ring-points": _ring_points}.get(kind)
    return bool(
        frames and differs(of_tunnel(frames), file, lambda at: drive.entries[at].kind == kind)
    )


def _same(first: Sequence[pl.DataFrame], second: Sequence[pl.DataFrame]) -> bool:
    """Compare frames without regard to the order of their rows."""
    return all(
        one.sort(pl.all()).equals(other.sort(pl.all())) if one.width else not other.width
        for one, other in zip(first, second, strict=True)
    )


def _is_survey(drive: Drive, at: int) -> bool:
    mapped = drive.mapped[at]
    return mapped.kind == "survey" or {"ring", "uplift"} <= set(mapped.frame.columns)


def _of_same_rings(drive: Drive, file: Places) -> Callable[[int], bool]:
    """Return a test for the surveys that may have read the same rings as a file."""

    def rings(at: int) -> set[int] | None:
        mapped = drive.mapped[at]  # A log's ring numbers may be offset from a surveyor's.
        numbered = mapped.kind == "survey" and "ring" in mapped.frame
        return set(mapped.frame["ring"]) if numbered else None

    own = rings(file[0]) if len(file) == 1 else None

    def shares(at: int) -> bool:
        return _is_survey(drive, at) and not (own and (other := rings(at)) and not own & other)

    return shares


def _overlapping(drive: Drive, part: int) -> Callable[[int], bool]:
    """Return a test for the logs that may share rows with a table, which reads none of them."""
    pages = {page.digest: page for page in drive.logbook.pages}
    by_time = drive.ordered_by == "time" and not drive.logbook.joined.counts.by_ring
    own = pages[drive.entries[part].digest].outline(drive.cache).span

    def overlaps(at: int) -> bool:
        if drive.entries[at].kind != "log" or not drive.ordered_by:
            return False
        span = pages[drive.entries[at].digest].outline(drive.cache).span if by_time else None
        return not (own and span) or (span[0] <= own[1] and own[0] <= span[1])

    return overlaps


def _log(drive: Drive, places: Places) -> list[pl.DataFrame]:
    pages = {page.digest: page for page in drive.logbook.pages}
    entries = [drive.entries[at] for at in places]
    # A few small tables may look like a log by ring where the whole log is not one.
    cadence: Cadence = "ring" if drive.logbook.joined.counts.by_ring else "sample"
    return [join([(e.name, pages[e.digest].rows()) for e in entries], cadence).log]


def _survey(tunnel: Tunnel) -> list[pl.DataFrame]:
    return [tunnel.survey.drop("source")]


def _ring_points(tunnel: Tunnel) -> list[pl.DataFrame]:
    points = tunnel.ring_surveys.points
    return [points.select("ring", "easting", "northing", "elevation")]


def _ground(tunnel: Tunnel) -> list[pl.DataFrame]:
    """Return the ground's table, and its values where stretches may overlap."""
    ground = tunnel.ground
    if not (ground and ground.table.width):
        return []
    rings, chainages = (
        np.unique(ground.table.select(pl.col(f"^{along}_(from|to)$")).to_numpy().astype(float))
        for along in ("ring", "chainage")
    )
    between = (chainages[1:] + chainages[:-1]) / 2  # Stretches that merely meet do not overlap.
    rings = np.concatenate([rings, rings + 1])
    return [
        ground.table,
        ground.at(rings, np.full(len(rings), np.nan)).with_row_index(),
        ground.at(np.full(len(between), np.nan), between).with_row_index(),
    ]


def _only(drive: Drive, places: Places) -> Drive:
    return Drive(
        Path(os.devnull) / "drive",
        drive.toml,
        tuple(drive.entries[at] for at in places),
        tuple(drive.tables[at] for at in places),
    )


def with_meanings_kept(
    drive: Drive, tables: Sequence[Table], asked: Mapping[str, str]
) -> tuple[Drive, list[Table], list[str]]:
    """Return the drive with the undone tables' lines, the tables to import, and notes.

    A header that is `asked` about with `--map` takes the meaning given there.
    """
    if not any(isinstance(table, UndoneTable) for table in tables):
        return drive, list(tables), []
    others = [*drive.tables, *(table for table in tables if not isinstance(table, UndoneTable))]
    in_use = {fold(header) for table in others for header in table.frame.columns}
    restored: list[Table] = []
    notes = []
    for parts in _by_file(tables):
        table = parts[0]
        if not isinstance(table, UndoneTable):
            restored += parts
            continue
        known = {fold(header): line for header, line in drive.settings.columns.items()}
        names, lines = {}, {}
        for header, line in _wanted(table, known, asked).items():
            name = _name_for(header, line, known, in_use)
            if fold(name) not in known:
                lines[name] = line
            if name != header:
                names[header] = name
                notes.append(
                    f'"{header}" now means something else in this drive. To keep its meaning, the '
                    f'column of {table.name} is named "{name}".'
                )
        if lines:
            drive = replace(drive, toml=document.with_columns(drive.toml, lines))
        restored += _renamed(parts, names)
        in_use |= {fold(header) for header in restored[-1].frame.columns}
    return drive, restored, notes


def _wanted(
    table: UndoneTable, known: Mapping[str, Column], asked: Mapping[str, str]
) -> dict[str, Column]:
    """Return a table's own lines, and leave out any column that would now compete with them."""
    taken = {line.channel for line in table.lines.values()} - {IGNORE}
    competing = [h for h, line in columns_of(table, known).items() if line.channel in taken]
    lines = dict.fromkeys(competing, Column(channel=IGNORE)) | table.lines
    named = set(map(fold, asked))
    return {
        header: line
        for header, line in lines.items()
        if named.isdisjoint((fold(header), fold(split_unit(header)[0])))
    }


def _name_for(header: str, line: Column, known: Mapping[str, Column], in_use: set[str]) -> str:
    """Return the first name that means what `line` says already, or that nothing else uses."""

    def suits(name: str) -> bool:
        present = known.get(fold(name))
        return _agrees(present, line) if present else fold(name) not in in_use

    spare = (f"{header} (restored{f' {number}' * (number > 1)})" for number in count(1))
    return header if suits(header) else next(filter(suits, spare))


def _agrees(present: Column, line: Column) -> bool:
    if present.channel != line.channel:
        return False
    if line.is_time:
        return line.unit in (None, present.unit)  # With no order stated, the dates fit only one.
    return line.channel == IGNORE or line.multiplier() == present.multiplier()


def _renamed(parts: Sequence[Table], names: Mapping[str, str]) -> Sequence[Table]:
    if not names:
        return parts
    wholes = (part.whole() for part in parts)
    renamed = (replace(whole, frame=whole.frame.rename(names, strict=False)) for whole in wholes)
    return spill(renamed) if parts[0].part else list(renamed)
