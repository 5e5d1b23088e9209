"""The design of the CNN-PatchTST study, its test sets, and every model's scores on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shieldcast.arrays import Array, Indices, Mask
from shieldcast.attitude.features import WINDOW
from shieldcast.attitude.networks.dataset import InputBatch, PublishedData, inputs_at, spread
from shieldcast.attitude.networks.serving import ABLATIONS, BASELINES, PRODUCT, PUBLISHED
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.channels import AZIMUTHS, DEVIATIONS, PITCHES, ROLLS
from shieldcast.scoring.metrics import block_bootstrap, score

NETWORKS = (PUBLISHED, *BASELINES, *ABLATIONS, PRODUCT)
SEEDS = (42, 123, 2024)

AS_PUBLISHED, CAUSAL = "as published (sees the future)", "causal"
"""These are the two ways of scoring."""

EARLIER_ORIGINS = 3000
"""This many origins come before the test part, so that sections outside it can be shown."""

LEAST_TURN = 0.2
"""A turn of fewer degrees than this, over a fiftieth of the drive, is never a curve."""

GROUPS = {"position": DEVIATIONS, "roll/pitch": ROLLS + PITCHES, "azimuth": AZIMUTHS}
"""The paper groups its targets so."""

NAIVE, DEFAULT = "persistence", "online"

FEWEST_ORIGINS = 5
"""A section with fewer is a wobble of the azimuth."""


@dataclass(frozen=True)
class StudyDesign:
    """The limits on a study's work.

    Attributes
    ----------
    seeds : tuple of int
        Each network is trained once with each of these.
    epochs : int or None
        The most epochs of a training. None leaves the paper's own schedule.
    windows : int or None
        The most windows to train on, and to score. None uses them all.
    """

    seeds: tuple[int, ...] = SEEDS
    epochs: int | None = None
    windows: int | None = None

    @classmethod
    def of(cls, seeds: int, epochs: int | None, windows: int | None, *, full: bool) -> Self:
        """Return the paper's design or the quick one, with any limits given in place of its own."""
        usual = cls() if full else QUICK
        return cls(
            (*SEEDS, *range(seeds))[:seeds],
            int(epochs) if epochs else usual.epochs,
            int(windows) if windows else usual.windows,
        )

    @property
    def is_full(self) -> bool:
        return self.epochs is None and self.windows is None


QUICK = StudyDesign(epochs=6, windows=3000)


@dataclass(frozen=True)
class Cost:
    """What a study's trainings would take.

    Attributes
    ----------
    trainings : int
        The number of networks to train.
    device : str
        ``"cpu"`` or ``"cuda"``.
    minutes : float
        The time on all the workers, if no training stops early, from a few batches timed here.
    """

    trainings: int
    device: str
    minutes: float


@dataclass(frozen=True)
class Study:
    """The CNN-PatchTST paper's experiments on one drive.

    Attributes
    ----------
    name : str
        The drive's name.
    simulated : bool
        Whether the drive is simulated.
    plan : StudyDesign
        The limits on the work.
    cost : Cost
        The estimate that was made before any training.
    folder : Path or None
        The folder of the report and the CSV files. None if nothing was written.
    tables : dict of str to polars.DataFrame
        The paper's tables, such as ``"table5_models"``, and the data of its figures. Errors are in
        mm or degrees. It is empty if the cost was declined.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": range(1, 301), "head_vertical": np.sin(np.arange(300) / 5)})
    >>> study = shieldcast.study_attitude(log, seeds=1, windows=8, proceed=lambda cost: False)
    >>> study.plan
    StudyDesign(seeds=(42,), epochs=6, windows=8)
    """

    name: str
    simulated: bool
    plan: StudyDesign
    cost: Cost
    folder: Path | None
    tables: dict[str, pl.DataFrame] = field(repr=False)


@dataclass(frozen=True)
class HeldOutSet:
    """The origins on which every model is scored in one way, and what followed each."""

    scoring: str
    origins: Indices
    test: slice
    """These of the origins are in the test part. The others are in sample."""
    level: Array
    """Forecasts start from these levels, which are (origins, channels)."""
    actual: Array
    batch: InputBatch
    """These are the published networks' inputs."""

    @classmethod
    def as_published(
        cls, prepared: PublishedData, problem: ForecastProblem, most: int | None
    ) -> Self:
        """Take smoothed windows within rings, to be scored against smoothed values."""
        count, scaling = len(problem.layout.channels), prepared.scaling
        training, _, test = prepared.parts
        parts = training.thinned(_most_earlier(most)), test.thinned(most)
        origins = np.concatenate([part.starts for part in parts]) + WINDOW - 1
        level = prepared.smooth[origins, :count]
        ahead = origins[:, None] + np.arange(1, problem.layout.horizon + 1)
        actual = prepared.smooth[ahead, :count].swapaxes(1, 2)
        batch = InputBatch(
            np.concatenate([part.windows() for part in parts]),
            offset=np.array(scaling.mean[:count]) - level,
            unit=np.broadcast_to(scaling.deviation[:count], level.shape),
        )
        return cls(AS_PUBLISHED, origins, slice(len(parts[0]), None), level, actual, batch)

    @classmethod
    def causal(cls, prepared: PublishedData, problem: ForecastProblem, most: int | None) -> Self:
        """Take the backtest's origins, to be scored against raw readings."""
        steps, logged = problem.steps, np.flatnonzero(problem.steps.logged)
        earlier = logged[(logged >= WINDOW) & (logged < problem.origins.start)]
        test = logged[logged >= problem.origins.start]
        earlier = earlier[spread(len(earlier), _most_earlier(most))]
        origins = np.concatenate((earlier, test[spread(len(test), most)]))
        return cls(
            CAUSAL,
            origins,
            slice(len(earlier), None),
            steps.level[origins],
            steps.ahead(origins, problem.layout.horizon),
            inputs_at(steps, problem.layout, prepared.scaling, origins),
        )

    def spread_over_test(self, most: int) -> Indices:
        """Return the places of up to `most` of the origins, evenly spread over the test part."""
        test = np.arange(len(self.origins))[self.test]
        return test[spread(len(test), most)]


def _most_earlier(most: int | None) -> int:
    return min(most or EARLIER_ORIGINS, EARLIER_ORIGINS)


def sections(problem: ForecastProblem) -> NDArray[np.str_]:
    """Name each step's section by how the azimuth turns around it. It only labels scores."""
    azimuths = [at for at, name in enumerate(problem.layout.channels) if name in AZIMUTHS]
    count = len(problem.steps)
    if not azimuths:
        return np.full(count, "unknown (no azimuth)")
    azimuth, reach = problem.steps.level[:, azimuths[0]], max(count // 100, 3)
    middle = np.clip(np.arange(count), reach, count - 1 - reach)
    turn = np.nan_to_num(azimuth[middle + reach] - azimuth[middle - reach])
    least = max(0.5 * float(np.quantile(np.abs(turn), 0.9)), LEAST_TURN)
    return np.select([turn > least, turn < -least], ["right", "left"], "straight")


def score_rows(
    model: str,
    changes: Sequence[Array],
    test_set: HeldOutSet,
    channels: Sequence[str],
    sections: NDArray[np.str_],
) -> Iterator[dict[str, Any]]:
    """Score one model's forecast changes, one array for each seed."""
    groups = {
        group: at
        for group, names in GROUPS.items()
        if (at := [i for i, name in enumerate(channels) if name in names])
    }
    in_test = np.zeros(len(test_set.origins), dtype=bool)
    in_test[test_set.test] = True
    horizon = test_set.actual.shape[-1]

    def row(
        target: str, at: list[int], chosen: Mask, step: int = 0, **labels: str
    ) -> dict[str, Any]:
        ahead = np.arange(step - 1, step) if step else np.arange(horizon)
        cells = np.ix_(np.flatnonzero(chosen), np.array(at), ahead)
        actual = test_set.actual[cells]
        naive = np.broadcast_to(test_set.level[..., None], test_set.actual.shape)[cells]
        forecasts = [naive + change[cells] for change in changes]
        scores = [score(actual, forecast, naive, np.zeros_like(naive)) for forecast in forecasts]
        figures: dict[str, float] = {}
        for name in ("mae", "rmse", "r2", "skill"):
            values = np.array([getattr(each, name) for each in scores])
            figures[name] = values.mean()
            figures[f"{name}_sd"] = values.std(ddof=1) if len(values) > 1 else np.nan
        loss, naive_loss = (
            np.nansum(error, axis=(1, 2))
            for error in (np.abs(actual - forecasts).mean(axis=0), np.abs(actual - naive))
        )
        p_value = np.nan if model == NAIVE else block_bootstrap(loss, naive_loss, horizon).p_value
        place = {"part": "test", "section": "all"} | labels
        return {
            "scoring": test_set.scoring,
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
                chosen = within & (sections[test_set.origins] == section)
                if chosen.sum() >= FEWEST_ORIGINS:
                    yield row(group, at, chosen, part=part, section=str(section))


def papers_tables(scores: pl.DataFrame, trainings: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return Tables 3 to 7 and the sections. Step 0 stands for all steps together."""
    whole = scores.filter(section="all").drop("part", "section")
    grouped = pl.col("target").is_in(list(GROUPS))
    direct = pl.col("mae").filter(pl.col("model") == "direct").first()

    def of(*models: str) -> pl.Expr:
        return pl.col("model").is_in([*models, NAIVE])

    per_model = pl.first("parameters"), pl.mean("best_epoch", "minutes")
    means = trainings.group_by("model").agg(*per_model)
    all_steps, by_step = whole.filter(step=0).drop("step"), whole.filter(pl.col("step") > 0)
    trained = all_steps.join(means, "model", "left", maintain_order="left")
    by_section = scores.filter(pl.col("section") != "all").drop("step")
    return {
        "table3_targets": all_steps.filter(of(PUBLISHED, PRODUCT)),
        "table4_ablations": trained.filter(of(PUBLISHED, *ABLATIONS), grouped),
        "table5_models": trained.filter(of(PUBLISHED, *BASELINES, PRODUCT, DEFAULT)),
        "table6_steps": by_step.filter(of(PUBLISHED, "gru", PRODUCT, DEFAULT)),
        "table7_direct": by_step.filter(of(PUBLISHED, "direct")).with_columns(
            below_direct=1 - pl.col("mae") / direct.over("scoring", "target", "step")
        ),
        "sections": by_section.filter(of(PUBLISHED, PRODUCT, DEFAULT)),
    }
