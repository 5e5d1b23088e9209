"""The glossary: each channel's name, unit and sign, and the faults that a reading may have.

Directions are as seen looking in the direction of drive. Deviations are from the design axis,
right and up positive. Pitch is positive nose up, and roll and azimuth clockwise.
"""

import difflib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from shieldcast.errors import InputError
from shieldcast.phrases import Phrase, listed

STATIONS = ("head", "articulation", "tail")
BODIES = ("front", "rear")
PLANES = ("horizontal", "vertical")

DEVIATIONS = tuple(f"{station}_{plane}" for station in STATIONS for plane in PLANES)
ROLLS, PITCHES, AZIMUTHS = (
    tuple(f"{body}_{angle}" for body in BODIES) for angle in ("roll", "pitch", "azimuth")
)
TRENDS = tuple(f"{body}_trend_{plane}" for body in BODIES for plane in PLANES)

ATTITUDE = DEVIATIONS + ROLLS + PITCHES + AZIMUTHS
"""These twelve channels are forecast."""

GROUPS = {"position": DEVIATIONS, "roll": ROLLS, "pitch": PITCHES, "azimuth": AZIMUTHS}
"""The errors of the channels in one group may be averaged together."""

IMPOSSIBLE = 9000.0
"""A reading that exceeds this, in mm or degrees, is a logger's code for no value, such as -9999."""

SOIL = (
    "water_content",
    "saturation",
    "cohesion",
    "friction_angle",
    "unit_weight",
    "compression_coefficient",
    "lateral_pressure_coefficient",
)
GROUND = (*SOIL, "overburden", "depth")
"""`depth` is the cover over the crown, and `overburden` the vertical stress there."""

LEVELS = ("ground_level", "axis_depth", "axis_elevation")
NAMES = ("borehole", "stratum", "point")
"""These channels hold text."""

NO_VALUE = -9999.0
"""A covariate may be of any size, so only this code, with any decimals, means no value."""

COVARIATE = "covariate_NAME"
"""This family holds a user's own inputs to the models, such as `covariate_water_head`."""

_COVARIATE = re.compile(r"covariate_\w{1,60}")
_NUMBER = re.compile(r"_([1-9]\d?)$")

SIMULATED = "simulated"
"""A column of this name marks simulated rows, in every file that shieldcast writes or reads."""


@dataclass(frozen=True)
class Channel:
    """A quantity that a table may hold."""

    unit: str
    usual: tuple[float, float] = (-math.inf, math.inf)
    """A working machine's typical reading lies in this range. Outside it, suspect the unit."""


LOG: dict[str, Channel] = {
    "time": Channel(""),
    "ring": Channel(""),
    "chainage": Channel("m"),
    **dict.fromkeys(DEVIATIONS, Channel("mm", (0, 500))),
    **dict.fromkeys(ROLLS, Channel("deg", (0, 10))),
    **dict.fromkeys(PITCHES, Channel("deg", (0, 10))),
    **dict.fromkeys(AZIMUTHS, Channel("deg", (0, 360))),
    **dict.fromkeys(TRENDS, Channel("mm/m", (0, 100))),
    "advance_speed": Channel("mm/min", (1, 300)),
    "penetration": Channel("mm/rev", (0.1, 150)),
    "cutter_speed": Channel("rpm", (0.1, 20)),
    "thrust": Channel("kN", (300, 400_000)),
    "torque": Channel("kN·m", (20, 80_000)),
    "face_pressure": Channel("bar", (0, 20)),
    "jack_pressure_N": Channel("bar", (25, 700)),
    "articulation_pressure_N": Channel("bar", (0, 700)),
    "grout_pressure_N": Channel("bar", (0, 30)),
    "jack_stroke_N": Channel("mm", (10, 4000)),
    "articulation_stroke_N": Channel("mm", (0, 500)),
    "tail_gap_N": Channel("mm", (1, 300)),
    "grout_volume_N": Channel("m³"),
    "grout_volume": Channel("m³"),
    "grout_density": Channel("t/m³", (1, 3)),
    "water_content": Channel("%", (1, 300)),
    "saturation": Channel("%", (1.5, 101)),
    "cohesion": Channel("kPa"),
    "friction_angle": Channel("deg", (0, 60)),
    "unit_weight": Channel("kN/m³", (10, 32)),
    "compression_coefficient": Channel("1/MPa"),
    "lateral_pressure_coefficient": Channel(""),
    "overburden": Channel("kPa"),
    "depth": Channel("m"),
    COVARIATE: Channel(""),
}
"""A name that ends in `_N` stands for one channel per jack group or port, numbered from 1."""

SURVEY = {
    "shield_ring": Channel(""),
    "uplift": Channel("mm"),
    "elevation": Channel("m"),
    "built_elevation": Channel("m"),
    "partial": Channel(""),
}
"""A survey holds these besides a ring and a time. `shield_ring` is the ring then being built."""

SITE = {
    **dict.fromkeys(("ring_from", "ring_to"), Channel("")),
    **dict.fromkeys(("chainage_from", "chainage_to"), Channel("m")),
    **dict.fromkeys(("borehole", "stratum"), Channel("")),
    **dict.fromkeys(("top", "base", "sample_depth", *LEVELS), Channel("m")),
}
"""These say where a ground table's figures hold. `top` and `base` are a layer's depths."""

COORDINATES = {"point": Channel(""), "easting": Channel("m"), "northing": Channel("m")}
"""With `elevation`, these give a point on the axis or on a built ring. `point` is its label."""

GLOSSARY = LOG | SURVEY | SITE | COORDINATES


def family(name: str) -> str:
    """Return the glossary's entry for a name: `jack_pressure_N` for `jack_pressure_3`."""
    return COVARIATE if _COVARIATE.fullmatch(name) else _NUMBER.sub("_N", name)


def example_of(entry: str) -> str:
    """Return a channel that a glossary entry stands for: `tail_gap_1` for `tail_gap_N`."""
    return "covariate_name" if entry == COVARIATE else re.sub("_N$", "_1", entry)


def is_channel(name: str) -> bool:
    return family(name) in GLOSSARY and name != COVARIATE and not name.endswith("_N")


def channel(name: str) -> Channel:
    if is_channel(name):
        return GLOSSARY[family(name)]
    names = [*map(example_of, GLOSSARY)]
    close = difflib.get_close_matches(name, names, n=1)
    remedy = f"Did you mean {close[0]}?" if close else "`shieldcast channels` lists them."
    raise InputError(f'There is no channel named "{name}". {remedy}')


def number(name: str) -> int:
    """Return a numbered channel's group or port, and 0 for any other channel."""
    return int(found[1]) if (found := _NUMBER.search(name)) else 0


def numbered(stem: str, names: Iterable[str]) -> tuple[str, ...]:
    """Return the names in one numbered family, such as `jack_pressure`, in order of number."""
    return tuple(
        sorted((name for name in names if number(name) and family(name) == f"{stem}_N"), key=number)
    )


def covariates(names: Iterable[str]) -> tuple[str, ...]:
    """Return the names of the user's own inputs among these, in the glossary's order."""
    return tuple(in_order(name for name in names if family(name) == COVARIATE))


def in_order(names: Iterable[str]) -> list[str]:
    """Return channel names in the glossary's order."""
    entries = list(GLOSSARY)
    return sorted(names, key=lambda name: (entries.index(family(name)), number(name), name))


def label(name: str) -> Phrase:
    """Return the name of a channel, a feature or any other term as it reads in a sentence."""
    if family(name) == COVARIATE:
        return Phrase("{name}", name=name.removeprefix("covariate_").replace("_", " "))
    stem, _, ending = name.rpartition("_")
    if stem and ending == "movement":
        return Phrase("{channel} movement", channel=label(stem))
    if stem and ending == "slope":
        return Phrase("{channel} slope", channel=label(stem))
    words = name.replace("_", " ").replace("{", "{{").replace("}", "}}")
    if number(name):
        return Phrase(words.removesuffix(ending) + "{number}", number=number(name))
    return Phrase(words)


class Fault(IntEnum):
    """What is wrong with a reading. Up to `JUMP`, its value is still believed."""

    NONE = 0
    JUMP = 1
    """It stepped suddenly and stayed, as when the total station is moved. That is not steering."""
    SPIKE = 2
    FROZEN = 3
    DROPOUT = 4
    MISSING = 5
    MISMATCH = 6
    """It stepped away from the channels that it must agree with."""
    UNIT = 7
    WRAPPED = 8
    """It is a negative number, read as an unsigned integer."""
    GARBLED = 9
    COUNTER = 10
    TUNNEL = 11
    WITHDRAWN = 12

    @property
    def key(self) -> str:
        """Its name in results and in drive.toml."""
        return self.name.lower()


FaultName = Literal[
    "spike", "frozen", "dropout", "missing", "mismatch", "unit", "wrapped", "garbled", "counter",
    "tunnel", "withdrawn",
]  # fmt: skip

LASTING: tuple[FaultName, ...] = ("unit", "wrapped", "counter", "tunnel")
"""These faults are of a setting. They last until it is changed, and so may their acceptance."""

AS_MEASURED = (Fault.NONE, Fault.SPIKE, Fault.FROZEN, Fault.MISMATCH)
"""With these, the figure is a measurement in the channel's unit, which a forecast is scored on."""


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
