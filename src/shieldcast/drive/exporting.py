"""Writes a table as the kind of file that its name asks for."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from shieldcast.drive.built_rings import XYZ
from shieldcast.drive.design_axis import axis_points
from shieldcast.drive.files import replacing
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import SIMULATED, Drive
from shieldcast.errors import InputError
from shieldcast.readers.formulas import guarded

EXCEL_ROWS = 1_048_575


def _csv(frame: pl.DataFrame, file: BinaryIO) -> None:
    zoned = any(isinstance(kind, pl.Datetime) and kind.time_zone for kind in frame.dtypes)
    guarded(frame).write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S%.f" + "%:z" * zoned)


def _excel(frame: pl.DataFrame, file: BinaryIO) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.worksheet import Worksheet

    if frame.height > EXCEL_ROWS:
        raise InputError(
            f"An Excel sheet holds {EXCEL_ROWS:,} rows, not {frame.height:,}. "
            "Write .csv or .parquet."
        )
    local = frame.with_columns(pl.selectors.datetime().dt.replace_time_zone(None))
    with Workbook(file, {"nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, Worksheet.write_string)  # Never as a formula or a link.
        local.write_excel(
            book,
            sheet,
            dtype_formats={pl.Float64: "General", pl.Int64: "0"},
            column_widths=150,
            freeze_panes="A2",
        )


WRITERS: dict[str, Callable[[pl.DataFrame, BinaryIO], object]] = {
    ".csv": _csv,
    ".xlsx": _excel,
    ".parquet": pl.DataFrame.write_parquet,
}


def _journalled(drive: Drive, table: Callable[[Journal], pl.DataFrame]) -> pl.DataFrame:
    if not Journal.exists(drive.folder):
        return pl.DataFrame()
    with Journal(drive.folder) as journal:
        return table(journal)


TABLES: dict[str, Callable[[Drive], pl.DataFrame]] = {
    "log": lambda drive: drive.whole_log,
    "survey": lambda drive: drive.survey.drop("source"),
    "ground": lambda drive: drive.ground.table if drive.ground else pl.DataFrame(),
    "alignment": lambda drive: axis_points(drive.alignment) if drive.alignment else pl.DataFrame(),
    "ring-points": lambda drive: drive.ring_surveys.points.select(
        "ring", "point", "time", pl.col("shield_ring").cast(pl.Int64), *XYZ
    ).sort("time", maintain_order=True),  # Below a date, a blank would read as a lost one.
    "set-aside": lambda drive: drive.judged.set_aside(),
    "forecasts": lambda drive: _journalled(drive, Journal.forecasts),
    "journal": lambda drive: _journalled(drive, Journal.diary),
}
"""Each kind of table, as it is exported."""


def labelled(frame: pl.DataFrame, simulated: bool) -> pl.DataFrame:
    return frame.with_columns(pl.lit(True).alias(SIMULATED)) if simulated else frame


def check_name(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(WRITERS)}.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    check_name(path)
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](frame, file)
