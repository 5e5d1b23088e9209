"""What the design axis does at one chainage."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from shieldcast import wording as say
from shieldcast.drive.route import DesignAxis
from shieldcast.errors import InputError


@dataclass(frozen=True)
class AxisPoint:
    """Lengths are in m, and directions as seen in the direction of drive."""

    chainage: float
    easting: float
    northing: float
    elevation: float | None
    azimuth: float
    """Degrees clockwise from grid north."""
    radius: float | None
    """Positive in a curve to the right, and None on a straight."""
    gradient: float | None
    """mm/m, up positive."""
    section: str
    direction: str
    """Whether chainage is `increasing` or `decreasing` as the shield advances."""
    alignment: str
    simulated: bool

    @classmethod
    def of(cls, route: DesignAxis, chainage: float, simulated: bool) -> Self:
        station, sign = _station(route, chainage), route.direction
        pose = route.alignment.shape.at(np.array([station]))
        place = complex(pose.place[0])
        azimuth, curvature, elevation, gradient = (float(each[0]) for each in pose[1:])
        section = str(route.section([sign * station])[0])
        levelled = not math.isnan(elevation)
        return cls(
            chainage=chainage,
            easting=place.imag,
            northing=place.real,
            elevation=elevation if levelled else None,
            azimuth=(math.degrees(azimuth) + 180 * (sign < 0)) % 360,
            radius=sign / curvature if section != "straight" and abs(curvature) > 1e-7 else None,
            gradient=1000 * sign * gradient if levelled else None,
            section=section,
            direction="increasing" if sign == route.alignment.stationing.sign else "decreasing",
            alignment=route.alignment.name,
            simulated=simulated,
        )


def _station(route: DesignAxis, chainage: float) -> float:
    stationing = route.alignment.stationing
    stations, spans = stationing.stations_of(chainage), stationing.spans
    if len(stations) == 1:
        return stations[0]
    if stations:
        cause = "comes twice, in a station equation's overlap"
    elif np.min(spans) < chainage < np.max(spans):
        cause = "lies in a station equation's gap"
    else:
        cause = "is outside the alignment"
    raise InputError(
        f"Chainage {chainage:.3f} {cause}: {route.alignment.name} runs {say.spans(spans)}. "
        "Give a chainage that it has just once."
    )
