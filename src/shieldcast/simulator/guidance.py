"""The guidance system: the shield's true attitude, and what is displayed of it.

Noise levels are calibrated to the persistence errors reported for the Fangbai drive.
"""

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.channels import BODIES, DEVIATIONS, PLANES, STATIONS
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.route import Route, Trajectory
from shieldcast.simulator.series import Channels, gauss_markov, leaky_sum, rounded
from shieldcast.simulator.shaking import Shaking
from shieldcast.simulator.timeline import Timeline

_POSITION_NOISE = 0.04  # mm
_INCLINOMETER_NOISE = 0.0002  # degrees
_AZIMUTH_NOISE = 0.0012  # degrees

# The Fangbai azimuths move 0.007° a step, which is 1.2 mm over the shield's length, while its
# deviations move 0.18 mm. The excess is taken as an error that wanders as the instrument vibrates.
_AZIMUTH_DRIFT = 0.0077  # degrees per step
_DRIFT_MEMORY = 1.6  # steps
_ERROR_MEMORY = 12.0  # steps


def true_attitude(route: Route, motion: Trajectory, shaking: Shaking, steps: Indices) -> Channels:
    """Return the six deviations (mm) and the six angles (degrees) after each of `steps`."""
    channels = {}
    for point, deviation in zip(STATIONS, (motion.head, motion.joint, motion.tail), strict=True):
        channels[f"{point}_horizontal"] = deviation.real[steps]
        channels[f"{point}_vertical"] = deviation.imag[steps]
    for body, roll, heading in (
        ("front", shaking.front_roll, motion.front_heading(steps)),
        ("rear", shaking.rear_roll, motion.rear_heading(steps)),
    ):
        channels[f"{body}_roll"] = roll[steps]
        channels[f"{body}_pitch"] = np.degrees(np.arctan(heading.imag / 1000))
        channels[f"{body}_azimuth"] = _wrapped(route.azimuth(heading))
    return channels


def draw_guidance_errors(
    timeline: Timeline, shaking: Shaking, rng: np.random.Generator
) -> Channels:
    """Draw the error of each deviation (mm) and each angle (degrees), by row."""
    rows = len(timeline.step)
    errors = {name: _POSITION_NOISE * rng.standard_normal(rows) for name in DEVIATIONS}
    # The rear azimuth is worked out from the front one and the joint, so they share their error.
    drift = _AZIMUTH_DRIFT * shaking.unrest * gauss_markov(rng, len(shaking.unrest), _DRIFT_MEMORY)
    shared = leaky_sum(drift, _ERROR_MEMORY)[timeline.step]
    for body in BODIES:
        for name in (f"{body}_roll", f"{body}_pitch"):
            errors[name] = _INCLINOMETER_NOISE * rng.standard_normal(rows)
        errors[f"{body}_azimuth"] = shared + _AZIMUTH_NOISE * rng.standard_normal(rows)
    return errors


def guidance_channels(machine: Machine, truth: Channels, errors: Channels) -> Channels:
    """Return the trends (mm/m), deviations (mm) and angles (degrees) as displayed."""
    deviations = {name: rounded(truth[name] + errors[name], 1) for name in DEVIATIONS}
    trends = {}
    for body, ahead, behind, length in (
        ("front", "head", "articulation", machine.face_to_articulation),
        ("rear", "articulation", "tail", machine.articulation_to_tail),
    ):
        for plane in PLANES:
            rise = deviations[f"{ahead}_{plane}"] - deviations[f"{behind}_{plane}"]
            trends[f"{body}_trend_{plane}"] = rounded(rise / length, 2)

    angles = {
        name: rounded(truth[name] + errors[name], 3) for name in truth if name not in deviations
    }
    for name in (f"{body}_azimuth" for body in BODIES):
        angles[name] = np.round(_wrapped(angles[name]), 3)
    return trends | deviations | angles


def _wrapped(azimuth: Array) -> Array:
    # The remainder of a tiny negative angle rounds to 360.0, which the second one takes to 0.
    return azimuth % 360 % 360
