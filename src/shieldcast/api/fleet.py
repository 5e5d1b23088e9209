"""Priors from many drives: fitting one, and testing how much it helps."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shieldcast.api.arguments import DriveLike, File, checked_rings, open_drive
from shieldcast.drive import exporting
from shieldcast.drive.store import Folder
from shieldcast.errors import InputError, NotEnoughDataError, require
from shieldcast.files import write_all, write_text
from shieldcast.fleet import fitting
from shieldcast.fleet.backtest import leave_one_out
from shieldcast.fleet.fitting import Member
from shieldcast.fleet.results import FleetBacktest, FleetFit
from shieldcast.priors import Prior
from shieldcast.tasks import Progress, executor, silent
from shieldcast.tunnel.records import labelled
from shieldcast.tunnel.rings import Rings


def fit_fleet(
    *drives: DriveLike,
    out: File = "fleet.prior",
    network: bool = False,
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> FleetFit:
    """Fit a prior for attitude, steering response and uplift, from which a new drive can start.

    The file holds sums over the drives' rows, and none of the rows. Each drive's result is kept in
    the folder ``OUT.tasks``, so adding a drive later costs only that drive.

    Parameters
    ----------
    *drives : path, DataFrame, list of DataFrame or Drive
        Each is one drive: its folder, its log, a list of its tables, or what `from_frames` made.
        A drive that is given twice counts once.
    out : path
        The file to write. Only an earlier prior is written over.
    network : bool
        Whether to train ``cnn-patchtst`` on the drives too, which needs the ``deep`` extra.
    cluster : str, optional
        The address of a Dask scheduler, such as ``"tcp://10.0.0.5:8786"``. Default: this machine.
    workers : int, optional
        How many drives to fit at once. Default: one for each core, up to 8, or each Dask worker.
    progress : callable, optional
        It is told what is being counted, how many are done, and how many there are.

    Returns
    -------
    FleetFit
        The file, its size in kB, and the models that it has a part for.

    Examples
    --------
    >>> log = shieldcast.export("east").select("ring", "head_vertical").group_by("ring").mean()
    >>> shieldcast.fit_fleet(log, out="line-2.prior").file.name
    'line-2.prior'
    """
    fleet, file = _distinct(drives, fewest=1), Path(out)
    if file.exists():
        try:
            Prior.read(file)
        except InputError:
            raise InputError(
                f"{file} is there already, and is no prior. Choose another name."
            ) from None
    if network:
        require("deep", "A network's prior")
    kept = file.parent / f"{file.name}.tasks"
    with executor(cluster, workers) as runner:
        prior = fitting.pooled(fitting.fit_each(runner, fleet, kept, progress))
        if network:
            prior = fitting.with_network(prior, runner, fleet, kept, progress)
    if not (models := [name for name, part in prior.parts.items() if part]):
        raise NotEnoughDataError("These drives are too short to learn from. Import more of them.")
    write_all({file: (content := prior.as_bytes())})
    return FleetFit(prior.simulated, len(prior.sources), models, file, -(-len(content) // 1000))


def backtest_fleet(
    *drives: DriveLike,
    rings: Rings = (None, None),
    out: Folder = "fleet-backtest",
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> FleetBacktest:
    """Score each drive's first rings, with and without a prior from all the other drives.

    Parameters
    ----------
    *drives : path, DataFrame, list of DataFrame or Drive
        Two or more different drives, each given as for `fit_fleet`.
    rings : pair of int, optional
        The first and last rings to score, counted from each drive's own first. Default: 1 to 300.
    out : path
        The folder for ``report.html``, ``curves.csv`` and the finished tasks.
    cluster : str, optional
        The address of a Dask scheduler, such as ``"tcp://10.0.0.5:8786"``. Default: this machine.
    workers : int, optional
        How many drives to score at once. Default: one for each core, up to 8, or each Dask worker.
    progress : callable, optional
        It is told what is being counted, how many are done, and how many there are.

    Returns
    -------
    FleetBacktest
        The skill of each drive and of the fleet, as 1 - MAE / the naive forecast's MAE.

    Examples
    --------
    >>> log = shieldcast.export("east").select("ring", "head_vertical").group_by("ring").mean()
    >>> mirrored = log.with_columns(-pl.col("head_vertical"))
    >>> found = shieldcast.backtest_fleet(log, mirrored, rings=(5, 40), workers=1)
    >>> [(score.drive, score.subject) for score in found.scores]
    [('drive 1', 'attitude'), ('drive 2', 'attitude')]
    """
    from shieldcast.views.page import fleet_page

    fleet, folder = _distinct(drives, fewest=2), Path(out)
    first, last = checked_rings(rings)
    span = (1 if first is None else first, 300 if last is None else last)
    if not 1 <= span[0] <= span[1]:
        raise InputError("--rings counts from each drive's first ring, as in 50:300.")
    with executor(cluster, workers) as runner:
        found = leave_one_out(runner, fleet, span, folder / "tasks", progress)
    exporting.write_table(labelled(found.curves, found.simulated), folder / "curves.csv")
    write_text(folder / "report.html", fleet_page(found))
    return replace(found, report=folder / "report.html")


def _distinct(drives: Sequence[DriveLike], fewest: int) -> list[Member]:
    members = (Path(d) if isinstance(d, str | os.PathLike) else open_drive(d) for d in drives)
    fleet = list({fitting.opened(member).identity: member for member in members}.values())
    if len(fleet) < fewest:
        raise InputError(f"Name at least {fewest} drive{'s that differ' * (fewest > 1)}.")
    return fleet
