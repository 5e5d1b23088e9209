"""Picks the reader for a file, or takes a data frame as it is."""

import os
from collections.abc import Callable
from pathlib import Path

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers import delimited, excel, parquet
from shieldcast.readers.pandas_frames import PandasFrame, from_pandas
from shieldcast.readers.table import Table

READERS: dict[bytes, Callable[[Path], list[Table]]] = {
    b"PAR1": parquet.read,
    b"PK\x03\x04": excel.read,
    b"\xd0\xcf\x11\xe0": excel.read,
}
"""By a file's first four bytes. Anything else is taken for delimited text."""


Source = str | os.PathLike[str] | pl.DataFrame | PandasFrame


def read_tables(source: Source) -> list[Table]:
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source))
    if not isinstance(source, pl.DataFrame):
        if not (hasattr(source, "iloc") and hasattr(source, "columns")):
            raise InputError(
                f"A {type(source).__name__} cannot be imported. "
                "Give each file's name, or a Polars or pandas DataFrame."
            )
        source = from_pandas(source)
    return [Table.of("the data frame", source)]


def _read_file(path: Path) -> list[Table]:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, such as {path / '*.csv'}.")
    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened: {error.strerror}. Check its name and place."
        ) from None
    return READERS.get(signature, delimited.read)(path)
