import csv
import gzip
import io
import random
from datetime import datetime

import pytest

from shieldcast.errors import InputError, ShieldcastError
from shieldcast.readers import delimited
from shieldcast.readers.delimited import TextLayout
from shieldcast.readers.files import COLUMNS
from shieldcast.readers.grid import Header
from shieldcast.readers.sources import read_tables

HEADER = "Time,Ring,Head horizontal,Thrust\n"
ROWS = [
    "2024-03-13 08:00,7,-1.5,12000.5\n",
    "2024-03-13 08:01,7,2.25,13000\n",
    "2024-03-13 08:02,7,3,14000\n",
    "2024-03-13 08:03,8,4.125,15000\n",
]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
CHINESE = "时间,管片号码,[21]盾首水平偏差（mm）,总推力\n" + BODY
EXPECTED = {
    "time": [datetime(2024, 3, 13, 8, minute) for minute in range(4)],
    "ring": [7, 7, 7, 8],
    "head_horizontal": [-1.5, 2.25, 3, 4.125],
    "thrust": [12000.5, 13000, 14000, 15000],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("000", ".000"),
    "thousands spaces": GERMAN.replace("000", "\u00a0000"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.rstrip(),
    "capitals": CLEAN.upper(),
    "quotes after spaces": "".join(f'"{row}"\n'.replace(",", '", "') for row in CLEAN.splitlines()),
    "trailing separators": HEADER + BODY.replace("\n", ",\n"),
    "separator line": "sep=;\n" + GERMAN,
    "titles": "Line 3,,,\nProject,East,Date,2024-03-13\n\n" + CLEAN,
    "title in words": "Project,East tunnel\n" + CLEAN,
    "units row": HEADER + "yyyy-mm-dd hh:mm,No.,[mm],kN\n" + BODY,
    "units twice": "Time,Ring,Head horizontal (mm),Thrust [kN]\n-,-,mm,kN\n" + BODY,
    "two tiers": "Time,Ring,Head,Thrust\n,,Horizontal,Total\n" + BODY,
    "two languages": "时间,环号,盾首水平偏差,总推力\n" + CLEAN,
    "numbered columns": HEADER + "1,2,3,4\n" + BODY,
    "empty rows": HEADER + "\n" + ",,,\n".join(ROWS) + " \n",
    "totals": CLEAN + "Total,,7.875,54000.5\nMax,8,4.125,15000\n",
    "pasted together": HEADER + ROWS[0] + ROWS[1] + "\ufeff" + HEADER + ROWS[2] + ROWS[3],
    "newest first": HEADER + "".join(reversed(ROWS)),
    "semicolons in remarks": HEADER.replace("\n", ",Remark\n") + BODY.replace("\n", ",wet; slow\n"),
    "remarks over two lines": HEADER.replace("\n", ",Remark\n") + BODY.replace("\n", ',"a\nb"\n'),
    "inch marks": HEADER.replace("\n", ",Remark\n") + BODY.replace("\n", ',5" pipe\n'),
    "power cut": CLEAN + "\0" * 8,
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, name):
    assert load(SAME[name])[0].to_dict(as_series=False) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030", "utf-16", "utf-16-le"])
def test_chinese_headers_are_read_in_any_encoding(load, encoding):
    assert load(CHINESE, encoding=encoding)[0].to_dict(as_series=False) == EXPECTED


def test_windows_1252_keeps_its_degree_sign(load):
    text = "Ring;Front pitch [°];Torque [kN·m];Gelände\n1;0,5;900;weich\n"
    assert load(text, encoding="cp1252")[0].row(0) == (1, 0.5, 900)


def test_merged_headers_reach_every_column_below_them(load):
    log, _ = load(
        "Ring,Head,,Tail,\n,Horizontal,Vertical,Horizontal,Vertical\n,mm,mm,m,m\n5,1,2,3,4\n"
    )
    assert log.row(0, named=True) == {
        "ring": 5,
        "head_horizontal": 1,
        "head_vertical": 2,
        "tail_horizontal": 3000,
        "tail_vertical": 4000,
    }


@pytest.mark.parametrize(
    ("header", "second"),
    [("", "2"), ("0,1,2,3,4,5,6,7,8\n", "1"), ("22,25,31,40,41,42,57,60,99\n", "25")],
)
def test_columns_without_names_are_mapped_by_number(load, header, second):
    log, _ = load(
        header + "9,1.5,0,0,0,0,0,0,0\n8,2.5,0,0,0,0,0,0,0\n", columns={second: "head_vertical"}
    )
    assert log["head_vertical"].to_list() == [1.5, 2.5]


def test_decimals_that_begin_after_thousands_of_whole_numbers_are_kept(load):
    log, _ = load("ring;head_vertical\n" + "".join(f"{n};3\n" for n in range(6000)) + "6000;2,5\n")
    assert log["head_vertical"].to_list() == [3] * 6000 + [2.5]


def test_a_remark_that_reads_like_a_total_keeps_its_row(load):
    grounds = ["average", "soft", "hard"] * 4
    rows = "".join(f"{ground},{ring},1.5\n" for ring, ground in enumerate(grounds))
    assert load("Ground,Ring,Head vertical\n" + rows)[0]["ring"].to_list() == list(range(12))


def test_a_last_line_cut_short_is_left_out_and_reported(load):
    log, notes = load(CLEAN + "2024-03-13 08:04,8,4")
    assert log.height == 4
    assert "line 6: the last line is cut short" in notes


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16-le")])
def test_short_lines_are_reported(load, ending, encoding):
    log, notes = load(CLEAN.replace(",13000", "").replace("\n", ending), encoding=encoding)
    assert log["thrust"].to_list() == [12000.5, None, 14000, 15000]
    assert "fewer cells than the header (1, from line 3)" in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "a.csv is empty"),
        (HEADER, "a.csv has no rows of data"),
        ("Shift notes\nAll went well\n", "a.csv is not a table"),
        (random.Random(0).randbytes(4000), "a.csv is not a table"),
        (gzip.compress(CLEAN.encode(), mtime=0), "a.csv is not a table"),
        (b"PAR1 and no more", "not a whole Parquet file"),
        (CLEAN.replace("13000", "13,000"), "line 3: it has 5 cells, but the header has 4"),
        (CLEAN.replace("13000", '"13000'), "line 3: a quote mark is not closed"),
        (CLEAN + "Time,Ring,Thrust,Head horizontal\n" + BODY, "header changes part-way"),
        (CLEAN + "Time,Ring,Torque,Thrust,Tail vertical\n" + BODY, "line 6: it has 5 cells"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_what_cannot_be_read_is_refused_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    "text",
    ['{"a": 1, "b": [1, 2]}\n', "<html><p>a, b</p>\n<p>c, d</p>", ",,\n,,\n", "*,^a$\n1,2\n"],
)
def test_other_text_is_refused_and_never_crashes(load, text):
    with pytest.raises(ShieldcastError, match=r"a\.csv"):
        load(text)


def test_one_true_minus_sign_does_not_hide_that_a_file_is_utf_8(load):
    rows = "1,2024-03-13,12.5\n2,2024-03-14,−2.4\n3,2024-03-15,28.0\n"
    log, _ = load("Ring,Date,Head vertical (mm)\n" + rows)
    assert log["head_vertical"].to_list() == [12.5, -2.4, 28]


def test_a_target_beside_its_reading_is_not_taken_for_it(load):
    log, _ = load("Ring,Head vertical,,Tail vertical,Thrust\n,Target,Actual,,\n1,-20,5,6,900\n")
    assert log.row(0) == (1, 5, 6, 900)


def test_quotes_are_read_in_a_file_with_as_many_columns_as_are_allowed():
    names = [f"tag {number}" for number in range(COLUMNS)]
    layout = TextLayout(",", Header(names, 0, 1, COLUMNS), [], [])
    row = '"软土, 湿"' + ",1.5" * (COLUMNS - 1)
    assert layout.irregular([row, row[:-4], row + ",1"]).to_list() == [1, 2]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 50, 400])
def test_cells_are_those_of_the_csv_module_wherever_a_piece_ends(
    tmp_path, monkeypatch, ending, size
):
    monkeypatch.setattr(delimited, "CAREFUL_BYTES", size)
    remarks = ["dry", '"a\nb"', '5" pipe', '"wet, slow"', '"a ""b"""', ' "c"', "软土", "x^2"]
    chance = random.Random(size)
    text = "ring,remark\n" + "".join(f"{n},{chance.choice(remarks)}\n" for n in range(7, 90))
    (path := tmp_path / "a.csv").write_bytes(text.replace("\n", ending).encode())
    _, *rows = csv.reader(io.StringIO(text), skipinitialspace=True)
    assert read_tables(path)[0].frame.rows() == [(int(ring), remark) for ring, remark in rows]


@pytest.mark.parametrize(
    "cell", ["", " 7 ", "#N/A", "inf", "NaN", "−2.5", "2.5-", "5 kN", "1 234", '"1,234"', '"8"']
)
def test_an_odd_cell_late_in_a_large_file_is_read_as_in_a_small_one(tmp_path, monkeypatch, cell):
    cells = [cell if ring == 250 else f"{ring}.5" for ring in range(7, 300)]
    rows = "".join(f"{ring},{each},2.5\n" for ring, each in enumerate(cells, start=7))
    (path := tmp_path / "a.csv").write_text(f"ring,thrust,torque\n{rows}", encoding="utf-8")
    (small,) = read_tables(path)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    parts = read_tables(path)
    (late,) = (part.frame.filter(ring=250) for part in parts[1:] if 250.0 in part.frame["ring"])
    assert late.rows() == small.frame.filter(ring=250).rows()
