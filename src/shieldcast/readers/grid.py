"""Tables that are laid out for the eye, and how they are brought to one header over plain rows.

A grid of cells may open with titles, tiers of names and a row of units. A survey may have its
rounds across the sheet, and a ground table may give a range of rings in one cell.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import polars as pl

from shieldcast.channels import ATTITUDE
from shieldcast.errors import InputError
from shieldcast.readers.cells import as_number
from shieldcast.readers.headers import (
    GROUND_WORDS,
    SURVEY_WORDS,
    UNITLESS,
    distinct,
    recognise,
    split_unit,
)
from shieldcast.readers.table import Table
from shieldcast.readers.times import MONTHS
from shieldcast.readers.units import is_unit

_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
_CLOCK = r"(?:[ T,]*(?:[上下]午)? ?\d{1,2}[:时][\d:.分秒]*(?: ?[ap]m)?(?: ?(?:z|[-+]\d\d:?\d\d))?)?"
_DATE = re.compile(
    rf"(?<![\d.])(?:\d{{1,4}}[-/.年 ]+(?:\d{{1,2}}|{_MONTH})[-/.月, ]+\d{{1,4}}日?"
    rf"|{_MONTH}[-/. ]+\d{{1,2}}[-/., ]+\d{{2,4}}|20\d{{6}}|4[2-9]\d{{3}}(?:\.\d+)?"
    rf"|(?P<yearless>\d{{1,2}}(?:月\d{{1,2}}日?|/\d{{1,2}}|[- ]{_MONTH})|{_MONTH}[- ]\d{{1,2}}))"
    rf"(?!\d){_CLOCK}",
    re.IGNORECASE,
)
_WEEKDAY = r"(?i)\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\(column \d+\)$"
_ROUND_WORDS = {"uplift", "elevation", "cumulative", "segment", "ring", "place", "date", "time"}

ELEVATION_SPREAD = 0.3
"""One ring's elevations, in m, lie this close together. Its uplifts, in mm, seldom do."""

RANGE = r"^(.*?\d)环? ?(?:[-–—~～至]+|to|\.\.) ?(.*\d)环?$"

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


@dataclass(frozen=True)
class Round:
    """What the header over one round of readings says."""

    clock: str
    """This is `time` or `shield_ring`, whichever the `moment` is given in."""
    moment: str
    quantity: str | None
    unit: str | None


def round_of(header: str) -> Round | None:
    """Return the round that a header names by its date or by the shield's ring, if it does."""
    name, unit = split_unit(re.sub(_WEEKDAY, "", header))
    date = _DATE.search(name)
    words = SURVEY_WORDS.meanings(_DATE.sub(" ", name, count=1))
    quantity = next((word for word in words if word in ("uplift", "elevation")), None)
    if date and set(words) <= _ROUND_WORDS:
        return Round("time", date[0], quantity, unit)
    numbers = [word for word in words if word.isdecimal()]
    # A bare number could count days, rounds or rings behind just as well.
    if len(numbers) == 1 and set(words) - _ROUND_WORDS == {"shield", *numbers}:
        return Round("shield_ring", numbers[0], quantity, unit)
    return None


def names_rings(header: str) -> bool:
    """Tell the header over the rings, which may be a corner such as `Ring \\ Date`."""
    words = set(SURVEY_WORDS.meanings(header))
    return bool(words & {"ring", "segment"}) and words <= {"ring", "segment", "date", "time"}


def by_reading(table: Table) -> Table:
    """Return a sheet of rounds with one row per reading, and any other table as it is."""
    rounds = {header: found for header in table.frame.columns if (found := round_of(header))}
    others = [header for header in table.frame.columns if header not in rounds]
    if not rounds or any((g := recognise(h)) and g.channel in ATTITUDE for h in others):
        return table
    first = _in_common(table.name, rounds)
    kept, spare = _columns_beside_rounds(others)
    # Numbers are spelled plainly, so that cells which are not numbers can share their column.
    cells = table.frame.select(list(rounds))
    numbers = pl.DataFrame([as_number(column, table.thousands) for column in cells])
    texts = [
        n.cast(pl.String).fill_null(c.cast(pl.String)) for n, c in zip(numbers, cells, strict=True)
    ]
    quantity = first.quantity or ("elevation" if _are_elevations(numbers, table) else "uplift")
    value = f"{quantity} across" + (f" ({first.unit})" if first.unit else "")
    frame = pl.concat(
        table.frame.select(
            *(pl.col(header).alias(name) for header, name in kept.items()),
            pl.lit(each.moment).alias(f"{first.clock} across"),
            text.alias(value),
            table.row_numbers.alias("row across"),
        )
        for each, text in zip(rounds.values(), texts, strict=True)
    ).filter(~pl.col(value).str.contains(r"^[-–—/\\]+$"))
    if frame.is_empty():
        raise InputError(f"{table.name} has no readings under its dates. Check the sheet.")
    notes = [
        f'{table.name}: "{header}" is not a round of readings, so is left out.' for header in spare
    ]
    if not first.quantity:
        other = "uplift" if quantity == "elevation" else "elevation"
        notes.append(
            f"{table.name} does not say what its figures are. They look like {quantity}, and are "
            f'read so. To change that: --map "{value}={other}".'
        )
    return replace(
        table,
        frame=frame.drop("row across"),
        rows=frame["row across"],
        thousands="",
        notes=(*table.notes, *notes),
    )


def _in_common(name: str, rounds: dict[str, Round]) -> Round:
    """Return what the rounds have in common. One header may say it for all."""
    for header in rounds:
        if (date := _DATE.search(header)) and date["yearless"]:
            raise InputError(
                f'{name}, column "{header}": the date has no year. Write it in full, as in '
                "2024-03-13."
            )
    stated = [
        {getattr(each, part) for each in rounds.values()} - {None}
        for part in ("clock", "quantity", "unit")
    ]
    if mixed := next((values for values in stated if len(values) > 1), None):
        raise InputError(
            f"{name}: its headers mix {' and '.join(sorted(mixed))}. "
            "Keep one of them on this sheet, and move the other to a sheet of its own."
        )
    clock, quantity, unit = stated
    return Round(clock.pop(), "", min(quantity, default=None), min(unit, default=None))


def _columns_beside_rounds(headers: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Return the columns that go with each reading, by their new names, and those that may not.

    A date or an uplift beside the rounds is the ring's own: its day of building, or a total.
    """
    kept: dict[str, str] = {}
    spare = []
    for header in headers:
        guess = recognise(header, SURVEY_WORDS)
        if guess and guess.channel not in ("ring", "built_elevation"):
            spare.append(header)
        else:
            corner = not guess and names_rings(header) and "ring" not in (*headers, *kept.values())
            kept[header] = "ring" if corner else header
    return kept, spare


def _are_elevations(numbers: pl.DataFrame, table: Table) -> bool:
    """Tell elevations: they lie near the as-built one, or have three decimals and hardly move."""
    least, most = pl.min_horizontal(pl.all()), pl.max_horizontal(pl.all())
    for cells in table.frame:
        if (guess := recognise(cells.name, SURVEY_WORDS)) and guess.channel == "built_elevation":
            apart = (most - as_number(cells, table.thousands)).abs().median()
            return bool(numbers.select(apart < ELEVATION_SPREAD).item())
    fine = ((most - most.round(2)).abs() > 1e-9).mean() > 0.5
    off_zero = most.abs().median() > ELEVATION_SPREAD
    steady = (most - least).median() < ELEVATION_SPREAD
    return bool(numbers.select(fine & off_zero & steady).item())


def with_ends(table: Table) -> Table:
    """Return a table with each column of ranges parted into its two ends."""
    frame = table.frame
    for cells in table.frame.select(pl.selectors.string()):
        guess = recognise(cells.name, GROUND_WORDS)
        if guess and guess.channel in ("ring", "chainage"):
            ends = cells.str.extract_groups(RANGE).struct.unnest()
            if 2 * ends["1"].count() >= max(cells.count(), 1):
                unit = f" ({guess.unit})" if guess.unit else ""
                frame = frame.drop(cells.name).with_columns(
                    end.fill_null(cells).alias(f"{guess.channel}_{name}{unit}")
                    for end, name in zip(ends, ("from", "to"), strict=True)
                )
    return replace(table, frame=frame)
