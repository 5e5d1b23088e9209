"""The `fleet` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import shieldcast
from shieldcast.cli import options as o
from shieldcast.cli.options import progress, show

app = Typer(help="Learn from many drives, so that a new one starts well.", no_args_is_help=True)

Drives = Annotated[list[Path], Argument(metavar="DRIVE...", help="The drives' folders.")]


@app.command()
def fit(
    drives: Drives,
    out: Annotated[Path, Option(help="The prior's file.")] = Path("fleet.prior"),
    network: Annotated[bool, Option("--network", help="Train cnn-patchtst on them too.")] = False,
    cluster: o.Cluster = None,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Make a prior: a small file for --prior, which holds none of the drives' rows."""
    with progress() as tell:
        result = shieldcast.fit_fleet(
            *drives, out=out, network=network, cluster=cluster, workers=workers, progress=tell
        )
    show(result, json)


@app.command()
def backtest(
    drives: Drives,
    rings: Annotated[
        str | None, Option(metavar="A:B", help="Of rings driven. Default: 1:300.")
    ] = None,
    out: Annotated[Path, Option(help="The report's folder.")] = Path("fleet-backtest"),
    cluster: o.Cluster = None,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Leave each drive out, and score its first rings with and without the others' prior."""
    with progress() as tell:
        result = shieldcast.backtest_fleet(
            *drives,
            rings=o.ring_span(rings),
            out=out,
            cluster=cluster,
            workers=workers,
            progress=tell,
        )
    show(result, json)
