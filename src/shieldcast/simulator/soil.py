"""The soil along the drive: as it is, and as a site investigation reports it."""

from collections.abc import Sequence

import numpy as np

from shieldcast.simulator.cases import Case, WetGround
from shieldcast.simulator.ground import Soil, Stratum, TrueGround
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import Channels, Floats, lagged, wander

_SPACING = 1.0  # m between the points at which the soil is given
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
    chainage = np.arange(start, ground.chainage[-1] + _BEYOND, _SPACING)
    ground = ground.at(chainage)

    def varying(spread: float, metres: float) -> Floats:
        return spread * wander(rng, len(chainage), metres / _SPACING)

    def blended(values: Floats) -> Floats:
        # A lag in each direction leaves the change centred on the boundary.
        memory = _BLENDING / 2 / _SPACING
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


def soil_at(soil: Channels, chainage: Floats) -> Channels:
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
