"""Running until told to stop."""

import signal
import sys
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import shieldcast
from shieldcast.cli import options as o
from shieldcast.cli.options import show

if TYPE_CHECKING:
    from shieldcast.server.running import Served

PORT = 8642

Port = Annotated[int, Option(help="0 takes any free one.")]


def serve(
    drive: o.Drive,
    host: Annotated[str, Option(help="Any but loopback needs tokens.")] = "127.0.0.1",
    port: Port = PORT,
    certificate: Annotated[Path | None, Option(help="A PEM file with its key, for HTTPS.")] = None,
    json: o.Json = False,
) -> None:
    """Follow the drive live, and serve the screens and the HTTP API."""
    until_stopped(shieldcast.serve(drive, host=host, port=port, certificate=certificate), json)


def until_stopped(service: AbstractContextManager["Served"], json: bool) -> None:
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
