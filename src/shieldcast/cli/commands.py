"""The commands. Each passes its arguments to the Python API and prints the result."""

import signal
import sys
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

import shieldcast
from shieldcast.cli import attitude, fleet, uplift
from shieldcast.cli import options as o
from shieldcast.cli.options import progress, show
from shieldcast.errors import InputError

if TYPE_CHECKING:
    from shieldcast.server.running import Served

PORT = 8642

Doubt = Annotated[str, Argument(metavar="DOUBT", help="Its name, as `doubts` lists it.")]

app = Typer(
    help="Forecast where a shield is heading and how far its rings will float, and advise.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(attitude.app, name="attitude")
app.add_typer(uplift.app, name="uplift")
app.add_typer(fleet.app, name="fleet")


@app.callback(invoke_without_command=True)
def _version(
    version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version:
        print(f"shieldcast {shieldcast.__version__}")
        raise Exit


@app.command()
def serve(
    drive: o.Drive,
    host: Annotated[str, Option(help="Any but loopback needs tokens.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free one.")] = PORT,
    certificate: Annotated[Path | None, Option(help="A PEM file with its key, for HTTPS.")] = None,
    json: o.Json = False,
) -> None:
    """Follow the drive live, and serve the screens and the HTTP API."""
    _until_stopped(shieldcast.serve(drive, host=host, port=port, certificate=certificate), json)


def _until_stopped(service: AbstractContextManager["Served"], json: bool) -> None:
    stop = threading.Event()
    with service as served:
        for request in (signal.SIGINT, signal.SIGTERM):
            signal.signal(request, lambda *_: stop.set())
        if json:
            show(served, as_json=True)
        else:
            print(f"The screen is at {served.url}  Press Ctrl-C to stop.")
        sys.stdout.flush()
        while not stop.wait(0.5):  # Windows passes no signal to an endless wait.
            pass


@app.command()
def run(
    drive: o.Drive,
    files: o.Files = None,
    maps: o.Maps = None,
    time_zone: o.TimeZone = None,
    alignment: o.Alignment = None,
    profile: o.Profile = None,
    language: o.Language = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Import, fit, forecast, and write DRIVE/report.html."""
    with progress() as tell:
        result = shieldcast.run(
            drive,
            *files or (),
            columns=o.columns(maps),
            time_zone=time_zone,
            alignment=alignment,
            profile=profile,
            language=language,
            prior=prior or (),
            progress=tell,
        )
    show(result, json)


@app.command()
def demo(
    drive: o.Drive = Path("demo-drive"),
    rings: o.RingCount = 300,
    seed: o.Seed = 0,
    language: o.Language = None,
    moving: Annotated[bool, Option("--live", help="Serve it as it is driven, instead.")] = False,
    port: Annotated[
        int | None, Option(help="With --live. Default: 8642. 0 takes any free one.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Simulate a drive, then run it."""
    if port is not None and not moving:
        raise InputError("--port is for a demo that is served. Add --live, or leave it out.")
    if moving:
        port = PORT if port is None else port
        served = shieldcast.demo_live(drive, rings=rings, seed=seed, language=language, port=port)
        _until_stopped(served, json)
        return
    with progress() as tell:
        result = shieldcast.demo(drive, rings=rings, seed=seed, language=language, progress=tell)
    show(result, json)


@app.command("import")
def import_files(
    drive: o.Drive,
    files: o.Files = None,
    kind: Annotated[
        str | None,
        Option(
            "--as",
            metavar="log|survey|ground|alignment|ring-points",
            help="What the files hold, if not plain.",
        ),
    ] = None,
    maps: o.Maps = None,
    time_zone: o.TimeZone = None,
    alignment: o.Alignment = None,
    profile: o.Profile = None,
    json: o.Json = False,
) -> None:
    """Add files to a drive, and say how they were read."""
    show(
        shieldcast.import_files(
            drive,
            *files or (),
            kind=kind,
            columns=o.columns(maps),
            time_zone=time_zone,
            alignment=alignment,
            profile=profile,
        ),
        json,
    )


@app.command()
def undo(
    drive: o.Drive,
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="An imported file, folder or archive.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Take the last import, or a named file, out of a drive."""
    show(shieldcast.undo(drive, name), json)


@app.command()
def doubts(drive: o.Drive, json: o.Json = False) -> None:
    """List the readings that are set aside, and why."""
    show(shieldcast.doubts(drive), json)


@app.command()
def accept(
    drive: o.Drive,
    doubt: Doubt,
    unit: Annotated[
        str | None, Option(help="What those readings are in. Default: as their size shows.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Believe the readings of one doubt, and leave every other row as it is."""
    show(shieldcast.accept(drive, doubt, unit=unit), json)


@app.command()
def withdraw(drive: o.Drive, doubt: Doubt, json: o.Json = False) -> None:
    """Take the readings of one doubt as never having come. They stay in the drive."""
    show(shieldcast.withdraw(drive, doubt), json)


@app.command()
def steer(
    drive: o.Drive,
    ring: Annotated[int | None, Option(help="As things stood at the end of this ring.")] = None,
    plan: o.Plan = None,
    backtest: Annotated[
        bool,
        Option("--backtest", help="Replay the advice, beside the crews and a rule of thumb."),
    ] = False,
    from_ring: Annotated[
        int | None, Option(help="Replay from this ring, instead of the last 100.")
    ] = None,
    to_ring: Annotated[int | None, Option(help="Replay up to this ring.")] = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Advise jack pressures for the next steps. With --plan, show where yours would lead."""
    rings = from_ring, to_ring
    if backtest and plan:
        raise InputError("--backtest replays the advice, so it takes no --plan. Give one of them.")
    if backtest and ring is not None:
        raise InputError("--backtest takes no --ring. Choose with --from-ring and --to-ring.")
    if not backtest and rings != (None, None):
        raise InputError(
            "--from-ring and --to-ring need --backtest. For the advice at one ring, give --ring."
        )
    with progress() as tell:
        result = (
            shieldcast.backtest_steering(drive, rings=rings, prior=prior or (), progress=tell)
            if backtest
            else shieldcast.steer(
                drive, ring=ring, plan=o.pressures(plan), prior=prior or (), progress=tell
            )
        )
    show(result, json)


@app.command()
def target(
    drive: o.Drive,
    points: Annotated[
        list[str] | None,
        Option(
            "--point",
            metavar="ring=R,horizontal=MM,vertical=MM",
            help="Or chainage=C, and one plane will do. Repeat for each point, in order.",
        ),
    ] = None,
    return_radius: Annotated[
        float | None, Option(metavar="M", help="The least radius of a bend. 0 removes it.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Remove your own line.")] = False,
    by: Annotated[
        str | None, Option(metavar="NAME", help="Who changes it. Default: the login name.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Show the target line and who has changed it, or set a line of your own."""
    if points or clear or return_radius is not None or by is not None:
        given = [o.point(text) for text in points] if points else None
        line = shieldcast.set_target_line(
            drive, given, return_radius=return_radius, clear=clear, by=by
        )
    else:
        line = shieldcast.target_line(drive)
    show(line, json)


@app.command()
def response(
    drive: o.Drive,
    rings: Annotated[
        str | None, Option(metavar="A:B", help="Default: the last 400, or 1,500 by ring.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Show how the shield answers its jacks, as learned from the log."""
    show(shieldcast.steering_response(drive, rings=o.ring_span(rings)), json)


@app.command()
def export(
    drive: o.Drive,
    table: Annotated[
        str,
        Argument(
            metavar="TABLE",
            help="Any kind that `import` takes, or built-rings, rings, set-aside, forecasts "
            "or journal.",
        ),
    ],
    out: Annotated[Path, Argument(metavar="OUT", help="A .csv, .xlsx or .parquet file.")],
    json: o.Json = False,
) -> None:
    """Write a table in channel names and units."""
    show({"file": out, "rows": shieldcast.export(drive, table, out).height}, json)


@app.command()
def alignment(
    drive: o.Drive,
    chainage: Annotated[str, Option(metavar="C", help="In metres, or as K12+340.5.")],
    json: o.Json = False,
) -> None:
    """Give the design axis's place, azimuth, radius and gradient at a chainage."""
    show(shieldcast.alignment_at(drive, chainage), json)


@app.command()
def backup(
    drive: o.Drive,
    copy: Annotated[Path, Argument(metavar="COPY", help="A new folder.")],
    json: o.Json = False,
) -> None:
    """Copy a drive, whole, also while it is being served."""
    show({"copy": shieldcast.backup(drive, copy)}, json)


@app.command()
def report(
    drive: o.Drive,
    rings: Annotated[
        str | None, Option(metavar="A:B", help="Report as of ring B, scored from ring A.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Where to write it, instead of DRIVE/report.html.")
    ] = None,
    language: o.Language = None,
    prior: o.Prior = None,
    json: o.Json = False,
) -> None:
    """Write the report, one HTML file that opens offline."""
    with progress() as tell:
        result = shieldcast.report(
            drive,
            rings=o.ring_span(rings),
            out=out,
            language=language,
            prior=prior or (),
            progress=tell,
        )
    show(result, json)


@app.command()
def simulate(
    drive: o.Drive, rings: o.RingCount = 1480, seed: o.Seed = 0, json: o.Json = False
) -> None:
    """Make a drive from a simulated log."""
    show(shieldcast.simulate(drive, rings=rings, seed=seed), json)


@app.command()
def channels(json: o.Json = False) -> None:
    """List the channels and their units. N is a group's or a port's number."""
    from shieldcast.channels import GLOSSARY

    show({name: channel.unit for name, channel in GLOSSARY.items()}, json)
