"""The surveyor's readings of uplift: a round each shift, over the rings that may still move."""

from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.lining import Lining
from shieldcast.simulator.series import Floats, Indices
from shieldcast.simulator.timeline import SHIFT_SECONDS, Timeline

_STABLE_AFTER = 24.0  # h from grouting, as in the uplift paper
_ROUND_MINUTES = (60, 300)  # into the shift, earliest and latest

# GB 50446-2017 surveys rings to ±3 mm, taken as two standard deviations of these two together.
_READING_NOISE = 1.3  # mm
_SETUP_NOISE = 0.75  # mm, shared by a round


@dataclass(frozen=True)
class Surveying:
    """Which readings the surveyor takes."""

    every: int = 1
    """Only rings whose number is a multiple of this."""
    early: bool = True
    """False keeps only each ring's stable reading."""

    def __post_init__(self) -> None:
        if self.every < 1:
            raise ValueError(f"every must be at least 1, not {self.every}.")


@dataclass(frozen=True)
class SurveyRounds:
    """The readings taken by the end of the log, in order of time and then of ring."""

    ring: Indices
    seconds: Indices
    """Since the start."""
    shield_ring: Indices
    """The ring being excavated or built."""
    uplift: Floats
    """mm."""


def take_readings(
    timeline: Timeline, lining: Lining, surveying: Surveying, rng: np.random.Generator
) -> SurveyRounds:
    """Read each ring in every round from when it is clear of the tail until it is stable.

    A sparser `surveying` gives a subset of the same readings.
    """
    starts = np.arange(0, timeline.seconds[-1], SHIFT_SECONDS)
    rounds = starts + 60 * rng.integers(*_ROUND_MINUTES, size=len(starts))
    rounds = rounds[rounds <= timeline.seconds[-1]]
    hours = rounds / 3600

    number = np.arange(len(rounds))[:, None]
    last = np.searchsorted(hours, lining.grouted + _STABLE_AFTER)
    visit, index = np.nonzero((hours[:, None] >= lining.cleared) & (number <= last))
    uplift = lining.rise.at(index, hours[visit] - lining.cleared[index])
    uplift += rng.normal(0.0, _SETUP_NOISE, len(rounds))[visit]
    uplift += rng.normal(0.0, _READING_NOISE, len(visit))

    kept = ((index + 1) % surveying.every == 0) & (surveying.early | (visit == last[index]))
    seconds = rounds[visit[kept]]
    row = np.searchsorted(timeline.seconds, seconds, side="right") - 1
    return SurveyRounds(
        index[kept] + 1, seconds, timeline.ring[row], np.round(uplift[kept], 1) + 0.0
    )
