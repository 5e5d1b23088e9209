"""Steering advice: pressures to set, the path that should follow, and a sentence."""

import math
from collections.abc import Iterator, Sequence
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
from shieldcast.steering.planner import Controls, Manoeuvre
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

MACHINE_SIZES = ("diameter", "ring_width", "face_to_tail")

GAIN_DRIFT = 0.25
"""The ground ahead may change the response by this share, which widens the band of a move."""


@dataclass(frozen=True)
class GroupAdvice:
    """One jack group's pressure.

    Attributes
    ----------
    group : int
        The group's number, as in ``jack_pressure_1``.
    now, advised : float
        Its present pressure, and the one to set, in bar.
    """

    group: int
    now: float
    advised: float


@dataclass(frozen=True)
class PathPoint:
    """One deviation at one distance ahead, in mm from the design axis, right and up positive.

    Attributes
    ----------
    channel : str
        The deviation, such as ``tail_vertical``.
    metres : float
        The advance from now, in m.
    target : float
        The target line.
    unchanged : float
        The deviation with the pressures as they are.
    advised, lower, upper : float
        The deviation if the advice is followed, and the ends of its interval.
    """

    channel: str
    metres: float
    target: float
    unchanged: float
    advised: float
    lower: float
    upper: float


@dataclass(frozen=True)
class LearnedResponse:
    """How the shield turns in response to its jacks, as its own log shows.

    Attributes
    ----------
    simulated : bool
        Whether the drive is simulated.
    rings : float
        The number of rings that it was fitted to.
    planes : list of PlaneResponse
        The horizontal response, and then the vertical.

    Examples
    --------
    >>> [plane.per_ring < 0 for plane in shieldcast.steering_response("east").planes]
    [True, True]
    """

    simulated: bool
    rings: float
    planes: list[PlaneResponse]

    @classmethod
    def of(cls, situation: Situation, *, simulated: bool) -> Self:
        response = situation.response
        return cls(simulated, response.turning[0].rows * response.spacing, response.planes)


@dataclass(frozen=True)
class SteeringAdvice:
    """The jack pressures to set, and the path that should follow.

    Attributes
    ----------
    simulated : bool
        Whether the drive is simulated.
    ring : int or None
        The last ring driven, if the log numbers them.
    sentence : str
        The advice, or why there is none.
    response : list of PlaneResponse
        The response that it rests on.
    groups : list of GroupAdvice
        The pressures in bar. It is empty where no advice is given.
    hold : float or None
        The rings for which to hold them.
    articulation : dict or None
        The joint's angle in degrees by plane, right and up positive, if it is steered.
    unmet : dict
        The limits that cannot be kept, by their keys in drive.toml, with how far each is
        exceeded in its own unit.
    binding : list of str
        The limits that are kept, and hold the return back.
    path : list of PathPoint
        The head's and the tail's deviations ahead, in mm.
    skill : float or None
        The skill of such paths over persistence on the rings fitted, given the pressures used.
    notes : list of str
        What could not be checked.
    waiting : bool
        Whether the advice is withheld only until the readings are sound again.

    Examples
    --------
    >>> advice = shieldcast.steer("east")
    >>> [each.group for each in advice.groups], advice.hold
    ([1, 2, 3, 4, 5, 6], 0.5)
    """

    simulated: bool
    ring: int | None
    sentence: str
    response: list[PlaneResponse]
    groups: list[GroupAdvice] = field(default_factory=list)
    hold: float | None = None
    articulation: dict[str, float] | None = None
    unmet: dict[str, float] = field(default_factory=dict)
    binding: list[str] = field(default_factory=list)
    path: list[PathPoint] = field(default_factory=list)
    skill: float | None = None
    notes: list[str] = field(default_factory=list)
    waiting: bool = False

    @classmethod
    def of(
        cls,
        situation: Situation,
        target: Sequence[float] | None,
        proposed: Sequence[Pressures] = (),
        *,
        simulated: bool,
    ) -> Self:
        """Advise on a `target` line in mm, by ring from this one, or on the design axis if None.

        `proposed` pressures, one set for each hold, take the place of the planner's.
        """
        response, rule = situation.response, situation.settings.steering
        found = cls(simulated, situation.ring, "", response.planes)
        if reason := _unconfirmed(situation, advising=not proposed):
            return found._withheld(reason)
        if reason := situation.why_unknown():
            return replace(found._withheld(reason), waiting=True)
        if reason := _unidentified(situation):
            return found._withheld(reason)

        line, past, controls = np.array(target or [0.0]), situation.past(), situation.controls()
        try:
            if proposed:
                by_hold = checked_pressures(proposed, situation.jacks)
                manoeuvre = planner.follow(response, past, controls, rule, by_hold)
            else:
                manoeuvre = planner.plan(response, past, controls, rule, line)
        except planner.UnsolvedError:
            return found._withheld(
                Phrase("No plan could be found within the limits in drive.toml.")
            )
        pressures = zip(situation.jacks, controls.pressures, manoeuvre.pressures, strict=True)
        widths, skill = response.backtest(situation.settings.forecast.interval)
        joint, stations = manoeuvre.articulation, planner.hold_stations(response, rule)
        found = replace(
            found,
            groups=[GroupAdvice(number(name), float(a), float(b)) for name, a, b in pressures],
            hold=stations * response.spacing,
            articulation=None
            if joint is None
            else dict(zip(PLANES, (joint / MRAD).round(2).tolist(), strict=True)),
            unmet=manoeuvre.unmet,
            binding=manoeuvre.binding,
            path=_path(situation, manoeuvre, line, widths),
            skill=skill,
            notes=list(_notes(situation, controls, target, skill)),
        )
        if len(proposed) > (holds := math.ceil(response.ahead / stations)):
            found.notes.append(
                Phrase(
                    "The path reaches only {holds} of the plan's {given} holds.",
                    holds=holds,
                    given=len(proposed),
                )
            )
        return replace(found, sentence=_sentence(found, situation, proposed=bool(proposed)))

    def _withheld(self, reason: str) -> Self:
        return replace(self, sentence=Phrase("No steering advice. {reason}", reason=reason))

    def frame(self) -> pl.DataFrame:
        """Return the path as a table.

        Returns
        -------
        polars.DataFrame
            A row for each channel and distance ahead. It is empty where no advice is given.

        Examples
        --------
        >>> shieldcast.steer("east").frame().columns
        ['channel', 'metres', 'target', 'unchanged', 'advised', 'lower', 'upper']
        """
        return pl.DataFrame([asdict(point) for point in self.path])


def _unconfirmed(situation: Situation, *, advising: bool) -> str | None:
    machine = situation.settings.machine
    if advising and not situation.settings.steering.confirmed:
        return Phrase(
            "First check the machine's sizes, the jack groups' positions and areas, the signs and "
            "the limits in drive.toml, and set confirmed = true under [steering]."
        )
    if unset := [key for key in MACHINE_SIZES if not getattr(machine, key)]:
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


def _unidentified(situation: Situation) -> str | None:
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


def _path(
    situation: Situation, manoeuvre: Manoeuvre, line: Array, widths: Array
) -> list[PathPoint]:
    response = situation.response
    metres = response.metres
    rings = response.ring_width * np.arange(len(line))

    def columns(paths: Paths) -> Array:
        return np.hstack((paths.head, paths.tail)).T

    head, tail = np.interp(metres + response.length, rings, line), np.interp(metres, rings, line)
    target = 0 * metres, head, 0 * metres, tail
    unchanged, advised = columns(manoeuvre.unchanged), columns(manoeuvre.advised)
    gain_error = np.hypot(GAIN_DRIFT, [2 * plane.error for plane in response.planes] * 2)[:, None]
    widths = np.hypot(np.hstack(tuple(widths)).T, gain_error * (advised - unchanged))
    lines = zip(NEEDED, target, unchanged, advised, advised - widths, advised + widths, strict=True)
    return [
        PathPoint(name, *point)
        for name, *values in lines
        for point in np.column_stack((metres, *values)).tolist()
    ]


def _notes(
    situation: Situation, controls: Controls, target: Sequence[float] | None, skill: float
) -> Iterator[str]:
    columns, gaps = situation.layout.columns, controls.gaps
    if skill <= 0:
        yield Phrase("On this drive such paths have done no better than assuming no change.")
    if gaps is None:
        yield Phrase("There are no tail gap readings, so the tail's clearance is unchecked.")
    elif len(gaps.values) < len(numbered("tail_gap", columns)):
        yield Phrase("A tail gap gauge gives no reading, so that side is unchecked.")
    if not numbered("jack_stroke", columns):
        yield Phrase("There are no strokes, so their difference is taken to start from zero.")
    if situation.response.route is None:
        yield Phrase(
            "There is no alignment with the rings placed on it, so curves are not foreseen."
        )
    if target is None:
        yield Phrase("There is no advice on uplift, so the target line is the design axis.")


def _sentence(advice: SteeringAdvice, situation: Situation, *, proposed: bool) -> str:
    response, step = situation.response, situation.settings.steering.step
    held = Phrase("{rings:g} rings", rings=advice.hold)
    held = {0.5: Phrase("half a ring"), 1: say.count(1, "ring")}.get(advice.hold or 0, held)
    moved = [
        Phrase("group {group} to {pressure:g} bar", group=each.group, pressure=each.advised)
        for each in advice.groups
        if abs(each.advised - each.now) > step / 2
    ]
    parts = [Phrase("Keep the pressures as they are for {span}.", span=held)]
    if proposed:
        parts = [Phrase("These are your pressures, and not advice.")]
    elif moved:
        parts = [Phrase("Set {moves}, and hold that for {span}.", moves=listed(moved), span=held)]
    if joint := advice.articulation:
        sides = together(
            say.move(f"{abs(by):.2f}°", plane, positive=by > 0) for plane, by in joint.items() if by
        )
        parts.append(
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
    parts += [
        Phrase("{statement}.", statement=end)
        if proposed
        else Phrase("{statement}, if later advice is followed too.", statement=end),
        Phrase("With no change it would be {off}.", off=off("unchanged")),
    ]
    for name, by in advice.unmet.items():
        limit, unit = LIMITS[name]
        excess = Phrase(
            "the limit on {limit}, by {by:g} {unit}", limit=limit, by=float(f"{by:.2g}"), unit=unit
        )
        parts.append(
            Phrase("They pass {limit}.", limit=excess)
            if proposed
            else Phrase("Not every limit can be kept: it passes {limit}.", limit=excess)
        )
    if binding := together(LIMITS[name][0] for name in advice.binding):
        parts.append(Phrase("The return is held back by the limit on {limits}.", limits=binding))
    return sentences(*parts)
