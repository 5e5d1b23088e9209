"""Numbers, units and directions, as a crew would say them."""

import math
from collections.abc import Iterable

from shieldcast.channels import label
from shieldcast.phrases import Phrase

DASH = "–"


def amount(value: float, unit: str) -> str:
    """Return a reading, to the precision that a guidance system shows."""
    return DASH if math.isnan(value) else f"{value:z.1f}" if unit == "mm" else f"{value:z.3f}"


def or_dash(value: object, form: str = "") -> str:
    """Return a value in a format such as `.2f`, or a dash if it is None."""
    return DASH if value is None else format(value, form)


def with_unit(number: str, unit: str) -> str:
    return f"{number}°" if unit == "deg" else f"{number} {unit}"


def error(value: float) -> str:
    """Return an error to three significant figures, never in scientific notation."""
    if math.isnan(value):
        return DASH
    return f"{value:.{min(max(2 - math.floor(math.log10(value or 1)), 0), 6)}f}"


def figure(value: float) -> str:
    """Return a value of either sign to three significant figures."""
    return "-" * (value < 0) + error(abs(value))


def percent(share: float, places: int = 0) -> str:
    return DASH if math.isnan(share) else f"{share:z.{places}%}"


def chance(share: float) -> str:
    """Return a chance without ever calling it certain."""
    if share < 0.01:
        return Phrase("under 1%")
    return Phrase("over 99%") if share > 0.99 else percent(share)


def offset(value: float, channel: str, unit: str) -> Phrase:
    """Return a deviation or a roll with its side, as in `12.0 mm low`."""
    by = with_unit(amount(abs(value), unit), unit)
    sides = {
        "horizontal": (Phrase("{by} left", by=by), Phrase("{by} right", by=by)),
        "vertical": (Phrase("{by} low", by=by), Phrase("{by} high", by=by)),
        "roll": (Phrase("{by} anticlockwise", by=by), Phrase("{by} clockwise", by=by)),
    }
    return sides[channel.rpartition("_")[2]][bool(value > 0)]


def move(by: str, kind: str, *, positive: bool) -> Phrase:
    """Return a movement with its direction. `kind` is a plane or an angle."""
    ways = {
        "horizontal": (Phrase("left"), Phrase("right")),
        "vertical": (Phrase("down"), Phrase("up")),
        "pitch": (Phrase("nose down"), Phrase("nose up")),
    }.get(kind, (Phrase("anticlockwise"), Phrase("clockwise")))
    return Phrase("{by} {way}", by=by, way=ways[positive])


def between(low: str, high: str) -> Phrase:
    return Phrase("{low} to {high}", low=low, high=high)


def unit(symbol: str) -> str:
    """Return a unit. Only those that are English words are translated."""
    return label(symbol) if symbol in ("deg", "rings") else symbol


def heading(name: str, symbol: str) -> Phrase:
    """Return a quantity with its unit, as in `head vertical, mm`."""
    return Phrase("{name}, {unit}", name=label(name), unit=unit(symbol))


def spans(ends: Iterable[tuple[float, float]]) -> str:
    """Return the stretches of chainage that an alignment has."""
    return ", then ".join(f"from {first:z.3f} to {last:z.3f}" for first, last in ends)


def count(number: int, noun: str) -> Phrase:
    """Return a number of things. Each noun has its own translation, as `{number} ring`."""
    counted = Phrase("{number} " + noun, number=f"{number:,}")
    return counted if number == 1 else counted.inflected(f"{counted}s")


def plural(noun: str) -> Phrase:
    return label(f"{noun}s")
