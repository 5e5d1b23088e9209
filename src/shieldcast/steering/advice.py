"""Steering advice: pressures to set or a way to steer, and the path that should follow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.channels import PLANES, label, number, numbered
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase, listed
from shieldcast.sensing.layout import Pressures, checked_pressures
from shieldcast.steering import instructions
from shieldcast.steering.controller import Controller, Direction
from shieldcast.steering.controls import Controls
from shieldcast.steering.instructions import PanelUnit
from shieldcast.steering.jack_layout import JackLayout
from shieldcast.steering.planner import Manoeuvre, Planner, line_ahead
from shieldcast.steering.prediction import PathModel
from shieldcast.steering.quadratic import UnsolvedError
from shieldcast.steering.response import PlaneResponse
from shieldcast.steering.situation import Situation
from shieldcast.steering.track import MRAD
from shieldcast.tunnel.alignment import TargetLine

Answer = Literal["change", "leave it", "direction", "none", "proposed"]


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
    unchanged_lower, unchanged_upper : float
        The ends of the interval of `unchanged`.
    """

    channel: str
    metres: float
    target: float
    unchanged: float
    advised: float
    lower: float
    upper: float
    unchanged_lower: float
    unchanged_upper: float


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
    layout : JackLayout
        Whether the shield turns as the jack groups' positions in drive.toml say.

    Examples
    --------
    >>> [plane.per_ring < 0 for plane in shieldcast.steering_response("east").planes]
    [True, True]
    """

    simulated: bool
    rings: float
    planes: list[PlaneResponse]
    layout: JackLayout

    @classmethod
    def of(cls, situation: Situation, *, simulated: bool) -> Self:
        response = situation.response
        return cls(simulated, response.rings, response.planes, situation.jack_layout)


@dataclass(frozen=True)
class SteeringAdvice:
    """The jack pressures to set and the path that should follow, or only the way to steer.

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
        The pressures in bar. They are the present ones if the answer is to leave it, and there are
        none with a direction alone or with no advice.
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
    answer : {"change", "leave it", "direction", "none", "proposed"}
        What kind of advice it is. The last is for pressures of your own.
    direction : dict or None
        The way to turn, by plane: 1 for right or up, -1 for left or down, and 0 for neither.
    centre : dict or None
        Where the thrust should act, by plane, in jack circle radii right and up.
    stroke_difference : dict or None
        The stroke that the next ring should gain, in mm: on the left over the right for
        ``"horizontal"``, and at the invert over the crown for ``"vertical"``.
    panel : PanelUnit
        The unit of the logged pressures, in which `sentence` gives them.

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
    answer: Answer = "none"
    direction: dict[str, int] | None = None
    centre: dict[str, float] | None = None
    stroke_difference: dict[str, float] | None = None
    panel: PanelUnit = field(default_factory=PanelUnit)

    @classmethod
    def of(
        cls,
        situation: Situation,
        target: TargetLine | None,
        proposed: Sequence[Pressures] = (),
        *,
        simulated: bool,
    ) -> Self:
        """Advise on a `target` line, or on the design axis if it is None.

        `proposed` pressures, one set for each hold, take the place of the planner's.
        """
        panel = PanelUnit.of(situation.settings, situation.jacks)
        found = cls(simulated, situation.ring, "", situation.response.planes, panel=panel)
        if reason := _unconfirmed(situation, advising=not proposed):
            return found._withheld(reason)
        if reason := situation.why_unknown():
            return replace(found._withheld(reason), waiting=True)
        controls, line = situation.controls(), target or TargetLine()
        by_hold = checked_pressures(proposed, situation.jacks)
        try:
            controller = Controller.learn(situation, controls)
            planner, origin = controller.planner, controller.planner.predictor.origin
            if not proposed:
                answer = controller.advise(origin, controls, line)
            elif situation.response.pinned_down and not situation.jacks_in_doubt:
                answer = planner.follow(origin, controls, line, by_hold)
            else:
                return found._withheld(controller.why_no_pressures or "")
        except NotEnoughDataError as lack:
            return found._withheld(lack.args[0])
        except UnsolvedError:
            return found._withheld(
                Phrase("No plan could be found within the limits in drive.toml.")
            )
        if isinstance(answer, Direction):
            return found._pointing(answer, planner)
        found = found._setting(situation, planner, controls, answer, line, proposed=bool(proposed))
        notes = [*_notes(found, situation, controls, target)]
        if proposed and situation.is_far_from_usual(by_hold.min(), by_hold.max()):
            notes.insert(
                0, Phrase("These pressures are far from any in the log. Give them in bar.")
            )
        if len(proposed) > (holds := math.ceil(planner.predictor.ahead / planner.hold)):
            notes.append(
                Phrase(
                    "The path reaches only {holds} of the plan's {given} holds.",
                    holds=holds,
                    given=len(proposed),
                )
            )
        return replace(found, notes=notes)

    def _withheld(self, reason: str) -> Self:
        return replace(self, sentence=Phrase("No steering advice. {reason}", reason=reason))

    def _pointing(self, direction: Direction, planner: Planner) -> Self:
        return replace(
            self,
            sentence=instructions.direction(direction.move, direction.reason),
            hold=planner.hold_rings,
            answer="direction",
            direction=instructions.turn_for(direction.move),
        )

    def _setting(
        self,
        situation: Situation,
        planner: Planner,
        controls: Controls,
        manoeuvre: Manoeuvre,
        line: TargetLine,
        *,
        proposed: bool,
    ) -> Self:
        pressures = zip(situation.jacks, controls.pressures, manoeuvre.pressures, strict=True)
        widths, skill = planner.predictor.bands(situation.settings.forecast.interval)
        centre, joint = controls.centre_of(manoeuvre.pressures), manoeuvre.articulation
        left = np.array_equal(manoeuvre.pressures, controls.pressures)
        found = replace(
            self,
            groups=[GroupAdvice(number(name), float(a), float(b)) for name, a, b in pressures],
            hold=planner.hold_rings,
            articulation=None if joint is None else _by_plane(joint / MRAD, 2),
            unmet=manoeuvre.unmet,
            binding=manoeuvre.binding,
            path=_path(planner.predictor, manoeuvre, line, widths),
            skill=skill,
            answer="proposed" if proposed else "leave it" if left else "change",
            direction=instructions.turn_for(centre - controls.centre),
            centre=_by_plane(centre, 3),
            stroke_difference=_by_plane(-2 * controls.strokes.per_mrad * manoeuvre.turn, 1),
        )
        return replace(found, sentence=instructions.pressures(found))

    def frame(self) -> pl.DataFrame:
        """Return the path as a table.

        Returns
        -------
        polars.DataFrame
            A row for each channel and distance ahead. It is empty where no advice is given.

        Examples
        --------
        >>> shieldcast.steer("east").frame().columns
        ['channel', 'metres', 'target', 'unchanged', 'advised', 'lower', 'upper',
         'unchanged_lower', 'unchanged_upper']
        """
        return pl.DataFrame([asdict(point) for point in self.path])


def _unconfirmed(situation: Situation, *, advising: bool) -> str | None:
    if advising and not situation.settings.steering.confirmed:
        return Phrase(
            "First check the machine's sizes, the jack groups' positions and areas, the signs and "
            "the limits in drive.toml, and set confirmed = true under [steering]."
        )
    return situation.why_unfit()


def _by_plane(values: Array, decimals: int) -> dict[str, float]:
    return dict(zip(PLANES, (values.round(decimals) + 0.0).tolist(), strict=True))


def _path(
    predictor: PathModel, manoeuvre: Manoeuvre, line: TargetLine, widths: Array
) -> list[PathPoint]:
    advised, unchanged = manoeuvre.advised, manoeuvre.unchanged
    errors = 2 * predictor.response.uncertainty[:, None] * (advised - unchanged)
    wider = np.hypot(widths, errors)
    target = line_ahead(predictor, line)[: len(advised)]
    bands = advised - wider, advised + wider, unchanged - widths, unchanged + widths
    points = np.stack((target, unchanged, advised, *bands), axis=-1)
    return [
        PathPoint(f"{end}_{plane}", metres, *point)
        for end, by_plane in zip(("head", "tail"), points.transpose(2, 1, 0, 3), strict=True)
        for plane, by_station in zip(PLANES, by_plane.tolist(), strict=True)
        for metres, point in zip(predictor.metres.tolist(), by_station, strict=False)
    ]


def _notes(
    advice: SteeringAdvice, situation: Situation, controls: Controls, target: TargetLine | None
) -> Iterator[str]:
    columns, gaps = situation.layout.columns, controls.gaps
    tolerance = situation.settings.tolerance
    outside = (
        label(point.channel)
        for point in advice.path
        if tolerance.plane(point.channel.partition("_")[2]).exceeded_by(point.advised)
    )
    if names := listed(dict.fromkeys(outside)):
        yield Phrase("This path exceeds the tolerance of {names}.", names=names)
    rule = controls.rule
    for key in ("pressure", "eccentricity"):
        if key in [*advice.binding, *advice.unmet] and not getattr(rule, key):
            yield Phrase(
                "Until steering.{key} is set in drive.toml, its limit is the crews' usual range.",
                key=key,
            )
    if (advice.skill or 0.0) <= 0:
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
