"""The planner's move cost and deadband, tuned by replay on the drive's own recent past.

Without its limits the planner is a linear feedback law, so the recent stations can be replayed
under many move costs at once.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array
from shieldcast.steering.controls import Controls
from shieldcast.steering.kalman import STATES
from shieldcast.steering.planner import Planner
from shieldcast.steering.prediction import PathModel
from shieldcast.steering.replay import CASES, SETTLING_RINGS, Counterfactual, Plant
from shieldcast.steering.track import delayed, held

MOVE_COSTS = np.geomspace(2, 128, 13)
USUAL_MOVE_COST = 32.0
MOVEMENT = 1.15
"""The law may move the thrust this many times as much as the crews did. Advice moves it about a
fifth less than the law, since it leaves alone the groups that would move by under half a step."""
DEADBAND = 1.2
"""A move is made if it is this many times what one station's innovations usually call for."""
WARM_UP_RINGS = 5
FOLLOWING = 0.7
"""Crews whose moves correlate this well with the law's are taken to be following it."""


class Record(NamedTuple):
    """How the tuned law did when it was replayed on the recent rings. The RMS figures are in mm."""

    rings: float
    crews: float
    advice: float
    agreement: float
    """The crews' moves correlate this well with those that the law would have called for."""

    @property
    def shows_gain(self) -> bool:
        """It cannot beat crews who already follow it, so it need then only keep up with them."""
        return self.advice < self.crews * (1.1 if self.agreement > FOLLOWING else 1.0)


@dataclass(frozen=True)
class FeedbackLaw:
    """The planner's first move in radii, within no limit. Each array is by move cost first."""

    on_state: Array
    on_centre: Array
    on_last_move: Array
    offset: Array
    """This is by station first: the part that is due to the axis, the joint and the target line."""
    deadband: Array

    @classmethod
    def of(cls, planner: Planner, costs: Array) -> Self:
        predictor, jacks = planner.predictor, planner.predictor.response.jacks
        stations, estimates = predictor.stations, predictor.estimates
        weights = np.array([planner.feedback(cost) for cost in costs])

        def on(paths: Array) -> Array:
            weighted: Array = np.einsum("cnpo,anpo->cpa", weights, paths)
            return weighted[:, None]

        on_state = on(predictor.free(np.eye(STATES)[:, None] * np.ones((2, 1))))
        on_turn = on(predictor.effect(np.eye(len(predictor.metres))[..., None] * np.ones(2)))
        geometry = predictor.forced - predictor.response.by_jacks(held(stations.centre))
        offset = on_turn.sum(axis=-1) * geometry[:, None, None]
        offset -= weights.sum(axis=(1, 3))[:, None] * np.nan_to_num(stations.target)[:, None, None]

        predicted = predictor.filter.predict(estimates.state[:-1], predictor.forced[1:])
        called = np.einsum("cps,nps->ncp", on_state[:, 0], estimates.state[1:] - predicted)
        sizes = np.linalg.norm(called, axis=-1)[estimates.gain[1:].any(axis=(1, 2, 3))]
        deadband = DEADBAND * np.sqrt(planner.hold) * np.median(sizes, axis=0)
        on_centre = on_turn.sum(axis=-1) * jacks.sum(axis=1)
        on_last_move = -on_turn[..., 0] * jacks[:, -1]
        return cls(on_state, on_centre, on_last_move, offset, deadband)

    def move(self, station: int | slice, state: Array, centre: Array, before: Array) -> Array:
        """Return (..., costs, cases, planes), from the thrust at a station and the one before."""
        move: Array = np.vecdot(self.on_state, state) + self.offset[station]
        return move + self.on_centre * centre + self.on_last_move * (centre - before)


def tuned(predictor: PathModel, controls: Controls) -> tuple[Planner, Record | None]:
    """Return the planner that steers best within the crews' movement, and its record."""
    response, stations = predictor.response, predictor.stations
    planner, first = Planner(predictor, controls.rule), round(WARM_UP_RINGS / response.spacing)
    settled = min(round(SETTLING_RINGS / response.spacing), len(stations) // 4)
    if not (response.pinned_down and stations[first + 1 + settled :].sound.any()):
        law = FeedbackLaw.of(planner, np.array([USUAL_MOVE_COST]))
        return replace(planner, move_cost=USUAL_MOVE_COST, deadband=law.deadband[0]), None
    # The replay's own regression takes no prior, so a young drive may be too short for it.
    if not (plant := Plant.fit(response.stations, response)).is_plausible:
        plant = replace(plant, gain=response.jacks.sum(axis=1))

    law = FeedbackLaw.of(planner, MOVE_COSTS)
    readings, centres = _replayed(law, planner, controls, plant, first)
    off = (readings - stations.target[first + 1 :, None, None, :, None])[settled:]
    recorded = (stations.readings - stations.target[..., None])[first + 1 + settled :]
    rms = np.sqrt(np.nanmean(off**2, axis=(0, 3, 4)))
    # Where the crews' thrust is not known, neither is their movement.
    moves = np.diff(stations.centre, axis=0)[first:]
    known = np.isfinite(moves).all(axis=1)
    movement = np.abs(np.diff(centres[:, :, 0], axis=0))[known].sum(axis=(0, 2))
    excess = (movement / np.abs(moves[known]).sum() - MOVEMENT).clip(min=0)
    # Movement beyond the crews' outweighs any gain, unless every cost has it.
    best = int(np.argmin(np.log(rms).mean(axis=1) + 10 * excess))

    used = held(stations.centre)
    shown = (each[:, None, None] for each in (predictor.estimates.state, used, held(delayed(used))))
    called, moves = law.move(slice(None), *shown)[first:-1, best, 0][known], moves[known]
    record = Record(
        rings=len(recorded) * response.spacing,
        crews=float(np.sqrt(np.nanmean(recorded**2))),
        advice=float(rms[best, 0]),
        agreement=float((called * moves).sum() / (np.linalg.norm(called) * np.linalg.norm(moves))),
    )
    return replace(planner, move_cost=MOVE_COSTS[best], deadband=law.deadband[best]), record


def _replayed(
    law: FeedbackLaw, planner: Planner, controls: Controls, plant: Plant, first: int
) -> tuple[Array, Array]:
    """Return the readings after station `first`, and the thrust from it on, by cost and case.

    The filter keeps the gains that it had on the recorded drive, whose lurches are the same. Where
    readings were lost the crews would have steered, so the replay begins again from the record.
    """
    predictor, jacks = planner.predictor, planner.predictor.response.jacks.T
    model, (states, _, gains, _) = predictor.filter, predictor.estimates
    replay, state = Counterfactual(predictor.stations, plant, CASES), states[first]
    recorded = replay.centres[:, None, None] + np.zeros((len(law.deadband), len(CASES), 2))
    centres = [*recorded[first - 1 : first + 1]]
    geometry = predictor.forced - predictor.response.by_jacks(replay.centres)
    deadband, reach = law.deadband[:, None, None], np.median(controls.move_reach)
    readings, sound = [], predictor.stations.sound
    for station in range(first + 1, len(states)):
        before, centre = centres[-2:]
        if not sound[station - 1 : station + 1].any():
            replay.restart()
            readings.append(replay.drive(station, recorded[station]))
            centres.append(recorded[station])
            state = states[station]
            continue
        if (station - first - 1) % planner.hold == 0:
            move = law.move(station - 1, state, centre, before)
            size = np.hypot(move[..., :1], move[..., 1:])
            centre = centre + (size > deadband) * move * reach / np.maximum(size, reach)
        forced = jacks[0] * centre + jacks[1] * centres[-1] + jacks[2] * before + geometry[station]
        readings.append(replay.drive(station, centre))
        state = model.correct(model.predict(state, forced), gains[station], readings[-1])
        centres.append(centre)
    return np.array(readings), np.array(centres[1:])
