"""Steering advice: pressures to set, the path that should follow, and a sentence."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Array
from shieldcast.channels import PLANES, label, number, numbered
from shieldcast.phrases import Phrase, listed, sentences, together
from shieldcast.sensing.layout import Pressures, checked_pressures
from shieldcast.steering import planner
from shieldcast.steering.planner import Controls, Steer
from shieldcast.steering.response import FEWEST_RINGS, Paths, PlaneResponse
from shieldcast.steering.situation import Situation
from shieldcast.steering.track import MRAD, NEEDED

LIMITS = {
    "pressure": (Phrase("the pressure range"), "bar"),
    "change": (Phrase("the change of pressure at one time"), "bar"),
    "correction": (Phrase("the correction in one ring"), "mm"),
    "head_to_tail": (Phrase("the difference of head and tail"), "mm"),
    "stroke_difference": (Phrase("the stroke difference"), "mm"),
    "tail_gap": (Phrase("the least tail gap"), "mm"),
    "articulation": (Phrase("the articulation angle"), Phrase("degrees")),
}


GROUND_DOUBT = 0.25
"""The ground ahead may change the response by this share, which widens the band of a move."""


@dataclass(frozen=True)
class GroupAdvice:
    group: int
    now: float
    advised: float
    """bar."""


@dataclass(frozen=True)
class PathPoint:
    channel: str
    metres: float
    """Of advance from now."""
    target: float
    unchanged: float
    """With the pressures as they are."""
    advised: float
    lower: float
    upper: float
    """With `lower`, the band round `advised`. All are mm from the design axis."""


@dataclass(frozen=True)
class LearnedResponse:
    simulated: bool
    rings: float
    """That it was learned from."""
    planes: list[PlaneResponse]

    @classmethod
    def of(cls, situation: Situation, *, simulated: bool) -> Self:
        response = situation.response
        return cls(simulated, response.turning[0].rows * response.spacing, response.planes)


@dataclass(frozen=True)
class SteeringAdvice:
    simulated: bool
    ring: int | None
    sentence: str
    """The advice, or why there is none."""
    response: list[PlaneResponse]
    groups: list[GroupAdvice] = field(default_factory=list)
    """Empty where no advice is given."""
    hold: float | None = None
    """Rings."""
    articulation: dict[str, float] | None = None
    """Degrees by plane, right and up positive."""
    unmet: dict[str, float] = field(default_factory=dict)
    """The limits that cannot be kept, by their keys in drive.toml, with how far each is passed."""
    binding: list[str] = field(default_factory=list)
    path: list[PathPoint] = field(default_factory=list)
    skill: float | None = None
    """Of such paths over persistence, on the rings learned from, given the pressures used."""
    notes: list[str] = field(default_factory=list)
    waiting: bool = False
    """Whether the advice is withheld only until the readings are sound again."""

    @classmethod
    def of(
        cls,
        situation: Situation,
        target: Sequence[float] | None,
        proposed: Sequence[Pressures] = (),
        *,
        simulated: bool,
    ) -> Self:
        """`target` is by ring from this one, or None for the design axis.

        `proposed` pressures, one set for each hold, take the place of the planner's.
        """
        response, rule = situation.response, situation.settings.steering
        found = cls(simulated, situation.ring, "", response.planes)
        if reason := _unconfirmed(situation, advising=not proposed):
            return found.withheld(reason)
        if reason := situation.blindness():
            return replace(found.withheld(reason), waiting=True)
        if reason := _unlearned(situation):
            return found.withheld(reason)

        line, past, controls = np.array(target or [0.0]), situation.past(), situation.controls()
        try:
            steer = (
                planner.follow(
                    response, past, controls, rule, checked_pressures(proposed, situation.jacks)
                )
                if proposed
                else planner.plan(response, past, controls, rule, line)
            )
        except planner.UnsolvedError:
            return found.withheld(Phrase("No plan could be found within the limits in drive.toml."))
        pressures = zip(situation.jacks, controls.pressures, steer.pressures, strict=True)
        widths, skill = response.record(situation.settings.forecast.interval)
        joint = steer.articulation
        found = replace(
            found,
            groups=[GroupAdvice(number(name), float(a), float(b)) for name, a, b in pressures],
            hold=planner.hold_stations(response, rule) * response.spacing,
            articulation=None
            if joint is None
            else dict(zip(PLANES, (joint / MRAD).round(2).tolist(), strict=True)),
            unmet=steer.unmet,
            binding=steer.binding,
            path=_path(situation, steer, line, widths),
            skill=skill,
            notes=_notes(situation, controls, target, skill),
        )
        if len(proposed) > (holds := -(-response.ahead // planner.hold_stations(response, rule))):
            found.notes.append(
                Phrase(
                    "The path reaches only {holds} of the plan's {given} holds.",
                    holds=holds,
                    given=len(proposed),
                )
            )
        return replace(found, sentence=_sentence(found, situation, proposed=bool(proposed)))

    def withheld(self, reason: str) -> Self:
        return replace(self, sentence=Phrase("No steering advice. {reason}", reason=reason))

    def frame(self) -> pl.DataFrame:
        """Return the path: a row for each channel and distance ahead."""
        return pl.DataFrame([asdict(point) for point in self.path])


def _unconfirmed(situation: Situation, *, advising: bool) -> str | None:
    machine = situation.settings.machine
    if advising and not situation.settings.steering.confirmed:
        return Phrase(
            "First check the machine's sizes, the jack groups' positions and areas, the signs and "
            "the limits in drive.toml, and set confirmed = true under [steering]."
        )
    if unset := [
        key for key in ("diameter", "ring_width", "face_to_tail") if not getattr(machine, key)
    ]:
        return Phrase("Set {keys} under [machine] in drive.toml.", keys=listed(unset))
    groups = [*map(number, situation.jacks)]
    stroked = map(number, numbered("jack_stroke", situation.layout.columns))
    listed_groups = len(machine.jack_clock or machine.jack_area or ()) or max(stroked, default=0)
    every = range(1, max(*groups, listed_groups) + 1)
    if lacking := [label(f"jack_pressure_{group}") for group in every if group not in groups]:
        return Phrase("No reading of {names}.", names=listed(lacking))
    if len(groups) % 2 and not machine.jack_clock:
        return Phrase(
            "The log has {count} jack groups, so one of an even number may not be logged. List "
            "every group's position under machine.jack_clock in drive.toml.",
            count=len(groups),
        )
    return None


def _unlearned(situation: Situation) -> str | None:
    for plane in situation.response.planes:
        if plane.per_ring > 0 and plane.error < 0.5:
            return Phrase(
                "In the {plane} plane the shield seems to turn towards its thrust, which no "
                "shield does. Check machine.jack_clock and the deviations' signs in drive.toml.",
                plane=label(plane.plane),
            )
        if not plane.pinned_down:
            return Phrase(
                "The log does not pin down the shield's {plane} response. It needs at "
                "least {fewest} rings, in which the pressures were changed now and then.",
                plane=label(plane.plane),
                fewest=FEWEST_RINGS,
            )
    return None


def _path(situation: Situation, steer: Steer, line: Array, widths: Array) -> list[PathPoint]:
    response = situation.response
    metres = response.metres
    rings = response.ring_width * np.arange(len(line))

    def columns(paths: Paths) -> Array:
        return np.hstack((paths.head, paths.tail)).T

    head, tail = np.interp(metres + response.length, rings, line), np.interp(metres, rings, line)
    parts = (0 * metres, head, 0 * metres, tail), columns(steer.unchanged), columns(steer.advised)
    doubt = np.hypot(GROUND_DOUBT, [2 * plane.error for plane in response.planes] * 2)[:, None]
    widths = np.hypot(np.hstack(tuple(widths)).T, doubt * (parts[2] - parts[1]))
    return [
        PathPoint(name, *point)
        for name, aim, unchanged, advised, width in zip(NEEDED, *parts, widths, strict=True)
        for point in np.column_stack(
            (metres, aim, unchanged, advised, advised - width, advised + width)
        ).tolist()
    ]


def _notes(
    situation: Situation, controls: Controls, target: Sequence[float] | None, skill: float | None
) -> list[str]:
    notes: list[str] = []
    if skill is not None and skill <= 0:
        notes.append(
            Phrase("On this drive such paths have done no better than assuming no change.")
        )
    if controls.gaps is None:
        notes.append(
            Phrase("There are no tail gap readings, so the tail's clearance is unchecked.")
        )
    elif len(controls.gaps.values) < len(numbered("tail_gap", situation.layout.columns)):
        notes.append(Phrase("A tail gap gauge gives no reading, so that side is unchecked."))
    if not numbered("jack_stroke", situation.layout.columns):
        notes.append(
            Phrase("There are no strokes, so their difference is taken to start from zero.")
        )
    if situation.response.route is None:
        notes.append(
            Phrase("There is no alignment with the rings placed on it, so curves are not foreseen.")
        )
    if target is None:
        notes.append(Phrase("There is no advice on uplift, so the target line is the design axis."))
    return notes


def _sentence(advice: SteeringAdvice, situation: Situation, *, proposed: bool) -> str:
    response, step = situation.response, situation.settings.steering.step
    held = Phrase("{rings:g} rings", rings=advice.hold)
    held = {0.5: Phrase("half a ring"), 1: say.count(1, "ring")}.get(advice.hold or 0, held)
    moved = [
        Phrase("group {group} to {pressure:g} bar", group=each.group, pressure=each.advised)
        for each in advice.groups
        if abs(each.advised - each.now) > step / 2
    ]
    said = [Phrase("Keep the pressures as they are for {span}.", span=held)]
    if proposed:
        said = [Phrase("These are your pressures, and not advice.")]
    elif moved:
        said = [Phrase("Set {moves}, and hold that for {span}.", moves=listed(moved), span=held)]
    if joint := advice.articulation:
        sides = together(
            say.move(f"{abs(by):.2f}°", plane, positive=by > 0) for plane, by in joint.items() if by
        )
        said.append(
            Phrase("Have the articulation {sides}.", sides=sides)
            if sides
            else Phrase("Have the articulation straight.")
        )

    tail = [point for point in advice.path if point.metres == response.metres[-1]][2:]

    def off(which: str) -> str:
        return f"{np.hypot(*(getattr(point, which) - point.target for point in tail)):.0f} mm"

    end = Phrase(
        "In {metres:.0f} m the tail should be {off} from the target line",
        metres=tail[0].metres,
        off=off("advised"),
    )
    said += [
        Phrase("{statement}.", statement=end)
        if proposed
        else Phrase("{statement}, if later advice is followed too.", statement=end),
        Phrase("With no change it would be {off}.", off=off("unchanged")),
    ]
    for name, by in advice.unmet.items():
        limit, unit = LIMITS[name]
        passed = Phrase(
            "the limit on {limit}, by {by:g} {unit}", limit=limit, by=float(f"{by:.2g}"), unit=unit
        )
        said.append(
            Phrase("They pass {limit}.", limit=passed)
            if proposed
            else Phrase("Not every limit can be kept: it passes {limit}.", limit=passed)
        )
    if binding := together(LIMITS[name][0] for name in advice.binding):
        said.append(Phrase("The return is held back by the limit on {limits}.", limits=binding))
    return sentences(*said)
