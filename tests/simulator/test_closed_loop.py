"""The closed-loop benchmark runs, and treats its controllers alike."""

import numpy as np
import pytest
from closed_loop import TUNED, Obeying, Order, Pid, Trial, compare, report
from polars.testing import assert_frame_equal


@pytest.fixture(scope="module")
def trial():
    return Trial(1, rings=63, real_like=True, handover=61)


def test_the_loop_reaches_the_advice_and_reports_on_all_who_steer(trial, capsys):
    crews, pid, advice = rows = compare(trial)
    assert len({crews["rms"], pid["rms"]}) == 2
    assert advice["withheld"] < 100
    report(rows)
    assert f"{advice['rms']:.2f}" in capsys.readouterr().out


def test_the_crews_steer_while_there_is_no_order(trial):
    class Silent(Obeying):
        def order(self, _display):
            return "withheld"

    silent = Silent(trial)
    assert_frame_equal(trial.run(silent).truth, trial.crews.truth)
    assert silent.answers == {"withheld": 6}


def test_a_pid_that_is_far_too_eager_keeps_to_the_controls(trial):
    orders: list[Order] = []

    class Eager(Pid):
        def order(self, display):
            orders.append(super().order(display))
            return orders[-1]

    trial.run(Eager(trial, TUNED._replace(derivative=20.0, deadband=0.0)))
    now, pressures = np.array([order[:2] for order in orders]).swapaxes(0, 1)
    assert 15 <= np.abs(pressures - now).max() <= 20
    assert (pressures % 5 == 0).all()
