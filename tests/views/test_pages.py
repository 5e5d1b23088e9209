"""The report, the explanations and the studies, in a real browser with no network."""

import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from jinja2 import Environment, UndefinedError, nodes

import shieldcast
from shieldcast import wording
from shieldcast.errors import InputError
from shieldcast.views import steering_tables, studies, tables
from shieldcast.views.page import render
from shieldcast.views.text import describe

HOSTILE = "</script><img src=x onerror=alert(1)>"
NAME = "<b>{tail}</b>"
KEPT = {"shieldcast", "simulated", "online", "local", "SHAP", "bar", "kPa", "MPa", "UTC"}
"""These names and units are the same in Chinese."""


@pytest.fixture(scope="module")
def chinese_drive(drive, tmp_path_factory):
    folder = shutil.copytree(drive, tmp_path_factory.mktemp("chinese") / "drive")
    toml = folder / "drive.toml"
    top = f'name = "{NAME}"\nlanguage = "zh"\n'
    toml.write_text(top + toml.read_text(encoding="utf-8"), encoding="utf-8")
    return folder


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
    log = ring_log.head(60).rename({"head_vertical": HOSTILE})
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


def test_the_report_gives_the_advice_and_its_record_and_draws_the_steering(floating, visit):
    page = visit(floating.report)
    assert floating.assessment.uplift.advice.steering in page.inner_text("#actions")
    assert "mean of the last 5 readings" in page.inner_text("#trust")
    assert page.locator("#uplift figure").count() == 4
    assert floating.assessment.steering.sentence in page.inner_text("#actions")
    legend = page.locator("#steering figure").last.text_content()
    assert all(name in legend for name in ("design axis", "target line", "tail plus uplift"))


def test_a_log_with_no_attitude_gets_a_report_on_uplift_alone(drive, tmp_path, visit):
    log = shieldcast.export(drive, "log").select("time", "ring", "^grout_.*$", "simulated")
    page = visit(shieldcast.run(tmp_path, log, shieldcast.export(drive, "survey")).report)
    assert page.locator("#uplift").count() == 1
    assert "attitude is not forecast" in page.inner_text("#quality")


def test_the_explanation_has_a_waterfall_ranking_beeswarm_and_dependence(drive, visit):
    explanation = shieldcast.explain_uplift(drive, ring=90)
    page = visit(explanation.report)
    assert explanation.sentence in page.inner_text("body")
    assert page.locator("figure").count() == 7


def test_the_study_scores_every_model_three_ways_and_the_random_split_flatters(uplift_study, visit):
    study = uplift_study
    scores = pl.read_csv(study.folder / "table3_scores.csv").filter(part="test")
    assert scores.height == 15
    assert scores["simulated"].all()
    trees = dict(scores.filter(model="xgboost-published").select("scoring", "mae").rows())
    assert trees["random split"] < trees["walking forward"]
    assert study.tables["figure4_gain"]["kept"].sum() == 15
    assert "Figures 10 to 12" in visit(study.folder / "report.html").inner_text("body")


def test_the_study_s_report_draws_and_marks_what_saw_the_future(study, visit):
    page = visit(study.folder / "report.html")
    for section in page.locator("section", has=page.locator("h2", has_text="Table")).all():
        assert section.locator(".future").inner_text() == "As published: sees the future"
        assert "persistence" in section.inner_text()
    assert page.evaluate(
        "[...document.querySelectorAll('section')].every(s => s.scrollWidth <= s.clientWidth)"
    )
    assert "undertrained" in page.locator("body").inner_text()
    assert page.locator("figure").count() == 3 + 2 * 12 + 3 * 3 + 2
    assert "sees the future" in "\n".join(describe(study))


def test_the_explanation_s_page_leads_with_its_sentence(attitude_explanation, visit):
    page = visit(attitude_explanation.report)
    assert page.locator("section p").first.inner_text() == attitude_explanation.sentence
    assert page.locator("figure").count() == 4


@pytest.mark.usefixtures("few_forecasts")
@pytest.mark.parametrize(
    ("command", "options"),
    [("report", {}), ("explain_attitude", {"ring": 10}), ("explain_uplift", {})],
)
@pytest.mark.usefixtures("short_replay")
def test_a_chinese_page_has_no_english_left(chinese_drive, visit, command, options):
    page = visit(getattr(shieldcast, command)(chinese_drive, **options).report)
    assert page.get_attribute("html", "lang") == "zh-Hans"
    assert page.inner_text("h1") == NAME
    # The names of the imported files are the user's own.
    page.evaluate("document.querySelector('#quality > p:last-child')?.remove()")
    labels = page.eval_on_selector_all("figure", "all => all.map(each => each.ariaLabel)")
    drawn = page.locator("svg text").all_text_contents()
    text = " ".join([page.title(), page.inner_text("body"), *labels, *drawn]).replace(NAME, "")
    assert set(re.findall("[A-Za-z]{3,}", text.replace("drive.toml", ""))) - KEPT == set()


def test_the_argument_overrides_the_setting_and_results_stay_english(chinese_drive):
    english = shieldcast.explain_uplift(chinese_drive, language="en")
    assert "<h2>One ring</h2>" in english.report.read_text(encoding="utf-8")
    assert shieldcast.explain_uplift(chinese_drive).sentence == english.sentence


def test_an_unknown_language_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="Choose en or zh"):
        shieldcast.demo(tmp_path / "drive", language="cn")
    assert not (tmp_path / "drive").exists()


@pytest.mark.usefixtures("few_forecasts")
def test_a_user_s_own_columns_keep_their_names_in_a_chinese_page(tmp_path, visit):
    random = np.random.default_rng(0)
    acidity, tail = random.normal(7, 1, 100), random.normal(0, 1, 100)
    effect = 8 * (acidity - 7) + 5 * tail
    log = pl.DataFrame({"ring": range(1, 101), HOSTILE: acidity, "Tail?": tail})
    log = log.with_columns(head_vertical=np.cumsum(np.roll(effect, 1)) / 10)
    survey = log.select("ring", uplift=30 + effect)
    columns = {HOSTILE: "covariate_ph", "Tail?": "covariate_tail"}
    shieldcast.import_files(tmp_path, log, survey, columns=columns)

    page = visit(shieldcast.explain_attitude(tmp_path, language="zh").report)
    assert {"ph", "tail"} <= set(page.locator("figure .ytick").all_text_contents())
    assert "自定义输入" in page.inner_text("table")

    explanation = shieldcast.explain_uplift(tmp_path, language="zh")
    page = visit(explanation.report)
    for shown in ("td", "figure .gtitle", "figure .ytick"):
        assert {"ph", "tail"} <= set(page.locator(shown).all_text_contents())
    assert page.locator("img").count() == 0
    share = f"{explanation.by_cause['covariate']:.0%}"
    assert f"其余 {share} 来自" in page.inner_text("body")
    assert f"Your own columns account for the other {share}." in "\n".join(describe(explanation))


def test_the_functions_that_templates_name_exist():
    """Some are in branches that few drives reach, and no type checker reads a template."""
    modules = {
        "say": wording,
        "studies": studies,
        "tables": tables,
        "steering_tables": steering_tables,
    }
    named = {
        (node.node.name, node.attr)
        for file in Path(tables.__file__).with_name("templates").glob("*.html")
        for node in Environment().parse(file.read_text(encoding="utf-8")).find_all(nodes.Getattr)
        if getattr(node.node, "name", None) in modules
    }
    assert {module for module, _ in named} == modules.keys()
    assert [(module, name) for module, name in named if not hasattr(modules[module], name)] == []


def test_a_name_that_a_template_is_not_given_is_an_error():
    with pytest.raises(UndefinedError, match="'simulated' is undefined"):
        render("page.html", name="east")
