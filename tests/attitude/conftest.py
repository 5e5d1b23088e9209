import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast.api.arguments import analyse


@pytest.fixture
def wandering():
    """Return a maker of four deviations that wander smoothly, as a dict of columns."""

    def make(count, seed=0, step=1.0):
        rng = np.random.default_rng(seed)
        columns = {}
        for plane in ("horizontal", "vertical"):
            head = np.zeros(count)
            for at in range(2, count):
                head[at] = 1.6 * head[at - 1] - 0.66 * head[at - 2] + step * rng.normal()
            columns[f"head_{plane}"] = head + 5
            columns[f"tail_{plane}"] = (
                np.r_[0, 0, head[:-2]] + 0.1 * step * rng.normal(size=count) - 5
            )
        return columns

    return make


@pytest.fixture
def by_ring():
    def frame(columns):
        count = len(next(iter(columns.values())))
        return pl.DataFrame({"ring": np.arange(1, count + 1), **columns}).fill_nan(None)

    return frame


@pytest.fixture
def by_sample():
    def frame(columns, seconds=60):
        count = len(next(iter(columns.values())))
        time = np.datetime64("2024-05-01", "us") + np.arange(count) * np.timedelta64(seconds, "s")
        return pl.DataFrame({"time": time, **columns}).fill_nan(None)

    return frame


@pytest.fixture
def problem_of():
    def problem(log):
        return analyse(log).problem

    return problem


@pytest.fixture
def drive_of(tmp_path_factory):
    """Return a maker of drives, in which one network is given these settings, or else one epoch."""

    def drive(log, network=None, **settings):
        folder = tmp_path_factory.mktemp("drive")
        shieldcast.import_files(folder, log)
        if network:
            lines = "".join(
                f"{key} = {value}\n" for key, value in ({"epochs": 1} | settings).items()
            )
            with (folder / "drive.toml").open("a", encoding="utf-8") as toml:
                toml.write(f"\n[networks.{network}]\n{lines}")
        return folder

    return drive
