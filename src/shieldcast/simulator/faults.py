"""Faults of the guidance system, laid over its sound readings.

The kinds are those seen in real logs. Their rates and sizes are judged, not measured.
"""

import numpy as np

from shieldcast.simulator.guidance import DEVIATIONS, PLANES, POINTS, TRENDS
from shieldcast.simulator.series import Channels, Indices
from shieldcast.simulator.timeline import Timeline

FAULTS = (None, "dropout", "frozen", "spike", "station_step")

_RINGS_BETWEEN = {"station_step": 30, "dropout": 35, "frozen": 50, "spike": 40}
_STATION_STEP = (2.0, 7.0)  # mm, least and most
_SPIKE = (150.0, 800.0)  # mm, least and most
_DROPOUT_ROWS = 6.0  # median
_FROZEN_ROWS = 12.0  # median


def add_faults(guidance: Channels, timeline: Timeline, rng: np.random.Generator) -> Indices:
    """Spoil the `guidance` channels in place, and return each row's position in `FAULTS`.

    Every fault begins while the shield advances, and sound rows lie on both sides of it.
    """
    flags = np.zeros(len(timeline.step), dtype=np.int64)
    steps = np.flatnonzero(timeline.advancing)
    rings = int(timeline.ring[-1])

    def claim(fault: str, start: int, length: int) -> slice | None:
        if (
            start == 0
            or start + length >= len(flags)
            or flags[start - 1 : start + length + 1].any()
        ):
            return None
        rows = slice(start, start + length)
        flags[rows] = FAULTS.index(fault)
        return rows

    def episodes(fault: str, median_rows: float | None = None) -> list[slice]:
        starts = rng.choice(steps, size=round(rings / _RINGS_BETWEEN[fault]))
        claimed = [
            claim(fault, start, 2 + int(median_rows * rng.lognormal(0, 0.8)) if median_rows else 1)
            for start in starts.tolist()
        ]
        return [rows for rows in claimed if rows]

    # The total station is moved forward between rings, as the line of sight runs out.
    spacing = _RINGS_BETWEEN["station_step"]
    moves = np.cumsum(rng.integers(spacing // 2, 3 * spacing // 2, size=rings))
    for start in steps[timeline.first_steps[moves[moves < rings]]].tolist():
        claim("station_step", start, 1)
    _move_station(guidance, np.flatnonzero(flags), rng)

    for rows in episodes("dropout", _DROPOUT_ROWS):
        for name in DEVIATIONS + TRENDS:
            guidance[name][rows] = 0.0
    for rows in episodes("frozen", _FROZEN_ROWS):
        for values in guidance.values():
            values[rows] = values[rows.start - 1]
    for rows in episodes("spike"):
        # A wrong reflector throws a whole plane; a corrupt register throws one channel.
        plane = rng.choice(PLANES)
        size = rng.choice([-1, 1]) * rng.uniform(*_SPIKE)
        for point in POINTS if rng.random() < 0.5 else [rng.choice(POINTS)]:
            values = guidance[f"{point}_{plane}"]
            values[rows] = np.round(values[rows] + size, 1)
    return flags


def _move_station(guidance: Channels, moves: Indices, rng: np.random.Generator) -> None:
    """Step every deviation at each row of `moves`, and leave it so until the next."""
    for plane in PLANES:
        errors = [0.0]
        for _ in moves:
            # Each set-up is tied to the control survey, so the errors do not pile up.
            sense = -1 if errors[-1] > rng.normal(0.0, 2.0) else 1
            errors.append(errors[-1] + sense * round(rng.uniform(*_STATION_STEP), 1))
        for point in POINTS:
            values = guidance[f"{point}_{plane}"]
            setup = np.searchsorted(moves, np.arange(len(values)), side="right")
            values[:] = np.round(values + np.array(errors)[setup], 1) + 0.0
