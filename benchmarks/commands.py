"""Time and peak memory of each command, on simulated drives.

Usage: python benchmarks/commands.py [--rings 30 1480]

A child's peak memory starts from its parent's, so this imports nothing large.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

COMMANDS = (
    "simulate simulated --rings {rings}",
    "export simulated log log.csv",
    "import drive log.csv",
    "attitude fit drive",
    "attitude backtest drive",
    "attitude forecast drive",
    "attitude explain drive",
    "run drive",
    "--help",
)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rings", type=int, nargs="*", default=[30, 1480])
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
            taken = float(
                subprocess.check_output([sys.executable, "-c", TIMED_IN_PYTHON], cwd=folder)
            )
            print(f"  {'shieldcast.run, from Python':36}{taken:7.1f} s")


if __name__ == "__main__":
    main()
