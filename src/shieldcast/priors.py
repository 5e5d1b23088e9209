"""Priors: what other drives show about each model, in a small file with none of their rows."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from shieldcast.arrays import Array
from shieldcast.errors import InputError

FORMAT = 1
MOST_BYTES = 64 * 2**20
ABOUT = "about"

PriorPart = Mapping[str, NDArray[Any]]
"""A part holds one model's arrays, by name. Each model decides the form of its own."""


@dataclass(frozen=True)
class SufficientStatistics:
    """The normal equations of a linear regression, with the names of its inputs.

    Unlike coefficients, they can be added up over drives, and cut down to the inputs that a new
    drive has. They are sums over many rows, from which no row can be read back.
    """

    names: tuple[str, ...]
    equations: Array
    """The shape is (..., inputs, inputs + 1): XᵀX, with Xᵀy as the last column."""

    def on(self, names: Sequence[str]) -> Array:
        """Return the equations for the given inputs, with zeros for any that are unknown here."""
        known = {name: at for at, name in enumerate(self.names)}
        at = np.array([known.get(name, len(known)) for name in names], dtype=int)
        padded = np.insert(self.equations, len(known), 0, axis=-1)
        padded = np.insert(padded, len(known), 0, axis=-2)
        return padded[..., at[:, None], np.append(at, len(known) + 1)].astype(float)

    def __add__(self, other: Self) -> Self:
        names = tuple(dict.fromkeys(self.names + other.names))
        return type(self)(names, self.on(names) + other.on(names))


@dataclass(frozen=True)
class Prior:
    """A part for each model, made from one drive or many. It is stored as safetensors."""

    parts: Mapping[str, PriorPart] = field(default_factory=dict)
    sources: tuple[str, ...] = ()
    """Each drive that went into it is identified by a digest."""
    simulated: bool = False
    """This is true if any of those drives was simulated."""

    def __getitem__(self, model: str) -> PriorPart:
        return self.parts.get(model, {})

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.as_bytes()).hexdigest()[:24]

    def as_bytes(self) -> bytes:
        arrays = {
            f"{model}/{name}": np.ascontiguousarray(array)
            for model, part in self.parts.items()
            for name, array in part.items()
        }
        about = {"format": FORMAT, "sources": self.sources, "simulated": self.simulated}
        return save(arrays | {ABOUT: packed(about)})

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "The prior") -> Self:
        try:
            arrays = load(content)
            about = unpacked(arrays.pop(ABOUT))
            if about["format"] > FORMAT:
                raise InputError(f"{name} is from a later release. Upgrade shieldcast to use it.")
            parts: dict[str, dict[str, NDArray[Any]]] = {}
            for key, array in arrays.items():
                model, _, own = key.partition("/")
                parts.setdefault(model, {})[own] = array
            return cls(parts, tuple(about["sources"]), bool(about["simulated"]))
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{name} is damaged, or is no prior. Make one with `shieldcast fleet fit`."
            ) from None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.from_bytes(file.read(MOST_BYTES), str(path))
        except OSError as error:
            raise InputError(
                f"The prior {path} cannot be opened: {error.strerror}. Check --prior, or prior in "
                "drive.toml."
            ) from None


def packed(value: object) -> NDArray[np.uint8]:
    """Return a value's JSON as an array of bytes, since safetensors holds only arrays."""
    return np.frombuffer(json.dumps(value).encode(), dtype=np.uint8)


def unpacked(array: NDArray[Any]) -> Any:
    return json.loads(array.tobytes())


def as_part(statistics: Mapping[str, SufficientStatistics]) -> PriorPart:
    """Return named regressions' statistics as arrays. `statistics_in` is the inverse."""
    equations = {name: each.equations.astype(np.float32) for name, each in statistics.items()}
    return equations | {f"{name} inputs": packed(each.names) for name, each in statistics.items()}


def statistics_in(part: PriorPart) -> dict[str, SufficientStatistics]:
    names = (name for name in sorted(part) if f"{name} inputs" in part)
    return {
        name: SufficientStatistics(tuple(unpacked(part[f"{name} inputs"])), part[name])
        for name in names
    }


def pooled(one: PriorPart, other: PriorPart, sign: int = 1) -> PriorPart:
    """Add up two parts that hold sufficient statistics, or take the second out of the first."""
    total = statistics_in(one)
    for name, each in statistics_in(other).items():
        signed = SufficientStatistics(each.names, sign * each.equations)
        total[name] = total[name] + signed if name in total else signed
    return as_part({name: each for name, each in total.items() if each.equations.any()})
