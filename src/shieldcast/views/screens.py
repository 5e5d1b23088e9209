"""The served pages that show one result each, and the journal's events in words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from shieldcast import wording as say
from shieldcast.attitude.explanation import Explanation
from shieldcast.channels import channel
from shieldcast.phrases import Language, Phrase, sentences
from shieldcast.sensing.record import Doubt, foremost
from shieldcast.settings.target import OwnLine, change_in_words
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.steering.instructions import WAYS, PanelUnit
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.grouting import WhatIf
from shieldcast.views import attitude_figures, page, steering_figures, uplift_figures

MOST_DOUBTS = 100
MOST_EVENTS = 100

KINDS = {
    "alarm": Phrase("Alarms"),
    "advice": Phrase("Advice given"),
    "decision": Phrase("Decisions"),
    "model": Phrase("Models"),
    "data": Phrase("Doubted readings"),
    "target": Phrase("target line").capitalize(),
}
LEVELS = {"yellow": Phrase("▲ Yellow"), "red": Phrase("■ Red")}
CHANGES = {
    "raised": Phrase("raised"),
    "eased": Phrase("eased"),
    "cleared": Phrase("cleared"),
    "retired": Phrase("retired"),
    "acknowledged": Phrase("acknowledged"),
    "standing": Phrase("standing from before"),
}
SUBJECTS = {"steering": Phrase("Steering"), "grouting": Phrase("Grouting")}
CHOICES = {
    "followed": Phrase("Followed"),
    "changed": Phrase("Changed"),
    "declined": Phrase("Declined"),
}
RULINGS = {
    "accept": Phrase("Accepted"),
    "withdraw": Phrase("Withdrawn"),
    "retimed": Phrase("Wrong date"),
}

JournalEvent = Mapping[str, Any]
"""An event is a row of `Journal.events`."""


@dataclass(frozen=True)
class Screen:
    """What every served page has round its content: the drive's name, the language and the menu."""

    name: str
    simulated: bool
    language: Language
    path: str
    """The menu marks the page at this address as the current one."""
    static: str
    """The scripts and style sheets are under this address."""

    def render(self, template: str, **values: object) -> str:
        return page.render(f"screen-{template}.html", self.language, screen=self, **values)


def operator(screen: Screen) -> str:
    return screen.render("operator", levels=LEVELS, choices=CHOICES, ways=WAYS)


def why_attitude(screen: Screen, explanation: Explanation, ring: int | None) -> str:
    figures = attitude_figures.of_explanation(explanation)
    return screen.render("why-attitude", explanation=explanation, figures=figures, ring=ring)


def why_uplift(screen: Screen, explanation: UpliftExplanation, ring: int | None) -> str:
    figures = uplift_figures.of_explanation(explanation)
    return screen.render("why-uplift", explanation=explanation, figures=figures, ring=ring)


def what_if_steering(
    screen: Screen,
    now: Mapping[str, float],
    typed: Mapping[str, str],
    outcome: SteeringAdvice | None,
    panel: PanelUnit,
) -> str:
    """Show a form of the jack pressures, and the outcome of any that were typed in it.

    `now` is in bar, and the form is in the panel's unit.
    """
    figures = steering_figures.of_advice(outcome) if outcome else {}
    fields = [
        (name, say.heading(name, panel.unit), panel.figure(bar), typed.get(name, ""))
        for name, bar in now.items()
    ]
    return screen.render("what-if-steering", fields=fields, outcome=outcome, figures=figures)


def what_if_grouting(
    screen: Screen, now: Mapping[str, float], typed: Mapping[str, str], outcome: WhatIf | None
) -> str:
    """Show a form of the grout settings, and the outcome of any that were typed in it."""
    fields = [
        (name, say.heading(name, channel(name).unit), say.figure(value), typed.get(name, ""))
        for name, value in now.items()
    ]
    return screen.render("what-if-grouting", fields=fields, outcome=outcome)


def doubts(screen: Screen, every: list[Doubt]) -> str:
    shown = foremost(every, MOST_DOUBTS)
    return screen.render("doubts", doubts=shown, more=len(every) - len(shown))


def models(screen: Screen, state: object, events: Sequence[JournalEvent]) -> str:
    lines = [JournalLine.of(event, screen.language) for event in events]
    return screen.render("models", state=state, lines=lines)


def journal(
    screen: Screen, events: Sequence[JournalEvent], kind: str | None, ring: int | None
) -> str:
    """Show the first `MOST_EVENTS` of some events, with a link to the rest if there are more."""
    shown = events[:MOST_EVENTS]
    return screen.render(
        "journal",
        lines=[JournalLine.of(event, screen.language) for event in shown],
        older=shown[-1]["id"] if len(events) > len(shown) else None,
        kinds=KINDS,
        kind=kind,
        ring=ring,
    )


@dataclass(frozen=True)
class JournalLine:
    """One event of the journal, in words."""

    kind: str
    time: str
    """The time is the log's, or this computer's where the log has none."""
    ring: int | None
    title: str
    text: str
    by: str
    model: str

    @classmethod
    def of(cls, event: JournalEvent, language: Language) -> Self:
        body = _in_language(event["body"], language)
        title, text = _title_and_text(event["kind"], body)
        time = (event["time"] or event["at"])[:19].replace("T", " ")
        by, model = body.get("by") or "", event["model"] or ""
        return cls(event["kind"], time, event["ring"], title, text, by, model)


def _in_language(body: Any, language: Language) -> Any:
    """Return an event's body, which holds each sentence in every language, in only one."""
    if isinstance(body, dict):
        return body.get(language) or {key: _in_language(body[key], language) for key in body}
    return [_in_language(each, language) for each in body] if isinstance(body, list) else body


def _title_and_text(kind: str, body: Mapping[str, Any]) -> tuple[str, str]:
    match kind, body.get("outcome"):
        case "alarm", _:
            action = body["action"] if body["change"] == "raised" else None
            title = _title(LEVELS[body["level"]], CHANGES[body["change"]])
            return title, sentences(body["finding"], action)
        case "advice", _:
            steering = body.get("withheld") or (body["steering"] or {}).get("sentence")
            uplift = (body["uplift"] or {}).get("reason")
            return Phrase("Advice"), sentences(steering, uplift, *body["remarks"])
        case "decision", _:
            return _title(SUBJECTS[body["subject"]], CHOICES[body["choice"]]), body["note"]
        case "data", _:
            return RULINGS[body["change"]], body["finding"]
        case "target", _:
            before, after = (OwnLine.model_validate(body[key]) for key in ("before", "after"))
            return KINDS["target"], change_in_words(before, after, body["by"])
        case "model", "failed":
            return Phrase("Fitting failed"), body["reason"]
        case "model", "rolled back":
            return Phrase("Rolled back"), f"{body['version']} → {body['to']}"
    new, old = (math.nan if body[key] is None else body[key] for key in ("skill", "its_skill"))
    return Phrase("Put in use") if body["outcome"] == "promoted" else Phrase("Rejected"), Phrase(
        "On trial, {new} had a skill of {skill}, and {old} had {its_skill}.",
        new=body["version"],
        skill=say.percent(new, 1),
        old=body["against"],
        its_skill=say.percent(old, 1),
    )


def _title(subject: str, outcome: str) -> str:
    return Phrase("{subject}: {outcome}", subject=subject, outcome=outcome)
