import re

import pytest

from shieldcast.errors import DriveError
from shieldcast.settings import document
from shieldcast.settings.schema import DriveSettings, MachineSettings, parse_settings


def test_every_setting_shown_in_the_template_can_be_switched_on(tmp_path):
    text = re.sub(r"(?m)^# (\w+ = )", r"\1", document.template())
    assert parse_settings(text, tmp_path).machine.diameter == 8.84


def test_jack_groups_are_evenly_spaced_unless_placed():
    names = ["jack_pressure_2", "jack_pressure_4"]
    assert MachineSettings().jacks(names) == ((90, 270), (1, 1))
    assert MachineSettings(jack_clock=(1, 2, 3, 6), jack_area=(1, 2, 3, 4)).jacks(names) == (
        (60, 180),
        (2, 4),
    )
    with pytest.raises(DriveError, match=r"machine\.jack_area: it lists 2"):
        MachineSettings(jack_area=(1, 1)).jacks(names)


def test_limits_and_overrides():
    settings = DriveSettings(tolerance={"vertical": 30}).overridden(
        "forecast", horizon=8, model=None
    )
    names = ("head_horizontal", "tail_vertical", "rear_roll", "front_pitch")
    corridors = map(settings.tolerance.corridor, names)
    assert [each and each.high for each in corridors] == [50, 30, 3, None]
    assert (settings.forecast.horizon, settings.forecast.model) == (8, "online")


def test_reading_without_the_columns_leaves_them_for_the_next_reader(tmp_path):
    text = '[columns]\nDX = {channel = "head_vertical"}\n'
    assert parse_settings(text, tmp_path, with_columns=False).columns == {}
    assert parse_settings(text, tmp_path).columns["DX"].channel == "head_vertical"
