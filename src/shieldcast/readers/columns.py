"""What a file's column means."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from shieldcast.channels import channel
from shieldcast.errors import InputError
from shieldcast.readers.units import factor

IGNORE = "ignore"
DATE_ORDERS = ("dmy", "mdy", "ymd")


class Column(BaseModel):
    """One line of the column map."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    channel: str
    """A channel's name; `date` for dates kept apart from the time of day; or `ignore`."""
    unit: str | None = None
    """The unit of the column's values. For dates, the order of their parts, such as `dmy`."""
    sign: Literal[1, -1] = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.is_time and self.unit not in (None, *DATE_ORDERS):
            raise ValueError(f"The unit of a date is its order: {', '.join(DATE_ORDERS)}.")
        if not self.is_time and self.channel != IGNORE:
            try:
                self.multiplier()
            except InputError as error:
                raise ValueError(str(error)) from None
        return self

    @property
    def is_time(self) -> bool:
        return self.channel in ("time", "date")

    def multiplier(self) -> float:
        """Return what takes the column's values to the channel's unit and sign."""
        target = channel(self.channel).unit
        return self.sign * factor(self.unit or target, target)
