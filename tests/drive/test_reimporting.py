import shutil
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from shieldcast import export, import_files, undo
from shieldcast.cli.commands import app
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError


def test_the_last_import_goes_whole_with_the_lines_that_only_it_brought(drive, write, contents):
    before = contents(drive)
    wrong = write("wrong.csv", "Ring,Head vertical,DY\n3,70,8\n4,80,9\n")
    survey = write("survey.csv", "Ring,Uplift\n1,12\n")
    import_files(drive, wrong, survey, columns={"DY": "thrust"})
    undone = undo(drive)
    assert (undone.removed, undone.withdrawn) == (["wrong.csv", "survey.csv"], ["DY", "Uplift"])
    assert before.items() <= contents(drive).items()
    assert export(drive).rows() == [(1, 5), (2, 6), (3, 7)]
    assert pl.read_parquet(min(undone.kept.glob("*.parquet")))["DY"].to_list() == [8, 9]
    assert "DY" in (undone.kept / "drive.toml").read_text(encoding="utf-8")
    assert import_files(drive, undone.kept).kinds == ["log", "survey"]


def test_a_named_file_goes_and_later_ones_stay(drive, write):
    import_files(drive, write("second.csv", "Ring,Head vertical\n4,8\n"))
    said = CliRunner().invoke(app, ["undo", str(drive), str(drive.parent / "first.csv")]).output
    assert 'Removed "first.csv".' in said
    assert export(drive).rows() == [(4, 8)]
    with pytest.raises(InputError, match=r'named "first\.csv"\. The latest are "second\.csv"'):
        undo(drive, "first.csv")


def test_of_two_files_with_one_name_the_later_goes(drive, write):
    import_files(drive, write("first.csv", "Ring,Head vertical\n3,70\n"))
    undo(drive, "first.csv")
    assert export(drive)["head_vertical"].to_list() == [5, 6, 7]


def test_a_drive_whose_only_import_is_undone_starts_afresh(drive, write):
    assert undo(drive).withdrawn == ["Ring", "Head vertical"]
    import_files(drive, write("right.csv", "Ring,Tail vertical\n1,2\n"))
    assert export(drive).columns == ["ring", "tail_vertical"]


DOWN = {"Level": "-tail_vertical:cm"}


@pytest.fixture
def kept(drive, write):
    """An undone table, in centimetres and with down as positive."""
    import_files(drive, write("down.csv", "Ring,Level\n4,-2\n5,-2.5\n6,-2.2\n"), columns=DOWN)
    return undo(drive).kept


def unlisted(kept):
    """Make the folder as release 0.2.0 wrote it: plain tables beside drive.toml."""
    (kept / "tables.json").unlink()
    for path in kept.glob("*.parquet"):
        pl.read_parquet(path.read_bytes()).drop("^shieldcast: .*$").write_parquet(path)
    return kept


WAYS = {
    "folder": lambda kept: kept,
    "parent": lambda kept: kept.parent,
    "file": lambda kept: next(kept.glob("*.parquet")),
    "zip": lambda kept: Path(shutil.make_archive(kept.parents[2] / "sent", "zip", kept.parent)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("listed", [True, False])
def test_an_undone_table_comes_back_with_its_sign_and_unit(drive, kept, way, listed):
    offered = WAYS[way](kept if listed else unlisted(kept))
    assert import_files(drive, offered).notes == []
    assert export(drive)["tail_vertical"].drop_nulls().to_list() == [20, 25, 22]
    assert import_files(drive, offered).added == []


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("since", [{}, {"Level": "tail_vertical"}, {"Level": "thrust"}])
def test_an_undone_table_changes_the_meaning_of_no_other(drive, write, kept, since, listed):
    import_files(drive, write("up.csv", "Ring,Head vertical,Level\n7,1,30\n"), columns=since)
    before = export(drive)
    notes = import_files(drive, kept if listed else unlisted(kept)).notes
    assert 'is named "Level (restored)"' in notes[0]
    log = export(drive)
    assert log["tail_vertical"][3:6].to_list() == [20, 25, 22]
    others = log.filter(~pl.col("ring").is_between(4, 6))
    assert others.select(each for each in others if each.count()).equals(before)
    assert import_files(drive, kept).added == []
    undo(drive)
    assert export(drive).equals(before)


def test_a_column_that_was_left_out_does_not_compete_when_it_comes_back(drive, write):
    import_files(drive, write("second.csv", "Ring,Head vertical,DX\n4,8,3\n"))
    kept = undo(drive).kept
    import_files(drive, columns={"DX": "head_vertical:cm"})
    import_files(drive, kept)
    assert export(drive)["head_vertical"].to_list() == [5, 2.5, 10, 8]


def test_map_overrides_what_an_undone_table_meant(drive, kept):
    import_files(drive, kept, columns={"Level": "tail_vertical"})
    assert export(drive)["tail_vertical"].drop_nulls().to_list() == [-2, -2.5, -2.2]


def test_an_undone_table_keeps_its_kind_its_decimal_mark_and_its_rows_places(drive, write):
    text = "Site A\n\nRing;Thrust\n1;1.200\n2;fault\n3;900,5\n"
    import_files(drive, write("plc.csv", text), kind="log")
    log, entry = export(drive), Drive.open(drive).entries[-1]
    notes = import_files(drive, undo(drive).kept).notes
    assert export(drive).equals(log)
    assert log["thrust"].to_list() == [1200, None, 900.5]
    assert Drive.open(drive).entries[-1].digest == entry.digest
    assert any("plc.csv" in note and "from row 5" in note for note in notes)


def test_one_table_undone_twice_is_kept_with_each_meaning(drive, kept):
    import_files(drive, drive.parent / "down.csv", columns={"Level": "tail_vertical"})
    for folder, first in ((undo(drive).kept, -2), (kept, 20)):
        import_files(drive, folder)
        assert export(drive)["tail_vertical"][3] == first


@pytest.mark.parametrize("name", ["drive.toml", "tables.json"])
def test_an_undone_table_whose_meaning_is_lost_is_refused(drive, kept, name):
    (kept / name).write_text("[")
    with pytest.raises(InputError, match=name):
        import_files(drive, kept)


CASES = {
    "log": (
        "Ring,Head vertical\n4,8\n5,9\n",
        "Ring,Head vertical\n5,90\n",
        "Ring,Head vertical\n6,1\n5,9\n",
    ),
    "survey": ("Ring,Uplift\n1,12\n2,14\n", "Ring,Uplift\n2,19\n", "Ring,Uplift\n2,14\n3,9\n"),
    "ground": tuple(
        f"Chainage from,Chainage to,Cohesion\n{row}\n"
        for row in ("0,50,20", "10,20,35", "50,90,25")
    ),
    "ring-points": tuple(
        "Ring,Date,Easting,Northing,Elevation\n"
        + "".join(
            f"{ring},2024-03-01,{x},100,{z + up}\n" for x, z in ((3, 0), (0, 3), (-3, 0), (0, -3))
        )
        for ring, up in ((1, 0), (1, 0.02), (2, 0))
    ),
}
"""For each kind: an original, a file that overrules it, and one that does not."""


@pytest.mark.parametrize("kind", CASES)
def test_a_file_is_put_back_in_force_only_if_it_was_overruled(drive, write, contents, kind):
    good, revised, harmless = (write(f"{n}.csv", text) for n, text in enumerate(CASES[kind]))
    import_files(drive, good, kind=kind)
    import_files(drive, harmless, kind=kind)
    before = contents(drive)
    assert import_files(drive, good, kind=kind).already_there == ["0.csv"]
    assert contents(drive) == before

    undo(drive)
    sound = export(drive, kind)
    import_files(drive, revised, kind=kind)
    wrong = export(drive, kind)
    summary = import_files(drive, good)
    assert (summary.added, summary.kinds, summary.already_there) == (["0.csv"], [kind], [])
    assert any("0.csv, which are now in force again" in note for note in summary.notes)
    assert export(drive, kind).tail(sound.height).equals(sound)
    assert import_files(drive, good).already_there == ["0.csv"]
    undo(drive)
    assert export(drive, kind).equals(wrong)


@pytest.fixture
def folder(tmp_path, write):
    """It holds an original and, under a name that comes first, its correction."""
    (tmp_path / "logs").mkdir()
    original = write("logs/b.csv", "Ring,Head vertical\n1,5\n2,6\n3,7\n")
    for file in (original, write("logs/a.csv", "Ring,Head vertical\n2,60\n")):
        import_files(tmp_path / "east", file)
    return tmp_path / "logs"


@pytest.mark.parametrize(
    ("between", "again"),
    [("4,8", []), ("1,50", ["b.csv", "a.csv"]), ("2,99", ["a.csv"])],
)
def test_an_original_and_its_correction_keep_their_order(tmp_path, write, folder, between, again):
    drive = tmp_path / "east"
    assert import_files(drive, folder).added == []
    import_files(drive, write("other.csv", f"Ring,Head vertical\n{between}\n"))
    assert import_files(drive, folder).added == again
    assert export(drive)["head_vertical"][:3].to_list() == [5, 60, 7]
    assert import_files(drive, folder).added == []


def test_a_new_file_overrules_one_that_is_put_back_with_it(drive, write):
    identity = Drive.open(drive).identity
    import_files(drive, write("wrong.csv", "Ring,Head vertical\n1,50\n2,60\n"))
    fix = write("fix.csv", "Ring,Head vertical\n2,16\n")
    assert import_files(drive, fix, drive.parent / "first.csv").added == ["first.csv", "fix.csv"]
    assert export(drive)["head_vertical"].to_list() == [5, 16, 7]
    assert Drive.open(drive).identity == identity


def test_files_with_no_time_or_ring_overrule_nothing(tmp_path, write):
    first, second = (write(f"{n}.csv", f"Head vertical,Thrust\n{n},900\n") for n in (1, 2))
    for file in (first, second, first):
        import_files(tmp_path / "east", file)
    assert export(tmp_path / "east")["head_vertical"].to_list() == [1, 2]
