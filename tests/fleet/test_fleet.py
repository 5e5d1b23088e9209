import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from drives import steered
from numpy.testing import assert_allclose, assert_equal

import shieldcast
from shieldcast.analysis import changes
from shieldcast.api.simulation import staged
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.fleet import fitting
from shieldcast.priors import Prior, SufficientStatistics, statistics_in
from shieldcast.settings import document
from shieldcast.simulator import HighRatio, WetGround, draw_machine, draw_strata, simulate
from shieldcast.views.text import describe

pytestmark = pytest.mark.usefixtures("one_worker")


def unlike_drive(folder, seed, rings):
    """Simulate a machine and ground of its own, with wet ground and a high ratio somewhere.

    It logs two of the three stations and one roll, which leaves fewer regressions to solve.
    """
    wet, high = (1 + (seed * step) % (rings * 3 // 4) for step in (53, 89))
    cases = [WetGround(wet, wet + rings // 6), HighRatio(high, high + rings // 10)]
    made = simulate(rings, seed, machine=draw_machine(seed), strata=draw_strata(seed), cases=cases)
    empty = Drive.open(folder, create=True)
    log = made.log.drop("articulation_horizontal", "articulation_vertical", "rear_roll")
    changes.save(staged(empty, replace(made, log=log))[0], empty)
    return folder


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, configure):
    folder = tmp_path_factory.mktemp("fleet")
    lengths = {201: 40, 202: 90, 203: 90}  # The first is the new drive, which the others inform.
    drives = [unlike_drive(folder / f"drive {seed}", seed, lengths[seed]) for seed in lengths]
    for drive in drives:
        configure(drive, "forecast", horizon=2)
    return drives, shieldcast.fit_fleet(*drives[1:], out=folder / "two.prior")


@pytest.fixture(scope="module")
def three(fleet):
    """The prior of all three drives, with the first given twice."""
    drives, two = fleet
    shutil.copytree(f"{two.file}.tasks", two.file.with_name("three.prior.tasks"))
    return shieldcast.fit_fleet(*drives, drives[0], out=two.file.with_name("three.prior"))


def skill(backtest):
    return backtest.groups["position"].overall.skill


def test_statistics_cut_down_to_some_inputs_give_the_regression_on_those_alone():
    table = np.random.default_rng(0).normal(size=(50, 4))
    halves = (
        SufficientStatistics(("a", "b", "c"), part[:, :3].T @ part) for part in np.split(table, 2)
    )
    equations = sum(halves, SufficientStatistics((), np.zeros((0, 1)))).on(["c", "a"])
    expected = np.linalg.lstsq(table[:, [2, 0]], table[:, 3])[0]
    assert_allclose(np.linalg.solve(equations[:, :2], equations[:, 2]), expected)


def test_a_prior_is_small_and_does_not_grow_with_the_drives(fleet, three):
    _, two = fleet
    assert (three.drives, set(three.models)) == (3, {"attitude", "uplift", "steering"})
    assert three.kilobytes <= two.kilobytes + 1 < 3000
    assert "SIMULATED" in next(describe(three))


def test_it_is_still_small_with_every_channel(fleet, sample_log, tmp_path):
    (_, *others), two = fleet
    shutil.copytree(f"{two.file}.tasks", tmp_path / "full.tasks")
    first, last = sample_log.head(500), sample_log.tail(500)
    fit = shieldcast.fit_fleet(*others, first, out=tmp_path / "full")
    more = shieldcast.fit_fleet(*others, first, last, out=tmp_path / "full")
    assert more.drives == 4
    assert more.kilobytes <= fit.kilobytes + 1 < 3000


def test_it_helps_the_first_rings_and_a_file_is_the_same_as_its_folders(fleet):
    (new, *others), fit = fleet
    alone, by_file, by_folders = (
        shieldcast.backtest_attitude(new, from_ring=1, to_ring=6, prior=prior)
        for prior in ((), fit.file, others)
    )
    assert skill(by_file) > skill(alone)
    assert skill(by_folders) == pytest.approx(skill(by_file))


def test_drive_toml_can_name_it_and_explanations_still_add_up(fleet, tmp_path):
    (new, *_), fit = fleet
    shutil.copytree(new, folder := tmp_path / "new")
    shutil.copy(fit.file, folder / "fleet.prior")
    toml = folder / "drive.toml"
    toml.write_text('prior = "fleet.prior"\n' + toml.read_text("utf-8"), "utf-8")
    named = shieldcast.predict_uplift(folder).rings[0].forecast
    assert named == shieldcast.predict_uplift(new, prior=fit.file).rings[0].forecast
    assert named != shieldcast.predict_uplift(new).rings[0].forecast
    ring = shieldcast.explain_uplift(folder).ring
    assert ring.base + sum(part.shap for part in ring.parts) == pytest.approx(named, abs=1)
    assert ring.base + sum(part.shap for part in ring.parts) == pytest.approx(ring.forecast)


def test_the_response_is_pinned_down_sooner_but_never_with_jacks_the_wrong_way_round(
    fleet, tmp_path
):
    (new, *_), fit = fleet
    assert not shieldcast.steer(new, ring=22).groups
    assert shieldcast.steer(new, ring=22, prior=fit.file).groups
    shutil.copytree(new, folder := tmp_path / "new")
    turned = [(hours + 6) % 12 for hours in Drive.open(new).settings.machine.jack_clock]
    toml = document.with_values(Drive.open(new).toml, "machine", {"jack_clock": turned})
    (folder / "drive.toml").write_text(toml, "utf-8")
    assert not shieldcast.steer(folder, ring=22, prior=fit.file).groups


def test_taking_a_drive_out_leaves_the_others_prior(fleet, three, tmp_path):
    drives, two = fleet
    shutil.copytree(f"{three.file}.tasks", tmp_path / "one.tasks")
    one = Prior.read(shieldcast.fit_fleet(drives[0], out=tmp_path / "one").file)
    left, expected = fitting.without(Prior.read(three.file), one), Prior.read(two.file)
    assert left.sources == expected.sources
    for model in ("attitude", "uplift"):
        for name, statistics in statistics_in(expected[model]).items():
            found = statistics_in(left[model])[name].on(statistics.names)
            assert_allclose(found, statistics.equations, atol=1e-4 * np.abs(found).max())


def test_the_backtest_compares_drives_and_keeps_its_tasks(fleet, three, tmp_path):
    drives, two = fleet
    shutil.copytree(f"{three.file}.tasks", tmp_path / "tasks")
    found = shieldcast.backtest_fleet(*drives, rings=(1, 30), out=tmp_path)
    score = next(s for s in found.scores if (s.drive, s.subject) == ("drive 201", "attitude"))
    direct = shieldcast.backtest_attitude(drives[0], from_ring=1, to_ring=30, prior=two.file)
    assert score.informed == pytest.approx(skill(direct), abs=1e-3)
    assert "drive 203" in found.report.read_text("utf-8")
    assert "rings needed alone" in "\n".join(describe(found))
    assert pl.read_csv(tmp_path / "curves.csv")["simulated"].all()
    kept = {path: path.stat().st_mtime_ns for path in (tmp_path / "tasks").iterdir()}
    assert shieldcast.backtest_fleet(*drives, rings=(1, 30), out=tmp_path).scores == found.scores
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "tasks").iterdir()} == kept


def test_drives_in_memory_and_numpy_numbers_give_what_folders_do(ring_log, tmp_path):
    logs = ring_log.head(40), ring_log.tail(40)
    folders = tmp_path / "first", tmp_path / "last"
    for folder, log in zip(folders, logs, strict=True):
        shieldcast.import_files(folder, log)
    in_memory = logs[0], shieldcast.from_frames(logs[1])
    priors, scores = [], []
    for drives, rings, workers in (
        (folders, (5, 30), 1),
        (in_memory, np.array([5, 30]), np.int64(1)),
    ):
        out = tmp_path / str(len(priors))
        priors.append(
            Prior.read(shieldcast.fit_fleet(*drives, out=out / "p", workers=workers).file)
        )
        found = shieldcast.backtest_fleet(*drives, rings=rings, out=out, workers=workers)
        scores.append([(each.rings, each.alone, each.informed) for each in found.scores])
    assert_equal(priors[0].parts, priors[1].parts)
    assert scores[0] == scores[1] != []


def test_a_drive_is_no_prior_for_itself_and_a_wrong_file_is_named(fleet, tmp_path):
    drives, two = fleet
    with pytest.raises(InputError, match="made from drive 202 itself"):
        shieldcast.backtest_attitude(drives[1], prior=two.file)
    (tmp_path / "wrong").write_bytes(b"rubbish")
    for name, said in (("wrong", "is no prior"), ("absent", "cannot be opened")):
        with pytest.raises(InputError, match=said):
            shieldcast.forecast_attitude(drives[0], prior=tmp_path / name)
    with pytest.raises(InputError, match="at least 2 drives that differ"):
        shieldcast.backtest_fleet(drives[0], drives[0])


def test_a_prior_is_not_written_over_another_kind_of_file(fleet, tmp_path):
    (file := tmp_path / "log.csv").write_text("ring\n1\n")
    with pytest.raises(InputError, match="is there already"):
        shieldcast.fit_fleet(*fleet[0], out=file)
    assert file.read_text() == "ring\n1\n"


@pytest.mark.usefixtures("real_drives")
def test_on_the_public_drives_a_prior_helps_and_a_misleading_one_costs_little(tmp_path):
    shieldcast.import_files(tmp_path / "tsjy", steered("tsjy_uplift_rings.csv"))
    true = Prior.read(shieldcast.fit_fleet(tmp_path / "tsjy", out=tmp_path / "true").file)
    opposite = {
        name: part if "inputs" in name else np.column_stack((part[:, :-1], -part[:, -1]))
        for name, part in true["attitude"].items()
    }
    (tmp_path / "false").write_bytes(Prior({"attitude": opposite}, true.sources).as_bytes())
    young = steered("zj_rings.csv").head(310)
    alone, helped, misled = (
        skill(shieldcast.backtest_attitude(young, from_ring=50, to_ring=300, prior=prior))
        for prior in ((), tmp_path / "true", tmp_path / "false")
    )
    assert helped >= max(alone, 0.21)
    assert misled >= alone - 0.01


def test_the_report_uses_the_prior_and_refuses_a_missing_one(fleet, tmp_path):
    (new, *_), fit = fleet
    found = shieldcast.report(new, out=tmp_path / "report.html", prior=fit.file).assessment
    forecast = pytest.approx(found.uplift.advice.outlook.rings[0].forecast)
    assert shieldcast.predict_uplift(new, prior=fit.file).rings[0].forecast == forecast
    assert shieldcast.predict_uplift(new).rings[0].forecast != forecast
    with pytest.raises(InputError, match=r"nowhere\.prior cannot be opened"):
        shieldcast.report(new, prior=tmp_path / "nowhere.prior")


@pytest.mark.parametrize("known", ["plan", "as_proposed"])
def test_a_prior_helps_a_backtest_that_knows_the_pressures(fleet, known):
    (new, *_), fit = fleet
    alone, informed = (
        shieldcast.backtest_attitude(new, from_ring=1, to_ring=6, prior=prior, **{known: True})
        for prior in ((), fit.file)
    )
    assert skill(informed) > skill(alone)


def test_a_forecast_and_a_path_follow_both_the_plan_and_the_prior(fleet):
    (new, *_), fit = fleet
    now = [group.now for group in shieldcast.steer(new).groups]
    harder = [now[0] + 40, *now[1:]]
    log = shieldcast.export(new).tail(200)
    forecasts = [
        shieldcast.forecast_attitude(log, horizon=2, plan=[pressures], prior=prior).frame()
        for pressures, prior in ((now, fit.file), (harder, fit.file), (harder, ()))
    ]
    assert not forecasts[1]["forecast"].equals(forecasts[0]["forecast"])
    assert not forecasts[1]["forecast"].equals(forecasts[2]["forecast"])
    assert "of the plan's 40" in " ".join(shieldcast.steer(new, plan=[now] * 40).notes)
    assert not shieldcast.steer(new, ring=22, plan=[harder]).path
    assert shieldcast.steer(new, ring=22, plan=[harder], prior=fit.file).path
