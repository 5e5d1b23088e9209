"""The attitude's functions on data frames and NumPy's numbers, with no drive on disk."""

import subprocess
import sys

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import shieldcast

IMPORTS = """
import importlib, pkgutil, sys
for package in ("attitude", "scoring"):
    found = importlib.import_module(f"shieldcast.{package}")
    for module in pkgutil.walk_packages(found.__path__, f"{found.__name__}."):
        if not module.name.endswith(("architectures", "training")):
            importlib.import_module(module.name)
import shieldcast.research.attitude_scores, shieldcast.research.tuning
print(*{"shieldcast.drive", "torch", "onnxruntime", "optuna"} & sys.modules.keys())
"""


def test_the_models_import_no_storage_and_no_heavy_library_until_it_is_used():
    done = subprocess.run([sys.executable, "-c", IMPORTS], capture_output=True, check=True)
    assert done.stdout.split() == []


@pytest.mark.usefixtures("few_forecasts")
def test_frames_neither_read_nor_write_the_working_directory(
    tmp_path, monkeypatch, by_ring, wandering
):
    damaged = [
        tmp_path / folder / name
        for folder in ("", "models", "the data frame/models")
        for name in ("attitude-online.safetensors", "cnn-patchtst.onnx", "direct.onnx")
    ]
    for file in damaged:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"damaged")
    monkeypatch.chdir(tmp_path)
    settings = {"networks": {"direct": {"epochs": 1}}}
    drive = shieldcast.from_frames(by_ring(wandering(300)), settings=settings)

    for model in ("online", "direct"):
        assert shieldcast.fit_attitude(drive, model=model).file is None
        assert shieldcast.forecast_attitude(drive, model=model).ring == 300
    assert shieldcast.backtest_attitude(drive).origins == 46
    assert shieldcast.explain_attitude(drive, model="direct").report is None
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert files == dict.fromkeys(damaged, b"damaged")


def test_pandas_and_numpy_give_what_polars_and_lists_do(ring_log):
    log, plan = ring_log.head(60), [[80, 90, 120, 160, 120, 90]] * 2
    assert_frame_equal(
        shieldcast.forecast_attitude(
            log.to_pandas(), horizon=np.int64(3), interval=np.float64(0.8), plan=np.array(plan)
        ).frame(),
        shieldcast.forecast_attitude(log, horizon=3, interval=0.8, plan=plan).frame(),
    )
    first, last = np.array([40, 50])
    assert shieldcast.backtest_attitude(log, from_ring=first, to_ring=last).rings == (40, 50)
    assert shieldcast.explain_attitude(log, ring=last).forecasts == 9
    row = {"ring": np.int64(61), "head_vertical": np.float32(2)}
    assert shieldcast.track_attitude(log).update(row).ring == 61


def test_a_search_of_frames_has_nowhere_to_be_applied(ring_log):
    with pytest.raises(shieldcast.InputError, match=r"Frames have no drive\.toml"):
        shieldcast.tune_attitude(ring_log, apply=True)
