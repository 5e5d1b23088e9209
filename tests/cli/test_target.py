import json

import polars as pl

import shieldcast


def test_target_sets_shows_and_clears_a_line(shell):
    shieldcast.import_files("east", pl.DataFrame({"ring": [1, 2, 3], "tail_vertical": [1, 2, 1]}))
    points = "--point ring=3,horizontal=0 --point ring=8,horizontal=10,vertical=-2.5"
    made = shell(f"target east {points} --by", "Li Wei").out
    assert "at ring 3, by Li Wei. Set to:" in made
    assert "10.0 mm right, 2.5 mm low at ring 8" in made
    shown = json.loads(shell("target east --json").out)
    assert shown["rings"][-1] == {"ring": 8, "horizontal": 10, "vertical": -2.5}
    assert [change["by"] for change in shown["history"]] == ["Li Wei"]
    assert "no effect without machine.ring_width" in shell("target east --return-radius 900").out
    cleared = json.loads(shell("target east --clear --return-radius 0 --json").out)
    assert cleared["own_line"] == {"height": None, "points": [], "return_radius": None}
    for line, cause in {
        "--point 8,10": "write it as in ring=140",
        "--point ring=8,vertical=low": "point 1 vertical",
        "--return-radius -5": "return_radius",
        "--by Li": "Nothing is set",
    }.items():
        refused = shell(f"target east {line}")
        assert refused.status == 2
        assert cause in refused.err
