from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression

import shieldcast
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.tasks import Runner

DRAWN = np.random.default_rng(3).permutation(72) < 18
QUICK = {"bp": {"epochs": 2}, "xgboost-published": {"trees": 5}}
COLUMNS = ["grout_density", "covariate_water_head"]


class OnTwoColumns:
    def fit(self, X, y):
        self.line = LinearRegression().fit(X[COLUMNS].to_numpy(), y)

    def predict(self, X):
        return self.line.predict(X[COLUMNS].to_numpy())


@pytest.fixture(scope="module", autouse=True)
def sent():
    """Runs the study's tasks in this process, and lists them."""
    calls = []

    @contextmanager
    def executor(_cluster, _workers):
        with ThreadPoolExecutor(1) as pool:
            yield Runner(lambda *call: calls.append(call) or pool.submit(*call), 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shieldcast.api.uplift.executor", executor)
        yield calls


@pytest.fixture(scope="module")
def rings():
    """One table by ring, whose uplift follows the grout's density and the water head."""
    rng = np.random.default_rng(0)
    density, head = rng.normal(1.8, 0.05, 72), rng.normal(12, 1.5, 72)
    uplift = 30 + 60 * (density - 1.8) + 4 * (head - 12) + rng.normal(0, 1, 72)
    return pl.DataFrame([range(1, 73), density, head, uplift], ["ring", *COLUMNS, "uplift"])


@pytest.fixture(scope="module")
def featureless(rings):
    """With no feature that varies, the paper's regressions have nothing slow to fit."""
    return shieldcast.from_frames(rings.select("ring", "uplift", grout_density=1.8))


@pytest.fixture(scope="module")
def chosen(rings, tmp_path_factory):
    return shieldcast.study_uplift(
        rings,
        models={"mine": OnTwoColumns()},
        test_share=np.float64(0.25),
        seed=np.int64(3),
        cases=np.array([[40, 50]]),
        settings=QUICK | {"grnn": {"sigma": 1e6}, "sma": {"readings": np.int64(2)}},
        out=tmp_path_factory.mktemp("study"),
    )


def forecasts(study, scoring, model, part="test"):
    return study.tables["predictions"].filter(scoring=scoring, model=model, part=part)


def test_the_tables_say_what_was_chosen(chosen):
    assert dict(pl.read_csv(chosen.folder / "design.csv")["choice", "value"].rows()) == {
        "test share, random split": "0.25",
        "test share, later rings": "0.25",
        "first of the later rings": "55",
        "seed": "3",
        "case 1": "40 to 50",
    }
    assert dict(chosen.tables["table2_settings"].rows()) == {
        "bp": "1 hidden layer of 8; learning rate 0.01; batch 2; 2 epochs",
        "xgboost-published": "max_depth 3; learning_rate 0.1; gamma 0.02; subsample 0.9; 5 trees",
        "grnn": "sigma 1000000.0",
        "sma": "2 readings",
        "mine": "OnTwoColumns",
    }
    assert chosen.tables["case1_shap"]["ring"].unique().sort().to_list() == [*range(40, 51)]
    assert "mine" in (chosen.folder / "report.html").read_text("utf-8")


def test_the_split_follows_the_share_and_the_seed(chosen, rings):
    # Ring 1 is drawn, but is not scored, since no moving average can forecast it.
    drawn = rings["ring"].filter(DRAWN)[1:]
    for model in ("local", "xgboost-published", "bp", "grnn", "mine"):
        assert forecasts(chosen, "random split", model)["ring"].to_list() == drawn.to_list()
        assert forecasts(chosen, "later rings", model)["ring"].to_list() == [*range(55, 73)]


def test_the_settings_reach_the_models(chosen, rings):
    # A kernel this wide weights every ring alike.
    trained = rings["uplift"].filter(~DRAWN).mean()
    assert forecasts(chosen, "random split", "grnn")["forecast"].to_numpy() == pytest.approx(
        trained
    )
    # Without times, a ring's reading is known ten rings on.
    average = rings["uplift"].rolling_mean(2).shift(10)[54:].to_list()
    assert forecasts(chosen, "walking forward", "sma")["forecast"].to_list() == pytest.approx(
        average
    )
    # Five trees at a rate of 0.1 go at most 41% of the way from the mean.
    trees = forecasts(chosen, "random split", "xgboost-published", "train")
    assert 0.1 < trees["forecast"].std() / trees["actual"].std() < 0.41


def test_an_own_model_is_scored_as_it_would_be_alone(chosen, rings):
    def independent(training, tested):
        line = LinearRegression().fit(training[COLUMNS].to_numpy(), training["uplift"])
        return line.predict(tested[COLUMNS].to_numpy())

    found = forecasts(chosen, "random split", "mine")
    expected = independent(rings.filter(~DRAWN), rings.filter(DRAWN)[1:])
    assert found["forecast"].to_numpy() == pytest.approx(expected)
    later = forecasts(chosen, "later rings", "mine")["forecast"].to_numpy()
    assert later == pytest.approx(independent(rings[:45], rings[54:]))
    alone = shieldcast.backtest_uplift(rings, model=OnTwoColumns(), from_ring=55)
    scores = chosen.tables["table3_scores"].filter(scoring="walking forward", part="test")
    assert scores.filter(model="mine")["mae"].item() == pytest.approx(alone.overall.mae)


def test_a_covariate_is_described_ranked_and_explained(chosen):
    assert chosen.tables["table1_data"].row(-1)[:2] == (COLUMNS[1], "covariate")
    assert chosen.tables["figure4_gain"]["feature"][0] == COLUMNS[1]
    assert chosen.cases[0].ranking[0].feature == COLUMNS[1]


def test_the_defaults_are_the_paper_s_and_frames_write_nothing(featureless, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = shieldcast.study_uplift(featureless)
    assert (study.folder, [*tmp_path.iterdir()]) == (None, [])
    assert (study.test_shares, study.seed) == ({"random split": 1 / 5, "later rings": 1 / 6}, 0)
    assert study.tables["table2_settings"]["settings"].to_list() == [
        "1 hidden layer of 8; learning rate 0.01; batch 2; 200 epochs",
        "max_depth 3; learning_rate 0.1; gamma 0.02; subsample 0.9; 100 trees",
        "sigma 0.15",
        "5 readings",
    ]


def test_kept_results_answer_only_the_same_choices(featureless, rings, sent, tmp_path, monkeypatch):
    monkeypatch.setattr("shieldcast.views.page.uplift_study_page", lambda _study: "")

    def models_run(drive=featureless, **choices):
        sent.clear()
        study = shieldcast.study_uplift(drive, out=tmp_path, **choices)
        return len(sent), study.tables["predictions"]

    (first, fresh), (again, kept) = models_run(), models_run(cases=[(30, 40)])
    assert (first, again) == (5, 0)
    assert_frame_equal(kept, fresh)
    assert [file.name for file in tmp_path.glob("case*")] == ["case1_shap.csv"]
    assert models_run(settings={"sma": {"readings": 3}})[0] == 1
    assert models_run(seed=1)[0] == models_run(test_share=0.3)[0] == 5
    assert models_run(rings.select("ring", pl.col("uplift") + 1, grout_density=1.8))[0] == 5


@pytest.mark.parametrize(
    ("choices", "said"),
    [
        ({"test_share": 1.5}, "test_share: it should be less than"),
        ({"test_share": 0.01}, "leaves 62 rings to train on and 1 to test"),
        ({"test_share": 0.95}, "leaves 0 rings to train on"),
        ({"seed": -1}, "seed: it should be greater than or equal to 0"),
        ({"seed": 0.5}, "seed: it should be a valid integer"),
        ({"cases": (30, 40)}, "give each as its first and last ring"),
        ({"cases": [(50, 40)]}, "Rings 50 to 40 cannot be a case"),
        ({"cases": [(60, 900)]}, "stay within rings 1 to 72"),
        ({"cases": [(1, 5)]}, "those run from 11 to 72"),
        ({"settings": {"grnn": {"sigma": 0}}}, "grnn.sigma: it should be greater"),
        ({"settings": {"grnn": {"width": 1}}}, '"grnn.width" is not .* among: .*grnn.sigma'),
        ({"settings": {"forest": {"trees": 1}}}, '"forest" is not a model\'s setting'),
        ({"settings": {"grnn": 0.3}}, "Give them by model and name"),
        ({"models": [OnTwoColumns()]}, "Give each model of your own a name"),
        ({"models": {"bp": OnTwoColumns()}}, "Choose another name"),
        ({"models": {"mine": None}}, '"mine" is None'),
        ({"models": {"mine": "grnn"}}, "This str lacks them"),
    ],
)
def test_a_bad_choice_is_refused_before_any_model_runs(featureless, sent, choices, said):
    sent.clear()
    with pytest.raises(InputError, match=said):
        shieldcast.study_uplift(featureless, **choices)
    assert not sent


def test_a_short_drive_is_refused(rings):
    with pytest.raises(NotEnoughDataError, match=r"needs 60 rings .* has 40"):
        shieldcast.study_uplift(rings[:40])
