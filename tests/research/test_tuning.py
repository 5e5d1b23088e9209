import tomllib

import numpy as np
import optuna
import polars as pl
import pytest
import tomlkit
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from scipy.signal import lfilter

import shieldcast
from shieldcast.attitude.networks import training
from shieldcast.research.tuning import CHOICES, RANGES
from shieldcast.tasks import Runner

pytestmark = pytest.mark.usefixtures("one_worker", "one_worker_is_a_thread")


@pytest.fixture
def drive_of(tmp_path_factory):
    """Return a maker of drives, in which a network may be given these settings."""

    def drive(log, network=None, **settings):
        folder = tmp_path_factory.mktemp("drive")
        shieldcast.import_files(folder, log)
        if network:
            with (folder / "drive.toml").open("a", encoding="utf-8") as toml:
                print(f"\n[networks.{network}]", tomlkit.dumps(settings), sep="\n", file=toml)
        return folder

    return drive


@pytest.fixture
def log():
    """Four hundred rings, in which the head wanders smoothly and the tail follows it."""
    rng, columns = np.random.default_rng(0), {"ring": np.arange(1, 401)}
    for plane in ("horizontal", "vertical"):
        head = lfilter([1], [1, -1.6, 0.66], np.r_[0, 0, rng.normal(size=398)])
        columns[f"head_{plane}"] = head + 5
        columns[f"tail_{plane}"] = np.r_[0, 0, head[:-2]] + 0.1 * rng.normal(size=400) - 5
    return pl.DataFrame(columns)


def test_an_interrupted_search_ends_as_an_unbroken_one_and_never_reads_the_test_part(
    drive_of, log, monkeypatch
):
    options = {"model": "cnn-patchtst-published", "trials": 12, "epochs": 3, "windows": 40}
    unbroken = shieldcast.tune_attitude(log, workers=np.int64(1), **options)
    assert 0 < sum(trial.pruned for trial in unbroken.trials) < 12
    assert all(trial.settings.keys() == CHOICES.keys() | RANGES.keys() for trial in unbroken.trials)

    changed = log.with_columns(pl.col("head_vertical") + 25 * (pl.col("ring") > 340))
    drive, run, finished = drive_of(changed), Runner.run, []

    def interrupted(runner, tasks, kept):
        for result, task in zip(run(runner, tasks, kept), tasks, strict=True):
            finished.append(task.key)
            yield result
            if len(finished) == 13:
                raise KeyboardInterrupt

    monkeypatch.setattr(training, "SLICE_SECONDS", 0)
    monkeypatch.setattr(Runner, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        shieldcast.tune_attitude(drive, workers=2, **options)
    assert shieldcast.tune_attitude(drive, workers=1, **options) == unbroken
    epochs = 3 + sum(len(trial.losses) for trial in unbroken.trials)
    assert len(set(finished)) == epochs >= len(finished) - 1

    (journal,) = drive.glob("models/tuning/*/trials.log")
    stored = optuna.load_study(
        study_name=None, storage=JournalStorage(JournalFileBackend(str(journal)))
    )
    assert stored.best_value == min(trial.loss for trial in unbroken.trials if not trial.pruned)
    journal.write_text("{}\n", "utf-8")
    with pytest.raises(shieldcast.DriveError, match=r"trials\.log is damaged"):
        shieldcast.tune_attitude(drive, **options)


def test_the_best_settings_and_weight_reach_drive_toml_and_the_next_fit(drive_of, sample_log):
    drive = drive_of(sample_log, "direct", epochs=3, learning_rate=1e-6)
    found = shieldcast.tune_attitude(drive, model="direct", trials=3, apply=True, workers=1)
    assert [each.weight for each in found.weights] == [1, 2, 3, 5, 8]
    assert found.best_loss < found.present_loss
    written = tomllib.loads((drive / "drive.toml").read_text("utf-8"))["networks"]["direct"]
    assert "width" not in written
    assert written == {"epochs": 3} | found.best
    assert (
        shieldcast.track_attitude(drive, model="direct").predictor.model.card.network.batch
        == found.best["batch"]
    )


def test_only_a_network_can_be_tuned_or_set(drive_of, ring_log):
    with pytest.raises(shieldcast.InputError, match='"online" is not a network'):
        shieldcast.tune_attitude(drive_of(ring_log), model="online")
    with pytest.raises(shieldcast.DriveError, match=r"networks\.grue: no such network"):
        shieldcast.fit_attitude(drive_of(ring_log, "grue"), model="gru")
    with pytest.raises(shieldcast.DriveError, match="must be a multiple of heads"):
        shieldcast.fit_attitude(drive_of(ring_log, "gru", heads=5))
