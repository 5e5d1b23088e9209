from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from shieldcast.errors import InputError

MOMENT = datetime(2024, 3, 13, 18, 0)
BERLIN = ZoneInfo("Europe/Berlin")


def text(cells, header="Time"):
    return f"{header};head_vertical\n" + "".join(f"{c};{n + 1}\n" for n, c in enumerate(cells))


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-13T18:00:00.000",
        "2024/3/13 18:00",
        "13.03.2024 18:00:00,0",
        "13.03.2024 18.00.00",
        "3/13/2024 6:00:00 PM",
        "Wed, 13 March 2024 6:00 p.m.",
        "Mar 13th, 2024, 18:00",
        "13-Mar-24 18:00",
        "2024年3月13日 下午6:00",
        "2024年03月13日18时00分00秒",
        "20240313180000",
        "20240313T180000",
        "45364.75",
        "1710352800",
        "1710352800000",
    ],
)
def test_spellings_of_a_time(load, cell):
    assert load(text([cell]))[0]["time"].to_list() == [MOMENT]


@pytest.mark.parametrize(
    "cells", ["13/03/2024;18:00", "45364;0.75", "20240313;6:00 pm", "2024-03-13;2024-03-13 18:00"]
)
def test_date_and_time_in_two_columns(load, cells):
    assert load(text([cells], "Date;Time"))[0]["time"].to_list() == [MOMENT]


def test_a_date_written_once_holds_for_the_rows_below(load):
    log, _ = load(text(["2024-03-13;18:00", ";19:00", "2024-03-14;0:00"], "Date;Time"))
    assert log["time"].to_list() == [MOMENT + timedelta(hours=hours) for hours in (0, 1, 6)]


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Time", "18:00:00"),
        ("Time", "12.5"),
        ("Time", "2024-03-13 25:61"),
        ("Time", "2024-03-13 night"),
        ("Time", "1899-12-31 18:00:00"),
        ("Date;Time", "2024-03-13;180000"),
        ("Date;Time", "2024-03-13;64800"),
    ],
)
def test_what_is_no_time_is_never_read_as_midnight(load, header, cell):
    with pytest.raises(InputError, match=r"is not a date.*=ignore"):
        load(text([cell], header))


def test_a_few_unreadable_times_are_reported(load):
    log, notes = load(text(["2024-03-13 18:00", "####", "2024-03-13 18:02"]))
    assert log["head_vertical"].to_list() == [1, 3]
    assert 'such as "####"' in notes
    assert "rows with no time are left out (1)" in notes


def test_day_or_month_first_is_asked_when_nothing_shows_it(load):
    with pytest.raises(InputError, match=r'could be dmy or mdy.*--map "Time=time:dmy"'):
        load(text(["01/02/2024 08:00"]))
    log, _ = load(text(["01/02/2024 08:00"]), columns={"Time": "time:mdy"})
    assert log["time"][0] == datetime(2024, 1, 2, 8)


def test_daily_files_show_the_order_between_them(load):
    log, notes = load(text(["01/02/2024 08:00"]), text(["02/02/2024 08:00"]))
    assert log["time"].to_list() == [datetime(2024, 2, 1, 8), datetime(2024, 2, 2, 8)]
    assert "read as dmy" in notes


def test_a_day_that_reads_alike_both_ways_settles_nothing(load):
    log, notes = load(text(["05/05/2024 08:00"]))
    assert (log["time"][0], notes) == (datetime(2024, 5, 5, 8), "")


def test_dates_that_contradict_the_stated_order_are_reported(load):
    _, notes = load(text(["03/01/2024", "03/02/2024"]), columns={"Time": "time:dmy"})
    assert "look like mdy" in notes


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Time", "2024-03-13T18:00:00Z"),
        ("Time", "2024-03-13 23:30+05:30"),
        ("Time", "2024-03-13 14:30:00 -0330"),
        ("Time", "2024-03-14 02:00 GMT+8"),
        ("Time (UTC)", "2024-03-13 18:00"),
    ],
)
def test_a_stated_offset_fixes_the_moment(load, header, cell):
    assert "shown in UTC" in load(text([cell], header))[1]
    log, _ = load(text([cell], header), time_zone="Europe/Berlin")
    assert log["time"][0] == MOMENT.replace(tzinfo=UTC)
    assert log["time"][0].hour == 19


def test_local_and_utc_files_are_not_mixed_without_a_zone(load):
    with pytest.raises(InputError, match="--time-zone"):
        load(text(["2024-03-13 18:00Z"]), text(["2024-03-13 18:00"]))


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("minutes", [5, 40])
def test_the_hour_that_comes_twice_is_kept_twice(load, minutes, newest_first):
    start = datetime(2024, 10, 26, 22, 10, tzinfo=UTC)
    moments = [start + timedelta(minutes=after) for after in range(0, 400, minutes)]
    cells = [f"{moment.astimezone(BERLIN):%Y-%m-%d %H:%M}" for moment in moments]
    file = text(cells[:: -1 if newest_first else 1])
    with pytest.raises(InputError, match=r"clock goes back.*--time-zone"):
        load(file)
    log, _ = load(file, time_zone="Europe/Berlin")
    assert log["time"].dt.convert_time_zone("UTC").to_list() == moments


def test_the_hour_that_is_skipped_leaves_no_gap(load):
    log, _ = load(text(["2024-03-31 01:59", "2024-03-31 03:00"]), time_zone="Europe/Berlin")
    assert log["time"].diff()[1] == timedelta(minutes=1)
