import json
import socket
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from serving import as_samples, until

import shieldcast
from shieldcast.errors import InputError

VIEW, CHANGE = "v" * 20, "c" * 20


@contextmanager
def connected(folder):
    """Yield a served drive, and an HTTP client of it."""
    with (
        shieldcast.serve(folder, port=0) as served,
        httpx.Client(base_url=served.url, timeout=60, trust_env=False, verify=False) as client,
    ):
        yield SimpleNamespace(monitor=served.monitor, http=client)


@pytest.fixture(scope="module")
def live(tmp_path_factory, sample_log):
    folder = tmp_path_factory.mktemp("served")
    shieldcast.import_files(folder, sample_log.head(300))
    with connected(folder) as live:
        until(lambda: live.http.get("/api/state").json()["outlook"])
        yield live


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"not json", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b'{"ring": 1}', 422, "a JSON list"),
        (b"[1]", 422, "Sample 1: It is not an object"),
        (b"[{}]", 422, "no readings"),
        (b'[{"ring": 1}, {"head_vertcal": 1}]', 422, "Sample 2: There is no channel"),
        (b'[{"\\ud800": 1}]', 422, "no channel"),
        (b'[{"uplift": 1}]', 422, "not a channel of the machine's log"),
        (b'[{"thrust": "high"}]', 422, "must be a number"),
        (b'[{"thrust": true}]', 422, "must be a number"),
        (b'[{"thrust": 1' + b"0" * 400 + b"}]", 422, "must be a number"),
        (b'[{"ring": 1e9}]', 422, "too large"),
        (b'[{"thrust": 1, "time": "yesterday"}]', 422, "not a time"),
        (b'[{"thrust": 1, "time": 1700000000}]', 422, "not a time"),
        (b'[{"thrust": 1, "time": "2150-01-01"}]', 422, "15 hours ahead"),
        (b"[" + b'{"ring":1},' * 20_000 + b"{}]", 413, "at most 20,000"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_a_malformed_batch_is_refused_whole(live, body, status, words):
    before = live.monitor.journal.newest
    answer = live.http.post("/api/samples", content=body)
    assert (answer.status_code, words in answer.json()["detail"]) == (status, True)
    assert live.monitor.journal.newest == before


def test_an_oversized_body_is_refused_whether_declared_or_not(live, monkeypatch):
    monkeypatch.setattr("shieldcast.server.guard.MOST_BYTES", 1000)
    assert live.http.post("/api/samples", content=b" " * 2000).status_code == 413
    assert live.http.post("/api/samples", content=iter([b" " * 800] * 3)).status_code == 413


def test_other_mistakes_get_a_reason(live):
    for answer in (
        live.http.post("/api/decisions", json={"subject": "steering"}),
        live.http.post("/api/alarms/acknowledge", json={"key": "none"}),
        live.http.post("/api/surveys?name=../x.csv", content=b"a,b\n1,2\n"),
        live.http.post("/api/what-if/uplift", json={"settings": {"grout_density": 2}}),
        live.http.get("/api/journal?most=0"),
        live.http.get(f"/api/journal?ring={10**30}"),
    ):
        assert answer.status_code == 422
        assert isinstance(answer.json()["detail"], str)


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 torn", b"soup,price\nleek,3\n"])
def test_a_refused_upload_is_called_by_its_own_name(live, content):
    answer = live.http.post("/api/surveys", params={"name": "三月 levels.csv"}, content=content)
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith("三月 levels.csv")
    assert "upload" not in answer.json()["detail"]


def test_another_host_or_origin_is_refused(live):
    assert live.http.get("/api/state", headers={"Host": "elsewhere.example"}).status_code == 400
    for origin in ("http://elsewhere.example", "null", "http://127.0.0.1:1"):
        assert (
            live.http.post("/api/samples", json=[], headers={"Origin": origin}).status_code == 403
        )
    own = {"Origin": str(live.http.base_url).rstrip("/")}
    assert live.http.post("/api/samples", json=[], headers=own).status_code == 200


def test_a_sample_is_pushed_to_an_open_stream(live, sample_log):
    with live.http.stream("GET", "/api/events") as stream:
        states = (
            json.loads(line[6:]) for line in stream.iter_lines() if line.startswith('data: {"name')
        )
        before = next(states)["sample"]
        live.http.post("/api/samples", json=as_samples(sample_log[300:301])).raise_for_status()
        state = next(state for state in states if state["sample"] > before)
    assert state["time"] == sample_log["time"][300].isoformat()


def test_metrics_parse_and_the_api_describes_itself(live):
    names = {
        family.name for family in text_string_to_metric_families(live.http.get("/metrics").text)
    }
    assert {"shieldcast_samples", "shieldcast_skill", "shieldcast_alarms"} <= names
    described = live.http.get("/openapi.json").json()
    assert "requestBody" in described["paths"]["/api/samples"]["post"]


def test_any_other_address_needs_tokens_before_it_is_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It tried to bind."))
    with (
        pytest.raises(InputError, match="SHIELDCAST_VIEW_TOKEN"),
        shieldcast.serve(tmp_path, host="0.0.0.0"),
    ):
        pass


def test_one_token_views_and_the_other_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIELDCAST_VIEW_TOKEN", VIEW)
    monkeypatch.setenv("SHIELDCAST_CHANGE_TOKEN", CHANGE)
    with connected(tmp_path) as live:

        def statuses(token):
            headers = {"Authorization": f"Bearer {token}"}
            asked = (
                live.http.get(path, headers=headers)
                for path in ("/health", "/api/state", "/metrics")
            )
            return [
                a.status_code
                for a in (*asked, live.http.post("/api/samples", json=[], headers=headers))
            ]

        assert statuses("wrong") == [200, 401, 401, 401]
        assert statuses(VIEW) == [200, 200, 200, 403]
        assert statuses(CHANGE) == [200, 200, 200, 200]


def test_a_port_in_use_is_one_message(live, tmp_path):
    with (
        pytest.raises(InputError, match="Choose another"),
        shieldcast.serve(tmp_path, port=live.http.base_url.port),
    ):
        pass
