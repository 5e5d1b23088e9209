"""A researcher's own regressor, and their own columns, beside the built-in models."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_equal
from polars.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shieldcast
from shieldcast.analysis.answers import Analysis
from shieldcast.api.arguments import analyse
from shieldcast.errors import InputError
from shieldcast.priors import Prior
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.grouting import WhatIf
from shieldcast.uplift.local_level import LocalLevelWithPrior, sufficient_statistics

HEAD = "covariate_water_head"


class OnColumns:
    """Least squares on some columns, which lists each table that it is fitted to."""

    def __init__(self, *columns):
        self.columns, self.fits = columns, []
        self.note = lambda *given: self.fits.append(given)  # A copy shares a function.

    def fit(self, X, y):
        assert not hasattr(self, "line"), "each fit should be given a fresh copy"
        self.note(X, y)
        self.line = LinearRegression().fit(X.select(self.columns).to_numpy(), y)

    def predict(self, X):
        return self.line.predict(X.select(self.columns).to_numpy())


class Answering:
    def __init__(self, answer):
        self.answer = answer

    def fit(self, _X, _y):
        pass

    def predict(self, X):
        return self.answer(len(X))


@pytest.fixture(scope="module")
def artesian(site):
    """A log with a water head, each metre of which lifts its own ring by 4 mm, and its survey."""
    log, survey = site(80, lever=0)
    head = np.random.default_rng(1).normal(12, 1.5, log.height)
    lift = 4 * (head[survey["ring"] - 1] - 12)
    return log.with_columns(water_head=head), survey.with_columns(pl.col("uplift") + lift)


@pytest.fixture(scope="module")
def with_head(artesian):
    return shieldcast.from_frames(*artesian, covariates=["water_head"])


def read_by(ring, log, survey):
    return survey.filter(pl.col("time") <= log["time"][ring - 1])


def test_an_own_model_gives_what_an_independent_walk_does(site):
    log, survey = site(90)
    rings = log.with_columns(upper_middle_ratio=pl.col("grout_volume_1") / pl.col("grout_volume_2"))
    columns = ["upper_middle_ratio", "thrust"]
    found = shieldcast.backtest_uplift([log, survey], model=OnColumns(*columns), from_ring=25)

    expected, fitted_to = {}, 0
    for ring in log["ring"]:
        known = read_by(ring, log, survey).join(rings, on="ring")
        if known.height - fitted_to >= max(min(10, fitted_to // 5), 1):
            fitted_to = known.height
            line = LinearRegression().fit(known[columns].to_numpy(), known["uplift"])
        if ring >= 25:
            expected[ring] = line.predict(rings.filter(ring=ring)[columns].to_numpy())[0]
    assert dict(found.predictions["ring", "forecast"].rows()) == pytest.approx(expected)
    errors = [abs(expected[n] - read) for n, read in survey["ring", "uplift"].rows() if n >= 25]
    assert (found.model, found.overall.mae) == ("OnColumns", pytest.approx(np.mean(errors)))


def test_it_meets_the_same_rings_and_rivals_as_the_default(site):
    drive, mine = shieldcast.from_frames(*site(90)), make_pipeline(StandardScaler(), Ridge(5))
    own, default = (shieldcast.backtest_uplift(drive, model=each) for each in (mine, None))
    shared = ["ring", "actual", "naive"]
    assert_frame_equal(own.predictions[shared], default.predictions[shared])
    assert (own.model, own.averages, own.interval) == ("Pipeline", default.averages, 0.9)
    assert own.overall.mae < min(own.averages.values())
    assert own.overall.coverage > 0.8
    assert not hasattr(mine[-1], "coef_")


def test_it_is_given_the_exported_features_and_only_the_readings_known(site):
    log, survey = site(60, ages=(9, 25))
    drive, mine = shieldcast.from_frames(log, survey), OnColumns("thrust")
    shieldcast.predict_uplift(drive, model=mine, ring=40)
    X, y = mine.fits[-1]
    exported = shieldcast.export(drive, "rings").head(X.height)
    stable = read_by(40, log, survey).filter(pl.col("ring").is_duplicated())
    assert 0.8 * stable["ring"].max() < X["ring"].max() <= stable["ring"].max()
    assert y.tolist() == exported["uplift"].to_list()
    assert {"ring", "upper_middle_ratio", "thrust", "recent_uplift_5"} <= set(X.columns)
    assert_frame_equal(X[10:], exported[X.columns][10:], check_dtypes=False)


def test_it_cannot_see_later_rings_or_readings(site, drive_from):
    log, survey = site(70, ages=(9, 25))
    later = pl.col("time") > log["time"][44]
    changed = (
        log.with_columns(pl.col("thrust", "^grout_.*$") * (1 + 0.2 * later)),
        survey.with_columns(pl.col("uplift") + 25 * later),
    )
    one, other = (
        Analysis(drive_from(*frames), own_model=Ridge()).walk.record
        for frames in ((log, survey), changed)
    )
    for mine, theirs in zip(one, other, strict=True):
        assert_allclose(mine[:45], theirs[:45], rtol=1e-9)
    assert not np.allclose(one.forecast[45], other.forecast[45])


def test_it_is_never_saved_nor_answered_from_a_saved_model(site, tmp_path):
    shieldcast.import_files(tmp_path, *site(40))
    saved = shieldcast.fit_uplift(tmp_path).file
    before, steady = saved.read_bytes(), Answering(lambda count: np.full(count, 7.0))
    assert shieldcast.fit_uplift(tmp_path, model=steady).file is None
    assert ([*saved.parent.iterdir()], saved.read_bytes()) == ([saved], before)
    found = shieldcast.backtest_uplift(tmp_path, model=steady, from_ring=25)
    assert set(found.predictions["forecast"]) == {7}


def test_it_advises_on_a_planted_lever_and_is_not_explained(site, drive_from):
    drive = drive_from(*site(110, ratio=1.95), uplift={"confirmed": True})
    advice = shieldcast.advise_uplift(drive, model=OnColumns("upper_middle_ratio"))
    planned = {each.channel: each.planned for each in advice.settings}
    ratio = planned["grout_volume_1"] / planned["grout_volume_2"]
    assert advice.expected_now - advice.expected == pytest.approx(30 * (1.95 - ratio), rel=0.4)
    with pytest.raises(InputError, match="no exact SHAP"):
        shieldcast.explain_uplift(site(30), model=Ridge())


def test_a_gain_that_only_an_own_model_claims_is_within_its_margin(site, drive_from):
    class Credulous(Answering):
        def predict(self, X):
            return 100 * X["grout_density"]

    tried = WhatIf.of(
        Analysis(drive_from(*site(60)), own_model=Credulous(None)).walk, {"grout_density": 1.7}
    )
    assert -tried.margin < tried.change < -8


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (Ridge, r"as in Ridge\(\), and not as its class"),
        (StandardScaler(), "This StandardScaler lacks them"),
        (5, r"needs the methods fit\(X, y\) and predict\(X\)"),
        (OnColumns("rainfall"), r"OnColumns could not be fitted to \d+ rings. ColumnNotFound"),
        (Answering(lambda count: ["high"] * count), "Answering could not predict"),
        (Answering(lambda count: np.zeros((count, 2))), "one finite uplift in mm for each row"),
        (Answering(lambda count: np.full(count, np.nan)), "with 0 finite values"),
    ],
)
def test_a_wrong_object_is_refused(with_head, model, said):
    with pytest.raises(InputError, match=said):
        shieldcast.backtest_uplift(with_head, model=model, to_ring=30)


@pytest.mark.parametrize("model", ["local", "xgboost-published"])
def test_a_planted_covariate_improves_the_forecast_and_leads_the_causes(artesian, walked, model):
    log, survey = artesian
    without, named = log.drop("water_head"), log.rename({"water_head": HEAD})
    blind, informed = (walked(each, survey, uplift={"model": model}) for each in (without, named))
    errors = [UpliftBacktest.of(walk, 50).overall.mae for walk in (informed, blind)]
    assert errors[0] < 0.6 * errors[1]
    found = UpliftExplanation.of(informed, (76, 80))
    assert (found.ranking[0].feature, found.ranking[0].cause) == (HEAD, "covariate")
    assert sum(found.by_cause.values()) == pytest.approx(1)
    notable = found.shap.filter(feature=HEAD).sort(pl.col("shap").abs())["ring"][-1]
    assert "water head (" in UpliftExplanation.of(informed, (notable, notable)).sentence


@pytest.mark.parametrize("model", ["bp", "grnn", Ridge()], ids=str)
def test_a_covariate_is_an_input_to_the_other_regressions(with_head, model):
    walk = analyse(with_head, uplift={"model": model}).walk_forward()
    assert HEAD in walk.model.fitted(walk.readings.final).features


def test_a_covariate_is_exported_by_ring(artesian, with_head):
    assert shieldcast.export(with_head, "rings")[HEAD].equals(artesian[0]["water_head"])


def test_a_column_that_is_not_named_or_never_varies_changes_nothing(artesian):
    log, survey = artesian
    plain = log.drop("water_head")
    without, *others = (
        shieldcast.backtest_uplift([each, survey], to_ring=50).predictions
        for each in (plain, log, plain.with_columns(covariate_mix=3.0))
    )
    for other in others:
        assert_frame_equal(other, without, check_exact=True)


def test_a_prior_helps_as_before_whichever_covariates_either_drive_has(site, drive_from):
    (log, survey), mix = site(200, seed=1), pl.col("ring") % 3
    plain, part = (
        sufficient_statistics(Analysis(drive_from(each, survey)).walk_forward().readings.final)
        for each in (log, log.with_columns(covariate_additive=mix))
    )
    assert_equal(part, plain)
    log, survey = site(45)
    drive = drive_from(log.with_columns(covariate_mix=mix), survey)
    alone = Analysis(drive).walk
    informed = Analysis(drive.with_prior(Prior({"uplift": part}))).walk
    assert isinstance(informed.model, LocalLevelWithPrior)
    assert "covariate_mix" in informed.now.model.features
    assert UpliftBacktest.of(informed).overall.mae < 0.8 * UpliftBacktest.of(alone).overall.mae
