"""The paper's experiments, under its two splits and walking forward."""

import copy
import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import polars as pl
from safetensors.numpy import load, save

from shieldcast.arrays import Array
from shieldcast.errors import NotEnoughDataError
from shieldcast.priors import Prior
from shieldcast.scoring.metrics import score
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.tasks import Progress, Runner, Task, silent
from shieldcast.uplift import models
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.features import CANDIDATES, FEATURES
from shieldcast.uplift.models import UpliftModel
from shieldcast.uplift.readings import NAIVE_READINGS, Known, ring_table
from shieldcast.uplift.walk_forward import MODELS, ForecastHistory, WalkForward

FEWEST_READINGS = 60
TESTED_AT_RANDOM = 0.2
TESTED_LATER = 1 / 6
"""The paper learns from 2,000 rings and tests on the next 400."""

CASE_RINGS = 40
PAPERS_MODEL = "xgboost-published"
RANDOM, LATER, WALKING = "random split", "later rings", "walking forward"

SETTINGS = {
    "bp": f"1 hidden layer of {models.HIDDEN}; learning rate {models.RATE}; "
    f"batch {models.BATCH}; {models.EPOCHS} epochs",
    PAPERS_MODEL: "; ".join(f"{key} {value}" for key, value in models.TREES.items())
    + f"; {models.ROUNDS} trees",
    "grnn": f"sigma {models.SPREAD}",
    "sma": f"{NAIVE_READINGS} readings",
}


@dataclass(frozen=True)
class UpliftStudy:
    name: str
    simulated: bool
    folder: Path
    scores: list[dict[str, str | float]]
    """The rows of `table3_scores`."""
    cases: list[UpliftExplanation]
    """Where uplift changes most, and the most changeable stretch apart from that."""
    tables: dict[str, pl.DataFrame] = field(repr=False)

    @classmethod
    def of(
        cls,
        tunnel: JudgedTunnel,
        runner: Runner,
        progress: Progress = silent,
        prior: Prior | None = None,
    ) -> Self:
        walks = {
            name: WalkForward(tunnel, tunnel.settings.overridden("uplift", model=name), prior=prior)
            for name in MODELS
        }
        walk = walks[PAPERS_MODEL]
        stable = walk.readings.as_of(walk.last, all_taken=True).stable
        stable = stable[np.isin(stable.row, walk.fused.logged)]
        cut = stable.row[int(len(stable) * (1 - TESTED_LATER))] if len(stable) else 0
        if len(stable) < FEWEST_READINGS or len(walk.readings.as_of(int(cut)).stable) < 2:
            raise NotEnoughDataError(
                f"The study needs {FEWEST_READINGS} rings with a stable uplift reading, taken as "
                f"the drive went on, and {tunnel.name} has {len(stable)}. Import more surveys."
            )
        folder, inputs, frames = Path(tunnel.source, "uplift-study"), _fingerprint(walk), []
        tasks = [
            Task(f"{name} {inputs}", _examined, partial(_for_travel, each, stable, int(cut)))
            for name, each in walks.items()
        ]
        results = runner.run(tasks, folder / "checkpoints", progress, "models")
        for result, (name, each) in zip(map(load, results), walks.items(), strict=True):
            frames.append(
                pl.read_parquet(result.pop("exams").tobytes()).with_columns(model=pl.lit(name))
            )
            each.record, each.done = ForecastHistory(**result), each.last + 1
        predictions = pl.concat(frames).select("scoring", "part", "model", pl.nth(2, 3, 4))
        gains = models.Boosted(stable).gains
        tables = {
            "table1_data": _profile(ring_table(tunnel)),
            "figure4_gain": pl.DataFrame(
                {"feature": list(gains), "gain": list(gains.values())},
                schema={"feature": pl.String, "gain": pl.Float64},
            ).with_columns(kept=pl.int_range(pl.len()) < models.KEPT),
            "table2_settings": pl.DataFrame(
                {"model": list(SETTINGS), "settings": SETTINGS.values()}
            ),
            "table3_scores": pl.DataFrame(_scores(predictions)),
            "predictions": predictions,
        }
        cases = [UpliftExplanation.of(walk, span) for span in _cases(walk)]
        tables |= {f"case{n}_shap": case.shap for n, case in enumerate(cases, start=1)}
        scores = tables["table3_scores"].to_dicts()
        return cls(tunnel.name, tunnel.simulated, folder, scores, cases, tables)


def _fingerprint(walk: WalkForward) -> str:
    tunnel = walk.tunnel
    made_from = (version("shieldcast"), tunnel.settings, tunnel.entries, walk.prior.digest)
    tables = (walk.fused.table.write_csv(), tunnel.survey.write_csv())
    return hashlib.sha256(repr((made_from, tables)).encode()).hexdigest()


def _for_travel(walk: WalkForward, stable: Known, cut: int) -> tuple[WalkForward, Known, int]:
    """Leave the drive's tables behind: a walk has already taken what it needs from them."""
    light = copy.copy(walk)
    light.tunnel = replace(walk.tunnel, log=pl.DataFrame(), mapped=(), judged=cast(Any, None))
    return light, stable, cut


def _examined(walk: WalkForward, stable: Known, cut: int) -> bytes:
    walk.run()
    pl.concat(_exams(walk, stable, cut)).write_parquet(exams := io.BytesIO())
    return save(walk.record._asdict() | {"exams": np.frombuffer(exams.getvalue(), np.uint8)})


def _exams(walk: WalkForward, stable: Known, cut: int) -> Iterator[pl.DataFrame]:
    """As in the paper, the two splits give a model each ring's real age at its reading."""

    def frame(scoring: str, part: str, asked: Known, forecast: Array) -> pl.DataFrame:
        ring = walk.fused.first_ring + asked.row
        figures = {"ring": ring, "forecast": forecast, "actual": asked.uplift}
        return pl.DataFrame({"scoring": scoring, "part": part, **figures}).drop_nans()

    def answers(model: UpliftModel, asked: Known, before: Iterator[Known]) -> Array:
        effect = model.effect(stable.features(asked.row, model.felt), len(asked))
        level = [
            model.level(known, row[None])[:, 0] if len(known.stable) else effect[:, 0] * np.nan
            for known, row in zip(before, asked.row, strict=True)
        ]
        return np.average(effect + np.transpose(level), axis=0, weights=model.prior)

    tested = np.random.default_rng(0).permutation(len(stable)) < TESTED_AT_RANDOM * len(stable)
    training = stable[~tested]
    model = walk.kind(training)
    for part, asked in (("train", training), ("test", stable[tested])):
        before = (training[training.row < row] for row in asked.row)
        yield frame(RANDOM, part, asked, answers(model, asked, before))

    later = stable[stable.row >= cut]
    model = walk.kind(walk.readings.as_of(cut))
    before = (walk.readings.as_of(int(row)) for row in later.row)
    yield frame(LATER, "test", later, answers(model, later, before))
    yield frame(WALKING, "test", later, walk.record.forecast[later.row, 0])
    earlier = stable[stable.row < cut]
    yield frame(WALKING, "earlier", earlier, walk.record.forecast[earlier.row, 0])


def _scores(predictions: pl.DataFrame) -> Iterator[dict[str, str | float]]:
    keys = ["scoring", "part", "ring"]
    naive = predictions.filter(model="sma").select(*keys, naive="forecast")
    paired = predictions.join(naive, on=keys, maintain_order="left")
    for (scoring, part, model), rows in paired.group_by(*keys[:2], "model", maintain_order=True):
        columns = rows.select("actual", "forecast", "naive", width=0.0).to_numpy().T
        found = score(*columns[..., None, None])
        yield {"scoring": scoring, "part": part, "model": model, "rings": found.count} | {
            "r2": found.r2,
            "mae": found.mae,
            "mse": found.rmse**2,
            "rmse": found.rmse,
            "skill": found.skill,
        }


def _profile(rings: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "feature": name,
            "cause": FEATURES[name].cause,
            "unit": FEATURES[name].unit,
            "rings": rings[name].count(),
            "least": rings[name].min(),
            "mean": rings[name].mean(),
            "most": rings[name].max(),
        }
        for name in CANDIDATES
    )


def _cases(walk: WalkForward) -> Iterator[tuple[int, int]]:
    """Yield the two stretches whose halves differ most, once the models have had time to learn."""
    read = np.flatnonzero(np.isfinite(walk.actual[: walk.last + 1] + walk.record.forecast[:, 0]))
    half = pl.Series(walk.actual, nan_to_null=True).rolling_mean(CASE_RINGS // 2, min_samples=1)
    change = (half.shift(-CASE_RINGS // 2) - half).abs().fill_null(0).to_numpy()
    middles = read[len(read) // 3 :]
    for _ in range(2):
        if len(middles):
            middle = int(middles[change[middles].argmax()])
            first = walk.fused.first_ring + middle - CASE_RINGS // 2 + 1
            yield first, min(first + CASE_RINGS - 1, walk.fused.first_ring + walk.last)
            middles = middles[np.abs(middles - middle) >= CASE_RINGS]
