"""The logged channels of ground support: slurry at the face, and grout behind the tail."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.cases import Case
from shieldcast.simulator.ground import TrueGround
from shieldcast.simulator.grouting import MIDDLE, UPPER, GroutOrder, GroutRecord, draw_grouting
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import Channels, Floats, lagged, read, wander
from shieldcast.simulator.timeline import Timeline

_LOGGED_PORTS = sorted(UPPER + MIDDLE)  # the four of six that the Fangbai log holds
_GROUT_HEAD = 0.18  # bar per metre of depth, for a density of 1.8 t/m³
_FILLING = (1.3, 1.8)  # grout over void; GB 50446-2017 allows 1.3 to 2.5
_FLOW_INDEX = 0.5  # power of the flow that pumping pressure follows; mortar thins under shear

# Typical margins over the water pressure, bar.
_FACE_MARGIN = 0.2
_GROUT_MARGIN = 0.6
_PUMPING = 1.0


@dataclass(frozen=True)
class Support:
    """What holds the ground up, as logged and as pumped."""

    channels: Channels
    """By row: face and grout pressures (bar), and the ring's grout so far (m³)."""
    ports: Channels
    """By row: the ring's grout so far at each port (m³), and its density (t/m³)."""
    grouting: GroutRecord
    crown_pressure: Floats
    """By ring: pumping pressure at the upper ports less that at the middle ones, bar."""


def draw_support(
    machine: Machine,
    timeline: Timeline,
    ground: TrueGround,
    cases: Sequence[Case],
    orders: Sequence[GroutOrder],
    rng: np.random.Generator,
    crews: np.random.Generator,
) -> Support:
    """Draw the pressures and the ground's demand for grout from `rng`, its split from `crews`."""
    rows = len(timeline.step)
    water = ground.water_pressure[timeline.step]
    working = lagged(timeline.advancing.astype(np.float64), 2.5)
    face = water + _FACE_MARGIN + (0.01 + 0.03 * working) * wander(rng, rows, 8.0)
    channels = {"face_pressure": read(rng, face, 0.005, 2)}

    pumping, noise = {}, {}
    for port in _LOGGED_PORTS:
        pumping[port] = _PUMPING * working * np.exp(0.25 * wander(rng, rows, 40.0))
        noise[port] = 0.03 * rng.standard_normal(rows)

    steps = len(timeline.advance)
    filling = np.interp(wander(rng, steps, 600.0), [-2.5, 2.5], _FILLING)
    pumped = machine.void_area * timeline.advance * filling
    demand = np.add.reduceat(pumped, timeline.first_steps)
    grouting = draw_grouting(timeline, demand, cases, orders, crews)

    ring = timeline.ring - 1
    for port in _LOGGED_PORTS:
        height = machine.lining_diameter / 2 * np.cos(np.radians(machine.grout_bearings[port]))
        pumping[port] *= (grouting.flow[:, port] ** _FLOW_INDEX)[ring]
        pressure = water + _GROUT_MARGIN - _GROUT_HEAD * height + pumping[port]
        channels[f"grout_pressure_{port + 1}"] = np.round(pressure + noise[port], 2)
    upper, middle = (np.mean([pumping[p] for p in level], axis=0) for level in (UPPER, MIDDLE))

    running = np.cumsum(pumped)
    so_far = running[timeline.step] - (running - pumped)[timeline.first_steps][ring]
    total = grouting.volumes.sum(axis=1)
    channels["grout_volume"] = volume = np.round(so_far * (total / demand)[ring], 2)
    ports = {
        f"grout_volume_{number}": np.round(volume * (volumes / total)[ring], 4)
        for number, volumes in enumerate(grouting.volumes.T, start=1)
    }
    ports["grout_density"] = np.round(grouting.density, 3)[ring]
    crown_pressure = timeline.ring_mean((upper - middle)[timeline.advancing])
    return Support(channels, ports, grouting, crown_pressure)
