import shutil

import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast.api.arguments import analyse
from shieldcast.attitude import explanation
from shieldcast.research.attitude_scores import AS_PUBLISHED, CAUSAL, sections
from shieldcast.simulator import simulate
from shieldcast.tasks import Runner


@pytest.fixture(autouse=True)
def _least_work(monkeypatch):
    """Explain as few forecasts, and time as few batches, as the shared study does."""
    monkeypatch.setattr(explanation, "FORECASTS", 2)
    monkeypatch.setattr("shieldcast.research.attitude_study.TIMED_BATCHES", 1)


def test_persistence_stands_in_every_table_and_each_is_written_beside_the_report(study):
    tables = [name for name in study.tables if name.startswith("table")]
    assert [name[5] for name in tables] == list("34567")
    for name in [*tables, "sections"]:
        written = pl.read_csv(study.folder / f"{name}.csv")
        assert set(written.filter(model="persistence")["scoring"]) == {CAUSAL, AS_PUBLISHED}
        assert written["simulated"].all()
    assert study.tables["weight_search"]["weight"].to_list() == [1, 2, 3, 5, 8]
    assert study.tables["trainings"].height == 11 * 2


def test_causal_scores_are_the_backtest_s(study):
    scores = study.tables["scores"].filter(scoring=CAUSAL, target="position", step=0, section="all")
    mae = dict(scores.select("model", "mae").rows())
    backtest = shieldcast.backtest_attitude(study.folder.parent).groups["position"].overall
    assert (mae["online"], mae["persistence"]) == pytest.approx((backtest.mae, backtest.naive.mae))
    assert scores.filter(model="gru")["mae_sd"].item() > 0
    assert scores.filter(model="gru")["p_value"].item() > 0.5


def test_a_model_that_saw_the_future_is_never_scored_as_a_product_s(study):
    seen = set(study.tables["scores"].filter(scoring=AS_PUBLISHED)["model"])
    assert "cnn-patchtst-published" in seen
    assert not seen & {"online", "cnn-patchtst"}
    assert set(study.tables["shap"]["explained"]) == {
        "cnn-patchtst-published, level",
        "cnn-patchtst-published, change",
        "cnn-patchtst, change",
    }


def test_the_cost_is_stated_before_any_training_and_may_be_declined(
    tmp_path, sample_log, monkeypatch
):
    monkeypatch.delattr(Runner, "run")
    shieldcast.import_files(tmp_path, sample_log)
    stated = []
    study = shieldcast.study_attitude(
        tmp_path, full=True, proceed=lambda cost: bool(stated.append(cost))
    )
    assert stated == [study.cost]
    assert study.cost.trainings == 37
    assert study.cost.minutes > 0
    assert not study.folder.exists()


def test_a_study_that_is_run_again_trains_nothing_and_writes_where_it_is_asked_to(
    study, tmp_path, monkeypatch
):
    monkeypatch.delattr(Runner, "run")
    shutil.copytree(study.folder / "checkpoints", tmp_path / "checkpoints")
    again = shieldcast.study_attitude(
        study.folder.parent, seeds=2, epochs=1, windows=150, out=tmp_path
    )
    assert again.tables["scores"].equals(study.tables["scores"])
    assert again.folder == tmp_path
    assert {path.name for path in tmp_path.iterdir()} == {
        path.name for path in study.folder.iterdir()
    }


@pytest.mark.usefixtures("one_worker_is_a_thread")
def test_frames_by_ring_with_gaps_a_covariate_and_no_azimuth_are_studied_in_memory(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    walks = np.random.default_rng(0).normal(size=(330, 3)).cumsum(axis=0)
    log = pl.DataFrame(walks, ["head_horizontal", "head_vertical", "water"]).with_row_index(
        "ring", 1
    )
    drive = shieldcast.from_frames(
        log.filter(~pl.col("ring").is_in([100, 101, 300])), covariates=["water"]
    )
    seeds, epochs, windows, workers = np.array([1, 1, 40, 1])
    study = shieldcast.study_attitude(
        drive, seeds=seeds, epochs=epochs, windows=windows, workers=workers
    )
    assert "weight_search" not in study.tables
    assert study.tables["table5_models"]["mae"].is_finite().all(ignore_nulls=False)
    shares = study.tables["shap"].filter(by="feature", name="covariate_water")["share"]
    assert (shares > 0).sum() == 3
    assert study.folder is None
    assert not any(tmp_path.iterdir())


def test_sections_follow_the_simulator_s_route():
    drive = simulate(rings=200, seed=6)
    true = drive.truth.filter(drive.log["advance_speed"] >= 1)["section"].to_numpy()
    assert np.mean(sections(analyse(drive.log).problem) == true) > 0.85
