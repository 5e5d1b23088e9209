"""The `[steering]` section of drive.toml."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from shieldcast.drive.section import Section, Span


class SteeringSettings(Section):
    pressure: Span | None = None
    """bar. Without it, from zero to the highest that the drive has lately used."""
    step: PositiveFloat = 5.0
    change: PositiveFloat = 20.0
    hold: float = Field(default=0.5, ge=0.5, le=5)
    correction: PositiveFloat = 5.0
    head_to_tail: PositiveFloat = 50.0
    stroke_difference: PositiveFloat = 100.0
    tail_gap: NonNegativeFloat = 10.0
    articulation: PositiveFloat | None = None
    """Degrees. Given only for a joint that the operator sets."""
    target: float | None = None
    """mm above the design axis: a target line to steer by, in place of the one for uplift."""
    confirmed: bool = False

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        if self.step > self.change:
            raise ValueError("step is more than change, so no pressure could ever be moved.")
        return self
