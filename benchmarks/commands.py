"""Every feature's time and peak memory through the shell, Python and HTTP, on simulated drives.

Usage: python benchmarks/commands.py [--rings 100 1480 14800]

A child's peak memory starts from its parent's, so this imports nothing large. Python's times leave
out starting up and loading libraries. Each interface has its own copy of the drive.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

FEATURES = (
    ("simulate drive --rings {rings}", "simulate('drive', rings={rings})", None),
    ("export drive log log.csv", "export('drive', 'log', 'log.csv')", None),
    ("import copy log.csv", "import_files('copy', 'log.csv')", None),
    ("run drive", "run('drive')", None),
    ("run drive --json", "run('drive')", None),
    ("attitude forecast drive", "forecast_attitude('drive')", "/api/state"),
    ("attitude backtest drive", "backtest_attitude('drive')", None),
    ("attitude explain drive", "explain_attitude('drive')", "/why/attitude"),
    ("uplift backtest drive", "backtest_uplift('drive')", None),
    ("uplift explain drive", "explain_uplift('drive')", "/why/uplift"),
    ("uplift advise drive", "advise_uplift('drive')", "/api/advice"),
    ("steer drive", "steer('drive')", "/what-if/steering"),
    ("alignment drive --chainage 50", "alignment_at('drive', 50)", None),
    ("export drive rings rings.csv", "export('drive', 'rings', 'rings.csv')", "/drive"),
    ("fleet fit drive", "fit_fleet('drive')", None),
    ("--help", None, None),
)
TIMED = """
import timeit, shieldcast
from shieldcast import *
print(timeit.timeit(lambda: shieldcast.{call}, number=1))
"""


def measured(arguments, folder):
    """Return a process's seconds, its peak megabytes and what it printed."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    printed = process.stdout.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, printed


def served(folder):
    """Return each route's seconds, once the server has its forecast and advice."""
    command = [sys.executable, "-m", "shieldcast", "serve", "drive", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def get(route):
                start = time.perf_counter()
                with direct.open(url + route) as answer:
                    return answer.read(), time.perf_counter() - start

            while not all(map(json.loads(get("/api/state")[0]).get, ("outlook", "review"))):
                time.sleep(0.2)
            get("/ring")  # It starts the process that builds pages.
            return {route: get(route)[1] for *_, route in FEATURES if route}
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rings", type=int, nargs="*", default=[100, 1480, 14800])
    parser.add_argument("--shell-only", action="store_true")
    options = parser.parse_args()
    for rings in options.rings:
        print(f"\n{rings} simulated rings: shell, then Python")
        with tempfile.TemporaryDirectory() as shell, tempfile.TemporaryDirectory() as python:
            for line, call, _ in FEATURES:
                line = line.format(rings=rings)
                seconds, peak, _ = measured(["-m", "shieldcast", *line.split()], shell)
                row = f"  {line:34}{seconds:7.1f} s {peak:6.0f} MB"
                if call and not options.shell_only:
                    code = TIMED.format(call=call.format(rings=rings))
                    _, peak, printed = measured(["-c", code], python)
                    row += f"{float(printed):9.1f} s {peak:6.0f} MB"
                print(row, flush=True)
            for route, seconds in served(Path(shell)).items():
                print(f"  GET {route:30}{seconds:9.3f} s", flush=True)


if __name__ == "__main__":
    main()
