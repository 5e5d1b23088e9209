"""Cells as sites and spreadsheets write them: rows of data, numbers, and guarded formulas."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.headers import POINT_WORDS, distinct, recognise
from shieldcast.readers.units import factor

SUMMARY = (
    r"(?i)^((grand |sub)?totals?|sum|summe|average|avg|mean|max(imum)?|min(imum)?"
    r"|合 *计|总 *计|小计|平均值?|最[大小]值?) *[:：.]?$"
)
LABEL_COLUMNS = 3
FOOTER_ROWS = 5
"""A summary's label is looked for in the first columns: among figures, or in the last rows."""

FIGURES = r"^-?[0-9][-0-9 .,:/+TZ]*$"

EVIDENCE_ROWS = 5000
TYPING_ROWS = 100
AMBIGUOUS = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
"""In this one spelling, the mark could set off either the decimals or the thousands."""

CHAINAGE = r"^(?:[A-Za-z]{1,4} ?(\d+) ?\+ ?(\d{1,3})|(\d+)\+(\d{3}))([.,]\d+)?$"
"""This is kilometres plus metres, as in K12+340.5 or YDK3+020. A bare 12+34 may be in feet."""

_WITH_UNIT = r"^(.*\d) ?([^\d\s.,()-].*)$"

CELL_START = r"(^|[;\t\r\n])"
"""A cell begins here, also for an Excel that splits cells at semicolons."""
FORMULA = r"""('*[ "]*[-=+@＝＋－＠])"""
NUMBER = r"^[-+]\d+(\.\d+)?$"


@dataclass(frozen=True)
class Cells:
    """The cells below a header, before any text is read as numbers."""

    name: str
    frame: pl.DataFrame
    rows: pl.Series
    """These are the rows' numbers in their file."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame, rows: pl.Series | None = None) -> Self:
        """Take a frame with any headers and types. `rows` are counted from 1, unless given."""
        rows = pl.int_range(1, frame.height + 1, eager=True) if rows is None else rows
        headers = zip(frame, distinct(frame.columns), strict=True)
        return cls(name, pl.DataFrame([_plain(c.alias(header)) for c, header in headers]), rows)

    def data(self) -> Self:
        """Return the cells without the empty rows, the repeated headers and the summaries."""
        if self.frame.is_empty() or _all_figures(self.frame.to_series()):
            return self
        cells = self._without(_blank_rows(self.frame))
        if cells.frame.is_empty():
            return cells
        cells = cells._without(_repeated_headers(self.name, cells.frame))
        if not (summaries := _summaries(cells.frame)).any():
            return cells
        note = f"{self.name}: rows of totals or averages are left out ({summaries.sum()})."
        return replace(cells._without(summaries), notes=(*self.notes, note))

    def _without(self, dropped: pl.Series) -> Self:
        if not dropped.any():
            return self
        return replace(self, frame=self.frame.filter(~dropped), rows=self.rows.filter(~dropped))


def has_data(frame: pl.DataFrame) -> bool:
    """Tell whether any row is neither empty nor a summary."""
    cells = Cells.of("", frame).frame
    return not cells.is_empty() and not (_blank_rows(cells) | _summaries(cells)).all()


def _plain(cells: pl.Series) -> pl.Series:
    """Return cells as numbers, times or text, with null for NaN and for what is none of those."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Null):
        return pl.Series(cells.name, dtype=pl.Float64).clear(len(cells))
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 86_400e6  # In days, as Excel keeps it.
    if cells.dtype.is_float():
        return cells.fill_nan(None) if math.isnan(cells.sum()) else cells
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells


def _trimmed(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().replace("", None) if cells.dtype == pl.String else cells


def _filled_columns(frame: pl.DataFrame) -> Iterator[pl.Series]:
    return (cells for cells in map(_trimmed, frame) if cells.count())


def _all_figures(first: pl.Series) -> bool:
    """Tell whether every row opens with a number or a time, and so is surely one of data."""
    return not first.has_nulls() and (first.dtype != pl.String or first.str.contains(FIGURES).all())


def _blank_rows(frame: pl.DataFrame) -> pl.Series:
    blank = _trimmed(frame.to_series()).is_null()
    if not blank.any():
        return blank
    suspects = frame.filter(blank).with_columns(
        pl.col(pl.String).str.strip_chars().replace("", None)
    )
    empty = suspects.select(pl.all_horizontal(pl.all().is_null())).to_series()
    return blank.scatter(blank.arg_true(), empty)


def _repeated_headers(name: str, frame: pl.DataFrame) -> pl.Series:
    """Mark the headers of further exports pasted below the first, which must match its own."""
    first = next(_filled_columns(frame))
    words = [header for header in frame.columns if not header.isdigit()]
    repeats = first.cast(pl.String).is_in(words if first.dtype == pl.String else [])
    for row in frame.filter(repeats).iter_rows(named=True):
        for header, cell in row.items():
            if isinstance(cell, str) and not header.startswith(" ".join(cell.split())):
                raise InputError(
                    f'{name}: the header changes part-way, and "{cell.strip()}" takes the column '
                    f'of "{header}". Split the file there, and import both parts.'
                )
    return repeats.fill_null(False)


def _summaries(frame: pl.DataFrame) -> pl.Series:
    footer = pl.int_range(frame.height, eager=True) >= frame.height - FOOTER_ROWS
    found = pl.repeat(False, frame.height, eager=True)
    unlabelled = ~found
    for cells in islice(_filled_columns(frame), LABEL_COLUMNS):
        if cells.dtype == pl.String and (words := cells.str.contains(SUMMARY)).any():
            labels = words.fill_null(False) & unlabelled
            figures = 2 * cells.str.contains(r"\d").sum() >= cells.filter(~labels).count()
            if figures or not (labels & ~footer).any():
                found |= labels
        if not (unlabelled := unlabelled & cells.is_null()).any():
            break
    return found


def _shows_decimals(cells: pl.Series, mark: str) -> int:
    """Count the cells in which `mark` can only set off the decimals."""
    clear = cells.str.contains(rf"^[-+−]?(?:\d*|[\d ']+(?:[^{mark}\d]\d{{3}})+)[{mark}]\d+$")
    return int((clear & ~cells.str.contains(AMBIGUOUS)).sum())


def decimal_mark(text: pl.DataFrame) -> str | None:
    """Tell a file's decimal mark from the cells that can be read only one way, if it has any."""
    cells = pl.concat([pl.Series(dtype=pl.String), *text.head(EVIDENCE_ROWS)], rechunk=True)
    cells = cells.str.strip_chars()
    commas, points = (_shows_decimals(cells, mark) for mark in ",.")
    return "," if commas > points else "." if points else None


def ambiguous(text: pl.Series) -> pl.Series:
    """Return the cells whose comma could set off either decimals or thousands."""
    commas = text.filter(text.str.contains(",", literal=True)).str.strip_chars()
    return commas.filter(commas.str.contains(AMBIGUOUS))


def with_numbers(frame: pl.DataFrame, thousands: str) -> pl.DataFrame:
    """Return a frame with its wholly numeric text as floats, and its other text trimmed."""
    text = pl.col(pl.String)
    if thousands == ".":
        text = pl.when(~text.str.contains(".", literal=True)).then(text.str.replace(",", "."))
    # Most columns hold only plainly spelled numbers, and one cast reads them all.
    plain = frame.select(text.cast(pl.Float64, strict=False)).to_dict()
    return pl.DataFrame(
        (_typed(cells, plain[cells.name], thousands) if cells.name in plain else cells).rechunk()
        for cells in frame
    )


def _typed(text: pl.Series, plain: pl.Series, thousands: str) -> pl.Series:
    guess = recognise(text.name, POINT_WORDS)
    if guess and guess.channel == "point" and text.str.contains(r"[.,]\d*0\s*$").any():
        return _trimmed(text)  # As a number, point 10.10 would be point 10.1.
    if plain.count() == text.count() and math.isfinite(plain.sum()):
        return plain
    text = _trimmed(text)
    # The first rows show most columns of text to be so, at far less cost than all of them.
    for some in [text.head(TYPING_ROWS), text] if len(text) > TYPING_ROWS else [text]:
        if (numbers := as_number(some, thousands)).count() < some.count():
            return text
    return numbers


def as_number(cells: pl.Series, thousands: str) -> pl.Series:
    """Return cells as floats, with null for any that is not a finite number.

    `thousands` is the mark that makes 1,234 or 1.234 a whole number in this file, if either does.
    """
    if cells.dtype.is_temporal():
        return pl.Series(cells.name, dtype=pl.Float64).clear(len(cells))
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and (thousands == "." or numbers.count() < cells.count()):
        numbers = _spelled(cells, thousands)
    return finite(numbers)


def finite(numbers: pl.Series) -> pl.Series:
    """Return floats with null for NaN and infinity. Their sum shows quickly if there is any."""
    if math.isfinite(numbers.sum()):
        return numbers
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def measured(cells: pl.Series, thousands: str, multiplier: float, target: str) -> pl.Series:
    """Return cells in the unit `target`. One that states its own unit needs no `multiplier`."""
    numbers = as_number(cells, thousands) * multiplier
    if cells.dtype != pl.String or not target:
        return numbers
    text = cells.str.normalize("NFKC")
    parts = text.str.extract_groups(_WITH_UNIT).struct.unnest()
    factors = {}
    for unit in parts["2"].drop_nulls().unique():
        with suppress(InputError):
            factors[unit] = factor(unit, target)
    sizes = parts["2"].replace_strict(factors, default=None, return_dtype=pl.Float64)
    numbers = numbers.fill_null(as_number(parts["1"], thousands) * sizes)
    if target == "m":
        part = text.str.extract_groups(CHAINAGE).struct.unnest()
        metres = pl.coalesce("1", "3") + pl.coalesce("2", "4").str.zfill(3)
        decimals = pl.col("5").str.replace(",", ".").fill_null("")
        numbers = numbers.fill_null(part.select(metres + decimals).to_series().cast(pl.Float64))
    return numbers


def metres_of(chainage: str) -> float | None:
    """Return a chainage that is written as 12340.5 or K12+340.5, or None if it is neither."""
    metres: float | None = measured(pl.Series([chainage.strip()]), "", 1.0, "m").item()
    return metres


def _spelled(text: pl.Series, thousands: str) -> pl.Series:
    """Read numbers such as −2.5, (2.5), 2.5-, 1'234 and 1.234,5."""
    text = (
        text.str.normalize("NFKC")
        .str.replace(r"^(?:[−–] ?|- )", "-")
        .str.replace(r"^\((\d.*)\)$|^(\d.*)-$", "-${1}${2}")
        .str.strip_prefix("+")
    )
    decimal = ".,".replace(thousands, "")
    if thousands and _shows_decimals(text, thousands) > _shows_decimals(text, decimal):
        thousands = ""  # This column comes from another program than the rest.
    cell = pl.first()
    plain = cell
    for mark in " '’,.":
        decimals = ".,".replace(mark, "")
        grouped = cell.str.contains(rf"^-?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{decimals}]\d*)?$")
        if mark != thousands:
            grouped &= ~cell.str.contains(AMBIGUOUS)
        plain = pl.when(grouped).then(cell.str.replace_all(mark, "", literal=True)).otherwise(plain)
    numbers = plain.str.replace(",", ".").cast(pl.Float64, strict=False)
    return text.to_frame().select(numbers).to_series()


def guarded(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text or header that a spreadsheet would run as a formula."""

    def guard(text: pl.Expr) -> pl.Expr:
        marked = text.str.replace_all(CELL_START + FORMULA, "${1}'${2}")
        return pl.when(text.str.contains(NUMBER)).then(text).otherwise(marked)

    texts = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    frame = frame.with_columns(guard(texts.cast(pl.String)))
    headers = pl.select(guard(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    return frame.rename(dict(zip(frame.columns, headers, strict=True)))


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    """Undo `guarded` in the cells."""
    return frame.with_columns(
        cells.str.replace_all(f"{CELL_START}'{FORMULA}", "${1}${2}")
        for cells in frame
        if cells.dtype == pl.String and cells.str.contains("'", literal=True).any()
    )
