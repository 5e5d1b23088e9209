import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from shieldcast.geometry.cross_section import (
    NoCircleError,
    clock_bearing,
    even_bearings,
    fit_ring,
    jack_levers,
    thrust_centre,
)

CENTRE = np.array([452_000.0, 4_539_000.0, -17.0])


def ring(degrees, azimuth=40, pitch=3, scatter=0.0):
    angle = np.radians(degrees)
    upright = 2.9 * np.column_stack([np.sin(angle), 0 * angle, np.cos(angle)])
    noise = np.random.default_rng(0).normal(0, scatter, upright.shape)
    return CENTRE + Rotation.from_euler("xz", [pitch, -azimuth], True).apply(upright) + noise


@given(st.floats(0, 360), st.floats(-30, 30), st.sampled_from([110, 180, 315]), st.integers(4, 40))
def test_whole_and_partial_rings_give_their_centre_in_any_plane(azimuth, pitch, arc, count):
    fit = fit_ring(ring(np.linspace(-60, arc - 60, count), azimuth, pitch))
    assert np.abs(fit.centre - CENTRE).max() < 1e-6
    assert fit.radius == pytest.approx(2.9)
    assert fit.used.all()


@pytest.mark.parametrize("count", [6, 8, 30])
@pytest.mark.parametrize("slip", [0.03, 0.1, 1, 1000, 1e6])
def test_a_stray_point_does_not_move_the_centre(count, slip):
    points = ring(np.linspace(0, 360, count, endpoint=False), scatter=0.001)
    points[0, 2] += slip
    fit = fit_ring(points)
    assert np.flatnonzero(~fit.used).tolist() == [0]
    assert np.abs(fit.centre - CENTRE).max() < 0.002


def test_several_strays_are_all_left_out():
    points = ring(np.arange(0, 360, 30), scatter=0.001)
    points[[1, 2, 7]] += [[0, 0, 0.5], [10, 0, 0], [0, -1, 0]]
    assert np.flatnonzero(~fit_ring(points).used).tolist() == [1, 2, 7]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (ring([0, 120, 240]), "fewer than 4"),
        (ring([0, 10, 20, 30, 40], scatter=0.001), "too little of the ring"),
        (ring([-2, 2, 178, 182]), "too little of the ring"),
        (CENTRE + np.outer(range(5), [1, 0, 0]), "one line"),
        (ring([0, 90, 180, 270]) + np.outer([1, 0, 0, 0], [0, 0, 1]), "too few of its points"),
    ],
)
def test_points_that_fix_no_centre_are_not_guessed_from(points, cause):
    with pytest.raises(NoCircleError, match=cause):
        fit_ring(points)


def test_thrust_acts_towards_the_jacks_that_push_hardest():
    levers = jack_levers(even_bearings(4))
    force = np.array([[1, 1, 1, 1], [0, 5, 0, 0], [1, 2, 5, 2], [0, 0, 0, 0], [1, np.nan, 1, 1]])
    expected = [[0, 0], [1, 0], [0, -0.4], [np.nan] * 2, [np.nan] * 2]
    assert_allclose(thrust_centre(force, 1.0, levers), expected, atol=1e-12)


def test_nine_o_clock_is_left_and_twelve_is_the_crown():
    assert_allclose(
        jack_levers([clock_bearing(9), clock_bearing(12)]), [[-1, 0], [0, 1]], atol=1e-12
    )
