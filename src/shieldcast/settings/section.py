"""What every section of drive.toml has in common."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeFloat

Share = Annotated[float, Field(gt=0, lt=1)]
Coverage = Annotated[float, Field(ge=0.5, le=0.99)]
Clock = Annotated[float, Field(ge=0, le=12)]


def _in_order(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("give the least first, and then the most.")
    return span


Span = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_in_order)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
