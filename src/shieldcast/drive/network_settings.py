"""The size of a network, and how it is trained."""

from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Size = Annotated[int, Field(ge=1, le=2048)]


class NetworkSettings(BaseModel):
    """The defaults are the CNN-PatchTST paper's, from its Table 1."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    width: Size = 32
    heads: Size = 4
    layers: int = Field(default=2, ge=1, le=12)
    feed_forward: Size = 256
    dropout: float = Field(default=0.15, ge=0, le=0.9)
    patch: int = Field(default=6, ge=1, le=30)
    stride: int = Field(default=3, ge=1, le=30)
    channels: Size = 64
    """Of the first and last convolutions. The middle one has twice as many."""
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
