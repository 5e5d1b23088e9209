"""Starts and stops the HTTP server, in a thread beside the monitor that follows the drive."""

import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn

from shieldcast.errors import InputError
from shieldcast.live.monitor import Monitor, following
from shieldcast.server.app import build
from shieldcast.server.events import Broadcast
from shieldcast.server.guard import Tokens
from shieldcast.tasks import WorkerPool


@dataclass(frozen=True)
class Served:
    """A drive that is being followed and served, for as long as its `with` block lasts.

    Attributes
    ----------
    url : str
        The address of the operator's screen, with the port that was bound. The other screens and
        the HTTP API are under it.
    monitor : Monitor
        What follows the drive. Its ``state`` holds what ``/api/state`` answers.

    Examples
    --------
    >>> with shieldcast.serve("east", port=0) as served:
    ...     print(served.url)
    http://127.0.0.1:...
    """

    url: str
    monitor: Monitor = field(repr=False)


@contextmanager
def serving(folder: Path, host: str, port: int, certificate: Path | None) -> Iterator[Served]:
    """Bind the address, follow the drive and serve it. Leaving the block stops all of that."""
    tokens = Tokens.needed_on(host)
    with ExitStack() as stack:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = stack.enter_context(socket.create_server((host, port), family=family))
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot serve on {host}, port {port}: {error}. Choose another with --port."
            ) from None
        # Accepted connections inherit this. Without it, a small event can wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        monitor = stack.enter_context(following(folder))
        broadcast, worker = Broadcast(monitor), WorkerPool(2)
        stack.callback(worker.close)
        config = uvicorn.Config(
            build(monitor, broadcast, worker, tokens),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
            ssl_certfile=certificate,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise InputError(
                f"{certificate} is not a PEM file with a certificate and its key: {error}."
            ) from None
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="http")
        name = f"[{host}]" if ":" in host else host
        url = f"http{'s' * bool(certificate)}://{name}:{listener.getsockname()[1]}"
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        stack.callback(broadcast.close)
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield Served(url, monitor)
