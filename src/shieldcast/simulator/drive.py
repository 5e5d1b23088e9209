"""One simulated drive, from the route and the ground to the logged table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from shieldcast.simulator.faults import FAULTS, add_faults
from shieldcast.simulator.ground import STRATA, Stratum, draw_ground
from shieldcast.simulator.guidance import guidance_channels, true_attitude
from shieldcast.simulator.hydraulics import hydraulic_channels
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.operator import HumanOperator, Operator
from shieldcast.simulator.route import SECTIONS, Route
from shieldcast.simulator.shaking import draw_shaking
from shieldcast.simulator.shield import move_shield
from shieldcast.simulator.support import support_channels
from shieldcast.simulator.timeline import draw_timeline

_START = datetime(2024, 3, 4, 7)  # the start of a day shift
_PARTS = (
    "ground",
    "timeline",
    "shaking",
    "operator",
    "hydraulics",
    "support",
    "guidance",
    "faults",
)


@dataclass(frozen=True)
class SimulatedDrive:
    """A simulated log, and what no real log can tell."""

    log: pl.DataFrame
    """`time`, `ring`, `chainage` of the face (m) and the channels, as a logger would hold them."""
    truth: pl.DataFrame
    """Row for row with `log`: the 12 attitude channels without noise, `section` and `fault`."""
    machine: Machine
    route: Route


def simulate(
    rings: int = 1480,
    seed: int = 0,
    *,
    faults: bool = True,
    start_azimuth: float | None = None,
    radius: float = 350.0,
    machine: Machine | None = None,
    strata: Sequence[Stratum] = STRATA,
    operator: Operator | None = None,
) -> SimulatedDrive:
    """Simulate a drive along a straight, a right curve and a left curve.

    `start_azimuth` is the straight's, in degrees. By default the drive crosses north in both
    curves, the second time within its last 15%. `radius` is the curves', in metres. The ground is
    drawn from `strata`, and `operator` takes the place of the human-like crews.

    Each part draws from its own stream of `seed`. So `faults=False` changes only the faulty
    readings, and another operator meets the same ground, stoppages and shaking.
    """
    if rings < 1:
        raise ValueError(f"rings must be at least 1, not {rings}.")
    if seed < 0:
        raise ValueError(f"seed cannot be negative, as {seed} is.")
    if not radius > 0:
        raise ValueError(f"radius must be positive, not {radius}.")
    if start_azimuth is not None and not math.isfinite(start_azimuth):
        raise ValueError(f"start_azimuth must be a number of degrees, not {start_azimuth}.")
    if not strata:
        raise ValueError("strata must hold at least one stratum.")

    rng = dict(zip(_PARTS, np.random.default_rng(seed).spawn(len(_PARTS)), strict=True))
    if machine is None:
        machine = Machine()
    if operator is None:
        operator = HumanOperator(machine, rng["operator"])

    route = Route(rings * machine.ring_width, radius, start_azimuth)
    profile = draw_ground(route.length, strata, rng["ground"])
    timeline = draw_timeline(rings, machine.ring_width, profile, rng["timeline"])
    ground = profile.at(timeline.chainage)
    shaking = draw_shaking(timeline, ground, rng["shaking"])
    motion = move_shield(machine, route, timeline, ground, shaking, operator)

    attitude = true_attitude(route, timeline, motion, shaking)
    guidance = guidance_channels(machine, timeline, attitude, shaking, rng["guidance"])
    flags = (
        add_faults(guidance, timeline, rng["faults"]) if faults else np.zeros_like(timeline.step)
    )

    chainage = timeline.chainage[timeline.step]
    log = {
        "time": np.datetime64(_START, "us") + timeline.seconds.astype("timedelta64[s]"),
        "ring": timeline.ring,
        "chainage": np.round(chainage, 3),
        **hydraulic_channels(machine, timeline, ground, motion, rng["hydraulics"]),
        **support_channels(machine, timeline, ground, rng["support"]),
        **guidance,
    }
    truth = pl.DataFrame(attitude).with_columns(
        section=pl.Series(SECTIONS).gather(route.section(chainage)),
        fault=pl.Series(FAULTS, dtype=pl.String).gather(flags),
    )
    return SimulatedDrive(pl.DataFrame(log), truth, machine, route)
