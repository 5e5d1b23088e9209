"""Forecasting the shield's attitude, and finding out how well and why."""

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
from shieldcast.errors import InputError, require
from shieldcast.files import write_text
from shieldcast.research import tuning
from shieldcast.research.attitude_scores import SEEDS, Cost, Study, StudyDesign
from shieldcast.research.tuning import Tuning
from shieldcast.settings import document
from shieldcast.settings.schema import NetworkSettings
from shieldcast.tasks import Progress, executor, silent
from shieldcast.tunnel.records import labelled


def forecast_attitude(
    drive: DriveLike,
    *,
    model: str | object | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    plan: ArrayLike | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Outlook:
    """Forecast the shield's attitude from the last step of the log.

    Parameters
    ----------
    drive : path, DataFrame, list of DataFrame or Drive
        A drive's folder, a Polars or pandas log with any other tables, or `from_frames`'s result.
    model : str or object, optional
        A name that ``shieldcast attitude models`` lists, or a model of your own, as
        `backtest_attitude` describes. Default: ``forecast.model`` in drive.toml.
    horizon : int, optional
        Steps ahead. A step is a ring in a log by ring, and otherwise an advancing row.
        Default: ``forecast.horizon`` in drive.toml.
    interval : float, optional
        The share of readings that intervals should hold. Default: ``forecast.interval``.
    plan : array_like, optional
        Proposed jack pressures in bar, as (steps ahead, jack groups). The last row is held to
        the horizon. Only the ``"online"`` model can follow a plan.
    prior : path or list of path, optional
        Files made by `fit_fleet`, or other drives' folders, to start from.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    Outlook
        Each channel's forecast and interval. Deviations are in mm from the design axis, right and
        up positive, and angles are in degrees.

    Examples
    --------
    >>> head = shieldcast.forecast_attitude("east")["head_vertical"]
    >>> head.unit, head.lower[-1] < head.forecast[-1] < head.upper[-1]
    ('mm', True)
    """
    given = {"model": model, "horizon": horizon, "interval": interval}
    steps = checked_plan(plan)
    tracker = analyse(drive, prior=prior, progress=progress, forecast=given).tracker(steps)
    return replace(tracker.outlook(), planned=bool(steps))


def track_attitude(
    drive: DriveLike,
    *,
    model: str | object | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Tracker:
    """Start to follow a drive row by row, in memory.

    Parameters
    ----------
    drive : path, DataFrame, list of DataFrame or Drive
        A drive's folder, a Polars or pandas log with any other tables, or `from_frames`'s result.
    model : str or object, optional
        A name that ``shieldcast attitude models`` lists, or a model of your own, as
        `backtest_attitude` describes. Default: ``forecast.model`` in drive.toml.
    horizon : int, optional
        Steps ahead. A step is a ring in a log by ring, and otherwise an advancing row.
        Default: ``forecast.horizon`` in drive.toml.
    interval : float, optional
        The share of readings that intervals should hold. Default: ``forecast.interval``.
    prior : path or list of path, optional
        Files made by `fit_fleet`, or other drives' folders, to start from.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    Tracker
        It has seen the log so far. Its `update` takes each new row, and gives the new forecast.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": range(1, 51), "head_vertical": np.sin(np.arange(50) / 5)})
    >>> tracker = shieldcast.track_attitude(log)
    >>> tracker.update({"ring": 51, "head_vertical": -0.5}).ring
    51
    """
    given = {"model": model, "horizon": horizon, "interval": interval}
    return analyse(drive, prior=prior, progress=progress, forecast=given).tracker()


def backtest_attitude(
    drive: DriveLike,
    *,
    model: str | object | None = None,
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
    """Score a model in a walk-forward test against the raw readings, beside persistence.

    Parameters
    ----------
    drive : path, DataFrame, list of DataFrame or Drive
        A drive's folder, a Polars or pandas log with any other tables, or `from_frames`'s result.
    model : str or object, optional
        A name that ``shieldcast attitude models`` lists, or a model of your own, as the
        notes describe. Default: ``forecast.model`` in drive.toml.
    horizon : int, optional
        Steps ahead. A step is a ring in a log by ring, and otherwise an advancing row.
        Default: ``forecast.horizon`` in drive.toml.
    interval : float, optional
        The share of readings that intervals should hold. Default: ``forecast.interval``.
    from_ring, to_ring : int, optional
        The rings from which to forecast. Default: the last 15% of the steps.
    plan : bool, optional
        Take the recorded jack pressures ahead as known inputs, so that the score is conditional.
    as_proposed : bool, optional
        Do likewise, but let a pressure bear only on its own step and later ones, as a plan's does.
    predictions : path, optional
        A file, such as ``"forecasts.csv"``, to which every forecast is written.
    prior : path or list of path, optional
        Files made by `fit_fleet`, or other drives' folders, to start from.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    Backtest
        Errors in mm or degrees, skill and coverage, by group, channel and step ahead.

    Notes
    -----
    A model of your own gets the same origins, intervals and scores, and is never saved. It is one
    of two kinds. Persistence stands in for either until the log's 30th step.

    An object with ``forecast(history, horizon)`` is called at every step. ``history`` is a Polars
    frame of the steps up to that one: ``time``, ``ring``, the attitude channels, and the others.
    Each attitude channel has its last believed reading, and angles run on past 360°. Return the
    levels at the next ``horizon`` steps, as a frame or dict with every attitude channel, or as an
    array of (horizon, attitude channels) in the order of ``history``, which may not be your log's.

    An object with ``fit(X, y)`` and ``predict(X)`` is copied for each channel and step ahead, and
    fitted again whenever the steps have grown by a fifth. ``y`` is the channel's change over those
    steps, divided by its usual movement at the origin, and limited to ±5 for each step. ``X`` has
    the origin's features, and then those of the two steps before. Each is scaled by its own running
    size, limited to a few such sizes, and 0 where unknown. A step's features are:

    1. each attitude channel's movement;
    2. from a short running mean, and then from a long one, the departures of each attitude
       channel, of the slopes between stations, and of the centre of thrust, right and up;
    3. each covariate's departure from its running mean, and then each one's latest change.

    Examples
    --------
    >>> class LastReading:
    ...     def forecast(self, history, horizon):
    ...         return history[[-1] * horizon]
    >>> log = pl.DataFrame({"ring": range(1, 51), "head_vertical": np.sin(np.arange(50) / 5)})
    >>> backtest = shieldcast.backtest_attitude(log, model=LastReading())
    >>> backtest.model, backtest.groups["position"].overall.skill
    ('LastReading', 0.0)
    """
    if predictions is not None:
        exporting.check_name(Path(predictions))
    given = {"model": model, "horizon": horizon, "interval": interval}
    analysis = analyse(
        drive, rings=(from_ring, to_ring), prior=prior, progress=progress, forecast=given
    )
    known = KnownPressures(reactions=not as_proposed) if plan or as_proposed else None
    backtest = Backtest.of(analysis.replay(known))
    if predictions is not None:
        exporting.write_table(backtest.predictions, Path(predictions))
    return backtest


def fit_attitude(
    drive: DriveLike,
    *,
    model: str | None = None,
    horizon: int | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> Fitted:
    """Learn from the whole log afresh, and keep the result in the drive's folder.

    Parameters
    ----------
    drive : path, DataFrame, list of DataFrame or Drive
        A drive's folder, a Polars or pandas log with any other tables, or `from_frames`'s result.
    model : str, optional
        A name that ``shieldcast attitude models`` lists. Default: ``forecast.model`` in drive.toml.
    horizon : int, optional
        Steps ahead. A step is a ring in a log by ring, and otherwise an advancing row.
        Default: ``forecast.horizon`` in drive.toml.
    prior : path or list of path, optional
        Files made by `fit_fleet`, or other drives' folders, to start from.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    Fitted
        What was fitted, and its file. A fit of frames is not saved, so it has no file.

    Examples
    --------
    >>> shieldcast.fit_attitude("east", model="drift").channels[:2]
    ('head_horizontal', 'head_vertical')
    """
    given = {"model": model, "horizon": horizon}
    return fitted.fit(analyse(drive, prior=prior, progress=progress, forecast=given).problem)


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
    """Explain a model's forecasts over the last 15% of the log, and put the last in a sentence.

    Parameters
    ----------
    drive : path, DataFrame, list of DataFrame or Drive
        A drive's folder, a Polars or pandas log with any other tables, or `from_frames`'s result.
    model : str, optional
        ``"online"`` or a network's name. Default: ``forecast.model`` in drive.toml.
    horizon : int, optional
        Steps ahead. A step is a ring in a log by ring, and otherwise an advancing row.
        Default: ``forecast.horizon`` in drive.toml.
    ring : int, optional
        Explain as things stood at this ring. Default: the last.
    language : {"en", "zh"}, optional
        The language of ``explain.html``, which is written if the drive has a folder.
    prior : path or list of path, optional
        Files made by `fit_fleet`, or other drives' folders, to start from.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    Explanation
        SHAP values in mm or degrees, each input's share of them, and the lag of the jacks in steps.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": range(1, 51), "head_vertical": np.sin(np.arange(50) / 5)})
    >>> list(shieldcast.explain_attitude(log).importance.by_group)
    ['attitude']
    """
    given = {"model": model, "horizon": horizon}
    analysis = analyse(drive, rings=(None, ring), prior=prior, progress=progress, forecast=given)
    opened, chosen = analysis.drive, checked_language(language) or analysis.settings.language
    explanation = explain(analysis.held_out)
    if not opened.on_disk:
        return explanation
    from shieldcast.views.page import attitude_explanation_page

    report = opened.folder / "explain.html"
    write_text(report, attitude_explanation_page(explanation, opened.name, chosen))
    return replace(explanation, report=report)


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
    """Search a network's settings on the validation part. In a folder, a search can be resumed.

    Parameters
    ----------
    drive : path, DataFrame, list of DataFrame or Drive
        A drive's folder, a Polars or pandas log with any other tables, or `from_frames`'s result.
    model : str, optional
        The network's name. Default: the paper's own.
    trials : int, optional
        The trials in all, counting those of earlier searches.
    epochs, windows : int, optional
        The most epochs of one trial, and the most windows to train it on. Default: 60, and all.
    apply : bool, optional
        Put the best settings in drive.toml. This needs a drive's folder.
    cluster : str, optional
        The address of a Dask scheduler. Default: this machine's processes.
    workers : int, optional
        The most trainings at once. Default: one for each core, up to 8, or each Dask worker.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    Tuning
        The best settings, and each trial's validation losses, which have no unit.

    Examples
    --------
    >>> least = dict(trials=1, epochs=1, windows=40, workers=1)
    >>> log = pl.DataFrame({"ring": range(1, 301), "head_vertical": np.sin(np.arange(300) / 5)})
    >>> list(shieldcast.tune_attitude(log, model="direct", **least).trials[0].settings)
    ['learning_rate', 'weight_decay', 'batch']
    """
    check_positive(trials=trials, epochs=epochs, windows=windows)
    analysis = analyse(drive, progress=progress, forecast={"model": model})
    if apply and not analysis.drive.on_disk:
        raise InputError(
            "Frames have no drive.toml to apply settings to. Give the result's best to "
            'from_frames, as settings={"networks": {model: best}}.'
        )
    with executor(cluster, workers) as runner:
        found = tuning.tune(
            analysis.held_out, runner, int(trials), int(epochs), windows and int(windows)
        )
    if not (apply and found.best):
        return found
    now = Drive.open(analysis.drive.folder)  # It may have changed during a long search.
    given = now.settings.networks.get(model, NetworkSettings()).model_dump(exclude_unset=True)
    toml = document.with_values(now.toml, "networks", {model: given | found.best})
    changes.save(replace(now, toml=toml), now)
    return replace(found, applied=True)


def study_attitude(
    drive: DriveLike,
    *,
    full: bool = False,
    seeds: int = len(SEEDS),
    epochs: int | None = None,
    windows: int | None = None,
    proceed: Callable[[Cost], bool] = lambda _cost: True,
    out: File | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Study:
    """Run the CNN-PatchTST paper's experiments, scored both as published and causally.

    Parameters
    ----------
    drive : path, DataFrame, list of DataFrame or Drive
        A drive's folder, a Polars or pandas log with any other tables, or `from_frames`'s result.
    full : bool, optional
        Follow the paper's schedule. Default: at most 6 epochs on 3,000 windows.
    seeds : int, optional
        The trainings of each network.
    epochs, windows : int, optional
        The most epochs of one training, and the most windows to train and score on.
    proceed : callable, optional
        It is given the `Cost` before any training, and returns whether to go on.
    out : path, optional
        The folder for the report, the CSV files and the checkpoints from which a study resumes.
        Default: ``attitude-study`` in the drive's folder. For frames, nothing is written.
    cluster : str, optional
        The address of a Dask scheduler. Default: this machine's processes.
    workers : int, optional
        The most trainings at once. Default: one for each core, up to 8, or each Dask worker.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    Study
        The paper's tables, with errors in mm or degrees.

    Examples
    --------
    >>> log = pl.DataFrame({"ring": range(1, 301), "head_vertical": np.sin(np.arange(300) / 5)})
    >>> study = shieldcast.study_attitude(log, windows=8, proceed=lambda cost: False)
    >>> study.cost.trainings, study.tables
    (33, {})
    """
    check_positive(seeds=seeds, epochs=epochs, windows=windows)
    analysis = analyse(drive, progress=progress, forecast={})
    require("deep", "The study")
    from shieldcast.research.attitude_study import Experiments
    from shieldcast.views.page import attitude_study_page

    opened, design = analysis.drive, StudyDesign.of(seeds, epochs, windows, full=full)
    in_drive = opened.folder / "attitude-study" if opened.on_disk else None
    folder = in_drive if out is None else Path(out)
    with executor(cluster, workers) as runner:
        experiments = Experiments(analysis.held_out, design, runner)
        study = Study(opened.name, opened.simulated, design, experiments.cost(), folder, {})
        if not proceed(study.cost):
            return study
        study = replace(study, tables=experiments.tables(folder and folder / "checkpoints"))
    if folder:
        for name, table in study.tables.items():
            exporting.write_table(labelled(table, study.simulated), folder / f"{name}.csv")
        write_text(folder / "report.html", attitude_study_page(study))
    return study
