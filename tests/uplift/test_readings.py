import re
from dataclasses import replace

import polars as pl
import pytest
from drives import surveyed

import shieldcast
from shieldcast import simulator
from shieldcast.live.adviser import compute_advice
from shieldcast.phrases import translated
from shieldcast.sensing.drives import judged
from shieldcast.settings import document
from shieldcast.uplift.advice import UpliftAdvice
from shieldcast.uplift.features import Fused
from shieldcast.uplift.grouting import WhatIf
from shieldcast.uplift.readings import Readings, reads_as_sinking
from shieldcast.views.text import describe

CONFIRMED = {"confirmed": True}
ring, uplift = pl.col("ring"), pl.col("uplift")


def flipped(survey, where):
    return survey.with_columns(uplift=pl.when(where).then(-uplift).otherwise(uplift))


def confirmed(folder, *frames):
    shieldcast.import_files(folder, *frames)
    toml = folder / "drive.toml"
    toml.write_text(document.with_values(toml.read_text("utf-8"), "uplift", CONFIRMED), "utf-8")


def marks(folder):
    page = shieldcast.report(folder).report.read_text("utf-8")
    return re.search(r'(?s)<section id="actions">.*?</section>', page)[0]


@pytest.mark.parametrize("level", [8, 20, 50])
def test_a_survey_that_counts_down_gives_no_advice(site, walked, level, tmp_path):
    log, survey = site(60, level=level, lever=0)
    walk = walked(log, flipped(survey, True), uplift=CONFIRMED)
    advice = UpliftAdvice.of(walk)
    assert (advice.decision, advice.rings, advice.steering) == ("sign doubted", [], None)
    assert advice.target_line() is None
    assert "reverse the sign of its uplift column" in advice.reason
    shieldcast.import_files(tmp_path, log, flipped(survey, True))
    assert '--map "uplift=-uplift"' in shieldcast.advise_uplift(tmp_path).reason
    assert "rings_sink = true" in WhatIf.of(walk, {"grout_density": 1.8}).cautions[0]
    assert "正负号存疑" in translated(advice.reason, "zh")


@pytest.mark.parametrize("ages", [(25,), (7, 16, 25)])
@pytest.mark.parametrize(("first", "last"), [(20, 80), (70, 80), (55, 62)])
def test_so_do_some_sheets_that_count_down_and_they_are_named(site, walked, first, last, ages):
    log, survey = site(80, level=20, lever=0, ages=ages)
    advice = UpliftAdvice.of(
        walked(log, flipped(survey, ring.is_between(first, last)), uplift=CONFIRMED)
    )
    assert (advice.decision, advice.rings) == ("sign doubted", [])
    assert f"Rings {first} to" in advice.reason
    assert "--map" not in advice.reason


def test_one_mistyped_sign_stops_nothing(site, walked):
    log, survey = site(60, level=20, lever=0)
    advice = UpliftAdvice.of(walked(log, flipped(survey, ring == 45), uplift=CONFIRMED))
    assert advice.decision == "within limit"


def test_the_remedy_keeps_the_unit_and_brings_the_advice_back(site, tmp_path):
    log, survey = site(50, level=20, lever=0)
    confirmed(tmp_path, log, survey.select("ring", "time", (-uplift / 10).alias("Heave (cm)")))
    assert "? Unknown" in marks(tmp_path)
    assert compute_advice(tmp_path, 1, 0).target.heights == (0,)
    header, meaning = re.search(
        r'--map "(.*)=(.*)"', shieldcast.advise_uplift(tmp_path).reason
    ).groups()
    shieldcast.import_files(tmp_path, columns={header: meaning})
    assert shieldcast.advise_uplift(tmp_path).expected == pytest.approx(20, abs=2)
    assert "✓ Clear" in marks(tmp_path)


@pytest.mark.parametrize(("level", "decision"), [(-20, "within limit"), (-45, "offset only")])
def test_rings_that_truly_sink_are_offset_upwards(site, walked, level, decision):
    frames = site(60, level=level, lever=0)
    advice = UpliftAdvice.of(walked(*frames, uplift=CONFIRMED, survey={"rings_sink": True}))
    assert advice.decision == decision
    assert advice.rings[-1].target > 15


def test_an_old_survey_is_remarked_on_and_is_never_clear(site, tmp_path):
    log, survey = site(120, level=15, lever=0)
    confirmed(tmp_path, log, survey.filter(ring <= 40))
    advice = compute_advice(tmp_path, 1, 0).uplift
    assert (advice.decision, len(advice.rings)) == ("old survey", 10)
    assert "within" not in advice.reason
    assert "\n".join(describe(advice)).count("80 rings back") == 1
    actions = marks(tmp_path)
    assert all(said in actions for said in ("80 rings back", "? Unknown"))
    assert shieldcast.advise_uplift(tmp_path, ring=60).decision == "within limit"


def test_an_old_survey_over_the_limit_keeps_its_advice(site, walked):
    log, survey = site(120, level=45, lever=0)
    advice = UpliftAdvice.of(walked(log, survey.filter(ring <= 40), uplift=CONFIRMED))
    assert advice.decision == "offset only"
    assert "80 rings back" in advice.reason


def known_at_each_ring(drive):
    fused = Fused.of(judged(drive))
    readings = Readings(judged(drive).survey, fused, drive.settings.uplift, {})
    return [known for row in fused.logged if len((known := readings.as_of(row)).stable)]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_simulated_survey_is_never_doubted_unless_it_is_reversed(drive_from, seed):
    made = simulator.simulate(80, seed)
    log = made.log.select("time", "ring", "head_vertical")
    assert not any(map(reads_as_sinking, known_at_each_ring(drive_from(log, made.survey))))
    last_day = pl.col("time") > pl.col("time").max() - pl.duration(days=1)
    assert reads_as_sinking(known_at_each_ring(drive_from(log, flipped(made.survey, last_day)))[-1])


@pytest.mark.usefixtures("real_drives")
def test_the_public_survey_is_never_doubted_unless_it_is_reversed(drive_from):
    each = known_at_each_ring(drive_from(*surveyed()))
    assert not any(map(reads_as_sinking, each))
    found = [reads_as_sinking(replace(known, uplift=-known.uplift)) for known in each]
    assert sum(found) > 0.6 * len(found)  # Around ring 300 it averages only 2 mm.
    assert all(found[-150:])
