"""The served screens, in a real browser."""

import json
from contextlib import contextmanager
from datetime import datetime, timedelta

import httpx
import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from serving import Server, as_samples

import shieldcast
from shieldcast.drive.store import Drive
from shieldcast.sensing.drives import judged
from shieldcast.server.guard import CHANGE_TOKEN, COOKIE, VIEW_TOKEN
from shieldcast.settings import document

DEADLINE = 90_000
NAME = "<img src=x> & {0}"
PAGES = (
    "/",
    "/drive",
    "/ring",
    "/shift",
    "/why/attitude",
    "/why/uplift",
    "/what-if/steering?jack_pressure_1=150",
    "/what-if/grouting?grout_volume_1=2",
    "/survey",
    "/doubts",
    "/models",
    "/journal",
)
expect.set_options(timeout=DEADLINE)


def configure(folder, section, **values):
    file = folder / "drive.toml"
    text = document.with_values(file.read_text(encoding="utf-8"), section, values)
    file.write_text(text, encoding="utf-8")


def ask(served, method, path, **options):
    # Plain HTTP needs no certificates, which are slow to load.
    options |= {"timeout": DEADLINE / 1000, "trust_env": False, "verify": False}
    return httpx.request(method, served.url + path, **options)


def send(served, samples):
    ask(served, "POST", "/api/samples", content=json.dumps(samples, default=str)).raise_for_status()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A served drive with advice, and a function that drives it on with some readings changed."""
    folder = tmp_path_factory.mktemp("site") / "drive"
    shieldcast.simulate(folder, rings=45, seed=1)
    toml = folder / "drive.toml"
    lines = toml.read_text(encoding="utf-8").splitlines()
    lines = [f'name = "{NAME}"', *(line for line in lines if not line.startswith("name ="))]
    toml.write_text("\n".join(lines), encoding="utf-8")
    configure(folder, "live", stale_seconds=600)
    log = judged(Drive.open(folder)).log
    last = (
        log.filter(pl.col("advance_speed") >= 1).fill_null(strategy="forward").row(-1, named=True)
    )
    last["time"] = log["time"][-1]
    with shieldcast.serve(folder, port=0) as served:

        def advance(steps=1, **changed):
            for step in range(steps):
                last["time"] += timedelta(minutes=1)
                for name in last:
                    if name.endswith(("horizontal", "vertical", "roll", "pitch", "azimuth")):
                        last[name] += 0.001 * (-1) ** step
                send(served, [last | changed])
            return served.monitor.journal.newest

        yield served, advance


@contextmanager
def browsing(browser, served, **options):
    """Yield a page, and a list of its errors and outside requests."""
    context = browser.new_context(base_url=served.url, **options)
    context.set_default_timeout(DEADLINE)
    page, problems = context.new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda asked: asked.url.startswith(served.url) or problems.append(asked.url))
    try:
        yield page, problems
    finally:
        context.close()


@pytest.fixture(scope="module")
def window(browser, site):
    with browsing(browser, site[0]) as opened:
        yield opened


@pytest.fixture
def page(window):
    """The site's one page, which is left blank so that it paints nothing between tests."""
    page, problems = window
    problems.clear()
    page.set_viewport_size({"width": 1920, "height": 1080})
    yield page
    page.goto("about:blank")
    assert problems == []


def painted(page, sample):
    expect(page.locator("body")).to_have_attribute("data-sample", str(sample))


def test_the_screen_follows_samples_and_journals_a_decision(page, site):
    _, advance = site
    page.goto("/")
    expect(page.locator(".number:visible")).to_have_count(4)
    painted(page, advance(3))
    expect(page.locator("body")).to_have_attribute("data-status", "live")
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator("#advice")).to_contain_text("hold that for")
    page.locator("#decide-steering").get_by_text("Declined").click()
    expect(page.locator("[aria-pressed=true]")).to_have_text("Declined")
    for width, height in ((1920, 1080), (1024, 768), (768, 1024)):
        page.set_viewport_size({"width": width, "height": height})
        for part in page.locator("section, nav, #decide-steering").all():
            expect(part).to_be_in_viewport(ratio=0.99)
    page.goto("/ring")
    expect(page.locator("main")).to_contain_text("Steering: Declined")


def test_an_alarm_is_acknowledged(page, site):
    _, advance = site
    page.goto("/")
    advance(4, tail_gap_1=1.0)
    alarm = page.locator("[data-key=tail_gap_1]")
    expect(alarm).to_contain_text("■ Red")
    expect(alarm).to_contain_text("Ease the turn")
    alarm.get_by_role("button").click()
    expect(alarm.get_by_role("button")).to_have_text("✓ Seen")
    advance(4, tail_gap_1=60.0)
    expect(alarm).to_have_count(0)
    page.goto("/journal?kind=alarm&ring=")
    expect(page.locator("main")).to_contain_text("Red: acknowledged")


def test_withheld_advice_gives_way_to_the_reason(page, site):
    _, advance = site
    page.goto("/")
    advance(8, jack_pressure_2=None)
    expect(page.locator("#sentence")).to_contain_text("No reading of jack pressure 2")
    expect(page.locator("#decide-steering")).to_be_hidden()
    advance(4)
    expect(page.locator("#decide-steering")).to_be_visible()


RECORD_DIAL = """
const { clearRect, fillText } = CanvasRenderingContext2D.prototype;
Object.assign(CanvasRenderingContext2D.prototype, {
  clearRect(...given) { this.canvas.dataset.drawn = ""; clearRect.apply(this, given); },
  fillText(...given) { this.canvas.dataset.drawn += `${given[0]}|`; fillText.apply(this, given); },
});
"""


def test_the_dial_shows_each_kind_of_answer_in_the_panel_s_unit(browser, site):
    served, _ = site
    state = ask(served, "GET", "/api/state").json()
    state |= {"withheld": None, "panel": {"unit": "MPa", "bar": 10}}
    state["readings"] |= {"jack_pressure_1": 124.6, "advance_speed": 30}
    state["jack_bearings"] = {f"jack_pressure_{n}": 90 * (n - 1) for n in (1, 2, 3, 4)}
    shared = {"hold": 0.5, "direction": {"horizontal": -1, "vertical": 1}}
    pressures = {
        "groups": [{"group": 1, "now": 124.6, "advised": 140}],
        "centre": {"horizontal": -0.173, "vertical": -0.1},
        "stroke_difference": {"horizontal": 6.2, "vertical": -2.9},
    }
    with browsing(browser, served) as (page, problems):
        events = {"state": state}

        def stream(route):
            """Each stream ends at once, so the page keeps asking for the latest events."""
            body = "".join(f"event: {k}\ndata: {json.dumps(v)}\n\n" for k, v in events.items())
            route.fulfill(body=f"retry: 100\n\n{body}", content_type="text/event-stream")

        page.add_init_script(RECORD_DIAL)
        page.route("**/api/events", stream)
        page.goto("/")

        def dial(**steering):
            steering |= shared | {"sentence": steering["answer"]}
            events["advice"] = {"steering": steering, "remarks": []}
            expect(page.locator("#advice")).to_have_text(steering["answer"])
            expect(page.locator("#decide-steering")).to_be_visible()
            expect(page.locator("#steering.withheld")).to_have_count(0)
            return page.locator("#jacks").get_attribute("data-drawn")

        assert "Group 1|12.5|▲14.0|" in dial(answer="change", **pressures)
        expect(page.locator("#jacks-title")).to_have_text("Jack pressures, MPa")
        expect(page.locator("#thrust")).to_have_text(
            "Centre of thrust: 0.20 radii towards 8 o'clock. "
            "Stroke to expect in the next ring: 6 mm more on the left, 3 mm more at the crown."
        )
        assert not set("▲▼→") & set(dial(answer="leave it", **pressures))
        assert "|left, up|" in dial(answer="direction", groups=[])
    assert problems == []


def test_a_survey_is_uploaded_or_refused(browser, site):
    def upload(name, text):
        file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        page.set_input_files("[type=file]", file)
        page.get_by_role("button", name="Upload").click()

    with browsing(browser, site[0]) as (page, _):
        page.goto("/survey")
        for outcome in ("Imported. Readings used: 1 of the file's 1.", "already"):
            upload("levels.csv", "ring,uplift,shield_ring,simulated\n43,21,45,true\n")
            expect(page.locator("#outcome")).to_contain_text(outcome)
        upload("ahead.csv", "ring,uplift,time,simulated\n47,21,2024-03-20 10:00,true\n")
        expect(page.locator("#outcome")).to_contain_text("none of its 1 readings is used yet")
        upload("west.csv", "ring,uplift,simulated\n143,21,true\n")
        expect(page.locator("#outcome")).to_contain_text("another tunnel")
        upload("<b>menu.csv", "soup,price\nleek,3\n")
        expect(page.locator("#outcome")).to_contain_text("Nothing was imported. <b>menu.csv")


@pytest.mark.parametrize("path", PAGES)
def test_each_page_opens_by_itself_and_says_that_it_is_simulated(page, path):
    assert page.goto(path).status == 200
    expect(page.locator("figure:not(:has(svg))")).to_have_count(0)
    expect(page.locator("#simulated, .simulated")).to_be_visible()
    assert NAME in page.title()
    assert "Nothing to show" not in page.title()


def test_language_and_theme_are_remembered(browser, site):
    with browsing(browser, site[0], color_scheme="dark") as (page, problems):
        page.goto("/")
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        page.get_by_role("button", name="Theme").click()
        page.get_by_role("button", name="中文").click()
        expect(page.locator("#ring")).to_have_text("第 45 环")
        page.goto("/journal")
        expect(page.locator("h1")).to_have_text("日志")
        expect(page.locator("html")).to_have_attribute("data-theme", "light")
    assert problems == []


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/ring?ring=999", 404, "from 1 to 45"),
        ("/ring?ring=x", 422, "integer"),
        ("/why/uplift?ring=999", 404, "no forecast"),
        ("/shift?start=0001-01-01T00:00", 422, "start"),
        ("/shift?hours=0", 422, "hours"),
        ("/shift?start=1999-01-01T00:00", 200, "Nothing is recorded"),
        ("/journal?before=99999999999999999999", 422, "before"),
        ("/what-if/steering?jack_pressure_1=nan", 422, "give a number"),
        ("/what-if/grouting?soup=1", 422, "no setting"),
        ("/static/any/routes.py", 404, "no such file"),
    ],
)
def test_a_bad_query_is_explained(site, path, status, words):
    answer = ask(site[0], "GET", path)
    assert (answer.status_code, words in answer.text) == (status, True)


def test_a_refit_is_started_from_the_model_record(page):
    page.goto("/models")
    page.get_by_role("button", name="Refit now").click()
    expect(page.get_by_role("button", name="Refit now")).to_be_disabled()


def test_pages_are_no_part_of_the_api(site):
    paths = ask(site[0], "GET", "/openapi.json").json()["paths"]
    assert {path for path in paths if not path.startswith("/api/")} == {"/health", "/metrics"}


def test_a_sparse_drive_goes_stale_and_then_loses_its_server(browser, ring_log, tmp_path):
    log = ring_log.select("ring", "head_vertical", "^jack_pressure_[1-4]$")
    shieldcast.import_files(tmp_path, log.head(-1).filter(pl.col("ring") != 245))
    configure(tmp_path, "live", stale_seconds=1)
    server = shieldcast.serve(tmp_path, port=0)
    served = server.__enter__()
    with browsing(browser, served) as (page, problems):
        try:
            for path in PAGES:
                assert page.request.get(path.partition("?")[0]).status == 200
            page.goto("/")
            expect(page.locator("#banner")).to_contain_text("No sample has arrived")
            send(served, log.tail(1).to_dicts())
            painted(page, 1)
            level = log["head_vertical"][-1]
            expect(page.locator(".number:visible b")).to_have_text(f"{abs(level):.0f}")
            expect(page.locator(".number:visible")).to_contain_text("high" if level > 0 else "low")
            expect(page.locator("#banner")).to_contain_text("OLD DATA. Nothing new")
            assert problems == []
        finally:
            server.__exit__(None, None, None)
        expect(page.locator("#banner")).to_contain_text("NO CONNECTION")
        expect(page.locator("#sentence")).to_contain_text("cannot be reached")


def test_logging_in_to_a_drive_with_no_forecast(browser, ring_log, tmp_path, monkeypatch):
    monkeypatch.setenv(VIEW_TOKEN, token := "look; but do not touch")
    monkeypatch.setenv(CHANGE_TOKEN, "a-token-that-may-change")
    shieldcast.import_files(tmp_path, ring_log.head(3))
    with shieldcast.serve(tmp_path, port=0) as served, browsing(browser, served) as (page, _):
        page.goto("/drive")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator(".callout")).to_contain_text("not right")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#health")).to_contain_text("There is no forecast yet")
        painted(page, 0)
        (cookie,) = page.context.cookies()
        assert (cookie["name"], cookie["httpOnly"], cookie["sameSite"]) == (COOKIE, True, "Strict")


@pytest.fixture
def sinking_log():
    """An hour's advance, then a standstill in which the head sinks out of tolerance."""
    noise = np.random.default_rng(0).normal(0, 0.2, (4, 110)).round(2)
    return pl.DataFrame(
        {
            "time": [datetime(2024, 5, 1) + timedelta(minutes=at) for at in range(110)],
            "advance_speed": [20.0] * 60 + [0.0] * 50,
            "head_vertical": np.interp(range(110), [62, 78], [-10, -57]) + noise[0] / 10,
            "head_horizontal": 4 + noise[1],
            "tail_vertical": -8 + noise[2],
            "tail_horizontal": 2 + noise[3],
        }
    )


@pytest.fixture
def blank_page(browser):
    context, errors = browser.new_context(), []
    context.set_default_timeout(DEADLINE)
    page = context.new_page()
    page.on("pageerror", errors.append)
    yield page
    context.close()
    assert errors == []


def test_a_sensor_lost_at_a_standstill_leaves_its_alarm_standing(blank_page, sinking_log, tmp_path):
    page, log = blank_page, sinking_log
    shieldcast.import_files(tmp_path, log.head(60))
    head, alarm = (
        page.locator("[data-channel=head_vertical]"),
        page.locator("[data-key=head_vertical]"),
    )
    with shieldcast.serve(tmp_path, port=0) as served:
        page.goto(served.url)
        expect(page.locator("#position-unknown")).to_be_visible()
        send(served, as_samples(log[60:62]))
        expect(page.locator("#no-alarms")).to_be_visible()
        send(served, as_samples(log[62:80]))
        expect(alarm).to_contain_text("■ Red")
        expect(head).to_contain_text("57")

        send(served, as_samples(log[80:100].with_columns(pl.col("^(head|tail)_.*$") * 0)))
        expect(head).to_contain_text("57 low, 20 min ago")
        expect(head).to_contain_text("Unknown")
        expect(alarm).to_contain_text("■ Red")
        expect(page.locator("#health")).to_contain_text("the target is lost")
        expect(page.locator("#no-alarms")).to_be_hidden()

        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{served.url}/doubts")
        page.get_by_role("button", name="Withdraw").click()
        expect(page.locator("main")).to_contain_text("Nothing is set aside")
        alarms = ask(served, "GET", "/api/state").json()["alarms"]
        assert "head_vertical" in [each["key"] for each in alarms]


def test_a_restart_shows_standing_alarms_at_its_first_paint(blank_page, sinking_log, tmp_path):
    page, log = blank_page, sinking_log
    shieldcast.import_files(tmp_path, log.head(60))
    with Server(tmp_path) as server:
        server.post(as_samples(log[60:80]))
        page.goto(server.url)
        page.locator("[data-key=head_vertical] button").click()
        expect(page.locator("[data-key=head_vertical] button")).to_have_text("✓ Seen")
        server.process.kill()
    page.add_init_script(
        """new MutationObserver(() => {
          const painted = document.body?.dataset.sample !== undefined;
          window.sawNoAlarm ||= painted && !document.querySelector("[data-key=head_vertical]");
        }).observe(document, { subtree: true, attributes: true, childList: true });"""
    )
    with shieldcast.serve(tmp_path, port=0) as served:
        page.goto(served.url)
        expect(page.locator("[data-key=head_vertical]")).to_contain_text("57.0 mm low")
        expect(page.locator("[data-key=head_vertical] button")).to_have_text("✓ Seen")
        send(served, as_samples(log[80:82].with_columns(head_vertical=-130.0)))
        expect(page.locator("#alarms li").first).to_contain_text("hard limit")
        assert page.evaluate("window.sawNoAlarm") is False
