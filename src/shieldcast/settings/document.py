"""drive.toml as a document: reading it, explaining its faults, and editing it in place.

An edit leaves the comments and the layout that the user wrote.
"""

import re
from collections.abc import Iterable, Mapping, Set
from functools import lru_cache, reduce
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError

from shieldcast.errors import DriveError
from shieldcast.readers.headers import fold
from shieldcast.readers.units import Column


class Section(BaseModel):
    """A table of drive.toml, in which an unknown key is a fault."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def template() -> str:
    return files(__package__).joinpath("template.toml").read_text(encoding="utf-8")


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DriveError(f"{path} is not in UTF-8. Save it again with that encoding.") from None
    except OSError as error:
        raise DriveError(
            f"{path} cannot be opened: {error.strerror}. Restore it from a backup."
        ) from None


@lru_cache(maxsize=64)
def content(text: str) -> Mapping[str, Any]:
    """Return the values in a document. Callers share them, so none may be changed.

    Parsing takes longer than the rest of a small import, which reads the same text many times.
    """
    return tomlkit.parse(text).unwrap()


def explain(error: ValidationError) -> str:
    """Return the first fault as its key and a sentence."""
    fault = error.errors()[0]
    key = ".".join(str(part) for part in fault["loc"])
    key = re.sub(
        r"(?<=target_points)\.(\d+)\.?", lambda at: f", point {int(at[1]) + 1} ", key
    ).strip()
    if fault["type"] == "extra_forbidden":
        return f"{key}: there is no such setting. Check its spelling and its [section]."
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}"
    if fault["type"] == "model_type" and fault["loc"][0] == "columns":
        return f'{key}: write it as {{channel = "{fault["input"]}"}}.'
    given = "" if fault["type"] == "missing" else f", not {fault['input']!r}"
    return f"{key}: {fault['msg'].replace('Input', 'it', 1)}{given}."


def with_values(text: str, section: str, values: Mapping[str, Any]) -> str:
    """Set some keys of a section. None removes a key."""
    if not values:
        return text
    document = tomlkit.parse(text)
    for key, value in values.items():
        if value is not None:
            document.setdefault(section, tomlkit.table())[key] = value
        elif key in document.get(section, {}):
            del document.get(section, {})[key]
    return document.as_string()


def inline_rows(rows: Iterable[Mapping[str, Any]]) -> object:
    """Return a value for `with_values` that is written with one small table on each line."""
    lines = tomlkit.array().multiline(True)
    for row in rows:
        line = tomlkit.inline_table()
        line.update(row)
        lines.append(line)
    return lines


def with_table(text: str, name: str, values: Mapping[str, Any]) -> str:
    """Add one more `[[name]]` table at the end."""
    return f"{text.rstrip()}\n\n{tomlkit.dumps({name: [values]})}"


def without_table(text: str, name: str, at: int) -> str:
    """Remove one of the `[[name]]` tables."""
    document: Any = tomlkit.parse(text)
    tables = document[name].unwrap()
    del document[name], tables[at]
    return reduce(
        lambda text, each: with_table(text, name, each), tables, str(document.as_string())
    )


def with_key(text: str, key: str, value: str) -> str:
    document = tomlkit.parse(text)
    document[key] = value
    return document.as_string()


def with_columns(text: str, columns: Mapping[str, Column]) -> str:
    spelled = {fold(header): header for header in content(text).get("columns", {})}
    lines = {}
    for header, column in columns.items():
        line = lines[spelled.get(fold(header), header)] = tomlkit.inline_table()
        line.update(column.model_dump(exclude_defaults=True))
    return with_values(text, "columns", lines)


def without_columns(text: str, folded: Set[str], spared: Set[str]) -> tuple[str, list[str]]:
    """Remove the lines of these headers, but for the `spared` channels. Also return which went."""
    if not folded:
        return text, []
    document = tomlkit.parse(text)
    lines = document.get("columns", {})
    gone = [
        header
        for header, line in lines.items()
        if fold(header) in folded and not (isinstance(line, dict) and line.get("channel") in spared)
    ]
    for header in gone:
        del lines[header]
    return document.as_string(), gone
