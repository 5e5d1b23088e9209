"""The contents of drive.toml, and what makes them valid."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from shieldcast.channels import DEVIATIONS, ROLLS, number
from shieldcast.drive.live_settings import LiveSettings
from shieldcast.drive.network_settings import NetworkSettings
from shieldcast.drive.section import Clock, Coverage, Section, Share
from shieldcast.drive.source_settings import SourceSection
from shieldcast.drive.steering_settings import SteeringSettings
from shieldcast.drive.uplift_settings import GroutSettings, UpliftSettings
from shieldcast.errors import DriveError
from shieldcast.geometry.jacks import clock_bearing, even_bearings
from shieldcast.phrases import Language
from shieldcast.readers.cadence import Cadence
from shieldcast.readers.columns import Column
from shieldcast.readers.headers import fold
from shieldcast.sensing.faults import ReadingRuling
from shieldcast.sensing.limits import Corridor

LONGEST_HORIZON = 30


def _known_zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f'"{name}" is not a time zone. Use a name such as "Asia/Shanghai".')
    return name


def _one_line_each(columns: dict[str, Column]) -> dict[str, Column]:
    seen: dict[str, str] = {}
    for header in columns:
        if (first := seen.setdefault(fold(header), header)) != header:
            raise ValueError(f'"{first}" and "{header}" are the same header. Delete one line.')
    return columns


def _about_the_axis(limit: float | tuple[float, float]) -> float | tuple[float, float]:
    low, high = limit if isinstance(limit, tuple) else (-limit, limit)
    if not low < 0 < high:
        raise ValueError(
            "give a figure above zero, or the limits on each side of the axis, as in [-80, 50]."
        )
    return limit


Limit = Annotated[float | tuple[float, float], AfterValidator(_about_the_axis)]


class MachineSettings(Section):
    diameter: PositiveFloat | None = None
    ring_width: PositiveFloat | None = None
    face_to_tail: PositiveFloat | None = None
    first_ring: int = 1
    first_ring_chainage: float | None = None
    """Of the middle of ring `first_ring`."""
    chainage_direction: Literal["increasing", "decreasing"] | None = None
    lining_diameter: PositiveFloat | None = None
    lining_thickness: PositiveFloat | None = None
    jack_clock: tuple[Clock, ...] | None = None
    jack_area: tuple[PositiveFloat, ...] | None = None
    grout_clock: tuple[Clock, ...] | None = None
    tail_gap_clock: tuple[Clock, ...] | None = None
    tail_overlap: PositiveFloat | None = None

    def jacks(self, pressures: Sequence[str]) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return the bearing and relative piston area of each of these jack pressure channels."""
        groups = [number(name) for name in pressures]
        count = max(groups, default=0)
        for key, given in (("jack_clock", self.jack_clock), ("jack_area", self.jack_area)):
            if given is not None and len(given) < count:
                raise DriveError(
                    f"drive.toml, machine.{key}: it lists {len(given)} jack groups, but the log "
                    f"has {count}. Give one value for each group."
                )
        bearings = (
            [clock_bearing(hours) for hours in self.jack_clock]
            if self.jack_clock
            else even_bearings(count)
        )
        areas = self.jack_area or (1.0,) * count
        return tuple(bearings[n - 1] for n in groups), tuple(areas[n - 1] for n in groups)


class LogSettings(Section):
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    rows: Cadence | None = None
    step_seconds: PositiveFloat | None = None


class SurveySettings(Section):
    ring_offset: int = Field(default=0, ge=-1_000_000, le=1_000_000)
    """What is added to the surveyor's ring numbers to give the logger's."""
    partial_rings: NonNegativeInt = 3
    largest: PositiveFloat = 300.0
    rings_sink: bool = False
    """Whether readings that fall are true, and not those of a survey that counts down."""
    accepted: tuple[str, ...] = ()
    """The names of files that are right, although they look like another tunnel's or a slip."""


class GroundSettings(Section):
    axis_depth: PositiveFloat | None = None
    axis_elevation: float | None = None
    reach: NonNegativeFloat = 0.0


class AlignmentSettings(Section):
    """Which to use, where a LandXML file holds several."""

    name: str | None = None
    profile: str | None = None


class ForecastSettings(Section):
    model: str = "online"
    horizon: int = Field(default=5, ge=1, le=LONGEST_HORIZON)
    interval: Coverage = 0.9
    chronos: str = "amazon/chronos-2"


class Tolerance(Section):
    """From the design axis. The defaults are the action limits of GB 50446-2017."""

    horizontal: Limit = 50.0
    vertical: Limit = 50.0
    roll: PositiveFloat = 3.0
    caution: Share = 2 / 3
    warning_chance: Share = 0.1

    def corridor(self, channel: str, target: float = 0.0) -> Corridor | None:
        """Return a channel's limits, if it has any. `target` is the target line's height."""
        if channel in DEVIATIONS:
            return self.plane(channel.rpartition("_")[2], target)
        return Corridor(-self.roll, self.roll, self.caution) if channel in ROLLS else None

    def plane(self, plane: str, target: float = 0.0) -> Corridor:
        limit = self.horizontal if plane == "horizontal" else self.vertical
        low, high = limit if isinstance(limit, tuple) else (-limit, limit)
        return Corridor(low, high, self.caution, target if plane == "vertical" else 0.0)


class DriveSettings(Section):
    name: str | None = None
    language: Language = "en"
    prior: str | None = None
    """A file made by `fleet fit`, from the drive's folder."""
    machine: MachineSettings = MachineSettings()
    log: LogSettings = LogSettings()
    survey: SurveySettings = SurveySettings()
    ground: GroundSettings = GroundSettings()
    alignment: AlignmentSettings = AlignmentSettings()
    forecast: ForecastSettings = ForecastSettings()
    tolerance: Tolerance = Tolerance()
    uplift: UpliftSettings = UpliftSettings()
    grout: GroutSettings = GroutSettings()
    steering: SteeringSettings = SteeringSettings()
    live: LiveSettings = LiveSettings()
    source: SourceSection = None
    ruling: tuple[ReadingRuling, ...] = ()
    networks: dict[str, NetworkSettings] = Field(default_factory=dict)
    """By model. Only the keys that are given replace that model's own."""
    columns: Annotated[dict[str, Column], AfterValidator(_one_line_each)] = Field(
        default_factory=dict
    )

    def overridden(self, section: str, **changes: object) -> Self:
        """Return these settings with some keys of a section replaced. None changes nothing."""
        given = {key: value for key, value in changes.items() if value is not None}
        old: Section = getattr(self, section)
        return self.model_copy(update={section: old.model_validate(old.model_dump() | given)})
