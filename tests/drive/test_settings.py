import re

import pytest

from shieldcast import export, import_files
from shieldcast.errors import DriveError, InputError

LINE = '{channel = "head_vertical"}'


def test_a_corrected_line_takes_effect_with_no_new_import(drive, edit):
    edit(LINE, '{channel = "tail_vertical", unit = "cm", sign = -1}')
    assert export(drive).to_dict(as_series=False) == {
        "ring": [1, 2, 3],
        "tail_vertical": [-50, -60, -70],
    }


def test_an_import_keeps_what_the_user_wrote(drive, edit, write):
    edit("horizontal = 50 ", "horizontal = 35 # 按合同")
    import_files(drive, write("b.csv", "Ring,Tail vertical\n4,5\n"))
    assert "horizontal = 35 # 按合同" in (drive / "drive.toml").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon = 5", "horizon = 0", "forecast.horizon: it should be greater"),
        ("horizon = 5", "horizn = 5", "forecast.horizn: there is no such setting"),
        ('"online"', "online", r"line \d+"),
        ('# time_zone = "Asia/Shanghai"', 'time_zone = "China"', "log.time_zone"),
        (LINE, '{channel = "head_verticle"}', "Head vertical: .*Did you mean head_vertical"),
        (LINE, '"head_vertical"', re.escape(f"write it as {LINE}")),
        (LINE, LINE + '\nRING = {channel = "ignore"}', "are the same header"),
    ],
)
def test_a_fault_names_its_key(drive, edit, old, new, message):
    edit(old, new)
    with pytest.raises(DriveError, match=rf"drive\.toml.*{message}"):
        export(drive)


@pytest.mark.parametrize("fault", [f"{LINE}\nDX = {LINE}", '{channel = "head_verticle"}'])
def test_map_mends_a_broken_column_map(drive, edit, fault):
    edit(LINE, fault)
    with pytest.raises((InputError, DriveError), match=r"drive\.toml"):
        export(drive)
    import_files(drive, columns={"Head vertical": "head_vertical"})
    assert export(drive)["head_vertical"].to_list() == [5, 6, 7]


def test_a_line_that_matches_no_column_is_reported(drive, edit):
    edit(LINE, LINE + '\nDY = {channel = "thrust"}')
    assert 'maps "DY", which no imported file has' in import_files(drive).notes[0]


def test_a_file_saved_by_notepad_is_read_or_explained(drive):
    path = drive / "drive.toml"
    text = path.read_text(encoding="utf-8")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    import_files(drive, columns={"DX": "tail_vertical"})
    assert export(drive).width == 3
    path.write_text(text, encoding="utf-16")
    with pytest.raises(DriveError, match="not in UTF-8"):
        export(drive)
