"""The hour that comes twice keeps every row, however the logger cuts its files."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shieldcast import export, import_files
from shieldcast.drive import store
from shieldcast.errors import InputError

BERLIN = "Europe/Berlin"
CHANGES = {
    BERLIN: datetime(2024, 10, 27, 1, tzinfo=UTC),
    "America/New_York": datetime(2024, 11, 3, 6, tzinfo=UTC),
    "America/Santiago": datetime(2024, 4, 7, 3, tzinfo=UTC),
    "Australia/Lord_Howe": datetime(2024, 4, 6, 15, tzinfo=UTC),
}


def night(seconds=60, hours=2, zone=BERLIN, seed=0, smooth=True):
    """Return the true log for some hours either side of the change."""
    rng, change = np.random.default_rng(seed), CHANGES[zone]
    after = np.arange(-hours * 3600, hours * 3600, seconds)
    times = pl.Series([change + timedelta(seconds=int(each)) for each in after])
    noise = rng.normal(size=(2, len(after)))
    return pl.DataFrame(
        {
            "time": times.dt.convert_time_zone(zone),
            "head_vertical": (noise[0].cumsum() if smooth else 5 * noise[0]).round(2),
            "thrust": (20_000 + 500 * noise[1]).round(),
        }
    )


@pytest.fixture
def cut(tmp_path):
    def cut(log, starts, names=None, backwards=False, form="%F %T"):
        files = []
        for at, (start, end) in enumerate(pairwise([*starts, log.height])):
            files.append(tmp_path / f"{names[at] if names else f'log_{start}_{end}'}.csv")
            rows = log[int(start) : int(end)][:: -1 if backwards else 1]
            rows.write_csv(files[-1], datetime_format=form)
        return files

    return cut


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.mark.parametrize("zone", CHANGES)
@pytest.mark.parametrize("smooth", [True, False])
def test_hourly_files_keep_every_row(site, cut, zone, smooth):
    log = night(zone=zone, smooth=smooth)
    import_files(site, *cut(log, range(0, 240, 60))[::-1], time_zone=zone)
    assert_frame_equal(export(site), log)


@pytest.mark.parametrize("seed", range(12))
def test_so_do_files_cut_anywhere_with_any_names_in_any_order(site, cut, seed):
    rng = np.random.default_rng(seed)
    log = night(seconds=(60, 47, 10)[seed % 3], seed=seed).with_columns(
        chainage=(500 - 0.02 * pl.int_range(pl.len())).round(2)
    )
    starts = [0, *np.sort(rng.choice(np.arange(1, log.height), rng.integers(2, 12), replace=False))]
    files = cut(log, starts, rng.permutation(list("abcdefghijkl")).tolist(), backwards=seed > 9)
    for some in np.array_split(rng.permutation(files), 2):
        import_files(site, *some, time_zone=BERLIN)
    assert_frame_equal(export(site), log, check_column_order=False)


@pytest.mark.parametrize("smooth", [True, False])
@pytest.mark.parametrize(
    ("seconds", "rows", "first"), [(60, 60, 0), (60, 60, 30), (60, 15, 0), (47, 40, 0), (600, 1, 0)]
)
def test_so_do_files_that_are_stacked(site, cut, seconds, rows, first, smooth):
    log = night(seconds, hours=12 if rows > 15 else 3, smooth=smooth)
    summary = import_files(
        site, *cut(log, sorted({0, *range(first, log.height, rows)})), time_zone=BERLIN
    )
    assert " to " in summary.added[0]
    assert_frame_equal(export(site), log)


def test_a_row_each_hour_is_kept_twice(site, cut):
    import_files(site, *cut(log := night(3600, hours=5), [0]), time_zone=BERLIN)
    assert_frame_equal(export(site), log)


def test_a_coarse_clock_loses_nothing(site, cut):
    log = night(20)
    import_files(site, *cut(log, [0, 200, 360, 451], form="%F %R"), time_zone=BERLIN)
    assert_frame_equal(export(site), log.with_columns(pl.col("time").dt.truncate("1m")))


@pytest.mark.parametrize("again", [(70, 110), (125, 170), (100, 140), (0, 240)])
def test_an_export_of_the_same_rows_still_merges(site, cut, again):
    log = night(smooth=False)
    import_files(site, *cut(log, range(0, 240, 60)), time_zone=BERLIN)
    import_files(site, *cut(log[: again[1]], again[:1], ["again"]))
    assert_frame_equal(export(site), log)


def test_files_side_by_side_stay_side_by_side(site, cut):
    log = night()
    files = [
        file
        for name in ("head_vertical", "thrust")
        for file in cut(log["time", name], range(0, 240, 60), [f"{name}_{n}" for n in range(4)])
    ]
    import_files(site, *files, time_zone=BERLIN)
    assert_frame_equal(export(site), log)


def test_times_with_their_offset_are_left_alone(site, cut):
    log = night(smooth=False)[120:180]
    import_files(site, *cut(log, [0], form="%FT%T%:z"), time_zone=BERLIN)
    assert_frame_equal(export(site), log)


@pytest.mark.parametrize(
    ("hours", "seconds", "rows"), [(2, 60, 60), (2, 60, 15), (12, 60, 60), (2, 48, 75)]
)
def test_with_no_zone_the_files_are_refused(site, cut, hours, seconds, rows):
    files = cut(log := night(seconds, hours), range(0, log.height, rows))
    with pytest.raises(
        InputError, match=r"clock goes back an hour at 2024-10-27 02:0.*--time-zone"
    ):
        import_files(site, *files)


def test_so_is_the_second_hour_in_a_later_import_and_the_zone_then_mends_all(site, cut):
    files = cut(log := night(), range(0, 240, 60))
    import_files(site, *files[:2])
    with pytest.raises(InputError, match="clock goes back"):
        import_files(site, files[2])
    import_files(site, *files[2:], time_zone=BERLIN)
    assert_frame_equal(export(site), log)


def test_a_drive_that_holds_both_hours_with_no_zone_still_opens(site, cut, monkeypatch):
    files = cut(log := night(), range(0, 240, 60))
    with monkeypatch.context() as patch:
        patch.setattr(store, "with_clock_changes", lambda pages, **_: pages)
        import_files(site, *files)
    assert export(site).height == 180
    import_files(site, time_zone=BERLIN)
    assert_frame_equal(export(site), log)


@pytest.mark.parametrize("rows", [(70, 80), (0, 120)])
def test_a_correction_on_such_a_night_is_no_change_of_clock(site, cut, rows):
    import_files(site, *cut(night()[:120], [0, 60]))
    corrected = night(seed=1)[: rows[1]]
    import_files(site, *cut(corrected, rows[:1], ["corrected"]))
    assert export(site)["thrust"][rows[1] - 1] == corrected["thrust"][-1]


def test_rows_that_are_alike_in_both_hours_of_a_stack_are_both_kept(site, cut):
    standing = pl.int_range(pl.len()).is_between(710, 775)
    log = night(hours=12).with_columns(
        pl.when(standing).then(1.0).otherwise(pl.col(name)).alias(name)
        for name in ("head_vertical", "thrust")
    )
    import_files(site, *cut(log, range(0, log.height, 60)), time_zone=BERLIN)
    assert_frame_equal(export(site), log)
