"""Says what each ring's forecast came from, as exact SHAP values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, get_args

import numpy as np
import polars as pl

from shieldcast.channels import label
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Phrase, listed
from shieldcast.uplift.features import CONTROLLED, FEATURES, RECENT, Cause
from shieldcast.uplift.readings import NAIVE_READINGS
from shieldcast.uplift.walk_forward import Origin, WalkForward

USUAL_SPAN = 50
NOTABLE = 1.0
"""mm. A sentence leaves smaller parts out."""


@dataclass(frozen=True)
class Contribution:
    feature: str
    cause: Cause
    controlled: bool
    """Whether the crew has a say in it."""
    value: float
    shap: float
    """mm. Over a span of rings, the mean of its size."""


@dataclass(frozen=True)
class RingCauses:
    ring: int
    base: float
    forecast: float
    """The base plus every part's `shap`."""
    parts: list[Contribution]

    @classmethod
    def each(cls, here: Origin, count: int) -> Iterator[Self]:
        """Explain the first `count` rings that are forecast from a standpoint."""
        model, known, rows = here.model, here.known, here.rows
        features = known.features(rows, model.felt)
        shares = model.shares(features, len(rows))
        if shares is None:
            raise InputError(
                "This model has no exact SHAP values. Use --model local or xgboost-published."
            )
        shares = here.weighed(shares)
        effect = here.weighed(model.effect(features, len(rows)))
        level = here.weighed(model.level(known, rows))
        for step in range(count):
            values = [(name, features[name][step]) for name in model.features]
            parts = [_part(*pair, shap) for pair, shap in zip(values, shares[step], strict=True)]
            parts += [_part(RECENT, known.recent(NAIVE_READINGS), level[step])] * bool(level[step])
            yield cls(
                ring=known.fused.first_ring + int(rows[step]),
                base=float(effect[step] - shares[step].sum()),
                forecast=float(effect[step] + level[step]),
                parts=sorted(parts, key=lambda part: -abs(part.shap)),
            )

    def sentence(self) -> str:
        said = [
            Phrase("{feature} ({shap:+.0f} mm)", feature=label(part.feature), shap=part.shap)
            for part in self.parts[:3]
            if abs(part.shap) >= NOTABLE
        ]
        start = {"ring": self.ring, "uplift": self.forecast}
        if not said:
            return Phrase(
                "Ring {ring} has a forecast uplift of {uplift:z.0f} mm, as is usual on this "
                "drive. No one cause stands out.",
                **start,
            )
        return Phrase(
            "Ring {ring} has a forecast uplift of {uplift:z.0f} mm, against a usual "
            "{base:z.0f} mm, chiefly through {causes}. "
            "What the crew controls comes to {own:+z.0f} mm.",
            base=self.base,
            causes=listed(said),
            own=sum(part.shap for part in self.parts if part.controlled),
            **start,
        )


@dataclass(frozen=True)
class UpliftExplanation:
    model: str
    simulated: bool
    rings: tuple[int, int]
    sentence: str
    ranking: list[Contribution]
    """Over the span, with each feature's mean value."""
    by_cause: dict[Cause, float]
    controlled: float
    """With `by_cause`, shares of the ranking's total."""
    ring: RingCauses
    shap: pl.DataFrame = field(repr=False)
    """`ring, base, forecast, feature, value, shap`: a row for each ring and feature."""
    report: Path | None = None

    @classmethod
    def of(
        cls, walk: WalkForward, span: tuple[int | None, int | None], ring: int | None = None
    ) -> Self:
        """Explain each ring as it was forecast when built, and rings ahead as they are now."""
        offset, latest = walk.fused.first_ring, walk.fused.first_ring + walk.last
        last = span[1] if span[1] is not None else latest if ring is None else ring
        first = max(last - USUAL_SPAN + 1, min(offset, last)) if span[0] is None else span[0]
        standpoints = walk.standpoints(first - offset, last + 1 - offset)
        explained = [each for here in standpoints for each in RingCauses.each(here, 1)]
        ahead = RingCauses.each(walk.now, walk.rule.horizon + 1)
        by_ring = {each.ring: each for each in (*ahead, *explained) if first <= each.ring <= last}
        by_ring = dict(sorted(by_ring.items()))
        if not by_ring or ring not in (None, *by_ring):
            forecast = offset + np.flatnonzero(np.isfinite(walk.record.forecast[:, 0]))
            raise NotEnoughDataError(
                f"There is no forecast for {f'ring {ring} in ' * (ring is not None)}rings {first} "
                f"to {last}. Choose logged rings from {min(forecast, default=latest)} to "
                f"{latest + walk.rule.horizon}, the lower first."
            )
        chosen = by_ring[max(by_ring) if ring is None else ring]
        columns = dict.fromkeys(("base", "forecast", "value", "shap"), pl.Float64)
        shap = pl.DataFrame(
            [
                (each.ring, part.feature, each.base, each.forecast, part.value, part.shap)
                for each in by_ring.values()
                for part in each.parts
            ],
            schema={"ring": pl.Int64, "feature": pl.String} | columns,
            orient="row",
        ).fill_nan(None)
        sizes = shap.group_by("feature").agg(
            pl.mean("value").fill_null(np.nan), pl.col("shap").abs().sum() / len(by_ring)
        )
        ranking = [_part(*row) for row in sizes.sort("shap", "feature", descending=True).rows()]
        total = sum(part.shap for part in ranking) or np.inf
        by_cause = {
            cause: sum(part.shap for part in ranking if part.cause == cause) / total
            for cause in get_args(Cause)
        }
        return cls(
            model=walk.rule.model,
            simulated=walk.tunnel.simulated,
            rings=(min(by_ring), max(by_ring)),
            sentence=chosen.sentence(),
            ranking=ranking,
            by_cause=by_cause,
            controlled=sum(by_cause[cause] for cause in CONTROLLED),
            ring=chosen,
            shap=shap,
        )


def _part(feature: str, value: float, shap: float) -> Contribution:
    cause = FEATURES[feature].cause
    return Contribution(feature, cause, cause in CONTROLLED, float(value), float(shap))
