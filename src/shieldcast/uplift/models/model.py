"""The interface that every uplift model has."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from shieldcast.streaming import Array, Indices
from shieldcast.uplift.features import Columns
from shieldcast.uplift.readings import Known


class UpliftModel(ABC):
    """A forecast is the `effect` of a ring's features, plus the `level` of the readings near it.

    A model may have several members. The walk weighs them by their record on the drive.
    """

    about: ClassVar[str]
    prior: ClassVar[tuple[float, ...]] = (1.0,)
    """Each member's weight before there is a record."""
    naive_members: ClassVar[int] = 0
    """How many of the last members are plain moving averages."""
    felt: ClassVar[bool] = False
    """Whether a ring's grouting is what it feels from the rings around, or its own."""
    growth: ClassVar[float] = 0.02
    """On a long drive it is fitted again when the stable readings have grown by this share."""

    features: tuple[str, ...] = ()

    @abstractmethod
    def __init__(self, known: Known) -> None:
        """Fit to what is known, which holds at least one stable reading."""

    def effect(self, features: Columns, count: int) -> Array:
        """Return (members, count), in mm, for `count` rings with these features."""
        return np.zeros((len(self.prior), count))

    def level(self, known: Known, rows: Indices) -> Array:
        """Return (members, rows), in mm."""
        return np.zeros((len(self.prior), len(rows)))

    def shares(self, features: Columns, count: int) -> Array | None:
        """Return (members, count, features): exact SHAP values of `effect`, if there are any."""
        return None if self.features else np.zeros((len(self.prior), count, 0))

    def forecast(self, known: Known, rows: Indices, plan: Columns | None = None) -> Array:
        """Return (members, rows): the stable uplift of rings that are not yet read."""
        features = known.features(rows, self.felt, plan) if self.features else {}
        return self.effect(features, len(rows)) + self.level(known, rows)


def varying(features: Columns, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of `names` that have taken more than one value."""
    return tuple(
        name
        for name in names
        if name in features
        and np.fmax.reduce(features[name]) - np.fmin.reduce(features[name]) > 1e-9
    )


def matrix(features: Columns, names: tuple[str, ...], count: int) -> Array:
    return np.array([features[name] for name in names]).reshape(len(names), count).T
