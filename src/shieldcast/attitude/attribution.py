"""SHAP values: forecasts split among their inputs, and the importance of each input."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.attitude.features import WINDOW, Feature, Term
from shieldcast.attitude.online import OnlineLinear
from shieldcast.sensing.steps import Steps

BLEND = Feature("blend", "attitude")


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


def attribute_linear(model: OnlineLinear, recent: Steps) -> Attribution:
    """Split the change that the model would forecast at its horizon, after these next steps."""
    with model.trial():
        model.push(recent[:-1])
        coefficients = [learner.coefficients().sum(axis=2) for learner in model.learners]
        explained = model.push(recent[-1:])[..., -1]
        inputs = [learner.recent.rows[::-1] for learner in model.learners]
    values: dict[Feature, Array] = defaultdict(lambda: np.zeros((*explained.shape, WINDOW)))
    for learner, weights, past in zip(model.learners, coefficients, inputs, strict=True):
        for plane, absent in enumerate(learner.planes.absent):
            channels = learner.planes.index[plane, ~absent]
            for at, term in enumerate(learner.terms(plane)):
                history = past[:, plane, at]
                if history.any():
                    values[term.feature][0, channels] += np.outer(
                        weights[plane, ~absent, at], _by_lag(history, term)
                    )
    learned = sum(part.sum(axis=-1) for part in values.values())
    values[BLEND][..., 0] = explained - learned
    return Attribution(dict(values), np.zeros_like(explained), explained)


def _by_lag(history: Array, term: Term) -> Array:
    """Share out an input's latest value among the steps that built it up.

    A running mean keeps a fixed share of itself at each step, and the rest is that step's news.
    Whatever is older than the window goes to its last lag.
    """
    keep = 1 - 1 / term.span
    kept = keep ** np.arange(WINDOW - term.lag) * history[: WINDOW - term.lag]
    return np.concatenate((np.zeros(term.lag), -np.diff(kept, append=0.0)))


@dataclass(frozen=True)
class Importance:
    """Shares of mean absolute SHAP value. Each target counts equally, whatever its unit."""

    by_feature: dict[str, float]
    """The largest first."""
    by_group: dict[str, float]
    by_target: dict[str, dict[str, float]]
    by_lag: list[float]
    """From the origin's own step back."""
    additivity_error: float

    @classmethod
    def of(cls, attribution: Attribution, channels: Sequence[str]) -> Self:
        features = list(attribution.values)
        values = np.nan_to_num(np.stack(list(attribution.values.values()), axis=-1))
        by_target = _shares(np.abs(values.sum(axis=2)).mean(axis=0))
        overall = _shares(by_target.sum(axis=0))
        order = np.argsort(-overall, kind="stable")
        by_group: dict[str, float] = defaultdict(float)
        for at in order:
            by_group[features[at].group] += float(overall[at])
        return cls(
            by_feature={features[at].name: float(overall[at]) for at in order},
            by_group=dict(by_group),
            by_target={
                channel: {features[at].name: float(shares[at]) for at in order}
                for channel, shares in zip(channels, by_target, strict=True)
            },
            by_lag=_shares(_shares(np.abs(values).sum(axis=3).mean(axis=0)).sum(axis=0)).tolist(),
            additivity_error=attribution.additivity_error,
        )

    def frame(self) -> pl.DataFrame:
        """Return every share, one to a row. `by` is feature, group, target or lag."""
        rows = [
            *(("feature", None, name, share) for name, share in self.by_feature.items()),
            *(("group", None, name, share) for name, share in self.by_group.items()),
            *(
                ("target", target, name, share)
                for target, shares in self.by_target.items()
                for name, share in shares.items()
            ),
            *(("lag", None, str(lag), share) for lag, share in enumerate(self.by_lag, start=1)),
            ("additivity error", None, None, self.additivity_error),
        ]
        schema = {"by": pl.String, "target": pl.String, "name": pl.String, "share": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row")


def _shares(sizes: Array) -> Array:
    shares: Array = sizes / np.maximum(sizes.sum(axis=-1, keepdims=True), 1e-300)
    return shares
