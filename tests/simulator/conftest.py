import polars as pl
import pytest

from shieldcast.simulator import SimulatedDrive, simulate


@pytest.fixture(scope="package")
def faulty() -> SimulatedDrive:
    return simulate(400, seed=1)


@pytest.fixture(scope="package")
def sound() -> SimulatedDrive:
    """The same drive as `faulty`, without its faults."""
    return simulate(400, seed=1, faults=False)


@pytest.fixture(scope="package")
def advancing(sound: SimulatedDrive) -> pl.DataFrame:
    """The advancing rows of the sound log."""
    return sound.log.filter(pl.col("advance_speed") >= 1)
