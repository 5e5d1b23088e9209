"""The shield's attitude as channels: the truth, and what a sound guidance system shows of it.

Noise levels are calibrated to the persistence errors reported for the Fangbai drive.
"""

import numpy as np

from shieldcast.simulator.machine import Machine
from shieldcast.simulator.motion import Trajectory
from shieldcast.simulator.route import Route
from shieldcast.simulator.series import Channels, Floats, fading_sum, read, wander
from shieldcast.simulator.shaking import Shaking
from shieldcast.simulator.timeline import Timeline

PLANES = ("horizontal", "vertical")
POINTS = ("head", "articulation", "tail")
BODIES = ("front", "rear")
DEVIATIONS = tuple(f"{point}_{plane}" for point in POINTS for plane in PLANES)
TRENDS = tuple(f"{body}_trend_{plane}" for body in BODIES for plane in PLANES)

_POSITION_NOISE = 0.04  # mm
_INCLINOMETER_NOISE = 0.0002  # degrees
_AZIMUTH_NOISE = 0.0012  # degrees

# The Fangbai azimuths move 0.007° a step, which is 1.2 mm over the shield's length, while its
# deviations move 0.18 mm. The excess is taken as an error that wanders as the instrument vibrates.
_AZIMUTH_DRIFT = 0.0077  # degrees per step
_DRIFT_MEMORY = 1.6  # steps
_ERROR_MEMORY = 12.0  # steps


def true_attitude(
    route: Route, timeline: Timeline, motion: Trajectory, shaking: Shaking
) -> Channels:
    """Return the six deviations (mm) and the six angles (degrees), by row."""
    channels, steps = {}, np.arange(len(timeline.advance))
    for point, deviation in zip(POINTS, (motion.head, motion.joint, motion.tail), strict=True):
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
    deviations = {name: read(rng, truth[name], _POSITION_NOISE, 1) for name in DEVIATIONS}
    trends = {}
    for body, ahead, behind, length in (
        ("front", "head", "articulation", machine.face_to_articulation),
        ("rear", "articulation", "tail", machine.articulation_to_tail),
    ):
        for plane in PLANES:
            rise = deviations[f"{ahead}_{plane}"] - deviations[f"{behind}_{plane}"]
            trends[f"{body}_trend_{plane}"] = np.round(rise / length, 2) + 0.0

    # The rear azimuth is worked out from the front one and the joint, so they share their error.
    drift = _AZIMUTH_DRIFT * shaking.unrest * wander(rng, len(shaking.unrest), _DRIFT_MEMORY)
    error = fading_sum(drift, _ERROR_MEMORY)[timeline.step]
    angles = {}
    for body in BODIES:
        for name in (f"{body}_roll", f"{body}_pitch"):
            angles[name] = read(rng, truth[name], _INCLINOMETER_NOISE, 3)
        azimuth = read(rng, truth[f"{body}_azimuth"] + error, _AZIMUTH_NOISE, 3)
        angles[f"{body}_azimuth"] = np.round(_wrapped(azimuth), 3)
    return trends | deviations | angles


def _wrapped(azimuth: Floats) -> Floats:
    # The remainder of a tiny negative angle rounds to 360.0, which the second one takes to 0.
    return azimuth % 360 % 360
