from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from shieldcast.errors import DriveError, NotEnoughDataError
from shieldcast.sensing.drives import judged
from shieldcast.simulator import simulate
from shieldcast.uplift.features import CANDIDATES, volume_by_ring
from shieldcast.uplift.readings import ring_table

PUMPED = [6.0, 7.5, 5.0, 6.5, 8.0, 6.0, 7.0, 5.5, 6.0]
RING = np.repeat(np.arange(9), 10)
COUNTED = np.outer(PUMPED, np.linspace(0.1, 1, 10)).ravel()
RUNNING = COUNTED + np.repeat(np.cumsum([0, *PUMPED[:-1]]), 10)


def volumes(ring, counter):
    found = volume_by_ring(pl.DataFrame({"ring": ring, "v": counter}), "v")
    return found.sort("ring")["v"].to_list()


@pytest.mark.parametrize(
    ("ring", "counter"),
    [
        (RING, COUNTED),
        (RING, RUNNING),
        (RING, np.where(np.arange(90) == 44, 0, RUNNING)),
        (RING, np.repeat(PUMPED, 10)),
        (RING, np.where(np.arange(90) == 44, 65535, COUNTED)),
        (RING, np.where(np.arange(90) == 44, 1, RUNNING)),
        (range(9), PUMPED),
        (range(9), np.cumsum(PUMPED)),
    ],
    ids=[
        "resets",
        "runs on",
        "drops out",
        "total in each row",
        "spike",
        "dip",
        "ring totals",
        "running totals",
    ],
)
def test_every_kind_of_counter_gives_the_volume_pumped(ring, counter):
    assert volumes(ring, counter) == pytest.approx(PUMPED)


def test_totals_that_creep_up_are_not_a_counter():
    creeping = 1 + 0.01 * np.arange(40)
    assert volumes(range(40), creeping) == pytest.approx(creeping)


def test_a_wild_figure_or_a_part_ring_leaves_the_present_grouting_alone(walked):
    ring = np.repeat(np.arange(1, 41), 10)
    pumped = np.tile(np.linspace(0.6, 6, 10), 40) * np.where(ring >= 36, 1 + 9 * (ring % 2), 1)
    log = pl.DataFrame({"ring": ring, "grout_volume": pumped})[:-8]
    walk = walked(log, pl.DataFrame({"ring": range(1, 20), "uplift": 40.0}))
    assert walk.fused.values[34:40, 0] == pytest.approx(6)


def test_a_running_total_says_nothing_of_the_ring_after_a_gap():
    assert volumes([1, 2, 5, 6], [900.0, 906, 925, 932]) == [None, 6, None, 7]


def test_a_simulated_drive_has_all_twenty_candidates_and_its_true_grouting(drive_from):
    made = simulate(30, seed=3)
    log = made.log.hstack(made.grout.drop("time", "ring")).with_columns(torque=3000.0)
    sizes = {"ring_width": 1.6, "face_to_tail": 10.0, "diameter": 8.84}
    table = ring_table(judged(drive_from(log, made.survey, made.ground, machine=sizes)))
    assert len(CANDIDATES) == 20
    assert [name for name in CANDIDATES if not table[name].count()] == []
    pumped = made.grout.group_by("ring").last().sort("ring")
    upper = pumped["grout_volume_1"] + pumped["grout_volume_6"]
    assert table["upper_grout_volume"].to_list() == pytest.approx(upper.to_list())
    assert table["chainage"].to_list() == pytest.approx(made.rings["chainage"].to_list(), abs=0.01)


def test_face_readings_belong_to_the_ring_built_there_later(site, drive_from):
    log, survey = site(40)
    table = ring_table(
        judged(drive_from(log, survey, machine={"ring_width": 2.0, "face_to_tail": 9.6}))
    )
    assert table["thrust"].to_list() == [None] * 5 + log["thrust"][:-5].to_list()


@pytest.mark.parametrize(
    ("ports", "clock", "expected"),
    [
        (6, None, (1 + 6, 2 + 5, 3 + 4)),
        (8, None, (1 + 8, 2 + 3 + 6 + 7, 4 + 5)),
        (4, None, (1 + 4, None, 2 + 3)),
        (4, [6, 9, 12, 3], (3, 2 + 4, 1)),
    ],
)
def test_ports_are_grouped_by_their_clock_positions(drive_from, ports, clock, expected):
    log = pl.DataFrame(
        {"ring": range(5), **{f"grout_volume_{n}": float(n) for n in range(1, ports + 1)}}
    )
    table = ring_table(judged(drive_from(log, machine={"grout_clock": clock} if clock else {})))
    assert (
        table.select("^(upper|middle|lower)_grout_volume$")[
            "upper_grout_volume", "middle_grout_volume", "lower_grout_volume"
        ].row(0)
        == expected
    )


def test_too_few_clock_positions_are_refused(site, drive_from):
    with pytest.raises(DriveError, match="grout_clock: it lists 2 ports, but the log has 6"):
        ring_table(judged(drive_from(site(40)[0], machine={"grout_clock": [1, 11]})))


def test_net_buoyancy_is_archimedes_less_the_lining(site, drive_from):
    log = site(40)[0].with_columns(grout_density=1.8)
    table = ring_table(
        judged(drive_from(log, machine={"lining_diameter": 6.2, "lining_thickness": 0.35}))
    )
    lift, weight = 1.8 * 9.81 * np.pi * 3.1**2, 25 * np.pi * (3.1**2 - 2.75**2)
    assert table["net_buoyancy"][0] == pytest.approx(lift - weight, rel=1e-3)


def test_an_unread_ring_takes_the_age_that_was_usual_when_it_was_built(site, drive_from):
    log, survey = site(80)
    late = pl.when(pl.col("ring") > 50).then(timedelta(hours=30)).otherwise(timedelta())
    survey = survey.with_columns(pl.col("time") + late).filter(pl.col("ring") != 45)
    hours = ring_table(judged(drive_from(log, survey)))["hours_since_grouting"]
    assert (hours[43], hours[44], hours[55]) == (25, 25, 55)


def test_the_stable_reading_is_the_first_after_a_day(site, drive_from):
    log, survey = site(40, ages=(8, 16, 25, 40))
    first = survey.sort("time").filter(ring=10)["uplift"][2]
    assert ring_table(judged(drive_from(log, survey)))["uplift"][9] == first


def test_without_times_it_is_the_first_ten_rings_behind(site, drive_from):
    log = site(40)[0].drop("time")
    rows = [(ring, ring + back, 3.0 * back) for ring in range(1, 20) for back in (4, 11, 15)]
    survey = pl.DataFrame(rows, ["ring", "shield_ring", "uplift"], orient="row")
    assert set(ring_table(judged(drive_from(log, survey)))["uplift"].drop_nulls()) == {33}


def test_a_ring_held_in_the_tail_by_a_standstill_is_not_stable_yet(drive_from):
    hours = [3 * ring + 72 * (ring > 20) for ring in range(1, 61)]
    start = datetime(2024, 1, 1, 0, 30)
    times = [start + timedelta(hours=h) for h in hours]
    log = pl.DataFrame({"ring": range(1, 61), "time": times, "grout_volume": 6.0})
    survey = pl.concat(
        log.select("ring", pl.col("time") + timedelta(hours=after), uplift=value)
        for after, value in ((30, 2.0), (110, 40.0))
    )
    uplift = ring_table(judged(drive_from(log, survey)))["uplift"]
    assert uplift[17:21].to_list() == [2, 40, 40, 2]


def test_a_log_with_no_rings_is_refused(drive_from):
    with pytest.raises(NotEnoughDataError, match="no log with ring numbers"):
        ring_table(judged(drive_from(pl.DataFrame({"head_vertical": np.arange(40.0)}))))
