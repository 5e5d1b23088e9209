"""Following a drive live."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from shieldcast.api import simulation
from shieldcast.api.arguments import File, checked_language
from shieldcast.api.drives import import_files
from shieldcast.channels import labelled
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import DriveError
from shieldcast.settings import document

if TYPE_CHECKING:
    from shieldcast.server.running import Served

PORT = 8642
DEMO_SPEED = 100
"""Times real time: about two samples a second."""


def serve(
    drive: Folder, *, host: str = "127.0.0.1", port: int = PORT, certificate: File | None = None
) -> AbstractContextManager["Served"]:
    """Follow a drive and serve its screens and API, for as long as a `with` block lasts.

    Port 0 takes any free one. `certificate` is a PEM file with its key, for HTTPS.
    """
    from shieldcast.server.running import serving

    return serving(Path(drive), host, port, Path(certificate) if certificate else None)


@contextmanager
def demo_live(
    drive: Folder = "demo-drive",
    *,
    rings: int = 300,
    seed: int = 0,
    language: str | None = None,
    port: int = PORT,
) -> Iterator["Served"]:
    """Serve a simulated drive whose last third, log and surveys, arrives as you watch."""
    checked_language(language)
    folder, begins = Path(drive), max(rings * 2 // 3, 1)
    before = Drive.open(folder, create=True)
    if before.on_disk and not before.simulated:
        raise DriveError(f"{folder} holds a real drive. Use a new folder.")
    made = simulation.made(rings, seed)
    simulation.forget_live(before)
    shutil.rmtree(folder / "replayed", ignore_errors=True)
    whole = Drive.open(folder / "replayed", create=True)
    simulation.staged(whole, made)[0].save(whole)

    done = int((made.log["ring"] <= begins).sum())
    read = made.log["time"][done - 1]
    so_far = {name: getattr(made, name).head(done) for name in ("log", "grout", "gaps")}
    after, _ = simulation.staged(
        before, replace(made, survey=made.survey.filter(pl.col("time") <= read), **so_far)
    )
    source = {"kind": "replay", "drive": "replayed", "speed": DEMO_SPEED, "from_ring": begins + 1}
    toml = document.with_values(after.toml, "source", source)
    toml = document.with_key(toml, "language", language) if language else toml
    replace(after, toml=toml).save(before)

    with serve(folder, port=port) as served:
        stop = threading.Event()

        def survey() -> None:
            sent = read
            while not stop.wait(2.0):
                now = served.monitor.state.time or sent
                taken = made.survey.filter(pl.col("time").is_between(sent, now, "right"))
                if taken.height:
                    import_files(folder, labelled(taken, True), kind="survey")
                    sent = now

        surveyor = threading.Thread(target=survey, name="surveyor")
        surveyor.start()
        try:
            yield served
        finally:
            stop.set()
            surveyor.join()
