"""Frames as researchers really give them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression

import shieldcast
from shieldcast import InputError


@pytest.fixture
def log(ring_log):
    return ring_log.head(45).to_pandas()


def test_pandas_dummies_are_covariates(log):
    dummies = pd.get_dummies(log.assign(soil=["clay", "sand", "sand"] * 15), columns=["soil"])
    drive = shieldcast.from_frames(dummies, covariates=["soil_clay"])
    assert shieldcast.export(drive)["covariate_soil_clay"].to_list() == [1, 0, 0] * 15


@pytest.mark.parametrize("values", ["clay", np.nan])
def test_a_covariate_with_no_number_is_refused(log, values):
    with pytest.raises(InputError, match='"soil" holds no number'):
        shieldcast.from_frames(log.assign(soil=values), covariates=["soil"])


def test_a_channel_is_not_lost_by_naming_it_a_covariate(log):
    with pytest.raises(InputError, match="is a channel"):
        shieldcast.from_frames(log, covariates=["head_vertical"])


def test_a_misspelt_channel_is_pointed_out(log):
    with pytest.warns(UserWarning, match="Did you mean tail_vertical"):
        shieldcast.from_frames(log.rename(columns={"tail_vertical": "tail_verticle"}))


def test_headers_may_be_numbers_and_settings_numpy_values():
    frame = pd.DataFrame(np.column_stack([np.arange(1, 4), [5, 6, 7], [1, 0, 1]]))
    drive = shieldcast.from_frames(
        frame,
        columns=pd.Series({0: "ring", 1: "head_vertical"}),
        covariates=[2],
        settings={"machine": {"face_to_tail": np.int64(14), "jack_clock": np.array([12, 4, 8])}},
    )
    assert shieldcast.export(drive).row(0) == (1, 5, 1)
    assert drive.settings.machine.jack_clock == (12, 4, 8)


@pytest.mark.parametrize("kind", [pl.DataFrame, pd.DataFrame])
def test_a_plan_s_columns_go_by_their_names(log, kind):
    pressures = [60.0, 80.0, 140.0, 160.0, 120.0, 70.0]
    backwards = kind({f"jack_pressure_{n}": [pressures[n - 1]] for n in range(6, 0, -1)})
    by_name, in_order = (
        shieldcast.forecast_attitude(log, plan=plan).frame() for plan in (backwards, [pressures])
    )
    assert by_name.equals(in_order)


def test_a_tracker_takes_pandas_rows(log):
    tracker = shieldcast.track_attitude(log.head(43))
    for row in (log.iloc[43], next(log.tail(1).itertuples(index=False))):
        assert tracker.update(row)["head_vertical"].level == row.head_vertical


def test_a_model_that_was_fitted_before_starts_afresh(log):
    def forecast(model):
        return shieldcast.forecast_attitude(log[["ring", "head_vertical"]], model=model, horizon=1)

    used, fresh = (RandomForestRegressor(2, warm_start=True, random_state=0) for _ in range(2))
    assert forecast(used.fit([[0], [1]], [0, 9])).frame().equals(forecast(fresh).frame())


def test_a_model_s_own_error_is_said_to_be_its_own(log):
    with pytest.raises(InputError, match="LogisticRegression could not be fitted"):
        shieldcast.backtest_attitude(log, model=LogisticRegression())


def test_two_tunnels_are_never_mixed(ring_log, tmp_path):
    other = ring_log.reverse().with_columns(
        pl.exclude("ring") * 0.7 + 25, ring=ring_log["ring"], uplift=30.0
    )
    with pytest.raises(InputError, match="Give one tunnel's"):
        shieldcast.backtest_uplift([ring_log, other])
    shieldcast.import_files(tmp_path, ring_log, other)
    with pytest.raises(shieldcast.NotEnoughDataError, match="no uplift readings"):
        shieldcast.backtest_uplift(tmp_path)
    shieldcast.accept(tmp_path, shieldcast.doubts(tmp_path).doubts[0].id)
    assert shieldcast.export(tmp_path, "survey").height == ring_log.height
