"""What each ring's uplift forecast came from, as exact SHAP values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, get_args

import numpy as np
import polars as pl

from shieldcast.channels import label
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Phrase, listed
from shieldcast.uplift.features import FEATURES, RECENT, Cause
from shieldcast.uplift.readings import NAIVE_READINGS
from shieldcast.uplift.walk_forward import Origin, WalkForward

CONTROLLED: tuple[Cause, ...] = ("grouting", "driving")

USUAL_SPAN = 50
NOTABLE = 1.0
"""A sentence leaves out contributions of less than this many mm."""


@dataclass(frozen=True)
class Contribution:
    """One feature's part in a forecast.

    Attributes
    ----------
    feature : str
        Its name, as in ``export(drive, "rings")``. ``recent_readings`` is the level of the
        nearby readings, which no feature explains.
    cause : {"grouting", "driving", "ground", "survey", "covariate"}
        The kind of feature. A covariate is a column of your own.
    controlled : bool
        Whether the crew is known to have a say in it.
    value : float
        Its value in its own unit or, over a span of rings, its mean.
    shap : float
        Its SHAP value in mm, up positive or, over a span of rings, the mean of its size.
    """

    feature: str
    cause: Cause
    controlled: bool
    value: float
    shap: float


@dataclass(frozen=True)
class RingCauses:
    """One ring's forecast, taken apart.

    Attributes
    ----------
    ring : int
        The ring's number.
    base : float
        The model's mean uplift on this drive, in mm, up positive.
    forecast : float
        The base plus every part's `shap`, in mm.
    parts : list of Contribution
        The contributions, with the largest first.
    """

    ring: int
    base: float
    forecast: float
    parts: list[Contribution]

    @classmethod
    def each(cls, origin: Origin, count: int) -> Iterator[Self]:
        """Explain the first `count` rings that are forecast from an origin."""
        model, known, rows = origin.model, origin.known, origin.rows
        inputs = model.inputs(known, rows)
        shap = model.shap(inputs, len(rows))
        if shap is None:
            raise InputError(
                "This model has no exact SHAP values. Use --model local or xgboost-published."
            )
        shap = origin.weighted(shap)
        regression = origin.weighted(model.regression(inputs, len(rows)))
        level = origin.weighted(model.level(known, rows))
        for step in range(count):
            by_feature = zip(model.features, shap[step], strict=True)
            parts = [_part(name, inputs[name][step], part) for name, part in by_feature]
            if level[step]:
                parts.append(_part(RECENT, known.recent(NAIVE_READINGS), level[step]))
            yield cls(
                ring=known.fused.first_ring + int(rows[step]),
                base=float(regression[step] - shap[step].sum()),
                forecast=float(regression[step] + level[step]),
                parts=sorted(parts, key=lambda part: -abs(part.shap)),
            )

    def sentence(self) -> str:
        """Name the forecast's chief causes."""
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
    """What the uplift forecasts of a span of rings came from.

    SHAP values show how the model reasons, and are no proof of cause.

    Attributes
    ----------
    model : str
        The model's name.
    simulated : bool
        Whether the drive is simulated.
    rings : tuple of int
        The first and last ring explained.
    sentence : str
        The chief causes of `ring`.
    ranking : list of Contribution
        The features over the span, by the mean size of their SHAP values in mm.
    by_cause : dict
        Each cause's share of the ranking's total, from 0 to 1. It has ``"covariate"`` only if
        one of your own columns is in the ranking.
    controlled : float
        The share of grouting and driving together.
    ring : RingCauses
        One ring in full.
    shap : polars.DataFrame
        A row for each ring and feature, with ``base``, ``forecast`` and ``shap`` in mm, up
        positive, and the feature's ``value``.
    report : Path or None
        The page of figures. It is None for data frames.

    Examples
    --------
    >>> ring = shieldcast.explain_uplift("east", rings=(38, 40)).ring
    >>> round(ring.base + sum(part.shap for part in ring.parts) - ring.forecast, 6) == 0
    True
    """

    model: str
    simulated: bool
    rings: tuple[int, int]
    sentence: str
    ranking: list[Contribution]
    by_cause: dict[Cause, float]
    controlled: float
    ring: RingCauses
    shap: pl.DataFrame = field(repr=False)
    report: Path | None = None

    @classmethod
    def of(
        cls, walk: WalkForward, span: tuple[int | None, int | None], ring: int | None = None
    ) -> Self:
        """Explain each ring as it was forecast when built, and rings ahead as they are now."""
        offset, latest = walk.fused.first_ring, walk.last_ring
        last = span[1] if span[1] is not None else latest if ring is None else ring
        first = max(last - USUAL_SPAN + 1, min(offset, last)) if span[0] is None else span[0]
        origins = walk.origins(first - offset, last + 1 - offset)
        explained = [each for origin in origins for each in RingCauses.each(origin, 1)]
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
            if cause != "covariate" or any(part.cause == cause for part in ranking)
        }
        return cls(
            model=walk.model_name,
            simulated=walk.simulated,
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
