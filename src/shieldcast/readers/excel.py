"""Workbooks: each sheet that holds anything is a table."""

import logging
from functools import reduce
from pathlib import PurePosixPath
from typing import IO
from zipfile import is_zipfile

import fastexcel
import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.cells import has_data
from shieldcast.readers.files import (
    COLUMNS,
    LINE_BYTES,
    MB,
    SHEET_CELLS,
    File,
    check_limit,
    members,
    open_archive,
)
from shieldcast.readers.grid import OPENING_ROWS, find_header
from shieldcast.readers.table import Table

for _library in ("fastexcel", "calamine"):
    # They warn of every empty column and chart, which would be printed among the results.
    logging.getLogger(_library).addHandler(logging.NullHandler())

CELL = r"""\br\s*=\s*["'][A-Za-z]+\d+["'](?:[^<>]*[^<>/])?>"""
"""This matches the place of a cell that holds something, and not one that is only formatted."""
WORKBOOK_BYTES = 4_000 * MB
SPARSENESS = 50
FEW_CELLS = 5_000_000


def read(file: File) -> list[Table]:
    if is_zipfile(file.path):
        with open_archive(file) as archive:
            for member in members(archive, file.name, WORKBOOK_BYTES):
                with archive.open(member) as part:
                    _check_extent(part, f"{file.name}, {PurePosixPath(member.filename).stem}")
    try:
        book = fastexcel.read_excel(file.path)
        sheets = {name: rows for name in book.sheet_names if (rows := _sheet(book, name))}
    except fastexcel.FastExcelError:
        raise InputError(
            f"{file.name} cannot be opened as a workbook. If it has a password or is damaged, "
            "save it again from Excel, or as CSV."
        ) from None
    filled = {name: (cells, rows) for name, (cells, rows) in sheets.items() if has_data(cells)}
    if not filled:
        raise InputError(
            f"{file.name} has no rows of data on any sheet. Check the export that made it."
        )
    return [
        Table.of(f"{file.name}, sheet {name}" if len(filled) > 1 else file.name, cells, rows=rows)
        for name, (cells, rows) in filled.items()
    ]


def _check_extent(part: IO[bytes], name: str) -> None:
    """Limit a sheet's extent, since every cell up to its farthest takes memory, filled or not."""
    rows, letters, filled, rest = 0, "A", 0, b""
    while block := part.read(4 * MB):
        whole, _, rest = (rest[-LINE_BYTES:] + block).rpartition(b"<")
        cells = pl.Series([whole.decode("latin-1")]).str.extract_all(CELL)[0]
        if filled := filled + len(cells):
            numbers = cells.str.extract(r"(\d{1,15})").cast(pl.Int64).unique().top_k(1)
            columns = cells.str.extract(r"([A-Za-z]+)\d").str.to_uppercase().unique()
            rows = max([rows, *numbers])
            letters = max([letters, *columns], key=lambda each: (len(each), each))
    width = reduce(lambda number, letter: 26 * number + ord(letter) - 64, letters[:8], 0)
    most = min(SHEET_CELLS, max(FEW_CELLS, SPARSENESS * filled))
    remedy = (
        f"It reaches to column {letters[:8]} and row {rows:,}. Delete any stray cell far from the "
        "table, or save the table as CSV."
    )
    check_limit(name, width, COLUMNS, "columns", remedy)
    check_limit(name, rows * width, most, f"cells for the {filled:,} that are filled", remedy)


def _sheet(book: fastexcel.ExcelReader, sheet: str) -> tuple[pl.DataFrame, pl.Series] | None:
    """Return the cells below a sheet's header, and their rows' numbers, if there are any."""
    opening = book.load_sheet(
        sheet, header_row=None, skip_rows=0, n_rows=OPENING_ROWS, dtypes="string"
    )
    if not opening.width:
        return None
    header = find_header(opening.to_polars().rows())
    if header.first_row >= opening.total_height:
        return None
    body = book.load_sheet(
        sheet, header_row=None, skip_rows=header.first_row, schema_sample_rows=None
    ).to_polars()
    body.columns = header.names
    return body, pl.int_range(body.height, eager=True) + header.first_row + 1
