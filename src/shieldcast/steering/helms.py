"""Who steers in a replay: the product's own adviser, or a rule of thumb.

The adviser walks forward. It is fitted and tuned on the recorded rings so far, and sees the altered
readings. Where it gives no pressures, the crews' own are used.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array
from shieldcast.errors import NotEnoughDataError
from shieldcast.steering.controller import Controller, Direction
from shieldcast.steering.controls import Controls
from shieldcast.steering.kalman import Estimate
from shieldcast.steering.prediction import FILTERED_STATIONS, PathOrigin
from shieldcast.steering.quadratic import UnsolvedError
from shieldcast.steering.replay import CASES, Counterfactual, Plant, Scenario
from shieldcast.steering.response import JACK_LAGS
from shieldcast.steering.situation import Situation
from shieldcast.steering.track import Track, held
from shieldcast.tasks import Progress
from shieldcast.tunnel.alignment import TargetLine

REFIT_RINGS, YOUNG_REFIT_RINGS = 25, 5
"""The adviser is fitted again this often, and more often until it can give pressures."""

CLOSING, MOST_CLOSING, CORRECTED = 0.15, 4.0, 0.5
"""The rule of thumb wants the head to close by this share of its deviation in a ring, up to 4 mm,
and corrects half of the shortfall."""

REPLAYED = (*CASES, Scenario(0.0, 0.0))
"""In one more case the crews steer, and the adviser only says what it would have done."""


class Steered(NamedTuple):
    """Some replays of a drive, by station and then by case."""

    readings: Array
    pressures: Array
    centres: Array

    @classmethod
    def as_recorded(cls, stations: Track, cases: int) -> Self:
        known = np.isfinite(stations.centre).all(axis=1, keepdims=True)
        pressures = held(np.where(known, stations.pressures, np.nan))
        parts = stations.readings, pressures, held(stations.centre)
        return cls(*(np.repeat(part[:, None], cases, axis=1) for part in parts))

    @classmethod
    def by(cls, helm: "Helm", situation: Situation, plant: Plant, start: int) -> Self:
        """Let a helm steer from the station `start`."""
        stations = situation.stations
        steered, replay = (
            cls.as_recorded(stations, len(REPLAYED)),
            Counterfactual(stations, plant, REPLAYED),
        )
        jacks = situation.controls_at(steered.pressures[start, 0])
        for station in range(start, len(stations)):
            chosen = helm(type(steered)(*(part[:station] for part in steered)))[:-1]
            pressures, centres = steered.pressures[station, :-1], steered.centres[station, :-1]
            # The ground sets the total thrust, and the helm only how it is shared.
            chosen = chosen * (pressures @ jacks.areas / (chosen @ jacks.areas))[:, None]
            given = np.isfinite(chosen).all(axis=1)
            pressures[given], centres[given] = chosen[given], jacks.centre_of(chosen[given])
            steered.readings[station] = replay.drive(station, steered.centres[station])
        return steered

    def off(self, stations: Track) -> Array:
        """Return the head's and the tail's deviations from the target line, in mm."""
        off: Array = self.readings - stations.target[: len(self.readings), None, :, None]
        return off

    def squares(self, stations: Track) -> Array:
        """Return (stations, cases): the mean square of the four deviations from the target line."""
        squares: Array = (self.off(stations) ** 2).mean(axis=(2, 3))
        return squares


Helm = Callable[[Steered], Array]
"""It is shown the replays so far, and returns each one's next pressures, or NaN for the crews'."""


@dataclass(frozen=True)
class RuleOfThumb:
    """It acts once a ring, within the limit on change. It is told the replay's own central gain."""

    situation: Situation
    plant: Plant
    start: int

    def __call__(self, so_far: Steered) -> Array:
        situation, ring, now = self.situation, round(1 / self.plant.spacing), so_far.pressures[-1]
        if (len(so_far.readings) - self.start) % ring:
            return np.asarray(now)
        latest = np.array([-1 - ring, -1]) + len(so_far.readings)
        before, head = so_far.readings[latest, ..., 0] - situation.stations.target[latest, None]
        wanted = -np.clip(CLOSING * head, -MOST_CLOSING, MOST_CLOSING)
        shift = CORRECTED * (wanted - np.nan_to_num(head - before)) / (ring * self.plant.gain)
        most = situation.settings.steering.change
        change = shift @ situation.controls_at(now[-1]).spread.T
        return np.asarray(np.maximum(now + change.clip(-most, most), 0))


class AdviceHelm:
    """The product's own controller, with a count of its `answers` in the central case."""

    def __init__(self, situation: Situation, start: int, progress: Progress) -> None:
        self.situation, self.start, self.progress = situation, start, progress
        self.answers = Counter(dict.fromkeys(("change", "leave it", "direction", "none"), 0))
        self.called = np.zeros((len(situation.stations), 2))
        """On the drive as it was recorded, the advice called for this shift into each station."""
        self._refit_at = start
        self._fitted: tuple[Controller, Controls, Estimate] | None = None
        self._given = np.zeros(len(REPLAYED), dtype=bool)

    def __call__(self, so_far: Steered) -> Array:
        station, now = len(so_far.readings), so_far.pressures[-1]
        stations = self.situation.stations[:station]
        self._fitted = self._refit(so_far) if station >= self._refit_at else self._seen(so_far)
        if self._fitted is None or self.situation.until(station).readings_were_lost:
            self.answers["none"] += 1
            self._given[:] = False
            return np.full(now.shape, np.nan)
        controller, controls, estimate = self._fitted
        if (station - self.start) % controller.planner.hold:
            return np.where(self._given[:, None], now, np.nan)

        right, up = stations.target[-1].tolist()
        target, chosen = TargetLine((up,), offsets=(right,)), np.full(now.shape, np.nan)
        origin = PathOrigin.at(stations, estimate.state, so_far.centres)
        for case, pressures in enumerate(now):
            jacks = replace(controls, pressures=pressures)
            own = origin._replace(state=origin.state[case], centres=origin.centres[:, case])
            try:
                answer = controller.advise(own, jacks, target)
            except UnsolvedError:
                self.answers["none"] += case == 0
                continue
            if isinstance(answer, Direction):
                kind, self.called[station] = "direction", answer.move
            else:
                kind = "leave it" if np.array_equal(answer.pressures, pressures) else "change"
                chosen[case] = answer.pressures
                self.called[station] = jacks.centre_of(answer.pressures) - jacks.centre
            self.answers[kind] += case == 0
        self._given[:] = np.isfinite(chosen).all(axis=1)
        return chosen

    def _refit(self, so_far: Steered) -> tuple[Controller, Controls, Estimate] | None:
        station, spacing = len(so_far.readings), self.situation.spacing
        done, total = station - self.start, len(self.situation.stations) - self.start
        self.progress("rings", round(done * spacing), round(total * spacing))
        situation = self.situation.until(station)
        controls = situation.controls_at(so_far.pressures[-1, -1])
        self._refit_at = station + round(YOUNG_REFIT_RINGS / spacing)
        try:
            controller = Controller.learn(situation, controls)
        except NotEnoughDataError:
            return None
        if not controller.why_no_pressures:
            self._refit_at = station + round(REFIT_RINGS / spacing)
        predictor, recent = controller.planner.predictor, slice(-FILTERED_STATIONS, None)
        forced = predictor.response.forced(situation.stations[recent], so_far.centres[recent])
        estimates = predictor.filter.run(forced, so_far.readings[recent])
        return controller, controls, Estimate(*(part[-1] for part in estimates))

    def _seen(self, so_far: Steered) -> tuple[Controller, Controls, Estimate] | None:
        """Take the last station into the estimates."""
        if self._fitted is None:
            return None
        controller, controls, estimate = self._fitted
        predictor, station = controller.planner.predictor, len(so_far.readings)
        latest = slice(station - JACK_LAGS, station)
        forced = predictor.response.forced(self.situation.stations[latest], so_far.centres[latest])
        return (
            controller,
            controls,
            predictor.filter.update(estimate, forced[-1], so_far.readings[-1]),
        )
