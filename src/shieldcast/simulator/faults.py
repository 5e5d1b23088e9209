"""The instruments' faults: when each comes, and what it does to the readings.

The kinds of fault are those seen in real logs, and their rates and sizes are judged, not measured.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.channels import ATTITUDE, DEVIATIONS, PLANES, STATIONS, TRENDS
from shieldcast.simulator.conditions import Conditions
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import Channels, Vectors, rounded, vectors
from shieldcast.simulator.timeline import Timeline

FAULTS = (None, "dropout", "frozen", "spike", "station_step")

_RINGS_BETWEEN = {"station_step": 30, "dropout": 35, "frozen": 50, "spike": 40}
_MEDIAN_ROWS = {"dropout": 6.0, "frozen": 12.0}
_STATION_STEP = (2.0, 7.0)  # mm, least and most
_SPIKE = (150.0, 800.0)  # mm or bar, least and most

# A single gauge stays faulty for longer than the whole guidance system, since it is noticed later.
_GAUGE_RINGS_BETWEEN = 50
_GAUGE_MEDIAN_ROWS = {"dropout": 30.0, "frozen": 100.0}


class Episode(NamedTuple):
    """One fault of some channels, from the row `start` to the row before `stop`."""

    fault: str
    start: int
    stop: int
    channels: tuple[str, ...] = ()
    size: float = 0.0
    """A spike adds this much."""


@dataclass(frozen=True)
class Faults:
    """All that goes wrong with a drive's readings.

    Attributes
    ----------
    flags : ndarray of int
        By row, this is the position in `FAULTS`.
    station : ndarray of complex
        By row, the total station's set-up adds this to every deviation, in mm.
    episodes : list of Episode
        Each begins while the shield advances, and has sound rows on both sides.
    """

    flags: Indices
    station: Vectors
    episodes: list[Episode]

    def sound_row(self, row: int) -> int:
        """Return the last row up to `row` that is in no episode."""
        return next(
            (each.start - 1 for each in self.episodes if each.start <= row < each.stop), row
        )

    def spoil(self, channels: Channels, rows: slice) -> None:
        """Spoil the readings of some `rows` in place. The first must be a `sound_row`."""
        station = self.station[rows]
        for plane, error in zip(PLANES, (station.real, station.imag), strict=True):
            for name in (f"{point}_{plane}" for point in STATIONS):
                channels[name] = rounded(channels[name] + error, 1)
        for fault, start, stop, names, size in self.episodes:
            if not rows.start < start < rows.stop:
                continue
            span = slice(start - rows.start, stop - rows.start)
            for values in (channels[name] for name in names):
                if fault == "spike":
                    values[span] = np.round(values[span] + size, 1)
                else:
                    values[span] = values[span.start - 1] if fault == "frozen" else 0.0


class _Schedule:
    """Places faults in a drive so that no two touch."""

    def __init__(self, timeline: Timeline) -> None:
        self.flags = np.zeros(len(timeline.step), dtype=np.int64)
        self._steps = np.flatnonzero(timeline.advancing)
        self._ring_starts = self._steps[timeline.first_steps]

    def station_moves(self, rng: np.random.Generator) -> list[int]:
        """Return the rows at which the station has been moved forward, between two rings."""
        spacing, rings = _RINGS_BETWEEN["station_step"], len(self._ring_starts)
        moves = np.cumsum(rng.integers(spacing // 2, 3 * spacing // 2, size=rings))
        starts = self._ring_starts[moves[moves < rings]].tolist()
        return [start for start in starts if self._claim(Episode("station_step", start, start + 1))]

    def episodes(
        self, fault: str, rings_between: int, median_rows: float | None, rng: np.random.Generator
    ) -> list[Episode]:
        """Return episodes of a fault, with no channels yet. With no median, each is one row."""
        starts = rng.choice(self._steps, size=round(len(self._ring_starts) / rings_between))
        lengths = [
            2 + int(median_rows * rng.lognormal(0, 0.8)) if median_rows else 1 for _ in starts
        ]
        drawn = zip(starts.tolist(), lengths, strict=True)
        return [*filter(self._claim, (Episode(fault, at, at + rows) for at, rows in drawn))]

    def _claim(self, episode: Episode) -> bool:
        start, stop = episode.start, episode.stop
        if start == 0 or stop >= len(self.flags) or self.flags[start - 1 : stop + 1].any():
            return False
        self.flags[start:stop] = FAULTS.index(episode.fault)
        return True


def draw_faults(
    machine: Machine,
    timeline: Timeline,
    conditions: Conditions,
    rng: np.random.Generator,
    *,
    of_guidance: bool,
) -> Faults:
    """Draw the faults that the `conditions` bring and, if asked, those of the guidance system."""
    schedule, episodes = _Schedule(timeline), []
    moves = schedule.station_moves(rng) if of_guidance or conditions.station_error else []
    if conditions.station_error:
        errors = vectors(*rng.laplace(0.0, conditions.station_error, (2, len(moves) + 1)))
    else:
        errors = vectors(_small_steps(len(moves), rng), _small_steps(len(moves), rng))
    if of_guidance:
        episodes += _guidance_faults(schedule, rng)
    if conditions.gauge_faults:
        episodes += _gauge_faults(schedule, machine, rng)
    setup = np.searchsorted(moves, np.arange(len(timeline.step)), side="right")
    return Faults(schedule.flags, errors[setup], episodes)


def _small_steps(moves: int, rng: np.random.Generator) -> Array:
    """Return the error of each set-up in one plane, in mm. The first has none."""
    errors = [0.0]
    for _ in range(moves):
        # Each set-up is tied to the control survey, so the errors do not pile up.
        sense = -1 if errors[-1] > rng.normal(0.0, 2.0) else 1
        errors.append(errors[-1] + sense * round(rng.uniform(*_STATION_STEP), 1))
    return np.array(errors)


def _guidance_faults(schedule: _Schedule, rng: np.random.Generator) -> list[Episode]:
    def drawn(fault: str) -> list[Episode]:
        return schedule.episodes(fault, _RINGS_BETWEEN[fault], _MEDIAN_ROWS.get(fault), rng)

    episodes = [each._replace(channels=DEVIATIONS + TRENDS) for each in drawn("dropout")]
    episodes += [each._replace(channels=ATTITUDE + TRENDS) for each in drawn("frozen")]
    for spike in drawn("spike"):
        # A wrong reflector throws a whole plane; a corrupt register throws one channel.
        plane = rng.choice(PLANES)
        size = rng.choice([-1, 1]) * rng.uniform(*_SPIKE)
        points = STATIONS if rng.random() < 0.5 else [rng.choice(STATIONS)]
        channels = tuple(f"{point}_{plane}" for point in points)
        episodes.append(spike._replace(channels=channels, size=size))
    return episodes


def _gauge_faults(schedule: _Schedule, machine: Machine, rng: np.random.Generator) -> list[Episode]:
    pressures = (f"jack_pressure_{group + 1}" for group in range(len(machine.jack_bearings)))
    gauges = [*DEVIATIONS, *pressures]
    return [
        each._replace(channels=(str(rng.choice(gauges)),), size=rng.uniform(*_SPIKE))
        for fault in ("dropout", "frozen", "spike")
        for each in schedule.episodes(
            fault, _GAUGE_RINGS_BETWEEN, _GAUGE_MEDIAN_ROWS.get(fault), rng
        )
    ]
