import io
import zipfile

import polars as pl
import pytest
import xlsxwriter

from shieldcast.errors import InputError

LOG = "ring,head_vertical\n1,5\n"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def nested(depth):
    return zipped({"in.zip": nested(depth - 1)} if depth > 1 else {"a.csv": LOG})


def sheet(row, column, value):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        cells = book.add_worksheet()
        cells.write_row(0, 0, ["ring", "head_vertical"])
        cells.write_row(1, 0, [1, 5])
        cells.write(row, column, value, book.add_format({"bold": True}))
    return content.getvalue()


def wide():
    pl.DataFrame({f"c{n}": [1] for n in range(5001)}).write_parquet(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LOG + "9" * 3_000_000, "1,000,000 bytes on one line"),
        (lambda: "a," * 6000 + "\n" + "1," * 6000, "5,000 columns"),
        (wide, "5,000 columns"),
        (lambda: "<LandXML>" + "<a>" * 10_000, "100 levels of XML"),
        (lambda: zipped({"a.csv": bytes(30_000_000)}), "300 times its size"),
        (lambda: zipped({"xl/workbook.xml": bytes(30_000_000)}), "300 times its size"),
        (lambda: zipped({"a.csv": LOG}, zipfile.ZIP_BZIP2), "not packed with Deflate"),
        (lambda: nested(4), "3 nested archives"),
        (lambda: sheet(1_048_575, 16_383, "x"), "column XFD and row 1,048,576. Delete any stray"),
        (lambda: sheet(1_000_000, 700, 1), "cells for the 5 that are filled"),
    ],
)
def test_a_file_that_exceeds_a_limit_is_refused_with_that_limit(load, make, message):
    with pytest.raises(InputError, match=message):
        load(make())


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("files.FILES", "1 files"),
        ("files.UNPACKED_BYTES", "when unpacked"),
        ("sources.FILE_BYTES", "1 bytes"),
        ("delimited.WHOLE_BYTES", "not a plain table"),
    ],
)
def test_sizes_and_counts_are_limited(load, monkeypatch, limit, message):
    monkeypatch.setattr(f"shieldcast.readers.{limit}", 1)
    with pytest.raises(InputError, match=message):
        load(zipped({"a.csv": LOG, "b.xml": "<LandXML/>"}))


@pytest.mark.parametrize(
    "make", [lambda: nested(3), lambda: sheet(1_048_575, 16_383, None), lambda: LOG + "\0" * 2**21]
)
def test_what_only_looks_large_is_read(load, make):
    assert load(make())[0].rows() == [(1, 5)]
