import numpy as np
import pytest
from numpy.testing import assert_allclose

from shieldcast.settings.schema import DriveSettings
from shieldcast.tunnel.rings import ring_chainage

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
