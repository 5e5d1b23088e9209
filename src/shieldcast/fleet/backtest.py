"""A leave-one-out test: each drive's first rings are scored with and without the others' prior."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.attitude.backtest import replay
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.channels import DEVIATIONS
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.fleet import fitting
from shieldcast.fleet.fitting import Member, opened
from shieldcast.fleet.results import REACHED, DriveScore, FleetBacktest, MeanScore, mean_curve
from shieldcast.priors import Prior
from shieldcast.sensing.drives import judged
from shieldcast.sensing.layout import RING
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.steering.situation import Situation
from shieldcast.tasks import Progress, Runner, Task
from shieldcast.uplift.walk_forward import WalkForward

ERRORS = ("naive", "alone", "informed")
SCHEMA = pl.Schema({"subject": pl.String, "driven": pl.Int64, **dict.fromkeys(ERRORS, pl.Float64)})

RESPONSE_RINGS = (15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 150, 200)
"""The steering response is identified after each of these numbers of rings driven."""


def leave_one_out(
    runner: Runner,
    fleet: Sequence[Member],
    span: tuple[int, int],
    kept: Path,
    progress: Progress,
) -> FleetBacktest:
    """Score each drive with and without a prior from all the others."""
    total = fitting.pooled(fitting.fit_each(runner, fleet, kept, progress))

    def task(member: Member) -> Task:
        def arguments() -> tuple[Drive, Prior, int]:
            (own,) = fitting.fit_each(runner, [member], kept)
            return opened(member).in_memory(), fitting.without(total, own), span[1]

        key = f"backtest {opened(member).fingerprint} {total.digest} {span[1]}"
        return Task(key, _score, arguments)

    results = runner.run(map(task, fleet), kept, progress, "drives scored", len(fleet))
    errors = pl.concat(
        pl.read_parquet(io.BytesIO(result)).select(pl.lit(name).alias("drive"), pl.all())
        for name, result in zip(_names(fleet), results, strict=True)
    )
    scored = errors.filter(pl.col("subject") != "response", pl.col("driven") >= span[0])
    so_far = {name: pl.col(name).cum_sum().over("drive", "subject") for name in ERRORS}
    skills = {name: 1 - so_far[name] / so_far["naive"] for name in ERRORS[1:]}
    curves = scored.select("drive", "subject", "driven", **skills)
    curves = curves.filter(pl.col("alone").is_finite())
    if curves.is_empty():
        raise NotEnoughDataError(
            f"No drive can be scored from {span[0]} to {span[1]} rings driven. "
            "Choose others with --rings."
        )
    ends = curves.group_by("drive", "subject", maintain_order=True).last()
    identified = errors.filter(subject="response").select("drive", pl.col(ERRORS[1:]).cast(int))
    return FleetBacktest(
        simulated=total.simulated,
        span=span,
        scores=[DriveScore(*row) for row in ends.rows()],
        learning=[_mean_score(part) for part in curves.partition_by("subject")],
        responses={name: (alone, informed) for name, alone, informed in identified.rows()},
        curves=curves,
    )


def _mean_score(curves: pl.DataFrame) -> MeanScore:
    mean = mean_curve(curves)
    _, alone, informed = mean.row(-1)

    def needed(name: str) -> int | None:
        stays = mean.filter((pl.col(name) >= REACHED * alone).cum_min(reverse=True))
        return int(stays["driven"][0]) if alone > 0 and stays.height else None

    drives = curves["drive"].n_unique()
    return MeanScore(
        curves["subject"][0], drives, alone, informed, needed("alone"), needed("informed")
    )


def _names(fleet: Sequence[Member]) -> list[str]:
    """Return the drives' names. A shared name gives way to the folder, or else to a number."""
    names = [opened(member).name for member in fleet]
    distinct = (
        str(member) if isinstance(member, Path) else f"drive {number}"
        for number, member in enumerate(fleet, start=1)
    )
    return [
        other if names.count(name) > 1 else name
        for name, other in zip(names, distinct, strict=True)
    ]


def _score(drive: Drive, prior: Prior, rings: int) -> bytes:
    """Return each ring's summed errors, and the rings until the response is identified."""
    rows: list[tuple[object, ...]] = []
    tunnel = judged(drive)
    if "ring" in tunnel.log:
        first = tunnel.log.select(pl.min("ring")).item()
        span, priors = (first, first + rings - 1), (Prior(), drive.with_prior(prior).prior)
        subjects = {"attitude": _attitude_errors, "uplift": _uplift_errors}
        for subject, absolute_errors in subjects.items():
            with suppress(NotEnoughDataError):
                found = absolute_errors(tunnel, priors, span)
                errors = pl.DataFrame(found, ["driven", *ERRORS], orient="row").drop_nans()
                summed = errors.group_by(pl.col("driven").cast(pl.Int64)).sum().sort("driven")
                rows += [(subject, *row) for row in summed.rows()]
        with suppress(NotEnoughDataError):
            Situation.of(tunnel, (None, span[1]))  # A drive that cannot be steered gets no row.
            needed = (_rings_to_identify(tunnel, each, span) for each in priors)
            rows.append(("response", 0, 0, *needed))
    pl.DataFrame(rows, SCHEMA, orient="row").write_parquet(content := io.BytesIO())
    return content.getvalue()


def _attitude_errors(tunnel: JudgedTunnel, priors: Sequence[Prior], span: tuple[int, int]) -> Array:
    """Return a row for each origin: the rings driven, and then the absolute `ERRORS`."""
    if not set(DEVIATIONS) & set(tunnel.log.columns):
        raise NotEnoughDataError
    settings = tunnel.settings.overridden("forecast", model="online")
    alone, informed = (
        replay(ForecastProblem(tunnel, settings, span, prior=each)) for each in priors
    )
    scored = np.isin(alone.tracker.layout.channels, DEVIATIONS)
    naive = alone.steps.level[alone.origins, :, None] + 0 * alone.made.forecast
    forecasts = (naive, alone.made.forecast, informed.made.forecast)
    errors = [np.nansum(np.abs(alone.actual - each)[:, scored], axis=(1, 2)) for each in forecasts]
    return np.column_stack((alone.steps.rows[alone.origins, RING] - span[0] + 1, *errors))


def _uplift_errors(tunnel: JudgedTunnel, priors: Sequence[Prior], span: tuple[int, int]) -> Array:
    """Return a row for each ring: the rings driven, and then the absolute `ERRORS`."""
    settings = tunnel.settings.overridden("uplift", model="local")
    alone, informed = (WalkForward(tunnel, settings, span[1], prior=each) for each in priors)
    alone.run()
    informed.run()
    forecasts = np.column_stack(
        (alone.record.averages[:, 0], alone.record.forecast[:, 0], informed.record.forecast[:, 0])
    )
    errors = np.abs(forecasts - alone.actual[: len(forecasts), None])
    return np.column_stack((np.arange(len(forecasts)) + 1, errors))


def _rings_to_identify(tunnel: JudgedTunnel, prior: Prior, span: tuple[int, int]) -> int | None:
    """Return the first of `RESPONSE_RINGS` at which the response is identified in both planes."""
    for driven in RESPONSE_RINGS:
        ring = min(span[0] + driven - 1, span[1])
        with suppress(NotEnoughDataError):
            response = Situation.of(tunnel, (None, ring), prior).response
            if all(plane.pinned_down for plane in response.planes):
                return driven
        if ring == span[1]:
            break
    return None
