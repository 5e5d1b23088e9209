from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast.analysis.answers import Analysis

START = datetime(2024, 5, 1, 7, 10)
CYCLE = timedelta(hours=3)


@pytest.fixture(scope="session")
def site():
    """Makes a ring log and its survey, where each 0.1 of grout ratio adds `lever` mm."""

    def make(rings=200, lever=3.0, level=50.0, ratio=1.7, seed=0, ages=(25,)):
        rng = np.random.default_rng(seed)
        ring = np.arange(1, rings + 1)
        ratios = 1.7 + 0.25 * np.sin(ring / 4) + rng.normal(0, 0.05, rings)
        ratios[-12:] = ratio
        lower = rng.normal(2, 0.1, rings)
        middle = (10 - lower) / (1 + ratios)
        halves = [middle * ratios, middle, lower, lower, middle, middle * ratios]
        log = pl.DataFrame(
            {
                "ring": ring,
                "time": [START + int(n) * CYCLE for n in ring],
                **{f"grout_volume_{n}": half / 2 for n, half in enumerate(halves, start=1)},
                "grout_density": rng.normal(1.8, 0.02, rings),
                "thrust": rng.normal(20_000, 500, rings),
            }
        )
        felt = np.convolve(np.pad(ratios, (1, 3), mode="edge"), np.ones(5) / 5, "valid")
        stable = level + 10 * lever * (felt - 1.7) + rng.normal(0, 1, rings)
        survey = pl.concat(
            log.select(
                "ring",
                pl.col("time") + timedelta(hours=hours),
                uplift=stable * min(hours / 24, 1) ** 2 + rng.normal(0, 0.3, rings),
            )
            for hours in ages
        )
        return log, survey.filter(pl.col("time") <= log["time"].max())

    return make


@pytest.fixture(scope="session")
def drive_from():
    """Makes an unsaved drive from frames, with sections of drive.toml as keywords."""

    def make(*frames, **sections):
        return shieldcast.from_frames(*frames, settings=sections)

    return make


@pytest.fixture(scope="session")
def walked(drive_from):
    def make(*frames, to_ring=None, **sections):
        return Analysis(drive_from(*frames, **sections), (None, to_ring)).walk

    return make
