import tomllib

import numpy as np
import pytest

from shieldcast import JackLayout
from shieldcast.phrases import translated
from shieldcast.settings.schema import MachineSettings

SIX = [12, 2, 4, 6, 8, 10]


def even(groups, places=0):
    return [(12 * (group + places) / groups) % 12 or 12 for group in range(groups)]


def driven(clock, rings=300, seed=0, *, areas=1.0, gains=(60, 30), own=0.08, curve=None):
    """Return head, tail and pressures of a shield whose crew fights a drifting, lurching ground.

    The crew moves each group by `own` apart from the rest, and sets the jacks for a `curve` ahead.
    """
    rng = np.random.default_rng(seed)
    angle = np.radians(30 * np.array(clock))
    levers = np.array([np.sin(angle), np.cos(angle)])
    lead, tail, ground, rows = np.zeros(2), np.zeros(2), np.zeros(2), []
    for ring in range(rings):
        bend = np.zeros(2) if curve is None else curve[ring]
        wanted = (0.4 * lead + 0.03 * tail + bend) / gains + rng.normal(0, 0.04, 2)
        force = np.maximum(1 + 2 * wanted @ levers + rng.normal(0, own, len(clock)), 0.05)
        ground = 0.9 * ground + rng.normal(0, 0.4, 2)
        centre = levers @ force / force.sum()
        tail = tail + 0.15 * lead
        lead = lead + ground + bend + 0.8 * rng.standard_t(3, 2) - gains * centre
        rows.append((tail + lead, tail, 120 * force / areas))
    return [np.array(part) for part in zip(*rows, strict=True)]


def learn(log, listed, areas=None, **more):
    areas = np.ones(len(listed)) if areas is None else areas
    return JackLayout.learn(*log, 30.0 * np.array(listed), areas, 1.0, **more)


@pytest.mark.parametrize("clock", [even(3), even(4, 0.5), SIX, even(16), [12, 2.5, 5, 7, 9.5]])
def test_the_right_layout_agrees(clock):
    found = learn(driven(clock), clock)
    assert (found.state, found.clock) == ("agrees", tuple(clock))


@pytest.mark.parametrize(
    ("true", "listed", "cause"),
    [
        (even(6, 1), SIX, "one place round, 60° clockwise"),
        (even(6, -2), SIX, "2 places round, 120° anticlockwise"),
        (even(6, 0.5), SIX, "half a place round, 30° clockwise"),
        (even(4, 0.5), even(4), "half a place round, 45° clockwise"),
        (even(3, 1), even(3), "one place round, 120° clockwise"),
        (even(16, 4), even(16), "4 places round, 90° clockwise"),
        ([2.5, 5, 7, 9.5, 12], [12, 2.5, 5, 7, 9.5], "one place round"),
        ([12, 10, 8, 6, 4, 2], SIX, "other way round.*counts left as positive"),
        ([2, 12, 10, 8, 6, 4], SIX, "other way round, from another start"),
        ([6, 4, 2, 12, 10, 8], SIX, "top and bottom are exchanged.*down as positive"),
        (even(6, 3), SIX, "opposite its listed position"),
        ([12, 8, 4, 6, 2, 10], SIX, "Groups 2 and 5"),
        ([12, 6, 9, 3], even(4), "another order"),
        (even(4), [12, 6, 9, 3], "another order"),
    ],
)
def test_a_wrong_layout_is_named_and_the_offered_line_mends_it(true, listed, cause):
    log = driven(true)
    found = learn(log, listed)
    assert (found.state, found.clock) == ("disagrees", tuple(true))
    assert all(words in found.sentence for words in cause.split(".*"))

    line = found.sentence.rpartition(": ")[2]
    assert line in translated(found.sentence, "zh")
    assert learn(log, MachineSettings(**tomllib.loads(line)).jack_clock).state == "agrees"


def test_a_scrambled_layout_disagrees_without_an_offer():
    found = learn(driven([12, 6, 1.5, 9, 3, 10.5, 4.5, 7.5], own=0.25), even(8))
    assert (found.state, found.clock) == ("disagrees", None)
    assert "No usual layout" in found.sentence


def test_a_crew_that_moves_groups_only_together_still_shows_a_turned_layout():
    assert learn(driven(even(6, 1), own=0.0), SIX).clock == tuple(even(6, 1))


def test_unequal_areas_are_no_fault_of_the_layout_whether_listed_or_not():
    areas = np.array([0.6, 1, 1, 1.5, 1, 1])
    log = driven(SIX, areas=areas)
    assert learn(log, SIX, areas).state == learn(log, SIX).state == "agrees"
    assert learn(log, even(6, 1), areas).clock == tuple(SIX)


@pytest.mark.parametrize("rings", [20, 30, 60])
def test_a_short_log_never_refutes_the_right_layout(rings):
    logs = (driven(SIX, rings, seed, gains=(15, 10)) for seed in range(25))
    assert "disagrees" not in {learn(log, SIX).state for log in logs}


def test_lost_readings_and_glitches_change_nothing():
    head, tail, pressures = log = driven(SIX)
    head[::11], tail[100:130], pressures[5::17, 2] = np.nan, np.nan, np.nan
    head[40::50] += 300
    pressures[7::23, 1], pressures[200] = 900, 0
    assert learn(log, SIX).state == "agrees"
    assert learn(log, even(6, 1)).clock == tuple(SIX)


def test_a_curve_that_the_crew_steers_for_is_controlled_for():
    curve = np.random.default_rng(1).normal(0, 5, (300, 2))
    log = driven(even(6, 1), curve=curve)
    known = np.stack((curve, np.full_like(curve, np.nan)), axis=-1)
    assert learn(log, SIX, known=known).clock == tuple(even(6, 1))
    assert learn(log, SIX).probability > 100 * learn(log, SIX, known=known).probability


@pytest.mark.parametrize(
    ("part", "value"), [(0, np.nan), (2, np.nan), (2, 0.0), (2, 100.0), (slice(2), 5.0)]
)
def test_a_log_that_says_nothing_is_unknown(part, value):
    log = driven(even(6, 2), 60)
    for values in log[part] if isinstance(part, slice) else [log[part]]:
        values[:] = value
    found = learn(log, SIX)
    assert (found.state, found.clock) == ("unknown", None)
    assert "cannot yet confirm" in found.sentence


def test_pressures_that_have_no_bearing_on_the_turn_are_unknown():
    logs = ([*driven(SIX, 150, seed)[:2], driven(SIX, 150, seed + 50)[2]] for seed in range(8))
    assert {learn(log, SIX).state for log in logs} == {"unknown"}
