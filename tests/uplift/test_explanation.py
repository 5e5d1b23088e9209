import numpy as np
import polars as pl
import pytest

from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.explanation import UpliftExplanation


@pytest.fixture(scope="module", params=["local", "xgboost-published"])
def walk(request, site, walked):
    return walked(*site(120), uplift={"model": request.param})


def test_shap_values_add_up_to_the_forecasts_that_were_made(walk):
    shap = UpliftExplanation.of(walk, (60, 120)).shap
    sums = shap.group_by("ring").agg(total=pl.first("base") + pl.sum("shap")).sort("ring")
    made = UpliftBacktest.of(walk, 60).predictions["forecast"]
    assert sums["total"].to_list() == pytest.approx(made.to_list(), abs=1e-3)


def test_the_planted_cause_leads_and_is_the_crew_s(walk):
    found = UpliftExplanation.of(walk, (60, 120))
    assert max(found.by_cause, key=found.by_cause.get) == "grouting"
    assert found.ranking[0].controlled
    assert sum(found.by_cause.values()) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore")
def test_the_default_s_values_are_those_of_the_shap_library(site, walked):
    import shap

    walk = walked(*site(60))
    known = walk.now.known
    model = walk.model.fitted(known)
    features = known.stable.features(known.stable.row, smoothed=True)
    table = np.column_stack([features[name] for name in model.features])

    def regression(rows):
        return model.regression(dict(zip(model.features, rows.T, strict=True)), len(rows))[0]

    # With every coalition of features enumerated, Kernel SHAP is exact.
    every = {"nsamples": 2 ** len(model.features), "l1_reg": False, "silent": True}
    exact = shap.KernelExplainer(regression, table).shap_values(table[:3], **every)
    assert model.shap(features, len(table))[0, :3] == pytest.approx(exact, abs=1e-6)


def test_a_ring_ahead_can_be_explained_and_one_far_off_cannot(walk):
    assert UpliftExplanation.of(walk, (None, None), 125).sentence.startswith(
        "Ring 125 has a forecast"
    )
    with pytest.raises(NotEnoughDataError, match="Choose logged rings from 10 to 130"):
        UpliftExplanation.of(walk, (None, None), 500)


def test_a_model_with_no_exact_values_says_so(site, walked):
    with pytest.raises(InputError, match="no exact SHAP"):
        UpliftExplanation.of(walked(*site(40), uplift={"model": "grnn"}), (None, None))
