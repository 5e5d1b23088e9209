"""One simulated drive, from the route and the ground to the logged table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from shieldcast.arrays import Indices
from shieldcast.simulator.ground import STRATA, Case, Stratum, draw_ground, draw_soil, investigate
from shieldcast.simulator.grouting import GroutOrder, draw_support
from shieldcast.simulator.guidance import FAULTS, add_faults, guidance_channels, true_attitude
from shieldcast.simulator.jacks import Tail, draw_hydraulics, gap_channels, hydraulic_channels
from shieldcast.simulator.lining import Lining, Surveying, build_lining, take_readings
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.operator import HumanOperator, Instruments, Operator
from shieldcast.simulator.route import SECTIONS, Route, Trajectory
from shieldcast.simulator.shield import draw_shaking, move_shield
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
    "grouting",
    "soil",
    "investigation",
    "lining",
    "survey",
    "gaps",
)
_EVERY_READING = Surveying()


@dataclass(frozen=True)
class SimulatedDrive:
    """A simulated log, and the truth that no real log can tell.

    Attributes
    ----------
    log : DataFrame
        It holds `time`, `ring`, the `chainage` of the face in m, and the channels as a logger would
        hold them.
    truth : DataFrame
        Row for row with `log`, it holds the 12 attitude channels without noise, `section` and
        `fault`.
    machine : Machine
        This is the shield that was driven.
    route : Route
        This is the design axis.
    grout : DataFrame
        Row for row with `log`, it holds `time`, `ring`, each port's counter in m³ and the density
        in t/m³.
    survey : DataFrame
        It holds the readings taken by the end of the log: `ring`, `time`, `shield_ring`, and
        `uplift` in mm.
    ground : DataFrame
        It holds `chainage` in m and the nine ground channels, as the site investigation reports
        them.
    rings : DataFrame
        It holds the truth by built ring: `ring`, the `chainage` of its middle in m, its stable
        `uplift` in mm, `water_content` in %, the `upper_middle_ratio` of its grout, and the name of
        its `case`, if any. Its deviations from the design axis, in mm, are `built_horizontal` and
        `built_vertical` as it is built, and `final_vertical` once it has risen.
    gaps : DataFrame
        Row for row with `log`, it holds `tail_gap_1` to `tail_gap_4` in mm, as an instrument reads
        them.
    axis : DataFrame
        It holds the design axis at every metre: `chainage`, `easting`, `northing` and `elevation`,
        in m.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> simulator.simulate(rings=3).survey.columns
    ['ring', 'time', 'shield_ring', 'uplift']
    """

    log: pl.DataFrame
    truth: pl.DataFrame
    machine: Machine
    route: Route
    grout: pl.DataFrame
    survey: pl.DataFrame
    ground: pl.DataFrame
    rings: pl.DataFrame
    gaps: pl.DataFrame
    axis: pl.DataFrame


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
    handover: int = 1,
    cases: Sequence[Case] = (),
    grouting: Sequence[GroutOrder] = (),
    surveying: Surveying = _EVERY_READING,
) -> SimulatedDrive:
    """Simulate a drive along a straight, a right curve and a left curve.

    Each part draws from its own stream of `seed`. So ``faults=False`` changes only the faulty
    readings, and another operator or order meets the same ground, stoppages and noise.

    Parameters
    ----------
    rings : int
        The length of the drive, in rings.
    seed : int
        The same seed gives the same drive.
    faults : bool
        Whether the guidance system drops out, freezes, spikes and steps.
    start_azimuth : float, optional
        The azimuth of the straight, in degrees. By default the drive crosses north in both curves,
        the second time within its last 15%.
    radius : float
        The radius of both curves, in m.
    machine : Machine, optional
        The shield. Default: that of the Fangbai drive.
    strata : list of Stratum
        The kinds of ground from which the drive's is drawn.
    operator : Operator, optional
        Something that steers in place of the human-like crews.
    handover : int
        The first ring that `operator` excavates.
    cases : list of Case
        Causes of high uplift to plant.
    grouting : list of GroutOrder
        Orders to the grouting crews.
    surveying : Surveying
        Which readings the surveyor takes.

    Returns
    -------
    SimulatedDrive
        The log, the survey, the ground and the axis, with the truth behind them.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> simulator.simulate(rings=3, seed=1).log["ring"].max()
    3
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
    if not 1 <= handover <= rings:
        raise ValueError(f"handover must be one of the {rings} rings, not {handover}.")
    for case in cases:
        if case.first_ring > rings:
            raise ValueError(f"cases must begin within the {rings} rings, and {case} does not.")

    rng = dict(zip(_PARTS, np.random.default_rng(seed).spawn(len(_PARTS)), strict=True))
    if machine is None:
        machine = Machine()

    route = Route(rings * machine.ring_width, radius, start_azimuth)
    profile = draw_ground(route.length, strata, machine.size, rng["ground"])
    timeline = draw_timeline(rings, machine.ring_width, profile, rng["timeline"])
    ground = profile.at(timeline.chainage)
    shaking = draw_shaking(timeline, ground, rng["shaking"])
    hydraulics = draw_hydraulics(machine, timeline, ground, rng["hydraulics"])

    motion = Trajectory.on_axis(machine, route, timeline)
    tail = Tail(motion, timeline, hydraulics.misfit)
    instruments = Instruments(motion, tail, hydraulics.mean_pressure[timeline.advancing])
    crews = HumanOperator(machine, rng["operator"])
    move_shield(instruments, timeline, ground, shaking, crews, operator, handover)

    attitude = true_attitude(route, timeline, motion, shaking)
    guidance = guidance_channels(machine, timeline, attitude, shaking, rng["guidance"])
    flags = (
        add_faults(guidance, timeline, rng["faults"]) if faults else np.zeros_like(timeline.step)
    )

    support = draw_support(
        machine, timeline, ground, cases, grouting, rng["support"], rng["grouting"]
    )
    soil = draw_soil(machine, profile, strata, cases, rng["soil"])
    lining = build_lining(machine, timeline, ground, motion, support, soil, rng["lining"])
    readings = take_readings(timeline, lining, surveying, rng["survey"])

    chainage = timeline.chainage[timeline.step]
    keys = {"time": _times(timeline.seconds), "ring": pl.Series(timeline.ring)}
    log = {
        **keys,
        "chainage": np.round(chainage, 3),
        **hydraulic_channels(timeline, hydraulics, motion, tail, rng["hydraulics"]),
        **support.channels,
        **guidance,
    }
    truth = pl.DataFrame(attitude).with_columns(
        section=pl.Series(SECTIONS).gather(route.section(chainage)),
        fault=pl.Series(FAULTS, dtype=pl.String).gather(flags),
    )
    survey = {
        "ring": readings.ring,
        "time": _times(readings.seconds),
        "shield_ring": readings.shield_ring,
        "uplift": readings.uplift,
    }
    return SimulatedDrive(
        log=pl.DataFrame(log),
        truth=truth,
        machine=machine,
        route=route,
        grout=pl.DataFrame({**keys, **support.ports}),
        survey=pl.DataFrame(survey),
        ground=pl.DataFrame(investigate(soil, rng["investigation"])),
        rings=_ring_truth(lining, cases),
        gaps=pl.DataFrame(gap_channels(machine, timeline, tail, rng["gaps"])),
        axis=pl.DataFrame(route.points()),
    )


def _times(seconds: Indices) -> pl.Series:
    return pl.Series(np.datetime64(_START, "us") + seconds.astype("timedelta64[s]"))


def _ring_truth(lining: Lining, cases: Sequence[Case]) -> pl.DataFrame:
    """Return the table of built rings. Where cases overlap, it names the last one given."""
    name = pl.lit(None, dtype=pl.String)
    for case in cases:
        within = pl.col("ring").is_between(case.first_ring, case.last_ring)
        name = pl.when(within).then(pl.lit(case.name)).otherwise(name)
    columns = {
        "ring": np.arange(1, len(lining.chainage) + 1, dtype=np.int64),
        "chainage": lining.chainage,
        "uplift": lining.rise.stable,
        "water_content": lining.water_content,
        "upper_middle_ratio": lining.ratio,
    }
    return pl.DataFrame(columns).with_columns(
        case=name,
        built_horizontal=lining.built.real,
        built_vertical=lining.built.imag,
        final_vertical=pl.col("uplift") + lining.built.imag,
    )
