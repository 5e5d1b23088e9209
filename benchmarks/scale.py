"""Time and peak memory for long simulated logs, at one row a second.

Usage: python benchmarks/scale.py [--rows 1000000] [--long-rows 10000000] [--folder PATH]

Each measurement has a process of its own. A child's peak memory starts from its parent's, so this
one imports nothing large. The long log needs about 10 GB of disk.
"""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

DAY = 86_400


def write_log(folder: Path, rows: int) -> None:
    """Write `whole.csv`, the same as a file a day, and `next.csv`, the day after."""
    import numpy as np
    import polars as pl

    from shieldcast.simulator import simulate

    minutes = (rows + DAY) // 60 + 1
    made = simulate(minutes // 40 + 10, 0)
    log = made.log.hstack(made.grout.drop("time", "ring")).head(minutes)
    assert log.height == minutes
    rng, start = np.random.default_rng(0), log["time"][0]
    (folder / "days").mkdir(parents=True)
    with (folder / "whole.csv").open("wb") as whole:
        for first in (*range(0, rows, DAY), rows):
            second = np.arange(first, first + DAY if first == rows else min(first + DAY, rows))
            day = log[second // 60].with_columns(time=start + pl.duration(seconds=pl.lit(second)))
            noisy = day.select(pl.selectors.float() - pl.selectors.matches("chainage|volume"))
            day = day.with_columns(
                (cells + (cells != 0) * rng.normal(0, 0.01, len(cells))).round(3) for cells in noisy
            ).with_columns(simulated=1)
            name = "next.csv" if first == rows else f"days/{first // DAY:03}.csv"
            day.write_csv(folder / name, datetime_format="%F %T")
            if first < rows:
                day.write_csv(whole, include_header=not first, datetime_format="%F %T")
    size = (folder / "whole.csv").stat().st_size
    print(f"{rows:,} rows of {day.width} columns: {size / 1e6:,.0f} MB")


def timed(label: str, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"  {label:<34} {wall:7.2f} s {cpu:7.2f} s CPU", flush=True)


def against_polars(folder: Path) -> None:
    import polars as pl

    from shieldcast import import_files

    file = folder / "whole.csv"
    for _ in range(3):
        timed("read_csv and write_parquet", lambda: pl.read_csv(file).write_parquet(folder / "p"))
        timed("import", lambda: import_files(folder / "drive", file))
        shutil.rmtree(folder / "drive")


def command(label: str, name: str, drive: Path, *files: Path) -> None:
    import shieldcast.api.drives

    timed(label, lambda: getattr(shieldcast, name)(drive, *files))
    if sys.platform != "win32":
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"  {'':<34} {peak / (1e9 if sys.platform == 'darwin' else 1e9 / 1024):7.2f} GB peak")


def apart(work: Callable[..., None], *arguments: object) -> None:
    child = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    child.start()
    child.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 leaves it out")
    parser.add_argument("--long-rows", type=int, default=10_000_000, help="0 leaves it out")
    parser.add_argument("--folder", type=Path, help="where to write the logs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        if options.rows:
            apart(write_log, short := Path(name) / "short", options.rows)
            apart(against_polars, short)
        if options.long_rows:
            apart(write_log, long := Path(name) / "long", options.long_rows)
            one, daily, days = long / "one", long / "daily", sorted(long.glob("days/*.csv"))
            apart(command, "import and run, one file", "run", one, long / "whole.csv")
            apart(command, "add a day and run", "run", one, long / "next.csv")
            apart(command, "import, a file a day", "import_files", daily, *days)
            apart(command, "add a day", "import_files", daily, long / "next.csv")
            apart(command, "run", "run", daily)


if __name__ == "__main__":
    main()
