"""Motion that nobody steers: the shield's sway within its overcut, and its roll.

Every figure here is calibrated to the persistence errors reported for the Fangbai drive.
"""

from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.ground import TrueGround
from shieldcast.simulator.series import Floats, Vectors, fading_sum, lagged, vectors, wander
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
_RESTART = 0.15  # a lurch on taking up thrust, relative to a slip
_SLIP_MEMORY = 45.0  # steps
_OVERCUT = 40.0  # mm of room to lurch into

_ROLL_RATE = 0.015  # degrees per metre, against the cutterhead's rotation
_ROLL_SHAKE = 0.0007  # degrees per step
_ROLL_TOLERATED = (0.05, 0.35)  # degrees, at which the crew reverses the cutterhead


@dataclass(frozen=True)
class Shaking:
    """The unsteered motion, by step."""

    unrest: Floats
    """How hard the shield is shaken, near 1 on average: it comes in spells."""
    shift: Vectors
    """Displacement of the whole shield, mm."""
    tilt: Vectors
    """Rotation of the whole shield about its articulation, mm/m."""
    flex: Vectors
    """Give of the articulation joint, on top of the angle it is set to, mm/m."""
    front_roll: Floats
    """Degrees clockwise."""
    rear_roll: Floats
    """Degrees clockwise."""


def draw_shaking(timeline: Timeline, ground: TrueGround, rng: np.random.Generator) -> Shaking:
    """Draw the unsteered motion. `ground` is given at the timeline's steps."""
    steps = len(timeline.advance)
    spells = 0.90 * wander(rng, steps, 20.0) + 0.35 * wander(rng, steps, 500.0)
    unrest = ground.roughness * np.exp(np.minimum(spells, 2.6) - 0.45)
    slips = rng.random(steps) < _SLIPS_PER_METRE * timeline.advance * ground.roughness
    lurching = np.where(slips, 1.0, _RESTART * timeline.restart)

    def sway(push: float, slip: float) -> Floats:
        pushes = push * unrest * wander(rng, steps, _PUSH_MEMORY)
        lurches = slip * lurching * np.clip(rng.laplace(size=steps), -4.0, 4.0)
        return fading_sum(pushes, _SWAY_MEMORY) + fading_sum(lurches, _SLIP_MEMORY)

    def confined(shift: Floats) -> Floats:
        return _OVERCUT * np.tanh(shift / _OVERCUT)

    shift = vectors(confined(sway(_SHIFT[0], _SLIP[0])), confined(sway(_SHIFT[1], _SLIP[1])))
    tilt = vectors(sway(_TILT[0], _SLIP_TILT[0]), sway(_TILT[1], _SLIP_TILT[1]))
    flex = vectors(sway(_FLEX[0], 0.0), sway(_FLEX[1], 0.0))
    roll = _roll(timeline, ground, rng) + sway(_ROLL_SHAKE, _SLIP_ROLL)
    # The articulation joint has a little play, so the rear body rolls late and never quite alike.
    play = 0.02 * lagged(wander(rng, steps, 3000.0), 100.0)
    return Shaking(unrest, shift, tilt, flex, roll, lagged(roll, 0.7) + play)


def _roll(timeline: Timeline, ground: TrueGround, rng: np.random.Generator) -> Floats:
    """Return the roll that the cutting torque builds up, turned back between rings."""
    torque = ground.roughness * np.exp(0.6 * wander(rng, len(timeline.advance), 150.0))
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
