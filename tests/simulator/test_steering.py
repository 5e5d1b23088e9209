"""The shield answers its controls as stated, and the operator steers like a person."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from shieldcast.simulator import Display, Machine, Settings, Stratum, simulate

EVEN = (100.0,) * 6
AVERAGE_GROUND = [Stratum("average", 1.0, 24_000.0, 1.0, 1.0, 0.0)]


@dataclass
class SwitchAtSecondRing:
    jacks: tuple[float, ...] = EVEN
    articulation: complex = 0j

    def steer(self, display: Display) -> Settings:
        return Settings(self.jacks, self.articulation) if display.ring > 1 else Settings(EVEN, 0j)


def response(operator: SwitchAtSecondRing, machine: Machine) -> pl.DataFrame:
    """Return what the switch changes in each advancing row after it, all else being the same."""
    switched, steady = (
        simulate(5, machine=machine, strata=AVERAGE_GROUND, operator=each)
        for each in (operator, SwitchAtSecondRing())
    )
    deviations = pl.col("^.*_(horizontal|vertical)$")
    change = switched.truth.select(deviations) - steady.truth.select(deviations)
    after = (steady.log["ring"] > 1) & (steady.log["advance_speed"] >= 1)
    return change.with_columns(driven=steady.log["chainage"] - machine.ring_width).filter(after)


@pytest.mark.parametrize("group", range(6))
def test_the_shield_turns_away_from_the_group_that_pushes_harder(group):
    jacks = tuple(160.0 if n == group else 100.0 for n in range(6))
    machine = Machine(horizontal_gain=4.0, vertical_gain=4.0)
    end = response(SwitchAtSecondRing(jacks), machine).row(-1, named=True)
    bearing = np.degrees(np.arctan2(-end["head_horizontal"], -end["head_vertical"]))
    assert (bearing - 60 * group + 180) % 360 - 180 == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("delay", "lag"), [(0, 0.0), (7, 0.0), (0, 0.4)])
def test_a_planted_gain_delay_and_lag_show_in_the_turn(delay, lag):
    machine = Machine(vertical_gain=6.0, response_delay=delay, response_lag=lag)
    change = response(SwitchAtSecondRing((70.0, 100.0, 100.0, 130.0, 100.0, 100.0)), machine)
    turn = ((change["head_vertical"] - change["tail_vertical"]) / 10).to_numpy()
    assert np.flatnonzero(np.abs(turn) > 1e-9)[0] == delay

    driven = change["driven"].to_numpy()
    felt = np.maximum(driven - (driven[delay - 1] if delay else 0.0), 0.0)
    if lag:
        felt -= lag * (1 - np.exp(-felt / lag))
    np.testing.assert_allclose(turn, 6.0 * (60 / 600) * felt, atol=0.01)


def test_the_shield_turns_the_way_it_is_bent():
    end = response(SwitchAtSecondRing(articulation=2 - 1j), Machine()).row(-1, named=True)
    assert end["head_horizontal"] > end["tail_horizontal"]
    assert end["head_vertical"] < end["tail_vertical"]


@pytest.mark.parametrize("jacks", [(1.0,) * 5, (0.0,) * 6, (-1.0, *EVEN[1:]), (np.nan, *EVEN[1:])])
def test_impossible_jack_settings_are_refused(jacks):
    with pytest.raises(ValueError, match="Give 6 finite pressures"):
        simulate(2, operator=SwitchAtSecondRing(jacks))


def test_the_operator_holds_settings_for_many_rows(advancing):
    pressures = advancing.select("^jack_pressure_.*$").to_numpy()
    shares = pressures / pressures.mean(axis=1, keepdims=True)
    changes = (np.abs(np.diff(shares, axis=0)).max(axis=1) > 0.05).sum()
    assert 0.3 < changes / 400 < 3


def test_the_operator_pushes_harder_on_the_side_the_shield_points_to(advancing):
    rings = advancing.group_by("ring", maintain_order=True).mean()
    right = rings.select(
        pl.col("jack_pressure_2")
        + pl.col("jack_pressure_3")
        - pl.col("jack_pressure_5")
        - pl.col("jack_pressure_6")
    ).to_series()
    assert np.corrcoef(rings["front_trend_horizontal"][:-2], right[2:])[0, 1] > 0.3


def test_the_shield_snakes_about_the_axis(advancing):
    rings = advancing.group_by("ring", maintain_order=True).mean()
    for name in ("front_trend_horizontal", "front_trend_vertical"):
        trend = rings[name].to_numpy()
        correlation = [np.corrcoef(trend[:-lag], trend[lag:])[0, 1] for lag in range(1, 25)]
        assert correlation[0] > 0.7
        assert min(correlation) < -0.2
