"""Steering: the response on the public drives, and advice in the simulator's closed loop.

Simulator seeds below 120 were used in development. Those reported start at 120.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import drives
import numpy as np
import polars as pl
from closed_loop import HANDOVER, Trial, compare, drive_of, report

import shieldcast
from shieldcast.sensing.drives import judged
from shieldcast.simulator import Settings, draw_machine, draw_strata, simulate
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.steering.situation import Situation


def responses(log, every):
    """Return (stretches, planes, 2): mm a ring, and whether pinned down, over each 200 rings."""
    starts = range(log["ring"].min(), log["ring"].max() - 198, every)
    stretches = (log.filter(pl.col("ring").is_between(first, first + 199)) for first in starts)
    planes = (shieldcast.steering_response(stretch).planes for stretch in stretches)
    return np.array([[(plane.per_ring, plane.pinned_down) for plane in both] for both in planes])


def recovered(seed):
    """Return the learned gains over the planted ones, in ground that leaves them as they are."""
    machine = draw_machine(seed)
    strata = [replace(stratum, steerability=1.0) for stratum in draw_strata(seed)]
    made = simulate(200, seed, machine=machine, strata=strata)
    gains = [plane.gain for plane in Situation.of(judged(drive_of(made))).response.planes]
    return np.divide(gains, (machine.horizontal_gain, machine.vertical_gain))


class Holding:
    def __init__(self, pressures):
        self.settings = Settings(tuple(pressures))

    def steer(self, _display):
        return self.settings


def what_if(seed):
    """Return two opposite plans' paths, (plans, channels, stations): low, forecast, high, true.

    It is None if the what-if is withheld.
    """
    trial = Trial(seed, HANDOVER + 15)
    situation = Situation.of(judged(drive_of(trial.crews)), (None, HANDOVER - 1))
    controls = situation.controls()
    shift = controls.spread @ (0.06 * np.random.default_rng(seed).choice([-1, 1], 2))
    found = []
    for pressures in (controls.pressures + shift, controls.pressures - shift):
        path = SteeringAdvice.of(situation, None, [pressures.tolist()], simulated=True).frame()
        if path.is_empty():
            return None
        made = trial.run(Holding(pressures))
        middles = (HANDOVER - 1) * trial.machine.ring_width - situation.response.step / 2
        true = [
            np.interp(middles + metres, made.log["chainage"], made.truth[channel])
            for channel, metres in path.select("channel", "metres").rows()
        ]
        columns = (*path.select("lower", "advised", "upper").to_numpy().T, true)
        found.append(np.reshape(columns, (4, 4, -1)))
    return np.stack(found, axis=1)


def real(_options):
    for name in ("zj_rings.csv", "tsjy_uplift_rings.csv"):
        log = drives.steered(name)
        for told in ({}, {"plan": True}, {"as_proposed": True}):
            found = shieldcast.backtest_attitude(log, **told).groups["position"].overall
            print(f"{name} {told}: skill {found.skill:.1%}, coverage {found.coverage:.1%}")
        found = responses(log, every=10)
        print(
            f"{name}: of {len(found)} stretches, right sign in {(found[..., 0] < 0).sum(axis=0)}, "
            f"pinned down in {found[..., 1].sum(axis=0)}; median {np.median(found[..., 0], 0)}"
        )


def learning(options):
    shares = np.array([recovered(seed) for seed in options.seeds])
    print(
        f"Gain over the planted one: {shares.mean():.2f}, {shares.min():.2f} to {shares.max():.2f}"
    )
    rows = []
    for low, forecast, high, true in (
        each for each in map(what_if, options.seeds) if each is not None
    ):
        effect, real = (paths[0, :2, -1] - paths[1, :2, -1] for paths in (forecast, true))
        covered = ((low <= true) & (true <= high)).mean()
        rows.append((*effect / real, np.abs(real).mean(), np.abs(forecast - true).mean(), covered))
    rows = np.array(rows)
    print(
        f"What-if on {len(rows)}: forecast effect over the true one {rows[:, :2].mean():.2f} "
        f"({rows[:, :2].min():.2f} to {rows[:, :2].max():.2f}); true effect, MAE, coverage:",
        rows[:, 2:].mean(axis=0).round(2),
    )


def loop(options):
    trials = [Trial(seed, real_like=seed % 2 == 1) for seed in options.seeds]
    # Polars' threads do not survive a fork.
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        scores = pool.map(partial(compare, offset=options.offset), trials)
        report([row for rows in scores for row in rows])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, learning, loop)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--first-seed", type=int, default=120)
    parser.add_argument("--seeds", type=int, default=20, help="how many")
    parser.add_argument("--workers", type=int, default=1, help="processes for the loop")
    parser.add_argument(
        "--offset", action="store_true", help="also steer below the axis for uplift"
    )
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name in options.parts:
        parts[name](options)
