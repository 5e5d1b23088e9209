"""Serving a drive live, and a demonstration of it."""

import operator
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from shieldcast.analysis import changes
from shieldcast.api import simulation
from shieldcast.api.arguments import File, checked_language
from shieldcast.api.drives import import_files
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import DriveError, InputError
from shieldcast.settings import document
from shieldcast.tunnel.records import labelled

if TYPE_CHECKING:
    from shieldcast.server.running import Served

PORT = 8642
DEMO_SPEED = 100
"""The demo runs this many times faster than real time, at about two samples a second."""
SURVEY_SECONDS = 2.0


def serve(
    drive: Folder, *, host: str = "127.0.0.1", port: int = PORT, certificate: File | None = None
) -> AbstractContextManager["Served"]:
    """Follow a drive and serve its screens and API, for as long as a `with` block lasts.

    Parameters
    ----------
    drive : path
        The drive's folder, which is made if it is missing. Live samples are stored in it, so data
        frames cannot be served.
    host : str
        The address to listen on. Any but loopback needs access tokens in the environment.
    port : int
        The port to listen on, or 0 for any that is free.
    certificate : path, optional
        A PEM file with a certificate and its key, to serve HTTPS.

    Returns
    -------
    context manager
        It yields a `Served`, with the server's ``url``, and stops the server at its end.

    Examples
    --------
    >>> with shieldcast.serve("new-drive", port=0) as served:
    ...     served.url
    'http://127.0.0.1:...'
    """
    from shieldcast.server.running import serving

    pem = Path(certificate) if certificate else None
    return serving(_folder(drive), host, operator.index(port), pem)


@contextmanager
def demo_live(
    drive: Folder = "demo-drive",
    *,
    rings: int = 300,
    seed: int = 0,
    language: str | None = None,
    port: int = PORT,
) -> Iterator["Served"]:
    """Serve a simulated drive whose last third, log and surveys, arrives as you watch.

    Parameters
    ----------
    drive : path
        A folder that is new, or that holds a simulated drive.
    rings : int
        The length of the drive, in rings of 1.6 m.
    seed : int
        The same seed gives the same drive.
    language : {"en", "zh"}, optional
        The language of the screens. Default: ``language`` in drive.toml.
    port : int
        The port to listen on, or 0 for any that is free.

    Returns
    -------
    context manager
        It yields a `Served`, as `serve` does.

    Examples
    --------
    >>> with shieldcast.demo_live("trial", rings=3, port=0) as served:
    ...     served.url
    'http://127.0.0.1:...'
    """
    checked_language(language)
    folder = _folder(drive)
    survey, imported_until = _stage_demo(
        folder, operator.index(rings), operator.index(seed), language
    )
    with serve(folder, port=port) as served, _surveying(served, survey, imported_until):
        yield served


def _stage_demo(
    folder: Path, rings: int, seed: int, language: str | None
) -> tuple[pl.DataFrame, datetime]:
    """Import two thirds of a simulation, with the rest as its source.

    Return the whole survey, and the time of the last row that was imported.
    """
    last_imported = max(rings * 2 // 3, 1)
    before = Drive.open(folder, create=True)
    if before.on_disk and not before.simulated:
        raise DriveError(f"{folder} holds a real drive. Use a new folder.")
    made = simulation.made(rings, seed)
    simulation.forget_live(before)
    shutil.rmtree(folder / "replayed", ignore_errors=True)
    whole = Drive.open(folder / "replayed", create=True)
    changes.save(simulation.staged(whole, made)[0], whole)

    rows = int((made.log["ring"] <= last_imported).sum())
    until = made.log["time"][rows - 1]
    so_far = {name: getattr(made, name).head(rows) for name in ("log", "grout", "gaps")}
    so_far["survey"] = made.survey.filter(pl.col("time") <= until)
    after, _ = simulation.staged(before, replace(made, **so_far))
    source = {
        "kind": "replay",
        "drive": "replayed",
        "speed": DEMO_SPEED,
        "from_ring": last_imported + 1,
    }
    toml = document.with_values(after.toml, "source", source)
    toml = document.with_key(toml, "language", language) if language else toml
    changes.save(replace(after, toml=toml), before)
    return made.survey, until


@contextmanager
def _surveying(served: "Served", survey: pl.DataFrame, after: datetime) -> Iterator[None]:
    """Import each later reading of a survey once the served log has reached its time."""
    stop = threading.Event()

    def import_due(sent: datetime) -> None:
        while not stop.wait(SURVEY_SECONDS):
            now = served.monitor.state.time or sent
            taken = survey.filter(pl.col("time").is_between(sent, now, "right"))
            if taken.height:
                import_files(served.monitor.folder, labelled(taken, True), kind="survey")
                sent = now

    surveyor = threading.Thread(target=import_due, args=(after,), name="surveyor")
    surveyor.start()
    try:
        yield
    finally:
        stop.set()
        surveyor.join()


def _folder(drive: Folder) -> Path:
    if not isinstance(drive, str | os.PathLike):
        raise InputError(
            "Only a drive's folder can be served, since live samples are stored in it. Put data "
            'frames into one first, as in import_files("my-drive", log).'
        )
    return Path(drive)
