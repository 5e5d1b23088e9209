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
