"""The origins that every model is scored on, each way."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shieldcast.attitude.brief import ForecastProblem
from shieldcast.attitude.features import WINDOW
from shieldcast.attitude.networks.course import fed_at
from shieldcast.attitude.networks.feed import InputBatch, spread
from shieldcast.attitude.networks.published import Published
from shieldcast.attitude.study.plan import AS_PUBLISHED, CAUSAL
from shieldcast.channels import AZIMUTHS
from shieldcast.streaming import Array

EARLIER_ORIGINS = 3000
"""From the training and validation parts, so that sections outside the test part can be shown."""

LEAST_TURN = 0.2
"""Degrees over a fiftieth of the drive. Less than this is never a curve."""


@dataclass(frozen=True)
class HeldOutSet:
    scoring: str
    origins: NDArray[np.int64]
    test: slice
    """Those of the origins that are in the test part."""
    level: Array
    """(origins, channels): where forecasts start."""
    actual: Array
    fed: InputBatch
    """For the published networks."""

    @classmethod
    def as_published(cls, prepared: Published, brief: ForecastProblem, most: int | None) -> Self:
        """Smoothed windows within rings, against smoothed values."""
        count, scaling = len(brief.layout.channels), prepared.scaling
        training, _, test = prepared.parts
        parts = (
            training.thinned(min(most or EARLIER_ORIGINS, EARLIER_ORIGINS)),
            test.thinned(most),
        )
        origins = np.concatenate([part.starts for part in parts]) + WINDOW - 1
        level = prepared.smooth[origins, :count]
        actual = prepared.smooth[:, :count][
            origins[:, None] + np.arange(1, brief.layout.horizon + 1)
        ]
        fed = InputBatch(
            np.concatenate([part.windows() for part in parts]),
            offset=np.array(scaling.mean[:count]) - level,
            unit=np.broadcast_to(scaling.deviation[:count], level.shape),
        )
        return cls(
            AS_PUBLISHED, origins, slice(len(parts[0]), None), level, actual.swapaxes(1, 2), fed
        )

    @classmethod
    def causal(cls, prepared: Published, brief: ForecastProblem, most: int | None) -> Self:
        """The backtest's origins, against raw readings."""
        steps, logged = brief.steps, np.flatnonzero(brief.steps.logged)
        earlier = logged[(logged >= WINDOW) & (logged < brief.origins.start)]
        test = logged[logged >= brief.origins.start]
        earlier = earlier[spread(len(earlier), min(most or EARLIER_ORIGINS, EARLIER_ORIGINS))]
        origins = np.concatenate((earlier, test[spread(len(test), most)]))
        return cls(
            CAUSAL,
            origins,
            slice(len(earlier), None),
            steps.level[origins],
            steps.ahead(origins, brief.layout.horizon),
            fed_at(steps, brief.layout, prepared.scaling, origins),
        )

    def spread_over_test(self, most: int) -> NDArray[np.int64]:
        """Return the places of up to `most` of the origins, evenly spread over the test part."""
        test = np.arange(len(self.origins))[self.test]
        return test[spread(len(test), most)]


def sections(brief: ForecastProblem) -> NDArray[np.str_]:
    """Name each step's section by how the azimuth turns around it. It only labels scores."""
    azimuths = [at for at, name in enumerate(brief.layout.channels) if name in AZIMUTHS]
    count = len(brief.steps)
    if not azimuths:
        return np.full(count, "unknown (no azimuth)")
    azimuth, reach = brief.steps.level[:, azimuths[0]], max(count // 100, 3)
    middle = np.clip(np.arange(count), reach, count - 1 - reach)
    turn = np.nan_to_num(azimuth[middle + reach] - azimuth[middle - reach])
    least = max(0.5 * float(np.quantile(np.abs(turn), 0.9)), LEAST_TURN)
    return np.select([turn > least, turn < -least], ["right", "left"], "straight")
