"""The built rings: where each lies, and which grout, soil and jack forces it meets.

Ring R is built after the excavation logged as ring R, with its middle `face_to_tail` behind the
face. The tail's seal and its grout ports lie one ring width further back. So the ring comes out
during the second half of excavation R + 1 and the first half of R + 2, and gets the grout of both.
"""

from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.ground import TrueGround, soil_at
from shieldcast.simulator.grouting import MIDDLE, UPPER, USUAL_DENSITY, Support
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.route import Trajectory
from shieldcast.simulator.series import Channels, Floats, Indices, Vectors, directions
from shieldcast.simulator.timeline import SHIFT_SECONDS, Timeline
from shieldcast.simulator.uplift import REACH, Conditions, Rise, rise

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


@dataclass(frozen=True)
class Lining:
    """The truth by built ring."""

    chainage: Floats
    """Of its middle, m."""
    built: Vectors
    """Its deviation from the design axis as built, which is the tail's at that moment, mm."""
    water_content: Floats
    """Of the soil around it, %."""
    ratio: Floats
    """Its grout from the upper ports over that from the middle ones."""
    cleared: Floats
    """When it is clear of the tail, h since the start."""
    grouted: Floats
    """When the last excavation that grouts it ends, h since the start."""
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

    def around(by_excavation: Floats) -> Floats:
        mean: Floats = (by_excavation[first] + by_excavation[second]) / 2
        return mean

    def when(share: float) -> Floats:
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
    conditions = Conditions(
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
    by_ring = chainage, soil["water_content"], ratio, conditions.cleared, when(1.0)
    chainage, water_content, ratio, cleared, grouted = (values[:rings] for values in by_ring)
    built = motion.tail[timeline.last_steps]
    return Lining(
        chainage, built, water_content, ratio, cleared, grouted, rise(machine, conditions)
    )


def _modulus(soil: Channels) -> Floats:
    """Return the ground's constrained modulus in kPa. It grows as the root of the overburden."""
    voids = _GRAIN_DENSITY * soil["water_content"] / np.minimum(soil["saturation"], 100.0)
    tested = 1000 * (1 + voids) / soil["compression_coefficient"]
    return _RELOADING * tested * np.sqrt(soil["overburden"] / _TEST_STRESS)


@dataclass(frozen=True)
class Surveying:
    """Which readings the surveyor takes."""

    every: int = 1
    """Only rings whose number is a multiple of this."""
    early: bool = True
    """False keeps only each ring's stable reading."""

    def __post_init__(self) -> None:
        if self.every < 1:
            raise ValueError(f"every must be at least 1, not {self.every}.")


@dataclass(frozen=True)
class SurveyRounds:
    """The readings taken by the end of the log, in order of time and then of ring."""

    ring: Indices
    seconds: Indices
    """Since the start."""
    shield_ring: Indices
    """The ring being excavated or built."""
    uplift: Floats
    """mm."""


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
