import random
import time
from concurrent.futures import Future
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from serve import begun, killed
from serving import Server, as_samples, until

import shieldcast
from shieldcast.drive import journal
from shieldcast.errors import DriveError, InputError
from shieldcast.live import monitor

KEYS = ["time", "ring", "step", "channel"]


def assert_as_backtest(folder, from_ring):
    replayed = shieldcast.backtest_attitude(folder, from_ring=from_ring).predictions
    live = shieldcast.export(folder, "forecasts").filter(pl.col("ring") >= from_ring)
    assert live.height > 0
    figures = [*KEYS[1:], "forecast", "lower", "upper"]
    assert_frame_equal(
        live.sort(KEYS).select(figures), replayed.sort(KEYS).select(figures), abs_tol=1e-6
    )


def kinds(state):
    return {concern["kind"] for concern in state["health"]}


def test_live_forecasts_are_the_backtest_s_despite_repeats_and_a_restart(
    site, tmp_path, sample_log
):
    first, second = (
        sample_log.filter(pl.col("ring").is_between(*rings)) for rings in ((1, 3), (4, 6))
    )
    rng = random.Random(0)
    for part in (first, second):
        with site(tmp_path) as live:
            at = 0
            while at < part.height:
                live.send(part[max(at - rng.randint(0, 2), 0) : (at := at + rng.randint(1, 40))])
            live.state()
    assert_frame_equal(
        shieldcast.export(tmp_path),
        pl.concat([first, second]),
        check_column_order=False,
        check_dtypes=False,
    )
    assert_as_backtest(tmp_path, from_ring=2)


def test_a_replayed_drive_by_ring_carries_on_from_its_imported_rings(site, tmp_path, ring_log):
    shieldcast.import_files(tmp_path / "whole", ring_log.head(140))
    shieldcast.import_files(folder := tmp_path / "live", ring_log.head(100))
    source = {"kind": "replay", "drive": "../whole", "speed": 0, "from_ring": 101}
    with site(folder, source=source) as live:
        live.state(lambda state: state["ring"] == 140)
        refused = live.http.post("/api/samples", json=[{"head_vertical": 1}])
        assert "needs its ring" in refused.json()["detail"]
        assert live.http.get("/api/recent").json()["ring"][-2:] == [139, 140]
        with pytest.raises(DriveError, match="served already"), shieldcast.serve(folder, port=0):
            pass
    assert_as_backtest(folder, from_ring=101)


def test_advice_follows_rings_and_surveys_and_stops_with_a_lost_target(site, tmp_path, rest):
    advancing = rest.filter(pl.col("advance_speed") > 1, ring=61)
    with site(tmp_path) as live:
        assert "No sample has arrived" in live.state()["withheld"]["en"]
        live.send(advancing[:70])
        live.state(lambda state: state["withheld"] is None and state["review"])
        advice = live.advice(lambda advice: advice["until"] == 70)
        assert advice["steering"]["sentence"]["en"] == shieldcast.steer(tmp_path).sentence
        assert advice["steering"]["sentence"]["zh"] != advice["steering"]["sentence"]["en"]

        sheet = "ring,shield_ring,uplift,simulated\n60,61,3.0,true\n"
        live.http.post("/api/surveys?name=day.csv", content=sheet).raise_for_status()
        live.advice(lambda advice: advice["uplift"]["outlook"]["last_read"] == 60)
        tried = live.http.post("/api/what-if/steering", json={"plan": [[100] * 6]}).json()
        assert [group["advised"] for group in tried["groups"]] == [100] * 6
        tried = live.http.post("/api/what-if/uplift", json={"settings": {"grout_density": 3}})
        assert tried.json()["cautions"]
        assert shieldcast.report(tmp_path).assessment.outlook.ring == 61

        band = live.state()["outlook"]["channels"][0]
        live.send(
            advancing[70:80].with_columns(pl.col("^(head|articulation|tail)_(horiz|vert).*$") * 0)
        )
        state = live.state(lambda state: "dropout" in kinds(state))
        wider = state["outlook"]["channels"][0]
        assert wider["upper"][0] - wider["lower"][0] > 2 * (band["upper"][0] - band["lower"][0])
        assert "target is lost" in state["withheld"]["en"]
        decision = {"subject": "steering", "choice": "declined", "note": "<b>no</b>"}
        live.http.post("/api/decisions", json=decision).raise_for_status()
        assert live.events("decision")[0]["body"]["note"] == "<b>no</b>"
    events = shieldcast.export(tmp_path, "journal")
    assert set(events.filter(kind="advice")["model"].drop_nulls()) == {"online v1"}


def test_an_alarm_is_raised_acknowledged_kept_over_a_restart_and_cleared(site, tmp_path, ring_log):
    def rings(first, levels):
        log = ring_log[first : first + len(levels)]
        return log.with_columns(head_vertical=pl.Series(levels, dtype=pl.Float64))

    def alarm(state):
        return next((a for a in state["alarms"] if a["key"] == "head_vertical"), None)

    shieldcast.import_files(tmp_path, rings(0, [20 + n % 7 for n in range(60)]))
    with site(tmp_path) as live:
        live.send(rings(60, [30, 35, 33, 34, 32, 35, 42, 47, 52, 49, 51, 48]))
        assert alarm(live.state())["level"] == "red"
        live.http.post("/api/alarms/acknowledge", json={"key": "head_vertical"}).raise_for_status()
    with site(tmp_path) as live:
        assert alarm(live.state(alarm))["acknowledged"]
        live.send(rings(72, [42, 35, 27]))
        assert alarm(live.state()) is None
        bodies = [event["body"] for event in live.events("alarm")]
    changes = [(b["change"], b["level"]) for b in bodies if b["key"] == "head_vertical"]
    assert changes == [
        ("raised", "yellow"),
        ("raised", "red"),
        ("acknowledged", "red"),
        ("eased", "yellow"),
        ("cleared", "yellow"),
    ]


def test_advice_is_worked_out_again_when_the_thrust_moves(site, tmp_path, rest):
    advancing = rest.filter(pl.col("advance_speed") > 1, ring=61)
    with site(tmp_path) as live:

        def advised_at(sample):
            advice = live.advice(
                lambda each: each["until"] == sample and each["steering"]["groups"]
            )
            return advice["steering"]["groups"]

        live.send(advancing[:20])
        before = advised_at(20)
        live.send(advancing[20:23].with_columns(pl.col("^jack_pressure_.*$") * 1.3))
        after = advised_at(23)
    assert sum(each["advised"] for each in after) > 1.2 * sum(each["advised"] for each in before)


def test_a_finished_job_and_a_stop_do_not_wait_for_the_next_poll(
    site, tmp_path, ring_log, monkeypatch
):
    monkeypatch.setattr(monitor, "POLL_SECONDS", 60)
    shieldcast.import_files(tmp_path, ring_log.head(60))
    began = time.monotonic()
    with site(tmp_path) as live:
        live.send(ring_log[60:61])
        live.state(lambda state: state["review"])
    assert time.monotonic() - began < monitor.POLL_SECONDS


def alarmed(state):
    return {alarm["key"] for alarm in state["alarms"]}


def test_the_hard_limit_is_watched_before_there_is_a_model(site, tmp_path, sample_log):
    with site(tmp_path) as live:
        live.send(sample_log.head(3).with_columns(head_vertical=140.0))
        until(lambda: "hard:head_vertical" in alarmed(live.http.get("/api/state").json()))


def test_alarms_outlast_a_failed_review_and_follow_a_ring_sent_again(site, tmp_path, ring_log):
    shieldcast.import_files(
        tmp_path, ring_log.head(100).with_columns(head_vertical=pl.col("ring") % 3)
    )
    with site(tmp_path, uplift={"confirmed": True}, machine={"jack_area": [1] * 6}) as live:
        live.state()
        (failed := Future()).set_exception(MemoryError())
        live.monitor.adviser.worker.submit = lambda *_: failed
        live.send(ring_log[100:106].with_columns(head_vertical=pl.col("ring") % 3 + 70))
        state = live.state(lambda state: "fault" in kinds(state))
        assert "head_vertical" in alarmed(state)

        live.send(ring_log[105:106].with_columns(head_vertical=68.5))
        live.state(lambda state: state["readings"]["head_vertical"] == 68.5)
        extra = live.http.post("/api/samples", json=[{"ring": 107, "jack_pressure_7": 1}])
        assert "6 jack groups" in extra.json()["detail"]


def test_a_better_model_takes_over_a_like_one_does_not_and_it_rolls_back(site, tmp_path, ring_log):
    shieldcast.import_files(tmp_path, ring_log.head(150))
    with site(
        tmp_path,
        forecast={"model": "persistence"},
        live={"challenger": "online", "refit_rings": 999},
    ) as live:
        assert live.http.post("/api/models/roll-back").status_code == 422
        for first in (150, 190):
            live.state(lambda state: not state["model"]["fitting"])
            live.http.post("/api/models/refit").raise_for_status()
            live.state(lambda state: state["model"]["on_trial"])
            assert live.http.post("/api/models/refit").status_code == 422
            live.send(ring_log[first : first + 40])
            state = live.state(lambda state: not state["model"]["on_trial"])
            assert state["model"]["in_use"] == "online v2"
    with site(tmp_path) as live:
        assert live.state()["model"]["in_use"] == "online v2"
        live.http.post("/api/models/roll-back").raise_for_status()
        live.state(lambda state: state["model"]["in_use"] == "persistence v1")
        until(lambda: len(live.events("model")) == 3)
        outcomes = [event["body"]["outcome"] for event in live.events("model")]
    assert outcomes == ["promoted", "rejected", "rolled back"]


def test_stale_data_drift_and_a_faulty_edit_are_shown(site, tmp_path, ring_log):
    shieldcast.import_files(tmp_path, ring_log.head(100))
    with site(tmp_path, live={"stale_seconds": 0.3}) as live:
        live.state()
        live.send(ring_log[100:135].with_columns(pl.col("^jack_.*$") * 3))
        state = live.state(lambda state: any(a["key"] == "data" for a in state["alarms"]))
        assert {"stale", "drift"} <= kinds(state)
        (tmp_path / "drive.toml").write_text("[tolerance]\nvertical = -1")
        state = live.state(lambda state: "fault" in kinds(state))
        assert state["tolerance"]["vertical"] == 50
        assert live.http.get("/health").status_code == 200


def test_late_samples_keep_their_time_and_a_clock_that_steps_back_keeps_the_order(
    site, tmp_path, sample_log
):
    log = sample_log.filter(pl.col("advance_speed") > 1).head(200)
    with site(tmp_path) as live:
        for part in (log[:60], log[70:100], log[60:70]):
            live.send(part)
        assert live.state()["time"] == log["time"][99].isoformat()
        live.send(log[104:].with_columns(pl.col("time") - timedelta(hours=1)))
        assert live.state()["readings"]["chainage"] == log["chainage"][-1]
        live.send(log[104:].with_columns(pl.col("time") - timedelta(hours=1)))
    kept = shieldcast.export(tmp_path)
    assert kept["time"][:100].equals(log["time"][:100])
    assert kept["chainage"][100:].equals(log["chainage"][104:])


def test_kills_lose_no_acknowledged_sample(tmp_path):
    samples = as_samples(begun(tmp_path, 8, imported=2))
    sent = killed(tmp_path, samples, kills=3)
    with Server(tmp_path) as server:
        server.post(samples[sent : sent + 5]).raise_for_status()
        until(
            lambda: (
                "backlog_samples 0.0" in server.http.get("/metrics").text
                and server.state()["outlook"]
            )
        )
    assert_as_backtest(tmp_path, from_ring=3)


def test_the_live_demo_moves_and_leaves_a_real_drive_alone(tmp_path, ring_log):
    nine, any_port = np.array([9, 0])
    with shieldcast.demo_live(
        tmp_path / "demo", rings=nine, language="zh", port=any_port
    ) as served:
        assert until(lambda: served.monitor.state.sample > 2 and served.monitor.state).simulated
        assert served.monitor.settings.language == "zh"
    shieldcast.simulate(tmp_path / "demo", rings=2)
    assert shieldcast.export(tmp_path / "demo")["ring"].max() == 2
    shieldcast.import_files(tmp_path / "real", ring_log)
    with pytest.raises(DriveError, match="real drive"), shieldcast.demo_live(tmp_path / "real"):
        pass


def test_only_a_folder_can_be_served(ring_log):
    for drive in (ring_log, [ring_log], shieldcast.from_frames(ring_log)):
        with pytest.raises(InputError, match="Only a drive's folder"):
            shieldcast.serve(drive, port=0)


def test_the_server_archives_by_itself_and_outlives_a_failure(
    site, tmp_path, sample_log, monkeypatch, caplog
):
    monkeypatch.setattr(journal, "ARCHIVED_TOGETHER", 50)
    monkeypatch.setattr(monitor, "UNARCHIVED_SAMPLES", 20)
    monkeypatch.setattr(monitor, "ARCHIVE_SECONDS", 0.05)
    (obstacle := tmp_path / "samples").touch()
    with site(tmp_path) as live:
        live.send(sample_log[:100])
        until(lambda: "Archiving failed" in caplog.text)
        live.send(sample_log[100:160])
        obstacle.unlink()
        until(lambda: len(list(obstacle.glob("*.parquet"))) == 2)
        assert live.state()["sample"] == 160
    assert shieldcast.export(tmp_path)["time"].equals(sample_log["time"][:160])


@pytest.mark.parametrize("imported_with_it", [True, False])
def test_a_covariate_is_stored_archived_and_forecast_from(
    site, tmp_path, ring_log, monkeypatch, imported_with_it
):
    monkeypatch.setattr(journal, "ARCHIVED_TOGETHER", 50)
    monkeypatch.setattr(monitor, "UNARCHIVED_SAMPLES", 20)
    monkeypatch.setattr(monitor, "ARCHIVE_SECONDS", 0.05)
    name = "covariate_water_head"
    push = pl.Series(np.random.default_rng(0).normal(size=ring_log.height).round(2))
    log = ring_log.select(
        "ring", (1000 + push).alias(name), head_vertical=3 * push.shift(fill_value=0)
    )
    shieldcast.import_files(tmp_path, log.head(60).drop([] if imported_with_it else name))
    with site(tmp_path, live={"refit_rings": 999}) as live:
        live.state()
        live.send(log[60:200])
        live.state(lambda state: not state["model"]["fitting"])
        live.send(log[200:])
        assert live.state()["readings"][name] == log[name][-1]
        until(lambda: len(list(tmp_path.glob("samples/*.parquet"))) == 3)
        for wrong in ("covariate_", f"covariate_{'x' * 55} m", f"covariate_{'x' * 99}"):
            refused = live.http.post("/api/samples", json=[{"ring": 251, wrong: 1}])
            assert "no channel named" in refused.json()["detail"]
    assert shieldcast.export(tmp_path)[name][60:].equals(log[name][60:])
    assert_as_backtest(tmp_path, from_ring=201)
    # Each height is three times the last ring's push, which nothing else foretells.
    made = shieldcast.export(tmp_path, "forecasts").filter(pl.col("ring") > 200, step=1)
    errors = made.sort("ring")["forecast"] - 3 * push[200:]
    assert errors.abs().mean() < 0.5 * (3 * push).abs().mean()
