"""Sentences that can be said again in another language, and results as JSON in any of them."""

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


@cache
def catalogue(language: Language) -> dict[str, str]:
    """Return a language's translations, by their English templates."""
    folder = files("shieldcast") / "locale" / language
    pages = (tomllib.loads(page.read_text(encoding="utf-8")) for page in folder.iterdir())
    return {template: text for page in pages for template, text in page.items()}


def sentences(*parts: str | None) -> str:
    """Join the sentences that are given, and skip those that are empty or None."""
    return _joined(filter(None, parts), lambda a, b: Phrase("{first} {rest}", first=a, rest=b))


def listed(items: Iterable[str]) -> str:
    return _joined(items, lambda a, b: Phrase("{first}, {rest}", first=a, rest=b))


def together(items: Iterable[str]) -> str:
    return _joined(items, lambda a, b: Phrase("{first} and {rest}", first=a, rest=b))


def clauses(items: Iterable[str]) -> str:
    return _joined(items, lambda a, b: Phrase("{first}; {rest}", first=a, rest=b))


def _joined(items: Iterable[str], pair: Callable[[str, str], str]) -> str:
    parts = list(items)
    if len(parts) < 2:
        return parts[0] if parts else ""
    half = len(parts) // 2
    return pair(_joined(parts[:half], pair), _joined(parts[half:], pair))


def to_json(value: object, language: Language = "en", *, bilingual: bool = False) -> Any:
    """Return a result or a figure as JSON's own types, with its phrases in a language.

    With `bilingual`, each phrase becomes an object with an entry for every language. NaN becomes
    null, and a dataclass's fields with no `repr` are left out. No JSON library can be asked for
    this, since each writes a subclass of `str` as it is.
    """

    def convert(value: object) -> Any:
        match value:
            case float():
                return float(value) if math.isfinite(value) else None
            case Phrase() if bilingual:
                return {each: str(translated(value, each)) for each in get_args(Language)}
            case Phrase():
                return str(translated(value, language))
            case int() | str() | None:
                return value
            case list() | tuple():
                return [convert(item) for item in value]
            case Mapping():
                return {key: convert(item) for key, item in value.items()}
            case datetime():
                return value.isoformat()
            case Path():
                return str(value)
        if hasattr(value, "model_dump"):
            return value.model_dump()
        if dataclasses.is_dataclass(value):
            shown = (field.name for field in dataclasses.fields(value) if field.repr)
            return {name: convert(getattr(value, name)) for name in shown}
        return value

    return convert(value)
