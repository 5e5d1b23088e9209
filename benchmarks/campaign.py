"""Injects each mishap into sound drives at random moments, and compares with the sound run.

python benchmarks/campaign.py            the mishaps, through import and through `serve`
python benchmarks/campaign.py --sound    how often a sound log is doubted
"""

import argparse
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import drives
import httpx
import numpy as np
import polars as pl
from mishaps import DEVIATIONS, MISHAPS, Scene
from serving import as_samples, until

import shieldcast
from shieldcast.drive.store import Drive
from shieldcast.sensing.drives import judged
from shieldcast.settings import document
from shieldcast.simulator import draw_machine, draw_strata, simulate

LIMIT = 50.0
MISHAP_RINGS, RECOVERY_RINGS = 10, 3
ROUNDING = 0.03
"""Radii. Two pieces of advice this close differ by about one step of the pressure controls."""


@dataclass(frozen=True)
class Site:
    log: pl.DataFrame
    machine: dict
    history: int
    """The rings that are imported before a mishap."""

    @property
    def by_ring(self):
        return "time" not in self.log


@cache
def site(name, seed):
    if name in ("ZJ", "TSJY"):
        file = {"ZJ": "zj_rings.csv", "TSJY": "tsjy_uplift_rings.csv"}[name]
        table = pl.read_csv(drives.path(file), infer_schema_length=None)
        names = drives.SLURRY_SHIELD | {"DJ_1": "thrust", "DX_JD_2": "front_pitch"}
        names = {header: channel for header, channel in names.items() if header in table}
        # Neither log states its machine's sizes. These are usual for a large slurry shield.
        sizes = {"diameter": 15.0, "ring_width": 2.0, "face_to_tail": 10.0}
        return Site(table.select(pl.col("ring").cast(int), *names).rename(names), sizes, 300)
    machine, by_ring = draw_machine(seed), "by ring" in name
    made = simulate(
        300 if by_ring else 110, seed, machine=machine, strata=draw_strata(seed), faults=False
    )
    log = made.log.drop("^.*_trend_.*$", "^articulation_(pressure|stroke).*$")
    if "whole" in name:
        log = log.with_columns(DEVIATIONS.round())
    if by_ring:
        log = (
            log.filter(pl.col("advance_speed") >= 1)
            .unique("ring", keep="last")
            .sort("ring")
            .drop("time")
        )
    sizes = {key: getattr(machine, key) for key in ("diameter", "ring_width", "face_to_tail")}
    sizes["jack_clock"] = [bearing / 30 or 12 for bearing in machine.jack_bearings]
    sizes["jack_area"] = [float(share) for share in machine.area_shares]
    return Site(log, sizes, 200 if by_ring else 60)


SITES = ("ZJ", "TSJY", "simulated", "simulated, whole mm", "simulated by ring")


class Answer(NamedTuple):
    states: dict
    advised: list
    """Each group's pressure. Empty where there is no advice."""


def begun(folder, log, machine):
    shieldcast.import_files(folder, log)
    path = folder / "drive.toml"
    toml = document.with_values(path.read_text("utf-8"), "machine", machine)
    path.write_text(document.with_values(toml, "steering", {"confirmed": True}), "utf-8")
    shieldcast.forecast_attitude(folder)


@contextmanager
def importing(folder):
    """The logger's file grows, and is imported again in place of its last version."""
    rows = []

    def answer(more):
        if rows:
            shieldcast.undo(folder)
        rows.append(more)
        pl.concat(rows).write_csv(file := folder.parent / "log.csv")
        shieldcast.import_files(folder, file, kind="log")
        drive = Drive.open(folder)
        outlook, groups = shieldcast.forecast_attitude(drive), shieldcast.steer(drive).groups
        return Answer({e.channel: e.state for e in outlook.channels}, [e.advised for e in groups])

    yield answer


@contextmanager
def serving(folder):
    with (
        shieldcast.serve(folder, port=0) as served,
        httpx.Client(base_url=served.url, timeout=60, trust_env=False, verify=False) as http,
    ):
        monitor = served.monitor

        def settled():
            with monitor.lock:
                busy = monitor.adviser.due or monitor.adviser.job or monitor.state.model.fitting
                state = monitor.state
                return not busy and state.outlook and state.sample == monitor.journal.newest

        def answer(more):
            http.post("/api/samples", json=as_samples(more)).raise_for_status()
            until(settled)
            state, advice = http.get("/api/state").json(), http.get("/api/advice").json()
            steering = None if state["withheld"] else advice["steering"]
            states = {each["channel"]: each["state"] for each in state["outlook"]["channels"]}
            return Answer(
                states, [each["advised"] for each in steering["groups"]] if steering else []
            )

        yield answer


ROUTES = {"import": importing, "serve": serving}


class Trial:
    """One moment of one drive, from which the shield may drift out of tolerance."""

    def __init__(self, name, seed, route, scratch):
        self.site, self.route, self.scratch = site(name, seed), ROUTES[route], Path(scratch)
        self.seed = seed
        self.rng = rng = np.random.default_rng([seed, SITES.index(name)])
        log, rings = self.site.log, self.site.log["ring"].unique().sort()
        moving = np.arange(log.height)
        if not self.site.by_ring:
            moving = (log["advance_speed"] >= 1).arg_true().to_numpy()
        per_ring = round(len(moving) / len(rings))
        ahead = (MISHAP_RINGS + RECOVERY_RINGS + 1) * per_ring * (1 if self.site.by_ring else 2)
        begins = int(rng.integers(self.site.history * per_ring, len(moving) - ahead))
        first = moving[begins - self.site.history * per_ring]
        log = log.with_columns(pl.col("ring") - log["ring"][int(first)] + 1)
        self.history = log[first : moving[begins - 1] + 1]
        sound = log[moving[begins - 1] + 1 : moving[begins + ahead - 1] + 1]
        self.driven = np.arange(sound.height) + 1.0
        """The rings from the moment to each row."""
        if not self.site.by_ring:
            metres = (sound["chainage"] - self.history["chainage"][-1]).abs().cum_max()
            self.driven = metres.to_numpy() / self.site.machine["ring_width"]
        self.sound = self._drifting(sound)
        other = site("TSJY" if name == "ZJ" else "ZJ" if name == "TSJY" else name, seed + 1).log
        self.other = other.slice(200).select(
            pl.col(n) if n in other else pl.lit(None, log[n].dtype).alias(n) for n in log.columns
        )
        begun(self.scratch / "begun", self.history, self.site.machine)
        self.expected = {}

    def _drifting(self, log):
        """Half the time, add a drift of 4 to 12 mm a ring, which lasts as long as a mishap."""
        rate = self.rng.uniform(4, 12) * self.rng.choice([-1, 1]) * self.rng.integers(2)
        plane = pl.col(f"^(head|articulation|tail)_{self.rng.choice(['vertical', 'horizontal'])}$")
        whole = (log["head_vertical"] % 1 == 0).all()
        drift = np.round(rate * np.minimum(self.driven, MISHAP_RINGS), 0 if whole else 1)
        return log.with_columns((plane + pl.Series(drift)).round(6))

    def checks(self, brief):
        """Return the rows that are checked, the row after the mishap, and the row of recovery."""
        grace, first = (3, 1) if self.site.by_ring else (1, 0.01)
        length = first if brief else MISHAP_RINGS
        marks = {grace, grace + 1, 6, *(length + np.arange(RECOVERY_RINGS + 1))}
        due = [mark for mark in marks if grace <= mark <= length + RECOVERY_RINGS]
        rows = np.unique(np.searchsorted(self.driven, due))
        return rows.tolist(), int(np.searchsorted(self.driven, length)) + 1

    def answers(self, log, rows):
        shutil.rmtree(folder := self.scratch / "drive", ignore_errors=True)
        shutil.copytree(self.scratch / "begun", folder)
        with self.route(folder) as answer:
            return [answer(log[a + 1 : b + 1]) for a, b in zip([-1, *rows], rows, strict=False)]

    def run(self, name):
        """Return the kinds of failure, each with the checks at which it was seen."""
        mishap, rng = MISHAPS[name], np.random.default_rng([self.seed, *name.encode()])
        rows, end = self.checks(mishap.brief)
        if mishap.brief not in self.expected:
            self.expected[mishap.brief] = self.answers(self.sound, rows)
        start = end - 1 if mishap.brief else 0
        scene = Scene(
            self.sound[start:end], self.history.row(-1, named=True), self.other.head(end), rng
        )
        spoiled = pl.concat([self.sound[:start], mishap.spoil(scene), self.sound[end:]])
        found = defaultdict(list)
        answers = zip(rows, self.answers(spoiled, rows), self.expected[mishap.brief], strict=True)
        for number, (row, got, expected) in enumerate(answers):
            truth = self.sound.row(row, named=True)
            out = [
                name for name in self.sound.select(DEVIATIONS).columns if abs(truth[name]) > LIMIT
            ]
            apart = self._apart(got.advised, expected.advised, truth)
            seen = {
                "checks": True,
                "out": out,
                "advised": got.advised and expected.advised,
                "false clear": any(got.states[name] == "clear" for name in out),
                "advice off" if row < end else "advice off after": apart > ROUNDING,
                "off by rounding": 0 < apart <= ROUNDING,
            }
            if row == rows[-1]:
                seen["states differ"] = _measured(got.states) != _measured(expected.states)
                seen["warning differs"] = (
                    got.states != expected.states and not seen["states differ"]
                )
                seen["advice lost"] = expected.advised and not got.advised
            for kind in filter(seen.get, seen):
                found[kind].append(number)
        return found

    def _apart(self, got, expected, truth):
        """Return the radii between two shifts of the thrust, if they are over 45° apart."""
        if not (got and expected):
            return 0.0
        now = [truth[f"jack_pressure_{group}"] for group in range(1, len(got) + 1)]
        clock = np.array(self.site.machine.get("jack_clock", np.arange(len(got)) * 12 / len(got)))
        forces = np.array([now, got, expected]) * self.site.machine.get("jack_area", 1.0)
        centres = forces @ np.exp(1j * clock * np.pi / 6) / forces.sum(axis=1)
        one, other = centres[1:] - centres[0]
        return abs(one - other) * (abs(np.angle(one * other.conjugate())) > np.pi / 4)


def _measured(states):
    """Leave out the forecast's chance, which a model that has missed rows cannot match."""
    return {
        name: "inside" if s in ("clear", "caution", "warning") else s for name, s in states.items()
    }


def trial(name, seed, route, mishaps=tuple(MISHAPS)):
    """Return what came of each mishap that a drive can have, at one random moment."""
    with tempfile.TemporaryDirectory() as scratch:
        made = Trial(name, seed, route, scratch)
        possible = [each for each in mishaps if set(MISHAPS[each].needs) <= set(made.sound.columns)]
        return {each: made.run(each) for each in possible}


def doubted_rings(name, seed):
    """Return a sound log's rings, the doubted ones, and those doubted or without advice."""
    found = site(name, seed)
    with tempfile.TemporaryDirectory() as scratch:
        begun(folder := Path(scratch), found.log, found.machine)
        doubted = set(shieldcast.export(folder, "set-aside")["ring"])
        rings = judged(Drive.open(folder)).log["ring"].unique().sort()[30:]
        lost = {ring for ring in rings if shieldcast.steer(folder, ring=ring).waiting}
    return len(rings), len(doubted & set(rings)), len((doubted | lost) & set(rings))


FAILURES = ("false clear", "advice off", "advice off after", "states differ", "advice lost")
ASIDES = ("off by rounding", "warning differs")


def tabulate(title, runs):
    kinds = (*FAILURES, *ASIDES)
    print(
        f"\n| {title} | runs | "
        + " | ".join(kinds)
        + " |\n| --- "
        + "| ---: " * (1 + len(kinds))
        + "|"
    )
    for key, outcomes in runs.items():
        counts = Counter(kind for found in outcomes for kind in found)
        print(
            f"| {key} | {len(outcomes)} | " + " | ".join(str(counts[kind]) for kind in kinds) + " |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=400, help="Lower ones were tuned on.")
    parser.add_argument("--imported", type=int, default=7, help="Moments of each drive.")
    parser.add_argument("--served", type=int, default=2)
    parser.add_argument("--drive", action="append", choices=SITES)
    parser.add_argument("--mishap", action="append", choices=MISHAPS)
    parser.add_argument("--sound", action="store_true")
    given = parser.parse_args()
    names = [name for name in given.drive or SITES if "simulated" in name or drives.DATA.is_dir()]
    os.environ.update(OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1")  # Each worker has one core.
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        if given.sound:
            for name in (*names, "simulated by ring, whole mm"):
                seeds = range(
                    given.first_seed, given.first_seed + (10 if "simulated" in name else 1)
                )
                rings, doubted, lost = np.sum(
                    [*pool.map(doubted_rings, [name] * len(seeds), seeds)], axis=0
                )
                print(
                    f"| {name} | {rings:,} | {doubted / rings:.1%} | {lost / rings:.1%} |",
                    flush=True,
                )
            return
        trials = {
            (name, seed, route): pool.submit(trial, name, seed, route, given.mishap or [*MISHAPS])
            for route, seeds in (
                ("import", range(given.first_seed, given.first_seed + given.imported)),
                ("serve", range(given.first_seed + 50, given.first_seed + 50 + given.served)),
            )
            for seed in seeds
            for name in names
        }
        by_mishap, by_drive = defaultdict(list), defaultdict(list)
        for (name, seed, route), done in trials.items():
            for mishap, found in done.result().items():
                for runs, key in (
                    (by_mishap, mishap),
                    (by_drive, f"{name}, {route}"),
                    (by_drive, "all"),
                ):
                    runs[key].append(found)
                if failed := {kind: found[kind] for kind in FAILURES if kind in found}:
                    print(f"{name}, seed {seed}, {route}, {mishap}: {failed}", flush=True)
    tabulate("mishap", by_mishap)
    tabulate("drive", by_drive)
    for kind in ("checks", "out", "advised"):
        print(f"{kind}: {sum(len(each.get(kind, ())) for each in by_drive['all']):,}")


if __name__ == "__main__":
    main()
