"""Controllers in the simulator's cabin: the advice and a PID, both obeyed late and imperfectly.

Each takes over at `HANDOVER` from crews that aim at the axis. Both read the same log, with its
noise and faults, and leave the steering to the crews when they have nothing to say.
"""

import time
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from shieldcast.analysis.answers import Analysis
from shieldcast.api.simulation import staged
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.settings import document
from shieldcast.simulator import (
    Conditions,
    Settings,
    draw_conditions,
    draw_machine,
    draw_strata,
    simulate,
)
from shieldcast.simulator.timeline import SAMPLE_SECONDS

RINGS, HANDOVER = 240, 121
SETTLING = 1 / 8  # share of the rings after the handover that is not scored
HOLD = 0.5  # rings until a controller is asked again, unless it says otherwise
LATE = (0.05, 0.3)  # rings between the advice and its being set
SLIP = 0.01  # relative error in setting a group that is changed
IGNORED = 0.1  # share of the advice that goes unheeded
RUNAWAY = 100.0  # mm from the axis
JOINT_STEP = 1000 * np.radians(0.01)  # mm/m

STEERING = {"pressure": [0.0, 350.0], "eccentricity": 0.35}
"""The site has set these under [steering], beside what every simulated drive has."""
LIMITS = ("pressure", "head_to_tail", "stroke_difference", "tail_gap")
ANSWERS = ("change", "leave it", "direction", "withheld")

# The product judges its whole log afresh for each piece of advice, so the log is kept small.
LOGGED_SECONDS = 192
DEVIATIONS = pl.col("^(head|tail)_(horizontal|vertical)$")
PRESSURES = pl.col("^jack_pressure_.*$")
OTHERS = pl.col("^(chainage|advance_speed|jack_stroke_.*|tail_gap_.*|.*_pitch|.*_azimuth)$")
ADVANCING = pl.col("advance_speed") >= 1


def drive_of(made):
    return staged(Drive(Path("simulated"), document.template()), made)[0]


class Trial:
    """One unlike machine in its own ground, under real drives' conditions if `real_like`."""

    def __init__(self, seed, rings=RINGS, *, real_like=False, handover=HANDOVER):
        self.seed, self.rings, self.handover = seed, rings, handover
        self.machine, self.real_like = draw_machine(seed), real_like
        self.conditions = draw_conditions(seed) if real_like else Conditions()

    def run(self, operator):
        return simulate(
            self.rings,
            self.seed,
            machine=self.machine,
            strata=draw_strata(self.seed),
            conditions=self.conditions,
            on_axis=True,
            operator=operator,
            handover=self.handover,
        )

    @cached_property
    def crews(self):
        return self.run(None)

    @cached_property
    def drive(self):
        """The drive before its first sample, with the settings and the design axis."""
        tables = ("log", "grout", "gaps", "survey", "ground")
        empty = {name: getattr(self.crews, name).clear() for name in tables}
        drive = drive_of(replace(self.crews, **empty))
        return replace(drive, toml=document.with_values(drive.toml, "steering", STEERING))

    @property
    def rule(self):
        return self.drive.settings.steering

    def fitted_joint(self, chainage):
        """Return the articulation that follows the design axis through the coming hold, in mm/m."""
        machine, route = self.machine, self.crews.route
        face, front = np.array([chainage + HOLD * machine.ring_width]), machine.face_to_articulation
        bend = route.chord(face, front) - route.chord(face - front, machine.articulation_to_tail)
        return JOINT_STEP * np.round(bend / machine.articulation_efficiency / JOINT_STEP).item()

    def judge(self, made):
        """Return true RMS deviations, pressure movement, and the worst of each limited figure.

        `shown` is the RMS of the sound readings, which are out by the total station's error.
        Movement is the mean change of a group in a ring, as a percentage of the mean pressure.
        Each of `LIMITS`, and `runaway`, is exceeded where its figure is over 1.
        """
        settling = round(SETTLING * (self.rings - self.handover + 1))
        after = made.log.select(
            ADVANCING & (pl.col("ring") >= self.handover + settling)
        ).to_series()
        off = made.truth.filter(after).select(DEVIATIONS).to_numpy()
        log = made.log.filter(after & made.truth["fault"].is_null())
        quarter = (pl.col("chainage") * 4 / self.machine.ring_width).ceil()
        held = log.group_by(quarter, maintain_order=True).agg(PRESSURES.median())
        pressures = held.select(PRESSURES).to_numpy()
        shares = pressures / pressures.mean(axis=1, keepdims=True)
        strokes = log.select("^jack_stroke_.*$").to_numpy()
        least_gap = max(made.gaps.filter(after).min_horizontal().min(), 0.1)
        rings = made.rings.filter(pl.col("ring") >= self.handover + 2 * settling)
        return {
            "rms": np.sqrt(np.mean(off**2)),
            "head": np.sqrt(np.mean(off[:, :2] ** 2)),
            "tail": np.sqrt(np.mean(off[:, 2:] ** 2)),
            "shown": np.sqrt(np.mean(log.select(DEVIATIONS).to_numpy() ** 2)),
            "movement": 400 * np.abs(np.diff(shares, axis=0)).mean(),
            "pressure": pressures.max() / self.rule.pressure[1],
            "head_to_tail": np.abs(off[:, :2] - off[:, 2:]).max() / self.rule.head_to_tail,
            "stroke_difference": np.ptp(strokes, axis=1).max() / self.rule.stroke_difference,
            "tail_gap": self.rule.tail_gap / least_gap,
            "runaway": np.abs(off).max() / RUNAWAY,
            "built": np.sqrt((rings["final_vertical"] ** 2).mean()),
        }


class Order(NamedTuple):
    """A controller's answer. Pressures are in bar, and the joint in mm/m, or None for the crews."""

    now: np.ndarray
    pressures: np.ndarray
    joint: complex | None
    hold: float = HOLD


class Obeying:
    """An operator who asks for an order at each hold, and sets it late, roughly, or not at all.

    A subclass's `order` returns an `Order`, or else a word for why there is none.
    """

    def __init__(self, trial):
        self.trial, self.width = trial, trial.machine.ring_width
        self.log, self.since = pl.DataFrame(), 0
        self.due, self.coming, self.settings = (trial.handover - 1) * self.width - 1e-6, None, None
        self.answers, self.seconds, self.unmet = Counter(), [], 0

    def steer(self, display):
        if display.chainage >= self.due:
            self._read(display)
            self._listen(display)
        if self.coming and display.chainage >= self.coming[0]:
            self.settings, self.coming = self.coming[1], None
        return self.settings

    def _read(self, display):
        rows = display.log(self.since).select("time", "ring", DEVIATIONS, PRESSURES, OTHERS)
        logged = rows.filter(pl.col("time").dt.epoch("s") % LOGGED_SECONDS < SAMPLE_SECONDS)
        self.log, self.since = pl.concat([self.log, logged], rechunk=True), display.step

    def _listen(self, display):
        start = time.process_time()
        order = self.order(display)
        self.seconds.append(time.process_time() - start)
        # Luck goes by the place, so every controller meets the same.
        luck = np.random.default_rng([self.trial.seed, round(self.due / self.width / HOLD)])
        if isinstance(order, str):
            self.answers[order] += 1
            self.due += HOLD * self.width
            self.settings = self.coming = None
            return
        changed = np.abs(order.pressures - order.now) > self.trial.rule.step / 2
        self.answers["change" if changed.any() else "leave it"] += 1
        self.due += order.hold * self.width
        late, heeded = luck.uniform(*LATE), luck.random() > IGNORED
        slipped = order.pressures * luck.normal(1, SLIP, len(changed))
        if heeded:
            jacks = tuple(np.where(changed, slipped, display.pressures))
            self.coming = display.chainage + late * self.width, Settings(jacks, order.joint)


class Advised(Obeying):
    """The product's own advice, asked for as the live monitor does, of all the samples so far.

    `target` gives a ring's target line, in mm above the design axis.
    """

    def __init__(self, trial, target=None):
        super().__init__(trial)
        self.target = target

    def order(self, display):
        # These are the journal's own columns, which say nothing of a log with no time zone.
        samples = self.log.with_columns(id=pl.int_range(pl.len()), zoned=0, stated=1)
        drive = replace(self.trial.drive, live=samples)
        if self.target:
            aim = {"target": self.target(display.ring)}
            drive = replace(drive, toml=document.with_values(drive.toml, "steering", aim))
        try:
            advice = Analysis(drive).steering()
        except NotEnoughDataError:
            return "withheld"
        if not advice.groups:
            return "direction" if advice.direction else "withheld"
        self.unmet += bool(advice.unmet)
        now, advised = np.array([(group.now, group.advised) for group in advice.groups]).T
        if joint := advice.articulation:
            joint = 1000 * complex(*np.radians([joint["horizontal"], joint["vertical"]]))
        return Order(now, advised, joint, advice.hold)


class Gains(NamedTuple):
    """A PID's settings. The first three give a turn in mm/m per metre."""

    proportional: float  # per mm of the middle's deviation
    integral: float  # per mm m
    derivative: float  # per mm/m of slope
    clamp: float  # mm
    readings: int  # the latest sound ones, of which the median is taken
    deadband: float  # steps of pressure that a group is left alone within


TUNED = Gains(0.046, 0.0003, 0.40, 16.0, 3, 2.5)
"""By a cross-entropy search on seeds 0 to 23: the least RMS within the crews' mean movement."""


class Pid(Obeying):
    """A PID on the middle of the shield and its slope, with a clamped error and anti-windup.

    Unlike the advice, it is told the machine's true gains and the true efficiency of its joint.
    """

    MOST_MOMENT = 0.35
    """The thrust is kept within this many jack circle radii of the centre, as the crews keep it."""
    FEWEST_READINGS = 3

    def __init__(self, trial, gains=TUNED):
        super().__init__(trial)
        machine, self.gains = trial.machine, gains
        self.gain = np.array([machine.horizontal_gain, machine.vertical_gain])
        self.areas, bearings = np.array(machine.area_shares), np.radians(machine.jack_bearings)
        self.levers = np.column_stack((np.sin(bearings), np.cos(bearings)))
        self.bias = None
        """This is the integral term, as a centre of thrust."""

    def order(self, display):
        if self.bias is None:
            lately = self.log.filter(ADVANCING, pl.col("ring") >= display.ring - 20)
            force = lately.select(PRESSURES.median()).to_numpy()[0] * self.areas
            self.bias = force @ self.levers / force.sum()
        if (readings := self._readings(display)) is None:
            return "withheld"
        head, tail, now = np.split(readings, [2, 4])
        gains = self.gains
        error = np.clip((head + tail) / 2, -gains.clamp, gains.clamp)
        slope = (head - tail) / self.trial.machine.face_to_tail
        centre = self.bias + (gains.proportional * error + gains.derivative * slope) / self.gain
        pressures, saturated = self._pressures(centre, now)
        if not saturated:
            self.bias = self.bias + gains.integral * error * HOLD * self.width / self.gain
        return Order(now, pressures, self.trial.fitted_joint(display.chainage))

    def _readings(self, display):
        """Return the deviations and pressures, or None if one has had too few sound readings.

        A reading of zero is a dropout, three alike are stuck, and the median removes spikes.
        """
        since = display.chainage - HOLD * self.width
        rows = self.log.tail(100).filter(ADVANCING, pl.col("chainage") > since)
        values = rows.select(DEVIATIONS, PRESSURES).to_numpy()
        values, stuck = values[2:], (values[2:] == values[1:-1]) & (values[2:] == values[:-2])
        sound = (values != 0) & ~stuck
        if sound.sum(axis=0).min() < self.FEWEST_READINGS:
            return None
        columns = zip(values.T, sound.T, strict=True)
        return np.array([np.median(each[kept][-self.gains.readings :]) for each, kept in columns])

    def _pressures(self, centre, now):
        """Return pressures on the control's steps, and whether a limit cut the move short."""
        rule, reach = self.trial.rule, np.hypot(*centre) / self.MOST_MOMENT
        force = np.mean(now * self.areas) * (1 + 2 * self.levers @ centre / max(reach, 1))
        change = np.clip(force / self.areas, *rule.pressure) - now
        haste = np.abs(change).max() / rule.change
        change /= max(haste, 1)
        least, most = np.ceil((now - rule.change) / rule.step), (now + rule.change) // rule.step
        stepped = rule.step * np.clip(np.rint((now + change) / rule.step), least, most)
        moved = np.abs(change) > self.gains.deadband * rule.step
        return np.where(moved, stepped, now), max(reach, haste) > 1


def uplift_target(made):
    """Return each ring's target line, from uplift that is forecast walking forward on a drive."""
    walk = Analysis(drive_of(made)).walk

    def at(ring):
        expected = walk.expected(walk.record.forecast[ring - 2, 1:], ring - 2)
        return float(walk.targeting.in_plane("vertical", expected)[ring - 1])

    return at


def compare(trial, *, offset=False):
    """Return a row of scores for each who steers."""
    keys = {"seed": trial.seed, "ground": "real-like" if trial.real_like else "Fangbai"}

    def scored(who, operator, made):
        shares = {name: 100 * operator.answers[name] / operator.answers.total() for name in ANSWERS}
        times = {"unmet": operator.unmet, "seconds": np.mean(operator.seconds)}
        return keys | {"who": who} | trial.judge(made) | shares | times

    pid, advised = Pid(trial), Advised(trial)
    rows = [
        keys | {"who": "crews"} | trial.judge(trial.crews),
        scored("PID", pid, trial.run(pid)),
        scored("advice", advised, on_axis := trial.run(advised)),
    ]
    if offset:
        lowered = Advised(trial, uplift_target(on_axis))
        rows.append(scored("advice with offset", lowered, trial.run(lowered)))
    return rows


def report(rows):
    """Print the scores of each seed, then of each kind of ground and of both together."""
    table = pl.DataFrame(rows)
    both = pl.concat(
        [table.sort("ground", maintain_order=True), table.with_columns(ground=pl.lit("both"))]
    )
    groups = both.group_by("ground", "who", maintain_order=True)
    rms = both.pivot("who", index=["ground", "seed"], values="rms")
    gains = rms.group_by("ground", maintain_order=True).agg(
        *((100 - 100 * pl.mean("advice") / pl.mean(who)).alias(who) for who in ("crews", "PID")),
        (pl.col("advice") < pl.col("PID")).sum().alias("seeds ahead of the PID"),
    )
    tables = {
        "True RMS deviation by seed, mm": rms.remove(ground="both"),
        "Mean RMS in mm, and movement in % a ring": groups.agg(
            pl.median("rms").alias("median"),
            pl.mean("rms", "head", "tail", "shown", "built", "movement"),
        ),
        "Seeds on which a limit was exceeded": groups.agg((pl.col(*LIMITS, "runaway") > 1).sum()),
        "Answers in %, orders with a limit unmet, and CPU seconds for each": groups.agg(
            pl.mean(*ANSWERS), pl.sum("unmet"), pl.mean("seconds")
        ).remove(who="crews"),
        "The advice's RMS is this many % below": gains,
    }
    with pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=160,
        float_precision=2,
        tbl_formatting="MARKDOWN",
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
    ):
        for title, shown in tables.items():
            print(f"\n{title} (simulated)\n{shown}")
