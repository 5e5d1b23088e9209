"""Finds the header in a grid of cells that may open with titles, tiers of names and units."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from shieldcast.readers.across import names_rings, round_of
from shieldcast.readers.headers import (
    UNITLESS,
    distinct,
    recognise,
    split_unit,
)
from shieldcast.readers.units import is_unit

OPENING_ROWS = 100
"""The header must lie within this many rows of the top."""

TITLE_ROWS = 20

VALUE = re.compile(r"[-+−.]?\d[\d .,:/+\-TZeE年月日']*(?:[AP]M)?|[A-Z]{1,4}\d+\+\d[\dA-Z.,+~～-]*")

Row = list[str]


@dataclass(frozen=True)
class Header:
    """The names of a grid's columns, and the rows that they take, counted from 0."""

    names: list[str]
    """Each column has a distinct name, which is its number if it has no header."""
    top: int
    """No row above this one has a part in the names."""
    first_row: int
    """The data begins at this row."""
    width: int
    """The header's own rows have this many cells."""

    @property
    def named(self) -> int:
        """Return how many columns there are up to the last that has a name."""
        return max(at + 1 for at, name in enumerate(self.names) if at == 0 or name != str(at + 1))


def find_header(opening: Sequence[Sequence[str | None]]) -> Header:
    """Find the header among a grid's first rows, and join its tiers and units into names."""
    width = max(map(len, opening), default=0)
    rows = [
        [" ".join((cell or "").split()) for cell in row] + [""] * (width - len(row))
        for row in opening
    ]
    widest = max(map(_filled, rows), default=0)
    wide = [at for at, row in enumerate(rows) if 2 * _filled(row) >= max(widest, 3)]
    if across := _header_of_dates(rows, wide):
        return across
    labels = [at for at in wide if 3 * _values(rows[at]) < _filled(rows[at])]
    # Whatever follows three rows of data on end is no title, so the header is not down there.
    data = {at for at in wide if at not in labels and labels and at > labels[0]}
    end = min((at for at in data if {at + 1, at + 2} <= data), default=len(rows))
    if wide and _is_numbering(rows[wide[0]]):
        return Header(distinct(rows[wide[0]]), wide[0], wide[0] + 1, len(opening[wide[0]]))
    if not labels or len([at for at in wide if at < labels[0]]) > len(wide) / 2:
        first = wide[0] if wide else 0
        return Header(distinct([""] * width), first, first, width)

    top = max((at for at in labels if at < end), key=lambda at: len(_words(rows[at])))
    names, last = rows[top], top
    if tiered := top > 0 and _is_tier(rows[top - 1]):
        names = _stacked(rows[top - 1], names, titled=True)
    for at in range(top + 1, len(rows)):
        if _is_tier(rows[at], least=1) and _is_units(rows[at]):
            names = [_with_unit(name, unit) for name, unit in zip(names, rows[at], strict=True)]
        elif _is_tier(rows[at]) and at == top + 1:
            names = _stacked(names, rows[at], titled=False)
        elif _filled(rows[at]) and not (_is_numbering(rows[at]) and _filled(rows[at]) > 3):
            break
        last = at
    return Header(distinct(names), top - tiered, last + 1, max(map(len, opening[top : last + 1])))


def is_data(row: Row) -> bool:
    """Tell a row of data from a further tier of names, units or column numbers."""
    return _values(row) > 0 and not (_is_numbering(row) and _filled(row) > 3)


def _header_of_dates(rows: list[Row], wide: list[int]) -> Header | None:
    """Find a survey's header of dates, which would otherwise pass for a row of data."""
    for at in wide[:TITLE_ROWS]:
        row, above = rows[at], rows[at - 1] if at else [""] * len(rows[at])
        dates = [cell for cell in row if cell and round_of(cell)]
        if not dates or _values(row) > _values(dates):
            continue
        names = _dated_names(above, row)
        body = [later for later in range(at + 1, len(rows)) if _filled(rows[later])]
        if body and _is_tier(rows[body[0]], least=1) and _is_units(rows[body[0]]):
            names = list(map(_with_unit, names, rows[body.pop(0)]))
        # One date may be a title's, or the first row of a log. Several are a header.
        keyed = any(map(names_rings, names if dates[1:] else row))
        opening = bool(dates[1:]) and at == wide[0] and row[0] not in dates
        first = rows[body[0]] if body else []
        under_dates = [below for cell, below in zip(row, first, strict=False) if cell in dates]
        if (keyed or opening) and _values(first) and not any(map(_is_date, under_dates)):
            return Header(distinct(names), max(at - 1, 0), body[0], len(row))
    return None


def _dated_names(upper: Row, lower: Row) -> Row:
    """Return a row of dates, with what the tier above says of them, such as `Uplift (mm)`."""
    names = []
    for above, group, below in zip(upper, _unmerged(upper), lower, strict=True):
        both = f"{group} {below}"
        tells = below and round_of(both) and not names_rings(group)
        names.append(both if tells else below or above)
    return names


def _unmerged(row: Row) -> Iterator[str]:
    """Repeat each cell over the blank ones after it, since a merged cell is written once."""
    return accumulate(row, lambda before, cell: cell or before)


def _is_date(cell: str) -> bool:
    return bool(round_of(cell)) and not cell.replace(".", "", 1).isdecimal()


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _values(row: Row) -> int:
    return sum(bool(VALUE.fullmatch(cell)) for cell in row)


def _words(row: Row) -> set[str]:
    return {cell for cell in row if cell and not VALUE.fullmatch(cell) and not is_unit(cell)}


def _is_tier(row: Row, least: int = 2) -> bool:
    return _filled(row) >= least and not _values(row)


def _is_units(row: Row) -> bool:
    return any(is_unit(_bare(cell)) for cell in row)


def _is_numbering(row: Row) -> bool:
    """Tell column or register numbers from data: they count from the start, or rise for long."""
    if not all(cell.isdecimal() for cell in row if cell):
        return False
    numbers = [int(cell) for cell in row if cell]
    steps = [after - before for before, after in pairwise(numbers)]
    counting = len(steps) > 1 and numbers[0] <= 1 and set(steps) == {1}
    return counting or (len(steps) > 7 and min(steps) > 0)


def _stacked(upper: Row, lower: Row, *, titled: bool) -> Row:
    """Join two tiers of headers, such as Head over Horizontal.

    If `titled`, the upper may be a mere title, so it counts only where that gives a meaning.
    """
    names = []
    for above, group, below in zip(upper, _unmerged(upper), lower, strict=True):
        both = f"{group} {below}".strip() if below else above
        plain = recognise(below) or (titled and below)
        names.append(below if plain and not recognise(both) else both)
    return names


def _bare(unit: str) -> str:
    return unit.strip("()[]（）【】-–—/ ")


def _with_unit(name: str, cell: str) -> str:
    """Keep a unit that is not known too, so that the column is not read as if it had none."""
    unit, guess = _bare(cell), recognise(name)
    if not unit or (guess and guess.channel in UNITLESS) or split_unit(name)[1] == unit:
        return name
    return name if f"({unit})" in name else f"{name} ({unit})"
