"""Learning from many drives."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shieldcast.api.arguments import File
from shieldcast.channels import labelled
from shieldcast.drive import exporting
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import InputError, NotEnoughDataError, require
from shieldcast.files import write_all, write_text
from shieldcast.fleet import fitting
from shieldcast.fleet.backtest import FleetBacktest
from shieldcast.fleet.fitting import FleetFit
from shieldcast.priors import Prior
from shieldcast.tasks import Progress, executor, silent


def fit_fleet(
    *drives: Folder,
    out: File = "fleet.prior",
    network: bool = False,
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> FleetFit:
    """Write a prior for attitude, steering response and uplift. `network` adds `cnn-patchtst`."""
    folders, file = _folders(drives, fewest=1), Path(out)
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
        prior = fitting.pooled(fitting.fit_each(runner, folders, kept, progress))
        if network:
            prior = fitting.with_network(prior, runner, folders, kept, progress)
    if not (models := [name for name, part in prior.parts.items() if part]):
        raise NotEnoughDataError("These drives are too short to learn from. Import more of them.")
    write_all({file: (content := prior.as_bytes())})
    return FleetFit(prior.simulated, len(prior.sources), models, file, -(-len(content) // 1000))


def backtest_fleet(
    *drives: Folder,
    rings: tuple[int | None, int | None] = (None, None),
    out: Folder = "fleet-backtest",
    cluster: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> FleetBacktest:
    """Score each drive's first rings, with and without a prior from all the others.

    `rings` counts from each drive's own first, and is 1 to 300 unless given.
    """
    from shieldcast.views.page import fleet_page

    folders, folder = _folders(drives, fewest=2), Path(out)
    span = (1 if rings[0] is None else rings[0], 300 if rings[1] is None else rings[1])
    if not 1 <= span[0] <= span[1]:
        raise InputError("--rings counts from each drive's first ring, as in 50:300.")
    with executor(cluster, workers) as runner:
        found = FleetBacktest.of(runner, folders, span, folder / "tasks", progress)
    exporting.write_table(labelled(found.curves, found.simulated), folder / "curves.csv")
    write_text(folder / "report.html", fleet_page(found))
    return replace(found, report=folder / "report.html")


def _folders(drives: Sequence[Folder], fewest: int) -> list[Path]:
    folders = list({Drive.open(drive).identity: Path(drive) for drive in drives}.values())
    if len(folders) < fewest:
        raise InputError(f"Name at least {fewest} drive{'s that differ' * (fewest > 1)}.")
    return folders
