"""The built rings: where each lies, how far it floats up in its grout, and its survey.

Ring R is built after the excavation logged as ring R, with its middle `face_to_tail` behind the
face. The tail's seal and its grout ports lie one ring width further back. So the ring comes out
during the second half of excavation R + 1 and the first half of R + 2, and gets the grout of both.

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

from shieldcast.arrays import Array, Indices
from shieldcast.simulator.ground import TrueGround, soil_at
from shieldcast.simulator.grouting import MIDDLE, UPPER, USUAL_DENSITY, Support
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.route import Trajectory
from shieldcast.simulator.series import Channels, Vectors, directions
from shieldcast.simulator.timeline import SHIFT_SECONDS, Timeline

REACH = 16  # rings behind the tail that can still move: over a day's advance at the fastest pace

_GRAVITY = 9.81  # m/s²
_CONCRETE_DENSITY = 2.5  # t/m³, reinforced
_CONCRETE_MODULUS = 34.5e6  # kPa, grade C50
_JOINT_EFFICIENCY = 0.01  # bending stiffness over a solid tube's; low, as the joints also slip
_TAIL_HOLD = 4e5  # kN/m, of the brushes and the jack shoes' friction; judged
_MOMENT_TRANSFERRED = 0.10  # of the jacks' moment; calibrated to the scatter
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

_USUAL_CYCLE = 3.0  # h per ring, at which work is taken to go on after the log ends
_PLAY = 0.035  # relative scatter of uplift between rings; calibrated to the moving average's error
_THINNING = 0.5  # power of the density by which a thinner, wetter mix sets later; judged

_GRAIN_DENSITY = 2.7  # t/m³, typical of soil minerals
_TEST_STRESS = 150.0  # kPa: a compression coefficient is measured between 100 and 200
_RELOADING = 5.0  # stiffness of ground unloaded by excavation over that at first loading; typical

_STABLE_AFTER = 24.0  # h from grouting, as in the uplift paper
_ROUND_MINUTES = (60, 300)  # into the shift, earliest and latest

# GB 50446-2017 surveys rings to ±3 mm, taken as two standard deviations of these two together.
_READING_NOISE = 1.3  # mm
_SETUP_NOISE = 0.75  # mm, shared by a round


def deflection(
    distance: Array,
    loads: Array,
    end_force: Array,
    end_moment: Array,
    foundation: Array,
    rigidity: float,
    hold: float,
) -> Array:
    """Return (beams, points): how far each beam bends at each `distance`, all in metres.

    `loads` is (beams, points) in kN, at the same distances. Each beam has an `end_force` in kN, an
    `end_moment` in kN·m that is positive where it hogs, and a `foundation` in kN/m². `rigidity` is
    the bending stiffness in kN·m², and `hold` the stiffness of the end's support in kN/m.
    """
    decay = (foundation[:, None] / (4 * rigidity)) ** 0.25
    end_stiffness = foundation[:, None] / (2 * decay)
    wave = np.exp((1j - 1) * decay * distance)
    cosine, sine = wave.real, wave.imag

    def work(shape: Array) -> Array:
        total: Array = np.sum(loads * shape, axis=1, keepdims=True)
        return total

    # An endless beam, and then the force and moment that cut it free at the tail.
    apart = np.exp((1j - 1) * decay[:, :, None] * np.abs(distance - distance[:, None]))
    endless = np.einsum("bij,bj->bi", apart.real + apart.imag, loads)
    free = (endless + work(3 * cosine - sine) * cosine - work(cosine - sine) * sine) / 4

    force, turning = end_force[:, None], decay * end_moment[:, None]
    reaction = (work(cosine) + force - turning) * hold / (hold + end_stiffness)
    bent: Array = free + (force - reaction) * cosine - turning * (cosine - sine)
    return bent / end_stiffness


@dataclass(frozen=True)
class Surroundings:
    """What each ring meets as it leaves the tail.

    Attributes
    ----------
    cleared : ndarray
        It is clear of the tail at this hour.
    density : ndarray
        Its grout has this density, in t/m³.
    filling : ndarray
        This is its grout over its void.
    middle_share : ndarray
        This share of its grout comes from the middle ports.
    crown_pressure : ndarray
        This is the pumping pressure at the upper ports less that at the middle ones, in bar.
    setting_time : ndarray
        At this age, in hours, its grout has 42% of its fluidity left.
    ground_bed : ndarray
        This is the modulus of subgrade reaction of the ground above it, in kPa/m.
    jack_force : ndarray
        The jacks push the lining up with this force, in kN.
    jack_moment : ndarray
        The jacks put this moment on the lining, in kN·m. It is positive when the lower ones push
        harder.
    play : ndarray
        This factor scales its rise, for the fit of its own joints.
    """

    cleared: Array
    density: Array
    filling: Array
    middle_share: Array
    crown_pressure: Array
    setting_time: Array
    ground_bed: Array
    jack_force: Array
    jack_moment: Array
    play: Array


@dataclass(frozen=True)
class Rise:
    """Each ring's rise over time.

    Attributes
    ----------
    ages : ndarray
        They are (rings, REACH + 1): its age at the bounds of its stages, in hours. The last stage
        has no end.
    speed : ndarray
        It is (rings, REACH): its rate of rise in each stage over the square of its fluidity, in
        mm/h.
    setting_time : ndarray
        It is as in `Surroundings`.
    """

    ages: Array
    speed: Array
    setting_time: Array

    def at(self, index: Indices, age: Array) -> Array:
        """Return the uplift in mm of the rings at `index`, `age` hours after they cleared."""
        setting = self.setting_time[index, None]
        stiffened = np.tanh(np.clip(age[:, None], 0.0, self.ages[index]) / setting)
        fluid_hours = setting * (stiffened - stiffened**3 / 3)  # the integral of sech⁴
        uplift: Array = np.sum(self.speed[index] * np.diff(fluid_hours), axis=1)
        return uplift

    @property
    def stable(self) -> Array:
        """Return each ring's uplift once its grout has set, mm."""
        rings = len(self.speed)
        return self.at(np.arange(rings, dtype=np.int64), np.full(rings, np.inf))


def net_buoyancy(machine: Machine, density: Array) -> Array:
    """Return the weight of the grout displaced less the lining's, kN/m, for `density` in t/m³."""
    outer, inner = np.pi / 4 * np.array([machine.lining_diameter, machine.bore]) ** 2
    lift: Array = _GRAVITY * (density * outer - _CONCRETE_DENSITY * (outer - inner))
    return lift


def rise(machine: Machine, rings: Surroundings) -> Rise:
    """Return the rise of all but the last `REACH` rings, which only load those before them."""
    count, diameter = len(rings.cleared), machine.lining_diameter
    places = np.arange(REACH)
    # By stage and place behind the tail: the ring that is there, and how fluid its grout is.
    behind = np.arange(count)[:, None] - places
    there = np.maximum(behind, 0)
    age = rings.cleared[:, None] - rings.cleared[there]
    fluidity = (1 - np.tanh(age / rings.setting_time[there]) ** 2) * (behind >= 0)

    def pooled(values: Array) -> Array:
        """Return the mean over the fluid grout, which is one body along the lining."""
        mean: Array = np.average(values[there], axis=1, weights=fluidity)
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
        end_moment=_MOMENT_TRANSFERRED * rings.jack_moment,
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


@dataclass(frozen=True)
class Lining:
    """The truth by built ring.

    Attributes
    ----------
    chainage : ndarray
        Its middle is at this chainage, in m.
    built : ndarray of complex
        This is its deviation from the design axis as built, which is the tail's at that moment, in
        mm.
    water_content : ndarray
        The soil around it holds this much water, in %.
    ratio : ndarray
        This is its grout from the upper ports over that from the middle ones.
    cleared, grouted : ndarray
        At these hours since the start it is clear of the tail, and the last excavation that grouts
        it ends.
    rise : Rise
        This is its rise over time.
    """

    chainage: Array
    built: Vectors
    water_content: Array
    ratio: Array
    cleared: Array
    grouted: Array
    rise: Rise


def build_lining(
    machine: Machine,
    timeline: Timeline,
    ground: TrueGround,
    motion: Trajectory,
    support: Support,
    soil: Channels,
    rng: np.random.Generator,
) -> Lining:
    """Gather what each ring meets, and let it rise. `ground` is given at the timeline's steps.

    The last rings settle as if work went on as it ended.
    """
    rings = len(timeline.first_steps)
    index = np.arange(rings + REACH)
    first, second = np.minimum(index + 1, rings - 1), np.minimum(index + 2, rings - 1)

    def around(by_excavation: Array) -> Array:
        mean: Array = (by_excavation[first] + by_excavation[second]) / 2
        return mean

    def when(share: float) -> Array:
        """Return the hour at which that share of excavation R + 2 is done."""
        # The micrometre keeps rounding from slipping past a standstill, into the next excavation.
        face = (second + share) * machine.ring_width - 1e-6
        hours = timeline.seconds[timeline.advancing] / 3600
        overrun = index + 2 - second
        return hours[np.searchsorted(timeline.chainage, face)] + _USUAL_CYCLE * overrun

    chainage = (index + 1.0) * machine.ring_width - machine.face_to_tail
    soil = soil_at(soil, chainage)
    volumes, density = around(support.grouting.volumes), around(support.grouting.density)
    upper, middle = volumes[:, UPPER].sum(axis=1), volumes[:, MIDDLE].sum(axis=1)
    mix = around(support.grouting.slowness) * (USUAL_DENSITY / density) ** _THINNING

    # The jacks push back along the rear body, so they lift the lining when it points down.
    thrust = timeline.ring_mean(ground.thrust)
    tilt = timeline.ring_mean((motion.joint - motion.tail).imag) / machine.articulation_to_tail
    height = (motion.jack_shares * directions(machine.jack_bearings).imag).mean(axis=1)
    surroundings = Surroundings(
        cleared=when(0.5),
        density=density,
        filling=volumes.sum(axis=1) / (machine.void_area * machine.ring_width),
        middle_share=middle / volumes.sum(axis=1),
        crown_pressure=around(support.crown_pressure),
        setting_time=soil["setting_time"] * mix * machine.grout_setting,
        ground_bed=_modulus(soil) / machine.lining_diameter,
        jack_force=(-thrust * tilt / 1000)[second],
        jack_moment=(-thrust * timeline.ring_mean(height) * machine.jack_radius)[second],
        play=rng.lognormal(0.0, _PLAY, len(index)),
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # an order may close the middle ports
        ratio = upper / middle
    by_ring = chainage, soil["water_content"], ratio, surroundings.cleared, when(1.0)
    chainage, water_content, ratio, cleared, grouted = (values[:rings] for values in by_ring)
    built = motion.tail[timeline.last_steps]
    return Lining(
        chainage, built, water_content, ratio, cleared, grouted, rise(machine, surroundings)
    )


def _modulus(soil: Channels) -> Array:
    """Return the ground's constrained modulus in kPa. It grows as the root of the overburden."""
    voids = _GRAIN_DENSITY * soil["water_content"] / np.minimum(soil["saturation"], 100.0)
    tested = 1000 * (1 + voids) / soil["compression_coefficient"]
    return _RELOADING * tested * np.sqrt(soil["overburden"] / _TEST_STRESS)


@dataclass(frozen=True)
class Surveying:
    """Which readings the surveyor takes.

    Parameters
    ----------
    every : int
        Only rings whose number is a multiple of this are read.
    early : bool
        With False, only each ring's stable reading is kept.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> sparse = simulator.Surveying(every=5)
    >>> set(simulator.simulate(rings=12, surveying=sparse).survey["ring"]) <= {5, 10}
    True
    """

    every: int = 1
    early: bool = True

    def __post_init__(self) -> None:
        if self.every < 1:
            raise ValueError(f"every must be at least 1, not {self.every}.")


@dataclass(frozen=True)
class SurveyRounds:
    """The readings taken by the end of the log, in order of time and then of ring.

    Attributes
    ----------
    ring : ndarray of int
        This ring was read.
    seconds : ndarray of int
        This is the time since the start.
    shield_ring : ndarray of int
        This ring was being excavated or built.
    uplift : ndarray
        It is in mm.
    """

    ring: Indices
    seconds: Indices
    shield_ring: Indices
    uplift: Array


def take_readings(
    timeline: Timeline, lining: Lining, surveying: Surveying, rng: np.random.Generator
) -> SurveyRounds:
    """Read each ring in every round from when it is clear of the tail until it is stable.

    A sparser `surveying` gives a subset of the same readings.
    """
    starts = np.arange(0, timeline.seconds[-1], SHIFT_SECONDS)
    rounds = starts + 60 * rng.integers(*_ROUND_MINUTES, size=len(starts))
    rounds = rounds[rounds <= timeline.seconds[-1]]
    hours = rounds / 3600

    number = np.arange(len(rounds))[:, None]
    last = np.searchsorted(hours, lining.grouted + _STABLE_AFTER)
    visit, index = np.nonzero((hours[:, None] >= lining.cleared) & (number <= last))
    uplift = lining.rise.at(index, hours[visit] - lining.cleared[index])
    uplift += rng.normal(0.0, _SETUP_NOISE, len(rounds))[visit]
    uplift += rng.normal(0.0, _READING_NOISE, len(visit))

    kept = ((index + 1) % surveying.every == 0) & (surveying.early | (visit == last[index]))
    seconds = rounds[visit[kept]]
    row = np.searchsorted(timeline.seconds, seconds, side="right") - 1
    return SurveyRounds(
        index[kept] + 1, seconds, timeline.ring[row], np.round(uplift[kept], 1) + 0.0
    )
