"""How the crews support the ground: the face pressure, and the grout at each port, ring by ring."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shieldcast.arrays import Array, Indices
from shieldcast.simulator.ground import Case, HighRatio, TrueGround, WetGround
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import Channels, gauss_markov, lagged, measured
from shieldcast.simulator.timeline import Timeline

UPPER, MIDDLE, LOWER = [0, 5], [1, 4], [2, 3]  # positions of the ports at each level
_LEVEL = [0, 1, 2, 2, 1, 0]  # each port's level, from the top

# Upper over middle volume. The usual and the high ratio are the uplift paper's.
_USUAL_RATIO = 1.7
_HIGH_RATIO = 2.0
_CAREFUL_RATIO = 1.58  # in wet ground: the low end of the usual drift
_LOWER_SHARE = 0.18  # of the total; grout runs down by itself, so crews pump least at the invert
USUAL_DENSITY = 1.8  # t/m³, typical of a single-component mortar
_DENSITIES = (1.0, 2.5)  # t/m³, from water to concrete

# Relative spreads. Together they scatter the ratio by 12%, where real logs show 10 to 20%.
_RING_ERROR = 0.065  # of each level, and again of each port
_DRIFT = (0.035, 40.0)  # of the ratio, and the rings over which it changes
_SHIFT_HABIT = 0.025  # of the ratio
_DENSITY_HABIT = 0.012  # from shift to shift
_DENSITY_ERROR = 0.008  # from ring to ring
_BATCH_QUALITY = 0.025  # of the setting time, from one shift's mix to the next

_LOGGED_PORTS = sorted(UPPER + MIDDLE)  # the four of six that the Fangbai log holds
_GROUT_HEAD = 0.18  # bar per metre of depth, for a density of 1.8 t/m³
_FILLING = (1.3, 1.8)  # grout over void; GB 50446-2017 allows 1.3 to 2.5
_FLOW_INDEX = 0.5  # power of the flow that pumping pressure follows; mortar thins under shear

# Typical margins over the water pressure, bar.
_FACE_MARGIN = 0.2
_GROUT_MARGIN = 0.6
_PUMPING = 1.0


@dataclass(frozen=True)
class GroutOrder:
    """How to grout, from the excavation logged as `from_ring` until the next order.

    Parameters
    ----------
    from_ring : int
        The order holds from this ring.
    volumes : tuple[float, ...]
        Ports 1 to 6 take these volumes, in m³ per ring.
    density : float | None
        It is in t/m³. None leaves the mix to the crews.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> order = simulator.GroutOrder(2, (2.4, 1.8, 0.9, 0.9, 1.8, 2.4), density=1.9)
    >>> round(simulator.simulate(rings=3, grouting=[order]).grout["grout_density"][-1], 1)
    1.9
    """

    from_ring: int
    volumes: tuple[float, ...]
    density: float | None = None

    def __post_init__(self) -> None:
        if self.from_ring < 1:
            raise ValueError(f"from_ring must be at least 1, not {self.from_ring}.")
        volumes = self.volumes
        if len(volumes) != len(_LEVEL) or not (min(volumes) >= 0 and 0 < sum(volumes) < math.inf):
            raise ValueError(
                f"volumes must be six finite m³, none negative and not all zero, not {volumes}."
            )
        if self.density is not None and not _DENSITIES[0] <= self.density <= _DENSITIES[1]:
            raise ValueError(f"density must lie between 1.0 and 2.5 t/m³, not {self.density}.")


@dataclass(frozen=True)
class GroutRecord:
    """What is pumped while each ring is excavated.

    Attributes
    ----------
    volumes : ndarray
        They are (rings, 6), in m³.
    flow : ndarray
        This is each port's volume over what usual practice would give it.
    density : ndarray
        It is in t/m³.
    slowness : ndarray
        This is the batch's setting time over the usual one. No log records it.
    """

    volumes: Array
    flow: Array
    density: Array
    slowness: Array


def draw_grouting(
    timeline: Timeline,
    demand: Array,
    cases: Sequence[Case],
    orders: Sequence[GroutOrder],
    rng: np.random.Generator,
) -> GroutRecord:
    """Share each ring's `demand` (m³) among the ports, except where an order says otherwise.

    The same numbers are drawn whatever the cases and orders.
    """
    rings = len(demand)
    ring: Indices = np.arange(1, rings + 1, dtype=np.int64)
    shift = timeline.shift[timeline.advancing][timeline.first_steps]

    def by_shift(spread: float) -> Array:
        return rng.lognormal(0.0, spread, int(shift[-1]) + 1)[shift]

    usual = _USUAL_RATIO * np.exp(_DRIFT[0] * gauss_markov(rng, rings, _DRIFT[1]))
    ratio = np.select(
        [HighRatio.covers(cases, ring), WetGround.covers(cases, ring)],
        [_HIGH_RATIO, _CAREFUL_RATIO],
        usual,
    )
    errors = rng.lognormal(0.0, _RING_ERROR, (rings, 3))[:, _LEVEL]
    errors *= rng.lognormal(0.0, _RING_ERROR, errors.shape)
    shares = _shares(ratio * by_shift(_SHIFT_HABIT)) * errors
    volumes = demand[:, None] * shares / shares.sum(axis=1, keepdims=True)
    usual_density = USUAL_DENSITY * by_shift(_DENSITY_HABIT)

    density = usual_density.copy()
    for order in sorted(orders, key=lambda order: order.from_ring):
        since = slice(order.from_ring - 1, None)
        volumes[since] = np.array(order.volumes) * errors[since]
        density[since] = usual_density[since] if order.density is None else order.density
    return GroutRecord(
        volumes=volumes,
        flow=volumes / (demand[:, None] * _shares(np.array([_USUAL_RATIO]))),
        density=density * rng.lognormal(0.0, _DENSITY_ERROR, rings),
        slowness=by_shift(_BATCH_QUALITY),
    )


def _shares(ratio: Array) -> Array:
    """Return (rings, 6): each port's share of the grout, for an upper-to-middle `ratio`."""
    middle = (1 - _LOWER_SHARE) / (1 + ratio)
    levels = np.column_stack([ratio * middle, middle, np.full_like(middle, _LOWER_SHARE)])
    return levels[:, _LEVEL] / 2


@dataclass(frozen=True)
class Support:
    """What holds the ground up, as logged and as pumped.

    Attributes
    ----------
    channels : dict
        By row, they hold the face and grout pressures in bar, and the ring's grout so far in m³.
    ports : dict
        By row, they hold the ring's grout so far at each port in m³, and its density in t/m³.
    grouting : GroutRecord
        This is what was pumped for each ring.
    crown_pressure : ndarray
        By ring, this is the pumping pressure at the upper ports less that at the middle ones, in
        bar.
    """

    channels: Channels
    ports: Channels
    grouting: GroutRecord
    crown_pressure: Array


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
    face = water + _FACE_MARGIN + (0.01 + 0.03 * working) * gauss_markov(rng, rows, 8.0)
    channels = {"face_pressure": measured(rng, face, 0.005, 2)}

    pumping, noise = {}, {}
    for port in _LOGGED_PORTS:
        pumping[port] = _PUMPING * working * np.exp(0.25 * gauss_markov(rng, rows, 40.0))
        noise[port] = 0.03 * rng.standard_normal(rows)

    steps = len(timeline.advance)
    filling = np.interp(gauss_markov(rng, steps, 600.0), [-2.5, 2.5], _FILLING)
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
