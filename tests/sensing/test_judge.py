import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mishaps import DEVIATIONS, MISHAPS, PRESSURES, VERTICAL, Scene
from numpy.testing import assert_array_equal, assert_equal

from shieldcast.channels import Fault
from shieldcast.phrases import to_json
from shieldcast.sensing.judge import Judge
from shieldcast.sensing.layout import Installation, LogLayout
from shieldcast.simulator import simulate


def judged(log, step_seconds=None, **site):
    layout = LogLayout.of_log(log, None, step_seconds)
    judge = Judge(layout, Installation(**site))
    return judge, judge.push(layout.matrix(log))


def faults(log, **site):
    present = judged(log, **site)[0].present
    return {name: each.fault for name, each in present.channels.items() if each.fault}


def spoiled(log, mishap, start):
    before = log.head(start).filter(pl.col("advance_speed") >= 1).row(-1, named=True)
    scene = Scene(log.slice(start), before, log.head(-start), np.random.default_rng(0))
    return pl.concat([log.head(start), MISHAPS[mishap].spoil(scene)])


def until_ring(log, ring):
    """Return the log up to the last advance of a ring."""
    moving = (log["advance_speed"] >= 1) & (log["ring"] <= ring)
    return log.head(moving.arg_true()[-1] + 1)


@pytest.mark.parametrize("rounded", [False, True])
def test_a_sound_log_is_hardly_ever_doubted(rounded):
    made = simulate(rings=200, seed=5, faults=False)
    log = made.log.hstack(made.gaps).with_columns(DEVIATIONS.round(0 if rounded else 1))
    doubted = judged(log)[1].fault.any(axis=1)
    assert log.filter(doubted)["ring"].n_unique() <= (3 if rounded else 0)


@pytest.mark.parametrize(
    ("mishap", "channel", "fault"),
    [
        ("vertical pair frozen", "tail_vertical", "frozen"),
        ("head frozen", "head_horizontal", "frozen"),
        ("whole logger frozen", "jack_pressure_2", "frozen"),
        ("deviations null", "head_vertical", "missing"),
        ("deviations zero", "head_vertical", "dropout"),
        ("head's prism knocked", "head_vertical", "mismatch"),
        ("deviations in m", "tail_horizontal", "unit"),
        ("deviations in cm", "tail_horizontal", "unit"),
        ("pressures in MPa", "jack_pressure_1", "unit"),
        ("words swapped", "head_vertical", "garbled"),
        ("counter reset", "ring", "counter"),
        ("another tunnel", "head_vertical", "tunnel"),
        ("speed stuck at zero", "advance_speed", "frozen"),
        ("chainage frozen", "chainage", "frozen"),
    ],
)
def test_each_fault_is_named_within_a_ring(samples, mishap, channel, fault):
    log = spoiled(until_ring(samples, 18), mishap, until_ring(samples, 17).height - 5)
    assert faults(log)[channel] == fault


def test_a_counter_that_stays_while_the_machine_drives_on_is_stuck(samples, changed):
    log = changed(samples, 15, 20, pl.col("ring") * 0 + 15)
    assert faults(log, ring_width=1.6) == {"ring": "frozen"}


def test_a_group_that_steps_while_the_thrust_does_not_is_the_one_doubted(samples, changed):
    log = changed(samples, 18, 18, pl.col("jack_pressure_4") * 0.4)
    halfway = log["ring"].search_sorted(18) + 50
    log = pl.concat([samples.head(halfway), log.slice(halfway)])
    assert faults(until_ring(log, 18)) == {"jack_pressure_4": "mismatch"}
    assert faults(until_ring(log, 19)) == {}


def test_unsigned_negatives_say_what_they_stand_for(samples, changed):
    log = changed(samples, 20, 20, pl.lit(65536 - 57.0).alias("head_vertical"))
    belief = judged(log)[0].present["head_vertical"]
    assert (belief.fault, belief.doubted, belief.persists) == ("wrapped", -57, True)


@pytest.mark.parametrize("change", [DEVIATIONS / 1000, PRESSURES / 10])
def test_a_wrong_unit_is_doubted_from_the_first_row_unless_it_is_stated(ring_log, change):
    log = ring_log[100:104].with_columns(change)
    names = log.select(change).columns
    assert set(faults(log)) == set(names)
    assert faults(log, stated_units=frozenset(names)) == {}


@pytest.mark.parametrize("excursion", [DEVIATIONS + 130, VERTICAL + 130, VERTICAL * 0 - 9999])
def test_the_return_from_an_excursion_is_no_change_of_unit(ring_log, changed, excursion):
    for last in range(110, 130, 4):
        assert faults(changed(ring_log.head(last + 3), 100, last, excursion)) == {}


def test_a_spike_does_not_end_a_change_of_unit(ring_log, changed):
    log = changed(ring_log.head(110).with_columns(DEVIATIONS + 30), 101, 110, DEVIATIONS / 10)
    log = changed(log, 105, 105, pl.col("head_vertical") + 120)
    assert faults(log)["head_vertical"] == "unit"


def test_a_shield_that_steers_onto_its_axis_is_not_in_metres():
    closing = np.linspace(8, 0.1, 200)[:, None] + np.random.default_rng(0).normal(0, 0.03, (200, 2))
    log = pl.DataFrame(closing.round(2), ["head_horizontal", "head_vertical"])
    assert not judged(log)[1].fault[:, 2:].any()


@pytest.mark.parametrize("share", [0.1, 0.0])
def test_a_group_that_is_let_down_is_believed_where_the_thrust_bears_it_out(samples, share):
    down = pl.int_range(pl.len()) >= until_ring(samples, 18).height - 30
    log = until_ring(samples, 18).with_columns(
        pl.col("jack_pressure_1") * pl.when(down).then(share).otherwise(1)
    )
    assert faults(log.with_columns(thrust=33 * pl.sum_horizontal(PRESSURES))) == {}
    assert set(faults(log)) == {"jack_pressure_1"}


@pytest.mark.parametrize(
    ("change", "ratio"),
    [(VERTICAL, 10), (DEVIATIONS, 25.4), (PRESSURES, 1 / 14.5038), (PRESSURES, 0.01)],
)
def test_a_reading_in_another_unit_is_known_for_what_it_says(samples, changed, change, ratio):
    log = until_ring(samples.with_columns(VERTICAL - 30), 18)
    present = judged(changed(log, 18, 18, change / ratio))[0].present
    for name, value in log.select(change).row(-1, named=True).items():
        assert (present[name].fault, present[name].doubted) == (
            "unit",
            pytest.approx(value, abs=0.01),
        )


def test_head_and_tail_zeros_are_lost_although_the_joint_still_reads(samples, changed):
    log = changed(samples, 20, 20, pl.col("^(head|tail)_[hv].*$") * 0)
    assert list(faults(log).values()) == ["dropout"] * 4


def test_a_knocked_prism_is_doubted_on_a_curve_until_it_is_put_back(samples, changed):
    curving = samples.with_columns(pl.col("rear_pitch") + pl.int_range(pl.len()) / 5000)
    log = changed(curving, 5, 17, pl.col("head_vertical") + 45)
    assert faults(until_ring(log, 17)) == {"head_vertical": "mismatch"}
    assert faults(log) == {}


def test_the_axis_may_curve_during_a_gap_in_the_log(samples, changed):
    log = changed(samples, 16, 20, pl.col("tail_vertical") + 35)
    assert faults(log) == {"tail_vertical": "mismatch"}
    assert faults(log.filter(~pl.col("ring").is_between(8, 15))) == {}


def by_ring(*rows):
    names = ["head_horizontal", "head_vertical", "tail_horizontal", "tail_vertical"]
    return pl.DataFrame(rows, names, orient="row").with_row_index("ring", 1)


def test_a_quick_return_to_the_axis_is_taken_for_cm_only_until_the_shield_moves():
    rows = [(-6.2, -7.0, 15.6, -12.7), (1.3, -0.9, 2.2, -2.5), (5.2, -3.1, -3.1, -2.4)]
    assert set(faults(by_ring(*rows[:2])).values()) == {"unit"}
    assert faults(by_ring(*rows)) == {}


def test_a_lurch_may_be_undone_and_hides_no_later_change_to_cm():
    near, lurched = (2.1, -1.4, 1.8, -1.2), (20.3, -13.2, 17.9, -12.5)
    assert faults(by_ring(near, lurched, near)) == {}
    rows = [near, (-3.2, 17.4, -1.5, 14.9), (9.8, 21.5, 8.1, 19.3), (20.6, 24.2, 18.7, 22.8)]
    assert [*faults(by_ring(*rows, (2.11, 2.39, 1.95, 2.31))).values()] == ["unit"] * 4


def test_a_move_of_the_station_does_not_end_a_plain_change_to_cm():
    rows = [(-12.0, -15.0, 8.0, -52.0), (-1.2, -1.3, 0.8, -4.9), (-4.4, -1.1, -2.4, -4.5)]
    assert [*faults(by_ring(*rows)).values()] == ["unit"] * 4


def test_a_return_from_cm_frees_a_plane_in_which_one_end_has_reached_the_axis():
    rows = [(12.0, 4.0, -18.0, -33.0), (1.1, 0.3, -1.9, -3.4), (1.5, 2.1, -0.9, -2.9)]
    assert len(faults(by_ring(*rows))) == 4
    assert faults(by_ring(*rows, (22.2, 20.6, -0.8, -27.6))) == {}


def test_swapped_words_that_look_likely_for_two_rings_are_still_doubted():
    garbled = [(3e-31, 4e37, 2e-20, 1e27), (8e14, 14.0, 2e13, 3e-25), (1e14, 12.5, 4e-33, 6e19)]
    assert [*faults(by_ring((9.0, 11.0, -5.0, 8.0), *garbled)).values()] == ["garbled"] * 4


def test_a_prism_knocked_while_the_whole_shield_rises_is_doubted():
    rows = [(1.0 + ring, 0.5 * ring, 3.0 - ring, 0.7 * ring) for ring in range(8)]
    log = by_ring(*rows, (9.2, 3.5 + 17 + 45, -5.1, 4.9 + 17))
    later = pl.concat([log, *(log.tail(1).with_columns(pl.all() + k) for k in (1, 2, 3))])
    pitch = pl.Series("rear_pitch", np.linspace(0.4, 0.39, later.height))
    assert faults(later.with_columns(pitch)) == {"head_vertical": "mismatch"}


def test_a_log_that_has_often_been_stuck_is_still_found_stuck_by_the_third_ring():
    walk = np.random.default_rng(0).normal(0, 2, (60, 4)).cumsum(axis=0).round(1) + 20
    rows = walk.repeat([1, 2, 3] * 20, axis=0).tolist()
    assert faults(by_ring(*rows)) == {}
    for more in range(1, 20):
        assert [*faults(by_ring(*rows, *rows[-1:] * more)).values()] == ["frozen"] * 4


def test_a_roll_that_falls_to_zero_is_lost(samples):
    roll = pl.when(pl.int_range(pl.len()) < 280).then(pl.col("front_roll") + 3.3).otherwise(0)
    assert faults(samples.head(300).with_columns(front_roll=roll)) == {"front_roll": "dropout"}


def test_stray_readings_in_an_outage_do_not_make_a_channel_sparse(samples):
    row = pl.int_range(pl.len())
    log = samples.head(1500).with_columns(
        pl.when((row < 300) | row.is_in([700, 1100])).then(VERTICAL)
    )
    assert faults(log)["head_vertical"] == "missing"


def test_a_speed_stuck_at_zero_loses_only_the_first_steps(samples, changed):
    sound = judged(samples)[1].step
    stuck = judged(changed(samples, 10, 15, pl.col("advance_speed") * 0))[1].step
    assert (stuck & ~sound).sum() < 10
    assert (sound & ~stuck).sum() < 20


def test_the_last_sound_reading_has_its_age_in_time_and_metres(samples, changed):
    log = changed(samples, 18, 20, VERTICAL * None)
    belief = judged(log)[0].present["head_vertical"]
    last = log.drop_nulls("head_vertical").row(-1, named=True)
    assert belief.value == last["head_vertical"]
    assert belief.seconds == (log["time"][-1] - last["time"]).total_seconds()
    assert belief.metres == pytest.approx(log["chainage"][-1] - last["chainage"], abs=0.01)
    assert not belief.known


def test_a_gauge_read_now_and_then_is_missing_only_when_overdue(samples):
    row = pl.int_range(pl.len())
    log = samples.head(1000).with_columns(pl.when(row % 4 == 0).then("tail_gap_1"))
    assert faults(log) == {}
    assert faults(log.with_columns(pl.when(row < 980).then("tail_gap_1"))) == {
        "tail_gap_1": "missing"
    }


@given(
    mishap=st.sampled_from([name for name in MISHAPS if "100 on" not in name]),
    cuts=st.lists(st.integers(1, 899), max_size=6),
    singly=st.integers(500, 800),
    step_seconds=st.sampled_from([None, 120]),
)
def test_verdicts_do_not_depend_on_how_rows_are_batched(
    samples, mishap, cuts, singly, step_seconds
):
    log = samples[2800:3700]
    log = pl.concat([spoiled(log.head(700), mishap, 600), log.slice(700)])
    whole, expected = judged(log, step_seconds)
    judge = Judge(whole.layout, Installation())
    batches = np.split(whole.layout.matrix(log), sorted({*cuts, *range(singly, singly + 30)}))
    parts = [judge.push(batch) for batch in batches]
    for name in ("fault", "step", "rows"):
        assert_array_equal(
            np.concatenate([getattr(each, name) for each in parts]), getattr(expected, name)
        )
    for name, belief in judge.present.channels.items():
        assert to_json(belief) == pytest.approx(to_json(whole.present[name]))


def test_a_condensed_log_is_judged_as_the_whole_is(samples):
    log = samples.head(900).with_columns(pl.col("head_vertical") + 300 * (pl.int_range(900) == 500))
    fast = log.upsample("time", every="4s").fill_null(strategy="forward")
    every = judged(fast, 60)[1]
    minute = fast["time"].dt.truncate("1m")
    kept = (
        minute.is_first_distinct().to_numpy()
        | every.step
        | (fast["advance_speed"] >= 1).rle_id().is_first_distinct().to_numpy()
    )
    assert_equal(judged(fast.filter(kept), 60)[1].steps.fault, every.steps.fault)
    assert (every.fault == Fault.SPIKE).sum() == 12
