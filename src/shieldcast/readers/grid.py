"""Where the table is in a grid of cells that may open with titles, blank rows and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from shieldcast.readers.units import is_unit

OPENING_ROWS = 100
"""The header must lie within this many rows of the top."""

_VALUE = re.compile(r"[-+−.]?\d[\d\s.,:/+\-TZeE年月日']*(?:[AP]M)?")


@dataclass(frozen=True)
class Header:
    names: list[str]
    """One for each column, all different. A column with no header is named by its number."""
    first_row: int
    """The row at which the data begins."""


def find_header(opening: Sequence[Sequence[str | None]]) -> Header:
    rows = [[" ".join((cell or "").split()) for cell in row] for row in opening]
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    filled = [[cell for cell in row if cell] for row in rows]
    widest = max(map(len, filled), default=0)
    wide = [at for at, cells in enumerate(filled) if cells and 2 * len(cells) > widest]
    labels = [at for at in wide if _are_labels(filled[at])]
    if not labels:
        return Header(_distinct([""] * width), wide[0] if wide else 0)
    at = max(labels, key=lambda at: len(set(filled[at])))
    names = rows[at]
    below = next((later for later in range(at + 1, len(rows)) if filled[later]), at)
    units = [cell.strip("()[]（）") for cell in rows[below]]
    if below > at and _are_labels(filled[below]) and any(map(is_unit, units)):
        names = [
            f"{name} ({unit})" if is_unit(unit) else name
            for name, unit in zip(names, units, strict=True)
        ]
        at = below
    return Header(_distinct(names), at + 1)


def _are_labels(cells: Sequence[str]) -> bool:
    counting = len(cells) > 2 and list(cells) == [str(n + 1) for n in range(len(cells))]
    return counting or 3 * sum(bool(_VALUE.fullmatch(cell)) for cell in cells) < len(cells)


def _distinct(names: Sequence[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for number, name in enumerate(names, start=1):
        name = name or str(number)
        distinct[f"{name} (column {number})" if name in distinct else name] = None
    return list(distinct)
