"""A user's own inputs may be in any unit, so only a logger's code is a fault in them."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import shieldcast
from shieldcast.drive.store import Drive
from shieldcast.sensing.drives import judged

row = pl.int_range(pl.len())
OWN = {
    "covariate_constant": pl.lit(7.0),
    "covariate_large": 2.5e11 + row,
    "covariate_leaping": pl.when(row % 97 == 50).then(65_535.0).otherwise(row % 3),
    "covariate_negative": -20_000.0 - row,
    "covariate_tiny": 1e-9 * (1 + row % 5),
}


@pytest.fixture(params=["samples", "ring_log"])
def log(request):
    return request.getfixturevalue(request.param).head(600).with_columns(**OWN)


def test_covariates_of_any_size_are_stored_believed_and_exported_as_they_are(tmp_path, log):
    log.write_csv(file := tmp_path / "log.csv")
    imported = shieldcast.import_files(folder := tmp_path / "drive", file)
    assert "covariate" not in " ".join(imported.notes + imported.left_out)
    assert_frame_equal(shieldcast.export(folder)[list(OWN)], log[list(OWN)], check_exact=True)
    believed = judged(Drive.open(folder)).judged.believed
    assert_frame_equal(believed[list(OWN)], log[list(OWN)], check_exact=True)


def test_a_logger_s_code_in_a_covariate_is_kept_but_not_believed(tmp_path, log):
    name = "covariate_large"
    shieldcast.import_files(tmp_path, log.with_columns(log[name].clone().scatter(40, -9999)))
    (doubt,) = (each for each in shieldcast.doubts(tmp_path).doubts if name in each.channels)
    assert (doubt.fault, doubt.channels, doubt.rows) == ("dropout", [name], 1)
    assert shieldcast.export(tmp_path)[name][40] == -9999
    assert judged(Drive.open(tmp_path)).judged.believed[name].is_null().arg_true().to_list() == [40]
