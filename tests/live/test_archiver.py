from serving import until

import shieldcast
from shieldcast.drive import journal
from shieldcast.live import monitor


def test_the_server_archives_by_itself_and_outlives_a_failure(
    site, tmp_path, sample_log, monkeypatch, caplog
):
    monkeypatch.setattr(journal, "ARCHIVED_TOGETHER", 50)
    monkeypatch.setattr(monitor, "KEPT_FRESH", 20)
    monkeypatch.setattr(monitor, "PAUSE_SECONDS", 0.05)
    (obstacle := tmp_path / "samples").touch()
    with site(tmp_path) as live:
        live.send(sample_log[:100])
        until(lambda: "Archiving failed" in caplog.text)
        live.send(sample_log[100:160])
        obstacle.unlink()
        until(lambda: len(list(obstacle.glob("*.parquet"))) == 2)
        assert live.state()["sample"] == 160
    assert shieldcast.export(tmp_path)["time"].equals(sample_log["time"][:160])
