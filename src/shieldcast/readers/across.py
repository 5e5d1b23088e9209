"""Sheets that need reshaping: surveys with their rounds across, and ranges of rings in one cell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from shieldcast.channels import ATTITUDE
from shieldcast.errors import InputError
from shieldcast.readers.cells import as_number
from shieldcast.readers.headers import GROUND_WORDS, SURVEY_WORDS, recognise, split_unit
from shieldcast.readers.table import Table
from shieldcast.readers.times import MONTHS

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
