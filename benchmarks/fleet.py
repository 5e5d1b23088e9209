"""Priors on the public drives and on a simulated fleet, and how tasks scale with workers.

Simulator seeds below 100 were used in development. Those reported start at 100.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drives import steered

import shieldcast
from shieldcast.analysis import changes
from shieldcast.api.simulation import staged
from shieldcast.drive.store import Drive
from shieldcast.simulator import HighRatio, WetGround, draw_machine, draw_strata, simulate
from shieldcast.views.text import describe


def unlike_drive(folder, seed, rings=300):
    """Simulate a machine and ground of its own, with each of the two cases somewhere."""
    wet, high = (1 + (seed * step) % (rings * 3 // 4) for step in (53, 89))
    cases = [WetGround(wet, wet + rings // 6), HighRatio(high, high + rings // 10)]
    made = simulate(rings, seed, machine=draw_machine(seed), strata=draw_strata(seed), cases=cases)
    before = Drive.open(folder, create=True)
    changes.save(staged(before, made)[0], before)
    return folder


def real(scratch, _options):
    folders = {name: scratch / name for name in ("zj_rings.csv", "tsjy_uplift_rings.csv")}
    for name, folder in folders.items():
        shieldcast.import_files(folder, steered(name))
    for (name, folder), other in zip(folders.items(), reversed(folders.values()), strict=True):
        mirrored = scratch / f"mirrored {name}"
        flipped = {
            f"{end}_{plane}": f"-{end}_{plane}"
            for end in ("head", "tail")
            for plane in ("horizontal", "vertical")
        }
        shieldcast.import_files(mirrored, steered(other.name), columns=flipped)
        for kind, prior in {
            "alone": (),
            "prior": other,
            "prior with wrong signs": mirrored,
        }.items():
            found = shieldcast.backtest_attitude(folder, from_ring=50, to_ring=300, prior=prior)
            print(f"{name}, {kind}: skill {found.groups['position'].overall.skill:.1%}")


def simulated(scratch, options):
    seeds = range(options.first_seed, options.first_seed + 10)
    folders = [unlike_drive(scratch / str(seed), seed) for seed in seeds]
    seconds = {}
    for workers in (1, 2):
        start = time.perf_counter()
        found = shieldcast.backtest_fleet(*folders, out=scratch / f"by {workers}", workers=workers)
        seconds[workers] = time.perf_counter() - start
    print(*describe(found), found.responses, sep="\n")
    print(f"One worker {seconds[1]:.1f} s, two {seconds[2]:.1f} s: {seconds[1] / seconds[2]:.2f}×")
    for count in (2, 10):
        start, out = time.perf_counter(), scratch / f"{count}.prior"
        command = ["fleet", "fit", *folders[:count], "--out", out, "--workers", "1"]
        subprocess.run([sys.executable, "-m", "shieldcast", *command], check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        print(
            f"fleet fit of {count}: {time.perf_counter() - start:.1f} s, largest process {peak} MB"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, simulated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch), options)
