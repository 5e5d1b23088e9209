"""What the operator sees, in a real browser, when a sensor is lost or the server restarts."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from serving import Server, as_samples

import shieldcast

expect.set_options(timeout=60_000)


@pytest.fixture
def log():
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
def page(browser):
    context, troubles = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", troubles.append)
    yield page
    context.close()
    assert troubles == []


def test_a_sensor_lost_at_a_standstill_leaves_its_alarm_standing(page, log, tmp_path):
    shieldcast.import_files(tmp_path, log.head(60))
    head, alarm = (
        page.locator("[data-channel=head_vertical]"),
        page.locator("[data-key=head_vertical]"),
    )
    with Server(tmp_path) as server:
        page.goto(server.url)
        expect(page.locator("#blind")).to_be_visible()
        server.post(as_samples(log[60:62]))
        expect(page.locator("#calm")).to_be_visible()
        server.post(as_samples(log[62:80]))
        expect(alarm).to_contain_text("■ Red")
        expect(head).to_contain_text("57")

        server.post(as_samples(log[80:100].with_columns(pl.col("^(head|tail)_.*$") * 0)))
        expect(head).to_contain_text("57 low, 20 min ago")
        expect(head).to_contain_text("Unknown")
        expect(alarm).to_contain_text("■ Red")
        expect(page.locator("#health")).to_contain_text("the target is lost")
        expect(page.locator("#calm")).to_be_hidden()

        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{server.url}/doubts")
        page.get_by_role("button", name="Withdraw").click()
        expect(page.locator("main")).to_contain_text("Nothing is set aside")
        assert "head_vertical" in [each["key"] for each in server.state()["alarms"]]


def test_a_restart_shows_standing_alarms_at_its_first_paint(page, log, tmp_path):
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
    with Server(tmp_path) as server:
        page.goto(server.url)
        expect(page.locator("[data-key=head_vertical]")).to_contain_text("57.0 mm low")
        expect(page.locator("[data-key=head_vertical] button")).to_have_text("✓ Seen")
        server.post(as_samples(log[80:82].with_columns(head_vertical=-130.0)))
        expect(page.locator("#alarms li").first).to_contain_text("hard limit")
        assert page.evaluate("window.sawNoAlarm") is False
