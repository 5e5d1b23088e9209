"""What looks wrong in a drive's log, in sentences."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from shieldcast.channels import ADVANCING_SPEED, ATTITUDE, channel, family, numbered
from shieldcast.drive.store import Drive
from shieldcast.geometry.jacks import jack_levers, thrust_centre
from shieldcast.readers.mapping import columns_of

LOPSIDED = 0.08
"""A mean thrust centre this many radii out shows which way is down: the lower jacks push harder."""


def review(drive: Drive) -> list[str]:
    log = drive.log
    if "advance_speed" in log.columns:
        log = log.filter(pl.col("advance_speed") >= ADVANCING_SPEED)
    return [*_cells(drive), *_rows(drive), *_sizes(drive.log), *_jacks(log, drive)]


def _cells(drive: Drive) -> Iterator[str]:
    for table, frame in zip(drive.tables, drive.frames, strict=True):
        for header, column in columns_of(table, drive.settings.columns).items():
            name = "time" if column.is_time else column.channel
            if (
                name in frame.columns
                and frame[name].null_count() > table.frame[header].null_count()
            ):
                unread = table.frame[header].filter(frame[name].is_null()).drop_nulls()
                yield (
                    f'{table.name}, column "{header}": {len(unread):,} cells cannot be read, '
                    f'such as "{unread[0]}". They count as missing.'
                )


def _rows(drive: Drive) -> Iterator[str]:
    log = drive.log
    if lost := sum(frame.height for frame in drive.frames) - log.height:
        yield (
            f"{lost:,} imported rows repeat the time or ring of another, or have none. Where rows "
            "disagree, the one imported last is used."
        )
    if "ring" in log.columns and not any("ring" in frame.columns for frame in drive.frames):
        yield (
            f"There is no ring column, so rings 1 to {log['ring'][-1]} are counted from the jack "
            "strokes falling back. They are not the site's own ring numbers."
        )


def _sizes(log: pl.DataFrame) -> Iterator[str]:
    odd: dict[str, list[float]] = {}
    for column in log.drop("time", "ring", strict=False):
        if column.name in ATTITUDE and log.height > 20 and column.min() == column.max():
            yield f"{column.name} always reads {column.drop_nulls()[0]:g}. Is its sensor on?"
        sizes = column.abs().filter(column != 0)
        if len(sizes):
            odd.setdefault(family(column.name), []).append(sizes.quantile(0.75) or 0.0)
    for name, typical in odd.items():
        meaning = channel(name.replace("_N", "_1"))
        if not meaning.usual[0] <= (size := max(typical)) <= meaning.usual[1]:
            yield (
                f"{name} is often about {size:.4g} {meaning.unit}, which is unlike a working "
                "machine. Check its unit under [columns] in drive.toml."
            )


def _jacks(log: pl.DataFrame, drive: Drive) -> Iterator[str]:
    machine = drive.settings.machine
    names = numbered("jack_pressure", log.columns)
    bearings, areas = machine.jacks(names)
    pressure = log.select(names).drop_nulls().to_numpy()
    if len(names) < 3 or len(pressure) < 100:
        return
    right, up = thrust_centre(pressure.mean(axis=0, keepdims=True) * areas, jack_levers(bearings))[
        0
    ]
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
