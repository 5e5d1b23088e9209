"""The attitude forecast, given the jack pressures or the design axis ahead."""

import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast.errors import InputError, NotEnoughDataError


def skill(backtest):
    return backtest.groups["position"].overall.skill


def test_a_proposed_plan_moves_the_forecast_as_the_shield_would(steered):
    log = steered(1500)
    pushes = ([150, 165, 165, 150, 135, 135], [150, 135, 135, 150, 165, 165])
    right, left = (shieldcast.forecast_attitude(log, plan=[push]) for push in pushes)
    effect = right["head_horizontal"].forecast[0] - left["head_horizontal"].forecast[0]
    # The thrust's centre differs by 0.115 radii, and the head gains 13/12 of each turn.
    assert effect == pytest.approx(-50 * 0.115 * 13 / 12, rel=0.35)
    assert right.planned


def test_a_later_step_of_a_plan_cannot_move_an_earlier_one(steered):
    even, push = [150] * 6, [150, 180, 180, 150, 120, 120]
    steady, late = (
        shieldcast.forecast_attitude(steered(), plan=plan)["head_horizontal"].forecast
        for plan in ([even], [even, even, push])
    )
    assert late[:2] == pytest.approx(steady[:2])
    assert late[-1] < steady[-1] - 1


def test_recorded_pressures_raise_the_skill_and_it_is_called_conditional(steered):
    log = steered(800, restless=0.05)
    plain, informed = (
        shieldcast.backtest_attitude(log),
        shieldcast.backtest_attitude(log, plan=True),
    )
    assert skill(informed) > skill(plain) + 0.1
    assert (plain.conditional, informed.conditional) == (False, True)


def test_a_plan_needs_jacks_the_default_model_and_room(steered):
    log = steered(60)
    with pytest.raises(NotEnoughDataError, match="three or more"):
        shieldcast.backtest_attitude(log.drop("^jack_.*$"), plan=True)
    with pytest.raises(InputError, match='Only the "online" model'):
        shieldcast.backtest_attitude(log, plan=True, model="drift")
    with pytest.raises(InputError, match="horizon is 5"):
        shieldcast.forecast_attitude(log, plan=[[150] * 6] * 6)


def test_curves_ahead_are_learned_from_and_name_the_sections(steered, confirmed):
    """A shield that swings wide as each curve begins."""
    metres = np.arange(-30.0, 1300)
    curvature = np.array([0, 1, 0, -1])[(metres // 40 % 4).astype(int)] / 500
    azimuth = np.cumsum(curvature)
    axis = pl.DataFrame(
        {
            "chainage": metres,
            "easting": np.cumsum(np.sin(azimuth)),
            "northing": np.cumsum(np.cos(azimuth)),
            "elevation": -20.0,
        }
    )
    log = steered(800, restless=0.005).with_columns(chainage=1.5 * pl.col("ring"))
    wide = np.interp(log["chainage"], metres, np.convolve(curvature, np.ones(8) / 8)[: len(metres)])
    log = log.with_columns(pl.col("^.*_horizontal$") - 15_000 * pl.Series(wide))
    blind, informed = (
        shieldcast.backtest_attitude(confirmed(*frames)) for frames in ([log], [log, axis])
    )
    errors = [each.channels["head_horizontal"].overall.mae for each in (informed, blind)]
    assert errors[0] < 0.9 * errors[1]
    assert {"straight", "right curve", "left curve"} <= informed.sections.keys()
    assert blind.sections == {}
