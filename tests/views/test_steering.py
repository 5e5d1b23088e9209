"""Steering in the report, the terminal and the what-if page, on a machine that logs in MPa."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import shieldcast
from shieldcast.cli.commands import app
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.phrases import to_json
from shieldcast.sensing.drives import judged
from shieldcast.server.handlers import try_pressures_page
from shieldcast.simulator import simulate
from shieldcast.views import steering_tables
from shieldcast.views.page import report_page
from shieldcast.views.screens import Screen
from shieldcast.views.text import describe

SIZES = {"diameter": 8.84, "ring_width": 1.6, "face_to_tail": 10.0}


@pytest.fixture(scope="module")
def log():
    """Just enough rings for a replay, with each one's mean pressures in bar."""
    samples = simulate(rings=62, seed=2, faults=False).log.filter(pl.col("advance_speed") >= 1)
    ends, means = pl.last("^(head|tail)_(horizontal|vertical)$"), pl.mean("^jack_pressure_.*$")
    return samples.group_by("ring").agg(ends, means).sort("ring")


@pytest.fixture(scope="module")
def run(tmp_path_factory, log, configure):
    folder = tmp_path_factory.mktemp("in MPa")
    log = log.with_columns(pl.col("^jack_pressure_.*$") / 10)
    columns = {name: f"{name}:MPa" for name in log.columns if name.startswith("jack")}
    shieldcast.import_files(folder, log, columns=columns)
    configure(folder, "machine", **SIZES)
    configure(folder, "steering", confirmed=True)
    configure(folder, "forecast", horizon=1)
    configure(folder, "tolerance", horizontal=500, vertical=500)
    return shieldcast.run(folder)


def text(result):
    return "\n".join(describe(result))


def test_the_command_and_the_report_give_one_backtest(run):
    printed = CliRunner().invoke(app, ["steer", str(run.report.parent), "--backtest", "--json"])
    found, backtest = json.loads(printed.stdout), run.assessment.steering_backtest
    assert found == to_json(backtest)
    assert f"Steering: {found['trust']['sentence']}" in text(run)
    crews = found["crews"]
    row = rf"the crews\D+{crews['rms']:.1f}\D+{crews['worst']:.1f}\D+([\d.]+)"
    for shown in (text(backtest), run.report.read_text("utf-8").partition('id="steering"')[2]):
        assert "movement, MPa a ring" in shown
        assert float(re.search(row, shown)[1]) == pytest.approx(crews["movement"] / 10, rel=0.01)


def test_the_backtest_s_text_and_figures_have_every_case_and_both_kinds_of_move(run):
    as_advised, opposite = shieldcast.CrewMoves(9, 1.5, 0.4, -0.7, 0.3), shieldcast.CrewMoves(1)
    backtest = replace(run.assessment.steering_backtest, as_advised=as_advised, opposite=opposite)
    said = text(backtest)
    assert re.findall(r"the advice +([\d.]+) +[\d.]+ ", said) == [
        f"{case.advice.rms:.1f}" for case in backtest.cases
    ]
    assert re.search(r"as advised +9 +\+1.50 ± 0.40 +-0.70 ± 0.30\n", said)
    assert re.search(r"the opposite +1 +– +–\n", said)
    advice, _, crews = shieldcast.figures(backtest)["backtest.movement"].data
    assert advice.y == tuple(case.advice.movement / 10 for case in backtest.cases)
    assert set(crews.y) == {backtest.crews.movement / 10}


def test_rings_that_the_log_lacks_are_not_replayed(run):
    with pytest.raises(InputError, match="runs from 1 to 62"):
        shieldcast.backtest_steering(run.report.parent, rings=(900, None))


def test_carry_on_is_never_said_beside_advice_to_steer(run):
    assert run.assessment.steering.answer in ("change", "direction")
    assert [action.state for action in run.assessment.actions] == ["clear"]
    for shown in (text(run), run.report.read_text("utf-8")):
        assert "Carry on" not in shown
        assert "Follow the steering advice." in shown


def test_a_drive_that_cannot_be_replayed_says_why_and_one_without_jacks_has_no_row(
    ring_log, tmp_path
):
    def assess(log):
        settings = {"forecast": {"horizon": 1}, "tolerance": {"horizontal": 500, "vertical": 500}}
        drive = shieldcast.from_frames(log.head(40), settings=settings)
        return shieldcast.report(drive, out=tmp_path / "report.html").assessment

    unsized = assess(ring_log)
    assert unsized.trust["steering"].verdict == "unproven"
    assert "Set diameter" in unsized.trust["steering"].sentence
    assert [action.remedy for action in unsized.actions] == ["Carry on."]
    assert "steering" not in assess(ring_log.drop("^jack_.*$")).trust


@pytest.mark.parametrize(
    ("answer", "state"),
    [("change", "advice"), ("direction", "advice"), ("leave it", "clear"), ("none", "unknown")],
)
def test_the_report_marks_each_kind_of_answer(run, answer, state):
    advice = replace(run.assessment.steering, answer=answer, sentence="Said.", unmet={})
    tunnel = judged(Drive.open(run.report.parent))
    page = report_page(replace(run.assessment, steering=advice), tunnel)
    assert re.search(r'"finding (\w+)"><b>[^<]*</b><span>Said\.', page)[1] == state
    assert run.assessment.jack_layout.sentence.replace("'", "&#39;") in page


def test_the_what_if_form_takes_and_shows_the_panel_s_unit(run, log):
    folder, screen = run.report.parent, Screen("east", False, "en", "/", "/static")
    page = try_pressures_page(folder, screen, {"jack_pressure_1": "15.2"})
    logged = log.select("^jack_pressure_.*$").row(61)
    assert "jack pressure 2, MPa" in page
    assert re.findall('placeholder="(.*?)"', page) == [f"{bar / 10:.1f}" for bar in logged]
    assert "<td>set to</td><td>15.2</td>" in page
    in_bar = shieldcast.steer(folder, plan=[[152, *logged[1:]]])
    last = in_bar.path[-1]
    assert f"<td>{last.unchanged_lower:z.0f} to {last.unchanged_upper:z.0f}</td>" in page
    assert f"<td>{last.lower:z.0f} to {last.upper:z.0f}</td>" in page
    band = shieldcast.figures(in_bar)["path.vertical"].data[0].y
    assert np.isin([last.unchanged_lower, last.unchanged_upper], band).all()


def test_the_centre_of_thrust_is_an_hour_and_the_stroke_has_its_sides(run):
    advice = replace(
        run.assessment.steering,
        centre={"horizontal": -0.173, "vertical": -0.1},
        stroke_difference={"horizontal": 6.2, "vertical": -2.9},
    )
    assert steering_tables.thrust(advice) == (
        "Centre of thrust: 0.20 radii towards 8 o'clock. "
        "Stroke to expect in the next ring: 6 mm more on the left, 3 mm more at the crown."
    )
