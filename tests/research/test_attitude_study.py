import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast.research.attitude_scores import AS_PUBLISHED, CAUSAL, sections
from shieldcast.simulator import simulate
from shieldcast.tasks import Runner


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
    drive_of, sample_log, monkeypatch
):
    monkeypatch.delattr(Runner, "run")
    drive, told = drive_of(sample_log), []
    study = shieldcast.study_attitude(
        drive, full=True, proceed=lambda cost: bool(told.append(cost))
    )
    assert told == [study.cost]
    assert study.cost.trainings == 37
    assert study.cost.minutes > 0
    assert not study.folder.exists()


def test_a_study_that_is_run_again_trains_nothing(study, monkeypatch):
    monkeypatch.delattr(Runner, "run")
    again = shieldcast.study_attitude(study.folder.parent, seeds=2, epochs=1, windows=150)
    assert again.tables["scores"].equals(study.tables["scores"])


def test_a_log_by_ring_with_gaps_and_no_azimuth_can_be_studied(drive_of, by_ring, wandering):
    log = by_ring(wandering(330)).filter(~pl.col("ring").is_in([100, 101, 300]))
    study = shieldcast.study_attitude(drive_of(log), seeds=1, epochs=1, windows=40)
    assert "weight_search" not in study.tables
    assert study.tables["table5_models"]["mae"].is_finite().all(ignore_nulls=False)


def test_sections_follow_the_simulator_s_route(problem_of):
    drive = simulate(rings=200, seed=6)
    true = drive.truth.filter(drive.log["advance_speed"] >= 1)["section"].to_numpy()
    assert np.mean(sections(problem_of(drive.log)) == true) > 0.85
