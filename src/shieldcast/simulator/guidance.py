"""The guidance system: the shield's true attitude, what is displayed of it, and its faults.

Noise levels are calibrated to the persistence errors reported for the Fangbai drive. The kinds of
fault are those seen in real logs, and their rates and sizes are judged, not measured.
"""

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.channels import BODIES, DEVIATIONS, PLANES, STATIONS, TRENDS
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.route import Route, Trajectory
from shieldcast.simulator.series import Channels, gauss_markov, leaky_sum, measured
from shieldcast.simulator.shield import Shaking
from shieldcast.simulator.timeline import Timeline

_POSITION_NOISE = 0.04  # mm
_INCLINOMETER_NOISE = 0.0002  # degrees
_AZIMUTH_NOISE = 0.0012  # degrees

# The Fangbai azimuths move 0.007° a step, which is 1.2 mm over the shield's length, while its
# deviations move 0.18 mm. The excess is taken as an error that wanders as the instrument vibrates.
_AZIMUTH_DRIFT = 0.0077  # degrees per step
_DRIFT_MEMORY = 1.6  # steps
_ERROR_MEMORY = 12.0  # steps

FAULTS = (None, "dropout", "frozen", "spike", "station_step")

_RINGS_BETWEEN = {"station_step": 30, "dropout": 35, "frozen": 50, "spike": 40}
_STATION_STEP = (2.0, 7.0)  # mm, least and most
_SPIKE = (150.0, 800.0)  # mm, least and most
_DROPOUT_ROWS = 6.0  # median
_FROZEN_ROWS = 12.0  # median


def true_attitude(
    route: Route, timeline: Timeline, motion: Trajectory, shaking: Shaking
) -> Channels:
    """Return the six deviations (mm) and the six angles (degrees), by row."""
    channels, steps = {}, np.arange(len(timeline.advance))
    for point, deviation in zip(STATIONS, (motion.head, motion.joint, motion.tail), strict=True):
        channels[f"{point}_horizontal"] = deviation.real
        channels[f"{point}_vertical"] = deviation.imag
    for body, roll, heading in (
        ("front", shaking.front_roll, motion.front_heading(steps)),
        ("rear", shaking.rear_roll, motion.rear_heading(steps)),
    ):
        channels[f"{body}_roll"] = roll
        channels[f"{body}_pitch"] = np.degrees(np.arctan(heading.imag / 1000))
        channels[f"{body}_azimuth"] = _wrapped(route.azimuth(heading))
    return {name: values[timeline.step] for name, values in channels.items()}


def guidance_channels(
    machine: Machine,
    timeline: Timeline,
    truth: Channels,
    shaking: Shaking,
    rng: np.random.Generator,
) -> Channels:
    """Return the trends (mm/m), deviations (mm) and angles (degrees) as displayed, by row."""
    deviations = {name: measured(rng, truth[name], _POSITION_NOISE, 1) for name in DEVIATIONS}
    trends = {}
    for body, ahead, behind, length in (
        ("front", "head", "articulation", machine.face_to_articulation),
        ("rear", "articulation", "tail", machine.articulation_to_tail),
    ):
        for plane in PLANES:
            rise = deviations[f"{ahead}_{plane}"] - deviations[f"{behind}_{plane}"]
            trends[f"{body}_trend_{plane}"] = np.round(rise / length, 2) + 0.0

    # The rear azimuth is worked out from the front one and the joint, so they share their error.
    drift = _AZIMUTH_DRIFT * shaking.unrest * gauss_markov(rng, len(shaking.unrest), _DRIFT_MEMORY)
    error = leaky_sum(drift, _ERROR_MEMORY)[timeline.step]
    angles = {}
    for body in BODIES:
        for name in (f"{body}_roll", f"{body}_pitch"):
            angles[name] = measured(rng, truth[name], _INCLINOMETER_NOISE, 3)
        azimuth = measured(rng, truth[f"{body}_azimuth"] + error, _AZIMUTH_NOISE, 3)
        angles[f"{body}_azimuth"] = np.round(_wrapped(azimuth), 3)
    return trends | deviations | angles


def _wrapped(azimuth: Array) -> Array:
    # The remainder of a tiny negative angle rounds to 360.0, which the second one takes to 0.
    return azimuth % 360 % 360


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
        for point in STATIONS if rng.random() < 0.5 else [rng.choice(STATIONS)]:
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
        for point in STATIONS:
            values = guidance[f"{point}_{plane}"]
            setup = np.searchsorted(moves, np.arange(len(values)), side="right")
            values[:] = np.round(values + np.array(errors)[setup], 1) + 0.0
