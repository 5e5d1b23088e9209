import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from shieldcast.errors import InputError
from shieldcast.readers.files import File
from shieldcast.readers.sources import read_tables

START = datetime(2024, 3, 13, 8)
TIMES = [START + timedelta(minutes=minutes) for minutes in range(3)]


@pytest.fixture
def workbook(tmp_path):
    def write(corner=(0, 0), **sheets):
        path = tmp_path / "log.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(corner[0] + at, corner[1], row)
        return path

    return write


def test_a_sheet_with_a_title_margins_mixed_cells_and_a_total(load, workbook, capfd):
    rows = [
        ["Line 3 guidance"],
        [],
        ["Time", None, "Head vertical", "Tail vertical"],
        [None, None, "mm", "m"],
        [TIMES[0], None, 1.125, 0.01],
        ["13.03.2024 08:01", None, "2,5", 0.02],
        [45364 + 482 / 1440, None, "#DIV/0!", 0.03, None, "checked"],
        ["合计", None, 3.625, 0.06],
    ]
    log, notes = load(workbook((2, 3), log=rows))
    assert log.rows() == [(TIMES[0], 1.125, 10), (TIMES[1], 2.5, 20), (TIMES[2], None, 30)]
    assert "totals or averages are left out (1)" in notes
    assert capfd.readouterr().err == ""


def test_excel_dates_and_times_of_day_in_two_columns(load, workbook):
    rows = [["日期", "时间", "盾首垂直偏差"], *([t.date(), t.time(), 5] for t in TIMES)]
    assert load(workbook(log=rows))[0]["time"].to_list() == TIMES


def test_excel_times_of_day_with_no_date_are_refused(load, workbook):
    with pytest.raises(InputError, match="is not a date"):
        load(workbook(log=[["Time", "Head vertical"], [time(23, 59), 5], [time(0, 1), 6]]))


def test_sheets_of_log_are_joined_and_the_others_left_out(load, workbook):
    header = ["Ring", "Head vertical"]
    path = workbook(
        cover=[["Date", "Ring", "Author"], ["01/02/2024", 99, "Li"]],
        blank=[],
        unused=[header],
        sums=[header, ["Total", 0]],
        april=[header, [3, 7]],
        march=[header, [1, 5], [2, 6]],
    )
    log, notes = load(path)
    assert log.rows() == [(1, 5), (2, 6), (3, 7)]
    assert "sheet cover holds no log" in notes


def test_what_holds_no_table_is_refused(load, workbook, tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("a.pdf", "ring,head_vertical\n1,5\n")
    for source, message in [
        (tmp_path / "logs.zip", "holds no file named as CSV"),
        (workbook(log=[]), "no rows of data on any sheet"),
        (tmp_path / "absent.csv", "cannot be opened"),
        (["a.csv"], "A list cannot be imported"),
        (pl.DataFrame(), "no rows of data"),
    ]:
        with pytest.raises(InputError, match=message):
            load(source)


def test_parquet_columns_of_any_type(load, tmp_path):
    pl.DataFrame(
        {
            "date": [date(2024, 3, 13)] * 2,
            "time": [timedelta(hours=8), timedelta(hours=8, minutes=1)],
            "ring": pl.Series(["7", "7"], dtype=pl.Categorical),
            "head_vertical": [Decimal("1.5"), Decimal("2.5")],
            "thrust": [float("nan"), 900],
            "torque": TIMES[:2],
            "raw": [b"\0", b"\1"],
            "tags": [[1], [2]],
        }
    ).write_parquet(tmp_path / "log[1].parquet")
    log, _ = load(tmp_path / "log[1].parquet")
    assert log.rows() == [(TIMES[0], 7, 1.5, None), (TIMES[1], 7, 2.5, 900)]


@pytest.mark.parametrize("zone", [None, UTC])
def test_a_pandas_frame_with_times_for_its_index_and_mixed_cells(load, zone):
    frame = pd.DataFrame(
        {
            "Ring": pd.array([7, None, 7], dtype="Int64"),
            "Head vertical": [1.5, "2.5", None],
            5: ["a", "b", "c"],
        },
        index=pd.DatetimeIndex(TIMES, tz=zone),
    )
    log, _ = load(frame)
    times = [moment.replace(tzinfo=zone) for moment in TIMES]
    assert log.rows() == list(zip(times, [7, 7, 7], [1.5, 2.5, None], strict=True))


def test_a_pandas_frame_with_categories_and_an_index_named_time(load):
    frame = pd.DataFrame(
        {
            "Ring": pd.Categorical([7, 7, 8]),
            "Head vertical": pd.array([1.5, None, 3], dtype="Float32"),
            "Thrust": pd.Categorical(["900", None, "950"]),
            "raw": [b"\xff", [1], None],
        },
        index=pd.Index(map(str, TIMES), name="time"),
    )
    expected = zip(TIMES, [7, 7, 8], [1.5, None, 3], [900, None, 950], strict=True)
    assert load(frame)[0].rows() == list(expected)


def test_pandas_times_that_arrow_holds_keep_their_moment(load):
    times = pd.array(TIMES, dtype="timestamp[us, tz=UTC][pyarrow]")
    log, _ = load(pd.DataFrame({"time": times, "head_vertical": 5}), time_zone="Asia/Shanghai")
    assert log["time"].to_list() == [moment.replace(tzinfo=UTC) for moment in TIMES]


def test_a_lazy_frame_is_collected(load):
    frame = pl.LazyFrame({"ring": [1, 2], "head_vertical": [5, 6]})
    assert load(frame.filter(ring=2))[0].rows() == [(2, 6)]
    with pytest.raises(InputError, match=r"LazyFrame cannot be collected.*absent"):
        load(frame.select("absent"))


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        (np.ones((2, 2)), "A NumPy array"),
        ({"ring": [1]}, "A dict"),
        (None, "None"),
        (pl.Series([1]), "A Series"),
        (pd.Series({"columns": 1}), "A Series"),
    ],
)
def test_what_is_neither_a_file_nor_a_frame_is_refused(load, source, kind):
    with pytest.raises(InputError, match=f"^{kind} cannot be imported. Give each file's name"):
        load(source)


def test_tables_notes_and_errors_bear_the_name_that_a_file_is_given(tmp_path):
    (path := tmp_path / "a").write_text("ring,uplift\n1,5\n2")
    (table,) = read_tables(File(path, "march.csv"))
    assert table.name == "march.csv"
    assert table.notes == ("march.csv, line 3: the last line is cut short, so left out.",)
    path.write_text("ring,uplift\n")
    with pytest.raises(InputError, match=r"^march\.csv has no rows of data"):
        read_tables(File(path, "march.csv"))
