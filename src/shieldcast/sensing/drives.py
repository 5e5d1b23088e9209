"""A stored drive as the judge sees it: its tunnel, its tables, and what looks wrong in them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

import polars as pl

from shieldcast.channels import LASTING, Fault
from shieldcast.drive.importing import review_tables
from shieldcast.drive.journal import Journal, event_table
from shieldcast.drive.store import IN_MEMORY, Drive
from shieldcast.readers.mapping import Mapped
from shieldcast.readers.table import MOST_CITED
from shieldcast.sensing.layout import Installation, LogLayout
from shieldcast.sensing.record import Doubt, JudgedLog, JudgedTunnel, foremost
from shieldcast.tunnel.alignment import axis_points
from shieldcast.tunnel.built_rings import XYZ
from shieldcast.tunnel.log import advancing, cadence_of
from shieldcast.tunnel.review import review_alignment, review_ground, review_jacks, review_sizes
from shieldcast.tunnel.rings import with_rings, within
from shieldcast.tunnel.sifting import STRAY


def judged(drive: Drive) -> JudgedTunnel:
    """Return a drive's frames and settings, with the verdict on each reading.

    The log is judged once for each `Drive`, however often this is called.
    """
    return drive.once(_judged)


def _judged(drive: Drive) -> JudgedTunnel:
    record = judge_rows(drive, drive.logbook.joined.log)
    if drive.cache.waiting and drive.on_disk and not drive.unsaved:
        drive.cache.flush()
    return JudgedTunnel(
        name=drive.name,
        source=None if drive.folder == IN_MEMORY else str(drive.folder),
        simulated=drive.simulated,
        settings=drive.settings,
        log=record.log,
        mapped=[_without_foreign_uplift(each, record) for each in drive.mapped],
        entries=drive.entries,
        live=drive.live is not None or drive.newest_live > 0,
        judged=record,
    )


def _without_foreign_uplift(table: Mapped, record: JudgedLog) -> Mapped:
    """Set a log's uplift readings aside with its rows, where those are another tunnel's."""
    frame, recorded = table.frame, record.recorded
    if table.kind != "log" or "uplift" not in frame or STRAY not in recorded:
        return table
    shared = [name for name in frame.columns if name in recorded and name != "time"]
    foreign = recorded.filter(record.judgement.stray, pl.col(STRAY) == Fault.TUNNEL)
    rows = frame.with_row_index().join(foreign, on=shared, how="semi", nulls_equal=True)["index"]
    return replace(table, frame=frame.with_columns(frame["uplift"].clone().scatter(rows, None)))


def judge_rows(drive: Drive, rows: pl.DataFrame) -> JudgedLog:
    """Judge rows of a drive's log by its settings and rulings, with its stray rows among them."""
    settings, machine, log = drive.settings, drive.settings.machine, with_rings(rows)
    recorded = drive.logbook.with_strays(log)
    cadence = settings.log.rows or cadence_of(log)
    layout = LogLayout.of_log(recorded, cadence, settings.log.step_seconds)
    site = Installation(
        machine.ring_width,
        machine.face_to_tail,
        machine.jack_area or (),
        drive.logbook.stated_units,
    )
    return JudgedLog.of(recorded, layout, site, settings.ruling)


def whole_log(drive: Drive) -> pl.DataFrame:
    """Return every row that has a place. The tunnel's own log is condensed if it is long."""
    if not drive.logbook.condensed:
        return judged(drive).log
    faults = {doubt.fault for doubt in judged(drive).judged.doubts}
    if drive.settings.ruling or faults & {"counter", "tunnel"}:
        return judge_rows(drive, drive.logbook.whole.log).log
    return with_rings(drive.logbook.whole.log)


def row_count(drive: Drive, first: int | None = None, last: int | None = None) -> int:
    """Return how many rows the whole log has, from one ring to another."""
    record = judged(drive).judged
    rows = pl.DataFrame([record.sizes(drive.logbook.stands_for), *record.log.select("^ring$")])
    return int(within(rows, (first, last)).to_series().sum())


def _ground(drive: Drive) -> pl.DataFrame:
    return drive.ground.table if drive.ground else pl.DataFrame()


def _alignment(drive: Drive) -> pl.DataFrame:
    return axis_points(axis) if (axis := judged(drive).alignment) else pl.DataFrame()


def _ring_points(drive: Drive) -> pl.DataFrame:
    columns = "ring", "point", "time", pl.col("shield_ring").cast(pl.Int64), *XYZ
    # Undated points come first, since a blank below a date would be read as a lost date.
    return judged(drive).ring_surveys.points.select(columns).sort("time", maintain_order=True)


def _forecasts(drive: Drive) -> pl.DataFrame:
    if not Journal.exists(drive.folder):
        return pl.DataFrame()
    with Journal(drive.folder) as journal:
        return journal.forecasts()


def _events(drive: Drive) -> pl.DataFrame:
    with Journal(drive.folder) if Journal.exists(drive.folder) else nullcontext() as journal:
        return event_table(journal, drive.target_history.unjournalled(journal))


EXPORTS: dict[str, Callable[[Drive], pl.DataFrame]] = {
    "log": whole_log,
    "survey": lambda drive: judged(drive).survey.drop("source"),
    "ground": _ground,
    "alignment": _alignment,
    "ring-points": _ring_points,
    "set-aside": lambda drive: judged(drive).judged.set_aside(),
    "forecasts": _forecasts,
    "journal": _events,
}
"""Each of these makes one of a drive's tables, as it is exported."""


def review(drive: Drive) -> list[str]:
    """Return a sentence on each thing that looks wrong in a drive."""
    tunnel = judged(drive)
    believed = tunnel.judged.believed
    return [
        *review_tables(drive, tunnel.log),
        *_lasting_doubts(tunnel.judged.doubts),
        *review_sizes(tunnel.log, believed),
        *review_jacks(advancing(believed, tunnel.cadence), tunnel.settings.machine),
        *tunnel.surveyed.notes,
        *review_ground(tunnel, tunnel.cadence),
        *review_alignment(tunnel),
    ]


def _lasting_doubts(doubts: Sequence[Doubt]) -> Iterator[str]:
    """Name the doubts that will not end by themselves."""
    lasting = [each for each in doubts if each.ongoing or each.fault in LASTING]
    for doubt in foremost(lasting, MOST_CITED):
        yield (
            f"Set aside: {doubt.sentence} {doubt.if_accepted} To rule on it, run `shieldcast "
            f"accept DRIVE {doubt.id}`, or `withdraw`."
        )
    if len(lasting) > MOST_CITED:
        yield f"`shieldcast doubts DRIVE` lists {len(lasting) - MOST_CITED:,} more."
