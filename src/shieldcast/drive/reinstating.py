"""Finds the files that are offered again after a later one has overruled their values.

A file is overruled if the drive would read differently with that file after the later ones. That
is worked out by the code that reads the drive, so no rule of precedence is written twice.
"""

import os
from collections.abc import Callable, Sequence, Set
from pathlib import Path

import numpy as np
import polars as pl

from shieldcast.drive.store import Drive
from shieldcast.readers.cadence import Cadence
from shieldcast.readers.joining import join

Places = Sequence[int]
"""Of tables, among a drive's entries."""
Outcome = Callable[[Drive, Places], list[pl.DataFrame]]
"""What some of a drive's tables give, if they are imported in this order."""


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
