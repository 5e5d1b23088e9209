"""Leaves each drive out in turn, and scores its first rings with and without the others' prior."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.attitude.backtest import replay
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.channels import DEVIATIONS
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.fleet import fitting
from shieldcast.priors import Prior
from shieldcast.sensing.layout import RING
from shieldcast.sensing.rulings import judged
from shieldcast.steering.situation import Situation
from shieldcast.tasks import Progress, Runner, Task
from shieldcast.uplift.walk_forward import WalkForward

ERRORS = ("naive", "alone", "informed")
SCHEMA = {"subject": pl.String, "driven": pl.Int64, **dict.fromkeys(ERRORS, pl.Float64)}
SUBJECTS = ("attitude", "uplift")
REACHED = 0.9
"""The accuracy to reach is this share of the skill that the default alone has in the end."""

RESPONSE_RINGS = (15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 150, 200)


@dataclass(frozen=True)
class DriveScore:
    drive: str
    subject: str
    rings: int
    alone: float
    informed: float
    """With `alone`, skill over the naive forecast."""


@dataclass(frozen=True)
class Learning:
    subject: str
    drives: int
    alone: float
    informed: float
    """With `alone`, the drives' mean skill."""
    rings_alone: int | None
    rings_informed: int | None
    """With `rings_alone`, the rings after which the skill so far stays at `REACHED` of `alone`."""


@dataclass(frozen=True)
class FleetBacktest:
    simulated: bool
    span: tuple[int, int]
    """Of rings driven, over which skill is reckoned."""
    scores: list[DriveScore]
    learning: list[Learning]
    responses: dict[str, tuple[int | None, int | None]]
    """By drive: the rings until its response was pinned down, alone and informed."""
    curves: pl.DataFrame = field(repr=False)
    """`drive, subject, driven, alone, informed`: the skill over all rings scored so far."""
    report: Path | None = None

    @classmethod
    def of(
        cls,
        runner: Runner,
        folders: Sequence[Path],
        span: tuple[int, int],
        kept: Path,
        progress: Progress,
    ) -> Self:
        total = fitting.pooled(fitting.fit_each(runner, folders, kept, progress))
        names = _names(folders)

        def task(folder: Path) -> Task:
            def arguments() -> tuple[Drive, Prior, int]:
                (own,) = fitting.fit_each(runner, [folder], kept, lambda *_: None)
                drive = Drive.open(folder).carried()
                return drive, fitting.without(total, own), span[1]

            return Task(
                f"backtest {Drive.open(folder).fingerprint} {total.digest} {span[1]}",
                _score,
                arguments,
            )

        results = runner.run(map(task, folders), kept, progress, "drives scored", len(folders))
        errors = pl.concat(
            pl.read_parquet(io.BytesIO(result)).select(pl.lit(name).alias("drive"), pl.all())
            for name, result in zip(names, results, strict=True)
        )
        scored = errors.filter(pl.col("subject").is_in(SUBJECTS), pl.col("driven") >= span[0])
        so_far = {name: pl.col(name).cum_sum().over("drive", "subject") for name in ERRORS}
        skills = {name: 1 - so_far[name] / so_far["naive"] for name in ERRORS[1:]}
        curves = scored.select("drive", "subject", "driven", **skills).filter(
            pl.col("alone").is_finite()
        )
        if curves.is_empty():
            raise NotEnoughDataError(
                f"No drive can be scored from {span[0]} to {span[1]} rings driven. "
                "Choose others with --rings."
            )
        ends = curves.group_by("drive", "subject", maintain_order=True).last()
        pinned = errors.filter(subject="response").select(
            "drive", pl.col(ERRORS[1:]).cast(pl.Int64)
        )
        return cls(
            simulated=total.simulated,
            span=span,
            scores=[DriveScore(*row) for row in ends.rows()],
            learning=[_learning(part) for part in curves.partition_by("subject")],
            responses={name: (alone, informed) for name, alone, informed in pinned.rows()},
            curves=curves,
        )


def mean_curve(curves: pl.DataFrame) -> pl.DataFrame:
    """Return one subject's mean over the drives. A drive that has ended keeps its last skill."""
    grid = curves.select("drive").unique().join(curves.select("driven").unique(), how="cross")
    filled = grid.join(curves, on=["drive", "driven"], how="left").sort("drive", "driven")
    skills = pl.col("alone", "informed")
    return (
        filled.with_columns(skills.forward_fill().over("drive"))
        .group_by("driven")
        .agg(skills.mean())
        .sort("driven")
    )


def _learning(curves: pl.DataFrame) -> Learning:
    mean = mean_curve(curves)
    _, alone, informed = mean.row(-1)

    def needed(name: str) -> int | None:
        stays = mean.filter((pl.col(name) >= REACHED * alone).cum_min(reverse=True))
        return int(stays["driven"][0]) if alone > 0 and stays.height else None

    drives = curves["drive"].n_unique()
    return Learning(
        curves["subject"][0], drives, alone, informed, needed("alone"), needed("informed")
    )


def _names(folders: Sequence[Path]) -> list[str]:
    names = [Drive.open(folder).name for folder in folders]
    return [
        str(folder) if names.count(name) > 1 else name
        for folder, name in zip(folders, names, strict=True)
    ]


def _score(drive: Drive, prior: Prior, rings: int) -> bytes:
    """Return each ring's summed errors, and the rings until the response is pinned down."""
    parts = [pl.DataFrame(schema=SCHEMA)]
    if "ring" in judged(drive).log:
        first = judged(drive).log.select(pl.min("ring")).item()
        both = drive, drive.informed_by(prior)
        for subject, errors in {
            "attitude": _attitude,
            "uplift": _uplift,
            "response": _response,
        }.items():
            with suppress(NotEnoughDataError):
                found = pl.DataFrame(
                    errors(both, first, first + rings - 1), ["driven", *ERRORS], orient="row"
                )
                summed = (
                    found.drop_nans().group_by("driven").sum().sort("driven")
                    if subject in SUBJECTS
                    else found.fill_nan(None)
                )
                parts.append(
                    summed.select(pl.lit(subject).alias("subject"), pl.all()).cast(
                        pl.Schema(SCHEMA)
                    )
                )
    pl.concat(parts).write_parquet(content := io.BytesIO())
    return content.getvalue()


def _attitude(both: tuple[Drive, Drive], first: int, last: int) -> Array:
    if not set(DEVIATIONS) & set(both[0].log.columns):
        raise NotEnoughDataError
    alone, informed = (
        replay(
            ForecastProblem(
                judged(each),
                each.settings.overridden("forecast", model="online"),
                (first, last),
                prior=each.prior,
            )
        )
        for each in both
    )
    placed = np.isin(alone.tracker.layout.channels, DEVIATIONS)
    naive = alone.steps.level[alone.origins, :, None] + 0 * alone.made.forecast
    guesses = (naive, alone.made.forecast, informed.made.forecast)
    errors = [np.nansum(np.abs(alone.actual - guess)[:, placed], axis=(1, 2)) for guess in guesses]
    return np.column_stack((alone.steps.rows[alone.origins, RING] - first + 1, *errors))


def _uplift(both: tuple[Drive, Drive], first: int, last: int) -> Array:
    alone, informed = (
        WalkForward(
            judged(each), each.settings.overridden("uplift", model="local"), last, prior=each.prior
        )
        for each in both
    )
    alone.run()
    informed.run()
    guesses = np.column_stack(
        (alone.record.averages[:, 0], alone.record.forecast[:, 0], informed.record.forecast[:, 0])
    )
    return np.column_stack(
        (np.arange(len(guesses)) + 1, np.abs(guesses - alone.actual[: len(guesses), None]))
    )


def _response(both: tuple[Drive, Drive], first: int, last: int) -> Array:
    def pinned(drive: Drive) -> Iterator[int]:
        for rings in RESPONSE_RINGS:
            with suppress(NotEnoughDataError):
                planes = Situation.of(
                    judged(drive), (None, min(first + rings - 1, last)), drive.prior
                ).response.planes
                yield from [rings] * all(plane.pinned_down for plane in planes)

    Situation.of(judged(both[0]), (None, last))
    return np.array([[0, 0, *(next(pinned(each), np.nan) for each in both)]])
