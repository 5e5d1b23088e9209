"""The design of the CNN-PatchTST study, its test sets, and every model's scores on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.arrays import Array
from shieldcast.attitude.features import WINDOW
from shieldcast.attitude.networks.dataset import InputBatch, PublishedData, inputs_at, spread
from shieldcast.attitude.networks.serving import ABLATIONS, BASELINES, PRODUCT, PUBLISHED
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.channels import AZIMUTHS, DEVIATIONS, PITCHES, ROLLS
from shieldcast.scoring.metrics import block_bootstrap, score

NETWORKS = (PUBLISHED, *BASELINES, *ABLATIONS, PRODUCT)
SEEDS = (42, 123, 2024)

AS_PUBLISHED, CAUSAL = "as published (sees the future)", "causal"
"""The two ways of scoring."""

EARLIER_ORIGINS = 3000
"""From the training and validation parts, so that sections outside the test part can be shown."""

LEAST_TURN = 0.2
"""Degrees over a fiftieth of the drive. Less than this is never a curve."""

GROUPS = {"position": DEVIATIONS, "roll/pitch": ROLLS + PITCHES, "azimuth": AZIMUTHS}
"""The paper's."""

NAIVE, DEFAULT = "persistence", "online"

FEWEST_ORIGINS = 5
"""A section with fewer is a wobble of the azimuth."""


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


@dataclass(frozen=True)
class HeldOutSet:
    scoring: str
    origins: NDArray[np.int64]
    test: slice
    """Those of the origins that are in the test part."""
    level: Array
    """(origins, channels): where forecasts start."""
    actual: Array
    fed: InputBatch
    """For the published networks."""

    @classmethod
    def as_published(
        cls, prepared: PublishedData, brief: ForecastProblem, most: int | None
    ) -> Self:
        """Smoothed windows within rings, against smoothed values."""
        count, scaling = len(brief.layout.channels), prepared.scaling
        training, _, test = prepared.parts
        parts = (
            training.thinned(min(most or EARLIER_ORIGINS, EARLIER_ORIGINS)),
            test.thinned(most),
        )
        origins = np.concatenate([part.starts for part in parts]) + WINDOW - 1
        level = prepared.smooth[origins, :count]
        actual = prepared.smooth[:, :count][
            origins[:, None] + np.arange(1, brief.layout.horizon + 1)
        ]
        fed = InputBatch(
            np.concatenate([part.windows() for part in parts]),
            offset=np.array(scaling.mean[:count]) - level,
            unit=np.broadcast_to(scaling.deviation[:count], level.shape),
        )
        return cls(
            AS_PUBLISHED, origins, slice(len(parts[0]), None), level, actual.swapaxes(1, 2), fed
        )

    @classmethod
    def causal(cls, prepared: PublishedData, brief: ForecastProblem, most: int | None) -> Self:
        """The backtest's origins, against raw readings."""
        steps, logged = brief.steps, np.flatnonzero(brief.steps.logged)
        earlier = logged[(logged >= WINDOW) & (logged < brief.origins.start)]
        test = logged[logged >= brief.origins.start]
        earlier = earlier[spread(len(earlier), min(most or EARLIER_ORIGINS, EARLIER_ORIGINS))]
        origins = np.concatenate((earlier, test[spread(len(test), most)]))
        return cls(
            CAUSAL,
            origins,
            slice(len(earlier), None),
            steps.level[origins],
            steps.ahead(origins, brief.layout.horizon),
            inputs_at(steps, brief.layout, prepared.scaling, origins),
        )

    def spread_over_test(self, most: int) -> NDArray[np.int64]:
        """Return the places of up to `most` of the origins, evenly spread over the test part."""
        test = np.arange(len(self.origins))[self.test]
        return test[spread(len(test), most)]


def sections(brief: ForecastProblem) -> NDArray[np.str_]:
    """Name each step's section by how the azimuth turns around it. It only labels scores."""
    azimuths = [at for at, name in enumerate(brief.layout.channels) if name in AZIMUTHS]
    count = len(brief.steps)
    if not azimuths:
        return np.full(count, "unknown (no azimuth)")
    azimuth, reach = brief.steps.level[:, azimuths[0]], max(count // 100, 3)
    middle = np.clip(np.arange(count), reach, count - 1 - reach)
    turn = np.nan_to_num(azimuth[middle + reach] - azimuth[middle - reach])
    least = max(0.5 * float(np.quantile(np.abs(turn), 0.9)), LEAST_TURN)
    return np.select([turn > least, turn < -least], ["right", "left"], "straight")


def score_rows(
    model: str,
    changes: Sequence[Array],
    exam: HeldOutSet,
    channels: Sequence[str],
    sections: NDArray[np.str_],
) -> Iterator[dict[str, Any]]:
    """Score one model's forecast changes, one array for each seed."""
    groups = {
        group: at
        for group, names in GROUPS.items()
        if (at := [i for i, name in enumerate(channels) if name in names])
    }
    in_test = np.zeros(len(exam.origins), dtype=bool)
    in_test[exam.test] = True
    horizon = exam.actual.shape[-1]

    def row(
        target: str, at: list[int], chosen: NDArray[np.bool_], step: int = 0, **labels: str
    ) -> dict[str, Any]:
        ahead = np.arange(step - 1, step) if step else np.arange(horizon)
        cells = np.ix_(np.flatnonzero(chosen), np.array(at), ahead)
        actual = exam.actual[cells]
        naive = np.broadcast_to(exam.level[..., None], exam.actual.shape)[cells]
        forecasts = [naive + change[cells] for change in changes]
        scores = [score(actual, forecast, naive, np.zeros_like(naive)) for forecast in forecasts]
        figures: dict[str, float] = {}
        for name in ("mae", "rmse", "r2", "skill"):
            values = np.array([getattr(each, name) for each in scores])
            figures |= {
                name: values.mean(),
                f"{name}_sd": values.std(ddof=1) if len(values) > 1 else np.nan,
            }
        loss, naive_loss = (
            np.nansum(error, axis=(1, 2))
            for error in (np.abs(actual - forecasts).mean(axis=0), np.abs(actual - naive))
        )
        p_value = np.nan if model == NAIVE else block_bootstrap(loss, naive_loss, horizon).p_value
        place = {"part": "test", "section": "all"} | labels
        return {
            "scoring": exam.scoring,
            "model": model,
            **place,
            "target": target,
            "step": step,
            "origins": len(actual),
            **figures,
            "p_value": p_value,
        }

    yield from (row(name, [at], in_test) for at, name in enumerate(channels))
    for group, at in groups.items():
        yield from (row(group, at, in_test, step) for step in range(horizon + 1))
        for section in np.unique(sections):
            for part, within in (("test", in_test), ("in sample", ~in_test)):
                if (chosen := within & (sections[exam.origins] == section)).sum() >= FEWEST_ORIGINS:
                    yield row(group, at, chosen, part=part, section=str(section))


def papers_tables(scores: pl.DataFrame, trainings: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return Tables 3 to 7 and the sections. Step 0 stands for all steps together."""
    whole = scores.filter(section="all").drop("part", "section")
    grouped, overall = pl.col("target").is_in(list(GROUPS)), pl.col("step") == 0

    def of(*models: str) -> pl.Expr:
        return pl.col("model").is_in([*models, NAIVE])

    def with_trainings(table: pl.DataFrame) -> pl.DataFrame:
        means = trainings.group_by("model").agg(
            pl.col("parameters").first(), pl.col("best_epoch", "minutes").mean()
        )
        return table.drop("step").join(means, "model", "left", maintain_order="left")

    return {
        "table3_targets": whole.filter(of(PUBLISHED, PRODUCT), overall).drop("step"),
        "table4_ablations": with_trainings(
            whole.filter(of(PUBLISHED, *ABLATIONS), overall, grouped)
        ),
        "table5_models": with_trainings(
            whole.filter(of(PUBLISHED, *BASELINES, PRODUCT, DEFAULT), overall)
        ),
        "table6_steps": whole.filter(of(PUBLISHED, "gru", PRODUCT, DEFAULT), ~overall),
        "table7_direct": whole.filter(of(PUBLISHED, "direct"), ~overall).with_columns(
            below_direct=1
            - pl.col("mae")
            / pl.col("mae")
            .filter(pl.col("model") == "direct")
            .first()
            .over("scoring", "target", "step")
        ),
        "sections": scores.filter(of(PUBLISHED, PRODUCT, DEFAULT), pl.col("section") != "all").drop(
            "step"
        ),
    }
