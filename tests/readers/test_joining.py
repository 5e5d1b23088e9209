import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shieldcast.errors import InputError


def by_ring(*rows, header="ring,head_vertical"):
    return header + "\n" + "".join(f"{row}\n" for row in rows)


def timed(*rows, header="head_vertical"):
    return by_ring(*(f"2024-03-13 08:{row}" for row in rows), header=f"time,{header}")


@pytest.mark.parametrize("overlap", [0, 7])
@pytest.mark.parametrize("clock", ["1s", "5m", "1d", None])
def test_a_log_cut_anywhere_and_shuffled_joins_up_again(load, sample_log, clock, overlap):
    whole = sample_log.select("time", "ring", head_vertical=pl.int_range(pl.len()) + 0.5)
    whole = whole.with_columns(pl.col("time").dt.truncate(clock)) if clock else whole.drop("time")
    cut = whole.height // 3
    parts = whole[2 * cut :], whole[: cut + overlap], whole[cut : 2 * cut + overlap]
    assert_frame_equal(load(*parts)[0], whole, check_dtypes=False)


def test_a_later_file_corrects_values_and_rings_and_blanks_erase_nothing(load):
    header = "ring,head_vertical,tail_vertical"
    log, notes = load(
        timed("00,1,5,6", "01,1,7,8", "02,1,9,9", header=header), timed("01,2,70,", header=header)
    )
    assert log.drop("time").rows() == [(1, 5, 6), (2, 70, 8), (1, 9, 9)]
    assert "disagree (1, from time 2024-03-13 08:01:00)" in notes


def test_a_column_added_part_way_is_missing_before(load):
    log, _ = load(timed("00,5"), timed("01,900,6", header="thrust,head_vertical"))
    assert log.drop("time").rows() == [(5, None), (6, 900)]


def test_files_side_by_side_are_matched_by_time(load):
    log, notes = load(timed("00,5", "01,6"), timed("01,950", "00,900", header="thrust"))
    assert log.drop("time").rows() == [(5, 900), (6, 950)]
    assert "disagree" not in notes


def test_tables_by_ring_are_matched_by_ring_whatever_their_times(load):
    starts = timed("00,1,5", "10,2,6", "20,3,7", header="ring,head_vertical")
    ends = timed("05,1,900", "15,2,910", "25,3,920", header="ring,thrust")
    assert load(starts, ends)[0].drop("time").rows() == [(1, 5, 900), (2, 6, 910), (3, 7, 920)]


def test_rings_may_start_below_zero_skip_and_repeat(load):
    log, notes = load(by_ring("-2,1", "-1,2", "0,3", "0,4", "2,5", "3,6", "4,7"))
    assert log.rows() == [(-2, 1), (-1, 2), (0, 4), (2, 5), (3, 6), (4, 7)]
    assert 'log.rows = "sample"' in notes


def test_an_unlabelled_total_below_a_table_by_ring_is_left_out(load):
    log, notes = load(by_ring(*(f"{ring},1" for ring in range(9)), ",9"))
    assert log["head_vertical"].to_list() == [1] * 9
    assert "rows with no ring are left out (1)" in notes


def test_a_ring_written_once_holds_for_the_rows_below(load):
    assert load(by_ring("1,5", ",6", "2,7", ",8"))[0].rows() == [(1, 5), (1, 6), (2, 7), (2, 8)]


def test_samples_listed_newest_first_are_turned_round_within_each_ring(load):
    assert load(by_ring("2,8", "2,7", "1,6", "1,5"))[0]["head_vertical"].to_list() == [5, 6, 7, 8]


def test_files_with_no_time_or_ring_follow_one_another(load):
    header = "head_vertical,thrust"
    log, notes = load(by_ring("5,900", header=header), by_ring("4,900", header=header))
    assert log["head_vertical"].to_list() == [5, 4]
    assert "in the order imported" in notes


def test_files_that_cannot_be_put_in_order_are_named(load):
    with pytest.raises(InputError, match=r'"b\.csv" has no time column'):
        load(timed("00,5"), by_ring("1,5"))


def test_rings_counted_from_strokes_are_the_true_ones(load, sample_log):
    log, notes = load(sample_log.drop("ring"))
    advancing = sample_log["advance_speed"] >= 1
    true = (sample_log["ring"] - sample_log["ring"][0] + 1).filter(advancing)
    assert (log["ring"].filter(advancing) == true).mean() > 0.99
    assert "rings 1 to 12 are counted" in notes
    assert load(sample_log.drop("ring")[:300])[0]["ring"].equals(log["ring"][:300])


def test_a_file_without_rings_counts_on_from_one_with_them(load):
    header = "head_vertical,jack_stroke_1"
    log, notes = load(
        timed("00,40,5,900", "01,40,5,1500", header=f"ring,{header}"),
        timed("02,5,1700", "03,5,300", "04,5,1700", "05,5,300", header=header),
    )
    assert log["ring"].to_list() == [40, 40, 40, 41, 41, 42]
    assert "go on from ring 40" in notes
