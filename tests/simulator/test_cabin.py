"""An outside controller sees what the log shows, and can take over from the crews."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shieldcast.simulator import Display, Machine, Settings, draw_conditions, simulate

UNEQUAL = Machine(jack_bearings=(0.0, 90.0, 180.0, 270.0), jack_areas=(3.0, 4.0, 5.0, 4.0))
Readings = tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...], complex]


def readings(display: Display) -> Readings:
    return display.pressures, display.strokes, display.tail_gaps, display.articulation


@dataclass
class Watcher:
    """Holds one setting, and notes what it is shown."""

    settings: Settings
    displays: list[Display] = field(default_factory=list)
    seen: list[Readings] = field(default_factory=list)

    def steer(self, display: Display) -> Settings:
        self.displays.append(display)
        self.seen.append(readings(display))
        return self.settings


def test_the_display_agrees_with_the_log():
    watcher = Watcher(Settings((90.0, 100.0, 120.0, 110.0)))
    drive = simulate(8, machine=UNEQUAL, operator=watcher)
    pressures, strokes, gaps, joint = (np.array(v[1:]) for v in zip(*watcher.seen, strict=True))
    steps = np.flatnonzero(drive.log["advance_speed"].to_numpy() >= 1)
    before, last_step = steps[1:] - 1, steps[:-1]

    np.testing.assert_allclose(drive.log.select("^jack_stroke_.*$")[before], strokes, atol=2)
    np.testing.assert_allclose(drive.gaps[before], gaps, atol=2.5)
    logged = drive.log.select("^jack_pressure_.*$")[last_step]
    np.testing.assert_allclose(logged, pressures, rtol=0.04)
    truth = drive.truth[before]
    turn = ((truth["front_azimuth"] - truth["rear_azimuth"]).to_numpy() + 180) % 360 - 180
    rise = (truth["front_pitch"] - truth["rear_pitch"]).to_numpy()
    np.testing.assert_allclose(joint, 1000 * (np.radians(turn) + 1j * np.radians(rise)), atol=0.1)


def test_a_kept_display_goes_on_showing_its_own_moment():
    watcher = Watcher(Settings((100.0,) * 6))
    simulate(4, operator=watcher, handover=2)
    assert [readings(display) for display in watcher.displays] == watcher.seen


def test_the_crews_steer_until_the_handover():
    watcher = Watcher(Settings((100.0,) * 6))
    crews, handed = simulate(40, seed=3), simulate(40, seed=3, operator=watcher, handover=30)
    rows = int((crews.log["ring"] < 30).sum())
    for table in ("log", "truth", "gaps", "grout"):
        assert_frame_equal(*(getattr(d, table)[:rows] for d in (crews, handed)), check_exact=True)
    assert watcher.displays[0].chainage == pytest.approx(29 * 1.6)
    assert np.ptp(handed.log.select("^jack_pressure_.*$").row(rows)) < 6
    assert not crews.truth.equals(handed.truth)


def test_the_crews_keep_the_articulation_fitted_when_it_is_left_to_them():
    crews = simulate(30)
    left = simulate(30, operator=Watcher(Settings((100.0,) * 6, None)))
    strokes = pl.col("^articulation_stroke_.*$")
    assert_frame_equal(crews.log.select(strokes), left.log.select(strokes))


def test_equal_pressures_on_unequal_groups_act_like_unequal_pressures():
    equal = Machine(jack_bearings=UNEQUAL.jack_bearings)
    by_area = simulate(6, machine=UNEQUAL, operator=Watcher(Settings((1.0,) * 4)))
    by_pressure = simulate(6, machine=equal, operator=Watcher(Settings((3.0, 4.0, 5.0, 4.0))))
    assert_frame_equal(by_area.truth, by_pressure.truth)
    assert_frame_equal(by_area.rings, by_pressure.rings)
    np.testing.assert_allclose(by_area.log["thrust"], by_pressure.log["thrust"], rtol=0.01)

    pressures = by_area.log.select("^jack_pressure_.*$").to_numpy()
    areas = 0.33 * np.array([0.75, 1.0, 1.25, 1.0])
    np.testing.assert_allclose(by_area.log["thrust"], 100 * pressures @ areas, atol=0.51)


@pytest.mark.parametrize("handover", [0, 6])
def test_a_handover_outside_the_drive_is_refused(handover):
    with pytest.raises(ValueError, match="handover must be one of the 5 rings"):
        simulate(5, handover=handover)


def test_an_impossible_articulation_is_refused():
    with pytest.raises(ValueError, match="Give a finite angle"):
        simulate(2, operator=Watcher(Settings((100.0,) * 6, complex("nan"))))


@pytest.mark.parametrize("areas", [(1.0,) * 5, (0.0, *(1.0,) * 5), (np.nan,) * 6])
def test_impossible_jack_areas_are_refused(areas):
    with pytest.raises(ValueError, match="jack_areas needs 6 positive areas"):
        Machine(jack_areas=areas)


@dataclass
class Reader:
    """Reads the log now and then, and leaves the steering to the crews."""

    parts: list[pl.DataFrame] = field(default_factory=list)
    since: int = 0

    def steer(self, display: Display) -> None:
        if display.step % 41 == 0:
            self.parts.append(display.log(self.since))
            self.since = display.step


def test_the_log_read_under_way_is_the_log_of_the_finished_drive():
    reader, conditions = Reader(), draw_conditions(2)
    drive = simulate(40, 2, conditions=conditions, operator=reader)
    read = pl.concat(reader.parts)
    whole = drive.log.hstack(drive.gaps).select(read.columns)
    assert_frame_equal(read, whole.head(read.height), check_exact=True)
    starts = np.cumsum([part.height for part in reader.parts])
    assert "frozen" in drive.truth["fault"].gather(starts)
    assert_frame_equal(drive.log, simulate(40, 2, conditions=conditions).log, check_exact=True)


def test_the_crews_take_over_from_the_settings_that_they_find():
    class OneStep:
        def steer(self, display: Display) -> Settings | None:
            return Settings((60.0, 100.0, 100.0, 140.0, 100.0, 100.0)) if not display.step else None

    pressures = simulate(1, operator=OneStep()).log.select("^jack_pressure_[14]$").row(3)
    assert pressures[1] / pressures[0] == pytest.approx(140 / 60, rel=0.05)
