"""Every model's scores in one long table, and the paper's tables cut from it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.attitude.networks.recipes import ABLATIONS, BASELINES, PRODUCT, PUBLISHED
from shieldcast.attitude.study.exams import HeldOutSet
from shieldcast.channels import AZIMUTHS, DEVIATIONS, PITCHES, ROLLS
from shieldcast.scoring.metrics import score
from shieldcast.scoring.significance import block_bootstrap
from shieldcast.streaming import Array

GROUPS = {"position": DEVIATIONS, "roll/pitch": ROLLS + PITCHES, "azimuth": AZIMUTHS}
"""The paper's."""

NAIVE, DEFAULT = "persistence", "online"

FEWEST_ORIGINS = 5
"""A section with fewer is a wobble of the azimuth."""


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
