"""Sentences that can be said again in another language."""

import dataclasses
import math
import tomllib
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self, get_args

Language = Literal["en", "zh"]


class Phrase(str):
    """English text that remembers its template and values. A value may be a phrase too.

    `locale/zh` holds each template's translation, keyed by the English.
    """

    template: str
    values: dict[str, Any]

    def __new__(cls, template: str, /, **values: Any) -> Self:
        return cls._of(template.format(**values), template, values)

    @classmethod
    def _of(cls, english: str, template: str, values: dict[str, Any]) -> Self:
        phrase = str.__new__(cls, english)
        phrase.template, phrase.values = template, values
        return phrase

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (str(self), self.template, self.values)

    def inflected(self, english: str) -> Self:
        """Return the phrase with other English, such as a plural, and the same translation."""
        return self._of(english, self.template, self.values)

    def capitalize(self) -> Self:
        return self.inflected(super().capitalize())


def translated(text: Any, language: Language) -> Any:
    """Return a phrase in a language. Anything else, such as a user's own text, is left alone."""
    if language == "en" or not isinstance(text, Phrase):
        return text
    values = {name: translated(value, language) for name, value in text.values.items()}
    return template_in(language, text.template).format(**values)


def template_in(language: Language, template: str) -> str:
    """Return a template's translation, or the English where there is none."""
    return template if language == "en" else catalogue(language).get(template, template)


def sentences(*parts: str | None) -> str:
    """Join those that are given."""
    return _joined(filter(None, parts), lambda a, b: Phrase("{first} {rest}", first=a, rest=b))


def listed(items: Iterable[str]) -> str:
    return _joined(items, lambda a, b: Phrase("{first}, {rest}", first=a, rest=b))


def together(items: Iterable[str]) -> str:
    return _joined(items, lambda a, b: Phrase("{first} and {rest}", first=a, rest=b))


def clauses(items: Iterable[str]) -> str:
    return _joined(items, lambda a, b: Phrase("{first}; {rest}", first=a, rest=b))


@cache
def catalogue(language: Language) -> dict[str, str]:
    folder = files("shieldcast") / "locale" / language
    pages = (tomllib.loads(page.read_text(encoding="utf-8")) for page in folder.iterdir())
    return {template: said for page in pages for template, said in page.items()}


def _joined(items: Iterable[str], pair: Callable[[str, str], str]) -> str:
    parts = list(items)
    if len(parts) < 2:
        return parts[0] if parts else ""
    half = len(parts) // 2
    return pair(_joined(parts[:half], pair), _joined(parts[half:], pair))


def to_json(value: object, *, bilingual: bool = False) -> Any:
    """NaN is null, and a field with no `repr` is left out.

    With `bilingual`, a sentence is an object with one entry for each language.
    """
    match value:
        case float():
            return value if math.isfinite(value) else None
        case Phrase() if bilingual:
            return {language: str(translated(value, language)) for language in get_args(Language)}
        case list() | tuple():
            return [to_json(item, bilingual=bilingual) for item in value]
        case Mapping():
            return {key: to_json(item, bilingual=bilingual) for key, item in value.items()}
        case datetime():
            return value.isoformat()
        case Path():
            return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        shown = (field.name for field in dataclasses.fields(value) if field.repr)
        return {name: to_json(getattr(value, name), bilingual=bilingual) for name in shown}
    return value
