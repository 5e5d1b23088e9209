"""How far each ring floats up in its grout, as a pure function of arrays by ring.

Stage s lasts from the moment ring s clears the tail until the next ring does. In each stage the
rings in fluid grout lift the lining, which bends as a beam on an elastic foundation. Grout flows
under that load, so a ring creeps upwards at

    elastic deflection * fluidity / flow time,    fluidity = sech²(age / setting time)

and keeps what it has gained when the grout has set. Only fluid grout lifts, so within a stage the
deflection fades with the fluidity too. In a standstill no fresh grout comes, and the rings near the
tail set while it still holds them down.

The formulas are Hetényi's for a semi-infinite beam. Distances run back from the held end, and
forces and deflections are positive upwards.
"""

from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import Floats, Indices

REACH = 16  # rings behind the tail that can still move: over a day's advance at the fastest pace

_GRAVITY = 9.81  # m/s²
_CONCRETE_DENSITY = 2.5  # t/m³, reinforced
_CONCRETE_MODULUS = 34.5e6  # kPa, grade C50
_JOINT_EFFICIENCY = 0.01  # bending stiffness over a solid tube's; low, as the joints also slip
_TAIL_HOLD = 4e5  # kN/m, of the brushes and the jack shoes' friction; judged
_MOMENT_PASSED = 0.10  # of the jacks' moment, the tail taking the rest; calibrated to the scatter
_GROUT_BED = 5000.0  # kPa/m, of young grout; judged
_SET = 1e-6  # fluidity below which grout counts as solid
_FLOW_TIME = 0.48  # h for fresh grout to yield one elastic deflection; calibrated to 40 mm

# Grout packed against the flanks drains, and grips the ring by friction. Grout from the upper ports
# only runs down there loosely, so the grip is lost as the middle ports' share falls. The three
# figures are calibrated to 40 mm at an upper-to-middle ratio of 1.7, and 60 mm at 2.0.
_GRIP = 42.0  # kPa, on the third of the circumference that the middle ports serve
_HALF_PACKED = 0.279  # middle ports' share of the grout at which half of the grip is left
_PACKING_RANGE = 0.016  # change of that share over which most of the rest comes or goes
_FULL = 1.3  # grout over void that fills the gap: the least that GB 50446-2017 allows

_PRESSURE_FELT = 20.0  # kPa on the ring per bar of pumping; the pipes lose the rest, as judged


def deflection(
    distance: Floats,
    loads: Floats,
    end_force: Floats,
    end_moment: Floats,
    foundation: Floats,
    rigidity: float,
    hold: float,
) -> Floats:
    """Return (beams, points): how far each beam bends at each `distance`, all in metres.

    `loads` is (beams, points) in kN, at the same distances. Each beam has an `end_force` in kN, an
    `end_moment` in kN·m that is positive where it hogs, and a `foundation` in kN/m². `rigidity` is
    the bending stiffness in kN·m², and `hold` the stiffness of the end's support in kN/m.
    """
    decay = (foundation[:, None] / (4 * rigidity)) ** 0.25
    end_stiffness = foundation[:, None] / (2 * decay)
    wave = np.exp((1j - 1) * decay * distance)
    cosine, sine = wave.real, wave.imag

    def work(shape: Floats) -> Floats:
        total: Floats = np.sum(loads * shape, axis=1, keepdims=True)
        return total

    # An endless beam, and then the force and moment that cut it free at the tail.
    apart = np.exp((1j - 1) * decay[:, :, None] * np.abs(distance - distance[:, None]))
    endless = np.einsum("bij,bj->bi", apart.real + apart.imag, loads)
    free = (endless + work(3 * cosine - sine) * cosine - work(cosine - sine) * sine) / 4

    force, turning = end_force[:, None], decay * end_moment[:, None]
    reaction = (work(cosine) + force - turning) * hold / (hold + end_stiffness)
    bent: Floats = free + (force - reaction) * cosine - turning * (cosine - sine)
    return bent / end_stiffness


@dataclass(frozen=True)
class Conditions:
    """What each ring meets as it leaves the tail."""

    cleared: Floats
    """When it is clear of the tail, h."""
    density: Floats
    """Of its grout, t/m³."""
    filling: Floats
    """Its grout over its void."""
    middle_share: Floats
    """The share of its grout that comes from the middle ports."""
    crown_pressure: Floats
    """Pumping pressure at the upper ports less that at the middle ones, bar."""
    setting_time: Floats
    """Age at which its grout has 42% of its fluidity left, h."""
    ground_bed: Floats
    """Modulus of subgrade reaction of the ground above it, kPa/m."""
    jack_force: Floats
    """Upward part of the jacks' force on the lining, kN."""
    jack_moment: Floats
    """Of the jacks on the lining, positive when the lower ones push harder, kN·m."""
    play: Floats
    """Factor on its rise, for the fit of its own joints."""


@dataclass(frozen=True)
class Rise:
    """Each ring's rise over time."""

    ages: Floats
    """(rings, REACH + 1): its age at the bounds of its stages, h. The last stage has no end."""
    speed: Floats
    """(rings, REACH): its rate of rise in each stage over the square of its fluidity, mm/h."""
    setting_time: Floats

    def at(self, index: Indices, age: Floats) -> Floats:
        """Return the uplift in mm of the rings at `index`, `age` hours after they cleared."""
        setting = self.setting_time[index, None]
        stiffened = np.tanh(np.clip(age[:, None], 0.0, self.ages[index]) / setting)
        fluid_hours = setting * (stiffened - stiffened**3 / 3)  # the integral of sech⁴
        uplift: Floats = np.sum(self.speed[index] * np.diff(fluid_hours), axis=1)
        return uplift

    @property
    def stable(self) -> Floats:
        """Each ring's uplift once its grout has set, mm."""
        rings = len(self.speed)
        return self.at(np.arange(rings, dtype=np.int64), np.full(rings, np.inf))


def net_buoyancy(machine: Machine, density: Floats) -> Floats:
    """Return the weight of the grout displaced less the lining's, kN/m, for `density` in t/m³."""
    outer, inner = np.pi / 4 * np.array([machine.lining_diameter, machine.bore]) ** 2
    lift: Floats = _GRAVITY * (density * outer - _CONCRETE_DENSITY * (outer - inner))
    return lift


def rise(machine: Machine, rings: Conditions) -> Rise:
    """Return the rise of all but the last `REACH` rings, which only load those before them."""
    count, diameter = len(rings.cleared), machine.lining_diameter
    places = np.arange(REACH)
    # By stage and place behind the tail: the ring that is there, and how fluid its grout is.
    behind = np.arange(count)[:, None] - places
    there = np.maximum(behind, 0)
    age = rings.cleared[:, None] - rings.cleared[there]
    fluidity = (1 - np.tanh(age / rings.setting_time[there]) ** 2) * (behind >= 0)

    def pooled(values: Floats) -> Floats:
        """Return the mean over the fluid grout, which is one body along the lining."""
        mean: Floats = np.average(values[there], axis=1, weights=fluidity)
        return mean

    packing = (1 + np.tanh((pooled(rings.middle_share) - _HALF_PACKED) / _PACKING_RANGE)) / 2
    grip = _GRIP * np.pi * diameter / 3 * packing * np.minimum(pooled(rings.filling) / _FULL, 1.0)
    # The upper ports serve a third of the circumference too, whose chord is √3/2 diameters.
    pressing = _PRESSURE_FELT * rings.crown_pressure * diameter * np.sqrt(3) / 2
    lift = (net_buoyancy(machine, rings.density) - pressing)[there] - grip[:, None]

    inertia = np.pi / 64 * (diameter**4 - machine.bore**4)
    bent = deflection(
        distance=(places + 1.0) * machine.ring_width,
        loads=np.maximum(lift, 0.0) * fluidity * machine.ring_width,
        end_force=rings.jack_force,
        end_moment=_MOMENT_PASSED * rings.jack_moment,
        foundation=diameter / (1 / _GROUT_BED + 1 / pooled(rings.ground_bed)),
        rigidity=_JOINT_EFFICIENCY * _CONCRETE_MODULUS * inertia,
        hold=_TAIL_HOLD,
    )

    speed = 1000 * bent / np.maximum(fluidity, _SET) / _FLOW_TIME
    done = count - REACH
    stages = np.arange(done)[:, None] + places
    ages = rings.cleared[stages] - rings.cleared[:done, None]
    return Rise(
        ages=np.column_stack([ages, np.full(done, np.inf)]),
        speed=speed[stages, places] * rings.play[:done, None],
        setting_time=rings.setting_time[:done],
    )
