import polars as pl
import pytest
from polars.testing import assert_frame_equal

import shieldcast
from shieldcast import InputError, NotEnoughDataError
from shieldcast.sensing.record import JudgedLog

LOG = pl.DataFrame({"ring": [1, 2, 3], "head_vertical": [12.0, 15, -9999]})
AXIS = pl.DataFrame({"chainage": [0, 100], "easting": [0, 60], "northing": [0, 80]})


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_frames_are_read_as_their_folder_would_be_and_nothing_is_written(tmp_path):
    for drive in ([LOG, AXIS], shieldcast.from_frames(LOG, AXIS)):
        assert_frame_equal(shieldcast.export(drive), LOG)
        assert [doubt.id for doubt in shieldcast.doubts(drive).doubts] == ["dropout-3"]
        point = shieldcast.alignment_at(drive, 50)
        assert (point.easting, point.northing) == pytest.approx((30, 40))
    with pytest.raises(NotEnoughDataError, match="among a list of frames"):
        shieldcast.export(LOG, "survey")
    assert not any(tmp_path.iterdir())


def test_a_frame_is_reported_on_as_its_folder_is_but_only_to_a_named_file(tmp_path, ring_log):
    log = ring_log.head(80)
    with pytest.raises(InputError, match=r'Give out="report\.html"'):
        shieldcast.report(log)
    loose = shieldcast.report(log, out="loose.html").assessment
    assert [path.name for path in tmp_path.iterdir()] == ["loose.html"]
    stored = shieldcast.run("east", log).assessment
    assert_frame_equal(loose.outlook.frame(), stored.outlook.frame())


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("run", []),
        ("import_files", [LOG]),
        ("undo", []),
        ("backup", ["copy"]),
        ("accept", ["dropout-3"]),
        ("withdraw", ["dropout-3"]),
    ],
)
def test_what_needs_a_folder_refuses_frames_and_says_how_to_make_one(function, arguments):
    for drive in (LOG, [LOG, AXIS], shieldcast.from_frames(LOG)):
        with pytest.raises(InputError, match=rf"{function} takes a drive's folder.*import_files"):
            getattr(shieldcast, function)(drive, *arguments)


def test_no_command_judges_a_log_twice(ring_log, monkeypatch):
    heights, judge = [], JudgedLog.of

    def counted(recorded, *rules):
        heights.append(recorded.height)
        return judge(recorded, *rules)

    monkeypatch.setattr(JudgedLog, "of", counted)
    shieldcast.run("east", ring_log.head(80))
    for command in (shieldcast.report, shieldcast.steer, shieldcast.export, shieldcast.doubts):
        command("east")
    assert heights == [80] * 5
