"""Text files with a comma, semicolon, tab or bar between cells."""

import csv
import io
from itertools import islice
from pathlib import Path
from statistics import median

import polars as pl
from charset_normalizer import from_path

from shieldcast.errors import InputError
from shieldcast.readers.grid import OPENING_ROWS, find_header
from shieldcast.readers.table import Table

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"]
SEPARATORS = "\t;|,"
"""Commas come last, since a tie means that they are decimal marks."""


def read(path: Path) -> list[Table]:
    decoded = from_path(path, cp_isolation=ENCODINGS, threshold=0.5).best()
    not_a_table = InputError(
        f"{path.name} is not a table of rows and columns. Export the log as CSV, Excel or Parquet."
    )
    if decoded is None:
        raise not_a_table
    text = str(decoded).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise InputError(f"{path.name} is empty. Check the export that made it.")
    try:
        openings = {separator: _opening(text, separator) for separator in SEPARATORS}
        separator = _separator(openings)
        if separator is None:
            raise not_a_table
        header = find_header([cells for cells, _ in openings[separator]])
        skipped = openings[separator][header.first_row - 1][1] if header.first_row else 0
        frame = _body(text[skipped:], separator, header.names)
    except (csv.Error, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{path.name} cannot be read as a table: {cause}. Look for a row with a stray quote "
            "mark or with more cells than the header, or export the log again."
        ) from None
    return [Table.of(path.name, frame, separator)]


def _opening(text: str, separator: str) -> list[tuple[list[str], int]]:
    """Return the first rows, each with the place in the text where it ends."""
    stream = io.StringIO(text[:2_000_000])
    rows = csv.reader(iter(stream.readline, ""), delimiter=separator)
    return [(cells, stream.tell()) for cells in islice(rows, OPENING_ROWS)]


def _separator(openings: dict[str, list[tuple[list[str], int]]]) -> str | None:
    for separator, rows in openings.items():
        widths = [len(cells) for cells, _ in rows if cells]
        if median(widths[len(widths) // 2 :]) > 1:
            return separator
    return None


def _body(text: str, separator: str, names: list[str]) -> pl.DataFrame:
    last_line = text[text.rfind("\n") + 1 :]
    # A logger stopped in mid-line leaves a number cut short, which would read as a real one.
    if last_line.count(separator) < len(names) - 1:
        text = text.removesuffix(last_line)
    # The blank header fixes the number of columns, whatever the first row holds.
    body = (separator * (len(names) - 1) + "\n" + text).encode()
    schema = dict.fromkeys(names, pl.String)
    return pl.read_csv(body, separator=separator, has_header=False, schema=schema).slice(1)
