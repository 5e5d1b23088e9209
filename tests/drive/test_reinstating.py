import pytest

from shieldcast import export, import_files, undo
from shieldcast.drive.store import Drive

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
