"""The `attitude` commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import shieldcast
from shieldcast.cli import options as o
from shieldcast.cli.options import progress, show

if TYPE_CHECKING:
    from shieldcast.research.attitude_scores import Cost

app = Typer(
    help="Forecast the shield's position and angles, and score the forecasts.", no_args_is_help=True
)

Windows = Annotated[int | None, Option(help="Use no more than this many windows, evenly spread.")]


@app.command()
def fit(
    drive: o.Drive,
    model: o.Model = None,
    horizon: o.Horizon = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Learn from the whole log afresh, and keep the result."""
    with progress() as tell:
        result = shieldcast.fit_attitude(
            drive, model=model, horizon=horizon, prior=prior or (), progress=tell
        )
    show(result, json)


@app.command()
def forecast(
    drive: o.Drive,
    model: o.Model = None,
    horizon: o.Horizon = None,
    interval: o.Interval = None,
    plan: o.Plan = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Forecast from the last step, first learning from any new rows."""
    with progress() as tell:
        result = shieldcast.forecast_attitude(
            drive,
            model=model,
            horizon=horizon,
            interval=interval,
            plan=o.pressures(plan),
            prior=prior or (),
            progress=tell,
        )
    show(result, json)


@app.command()
def backtest(
    drive: o.Drive,
    model: o.Model = None,
    horizon: o.Horizon = None,
    interval: o.Interval = None,
    from_ring: Annotated[
        int | None, Option(help="Score from this ring, instead of the last 15%.")
    ] = None,
    to_ring: Annotated[int | None, Option(help="Make no forecast after this ring.")] = None,
    plan: Annotated[
        bool, Option("--plan", help="Take the recorded pressures ahead as known inputs.")
    ] = False,
    as_proposed: Annotated[
        bool,
        Option("--as-proposed", help="Take those pressures as causes only, as `forecast` does."),
    ] = False,
    predictions: Annotated[Path | None, Option(help="Write every forecast to this file.")] = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Replay the drive as if live, and score the forecasts beside persistence."""
    with progress() as tell:
        result = shieldcast.backtest_attitude(
            drive,
            model=model,
            horizon=horizon,
            interval=interval,
            from_ring=from_ring,
            to_ring=to_ring,
            plan=plan,
            as_proposed=as_proposed,
            predictions=predictions,
            prior=prior or (),
            progress=tell,
        )
    show(result, json)


@app.command()
def explain(
    drive: o.Drive,
    model: o.Model = None,
    horizon: o.Horizon = None,
    ring: Annotated[
        int | None, Option(help="Explain the forecast made at this ring, not the last.")
    ] = None,
    language: o.Language = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Say what the forecast change comes from, and write DRIVE/explain.html."""
    with progress() as tell:
        result = shieldcast.explain_attitude(
            drive,
            model=model,
            horizon=horizon,
            ring=ring,
            language=language,
            prior=prior or (),
            progress=tell,
        )
    show(result, json)


@app.command()
def tune(
    drive: o.Drive,
    model: Annotated[str, Option(help="Tune this network.")] = "cnn-patchtst-published",
    trials: Annotated[int, Option(help="Run this many, counting those of earlier runs.")] = 50,
    epochs: Annotated[int, Option(help="Stop a trial after this many.")] = 60,
    windows: Windows = None,
    apply: Annotated[bool, Option("--apply", help="Put the best settings in drive.toml.")] = False,
    cluster: o.Cluster = None,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Search a network's settings. Run it again to carry on after an interruption."""
    with progress() as tell:
        result = shieldcast.tune_attitude(
            drive,
            model=model,
            trials=trials,
            epochs=epochs,
            windows=windows,
            apply=apply,
            cluster=cluster,
            workers=workers,
            progress=tell,
        )
    show(result, json)


@app.command()
def study(
    drive: o.Drive,
    full: Annotated[
        bool, Option("--full/--quick", help="Follow the paper's schedule, or a short one.")
    ] = False,
    estimate: Annotated[bool, Option("--estimate", help="State the cost, and stop.")] = False,
    seeds: Annotated[int, Option(help="Train each network this many times.")] = 3,
    epochs: Annotated[int | None, Option(help="Stop a training after this many.")] = None,
    windows: Windows = None,
    cluster: o.Cluster = None,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Run the CNN-PatchTST paper's experiments. Run it again to carry on after an interruption."""

    def proceed(cost: "Cost") -> bool:
        from shieldcast.views.text import describe

        if not estimate:
            print(*describe(cost), file=sys.stderr, flush=True)
        return not estimate

    with progress() as tell:
        result = shieldcast.study_attitude(
            drive,
            full=full,
            seeds=seeds,
            epochs=epochs,
            windows=windows,
            proceed=proceed,
            cluster=cluster,
            workers=workers,
            progress=tell,
        )
    show(result.cost if estimate else result, json)


@app.command()
def models(json: o.Json = False) -> None:
    """List the models."""
    from shieldcast.attitude.fitted import MODELS

    show({name: model.about for name, model in MODELS.items()}, json)
