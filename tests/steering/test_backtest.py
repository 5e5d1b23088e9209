from dataclasses import replace

import drives
import numpy as np
import polars as pl
import pytest
import real_ground

import shieldcast
from shieldcast.errors import NotEnoughDataError
from shieldcast.sensing.drives import judged
from shieldcast.steering.helms import AdviceHelm, RuleOfThumb, Steered
from shieldcast.steering.replay import Plant
from shieldcast.steering.situation import Situation
from shieldcast.tasks import silent

PLANT = Plant(np.array([-50.0, -50.0]), np.ones(2), 2 / 14, 1.0)


@pytest.fixture(scope="module")
def backtest(steered, confirmed):
    return shieldcast.backtest_steering(confirmed(steered(), steering={"confirmed": False}))


def test_the_advice_beats_a_slow_crew_in_every_case(steered, backtest):
    recorded = steered().tail(85).select("^(head|tail)_.*$").to_numpy()
    assert (backtest.first_ring, backtest.last_ring) == (166, 250)
    assert backtest.crews.rms == pytest.approx(np.sqrt(np.mean(recorded**2)))
    assert list(backtest.per_ring.values()) == pytest.approx([-5, -5], rel=0.15)
    assert {(case.gain, case.leak) for case in backtest.cases} >= {(0.7, 0), (1.4, 0.15)}
    assert max(case.advice.rms for case in backtest.cases) < 0.7 * backtest.crews.rms
    assert backtest.cases[0].advice.movement < backtest.crews.movement
    assert backtest.frame().height == 11


def test_it_is_common_to_leave_it_and_moves_as_advised_turned_the_shield(backtest):
    assert 0.15 < backtest.answers["leave it"] < 0.6
    assert backtest.answers["change"] + backtest.answers["leave it"] == pytest.approx(1)
    assert backtest.as_advised.turn > backtest.opposite.turn + 2 * backtest.opposite.turn_error


def test_the_replay_agrees_with_one_that_shares_no_code_with_it(steered, confirmed):
    frame = steered()
    situation = Situation.of(judged(confirmed(frame)))
    ours = Steered.by(RuleOfThumb(situation, PLANT, 150), situation, PLANT, 150)
    log = real_ground.Log(*np.split(frame.to_numpy(), [1, 3, 5], axis=1))
    theirs = real_ground.replay(log, 151, PLANT.gain, real_ground.rule_of_thumb)
    assert ours.readings[165:, 0, :, 0] == pytest.approx(theirs.head, abs=1)
    assert ours.readings[165:, 0, :, 1] == pytest.approx(theirs.tail, abs=1)
    assert np.abs(theirs.head - log.head[165:]).max() > 20


def test_the_replayed_adviser_is_the_product_s_and_sees_no_later_ring(steered, confirmed):
    log = steered(130)
    situation = Situation.of(judged(confirmed(log)))
    stations = situation.stations
    later = np.arange(130)[:, None] >= 115
    changed = replace(situation, stations=replace(stations, head=stations.head + 30 * later))
    one, other = (
        Steered.by(AdviceHelm(each, 100, silent), each, PLANT, 100) for each in (situation, changed)
    )
    assert np.array_equal(one.pressures[:116], other.pressures[:116])
    assert not np.array_equal(one.pressures[116], other.pressures[116])
    advised = np.array([each.advised for each in shieldcast.steer(confirmed(log), ring=100).groups])
    assert one.pressures[100, 0] == pytest.approx(advised * 900 / advised.sum())


def test_deviations_are_scored_from_the_target_line(steered, confirmed):
    log = steered(70)
    lowered = log.with_columns(pl.col("^.*_vertical$") - 20)
    on_axis = shieldcast.backtest_steering(confirmed(log))
    on_line = shieldcast.backtest_steering(confirmed(lowered, steering={"target": -20}))
    assert on_line.crews.rms == pytest.approx(on_axis.crews.rms)
    assert on_line.cases[0].advice.rms == pytest.approx(on_axis.cases[0].advice.rms, rel=0.1)


@pytest.mark.parametrize(
    ("log", "machine", "said"),
    [
        ({"rings": 50}, {}, "takes 30 rings with sound readings, after 30"),
        ({}, {"face_to_tail": None}, "Set face_to_tail"),
        ({}, {"jack_clock": [6, 8, 10, 12, 2, 4]}, "jack_clock = "),
    ],
)
def test_a_replay_that_cannot_be_made_says_why(steered, confirmed, log, machine, said):
    with pytest.raises(NotEnoughDataError, match=said):
        shieldcast.backtest_steering(confirmed(steered(**log), machine=machine))


@pytest.mark.usefixtures("real_drives")
def test_on_real_ground_it_beats_the_crews_and_the_rule_with_less_movement(confirmed):
    drive = confirmed(drives.steered("tsjy_uplift_rings.csv"), machine=real_ground.MACHINE)
    found = shieldcast.backtest_steering(drive, rings=(400, 499))
    case = found.cases[0]
    assert case.advice.rms < 0.85 * min(found.crews.rms, case.rule_of_thumb.rms)
    assert case.advice.movement < found.crews.movement
    assert found.trust.verdict == "better"
