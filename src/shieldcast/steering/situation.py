"""What steering advice starts from: the track, the response and the controls, read off the log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.channels import label, number, numbered
from shieldcast.errors import DriveError, InputError, NotEnoughDataError
from shieldcast.geometry.cross_section import clock_bearing, even_bearings, jack_levers
from shieldcast.phrases import Phrase, listed
from shieldcast.priors import Prior
from shieldcast.sensing.judge import Judgement
from shieldcast.sensing.layout import RING, StepLayout
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.present import Present
from shieldcast.sensing.record import JudgedLog, JudgedTunnel
from shieldcast.sensing.steps import Preparation, Steps
from shieldcast.settings.schema import DriveSettings, MachineSettings
from shieldcast.steering.planner import Controls, Gauges
from shieldcast.steering.response import FITTED_RINGS, RECENT_RINGS, Response
from shieldcast.steering.track import NEEDED, Track
from shieldcast.tunnel.rings import Rings, within

FEWEST_STEPS = 20
STRAY = 0.02
"""A jack group that is read this seldom, beside the others, is a slip and not on the machine."""
MOVED = 15.0
"""Advice is for another place once the head or the tail is this many mm from where it was."""
SOUND_RINGS = 3
"""After readings were lost, it takes this many rings to tell how the shield is turning."""

JACK_CIRCLE = 0.46
"""The jack circle's radius is this share of the shield's diameter."""
OVERLAP_RINGS = 1.5


@dataclass(frozen=True)
class Situation:
    """The shield at one ring, with its response as identified from the rings before."""

    steps: Steps
    layout: StepLayout
    settings: DriveSettings
    track: Track
    response: Response
    present: Present
    jacks: tuple[str, ...]
    """These are the pressure channels of the machine's groups."""

    @classmethod
    def of(
        cls, tunnel: JudgedTunnel, rings: Rings = (None, None), prior: Prior | None = None
    ) -> Self:
        """Return the situation at the last of `rings`, with the response fitted from the first."""
        lacking = [label(name).inflected(name) for name in NEEDED if name not in tunnel.log.columns]
        if len(jacks := jack_groups(tunnel.log)) < 3:
            lacking.append(Phrase("the pressures of three or more jack groups"))
        if lacking:
            raise NotEnoughDataError(
                Phrase("Steering needs {channels}, which the log lacks.", channels=listed(lacking))
            )
        judged = tunnel.judged.until(_last_ring(tunnel, rings))
        strays = set(numbered("jack_pressure", judged.layout.columns)) - set(jacks)
        columns = tuple(name for name in judged.layout.columns if name not in strays)
        layout = StepLayout.of(replace(judged.layout, columns=columns), tunnel.settings)
        rows, kept = _fitted_rows(judged, rings[0]), judged.layout.find(columns)
        if strays:
            rows = replace(rows, rows=rows.rows[:, kept], fault=rows.fault[:, kept])
        steps = Preparation(layout).push(rows)
        if steps is None or len(steps) < FEWEST_STEPS:
            raise NotEnoughDataError(
                Phrase(
                    "Steering needs at least {fewest} advancing rows. Import more of the log.",
                    fewest=FEWEST_STEPS,
                )
            )
        track = Track.of(steps, layout, tunnel.settings.machine, Axis.of(tunnel, layout))
        response = Response.fit(
            track, tunnel.settings, tunnel.route, prior["steering"] if prior else {}
        )
        return cls(steps, layout, tunnel.settings, track, response, judged.present, jacks)

    @property
    def ring(self) -> int | None:
        ring = self.steps.rows[-1, RING]
        return None if np.isnan(ring) else int(ring)

    def past(self) -> Track:
        """Return the recent stations, from which the disturbances are estimated."""
        spacing = self.response.spacing
        return self.track.stations(spacing, round(RECENT_RINGS / spacing))

    def why_unknown(self) -> str | None:
        """Say why the present state is not known, if it is not."""
        present, needed = self.present, round(SOUND_RINGS / self.response.spacing)
        last = self.past()[-2 * needed :]
        if reason := unseen(present, self.jacks):
            return reason
        if np.isnan(last.head[-1] + last.tail[-1]).any() or not self._latest(self.jacks).sum() > 0:
            named = (sentence for _, sentence in present.faults([*NEEDED, *self.jacks]))
            return next(named, Phrase("The last advance had no sound deviations or pressures."))
        lost = np.isnan((last.head + last.tail + last.centre).sum(axis=1))
        if lost[-needed:].any() and lost.sum() > 1:  # One station alone is bridged well enough.
            return Phrase(
                "The readings have only just come back. Advice follows within three rings."
            )
        now = np.array([present[name].value for name in NEEDED])
        if (moved := np.abs(now - np.append(last.head[-1], last.tail[-1])).max()) > MOVED:
            return Phrase(
                "The shield has moved {by:.0f} mm, which its last advance does not account for. "
                "Confirm the position. Advice follows once it has driven on.",
                by=moved,
            )
        return None

    def controls(self) -> Controls:
        machine, layout = self.settings.machine, self.layout
        levers = jack_levers(layout.jack_bearings)
        used = self.steps.rows[:, layout.find(self.jacks)]
        strokes = self._latest([name.replace("pressure", "stroke") for name in self.jacks])
        radius = JACK_CIRCLE * (machine.diameter or self.response.length)
        return Controls(
            pressures=np.maximum(self._latest(self.jacks), 0.0),
            areas=np.array(layout.jack_areas),
            levers=levers,
            span=self.settings.steering.pressure or (0.0, float(np.nanquantile(used, 0.999))),
            strokes=Gauges(
                np.zeros(len(levers)) if np.isnan(strokes).any() else strokes, levers, -radius
            ),
            gaps=self._gaps(machine),
            articulation=np.nan_to_num(self.track.articulation[-1]),
        )

    def _gaps(self, machine: MachineSettings) -> Gauges | None:
        names = numbered("tail_gap", self.layout.columns)
        count = max(map(number, names), default=0)
        clock = machine.tail_gap_clock
        if clock is not None and len(clock) < count:
            raise DriveError(
                f"drive.toml, machine.tail_gap_clock: it lists {len(clock)} gauges, but the log "
                f"has {count}. Give one value for each gauge."
            )
        bearings = [*map(clock_bearing, clock)] if clock else even_bearings(count)
        levers = jack_levers([bearings[number(name) - 1] for name in names])
        gaps = self._latest(names)
        read = np.isfinite(gaps)
        overlap = machine.tail_overlap or OVERLAP_RINGS * self.response.ring_width
        return Gauges(gaps[read], levers[read], overlap) if read.any() else None

    def _latest(self, names: Sequence[str]) -> Array:
        return np.array([self.present.working.get(name, np.nan) for name in names])


def jack_groups(log: pl.DataFrame) -> tuple[str, ...]:
    """Return the pressure channels that are read often enough to be of the machine's groups."""
    readings = {name: log[name].count() for name in numbered("jack_pressure", log.columns)}
    most = max(readings.values(), default=0)
    return tuple(name for name, count in readings.items() if count >= STRAY * most)


def unseen(present: Present, jacks: Sequence[str]) -> str | None:
    """Say which of the readings that steering rests on are not known, if any is not."""
    counted = "chainage" not in present.channels and "ring" in present.channels
    stuck = counted and present["ring"].fault == "frozen"
    return present.why_unknown([*NEEDED, *jacks, *["ring"] * stuck])


def _last_ring(tunnel: JudgedTunnel, rings: Rings) -> int | None:
    if rings == (None, None):
        return None
    if "ring" not in tunnel.log.columns:
        raise InputError(f"{tunnel.name} has no ring numbers, so rings cannot be chosen.")
    held = tunnel.log["ring"]
    if within(held.to_frame(), rings).is_empty():
        raise InputError(
            f"The log has no such rings. It runs from {held.min()!s} to {held.max()!s}."
        )
    return rings[1]


def _fitted_rows(judged: JudgedLog, first: int | None) -> Judgement:
    steps = judged.steps
    if (last := judged.present.ring) is None:
        return steps
    return steps[
        steps.rows[:, RING] >= max(last - FITTED_RINGS + 1, -np.inf if first is None else first)
    ]
