"""Text from a user's file is never run, by a spreadsheet or by a browser."""

import csv
import re
import zipfile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shieldcast import export, import_files, run
from shieldcast.drive.exporting import write_table
from shieldcast.readers.cells import guarded, unguarded

TEXTS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "{=1+1}", "a;=1+1", "'=1", "mailto:a@site.invalid"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_text_is_exported_as_text_and_imports_again_unchanged(tmp_path, suffix):
    points = pl.DataFrame({"point": TEXTS}).with_columns(
        ring=-1,
        easting=3 * pl.int_range(len(TEXTS)).cos(),
        northing=-5.0,
        elevation=3 * pl.int_range(len(TEXTS)).sin(),
    )
    import_files(tmp_path / "one", points, kind="ring-points")
    out = tmp_path / f"out{suffix}"
    exported = export(tmp_path / "one", "ring-points", out)
    import_files(tmp_path / "two", out, kind="ring-points")
    assert export(tmp_path / "two", "ring-points")["point"].to_list() == TEXTS
    assert exported["point"].to_list() == TEXTS


def test_no_cell_or_header_is_a_formula_and_negative_numbers_stay_numbers(tmp_path):
    frame = pl.DataFrame({"=header": TEXTS}).with_columns(level=-2.5, label=pl.lit("-3"))
    write_table(frame, tmp_path / "out.csv")
    write_table(frame, tmp_path / "out.xlsx")
    lines = (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()
    for separator in ",;":
        cells = {cell for row in csv.reader(lines, delimiter=separator) for cell in row}
        assert {cell for cell in cells if re.match("[-=+@]", cell)} <= {"-2.5", "-3"}
    assert lines[1] == "'=1+1,-2.5,-3"
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert not re.search(b"<f[ >]|<hyperlink", book.read("xl/worksheets/sheet1.xml"))


@given(st.lists(st.text("=+-@'\";\t\n a1"), min_size=20, max_size=20))
def test_any_text_comes_back_from_its_guard(texts):
    assert unguarded(guarded(pl.DataFrame({"text": texts})))["text"].to_list() == texts


def test_markup_in_names_stays_text_in_the_report(tmp_path, ring_log):
    markup = "</script><img src=x onerror=alert({})>".format
    drive, log = tmp_path / "drive", ring_log[:60]
    ground = {"ring_from": [1, 31], "ring_to": [30, 60], "cohesion": [5, 20]}
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as archive:
        repeated = pl.concat([log, log[:1].with_columns(ring=None)])
        headed = repeated.with_columns(pl.lit(900).alias(markup(2)))
        archive.writestr(f"{markup(1)}.csv", headed.write_csv())
        strata = pl.DataFrame(ground | {"stratum": [markup(3), "clay"]})
        archive.writestr("ground.csv", strata.write_csv())
        survey = log.select("ring", uplift=pl.col("ring") % 7 + 10)
        archive.writestr("survey.csv", survey.write_csv())
    import_files(drive, tmp_path / "site.zip", columns={markup(2): "thrust"})
    toml = (drive / "drive.toml").read_text(encoding="utf-8")
    (drive / "drive.toml").write_text(f'name = "{markup(4)}"\n{toml}', encoding="utf-8")
    page = run(drive).report.read_text(encoding="utf-8")
    assert "<img src=x" not in page
    assert all(f"&lt;img src=x onerror=alert({number})&gt;" in page for number in (1, 4))
