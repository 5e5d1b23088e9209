"""Steering results as rows of text, for the report and the terminal alike."""

from collections.abc import Iterator, Sequence

from shieldcast import wording as say
from shieldcast.channels import label
from shieldcast.phrases import Phrase
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.steering.response import PlaneResponse
from shieldcast.views.tables import TextTable, flag, section, table

RESPONSE_KEY = Phrase(
    "“mm a ring” is how head less tail changes with the thrust 0.1 radii to the right, or up. "
    "Bias is where the thrust holds the line."
)


def pressures(advice: SteeringAdvice) -> TextTable:
    groups = advice.groups
    return TextTable(
        (Phrase("jack group").inflected("group"), *(str(each.group) for each in groups)),
        [
            (Phrase("now, bar"), *(f"{each.now:.0f}" for each in groups)),
            (Phrase("set to"), *(f"{each.advised:g}" for each in groups)),
        ],
    )


def path(advice: SteeringAdvice) -> TextTable:
    """Return the path's end."""
    last = [point for point in advice.path if point.metres == advice.path[-1].metres]
    return TextTable(
        (
            Phrase("mm from the axis in {metres:.0f} m", metres=last[0].metres),
            Phrase("target"),
            Phrase("if unchanged"),
            Phrase("if set"),
            Phrase("band"),
        ),
        [
            (
                label(each.channel),
                *(f"{value:z.0f}" for value in (each.target, each.unchanged, each.advised)),
                say.between(f"{each.lower:z.0f}", f"{each.upper:z.0f}")
                if each.lower == each.lower
                else say.DASH,
            )
            for each in last
        ],
    )


def response_table(planes: Sequence[PlaneResponse]) -> TextTable:
    return TextTable(
        (
            Phrase("response"),
            Phrase("mm a ring"),
            Phrase("gain"),
            Phrase("error"),
            Phrase("lag, rings"),
            label("articulation"),
            Phrase("bias"),
            Phrase("usable"),
        ),
        [
            (
                label(each.plane),
                f"{each.per_ring:+.2f}",
                say.DASH if each.gain is None else f"{each.gain:.2f}",
                say.percent(each.error) if each.error < 1 else Phrase("over 100%"),
                f"{each.lag:z.1f}" if each.pinned_down else say.DASH,
                say.DASH if each.articulation is None else say.percent(each.articulation),
                f"{each.bias:+z.2f}" if each.pinned_down else say.DASH,
                Phrase("yes") if each.pinned_down else Phrase("no"),
            )
            for each in planes
        ],
    )


def record(advice: SteeringAdvice) -> str:
    return Phrase(
        "Given the pressures that were in fact used, such paths had a skill of {skill} over "
        "persistence, on the rings learned from.",
        skill=say.percent(advice.skill or 0.0),
    )


def describe_advice(advice: SteeringAdvice) -> Iterator[str]:
    yield f"{flag(advice.simulated)}{advice.sentence}"
    if advice.groups:
        yield from table(pressures(advice))
        yield from table(path(advice))
        yield f"\n{record(advice)}"
    yield from table(response_table(advice.response))
    yield from section("Check", advice.notes)


def describe_response(response: LearnedResponse) -> Iterator[str]:
    yield f"{flag(response.simulated)}Learned from {response.rings:.0f} rings."
    yield from table(response_table(response.planes))
    yield f"\n{RESPONSE_KEY}"


def summary(advice: SteeringAdvice) -> Iterator[str]:
    """Return what `run` says of steering."""
    return section(f"{flag(advice.simulated)}Steering", [advice.sentence, *advice.notes])
