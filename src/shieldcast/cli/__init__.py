"""The `shieldcast` command."""

import io
import sys

from shieldcast.cli.commands import app
from shieldcast.errors import ShieldcastError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A Chinese header must not stop a run on a console that cannot show it.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="shieldcast")
    except ShieldcastError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
