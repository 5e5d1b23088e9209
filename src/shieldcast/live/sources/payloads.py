"""What a message's bytes say, in channel names and units."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import polars as pl

from shieldcast.channels import LOG, family, is_channel
from shieldcast.errors import InputError
from shieldcast.phrases import Phrase
from shieldcast.readers.mapping import LARGEST_RING
from shieldcast.readers.times import FIRST_YEAR, NUMBERINGS, as_time
from shieldcast.readers.units import Column

LARGEST = 2**20
ABSENT = object()


def reading(raw: object, column: Column, scale: float = 1.0) -> float | None:
    """Return None for anything that is not a finite number. A ring is a whole one."""
    if isinstance(raw, bool) or not isinstance(raw, int | float | str):
        return None
    try:
        value = float(raw) * scale * column.multiplier()
    except (ValueError, OverflowError):
        return None
    if column.channel == "ring":
        return math.floor(value) if abs(value) <= LARGEST_RING else None
    return value if math.isfinite(value) else None


class PayloadError(ValueError):
    """Its one argument says what is wrong, and never quotes the payload."""


def value_in(payload: bytes | bytearray, tag: Column) -> float | None:
    """Read one bare number. `null`, `NaN` and nothing at all are a missing value."""
    raw = _parsed(payload) if payload.strip() else None
    if isinstance(raw, dict | list):
        raise PayloadError(Phrase("it is not a number"))
    return reading(raw, tag)


def samples_in(payload: bytes | bytearray, fields: Mapping[str, Column]) -> list[dict[str, Any]]:
    """Read an object, or a list of them. With no `fields`, keys are channel names."""
    parsed = _parsed(payload)
    objects = parsed if isinstance(parsed, list) else [parsed]
    if not all(isinstance(each, dict) for each in objects):
        raise PayloadError(Phrase("it is not a JSON object, or a list of them"))
    return [_sample(each, fields or _as_named(each)) for each in objects]


def _parsed(payload: bytes | bytearray) -> Any:
    if len(payload) > LARGEST:
        raise PayloadError(Phrase("it is larger than 1 MB"))
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        raise PayloadError(Phrase("it is not valid JSON")) from None


def _as_named(given: dict[str, Any]) -> dict[str, Column]:
    return {key: Column(channel=key) for key in given if is_channel(key) and family(key) in LOG}


def _sample(given: dict[str, Any], fields: Mapping[str, Column]) -> dict[str, Any]:
    sample = {
        column.channel: _moment(raw, column.unit) if column.is_time else reading(raw, column)
        for path, column in fields.items()
        if (raw := _at(given, path)) is not ABSENT
    }
    if not sample.keys() - {"time"}:
        raise PayloadError(Phrase("it holds no field that is mapped to a channel"))
    return sample


def _at(given: Any, path: str) -> Any:
    """Follow a path such as `jacks.0.pressure`. A key may itself have dots in it."""
    if isinstance(given, list):
        given = {str(at): each for at, each in enumerate(given)}
    if not isinstance(given, dict):
        return ABSENT
    if path in given:
        return given[path]
    first, dot, rest = path.partition(".")
    return _at(given.get(first), rest) if dot else ABSENT


def _moment(raw: object, order: str | None) -> datetime:
    """Read ISO 8601, Unix seconds or milliseconds, or a date as a logger spells it."""
    moment: datetime | None = None
    with suppress(TypeError, ValueError, OverflowError):
        count = float(raw)  # type: ignore[arg-type]
        for low, high, zero, milliseconds in NUMBERINGS:
            if zero.year == 1970 and low <= count <= high:
                return datetime.fromtimestamp(count * milliseconds / 1000, UTC)
    if isinstance(raw, str):
        try:
            moment = datetime.fromisoformat(raw)
        except ValueError:
            with suppress(InputError, pl.exceptions.PolarsError, ValueError):
                moment = as_time(pl.Series([raw]), None, order).item()
    if moment is None or moment.year < FIRST_YEAR:
        raise PayloadError(Phrase("its time cannot be read"))
    return moment
