import csv
from datetime import date, datetime, timedelta
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import shieldcast
from shieldcast import export, import_files
from shieldcast.analysis import changes
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.readers.sources import read_tables
from shieldcast.sensing.drives import judged, review
from shieldcast.settings import document

START = datetime(2024, 3, 13, 6)
RINGS = [ring for ring in range(1, 41) if ring != 20]
LOG = pl.DataFrame(
    {
        "ring": RINGS,
        "time": [START + timedelta(hours=4 * (ring - 1)) for ring in RINGS],
        "head_vertical": [float(ring) for ring in RINGS],
    }
)
"""Six rings a day, from the morning of 13 March. Ring 20 was not logged."""


def night(day):
    return datetime(2024, 3, day, 23, 59, 59)


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def survey(site, write):
    """Import texts beside the log. Return the readings, and the notes as text."""
    names = (f"{letter}.csv" for letter in "abcdef")

    def survey(*sources, **options):
        import_files(site, LOG, time_zone=options.pop("time_zone", None))
        files = [write(next(names), each) if isinstance(each, str) else each for each in sources]
        notes = import_files(site, *files, **options).notes
        return judged(Drive.open(site)).survey, "\n".join(notes)

    return survey


def figures(readings):
    return readings.select("ring", "time", "uplift").rows()


def test_a_drive_with_no_survey_has_no_readings_but_every_column(site):
    import_files(site, LOG.drop("time"))
    assert judged(Drive.open(site)).survey.schema == {
        "ring": pl.Int64,
        "uplift": pl.Float64,
        "time": pl.Datetime("us"),
        "shield_ring": pl.Int64,
        "partial": pl.Boolean,
        "source": pl.String,
    }
    assert Drive.open(site).ground is None
    with pytest.raises(NotEnoughDataError, match="no survey to export"):
        export(site, "survey")


@pytest.mark.parametrize(
    "text",
    [
        "Uplift survey\n\nRing no.,Survey date,Uplift (cm)\n1,13/03/2024,1.2\n\n2,14/03/2024,3\n",
        "管片上浮监测\n\n环号,测量日期,累计上浮量(mm)\n第1环,2024年3月13日,12\n\nR2,2024.3.14,30\n",
    ],
)
def test_one_row_per_reading_says_where_each_came_from(survey, site, text):
    readings, notes = survey(text)
    assert readings.rows() == [
        (1, 12, night(13), None, False, "a.csv, row 4"),
        (2, 30, night(14), None, False, "a.csv, row 6"),
    ]
    assert "left out" not in notes
    assert judged(Drive.open(site)).log.columns == ["time", "ring", "head_vertical"]


@pytest.mark.parametrize(
    "header",
    [
        "Ring,2024-03-13,2024-03-14",
        "Ring \\ Date,13/03/2024,14/03/2024",
        "Line 3\n\nRing,13 Mar 2024 (mm),Thu 14 Mar 2024 (mm)",
        'Ring,"March 13, 2024","March 14, 2024"',
        "Ring,45364,45365",
        "Issued,2024-03-20\nRing,2024-03-13,2024-03-14",
        "环号,上浮量(mm),\n,2024年3月13日,2024年3月14日",
        "Ring,Uplift 2024.3.13,Uplift 2024.3.14\n,mm,mm",
    ],
)
def test_rings_down_and_dates_across(survey, header):
    readings, _ = survey(f"{header}\n1,10.5,12\n2,-,8\n3,,9\n")
    expected = [(1, night(13), 10.5), (1, night(14), 12), (2, night(14), 8), (3, night(14), 9)]
    assert figures(readings) == expected


def test_shield_rings_across_must_say_so(survey):
    readings, _ = survey("Ring,Shield at ring 5,掘进至12环\n1,10,12\n2,7,8\n")
    assert readings.select("ring", "shield_ring", "uplift").rows() == [
        (1, 5, 10),
        (2, 5, 7),
        (1, 12, 12),
        (2, 12, 8),
    ]
    with pytest.raises(InputError, match="not recognised as survey"):
        survey("Ring,5,12\n1,10,12\n2,7,8\n", kind="survey")
    with pytest.raises(InputError, match="has no year"):
        survey("环号,3月13日,3月14日\n1,10,12\n")


def test_one_workbook_holds_log_survey_and_ground(site, tmp_path):
    sheets = {
        "levels": [["Line 3"], [], ["Ring", date(2024, 3, 13), date(2024, 3, 14)], [1, 5, 6]],
        "log": [LOG.columns, *LOG.rows()],
        "soil": [["Ring", "Cohesion"], [1, 20], [40, 30]],
    }
    with xlsxwriter.Workbook(tmp_path / "all.xlsx", {"default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows, start=2):
                sheet.write_row(at, 1, row)
    summary = import_files(site, tmp_path / "all.xlsx")
    assert summary.kinds == ["survey", "log", "ground"]
    assert (summary.rows, summary.readings, summary.ground) == (39, 2, ["cohesion"])
    readings = judged(Drive.open(site)).survey
    assert figures(readings) == [(1, night(13), 5), (1, night(14), 6)]
    assert readings["source"][0].startswith("all.xlsx, sheet levels, row 6 under 2024-03-13")


def test_a_date_with_no_time_beside_it_is_known_by_the_end_of_its_day(survey):
    readings, _ = survey("Ring,Date,Time,Uplift\n1,2024-03-13,09:30,5\n1,2024-03-14,,6\n")
    assert readings["time"].to_list() == [datetime(2024, 3, 13, 9, 30), night(14)]


def test_merged_cells_are_carried_down(survey):
    readings, _ = survey("Date,Ring,Uplift\n2024-03-13,1,5\n,2,6\n2024-03-14,1,7\n,2,8\n")
    assert readings["time"].to_list() == [night(13), night(13), night(14), night(14)]


def test_elevations_are_measured_from_the_as_built_position(survey):
    readings, _ = survey("环号,拼装高程,2024-03-14,2024-03-15\n1,-12.345,-12.320,-12.3145\n")
    assert readings.select("uplift", "partial").rows() == [(25, False), (30.5, False)]


def test_or_else_from_the_first_reading_which_may_have_missed_the_rise(survey):
    readings, notes = survey(
        "Ring,Time,Elevation\n1,2024-03-13 11:00,8.100\n2,2024-03-15 11:00,8.130\n",
        "Ring,Time,Elevation\n1,2024-03-16 11:00,8.142\n2,2024-03-16 11:00,8.133\n",
    )
    assert readings.select("ring", "uplift", "partial").rows() == [(1, 42, False), (2, 3, True)]
    assert "a.csv, row 3 (ring 2): the ring was first read more than 3 rings behind" in notes


def test_a_later_file_corrects_an_earlier_one_and_a_repeat_changes_nothing(survey, site):
    readings, notes = survey(
        "Ring,Date,Uplift\n1,2024-03-14,5\n2,2024-03-14,6\n",
        "Ring,2024-03-14,2024-03-15\n1,5,7\n2,16,17\n",
    )
    assert readings["uplift"].to_list() == [5, 16, 7, 17]
    assert readings["source"][0] == "a.csv, row 2"
    assert "b.csv, row 3 under 2024-03-14 (ring 2: 16.0 in place of 6.0): used as a corr" in notes
    assert Drive.open(site).tables[1].frame["Uplift"].to_list() == [5, 6]


@pytest.mark.parametrize(
    ("row", "finding"),
    [
        ("99,2024-03-25,,40", r"(ring 99): left out until the log"),
        ("30,2024-03-15,,40", "(ring 30, begun 2024-03-18 02:00): left out, as it is dated before"),
        ("20,2024-03-14,,40", "dated before its ring was built"),
        ("30,,29,40", "(ring 30, shield at 29): left out"),
        ("9,2024-03-20,,41000", "(ring 9: 41000.0 mm): left out, as it looks off by a factor"),
        ("9,2024-03-20,,0.0413", "(ring 9: 0.0413 mm): left out, as it looks off by a factor"),
        ("9,2024-03-20,,0.04", "as if in metres"),
        ("9,2024-03-20,14.5,40", "interpolated"),
        ("9,soon,,40", "the date is missing or cannot be read"),
        ("?,2024-03-20,,40", "the ring number is missing"),
    ],
)
def test_a_bad_reading_is_left_out_and_reported_with_its_row(survey, site, row, finding):
    sound = "".join(f"{ring},2024-03-19,,{37 + ring}\n" for ring in range(1, 6))
    readings, notes = survey(f"Ring,Date,Shield ring,Uplift\n{sound}{row}\n")
    assert readings["ring"].to_list() == [1, 2, 3, 4, 5]
    for text in (notes, "\n".join(review(Drive.open(site)))):
        assert any(n.startswith("a.csv, row 7") and finding in n for n in text.splitlines())


def test_what_only_looks_bad_is_used(survey):
    readings, notes = survey(
        "Ring,Date,Uplift\n1,2024-03-14,38\n2,2024-03-14,0.1\n3,2024-03-14,0\n4,2024-03-14,-0.2\n"
        "11,2024-03-14,2\n20,2024-03-18,30\n"
    )
    assert readings.height == 6
    assert notes == (
        "a.csv, row 7 (ring 20): the log skips that ring, but it must have been built, so the "
        "reading is used."
    )


def test_an_elevation_in_millimetres_spoils_no_other_reading(survey):
    readings, notes = survey(
        "Ring,2024-03-14,2024-03-15\n1,8.101,8.111\n2,8.102,8.112\n3,8103,8.113\n"
    )
    assert readings.select("ring", "uplift").rows() == [(1, 10), (2, 10)]
    assert "row 4 under 2024-03-14 (ring 3: 8103.0 m): left out" in notes


def test_many_bad_readings_share_one_note(survey):
    _, notes = survey("Ring,Uplift\n" + "".join(f"{ring},5\n" for ring in range(40, 141)))
    assert notes.count("\n") == 0
    assert "row 8 (ring 46) and 94 more" in notes


def test_a_file_in_metres_is_refused_with_the_remedy(survey):
    text = "Ring,Uplift\n1,0.012\n2,0.031\n3,0.027\n"
    with pytest.raises(InputError, match='--map "Uplift=uplift:m"'):
        survey(text)
    assert survey(text, columns={"Uplift": "uplift:m"})[0]["uplift"].to_list() == [12, 31, 27]


def test_a_survey_may_come_before_its_log_and_number_rings_otherwise(site, write):
    import_files(site, write("a.csv", "Ring,Shield ring,Uplift\n101,111,5\n141,151,6\n"))
    import_files(site, LOG)
    assert judged(Drive.open(site)).survey.is_empty()
    toml = site / "drive.toml"
    toml.write_text(document.with_values(toml.read_text(), "survey", {"ring_offset": -100}))
    assert judged(Drive.open(site)).survey.select("ring", "shield_ring").rows() == [(1, 11)]
    import_files(site, LOG.tail(1).with_columns(ring=41, time=night(25)))
    assert judged(Drive.open(site)).survey["ring"].to_list() == [1, 41]


def test_times_take_the_log_s_zone(survey, site):
    readings, _ = survey("Ring,Date,Uplift\n1,2024-03-31,5\n", time_zone="Europe/Berlin")
    assert readings["time"].dtype == judged(Drive.open(site)).log["time"].dtype
    assert readings["time"][0] == night(31).replace(tzinfo=ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_an_export_imports_again_unchanged(survey, site, tmp_path, suffix):
    survey(
        "Ring,Date,Elevation\n1,2024-03-16,8.100\n1,2024-03-17,8.112\n",
        "Ring,Shield ring,Heave\n2,12,7.5\n",
        "Ring,Heave\n3,9\n",
    )
    first = export(site, "survey", out := tmp_path / f"out{suffix}")
    assert first.height == 3
    import_files(tmp_path / "other", out)
    assert_frame_equal(export(tmp_path / "other", "survey"), first)
    assert import_files(site, out).added == []


READING = st.tuples(
    st.integers(1, 6),
    st.integers(0, 200),
    st.sampled_from([0, 0.1, 0.04, 0.0413, 3.5, 38.0, 41.25, 40000]),
)


@pytest.mark.parametrize("column", ["uplift (mm)", "elevation (mm)"])
@given(st.lists(READING, min_size=2, max_size=25), st.integers(0, 200))
def test_a_reading_taken_later_changes_nothing(column, rows, hour):
    def readings(rows):
        frame = pl.DataFrame(
            [(ring, START + timedelta(hours=h, minutes=1), float(v)) for ring, h, v in rows],
            ["ring", "time", column],
            orient="row",
        )
        empty = Drive(Path("memory"), document.template())
        staged, _ = changes.stage(empty, [*read_tables(LOG), *read_tables(frame)], {})
        return judged(staged).survey.filter(
            pl.col("time") <= START + timedelta(hours=hour, minutes=1)
        )

    rows = [(1, 0, 5), *rows]
    assert_frame_equal(
        readings(rows).drop("source"), readings([r for r in rows if r[1] <= hour]).drop("source")
    )


def test_a_log_with_no_attitude_is_a_log_for_uplift_alone(site, write):
    text = "Ring,Grout volume,Uplift\n1,6.5,12\n2,6.4,\n3,6.6,15\n"
    assert "only uplift can be forecast" in import_files(site, write("a.csv", text)).notes[0]
    drive = Drive.open(site)
    assert judged(drive).log.columns == ["ring", "grout_volume"]
    assert judged(drive).survey.select("ring", "uplift").rows() == [(1, 12), (3, 15)]


@pytest.mark.parametrize("text", ["Ring,Grout volume\n1,6.5\n", "Ring,Uplift\n1,5\n"])
@pytest.mark.parametrize("job", ["fit", "forecast", "backtest", "explain", "tune"])
def test_attitude_commands_say_what_such_a_drive_lacks(site, write, text, job):
    import_files(site, write("a.csv", text))
    with pytest.raises(NotEnoughDataError, match="attitude cannot be forecast"):
        getattr(shieldcast, f"{job}_attitude")(site)


def test_a_table_can_be_read_anew_as_another_kind(site, write):
    file = write("a.csv", "Ring,Date,Uplift,Thrust,Torque\n1,2024-03-14,5,9000,800\n")
    assert "--as survey" in " ".join(import_files(site, file).notes)
    assert figures(judged(Drive.open(site)).survey) == [(1, None, 5)]
    import_files(site, file, kind="survey")
    assert figures(judged(Drive.open(site)).survey) == [(1, night(14), 5)]


def test_the_public_drive_is_both_log_and_survey(real_drives, site):
    path = real_drives / "tsjy_uplift_rings.csv"
    summary = import_files(site, path, columns={"label": "uplift", "detect_ring": "shield_ring"})
    with path.open(encoding="utf-8-sig") as file:
        expected = {
            (int(float(row["ring"])), float(row["label"]), shield, f"{path.name}, row {line}")
            for line, row in zip(count(2), csv.DictReader(file), strict=False)
            if row["label"] and (shield := float(row["detect_ring"])).is_integer()
            if shield >= float(row["ring"])
        }
    drive = Drive.open(site)
    assert (
        set(judged(drive).survey.select("ring", "uplift", "shield_ring", "source").rows())
        == expected
    )
    assert (
        judged(drive).log.height,
        {"uplift", "shield_ring"} & set(judged(drive).log.columns),
    ) == (615, set())
    assert "interpolated" in " ".join(summary.notes)
