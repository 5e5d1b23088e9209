"""Chronos-2, a pretrained general forecaster, used zero-shot."""

from pathlib import Path

import numpy as np

from shieldcast.arrays import Array
from shieldcast.attitude.models.baselines import Forecaster, Wait
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.errors import InputError, require
from shieldcast.sensing.steps import Steps
from shieldcast.streaming import History

CONTEXT = 512
CALIBRATION_STEPS = 60
"""It is slow, so it starts only this long before it is needed, for its intervals' sake."""


class Chronos(Forecaster):
    """Forecasts all channels together, and gives its median."""

    def __init__(self, brief: ForecastProblem) -> None:
        require("chronos", "The chronos-2 model")
        from chronos import Chronos2Pipeline

        source = brief.settings.forecast.chronos
        beside = Path(brief.tunnel.source, source)
        try:
            self.pipeline = Chronos2Pipeline.from_pretrained(
                str(beside) if beside.is_dir() else source, device_map="auto"
            )
        except (OSError, ValueError, AssertionError) as error:
            raise InputError(
                f'Chronos-2 cannot be loaded from "{source}": {str(error).partition(chr(10))[0]} '
                "Set forecast.chronos in drive.toml to its name on Hugging Face, or to a folder "
                "that holds its files."
            ) from None
        self.horizon, self.progress = brief.layout.horizon, brief.progress
        first = len(brief.steps) if brief.rings is None else brief.origins.start
        self.wait = Wait(first - CALIBRATION_STEPS)
        self.earlier = History(CONTEXT - 1, (len(brief.layout.channels),))

    def push(self, steps: Steps) -> Array:
        readings = self.earlier.push(steps.believed)
        change = np.full((*steps.level.shape, self.horizon), np.nan)
        wanted = range(len(steps))[self.wait.push(len(steps))]
        for at in wanted:
            # Relative to the last value, so that float32 holds a thousandth of a degree of azimuth.
            context = (readings[at : at + CONTEXT] - steps.level[at]).T.astype(np.float32)
            quantiles, _ = self.pipeline.predict_quantiles(context[None], self.horizon, [0.5])
            change[at] = quantiles[0][..., 0].numpy(force=True)
            self.progress("forecasts of this batch", at + 1 - wanted.start, len(wanted))
        return change
