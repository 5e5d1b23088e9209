import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mishaps import DEVIATIONS, MISHAPS, PRESSURES, VERTICAL, Scene
from numpy.testing import assert_array_equal, assert_equal

from shieldcast.plain import plain
from shieldcast.sensing.faults import Fault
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


def test_a_speed_stuck_at_zero_loses_only_the_first_steps(samples, changed):
    sound = judged(samples)[1].step
    stuck = judged(changed(samples, 10, 15, pl.col("advance_speed") * 0))[1].step
    assert not (stuck & ~sound).any() or (stuck & ~sound).sum() < 10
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
        assert plain(belief) == pytest.approx(plain(whole.present[name]))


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
