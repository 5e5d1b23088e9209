"""A site's mishaps, through the server."""

import shutil
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import psutil
import pytest
from mishaps import DEVIATIONS
from serve import begun
from serving import Server, as_samples, until

import shieldcast
from shieldcast.live import intake
from shieldcast.live.alarms import AlarmCondition, Alarms
from shieldcast.settings import document


def alarms(state):
    return {alarm["key"]: alarm for alarm in state["alarms"]}


def judged(live):
    """Return the state once every sample has been judged, whether or not there is a model."""
    monitor = live.monitor
    until(lambda: not monitor.intake.deliveries)
    with monitor.lock:
        return live.http.get("/api/state").json()


def changes(live, key):
    live.state()
    with live.monitor.lock:
        bodies = [event["body"] for event in live.events("alarm")]
    return [(body["change"], body["level"]) for body in bodies if body["key"] == key]


def edit(folder, section, **values):
    path = folder / "drive.toml"
    path.write_text(document.with_values(path.read_text("utf-8"), section, values), "utf-8")


def minutes(start, heights, **others):
    noise = np.random.default_rng(len(heights)).normal(0, 0.2, (2, len(heights))).round(2)
    times = [start + timedelta(minutes=at) for at in range(len(heights))]
    columns = {"head_vertical": np.array(heights) + noise[0], "head_horizontal": 5 + noise[1]}
    return pl.DataFrame({"time": times, **columns, **others})


START = datetime(2024, 10, 27)


@pytest.mark.parametrize("lost", [None, 0.0, -9999.0, 7e-41])
def test_an_alarm_outlasts_the_loss_of_its_sensor_at_a_standstill(site, tmp_path, lost):
    heights = [-10] * 60 + [*range(-12, -58, -3), -57, -57] + [-10] * 30
    log = minutes(START, heights, advance_speed=[20.0] * 60 + [0.0] * 48)
    shieldcast.import_files(tmp_path, log.head(60))
    with site(tmp_path) as live:
        live.send(log[60:78])
        live.send(log[78:98].with_columns(DEVIATIONS * 0 + pl.lit(lost, pl.Float64)))
        state = live.state()
        alarm = alarms(state)["head_vertical"]
        assert (alarm["level"], alarm["doubted"]) == ("red", True)
        assert "57" in alarm["finding"]["en"] or "56" in alarm["finding"]["en"]
        assert "guidance system" in alarm["action"]["en"]
        assert state["positions"]["head_vertical"]["state"] == "unknown"
        assert state["beliefs"]["head_vertical"]["seconds"] == 20 * 60
        assert state["health"]
        live.send(log[98:])
        assert changes(live, "head_vertical") == [
            ("raised", "yellow"),
            ("raised", "red"),
            ("cleared", "red"),
        ]


def test_alarms_stand_and_rise_from_the_first_moment_after_a_restart(site, tmp_path, monkeypatch):
    log = minutes(START, [60] * 70 + [130] * 2)
    shieldcast.import_files(tmp_path, log.head(60))
    with site(tmp_path, live={"stale_seconds": 0.2}) as live:
        live.send(log[60:70])
        live.state(lambda state: "data" in alarms(state))
    edit(tmp_path, "live", stale_seconds=600)
    monkeypatch.setattr(
        "shieldcast.live.models.ModelRegistry.poll", lambda _, cursor, _newest: cursor
    )
    with site(tmp_path) as live:
        state = live.http.get("/api/state").json()
        assert state["outlook"] is None
        assert state["alarms"][0]["key"] == "head_vertical"
        assert "data" in alarms(state)
        assert all(alarm["finding"] for alarm in state["alarms"])
        assert state["positions"]["head_horizontal"]["state"] == "unknown"
        live.send(log[70:71])
        assert alarms(judged(live))["hard:head_vertical"]["level"] == "yellow"
        live.send(log[71:])
        assert [*alarms(judged(live))][:2] == ["hard:head_vertical", "head_vertical"]
        assert "data" not in alarms(judged(live))


def test_an_empty_drive_has_a_position_and_an_alarm_from_its_first_sample(site, tmp_path):
    with site(tmp_path) as live:
        live.send(pl.DataFrame({"head_vertical": [70.0], "tail_vertical": [10.0]}))
        state = judged(live)
        assert alarms(state)["head_vertical"]["level"] == "red"
        assert "guidance display" in alarms(state)["head_vertical"]["action"]["en"]
        assert [(each["now"], each["state"]) for each in state["positions"].values()] == [
            (70, "outside"),
            (10, "clear"),
        ]


@pytest.mark.parametrize("rings", [[1, 2, 3, 4], [201, 102, 103, 104], [65535, 102, 103, 104]])
def test_a_wrong_counter_hides_no_excursion_and_overwrites_nothing(site, tmp_path, ring_log, rings):
    shieldcast.import_files(tmp_path, ring_log.head(100))
    later = ring_log[100:104].with_columns(pl.col("head_vertical") + 130, ring=pl.Series(rings))
    with site(tmp_path) as live:
        for row in later.iter_slices(1):
            live.send(row)
        assert alarms(live.state())["hard:head_vertical"]["level"] == "red"
        assert "counter-100" in [doubt["id"] for doubt in live.http.get("/api/doubts").json()]
    assert shieldcast.export(tmp_path).head(100).select(ring_log.columns).equals(ring_log.head(100))


def test_live_samples_in_metres_are_set_aside_until_they_are_accepted(site, tmp_path, ring_log):
    log = ring_log.head(106).with_columns(
        pl.col("head_vertical") + (pl.col("ring") - 94).clip(0) * 10
    )
    shieldcast.import_files(tmp_path, log.head(100))
    with site(tmp_path) as live:
        live.send(log[100:104].with_columns(DEVIATIONS / 1000))
        state = live.state()
        assert "unit" in [concern["kind"] for concern in state["health"]]
        assert "doubted" in alarms(state)["head_vertical"]["finding"]["en"]
        for _ in range(2):
            live.http.post("/api/doubts/accept", json={"id": "unit-101"}).raise_for_status()
        live.send(log[104:].with_columns(DEVIATIONS / 1000))
        state = live.state(lambda state: not state["beliefs"]["head_vertical"]["fault"])
        assert state["beliefs"]["head_vertical"]["value"] == pytest.approx(log["head_vertical"][-1])
        assert [event["body"]["change"] for event in live.events("data")] == ["accept"]


def test_a_seldom_read_gap_alarms_and_is_retired_when_unwatched(site, tmp_path):
    gaps = [(35.0 + at % 3 if at < 60 else 2.0) if at % 2 else None for at in range(70)]
    log = minutes(START, [0] * 70, tail_gap_1=gaps)
    shieldcast.import_files(tmp_path, log.head(60))
    with site(tmp_path) as live:
        live.send(log[60:69])
        assert alarms(live.state())["tail_gap_1"]["level"] == "red"
        edit(tmp_path, "live", unwatched=["tail_gap_1"])
        live.state(lambda state: not state["alarms"])
        until(lambda: changes(live, "tail_gap_1")[-1] == ("retired", "red"))
        assert "no longer watched: tail gap 1" in live.http.get("/journal").text


def test_one_wild_spike_is_a_fault_and_no_alarm(site, tmp_path):
    log = minutes(START, [0] * 61).with_columns(
        time=pl.datetime_range(START, START + timedelta(seconds=60), "1s")
    )
    shieldcast.import_files(tmp_path, minutes(START - timedelta(hours=1), [0] * 60))
    with site(tmp_path, log={"step_seconds": 60}, live={"stale_seconds": 600}) as live:
        live.send(log.head(30))
        live.send(log[30:31].with_columns(head_vertical=412.0))
        state = live.state()
        assert ([each["kind"] for each in state["health"]], state["alarms"]) == (["spike"], [])


@pytest.mark.skipif(sys.platform != "linux", reason="It limits a running process's files.")
def test_a_full_disk_is_refused_in_the_open_and_outlived_and_alarms_still_rise(tmp_path):
    log = minutes(START, [0] * 60 + [20, 40, 60, 62])
    shieldcast.import_files(tmp_path, log.head(59))
    samples = as_samples(log[60:].with_columns(tail_gap_1=1.0))
    with Server(tmp_path) as server:
        server.post(as_samples(log[59:60])).raise_for_status()
        server.caught_up(1)
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (1000, psutil.RLIM_INFINITY))
        refused = server.post(samples)
        assert (refused.status_code, "free space" in refused.text) == (503, True)
        assert server.http.get("/health").status_code == 503
        until(lambda: "disk" in [concern["kind"] for concern in server.state()["health"]])
        until(lambda: {"head_vertical", "tail_gap_1"} <= alarms(server.state()).keys())
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        server.post(samples).raise_for_status()
        assert server.caught_up(5)["time"] == samples[-1]["time"]
        until(lambda: server.http.get("/health").status_code == 200)


def test_a_forecast_alarm_gives_way_to_a_standing_red(site, tmp_path):
    hover = 49.5 + 2.5 * np.sin(np.arange(120) / 2.4)
    log = minutes(START, [*np.linspace(0, 49, 200), *hover])
    shieldcast.import_files(tmp_path, log.head(190))
    with site(tmp_path) as live:
        for part in log.slice(190).iter_slices(3):
            live.send(part)
            live.state()
        assert [change for change, _ in changes(live, "forecast:head_vertical")].count(
            "cleared"
        ) <= 1
        assert changes(live, "head_vertical") == [("raised", "yellow"), ("raised", "red")]


def test_an_alarm_that_keeps_coming_back_stays_until_it_has_settled():
    active, seen = Alarms({}), []
    for tick, value in enumerate([2, 0] * 10 + [0] * 10):
        condition = AlarmCondition("gap", value, 1, 3, 0.1, lambda: ("", ""), reliable=True)
        seen += [(tick, change) for change, _ in active.check([condition], tick, off_delay=5)]
    assert seen == [
        (0, "raised"),
        (1, "cleared"),
        (2, "raised"),
        (3, "cleared"),
        (4, "raised"),
        (23, "cleared"),
    ]


def test_one_long_wait_does_not_delay_old_data(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(intake.time, "monotonic", lambda: clock[0])
    fresh = intake.Freshness()
    for wait in (0, 45, 1):
        clock[0] += wait
        fresh.note_arrival()
    assert fresh.stale_after == 10


def test_advice_is_withdrawn_when_the_shield_sinks_or_its_pressures_shift(site, tmp_path, rest):
    rest = rest.filter(pl.col("advance_speed") > 1, ring=61)
    with site(tmp_path, live={"stale_seconds": 600}) as live:

        def offered(state):
            advice = live.http.get("/api/advice").json()
            return not state["withheld"] and advice and advice["steering"]["groups"]

        live.send(rest[:20])
        live.state(offered)
        shift = pl.col("jack_pressure_1") + 35, pl.col("jack_pressure_4") - 35
        live.send(shifted := rest[20:24].with_columns(shift))
        for group in offered(live.state(offered)):
            assert abs(group["advised"] - shifted[f"jack_pressure_{group['group']}"][-1]) < 26

        sunk = pl.int_range(1, 37) * 2
        stop = pl.concat([shifted[-1]] * 36).with_columns(
            pl.col("time") + pl.duration(hours=sunk),
            pl.col("^.*_vertical$") - sunk,
            advance_speed=0.0,
        )
        live.send(stop)
        assert not offered(live.state())
        live.advice(lambda advice: "has moved 7" in advice["steering"]["sentence"]["en"])
        assert "steering advice" not in alarms(live.state())["head_vertical"]["action"]["en"]


@pytest.mark.parametrize("restarts", [False, True])
def test_one_sample_dated_a_year_on_shifts_no_other(site, tmp_path, narrow_log, restarts):
    log = narrow_log.head(400)
    slipped = log[200:201].with_columns(pl.col("time") + timedelta(days=365))
    shieldcast.import_files(tmp_path, log.head(100))
    parts = [log[100:200], slipped, log[201:]]
    for life in [parts[:2], parts[2:]] if restarts else [parts]:
        with site(tmp_path) as live:
            for part in life:
                live.send(part)
            state = live.state()
    assert state["time"] == log["time"][-1].isoformat()
    kept = shieldcast.export(tmp_path)
    assert kept["chainage"].equals(log["chainage"])
    assert (kept["time"] != log["time"]).arg_true().to_list() in ([], [200])


@pytest.mark.parametrize("zone", ["Europe/Berlin", None])
def test_the_repeated_hour_is_kept_and_raises_its_alarm(site, tmp_path, zone):
    shieldcast.import_files(tmp_path, minutes(START, [0] * 150), time_zone=zone)
    again = minutes(START + timedelta(hours=2), np.linspace(0, 70, 30))
    with site(tmp_path) as live:
        live.send(minutes(START + timedelta(minutes=150), [0] * 30))
        for _ in range(2):
            live.send(again)
        assert alarms(live.state())["head_vertical"]["level"] == "red"
    kept = shieldcast.export(tmp_path)
    assert kept["head_vertical"].tail(30).equals(again["head_vertical"])
    assert kept.height == 210
    if zone:
        assert (
            kept["time"][-1].timestamp()
            == datetime(2024, 10, 27, 2, 29, fold=1, tzinfo=ZoneInfo(zone)).timestamp()
        )


def test_a_late_sample_is_not_the_present_on_a_drive_against_chainage(site, tmp_path):
    log = minutes(START, np.linspace(0, 60, 100), chainage=500 - 0.02 * np.arange(100))
    with site(tmp_path) as live:
        live.send(pl.concat([log.head(5), log.slice(6)]))
        live.send(log[5:6])
        assert alarms(judged(live))["head_vertical"]["level"] == "red"
    assert shieldcast.export(tmp_path)["time"].equals(log["time"])


def test_a_backlog_after_an_outage_leaves_the_newer_samples_where_they_are(site, tmp_path):
    log = minutes(START, [0] * 1200, advance_speed=0.0)
    with site(tmp_path) as live:
        for part in (log.head(60), log.tail(50), log[60:-50]):
            live.send(part)
    assert shieldcast.export(tmp_path)["time"].equals(log["time"])


@pytest.mark.parametrize("paused", [0, 10])
def test_one_sample_some_hours_ahead_hides_no_excursion(site, tmp_path, paused):
    log = minutes(START, [0] * 61 + [130] * 5, advance_speed=0.0)
    with site(tmp_path) as live:
        live.send(log.head(30).with_columns(pl.col("time") - timedelta(hours=paused)))
        live.send(log[30:60])
        live.send(log[60:61].with_columns(pl.col("time") + timedelta(hours=8)))
        live.send(log.slice(61))
        assert alarms(judged(live))["head_vertical"]["level"] == "red"


def test_an_old_ring_sent_again_is_no_fresh_reading(site, tmp_path, ring_log):
    shieldcast.import_files(tmp_path, ring_log.head(100))
    with site(tmp_path) as live:
        live.send(ring_log[20:21])
        assert not live.state()["watching"]
        live.send(ring_log[100:101])
        assert live.state()["watching"]


def test_rings_that_are_counted_from_the_strokes_go_on_live(site, tmp_path, narrow_log):
    log = narrow_log.drop("ring", "chainage")
    shieldcast.import_files(tmp_path, log.head(900))
    with site(tmp_path) as live:
        for part in log.slice(900).iter_slices(150):
            live.send(part)
        assert judged(live)["ring"] == shieldcast.export(tmp_path)["ring"][-1] == 12


@pytest.fixture(scope="module")
def four_rings_to_come(tmp_path_factory):
    folder = tmp_path_factory.mktemp("begun")
    rest = begun(folder, 64, imported=60)
    shieldcast.fit_attitude(folder)
    return folder, rest


@pytest.mark.parametrize("hours", [3, 8, 48])
def test_a_clock_that_is_set_back_for_a_while_loses_no_row_and_no_advice(
    site, tmp_path, four_rings_to_come, hours
):
    folder, rest = four_rings_to_come
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    wrong = rest[40:240].with_columns(pl.col("time") - timedelta(hours=hours))
    with site(tmp_path, live={"stale_seconds": 600}) as live:
        for part in (rest[:40], wrong, rest[240:600]):
            live.send(part)
        live.state(lambda state: state["review"] and not state["withheld"])
    assert shieldcast.export(tmp_path)["chainage"].tail(600).equals(rest["chainage"][:600])


def test_a_target_line_set_while_served_moves_caution_and_is_journalled_once(site, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.3, 45).round(2)
    log = pl.DataFrame({"ring": range(1, 46), "tail_horizontal": noise - 28})
    shieldcast.import_files(tmp_path, log.head(35))
    with site(tmp_path, forecast={"horizon": 1}, steering={"target": -9}) as live:
        assert "tail_horizontal" not in alarms(live.state())
        shieldcast.set_target_line(tmp_path, [{"ring": 1, "horizontal": 24}], by="Li Wei")
        live.advice(lambda advice: advice["target"]["offsets"][-1] == 24)
        live.send(log.tail(10))
        state = live.state(lambda state: "tail_horizontal" in alarms(state))
        assert alarms(state)["tail_horizontal"]["level"] == "yellow"
        assert [each["target"] for each in state["corridors"].values()] == [24, -9]
    with site(tmp_path) as live:
        assert live.state()["corridors"]["horizontal"]["target"] == 24
        found = [(event["body"]["by"], event["ring"]) for event in live.events("target")]
        assert found == [(None, 35), ("Li Wei", 35)]
        english = live.http.get("/journal?kind=target").text
        assert "24.0 mm right at ring 1. Before: 9.0 mm low throughout. (Li Wei)" in english
        assert "the editor is not known" in english
        live.http.cookies["shieldcast-language"] = "zh"
        assert "修改人不详" in live.http.get("/journal?kind=target").text
