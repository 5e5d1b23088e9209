"""Each fault looks as it does on site, and is flagged exactly where it is."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

DEVIATIONS = "^(head|articulation|tail)_(horizontal|vertical)$"
GUIDANCE = "^.*_(horizontal|vertical|roll|pitch|azimuth)$"


def flagged(drive, fault: str) -> np.ndarray:
    rows = drive.truth["fault"].eq_missing(fault).to_numpy()
    assert rows.any()
    return rows


def added(faulty, sound) -> np.ndarray:
    return (faulty.log.select(DEVIATIONS) - sound.log.select(DEVIATIONS)).to_numpy()


def test_faults_touch_only_the_guidance_readings(faulty, sound):
    assert_frame_equal(faulty.truth.drop("fault"), sound.truth.drop("fault"))
    assert_frame_equal(faulty.log.drop(GUIDANCE), sound.log.drop(GUIDANCE))


def test_without_faults_the_deviations_are_true_to_a_fraction_of_a_millimetre(sound):
    assert sound.truth["fault"].is_null().all()
    error = (sound.log.select(DEVIATIONS) - sound.truth.select(DEVIATIONS)).to_numpy()
    assert 0 < np.abs(error).max() < 0.3


def test_faults_are_rare(faulty):
    assert faulty.truth["fault"].is_not_null().mean() < 0.01


def test_every_deviation_is_zero_in_a_dropout_and_nowhere_else(faulty):
    zeros = (faulty.log.select(DEVIATIONS).to_numpy() == 0).all(axis=1)
    moved = faulty.log["chainage"].to_numpy() > 0.5  # the drive starts on the axis
    np.testing.assert_array_equal(zeros[moved], flagged(faulty, "dropout")[moved])


def test_frozen_rows_repeat_the_last_reading(faulty):
    rows = np.flatnonzero(flagged(faulty, "frozen"))
    values = faulty.log.select(GUIDANCE).to_numpy()
    np.testing.assert_array_equal(values[rows], values[rows - 1])


def test_a_spike_is_one_row_off_by_hundreds_of_millimetres(faulty, sound):
    spikes = flagged(faulty, "spike")
    np.testing.assert_array_equal(np.abs(added(faulty, sound)).max(axis=1) > 130, spikes)
    assert not (spikes[1:] & spikes[:-1]).any()


def test_a_station_move_steps_every_deviation_until_the_next_move(faulty, sound):
    moves = flagged(faulty, "station_step")
    measured = moves | faulty.truth["fault"].is_null().to_numpy()
    change = np.abs(np.diff(added(faulty, sound)[measured], axis=0))
    at_move = moves[measured][1:]
    assert change[at_move].min() > 1.9
    assert change[at_move].max() < 7.1
    assert change[~at_move].max() < 1e-6
    assert faulty.log.filter(pl.Series(moves))["advance_speed"].min() >= 1
