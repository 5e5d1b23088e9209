"""Forecasting attitude, and finding out how and how well."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from shieldcast.analysis import Analysis
from shieldcast.api.arguments import (
    File,
    check_positive,
    checked_language,
    open_drive,
    settings_with,
)
from shieldcast.api.fleet import Priors, informed
from shieldcast.attitude import fitted
from shieldcast.attitude.backtest import Backtest, replay
from shieldcast.attitude.explanation import Explanation, explain
from shieldcast.attitude.fitted import Fitted
from shieldcast.attitude.inputs import KnownPressures
from shieldcast.attitude.networks.dataset import PUBLISHED
from shieldcast.attitude.tracker import Outlook, Tracker
from shieldcast.drive import exporting
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import require
from shieldcast.files import write_text
from shieldcast.readers.sources import Source
from shieldcast.research import tuning
from shieldcast.research.attitude_scores import QUICK, SEEDS, Cost, Study, StudyDesign
from shieldcast.research.tuning import Tuning
from shieldcast.sensing.steps import Pressures
from shieldcast.settings import document
from shieldcast.settings.schema import NetworkSettings
from shieldcast.tasks import Progress, executor, silent


def fit_attitude(
    drive: Folder,
    *,
    model: str | None = None,
    horizon: int | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Fitted:
    """Learn from the whole log afresh, and keep the result in the drive."""
    opened = informed(Drive.open(drive), prior, progress)
    return fitted.fit(
        Analysis(opened, progress=progress).problem(
            settings_with(opened, model=model, horizon=horizon)
        )
    )


def track_attitude(
    drive: Folder | Source,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Tracker:
    """Return a tracker that has seen the log so far. Its `update` takes each new row, in memory."""
    opened = informed(open_drive(drive), prior, progress)
    settings = settings_with(opened, model=model, horizon=horizon, interval=interval)
    return Analysis(opened, progress=progress).tracker(settings)


def forecast_attitude(
    drive: Folder | Source,
    *,
    model: str | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    plan: Sequence[Pressures] | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Outlook:
    """Forecast from the last step of a drive or a data frame.

    `plan` gives each jack group's pressure for each coming step. The last ones given are held.
    """
    opened = informed(open_drive(drive), prior, progress)
    settings = settings_with(opened, model=model, horizon=horizon, interval=interval)
    tracker = Analysis(opened, progress=progress).tracker(settings, plan or ())
    return replace(tracker.outlook(), planned=bool(plan))


def backtest_attitude(
    drive: Folder | Source,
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
    opened = informed(open_drive(drive), prior, progress)
    settings = settings_with(opened, model=model, horizon=horizon, interval=interval)
    told = KnownPressures(reactions=not as_proposed) if plan or as_proposed else None
    backtest = Backtest.of(
        replay(
            replace(
                Analysis(opened, progress=progress).problem(settings, (from_ring, to_ring)),
                plan=told,
            )
        )
    )
    if predictions is not None:
        exporting.write_table(backtest.predictions, Path(predictions))
    return backtest


def explain_attitude(
    drive: Folder | Source,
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
    opened = informed(open_drive(drive), prior, progress)
    chosen = checked_language(language) or opened.settings.language
    brief = Analysis(opened, progress=progress).problem(
        settings_with(opened, model=model, horizon=horizon), (None, ring)
    )
    explanation = explain(brief)
    if brief.models is None:
        return explanation
    from shieldcast.views.report import attitude_explanation

    write_text(
        path := opened.folder / "explain.html",
        attitude_explanation(explanation, opened.name, chosen),
    )
    return replace(explanation, report=path)


def tune_attitude(
    drive: Folder,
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
    opened = Drive.open(drive)
    brief = Analysis(opened, progress=progress).problem(
        settings_with(opened, model=model), (None, None)
    )
    with executor(cluster, workers) as runner:
        found = tuning.tune(brief, runner, trials, epochs, windows)
    if apply and found.best:
        now = Drive.open(drive)  # A search takes long enough for the drive to have changed.
        given = now.settings.networks.get(model, NetworkSettings()).model_dump(exclude_unset=True)
        replace(
            now, toml=document.with_values(now.toml, "networks", {model: given | found.best})
        ).save(now)
    return replace(found, applied=apply and bool(found.best))


def study_attitude(
    drive: Folder,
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
    opened = Drive.open(drive)
    require("deep", "The study")
    from shieldcast.research.attitude_study import Experiments
    from shieldcast.views.study import render

    limits = StudyDesign() if full else QUICK
    plan = StudyDesign(
        (*SEEDS, *range(seeds))[:seeds], epochs or limits.epochs, windows or limits.windows
    )
    brief = Analysis(opened, progress=progress).problem(settings_with(opened), (None, None))
    with executor(cluster, workers) as runner:
        experiments = Experiments(brief, plan, runner)
        cost = experiments.cost()
        study = Study(opened.name, opened.simulated, plan, cost, experiments.folder, {})
        if not proceed(cost):
            return study
        study = replace(study, tables=experiments.tables())
    for name, table in study.tables.items():
        exporting.write_table(
            exporting.labelled(table, opened.simulated), study.folder / f"{name}.csv"
        )
    write_text(study.folder / "report.html", render(study))
    return study
