"""What can be wrong with a reading, how a crew is told of it, and what a user may rule on it."""

from collections.abc import Iterable
from datetime import datetime
from enum import IntEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, PositiveInt, model_validator

from shieldcast.channels import channel, label
from shieldcast.errors import InputError
from shieldcast.phrases import Phrase, listed
from shieldcast.readers.units import factor


class Fault(IntEnum):
    """What is wrong with a reading. Up to `JUMP`, its value is still believed."""

    NONE = 0
    JUMP = 1
    """A sudden step that stays, as when the total station is moved. It is not steering."""
    SPIKE = 2
    FROZEN = 3
    DROPOUT = 4
    MISSING = 5
    MISMATCH = 6
    """It stepped away from the channels that it must agree with."""
    UNIT = 7
    WRAPPED = 8
    """A negative number, read as an unsigned integer."""
    GARBLED = 9
    COUNTER = 10
    TUNNEL = 11
    WITHDRAWN = 12

    @property
    def key(self) -> str:
        """Its name in results and in drive.toml."""
        return self.name.lower()


FaultName = Literal[
    "spike",
    "frozen",
    "dropout",
    "missing",
    "mismatch",
    "unit",
    "wrapped",
    "garbled",
    "counter",
    "tunnel",
    "withdrawn",
]

AS_MEASURED = (Fault.NONE, Fault.SPIKE, Fault.FROZEN, Fault.MISMATCH)
"""With these, the figure is a measurement in the channel's unit, which a forecast is scored on."""

LASTING: tuple[FaultName, ...] = ("unit", "wrapped", "counter", "tunnel")
"""The faults of a setting. They go on until someone changes it, and so may their acceptance."""


def described(fault: FaultName, channels: Iterable[str]) -> str:
    """Return a sentence that names a fault and its likely cause."""
    names = listed(map(label, channels))
    return {
        "missing": Phrase("No reading of {names}.", names=names),
        "dropout": Phrase("The signal or the target is lost: {names}.", names=names),
        "frozen": Phrase("Frozen on one value, so the sensor is stuck: {names}.", names=names),
        "spike": Phrase("A leap is held back as a spike: {names}.", names=names),
        "mismatch": Phrase(
            "Does not agree with the pitch or the thrust, so check its prism or gauge: {names}.",
            names=names,
        ),
        "unit": Phrase("The size of the readings points to another unit: {names}.", names=names),
        "wrapped": Phrase(
            "Negative values arrive as unsigned integers, such as 65,535 for -1: {names}.",
            names=names,
        ),
        "garbled": Phrase(
            "No sensor gives such values. The words of a float may be swapped: {names}.",
            names=names,
        ),
        "counter": Phrase("The ring counter does not follow on from the rings before."),
        "tunnel": Phrase("These rows do not fit this drive's log, and may be another tunnel's."),
        "withdrawn": Phrase("The readings were withdrawn: {names}.", names=names),
    }[fault]


def _known(name: str) -> str:
    try:
        channel(name)
    except InputError as error:
        raise ValueError(str(error)) from None
    return name


ChannelName = Annotated[str, AfterValidator(_known)]


class ReadingRuling(BaseModel):
    """A user's word on doubted readings: one `[[ruling]]` table of drive.toml."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    verdict: Literal["accept", "withdraw"]
    fault: FaultName
    channels: tuple[ChannelName, ...] = ()
    """Empty for a fault of whole rows."""
    first: int | datetime
    """A ring in a log by ring. In any other it is a time or, without times, a row's number."""
    last: int | datetime | None = None
    """Without it, the ruling holds for later readings with the same fault too."""
    rows: PositiveInt | None = None
    """For rows that were set aside after ring `first`: how many of them it covers."""
    unit: str | None = None
    """What accepted readings are in. Without it, the unit that their size points to."""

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
