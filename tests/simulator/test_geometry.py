"""Deviations, trends, angles and strokes describe one and the same machine."""

import numpy as np
import polars as pl
import pytest

from shieldcast.simulator import simulate

FRONT, REAR, RADIUS = 4.4, 5.6, 350.0
# Chainages clear of the transitions on the 640 m drive, and the curvature there, positive right.
STRETCHES = [((0, 85), 0.0), ((130, 355), 1 / RADIUS), ((425, 640), -1 / RADIUS)]


def crossings(azimuth: pl.Series) -> np.ndarray:
    return np.flatnonzero(np.abs(np.diff(azimuth.to_numpy())) > 180) + 1


@pytest.mark.parametrize(("stretch", "curvature"), STRETCHES)
def test_true_azimuths_and_deviations_fit_the_design_circle(sound, stretch, curvature):
    rows = sound.truth.with_columns(sound.log["chainage"])
    rows = rows.filter(pl.col("chainage").is_between(*stretch))
    head, joint, tail = (rows[f"{p}_horizontal"] / 1000 for p in ("head", "articulation", "tail"))
    front = np.unwrap(np.radians(rows["front_azimuth"].to_numpy()))
    rear = np.unwrap(np.radians(rows["rear_azimuth"].to_numpy()))

    # A chord of a circle is parallel to the tangent at its middle.
    chainage = rows["chainage"].to_numpy()
    from_front = front - ((head - joint) / FRONT).to_numpy() - curvature * (chainage - FRONT / 2)
    from_rear = rear - ((joint - tail) / REAR).to_numpy()
    from_rear -= curvature * (chainage - FRONT - REAR / 2)
    assert np.ptp(np.concatenate([from_front, from_rear])) < 1e-5


def test_pitch_is_the_gradient_plus_the_trend(advancing):
    for stretch, gradient in [((0, 270), -8.0), ((380, 640), 8.0)]:
        rows = advancing.filter(pl.col("chainage").is_between(*stretch))
        for body in ("front", "rear"):
            slope = 1000 * np.tan(np.radians(rows[f"{body}_pitch"].to_numpy()))
            np.testing.assert_allclose(slope - rows[f"{body}_trend_vertical"], gradient, atol=0.1)


@pytest.mark.parametrize("plane", ["horizontal", "vertical"])
def test_trends_are_the_slopes_between_the_deviations(advancing, plane):
    head, joint, tail = (advancing[f"{p}_{plane}"] for p in ("head", "articulation", "tail"))
    np.testing.assert_allclose(advancing[f"front_trend_{plane}"], (head - joint) / FRONT, atol=0.01)
    np.testing.assert_allclose(advancing[f"rear_trend_{plane}"], (joint - tail) / REAR, atol=0.01)


@pytest.mark.parametrize("plane", ["horizontal", "vertical"])
def test_the_shield_travels_where_it_points(advancing, plane):
    rings = advancing.group_by("ring", maintain_order=True).mean()
    slope = ((rings[f"head_{plane}"] - rings[f"tail_{plane}"]) / (FRONT + REAR)).to_numpy()
    travel = np.gradient(rings[f"articulation_{plane}"].to_numpy(), 1.6)
    assert np.polyfit(slope, travel, 1)[0] == pytest.approx(1.0, abs=0.25)


def test_articulation_strokes_give_the_angle_between_the_bodies(sound):
    upper_right, lower_right, lower_left, upper_left = (
        sound.log[f"articulation_stroke_{n}"].to_numpy() / 1000 for n in range(1, 5)
    )
    side = sound.machine.jack_radius * np.sqrt(2)
    right = np.degrees((upper_left + lower_left - upper_right - lower_right) / 2 / side)
    up = np.degrees((lower_left + lower_right - upper_left - upper_right) / 2 / side)
    truth = sound.truth
    turn = ((truth["front_azimuth"] - truth["rear_azimuth"]).to_numpy() + 180) % 360 - 180
    np.testing.assert_allclose(right, turn, atol=0.006)
    np.testing.assert_allclose(up, truth["front_pitch"] - truth["rear_pitch"], atol=0.006)


@pytest.mark.parametrize(("stretch", "curvature"), STRETCHES)
def test_jacks_on_the_outside_of_a_curve_travel_further(advancing, stretch, curvature):
    lead = pl.col("jack_stroke_5") - pl.col("jack_stroke_3")  # lower left less lower right
    rings = advancing.filter(pl.col("chainage").is_between(*stretch)).group_by("ring")
    gained = rings.agg(gained=lead.last() - lead.first())["gained"].mean()
    apart = 2 * 4.05 * np.sin(np.radians(60))
    assert gained == pytest.approx(1600 * apart * curvature, abs=2)


@pytest.mark.parametrize("rings", [30, 31, 75, 200])
@pytest.mark.parametrize("seed", [0, 1])
def test_azimuth_crosses_north_in_a_curve_and_again_in_the_last_15_percent(rings, seed):
    drive = simulate(rings, seed)
    rows = drive.log.with_columns(drive.truth["section"]).filter(pl.col("advance_speed") >= 1)
    for name in ("front_azimuth", "rear_azimuth"):
        assert drive.log[name].is_between(0, 360, closed="left").all()
        assert drive.truth[name].is_between(0, 360, closed="left").all()
        sections = set(rows["section"].gather(crossings(rows[name])))
        assert "right" in sections
        assert "straight" not in sections
    assert crossings(rows["front_azimuth"]).max() > 0.85 * rows.height


def test_start_azimuth_sets_the_straight():
    log = simulate(30, start_azimuth=90.0).log
    assert log["front_azimuth"][0] == pytest.approx(90.0, abs=0.1)
    assert len(crossings(log["front_azimuth"])) == 0
