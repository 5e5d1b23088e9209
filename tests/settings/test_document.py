import tomllib

from shieldcast.readers.units import Column
from shieldcast.settings import document

TEXT = """\
[tolerance]
vertical = 35  # 按合同

[columns]
"Head vertical" = {channel = "head_vertical"}
DX = {channel = "thrust"}
"""


def test_an_edit_keeps_comments_and_the_spelling_of_headers():
    edited = document.with_values(TEXT, "log", {"step_seconds": 60})
    edited = document.with_columns(edited, {"HEAD VERTICAL": Column(channel="tail_vertical")})
    assert "vertical = 35  # 按合同" in edited
    assert tomllib.loads(edited) == {
        "tolerance": {"vertical": 35},
        "columns": {"Head vertical": {"channel": "tail_vertical"}, "DX": {"channel": "thrust"}},
        "log": {"step_seconds": 60},
    }


def test_an_empty_edit_changes_nothing():
    assert document.with_values(TEXT, "log", {}) == document.with_columns(TEXT, {}) == TEXT
    assert document.without_columns(TEXT, set(), set()) == (TEXT, [])
