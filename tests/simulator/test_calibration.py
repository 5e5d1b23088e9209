"""A full drive matches the figures published for the Fangbai Intercity Railway drive."""

import numpy as np
import polars as pl
import pytest

from shieldcast.simulator import simulate

POSITION = "^(head|articulation|tail)_(horizontal|vertical)$"


@pytest.fixture(scope="module", params=[0, 21, 22])
def rows(request) -> pl.DataFrame:
    """The advancing rows of a full drive, with dropouts and spikes blanked."""
    drive = simulate(seed=request.param)
    unmeasured = drive.truth["fault"].is_in(["dropout", "spike"]).fill_null(False)
    blanked = drive.log.with_columns(pl.when(~unmeasured).then(pl.col(POSITION)))
    return blanked.filter(pl.col("advance_speed") >= 1)


def persistence_errors(rows: pl.DataFrame, channels: str) -> np.ndarray:
    """Return (steps, rows, channels) absolute errors, NaN where either reading is missing."""
    return np.abs([rows.select(pl.col(channels).diff(step)).to_numpy() for step in range(1, 6)])


def test_size(rows):
    assert rows.height == pytest.approx(173_228, rel=0.005)


def test_position_errors(rows):
    errors = persistence_errors(rows, POSITION)
    by_step = np.nanmean(errors, axis=(1, 2))
    np.testing.assert_allclose(by_step, [0.181, 0.324, 0.440, 0.545, 0.628], rtol=0.15)
    assert by_step[4] / by_step[0] == pytest.approx(3.46, rel=0.1)
    assert 1.0 < np.sqrt(np.nanmean(errors**2)) < 2.0


def test_azimuth_errors(rows):
    errors = persistence_errors(rows, "^.*_azimuth$")
    by_step = np.nanmean(np.minimum(errors, 360 - errors), axis=(1, 2))
    np.testing.assert_allclose(by_step, [0.007, 0.012, 0.017, 0.021, 0.025], rtol=0.15)


def test_roll_and_pitch_errors(rows):
    errors = persistence_errors(rows, "^.*_(roll|pitch)$")
    assert np.nanmean(errors) == pytest.approx(0.00146, rel=0.15)


def test_spread_of_the_deviations(rows):
    spread = np.nanstd(rows.select(POSITION).to_numpy(), axis=0)
    assert spread.min() > 13
    assert spread.max() < 20
