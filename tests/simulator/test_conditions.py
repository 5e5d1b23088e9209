"""Each condition of real drives does what it says, and nothing else."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shieldcast.simulator import Conditions, Display, HumanOperator, Machine, Settings, simulate

EVEN = Settings((100.0,) * 6, 0j)
DEVIATIONS = pl.col("^(head|tail)_(horizontal|vertical)$")


@dataclass
class Holding:
    """Holds `first` through the first ring and even pressures after, and keeps the displays."""

    first: Settings = EVEN
    displays: list[Display] = field(default_factory=list)

    def steer(self, display: Display) -> Settings:
        self.displays.append(display)
        return self.first if display.ring == 1 else EVEN


def at_ring_ends(drive, expression: pl.Expr) -> np.ndarray:
    return drive.truth.select(expression).filter(drive.log["ring"].is_last_distinct()).to_numpy()


@pytest.mark.parametrize("leak", [0.0, 0.15])
def test_the_ground_takes_back_its_share_of_a_turn_in_each_ring(leak):
    turned, steady = (
        simulate(6, conditions=Conditions(leak=leak), operator=Holding(first))
        for first in (Settings((70.0, 100.0, 100.0, 130.0, 100.0, 100.0), 0j), EVEN)
    )
    lead = pl.col("head_vertical") - pl.col("tail_vertical")
    turn = (at_ring_ends(turned, lead) - at_ring_ends(steady, lead))[1:, 0]
    np.testing.assert_allclose(turn[1:] / turn[:-1], 1 - leak, atol=1e-4)


def test_lurches_outlast_a_ring_and_then_revert():
    lurching, calm = (
        simulate(100, conditions=Conditions(lurch=lurch), operator=Holding()) for lurch in (3, 0)
    )
    added = at_ring_ends(lurching, DEVIATIONS) - at_ring_ends(calm, DEVIATIONS)
    assert 1.5 < added.std() < 6
    next_ring, much_later = (
        np.corrcoef(added[lag:].ravel(), added[:-lag].ravel())[0, 1] for lag in (1, 8)
    )
    assert next_ring > 0.3 > 2 * abs(much_later)


def test_the_cabin_and_the_log_share_the_error_of_each_station():
    watcher = Holding()
    drive = simulate(50, faults=False, conditions=Conditions(station_error=6), operator=watcher)
    steps = drive.log["advance_speed"] >= 1
    log, truth = drive.log.filter(steps), drive.truth.filter(steps)
    error = (log["head_horizontal"] - truth["head_horizontal"]).to_numpy()
    moves = truth["fault"].is_not_null().to_numpy()[1:]
    assert np.abs(np.diff(error)[~moves]).max() < 0.5 < np.abs(np.diff(error)[moves]).max()
    shown = np.array([display.head.real for display in watcher.displays[1:]])
    np.testing.assert_allclose(shown[~moves], log["head_horizontal"][:-1].filter(~moves), atol=0.3)


def test_a_gauge_fault_spoils_one_channel_where_it_is_flagged():
    faulty, sound = (
        simulate(80, faults=False, conditions=Conditions(gauge_faults=on)) for on in (True, False)
    )
    assert_frame_equal(faulty.truth.drop("fault"), sound.truth.drop("fault"))
    spoilt = (faulty.log != sound.log).sum_horizontal()
    assert spoilt.max() == 1
    assert set(faulty.truth["fault"].filter(spoilt > 0)) == {"dropout", "frozen", "spike"}


@pytest.mark.parametrize("on_axis", [False, True])
def test_only_crews_that_aim_at_the_axis_leave_a_shield_on_it_alone(on_axis):
    crews = HumanOperator(Machine(), np.random.default_rng(0), on_axis=on_axis)
    week = (Display(200 * step, 1, step / 20, 0j, 0j, 0j, step, None) for step in range(3000))
    assert (len({crews.steer(display) for display in week}) == 1) == on_axis


@pytest.mark.parametrize("wrong", [{"leak": 1}, {"leak": -0.1}, {"lurch": np.nan}, {"sway": -1}])
def test_impossible_conditions_are_refused(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
        Conditions(**wrong)
