"""Steering advice in a crew's words, and in the unit of their panel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from shieldcast import wording as say
from shieldcast.arrays import Array
from shieldcast.channels import PLANES
from shieldcast.phrases import Phrase, listed, sentences, together
from shieldcast.settings.schema import DriveSettings
from shieldcast.settings.sources import columns_of

if TYPE_CHECKING:
    from shieldcast.steering.advice import SteeringAdvice

LIMITS = {
    "pressure": (Phrase("the pressure range"), "bar"),
    "eccentricity": (Phrase("the thrust's eccentricity"), Phrase("radii")),
    "change": (Phrase("the change of pressure at one time"), "bar"),
    "correction": (Phrase("the correction in one ring"), "mm"),
    "head_to_tail": (Phrase("the difference of head and tail"), "mm"),
    "return_radius": (Phrase("the turn in one ring that the return radius allows"), "mm"),
    "stroke_difference": (Phrase("the stroke difference"), "mm"),
    "tail_gap": (Phrase("the least tail gap"), "mm"),
    "articulation": (Phrase("the articulation angle"), Phrase("degrees")),
}

WAYS = {
    "horizontal": {-1: Phrase("left"), 1: Phrase("right")},
    "vertical": {-1: Phrase("down"), 1: Phrase("up")},
}
SPELLINGS = {"mpa": "MPa", "kpa": "kPa", "pa": "Pa", "兆帕": "MPa", "千帕": "kPa"}


@dataclass(frozen=True)
class PanelUnit:
    """The unit in which the machine logs its jack pressures, and so shows them.

    Attributes
    ----------
    unit : str
        Its symbol, such as ``"MPa"``.
    bar : float
        The bar in one of it.
    """

    unit: str = "bar"
    bar: float = 1.0

    @classmethod
    def of(cls, settings: DriveSettings, jacks: Sequence[str]) -> Self:
        """Take it from the live source or else the newest column that gives a jack's pressure."""
        for column in reversed([*settings.columns.values(), *columns_of(settings.source)]):
            if column.channel in jacks:
                unit = column.unit or "bar"
                return cls(SPELLINGS.get(unit.lower(), unit), abs(column.multiplier()))
        return cls()

    def figure(self, bar: float, *, exact: bool = False) -> str:
        """Write a pressure in this unit.

        Parameters
        ----------
        bar : float
            The pressure in bar.
        exact : bool, optional
            Whether to keep a setting's fraction of a bar. Otherwise it is to the nearest bar.

        Returns
        -------
        str

        Examples
        --------
        >>> shieldcast.PanelUnit("MPa", 10.0).figure(124.6)
        '12.5'
        """
        decimals = max(math.ceil(math.log10(self.bar) - 1e-9), 0)
        decimals += exact and self.bar >= 1 and round(bar, 1) != round(bar)
        return f"{bar / self.bar:z.{decimals}f}"


def turn_for(move: Array) -> dict[str, int]:
    """Return the way that a shift of the thrust turns the shield, to the nearest of eight."""
    clear = np.abs(move) > np.tan(np.pi / 8) * np.abs(move).max()
    return dict(zip(PLANES, (-np.sign(move) * clear).astype(int).tolist(), strict=True))


def clock(centre: Array | Sequence[float]) -> int:
    """Return the hour that a point lies towards, looking in the direction of drive."""
    return round(math.degrees(math.atan2(*centre)) / 30) % 12 or 12


def direction(move: Array, reason: str) -> str:
    """Return advice that is only a way to shift the thrust, with why it gives no pressures."""
    way = Phrase("Hold the present course.")
    if ways := together(WAYS[plane][by] for plane, by in turn_for(move).items() if by):
        way = Phrase(
            "Steer {ways}, with a little more thrust at {hour} o'clock.",
            ways=ways,
            hour=clock(move),
        )
    return sentences(way, Phrase("No pressures are advised."), reason)


def pressures(advice: "SteeringAdvice") -> str:
    """Return what to set, what should come of it, and the limits that bear on it."""
    return sentences(_what_to_set(advice), *_joint(advice), *_outcome(advice), *_limits(advice))


def _what_to_set(advice: "SteeringAdvice") -> str:
    held = Phrase("{rings:g} rings", rings=advice.hold)
    held = {0.5: Phrase("half a ring"), 1: say.count(1, "ring")}.get(advice.hold or 0, held)
    if advice.answer == "proposed":
        return Phrase("These are your pressures, and not advice.")
    if advice.answer == "leave it":
        return Phrase("Keep the pressures as they are for {span}.", span=held)
    moves = listed(
        Phrase(
            "group {group} to {pressure} {unit}",
            group=each.group,
            pressure=advice.panel.figure(each.advised, exact=True),
            unit=advice.panel.unit,
        )
        for each in advice.groups
        if each.advised != each.now
    )
    return Phrase("Set {moves}, and hold that for {span}.", moves=moves, span=held)


def _joint(advice: "SteeringAdvice") -> Iterator[str]:
    if joint := advice.articulation:
        sides = together(
            say.move(f"{abs(by):.2f}°", plane, positive=by > 0) for plane, by in joint.items() if by
        )
        if sides:
            yield Phrase("Have the articulation {sides}.", sides=sides)
        else:
            yield Phrase("Have the articulation straight.")


def _outcome(advice: "SteeringAdvice") -> Iterator[str]:
    metres = advice.path[-1].metres
    tail = [point for point in advice.path if point.metres == metres][2:]
    advised, unchanged, lower, upper = (
        np.array([getattr(point, name) - point.target for point in tail])
        for name in ("advised", "unchanged", "unchanged_lower", "unchanged_upper")
    )
    end = Phrase(
        "In {metres:.0f} m the tail should be {off} from the target line",
        metres=metres,
        off=f"{np.hypot(*advised):.0f} mm",
    )
    if advice.answer == "proposed":
        yield Phrase("{statement}.", statement=end)
    else:
        yield Phrase("{statement}, if later advice is followed too.", statement=end)
    off = f"{np.hypot(*unchanged):.0f} mm"
    if np.isfinite(lower).all():
        nearest, furthest = np.clip(0, lower, upper), np.maximum(-lower, upper)
        off = say.between(f"{np.hypot(*nearest):.0f}", f"{np.hypot(*furthest):.0f} mm")
    yield Phrase("With no change it would be {off}.", off=off)


def _limits(advice: "SteeringAdvice") -> Iterator[str]:
    for name, by in advice.unmet.items():
        limit, unit = LIMITS[name]
        if unit == "bar":
            by, unit = by / advice.panel.bar, advice.panel.unit
        excess = Phrase(
            "the limit on {limit}, by {by:g} {unit}",
            limit=limit,
            by=round(by) if by >= 10 else float(f"{by:.2g}"),
            unit=unit,
        )
        if advice.answer == "proposed":
            yield Phrase("They exceed {limit}.", limit=excess)
        else:
            yield Phrase("Not every limit can be kept: it exceeds {limit}.", limit=excess)
    if binding := together(LIMITS[name][0] for name in advice.binding):
        yield Phrase("The return is held back by the limit on {limits}.", limits=binding)
