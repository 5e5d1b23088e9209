"""Results as JSON's own types."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from shieldcast.phrases import Language, Phrase, translated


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
