"""Scores the walk-forward forecasts against the stable readings, beside moving averages."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Indices
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase, sentences, together
from shieldcast.scoring.metrics import Score, Significance, Trust, block_bootstrap, score
from shieldcast.tunnel.records import labelled
from shieldcast.uplift.readings import AVERAGES, NAIVE_READINGS
from shieldcast.uplift.walk_forward import WalkForward

WARM_UP = 0.25
"""Unless rings are chosen, this share of the readings goes by before scoring starts."""


@dataclass(frozen=True)
class UpliftBacktest:
    """The walk-forward scores of an uplift model, beside those of moving averages.

    Attributes
    ----------
    model : str
        The model's name, or the class name of a model of your own.
    simulated : bool
        Whether the drive is simulated.
    interval : float
        The share of readings that the intervals should cover.
    rings : tuple of int
        The first and last ring forecast.
    overall : Score
        The errors in mm of each ring's forecast as it was built. The naive forecast is the mean
        of the last 5 stable readings.
    significance : Significance
        Whether the gain over the naive forecast is beyond luck.
    averages : dict
        The MAE in mm of the mean of the last 5, 20 and 100 stable readings.
    by_rings_ahead : list of Score
        The scores of forecasts made 0, 1, 2 and more rings before. The first is `overall`.
    predictions : polars.DataFrame
        Each ring's ``forecast``, ``lower``, ``upper``, ``actual`` and ``naive``, in mm, up
        positive.

    Examples
    --------
    >>> backtest = shieldcast.backtest_uplift("east")
    >>> list(backtest.averages)
    [5, 20, 100]
    >>> backtest.predictions.columns
    ['ring', 'forecast', 'lower', 'upper', 'actual', 'naive', 'simulated']
    """

    model: str
    simulated: bool
    interval: float
    rings: tuple[int, int]
    overall: Score
    significance: Significance
    averages: dict[int, float]
    by_rings_ahead: list[Score]
    predictions: pl.DataFrame = field(repr=False)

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
                f"{walk.drive_name} has no ring {'' if from_ring is None else 'in that span '}"
                "that was built after the first stable reading and has one of its own, so there is "
                "nothing to score. Import more surveys, or choose other rings."
            )
        errors = np.abs(record.forecast[read, 0] - walk.actual[read])
        averages = np.abs(record.averages[read] - walk.actual[read, None])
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
            model=walk.model_name,
            simulated=walk.simulated,
            interval=walk.rule.interval,
            rings=(first + int(rows[0]), first + int(rows[-1])),
            overall=scores[0],
            significance=block_bootstrap(errors, averages[:, 0], NAIVE_READINGS),
            averages=dict(zip(AVERAGES, averages.mean(axis=0).tolist(), strict=True)),
            by_rings_ahead=scores,
            predictions=labelled(pl.DataFrame(predictions, nan_to_null=True), walk.simulated),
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
    """A model is proven only if it beats site practice beyond luck, and every longer mean too."""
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
        level = Phrase("A moving average would have done as well.")
        return Trust("no better", sentences(sentence, level))
    if not backtest.significance.significant:
        return Trust("unproven", sentences(sentence, Phrase("That gain could be luck.")))
    return Trust("better", sentence)
