import random
import re

import numpy as np
import polars as pl
import pytest
import shap
import torch
from numpy.testing import assert_allclose

import shieldcast
from shieldcast.attitude.attribution import expected_gradients
from shieldcast.attitude.networks import fitting
from shieldcast.attitude.networks.architectures import SumOfSteps
from shieldcast.attitude.networks.serving import PRODUCT, PUBLISHED, RECIPES
from shieldcast.attitude.networks.training import Trainer
from shieldcast.settings.schema import NetworkSettings
from shieldcast.simulator import simulate
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.operator import Settings


def test_expected_gradients_agree_with_shap(problem_of, sample_log):
    dataset = fitting.dataset_for(problem_of(sample_log), PUBLISHED)
    module = Trainer(RECIPES[PUBLISHED], dataset, NetworkSettings(epochs=5)).train().module
    explained = SumOfSteps(module, [0.2] * 5, less_last=False)
    windows, background = (
        dataset.validation.thinned(1).windows(),
        dataset.training.thinned(6).windows(),
    )

    oracle = shap.GradientExplainer(explained, torch.tensor(background), batch_size=250)
    theirs = np.moveaxis(oracle.shap_values(torch.tensor(windows), nsamples=500, rseed=0), -1, 1)
    mine = expected_gradients(explained, windows, background)
    assert np.linalg.norm(mine - theirs) < 0.12 * np.linalg.norm(theirs)


@pytest.mark.usefixtures("few_forecasts")
@pytest.mark.parametrize(
    ("name", "error"),
    [("online", 1e-9), (PRODUCT, 0.03), (PUBLISHED, 0.03), ("cnn-patchtst-residual", 0.03)],
)
def test_the_parts_add_up_to_the_change_that_was_forecast(
    drive_of, by_ring, wandering, small, name, error
):
    log = by_ring(wandering(300))
    drive = drive_of(log, PRODUCT if name == "online" else name, **small)
    found = shieldcast.explain_attitude(drive, model=name)
    outlook = shieldcast.forecast_attitude(drive, model=name)
    changes = [each.forecast[-1] - each.level for each in outlook.channels]
    assert_allclose(found.attribution.explained[-1], changes, atol=1e-3)
    assert found.importance.additivity_error < error
    assert sum(found.importance.by_lag) == pytest.approx(1)


def test_a_head_moved_by_the_jacks_is_put_down_to_the_jacks(by_ring):
    push = np.random.default_rng(0).normal(size=900)
    push[-1] = 2
    jacks = {
        f"jack_pressure_{n}": 100 + 10 * push * side for n, side in enumerate([0, 1, 0, -1], 1)
    }
    head = np.convolve(np.r_[0, -push], 0.9 ** np.arange(100))[:900]
    found = shieldcast.explain_attitude(by_ring({"head_horizontal": head, **jacks}), horizon=1)
    assert next(iter(found.importance.by_feature)) == "jack_difference_horizontal"
    assert found.importance.by_group["jack pressure"] > 0.5
    assert np.argmax(found.importance.by_lag) == 0
    assert re.search(
        r"the head should move .*: [\d.]+ mm left due to the jack pressures", found.sentence
    )


def test_the_tail_is_explained_by_the_head_that_it_follows(by_ring, wandering):
    shares = shieldcast.explain_attitude(by_ring(wandering(1500)), horizon=2).importance.by_target[
        "tail_vertical"
    ]
    assert shares["head_vertical_movement"] + shares["tail_vertical_slope"] > 0.6
    assert shares["head_horizontal_movement"] == 0


class Restless:
    """Tries a new setting every few rows, while keeping roughly to the line."""

    def __init__(self):
        self.random, self.trial = random.Random(0), 0j

    def steer(self, display):
        if self.random.random() < 0.2:
            self.trial = complex(self.random.gauss(0, 0.08), self.random.gauss(0, 0.08))
        moment = self.trial + 0.0005 * display.head + 0.002 * (display.head - display.tail)
        levers = 1j * np.exp(-1j * np.radians(Machine().jack_bearings))
        return Settings(
            tuple(np.maximum(1 + 2 * (levers * moment.conjugate()).real, 0.05)), display.bend
        )


@pytest.mark.parametrize(
    ("name", "delay"), [("online", 0), ("online", 3), ("online", 7), (PRODUCT, 2), (PRODUCT, 6)]
)
def test_a_lag_planted_in_the_simulator_is_recovered(request, small, name, delay):
    if name == PRODUCT:
        request.getfixturevalue("few_forecasts")
    machine = Machine(response_delay=delay, response_lag=0, horizontal_gain=90, vertical_gain=90)
    log = simulate(rings=50, seed=5, faults=False, machine=machine, operator=Restless()).log
    log = log.select(
        "time", "advance_speed", "^(head|articulation|tail)_(hor|ver).*$", "^jack_pressure_.*$"
    )
    drive = shieldcast.from_frames(log, settings={"networks": {PRODUCT: small}})
    lags = {each.channel: each for each in shieldcast.explain_attitude(drive, model=name).jack_lags}
    for channel in ("head_horizontal", "head_vertical"):
        # The network's convolutions blur time by a step.
        assert lags[channel].steps == pytest.approx(max(delay, 1), abs=int(name == PRODUCT))
        assert lags[channel].response[delay] < 0


def test_no_lag_is_claimed_where_the_jacks_do_nothing(by_sample, wandering):
    noise = np.random.default_rng(1).normal(size=(4, 4000))
    jacks = {f"jack_pressure_{n}": 100 + 10 * values for n, values in enumerate(noise, 1)}
    assert [
        each.steps
        for each in shieldcast.explain_attitude(by_sample(wandering(4000) | jacks)).jack_lags
    ] == [None] * 4


@pytest.mark.usefixtures("few_forecasts")
def test_a_forecast_from_a_lost_reading_is_not_put_in_confident_words(ring_log):
    lost = ring_log.with_columns(pl.when(pl.col("ring") < 248).then(pl.col("^(head|tail)_.*$")))
    assert "no sound reading for 3 rings" in shieldcast.explain_attitude(lost).sentence


def test_a_naive_model_has_nothing_to_explain(ring_log):
    with pytest.raises(shieldcast.InputError, match="drift has no inputs to explain"):
        shieldcast.explain_attitude(ring_log, model="drift")
