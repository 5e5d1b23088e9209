"""The ground along the drive: as the shield feels it, and as a site investigation reports it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from shieldcast.arrays import Array, Indices, Mask
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import (
    Channels,
    Vectors,
    gauss_markov,
    lagged,
    log_uniform,
    vectors,
)

_SPACING = 0.5  # m between the points at which the ground is drawn
_ZONE_LENGTH = (30.0, 130.0)  # m of one stratum, least and most
_MIXED_FACE = 5.0  # m over which one stratum gives way to the next

_SOIL_SPACING = 1.0  # m between the points at which the soil is given
_BEYOND = 30.0  # m covered past each end of the lining, which is more than 10 rings
_BLENDING = 4.0  # m over which one soil gives way to the next

# Water content within a stratum, in percentage points. The sizes are judged.
_BROAD = (1.2, 40.0)  # spread, and m over which it changes
_LOCAL = (0.7, 5.0)  # the same for pockets, which mostly fall between boreholes
_WET = 10.0  # added in a `WetGround` case; calibrated to the paper's 40 and 60 mm

# For each property: its relative change per point of water, since a wetter soil is looser, weaker
# and softer, and its relative scatter, both within a stratum and between laboratory samples.
_RESPONSES = {
    "saturation": (0.004, 0.010),
    "cohesion": (-0.030, 0.080),
    "friction_angle": (-0.015, 0.030),
    "unit_weight": (-0.004, 0.008),
    "compression_coefficient": (0.030, 0.060),
}
_SCATTER_LENGTH = 20.0  # m
_WATER_ERROR = 0.03  # relative scatter of water content between samples
_SLOWER_SETTING = 0.022  # relative, per point of water; calibrated with `_WET`

_BOREHOLES = (15.0, 35.0)  # m apart, least and most; typical of an urban drive
_WATER_TABLE = 1.5  # m below the surface
_WATER_HEAD = 0.0981  # bar per metre
_COVER_WEIGHT = 19.0  # kN/m³, typical of the soils above a tunnel
_STRATA_STREAM = 2  # keeps the draw apart from a machine or a drive with the same seed

# Each range of `draw_strata` is that of ordinary practice, as judged.
_KINDS = (2, 4)  # strata met in one drive
_FACTOR = (0.85, 1.18)  # on each of a stratum's speed, thrust, steerability and roughness
_SINKING = (0.5, 1.5)  # factor on it


class Soil(NamedTuple):
    """A stratum's usual properties. A rock's are those of a soil that would behave like it.

    Attributes
    ----------
    water_content, saturation : float
        Both are in %.
    cohesion : float
        It is in kPa.
    friction_angle : float
        It is in degrees.
    unit_weight : float
        It is in kN/m³.
    compression_coefficient : float
        It is in 1/MPa.
    setting_time : float
        Grout takes this many hours to stiffen in it. Tight rock draws the least water from the
        grout.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> simulator.STRATA[0].soil.water_content
    30.0
    """

    water_content: float
    saturation: float
    cohesion: float
    friction_angle: float
    unit_weight: float
    compression_coefficient: float
    setting_time: float


# Typical values, with unit weights that follow from the water held. Setting times are calibrated.
_CLAY = Soil(30.0, 95.0, 24.0, 15.0, 18.6, 0.36, 6.5)
_SAND = Soil(22.0, 94.0, 3.0, 32.0, 19.8, 0.14, 7.0)
_SOFT_ROCK = Soil(20.0, 92.0, 40.0, 27.0, 20.0, 0.16, 7.0)
_FIRM_ROCK = Soil(14.0, 90.0, 120.0, 33.0, 21.3, 0.07, 7.4)
_LIMESTONE = Soil(10.0, 88.0, 250.0, 38.0, 22.3, 0.04, 7.6)


@dataclass(frozen=True)
class Stratum:
    """One kind of ground. Its factors are 1 in average ground.

    Parameters
    ----------
    name : str
        This is what it is called.
    speed : float
        This factor scales the advance speed.
    thrust : float
        An 8.84 m shield needs this thrust to advance, in kN.
    steerability : float
        This factor scales the machine's steering gains.
    roughness : float
        This factor scales the shaking of the shield.
    sinking : float
        The shield travels this far below the line that it points along, in mm/m.
    soil : Soil
        These are the properties that a site investigation would find.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> peat = simulator.Stratum("peat", 1.4, 15_000, 1.3, 0.7, sinking=2.0)
    >>> simulator.simulate(rings=2, strata=[peat]).log["ring"].max()
    2
    """

    name: str
    speed: float
    thrust: float
    steerability: float
    roughness: float
    sinking: float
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
    """The ground at a series of chainages.

    Attributes
    ----------
    chainage : ndarray
        It is in m.
    speed, thrust, steerability, roughness : ndarray
        They are as in `Stratum`.
    water_pressure : ndarray
        It is taken at the axis, in bar.
    balance : ndarray of complex
        This jack moment holds a straight line, against an uneven face and the head's weight.
    crab : ndarray of complex
        This is the direction of travel less the direction that the shield points in, in mm/m.
    stratum : ndarray
        This is the position among the strata. It is a whole number at the points where the ground
        is drawn.
    """

    chainage: Array
    speed: Array
    thrust: Array
    steerability: Array
    roughness: Array
    water_pressure: Array
    balance: Vectors
    crab: Vectors
    stratum: Array

    def at(self, chainage: Array) -> "TrueGround":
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

    def zoned(name: str) -> Array:
        values = np.array([getattr(stratum, name) for stratum in strata], dtype=np.float64)
        return lagged(values[kind], _MIXED_FACE / _SPACING)

    def varying(metres: float) -> Array:
        return lagged(gauss_markov(rng, len(chainage), metres / _SPACING), 0.2 * metres / _SPACING)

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


@dataclass(frozen=True)
class Case:
    """A stretch of rings, both ends included, over which something raises the uplift.

    Parameters
    ----------
    first_ring, last_ring : int
        The stretch runs from one to the other.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> wet = simulator.WetGround(2, 3)
    >>> simulator.simulate(rings=4, cases=[wet]).rings["case"].count()
    2
    """

    name: ClassVar[str]
    first_ring: int
    last_ring: int

    def __post_init__(self) -> None:
        if not 1 <= self.first_ring <= self.last_ring:
            raise ValueError(f"{self} needs a first_ring between 1 and its last_ring.")

    @classmethod
    def covers(cls, cases: Sequence["Case"], ring: Indices) -> Mask:
        """Return whether each `ring` lies within one of the `cases` of this kind."""
        within = np.zeros(len(ring), dtype=np.bool_)
        for case in cases:
            if isinstance(case, cls):
                within |= (case.first_ring <= ring) & (ring <= case.last_ring)
        return within


class WetGround(Case):
    """Wetter ground around these rings. The crews grout it well, so a new split gains little."""

    name = "wet_ground"


class HighRatio(Case):
    """While these rings are excavated, the upper ports get twice as much as the middle ones."""

    name = "high_ratio"


def draw_soil(
    machine: Machine,
    ground: TrueGround,
    strata: Sequence[Stratum],
    cases: Sequence[Case],
    rng: np.random.Generator,
) -> Channels:
    """Return `chainage` (m), the fields of `Soil`, `depth` (m) and `overburden` (kPa).

    Depth and overburden are at the crown, and agree with the `ground`'s water pressure.
    """
    start = np.floor(-machine.face_to_tail - _BEYOND)
    chainage = np.arange(start, ground.chainage[-1] + _BEYOND, _SOIL_SPACING)
    ground = ground.at(chainage)

    def varying(spread: float, metres: float) -> Array:
        return spread * gauss_markov(rng, len(chainage), metres / _SOIL_SPACING)

    def blended(values: Array) -> Array:
        # A lag in each direction leaves the change centred on the boundary.
        memory = _BLENDING / 2 / _SOIL_SPACING
        return lagged(lagged(values, memory)[::-1], memory)[::-1]

    zones = np.array([stratum.soil for stratum in strata])[np.rint(ground.stratum).astype(int)]
    soil = {name: blended(values) for name, values in zip(Soil._fields, zones.T, strict=True)}
    ring = np.rint((chainage + machine.face_to_tail) / machine.ring_width).astype(np.int64)
    planted = np.where(WetGround.covers(cases, ring), _WET, 0.0)
    wetter = varying(*_BROAD) + varying(*_LOCAL) + blended(planted)
    soil["water_content"] += wetter
    soil["setting_time"] *= np.exp(_SLOWER_SETTING * wetter)
    for name, (response, scatter) in _RESPONSES.items():
        soil[name] *= np.exp(response * wetter + varying(scatter, _SCATTER_LENGTH))

    depth = ground.water_pressure / _WATER_HEAD + _WATER_TABLE - machine.lining_diameter / 2
    return {"chainage": chainage, **soil, "overburden": _COVER_WEIGHT * depth, "depth": depth}


def soil_at(soil: Channels, chainage: Array) -> Channels:
    """Return the same soil, interpolated at other chainages."""
    return {name: np.interp(chainage, soil["chainage"], values) for name, values in soil.items()}


def investigate(soil: Channels, rng: np.random.Generator) -> Channels:
    """Return `chainage` and the nine ground channels, drawn straight from borehole to borehole."""
    chainage = soil["chainage"]
    gaps = rng.uniform(*_BOREHOLES, size=int(np.ptp(chainage) / _BOREHOLES[0]) + 1)
    boreholes = chainage[0] + np.cumsum(gaps) - gaps[0]
    samples = soil_at(soil, boreholes)

    errors = {"water_content": _WATER_ERROR} | {name: e for name, (_, e) in _RESPONSES.items()}
    report = {
        name: np.interp(chainage, boreholes, samples[name] * rng.lognormal(0.0, error, len(gaps)))
        for name, error in errors.items()
    }
    report["saturation"] = np.minimum(report["saturation"], 100.0)
    # Jáky's formula for earth pressure at rest.
    report["lateral_pressure_coefficient"] = 1 - np.sin(np.radians(report["friction_angle"]))
    report |= {name: soil[name] for name in ("overburden", "depth")}
    return {"chainage": chainage} | {name: np.round(v, 3) for name, v in report.items()}


def draw_strata(seed: int) -> tuple[Stratum, ...]:
    """Draw two to four of the usual strata, each with figures of its own.

    Parameters
    ----------
    seed : int
        The same seed gives the same strata.

    Returns
    -------
    tuple of Stratum
        They are for the `strata` of `simulate`.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> 2 <= len(simulator.draw_strata(1)) <= 4
    True
    """
    rng = np.random.default_rng([_STRATA_STREAM, seed])
    kinds = rng.permutation(len(STRATA))[: rng.integers(*_KINDS, endpoint=True)]
    return tuple(
        replace(
            usual,
            speed=usual.speed * log_uniform(rng, _FACTOR),
            thrust=usual.thrust * log_uniform(rng, _FACTOR),
            steerability=usual.steerability * log_uniform(rng, _FACTOR),
            roughness=usual.roughness * log_uniform(rng, _FACTOR),
            sinking=usual.sinking * log_uniform(rng, _SINKING),
        )
        for usual in (STRATA[kind] for kind in sorted(kinds))
    )
