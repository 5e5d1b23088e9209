"""One new row to one forecast, beside Chronos-2.

Usage: python benchmarks/live.py
"""

import time

import numpy as np
import peers
import polars as pl

import shieldcast
from shieldcast.channels import ATTITUDE
from shieldcast.simulator import simulate

LIVE_ROWS = 1024


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def one_row(name, log, chronos):
    """Means include the rows at which the model is refitted."""
    tracker = shieldcast.track_attitude(log.head(-LIVE_ROWS))
    own = [seconds(tracker.update, row) for row in log.tail(LIVE_ROWS).iter_rows(named=True)]
    history = log.select(name for name in ATTITUDE if name in log).to_numpy()
    rival = np.median([seconds(chronos.forecast, history[:-back]) for back in range(1, 12)])
    print(f"{name}: {1e3 * np.mean(own):.2f} ms (slowest {1e3 * max(own):.1f});", end=" ")
    print(f"Chronos-2 {1e3 * rival:.0f} ms; {rival / np.mean(own):.0f} times faster")


def main():
    chronos = peers.Chronos()
    log = simulate(rings=1480, seed=1).log.filter(pl.col("advance_speed") >= 1)
    by_ring = log.unique("ring", keep="last").sort("ring")
    one_row("4 channels by ring", by_ring.select("ring", "^(head|tail|jack_pressure)_.*$"), chronos)
    one_row("12 channels by sample", log.head(30_000), chronos)


if __name__ == "__main__":
    main()
