"""The public functions, given data frames and NumPy's types in place of folders and lists."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from drives import GROUTING, path
from polars.testing import assert_frame_equal

import shieldcast
from shieldcast.errors import InputError, NotEnoughDataError


def test_frames_give_what_a_folder_does(site, tmp_path):
    frames = site(40, ages=(9, 25))
    shieldcast.import_files(tmp_path, *frames)
    expected = shieldcast.predict_uplift(tmp_path)
    assert shieldcast.predict_uplift(list(frames)) == expected
    by_pandas = [pd.DataFrame(frame.to_dict(as_series=False)) for frame in frames]
    assert_frame_equal(shieldcast.predict_uplift(by_pandas).frame(), expected.frame())


def test_one_table_by_ring_is_both_log_and_survey(site):
    log, survey = (frame.drop("time") for frame in site(50))
    whole = log.join(survey, on="ring", how="left")
    assert shieldcast.predict_uplift(whole) == shieldcast.predict_uplift([log, survey])


@pytest.mark.usefixtures("real_drives")
def test_so_is_the_public_table():
    table = pl.read_csv(path("tsjy_uplift_rings.csv"), infer_schema_length=None, n_rows=60)
    whole = table.select("ring", *GROUTING, uplift="label").rename(GROUTING)
    outlook = shieldcast.predict_uplift(whole)
    assert outlook.rings[0].ring == whole["ring"].max()
    assert outlook.naive == pytest.approx(whole["uplift"].drop_nulls().tail(5).mean())


def test_the_working_folder_is_neither_read_nor_written(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (tmp_path, tmp_path / "models", tmp_path / "the data frame" / "models"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "uplift-local.safetensors").write_text("Reading this would be an error.")
    before = {each: each.stat().st_mtime_ns for each in tmp_path.rglob("*")}
    drive = shieldcast.from_frames(*site(30), settings={"uplift": {"confirmed": True}})
    assert shieldcast.fit_uplift(drive).file is None
    assert shieldcast.explain_uplift(drive).report is None
    assert shieldcast.backtest_uplift(drive).overall.count
    assert shieldcast.advise_uplift(drive).rings
    assert shieldcast.what_if_uplift(drive, {"grout_density": 1.8}).settings
    assert {each: each.stat().st_mtime_ns for each in tmp_path.rglob("*")} == before


def test_numpy_numbers_and_arrays_do_as_well_as_plain_ones(site):
    drive = shieldcast.from_frames(*site(30))
    typed = shieldcast.predict_uplift(
        drive, ring=np.int64(25), horizon=np.int32(2), interval=np.float32(0.75)
    )
    assert typed == shieldcast.predict_uplift(drive, ring=25, horizon=2, interval=0.75)
    first, last = span = np.array([15, 20])
    assert shieldcast.backtest_uplift(drive, from_ring=first, to_ring=last).rings == (15, 20)
    found = shieldcast.explain_uplift(drive, rings=span, ring=first)
    assert (found.rings, found.ring.ring) == ((15, 20), 15)
    tried = shieldcast.what_if_uplift(drive, {"grout_volume": np.int64(12)})
    assert tried == shieldcast.what_if_uplift(drive, {"grout_volume": 12.0})


def test_what_is_wrong_with_frames_or_numbers_is_said(site):
    log, survey = site(30)
    with pytest.raises(NotEnoughDataError, match="no uplift readings"):
        shieldcast.predict_uplift(log)
    with pytest.raises(InputError, match="Rings are whole numbers"):
        shieldcast.predict_uplift([log, survey], ring=2.5)
    with pytest.raises(InputError, match="Ring 99 is not in the log"):
        shieldcast.advise_uplift([log, survey], ring=np.int64(99))
