import numpy as np
import polars as pl
import pytest

from shieldcast import export, import_files
from shieldcast.errors import InputError, NotEnoughDataError, ShieldcastError


def test_the_summary_says_what_was_mapped_and_left_out(tmp_path, write):
    file = write("a.csv", "环号,盾首垂直偏差(m),油温\n1,0.005,40\n")
    summary = import_files(tmp_path / "drive", file)
    assert [(c.header, c.channel, c.unit, c.multiplier) for c in summary.mapped] == [
        ("环号", "ring", "", 1),
        ("盾首垂直偏差(m)", "head_vertical", "m", 1000),
    ]
    assert (summary.added, summary.left_out, summary.rows) == (["a.csv"], ["油温"], 1)
    assert summary.notes == []


def test_a_correction_wins_and_importing_it_again_changes_nothing(drive, write, contents):
    original = contents(drive / "imports")
    import_files(drive, fix := write("fix.csv", "Ring,Head vertical\n2,60\n"))
    before = contents(drive)
    summary = import_files(drive, fix)
    assert (summary.added, summary.already_there) == ([], ["fix.csv"])
    assert contents(drive) == before
    assert original.items() < before.items()
    assert export(drive)["head_vertical"].to_list() == [5, 60, 7]


@pytest.mark.parametrize(
    "text", ["", "Ring,Thrust\n4,900\n", "Dear all\nSee attached\n", "Ring,Head vertical\n4,\n"]
)
def test_a_bad_file_leaves_the_drive_as_it_was(drive, write, contents, tmp_path, text):
    before = contents(drive)
    with pytest.raises(ShieldcastError, match=r"bad\.csv"):
        import_files(drive, write("bad.csv", text))
    assert contents(drive) == before
    with pytest.raises(ShieldcastError, match=r"bad\.csv"):
        import_files(tmp_path / "new", tmp_path / "bad.csv")
    assert not (tmp_path / "new").exists()


def test_other_channels_are_added_on_request(drive, write):
    file = write("plc.csv", "Ring,Thrust\n2,900\n")
    with pytest.raises(NotEnoughDataError, match="--as log"):
        import_files(drive, file)
    import_files(drive, file, kind="log")
    assert export(drive)["thrust"].to_list() == [None, 900, None]


def test_map_alone_changes_rows_already_imported(drive):
    summary = import_files(drive, columns={"DX": "head_vertical:cm"})
    assert export(drive)["head_vertical"].to_list() == [5, 2.5, 10]
    assert '"Head vertical" is no longer used for head_vertical.' in summary.notes


def test_map_cannot_take_away_the_last_attitude_channel(drive):
    with pytest.raises(NotEnoughDataError, match="no attitude channel"):
        import_files(drive, columns={"Head vertical": "ignore"})


def test_a_new_file_never_makes_an_old_one_clash(tmp_path, write):
    drive = tmp_path / "drive"
    import_files(drive, write("a.csv", "ring,head_vertical,导向俯仰角,俯仰角\n1,5,0.1,0.2\n"))
    summary = import_files(drive, write("b.csv", "ring,head_vertical,俯仰角\n2,5,0.3\n"))
    assert export(drive)["front_pitch"].to_list() == [0.1, None]
    assert '--map "俯仰角=front_pitch"' in summary.notes[0]


def test_simulated_rows_stay_out_of_a_real_drive(drive, write):
    with pytest.raises(InputError, match="mix simulated and real"):
        import_files(drive, write("s.csv", "ring,head_vertical,simulated\n4,5,true\n"))


def test_a_fast_log_is_given_a_longer_step_and_keeps_its_rows(tmp_path, write):
    rows = "".join(f"2024-03-13 08:00:{second:02},{second}\n" for second in range(20))
    summary = import_files(tmp_path / "drive", write("a.csv", "time,head_vertical\n" + rows))
    assert summary.rows == 20
    assert "\nstep_seconds = 60" in (tmp_path / "drive" / "drive.toml").read_text()


def test_what_is_unlike_a_working_machine_is_reported(tmp_path):
    pressure = np.random.default_rng(0).normal([100, 220, 100, 100], 20, (200, 4))
    frame = pl.DataFrame(pressure, schema=[f"jack_pressure_{n}" for n in range(1, 5)]).with_columns(
        thrust=pressure @ [30, 45, 30, 30], front_roll=0.0, torque=3.5
    )
    notes = "\n".join(import_files(tmp_path / "drive", frame).notes)
    assert "front_roll always reads 0" in notes
    assert "torque is often about 3.5 kN·m" in notes
    assert "jack_pressure_2 pushes hardest" in notes
    assert "jack_area = [1.00, 1.50, 1.00, 1.00]" in notes


@pytest.mark.parametrize(
    ("name", "asked", "rows"),
    [
        ("zj_rings.csv", {"DX_DS_1": "head_horizontal"}, 3089),
        ("tsjy_uplift_rings.csv", {"DX_DS_1": "head_horizontal"}, 615),
        ("minute_log.xlsx", {}, 4319),
        ("plc_export.csv", {}, 975),
        ("microtunnel_protocol.csv", {"1": "date", "2": "time", "6": "head_horizontal"}, 377),
    ],
)
def test_public_logs_keep_every_row(real_drives, tmp_path, name, asked, rows):
    assert import_files(tmp_path / "drive", real_drives / name, columns=asked).rows == rows
