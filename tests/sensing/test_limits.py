"""Limits are measured from the design axis, and the target line lies inside them."""

import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast.errors import DriveError


def at_height(height, rings=120):
    rng = np.random.default_rng(0)
    path = {
        f"{station}_{plane}": (
            level * np.minimum(np.arange(rings) / 60, 1) + rng.normal(0, 0.3, rings)
        ).round(2)
        for station in ("head", "tail")
        for plane, level in (("horizontal", 3), ("vertical", height))
    }
    return pl.DataFrame({"ring": np.arange(1, rings + 1), **path})


@pytest.fixture
def floating(drive):
    """Return a maker of a drive whose rings rise 60 mm, with the offset on from ring 40."""

    def make(height, **sections):
        log = at_height(height)
        folder = drive(log.head(40), **{"uplift": {"confirmed": True}} | sections)
        uplift = 60 + np.random.default_rng(1).normal(size=110).round(1)
        shieldcast.import_files(
            folder, log.slice(40), pl.DataFrame({"ring": range(1, 111), "uplift": uplift})
        )
        return folder

    return make


@pytest.mark.parametrize(
    ("height", "state"),
    [
        (-78, "outside"),
        (-45.5, "caution"),
        (-38, "clear"),
        (2, "clear"),
        (27, "caution"),
        (104, "outside"),
    ],
)
def test_an_offset_moves_caution_and_no_limit(floating, height, state):
    folder = floating(height, uplift={"confirmed": True, "cap": 80})
    for outlook in (
        shieldcast.forecast_attitude(folder),
        shieldcast.track_attitude(folder).outlook(),
    ):
        assert (outlook["tail_vertical"].target, outlook["tail_vertical"].state) == (-30, state)


def test_a_cap_that_is_too_large_is_held_with_a_note(floating):
    folder = floating(-30, uplift={"confirmed": True, "cap": 80})
    said = shieldcast.advise_uplift(folder).steering
    assert "uplift.cap is 80 mm in drive.toml, and is held to 30 mm" in said
    assert "leaves up to 30 mm of the uplift uncorrected" in said


def test_a_pair_of_limits_widens_one_side(floating):
    folder = floating(-65, tolerance={"vertical": [-80, 50]})
    each = shieldcast.forecast_attitude(folder)["head_vertical"]
    assert (each.state, each.limit, each.target) == ("clear", 80, -48)
    assert "-80/+50 mm vertically" in shieldcast.report(folder).report.read_text("utf-8")


@pytest.mark.parametrize("limits", [[50, 80], [50, -80], -50, 0])
def test_limits_must_lie_about_the_axis(drive, limits):
    with pytest.raises(DriveError, match=r"tolerance\.vertical.*\[-80, 50\]"):
        shieldcast.forecast_attitude(drive(at_height(0), tolerance={"vertical": limits}))


def test_the_line_is_ramped_from_the_ring_at_which_it_was_confirmed(floating, drive):
    folder = floating(0, uplift={"confirmed": False})
    drive(uplift={"confirmed": True})
    assert [ring.target for ring in shieldcast.advise_uplift(folder).rings[:3]] == [-3, -6, -9]
    assert shieldcast.forecast_attitude(folder)["head_vertical"].target == 0
    drive(at_height(0, 124).slice(120))
    assert shieldcast.forecast_attitude(folder)["head_vertical"].target == -12
    drive(uplift={"cap": 5})
    assert [ring.target for ring in shieldcast.advise_uplift(folder).rings[:4]] == [-9, -6, -5, -5]


def test_the_way_back_begins_where_the_tail_is(floating):
    rings = shieldcast.advise_uplift(floating(-85)).rings
    assert [ring.offset for ring in rings[:2]] == pytest.approx([-82, -79], abs=1)


def test_the_engineer_may_set_the_line_without_a_survey(drive):
    folder = drive(at_height(0), steering={"target": -45})
    tracker = shieldcast.track_attitude(folder)
    later = at_height(0, 135).slice(120)
    targets = [tracker.update(row)["tail_vertical"].target for row in later.to_dicts()]
    assert targets == [max(-3 * n, -30) for n in range(1, 16)]
    drive(later)
    assert shieldcast.forecast_attitude(folder)["tail_vertical"].target == -30
    assert any("held to -30 mm" in note for note in shieldcast.report(folder).assessment.notes)
