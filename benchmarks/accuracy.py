"""Attitude accuracy beside rival forecasters, on the last 15% of each drive.

Usage: python benchmarks/accuracy.py [--no-chronos]
"""

import argparse
import tempfile

import drives
import numpy as np
import peers
import polars as pl

import shieldcast
from shieldcast.channels import DEVIATIONS, numbered
from shieldcast.geometry.cross_section import jack_levers, thrust_centre
from shieldcast.simulator import simulate

REPORTED_SEED = 0
CHRONOS_MOST_ORIGINS = 1000


def logs():
    for name, columns in drives.COLUMNS.items():
        if not drives.path(name).exists():
            print(f"{name} is not in {drives.DATA}; set SHIELDCAST_DATA.")
            continue
        with tempfile.TemporaryDirectory() as folder:
            shieldcast.import_files(folder, drives.path(name), columns=columns)
            log = shieldcast.export(folder)
        yield name, log
        if name == "zj_rings.csv":
            yield "zj_rings.csv, last 700 rings alone", log.tail(700)
            yield "zj_rings.csv, spikes added", with_spikes(log)
    yield "simulated", simulate(seed=REPORTED_SEED).log


def with_spikes(log):
    """Put one reading in 200 out by 100 to 500 mm."""
    rng = np.random.default_rng(0)

    def spikes():
        size = rng.uniform(100, 500, log.height) * rng.choice([-1, 1], log.height)
        return size * (rng.random(log.height) < 0.005)

    return log.with_columns(log[name] + pl.Series(spikes()) for name in DEVIATIONS if name in log)


def rival_skills(backtest, rivals):
    replay = backtest.replay
    layout = replay.tracker.layout
    count = sum(name in DEVIATIONS for name in layout.channels)
    level = np.nan_to_num(replay.steps.level[:, :count])
    moment = np.zeros((len(level), 2))
    if jacks := layout.find(numbered("jack_pressure", layout.columns)):
        centre = thrust_centre(replay.steps.rows[:, jacks], 1.0, jack_levers(layout.jack_bearings))
        moment = (
            pl.DataFrame(centre)
            .fill_nan(None)
            .fill_null(strategy="forward")
            .fill_null(0)
            .to_numpy()
        )
    scored = ~np.isnan(replay.made.forecast[:, :count])
    for name, rival in rivals.items():
        if name == "Chronos-2" and backtest.origins > CHRONOS_MOST_ORIGINS:
            continue
        error = np.abs(rival(level, moment, replay.origins.start) - replay.actual[:, :count])
        yield name, 1 - np.nanmean(error[scored]) / backtest.groups["position"].overall.naive.mae


def print_scores(backtest):
    for group, scores in backtest.groups.items():
        score, test = scores.overall, scores.significance
        print(
            f"  {group:9} MAE {score.mae:.3g}, persistence {score.naive.mae:.3g} {scores.unit};"
            f" skill {score.skill:.1%} ({test.skill_low:.1%} to {test.skill_high:.1%});"
            f" coverage {score.coverage:.1%}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-chronos", action="store_true")
    rivals = {"robust ridge": peers.robust_ridge, "online linear": peers.online_linear}
    if not parser.parse_args().no_chronos:
        rivals["Chronos-2"] = peers.Chronos()
    for name, log in logs():
        backtest = shieldcast.backtest_attitude(log)
        print(f"\n{name}: {backtest.origins} origins")
        print_scores(backtest)
        if "position" in backtest.groups:
            skills = rival_skills(backtest, rivals)
            print("  rivals   ", ", ".join(f"{rival} {skill:.1%}" for rival, skill in skills))
            print("  warnings ", backtest.warnings, flush=True)


if __name__ == "__main__":
    main()
