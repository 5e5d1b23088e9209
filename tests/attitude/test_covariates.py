"""A user's own columns, as inputs to every kind of model."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn.linear_model import Ridge

import shieldcast
from shieldcast.attitude.networks.dataset import inputs_at, symmetries
from shieldcast.attitude.networks.serving import PRODUCT, PUBLISHED

WATER = "covariate_water_head"


@pytest.fixture
def led(by_ring):
    """Return a maker of logs in which the water head at one ring moves the head at the next."""

    def log(count, seed=0):
        water, *noise = np.random.default_rng(seed).normal(size=(4, count))
        rise = np.r_[0, water[:-1]] + 0.3 * noise[0]
        return by_ring(
            {
                "head_horizontal": np.convolve(noise[1], 0.9 ** np.arange(60))[:count],
                "head_vertical": np.convolve(rise, 0.9 ** np.arange(60))[:count],
                "Water head": 20 + 2 * water,
                "Noise": noise[2],
            }
        )

    return log


def drive(log, *covariates, **networks):
    log = log.select("ring", "^(head|tail|jack)_.*$", *covariates)
    settings = {"forecast": {"horizon": 1}, "networks": networks}
    return shieldcast.from_frames(log, covariates=covariates, settings=settings)


def skill(drive, **options):
    return shieldcast.backtest_attitude(drive, **options).channels["head_vertical"].overall.skill


def test_a_covariate_that_leads_the_movement_improves_the_default_and_noise_does_little_harm(led):
    log = led(400)
    alone, informed, noisy, both = (
        skill(drive(log, *names), from_ring=150)
        for names in ((), ["Water head"], ["Noise"], ["Water head", "Noise"])
    )
    assert alone < 0.05
    assert informed > 0.45
    assert noisy > alone - 0.02
    assert both > informed - 0.02


def test_noise_does_little_harm_on_a_simulated_drive(ring_log):
    noise = np.random.default_rng(0).normal(size=(2, ring_log.height))
    log = ring_log.with_columns(white=noise[0], walk=noise[1].cumsum())
    alone, noisy = (
        shieldcast.backtest_attitude(each, from_ring=50).groups["position"].overall.mae
        for each in (ring_log, shieldcast.from_frames(log, covariates=["white", "walk"]))
    )
    assert noisy < 1.02 * alone


@pytest.mark.usefixtures("few_forecasts")
@pytest.mark.parametrize(
    ("model", "settings"),
    [(PRODUCT, {"epochs": 6}), ("dlinear", {"epochs": 60, "learning_rate": 3e-3})],
)
def test_a_network_is_given_it_and_its_explanation_names_it(led, model, settings):
    informed = drive(led(500), "Water head", **{model: settings})
    importance = shieldcast.explain_attitude(informed, model=model).importance
    assert importance.by_group["own inputs"] == importance.by_feature[WATER] > 0.02
    if model == PRODUCT:
        shares = importance.by_target
        assert max(shares["head_vertical"], key=shares["head_vertical"].get) == WATER


def test_the_default_s_explanation_names_it(led):
    log = led(300).with_columns(pl.col("Water head") + 5 * (pl.col("ring") == 300))
    found = shieldcast.explain_attitude(drive(log.drop("head_horizontal"), "Water head", "Noise"))
    assert next(iter(found.importance.by_feature)) == WATER
    assert found.importance.by_feature[WATER] > 5 * found.importance.by_feature["covariate_noise"]
    assert found.importance.additivity_error < 1e-9
    assert "mm up due to water head" in found.sentence


def test_a_researcher_s_regressor_is_given_it(led):
    assert skill(drive(led(200), "Water head"), model=Ridge(), from_ring=100) > 0.45


@pytest.mark.parametrize("model", ["online", PRODUCT, PUBLISHED])
def test_its_later_values_never_change_a_forecast(led, small, model):
    networks = dict.fromkeys((PRODUCT, PUBLISHED), small | {"epochs": 1})
    log = led(300)
    later = log.with_columns(pl.col("Water head") * (1 + 99 * (pl.col("ring") > 280)))
    one, other = (
        shieldcast.backtest_attitude(
            drive(each, "Water head", **networks),
            model=model,
        ).predictions
        for each in (log, later)
    )
    past = pl.col("ring") <= 280
    assert_frame_equal(one.filter(past), other.filter(past), check_exact=True)
    assert not one.equals(other)


def test_its_unit_and_datum_change_nothing_and_a_live_row_may_lack_it(led):
    log = led(100).with_columns(pl.when(pl.col("ring") % 7 > 0).then("Water head"))
    expected = shieldcast.forecast_attitude(drive(log, "Water head")).frame()
    in_pascals = log.with_columns(pl.col("Water head") * 9810 + 101_325)
    tracker = shieldcast.track_attitude(drive(in_pascals.head(90), "Water head"))
    for row in in_pascals.drop("Noise").rename({"Water head": WATER}).slice(90).rows(named=True):
        outlook = tracker.update({name: value for name, value in row.items() if value is not None})
    assert_frame_equal(outlook.frame(), expected, abs_tol=1e-6)


@pytest.mark.parametrize("value", [3.7, 0.0, None])
def test_one_that_is_constant_or_blank_leaves_the_default_as_it_was(led, value):
    log = led(80).with_columns(
        idle=pl.when(pl.col("ring") == 1).then(value or 0.0).otherwise(value)
    )
    assert_frame_equal(
        shieldcast.backtest_attitude(drive(log, "idle")).predictions,
        shieldcast.backtest_attitude(drive(log)).predictions,
        rel_tol=0,
        abs_tol=1e-9,
    )


def test_a_mirror_image_negates_it_only_in_the_mirrored_plane_s_copy(led, problem_of):
    problem = problem_of(drive(led(60), "Water head"))
    window = inputs_at(problem.steps, problem.layout, None, np.array([50])).windows[0]
    images = symmetries(problem.layout)
    own, mirrored = window[:, -6:], (window @ images[2])[:, -6:]
    assert len(images) == 4
    assert own.any(axis=0).all()
    assert_allclose(mirrored, own * [1, 1, -1, -1, -1, -1])


@pytest.mark.usefixtures("one_worker")
def test_a_prior_helps_whether_or_not_either_drive_has_it(tmp_path, led, by_ring, wandering):
    def prior(name, source):
        return shieldcast.fit_fleet(source, out=tmp_path / name, workers=1).file

    young = drive(led(60, seed=1), "Water head")
    with_it = prior("with", drive(led(500), "Water head"))
    assert skill(young, prior=with_it, from_ring=10) > skill(young, from_ring=10) + 0.1
    lacking = drive(led(60, seed=1))
    assert skill(lacking, prior=with_it, from_ring=10) > skill(lacking, from_ring=10) - 0.05

    without_it = prior("without", by_ring(wandering(500)))
    young = drive(by_ring(wandering(60, seed=1)).hstack(led(60).select("Noise")), "Noise")
    assert skill(young, prior=without_it, from_ring=10) > skill(young, from_ring=10) + 0.05
