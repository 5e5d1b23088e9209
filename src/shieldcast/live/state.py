"""What the screens show."""

from dataclasses import dataclass
from datetime import datetime

from shieldcast.attitude.outlook import Outlook
from shieldcast.drive.settings import Tolerance
from shieldcast.live.alarms import Alarm
from shieldcast.live.health import Concern
from shieldcast.live.models import ModelRecord
from shieldcast.sensing.limits import Corridor
from shieldcast.sensing.limits import State as Verdict
from shieldcast.sensing.present import Belief


@dataclass(frozen=True)
class Position:
    """Where a deviation or a roll stands against its limits. It needs no forecast."""

    now: float
    """From the design axis: the last sound reading, or a doubted one that stays past a limit."""
    state: Verdict
    doubted: bool
    corridor: Corridor


@dataclass(frozen=True)
class State:
    name: str
    simulated: bool
    sample: int
    """The number of the last sample that this takes in."""
    time: datetime | None
    ring: int | None
    readings: dict[str, float]
    """The newest sample's, as they came."""
    beliefs: dict[str, Belief]
    """Each channel's last sound reading, with its age and any fault."""
    positions: dict[str, Position]
    corridors: dict[str, Corridor]
    """By plane."""
    watching: bool
    """Whether every deviation is fresh and known. If not, the lack of an alarm proves nothing."""
    age: float | None
    """Seconds since a new sample arrived. None if none has since the start."""
    stale_after: float
    outlook: Outlook | None
    tolerance: Tolerance
    hard_limit: float
    jack_bearings: dict[str, float]
    alarms: list[Alarm]
    health: list[Concern]
    review: int
    """Changes when the advice does."""
    withheld: str | None
    """Why the steering advice must not be followed now."""
    model: ModelRecord


@dataclass(frozen=True)
class Recent:
    """The latest steps, oldest first. A doubted reading is null."""

    time: list[datetime | None]
    ring: list[float]
    readings: dict[str, list[float]]
