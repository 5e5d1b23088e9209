"""Which features and lags matter, over many forecasts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from shieldcast.attitude.explain.attribution import Attribution
from shieldcast.streaming import Array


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
