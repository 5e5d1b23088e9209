"""Forecasts, split among the things that they were made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from shieldcast.attitude.features import Feature
from shieldcast.streaming import Array


@dataclass(frozen=True)
class Attribution:
    """SHAP values, in each channel's own unit."""

    values: dict[Feature, Array]
    """(origins, channels, lags). The first lag is the origin's own step."""
    baseline: Array
    explained: Array
    """With `baseline`, (origins, channels). The values make up the difference between the two."""

    @classmethod
    def of(
        cls, features: Sequence[Feature], values: Array, baseline: Array, explained: Array
    ) -> Self:
        """Gather (origins, channels, lags, inputs), adding up the inputs of one feature."""
        names = np.array([feature.name for feature in features])
        gathered = {
            each: values[..., names == each.name].sum(axis=-1) for each in dict.fromkeys(features)
        }
        return cls(gathered, baseline, explained)

    @classmethod
    def join(cls, origins: Sequence[Self]) -> Self:
        features = dict.fromkeys(feature for origin in origins for feature in origin.values)
        nothing = np.zeros_like(next(iter(origins[0].values.values())))
        return cls(
            {
                each: np.concatenate([origin.values.get(each, nothing) for origin in origins])
                for each in features
            },
            np.concatenate([origin.baseline for origin in origins]),
            np.concatenate([origin.explained for origin in origins]),
        )

    def __add__(self, other: Self) -> Self:
        """Return the attribution of the sum of two models."""
        both = self.values | other.values
        values = {
            each: np.add(self.values.get(each, 0.0), other.values.get(each, 0.0)) for each in both
        }
        return type(self)(values, self.baseline + other.baseline, self.explained + other.explained)

    @property
    def additivity_error(self) -> float:
        """How far the values' sum is out, as a share of what it should be, on the worst channel."""
        owed = self.explained - self.baseline
        total = np.sum(list(self.values.values()), axis=(0, -1))
        return float(np.max(np.abs(total - owed).sum(axis=0) / (np.abs(owed).sum(axis=0) + 1e-9)))
