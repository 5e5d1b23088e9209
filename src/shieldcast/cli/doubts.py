"""The commands for readings that are set aside."""

from typing import Annotated

from typer import Argument, Option

import shieldcast
from shieldcast.cli import options as o
from shieldcast.cli.options import show

Doubt = Annotated[str, Argument(metavar="DOUBT", help="Its name, as `doubts` lists it.")]


def doubts(drive: o.Drive, json: o.Json = False) -> None:
    """List the readings that are set aside, and why."""
    show(shieldcast.doubts(drive), json)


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


def withdraw(drive: o.Drive, doubt: Doubt, json: o.Json = False) -> None:
    """Take the readings of one doubt as never having come. They stay in the drive."""
    show(shieldcast.withdraw(drive, doubt), json)
