"""The logger of the channels that steering moves. It can be read while the drive is under way.

Every error and fault is drawn before the shield moves, so a row reads the same at any time.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from shieldcast.arrays import Indices
from shieldcast.simulator.faults import Faults
from shieldcast.simulator.guidance import guidance_channels, true_attitude
from shieldcast.simulator.jacks import Hydraulics, Tail, gap_channels, jack_channels
from shieldcast.simulator.route import Route, Trajectory
from shieldcast.simulator.series import Channels
from shieldcast.simulator.shaking import Shaking
from shieldcast.simulator.timeline import Timeline, clock


@dataclass(frozen=True)
class Logger:
    """Turns the shield's `motion`, as far as that has been filled in, into rows of the log.

    `errors` holds the noise of each guidance channel and tail gap, by row.
    """

    route: Route
    timeline: Timeline
    motion: Trajectory
    tail: Tail
    shaking: Shaking
    hydraulics: Hydraulics
    errors: Channels
    faults: Faults

    def between(self, first_step: int, step: int) -> pl.DataFrame:
        """Return the rows from that of `first_step` to the one before that of `step`."""
        start, stop = self._step_rows[[first_step, step]].tolist()
        return self.read(start, stop)

    def read(self, start: int, stop: int) -> pl.DataFrame:
        """Return the rows from `start` to the one before `stop`."""
        # A frozen reading repeats the last sound one, which may come before `start`.
        rows = slice(self.faults.sound_row(start), stop)
        timeline, motion = self.timeline, self.motion
        step, errors = timeline.step[rows], {k: v[rows] for k, v in self.errors.items()}
        attitude = true_attitude(self.route, motion, self.shaking, step)
        readings = {
            "chainage": np.round(timeline.chainage[step], 3),
            **jack_channels(timeline, self.hydraulics, motion, self.tail, rows),
            **guidance_channels(motion.machine, attitude, errors),
            **gap_channels(motion.machine, timeline, self.tail, errors, rows),
        }
        self.faults.spoil(readings, rows)
        keys = {"time": clock(timeline.seconds[rows]), "ring": timeline.ring[rows]}
        return pl.DataFrame(keys | readings).slice(start - rows.start)

    @cached_property
    def _step_rows(self) -> Indices:
        return np.flatnonzero(self.timeline.advancing)
