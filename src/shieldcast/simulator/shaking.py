"""The shield's unsteered motion: sway, slips, lurches and roll.

The figures are calibrated to the persistence errors reported for the Fangbai drive, and those of
lurches to the ring logs of two public drives.
"""

from dataclasses import dataclass

import numpy as np

from shieldcast.arrays import Array
from shieldcast.simulator.conditions import Conditions
from shieldcast.simulator.ground import TrueGround
from shieldcast.simulator.series import Vectors, gauss_markov, lagged, leaky_sum, vectors
from shieldcast.simulator.timeline import Timeline

# Pairs are horizontal, then vertical. Its own weight steadies the shield vertically.
_SHIFT = (0.160, 0.100)  # mm per step
_TILT = (0.022, 0.0060)  # mm/m per step
_FLEX = (0.022, 0.0060)  # mm/m per step
_PUSH_MEMORY = 1.6  # steps for which one push from the face lasts
_SWAY_MEMORY = 14.0  # steps in which the ground presses the shield back

_SLIPS_PER_METRE = 0.28
_SLIP = (8.5, 6.0)  # mm
_SLIP_TILT = (0.35, 0.02)  # mm/m
_SLIP_ROLL = 0.002  # degrees
_RESTART = 0.15  # a jolt on taking up thrust, relative to a slip
_SLIP_MEMORY = 45.0  # steps
_OVERCUT = 40.0  # mm of room to slip into

_ROLL_RATE = 0.015  # degrees per metre, against the cutterhead's rotation
_ROLL_SHAKE = 0.0007  # degrees per step
_ROLL_TOLERATED = (0.05, 0.35)  # degrees, at which the crew reverses the cutterhead

_LURCHES_PER_RING = 0.5
_LURCH_PLANES = (1.2, 0.8)  # factors on `Conditions.lurch`
_LURCH_TILT = 0.1  # mm/m for each mm of those
_LURCH_ONSET = 0.05  # rings
_LURCH_MEMORY = 1.5  # rings


@dataclass(frozen=True)
class Shaking:
    """The unsteered motion, by step.

    Attributes
    ----------
    unrest : ndarray
        The shield is shaken this hard. It is near 1 on average, and comes in spells.
    shift : ndarray of complex
        The whole shield is displaced by this, in mm.
    tilt : ndarray of complex
        The whole shield turns by this about its articulation, in mm/m.
    flex : ndarray of complex
        The joint gives by this, on top of the angle that it is set to, in mm/m.
    front_roll, rear_roll : ndarray
        They are in degrees, clockwise.
    """

    unrest: Array
    shift: Vectors
    tilt: Vectors
    flex: Vectors
    front_roll: Array
    rear_roll: Array


def draw_shaking(
    timeline: Timeline, ground: TrueGround, conditions: Conditions, rng: np.random.Generator
) -> Shaking:
    """Draw the unsteered motion. `ground` is given at the timeline's steps."""
    steps = len(timeline.advance)
    spells = 0.90 * gauss_markov(rng, steps, 20.0) + 0.35 * gauss_markov(rng, steps, 500.0)
    unrest = ground.roughness * np.exp(np.minimum(spells, 2.6) - 0.45)
    slips = rng.random(steps) < _SLIPS_PER_METRE * timeline.advance * ground.roughness
    slipping = np.where(slips, 1.0, _RESTART * timeline.restart)

    def sway(push: float, slip: float) -> Array:
        pushes = push * unrest * gauss_markov(rng, steps, _PUSH_MEMORY)
        jolts = slip * slipping * np.clip(rng.laplace(size=steps), -4.0, 4.0)
        return conditions.sway * (leaky_sum(pushes, _SWAY_MEMORY) + leaky_sum(jolts, _SLIP_MEMORY))

    def confined(shift: Array) -> Array:
        return _OVERCUT * np.tanh(shift / _OVERCUT)

    shift = vectors(confined(sway(_SHIFT[0], _SLIP[0])), confined(sway(_SHIFT[1], _SLIP[1])))
    tilt = vectors(sway(_TILT[0], _SLIP_TILT[0]), sway(_TILT[1], _SLIP_TILT[1]))
    flex = vectors(sway(_FLEX[0], 0.0), sway(_FLEX[1], 0.0))
    roll = _roll(timeline, ground, rng) + sway(_ROLL_SHAKE, _SLIP_ROLL)
    # The articulation joint has a little play, so the rear body rolls late and never quite alike.
    play = 0.02 * lagged(gauss_markov(rng, steps, 3000.0), 100.0)
    if conditions.lurch:
        shifts, tilts = conditions.lurch * _lurches(timeline, rng)
        shift, tilt = shift + shifts, tilt + _LURCH_TILT * tilts
    return Shaking(unrest, shift, tilt, flex, roll, lagged(roll, 0.7) + play)


def _lurches(timeline: Timeline, rng: np.random.Generator) -> Vectors:
    """Return (2, steps): what is left of lurches of unit size, as a shift and as a tilt."""
    steps = len(timeline.advance)
    per_ring = steps / len(timeline.first_steps)
    comes = rng.random(steps) < _LURCHES_PER_RING / per_ring

    def left(size: float) -> Array:
        shocks = size * comes * rng.laplace(size=steps)
        return lagged(leaky_sum(shocks, _LURCH_MEMORY * per_ring), _LURCH_ONSET * per_ring)

    return np.array([vectors(*map(left, _LURCH_PLANES)) for _ in range(2)])


def _roll(timeline: Timeline, ground: TrueGround, rng: np.random.Generator) -> Array:
    """Return the roll that the cutting torque builds up, turned back between rings."""
    torque = ground.roughness * np.exp(0.6 * gauss_markov(rng, len(timeline.advance), 150.0))
    twist = _ROLL_RATE * torque * timeline.advance
    ring = timeline.step_ring - 1
    by_ring = np.bincount(ring, twist)
    tolerated = rng.uniform(*_ROLL_TOLERATED, size=len(by_ring))
    senses = np.empty(len(by_ring))
    roll, sense = 0.0, rng.choice([-1.0, 1.0])
    for index, amount in enumerate(by_ring):
        if sense * roll > tolerated[index]:
            sense = -sense
        senses[index] = sense
        roll += sense * amount
    return np.cumsum(twist * senses[ring])
