import numpy as np
import polars as pl
from numpy.testing import assert_allclose, assert_array_equal

from shieldcast.channels import Fault
from shieldcast.sensing.judge import Judge
from shieldcast.sensing.layout import Installation, LogLayout, StepLayout
from shieldcast.sensing.steps import Preparation
from shieldcast.settings.schema import DriveSettings
from shieldcast.simulator import simulate


def prepared(log, **log_settings):
    shape = LogLayout.of_log(log, **log_settings)
    judged = Judge(shape, Installation()).push(shape.matrix(log))
    return Preparation(StepLayout.of(shape, DriveSettings())).push(judged)


def flagged(steps, fault):
    return np.flatnonzero((steps.fault == fault).any(axis=1)).tolist()


def rows_kept(log, **log_settings):
    numbered = log.with_columns(head_vertical=pl.int_range(pl.len()).cast(float))
    return prepared(numbered, **log_settings).measured[:, 0].tolist()


def test_a_step_is_a_row_at_one_millimetre_a_minute_or_more(by_sample):
    assert rows_kept(by_sample({"advance_speed": [20.0, 0, 0.9, 1, 30, 0.0]})) == [0, 3, 4]


def test_sparse_readings_advance_when_the_machine_has_moved_on(by_sample):
    columns = {"advance_speed": [9.0, 0, 0, 0, 5], "chainage": [1.0, 2, 2, 3, 3]}
    assert rows_kept(by_sample(columns, seconds=1800)) == [0, 1, 3, 4]


def test_without_speed_chainage_may_fall_but_its_jitter_is_not_advance(by_sample):
    chainage = [9.0, 8.98, 8.96, 8.962, 8.96, 8.961, 8.94]
    assert rows_kept(by_sample({"chainage": chainage})) == [1, 2, 6]


def test_jacks_that_move_while_a_ring_is_built_are_not_advance(by_sample):
    strokes = {
        "jack_stroke_1": [1700.0, 1720, 1740, 100, 300, 300, 300, 320],
        "jack_stroke_2": [1700.0, 1720, 1740, 1740, 1740, 100, 300, 320],
    }
    assert rows_kept(by_sample(strokes)) == [1, 2, 7]


def test_resampling_takes_the_first_advancing_row_of_each_stretch(by_sample):
    speed = np.r_[np.full(60, 20.0), np.zeros(70), np.full(70, 20.0)]
    assert rows_kept(by_sample({"advance_speed": speed}, seconds=1), step_seconds=60) == [
        0,
        130,
        180,
    ]


def test_a_missing_ring_stays_a_gap(by_ring, wandering):
    steps = prepared(by_ring(wandering(40)).filter(~pl.col("ring").is_in([21, 22])))
    assert np.flatnonzero(~steps.logged).tolist() == [20, 21]
    assert np.isnan(steps.motion[20:23]).all()


def test_zeros_in_every_deviation_are_a_dropout_but_one_zero_is_a_reading(by_ring, wandering):
    columns = wandering(60)
    for values in columns.values():
        values[30:33] = 0
    columns["head_vertical"][[40, 50]] = 0, -9999
    steps = prepared(by_ring(columns))
    assert flagged(steps, Fault.DROPOUT) == [30, 31, 32, 50]
    assert np.isnan(steps.measured[30:33]).all()
    assert_array_equal(steps.level[32], steps.level[29])
    assert_array_equal(steps.age[32], 3)


def test_a_shield_that_steers_onto_the_axis_has_not_dropped_out(by_sample):
    closing = [4.0, 3, 2, 1, 0, 0, 1]
    assert not prepared(
        by_sample({"head_vertical": closing, "head_horizontal": closing})
    ).fault.any()


def test_a_spike_is_kept_as_measured_but_not_believed(by_ring, wandering):
    columns = wandering(60)
    columns["head_horizontal"][30] += 400
    steps = prepared(by_ring(columns))
    assert np.argwhere(steps.fault).tolist() == [[30, 0]]
    assert steps.measured[30, 0] > 350
    assert steps.level[30, 0] == steps.level[29, 0]


def test_a_real_excursion_is_believed_from_its_third_ring(by_ring, wandering):
    columns = wandering(60)
    columns["head_horizontal"][30:] += 150
    steps = prepared(by_ring(columns))
    assert flagged(steps, Fault.SPIKE) == [30, 31]
    assert_array_equal(steps.level[32:, 0], columns["head_horizontal"][32:])


def test_moving_the_total_station_changes_the_level_but_is_not_motion(by_sample, wandering):
    columns = {
        name: values + 6 * (np.arange(200) >= 100)
        for name, values in wandering(200, step=0.1).items()
    }
    steps = prepared(by_sample(columns))
    assert flagged(steps, Fault.JUMP) == [100]
    assert steps.level[100, 0] == columns["head_horizontal"][100]
    assert np.isnan(steps.motion[100]).all()


def test_a_freeze_is_flagged_but_a_coarse_display_is_not(by_sample, wandering):
    columns = wandering(400, step=0.1)
    coarse = {name: values.round() for name, values in columns.items()}
    for values in columns.values():
        values[300:320] = values[299]
    assert (
        set(range(305, 320))
        <= set(flagged(prepared(by_sample(columns)), Fault.FROZEN))
        <= set(range(300, 320))
    )
    assert not flagged(prepared(by_sample(coarse)), Fault.FROZEN)


def test_azimuth_runs_on_past_north_across_a_gap(by_sample):
    true = np.linspace(359.5, 360.5, 101)
    true[48:53] = np.nan
    steps = prepared(by_sample({"front_azimuth": true % 360}))
    assert_allclose(steps.measured[:, 0], true)
    assert not flagged(steps, Fault.SPIKE)


def test_the_simulator_s_planted_faults_are_found():
    drive = simulate(rings=200, seed=3)
    planted = drive.truth.filter(drive.log["advance_speed"] >= 1)["fault"]
    steps = prepared(drive.log)
    assert flagged(steps, Fault.DROPOUT) == (planted == "dropout").arg_true().to_list() != []
    assert flagged(steps, Fault.SPIKE) == (planted == "spike").arg_true().to_list() != []
    frozen = planted.gather(flagged(steps, Fault.FROZEN))
    assert (frozen == "frozen").sum() == len(frozen) > 0.4 * (planted == "frozen").sum()
