import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from shieldcast import from_frames
from shieldcast.sensing.drives import judged
from shieldcast.sensing.layout import StepLayout
from shieldcast.sensing.motion import Axis
from shieldcast.settings.schema import DriveSettings
from shieldcast.tunnel.rings import by_ring, ring_chainage

NAN = np.nan
RINGS = np.array([10.0, 11, 12, 14, 15])


def placed(faces, **machine):
    return ring_chainage(DriveSettings(machine=machine), RINGS, np.array(faces, dtype=float))


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("width", [1.5, None])
def test_rings_lie_behind_the_face_and_carry_on_ahead(way, width):
    faces = 1000 + way * np.array([0, 1.5, NAN, 6, NAN])
    found = placed(faces, face_to_tail=9, ring_width=width)
    assert_allclose(found, 1000 + way * np.array([-9, -7.5, -6, -3, -1.5]))


def test_settings_place_a_log_with_no_chainage():
    machine = {"ring_width": 2, "first_ring": 11, "first_ring_chainage": 500}
    assert_allclose(placed([NAN] * 5, **machine), [498, 500, 502, 506, 508])
    backwards = placed([NAN] * 5, **machine, chainage_direction="decreasing")
    assert_allclose(backwards, [502, 500, 498, 494, 492])
    assert np.isnan(placed([NAN] * 5, ring_width=2)).all()


def test_a_later_ring_moves_no_earlier_one():
    now, later = (placed([50, 48, NAN, *rest], face_to_tail=9) for rest in ([NAN] * 2, [90, 99]))
    assert_allclose(now[:3], later[:3])


AXIS = pl.DataFrame(
    {"chainage": [1000, 1100, 2000, 2100], "easting": [0, 100, 100, 200], "northing": 0.0}
)
"""The axis runs due east, and its chainage jumps from 1,100 to 2,000 after 100 m."""

CROSSINGS = {
    "increasing": [1095, 1097, 1099, 2001, 2003],
    "decreasing": [2003, 2001, 1099, 1097, 1095],
}


@pytest.mark.parametrize(("direction", "expected"), CROSSINGS.items())
def test_rings_are_counted_along_the_axis_and_the_face_is_ahead_of_them(direction, expected):
    machine = {
        "ring_width": 2.0,
        "face_to_tail": 9.0,
        "first_ring_chainage": expected[0],
        "chainage_direction": direction,
    }
    log = pl.DataFrame({"ring": range(1, 6), "head_vertical": [3.0, 4, 5, 4, 3]})
    tunnel = judged(from_frames(log, AXIS, settings={"machine": machine}))
    assert_allclose(tunnel.ring_chainage(np.arange(1.0, 6), np.full(5, NAN)), expected)

    layout = StepLayout.of(tunnel.judged.layout, tunnel.settings)
    faces = tunnel.route.chainage(Axis.of(tunnel, layout).face(layout.matrix(log)))
    first, step = (2004, 2) if direction == "increasing" else (1094, -2)
    assert_allclose(faces, first + step * np.arange(5))


def test_a_ring_behind_the_face_lies_before_an_equation_that_the_face_has_crossed():
    faces = np.array([2002.0, 2006, 2010, 2014])
    log = pl.DataFrame({"ring": [1, 3, 5, 7], "chainage": faces, "head_vertical": [3.0, 4, 5, 4]})
    tunnel = judged(from_frames(log, AXIS, settings={"machine": {"face_to_tail": 9.0}}))
    assert_allclose(tunnel.ring_chainage(log["ring"].to_numpy(), faces), [1093, 1097, 2001, 2005])


def test_the_axis_gives_the_direction_of_drive_where_the_settings_do_not():
    log = pl.DataFrame({"ring": [1, 2, 3], "chainage": [1050.0, 1048, 1046], "head_vertical": 3.0})
    machine = {"ring_width": 2.0, "first_ring_chainage": 1059.0}
    tunnel = judged(from_frames(log, AXIS, settings={"machine": machine}))
    assert_allclose(tunnel.ring_chainage(np.arange(1.0, 4), np.full(3, NAN)), [1059, 1057, 1055])


def test_a_ring_s_typical_value_is_the_median_of_its_advancing_rows():
    log = pl.DataFrame(
        {
            "ring": [2, 2, 2, 2, 1, 1, None],
            "advance_speed": [30, 30, None, 0, 30, 30, 30],
            "thrust": [10.0, 900, 12, 0, 20, 22, 5],
        }
    )
    assert by_ring(log, "sample", ["thrust"]).rows() == [(1, 21), (2, 12)]
