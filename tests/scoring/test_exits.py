import numpy as np

from shieldcast.scoring.metrics import WarningScore, score_warnings


def scored(warned, outside):
    marks = (np.array([[mark == "x"] for mark in line]) for line in (warned, outside))
    return score_warnings(*marks, horizon=3)


def test_hits_misses_false_alarms_and_lead():
    warned = "..xxxx.....xx.............xxxxxx...."
    passed = "....xx..............x..........x...."
    assert scored(warned, passed) == WarningScore(exits=3, hits=2, false_alarms=1, mean_lead=2.5)


def test_wavering_about_the_limit_is_one_exit():
    assert scored("." * 12, "..x.x..x....").exits == 1


def test_a_warning_raised_only_once_outside_is_no_hit():
    assert scored("....xx......", "....xx......").hits == 0


def test_a_warning_whose_outcome_is_not_yet_known_is_not_false():
    assert scored("......xx", "........").false_alarms == 0
