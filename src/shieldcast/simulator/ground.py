"""The ground along the drive, and the properties of it that the shield feels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shieldcast.simulator.series import Floats, Vectors, lagged, vectors, wander

_SPACING = 0.5  # m between the points at which the ground is drawn
_ZONE_LENGTH = (30.0, 130.0)  # m of one stratum, least and most
_MIXED_FACE = 5.0  # m over which one stratum gives way to the next


class Soil(NamedTuple):
    """A stratum's usual properties. A rock's are those of a soil that would behave like it."""

    water_content: float
    """%."""
    saturation: float
    """%."""
    cohesion: float
    """kPa."""
    friction_angle: float
    """Degrees."""
    unit_weight: float
    """kN/m³."""
    compression_coefficient: float
    """1/MPa."""
    setting_time: float
    """Hours that grout takes to stiffen in it. Tight rock draws the least water from the grout."""


# Typical values, with unit weights that follow from the water held. Setting times are calibrated.
_CLAY = Soil(30.0, 95.0, 24.0, 15.0, 18.6, 0.36, 6.5)
_SAND = Soil(22.0, 94.0, 3.0, 32.0, 19.8, 0.14, 7.0)
_SOFT_ROCK = Soil(20.0, 92.0, 40.0, 27.0, 20.0, 0.16, 7.0)
_FIRM_ROCK = Soil(14.0, 90.0, 120.0, 33.0, 21.3, 0.07, 7.4)
_LIMESTONE = Soil(10.0, 88.0, 250.0, 38.0, 22.3, 0.04, 7.6)


@dataclass(frozen=True)
class Stratum:
    """One kind of ground. Factors are 1 in average ground."""

    name: str
    speed: float
    """Factor on the advance speed."""
    thrust: float
    """Thrust needed to advance an 8.84 m shield, kN."""
    steerability: float
    """Factor on the machine's steering gains."""
    roughness: float
    """Factor on the shaking of the shield."""
    sinking: float
    """How far the shield travels below the line it points along, mm/m."""
    soil: Soil = _SOFT_ROCK


# The strata are those reported on the Fangbai drive. Their figures are calibrated.
STRATA = (
    Stratum("silty clay", 1.30, 19_000.0, 1.20, 0.80, 0.9, _CLAY),
    Stratum("gravelly sand", 1.15, 23_000.0, 1.05, 0.95, 0.5, _SAND),
    Stratum("strongly weathered rock", 1.00, 24_000.0, 1.00, 1.00, 0.3, _SOFT_ROCK),
    Stratum("moderately weathered rock", 0.85, 27_000.0, 0.90, 1.05, 0.1, _FIRM_ROCK),
    Stratum("limestone", 0.75, 29_000.0, 0.85, 1.20, 0.0, _LIMESTONE),
)


@dataclass(frozen=True)
class TrueGround:
    """The ground at a series of chainages. The first four fields are those of `Stratum`."""

    chainage: Floats
    speed: Floats
    thrust: Floats
    steerability: Floats
    roughness: Floats
    water_pressure: Floats
    """At the axis, bar."""
    balance: Vectors
    """The jack moment that holds a straight line, against an uneven face and the head's weight."""
    crab: Vectors
    """Direction of travel less the direction the shield points in, mm/m."""
    stratum: Floats
    """Position among the strata. It is a whole number at the points where the ground is drawn."""

    def at(self, chainage: Floats) -> "TrueGround":
        """Return the same ground, interpolated at other chainages."""
        return TrueGround(
            **{name: np.interp(chainage, self.chainage, v) for name, v in vars(self).items()}
        )


def draw_ground(
    length: float, strata: Sequence[Stratum], size: float, rng: np.random.Generator
) -> TrueGround:
    """Draw `length` metres of ground: zones of `strata`, each of which varies within itself.

    The thrust is that needed by a shield of this `Machine.size`.
    """
    chainage = np.arange(0.0, length + 2 * _SPACING, _SPACING)
    ends = np.cumsum(rng.uniform(*_ZONE_LENGTH, size=int(length / _ZONE_LENGTH[0]) + 2))
    # Dealing the strata out in shuffled rounds gives every long drive a like share of each.
    order = np.concatenate([rng.permutation(len(strata)) for _ in ends])
    kind = order[np.searchsorted(ends, chainage)]

    def zoned(name: str) -> Floats:
        values = np.array([getattr(stratum, name) for stratum in strata], dtype=np.float64)
        return lagged(values[kind], _MIXED_FACE / _SPACING)

    def varying(metres: float) -> Floats:
        return lagged(wander(rng, len(chainage), metres / _SPACING), 0.2 * metres / _SPACING)

    hardness = varying(12.0)
    return TrueGround(
        chainage=chainage,
        speed=zoned("speed") * np.exp(-0.10 * hardness),
        thrust=size * zoned("thrust") * np.exp(0.06 * hardness),
        steerability=zoned("steerability"),
        roughness=zoned("roughness"),
        water_pressure=2.3 + 0.5 * np.tanh(varying(300.0)),
        balance=vectors(
            0.025 * varying(60.0) + 0.030 * varying(4.0),
            0.025 * varying(60.0) + 0.030 * varying(4.0) - 0.08 - 0.03 * zoned("sinking"),
        ),
        crab=vectors(0.6 * varying(12.0), 0.5 * varying(12.0) - zoned("sinking")),
        stratum=kind.astype(np.float64),
    )
