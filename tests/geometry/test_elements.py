import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from shieldcast.geometry.elements import (
    Equation,
    PlanElement,
    Stationing,
    Vertex,
    VerticalAlignment,
)

curvatures = st.floats(-1 / 50, 1 / 50)


@given(curvatures, curvatures, st.floats(1, 300), st.floats(-7, 7))
def test_an_element_ends_where_its_direction_integrates_to(entry, exit, length, azimuth):
    def direction(along):
        return np.exp(1j * (azimuth + entry * along + (exit - entry) * along**2 / (2 * length)))

    chord, _ = quad(direction, 0, length, complex_func=True, epsabs=1e-7)
    assert abs(PlanElement(5 + 7j, azimuth, length, entry, exit).end - (5 + 7j) - chord) < 1e-5


@pytest.mark.parametrize("apart", [1e-12, 1e-9, 1e-7, 1e-5])
def test_a_clothoid_between_nearly_equal_radii_is_nearly_an_arc(apart):
    arc, clothoid = (PlanElement(0j, 0, 100, 0.01, 0.01 * (1 + each)) for each in (0, apart))
    assert abs(arc.end - clothoid.end) < 1e-6 + 20 * apart


@pytest.mark.parametrize(
    "vertex",
    [Vertex(100, 4, 30, 30), Vertex(100, 4, 20, 50), Vertex.circular(100, 4, 800, 0.04, -0.02)],
)
def test_a_vertical_curve_joins_its_grades_with_no_step_or_corner(vertex):
    station = np.linspace(0, 200, 20_001)
    elevation, gradient = VerticalAlignment([Vertex(0, 0), vertex, Vertex(200, 2)]).at(station)
    assert np.gradient(elevation, station) == pytest.approx(gradient, abs=1e-5)
    assert np.abs(np.diff(gradient)).max() < 1e-4
    assert gradient[[0, -1]] == pytest.approx([0.04, -0.02])


def test_a_circular_vertical_curve_keeps_its_radius_on_steep_grades():
    profile = VerticalAlignment(
        [Vertex(0, 20), Vertex.circular(100, 0, 200, -0.2, 0.2), Vertex(200, 20)]
    )
    along = np.linspace(-35, 35, 15)
    centre = 200 / np.cos(np.arctan(0.2))
    assert np.hypot(along, profile.at(100 + along)[0] - centre) == pytest.approx(200)


def test_stations_run_on_through_gaps_overlaps_and_both_ends():
    stationing = Stationing(0, 300, [Equation(100, 1000), Equation(200, 1090)])
    chainage = np.array([-5, 50, 500, 1050, 1095, 1150, 1200, np.nan])
    expected = [-5, 50, 100, 150, 195, 260, 310, np.nan]
    assert stationing.station(chainage) == pytest.approx(expected, nan_ok=True)
    assert stationing.station(np.array([1095.0]), -1) == [205]
    assert [stationing.stations_of(each) for each in (500, 1095, 1000)] == [[], [195, 205], [100]]
