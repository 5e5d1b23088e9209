import numpy as np
import polars as pl
import pytest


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
