"""Uplift: accuracy on the public drive and in the simulator, advice applied, and speed.

Simulator seeds below 100 were used in development. Those reported start at 100.
"""

import argparse
import tempfile
import time
from pathlib import Path

import drives
import numpy as np

import shieldcast
from shieldcast.analysis.answers import Analysis
from shieldcast.api.simulation import staged
from shieldcast.drive.store import Drive
from shieldcast.settings import document
from shieldcast.simulator import GroutOrder, HighRatio, Surveying, WetGround, simulate
from shieldcast.uplift.advice import UpliftAdvice
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.forecast import TREND_READINGS, trend_start
from shieldcast.uplift.grouting import GroutPlan, LeverSearch
from shieldcast.uplift.walk_forward import MODELS

CASE, ADVISED_AT, JUDGED = (260, 350), 295, slice(300, 340)


def walked(made, to_ring=None):
    drive, _ = staged(Drive(Path("simulated"), document.template()), made)
    walk = Analysis(drive, (None, to_ring)).walk_forward()
    walk.run()
    return walk


def applied(case, seed):
    """Return the advice in a case, and the true uplift after it: without it, and with it."""
    cases = [case(*CASE)]
    made = after = simulate(CASE[1], seed, cases=cases)
    advice = UpliftAdvice.of(walked(made, ADVISED_AT))
    if planned := {each.channel: each.planned for each in advice.settings}:
        volumes = tuple(planned[f"grout_volume_{port}"] for port in range(1, 7))
        order = GroutOrder(ADVISED_AT + 1, volumes, planned["grout_density"])
        after = simulate(CASE[1], seed, cases=cases, grouting=[order])
    return advice, *(drive.rings["uplift"][JUDGED].mean() for drive in (made, after))


def noticed(seed):
    """Return the rings by which wet ground is half seen: by the model, its flag, and practice."""
    made = simulate(CASE[1], seed, cases=[WetGround(*CASE)])
    walk, truth = walked(made), made.rings["uplift"].to_numpy()
    start, record = CASE[0] - 1, walk.record
    halfway = (truth[start - 40 : start - 5].mean() + truth[start + 5 : start + 40].mean()) / 2
    flags = np.zeros(len(truth), dtype=bool)
    for row in range(100, len(truth)):
        level = walk.readings.as_of(row).recent(TREND_READINGS)
        step = trend_start(record.forecast[row], record.half_width[row], level)
        flags[row] = step is not None and record.forecast[row, step] > level
    seen = (record.forecast[:, 0] > halfway, flags, record.averages[:, 0] > halfway)
    delays = [np.append(each[start - 10 :], True).argmax() - 10 for each in seen]
    after = slice(start, start + 20)
    misses = [(truth - guess[:, 0])[after].mean() for guess in (record.forecast, record.averages)]
    return *delays, flags[100 : start - 10].mean(), *misses


def floor(made):
    """Return the error of a regression told every true uplift up to 4 rings back, in hindsight."""
    walk, truth = walked(made), made.rings["uplift"].to_numpy()
    rows = np.arange(40, len(truth) - 20)
    told = np.nan_to_num(walk.fused.values)
    inputs = [truth[rows - back, None] for back in range(4, 24)] + [told[rows - k] for k in (0, 2)]
    inputs = np.hstack([*inputs, np.ones((len(rows), 1))])
    error = np.abs(truth[rows] - inputs @ np.linalg.lstsq(inputs, truth[rows])[0]).mean()
    return error, UpliftBacktest.of(walk, 40).overall


def real(_options):
    with tempfile.TemporaryDirectory() as folder:
        shieldcast.import_files(folder, *drives.surveyed())
        for model in MODELS:
            found = shieldcast.backtest_uplift(folder, model=model, from_ring=400, to_ring=700)
            score, gain = found.overall, found.significance
            print(
                f"TSJY {model}: {score.count} rings, MAE {score.mae:.2f}, R² {score.r2:.2f}, "
                f"coverage {score.coverage:.1%}, skill {score.skill:.1%} "
                f"({gain.skill_low:.0%} to {gain.skill_high:.0%})"
            )
        print("Moving averages:", {n: round(mae, 2) for n, mae in found.averages.items()})
        scores = shieldcast.study_uplift(folder).tables["table3_scores"].filter(part="test")
        print(scores.pivot("scoring", index="model", values="r2"))


def accuracy(options):
    cases = [WetGround(150, 220), HighRatio(300, 360), WetGround(440, 510)]
    kinds = {
        "no cases": {},
        "three cases": {"cases": cases},
        "three cases, stable readings only": {"cases": cases, "surveying": Surveying(early=False)},
        "three cases, every fifth ring": {"cases": cases, "surveying": Surveying(every=5)},
    }
    for name, settings in kinds.items():
        walks = (walked(simulate(600, seed, **settings)) for seed in options.seeds[:5])
        found = [UpliftBacktest.of(walk, 125) for walk in walks]
        rows = [(f.overall.mae, *f.averages.values(), f.overall.coverage) for f in found]
        mae, *averages, coverage = np.mean(rows, axis=0)
        print(
            f"{name}: MAE {mae:.2f}, {mae / averages[0]:.0%} of the 5-ring mean's; averages "
            f"{np.round(averages, 2)}; coverage {coverage:.1%}"
        )
    error, score = floor(simulate(3000, options.seeds[0]))
    print(f"3,000 rings: MAE {score.mae:.2f}, naive {score.naive.mae:.2f}, hindsight {error:.2f}")
    *delays, alarms, missed, practice = np.array([noticed(seed) for seed in options.seeds]).T
    print(f"First 20 rings: forecast {missed.mean():.1f} mm low, practice {practice.mean():.1f}")
    print("Median rings to see wet ground (forecast, flag, practice):", np.median(delays, axis=1))
    print(f"Flagged within 20 rings: {(delays[1] <= 20).sum()}; at other rings {alarms.mean():.1%}")


def advice(options):
    for case in (HighRatio, WetGround):
        found = [applied(case, seed) for seed in options.seeds]
        before, after = np.mean([row[1:] for row in found], axis=0)
        changed = sum(each.decision == "change grouting" for each, *_ in found)
        expected = np.mean([(each.expected_now, each.expected) for each, *_ in found], axis=0)
        target = np.mean([each.rings[-1].target for each, *_ in found])
        print(
            f"{case.name}: grouting changed on {changed} of {len(found)}; {before:.1f} to "
            f"{after:.1f} mm ({after / before - 1:.0%}), expected {expected.round(1)}; "
            f"target line {target:.0f} mm"
        )


def speed(options):
    def seconds(work, repeats=1):
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        return min(times)

    with tempfile.TemporaryDirectory() as folder:
        shieldcast.simulate(folder, rings=3000, seed=options.seeds[0])
        for model in MODELS:
            taken = seconds(lambda model=model: shieldcast.backtest_uplift(folder, model=model))
            print(f"Backtest of 3,000 rings, {model}: {taken:.1f} s")
        shieldcast.fit_uplift(folder)
        print(
            f"Advice on it once fitted: {seconds(lambda: shieldcast.advise_uplift(folder)):.2f} s"
        )

    walk = walked(simulate(CASE[1], options.seeds[0], cases=[HighRatio(*CASE)]), ADVISED_AT)
    search = LeverSearch(walk.now, GroutPlan(walk.fused, walk.last, walk.settings.grout))
    for levers in (list(search.now), list(search.now)[:2]):
        plans = search.tried(grid := search.grid(levers)).plans
        points = [
            {n: v[at : at + 1] for n, v in plans.items()} for at in range(len(grid[levers[0]]))
        ]
        singly = seconds(lambda points=points: [walk.now.forecast(plan) for plan in points])
        whole = seconds(lambda grid=grid: search.tried(grid), 5)
        print(f"{len(points)} points: {singly * 1e3:.0f} ms singly, {whole * 1e3:.1f} ms at once")
    print(f"One whole piece of advice: {seconds(lambda: UpliftAdvice.of(walk), 5) * 1e3:.1f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, accuracy, advice, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + 20)
    for name in options.parts:
        parts[name](options)
