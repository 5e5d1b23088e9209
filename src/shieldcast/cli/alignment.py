"""The `alignment` command."""

from typing import Annotated

from typer import Option

import shieldcast
from shieldcast.cli import options as o
from shieldcast.cli.options import show


def alignment(
    drive: o.Drive,
    chainage: Annotated[str, Option(metavar="C", help="In metres, or as K12+340.5.")],
    json: o.Json = False,
) -> None:
    """Give the design axis's place, azimuth, radius and gradient at a chainage."""
    show(shieldcast.alignment_at(drive, chainage), json)
