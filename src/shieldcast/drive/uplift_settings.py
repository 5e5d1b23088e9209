"""The `[uplift]` and `[grout]` sections of drive.toml."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shieldcast.drive.section import Coverage, Section, Span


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
