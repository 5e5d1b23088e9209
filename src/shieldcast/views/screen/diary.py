"""The journal's events, as lines that a crew can read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from shieldcast import wording as say
from shieldcast.phrases import Language, Phrase, sentences

KINDS = {
    "alarm": Phrase("Alarms"),
    "advice": Phrase("Advice given"),
    "decision": Phrase("Decisions"),
    "model": Phrase("Models"),
    "data": Phrase("Doubted readings"),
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

Body = Mapping[str, Any]


@dataclass(frozen=True)
class Line:
    kind: str
    time: str
    """The log's, or this computer's where the log has none."""
    ring: int | None
    title: str
    text: str
    by: str
    model: str

    @classmethod
    def of(cls, event: Mapping[str, Any], language: Language) -> Self:
        body = _in(language, event["body"])
        tell = {
            "alarm": _alarm,
            "advice": _advice,
            "decision": _decision,
            "model": _model,
            "data": _data,
        }
        title, text = tell[event["kind"]](body)
        time = (event["time"] or event["at"])[:19].replace("T", " ")
        by, model = body.get("by", ""), event["model"] or ""
        return cls(event["kind"], time, event["ring"], title, text, by, model)


def _in(language: Language, body: Any) -> Any:
    """Return an event's body with each sentence in one language."""
    if isinstance(body, dict):
        return body.get(language) or {key: _in(language, each) for key, each in body.items()}
    return [_in(language, each) for each in body] if isinstance(body, list) else body


def _pair(subject: str, outcome: str) -> str:
    return Phrase("{subject}: {outcome}", subject=subject, outcome=outcome)


def _alarm(body: Body) -> tuple[str, str]:
    action = body["action"] if body["change"] == "raised" else None
    return _pair(LEVELS[body["level"]], CHANGES[body["change"]]), sentences(body["finding"], action)


def _advice(body: Body) -> tuple[str, str]:
    steering, uplift = body["steering"] or {}, body["uplift"] or {}
    said = sentences(
        body.get("withheld") or steering.get("sentence"), uplift.get("reason"), *body["remarks"]
    )
    return Phrase("Advice"), said


def _decision(body: Body) -> tuple[str, str]:
    return _pair(SUBJECTS[body["subject"]], CHOICES[body["choice"]]), body["note"]


def _data(body: Body) -> tuple[str, str]:
    titles = {
        "accept": Phrase("Accepted"),
        "withdraw": Phrase("Withdrawn"),
        "retimed": Phrase("Wrong date"),
    }
    return titles[body["change"]], body["finding"]


def _model(body: Body) -> tuple[str, str]:
    if body["outcome"] == "failed":
        return Phrase("Fitting failed"), body["reason"]
    if body["outcome"] == "rolled back":
        return Phrase("Rolled back"), f"{body['version']} → {body['to']}"
    new, old = (math.nan if body[key] is None else body[key] for key in ("skill", "its_skill"))
    return Phrase("Put in use") if body["outcome"] == "promoted" else Phrase("Rejected"), Phrase(
        "On trial, {new} had a skill of {skill}, and {old} had {its_skill}.",
        new=body["version"],
        skill=say.percent(new, 1),
        old=body["against"],
        its_skill=say.percent(old, 1),
    )
