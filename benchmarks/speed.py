"""Time and peak memory of each command, and one new row to one forecast beside Chronos-2.

Usage: python benchmarks/speed.py [--rings 30 1480 14800] [--no-chronos]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import peers
import polars as pl

import shieldcast
from shieldcast.channels import ATTITUDE
from shieldcast.simulator import simulate

COMMANDS = (
    "simulate simulated --rings {rings}",
    "export simulated log log.csv",
    "import drive log.csv",
    "attitude fit drive",
    "attitude backtest drive",
    "attitude forecast drive",
    "run drive",
    "--help",
)
LIVE_ROWS = 1024
TIMED_IN_PYTHON = """
import timeit, shieldcast.api
print(timeit.timeit(lambda: shieldcast.run("drive"), number=1))
"""


def shell(line, folder):
    """Return a command's seconds and peak megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "shieldcast", *line.split()]
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"shieldcast {line} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def one_row(name, log, chronos):
    """Means include the rows at which the model is refitted."""
    tracker = shieldcast.track_attitude(log.head(-LIVE_ROWS))
    own = [seconds(tracker.update, row) for row in log.tail(LIVE_ROWS).iter_rows(named=True)]
    line = f"{name}: {1e3 * np.mean(own):.2f} ms (slowest {1e3 * max(own):.1f})"
    if chronos:
        history = log.select(name for name in ATTITUDE if name in log).to_numpy()
        rival = np.median([seconds(chronos.forecast, history[:-back]) for back in range(1, 12)])
        line += f"; Chronos-2 {1e3 * rival:.0f} ms; {rival / np.mean(own):.0f} times faster"
    print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rings", type=int, nargs="*", default=[30, 1480])
    parser.add_argument("--no-chronos", action="store_true")
    options = parser.parse_args()
    for rings in options.rings:
        print(f"\n{rings} simulated rings")
        with tempfile.TemporaryDirectory() as folder:
            for command in COMMANDS:
                taken, megabytes = shell(command.format(rings=rings), folder)
                print(
                    f"  {command.format(rings=rings):36}{taken:7.1f} s {megabytes:6.0f} MB",
                    flush=True,
                )
            # A child's peak memory starts from its parent's, so Python is timed in a child too.
            taken = float(
                subprocess.check_output([sys.executable, "-c", TIMED_IN_PYTHON], cwd=folder)
            )
            print(f"  {'shieldcast.run, from Python':36}{taken:7.1f} s")

    print("\nOne new row to one forecast")
    chronos = None if options.no_chronos else peers.Chronos()
    log = simulate(rings=1480, seed=1).log.filter(pl.col("advance_speed") >= 1)
    by_ring = log.unique("ring", keep="last").sort("ring")
    one_row("4 channels by ring", by_ring.select("ring", "^(head|tail|jack_pressure)_.*$"), chronos)
    one_row("12 channels by sample", log.head(30_000), chronos)


if __name__ == "__main__":
    main()
