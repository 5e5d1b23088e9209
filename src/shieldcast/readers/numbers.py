"""Numbers as sites write them."""

import polars as pl

EVIDENCE_ROWS = 5000
CHAINAGE = r"^[A-Za-z]{0,4}(\d+)\+(\d{3}(?:\.\d*)?)$"
"""Kilometres plus metres, as in K12+340.5 or YDK3+020."""


def _grouped(thousands: str, decimal: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?:[{decimal}]\d*)?$"


def uses_decimal_comma(text: pl.DataFrame, separator: str) -> bool:
    """Tell a file's decimal mark from the cells that can be read only one way."""
    if not text.width:
        return False
    cells = pl.concat([column.rename("") for column in text.head(EVIDENCE_ROWS)])

    def marked(decimal: str, other: str) -> tuple[int, int]:
        found = cells.filter(cells.str.contains(rf"^[-+−]?[\d {other}]*[{decimal}]\d+$"))
        return int((~found.str.contains(_grouped(decimal, other))).sum()), len(found)

    (commas, possible), (points, _) = marked(",", "."), marked(".", ",")
    if commas or points:
        return commas > points
    return separator != "," and possible > 0


def as_number(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Return cells as floats, with null for any that is not a finite number."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        numbers = cells.cast(pl.Float64)
    elif cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        numbers = pl.Series(cells.name, dtype=pl.Float64).clear(len(cells))
    else:
        text = cells.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if decimal_comma or numbers.null_count() > text.null_count():
            numbers = _spelled(text, decimal_comma)
    return numbers.to_frame().select(pl.when(pl.first().is_finite()).then(pl.first())).to_series()


def _spelled(text: pl.Series, decimal_comma: bool) -> pl.Series:
    thousands, decimal = ".," if decimal_comma else ",."
    cell = pl.first()
    plain = text.str.replace_many(
        ["−", " ", "\u00a0", "\u202f", "'"], ["-", "", "", "", ""]
    ).to_frame()
    plain = plain.select(
        pl.when(cell.str.contains(_grouped(thousands, decimal)))
        .then(cell.str.replace_all(thousands, "", literal=True))
        .otherwise(cell)
        .str.replace(",", ".", literal=True)
    )
    return plain.select(
        cell.str.replace(CHAINAGE, "${1}${2}").cast(pl.Float64, strict=False)
    ).to_series()
