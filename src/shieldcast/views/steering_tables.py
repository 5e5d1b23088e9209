"""Steering's advice, response and backtest as tables and sentences, for pages and the terminal.

Pressures are written in the unit of the machine's panel.
"""

import math
from collections.abc import Sequence

from shieldcast import wording as say
from shieldcast.channels import PLANES, label
from shieldcast.phrases import Phrase, listed, sentences
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.steering.backtest import CrewMoves, ReplayedCase, SteeringBacktest, SteeringScore
from shieldcast.steering.instructions import clock
from shieldcast.steering.response import PlaneResponse
from shieldcast.views.tables import TextTable, band

CREWS, ADVICE, RULE = Phrase("the crews"), Phrase("the advice"), Phrase("a rule of thumb")
RMS = Phrase("RMS, mm")

RESPONSE_KEY = Phrase(
    "“mm a ring” is how head less tail changes with the thrust 0.1 radii to the right, or up. "
    "Bias is where the thrust holds the line."
)
SCORES_KEY = Phrase(
    "RMS and worst are of the head's and the tail's deviations from the target line. Movement is "
    "the mean change of a group's pressure."
)
ASSUMPTIONS = Phrase(
    "The replay keeps the recorded deviations, with every lurch, and adds the effect of the "
    "difference in thrust, by a response that is fitted apart from the planner's. Part of the "
    "crews' deviation may be an offset that they chose, which the replay counts against them."
)
CASES_KEY = Phrase(
    "Gain is a factor on that response, and leak is the share of an added turn that the ground "
    "takes back in a ring."
)
NO_EXPERIMENT = Phrase(
    "These are recorded, not replayed: means over the next three rings, with their standard "
    "errors. It is no experiment, since crews react to what they see within a ring."
)

ANSWERS = {
    "change": Phrase("change the pressures"),
    "leave it": Phrase("leave them"),
    "direction": Phrase("a direction only"),
    "none": Phrase("no advice"),
}
STROKE_SIDES = {
    "horizontal": (Phrase("on the right"), Phrase("on the left")),
    "vertical": (Phrase("at the crown"), Phrase("at the invert")),
}
"""The side that gains stroke, by plane, where the difference is negative and then positive."""


# Advice


def pressures(advice: SteeringAdvice) -> TextTable:
    groups, panel = advice.groups, advice.panel
    rows = [(Phrase("now, {unit}", unit=panel.unit), *(panel.figure(g.now) for g in groups))]
    if advice.answer != "leave it":
        settings = (panel.figure(g.advised, exact=g.advised != g.now) for g in groups)
        rows.append((Phrase("set to"), *settings))
    return TextTable(
        (Phrase("jack group").inflected("group"), *(str(each.group) for each in groups)), rows
    )


def thrust(advice: SteeringAdvice) -> str:
    """Say where these pressures put the thrust, and what the strokes should then do."""
    if not (advice.centre and advice.stroke_difference):
        return ""
    centre = [advice.centre[plane] for plane in PLANES]
    place = Phrase("Centre of thrust: on the shield's axis.")
    if radii := round(math.hypot(*centre), 2):
        place = Phrase(
            "Centre of thrust: {radii} radii towards {hour} o'clock.",
            radii=f"{radii:.2f}",
            hour=clock(centre),
        )
    gains = listed(
        Phrase("{by} mm more {side}", by=int(abs(by) + 0.5), side=STROKE_SIDES[plane][by > 0])
        for plane, by in advice.stroke_difference.items()
        if abs(by) >= 0.5
    )
    strokes = Phrase(
        "Stroke to expect in the next ring: {gains}.",
        gains=gains or Phrase("even all round"),
    )
    return sentences(place, strokes)


def path_name(advice: SteeringAdvice) -> str:
    """Name the path ahead, which is not called advised where the pressures are the user's own."""
    return Phrase("if set") if advice.answer == "proposed" else Phrase("advised")


def path_end(advice: SteeringAdvice) -> TextTable:
    def cells(middle: float, lower: float, upper: float) -> tuple[str, str]:
        return f"{middle:z.0f}", say.DASH if math.isnan(lower) else band(lower, upper)

    metres = advice.path[-1].metres
    place = Phrase("mm from the axis in {metres:.0f} m", metres=metres)
    paths = Phrase("if unchanged"), Phrase("band"), path_name(advice), Phrase("band")
    return TextTable(
        (place, Phrase("target"), *paths),
        [
            (
                label(each.channel),
                f"{each.target:z.0f}",
                *cells(each.unchanged, each.unchanged_lower, each.unchanged_upper),
                *cells(each.advised, each.lower, each.upper),
            )
            for each in advice.path
            if each.metres == metres
        ],
    )


def path_skill(advice: SteeringAdvice) -> str:
    return Phrase(
        "Given the pressures that were in fact used, such paths had a skill of {skill} over "
        "persistence, on the rings learned from.",
        skill=say.percent(advice.skill or 0.0),
    )


def response(planes: Sequence[PlaneResponse]) -> TextTable:
    return TextTable.of(
        {
            Phrase("response"): label(each.plane),
            Phrase("mm a ring"): f"{each.per_ring:+z.2f}",
            Phrase("gain"): say.or_dash(each.gain, "z.2f"),
            Phrase("error"): say.percent(each.error) if each.error < 1 else Phrase("over 100%"),
            Phrase("lag, rings"): f"{each.lag:z.1f}" if each.pinned_down else say.DASH,
            label("articulation"): say.or_dash(each.articulation, "z.0%"),
            Phrase("bias"): f"{each.bias:+z.2f}" if each.pinned_down else say.DASH,
            Phrase("usable"): Phrase("yes") if each.pinned_down else Phrase("no"),
        }
        for each in planes
    )


# The backtest


def replayed(backtest: SteeringBacktest) -> str:
    """Say which rings a backtest scored."""
    if backtest.first_ring is None or backtest.last_ring is None:
        return Phrase("The advice replayed on this drive")
    return Phrase(
        "The advice replayed on rings {first} to {last}",
        first=backtest.first_ring,
        last=backtest.last_ring,
    )


def case_name(case: ReplayedCase) -> str:
    return Phrase("gain ×{gain:g}, leak {leak:g}", gain=case.gain, leak=case.leak)


def movement_heading(backtest: SteeringBacktest) -> str:
    return Phrase("movement, {unit} a ring", unit=backtest.panel.unit)


def central_scores(backtest: SteeringBacktest) -> TextTable:
    """Set the advice beside its rivals, under the central response alone."""
    case = backtest.cases[0]
    scores = {CREWS: backtest.crews, ADVICE: case.advice, RULE: case.rule_of_thumb}
    return TextTable.of(_score_cells(backtest, *each) for each in scores.items())


def scores(backtest: SteeringBacktest) -> TextTable:
    """Set the advice beside its rivals, under each plausible response."""
    named: list[tuple[str, str, SteeringScore]] = [(Phrase("as recorded"), CREWS, backtest.crews)]
    for case in backtest.cases:
        named += [(case_name(case), ADVICE, case.advice), ("", RULE, case.rule_of_thumb)]
    return TextTable.of(
        {Phrase("response"): name} | _score_cells(backtest, who, score)
        for name, who, score in named
    )


def _score_cells(backtest: SteeringBacktest, who: str, score: SteeringScore) -> dict[str, str]:
    return {
        Phrase("steered by"): who,
        RMS: f"{score.rms:.1f}",
        Phrase("worst, mm"): f"{score.worst:.1f}",
        movement_heading(backtest): say.error(score.movement / backtest.panel.bar),
    }


def answers(backtest: SteeringBacktest) -> str:
    shares = listed(
        Phrase("{answer} {share}", answer=ANSWERS[answer], share=say.percent(share))
        for answer, share in backtest.answers.items()
    )
    said = Phrase("The answers were: {shares}.", shares=shares)
    if backtest.answers["direction"] or backtest.answers["none"]:
        return sentences(said, Phrase("Where it gave no pressures, the crews' own were used."))
    return said


def crew_moves(backtest: SteeringBacktest) -> TextTable:
    """Show what really followed where the crews moved the thrust as advised, and the other way."""

    def estimate(mean: float | None, error: float | None) -> str:
        return say.DASH if mean is None else f"{mean:+z.2f} ± {error:.2f}"

    def cells(way: str, moves: CrewMoves) -> dict[str, str]:
        return {
            Phrase("the crew did"): way,
            Phrase("moves"): str(moves.count),
            Phrase("turn the advised way, mm a ring"): estimate(moves.turn, moves.turn_error),
            Phrase("change of RMS, mm"): estimate(moves.change, moves.change_error),
        }

    ways = {Phrase("as advised"): backtest.as_advised, Phrase("the opposite"): backtest.opposite}
    return TextTable.of(cells(*each) for each in ways.items())
