import json
import re
import subprocess
import sys

import plotly.graph_objects as go
import plotly.io as pio
import polars as pl
import pytest
from plotly.io.base_renderers import ExternalRenderer

import shieldcast
from shieldcast.channels import label
from shieldcast.errors import InputError
from shieldcast.views import style

pytestmark = pytest.mark.usefixtures("one_worker")

NAMES = {"SHAP", "bar", "kPa", "MPa", "cnn", "patchtst", "published", "xgboost", "local", "sma"}
"""These units and names of models are the same in Chinese."""


@pytest.fixture(scope="module")
def results(floating, drive, uplift_study, study, attitude_explanation, tmp_path_factory):
    """One result of each kind that has figures, many of them made from data frames."""
    log, survey = (shieldcast.export(drive, table) for table in ("log", "survey"))
    settings = {"uplift": {"confirmed": True}, "forecast": {"horizon": 2}}
    frames = shieldcast.from_frames(
        log.filter(pl.col("ring") <= 25), survey.filter(pl.col("ring") <= 15), settings=settings
    )
    rings = log.group_by("ring").agg(pl.last("head_vertical", "simulated")).sort("ring")
    fleet = shieldcast.backtest_fleet(
        rings.head(30), rings.tail(30), out=tmp_path_factory.mktemp("fleet"), workers=1
    )
    assessment = floating.assessment
    return {
        "run": floating,
        "assessment": assessment,
        "attitude forecast": shieldcast.forecast_attitude(frames),
        "attitude backtest": shieldcast.backtest_attitude(frames),
        "attitude explanation": attitude_explanation,
        "attitude study": study,
        "uplift forecast": shieldcast.predict_uplift(frames),
        "uplift backtest": shieldcast.backtest_uplift(frames),
        "uplift explanation": shieldcast.explain_uplift(drive),
        "uplift explanation of frames": shieldcast.explain_uplift(frames),
        "uplift advice": shieldcast.advise_uplift(frames),
        "uplift what-if": shieldcast.what_if_uplift(frames, {"grout_volume_1": 2}),
        "uplift study": uplift_study,
        "steering advice": assessment.steering,
        "steering backtest": assessment.steering_backtest,
        "steering response": shieldcast.steering_response(frames),
        "fleet backtest": fleet,
    }


def on_page(page):
    scripts = re.findall('<script type="application/json">(.*?)</script>', page.read_text("utf-8"))
    return [json.loads(script) for script in scripts]


def summary(figure):
    """Return a figure's title, and each trace's name and points."""
    traces = [[trace.get(key) for key in ("name", "x", "y", "z")] for trace in figure["data"]]
    return json.dumps([figure["layout"]["title"]["text"], traces])


def texts(value, key=None):
    if isinstance(value, dict):
        return [text for key, each in value.items() for text in texts(each, key)]
    if isinstance(value, list):
        return [text for each in value for text in texts(each, key)]
    shown = key in ("text", "name", "ticktext", "x", "y") and isinstance(value, str)
    return [value] if shown else []


def test_every_result_gives_plotly_figures_in_chinese_that_say_they_are_simulated(results):
    for kind, result in results.items():
        drawn = shieldcast.figures(result, "zh")
        assert drawn, kind
        for name, figure in drawn.items():
            assert type(figure) is go.Figure
            assert figure.layout.title.text.endswith("（模拟）"), (kind, name)
            words = " ".join(texts(json.loads(figure.to_json())))
            assert set(re.findall("[A-Za-z]{3,}", words)) <= NAMES, (kind, name)


@pytest.mark.parametrize(
    "kind",
    [
        "run",
        "attitude explanation",
        "attitude study",
        "uplift explanation",
        "uplift study",
        "fleet backtest",
    ],
)
def test_the_figures_are_those_that_the_page_draws(results, kind):
    result = results[kind]
    page = result.folder / "report.html" if kind.endswith("study") else result.report
    drawn = [json.loads(each.to_json()) for each in shieldcast.figures(result).values()]
    assert sorted(map(summary, drawn)) == sorted(map(summary, on_page(page)))


def test_the_figures_hold_the_result_s_own_numbers(results):
    def y(kind, figure, trace):
        return list(next(shieldcast.figures(results[kind])[figure].select_traces(trace)).y)

    head = results["attitude forecast"]["head_vertical"]
    forecast = y("attitude forecast", "forecast.head_vertical", {"name": "forecast"})
    assert forecast == [head.level, *head.forecast]
    rings = results["uplift forecast"].rings
    assert y("uplift forecast", "uplift", {"name": "forecast"}) == [r.forecast for r in rings]
    rings = results["uplift what-if"].outlook.rings
    assert y("uplift what-if", "uplift", {"name": "if set"}) == [r.forecast for r in rings]
    rings = results["uplift advice"].rings
    assert y("uplift advice", "uplift", {"name": "target line"}) == [r.target for r in rings]
    now = results["assessment"].uplift.advice.target
    assert y("assessment", "heights", {"name": "target line"})[-1] == round(now, 1)
    actual = results["uplift backtest"].predictions["actual"].to_list()
    assert y("uplift backtest", "uplift", {"name": "stable reading"}) == actual
    planes = results["steering response"].planes
    assert y("steering response", "response", {"type": "bar"}) == [p.per_ring for p in planes]


def test_a_real_log_s_figure_can_be_restyled_and_saved(ring_log):
    outlook = shieldcast.forecast_attitude(ring_log.head(60).to_pandas())
    figure = shieldcast.figures(outlook)["bullseye"]
    assert figure.layout.title.text == "Bullseye"
    assert "Ring 60" in figure.update_layout(title_text="Ring 60").to_html(include_plotlyjs=False)
    assert shieldcast.figures(outlook)["bullseye"].layout.title.text == "Bullseye"


def test_a_figure_is_shown_by_plotly_s_own_renderers(results, monkeypatch):
    shown = []

    class Recorder(ExternalRenderer):
        def render(self, figure):
            shown.append(figure["layout"]["title"]["text"])

    monkeypatch.setitem(pio.renderers._renderers, "recorder", Recorder())
    shieldcast.figures(results["uplift forecast"])["uplift"].show("recorder")
    assert shown == ["Uplift (simulated)"]


def test_withheld_advice_has_no_figures(ring_log):
    assert shieldcast.figures(shieldcast.steer(ring_log.head(60))) == {}


def test_anything_else_is_refused(floating):
    for other in (None, "east", pl.DataFrame(), floating.assessment.quality):
        with pytest.raises(InputError, match=f"no figures for .* {type(other).__name__}\\."):
            shieldcast.figures(other)
    with pytest.raises(InputError, match="Choose en or zh"):
        shieldcast.figures(floating, "cn")


def test_a_figure_is_translated_with_the_changes_made_to_it():
    trace = {"y": [label("tail"), "tail", "</script>"], "name": label("head")}
    figure = style.figure([trace], title=label("roll"), simulated=False, width=99, height=99)
    figure["layout"]["title"]["text"] = "mine"
    figure["data"].append({"y": [1]})
    text = style.as_json(figure, "zh")
    shown = json.loads(text)
    assert "</script>" not in text
    assert [each["y"] for each in shown["data"]] == [["盾尾", "tail", "</script>"], [1]]
    assert (shown["data"][0]["name"], shown["layout"]["title"]["text"]) == ("盾首", "mine")


def test_terminal_text_does_not_import_plotly():
    check = "import sys, shieldcast.views.text; sys.exit('plotly' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
