"""What a file's column means: its channel, its sign, and its unit as sites spell it."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from shieldcast.channels import channel
from shieldcast.errors import InputError

_TONNE_FORCE = 9.80665
_RADIAN = math.degrees(1)
_LENGTH = {
    "mm 毫米 millimetre millimeter": 1e-3,
    "cm 厘米": 1e-2,
    "m 米 metre meter": 1.0,
    "km": 1e3,
    "in inch": 0.0254,
    "ft": 0.3048,
}
_PRESSURE = {
    "bar 巴": 1.0,
    "mbar": 1e-3,
    "mpa mn/m2 兆帕": 10.0,
    "kpa kn/m2 千帕": 1e-2,
    "pa": 1e-5,
    "psi": 0.0689475729,
    "kgf/cm2 kg/cm2": 0.980665,
}
# A slope stands for the angle itself: at a shield's steepest the two differ by 0.1%.
_ANGLE = {
    "deg ° o degree degrees 度": 1.0,
    "gon": 0.9,
    "rad": _RADIAN,
    "mm/m mrad ‰": _RADIAN / 1e3,
    "%": _RADIAN / 1e2,
}
_DENSITY = {"t/m3 mg/m3 g/cm3 kg/l": 1.0, "kg/m3": 1e-3, "kn/m3": 1 / _TONNE_FORCE}
_KINDS: tuple[dict[str, float], ...] = (
    _LENGTH,
    _PRESSURE,
    _ANGLE,
    _DENSITY,
    {"kn 千牛": 1.0, "mn": 1e3, "n": 1e-3, "t tf ton tonne 吨": _TONNE_FORCE},
    {"knm 千牛米": 1.0, "mnm": 1e3, "nm": 1e-3, "tm tfm": _TONNE_FORCE},
    {"mm/min": 1.0, "cm/min": 10.0, "m/min": 1e3, "mm/s": 60.0, "m/h": 1e3 / 60},
    {"mm/rev mm/r mm/rot mm/u mm/rpm mm/转": 1.0},
    {"rpm r/min 1/min u/min rev/min 转/分": 1.0},
    {"m3 方": 1.0, "l litre liter 升": 1e-3},
    {"1/mpa mpa-1 m2/mn": 1.0, "1/kpa kpa-1 m2/kn": 1e3},
)
_SIZES = [
    {spelling: size for spellings, size in kind.items() for spelling in spellings.split()}
    for kind in _KINDS
]

IGNORE = "ignore"
DATE_ORDERS = ("dmy", "mdy", "ymd")


@lru_cache(1024)
def _plain(unit: str) -> str:
    return re.sub(r"[\s·⋅•.*^]|(?<=[a-z])-(?=m)", "", unicodedata.normalize("NFKC", unit).lower())


def is_unit(text: str) -> bool:
    return any(_plain(text) in sizes for sizes in _SIZES)


def factor(unit: str, target: str) -> float:
    """Return what a value in `unit` is multiplied by to be in `target`, a glossary unit."""
    source, goal = _plain(unit), _plain(target)
    if source == goal:
        return 1.0
    sizes = next((sizes for sizes in _SIZES if goal in sizes and goal != "%"), {})
    if source not in sizes:
        choices = [spelling for spelling in sizes if spelling.isascii()] or [target or "none"]
        raise InputError(f'"{unit}" is not one of its units: {", ".join(choices)}.')
    return sizes[source] / sizes[goal]


class Column(BaseModel):
    """One line of the column map."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    channel: str
    """This is a channel's name; `date` for dates kept apart from the time of day; or `ignore`."""
    unit: str | None = None
    """The values are in this unit. For dates, it is the order of their parts, such as `dmy`."""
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
