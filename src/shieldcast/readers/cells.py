"""Numbers and text as sites and spreadsheets write them in a cell."""

from contextlib import suppress

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.units import factor

EVIDENCE_ROWS = 5000
EITHER_WAY = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
"""The one spelling whose mark could set off either the decimals or the thousands."""

CHAINAGE = r"^(?:[A-Za-z]{1,4} ?(\d+) ?\+ ?(\d{1,3})|(\d+)\+(\d{3}))([.,]\d+)?$"
"""Kilometres plus metres, as in K12+340.5 or YDK3+020. A bare 12+34 may be in feet, so is not."""

_WITH_UNIT = r"^(.*\d) ?([^\d\s.,()-].*)$"

START = r"(^|[;\t\r\n])"
"""Where a cell begins, also for an Excel that parts cells at semicolons."""
FORMULA = r"""('*[ "]*[-=+@＝＋－＠])"""
NUMBER = r"^[-+]\d+(\.\d+)?$"


def _shows_decimals(cells: pl.Series, mark: str) -> int:
    clear = cells.str.contains(rf"^[-+−]?(?:\d*|[\d ']+(?:[^{mark}\d]\d{{3}})+)[{mark}]\d+$")
    return int((clear & ~cells.str.contains(EITHER_WAY)).sum())


def decimal_mark(text: pl.DataFrame) -> str | None:
    """Tell a file's decimal mark from the cells that can be read only one way, if it has any."""
    cells = pl.concat([pl.Series(dtype=pl.String), *text.head(EVIDENCE_ROWS)])
    commas, points = (_shows_decimals(cells.rechunk(), mark) for mark in ",.")
    return "," if commas > points else "." if points else None


def as_number(cells: pl.Series, thousands: str) -> pl.Series:
    """Return cells as floats, with null for any that is not a finite number.

    `thousands` is the mark that makes 1,234 or 1.234 a whole number in this file, if either does.
    """
    if cells.dtype.is_temporal():
        return pl.Series(cells.name, dtype=pl.Float64).clear(len(cells))
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and (thousands == "." or numbers.count() < cells.count()):
        numbers = _spelled(cells, thousands)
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


def _spelled(text: pl.Series, thousands: str) -> pl.Series:
    text = (
        text.str.normalize("NFKC")
        .str.replace(r"^(?:[−–] ?|- )", "-")
        .str.replace(r"^\((\d.*)\)$|^(\d.*)-$", "-${1}${2}")
        .str.strip_prefix("+")
    )
    if thousands and _shows_decimals(text, thousands) > _shows_decimals(
        text, ".,".replace(thousands, "")
    ):
        thousands = ""  # This column comes from another program than the rest.
    cell = pl.first()
    plain = cell
    for mark in " '’,.":
        decimals = ".,".replace(mark, "")
        grouped = cell.str.contains(rf"^-?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{decimals}]\d*)?$")
        if mark != thousands:
            grouped &= ~cell.str.contains(EITHER_WAY)
        plain = pl.when(grouped).then(cell.str.replace_all(mark, "", literal=True)).otherwise(plain)
    numbers = plain.str.replace(",", ".").cast(pl.Float64, strict=False)
    return text.to_frame().select(numbers).to_series()


def guarded(frame: pl.DataFrame) -> pl.DataFrame:
    def guard(text: pl.Expr) -> pl.Expr:
        marked = text.str.replace_all(START + FORMULA, "${1}'${2}")
        return pl.when(text.str.contains(NUMBER)).then(text).otherwise(marked)

    texts = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    frame = frame.with_columns(guard(texts.cast(pl.String)))
    headers = pl.select(guard(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    return frame.rename(dict(zip(frame.columns, headers, strict=True)))


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    """Undo `guarded` in the cells."""
    return frame.with_columns(pl.col(pl.String).str.replace_all(f"{START}'{FORMULA}", "${1}${2}"))
