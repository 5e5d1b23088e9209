"""A sheet that is wrong never spoils the survey, now or later, and one that is right is used."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from threading import Barrier

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shieldcast import import_files, undo
from shieldcast.drive.journal import Journal, Stored
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.sensing.drives import judged
from shieldcast.server.handlers import add_survey
from shieldcast.settings import document
from shieldcast.tunnel import survey_checks

START = datetime(2024, 3, 13, 6, 10)
ring, uplift, time = pl.col("ring"), pl.col("uplift"), pl.col("time")


def log(first, last):
    """Eight rings a day."""
    rings = range(first, last + 1)
    times = [START + timedelta(hours=3 * n) for n in rings]
    return pl.DataFrame({"ring": rings, "time": times, "head_vertical": [n % 9.0 for n in rings]})


def sheet(first, last, level=40.0, clock="time"):
    """Each ring is read once, ten rings behind the shield."""
    rows = log(first, last).select(
        "ring",
        uplift=(level + ring % 7 + 0.1 * (ring % 3)).round(1),
        time=time + timedelta(hours=31),
        shield_ring=ring + 10,
    )
    return rows.select("ring", "uplift", *clock.split())


def readings(folder):
    return judged(Drive.open(folder)).survey.drop("source")


def configure(folder, **survey):
    toml = folder / "drive.toml"
    toml.write_text(document.with_values(toml.read_text("utf-8"), "survey", survey), "utf-8")


def upload(folder, frame, name="day.csv", kind="survey"):
    return add_survey(folder, name, frame.write_csv().encode(), kind)


@pytest.fixture
def site(tmp_path):
    import_files(tmp_path, log(1, 60), sheet(1, 48))
    return tmp_path


TODAY = log(60, 60)["time"][0]
WRONG = {
    "rings far ahead": (sheet(90, 110, clock=""), "another tunnel"),
    "with shield rings": (sheet(90, 110, clock="shield_ring"), "another tunnel"),
    "with dates of their own": (sheet(90, 110), "another tunnel"),
    "rings just ahead": (sheet(62, 75, level=165, clock=""), "another tunnel"),
    "rings either side": (sheet(50, 110, level=165, clock=""), "another tunnel"),
    "one round": (sheet(30, 75).with_columns(time=TODAY), "another tunnel"),
    "shield far ahead": (sheet(40, 55, clock="").with_columns(shield_ring=150), "another tunnel"),
    "shield elsewhere": (sheet(5, 15).with_columns(shield_ring=58), "shield elsewhere"),
    "dated 2142": (sheet(45, 55).with_columns(time.dt.offset_by("118y")), "after the day"),
    "a year on": (sheet(45, 55).with_columns(time.dt.offset_by("1y")), "over 90 days"),
    "times 1,000": (sheet(33, 48).with_columns(uplift * 1000), "factor of 1,000"),
    "sign reversed": (sheet(33, 48).with_columns(-uplift), "down counted as positive"),
}


@pytest.mark.parametrize(("wrong", "cause"), WRONG.values(), ids=WRONG)
def test_a_wrong_sheet_is_refused_on_upload_and_never_used_if_imported(
    site, contents, wrong, cause
):
    before, good = contents(site), readings(site)
    with pytest.raises(InputError, match=cause):
        upload(site, wrong)
    assert contents(site) == before
    assert cause in " ".join(import_files(site, wrong).notes)
    import_files(site, log(61, 3200))
    assert_frame_equal(readings(site), good)


def test_a_mistyped_ring_stays_out_and_the_rest_is_used(site):
    found = upload(site, sheet(49, 52, clock="").with_columns(ring.replace(52, 152)))
    assert (found.offered, found.used, found.waiting) == (4, 3, 0)
    import_files(site, log(61, 200))
    assert readings(site)["ring"].max() == 51


@pytest.mark.parametrize("clock", ["", "time", "shield_ring", "time shield_ring"])
@pytest.mark.parametrize(
    "steps",
    [
        [("survey", 1, 100), ("log", 1, 40)],
        [("log", 1, 40), ("survey", 1, 100)],
        [("log", 1, 40), ("survey", 1, 30), ("survey", 31, 100)],
        [("log", 1, 40), *(("survey", first, first + 9) for first in range(1, 100, 10))],
    ],
    ids=["before its log", "whole", "weekly", "daily"],
)
def test_a_survey_that_runs_ahead_of_a_late_log_is_used_when_that_comes(tmp_path, steps, clock):
    for kind, *rings in [*steps, ("log", 41, 120)]:
        import_files(tmp_path, log(*rings) if kind == "log" else sheet(*rings, clock=clock))
    assert readings(tmp_path)["ring"].to_list() == list(range(1, 101))


def test_an_upload_says_how_many_readings_are_used_and_how_many_wait(site):
    found = upload(site, sheet(45, 63))
    assert (found.offered, found.used, found.waiting, found.readings) == (19, 16, 3, 60)
    found = upload(site, sheet(64, 68))
    assert (found.offered, found.used, found.waiting) == (5, 0, 5)
    import_files(site, log(61, 80))
    assert readings(site).height == 68


@pytest.mark.parametrize("remedy", ["accept", "import again"])
def test_a_sheet_that_is_right_after_all_can_be_brought_into_use(site, remedy):
    sheet(90, 110).write_csv(file := site / "far.csv")
    import_files(site, file)
    import_files(site, log(61, 130))
    if remedy == "accept":
        configure(site, accepted=["far.csv"])
    else:
        undo(site, "far.csv")
        import_files(site, file)
    assert readings(site).height == 48 + 21


def levels(rise=(0.0, 0.031, 0.042), **more):
    """Three rounds of elevations, of rings 1 to 8."""
    rounds = (
        log(1, 8).select(
            "ring",
            time + timedelta(hours=1 + 15 * at),
            elevation=(8.1 + ring / 100 + up).round(4),
            **more,
        )
        for at, up in enumerate(rise)
    )
    return pl.concat(rounds)


AS_BUILT = log(1, 8).select("ring", built_elevation=(8.095 + ring / 100).round(4))
SMALL = sheet(1, 12).with_columns(uplift=pl.Series([0.1, 0.2, 0.0, 4.0, 7.5, -3.0] * 2))
WITH_BUILT = levels(built_elevation=(8.095 + ring / 100).round(4))
REVISED = {
    "uplifts": ([sheet(1, 16)], "uplift", True),
    "small uplifts": ([SMALL], "uplift", True),
    "one uplift": ([sheet(1, 16)], "uplift", ring == 9),
    "one small uplift": ([SMALL], "uplift", ring == 8),
    "elevations": ([levels()], "elevation", True),
    "one ring's elevations": ([levels()], "elevation", ring == 4),
    "first elevations": ([levels()], "elevation", pl.int_range(pl.len()) < 8),
    "as-built elevations": ([WITH_BUILT], "built_elevation", True),
    "both elevations": ([WITH_BUILT], "^.*elevation$", True),
    "a table of as-built elevations": ([levels(), AS_BUILT], "built_elevation", True),
}


@pytest.mark.parametrize("factor", [1000, 0.001])
@pytest.mark.parametrize(("tables", "column", "where"), REVISED.values(), ids=REVISED)
def test_a_revision_off_by_1000_replaces_nothing(tmp_path, tables, column, where, factor):
    import_files(tmp_path, log(1, 60), *tables, columns=_units(tables))
    good, slip = readings(tmp_path), pl.col(column)
    slipped = tables[-1].with_columns(pl.when(where).then(slip * factor).otherwise(slip))
    assert "1,000" in " ".join(import_files(tmp_path, slipped).notes)
    assert good.height >= 12
    assert_frame_equal(readings(tmp_path), good)


def _units(tables):
    """With its unit stated, a file in metres is not refused outright."""
    return {"uplift": "uplift:mm"} if "uplift" in tables[0].columns else {}


@pytest.mark.parametrize(
    ("good", "fault"),
    [
        (sheet(1, 16), uplift * 1000),
        (sheet(1, 16), uplift / 1000),
        (sheet(1, 16), -uplift),
        (SMALL, -uplift),
        (sheet(1, 16), uplift + 9),
        (levels(), pl.col("elevation") * 1000),
        (WITH_BUILT, pl.col("built_elevation") + 1),
    ],
)
def test_a_good_revision_replaces_a_bad_file(tmp_path, good, fault):
    import_files(tmp_path / "sound", log(1, 60), good)
    import_files(tmp_path / "mended", log(1, 60), good.with_columns(fault), columns=_units([good]))
    import_files(tmp_path / "mended", good)
    assert_frame_equal(readings(tmp_path / "mended"), readings(tmp_path / "sound"))


@pytest.mark.parametrize(
    ("good", "fault"),
    [
        (sheet(1, 16), uplift + 280),
        (sheet(1, 16), pl.lit(2).alias("shield_ring")),
        (levels(), pl.col("elevation") + (pl.int_range(pl.len()) < 8)),
    ],
)
def test_a_revision_that_is_left_out_for_any_cause_replaces_nothing(tmp_path, good, fault):
    import_files(tmp_path, log(1, 60), good)
    before = readings(tmp_path).select("ring", "uplift")
    import_files(tmp_path, good.with_columns(fault))
    assert_frame_equal(readings(tmp_path).select("ring", "uplift"), before)


def test_the_small_readings_of_a_new_sheet_times_1000_are_left_out_too(site):
    slipped = sheet(49, 54, clock="").with_columns(uplift=pl.Series([100, 4000, 7500] * 2))
    import_files(site, slipped)
    assert readings(site).height == 48


def test_an_upload_never_turns_the_log_into_a_survey(tmp_path):
    report = log(1, 50).with_columns(uplift=20.0 + ring % 5)
    report[:40].write_csv(file := tmp_path / "rings.csv")
    import_files(folder := tmp_path / "drive", file)
    with pytest.raises(InputError, match=r"already, as the log rings\.csv"):
        upload(folder, report[:40])
    with pytest.raises(InputError, match=r"columns of the log rings\.csv"):
        upload(folder, report)
    assert (judged(Drive.open(folder)).log.height, readings(folder).height) == (40, 40)


def test_points_round_rings_are_counted_and_refused_in_the_same_way(site):
    def points(number):
        angle = np.linspace(0, 2 * np.pi, 8, endpoint=False)
        xyz = {"easting": 3 * np.cos(angle), "northing": 5.0, "elevation": 3 * np.sin(angle)}
        return pl.DataFrame({"ring": number} | xyz)

    found = upload(site, pl.concat([points(50), points(51)[:2]]), kind="ring-points")
    assert (found.offered, found.used) == (2, 1)
    with pytest.raises(InputError, match="another tunnel"):
        upload(site, points(150), kind="ring-points")


@pytest.mark.parametrize(("second", "used"), [(sheet(49, 50), [0, 2]), (sheet(51, 53), [2, 3])])
def test_two_uploads_at_once_are_both_answered_truly(site, monkeypatch, second, used):
    both_staged, save, waited = Barrier(2), Drive.commit, []

    def together(drive, *change):
        if len(waited) < 2:
            waited.append(drive)
            both_staged.wait(30)
        save(drive, *change)

    monkeypatch.setattr(Drive, "commit", together)
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda frame: upload(site, frame), [sheet(49, 50), second]))
    assert sorted(each.used for each in found) == used
    assert [bool(each.already_there) for each in found] == [not each.used for each in found]
    assert readings(site).height == 48 + sum(used)


def drive_live(folder, rows):
    samples = rows.with_columns(time.dt.epoch("us")).to_dicts()
    with Journal(folder, create=True) as journal:
        journal.write([Stored(row.pop("time"), False, None, row) for row in samples])


def test_live_samples_count_only_if_they_came_before_the_sheet(site):
    import_files(site, sheet(90, 110, clock=""))
    drive_live(site, log(61, 160))
    import_files(site, sheet(130, 150, clock=""))
    assert readings(site)["ring"].sort().to_list() == [*range(1, 49), *range(130, 151)]
    with pytest.raises(InputError, match="another tunnel"):
        upload(site, sheet(162, 170, clock=""))


def test_a_sheet_dated_ahead_stays_out_when_its_day_comes(tmp_path, monkeypatch):
    ahead = sheet(5, 9).with_columns(time.dt.offset_by("118y"))
    import_files(tmp_path, log(1, 60).drop("time"), ahead)
    monkeypatch.setattr(survey_checks, "today", lambda: datetime(2150, 1, 1).date())
    assert readings(tmp_path).is_empty()
