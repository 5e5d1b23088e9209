"""Scores a walk's forecasts against the stable readings, beside moving averages."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Indices
from shieldcast.drive.exporting import labelled
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase, sentences, together
from shieldcast.scoring.metrics import Score, Significance, Trust, block_bootstrap, score
from shieldcast.uplift.local_level import AVERAGES
from shieldcast.uplift.models import NAIVE_READINGS
from shieldcast.uplift.outlook import TREND_READINGS, UpliftOutlook
from shieldcast.uplift.walk_forward import WalkForward

WARM_UP = 0.25
"""Unless rings are chosen, this share of the readings goes by before scoring starts."""

LEANING_BELOW = 0.7


@dataclass(frozen=True)
class UpliftBacktest:
    model: str
    simulated: bool
    interval: float
    rings: tuple[int, int]
    overall: Score
    """Of each ring's forecast as it was built. The naive one is the mean of the last 5 readings."""
    significance: Significance
    averages: dict[int, float]
    """The MAE of the mean of each number of latest readings."""
    by_rings_ahead: list[Score]
    """From 0, which is `overall`."""
    predictions: pl.DataFrame = field(repr=False)
    """`ring, forecast, lower, upper, actual, naive`."""

    @classmethod
    def of(cls, walk: WalkForward, from_ring: int | None = None) -> Self:
        record, first = walk.record, walk.fused.first_ring
        rows = np.flatnonzero(np.isfinite(record.forecast[:, 0]))
        read = rows[np.isfinite(walk.actual[rows])]
        if from_ring is not None:
            rows, read = rows[rows >= from_ring - first], read[read >= from_ring - first]
        elif len(read):
            read = read[int(WARM_UP * len(read)) :]
            rows = rows[rows >= read[0]]
        if not len(read):
            raise NotEnoughDataError(
                f"{walk.tunnel.name} has no ring {'' if from_ring is None else 'in that span '}"
                "was built after the first stable reading and has one of its own, so there is "
                "nothing to score. Import more surveys, or choose other rings."
            )
        actual = walk.actual[read]
        averages = np.abs(record.averages[read] - actual[:, None])
        scores = [_score(walk, read, step) for step in range(walk.rule.horizon + 1)]
        forecast, width = record.forecast[rows, 0], record.half_width[rows, 0]
        predictions = {
            "ring": first + rows,
            "forecast": forecast,
            "lower": forecast - width,
            "upper": forecast + width,
            "actual": walk.actual[rows],
            "naive": record.averages[rows, 0],
        }
        return cls(
            model=walk.rule.model,
            simulated=walk.tunnel.simulated,
            interval=walk.rule.interval,
            rings=(first + int(rows[0]), first + int(rows[-1])),
            overall=scores[0],
            significance=block_bootstrap(
                np.abs(record.forecast[read, 0] - actual), averages[:, 0], AVERAGES[0]
            ),
            averages=dict(zip(AVERAGES, averages.mean(axis=0).tolist(), strict=True)),
            by_rings_ahead=scores,
            predictions=labelled(
                pl.DataFrame(predictions, nan_to_null=True), walk.tunnel.simulated
            ),
        )


def _score(walk: WalkForward, read: Indices, step: int) -> Score:
    record, read = walk.record, read[read >= step]
    parts = (
        walk.actual[read],
        record.forecast[read - step, step],
        record.averages[read - step, 0],
        record.half_width[read - step, step],
    )
    return score(*(part[:, None, None] for part in parts))


def trust(backtest: UpliftBacktest) -> Trust:
    """It is proven only if it beats site practice beyond luck, and every longer mean as well."""
    found = backtest.overall
    readings, best = min(backtest.averages.items(), key=lambda pair: pair[1])
    naive = Phrase("{mae:.1f} mm for the mean of the last 5 readings", mae=found.naive.mae)
    longer = Phrase("{mae:.1f} mm for the last {readings}", mae=best, readings=readings)
    sentence = Phrase(
        "Over {rings}, its mean error is {mae:.1f} mm, against {averages}. "
        "Its {interval} bands held {coverage}.",
        rings=say.count(found.count, "surveyed ring"),
        mae=found.mae,
        averages=naive if readings == NAIVE_READINGS else together([naive, longer]),
        interval=say.percent(backtest.interval),
        coverage=say.percent(found.coverage),
    )
    if not found.mae < best:
        return Trust(
            "no better", sentences(sentence, Phrase("A moving average would have done as well."))
        )
    if not backtest.significance.significant:
        return Trust("unproven", sentences(sentence, Phrase("That gain could be luck.")))
    return Trust("better", sentence)


def remarks(outlook: UpliftOutlook) -> list[str]:
    """Return a change of trend, and a fall back to moving averages, where there is one."""
    said: list[str] = []
    if trend := outlook.trend:
        figures = {"ring": trend.from_ring, "by": abs(trend.change), "readings": TREND_READINGS}
        said.append(
            Phrase(
                "Uplift is rising: from ring {ring} it should be about {by:.0f} mm above the last "
                "{readings} stable readings.",
                **figures,
            )
            if trend.direction == "rising"
            else Phrase(
                "Uplift is falling: from ring {ring} it should be about {by:.0f} mm below the last "
                "{readings} stable readings.",
                **figures,
            )
        )
    if outlook.reliance < LEANING_BELOW:
        said.append(
            Phrase(
                "Moving averages have done better lately, so {share} of this forecast rests on "
                "them.",
                share=say.percent(1 - outlook.reliance),
            )
        )
    return said
