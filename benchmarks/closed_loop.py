"""Controllers in the simulator's cabin: the planner and a PID, both obeyed late and imperfectly.

Each takes over from the crews at `HANDOVER`. They see the cabin's instruments, and the log up to
there. Neither is told the machine's gains, its lag or the ground.
"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from shieldcast.api.simulation import staged
from shieldcast.drive.store import Drive
from shieldcast.sensing.drives import judged
from shieldcast.settings import document
from shieldcast.simulator import Settings, draw_machine, draw_strata, simulate
from shieldcast.steering import planner
from shieldcast.steering.response import RECENT_RINGS
from shieldcast.steering.situation import Situation
from shieldcast.steering.track import Track

RINGS, HANDOVER, SETTLING = 240, 121, 15
LATE = (0.05, 0.3)  # rings between the advice and its being set
SLIP = 0.01  # relative error in setting a group that is changed
IGNORED = 0.1  # share of the advice that goes unheeded


def drive_of(made):
    return staged(Drive(Path("simulated"), document.template()), made)[0]


class Trial:
    """One unlike machine in its own ground, first driven by the crews alone."""

    def __init__(self, seed, rings=RINGS):
        self.seed, self.rings, self.machine = seed, rings, draw_machine(seed)
        self.crews = self.run(None)
        self.situation = Situation.of(judged(drive_of(self.crews)), (None, HANDOVER - 1))
        self.rule = self.situation.settings.steering
        self.controls = replace(self.situation.controls(), span=(0.0, 350.0))

    def run(self, operator):
        return simulate(
            self.rings,
            self.seed,
            machine=self.machine,
            strata=draw_strata(self.seed),
            operator=operator,
            handover=HANDOVER,
        )

    def judge(self, made):
        """Return true RMS deviations, pressure movement, and the worst of each limited figure."""
        after = (made.log["advance_speed"] >= 1) & (made.log["ring"] >= HANDOVER + SETTLING)
        log = made.log.filter(after)
        off = made.truth.filter(after).select("^head_.*$", "^tail_.*$").to_numpy()
        pressures = log.group_by(
            (pl.col("chainage") * 4 / self.machine.ring_width).ceil(), maintain_order=True
        ).agg(pl.col("^jack_pressure_.*$").median())
        force = pressures.drop("chainage").to_numpy()
        shares = force / force.mean(axis=1, keepdims=True)
        strokes = log.select("^jack_stroke_.*$").to_numpy()
        rings = made.rings.filter(pl.col("ring") >= HANDOVER + 2 * SETTLING)
        return {
            "rms": np.sqrt(np.mean(off**2)),
            "head": np.sqrt(np.mean(off[:, :2] ** 2)),
            "tail": np.sqrt(np.mean(off[:, 2:] ** 2)),
            "movement": 400 * np.abs(np.diff(shares, axis=0)).mean(),
            "pressure": force.max() / self.controls.span[1],
            "head_to_tail": np.abs(off[:, :2] - off[:, 2:]).max() / self.rule.head_to_tail,
            "stroke_difference": np.ptp(strokes, axis=1).max() / self.rule.stroke_difference,
            "tail_gap": self.rule.tail_gap / made.gaps.filter(after).min_horizontal().min(),
            "built": np.sqrt((rings["final_vertical"] ** 2).mean()),
        }


class Obeying:
    """An operator who gets advice each half ring, and sets it late, roughly, or not at all."""

    def __init__(self, trial):
        self.trial, self.rng = trial, np.random.default_rng(trial.seed)
        self.width = trial.machine.ring_width
        self.past = np.column_stack(list(vars(trial.situation.past()).values()))
        self.rows, self.due, self.coming, self.settings = [], 0.0, None, None
        self.seconds, self.unmet = [], []

    def steer(self, display):
        if self.settings is None:
            self.settings = Settings(tuple(self.trial.controls.pressures), display.articulation)
            self.due = display.chainage + self.width / 2
        if display.step % 3 == 0:
            centre = self.trial.controls.centre_of(np.array(self.settings.jacks))
            pairs = (display.head, display.tail, complex(*centre), display.articulation)
            parts = (part for pair in pairs for part in (pair.real, pair.imag))
            self.rows.append((0.0, *parts, display.chainage))
        if display.chainage >= self.due:
            self.due += self.width / 2
            self._listen(display)
        if self.coming and display.chainage >= self.coming[0]:
            self.settings, self.coming = self.coming[1], None
        return self.settings

    def _listen(self, display):
        self.past = np.vstack((self.past[-2 * RECENT_RINGS :], np.mean(self.rows, axis=0)))
        self.rows, past, usual = [], self.past, self.trial.controls
        controls = replace(
            usual,
            pressures=np.array(display.pressures),
            strokes=replace(usual.strokes, values=np.array(display.strokes)),
            gaps=replace(usual.gaps, values=np.array(display.tail_gaps)),
            articulation=np.array([display.articulation.real, display.articulation.imag]),
        )
        track = Track.from_table(past)
        start = time.perf_counter()
        pressures, joint = self.advise(track, controls, display.ring)
        self.seconds.append(time.perf_counter() - start)
        changed = np.abs(pressures - controls.pressures) > self.trial.rule.step / 2
        slips, late, heeded = (
            self.rng.normal(1, SLIP, len(pressures)),
            self.rng.uniform(*LATE),
            self.rng.random() > IGNORED,
        )
        if heeded:
            jacks = np.where(changed, pressures * slips, controls.pressures)
            self.coming = display.chainage + late * self.width, Settings(tuple(jacks), joint)


class Advised(Obeying):
    def __init__(self, trial, targets=lambda _ring: [0.0]):
        super().__init__(trial)
        self.targets = targets

    def advise(self, past, controls, ring):
        response, target = self.trial.situation.response, np.array(self.targets(ring))
        steer = planner.plan(response, past, controls, self.trial.rule, target)
        self.unmet.append(list(steer.unmet))
        return steer.pressures, complex(*steer.articulation)


class Pid(Obeying):
    """On the middle of the shield and its slope, scaled by the same learned gains."""

    def __init__(self, trial, proportional, integral, derivative, smoothing):
        super().__init__(trial)
        self.terms, self.smoothing = np.array([proportional, integral, derivative]), smoothing
        self.total, self.seen = np.zeros(2), np.zeros((2, 2))
        planes = trial.situation.response.planes
        self.gain, self.bias = np.array([(plane.gain, plane.bias) for plane in planes]).T

    def advise(self, past, controls, _ring):
        response = self.trial.situation.response
        middle = (past.head[-1] + past.tail[-1]) / 2
        slope = (past.head[-1] - past.tail[-1]) / response.length
        self.seen += (np.array([middle, slope]) - self.seen) / self.smoothing
        self.total += middle * response.step
        turn = self.terms @ [self.seen[0], self.total, self.seen[1]]
        shift = self.bias + turn / self.gain - controls.centre_of(controls.pressures)
        joint, _ = planner.articulation(response, past, controls, self.trial.rule)
        return controls.rounded(shift, self.trial.rule), complex(*joint[0])
