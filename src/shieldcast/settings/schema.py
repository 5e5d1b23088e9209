"""The contents of drive.toml, and what makes them valid. Limits are from the design axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from tomlkit.exceptions import TOMLKitError

from shieldcast import wording as say
from shieldcast.channels import DEVIATIONS, ROLLS, FaultName, channel, number
from shieldcast.errors import DriveError, InputError
from shieldcast.geometry.cross_section import clock_bearing, even_bearings
from shieldcast.phrases import Language
from shieldcast.readers.headers import fold
from shieldcast.readers.units import Column, factor
from shieldcast.settings.document import Section, content, explain
from shieldcast.settings.sources import SourceSection
from shieldcast.settings.target import OwnLine, TargetPoints

Cadence = Literal["ring", "sample", "reading"]
"""A log has one row per ring, a logger's steady samples, or readings many minutes apart."""

Share = Annotated[float, Field(gt=0, lt=1)]
Coverage = Annotated[float, Field(ge=0.5, le=0.99)]
Clock = Annotated[float, Field(ge=0, le=12)]

Size = Annotated[int, Field(ge=1, le=2048)]

LONGEST_HORIZON = 30

TARGET_SHARE = 0.6
"""The target line stays within this share of the way from the axis to a limit."""


def _in_order(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("give the least first, and then the most.")
    return span


Span = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_in_order)]


def _known(name: str) -> str:
    try:
        channel(name)
    except InputError as error:
        raise ValueError(str(error)) from None
    return name


ChannelName = Annotated[str, AfterValidator(_known)]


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
    """This is the chainage of the middle of ring `first_ring`, in m."""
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
    """This is added to the surveyor's ring numbers to give the logger's."""
    partial_rings: NonNegativeInt = 3
    largest: PositiveFloat = 300.0
    rings_sink: bool = False
    """If it is true, falling readings are believed, and not taken for a survey that counts down."""
    accepted: tuple[str, ...] = ()
    """These files are right, although they look like another tunnel's or a slip."""


class GroundSettings(Section):
    axis_depth: PositiveFloat | None = None
    axis_elevation: float | None = None
    reach: NonNegativeFloat = 0.0


class AlignmentSettings(Section):
    """The alignment and the profile to use, where a LandXML file holds several."""

    name: str | None = None
    profile: str | None = None


class ForecastSettings(Section):
    model: str = "online"
    horizon: int = Field(default=5, ge=1, le=LONGEST_HORIZON)
    interval: Coverage = 0.9
    chronos: str = "amazon/chronos-2"


class UpliftSettings(Section):
    model: str = "local"
    horizon: int = Field(default=10, ge=1, le=50)
    interval: Coverage = 0.9
    stable_hours: PositiveFloat = 24.0
    stable_rings: PositiveInt = 10
    limit: PositiveFloat = 30.0
    deadband: NonNegativeFloat = 5.0
    cap: NonNegativeFloat | None = None
    ramp: PositiveFloat = 3.0
    confirmed: bool = False


class GroutSettings(Section):
    """The site's limits. Advice also stays within what the drive has seen."""

    least_crown_volume: NonNegativeFloat | None = None
    port_volume: Span | None = None
    pressure: Span | None = None
    density: Span | None = None


class SteeringSettings(Section):
    pressure: Span | None = None
    """The span is in bar. The default is what the crews have usually kept within."""
    eccentricity: Share | None = None
    """The thrust stays this many jack circle radii from the centre, at most."""
    step: PositiveFloat = 5.0
    change: PositiveFloat = 20.0
    hold: float = Field(default=0.5, ge=0.5, le=5)
    correction: PositiveFloat = 5.0
    head_to_tail: PositiveFloat = 50.0
    stroke_difference: PositiveFloat = 100.0
    tail_gap: NonNegativeFloat = 10.0
    articulation: PositiveFloat | None = None
    """The limit is in degrees. It is given only for a joint that the operator sets."""
    target: float | None = None
    """This target line, in mm above the design axis, takes the place of the one for uplift."""
    target_points: TargetPoints = ()
    return_radius: PositiveFloat | None = None
    """This is the least radius of a bend away from the design axis, in m."""
    confirmed: bool = False

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        if self.step > self.change:
            raise ValueError("step is more than change, so no pressure could ever be moved.")
        return self

    @model_validator(mode="after")
    def _one_height(self) -> Self:
        if self.target is not None and self.own_line.points_in("vertical"):
            raise ValueError("target and target_points both set the height. Remove one of them.")
        return self

    @property
    def own_line(self) -> OwnLine:
        return OwnLine(
            height=self.target, points=self.target_points, return_radius=self.return_radius
        )


class LiveSettings(Section):
    stale_seconds: PositiveFloat | None = None
    """The default is five times the usual wait for a sample, and at least 10 s."""
    hard_limit: PositiveFloat = 100.0
    """The limit is in mm from the design axis."""
    refit_rings: PositiveInt = 50
    challenger: str | None = None
    """A refit tries this model. The default is `forecast.model`."""
    unwatched: tuple[ChannelName, ...] = ()
    """These channels raise no alarm, as for a gauge that has been taken off."""


class NetworkSettings(Section):
    """The defaults are the CNN-PatchTST paper's, from its Table 1."""

    width: Size = 32
    heads: Size = 4
    layers: int = Field(default=2, ge=1, le=12)
    feed_forward: Size = 256
    dropout: float = Field(default=0.15, ge=0, le=0.9)
    patch: int = Field(default=6, ge=1, le=30)
    stride: int = Field(default=3, ge=1, le=30)
    channels: Size = 64
    """The first and last convolutions have this many, and the middle one twice as many."""
    learning_rate: PositiveFloat = 3e-4
    weight_decay: NonNegativeFloat = 1e-3
    batch: int = Field(default=64, ge=2)
    epochs: PositiveInt = 300
    patience: PositiveInt = 20
    azimuth_weight: PositiveFloat = 3.0
    seed: int = Field(default=42, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads, {self.heads}.")
        return self

    def changed(self, **changes: object) -> Self:
        return self.model_validate(self.model_dump() | changes)


@dataclass(frozen=True)
class Corridor:
    """A channel's limits, with the target line between them.

    Attributes
    ----------
    low, high : float
        The limits, from the design axis, in mm or degrees. Right, up and clockwise are positive.
    caution : float
        Caution begins at this share of the way from the target line to a limit.
    target : float
        The target line, in the same unit.
    cautions : tuple of float
        The lower and the upper value at which caution begins.
    """

    low: float
    high: float
    caution: float
    target: float = 0.0
    cautions: tuple[float, float] = field(init=False)

    def __post_init__(self) -> None:
        low, high = (
            self.target + self.caution * (end - self.target) for end in (self.low, self.high)
        )
        object.__setattr__(self, "cautions", (low, high))

    @property
    def widest(self) -> float:
        return max(-self.low, self.high)

    @property
    def target_bounds(self) -> tuple[float, float]:
        """The lowest and the highest that the target line may be."""
        return TARGET_SHARE * self.low, TARGET_SHARE * self.high

    def written(self, unit: str) -> str:
        """Return the limits, as in `±50 mm` or `-80/+50 mm`."""
        even = self.low == -self.high
        return say.with_unit(f"±{self.high:g}" if even else f"{self.low:g}/+{self.high:g}", unit)

    def limit_for(self, value: float) -> float:
        """Return the limit on a value's side of the target line."""
        return self.high if value > self.target else self.low

    def exceeded_by(self, value: float) -> bool:
        return value < self.low or value > self.high

    def neared_by(self, value: float) -> bool:
        return value < self.cautions[0] or value > self.cautions[1]


class Tolerance(Section):
    """From the design axis. The defaults are the action limits of GB 50446-2017."""

    horizontal: Limit = 50.0
    vertical: Limit = 50.0
    roll: PositiveFloat = 3.0
    caution: Share = 2 / 3
    warning_chance: Share = 0.1

    def corridor(self, channel: str, target: Mapping[str, float] | None = None) -> Corridor | None:
        """Return a channel's limits, if it has any. `target` is the target line, by plane."""
        if channel in DEVIATIONS:
            return self.plane(channel.rpartition("_")[2], target)
        return Corridor(-self.roll, self.roll, self.caution) if channel in ROLLS else None

    def plane(self, plane: str, target: Mapping[str, float] | None = None) -> Corridor:
        limit = self.horizontal if plane == "horizontal" else self.vertical
        low, high = limit if isinstance(limit, tuple) else (-limit, limit)
        return Corridor(low, high, self.caution, target[plane] if target else 0.0)


class ReadingRuling(Section):
    """A user's word on doubted readings: one `[[ruling]]` table of drive.toml."""

    verdict: Literal["accept", "withdraw"]
    fault: FaultName
    channels: tuple[ChannelName, ...] = ()
    """The list is empty for a fault of whole rows."""
    first: int | datetime
    """It is a ring in a log by ring. In any other it is a time or else a row's number."""
    last: int | datetime | None = None
    """Without it, the ruling holds for later readings with the same fault too."""
    rows: PositiveInt | None = None
    """The ruling covers this many of the rows that were set aside after ring `first`."""
    unit: str | None = None
    """Accepted readings are in this unit. The default is the one that their size points to."""

    @model_validator(mode="after")
    def _unit_fits(self) -> Self:
        try:
            for name in self.channels if self.unit else ():
                self.multiplier(name)
        except InputError as error:
            raise ValueError(str(error)) from None
        return self

    def reaches(self, place: int | datetime) -> bool:
        """Tell whether a ring or a time lies within its span. Without `last`, that is `first`."""
        ends = (self.first, self.first if self.last is None else self.last, place)
        first, last, at = (
            each.timestamp() if isinstance(each, datetime) else each for each in ends
        )
        return first <= at <= last

    def multiplier(self, name: str) -> float:
        """Return what takes a channel's readings from `unit` to its own."""
        own = channel(name).unit
        return factor(self.unit or own, own)


class DriveSettings(Section):
    name: str | None = None
    language: Language = "en"
    prior: str | None = None
    """This is the path of a file made by `fleet fit`, from the drive's folder."""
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
    """The tables are keyed by model. Only the keys that are given replace that model's own."""
    columns: Annotated[dict[str, Column], AfterValidator(_one_line_each)] = Field(
        default_factory=dict
    )

    def overridden(self, section: str, **changes: object) -> Self:
        """Return these settings with some keys of a section replaced. None changes nothing."""
        given = {key: value for key, value in changes.items() if value is not None}
        old: Section = getattr(self, section)
        return self.model_copy(update={section: old.model_validate(old.model_dump() | given)})


def parse_settings(text: str, path: Path, *, with_columns: bool = True) -> DriveSettings:
    try:
        values = dict(content(text))
        if not with_columns and isinstance(values.get("columns"), dict):
            del values["columns"]
        return DriveSettings.model_validate(values)
    except TOMLKitError as error:
        raise DriveError(
            f"{path}: {error}. Correct that line; text and headers need quotes."
        ) from None
    except ValidationError as error:
        raise DriveError(f"{path}, {explain(error)}") from None
