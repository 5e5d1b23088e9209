import polars as pl
import pytest

import shieldcast
from shieldcast.settings import document
from shieldcast.simulator import simulate


@pytest.fixture(scope="session")
def samples():
    """Twenty fault-free simulated rings, by sample."""
    made = simulate(rings=20, seed=4, faults=False)
    return made.log.hstack(made.gaps)


@pytest.fixture
def drive(tmp_path):
    """Return a maker of a drive from some tables, each imported by itself."""

    def make(*tables, **sections):
        folder = tmp_path / "drive"
        for table in tables:
            shieldcast.import_files(folder, table, kind="log")
        toml = (folder / "drive.toml").read_text("utf-8")
        for section, values in sections.items():
            toml = document.with_values(toml, section, values)
        (folder / "drive.toml").write_text(toml, "utf-8")
        return folder

    return make


@pytest.fixture(scope="session")
def changed():
    """Return a function that changes some columns over a span of rings."""

    def change(log, first, last, *changes):
        within = pl.col("ring").is_between(first, last)
        return pl.concat(
            [
                log.filter(pl.col("ring") < first),
                log.filter(within).with_columns(*changes),
                log.filter(pl.col("ring") > last),
            ],
            how="vertical_relaxed",
        )

    return change
