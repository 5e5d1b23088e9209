"""The design axis."""

import polars as pl

from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.readers.cells import measured
from shieldcast.sensing.rulings import judged
from shieldcast.tunnel.alignment import AxisPoint


def alignment_at(drive: Folder, chainage: float | str) -> AxisPoint:
    """Return the design axis at a chainage, given in metres or as in `"K12+340.5"`."""
    opened = Drive.open(drive)
    if not (axis := judged(opened).route):
        raise NotEnoughDataError(
            f"{opened.folder} has no alignment. Import a LandXML file, or a table of chainage, "
            "easting, northing and elevation."
        )
    metres = measured(pl.Series([str(chainage).strip()]), "", 1.0, "m").item()
    if metres is None:
        raise InputError(f'"{chainage}" is not a chainage. Write it as 12340.5 or K12+340.5.')
    return AxisPoint.of(axis, metres, opened.simulated)
