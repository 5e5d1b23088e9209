"""The engineer's own target line: where it runs, what follows it, and who set it."""

import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast.analysis.answers import Analysis
from shieldcast.api.arguments import open_drive
from shieldcast.drive import commits, target_history
from shieldcast.errors import DriveError, InputError, ShieldcastError
from shieldcast.phrases import translated
from shieldcast.tunnel.target import followed

WIDTH = 1.5


def log_of(first, last, **columns):
    ring = np.arange(first, last + 1)
    noise = np.random.default_rng(first).normal(0, 0.3, (2, len(ring))).round(2)
    planes = {"tail_horizontal": noise[0] - 28, "tail_vertical": noise[1]}
    return pl.DataFrame({"ring": ring, **planes, **{k: f(ring) for k, f in columns.items()}})


def in_memory(points, *frames, machine=None, **steering):
    settings = {
        "machine": {"ring_width": WIDTH} | (machine or {}),
        "steering": {"target_points": points, **steering},
        "forecast": {"horizon": 1},
    }
    return shieldcast.from_frames(*(frames or [log_of(1, 20)]), settings=settings)


def ahead(drive, rings=120):
    """Return the line to the right and up, from the ring being built."""
    return Analysis(open_drive(drive)).target.ahead(np.arange(rings)).T


def least_radius(line):
    """Return the radius in m of the tightest circle through three points in a row."""
    points = WIDTH * np.arange(len(line)) + 1e-3j * line
    a, b = np.diff(points)[:-1], np.diff(points)[1:]
    return 1 / np.max(2 * np.abs((a.conj() * b).imag) / np.abs(a * b * (a + b)))


def by_ring(*points, plane="horizontal"):
    return [{"ring": ring, plane: value} for ring, value in points]


@pytest.fixture
def folder(tmp_path, configure):
    shieldcast.import_files(tmp_path, log_of(1, 20))
    configure(tmp_path, "machine", ring_width=WIDTH)
    return tmp_path


def test_each_plane_runs_straight_between_its_own_points_and_the_last_holds():
    points = [
        {"ring": 15, "horizontal": 0},
        {"ring": 24, "vertical": -6},
        {"ring": 25, "horizontal": 10},
        {"ring": 27, "horizontal": 6},
    ]
    right, up = ahead(in_memory(points), 10)
    assert right.tolist() == [5, 6, 7, 8, 9, 10, 8, 6, 6, 6]
    assert up.tolist() == [0, 0, 0, 0, -3, -6, -6, -6, -6, -6]


def test_a_plane_that_is_not_set_keeps_its_uplift_offset_or_its_height():
    points = by_ring((1, 12))
    assert ahead(in_memory(points, target=-20), 1).tolist() == [[12], [-20]]
    survey = pl.DataFrame({"ring": range(1, 36), "uplift": 20 + np.sin(np.arange(35))})
    settings = {"steering": {"target_points": points}, "uplift": {"confirmed": True}}
    drive = shieldcast.from_frames(log_of(1, 40), survey, settings=settings)
    right, up = ahead(drive, 11)
    assert set(right) == {12}
    assert up[-1] == pytest.approx(-20, abs=2)
    assert up[1:] == pytest.approx([ring.target for ring in shieldcast.advise_uplift(drive).rings])


def test_a_line_too_far_out_or_too_steep_is_held_back_with_a_note():
    line = shieldcast.target_line(in_memory(by_ring((20, 0), (40, -40), (42, 0))))
    right = [ring.horizontal for ring in line.rings]
    assert right[:21] == [max(-2 * n, -30) for n in range(21)]
    assert np.abs(np.diff(right)).max() == 3
    assert right[-1] == 0
    far, steep = line.notes
    assert "horizontal target at ring 40 is -40 mm in drive.toml, and is held to -30 mm" in far
    assert "at ring 42 is reached late" in steep
    assert "target" not in translated(far, "zh") + translated(steep, "zh")


def test_corners_are_rounded_about_their_points_and_straights_are_kept():
    points = by_ring((30, 0), (50, 20), (80, 20))
    right, _ = ahead(in_memory(points, return_radius=15_000))
    sharp = np.interp(np.arange(20, 140), [30, 50], [0, 20])
    assert least_radius(right) == pytest.approx(15_000, rel=0.01)
    assert right[14:27] == pytest.approx(sharp[14:27], abs=1e-5)
    # An arc of radius R through an angle t lies R t² / 8 inside its corner.
    inside = 1000 * 15_000 * (1e-3 / WIDTH) ** 2 / 8
    assert (right - sharp)[[10, 30]] == pytest.approx([inside, -inside], abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_no_line_bends_tighter_than_the_return_radius_or_leaves_its_bounds(seed):
    rng = np.random.default_rng(seed)
    rings, radius = 20 + np.cumsum(rng.integers(1, 25, 6)), float(rng.choice([500, 3000, 20_000]))
    points = by_ring(*zip(rings.tolist(), rng.uniform(-45, 45, 6).tolist(), strict=True))
    right, _ = ahead(in_memory(points, return_radius=radius), 300)
    assert least_radius(right) > 0.999 * radius
    assert np.abs(right).max() <= 30
    assert np.abs(np.diff(right)).max() < 3.0001
    assert right[-1] == pytest.approx(np.clip(points[-1]["horizontal"], -30, 30))


@pytest.mark.parametrize("bend", [0.1, 0.7, 5.0])
def test_a_step_is_taken_without_overshoot_and_about_as_fast_as_two_arcs_allow(bend):
    way = followed(0.0, np.full(80, 20.0), np.zeros(80), np.inf, np.full(80, bend))
    assert way.max() == pytest.approx(20)
    assert np.isclose(way, 20).argmax() + 1 == pytest.approx(2 * np.sqrt(20 / bend), abs=1)


def test_a_change_begins_at_its_ring_and_leaves_the_past_alone(folder):
    shieldcast.set_target_line(folder, by_ring((1, 24)), return_radius=4500, by="A")
    first, _ = ahead(folder)
    assert first[:4].tolist() == [0, 0.5, 1.5, 3]
    shieldcast.import_files(folder, log_of(21, 26))
    shieldcast.set_target_line(folder, by_ring((1, -10)), by="B")
    second, _ = ahead(folder)
    assert second[0] == first[6]
    assert second[-1] == -10
    assert least_radius(np.concatenate([[0], first[:6], second])) > 4499
    drive = shieldcast.Drive.open(folder)
    assert Analysis(drive, (None, 15)).target is None
    assert Analysis(drive, (None, 23)).target.offsets[-1] == 24


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("logged", [True, False])
def test_points_by_chainage_lie_at_their_rings_whichever_way_it_runs(way, logged):
    def middle(ring):
        return 5000 + way * WIDTH * (ring - 1)

    machine = {
        "first_ring_chainage": 5000,
        "chainage_direction": ["decreasing", "increasing"][way > 0],
    }
    log = log_of(1, 20)
    if logged:
        machine, log = {"face_to_tail": 9}, log_of(1, 20, chainage=lambda r: middle(r) + way * 9)
    points = [{"chainage": middle(25), "vertical": 0}, {"chainage": middle(35), "vertical": -20}]
    _, up = ahead(in_memory(points, log, machine=machine), 20)
    assert up == pytest.approx(np.interp(np.arange(20, 40), [25, 35], [0, -20]))
    with pytest.raises(DriveError, match="but the shield reaches it first"):
        ahead(in_memory(points[::-1], log, machine=machine))


def with_equation(ahead_chainage):
    """Return a straight axis whose chainage goes from 45 to another, 45 m along it."""
    along = np.array([0, 15, 30, 45, 45, 60, 75, 150.0])
    chainage = np.where(np.arange(8) < 4, along, along - 45 + ahead_chainage)
    return pl.DataFrame({"chainage": chainage, "easting": along, "northing": 0.0})


@pytest.mark.parametrize(("jump", "refused", "cause"), [(100, 90, "gap"), (-9, 40, "overlap")])
def test_points_by_chainage_are_measured_across_a_station_equation(jump, refused, cause):
    def face(ring):
        along = WIDTH * ring + 6
        return np.where(along < 45, along, along + jump)

    frames = log_of(1, 28, chainage=face), with_equation(45 + jump)
    points = [{"chainage": 30, "horizontal": 0}, {"chainage": 60 + jump, "horizontal": 20}]
    right, _ = ahead(in_memory(points, *frames, machine={"face_to_tail": 6}), 15)
    assert right == pytest.approx(np.minimum(np.arange(8, 23), 20))
    with pytest.raises(DriveError, match=cause):
        ahead(in_memory([{"chainage": refused, "vertical": 5}], *frames))


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (by_ring((30, 1), (25, 2)), "ring 25 is listed after ring 30"),
        (by_ring((30, 1), (30, 2)), "ring 30 is given twice"),
        ([*by_ring((30, 1)), {"chainage": "K1+020", "vertical": 1}], "1020.000 are mixed"),
        ([{"ring": 30}], "point 1: the point at ring 30 needs horizontal, vertical or both"),
        ([{"ring": 30, "chainage": 45, "vertical": 1}], "either a ring or a chainage"),
        ([{"ring": 30, "hight": 1}], "point 1 hight: there is no such setting"),
        ([{"chainage": "far", "vertical": 1}], '"far" is not a chainage'),
        ([{"chainage": 45, "vertical": 1}], "the log has none. Set machine.first_ring_chainage"),
    ],
)
def test_a_muddle_is_refused_by_its_cause_and_changes_nothing(folder, contents, points, cause):
    before = contents(folder)
    with pytest.raises(ShieldcastError, match=cause):
        shieldcast.set_target_line(folder, points)
    assert {k: v for k, v in contents(folder).items() if "cache" not in k.parts} == {
        k: v for k, v in before.items() if "cache" not in k.parts
    }


def test_two_heights_are_refused():
    with pytest.raises(InputError, match="both set the height"):
        in_memory(by_ring((1, 5), plane="vertical"), target=-20)


def test_caution_and_the_report_follow_the_horizontal_line():
    found = {
        target: shieldcast.forecast_attitude(in_memory(by_ring((1, target)), log_of(1, 40)))
        for target in (0, 25)
    }
    tails = [outlook["tail_horizontal"] for outlook in found.values()]
    assert [(each.target, each.state) for each in tails] == [(0, "clear"), (25, "caution")]
    assert found[25]["tail_vertical"].target == 0
    assessment = Analysis(in_memory(by_ring((10, 0), (30, 10)), log_of(1, 40))).assess()
    drawn = shieldcast.figures(assessment)["offsets"]
    (line,) = (trace for trace in drawn["data"] if trace["name"] == "target line")
    assert list(line["y"]) == np.interp(range(1, 41), [10, 30], [0, 10]).tolist()


def test_setting_keeps_comments_and_journals_who_when_and_what_once(folder, monkeypatch):
    monkeypatch.setenv("LOGNAME", "lwei")
    toml, began = folder / "drive.toml", datetime.now().astimezone()
    original = toml.read_text("utf-8")
    for _ in range(2):
        shieldcast.set_target_line(folder, by_ring((25, 5), (30, 10)))
    assert set(original.splitlines()) < set(toml.read_text("utf-8").splitlines())
    shieldcast.import_files(folder, log_of(21, 22))
    made, cleared = shieldcast.set_target_line(folder, clear=True, by="王工").history
    assert toml.read_text("utf-8") == original
    assert [(each.by, each.ring) for each in (made, cleared)] == [("lwei", 20), ("王工", 22)]
    assert began < made.at < cleared.at < datetime.now().astimezone()
    assert [point.ring for point in made.after.points] == [25, 30]
    assert cleared.before == made.after
    assert made.before == cleared.after == shieldcast.OwnLine()
    exported = shieldcast.export(folder, "journal")
    assert [json.loads(body)["by"] for body in exported["body"]] == ["lwei", "王工"]


def test_an_edit_by_hand_is_journalled_with_no_name_before_the_next_change(folder, configure):
    configure(folder, "steering", target=-20)
    assert "by hand" in shieldcast.target_line(folder).notes[0]
    shieldcast.import_files(folder, log_of(21, 22))
    configure(folder, "steering", target=-10)
    line = shieldcast.set_target_line(folder, by_ring((30, -5), plane="vertical"), by="A")
    found = [(each.by, each.ring, each.after.height) for each in line.history]
    assert found == [(None, 20, -20), (None, 22, -10), ("A", 22, None)]
    assert not line.notes


def test_a_line_that_could_not_be_placed_can_be_cleared(folder, configure):
    configure(folder, "steering", target_points=[{"chainage": 45, "vertical": 1}])
    assert [
        ring.vertical for ring in shieldcast.set_target_line(folder, clear=True, by="A").rings
    ] == [0]


def test_a_commit_that_is_under_way_is_not_taken_for_an_edit_by_hand(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(commits, "_recover", lambda _: None)
        shieldcast.set_target_line(folder, by_ring((25, 5)), by="A")
        seen = shieldcast.Drive.open(folder)
    assert not seen.target_history.changes
    assert target_history.record(folder, lambda: 20, seen.settings) == {}
    assert [change.by for change in seen.target_history.changes] == ["A"]


def test_rules_that_were_stored_before_there_were_points_still_hold(folder, configure):
    rule = {"height": None, "offsets": False, "cap": None, "deadband": 5.0}
    stored = [[None, rule], [18, rule | {"height": -20.0}]]
    (folder / "history" / "target-line.json").write_text(json.dumps(stored))
    configure(folder, "steering", target=-20)
    line = shieldcast.target_line(folder)
    assert [ring.vertical for ring in line.rings] == [-6, -9, -12, -15, -18, -20]
    assert line.notes == line.history == []
