import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from uplift import applied

from shieldcast.errors import InputError
from shieldcast.simulator import HighRatio, WetGround
from shieldcast.uplift.advice import UpliftAdvice
from shieldcast.uplift.grouting import GroutPlan, WhatIf

CONFIRMED = {"confirmed": True}


def planned(advice, *ports):
    settings = {each.channel: each.planned for each in advice.settings}
    return sum(settings[f"grout_volume_{port}"] for port in ports)


def test_no_advice_is_given_until_the_settings_are_confirmed(site, walked):
    advice = UpliftAdvice.of(walked(*site(80, ratio=1.95)))
    assert (advice.decision, advice.settings, advice.rings) == ("unconfirmed", [], [])
    assert "confirmed = true" in advice.reason


def test_within_the_limit_the_grouting_stays_and_the_rest_is_offset(site, walked):
    advice = UpliftAdvice.of(walked(*site(100, level=15, ratio=1.95), uplift=CONFIRMED))
    assert (advice.decision, advice.settings) == ("within limit", [])
    assert advice.rings[-1].offset == pytest.approx(-advice.rings[-1].forecast)


def test_within_the_deadband_the_target_is_the_axis(site, walked):
    advice = UpliftAdvice.of(walked(*site(60, level=3, lever=0), uplift=CONFIRMED))
    assert {ring.offset for ring in advice.rings} == {0}
    assert "Steer on the design axis" in advice.steering


@pytest.mark.parametrize("model", ["local", "xgboost-published"])
def test_a_planted_lever_is_used_and_its_gain_is_right(site, walked, model):
    advice = UpliftAdvice.of(walked(*site(ratio=1.95), uplift=CONFIRMED | {"model": model}))
    ratio = planned(advice, 1, 6) / planned(advice, 2, 5)
    assert ratio < 1.6
    assert advice.expected_now - advice.expected == pytest.approx(30 * (1.95 - ratio), rel=0.4)


def test_it_changes_no_more_than_meets_the_limit(site, walked):
    advice = UpliftAdvice.of(walked(*site(level=27, ratio=1.95), uplift=CONFIRMED))
    assert 27.5 < advice.expected <= 30.2


@pytest.mark.parametrize("seed", range(4))
def test_where_no_lever_works_it_says_so_and_offers_the_offset(site, walked, seed):
    advice = UpliftAdvice.of(walked(*site(100, lever=0, level=45, seed=seed), uplift=CONFIRMED))
    assert (advice.decision, advice.settings) == ("offset only", [])
    assert "cannot show" in advice.reason
    assert advice.rings[-1].target == -30
    assert re.search(r"leaves up to 1[3-8] mm of the uplift uncorrected", advice.steering)


@settings(max_examples=8)
@given(
    crown=st.floats(4.3, 4.9),
    most=st.floats(2.7, 3.0),
    cap=st.floats(10, 60),
    ramp=st.floats(0.5, 6),
    tail=st.floats(-10, 10),
)
def test_advice_keeps_its_limits(site, walked, crown, most, cap, ramp, tail):
    log, survey = site(110, lever=8, ratio=1.95)
    log = log.with_columns(tail_vertical=tail + 0.3 * (pl.col("ring") % 2))
    grout = {"least_crown_volume": crown, "port_volume": [0.5, most]}
    rule = CONFIRMED | {"cap": cap, "ramp": ramp}
    advice = UpliftAdvice.of(walked(log, survey, grout=grout, uplift=rule))
    assert planned(advice, *range(1, 7)) == pytest.approx(10)
    assert planned(advice, 1, 6) >= crown - 1e-9
    assert all(0.5 <= planned(advice, port) <= most for port in range(1, 7))
    offsets = np.array([tail, *(ring.offset for ring in advice.rings)])
    assert np.abs(offsets).max() <= min(cap, 30) + 1e-9
    assert np.abs(np.diff(offsets)).max() <= ramp + 1e-9


def test_a_limit_that_is_broken_already_is_named_and_bars_nothing_else(site, walked):
    frames = site(110, ratio=1.95)
    advice = UpliftAdvice.of(walked(*frames, uplift=CONFIRMED, grout={"density": [1.9, 2.1]}))
    assert advice.decision == "change grouting"
    assert "present settings break the limits of grout_density" in advice.reason
    advice = UpliftAdvice.of(walked(*frames, uplift=CONFIRMED, grout={"least_crown_volume": 5.25}))
    assert "would exceed the least volume at the crown" in advice.reason


def test_with_pressures_alone_their_difference_is_the_lever(site, walked):
    log, survey = site(ratio=1.95)
    ratio = pl.col("grout_volume_1") / pl.col("grout_volume_2")
    pressures = {f"grout_pressure_{n}": 1 + ratio if n in (1, 6) else 3.0 for n in range(1, 7)}
    advice = UpliftAdvice.of(
        walked(log.select("ring", "time", **pressures), survey, uplift=CONFIRMED)
    )
    lowered = [each.channel for each in advice.settings if each.planned < each.now - 0.1]
    assert lowered == ["grout_pressure_1", "grout_pressure_6"]


def test_a_what_if_gives_the_planted_change_and_warns_of_the_unseen(site, walked):
    walk = walked(*site(), grout={"density": [1.7, 1.9]})
    now = GroutPlan(walk.fused, walk.last, walk.settings.grout).present
    upper = {f"grout_volume_{port}": 1.5 * now["grout_volume_2"] for port in (1, 6)}
    change = 30 * (1.5 - now["grout_volume_1"] / now["grout_volume_2"])
    assert WhatIf.of(walk, upper).change == pytest.approx(change, rel=0.25)
    cautions = " ".join(WhatIf.of(walk, {"grout_density": 2.2}).cautions)
    assert "breaks the limits of grout_density" in cautions
    assert "is a guess" in cautions
    doubled = WhatIf.of(walk, {"grout_volume": 20})
    assert planned(doubled, *range(1, 7)) == pytest.approx(20)


@pytest.fixture(scope="module")
def short_walk(site, walked):
    return walked(*site(30))


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({}, "at least one"),
        ({"thrust": 1}, "not a grout channel"),
        ({"grout_density": -1}, "not negative"),
        ({"grout_volume": 9, "grout_volume_1": 2}, "one or the other"),
    ],
)
def test_a_what_if_that_cannot_be_tried_is_refused(short_walk, typed, said):
    with pytest.raises(InputError, match=said):
        WhatIf.of(short_walk, typed)


def test_in_the_simulator_a_high_ratio_is_mended_and_wet_ground_is_offset():
    advice, before, after = applied(HighRatio, seed=200)
    assert before - after > 8
    advice, before, _ = applied(WetGround, seed=200)
    assert advice.decision == "offset only"
    assert advice.rings[-1].target == pytest.approx(-min(before, 30), abs=3)
