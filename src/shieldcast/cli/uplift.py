"""The `uplift` commands."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import shieldcast
from shieldcast.cli import options as o
from shieldcast.cli.options import progress, show
from shieldcast.errors import InputError

app = Typer(help="Forecast how far rings will float, say why, and advise.", no_args_is_help=True)

Model = Annotated[str | None, Option(help="See `uplift models`. Default: from drive.toml.")]
AsOf = Annotated[int | None, Option(help="As things stood when this ring was built.")]


@app.command()
def fit(drive: o.Drive, model: Model = None, prior: o.Prior = None, json: o.Json = False) -> None:
    """Learn from the whole drive afresh, and keep the result."""
    with progress() as tell:
        result = shieldcast.fit_uplift(drive, model=model, prior=prior or (), progress=tell)
    show(result, json)


@app.command()
def predict(
    drive: o.Drive,
    model: Model = None,
    horizon: Annotated[int | None, Option(help="Rings ahead. Default: from drive.toml.")] = None,
    interval: o.Interval = None,
    ring: AsOf = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Forecast the ring being built and the next ones, if grouting goes on as it is."""
    with progress() as tell:
        result = shieldcast.predict_uplift(
            drive,
            model=model,
            horizon=horizon,
            interval=interval,
            ring=ring,
            prior=prior or (),
            progress=tell,
        )
    show(result, json)


@app.command()
def backtest(
    drive: o.Drive,
    model: Model = None,
    interval: o.Interval = None,
    from_ring: Annotated[
        int | None, Option(help="Score from this ring, not after a quarter of the readings.")
    ] = None,
    to_ring: Annotated[int | None, Option(help="Make no forecast after this ring.")] = None,
    predictions: Annotated[Path | None, Option(help="Write every forecast to this file.")] = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Forecast each ring as it was built, and score that beside moving averages."""
    with progress() as tell:
        result = shieldcast.backtest_uplift(
            drive,
            model=model,
            interval=interval,
            from_ring=from_ring,
            to_ring=to_ring,
            predictions=predictions,
            prior=prior or (),
            progress=tell,
        )
    show(result, json)


@app.command()
def explain(
    drive: o.Drive,
    model: Model = None,
    rings: Annotated[str | None, Option(metavar="A:B", help="Default: the last 50.")] = None,
    ring: Annotated[int | None, Option(help="The one to explain in full.")] = None,
    language: o.Language = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Say what the uplift comes from, and write DRIVE/uplift-explain.html."""
    with progress() as tell:
        result = shieldcast.explain_uplift(
            drive,
            model=model,
            rings=o.ring_span(rings),
            ring=ring,
            language=language,
            prior=prior or (),
            progress=tell,
        )
    show(result, json)


@app.command()
def advise(
    drive: o.Drive,
    model: Model = None,
    ring: AsOf = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Say how to grout, and how low to steer. To try settings of your own, see `what-if`."""
    with progress() as tell:
        result = shieldcast.advise_uplift(
            drive, model=model, ring=ring, prior=prior or (), progress=tell
        )
    show(result, json)


@app.command("what-if")
def what_if(
    drive: o.Drive,
    settings: Annotated[
        list[str] | None,
        Argument(metavar="NAME=VALUE...", help="Such as grout_volume_1=2.1 grout_density=1.9."),
    ] = None,
    model: Model = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Forecast under grout settings of your own, from the next ring on."""
    with progress() as tell:
        result = shieldcast.what_if_uplift(
            drive, o.figures(settings), model=model, prior=prior or (), progress=tell
        )
    show(result, json)


@app.command()
def study(
    drive: o.Drive,
    test_share: Annotated[
        float | None,
        Option(help="Share of readings to test. Default: 1/5 at random, and the last 1/6."),
    ] = None,
    seed: Annotated[int, Option(help="Draws the random split, and seeds the models.")] = 0,
    case: Annotated[
        list[str] | None,
        Option(
            metavar="A:B", help="A case's rings. Repeat for more. Default: the most changeable."
        ),
    ] = None,
    setting: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="MODEL.NAME=VALUE", help="Such as grnn.sigma=0.3. Repeat for more."
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Default: DRIVE/uplift-study.")
    ] = None,
    cluster: o.Cluster = None,
    workers: o.Workers = None,
    json: o.Json = False,
) -> None:
    """Run the uplift paper's experiments, and write their tables and figures."""
    with progress() as tell:
        result = shieldcast.study_uplift(
            drive,
            test_share=test_share,
            seed=seed,
            cases=[*map(_case, case)] if case else None,
            settings=_by_model(setting or []),
            out=out,
            cluster=cluster,
            workers=workers,
            progress=tell,
        )
    show(result, json)


@app.command()
def models(json: o.Json = False) -> None:
    """List the models."""
    from shieldcast.uplift.walk_forward import MODELS

    show({name: model.about for name, model in MODELS.items()}, json)


def _case(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(-?\d+):(-?\d+)", text)):
        raise InputError(f"--case {text}: write the first and last ring, as in 100:140.")
    return int(found[1]), int(found[2])


def _by_model(settings: list[str]) -> dict[str, dict[str, float]]:
    by_model: dict[str, dict[str, float]] = {}
    for text in settings:
        if not (found := re.fullmatch(r"([\w-]+)\.(\w+)=(-?\d*\.?\d+(?:e-?\d+)?)", text)):
            raise InputError(f"--set {text}: write it as MODEL.NAME=VALUE, as in grnn.sigma=0.3.")
        model, name, value = found.groups()
        if by_model.setdefault(model, {}).setdefault(name, float(value)) != float(value):
            raise InputError(f"--set {model}.{name} is given twice. Give it once.")
    return by_model
