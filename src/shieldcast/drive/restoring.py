"""Gives tables that were undone the meaning they had, without changing that of any other table.

The column map has one line for each header. Where a header has come to mean something else, the
restored column is therefore renamed, and gets a line of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

from shieldcast.drive import settings_file
from shieldcast.drive.repeats import by_file
from shieldcast.drive.store import Drive
from shieldcast.readers.columns import IGNORE, Column
from shieldcast.readers.headers import fold, split_unit
from shieldcast.readers.mapping import columns_of
from shieldcast.readers.parts import set_aside
from shieldcast.readers.table import Table
from shieldcast.readers.undone import UndoneTable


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
            drive = replace(drive, toml=settings_file.with_columns(drive.toml, lines))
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
    return set_aside(renamed) if parts[0].part else list(renamed)
