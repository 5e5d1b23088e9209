"""Large files and long logs, with the sizes at which they count as such made small."""

import shutil
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shieldcast import backtest_attitude, export, forecast_attitude, import_files, run, undo
from shieldcast.drive import journal, logbook
from shieldcast.drive.journal import Journal, Stored
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.readers import delimited, parquet
from shieldcast.readers.table import Table
from shieldcast.sensing.drives import judge_rows, judged, row_count, whole_log
from shieldcast.uplift.features import volume_by_ring

ROWS = 9000


@pytest.fixture
def shrink(monkeypatch):
    def shrink():
        monkeypatch.setattr(delimited, "LARGE_BYTES", 1000)
        monkeypatch.setattr(delimited, "OPENING_BYTES", 8000)
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 100_000)
        monkeypatch.setattr(delimited, "CAREFUL_BYTES", 10_000)
        monkeypatch.setattr(parquet, "LARGE_BYTES", 1000)
        monkeypatch.setattr(parquet, "PART_CELLS", 20_000)
        monkeypatch.setattr(logbook, "LONG_ROWS", 1000)
        monkeypatch.setattr(logbook, "FEWEST_ROWS", 500)
        monkeypatch.setattr(journal, "ARCHIVED_TOGETHER", 1000)

    return shrink


@pytest.fixture(scope="module")
def log():
    """Rings of 700 rows, 2 s apart, with short stops, lost speeds, and a counter's resets."""
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    moving = (row % 700 < 520) & (rng.random(ROWS) > 0.01)
    speed = np.where(rng.random(ROWS) < 0.1, np.nan, moving * 30.5)
    return pl.DataFrame(
        {
            "time": [datetime(2024, 10, 26, 23) + timedelta(seconds=2 * n) for n in range(ROWS)],
            "ring": row // 700 + 1,
            "chainage": (moving.cumsum() / 1000).round(4),
            "head_vertical": rng.normal(0, 0.2, ROWS).cumsum().round(2),
            "advance_speed": pl.Series(speed, nan_to_null=True),
            "grout_volume": (np.minimum((row + 650) % 700, 480) / 80).round(3),
        }
    )


def text_of(log, **options):
    return log.write_csv(**{"datetime_format": "%F %T"} | options)


def steps(drive, log):
    judged = judge_rows(drive, log).steps
    return np.hstack((judged.rows, judged.fault))


def assert_condensed(folder):
    drive = Drive.open(folder)
    whole = whole_log(drive)
    assert judged(drive).log.height < whole.height / 4
    np.testing.assert_array_equal(steps(drive, judged(drive).log), steps(drive, whole))
    assert row_count(drive) == whole.height
    assert row_count(drive, 3, 5) == whole["ring"].is_between(3, 5).sum()
    assert_frame_equal(drive.with_every_row(judged(drive).log.filter(ring=4)), whole.filter(ring=4))
    volumes = (volume_by_ring(each, "grout_volume") for each in (judged(drive).log, whole))
    assert_frame_equal(*volumes)


def irregular(log):
    lines = text_of(log.with_columns(note=pl.lit("a"))).splitlines()
    lines[3000] = lines[0]
    lines[3500] = ""
    lines[4000] = lines[4000].removesuffix("a") + '"two\nlines"'
    lines[5000] = lines[5000].removesuffix(",a")
    lines[6000] = lines[6000].replace(",", ",#ERR", 3)
    lines[8000] = lines[8000].rsplit(",", 2)[0] + ",inf,a"
    return "\r\n".join(["Export of the logger", *lines])[:-12].encode()


def dated_once(log):
    date = pl.col("time").dt.to_string("%d/%m/%Y")
    apart = log.with_columns(
        pl.col("time").dt.time(), date=pl.when(date.is_first_distinct()).then(date)
    )
    return apart.write_csv(time_format="%T").encode()


def clock_set_back(log):
    local = pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    return text_of(log.with_columns(local + timedelta(minutes=20))).encode()


FORMS = {
    "plain": lambda log: text_of(log).encode(),
    "irregular": irregular,
    "german": lambda log: text_of(
        log, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %T"
    ).encode("utf-16"),
    "quoted": lambda log: text_of(log, quote_style="always").encode("utf-8-sig"),
    "newest first": lambda log: text_of(log.reverse()).encode(),
    "coarse clock": lambda log: text_of(log, datetime_format="%F %R").encode(),
    "dated once": dated_once,
    "clock set back": clock_set_back,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_in_parts_gives_the_same_log_as_in_one(tmp_path, log, shrink, form):
    (file := tmp_path / "log.csv").write_bytes(FORMS[form](log))
    zone = "Europe/Berlin" if form == "clock set back" else None
    as_one = import_files(tmp_path / "one", file, time_zone=zone)
    whole = export(tmp_path / "one")
    shrink()
    in_parts = import_files(tmp_path / "parts", file, time_zone=zone)
    assert len(Drive.open(tmp_path / "parts").entries) > 2
    assert_frame_equal(export(tmp_path / "parts"), whole)
    assert (in_parts.added, in_parts.rows) == (as_one.added, as_one.rows)
    assert sorted(in_parts.notes) == sorted(as_one.notes)


def test_a_parquet_file_is_read_in_parts_too(tmp_path, log, shrink):
    shrink()
    log.write_parquet(tmp_path / "log.parquet")
    import_files(tmp_path / "drive", tmp_path / "log.parquet")
    assert len(Drive.open(tmp_path / "drive").entries) > 2
    assert_frame_equal(export(tmp_path / "drive"), log)


def test_a_condensed_log_gives_the_same_forecasts(tmp_path, write, log, shrink):
    import_files(tmp_path / "whole", file := write("log.csv", text_of(log)))
    whole = backtest_attitude(tmp_path / "whole").predictions
    shrink()
    import_files(tmp_path / "condensed", file)
    assert_condensed(tmp_path / "condensed")
    assert_frame_equal(backtest_attitude(tmp_path / "condensed").predictions, whole)


def test_a_saved_model_carries_on_as_a_condensed_log_grows(tmp_path, write, log, shrink):
    shrink()
    import_files(folder := tmp_path / "drive", write("log.csv", text_of(log[:8007])))
    forecast_attitude(folder)
    import_files(folder, write("more.csv", text_of(log[8007:8200])))
    totals = set()
    carried = forecast_attitude(folder, progress=lambda _stage, _done, total: totals.add(total))
    assert 0 < max(totals) < 200
    shutil.rmtree(folder / "models")
    assert_frame_equal(carried.frame(), forecast_attitude(folder).frame())
    assert run(folder).assessment.quality.rows == 8200


def test_files_that_overlap_or_stand_side_by_side_are_condensed_together(
    tmp_path, write, log, shrink
):
    shrink()
    guidance = log.drop("advance_speed", "grout_volume")
    plant = log.select(pl.col("time") + timedelta(seconds=1), "advance_speed", "grout_volume")
    frames = guidance[:6000], guidance[5000:].with_columns(pl.col("head_vertical") + 1), plant
    files = (write(f"{at}.csv", text_of(frame)) for at, frame in enumerate(frames))
    notes = import_files(tmp_path / "drive", *files).notes
    assert "Rows that share a time with another are merged with it (1,000)." in notes
    assert_condensed(tmp_path / "drive")


def test_live_samples_are_condensed_whether_archived_or_not(tmp_path, write, log, shrink):
    shrink()
    import_files(tmp_path / "drive", write("log.csv", text_of(log[:5500])))
    samples = [
        Stored(row.pop("time"), False, None, {k: v for k, v in row.items() if v is not None})
        for row in log[5500:].with_columns(pl.col("time").dt.epoch("us")).to_dicts()
    ]
    with Journal(tmp_path / "drive", create=True) as kept:
        kept.write(samples)
        assert_condensed(tmp_path / "drive")
        kept.archive_until(kept.newest)
    assert_condensed(tmp_path / "drive")
    assert_frame_equal(export(tmp_path / "drive"), log)


def test_a_new_file_adds_to_the_log_and_no_older_part_is_read(
    tmp_path, write, log, shrink, monkeypatch
):
    shrink()
    import_files(folder := tmp_path / "drive", write("first.csv", text_of(log[:6000])))
    before, read, filled_from = judged(Drive.open(folder)).log, [], Table.filled_from
    monkeypatch.setattr(
        Table, "filled_from", lambda table, *of: read.append(table.name) or filled_from(table, *of)
    )
    import_files(folder, write("next.csv", text_of(log[6000:])))
    assert_frame_equal(judged(Drive.open(folder)).log.head(before.height), before)
    assert set(read) == {"next.csv"}


@pytest.mark.parametrize("held_in_parts", [True, False])
def test_importing_a_large_file_twice_changes_nothing(
    tmp_path, write, log, shrink, contents, held_in_parts
):
    file, folder = write("log.csv", text_of(log)), tmp_path / "drive"
    if held_in_parts:
        shrink()
    import_files(folder, file, columns={"head_vertical": "-head_vertical"})
    shrink()
    export(folder, "log", tmp_path / "export.csv")
    assert_condensed(folder)
    before = contents(folder)
    for again in (file, tmp_path / "export.csv"):
        summary = import_files(folder, again)
        assert (summary.added, summary.already_there) == ([], [again.name])
    assert contents(folder) == before


def test_a_large_file_can_be_read_during_its_undo_and_comes_back_whole(
    tmp_path, write, log, shrink
):
    shrink()
    file, folder = write("log.csv", text_of(log)), tmp_path / "drive"
    import_files(folder, file, columns={"head_vertical": "-head_vertical"})
    expected, reader = export(folder), Drive.open(folder)
    assert len(reader.tables) > 2
    kept = undo(folder).kept
    assert_frame_equal(whole_log(reader), expected)
    assert len(import_files(folder, kept).added) == 1
    assert_frame_equal(export(folder), expected)
    assert import_files(folder, file).already_there == ["log.csv"]

    kept = undo(folder).kept
    import_files(folder, write("start.csv", text_of(log[:50])))
    import_files(folder, kept)
    assert_frame_equal(export(folder), expected)


def test_a_large_file_that_was_overruled_is_put_back_in_force(tmp_path, write, log, shrink):
    shrink()
    import_files(folder := tmp_path / "drive", file := write("log.csv", text_of(log)))
    import_files(folder, write("same.csv", text_of(log[4000:4010])))
    assert import_files(folder, file).added == []
    wrong = log[5000:5010].with_columns(head_vertical=99.5)
    import_files(folder, write("wrong.csv", text_of(wrong)))
    assert import_files(folder, file).added == ["log.csv"]
    assert_frame_equal(export(folder), log)


def test_a_large_import_that_fails_changes_nothing(drive, write, log, shrink, contents):
    shrink()
    before = contents(drive)
    with pytest.raises(InputError, match="line 9002"):
        import_files(drive, write("log.csv", text_of(log) + "1,2,3,4,5,6,7,8\n"))
    assert contents(drive) == before


def test_the_cache_may_be_damaged_deleted_or_unwritable(tmp_path, write, log, shrink):
    shrink()
    import_files(folder := tmp_path / "drive", write("log.csv", text_of(log)))
    expected = judged(Drive.open(folder)).log
    for path in (folder / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:50])
    assert_frame_equal(judged(Drive.open(folder)).log, expected)
    shutil.rmtree(folder / "cache")
    (folder / "cache").write_text("in the way")
    assert_frame_equal(judged(Drive.open(folder)).log, expected)


@pytest.mark.parametrize("starts", [(0, 1800, 3600, 5400), (0, 2500, 4000), (0, 3700)])
def test_large_files_keep_the_repeated_hour_in_any_order(tmp_path, log, shrink, starts):
    """The clock goes back at row 3,600."""
    shrink()
    log = log.with_columns(
        pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    )
    for start, end in reversed([*pairwise([*starts, ROWS])]):
        (file := tmp_path / f"{ROWS - start}.csv").write_text(text_of(log[start:end]))
        import_files(tmp_path / "drive", file, time_zone="Europe/Berlin")
    assert Drive.open(tmp_path / "drive").entries[0].follows is not None
    assert_frame_equal(export(tmp_path / "drive"), log)
    assert_condensed(tmp_path / "drive")
