"""What steering advice starts from: the stations and the controls, read off the log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.channels import label, number, numbered
from shieldcast.errors import DriveError, InputError, NotEnoughDataError
from shieldcast.geometry.cross_section import clock_bearing, even_bearings, jack_levers
from shieldcast.phrases import Phrase, listed
from shieldcast.priors import Prior, PriorPart
from shieldcast.sensing.judge import Judgement
from shieldcast.sensing.layout import RING, StepLayout
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.present import Present
from shieldcast.sensing.record import JudgedLog, JudgedTunnel
from shieldcast.sensing.steps import Preparation
from shieldcast.settings.schema import DriveSettings, MachineSettings
from shieldcast.steering.controls import Controls, Gauges, JackLimits
from shieldcast.steering.jack_layout import JackLayout
from shieldcast.steering.response import AXIS, FITTED_STATIONS, Response
from shieldcast.steering.track import NEEDED, Track
from shieldcast.tunnel.alignment import DesignAxis
from shieldcast.tunnel.rings import Rings, within

MACHINE_SIZES = {"diameter": (0.3, 25.0), "ring_width": (0.3, 8.0), "face_to_tail": (1.0, 40.0)}
"""Every shield's sizes lie within these, in m."""
WRONG_UNIT = 4.0
"""Pressures that are this many times too high or too low have been typed in another unit."""
FEWEST_STEPS = 20
SAMPLED_RINGS = 400
"""Of a log by sample, only this many of the last rings are read."""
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

    stations: Track
    spacing: float
    """The stations are this many rings apart."""
    ring_left: float
    """This share of the last ring is still to be driven."""
    layout: StepLayout
    settings: DriveSettings
    route: DesignAxis | None
    prior: PriorPart
    present: Present
    jacks: tuple[str, ...]
    """These are the pressure channels of the machine's groups."""

    @classmethod
    def of(
        cls,
        tunnel: JudgedTunnel,
        rings: Rings = (None, None),
        prior: Prior | None = None,
        *,
        with_past: bool = False,
    ) -> Self:
        """Return the situation at the last of `rings`, with the response fitted from the first.

        `with_past` adds the rings that were known at the first, so that it can be wound back.
        """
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
        rows, kept = _fitted_rows(judged, rings[0], with_past), judged.layout.find(columns)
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
        spacing, learned = track.spacing, prior["steering"] if prior else {}
        stations, settings = track.stations(spacing), tunnel.settings
        return cls(
            stations,
            spacing,
            track.ring_left,
            layout,
            settings,
            tunnel.route,
            learned,
            judged.present,
            jacks,
        )

    def aimed(self, line: Callable[[Array], Array]) -> Self:
        """Return it with the past target line, which `line` gives as (rings, planes) in mm."""
        return replace(self, stations=replace(self.stations, target=line(self.stations.ring)))

    def until(self, station: int) -> Self:
        """Return it with only the stations before this one. `present` is left as it is."""
        return replace(self, stations=self.stations[:station])

    @cached_property
    def response(self) -> Response:
        return Response.fit(self.stations, self.spacing, self.settings, self.route, self.prior)

    @property
    def ring(self) -> int | None:
        ring = self.stations.ring[-1]
        return None if np.isnan(ring) else int(ring)

    @cached_property
    def jack_layout(self) -> JackLayout:
        """The jack groups' positions in drive.toml are checked against the recent stations."""
        response, layout = self.response, self.layout
        stations = response.stations
        known = response.inputs(stations)[..., AXIS : AXIS + 2] if response.route else None
        track = stations.head, stations.tail, stations.pressures
        return JackLayout.learn(
            *track, layout.jack_bearings, layout.jack_areas, self.spacing, known
        )

    @cached_property
    def jacks_in_doubt(self) -> str | None:
        """This says why the log's centre of thrust may be wrong, if it may."""
        pressures = self.response.stations.pressures[self.response.stations.sound]
        still = (pressures == pressures[:1]).all(axis=0)
        if still.any() and not still.all():
            names = listed(
                label(name) for name, stuck in zip(self.jacks, still, strict=True) if stuck
            )
            return Phrase(
                "There has never been any change in {names}. Check the gauge.", names=names
            )
        return self.jack_layout.sentence if self.jack_layout.probability < 0.5 else None

    def is_far_from_usual(self, least: float, most: float) -> bool:
        """Tell whether a range of pressures cannot be in bar."""
        usual = self.stations.pressures[self.stations.sound]
        return len(usual) > 0 and not least / WRONG_UNIT < usual.mean() < most * WRONG_UNIT

    def why_unfit(self) -> str | None:
        """Say which of the machine's sizes, limits or jack groups is lacking or impossible."""
        machine = self.settings.machine
        if unset := [key for key in MACHINE_SIZES if not getattr(machine, key)]:
            return Phrase("Set {keys} under [machine] in drive.toml.", keys=listed(unset))
        for key, (least, most) in MACHINE_SIZES.items():
            if not least <= (size := getattr(machine, key)) <= most:
                return Phrase(
                    "machine.{key} is {size:g} in drive.toml, which no shield has. Give it in "
                    "metres.",
                    key=key,
                    size=size,
                )
        if (span := self.settings.steering.pressure) and self.is_far_from_usual(*span):
            return Phrase(
                "steering.pressure is {least:g} to {most:g} in drive.toml, far from every pressure "
                "in the log. Give it in bar.",
                least=span[0],
                most=span[1],
            )
        groups = [*map(number, self.jacks)]
        stroked = map(number, numbered("jack_stroke", self.layout.columns))
        stated = len(machine.jack_clock or machine.jack_area or ()) or max(stroked, default=0)
        every = range(1, max(*groups, stated) + 1)
        if lacking := [label(f"jack_pressure_{group}") for group in every if group not in groups]:
            return Phrase("No reading of {names}.", names=listed(lacking))
        if len(groups) % 2 and not machine.jack_clock:
            return Phrase(
                "The log has {count} jack groups, so one of an even number may not be logged. List "
                "every group's position under machine.jack_clock in drive.toml.",
                count=len(groups),
            )
        return None

    @property
    def readings_were_lost(self) -> bool:
        """It is true within three rings of a loss. The filter bridges one station alone."""
        needed = round(SOUND_RINGS / self.spacing)
        lost = ~self.stations[-2 * needed :].sound
        return bool(lost[-1] or (lost[-needed:].any() and lost.sum() > 1))

    def why_unknown(self) -> str | None:
        """Say why the present state is not known, if it is not."""
        present, last = self.present, self.stations[-1:]
        if reason := unseen(present, self.jacks):
            return reason
        if np.isnan(last.head[-1] + last.tail[-1]).any() or not self._latest(self.jacks).sum() > 0:
            named = (sentence for _, sentence in present.faults([*NEEDED, *self.jacks]))
            return next(named, Phrase("The last advance had no sound deviations or pressures."))
        if self.readings_were_lost:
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
        """Return the jacks and the gauges as they are now."""
        controls = self.controls_at(np.maximum(self._latest(self.jacks), 0.0))
        strokes = self._latest([name.replace("pressure", "stroke") for name in self.jacks])
        if not np.isnan(strokes).any():
            controls = replace(controls, strokes=controls.strokes._replace(values=strokes))
        return replace(controls, gaps=self._gaps(self.settings.machine), ring_left=self.ring_left)

    def controls_at(self, pressures: Array) -> Controls:
        """Return the jacks at some pressures, with even strokes and no tail gap gauges."""
        layout, rule = self.layout, self.settings.steering
        levers = jack_levers(layout.jack_bearings)
        radius = JACK_CIRCLE * (self.settings.machine.diameter or self.response.length)
        strokes = Gauges(np.zeros(len(levers)), levers, -radius)
        limits = JackLimits.of(self.response.stations, rule)
        return Controls(pressures, np.array(layout.jack_areas), levers, rule, limits, strokes, None)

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
    if rings[0] is not None and rings[1] is not None and rings[0] > rings[1]:
        raise InputError(f"Ring {rings[0]} comes after ring {rings[1]}. Give the earlier first.")
    held = tunnel.log["ring"]
    if within(held.to_frame(), rings).is_empty():
        raise InputError(
            f"The log has no such rings. It runs from {held.min()!s} to {held.max()!s}."
        )
    return rings[1]


def _fitted_rows(judged: JudgedLog, first: int | None, with_past: bool) -> Judgement:
    steps = judged.steps
    if (last := judged.present.ring) is None:
        return steps
    fitted = FITTED_STATIONS if judged.layout.cadence == "ring" else SAMPLED_RINGS
    earliest = last - fitted + 1
    if first is not None:
        earliest = first - fitted if with_past else max(earliest, first)
    return steps[steps.rows[:, RING] >= earliest]
