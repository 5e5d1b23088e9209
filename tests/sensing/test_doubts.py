"""Wrong counters, units, dates and tunnels, as a user meets them through imports."""

from datetime import timedelta

import polars as pl
import pytest
from mishaps import DEVIATIONS, PRESSURES, renumbered
from polars.testing import assert_frame_equal

import shieldcast
from shieldcast.errors import InputError
from shieldcast.simulator import simulate

SIZES = {"diameter": 8.84, "ring_width": 1.6, "face_to_tail": 10.0}
STEERED = {"machine": SIZES, "steering": {"confirmed": True}}
CHECKED = "^(time|ring|chainage|advance_speed|thrust|rear_pitch|(head|tail)_[hv].*|jack_.*)$"


@pytest.fixture(scope="module")
def samples(samples):
    """The fewer channels a log has, the quicker it is forecast. These serve every check."""
    return samples.select(pl.col(CHECKED))


@pytest.fixture(scope="module")
def twin():
    """Another tunnel's log, by sample."""
    return simulate(rings=250, seed=7, faults=False).log.select(pl.col(CHECKED))


@pytest.fixture(scope="module")
def twin_rings(twin, ring_log):
    rings = twin.filter(pl.col("advance_speed") >= 1).unique("ring", keep="last").sort("ring")
    return rings.select(ring_log.columns)


def states(folder):
    return {each.channel: each.state for each in shieldcast.forecast_attitude(folder).channels}


def names(folder):
    return [doubt.id for doubt in shieldcast.doubts(folder).doubts]


def assert_holds(folder, log):
    assert_frame_equal(shieldcast.export(folder), log, check_column_order=False, check_dtypes=False)


@pytest.mark.parametrize("typed", [1500, 15, 170, 160])
def test_a_mistyped_ring_is_named_and_takes_no_other_ring_s_place(tmp_path, ring_log, typed):
    log = ring_log.head(200)
    imported = shieldcast.import_files(
        tmp_path, log.with_columns(pl.col("ring").replace(150, typed))
    )
    assert any(f"after ring 149, numbered {typed}" in note for note in imported.notes)
    assert shieldcast.forecast_attitude(tmp_path).ring == 200
    assert_holds(tmp_path, log.remove(ring=150))
    assert set(shieldcast.export(tmp_path, "set-aside")["ring"]) == {typed}


def test_true_gaps_shuffled_rows_and_files_out_of_order_raise_no_doubt(drive, ring_log):
    log = ring_log.remove(pl.col("ring").is_between(60, 130))
    parts = log.filter(pl.col("ring") > 200), log.head(30).sample(fraction=1, shuffle=True, seed=0)
    folder = drive(*parts, log.filter(pl.col("ring").is_between(31, 200)).reverse())
    assert names(folder) == []
    assert_holds(folder, log)


@pytest.mark.parametrize("in_one_file", [True, False])
@pytest.mark.usefixtures("short_replay")
def test_a_reset_counter_overwrites_nothing_and_can_be_counted_on(drive, ring_log, in_one_file):
    early, later = ring_log.head(200), ring_log[200:204].with_columns(pl.col("head_vertical") + 130)
    tables = [early, renumbered(later, 1)]
    folder = drive(*([pl.concat(tables)] if in_one_file else tables), **STEERED)
    assert_holds(folder, early)
    assert states(folder)["head_vertical"] == "outside"
    assert "clear" not in states(folder).values()
    assert "ring counter" in shieldcast.steer(folder).sentence

    assert shieldcast.accept(folder, "counter-200").doubt.rows == 4
    assert shieldcast.report(folder).assessment.quality.rows == 204
    assert_holds(folder, pl.concat([early, later]))


def test_withdrawn_rows_are_as_if_they_never_came_but_later_ones_still_count(drive, ring_log):
    folder = drive(ring_log.head(200))
    before = states(folder)
    drive(renumbered(ring_log[200:203], 1))
    shieldcast.withdraw(folder, "counter-200")
    assert (states(folder), names(folder)) == (before, [])
    drive(renumbered(ring_log[203:206], 1))
    assert set(states(folder).values()) <= {"unknown", "outside"}


def test_a_stuck_counter_does_not_overwrite_its_ring(drive, ring_log):
    stuck = ring_log.head(106).with_columns(pl.col("ring").clip(upper_bound=100))
    folder = drive(stuck)
    assert names(folder) == ["counter-100"]
    assert_holds(folder, ring_log.head(100))


def test_a_second_tunnel_by_ring_is_set_aside_and_a_correction_is_not(drive, ring_log, twin_rings):
    corrected = ring_log.with_columns(DEVIATIONS + 3)
    folder = drive(ring_log, corrected, **STEERED)
    assert names(folder) == []
    drive(twin_rings.head(120))
    assert_holds(folder, corrected)
    assert "another tunnel" in shieldcast.steer(folder).sentence
    shieldcast.accept(folder, "tunnel-250")
    assert_holds(folder, pl.concat([twin_rings.head(120), corrected.slice(120)]))


@pytest.mark.parametrize("later", [timedelta(), timedelta(seconds=20), timedelta(days=30)])
def test_a_second_tunnel_by_time_is_set_aside(drive, samples, twin, later):
    other = twin.filter(pl.col("ring") < 25).with_columns(pl.col("time") + later)
    folder = drive(samples, other.head(1000 if later.days else samples.height + 50), **STEERED)
    assert_holds(folder, samples)
    assert "clear" not in states(folder).values()
    assert "another tunnel" in shieldcast.steer(folder).sentence
    for name in names(folder):
        shieldcast.withdraw(folder, name)
    assert "unknown" not in states(folder).values()


def test_a_counter_reset_among_samples_is_counted_on(drive, samples, changed):
    folder = drive(changed(samples, 18, 20, pl.col("ring") - 17))
    assert_holds(folder, samples)
    assert [doubt.fault for doubt in shieldcast.doubts(folder).doubts] == ["counter"]
    assert "unknown" not in states(folder).values()
    shieldcast.accept(folder, *names(folder))
    assert names(folder) == []
    assert_holds(folder, samples)


@pytest.mark.parametrize("rows", [3, 40])
def test_a_later_file_in_metres_is_converted_alone(drive, ring_log, rows):
    later = ring_log[200 : 200 + rows]
    folder = drive(ring_log.head(200))
    notes = shieldcast.import_files(folder, later.with_columns(DEVIATIONS / 1000)).notes
    assert any("shieldcast accept DRIVE unit-201" in note for note in notes)
    assert "clear" not in states(folder).values()

    shieldcast.accept(folder, "unit-201", unit="m")
    assert shieldcast.accept(folder, "unit-201", unit="m").doubt is None
    drive(ring_log.slice(200 + rows))
    assert_holds(folder, ring_log)
    assert names(folder) == []


@pytest.mark.parametrize("change", [DEVIATIONS / 1000, DEVIATIONS * 0, DEVIATIONS * 0 - 9999])
def test_a_suspect_value_never_replaces_a_good_one(drive, ring_log, change):
    folder = drive(ring_log, ring_log[100:104].with_columns(change))
    assert_holds(folder, ring_log)


def test_pressures_in_mpa_get_a_note_and_no_advice_until_accepted(drive, ring_log):
    advised = shieldcast.steer(drive(ring_log, **STEERED)).groups
    shieldcast.undo(folder := drive())
    drive(ring_log.with_columns(PRESSURES / 10))
    assert "another unit: jack pressure 1" in shieldcast.steer(folder).sentence
    assert any("another unit" in note for note in shieldcast.import_files(folder).notes)
    shieldcast.accept(folder, "unit-1-jacks")
    assert (
        [each.advised for each in shieldcast.steer(folder).groups]
        == [e.advised for e in advised]
        != []
    )


def test_unsigned_negatives_are_not_blamed_on_the_unit(tmp_path, ring_log):
    log = ring_log.with_columns(DEVIATIONS.round() - 10)
    notes = " ".join(shieldcast.import_files(tmp_path, log.with_columns(DEVIATIONS % 65536)).notes)
    assert "unsigned integers" in notes
    assert "Check its unit" not in notes


def test_a_six_group_machine_with_one_unlogged_gets_no_advice(drive, ring_log):
    advice = shieldcast.steer(drive(ring_log.drop("jack_pressure_6"), **STEERED))
    assert (advice.groups, "machine.jack_clock" in advice.sentence) == ([], True)


@pytest.mark.parametrize("row", [0, 700, -1])
@pytest.mark.parametrize("days", [365, -365])
def test_a_row_dated_a_year_out_stays_between_its_neighbours(tmp_path, samples, row, days):
    slip = pl.duration(days=days * (pl.int_range(pl.len()) == row % samples.height))
    notes = shieldcast.import_files(tmp_path, samples.with_columns(pl.col("time") + slip)).notes
    assert any("dated far from those around" in note for note in notes)
    assert_holds(tmp_path, samples)


@pytest.mark.parametrize("order", [(0, 4, 5, 1, 2, 3), (0, 2, 3, 4, 5, 1)])
def test_days_that_are_out_of_order_keep_their_times(drive, samples, order):
    days = [
        part.with_columns(pl.col("time") + timedelta(days=at))
        for at, part in enumerate(samples.iter_slices(samples.height // 6 + 1))
    ]
    assert_holds(drive(pl.concat(days[at] for at in order)), pl.concat(days))


def test_earlier_rings_may_be_imported_second(drive, ring_log):
    assert_holds(drive(ring_log.slice(200), ring_log.head(200)), ring_log)


def test_several_rows_to_each_ring_are_no_stuck_counter(drive, samples):
    thirds = samples.filter(pl.col("advance_speed") >= 1).gather_every(39)
    folder = drive(thirds, log={"rows": "ring"})
    assert "counter" not in [doubt.fault for doubt in shieldcast.doubts(folder).doubts]
    assert_holds(folder, thirds.unique("ring", keep="last", maintain_order=True))


def test_an_overlap_at_a_standstill_is_no_other_tunnel(drive, samples):
    stop = (samples["advance_speed"] == 0).rle_id()
    rows = (stop == stop.filter(samples["advance_speed"] == 0).mode().min()).arg_true()
    later = samples.slice(rows[0] + 1).with_columns(pl.col("time") + timedelta(seconds=20))
    folder = drive(samples.head(rows[-1]), later.with_columns(DEVIATIONS.shift(-1)))
    assert "tunnel" not in [doubt.fault for doubt in shieldcast.doubts(folder).doubts]


def test_accepting_a_mismatch_ends_it(drive, samples, changed):
    log = changed(samples, 16, 20, pl.col("tail_vertical") + 30)
    folder = drive(log.filter(pl.col("ring") < 18))
    assert states(folder)["tail_vertical"] == "unknown"
    shieldcast.accept(folder, *names(folder))
    assert names(drive(log.filter(pl.col("ring") >= 18))) == []


def test_a_ruling_that_cannot_be_made_says_why(drive, ring_log):
    folder = drive(ring_log.head(200), ring_log[200:203].with_columns(DEVIATIONS / 1000))
    with pytest.raises(InputError, match="The latest are unit-201"):
        shieldcast.accept(folder, "unit-5")
    with pytest.raises(InputError, match="bar"):
        shieldcast.accept(folder, "unit-201", unit="bar")
    shieldcast.withdraw(folder, "unit-201")
    assert set(states(folder).values()) == {"unknown"}
    for unit, times in (("cm", 0.01), ("m", 1)):
        shieldcast.accept(folder, "unit-201", unit=unit)
        assert shieldcast.export(folder)["head_vertical"][-1] == pytest.approx(
            times * ring_log["head_vertical"][202]
        )
    assert (folder / "drive.toml").read_text("utf-8").count("[[ruling]]") == 1


@pytest.mark.parametrize("typed", [[221], [301, 302, 303]])
def test_a_ring_typed_too_high_in_a_file_of_its_own_is_not_the_present(drive, ring_log, typed):
    slipped = [renumbered(ring_log[200 + at], ring) for at, ring in enumerate(typed)]
    folder = drive(ring_log.head(200), *slipped, ring_log[200 + len(typed) : 210])
    assert (shieldcast.forecast_attitude(folder).ring, names(folder)) == (210, ["counter-200"])


def test_a_reset_that_comes_a_file_at_a_time_overwrites_nothing(drive, ring_log):
    later = renumbered(ring_log[200:204], 1).with_columns(pl.col("head_vertical") + 130)
    folder = drive(ring_log.head(200), *later.iter_slices(1))
    assert_holds(folder, ring_log.head(200))
    assert states(folder)["head_vertical"] == "outside"


def test_a_short_overlap_from_another_tunnel_overwrites_nothing(drive, ring_log, twin_rings):
    assert_holds(drive(ring_log.head(200), twin_rings[193:220]), ring_log.head(200))


@pytest.mark.parametrize("hours", [-365 * 24, -8, 8, 30 * 24])
def test_a_file_with_the_wrong_date_follows_on_by_its_chainage(drive, samples, hours):
    cut = samples["ring"].search_sorted(16) + 10
    wrong = samples[cut : cut + 60].with_columns(pl.col("time") + timedelta(hours=hours))
    folder = drive(samples.head(cut), wrong)
    assert shieldcast.export(folder)["chainage"].equals(samples["chainage"].head(cut + 60))
    notes = shieldcast.import_files(folder, samples.slice(cut + 60)).notes
    assert any("Check the logger's clock" in note for note in notes)
    assert_holds(folder, samples)


def test_a_sound_drive_exports_an_empty_table_of_what_is_set_aside(drive, samples, tmp_path):
    table = shieldcast.export(drive(samples), "set-aside", tmp_path / "aside.csv")
    assert table["ring"].is_empty()
    assert "fault" in (tmp_path / "aside.csv").read_text("utf-8")
