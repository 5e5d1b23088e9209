"""The grout ports, and which part of the ring each one feeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from shieldcast.channels import number, numbered
from shieldcast.drive.settings import MachineSettings
from shieldcast.errors import DriveError

GROUPS = ("upper", "middle", "lower")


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
