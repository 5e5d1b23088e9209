"""Forecasting uplift, explaining it, and advising on it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from shieldcast.api.arguments import (
    DriveLike,
    File,
    Priors,
    analyse,
    checked_language,
)
from shieldcast.drive import exporting
from shieldcast.errors import InputError
from shieldcast.files import write_text
from shieldcast.research.uplift_study import UpliftStudy
from shieldcast.sensing.drives import judged
from shieldcast.tasks import Progress, executor, silent
from shieldcast.tunnel.records import labelled
from shieldcast.tunnel.rings import Rings
from shieldcast.uplift import walk_forward
from shieldcast.uplift.advice import UpliftAdvice
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.forecast import UpliftBacktest, UpliftOutlook
from shieldcast.uplift.grouting import WhatIf
from shieldcast.uplift.walk_forward import UpliftFit, WalkForward


def fit_uplift(
    drive: DriveLike, *, model: str | None = None, prior: Priors = (), progress: Progress = silent
) -> UpliftFit:
    """Walk the whole drive afresh, and keep the record, so that later calls cost only new rings."""
    return walk_forward.fit(_walk(drive, prior, progress, model=model), progress)


def predict_uplift(
    drive: DriveLike,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    ring: int | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> UpliftOutlook:
    """Forecast the last ring and those after it, or as it stood when `ring` was built."""
    walk = _walk_to(drive, prior, progress, ring, model=model, horizon=horizon, interval=interval)
    return UpliftOutlook.of(walk_forward.follow(walk, progress))


def backtest_uplift(
    drive: DriveLike,
    *,
    model: str | None = None,
    interval: float | None = None,
    from_ring: int | None = None,
    to_ring: int | None = None,
    predictions: File | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> UpliftBacktest:
    """Score each ring's forecast, as made when it was built, against its stable reading."""
    if predictions is not None:
        exporting.check_name(Path(predictions))
    walk = walk_forward.follow(
        _walk(drive, prior, progress, to_ring, model=model, interval=interval), progress
    )
    backtest = UpliftBacktest.of(walk, from_ring)
    if predictions is not None:
        exporting.write_table(backtest.predictions, Path(predictions))
    return backtest


def explain_uplift(
    drive: DriveLike,
    *,
    model: str | None = None,
    rings: Rings = (None, None),
    ring: int | None = None,
    language: str | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> UpliftExplanation:
    """Explain a span of rings, the last 50 unless given, and one `ring` in it in full.

    The figures are written to `uplift-explain.html` in the drive's folder.
    """
    from shieldcast.views.page import uplift_explanation_page

    chosen = checked_language(language)
    walk = walk_forward.follow(_walk(drive, prior, progress, model=model), progress)
    explanation = UpliftExplanation.of(walk, rings, ring)
    path = Path(walk.tunnel.source, "uplift-explain.html")
    language = chosen or walk.settings.language
    write_text(path, uplift_explanation_page(explanation, walk.tunnel.name, language))
    return replace(explanation, report=path)


def advise_uplift(
    drive: DriveLike,
    *,
    model: str | None = None,
    ring: int | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> UpliftAdvice:
    """Say how to grout and how low to steer: now, or as it stood when `ring` was built."""
    return UpliftAdvice.of(
        walk_forward.follow(_walk_to(drive, prior, progress, ring, model=model), progress)
    )


def what_if_uplift(
    drive: DriveLike,
    settings: Mapping[str, float],
    *,
    model: str | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> WhatIf:
    """Forecast under planned grout `settings`, keyed by channel, such as `grout_volume_1`."""
    return WhatIf.of(
        walk_forward.follow(_walk(drive, prior, progress, model=model), progress), settings
    )


def study_uplift(
    drive: DriveLike,
    *,
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> UpliftStudy:
    """Run the uplift paper's experiments, and write them to `uplift-study` in the drive."""
    from shieldcast.views.page import uplift_study_page

    with executor(cluster, workers) as runner:
        opened = analyse(drive).drive
        study = UpliftStudy.of(judged(opened), runner, progress, opened.prior)
    for name, table in study.tables.items():
        exporting.write_table(labelled(table, study.simulated), study.folder / f"{name}.csv")
    write_text(study.folder / "report.html", uplift_study_page(study))
    return study


def _walk_to(
    drive: DriveLike, prior: Priors, progress: Progress, ring: int | None, **uplift: object
) -> WalkForward:
    walk = _walk(drive, prior, progress, ring, **uplift)
    if ring not in (None, last := walk.fused.first_ring + walk.last):
        raise InputError(f"Ring {ring} is not in the log. The last before it is ring {last}.")
    return walk


def _walk(
    drive: DriveLike,
    prior: Priors,
    progress: Progress,
    to_ring: int | None = None,
    **uplift: object,
) -> WalkForward:
    analysis = analyse(drive, rings=(None, to_ring), prior=prior, progress=progress, uplift=uplift)
    return analysis.walk_forward()
