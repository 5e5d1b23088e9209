import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shieldcast import export, import_files
from shieldcast.errors import InputError

ROWS = 4


def clean(rings):
    row = pl.int_range(rings * ROWS)
    return pl.select(
        time=datetime(2024, 3, 13) + row * timedelta(minutes=1),
        ring=row // ROWS + 1,
        head_vertical=row * 0.25 + 1,
        thrust=pl.when(row >= ROWS * (rings // 2)).then(row + 9000.0),
    )


def write_rings(folder, log, name="ring_{}.csv", overlap=0, drop=(), title="", encoding="utf-8"):
    folder.mkdir(parents=True, exist_ok=True)
    for ring in log["ring"].unique():
        rows = log[max((ring - 1) * ROWS - overlap, 0) : ring * ROWS].drop(drop)
        text = pl.DataFrame([cells for cells in rows if cells.count()]).write_csv()
        (folder / name.format(ring)).write_text(title.format(ring) + text, encoding=encoding)
    return folder


@pytest.mark.parametrize(
    "form",
    [
        {"overlap": 2},
        {"drop": "ring"},
        {"drop": "ring", "name": "第{}环.csv", "title": "Ring {} export\n", "encoding": "utf-16"},
    ],
    ids=str,
)
def test_a_folder_of_rings_gives_the_whole_log_in_a_few_tables(tmp_path, form):
    folder = write_rings(tmp_path / "logs", clean(240), **form)
    assert len(import_files(tmp_path / "drive", folder).added) == 4
    assert_frame_equal(export(tmp_path / "drive"), clean(240))
    assert not import_files(tmp_path / "drive", folder).added


def test_a_correction_among_many_files_prevails_and_is_reported(load, tmp_path):
    folder = write_rings(tmp_path / "logs", clean(50).drop("thrust"))
    (folder / "ring_7_again.csv").write_text(
        "time,ring,head_vertical\n2024-03-13T00:24:00.000000,7,-3\n"
    )
    log, notes = load(folder)
    assert (log.height, log["head_vertical"][24]) == (200, -3)
    assert "Merged rows disagree (1" in notes


def test_files_out_of_order_and_named_one_by_one_are_stacked_too(tmp_path):
    files = sorted(write_rings(tmp_path / "logs", clean(50), overlap=1).iterdir(), reverse=True)
    assert len(import_files(tmp_path / "drive", *files).added) == 2
    assert_frame_equal(export(tmp_path / "drive"), clean(50))


@pytest.mark.parametrize(
    "name",
    [
        "day_{}.csv",
        "{}.csv",
        "ring_{}-99.csv",
        "ring_9_r{}.csv",
        "steering_{}.csv",
        "ring_{}0.csv",
        "to_ring_{}.csv",
    ],
)
def test_a_number_that_may_not_be_the_ring_is_not_taken_for_it(load, tmp_path, name):
    assert "ring" not in load(write_rings(tmp_path / "logs", clean(6), name, drop="ring"))[0]


def test_what_is_left_out_of_a_folder_is_named(load, tmp_path):
    folder = write_rings(tmp_path / "logs", clean(50).drop("thrust"))
    header = "time,ring,head_vertical\n"
    (folder / "ring_51.csv").write_text(header)
    (folder / "ring_52.csv").write_text(f"{header}2024-03-14T00:00:00,52,5\n2024-03-14T00:01:00,5")
    for name in ("photo.jpg", "~$open.xlsx", ".hidden.csv"):
        (folder / name).write_text("?")
    log, notes = load(folder)
    assert log.height == 201
    assert "Left out: logs/ring_51.csv has no rows" in notes
    assert "logs/ring_52.csv, line 3: the last line is cut short" in notes
    assert 'not named as tables are left out (1): "photo.jpg"' in notes


def test_a_drive_within_the_folder_is_not_imported_into_itself(tmp_path):
    folder = write_rings(tmp_path / "site", clean(2))
    import_files(folder / "drive", folder)
    assert not import_files(folder / "drive", folder).added


def test_an_archive_is_read_through_its_folders_and_never_unpacked_by_their_names(tmp_path):
    log = clean(3)
    log[8:].write_excel(tmp_path / "book.xlsx")
    with zipfile.ZipFile(tmp_path / "inner.zip", "w") as inner:
        inner.writestr("b.csv", log[4:8].write_csv())
    with zipfile.ZipFile(tmp_path / "site.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{tmp_path.as_posix()}/escaped.csv", log[:4].write_csv())
        archive.write(tmp_path / "inner.zip", "march/inner.zip")
        archive.write(tmp_path / "book.xlsx", "march/week 2/c.xlsx")
        archive.writestr("__MACOSX/._c.xlsx", "?")
        archive.writestr("survey.csv", "ring,uplift\n1,12\n")
    imported = import_files(tmp_path / "drive", tmp_path / "site.zip")
    assert imported.added[1:] == [
        "site.zip/march/inner.zip/b.csv",
        "site.zip/march/week 2/c.xlsx",
        "site.zip/survey.csv",
    ]
    assert_frame_equal(export(tmp_path / "drive"), log)
    assert not (tmp_path / "escaped.csv").exists()


def test_a_damaged_archive_is_refused(load, tmp_path):
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as archive:
        archive.writestr("a.csv", "ring,head_vertical\n1,5\n")
    with pytest.raises(InputError, match="cannot be unpacked: it is damaged"):
        load((tmp_path / "site.zip").read_bytes().replace(b"1,5", b"1,6"))


def test_an_hour_that_comes_twice_among_the_files_is_not_merged(load, tmp_path):
    time = datetime(2024, 10, 26, 12, tzinfo=UTC) + pl.int_range(120) * timedelta(minutes=10)
    log = clean(30).drop("thrust").with_columns(time=time.dt.convert_time_zone("Europe/Berlin"))
    local = log.with_columns(pl.col("time").dt.replace_time_zone(None))
    folder = write_rings(tmp_path / "logs", local, drop="ring")
    with pytest.raises(InputError, match="--time-zone"):
        load(folder)
    assert_frame_equal(load(folder, time_zone="Europe/Berlin")[0], log)


def test_many_files_are_each_read_under_both_tiers_of_their_own_header(load, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for ring in range(50):
        tier = "Head,,Tail" if ring < 25 else "Tail,,Head"
        text = f",{tier},\nRing,Vertical,Horizontal,Vertical,Horizontal\n{ring},5,9,1,2\n"
        (folder / f"{ring}.csv").write_text(text)
    assert load(folder)[0]["head_vertical"].to_list() == [5] * 25 + [1] * 25
