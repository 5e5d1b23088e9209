"""The logged channels of ground support: slurry at the face, and grout behind the tail."""

import numpy as np

from shieldcast.simulator.ground import Ground
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import Channels, lagged, read, wander
from shieldcast.simulator.timeline import Timeline

# The four of six ports that the Fangbai log holds, in degrees clockwise from the crown.
_PORT_BEARINGS = {1: 30.0, 2: 90.0, 5: 270.0, 6: 330.0}
_GROUT_HEAD = 0.18  # bar per metre of depth, for a density of 1.8 t/m³
_FILLING = (1.3, 1.8)  # grout over void; GB 50446-2017 allows 1.3 to 2.5

# Typical margins over the water pressure, bar.
_FACE_MARGIN = 0.2
_GROUT_MARGIN = 0.6
_PUMPING = 1.0


def support_channels(
    machine: Machine, timeline: Timeline, ground: Ground, rng: np.random.Generator
) -> Channels:
    """Return face and grout pressures (bar) and the ring's grout so far (m³), by row."""
    rows = len(timeline.step)
    water = ground.water_pressure[timeline.step]
    working = lagged(timeline.advancing.astype(np.float64), 2.5)
    face = water + _FACE_MARGIN + (0.01 + 0.03 * working) * wander(rng, rows, 8.0)
    channels = {"face_pressure": read(rng, face, 0.005, 2)}

    for port, bearing in _PORT_BEARINGS.items():
        height = machine.lining_diameter / 2 * np.cos(np.radians(bearing))
        pumping = _PUMPING * working * np.exp(0.25 * wander(rng, rows, 40.0))
        pressure = water + _GROUT_MARGIN - _GROUT_HEAD * height + pumping
        channels[f"grout_pressure_{port}"] = read(rng, pressure, 0.03, 2)

    ring = timeline.step_ring - 1
    void = np.pi / 4 * (machine.diameter**2 - machine.lining_diameter**2) * timeline.advance
    filling = np.interp(wander(rng, len(ring), 600.0), [-2.5, 2.5], _FILLING)
    pumped = void * filling
    total = np.cumsum(pumped)
    volume = total - (total - pumped)[timeline.first_steps][ring]
    channels["grout_volume"] = np.round(volume, 2)[timeline.step]
    return channels
