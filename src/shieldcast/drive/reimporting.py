"""Tables that are offered again: those held already, those overruled, and those undone.

A file is overruled if the drive would read differently with that file after the later ones. That
is worked out by the code that reads the drive, so no rule of precedence is written twice.

The column map has one line for each header. Where a header has come to mean something else, the
restored column is therefore renamed, and gets a line of its own.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from shieldcast.channels import SIMULATED, is_channel
from shieldcast.drive import copies
from shieldcast.drive.copies import span_of
from shieldcast.drive.exporting import TABLES
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.readers.headers import fold, split_unit
from shieldcast.readers.kinds import PLAN
from shieldcast.readers.mapping import columns_of, in_channels
from shieldcast.readers.parquet import UndoneTable
from shieldcast.readers.table import Table, spill
from shieldcast.readers.times import Cadence
from shieldcast.readers.units import IGNORE, Column
from shieldcast.settings import document
from shieldcast.tunnel.log import join

Places = Sequence[int]
"""Of tables, among a drive's entries."""
Outcome = Callable[[Drive, Places], list[pl.DataFrame]]
"""What some of a drive's tables give, if they are imported in this order."""


def by_file(tables: Sequence[Table]) -> list[list[Table]]:
    """Put the parts of each large file together. Any other table stands alone."""
    files: list[list[Table]] = []
    for table in tables:
        if not (files and table.part and table.part.follows):
            files.append([])
        files[-1].append(table)
    return files


def as_held(tables: Sequence[Table], drive: Drive) -> Iterator[Table]:
    """Put the drive's own copy in place of a large file that it holds as one table."""
    for parts in by_file(tables):
        height = sum(part.height for part in parts)
        held = zip(drive.entries, drive.tables, strict=True) if parts[0].part else ()
        alike = {e.digest: own for e, own in held if not own.part and own.height == height}
        own = alike.get(copies.digest_of(parts)) if alike else None
        yield from [replace(own, name=parts[0].name)] if own else parts


def is_export(table: Table, drive: Drive) -> bool:
    """Tell the drive's own table, which is in channel units and must not be converted again."""
    frame = table.frame.drop(SIMULATED, strict=False)
    if not all(map(is_channel, frame.columns)):
        return False
    plain = {name: Column(channel=name) for name in frame.columns}
    if table.part and _is_of_the_log(table, plain, drive):
        return True
    names = (name for name in TABLES if name != "log" or drive.row_count() == table.height)
    shape = (table.height, frame.width)
    alike = [own for name in names if (own := TABLES[name](drive)).shape == shape]
    if alike:
        with suppress(InputError):
            frame = in_channels(table.whole(), plain, drive.settings.log.time_zone)
    return any(_rounded(frame).equals(_rounded(own)) for own in alike)


def _is_of_the_log(table: Table, plain: Mapping[str, Column], drive: Drive) -> bool:
    """Tell whether a part of a large file is a run of the log's own rows."""
    try:
        frame = in_channels(table.whole(), plain, drive.settings.log.time_zone)
    except InputError:
        return False
    if drive.ordered_by == "time" and (span := span_of(frame)):
        own = drive.logbook.between(*span)
    elif set(frame.columns) == set(drive.log.columns):
        own = drive.log.slice(table.row_numbers[0] - 2, frame.height)  # Under one row of headers.
    else:
        return False
    if own.height != frame.height:
        return False
    if "ring" in frame:  # An export has a ring in every row, whether or not its file stated one.
        stated = own.get_column("ring", default=frame["ring"])
        own = own.with_columns(stated.fill_null(frame["ring"]))
    return _rounded(frame).equals(_rounded(own))


def _rounded(frame: pl.DataFrame) -> pl.DataFrame:
    """Excel keeps fewer digits than the drive does, and an empty column has no type."""
    filled = frame.select(sorted(column.name for column in frame if column.count()))
    on_grid = pl.selectors.by_name(*PLAN, require_all=False)  # Too large for Float32's digits.
    return filled.with_columns(
        (pl.selectors.numeric() - on_grid).cast(pl.Float32), on_grid.round(6)
    )


def overruled(drive: Drive, offered: Set[str], held: Set[str]) -> list[int]:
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
            again += file if _is_overruled(drive, file, rivals, following) else ()
    return again


def _files(drive: Drive, places: Places) -> list[list[int]]:
    files: list[list[int]] = []
    for at in places:
        if not (files and drive.entries[at].follows == drive.entries[files[-1][-1]].digest):
            files.append([])
        files[-1].append(at)
    return files


def _is_overruled(drive: Drive, file: Places, rivals: Places, following: Places) -> bool:
    """Tell whether `rivals` overrule values of a file that the `following` files leave alone."""

    def differs(outcome: Outcome, own: Places, shares: Callable[[int], bool]) -> bool:
        over, then = list(filter(shares, rivals)), list(filter(shares, following))
        # The first comparison is the quicker, and settles most cases.
        return bool(over) and not any(
            _same(outcome(drive, [*own, *over, *rest]), outcome(drive, [*over, *own, *rest]))
            for rest in ([[], then] if then else [[]])
        )

    kind = drive.entries[file[0]].kind
    if kind == "alignment":
        kinds = [[drive.entries[at].kind for at in each] for each in (rivals, following)]
        return kind in kinds[0] and kind not in kinds[1]
    if _is_survey(drive, file[0]) and differs(_survey, file, _of_same_rings(drive, file)):
        return True
    if kind == "log":
        return any(differs(_log, [part], _overlapping(drive, part)) for part in file)
    outcome = {"ground": _ground, "ring-points": _ring_points}.get(kind)
    return bool(outcome and differs(outcome, file, lambda at: drive.entries[at].kind == kind))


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
    by_time = drive.ordered_by == "time" and not drive.logbook.joined.account.by_ring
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
    cadence: Cadence = "ring" if drive.logbook.joined.account.by_ring else "sample"
    return [join([(e.name, pages[e.digest].rows()) for e in entries], cadence).log]


def _survey(drive: Drive, places: Places) -> list[pl.DataFrame]:
    return [_only(drive, places).survey.drop("source")]


def _ring_points(drive: Drive, places: Places) -> list[pl.DataFrame]:
    points = _only(drive, places).ring_surveys.points
    return [points.select("ring", "easting", "northing", "elevation")]


def _ground(drive: Drive, places: Places) -> list[pl.DataFrame]:
    """Return the ground's table, and its values where stretches may overlap."""
    ground = _only(drive, places).ground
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
    for parts in by_file(tables):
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
