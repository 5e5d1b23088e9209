"""The alignment that is in force, and the table of points that stands for it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from shieldcast.drive.settings import DriveSettings
from shieldcast.geometry.alignment import Alignment
from shieldcast.geometry.stationing import SLACK
from shieldcast.readers.axis_points import read_axis
from shieldcast.readers.landxml import is_landxml, read_design
from shieldcast.readers.log import Mapped


def read_alignment(tables: Sequence[Mapped], settings: DriveSettings) -> Alignment | None:
    """Return the last alignment among these tables."""
    last = next((each for each in reversed(tables) if each.kind == "alignment"), None)
    if last and is_landxml(last.table):
        return read_design(last.table, settings.alignment.name, settings.alignment.profile)
    return read_axis(last) if last else None


def axis_points(alignment: Alignment) -> pl.DataFrame:
    """Return a point at each whole metre and both ends, and each equation's point twice."""
    parts = []
    stationing = alignment.stationing
    for (first, *_), ends in zip(stationing.stretches.T, stationing.spans, strict=True):
        whole = np.arange(np.ceil(min(ends) + 10 * SLACK), max(ends) - 10 * SLACK)
        chainage = np.array([ends[0], *whole[:: 1 if ends[0] < ends[1] else -1], ends[1]])
        pose = alignment.shape.at(first + np.abs(chainage - ends[0]))
        parts.append([chainage, pose.place.imag, pose.place.real, pose.elevation])
    names = ["chainage", "easting", "northing", "elevation"]
    return pl.DataFrame(np.hstack(parts).round(5), names, orient="col").fill_nan(None)
