"""Runs each check on the channels that it suits, and applies the user's rulings."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from shieldcast.channels import (
    ATTITUDE,
    DEVIATIONS,
    IMPOSSIBLE,
    PITCHES,
    PLANES,
    STATIONS,
    family,
    number,
)
from shieldcast.sensing import sizes
from shieldcast.sensing.faults import Fault, Ruling
from shieldcast.sensing.layout import RING, USUAL_LENGTH, Installation, LogLayout
from shieldcast.sensing.motion import Motion, Movement
from shieldcast.sensing.signals import Agreement, Drift, Freezes, Group, Spikes
from shieldcast.streaming import Array, History, Mask

Columns = Sequence[int]

FAR = {
    **dict.fromkeys(ATTITUDE, (1.0, 20.0)),
    **dict.fromkeys(DEVIATIONS, (40.0, 100.0)),
    "chainage": (30.0, 30.0),
    "tail_gap_N": (30.0, 30.0),
    "jack_pressure_N": (150.0, 250.0),
}
"""The least and the most leap that makes a spike, in each channel's unit."""

CUT_OFF = 25.0
"""mm or bar. A reading does not fall from this to exactly zero unless its signal is lost."""
LEAD_STEP = 25.0
"""mm. Head less tail cannot change by this at once unless the pitch does."""
SAMPLED_DRIFTS, SPARSE_DRIFTS = (5.0, 12.0), (8.0, 16.0)
"""mm that the pitch, and the shield's other end, may move while one end reads the same."""
THRUST_STEP, THRUST_LEAP = 0.07, 1.5
"""Changes in the logarithm of force over thrust: that a group, and the thrust, is blamed for."""
WHOLE_LOGGER = 8
"""So many channels do not all keep still for an hour, even at a standstill."""


class Verdicts:
    """Some rows, with what the checks have so far made of each reading."""

    def __init__(
        self, rows: Array, place: Array, layout: LogLayout, rulings: Sequence[Ruling]
    ) -> None:
        self.place, self.layout, self.rulings = place, layout, rulings
        self.believed = rows.copy()
        """NaN where a reading is doubted."""
        self.meant = rows.copy()
        """What each reading says in the channel's unit, doubted or not. NaN if it says nothing."""
        self.fault = np.isnan(rows) * np.int8(Fault.MISSING)

    def doubt(
        self, fault: Fault, columns: Columns, which: Mask, meant: Array | float | None = None
    ) -> None:
        """Set readings aside, unless they have been already, or the user has accepted them."""
        if not which.any():
            return
        at, among = np.nonzero(which & (self.fault[:, columns] == Fault.NONE))
        cells = at, np.asarray(columns)[among]
        values = self.believed[cells]
        said = (
            np.broadcast_to(meant, (len(which), len(columns)))[at, among]
            if meant is not None
            else values
        )
        said, faults = said.copy(), np.full(len(at), fault, dtype=np.int8)
        for ruling in self.rulings:
            if ruling.fault != fault.key:
                continue
            for name in filter(self.layout.columns.__contains__, ruling.channels):
                ruled = covers(ruling, self.place[at], self.layout)
                ruled &= cells[1] == self.layout.columns.index(name)
                if ruling.verdict == "withdraw":
                    faults[ruled], said[ruled] = Fault.WITHDRAWN, np.nan
                    continue
                faults[ruled] = Fault.NONE
                as_read = ruled & (np.isnan(said) | bool(ruling.unit))
                said[as_read] = values[as_read] * ruling.multiplier(name)
        self.fault[cells], self.meant[cells] = faults, said
        self.believed[cells] = np.where(faults == Fault.NONE, said, np.nan)


def covers(ruling: Ruling, place: Array, layout: LogLayout) -> Mask:
    """Mark the places that lie within a ruling's span."""
    first, last = (
        layout.seconds(end) if isinstance(end, datetime) else end
        for end in (ruling.first, np.inf if ruling.last is None else ruling.last)
    )
    within: Mask = (place > first - 1e-5) & (place < last + 1e-5)
    return within


class Checks:
    """Every check on single readings, in an order in which each sees only what may be sound."""

    def __init__(self, layout: LogLayout, site: Installation) -> None:
        names, sampled = layout.columns, layout.cadence == "sample"
        self.attitude, self.deviations = layout.find(layout.channels), layout.find(DEVIATIONS)
        self.pressures, self.gaps = layout.family("jack_pressure"), layout.family("tail_gap")
        self.speed = layout.find(["advance_speed"])
        self.floats = (*self.deviations, *self.gaps, *self.pressures)

        def stated(columns: Columns) -> bool:
            return all(names[at] in site.stated_units for at in columns)

        self.garbling, self.motion = sizes.Garbling(len(self.floats)), Motion(layout)
        self.lost_target, self.lost_gauges = sizes.Dropouts(), sizes.Dropouts()
        self.zeros = sizes.Zeros(len(self.floats))
        self.rescaling = sizes.Rescaling(len(self.deviations))
        self.metres = [
            sizes.Metres(len(kind), 60 if sampled else 3, stated=stated(kind))
            for kind in (self.deviations, self.gaps)
        ]
        self.megapascals = sizes.Megapascals(len(self.pressures), stated=stated(self.pressures))

        groups = _groups(layout)
        self.freezing = sorted({at for each in groups for at in (*each.members, *each.followers)})
        place = {column: at for at, column in enumerate(self.freezing)}
        self.freezes = Freezes(
            len(self.freezing),
            [
                each._replace(
                    members=[place[at] for at in each.members],
                    followers=[place[at] for at in each.followers],
                )
                for each in groups
            ],
            sampled=sampled,
        )
        self.leaping = [at for at, name in enumerate(names) if family(name) in FAR]
        limits = np.reshape([FAR[family(names[at])] for at in self.leaping], (-1, 2)).T
        is_angle = np.isin(self.leaping, self.attitude) & ~np.isin(self.leaping, self.deviations)
        self.spikes = Spikes(limits, is_angle, sampled=sampled)

        pairs = [layout.find([f"head_{plane}", f"tail_{plane}"]) for plane in PLANES]
        self.ends = [at for pair in pairs if len(pair) == 2 for at in pair]
        self.other_ends = [at for pair in pairs if len(pair) == 2 for at in pair[::-1]]
        self.end_drift = Drift(len(self.ends))
        self.most_by_pitch, self.most_by_end = SAMPLED_DRIFTS if sampled else SPARSE_DRIFTS

        self.lead = layout.find(["head_vertical", "tail_vertical"]) + layout.find(PITCHES)[-1:]
        self.lead_terms = np.array([1, -1, -(site.face_to_tail or USUAL_LENGTH) * np.pi / 0.18])
        self.lead_before, self.drift = History(1, (3,)), Drift(2)
        self.lead_agreement = Agreement(np.array([LEAD_STEP, LEAD_STEP, np.inf]))

        self.forces = (*self.pressures, *layout.find(["thrust"]))
        areas = dict(enumerate(site.jack_areas, start=1))
        self.areas = np.array([areas.get(number(names[at]), 1.0) for at in self.pressures])
        self.forces_before = History(1, (len(self.forces),))
        self.force_agreement = Agreement(np.append([THRUST_STEP] * len(self.areas), THRUST_LEAP))

    def push(self, found: Verdicts) -> Movement:
        movement = self.motion.push(found.believed)
        found.doubt(Fault.FROZEN, self.speed, movement.stuck[:, None])
        self._registers(found, movement)
        self._units(found, movement)
        repeats = self._freezes(found, movement)
        # A leap in one channel is called a spike at first, and a mismatch if it stays.
        mismatches = [*self._against_pitch(found, repeats), *self._against_thrust(found, movement)]
        if self.leaping:
            readings = self._at_work(found, self.leaping, movement)
            found.doubt(
                Fault.SPIKE,
                self.leaping,
                self.spikes.push(readings, movement.tick, found.meant[:, RING]),
            )
        for columns, which in mismatches:
            found.doubt(Fault.MISMATCH, columns, which)
        return movement

    def _registers(self, found: Verdicts, movement: Movement) -> None:
        believed, deviations = found.believed, self.deviations
        meant = sizes.unwrapped(believed[:, deviations])
        found.doubt(Fault.WRAPPED, deviations, meant < 0, meant)
        found.doubt(
            Fault.GARBLED, self.floats, self.garbling.push(believed[:, self.floats]), np.nan
        )
        for kind, watch, reach in (
            (deviations, self.lost_target, self.attitude),
            (self.gaps, self.lost_gauges, self.gaps),
        ):
            lost = watch.push(believed[:, kind]) & (believed[:, reach] == 0)
            found.doubt(Fault.DROPOUT, reach, lost, np.nan)
        cut_off = self.zeros.push(self._at_work(found, self.floats, movement), CUT_OFF)
        found.doubt(Fault.DROPOUT, self.floats, cut_off, np.nan)

    def _units(self, found: Verdicts, movement: Movement) -> None:
        believed, deviations, pressures = found.believed, self.deviations, self.pressures
        factor = self.rescaling.push(believed[:, deviations])
        for kind, watch in zip((deviations, self.gaps), self.metres, strict=True):
            in_metres = watch.push(believed[:, kind], movement.step)
            found.doubt(Fault.UNIT, kind, in_metres, np.round(1000 * believed[:, kind], 9))
        # Metres are told from their own size, and need no other rule to say when they end.
        rescaled = (factor != 1) & (factor < 1000)
        found.doubt(Fault.UNIT, deviations, rescaled, np.round(factor * believed[:, deviations], 9))
        coded = (*self.attitude, *self.gaps, *pressures)
        found.doubt(
            Fault.DROPOUT, self.attitude, np.abs(believed[:, self.attitude]) > IMPOSSIBLE, np.nan
        )
        if pressures:
            in_mpa = self.megapascals.push(self._at_work(found, pressures, movement))
            found.doubt(Fault.UNIT, pressures, in_mpa, 10 * believed[:, pressures])
            vast = believed[:, pressures] > sizes.MOST_PRESSURE
            in_kpa = vast & (2 * vast.sum(axis=1, keepdims=True) > len(pressures))
            found.doubt(Fault.UNIT, pressures, in_kpa, believed[:, pressures] / 100)
        gauges = coded[len(self.attitude) :]
        coded_value = (believed[:, gauges] < -CUT_OFF) | (believed[:, gauges] > sizes.FURTHEST)
        found.doubt(Fault.DROPOUT, gauges, coded_value, np.nan)

    def _freezes(self, found: Verdicts, movement: Movement) -> Array:
        """Return, for every reading, how many advancing ticks it has repeated for."""
        repeats = np.zeros(found.believed.shape)
        if self.freezing:
            readings = found.believed[:, self.freezing]
            frozen, repeats[:, self.freezing] = self.freezes.push(readings, movement)
            if frozen.any():  # A group may be let right down to steer, and then reads zero.
                frozen &= ~(np.isin(self.freezing, self.pressures) & (readings == 0))
            found.doubt(Fault.FROZEN, self.freezing, frozen)
        if self.ends:
            others = found.believed[:, self.other_ends]
            drift = self.end_drift.push(others, repeats[:, self.ends], LEAD_STEP)
            found.doubt(Fault.FROZEN, self.ends, drift > self.most_by_end)
        return repeats

    def _against_pitch(self, found: Verdicts, repeats: Array) -> list[tuple[Columns, Mask]]:
        if len(self.lead) < 3:
            return []
        ends, terms = self.lead[:2], found.believed[:, self.lead] * self.lead_terms
        residual, moves = terms.sum(axis=1), terms - self.lead_before.previous(terms)
        drift = self.drift.push(np.column_stack((residual, residual)), repeats[:, ends], LEAD_STEP)
        found.doubt(Fault.FROZEN, ends, drift > self.most_by_pitch)
        return [(self.lead, self.lead_agreement.push(residual, moves))]

    def _against_thrust(self, found: Verdicts, movement: Movement) -> list[tuple[Columns, Mask]]:
        if not len(self.forces) > len(self.pressures) > 2 or not movement.advancing.any():
            return [(self.forces, self._still_doubted(len(found.believed)))]
        readings = found.believed[movement.advancing][:, self.forces]
        forces = np.where(readings >= 0, readings, np.nan) * np.append(self.areas, 1.0)
        before = self.forces_before.previous(forces)
        with np.errstate(divide="ignore", invalid="ignore"):
            total, last = forces[:, :-1].sum(axis=1), before[:, :-1].sum(axis=1)
            residual = np.log(total / forces[:, -1])
            moves = np.log1p((forces - before) / last[:, None])
            moves[:, -1] = np.log(before[:, -1] / forces[:, -1])
        standing = self._still_doubted(1)
        residual[np.isinf(residual)], moves[np.isinf(moves)] = np.nan, np.nan
        doubted = np.concatenate((standing, self.force_agreement.push(residual, moves)))
        return [(self.forces, doubted[np.add.accumulate(movement.advancing, dtype=np.int64)])]

    def _still_doubted(self, rows: int) -> Mask:
        blamed, _, size = self.force_agreement.doubt
        return np.tile((np.arange(len(self.forces)) == blamed) & (size != 0), (rows, 1))

    def _at_work(self, found: Verdicts, columns: Columns, movement: Movement) -> Array:
        """Return some readings, but no jack pressure at a standstill, where they fall away."""
        readings = found.believed[:, columns]
        if not movement.advancing.all():
            idle = np.array([at in self.pressures for at in columns], dtype=bool)
            readings[~movement.advancing[:, None] & idle] = np.nan
        return readings


def _groups(layout: LogLayout) -> list[Group]:
    """Return the sets of channels that may freeze together, and each channel alone."""
    sampled = layout.cadence == "sample"
    quick, least, calm, slow = (2, 10, 30, 600) if sampled else (1.5, 1.5, 1.5, 20)
    deviations, pressures = layout.find(DEVIATIONS), layout.family("jack_pressure")
    angles = tuple(at for at in layout.find(layout.channels) if at not in deviations)
    kinds = [
        *([f"{station}_{plane}" for station in STATIONS] for plane in PLANES),
        *([f"{station}_{plane}" for plane in PLANES] for station in STATIONS),
    ]
    # At the end of each ring, the strokes are much the same.
    controls = (
        *pressures,
        *layout.find(["chainage", "thrust"]),
        *layout.family("jack_stroke") * sampled,
    )
    groups = [Group(members, least) for members in map(layout.find, kinds) if len(members) > 1]
    groups += [Group(deviations, quick, angles)] if deviations else []
    groups += [Group(pressures, calm)] if len(pressures) > 1 else []
    groups += [Group([at], least) for at in deviations] + [Group([at], calm) for at in controls]
    groups += [Group([at], slow) for at in (*angles, *layout.family("tail_gap"))]
    if sampled and len(every := (*deviations, *controls, *angles)) >= WHOLE_LOGGER:
        groups.append(Group(every, 60, standing=True))
    return groups
