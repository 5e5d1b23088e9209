from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from closed_loop import Advised, Trial
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import shieldcast
from shieldcast.errors import InputError
from shieldcast.sensing.drives import judged
from shieldcast.settings.schema import SteeringSettings
from shieldcast.steering import planner
from shieldcast.steering.planner import Limit
from shieldcast.steering.situation import Situation


def advised(advice):
    return np.array([group.advised for group in advice.groups])


def along(advice, channel, column="advised"):
    return advice.frame().filter(channel=channel)[column].to_numpy()


def moved(log, **by):
    """Return a log whose deviations have crept by so much over its last 40 rings."""
    share = ((pl.col("ring") - pl.max("ring")) / 40 + 1).clip(0)
    return log.with_columns(
        pl.col(f"^(head|tail)_{plane}$") + mm * share for plane, mm in by.items()
    )


@pytest.fixture(scope="module")
def situation(steered, confirmed):
    return Situation.of(judged(confirmed(steered())))


def test_a_shield_far_to_the_right_is_brought_back_gently(steered, confirmed):
    advice = shieldcast.steer(confirmed(moved(steered(), horizontal=60)))
    head = along(advice, "head_horizontal")
    assert head[-1] < head[0] - 20
    assert np.abs(np.diff(head)).max() < 5.5
    assert head.min() > -10
    assert "clearance is unchecked" in " ".join(advice.notes)


@settings(max_examples=40)
@given(
    off=st.tuples(*[st.floats(-80, 80)] * 4),
    areas=st.tuples(*[st.floats(0.7, 1.4)] * 6),
    step=st.sampled_from([1, 2, 5, 10]),
    change=st.floats(10, 40),
    room=st.floats(5, 60),
)
def test_advice_keeps_its_limits(situation, off, areas, step, change, room):
    past, controls = situation.past(), situation.controls()
    past = replace(past, head=past.head + off[:2] + np.array(off[2:]) / 4, tail=past.tail + off[:2])
    now = controls.pressures
    controls = replace(controls, areas=np.array(areas), span=(now.min() - room, now.max() + room))
    rule = SteeringSettings(step=step, change=change)
    steer = planner.plan(situation.response, past, controls, rule, np.zeros(1))
    assert (steer.pressures % step == 0).all()
    assert np.abs(steer.pressures - now).max() <= change + 1e-9
    assert controls.span[0] <= steer.pressures.min() <= steer.pressures.max() <= controls.span[1]
    assert abs((steer.pressures - now) @ areas) <= 1.5 * step * max(areas)
    # Rounding the first move shifts the path by a little.
    slack = 1 + step / 3
    lead = np.abs(steer.advised.head - steer.advised.tail).max()
    assert lead <= rule.head_to_tail + steer.unmet.get("head_to_tail", 0) + slack
    correction = np.abs(np.diff(steer.advised.head - steer.advised.transient, axis=0)).max()
    assert correction <= rule.correction + steer.unmet.get("correction", 0) + slack


@settings(max_examples=5)
@given(seed=st.integers(0, 50), off=st.floats(-40, 40))
def test_a_mirrored_drive_gets_mirrored_advice(steered, confirmed, seed, off):
    log = moved(steered(120, seed=seed), horizontal=off)
    across = [1, 6, 5, 4, 3, 2]
    mirrored = log.with_columns(
        -pl.col("^.*_horizontal$"),
        **{
            f"jack_pressure_{n}": pl.col(f"jack_pressure_{m}")
            for n, m in enumerate(across, start=1)
        },
    )
    one, other = shieldcast.steer(confirmed(log)), shieldcast.steer(confirmed(mirrored))
    assert advised(other).tolist() == advised(one)[np.subtract(across, 1)].tolist()
    assert along(other, "tail_horizontal") == pytest.approx(-along(one, "tail_horizontal"), abs=0.1)


def test_the_solver_agrees_with_a_general_one():
    rng = np.random.default_rng(0)
    misses = np.vstack((rng.normal(0, 5, (1, 12)),) * 5) + np.vstack(
        (np.zeros(12), rng.normal(size=(4, 12)))
    )
    limit = Limit("change", np.vstack((np.zeros(3), rng.normal(size=(4, 3)))), -0.3, 0.3, 1.0)
    solution, binding = planner._solve(misses, [limit])
    general = minimize(
        lambda x: np.sum(planner._at(misses, x) ** 2) + planner.MOVE_COST / 100 * x @ x,
        np.zeros(4),
        constraints={"type": "ineq", "fun": lambda x: 0.09 - planner._at(limit.values, x) ** 2},
    )
    assert solution == pytest.approx(general.x, abs=0.01)
    assert binding == ["change"]


def test_a_tight_tail_gap_holds_the_turn_back_and_one_too_tight_is_named(steered, confirmed):
    log = moved(steered(), horizontal=60)

    def with_gaps(right):
        gaps = {
            "tail_gap_1": 30.0,
            "tail_gap_2": right,
            "tail_gap_3": 30.0,
            "tail_gap_4": 60 - right,
        }
        return shieldcast.steer(confirmed(log.with_columns(**gaps)))

    free, tight, binding = with_gaps(30.0), with_gaps(9.8), with_gaps(2.0)
    assert "tail_gap" not in [*free.binding, *free.unmet]
    assert along(tight, "head_horizontal")[0] > along(free, "head_horizontal")[0]
    assert "tail_gap" in binding.unmet
    assert "the limit on the least tail gap" in binding.sentence


def test_a_curve_ahead_is_turned_into_before_it_begins(steered, confirmed):
    log = steered().with_columns(chainage=1.5 * pl.col("ring"))
    along_axis = np.arange(-20.0, 450)
    bend = np.maximum(along_axis - 378, 0) / 1500
    axis = {"chainage": along_axis, "northing": np.cumsum(np.cos(bend)), "elevation": -20.0}
    left, right = (
        shieldcast.steer(
            confirmed(
                log,
                pl.DataFrame(axis | {"easting": 500 + hand * np.cumsum(np.sin(bend))}),
                steering={"change": 90, "pressure": [0, 400]},
            )
        )
        for hand in (-1, 1)
    )
    assert (
        along(right, "head_horizontal", "unchanged")[-1]
        < along(left, "head_horizontal", "unchanged")[-1] - 10
    )
    assert advised(right)[4:].sum() > advised(left)[4:].sum()  # The left jacks push harder.


def test_the_target_is_the_axis_lowered_by_the_uplift(steered, confirmed):
    survey = pl.DataFrame({"ring": range(1, 240), "uplift": 30.0})
    drive = confirmed(steered(), survey, uplift={"confirmed": True})
    advice = shieldcast.steer(drive)
    assert set(along(advice, "tail_vertical", "target").round()) == {-30}
    assert along(advice, "head_vertical")[-1] < -20
    assert shieldcast.forecast_attitude(drive)["tail_vertical"].target == pytest.approx(-30)


@pytest.mark.parametrize(
    ("log", "sections", "said"),
    [
        ({}, {"steering": {"confirmed": False}}, "confirmed = true"),
        ({"restless": 1e-4, "reacts": 0}, {}, "does not pin down"),
        ({"rings": 25}, {}, "at least 30 rings"),
        ({}, {"machine": {"jack_clock": [6, 8, 10, 12, 2, 4]}}, "turn towards its thrust"),
    ],
)
def test_advice_is_withheld_with_the_reason(steered, confirmed, log, sections, said):
    advice = shieldcast.steer(confirmed(steered(**log), **sections))
    assert advice.groups == []
    assert said in advice.sentence


@pytest.mark.parametrize("most", [60, 120, 140, 155])
def test_pressures_above_the_range_come_down_as_fast_as_they_may(steered, confirmed, most):
    advice = shieldcast.steer(
        confirmed(moved(steered(), vertical=40), steering={"pressure": [20, most]})
    )
    now = np.array([group.now for group in advice.groups])
    assert np.abs(advised(advice) - now).max() <= 20
    assert (advised(advice) <= np.maximum(most, now - 15)).all()
    assert advice.unmet.get("pressure", 0) == max(advised(advice).max() - most, 0)
    assert np.abs(along(advice, "head_vertical")).max() < 500


def test_the_other_groups_make_up_the_thrust_that_one_must_shed(situation):
    now = np.array([150.0, 150, 150, 180, 150, 150])
    controls = replace(situation.controls(), pressures=now, span=(0, 165))
    pressures = controls.rounded(np.zeros(2), SteeringSettings())
    assert pressures.max() == 165
    assert pressures.sum() == pytest.approx(now.sum(), abs=5)
    assert controls.centre_of(pressures) == pytest.approx(controls.centre_of(now), abs=0.006)


@pytest.mark.parametrize("reading", [0.0, 6553.5])
def test_a_glitch_of_a_jack_withholds_advice(steered, confirmed, reading):
    glitch = pl.when(ring=250).then(reading).otherwise("jack_pressure_4")
    advice = shieldcast.steer(confirmed(steered().with_columns(jack_pressure_4=glitch)))
    assert advice.groups == []
    assert "lost: jack pressure 4" in advice.sentence


def test_a_group_left_out_withholds_advice_and_a_stray_one_changes_nothing(steered, confirmed):
    log = steered()
    assert "No reading of" in shieldcast.steer(confirmed(log.drop("jack_pressure_4"))).sentence
    stray = log.with_columns(jack_pressure_7=pl.when(ring=240).then(90.0))
    assert shieldcast.steer(confirmed(stray)) == shieldcast.steer(confirmed(log))


def test_a_lost_tail_gap_gauge_is_noted(steered, confirmed):
    log = steered().with_columns(
        tail_gap_1=pl.when(pl.col("ring") < 250).then(30.0), tail_gap_2=30.0
    )
    assert "that side is unchecked" in " ".join(shieldcast.steer(confirmed(log)).notes)


def test_a_lost_target_withholds_advice(steered, confirmed):
    lost = pl.when(pl.col("ring") < 249).then(pl.col("^(head|tail)_.*$")).otherwise(0.0)
    assert (
        "the target is lost" in shieldcast.steer(confirmed(steered().with_columns(lost))).sentence
    )


def test_advice_outlasts_one_missing_ring_and_waits_after_two(steered, confirmed):
    log = moved(steered(), horizontal=30)
    whole, one, two = (
        shieldcast.steer(confirmed(log.filter(~pl.col("ring").is_in(missing))))
        for missing in ([], [249], [248, 249])
    )
    assert advised(one) == pytest.approx(advised(whole), abs=5)
    assert (two.groups, two.waiting) == ([], True)


def test_advice_as_of_a_ring_ignores_what_follows(steered, confirmed):
    log = steered()
    assert shieldcast.steer(confirmed(log), ring=200) == shieldcast.steer(confirmed(log.head(200)))
    with pytest.raises(InputError, match="Ring 900 is not in the log"):
        shieldcast.steer(confirmed(log), ring=900)


def test_proposed_pressures_are_followed_and_checked(steered, confirmed):
    drive = confirmed(steered())
    advice = shieldcast.steer(drive, plan=[[150, 230, 230, 150, 70, 70]])
    assert (
        along(advice, "head_horizontal")[-1]
        < along(advice, "head_horizontal", "unchanged")[-1] - 50
    )
    assert {"change", "correction"} <= advice.unmet.keys()
    with pytest.raises(InputError, match="takes 6 pressures"):
        shieldcast.steer(drive, plan=[[100, 100]])


def test_frames_and_arrays_give_what_a_folder_and_lists_do(steered, confirmed, tmp_path):
    log, plan = steered(), [[150, 160, 160, 150, 140, 140], [150] * 6]
    drive = confirmed(pd.DataFrame(log.to_dict(as_series=False)))
    (tmp_path / "drive.toml").write_text(drive.toml, "utf-8")
    shieldcast.import_files(tmp_path, log)
    assert shieldcast.steer(drive, ring=np.int64(200)) == shieldcast.steer(tmp_path, ring=200)
    assert shieldcast.steer(drive, plan=np.array(plan)) == shieldcast.steer(tmp_path, plan=plan)
    response = shieldcast.steering_response(drive, rings=np.array([50, 200]))
    assert response == shieldcast.steering_response(tmp_path, rings=(50, 200))
    with pytest.raises(InputError, match="one row of pressures"):
        shieldcast.steer(drive, plan=np.array(plan[0]))


def test_a_bare_frame_gets_its_response_and_what_advice_lacks(steered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    advice = shieldcast.steer(steered())
    assert [plane.pinned_down for plane in advice.response] == [True, True]
    assert "confirmed = true" in advice.sentence
    assert not [*tmp_path.iterdir()]


def test_in_closed_loop_it_halves_the_crews_deviation_within_the_limits():
    trial = Trial(seed=200, rings=190)
    crews, ours = trial.judge(trial.crews), trial.judge(trial.run(Advised(trial)))
    assert ours["rms"] < 0.55 * crews["rms"]
    assert (
        max(ours[name] for name in ("pressure", "head_to_tail", "stroke_difference", "tail_gap"))
        < 1
    )
