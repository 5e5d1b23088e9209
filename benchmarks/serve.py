"""`shieldcast serve` under load, over a long run, and killed at random moments."""

import argparse
import asyncio
import json
import random
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import httpx
import numpy as np
import polars as pl
import psutil
from serving import ISO, Server, as_samples, until

import shieldcast
from shieldcast.analysis import changes
from shieldcast.api import simulation
from shieldcast.drive.store import Drive
from shieldcast.sensing.drives import judged


def begun(folder, rings, imported):
    """Import a simulated drive's first rings, and return the rest of its log."""
    made = simulation.made(rings, seed=1)
    done = int((made.log["ring"] <= imported).sum())
    early = {name: getattr(made, name).head(done) for name in ("log", "grout", "gaps")}
    survey = made.survey.filter(pl.col("shield_ring") <= imported)
    before = Drive.open(folder, create=True)
    changes.save(simulation.staged(before, replace(made, survey=survey, **early))[0], before)
    return made.log.hstack(made.grout.drop("time", "ring")).hstack(made.gaps)[done:]


def killed(folder, samples, kills, seed=0):
    """Send samples through `kills` lives of a server. Return how many it acknowledged."""
    rng, sent = random.Random(seed), 0
    for _ in range(kills):
        with Server(folder) as server:
            killer = threading.Timer(rng.uniform(0, 2.5), server.process.kill)
            killer.start()
            with suppress(httpx.TransportError):
                while batch := samples[sent : sent + rng.randint(1, 5)]:
                    server.post(batch).raise_for_status()
                    sent += len(batch)
                    time.sleep(0.02)
            killer.join()
        kept = judged(Drive.open(folder)).log["time"].dt.to_string(ISO)
        assert {sample["time"] for sample in samples[:sent]} <= set(kept)
    return sent


def kills():
    with tempfile.TemporaryDirectory() as folder:
        samples = as_samples(begun(folder, 200, imported=10))
        sent = killed(folder, samples, 100)
        with Server(folder) as server:
            server.post(samples[sent : sent + 5])
            until(lambda: "backlog_samples 0.0" in server.http.get("/metrics").text)
            server.caught_up(1)
        live = shieldcast.export(folder, "forecasts")
        replayed = shieldcast.backtest_attitude(folder, from_ring=11).predictions
        assert np.allclose(
            live.sort("time", "channel", "step")["forecast"],
            replayed.sort("time", "channel", "step")["forecast"],
        )
        print(
            f"100 kills: all {sent:,} acknowledged samples kept; the forecasts are the backtest's."
        )


def latency():
    async def measure(server, samples):
        posted, delays = {}, []

        async def screen():
            reader, writer = await asyncio.open_connection(*server.url[7:].split(":"), limit=2**20)
            writer.write(b"GET /api/events HTTP/1.0\r\nHost: localhost\r\n\r\n")
            shown = 0
            while line := await reader.readline():
                if line.startswith(b'data: {"name"'):
                    now = time.perf_counter()
                    number = json.loads(line[6 : line.index(b',"time"')] + b"}")["sample"]
                    delays.extend((n, now - posted[n]) for n in range(shown + 1, number + 1))
                    shown = number

        screens = [asyncio.create_task(screen()) for _ in range(50)]
        async with httpx.AsyncClient(base_url=server.url, trust_env=False) as http:
            await asyncio.sleep(1)
            start, fitting = time.perf_counter(), set()
            for number, sample in enumerate(samples, start=1):
                await asyncio.sleep(start + number / 10 - time.perf_counter())
                posted[number] = time.perf_counter()
                (await http.post("/api/samples", json=[sample])).raise_for_status()
                if number == len(samples) // 2:
                    (await http.post("/api/models/refit")).raise_for_status()
                if number % 10 == 0 and (await http.get("/api/state")).json()["model"]["fitting"]:
                    fitting.update(range(number - 9, number + 1))
            await asyncio.sleep(1)
        for task in screens:
            task.cancel()
        return np.array(delays), fitting

    with tempfile.TemporaryDirectory() as folder:
        samples = as_samples(begun(folder, 1490, imported=1480).head(600))
        shieldcast.fit_attitude(folder)
        with Server(folder) as server:
            until(lambda: server.caught_up(0)["review"])
            delays, fitting = asyncio.run(measure(server, samples))
    during = np.isin(delays[:, 0], list(fitting))
    for name, chosen in (("All", delays), ("During a refit", delays[during])):
        figures = 1e3 * np.percentile(chosen[:, 1], [50, 99, 100])
        print(
            f"{name}: {len(chosen):,} sightings; median, 99th percentile, most {figures.round()} ms"
        )


def memory():
    with tempfile.TemporaryDirectory() as folder:
        log = begun(folder, 360, imported=30)
        log = log.filter(pl.col("time") < pl.min("time") + timedelta(days=31))
        with Server(folder) as server:
            process, sent = psutil.Process(server.process.pid), 0
            for day, rows in enumerate(log.group_by_dynamic("time", every="1d")):
                for part in rows[1].iter_slices(100):
                    sent += server.post(as_samples(part)).json()["stored"]
                    server.caught_up(sent)
                if day % 5 == 0:
                    sizes = [
                        each.memory_info().rss // 2**20 for each in (process, *process.children())
                    ]
                    print(f"Day {day}, {sent:,} samples: {sizes[0]} MB, workers {sum(sizes[1:])}")


def pages():
    with tempfile.TemporaryDirectory() as folder:
        shieldcast.simulate(folder, rings=3000)
        shieldcast.run(folder)
        with Server(folder) as server:
            until(lambda: server.caught_up(0)["review"])
            for visit in ("first", "second"):
                answer = server.http.get("/drive").raise_for_status()
                print(f"Whole-drive page, {visit} visit: {answer.elapsed.total_seconds():.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, memory, pages, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()
