"""A table as its file holds it: the site's own headers, units and spellings."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.numbers import as_number, uses_decimal_comma

TOTALS = r"(?i)^\s*(grand total|totals?|sum|summe|average|mean|合计|总计|小计|平均值?)\s*[:：]?\s*$"


@dataclass(frozen=True)
class Table:
    name: str
    """Where it came from, as messages put it: a file, and a sheet where there are several."""
    frame: pl.DataFrame
    decimal_comma: bool = False

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame, separator: str = ",") -> Self:
        """Drop empty, total and repeated header rows, and type the wholly numeric columns."""
        text = [column for column, kind in frame.schema.items() if kind == pl.String]
        frame = frame.with_columns(
            pl.col(column).str.strip_chars().replace("", None) for column in text
        )
        if frame.width:
            first = frame.to_series(0)
            unwanted = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
            if first.dtype == pl.String:
                repeats = first.eq_missing(first.name) & (not first.name.isdigit())
                unwanted |= first.str.contains(TOTALS).fill_null(False) | repeats
            frame = frame.filter(~unwanted)
        if frame.is_empty():
            raise InputError(f"{name} has no rows of data. Check the export that made it.")
        decimal_comma = uses_decimal_comma(frame.select(text), separator)
        for column in text:
            numbers = as_number(frame[column], decimal_comma)
            if numbers.null_count() == frame[column].null_count():
                frame = frame.with_columns(numbers)
        return cls(name, frame, decimal_comma)

    def numbers(self, column: str) -> pl.Series:
        return as_number(self.frame[column], self.decimal_comma)
