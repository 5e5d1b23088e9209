import os
from datetime import UTC, datetime

import pytest

from shieldcast.live.sources import files

HEADER = "Time,Ring,DY\n"
COLUMNS = """
[columns]
Time = {channel = "time"}
Ring = {channel = "ring"}
DY = {channel = "head_vertical", unit = "cm", sign = -1}
"日期" = {channel = "date", unit = "dmy"}
"时间" = {channel = "time"}
"总推力 (MN)" = {channel = "thrust", unit = "MN"}
"Höhe" = {channel = "head_vertical"}
"""


def rows(*rings):
    return "".join(f"2024-03-01 08:{ring // 60:02}:{ring % 60:02},{ring},1.5\n" for ring in rings)


def append(path, text, encoding="utf-8"):
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode(encoding))


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs" / "log.csv"


@pytest.fixture
def follow(build, sink):
    return lambda path="logs", more="": sink.follow(
        build(f'kind = "files"\npath = "{path}"\nperiod = 0.01\n{more}\n{COLUMNS}')
    )


def test_a_half_written_line_waits_for_its_end(log, follow, sink):
    follow()
    sink.hears("There is no log")
    append(log, HEADER + rows(1) + "2024-03-01 08:00:02,2,1")
    assert sink.gets(ring=1) == {
        "time": datetime(2024, 3, 1, 8, 0, 1),
        "ring": 1,
        "head_vertical": -15,
    }
    append(log, "2.5\n")
    sink.gets(ring=2)
    assert sink.column("head_vertical") == [-15, -125]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030", "utf-16"])
def test_a_site_s_own_spelling_is_read_a_few_bytes_at_a_time(log, follow, sink, encoding):
    text = "盾构记录\r\n\r\n日期;时间;总推力;ring\r\n;;MN;\r\n"
    text += "02.03.2024;08:00:00;12,5;1\r\n;08:00:10;1,234;2\r\n"
    data = text.encode(encoding)
    follow()
    for at in range(0, len(data), 7):
        append(log, data[at : at + 7])
        sink.stopping.wait(0.012)
    sink.gets(ring=2)
    assert sink.samples == [
        {"time": datetime(2024, 3, 2, 8, 0, 0), "thrust": 12_500, "ring": 1},
        {"time": datetime(2024, 3, 2, 8, 0, 10), "thrust": 1234, "ring": 2},
    ]


def test_decimal_commas_are_remembered_in_a_log_without_times(log, follow, sink):
    append(log, "Ring\tHöhe\n1\t2,5\n", "cp1252")
    follow()
    sink.gets(ring=1)
    append(log, "2\t1,234\n")
    assert sink.gets(ring=2) == {"ring": 2, "head_vertical": 1.234}


def test_bad_lines_are_reported_and_skipped(log, follow, sink):
    append(log, HEADER + rows(1))
    follow()
    sink.gets(ring=1)
    append(log, "never,2,1\n" + rows(3).replace("\n", ",7,7\n") + HEADER + "Total,,9\n" + rows(4))
    sink.gets(ring=4)
    sink.hears("left out: 2")
    append(log, "x" * (files.CHUNK + 5) + "\n" + rows(5))
    sink.gets(ring=5)
    assert sink.column("ring") == [1, 4, 5]


@pytest.mark.parametrize(
    ("text", "words"),
    [("a,b\n" + "1,2\n" * 20, "No header in log.csv"), (HEADER + "01/02/2024 8:00,1,1\n", '"dmy"')],
)
def test_a_file_that_cannot_be_read_says_why(log, follow, sink, text, words):
    append(log, text)
    follow()
    sink.hears(words)
    assert not sink.samples


@pytest.mark.parametrize("path", ["logs", "logs/log.csv"])
def test_rotation_and_truncation_lose_and_repeat_nothing(log, follow, sink, path):
    append(log, HEADER + rows(1))
    append(log.with_name("log.csv.old"), HEADER + rows(99))
    follow(path)
    sink.gets(ring=1)
    sink.stop()
    append(log, rows(2))
    rotated = log.rename(log.with_name("log.csv.1"))
    append(log, HEADER + rows(3))
    os.utime(log, ns=(0, rotated.stat().st_mtime_ns + 1))
    follow(path)
    sink.gets(ring=3)
    log.write_text(HEADER + rows(4, 5, 6))
    sink.gets(ring=6)
    log.write_text(HEADER + rows(7))
    sink.gets(ring=7)
    assert sink.column("ring") == [1, 2, 3, 4, 5, 6, 7]


def test_a_restart_reads_only_what_is_new(log, follow, sink, monkeypatch):
    monkeypatch.setattr(files, "REMEMBERED", 2)
    for ring in range(5):
        append(path := log.with_name(f"{9 - ring}.csv"), HEADER + rows(ring))
        os.utime(path, (ring + 1, ring + 1))
    sink.full = True
    follow()
    sink.hears("The disk is full")
    sink.full = False
    sink.gets(ring=4)
    sink.stop()
    parsed, read = [], files.CsvLayout.read
    monkeypatch.setattr(
        files.CsvLayout, "read", lambda *given: parsed.extend(given[2]) or read(*given)
    )
    append(path, rows(5))
    follow()
    sink.gets(ring=5)
    assert (sink.column("ring"), parsed) == ([0, 1, 2, 3, 4, 5], [rows(5).encode()])


def test_a_backlog_comes_in_pieces_or_not_at_all(log, follow, sink, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 1000)
    append(log, HEADER + rows(*range(100)) + rows(100)[:-3])
    follow()
    sink.gets(ring=99)
    sink.stop()
    assert sink.column("ring") == list(range(100))
    sink.samples, sink.mark = [], None
    follow(more="backlog = false")
    sink.sound()
    append(log, ".5\n")
    sink.gets(ring=100)
    assert sink.column("head_vertical") == [-15]


def test_the_hour_that_comes_twice_is_kept_apart_across_a_restart(log, follow, sink):
    append(log, HEADER)
    for ring, clock in enumerate(["02:50", "02:10", "02:55", "03:05"]):
        append(log, f"2024-10-27 {clock},{ring},1\n")
        follow(more='[log]\ntime_zone = "Europe/Berlin"')
        sink.gets(ring=ring)
        sink.stop()
    times = [f"{time.astimezone(UTC):%H:%M}" for time in sink.column("time")]
    assert times == ["00:50", "01:10", "01:55", "02:05"]
