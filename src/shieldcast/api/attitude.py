"""Forecasting attitude, and finding out how and how well."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from shieldcast.analysis import changes
from shieldcast.api.arguments import (
    DriveLike,
    File,
    Priors,
    analyse,
    check_positive,
    checked_language,
    checked_plan,
)
from shieldcast.attitude import fitted
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.explanation import Explanation, explain
from shieldcast.attitude.features import KnownPressures
from shieldcast.attitude.fitted import Fitted
from shieldcast.attitude.networks.serving import PUBLISHED
from shieldcast.attitude.tracker import Outlook, Tracker
from shieldcast.drive import exporting
from shieldcast.drive.store import Drive
from shieldcast.errors import require
from shieldcast.files import write_text
from shieldcast.research import tuning
from shieldcast.research.attitude_scores import QUICK, SEEDS, Cost, Study, StudyDesign
from shieldcast.research.tuning import Tuning
from shieldcast.settings import document
from shieldcast.settings.schema import NetworkSettings
from shieldcast.tasks import Progress, executor, silent
from shieldcast.tunnel.records import labelled


def fit_attitude(
    drive: DriveLike,
    *,
    model: str | None = None,
    horizon: int | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Fitted:
    """Learn from the whole log afresh, and keep the result in the drive."""
    changes = {"model": model, "horizon": horizon}
    return fitted.fit(analyse(drive, prior=prior, progress=progress, forecast=changes).problem)


def track_attitude(
    drive: DriveLike,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Tracker:
    """Return a tracker that has seen the log so far. Its `update` takes each new row, in memory."""
    changes = {"model": model, "horizon": horizon, "interval": interval}
    return analyse(drive, prior=prior, progress=progress, forecast=changes).tracker()


def forecast_attitude(
    drive: DriveLike,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    plan: ArrayLike | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Outlook:
    """Forecast from the last step of a drive or a data frame.

    `plan` gives each jack group's pressure for each coming step. The last ones given are held.
    """
    changes = {"model": model, "horizon": horizon, "interval": interval}
    steps = checked_plan(plan)
    tracker = analyse(drive, prior=prior, progress=progress, forecast=changes).tracker(steps)
    return replace(tracker.outlook(), planned=bool(steps))


def backtest_attitude(
    drive: DriveLike,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    from_ring: int | None = None,
    to_ring: int | None = None,
    plan: bool = False,
    as_proposed: bool = False,
    predictions: File | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Backtest:
    """Score forecasts from the last 15% of a drive or a data frame, or from `from_ring` on.

    With `plan`, the model is told the recorded jack pressures ahead, so the score is conditional.
    `as_proposed` lets them bear only on the steps from their own on, as a forecast's plan does.
    """
    if predictions is not None:
        exporting.check_name(Path(predictions))
    changes = {"model": model, "horizon": horizon, "interval": interval}
    analysis = analyse(
        drive, rings=(from_ring, to_ring), prior=prior, progress=progress, forecast=changes
    )
    told = KnownPressures(reactions=not as_proposed) if plan or as_proposed else None
    backtest = Backtest.of(analysis.replay(told))
    if predictions is not None:
        exporting.write_table(backtest.predictions, Path(predictions))
    return backtest


def explain_attitude(
    drive: DriveLike,
    *,
    model: str | None = None,
    horizon: int | None = None,
    ring: int | None = None,
    language: str | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Explanation:
    """Explain the forecasts of the last 15% up to `ring`, and put the last of them in a sentence.

    For a drive's folder, the figures are written to `explain.html` in it.
    """
    changes = {"model": model, "horizon": horizon}
    analysis = analyse(drive, rings=(None, ring), prior=prior, progress=progress, forecast=changes)
    opened, brief = analysis.drive, analysis.held_out
    chosen = checked_language(language) or opened.settings.language
    explanation = explain(brief)
    if brief.models is None:
        return explanation
    from shieldcast.views.page import attitude_explanation_page

    write_text(
        path := opened.folder / "explain.html",
        attitude_explanation_page(explanation, opened.name, chosen),
    )
    return replace(explanation, report=path)


def tune_attitude(
    drive: DriveLike,
    *,
    model: str = PUBLISHED,
    trials: int = tuning.TRIALS,
    epochs: int = tuning.EPOCHS,
    windows: int | None = None,
    apply: bool = False,
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Tuning:
    """Search a network's settings on the validation part. `apply` puts the best in drive.toml."""
    check_positive(trials=trials, epochs=epochs, windows=windows)
    analysis = analyse(drive, progress=progress, forecast={"model": model})
    brief = analysis.held_out
    with executor(cluster, workers) as runner:
        found = tuning.tune(brief, runner, trials, epochs, windows)
    if apply and found.best:
        now = Drive.open(
            analysis.drive.folder
        )  # A search takes long enough for the drive to have changed.
        given = now.settings.networks.get(model, NetworkSettings()).model_dump(exclude_unset=True)
        changes.save(
            replace(
                now, toml=document.with_values(now.toml, "networks", {model: given | found.best})
            ),
            now,
        )
    return replace(found, applied=apply and bool(found.best))


def study_attitude(
    drive: DriveLike,
    *,
    full: bool = False,
    seeds: int = len(SEEDS),
    epochs: int | None = None,
    windows: int | None = None,
    proceed: Callable[[Cost], bool] = lambda cost: True,
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Study:
    """Run the CNN-PatchTST paper's experiments, and write them to `attitude-study` in the drive.

    `proceed` is told the cost before any training, and may decline.
    """
    check_positive(seeds=seeds, epochs=epochs, windows=windows)
    analysis = analyse(drive, progress=progress, forecast={})
    opened, brief = analysis.drive, analysis.held_out
    require("deep", "The study")
    from shieldcast.research.attitude_study import Experiments
    from shieldcast.views.page import attitude_study_page

    limits = StudyDesign() if full else QUICK
    plan = StudyDesign(
        (*SEEDS, *range(seeds))[:seeds], epochs or limits.epochs, windows or limits.windows
    )
    with executor(cluster, workers) as runner:
        experiments = Experiments(brief, plan, runner)
        cost = experiments.cost()
        study = Study(opened.name, opened.simulated, plan, cost, experiments.folder, {})
        if not proceed(cost):
            return study
        study = replace(study, tables=experiments.tables())
    for name, table in study.tables.items():
        exporting.write_table(labelled(table, opened.simulated), study.folder / f"{name}.csv")
    write_text(study.folder / "report.html", attitude_study_page(study))
    return study
