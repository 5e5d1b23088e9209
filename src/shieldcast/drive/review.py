"""What looks wrong in a drive's tables, in sentences."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from shieldcast.channels import ATTITUDE, DEVIATIONS, channel, family, numbered
from shieldcast.drive.copies import Unread
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.geometry.cross_section import jack_levers, thrust_centre
from shieldcast.readers.headers import fold
from shieldcast.readers.mapping import METRES_BELOW, quoted
from shieldcast.readers.table import MOST_CITED
from shieldcast.readers.times import date_order
from shieldcast.readers.units import IGNORE
from shieldcast.sensing.faults import LASTING
from shieldcast.sensing.record import foremost
from shieldcast.tunnel.dates import retimed
from shieldcast.tunnel.log import advancing
from shieldcast.tunnel.review import review_alignment, review_ground

LOPSIDED = 0.08
"""A mean thrust centre this many radii out shows which way is down: the lower jacks push harder."""


def review(drive: Drive) -> list[str]:
    log = advancing(drive.judged.believed, drive.judged.layout.cadence)
    return [
        *_lines(drive),
        *_cells(drive),
        *dict.fromkeys(_dates(drive)),
        *drive.logbook.joined.notes,
        *_rows(drive),
        *_dates_slipped(drive),
        *_doubts(drive),
        *_sizes(drive.log, drive.judged.believed),
        *_jacks(log, drive),
        *drive.surveyed.notes,
        *(review_ground(drive.ground, drive.log) if drive.ground else ()),
        *review_alignment(drive),
    ]


def _lines(drive: Drive) -> Iterator[str]:
    headers = {fold(header) for table in drive.tables for header in table.frame.columns}
    columns = drive.settings.columns
    if idle := [h for h in columns if fold(h) not in headers and columns[h].channel != IGNORE]:
        yield f"drive.toml maps {quoted(idle)}, which no imported file has. Check the spelling."


def _cells(drive: Drive) -> Iterator[str]:
    found: dict[str, list[Unread]] = {}
    for entry, outline in zip(drive.entries, drive.outlines, strict=True):
        for header, unread in outline.unread.items():
            found.setdefault(f'{entry.name}, column "{header}"', []).append(unread)
    for place, parts in found.items():
        yield (
            f"{place}: cells that cannot be read count as missing "
            f'({sum(part.count for part in parts):,}, such as "{parts[0].example}"), '
            f"from row {parts[0].row}."
        )


def _dates(drive: Drive) -> Iterator[str]:
    for each in drive.mapped:
        for header, column in each.columns.items():
            if not (column.is_time and column.unit and "time" in each.frame):
                continue
            place, cells = f'{each.table.name}, column "{header}"', each.table.frame[header]
            with suppress(InputError):  # Dates that fit either order contradict neither.
                if date_order(cells) not in (None, column.unit):
                    yield (
                        f"{place}: dates are read as {column.unit}, as drive.toml says, but look "
                        f"like {date_order(cells)}. Check them."
                    )


def _rows(drive: Drive) -> Iterator[str]:
    log, stated = drive.log, drive.logbook.joined.log
    if "ring" in log.columns and "ring" not in stated.columns:
        yield (
            f"There is no ring column, so rings 1 to {log['ring'][-1]} are counted from the jack "
            "strokes falling back. They are not the site's own ring numbers."
        )
    elif "ring" in log.columns and stated["ring"][-1] is None:
        yield (
            f"The last rows have no ring number. They go on from ring "
            f"{stated['ring'].drop_nulls()[-1]}, by the jack strokes if there are any."
        )
    zoned = "time" in log.columns and log["time"].dtype == pl.Datetime("us", "UTC")
    if zoned and not drive.settings.log.time_zone:
        yield "Times are shown in UTC. For the site's own time, set log.time_zone in drive.toml."


def _dates_slipped(drive: Drive) -> Iterator[str]:
    logbook = drive.logbook
    for at, shift in logbook.shifts.items():
        yield (
            f"{logbook.pages[at].mapped.table.name}: its times do not fit the rings and chainage "
            f"of the files beside it, so they are moved {'on' if shift.by > 0 else 'back'} by "
            f"{abs(shift.by) / 3.6e9:,.1f} hours to follow on. Check the logger's clock."
        )
    for each in drive.mapped:
        if each.kind == "log" and not each.table.part and len(times := retimed(each.frame)[1]):
            yield (
                f"{each.table.name}: rows dated far from those around them ({len(times):,}, such "
                f"as {times[0]:%Y-%m-%d %H:%M}) are put between their neighbours."
            )


def _doubts(drive: Drive) -> Iterator[str]:
    """Name the doubts that will not pass by themselves."""
    lasting = [each for each in drive.judged.doubts if each.ongoing or each.fault in LASTING]
    for doubt in foremost(lasting, MOST_CITED):
        yield (
            f"Set aside: {doubt.sentence} {doubt.if_accepted} To rule on it, run `shieldcast "
            f"accept DRIVE {doubt.id}`, or `withdraw`."
        )
    if len(lasting) > MOST_CITED:
        yield f"`shieldcast doubts DRIVE` lists {len(lasting) - MOST_CITED:,} more."


def _sizes(log: pl.DataFrame, believed: pl.DataFrame) -> Iterator[str]:
    odd: dict[str, list[float]] = {}
    for column in log.drop("time", "ring", strict=False):
        if column.name in ATTITUDE and log.height > 20 and column.min() == column.max():
            yield f"{column.name} always reads {column.drop_nulls()[0]:g}. Is its sensor on?"
        sizes = believed[column.name].abs().filter(column != 0).drop_nulls()
        if len(sizes):
            odd.setdefault(family(column.name), []).append(sizes.quantile(0.75) or 0.0)
    for name, typical in odd.items():
        meaning = channel(name.replace("_N", "_1"))
        least = METRES_BELOW / 2 if name in DEVIATIONS else meaning.usual[0]
        if not least <= (size := max(typical)) <= meaning.usual[1]:
            yield (
                f"{name} is often about {size:.4g} {meaning.unit}, which is unlike a working "
                "machine. Check its unit under [columns] in drive.toml."
            )


def _jacks(log: pl.DataFrame, drive: Drive) -> Iterator[str]:
    machine = drive.settings.machine
    names = numbered("jack_pressure", log.columns)
    bearings, areas = machine.jacks(names)
    pressure = log.select(names).drop_nulls().to_numpy()
    if len(names) < 3 or len(pressure) < 100 or pressure.sum() <= 0:
        return
    right, up = thrust_centre(pressure.mean(axis=0, keepdims=True), areas, jack_levers(bearings))[0]
    off_invert = abs(np.degrees(np.arctan2(right, -up)))
    if machine.jack_clock is None and np.hypot(right, up) > LOPSIDED and off_invert > 45:
        yield (
            f"{names[pressure.mean(axis=0).argmax()]} pushes hardest, as the group at the invert "
            "usually does, but the default layout has it elsewhere. "
            "Set machine.jack_clock in drive.toml."
        )
    if machine.jack_area is None and "thrust" in log.columns:
        both = log.select(*names, "thrust").drop_nulls().to_numpy()
        area, *_ = np.linalg.lstsq(both[:, :-1], both[:, -1])
        misfit = np.std(both[:, -1] - both[:, :-1] @ area) if len(both) >= 100 else np.inf
        if (
            misfit < 0.02 * np.std(both[:, -1])
            and area.min() > 0
            and area.max() > 1.15 * area.min()
        ):
            shares = ", ".join(f"{share:.2f}" for share in area / np.median(area))
            yield (
                "The thrust column shows that the jack groups differ in piston area. "
                f"Set machine.jack_area = [{shares}] in drive.toml."
            )
