"""Runs each check on the channels that it suits. Each sees only what those before believed."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from shieldcast.arrays import Array, Mask
from shieldcast.channels import (
    ATTITUDE,
    DEVIATIONS,
    IMPOSSIBLE,
    NO_VALUE,
    PITCHES,
    PLANES,
    ROLLS,
    STATIONS,
    Fault,
    covariates,
    family,
    number,
)
from shieldcast.sensing import sizes
from shieldcast.sensing.layout import RING, USUAL_LENGTH, Installation, LogLayout
from shieldcast.sensing.motion import Motion, Movement
from shieldcast.sensing.signals import Agreement, ChannelGroup, Drift, Freezes, Spikes
from shieldcast.settings.schema import ReadingRuling
from shieldcast.streaming import History, Previous

Columns = Sequence[int]

FAR = {
    **dict.fromkeys(ATTITUDE, (1.0, 20.0)),
    **dict.fromkeys(DEVIATIONS, (40.0, 100.0)),
    "chainage": (30.0, 30.0),
    "tail_gap_N": (30.0, 30.0),
    "jack_pressure_N": (150.0, 250.0),
}
"""The leap that makes a spike lies between these two sizes, in each channel's unit."""

CUT_OFF, ROLL_CUT_OFF = 25.0, 1.0
"""A reading that falls to exactly zero from this many mm or bar, or degrees, is cut off."""
LEAD_STEP = 25.0
"""Head less tail cannot change by this many mm at once unless the pitch does."""
SAMPLED_DRIFTS, SPARSE_DRIFTS = (5.0, 12.0), (8.0, 16.0)
"""The pitch, and the shield's other end, may move this many mm while one end reads the same."""
THRUST_STEP, THRUST_LEAP = 0.07, 1.5
"""A group, and the thrust, is blamed for this change in the logarithm of force over thrust."""
WHOLE_LOGGER = 8
"""So many channels do not all keep still for an hour, even at a standstill."""
GAP_RINGS, GAP_METRES = 2, 5.0
"""Between rows further apart than this, the shield and the axis may have gone anywhere."""


class Verdicts:
    """Some rows, with what the checks have so far made of each reading."""

    def __init__(
        self, rows: Array, place: Array, layout: LogLayout, rulings: Sequence[ReadingRuling]
    ) -> None:
        self.place, self.layout, self.rulings = place, layout, rulings
        self.believed = rows.copy()
        """A doubted reading is NaN here."""
        self.meant = rows.copy()
        """Each reading is in its channel's unit, doubted or not, or NaN if it has no meaning."""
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
        meant = self.believed[:, columns] if meant is None else meant
        said = np.broadcast_to(meant, (len(which), len(columns)))[at, among]
        faults = np.full(len(at), fault, dtype=np.int8)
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

    def vouched_for(self, fault: Fault) -> Mask:
        """Mark the last row of each stretch in which the user has accepted a fault."""
        ends = np.zeros(len(self.place), dtype=bool)
        for ruling in self.rulings:
            if (ruling.verdict, ruling.fault) == ("accept", fault.key) and ruling.last is not None:
                ends |= covers(
                    ruling.model_copy(update={"first": ruling.last}), self.place, self.layout
                )
        return ends


def covers(ruling: ReadingRuling, place: Array, layout: LogLayout) -> Mask:
    """Mark the places that lie within a ruling's span."""
    first, last = (
        layout.seconds(end) if isinstance(end, datetime) else end
        for end in (ruling.first, np.inf if ruling.last is None else ruling.last)
    )
    within: Mask = (place > first - 1e-5) & (place < last + 1e-5)
    return within


class Checks:
    """All the checks of one log, in the order in which they are run."""

    def __init__(self, layout: LogLayout, site: Installation) -> None:
        self.motion, self.speed = Motion(layout), layout.find(["advance_speed"])
        self.pressures = layout.family("jack_pressure")
        self.thrust, self.pitch = ThrustCheck(layout, site), PitchCheck(layout, site)
        self.sizes, self.freezes = SizeCheck(layout, site), FreezeCheck(layout)
        names = {at: name for at, name in enumerate(layout.columns) if family(name) in FAR}
        limits = np.reshape([FAR[family(name)] for name in names.values()], (-1, 2)).T
        is_angle = np.isin([*names.values()], [*{*ATTITUDE} - {*DEVIATIONS}])
        self.leaping = tuple(names)
        self.places = (RING, *layout.find(["chainage"]) * (layout.cadence == "sample"))
        self.last_place = Previous(len(self.places))
        self.spikes = Spikes(limits, is_angle, sampled=layout.cadence == "sample")

    def push(self, found: Verdicts) -> Movement:
        movement = self.motion.push(found.believed)
        found.doubt(Fault.FROZEN, self.speed, movement.stuck[:, None])
        place = found.meant[:, self.places]
        moved = np.abs(place - self.last_place.push(place))
        after_gap = (moved[:, 0] > GAP_RINGS) | (moved[:, 1:] > GAP_METRES).any(axis=1)
        self.sizes.push(found, movement, self.thrust.balances(found, movement), after_gap)
        repeats = self.freezes.push(found, movement)
        # A leap in one channel is called a spike at first, and a mismatch if it stays.
        tilted = self.pitch.push(found, repeats, after_gap)
        pushed = self.thrust.push(found, movement)
        readings = _at_work(found, self.leaping, self.pressures, movement)
        spikes = self.spikes.push(readings, movement.tick, found.meant[:, RING])
        found.doubt(Fault.SPIKE, self.leaping, spikes)
        found.doubt(Fault.MISMATCH, self.pitch.columns, tilted)
        found.doubt(Fault.MISMATCH, self.thrust.columns, pushed)
        return movement


class SizeCheck:
    """Finds misread registers, lost signals and other units."""

    def __init__(self, layout: LogLayout, site: Installation) -> None:
        self.attitude, self.deviations = layout.find(layout.channels), layout.find(DEVIATIONS)
        self.pressures, self.gaps = layout.family("jack_pressure"), layout.family("tail_gap")
        self.covariates = layout.find(covariates(layout.columns))
        self.floats = (*self.deviations, *self.gaps, *self.pressures)
        self.limited = (*self.deviations, *self.gaps, *layout.find(ROLLS))
        self.cut_off = np.where(np.isin(self.limited, self.floats), CUT_OFF, ROLL_CUT_OFF)

        def stated(columns: Columns) -> bool:
            return all(layout.columns[at] in site.stated_units for at in columns)

        self.garbling = sizes.Garbling(len(self.floats))
        self.lost_target, self.lost_gauges = sizes.Dropouts(), sizes.Dropouts()
        self.zeros = sizes.Zeros(len(self.limited))
        self.no_pressure = sizes.Zeros(len(self.pressures))
        planes = [layout.find(name for name in DEVIATIONS if plane in name) for plane in PLANES]
        self.rescaling = sizes.Rescaling(len(self.deviations), one_plane=False)
        self.planes = [(kind, sizes.Rescaling(len(kind), one_plane=True)) for kind in planes]
        self.metres = [
            sizes.Metres(len(kind), 60 if layout.cadence == "sample" else 6, stated=stated(kind))
            for kind in (self.deviations, self.gaps)
        ]
        self.megapascals = sizes.Megapascals(len(self.pressures), stated=stated(self.pressures))

    def push(self, found: Verdicts, movement: Movement, balanced: Mask, after_gap: Mask) -> None:
        """Doubt readings by size. `balanced` marks where the thrust bears out the pressures."""
        believed = found.believed
        meant = sizes.unwrapped(believed[:, self.deviations])
        found.doubt(Fault.WRAPPED, self.deviations, meant < 0, meant)
        garbled = self.garbling.push(believed[:, self.floats])
        found.doubt(Fault.GARBLED, self.floats, garbled, np.nan)
        self._lost_signals(found)
        self._lengths(found, movement, after_gap)
        coded = np.abs(believed[:, self.attitude]) > IMPOSSIBLE
        found.doubt(Fault.DROPOUT, self.attitude, coded, np.nan)
        if self.pressures:
            self._pressures(found, movement, balanced)
        gauges = (*self.gaps, *self.pressures)
        coded = (believed[:, gauges] < -CUT_OFF) | (believed[:, gauges] > sizes.FURTHEST)
        found.doubt(Fault.DROPOUT, gauges, coded, np.nan)
        coded = np.trunc(believed[:, self.covariates]) == NO_VALUE
        found.doubt(Fault.DROPOUT, self.covariates, coded, np.nan)

    def _lost_signals(self, found: Verdicts) -> None:
        believed = found.believed
        for kind, watch, reach in (
            (self.deviations, self.lost_target, self.attitude),
            (self.gaps, self.lost_gauges, self.gaps),
        ):
            lost = watch.push(believed[:, kind]) & (believed[:, reach] == 0)
            found.doubt(Fault.DROPOUT, reach, lost, np.nan)
        cut_off = self.zeros.push(believed[:, self.limited], self.cut_off)
        found.doubt(Fault.DROPOUT, self.limited, cut_off, np.nan)

    def _lengths(self, found: Verdicts, movement: Movement, after_gap: Mask) -> None:
        believed, deviations = found.believed, self.deviations
        overall = self.rescaling.push(believed[:, deviations], after_gap)
        explained = after_gap | (overall[:, 0] != 1)
        factors = [(deviations, overall)] + [
            (kind, np.where(overall == 1, watch.push(believed[:, kind], explained), 1.0))
            for kind, watch in self.planes
        ]
        for kind, watch in zip((deviations, self.gaps), self.metres, strict=True):
            in_metres = watch.push(believed[:, kind], movement.step)
            found.doubt(Fault.UNIT, kind, in_metres, np.round(1000 * believed[:, kind], 9))
        for kind, factor in factors:
            # Metres are told from their own size, and need no other rule to say when they end.
            rescaled = (factor != 1) & (factor < 999)
            found.doubt(Fault.UNIT, kind, rescaled, np.round(factor * believed[:, kind], 9))

    def _pressures(self, found: Verdicts, movement: Movement, balanced: Mask) -> None:
        believed, pressures = found.believed, self.pressures
        working = _at_work(found, pressures, pressures, movement)
        cut_off = self.no_pressure.push(working, np.where(balanced, np.inf, CUT_OFF)[:, None])
        found.doubt(Fault.DROPOUT, pressures, cut_off, np.nan)
        in_mpa = self.megapascals.push(np.where(cut_off, np.nan, working), balanced)
        found.doubt(Fault.UNIT, pressures, in_mpa, 10 * believed[:, pressures])
        vast = believed[:, pressures] > sizes.MOST_PRESSURE
        many = 2 * vast.sum(axis=1, keepdims=True) > len(pressures)
        is_psi = believed[:, pressures].mean(axis=1, keepdims=True) < 100 * sizes.CLEARLY_BAR
        in_bar = believed[:, pressures] * np.where(is_psi, sizes.BAR_IN_PSI, 0.01)
        found.doubt(Fault.UNIT, pressures, many, in_bar)


class FreezeCheck:
    """Finds readings that repeat for too long, or while the shield's other end moves on."""

    def __init__(self, layout: LogLayout) -> None:
        sampled, self.pressures = layout.cadence == "sample", layout.family("jack_pressure")
        self.freezes = Freezes(_groups(layout), sampled=sampled)
        pairs = [layout.find([f"head_{plane}", f"tail_{plane}"]) for plane in PLANES]
        self.ends = [at for pair in pairs if len(pair) == 2 for at in pair]
        self.other_ends = [at for pair in pairs if len(pair) == 2 for at in pair[::-1]]
        self.drift = Drift(len(self.ends))
        _, self.most_drift = SAMPLED_DRIFTS if sampled else SPARSE_DRIFTS

    def push(self, found: Verdicts, movement: Movement) -> Array:
        """Return, for every reading, how many advancing ticks it has repeated for."""
        repeats, columns = np.zeros(found.believed.shape), self.freezes.columns
        readings = found.believed[:, columns]
        frozen, repeats[:, columns] = self.freezes.push(readings, movement)
        if frozen.any():  # A group may be let right down to steer, and then reads zero.
            frozen &= ~(np.isin(columns, self.pressures) & (readings == 0))
        found.doubt(Fault.FROZEN, columns, frozen)
        others = found.believed[:, self.other_ends]
        drift = self.drift.push(others, repeats[:, self.ends], LEAD_STEP)
        found.doubt(Fault.FROZEN, self.ends, drift > self.most_drift)
        return repeats


class PitchCheck:
    """Head less tail is the shield's length times its pitch, less the axis's gradient."""

    def __init__(self, layout: LogLayout, site: Installation) -> None:
        self.ends = layout.find(["head_vertical", "tail_vertical"])
        self.columns = self.ends + layout.find(PITCHES)[-1:]
        self.terms = np.array([1, -1, -1000 * np.radians(site.face_to_tail or USUAL_LENGTH)])
        self.before, self.drift = History(1, (3,)), Drift(2)
        sampled = layout.cadence == "sample"
        self.most_drift, _ = SAMPLED_DRIFTS if sampled else SPARSE_DRIFTS
        self.agreement = Agreement(np.array([LEAD_STEP, LEAD_STEP, np.inf]), fades=not sampled)

    def push(self, found: Verdicts, repeats: Array, after_gap: Mask) -> Mask:
        """Doubt an end that repeats while the pitch moves it, and return the mismatches."""
        if len(self.columns) < 3:
            return np.zeros((len(repeats), len(self.columns)), dtype=bool)
        terms = found.believed[:, self.columns] * self.terms
        terms[after_gap] = np.nan
        residual, moves = terms.sum(axis=1), terms - self.before.previous(terms)
        drift = self.drift.push(np.tile(residual[:, None], 2), repeats[:, self.ends], LEAD_STEP)
        found.doubt(Fault.FROZEN, self.ends, drift > self.most_drift)
        return self.agreement.push(residual, moves, found.vouched_for(Fault.MISMATCH))


class ThrustCheck:
    """The thrust is the sum of the jack groups' forces."""

    def __init__(self, layout: LogLayout, site: Installation) -> None:
        pressures, thrust = layout.family("jack_pressure"), layout.find(["thrust"])
        self.columns = (*pressures, *thrust) if thrust and len(pressures) > 2 else ()
        areas = dict(enumerate(site.jack_areas, start=1))
        self.areas = np.array([areas.get(number(layout.columns[at]), 1.0) for at in self.columns])
        self.before, self.last_residual = History(1, (len(self.columns),)), Previous(1)
        self.agreement = Agreement(
            np.append([THRUST_STEP] * len(pressures), THRUST_LEAP), fades=True
        )
        self.doubted = np.zeros((1, len(self.columns)), dtype=bool)
        """This is the verdict at the last advance. It stands while the machine does."""

    def balances(self, found: Verdicts, movement: Movement) -> Mask:
        """Mark the rows at which the thrust has changed as the pressures have."""
        if not self.columns:
            return np.zeros(len(movement.advancing), dtype=bool)
        residual = _log_ratio(self._forces(found, slice(None)))
        residual = np.where(movement.advancing, residual, np.nan)[:, None]
        balanced: Mask = (
            np.abs(residual - self.last_residual.push(residual))[:, 0] < THRUST_STEP / 2
        )
        return balanced

    def push(self, found: Verdicts, movement: Movement) -> Mask:
        """Return the mismatches."""
        doubted, advancing = self.doubted, movement.advancing
        if self.columns and advancing.any():
            forces = self._forces(found, advancing)
            before = self.before.previous(forces)
            with np.errstate(divide="ignore", invalid="ignore"):
                moves = np.log1p((forces - before) / before[:, :-1].sum(axis=1, keepdims=True))
                moves[:, -1] = np.log(before[:, -1] / forces[:, -1])
            moves[np.isinf(moves)] = np.nan
            vouched = found.vouched_for(Fault.MISMATCH)[advancing]
            doubted = np.concatenate(
                (doubted, self.agreement.push(_log_ratio(forces), moves, vouched))
            )
            self.doubted = doubted[-1:]
        spread: Mask = doubted[np.add.accumulate(advancing & bool(self.columns), dtype=np.int64)]
        return spread

    def _forces(self, found: Verdicts, rows: Mask | slice) -> Array:
        readings = found.believed[:, self.columns][rows]
        forces: Array = np.where(readings >= 0, readings, np.nan) * self.areas
        return forces


def _log_ratio(forces: Array) -> Array:
    """Return the logarithm of the groups' sum over the thrust, which is the last column."""
    total, thrust = forces[:, :-1].sum(axis=1), forces[:, -1]
    known = (total > 0) & (thrust > 0)
    ratio: Array = np.log(np.where(known, total, np.nan) / np.where(known, thrust, 1.0))
    return ratio


def _at_work(found: Verdicts, columns: Columns, pressures: Columns, movement: Movement) -> Array:
    """Return some readings, but no jack pressure at a standstill, where they fall away."""
    readings = found.believed[:, columns]
    if not movement.advancing.all():
        idle = np.array([at in pressures for at in columns], dtype=bool)
        readings[~movement.advancing[:, None] & idle] = np.nan
    return readings


def _groups(layout: LogLayout) -> list[ChannelGroup]:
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
    most = 3 if layout.cadence == "ring" else np.inf
    groups = [
        ChannelGroup(each, least, most=most) for each in map(layout.find, kinds) if len(each) > 1
    ]
    groups += [ChannelGroup(deviations, quick, angles)] if deviations else []
    groups += [ChannelGroup(pressures, calm)] if len(pressures) > 1 else []
    groups += [ChannelGroup([at], least) for at in deviations]
    groups += [ChannelGroup([at], calm) for at in controls]
    groups += [ChannelGroup([at], slow) for at in (*angles, *layout.family("tail_gap"))]
    if sampled and len(every := (*deviations, *controls, *angles)) >= WHOLE_LOGGER:
        groups.append(ChannelGroup(every, 60, standing=True))
    return groups
