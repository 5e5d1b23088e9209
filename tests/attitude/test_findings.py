import numpy as np
import pytest

import shieldcast
from shieldcast.attitude import findings


@pytest.fixture
def first_action(by_ring):
    def action(ending):
        """The head's height follows `ending`, after a long quiet stretch leading up to it."""
        height = np.r_[np.linspace(0, ending[0], 200), ending]
        noise = np.random.default_rng(0).normal(size=len(height)) * 0.2
        log = by_ring({"head_vertical": height + noise, "head_horizontal": 1 + noise})
        return findings.actions(shieldcast.forecast_attitude(log))[0]

    return action


@pytest.mark.parametrize(
    ("ending", "state", "words"),
    [
        ([5] * 10, "clear", "well inside tolerance"),
        ([-38] * 10, "caution", "mm low, near the ±50 mm limit"),
        (np.linspace(20, 49, 30), "warning", "mm high, and the chance that it exceeds"),
        ([-55] * 10, "outside", "mm low, past the ±50 mm limit"),
        ([5] * 10 + [300], "warning", "held back as a spike"),
        ([5] + [np.nan] * 2, "caution", "no sound reading for 2 rings of head vertical"),
        ([5] + [np.nan] * 8, "unknown", "no sound reading for 8 rings"),
    ],
)
def test_the_most_urgent_finding_comes_first(first_action, ending, state, words):
    action = first_action(ending)
    assert action.state == state
    assert words in action.finding


@pytest.mark.parametrize(
    ("settled", "state"), [(-1.0, "clear"), (0.0, "clear"), (-20.0, "caution"), (-98.0, "outside")]
)
def test_a_shield_that_sinks_while_it_stands_is_not_called_clear(
    tmp_path, by_sample, settled, state
):
    height = np.r_[2 + np.sin(np.arange(100) / 9), np.linspace(1, settled, 300)]
    log = by_sample({"advance_speed": np.repeat([20.0, 0], [100, 300]), "head_vertical": height})
    assessment = shieldcast.run(tmp_path, log).assessment
    assert assessment.actions[0].state == state
    assert assessment.actions == findings.actions(shieldcast.forecast_attitude(tmp_path))
    assert "stood for 5 hours" in (tmp_path / "report.html").read_text("utf-8")


def test_a_log_without_deviations_is_never_called_clear(sample_log):
    outlook = shieldcast.forecast_attitude(sample_log.select("time", "front_roll", "front_pitch"))
    assert [action.state for action in findings.actions(outlook)] == ["unknown"]


@pytest.mark.parametrize(
    ("rings", "model", "verdict"),
    [(600, "online", "better"), (150, "online", "unproven"), (600, "persistence", "no better")],
)
def test_trust_needs_a_gain_that_could_not_be_luck(by_ring, wandering, rings, model, verdict):
    backtest = shieldcast.backtest_attitude(by_ring(wandering(rings)), model=model)
    assert findings.trust(backtest, backtest.groups["position"]).verdict == verdict
