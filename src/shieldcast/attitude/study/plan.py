"""What a study will do, and what it found."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from shieldcast.attitude.networks.recipes import ABLATIONS, BASELINES, PRODUCT, PUBLISHED

NETWORKS = (PUBLISHED, *BASELINES, *ABLATIONS, PRODUCT)
SEEDS = (42, 123, 2024)

AS_PUBLISHED, CAUSAL = "as published (sees the future)", "causal"
"""The two ways of scoring."""


@dataclass(frozen=True)
class StudyDesign:
    """Limits on the work. None leaves the paper's own."""

    seeds: tuple[int, ...] = SEEDS
    epochs: int | None = None
    windows: int | None = None
    """To train on, and to score."""

    @property
    def is_full(self) -> bool:
        return self.epochs is None and self.windows is None


QUICK = StudyDesign(epochs=6, windows=3000)


@dataclass(frozen=True)
class Cost:
    trainings: int
    device: str
    minutes: float
    """Of training on all the workers, if none stops early. It is timed on a few batches here."""


@dataclass(frozen=True)
class Study:
    name: str
    simulated: bool
    plan: StudyDesign
    cost: Cost
    folder: Path
    """Of the report and its CSV files."""
    tables: dict[str, pl.DataFrame] = field(repr=False)
    """Empty where only the cost was asked for."""
