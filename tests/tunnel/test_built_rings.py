from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import shieldcast
from shieldcast.drive.store import Drive
from shieldcast.sensing.drives import judged

NORTHWARDS = pl.DataFrame(
    {"chainage": [0.0, 100], "easting": 500.0, "northing": [1000.0, 1100], "elevation": -20.0}
)
NOON = datetime(2024, 3, 13, 12)


def ring(number, north=50.0, east=0.0, up=0.0, count=8, time=None):
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    points = pl.DataFrame(
        {
            "Point": [f"{number}.{each + 1}" for each in range(count)],
            "Easting": (500 + east + 3 * np.sin(angle)).round(4),
            "Northing": 1000.0 + north,
            "Elevation": (-20 + up + 3 * np.cos(angle)).round(4),
        }
    )
    minutes = [time + timedelta(minutes=each) for each in range(count)] if time else None
    return points.with_columns(Time=pl.Series(minutes)) if time else points


@pytest.fixture
def load(tmp_path):
    def load(*sources):
        notes = shieldcast.import_files(tmp_path / "east", *sources).notes
        return Drive.open(tmp_path / "east"), "\n".join(notes)

    return load


@pytest.mark.parametrize(("second", "right"), [(51.5, 20), (48.5, -20)])
def test_deviations_are_seen_in_the_direction_that_the_rings_run(load, second, right):
    drive, notes = load(pl.concat([ring(1, 50, 0.02, 0.03), ring(2, second)]))
    assert judged(drive).built_rings["horizontal"].to_list() == [None, None]
    assert "no deviations until an alignment" in notes
    drive, _ = load(NORTHWARDS)
    first = (
        judged(drive)
        .built_rings.select("ring", "chainage", "horizontal", "vertical", "radius")
        .row(0)
    )
    assert first == pytest.approx((1, 50, right, 30, 3), abs=0.01)
    assert judged(drive).survey.is_empty()


def test_labels_keep_point_10_apart_from_point_1(load, write):
    text = pl.concat([ring(-1, count=12), ring(10, 60, count=12)]).write_csv()
    drive, _ = load(write("points.csv", text.replace("10.2,", "１０．２,")))
    assert judged(drive).built_rings.select("ring", "points_used").rows() == [(-1, 12), (10, 12)]
    points = shieldcast.export(drive.folder, "ring-points")
    assert points["point"].to_list() == [str(each) for each in range(1, 13)] * 2


def test_strays_and_rings_with_no_centre_are_named(load, write):
    slipped = ring(1).with_columns(pl.col("Elevation") + (pl.col("Point") == "1.3"))
    text = pl.concat([slipped, ring(2, count=3), ring(3, 55)]).write_csv() + "TS1,1,2,3\n"
    drive, notes = load(write("points.csv", text), NORTHWARDS)
    assert judged(drive).built_rings.select("ring", "points_rejected").rows() == [(1, 1), (3, 0)]
    assert judged(drive).built_rings["vertical"].abs().max() < 0.1
    assert "points.csv, row 4 (ring 1): left out" in notes
    assert "row 10 (ring 2): the ring is given no centre, as it has fewer than 4" in notes
    assert "row 21: left out, as the ring number" in notes


def test_points_whose_columns_are_all_ignored_leave_the_drive_whole(load):
    drive, _ = load(ring(1))
    ignored = dict.fromkeys(ring(1).columns, "ignore")
    assert shieldcast.import_files(drive.folder, columns=ignored).built_rings == 0


def test_rings_far_from_the_axis_are_pointed_out(load):
    drive, notes = load(pl.concat([ring(1, east=15), ring(2, 500)]), NORTHWARDS)
    assert "over 1 m from" in notes
    assert "beyond the ends" in notes
    assert judged(drive).built_rings["horizontal"][1] is None


def test_repeated_surveys_are_readings_known_from_their_last_point(load):
    days = [ring(1, up=up, time=NOON + timedelta(day)) for day, up in enumerate([0, 0.012, 0.02])]
    drive, _ = load(pl.concat(days))
    assert judged(drive).built_rings.height == 3
    assert judged(drive).survey["uplift"].to_list() == pytest.approx([12, 20], abs=0.01)
    assert judged(drive).survey["time"][0] == NOON + timedelta(days=1, minutes=7)


def test_with_no_times_a_later_file_or_lap_is_a_later_survey(load):
    load(ring(1))
    drive, _ = load(pl.concat([ring(1, up=0.012), ring(1, up=0.02)]))
    assert judged(drive).survey["uplift"].to_list() == pytest.approx([12, 20], abs=0.01)


@pytest.mark.parametrize("time", [None, NOON])
def test_a_file_that_repeats_or_corrects_a_survey_is_no_second_survey(load, time):
    right = ring(1, time=time)
    load(right.with_columns(pl.col("Elevation") + (pl.col("Point") == "1.3")))
    drive, notes = load(pl.concat([right, ring(2, 52, time=time)]))
    assert judged(drive).built_rings.select("ring", "points_used").rows() == [(1, 8), (2, 8)]
    assert judged(drive).survey.is_empty()
    assert "(ring 1): used as a correction" in notes


def test_a_centre_is_never_measured_from_a_level_on_the_invert(load):
    levels = pl.DataFrame(
        {"ring": 1, "time": [NOON + timedelta(day) for day in (0.5, 2, 3)]}
    ).with_columns(easting=500.0, northing=1050.0, elevation=pl.Series([-23.0, -22.99, -22.985]))
    drive, _ = load(levels, ring(1, time=NOON), ring(1, up=0.008, time=NOON + timedelta(1)))
    assert [entry.kind for entry in drive.entries] == ["survey", "ring-points", "ring-points"]
    assert judged(drive).survey["uplift"].to_list() == pytest.approx([8, 10, 15], abs=0.01)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_exported_points_give_the_same_rings(load, tmp_path, suffix):
    drive, _ = load(ring(1, time=NOON), ring(1, up=0.01, time=NOON + timedelta(1)), ring(2, 52))
    shieldcast.export(drive.folder, "ring-points", out := tmp_path / f"points.{suffix}")
    shieldcast.import_files(tmp_path / "again", out)
    assert_frame_equal(
        judged(Drive.open(tmp_path / "again")).built_rings, judged(drive).built_rings
    )


def test_public_rings_are_within_2_mm_of_the_published_ones(real_drives, load):
    folder = real_drives.parent / "ring-survey"
    drive, _ = load(folder / "points.csv", folder / "axis.csv")
    published = pl.read_csv(folder / "published_centres.csv").to_numpy()
    names = ("ring", "easting", "northing", "elevation", "chainage", "horizontal", "vertical")
    # The publisher's deviations are in metres, and to the right looking up-chainage.
    fitted = judged(drive).built_rings.select(*names, "radius").to_numpy() / [
        1,
        1,
        1,
        1,
        1,
        -1e3,
        1e3,
        1,
    ]
    assert np.abs(fitted - published).max() < 0.002
