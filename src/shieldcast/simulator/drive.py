"""One simulated drive, from the route and the ground to the logged table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from shieldcast.simulator.conditions import Conditions
from shieldcast.simulator.faults import FAULTS, draw_faults
from shieldcast.simulator.ground import STRATA, Case, Stratum, draw_ground, draw_soil, investigate
from shieldcast.simulator.grouting import GroutOrder, draw_support
from shieldcast.simulator.guidance import draw_guidance_errors, true_attitude
from shieldcast.simulator.jacks import Tail, articulation_channels, draw_gap_errors, draw_hydraulics
from shieldcast.simulator.lining import Lining, Surveying, build_lining, take_readings
from shieldcast.simulator.logger import Logger
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.operator import HumanOperator, Operator
from shieldcast.simulator.route import SECTIONS, Route, Trajectory
from shieldcast.simulator.shaking import draw_shaking
from shieldcast.simulator.shield import move_shield
from shieldcast.simulator.timeline import clock, draw_timeline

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
_AS_AT_FANGBAI = Conditions()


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
    conditions: Conditions = _AS_AT_FANGBAI,
    on_axis: bool = False,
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
    conditions : Conditions
        Restoring ground, lurches, station errors and faulty gauges. Default: none of them.
    on_axis : bool
        Whether the crews aim at the design axis, and not each shift at a line of its own.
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
    shaking = draw_shaking(timeline, ground, conditions, rng["shaking"])
    hydraulics = draw_hydraulics(machine, timeline, ground, rng["hydraulics"])

    motion = Trajectory.on_axis(machine, route, timeline)
    tail = Tail(motion, timeline, hydraulics.misfit)
    errors = draw_guidance_errors(timeline, shaking, rng["guidance"])
    errors |= draw_gap_errors(machine, timeline, rng["gaps"])
    spoilt = draw_faults(machine, timeline, conditions, rng["faults"], of_guidance=faults)
    logger = Logger(route, timeline, motion, tail, shaking, hydraulics, errors, spoilt)
    crews = HumanOperator(machine, rng["operator"], on_axis=on_axis)
    move_shield(logger, ground, conditions, crews, operator, handover)

    support = draw_support(
        machine, timeline, ground, cases, grouting, rng["support"], rng["grouting"]
    )
    soil = draw_soil(machine, profile, strata, cases, rng["soil"])
    lining = build_lining(machine, timeline, ground, motion, support, soil, rng["lining"])
    readings = take_readings(timeline, lining, surveying, rng["survey"])

    logged = logger.read(0, len(timeline.step))
    gaps = logged.select("^tail_gap_.*$")
    guidance = logged.select("^.*_(horizontal|vertical|roll|pitch|azimuth)$")
    joint = articulation_channels(machine, timeline, motion, hydraulics.load, rng["hydraulics"])
    jacks = logged.drop(*gaps.columns, *guidance.columns)
    truth = pl.DataFrame(true_attitude(route, motion, shaking, timeline.step)).with_columns(
        section=pl.Series(SECTIONS).gather(route.section(timeline.chainage[timeline.step])),
        fault=pl.Series(FAULTS, dtype=pl.String).gather(spoilt.flags),
    )
    survey = {
        "ring": readings.ring,
        "time": clock(readings.seconds),
        "shield_ring": readings.shield_ring,
        "uplift": readings.uplift,
    }
    return SimulatedDrive(
        log=jacks.hstack(pl.DataFrame(joint | support.channels)).hstack(guidance),
        truth=truth,
        machine=machine,
        route=route,
        grout=logged.select("time", "ring").hstack(pl.DataFrame(support.ports)),
        survey=pl.DataFrame(survey),
        ground=pl.DataFrame(investigate(soil, rng["investigation"])),
        rings=_ring_truth(lining, cases),
        gaps=gaps,
        axis=pl.DataFrame(route.points()),
    )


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
