"""The working cycle: when the shield advances, builds a ring or stands, and what gets logged."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Indices, Mask
from shieldcast.simulator.ground import TrueGround
from shieldcast.simulator.series import gauss_markov

SAMPLE_SECONDS = 48
SHIFT_SECONDS = 12 * 3600
_START = datetime(2024, 3, 4, 7)  # the start of a day shift

# The Fangbai drive logged 173,228 advancing samples in 1,480 rings. With rings of 1.6 m:
_MEAN_SPEED = 1600 * 1480 / 173_228 * 60 / SAMPLE_SECONDS  # mm/min

# Stoppages are typical of a slurry drive making about eight rings a day. Durations are in samples.
_HOUR = 3600 // SAMPLE_SECONDS
_BUILD = 45
_PAUSES_PER_RING = 0.35
_PAUSE = 8
_HOURS_CHANCE = 0.06  # of a standstill of hours after a ring
_DAYS_CHANCE = 0.005
_LOGGER_RUNS_ON = 4 * _HOUR  # into a standstill, until it is switched off
_LOGGER_WAKES = 10  # before work resumes


@dataclass(frozen=True)
class Timeline:
    """The drive's rows, and its steps: the rows in which the shield advances.

    Attributes
    ----------
    seconds : ndarray of int
        By row, this is the time since the start.
    ring : ndarray of int
        By row, this is the ring being excavated or built, from 1.
    advancing : ndarray of bool
        By row, this says whether it is a step.
    step : ndarray of int
        By row, this is the latest step. Indexing with it spreads values by step over the rows.
    built : ndarray
        By row, this share of the present ring has been built. It is 0 while the ring is excavated.
    advance : ndarray
        By step, this is the distance driven in it, in m.
    chainage : ndarray
        By step, this is the chainage of the face at its end, in m.
    restart : ndarray of bool
        By step, this says whether the shield starts from rest.
    """

    seconds: Indices
    ring: Indices
    advancing: Mask
    step: Indices
    built: Array
    advance: Array
    chainage: Array
    restart: Mask

    @property
    def step_ring(self) -> Indices:
        """Return, by step, the ring being excavated."""
        return self.ring[self.advancing]

    @property
    def first_steps(self) -> Indices:
        """Return, by ring, its first step."""
        return np.flatnonzero(np.diff(self.step_ring, prepend=0))

    @property
    def last_steps(self) -> Indices:
        """Return, by ring, its last step, after which it is built."""
        return np.flatnonzero(np.diff(self.step_ring, append=0))

    @property
    def shift(self) -> Indices:
        """Return, by row, the shift at work, from 0."""
        return self.seconds // SHIFT_SECONDS

    def ring_mean(self, by_step: Array) -> Array:
        """Return the mean of values by step over each ring's excavation."""
        ring = self.step_ring - 1
        return np.asarray(np.bincount(ring, by_step) / np.bincount(ring), dtype=np.float64)


def clock(seconds: Indices) -> pl.Series:
    """Return the times that are these `seconds` after the start of the drive."""
    return pl.Series(np.datetime64(_START, "us") + seconds.astype("timedelta64[s]"))


def draw_timeline(
    rings: int, ring_width: float, ground: TrueGround, rng: np.random.Generator
) -> Timeline:
    """Draw the advance and the stoppages of `rings` rings, each `ring_width` metres wide."""
    counts = _steps_per_ring(rings, ring_width, ground, rng)
    ring = np.repeat(np.arange(rings), counts)
    last = np.cumsum(counts) - 1
    steps = len(ring)

    # `build` and `idle` are the samples spent in each way after each step.
    build = np.zeros(steps, dtype=np.int64)
    build[last] = np.ceil(_BUILD * rng.lognormal(0.0, 0.2, rings))
    paused = rng.random(steps) < _PAUSES_PER_RING * rings / steps
    idle = paused * rng.geometric(1 / _PAUSE, steps)
    idle[last] = _standstills(rings, rng)
    idle[-1] = 0
    logged = np.minimum(idle, _LOGGER_RUNS_ON + _LOGGER_WAKES)

    rows = 1 + build + logged
    step = np.repeat(np.arange(steps), rows)
    since_step = np.arange(len(step)) - (np.cumsum(rows) - rows)[step]
    elapsed = 1 + build + idle
    unlogged = (idle - logged)[step] * (since_step > build[step] + _LOGGER_RUNS_ON)
    sample = (np.cumsum(elapsed) - elapsed)[step] + since_step + unlogged

    restart = np.concatenate([[True], rows[:-1] > 1])
    pace = _pace(restart, rng)
    advance = pace * ring_width / np.bincount(ring, pace)[ring]
    return Timeline(
        seconds=sample * SAMPLE_SECONDS,
        ring=ring[step] + 1,
        advancing=since_step == 0,
        step=step,
        built=np.minimum(since_step, build[step]) / np.maximum(build[step], 1),
        advance=advance,
        chainage=np.cumsum(advance),
        restart=restart,
    )


def _steps_per_ring(
    rings: int, ring_width: float, ground: TrueGround, rng: np.random.Generator
) -> Indices:
    """Share the drive's advancing time among its rings, the harder ground taking the more."""
    middles = (np.arange(rings) + 0.5) * ring_width
    slowness = rng.lognormal(0.0, 0.07, rings) / ground.at(middles).speed
    mean_steps = 1000 * ring_width / _MEAN_SPEED * 60 / SAMPLE_SECONDS
    counts: Array = np.rint(mean_steps * slowness / slowness.mean())
    return np.maximum(counts, 1).astype(np.int64)


def _standstills(rings: int, rng: np.random.Generator) -> Indices:
    """Return the samples for which work stands after each ring is built."""
    luck = rng.random(rings)
    hours = np.select(
        [luck < _DAYS_CHANCE, luck < _DAYS_CHANCE + _HOURS_CHANCE],
        [24 * (1 + rng.exponential(2.5, rings)), 1 + rng.exponential(3.5, rings)],
        default=rng.exponential(0.1, rings),
    )
    return (hours * _HOUR).astype(np.int64)


def _pace(restart: Mask, rng: np.random.Generator) -> Array:
    """Return each step's relative speed: it builds up after every stop, then fluctuates."""
    index = np.arange(len(restart))
    running = index - np.maximum.accumulate(index * restart)
    fluctuation = 0.09 * gauss_markov(rng, len(index), 25.0) + 0.06 * gauss_markov(
        rng, len(index), 1.5
    )
    return (1 - 0.6 * np.exp(-running / 2)) * np.exp(fluctuation)
