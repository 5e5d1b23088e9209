"""Networks as forecasters: fitted, saved, served without PyTorch, and blind to the future."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import shieldcast
from shieldcast import DriveError
from shieldcast.attitude.networks import serving, training
from shieldcast.attitude.networks.serving import PRODUCT, PUBLISHED, RECIPES

WITHOUT_EXTRAS = """
import io, json, sys
from contextlib import redirect_stderr, redirect_stdout
from importlib.machinery import PathFinder
find, absent = PathFinder.find_spec, ("torch", "onnx", "optuna", "chronos")
PathFinder.find_spec = lambda name, *where: None if name in absent else find(name, *where)
from shieldcast.cli import main
for sys.argv[1:] in json.load(sys.stdin):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as err:
        try:
            main()
        except SystemExit as stopped:
            print(json.dumps([stopped.code, err.getvalue()]), file=sys.__stdout__)
"""


def without_extras(lines):
    """Run `attitude` commands in one process, and return each one's status and errors."""
    given = json.dumps([["attitude", *line] for line in lines], default=str)
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS], input=given, capture_output=True, text=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def rings(by_ring, wandering):
    return by_ring(wandering(320))


@pytest.mark.parametrize("name", RECIPES)
def test_every_network_is_served_as_pytorch_computes_it_at_any_batch_size(drive_of, rings, name):
    drive = drive_of(rings, name)
    served = serving.OnnxModel.load(shieldcast.fit_attitude(drive, model=name).file)
    tracker = shieldcast.track_attitude(drive, model=name)
    module = training.from_weights(
        serving.weights_path(drive / "models", name), served.card, tracker.layout
    )
    features = len(tracker.predictor.model.inputs.features)
    for batch in (1, 3, 70):
        windows = np.random.default_rng(batch).normal(size=(batch, 30, features)).astype(np.float32)
        assert_allclose(served(windows), module(torch.tensor(windows)).detach(), atol=1e-4)
    assert np.isfinite(tracker.outlook()["tail_vertical"].upper).all()


def test_the_product_s_network_beats_persistence_and_the_published_one(
    drive_of, by_ring, wandering
):
    drive = drive_of(by_ring(wandering(900)), PUBLISHED, epochs=30)
    own, published = (
        shieldcast.backtest_attitude(drive, model=name, from_ring=500).groups["position"]
        for name in (PRODUCT, PUBLISHED)
    )
    assert own.significance.significant
    assert own.overall.mae < 0.8 * published.overall.mae
    assert own.overall.coverage == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("name", [PRODUCT, PUBLISHED, "cnn-patchtst-residual"])
def test_rows_after_an_origin_change_nothing_though_a_saved_network_has_seen_them(
    drive_of, rings, small, name
):
    changed = rings.with_columns(pl.col("^.*_vertical$") + 30 * (pl.col("ring") > 300))
    made = []
    for log in (rings, changed):
        drive = drive_of(log, name, **small)
        shieldcast.fit_attitude(drive, model=name)
        backtest = shieldcast.backtest_attitude(drive, model=name, from_ring=280, to_ring=300)
        made.append(backtest.predictions.drop("actual"))
    assert made[0].height == 21 * 20
    assert_frame_equal(*made)


@pytest.mark.parametrize("name", [PRODUCT, PUBLISHED])
def test_live_rows_get_the_backtest_s_forecasts_across_north(drive_of, sample_log, small, name):
    log = sample_log.filter(pl.col("advance_speed") >= 1).head(500)
    log = log.with_columns((pl.col("^.*_azimuth$") - log["front_azimuth"][-15]) % 360)
    drive = drive_of(log.head(-30), name, **small)
    shieldcast.fit_attitude(drive, model=name)
    tracker = shieldcast.track_attitude(drive, model=name)
    live = pl.concat(tracker.update(row).frame() for row in log.tail(30).iter_rows(named=True))
    shieldcast.import_files(drive, log)
    made = shieldcast.backtest_attitude(drive, model=name).predictions.tail(live.height)
    figures = [
        each.sort("channel", "step", maintain_order=True).select("forecast", "upper")
        for each in (live, made)
    ]
    assert_allclose(*figures, atol=1e-3)
    assert made.filter(channel="front_azimuth")["persistence"].abs().max() > 359


def test_a_site_serves_it_without_pytorch_and_learns_how_to_get_that(drive_of, rings, small):
    drive = drive_of(rings, PRODUCT, **small)
    shieldcast.fit_attitude(drive, model=PRODUCT)
    served = [[command, drive, "--model", PRODUCT] for command in ("forecast", "backtest")]
    refused = [
        ("deep", ["fit", drive, "--model", "gru"]),
        ("deep", ["explain", drive, "--model", PRODUCT]),
        ("deep", ["tune", drive]),
        ("deep", ["study", drive]),
        ("chronos", ["forecast", drive, "--model", "chronos-2"]),
    ]
    outcomes = without_extras(served + [line for _, line in refused])
    assert [status for status, _ in outcomes] == [0, 0, 2, 2, 2, 2, 2]
    for (extra, _), (_, errors) in zip(refused, outcomes[2:], strict=True):
        assert errors.count("\n") == 1
        assert f'pip install ".[{extra}]"' in errors


def test_a_damaged_or_mismatched_file_is_refused_by_name(drive_of, rings):
    drive = drive_of(rings, "direct")
    file = shieldcast.fit_attitude(drive, model="direct").file
    whole = file.read_bytes()

    def refused(cause, drive=drive, model="direct", **options):
        with pytest.raises(DriveError, match=rf"{model}\.onnx .*{cause}.* --model {model}"):
            shieldcast.forecast_attitude(drive, model=model, **options)

    refused("a horizon of 5, and not 3", horizon=3)
    shutil.copy(file, file.with_name("gru.onnx"))
    refused("it holds direct", model="gru")
    for log, cause in (
        (rings.drop("tail_vertical"), "the channels"),
        (rings.tail(300), "other readings"),
        (rings.with_columns(-pl.col("head_vertical")), "other readings"),
    ):
        other = drive_of(log, "direct")
        shutil.copytree(file.parent, other / "models")
        refused(cause, other)
    toml = drive / "drive.toml"
    toml.write_text(toml.read_text("utf-8") + "seed = 1\n", "utf-8")
    refused("other settings")
    middle = len(whole) // 2
    for damaged in (
        b"",
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
    ):
        file.write_bytes(damaged)
        refused("is damaged")


def test_a_network_saved_by_release_0_2_0_gives_the_forecast_that_it_gave(drive_of, by_ring):
    drive = drive_of(by_ring({"head_vertical": np.sin(np.arange(300) / 5).round(3)}), "direct")
    (drive / "models").mkdir(exist_ok=True)
    saved = Path(__file__).with_name("direct-0.2.0.onnx")
    shutil.copy(saved, drive / "models" / "direct.onnx")
    tracker = shieldcast.track_attitude(drive, model="direct")
    assert tracker.predictor.model.identity == serving.digest(saved.read_bytes()[:-64])
    expected = [0.14711, 0.28329, 0.11172, -0.06851, 0.0426]
    assert_allclose(tracker.outlook()["head_vertical"].forecast, expected, atol=1e-4)


def test_it_joins_the_default_only_where_validation_shows_a_gain(
    drive_of, by_ring, wandering, small
):
    linear = drive_of(by_ring(wandering(400)), PRODUCT, **small)
    before = shieldcast.backtest_attitude(linear).predictions
    assert not shieldcast.fit_attitude(linear, model=PRODUCT).training.joins_default
    assert_frame_equal(shieldcast.backtest_attitude(linear).predictions, before)

    # Each movement depends on the one eight rings before, which only the network's window holds.
    moves = np.random.default_rng(0).normal(size=(800, 2))
    for at in range(8, len(moves)):
        moves[at] = 0.4 * moves[at] - 0.9 * moves[at - 8]
    level = moves.cumsum(axis=0)
    seasonal = drive_of(
        by_ring({"head_horizontal": level[:, 0], "head_vertical": level[:, 1]}),
        PRODUCT,
        epochs=6,
        **small,
    )

    def error(**rings):
        return shieldcast.backtest_attitude(seasonal, **rings).groups["position"].overall.mae

    alone, early_alone = error(), error(from_ring=620, to_ring=670)
    shieldcast.backtest_attitude(seasonal, model=PRODUCT)
    assert error() == alone
    assert shieldcast.fit_attitude(seasonal, model=PRODUCT).training.joins_default
    assert error() < 0.9 * alone
    assert error(from_ring=620, to_ring=670) == early_alone


def test_a_log_too_short_to_train_on_is_told_so(ring_log):
    with pytest.raises(shieldcast.NotEnoughDataError, match="too short to train a network"):
        shieldcast.backtest_attitude(ring_log, model=PRODUCT)
