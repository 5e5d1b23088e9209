import numpy as np
import polars as pl
import pytest

import shieldcast

HOSTILE = "</script><img src=x onerror=alert(1)>"


def traces(page, title):
    data = page.locator(f"figure[aria-label^='{title}']").evaluate("figure => figure.data")
    return {trace.get("name"): trace for trace in data}


def test_the_demo_report_draws_offline_in_order_and_says_that_it_is_simulated(tmp_path, visit):
    run = shieldcast.demo(tmp_path, rings=15)
    page = visit(run.report)

    assert page.locator("h2").all_inner_texts() == [
        "What to do",
        "How far to trust it",
        "Steering",
        "Where the shield is heading",
        "Forecasts",
        "The whole drive",
        "Scores beside persistence",
        "Ring uplift",
        "Data quality",
    ]
    titles = page.locator("figure .gtitle").all_text_contents()
    assert len(titles) == page.locator("figure").count() > 1 + 12 + 5 + 4
    assert all(title.endswith("(simulated)") for title in titles)
    assert page.locator(".simulated").is_visible()
    outlook = run.assessment.outlook
    head = traces(page, "Bullseye")["head"]
    assert (head["x"], head["y"]) == (
        [outlook["head_horizontal"].now],
        [outlook["head_vertical"].now],
    )

    a4_width = round((210 - 2 * 12) / 25.4 * 96)
    page.set_viewport_size({"width": a4_width, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= a4_width


def test_gaps_are_drawn_as_gaps_and_spikes_are_marked(tmp_path, visit, ring_log):
    spiked = pl.col("head_vertical") + 700 * (pl.col("ring") == 60)
    log = ring_log.with_columns(spiked).filter(~pl.col("ring").is_between(100, 120))
    page = visit(shieldcast.run(tmp_path, log).report)

    drawn = traces(page, "Vertical deviation")
    points = list(zip(drawn["tail"]["x"], drawn["tail"]["y"], strict=True))
    assert points[[x for x, _ in points].index(121) - 1][1] is None
    assert drawn["spike"]["x"] == [60]
    assert "lacks 21 rings" in page.locator("#quality").inner_text()
    assert "imulated" not in page.locator("body").inner_text()


def test_thinning_a_long_drive_keeps_a_brief_excursion(tmp_path, visit):
    height = np.sin(np.arange(9000) / 200) * 10 + 60 * np.exp(
        -(((np.arange(9000) - 4001) / 12) ** 2)
    )
    log = pl.DataFrame({"ring": np.arange(9000) // 90, "head_vertical": height})
    line = traces(visit(shieldcast.run(tmp_path, log).report), "Vertical deviation")["head"]
    assert len(line["y"]) < 4000
    assert max(y for y in line["y"] if y is not None) == pytest.approx(height.max(), abs=1e-3)


def test_text_from_a_user_s_file_stays_text(tmp_path, visit, ring_log):
    log = ring_log.rename({"head_vertical": HOSTILE})
    page = visit(shieldcast.run(tmp_path, log, columns={HOSTILE: "head_vertical"}).report)
    assert HOSTILE in page.locator("#quality").inner_text()
    assert page.locator("img").count() == 0


def test_a_report_on_earlier_rings_is_the_one_that_was_due_then(tmp_path, ring_log):
    shieldcast.import_files(tmp_path / "whole", ring_log)
    late = shieldcast.report(tmp_path / "whole", rings=(100, 150)).assessment
    then = shieldcast.run(tmp_path / "then", ring_log.head(150)).assessment
    assert late.actions == then.actions
    assert late.outlook.frame().equals(then.outlook.frame())
    assert (late.quality.rows, late.backtest.rings) == (51, (100, 150))
