"""What uplift is forecast from, and who has a say in each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array
from shieldcast.channels import GLOSSARY, GROUND, number, numbered
from shieldcast.errors import DriveError
from shieldcast.settings.schema import MachineSettings

GROUPS = ("upper", "middle", "lower")

Cause = Literal["grouting", "driving", "ground", "survey"]
CONTROLLED: tuple[Cause, ...] = ("grouting", "driving")

FACE = ("face_pressure", "thrust", "torque")
STEERING = {
    "slope_change": "mm",
    "pitch_change": "deg",
    "jack_height_change": "",
    "tail_change": "mm",
}
RISING = {"ring_hours": "h", "jack_height": ""}
"""How the shield goes on while a ring rises: its pace, and how high its thrust acts."""
AGES = {"hours_since_grouting": "h", "rings_advanced": "rings"}
RECENT = "recent_readings"

CANDIDATES = (
    *FACE,
    *GROUND,
    "upper_grout_volume",
    "middle_grout_volume",
    "grout_volume",
    "upper_middle_ratio",
    "grout_pressure_difference",
    "grout_density",
    *AGES,
)
"""The twenty that the paper ranks."""

Columns = Mapping[str, Array]

GRAVITY = 9.80665
CONCRETE = 25.0
"""kN/m³, reinforced."""

THICKNESS = 0.045
"""Of a lining over its diameter, where drive.toml does not say. Most lie from 4 to 5.5%."""


@dataclass(frozen=True)
class Ports:
    volumes: tuple[str, ...]
    pressures: tuple[str, ...]
    """With `volumes`, the channels that the log has."""
    clock: tuple[float, ...]
    """Of every port, from port 1."""

    @classmethod
    def of(cls, columns: Sequence[str], machine: MachineSettings) -> Self:
        volumes, pressures = numbered("grout_volume", columns), numbered("grout_pressure", columns)
        count = max(map(number, volumes + pressures), default=0)
        if machine.grout_clock is not None and len(machine.grout_clock) < count:
            raise DriveError(
                f"drive.toml, machine.grout_clock: it lists {len(machine.grout_clock)} ports, but "
                f"the log has {count}. Give one value for each port."
            )
        evenly = tuple(12 * (port + 0.5) / count for port in range(count))
        return cls(volumes, pressures, machine.grout_clock or evenly)

    def within(self, group: str, channels: Sequence[str]) -> list[str]:
        return [name for name in channels if self._groups[name] == group]

    @cached_property
    def _groups(self) -> dict[str, str]:
        """Ports from 10 to 2 o'clock are upper, from 4 to 8 lower, and the rest middle."""
        hours = {name: self.clock[number(name) - 1] for name in self.volumes + self.pressures}
        from_crown = {name: min(at, 12 - at) for name, at in hours.items()}
        return {name: GROUPS[(at > 2) + (at >= 4)] for name, at in from_crown.items()}


class UpliftFeature(NamedTuple):
    unit: str
    cause: Cause


FEATURES: dict[str, UpliftFeature] = {
    **{f"{group}_grout_volume": UpliftFeature("m³", "grouting") for group in GROUPS},
    "grout_volume": UpliftFeature("m³", "grouting"),
    "upper_middle_ratio": UpliftFeature("", "grouting"),
    "lower_share": UpliftFeature("", "grouting"),
    "grout_pressure_difference": UpliftFeature("bar", "grouting"),
    "grout_density": UpliftFeature("t/m³", "grouting"),
    "net_buoyancy": UpliftFeature("kN/m", "grouting"),
    **{name: UpliftFeature(GLOSSARY[name].unit, "driving") for name in FACE},
    **{name: UpliftFeature(unit, "driving") for name, unit in (STEERING | RISING).items()},
    **{name: UpliftFeature(GLOSSARY[name].unit, "ground") for name in GROUND},
    **{name: UpliftFeature(unit, "survey") for name, unit in AGES.items()},
    RECENT: UpliftFeature("mm", "survey"),
}


def grout_features(settings: Columns, ports: Ports, machine: MachineSettings) -> dict[str, Array]:
    """Return the features that follow from grout channels. Those that cannot are left out."""
    found = {name: settings[name] for name in ("grout_volume", "grout_density") if name in settings}
    volume, pressure = {}, {}
    for group in GROUPS:
        if names := ports.within(group, ports.volumes):
            volume[group] = found[f"{group}_grout_volume"] = _total(settings, names)
        if names := ports.within(group, ports.pressures):
            pressure[group] = _total(settings, names) / len(names)
    if {"upper", "middle"} <= volume.keys():
        found["upper_middle_ratio"] = _over(volume["upper"], volume["middle"])
    if "lower" in volume and len(volume) > 1:
        found["lower_share"] = _over(volume["lower"], _total(volume, list(volume)))
    if "upper" in pressure and len(pressure) > 1:
        below = pressure["middle" if "middle" in pressure else "lower"]
        found["grout_pressure_difference"] = pressure["upper"] - below
    if "grout_density" in found and (diameter := machine.lining_diameter or machine.diameter):
        thickness = machine.lining_thickness or THICKNESS * diameter
        found["net_buoyancy"] = net_buoyancy(found["grout_density"], diameter, thickness)
    return found


def net_buoyancy(density: Array, diameter: float, thickness: float) -> Array:
    """Return the lift of fluid grout of `density` t/m³ less the lining's weight, in kN/m."""
    displaced = density * GRAVITY * np.pi / 4 * diameter**2
    return displaced - CONCRETE * np.pi * (diameter - thickness) * thickness


def _total(columns: Columns, names: list[str]) -> Array:
    return sum((columns[name] for name in names[1:]), columns[names[0]])


def _over(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.nan)
