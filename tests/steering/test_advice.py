import drives
import numpy as np
import pandas as pd
import polars as pl
import pytest
import real_ground
from hypothesis import given, settings
from hypothesis import strategies as st

import shieldcast
from shieldcast.errors import InputError
from shieldcast.sensing.drives import judged
from shieldcast.simulator import simulate
from shieldcast.steering import helms, quadratic
from shieldcast.steering.replay import Plant
from shieldcast.steering.situation import Situation
from shieldcast.tasks import silent

PRESSURES = pl.col("^jack_pressure_.*$")


def now(advice):
    return np.array([group.now for group in advice.groups])


def centre(pressures):
    return pressures @ real_ground.LEVERS / pressures.sum(axis=-1, keepdims=True)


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


def test_a_shield_far_to_the_right_is_brought_back_gently(steered, confirmed):
    advice = shieldcast.steer(confirmed(moved(steered(), horizontal=60)))
    head = along(advice, "head_horizontal")
    assert head[-1] < head[0] - 20
    assert np.abs(np.diff(head)).max() < 5.5
    assert head.min() > -10
    assert "clearance is unchecked" in " ".join(advice.notes)


@settings(max_examples=15)
@given(
    off=st.tuples(*[st.floats(-80, 80)] * 2),
    step=st.sampled_from([1, 2, 5, 10]),
    change=st.floats(10, 40),
    room=st.floats(5, 60),
    eccentricity=st.floats(0.15, 0.4),
)
def test_advice_keeps_the_site_s_limits(steered, confirmed, off, step, change, room, eccentricity):
    log = moved(steered(120), horizontal=off[0], vertical=off[1])
    last = log.select(PRESSURES).to_numpy()[-1]
    span = [last.min() - room, last.max() + room]
    rule = {"step": step, "change": change, "pressure": span, "eccentricity": eccentricity}
    advice = shieldcast.steer(confirmed(log, steering=rule))
    pressures = advised(advice)
    assert ((pressures == last) | (pressures % step == 0)).all()
    assert np.abs(pressures - last).max() <= change + 1e-9
    assert span[0] <= pressures.min() <= pressures.max() <= span[1]
    assert np.hypot(*centre(pressures)) <= eccentricity
    assert abs(pressures.sum() - last.sum()) <= 1.5 * step
    for plane in ("horizontal", "vertical"):
        head, tail = along(advice, f"head_{plane}"), along(advice, f"tail_{plane}")
        # Rounding the first move shifts the path by a little.
        closing = -np.diff(head) * np.sign(head[1:])
        assert closing.max() <= 5 + advice.unmet.get("correction", 0) + 1 + step / 3
        assert np.abs(head - tail).max() <= 51 + advice.unmet.get("head_to_tail", 0)


def test_by_default_it_stays_within_what_the_crews_have_usually_used(steered, confirmed):
    log = steered()
    used, rings = log.select(PRESSURES).to_numpy(), range(200, 251, 10)
    far = [shieldcast.steer(confirmed(moved(log.head(ring), horizontal=70))) for ring in rings]
    given = [advice for advice in far if advice.groups]
    assert any({"pressure", "eccentricity"} & {*advice.binding} for advice in given)
    for advice in given:
        least = min(np.quantile(used.min(axis=1), 0.01), now(advice).min())
        furthest = max(np.quantile(np.hypot(*centre(used).T), 0.99), np.hypot(*centre(now(advice))))
        assert advised(advice).min() >= least
        assert np.hypot(*centre(advised(advice))) <= furthest


def test_a_pull_that_the_usual_range_cannot_hold_is_left_to_the_crew(steered, confirmed):
    since = (pl.col("ring") - 240).clip(0)
    log = steered().with_columns(
        pl.col("head_vertical") - 0.8 * since**2,
        pl.col("jack_pressure_4") + 7 * since,
        pl.col("jack_pressure_1") - 7 * since,
    )
    usual = shieldcast.steer(confirmed(log))
    assert (usual.answer, usual.groups, usual.direction["vertical"]) == ("direction", [], 1)
    assert "more uneven thrust than the crews have usually used" in usual.sentence
    allowed = shieldcast.steer(confirmed(log, steering={"pressure": [0, 400], "eccentricity": 0.6}))
    assert advised(allowed)[3] > now(allowed)[3]


def test_leaving_it_lists_the_present_pressures(steered, confirmed):
    drive = confirmed(steered(70))
    answers = [shieldcast.steer(drive, ring=ring) for ring in range(62, 69)]
    left = [advice for advice in answers if advice.answer == "leave it"]
    assert 0 < len(left) < len(answers)
    for advice in left:
        assert len(advice.groups) == 6
        assert advised(advice).tolist() == now(advice).tolist()
        assert advice.sentence.startswith("Keep the pressures as they are for 1 ring.")


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ({"rings": 25}, "30 rings or more"),
        ({"restless": 1e-4, "reacts": 0}, "does not pin down"),
    ],
)
def test_a_record_that_supports_no_pressures_gives_a_direction(steered, confirmed, log, said):
    advice = shieldcast.steer(confirmed(steered(**log)))
    assert (advice.answer, advice.groups, advice.path) == ("direction", [], [])
    assert said in advice.sentence


def test_advice_that_loses_to_the_crews_in_the_replay_is_only_a_direction(steered, confirmed):
    advice = shieldcast.steer(confirmed(steered(), steering={"step": 0.1, "change": 0.2}))
    assert (advice.answer, advice.groups) == ("direction", [])
    assert "did no better than the crews" in advice.sentence


def test_a_gauge_that_has_never_moved_gets_only_a_direction(steered, confirmed):
    advice = shieldcast.steer(confirmed(steered().with_columns(jack_pressure_4=150.0)))
    assert advice.answer == "direction"
    assert "never been any change in jack pressure 4" in advice.sentence


def test_a_direction_does_not_worsen_a_limit_that_is_exceeded(steered, confirmed):
    log = steered(25).with_columns(pl.col("head_vertical") - 5, pl.col("tail_vertical") - 35)
    free, held = (
        shieldcast.steer(confirmed(log, steering={"head_to_tail": most, "correction": 50}))
        for most in (200, 10)
    )
    assert free.direction["vertical"] >= 0
    assert held.direction["vertical"] == -1


def test_a_direction_points_back_to_the_line(steered, confirmed):
    log = steered(25).with_columns(pl.col("^.*_horizontal$") + 45, pl.col("^.*_vertical$") - 45)
    advice = shieldcast.steer(confirmed(log))
    assert advice.direction == {"horizontal": -1, "vertical": 1}
    assert advice.sentence.startswith("Steer left and up, with a little more thrust at")
    assert "at 4 o'clock" in advice.sentence or "at 5 o'clock" in advice.sentence


def test_a_crew_that_follows_the_advice_goes_on_getting_pressures(steered, confirmed, monkeypatch):
    """Its record is then the advice's own, which a replay can hardly beat."""
    monkeypatch.setattr(helms, "REPLAYED", helms.REPLAYED[:: len(helms.REPLAYED) - 1])
    monkeypatch.setattr(helms, "REFIT_RINGS", 500)
    log = steered(520)
    situation = Situation.of(judged(confirmed(log)))
    plant = Plant(np.array([-50.0, -50.0]), np.ones(2), 1 / 6, 1.0)
    followed = helms.Steered.by(helms.AdviceHelm(situation, 100, silent), situation, plant, 100)
    readings = followed.readings[:, 0].mT.reshape(-1, 4)
    columns = np.column_stack((log["ring"], readings, followed.pressures[:, 0]))
    assert shieldcast.steer(confirmed(pl.DataFrame(columns, log.columns, orient="row"))).groups


def test_an_answer_that_has_not_converged_is_no_plan(steered, confirmed, monkeypatch):
    drive = confirmed(moved(steered(), horizontal=60))
    assert shieldcast.steer(drive).binding
    monkeypatch.setattr(quadratic, "MOST_ITERATIONS", 2)
    advice = shieldcast.steer(drive)
    assert advice.groups == []
    assert "No plan could be found" in advice.sentence


def test_advice_is_in_the_panel_s_unit_with_its_centre_and_strokes(steered, confirmed):
    log = moved(steered(), horizontal=40)
    megapascals = log.with_columns(PRESSURES / 10).rename(
        {f"jack_pressure_{group}": f"jack_pressure_{group} (MPa)" for group in range(1, 7)}
    )
    in_bar, advice = shieldcast.steer(confirmed(log)), shieldcast.steer(confirmed(megapascals))
    assert advised(advice) == pytest.approx(advised(in_bar))
    assert f"group 2 to {advised(in_bar)[1] / 10:.1f} MPa" in advice.sentence
    assert list(advice.centre.values()) == pytest.approx(centre(advised(advice)), abs=1e-3)
    # Over a 9 m shield, this turn tilts a jack circle of 0.92 × 6.5 m.
    tried = [
        shieldcast.steer(confirmed(log), plan=[[150, p, p, 150, 300 - p, 300 - p]])
        for p in (140, 160)
    ]
    lead = [along(each, "head_horizontal")[0] - along(each, "tail_horizontal")[0] for each in tried]
    strokes = [each.stroke_difference["horizontal"] for each in tried]
    assert strokes[0] - strokes[1] == pytest.approx((lead[0] - lead[1]) / 9 * 0.92 * 6.5, abs=0.11)
    assert strokes[0] > strokes[1] + 1


def test_the_engineer_s_line_is_steered_for_no_tighter_than_its_radius(steered, confirmed):
    rule = {"target_points": [{"ring": 1, "horizontal": 25}], "correction": 30}
    rule |= {"pressure": [0, 400], "eccentricity": 0.5}
    log = moved(steered(), horizontal=-40)
    free, gentle = (
        shieldcast.steer(confirmed(log, steering=rule | more))
        for more in ({}, {"return_radius": 6000})
    )
    assert set(along(free, "tail_horizontal", "target")) == {25}
    assert along(free, "head_horizontal")[-1] > 10

    def least_radius(advice):
        lead = along(advice, "head_horizontal") - along(advice, "tail_horizontal")
        return 1000 * 9.0 * 1.5 / np.abs(np.diff(lead)).max()

    assert least_radius(free) < 4000 < 5400 < least_radius(gentle)


@pytest.mark.usefixtures("real_drives")
def test_a_young_real_drive_gets_a_direction_by_ring_60(confirmed):
    log = drives.steered("tsjy_uplift_rings.csv").filter(pl.col("ring") <= 55)
    advice = shieldcast.steer(confirmed(log, machine=real_ground.MACHINE))
    assert (advice.answer, advice.groups) == ("direction", [])


@pytest.mark.usefixtures("real_drives")
def test_on_real_ground_the_band_of_no_change_holds(confirmed):
    log = real_ground.Log.read("zj_rings.csv")
    drive = confirmed(drives.steered("zj_rings.csv").slice(2600), machine=real_ground.MACHINE)
    inside = []
    for ring in (3045, 3051, *range(2800, 3040, 20)):
        path = shieldcast.steer(drive, ring=ring, plan=log.pressures[[ring - 1]]).frame()
        lower, upper = path.select("unchanged_lower", "unchanged_upper").to_numpy().T
        gain, holding = np.array([-37.0, -24.0]), lambda so_far, _: so_far.pressures[-1]
        held = real_ground.replay(log, ring + 1, gain, holding, rings=11, settling=0)
        true = np.hstack((held.head, held.tail)).T.ravel()
        inside.append(((lower <= true) & (true <= upper)).mean())
    assert min(inside[:2]) > 0.8
    assert 0.8 < np.mean(inside) < 0.98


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
    assert centre(advised(other)) == pytest.approx(centre(advised(one)) * [-1, 1], abs=1e-3)
    assert along(other, "tail_horizontal") == pytest.approx(-along(one, "tail_horizontal"), abs=0.1)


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


def test_a_gap_that_is_tight_as_a_ring_ends_does_not_hold_the_next_ring_back(confirmed):
    log = simulate(60, seed=5, faults=False).log
    log = log.with_columns(pl.col("^(head|tail)_horizontal$") + (pl.col("chainage") - 70).clip(0))
    gaps = {f"tail_gap_{gauge}": mm for gauge, mm in enumerate((40.0, 10.5, 40.0, 69.5), 1)}
    machine = {"diameter": 6.5, "ring_width": 1.6, "face_to_tail": 10.0}
    begun, ended = (
        shieldcast.steer(
            confirmed(
                log.filter(pl.col("chainage") < 1.6 * rings).with_columns(**gaps), machine=machine
            )
        )
        for rings in (59.05, 59.99)
    )
    assert "tail_gap" in begun.binding
    assert "tail_gap" not in [*ended.binding, *ended.unmet]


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
        ({}, {"machine": {"face_to_tail": 9000}}, "Give it in metres"),
        ({}, {"steering": {"pressure": [10, 20]}}, "Give it in bar"),
        ({"gain": 0.0, "reacts": 0, "restless": 0.05}, {}, "has not answered its jacks"),
        (
            {},
            {"machine": {"jack_clock": [6, 8, 10, 12, 2, 4]}},
            "jack_clock = [12, 2, 4, 6, 8, 10]",
        ),
        (
            {},
            {"machine": {"jack_clock": [2, 4, 6, 8, 10, 12]}},
            "jack_clock = [12, 2, 4, 6, 8, 10]",
        ),
    ],
)
def test_advice_is_withheld_with_the_reason(steered, confirmed, log, sections, said):
    advice = shieldcast.steer(confirmed(steered(**log), **sections))
    assert (advice.answer, advice.groups, advice.direction) == ("none", [], None)
    assert said in advice.sentence


@pytest.mark.parametrize("most", [60, 120, 140, 155])
def test_pressures_above_the_range_come_down_as_fast_as_they_may(steered, confirmed, most):
    advice = shieldcast.steer(
        confirmed(moved(steered(), vertical=40), steering={"pressure": [20, most]})
    )
    assert np.abs(advised(advice) - now(advice)).max() <= 20
    assert (advised(advice) <= np.maximum(most, now(advice) - 15)).all()
    assert advice.unmet.get("pressure", 0) == max(advised(advice).max() - most, 0)
    assert np.abs(along(advice, "head_vertical")).max() < 500


def test_a_thrust_that_is_too_far_out_comes_back_as_fast_as_it_may(steered, confirmed):
    since = (pl.col("ring") - 230).clip(0)
    log = steered().with_columns(
        pl.col("jack_pressure_4") + 6 * since, pl.col("jack_pressure_1") - 6 * since
    )
    advice = shieldcast.steer(confirmed(log, steering={"eccentricity": 0.05}))
    before, after = (np.hypot(*centre(each)) for each in (now(advice), advised(advice)))
    assert after < before - 0.06
    assert advice.unmet["eccentricity"] == pytest.approx(after - 0.05)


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


def test_rings_that_were_driven_blind_do_not_count_against_the_advice(steered, confirmed):
    seen = ~pl.col("ring").is_between(40, 64)
    logs = (steered(70, seed=seed, reacts=1.5) for seed in range(4))
    blind = (log.with_columns(pl.when(seen).then(pl.col("^(head|tail)_.*$"))) for log in logs)
    assert all(shieldcast.steer(confirmed(log)).groups for log in blind)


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
    assert "exceeds the tolerance of head horizontal" in advice.notes[0]
    assert "Give them in bar" in shieldcast.steer(drive, plan=[[15] * 6]).notes[0]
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
