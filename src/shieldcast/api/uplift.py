"""Forecasting uplift, explaining it, advising on it, and studying it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from shieldcast.analysis.answers import Analysis
from shieldcast.api.arguments import (
    DriveLike,
    File,
    Priors,
    analyse,
    checked_language,
    checked_rings,
)
from shieldcast.drive import exporting
from shieldcast.errors import InputError
from shieldcast.files import write_text
from shieldcast.research.uplift_study import UpliftStudy, UpliftStudyDesign
from shieldcast.tasks import Progress, executor, silent
from shieldcast.tunnel.records import labelled
from shieldcast.tunnel.rings import Rings
from shieldcast.uplift import walk_forward
from shieldcast.uplift.advice import UpliftAdvice
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.forecast import UpliftOutlook
from shieldcast.uplift.grouting import WhatIf
from shieldcast.uplift.models import Regressor
from shieldcast.uplift.walk_forward import UpliftFit


def fit_uplift(
    drive: DriveLike,
    *,
    model: str | Regressor | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> UpliftFit:
    """Walk the whole drive afresh and save its forecasts, so that later calls cost only new rings.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or a log with its survey. Nothing is saved for data frames.
    model : str or regressor, optional
        A model's name, or your own, as for `predict_uplift`. Your own is never saved.
    prior : path or list of path, optional
        Files from `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    UpliftFit
        The features used, and the file written.

    Examples
    --------
    >>> shieldcast.fit_uplift("east", model="sma").file.name
    'uplift-sma.safetensors'
    """
    analysis = analyse(drive, prior=prior, progress=progress, uplift={"model": model})
    return walk_forward.fit(analysis.walk_forward(), progress)


def predict_uplift(
    drive: DriveLike,
    *,
    model: str | Regressor | None = None,
    horizon: int | None = None,
    interval: float | None = None,
    ring: int | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> UpliftOutlook:
    """Forecast how far the last ring built, and those after it, will rise.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, a log with its survey, or one table by ring with an ``uplift`` column.
    model : str or regressor, optional
        "local", "xgboost-published", "bp", "grnn", "sma", or a model of your own, as
        `backtest_uplift` describes. Default: ``uplift.model`` in drive.toml.
    horizon : int, optional
        Rings ahead, from 1 to 50. Default: ``uplift.horizon`` in drive.toml.
    interval : float, optional
        The share of readings to cover, from 0.5 to 0.99. Default: ``uplift.interval``.
    ring : int, optional
        Forecast as things stood when this ring was built. Default: the last.
    prior : path or list of path, optional
        Files from `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    UpliftOutlook
        Stable uplift in mm, up positive, with its interval, for each ring.

    Examples
    --------
    >>> shieldcast.predict_uplift("east", ring=30, horizon=2).frame()["ring"].to_list()
    [30, 31, 32]
    """
    changes = {"model": model, "horizon": horizon, "interval": interval}
    analysis = analyse(drive, rings=(None, ring), prior=prior, progress=progress, uplift=changes)
    _require_logged(analysis)
    return UpliftOutlook.of(analysis.walk)


def backtest_uplift(
    drive: DriveLike,
    *,
    model: str | Regressor | None = None,
    interval: float | None = None,
    from_ring: int | None = None,
    to_ring: int | None = None,
    predictions: File | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> UpliftBacktest:
    """Score each ring's forecast, as made when it was built, against its stable reading.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, a log with its survey, or one table by ring with an ``uplift`` column.
    model : str or regressor, optional
        A model's name, or an object of your own with ``fit(X, y)`` and ``predict(X)``.
    from_ring : int, optional
        Score from this ring. Default: after a quarter of the readings.
    to_ring : int, optional
        Make no forecast after this ring. Default: the last.
    predictions : path, optional
        Write every forecast to this CSV, Excel or Parquet file.
    interval : float, optional
        The share of readings to cover. Default: ``uplift.interval`` in drive.toml.
    prior : path or list of path, optional
        Files from `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    UpliftBacktest
        Errors in mm and coverage, beside those of moving averages, and every forecast.

    Notes
    -----
    A model of your own has the same origins, intervals and rivals as the built-in ones.

    - ``X`` is a Polars frame of floats with a row for each ring. It has ``ring``, and those
      features of ``export(drive, "rings")`` that the drive has, your covariates among them.
      ``y`` is a NumPy array of the stable readings known at the origin, in mm, up positive.
    - A gap holds the last value before it, or else the column's training mean, or else zero.
      Rings after the origin have the features that are expected of them.
    - A fresh copy is fitted when the stable readings have grown by a fifth or by 10, whichever
      is less, and by at least 2%. Until a fit has 10 readings, the forecast is their mean.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> mine = shieldcast.backtest_uplift("east", model=Ridge())
    >>> mine.model, mine.rings == shieldcast.backtest_uplift("east").rings
    ('Ridge', True)
    """
    if predictions is not None:
        exporting.check_name(Path(predictions))
    rings, changes = (from_ring, to_ring), {"model": model, "interval": interval}
    analysis = analyse(drive, rings=rings, prior=prior, progress=progress, uplift=changes)
    backtest = UpliftBacktest.of(analysis.walk, analysis.rings[0])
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
    """Say what a span of rings' forecasts came from, as exact SHAP values.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, which gets the figures in ``uplift-explain.html``, or data frames.
    model : {"local", "xgboost-published", "sma"}, optional
        The others, and a model of your own, have no exact SHAP values and are refused.
    rings : pair of int, optional
        The first and last ring. Default: the last 50.
    ring : int, optional
        The one to explain in full, which may lie ahead. Default: the last of `rings`.
    language : {"en", "zh"}, optional
        The page's language. Default: ``language`` in drive.toml.
    prior : path or list of path, optional
        Files from `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    UpliftExplanation
        Each feature's contribution in mm, up positive, and the crew's share of them.

    Examples
    --------
    >>> shieldcast.explain_uplift("east", rings=(38, 40)).sentence
    'Ring 40 has a forecast uplift of ... mm...'
    """
    chosen, span, one = checked_language(language), checked_rings(rings), checked_rings((ring,) * 2)
    analysis = analyse(drive, prior=prior, progress=progress, uplift={"model": model})
    explanation = UpliftExplanation.of(analysis.walk, span, one[0])
    if not analysis.drive.on_disk:
        return explanation
    from shieldcast.views.page import uplift_explanation_page

    report, language = analysis.drive.folder / "uplift-explain.html", analysis.settings.language
    write_text(
        report, uplift_explanation_page(explanation, analysis.tunnel.name, chosen or language)
    )
    return replace(explanation, report=report)


def advise_uplift(
    drive: DriveLike,
    *,
    model: str | Regressor | None = None,
    ring: int | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> UpliftAdvice:
    """Say how to grout the coming rings, and how low to steer.

    Advice is withheld until ``uplift.confirmed`` is set, in drive.toml or by `from_frames`.
    Whatever the model, a gain counts only as far as the default's standard errors support it.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or a log with its survey.
    ring : int, optional
        Advise as things stood when this ring was built. Default: the last.
    model : str or regressor, optional
        A model's name, or your own, as for `predict_uplift`.
    prior : path or list of path, optional
        Files from `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    UpliftAdvice
        The decision, any new grout settings, and the target line in mm above the design axis.

    Examples
    --------
    >>> print(shieldcast.advise_uplift("east").reason)
    Uplift of ... mm is expected, ... the 30 mm limit...
    """
    changes = {"model": model}
    analysis = analyse(drive, rings=(None, ring), prior=prior, progress=progress, uplift=changes)
    _require_logged(analysis)
    return analysis.uplift


def what_if_uplift(
    drive: DriveLike,
    settings: Mapping[str, float],
    *,
    model: str | Regressor | None = None,
    prior: Priors = (),
    progress: Progress = silent,
) -> WhatIf:
    """Forecast under grout settings of your own, from the next ring on.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or a log with its survey.
    settings : dict
        Values by grout channel: volumes in m³ a ring, pressures in bar, and density in t/m³.
    model : str or regressor, optional
        A model's name, or your own, as for `predict_uplift`.
    prior : path or list of path, optional
        Files from `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    WhatIf
        The change of uplift in mm, up positive, with its margin and any cautions.

    Examples
    --------
    >>> tried = shieldcast.what_if_uplift("east", {"grout_density": 1.8})
    >>> [each.planned for each in tried.settings if each.channel == "grout_density"]
    [1.8]
    """
    analysis = analyse(drive, prior=prior, progress=progress, uplift={"model": model})
    return analysis.grouting(dict(settings))


def study_uplift(
    drive: DriveLike,
    *,
    models: Mapping[str, Regressor] | None = None,
    test_share: float | None = None,
    seed: int = 0,
    cases: ArrayLike | None = None,
    settings: Mapping[str, Mapping[str, float]] | None = None,
    out: File | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> UpliftStudy:
    """Run the uplift paper's experiments, which need 60 rings with a stable reading.

    Each model is scored under a random split, fitted once and tested on the later rings, and
    walking forward over those. A random split flatters, because neighbouring rings are alike.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, a log with its survey, or one table by ring with an ``uplift`` column.
    models : dict, optional
        Models of your own by name, as `backtest_uplift` describes. They run in this process.
    test_share : float, optional
        The share of the stable readings to test. Default: 1/5 at random, and the last 1/6.
    seed : int, optional
        It draws the random split, the trees' subsamples and the network's first weights.
    cases : list of pairs of int, optional
        The first and last ring of each case. Default: the two stretches that change most.
    settings : dict, optional
        Changes to the paper's Table 2, such as ``{"grnn": {"sigma": 0.3}}``:

        - "xgboost-published" has max_depth 3, learning_rate 0.1, gamma 0.02, subsample 0.9 and
          trees 100. Features are always ranked with those values.
        - "bp" has hidden_units 8, learning_rate 0.01, batch 2 and epochs 200.
        - "grnn" has sigma 0.15, and "sma" has readings 5.
    out : path, optional
        The folder for the CSV tables, ``report.html`` and the finished models' results. Default:
        ``uplift-study`` in the drive's folder. For data frames, nothing is written without it.
    cluster : str, optional
        A Dask scheduler's address. Default: this machine.
    workers : int, optional
        The most models to run at once. Default: one for each core or Dask worker.
    progress : callable, optional
        As for `predict_uplift`.

    Returns
    -------
    UpliftStudy
        The tables, with errors in mm, and each case's explanation.

    Examples
    --------
    >>> rings = pl.DataFrame({"ring": range(1, 71), "uplift": 30 + 5 * np.sin(np.arange(70) / 4)})
    >>> rings = rings.with_columns(grout_volume=6.0)
    >>> study = shieldcast.study_uplift(rings, test_share=0.25, cases=[(50, 60)], workers=1)
    >>> study.test_shares, study.cases[0].rings, study.folder
    ({'random split': 0.25, 'later rings': 0.25}, (50, 60), None)
    """
    design = UpliftStudyDesign.checked(
        test_share=test_share, seed=seed, cases=cases, settings=settings
    )
    analysis = analyse(drive)
    usual = analysis.drive.folder / "uplift-study" if analysis.drive.on_disk else None
    folder = usual if out is None else Path(out)
    with executor(cluster, workers) as runner:
        study = UpliftStudy.of(
            analysis.tunnel,
            design,
            runner,
            own_models={} if models is None else models,
            folder=folder,
            prior=analysis.drive.prior,
            progress=progress,
        )
    if folder:
        _write_study(study, folder)
    return study


def _write_study(study: UpliftStudy, folder: Path) -> None:
    from shieldcast.views.page import uplift_study_page

    for name, table in study.tables.items():
        exporting.write_table(labelled(table, study.simulated), folder / f"{name}.csv")
    write_text(folder / "report.html", uplift_study_page(study))
    for file in folder.glob("case[0-9]*_shap.csv"):
        if file.stem not in study.tables:  # An earlier study had more cases.
            file.unlink()


def _require_logged(analysis: Analysis) -> None:
    if (ring := analysis.rings[1]) not in (None, last := analysis.walk.last_ring):
        raise InputError(f"Ring {ring} is not in the log. The last before it is ring {last}.")
