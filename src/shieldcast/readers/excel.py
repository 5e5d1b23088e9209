"""Workbooks: each sheet that holds anything is a table."""

from pathlib import Path

import fastexcel

from shieldcast.errors import InputError
from shieldcast.readers.grid import OPENING_ROWS, find_header
from shieldcast.readers.table import Table


def read(path: Path) -> list[Table]:
    try:
        book = fastexcel.read_excel(path)
        frames = {}
        for sheet in book.sheet_names:
            opening = book.load_sheet(
                sheet, header_row=None, skip_rows=0, n_rows=OPENING_ROWS, dtypes="string"
            )
            if not opening.width:
                continue
            header = find_header(opening.to_polars().rows())
            if header.first_row < opening.total_height:
                body = book.load_sheet(
                    sheet, header_row=None, skip_rows=header.first_row, schema_sample_rows=None
                )
                frames[sheet] = body.to_polars()
                frames[sheet].columns = header.names
    except fastexcel.FastExcelError:
        raise InputError(
            f"{path.name} cannot be opened as a workbook. If it has a password or is damaged, "
            "save it again from Excel, or as CSV."
        ) from None
    if not frames:
        raise InputError(
            f"{path.name} has no rows of data on any sheet. Check the export that made it."
        )
    return [
        Table.of(f"{path.name}, sheet {sheet}" if len(frames) > 1 else path.name, frame)
        for sheet, frame in frames.items()
    ]
