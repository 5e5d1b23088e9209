from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shieldcast import export, import_files
from shieldcast.drive import exporting
from shieldcast.errors import InputError


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("suffix", [".csv", ".XLSX", ".parquet"])
def test_an_export_imports_again_to_the_same_log(tmp_path, sample_log, suffix, zone):
    night = datetime(2024, 10, 27, tzinfo=UTC if zone else None)
    times = [night + timedelta(seconds=48.25 * row) for row in range(200)]
    frame = sample_log[:200].with_columns(time=pl.Series(times), simulated=True)
    import_files(tmp_path / "one", frame, time_zone=zone)
    log = export(tmp_path / "one", "log", tmp_path / f"out{suffix}")
    assert import_files(tmp_path / "two", tmp_path / f"out{suffix}", time_zone=zone).simulated
    assert log.height == 200
    assert_frame_equal(export(tmp_path / "two"), log, rel_tol=1e-12)


def test_an_export_imported_into_its_own_drive_is_not_converted_twice(tmp_path, write):
    drive, out = tmp_path / "drive", tmp_path / "out.csv"
    file = write("a.csv", "ring,head_vertical\n1,0.005\n2,0.006\n")
    import_files(drive, file, columns={"head_vertical": "-head_vertical:m"})
    export(drive, "log", out)
    assert import_files(drive, out).already_there == ["out.csv"]
    assert export(drive)["head_vertical"].to_list() == [-5, -6]


def test_a_failed_export_keeps_the_file_that_was_there(drive, write, monkeypatch):
    monkeypatch.setattr(exporting, "EXCEL_ROWS", 2)
    out = write("out.xlsx", "earlier")
    with pytest.raises(InputError, match="holds 2 rows, not 3"):
        export(drive, "log", out)
    assert out.read_text() == "earlier"
    with pytest.raises(InputError, match="must end in"):
        export(drive, "log", out.with_suffix(".pdf"))
