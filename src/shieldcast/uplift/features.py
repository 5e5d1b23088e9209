"""The features that uplift is forecast from: the log and the ground, fused ring by ring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Indices
from shieldcast.channels import GLOSSARY, GROUND, covariates, number, numbered
from shieldcast.errors import DriveError, NotEnoughDataError
from shieldcast.geometry.cross_section import jack_levers, thrust_centre
from shieldcast.phrases import Phrase
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.settings.schema import Cadence, MachineSettings
from shieldcast.tunnel.log import cadence_of
from shieldcast.tunnel.rings import by_ring

Columns = Mapping[str, Array]
Cause = Literal["grouting", "driving", "ground", "survey", "covariate"]

GROUPS = ("upper", "middle", "lower")
FACE = ("face_pressure", "thrust", "torque")
STEERING = ("slope_change", "pitch_change", "jack_height_change", "tail_change")
RISING = ("ring_hours", "jack_height")  # These act on a ring while it rises behind the tail.
AGES = ("hours_since_grouting", "rings_advanced")
RECENT = "recent_readings"

CANDIDATES = (
    *FACE,
    *GROUND,
    "upper_grout_volume",
    "middle_grout_volume",
    "grout_volume",
    "upper_middle_ratio",
    "grout_pressure_difference",
    "grout_density",
    *AGES,
)
"""The paper ranks these twenty features."""

GRAVITY = 9.80665
CONCRETE = 25.0  # Reinforced concrete weighs this many kN/m³.
THICKNESS = 0.045  # Most linings are 4 to 5.5% of their diameter thick.

OPENING_RINGS = 30  # Only these tell a counter's kind, so later rings never change the answer.
RESET = 0.9  # A counter that falls below this share of its last reading has been reset.
JITTER, MOST_VOLUME = 0.05, 150.0  # These are m³. The largest shields take under 75 m³ a ring.
WHOLE_RING = 0.8  # A last ring with less than this share of the usual grout is unfinished.

MOST_RINGS = 50_000
AHEAD = 60  # This many rows follow the log's last ring: the longest horizon, and its grouting.
LONGEST_CYCLE = 12.0  # The grout sets in these hours, so a longer standstill changes no more.

# Chosen on rings before 400 of the one public drive with surveys, and on simulator seeds below 10.
LINING_RINGS = 10  # The lining points the way that the shield did over about this many rings.
TAIL_RINGS = 3
USUAL_RINGS, USUAL_PACE_RINGS = 8, 12  # The crew is expected to carry on as over this many rings.
STEERING_DECAY = 0.75  # This share of a change of steering is expected to be left a ring later.
AROUND = np.arange(-1, 6)
GROUT_WEIGHTS = np.array([2, 3, 3, 3, 2, 1, 1]) / 15
RISING_WEIGHTS = np.array([0, 1, 2, 3, 3, 2, 1]) / 12
"""These smooth a feature over the rings `AROUND` a ring, which is built inside the tail, lies in
one body of fluid grout with its neighbours, and rises as the next few are driven."""


class UpliftFeature(NamedTuple):
    unit: str
    cause: Cause


class _Catalogue(dict[str, UpliftFeature]):
    def __missing__(self, covariate: str) -> UpliftFeature:
        return UpliftFeature("", "covariate")


FEATURES = _Catalogue(
    **{f"{group}_grout_volume": UpliftFeature("m³", "grouting") for group in GROUPS},
    grout_volume=UpliftFeature("m³", "grouting"),
    upper_middle_ratio=UpliftFeature("", "grouting"),
    lower_share=UpliftFeature("", "grouting"),
    grout_pressure_difference=UpliftFeature("bar", "grouting"),
    grout_density=UpliftFeature("t/m³", "grouting"),
    net_buoyancy=UpliftFeature("kN/m", "grouting"),
    **{name: UpliftFeature(GLOSSARY[name].unit, "driving") for name in FACE},
    slope_change=UpliftFeature("mm", "driving"),
    pitch_change=UpliftFeature("deg", "driving"),
    jack_height_change=UpliftFeature("", "driving"),
    tail_change=UpliftFeature("mm", "driving"),
    ring_hours=UpliftFeature("h", "driving"),
    jack_height=UpliftFeature("", "driving"),
    **{name: UpliftFeature(GLOSSARY[name].unit, "ground") for name in GROUND},
    hours_since_grouting=UpliftFeature("h", "survey"),
    rings_advanced=UpliftFeature("rings", "survey"),
    recent_readings=UpliftFeature("mm", "survey"),
)
"""Each feature has a unit and a cause. Any other name is one of the user's covariates."""


@dataclass(frozen=True)
class Ports:
    """The grout ports' channels that a log has, and each port's clock position, from port 1."""

    volumes: tuple[str, ...]
    pressures: tuple[str, ...]
    clock: tuple[float, ...]

    @classmethod
    def of(cls, columns: Sequence[str], machine: MachineSettings) -> Self:
        volumes, pressures = numbered("grout_volume", columns), numbered("grout_pressure", columns)
        count = max(map(number, volumes + pressures), default=0)
        if machine.grout_clock is not None and len(machine.grout_clock) < count:
            raise DriveError(
                f"drive.toml, machine.grout_clock: it lists {len(machine.grout_clock)} ports, but "
                f"the log has {count}. Give one value for each port."
            )
        evenly = tuple(12 * (port + 0.5) / count for port in range(count))
        return cls(volumes, pressures, machine.grout_clock or evenly)

    def within(self, group: str, channels: Sequence[str]) -> list[str]:
        return [name for name in channels if self._groups[name] == group]

    @cached_property
    def _groups(self) -> dict[str, str]:
        """Ports from 10 to 2 o'clock are upper, from 4 to 8 lower, and the rest middle."""
        hours = {name: self.clock[number(name) - 1] for name in self.volumes + self.pressures}
        from_crown = {name: min(at, 12 - at) for name, at in hours.items()}
        return {name: GROUPS[(at > 2) + (at >= 4)] for name, at in from_crown.items()}


@dataclass(frozen=True)
class Fused:
    """Every ring from the log's first to some past its last. Row 0 is the first ring."""

    table: pl.DataFrame
    """The columns are ring, logged, time (of the last advance), ended, chainage and `names`."""
    ports: Ports
    machine: MachineSettings
    face_shift: int
    """This many rings lie between the face and the ring being built."""
    surveyed_ground: tuple[str, ...]
    """These ground channels are known ahead of the shield."""

    @classmethod
    def of(cls, tunnel: JudgedTunnel, to_ring: int | None = None) -> Self:
        machine, log = tunnel.settings.machine, _log_until(tunnel, to_ring)
        ports = Ports.of(log.columns, machine)
        table = _by_ring(log, tunnel.cadence, machine, ports)
        if log.height == tunnel.log.height and cadence_of(log) != "ring":
            table = _without_part_ring(table, log["ring"][-1])
        ring = table["ring"].cast(pl.Float64).to_numpy()
        chainage = tunnel.ring_chainage(ring, table["chainage"].to_numpy())
        ground = tunnel.ground.at(ring, chainage) if tunnel.ground else pl.DataFrame()
        surveyed = tuple(name for name in GROUND if name in ground and ground[name].count())
        shift = round((machine.face_to_tail or 0) / (machine.ring_width or np.inf))
        table = table.with_columns(
            *(ground[n].fill_null(table[n]) if n in table else ground[n] for n in surveyed),
            *(pl.col(name).shift(shift) for name in FACE if name in table),
            chainage=pl.Series(chainage, nan_to_null=True),
        )
        return cls(table, ports, machine, shift, surveyed)

    @cached_property
    def first_ring(self) -> int:
        return int(self.table["ring"][0])

    @cached_property
    def logged(self) -> Indices:
        return np.flatnonzero(self.table["logged"].to_numpy())

    @cached_property
    def grout(self) -> tuple[str, ...]:
        """These channels make up a grouting plan. They come first among the `names`."""
        return tuple(name for name in self.table.columns if name.startswith("grout_"))

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        return covariates(self.table.columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        others = (name for name in (*RISING, *FACE, *GROUND, *STEERING) if name in self.table)
        return (*self.grout, *others, *self.covariates)

    @cached_property
    def values(self) -> Array:
        """The shape is (rows, names). A gap, or a doubted value, holds the last value before it."""
        return self._matrix(*(self._sound(name).forward_fill() for name in self.names))

    @cached_property
    def usual(self) -> Array:
        """The shape is (rows, names). Each row holds what is expected of the rings after it."""
        spans = dict.fromkeys((*GROUND, *STEERING), 1) | {"ring_hours": USUAL_PACE_RINGS}
        usual = (
            # Most rings meet no standstill, so their median pace is nearer than their mean.
            (pl.Expr.rolling_median if name == "ring_hours" else pl.Expr.rolling_mean)(
                self._sound(name), spans.get(name, USUAL_RINGS), min_samples=1
            )
            for name in self.names
        )
        return self._matrix(*(column.forward_fill() for column in usual))

    def measured(self, *, raw: bool = False) -> dict[str, Array]:
        """Return each row's own features, with NaN for gaps and, unless `raw`, doubted values."""
        matrix = self._matrix(*map(pl.col if raw else self._sound, self.names))
        return self.derived(dict(zip(self.names, matrix.T, strict=True)))

    def expected(self, rows: Indices, origin: int) -> Array:
        """Return (rows, names), as known or else as expected at the row `origin`."""
        ahead = np.maximum(rows - origin, 0)[:, None]
        usual = self.usual[origin] * self._decay**ahead
        return np.where(ahead <= self._known_ahead, self.values[rows], usual)

    def features(
        self, rows: Indices, origin: int, smoothed: bool, plan: Columns | None = None
    ) -> dict[str, Array]:
        """Return some rings' features, as known when the ring in row `origin` is built.

        Grouting, pace and jack height are `smoothed` over the rings around, or else the ring's
        own. Past the origin, grouting is the `plan`'s, which has one value or one for each row.
        """
        columns = dict(zip(self.names, self.expected(rows, origin).T, strict=True))
        around, planned = np.maximum(rows + AROUND[:, None], 0), plan or {}
        for names, weights in ((self.grout, GROUT_WEIGHTS), (RISING, RISING_WEIGHTS)):
            at = [self.names.index(name) for name in names if name in columns]
            weight = (weights if smoothed else AROUND == 0)[:, None] * (around <= origin)
            past = np.einsum("ar,arn->nr", weight, self.values[around[..., None], at])
            to_come = 1 - weight.sum(axis=0)
            for column, so_far in zip(at, past, strict=True):
                name = self.names[column]
                columns[name] = so_far + to_come * planned.get(name, self.usual[origin, column])
        return self.derived(columns)

    def derived(self, columns: Columns) -> dict[str, Array]:
        """Return the columns, with every feature that follows from their grout channels."""
        found, ports, volume, pressure = dict(columns), self.ports, {}, {}
        for group in GROUPS:
            if names := ports.within(group, ports.volumes):
                volume[group] = found[f"{group}_grout_volume"] = _total(columns, names)
            if names := ports.within(group, ports.pressures):
                pressure[group] = _total(columns, names) / len(names)
        if {"upper", "middle"} <= volume.keys():
            found["upper_middle_ratio"] = _ratio(volume["upper"], volume["middle"])
        if "lower" in volume and len(volume) > 1:
            found["lower_share"] = _ratio(volume["lower"], _total(volume, list(volume)))
        if "upper" in pressure and len(pressure) > 1:
            below = pressure["middle" if "middle" in pressure else "lower"]
            found["grout_pressure_difference"] = pressure["upper"] - below
        diameter = self.machine.lining_diameter or self.machine.diameter
        if "grout_density" in found and diameter:
            thickness = self.machine.lining_thickness or THICKNESS * diameter
            lift = found["grout_density"] * GRAVITY * np.pi / 4 * diameter**2
            found["net_buoyancy"] = lift - CONCRETE * np.pi * (diameter - thickness) * thickness
        return found

    @cached_property
    def _known_ahead(self) -> Array:
        rings = dict.fromkeys(FACE, self.face_shift) | dict.fromkeys(self.surveyed_ground, AHEAD)
        return np.array([rings.get(name, 0) for name in self.names], dtype=float)

    @cached_property
    def _decay(self) -> Array:
        return np.where(np.isin(self.names, STEERING), STEERING_DECAY, 1.0)

    def _sound(self, name: str) -> pl.Expr:
        """Leave out a grout figure that is several times those before it."""
        value = pl.col(name)
        usual = value.abs().rolling_median(3 * USUAL_RINGS, min_samples=1)
        return pl.when(value.abs() <= 3 * usual + 1).then(value) if name in self.grout else value

    def _matrix(self, *columns: pl.Expr) -> Array:
        floats = self.table.select(self.names).cast(pl.Float64).select(columns)
        return floats.to_numpy(order="c").reshape(self.table.height, len(self.names))


def _total(columns: Columns, names: list[str]) -> Array:
    return sum((columns[name] for name in names[1:]), columns[names[0]])


def _ratio(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.nan)


def _log_until(tunnel: JudgedTunnel, to_ring: int | None) -> pl.DataFrame:
    if "ring" not in tunnel.log.columns:
        raise NotEnoughDataError(
            Phrase(
                "Uplift is forecast ring by ring, but {drive} has no log with ring numbers. "
                "Import one, or map its column to ring.",
                drive=tunnel.name,
            )
        )
    log = tunnel.judged.believed.filter(pl.col("ring") <= (np.inf if to_ring is None else to_ring))
    first, last = tunnel.log.select(first=pl.min("ring"), last=pl.max("ring")).row(0)
    span = {"drive": tunnel.name, "first": first, "last": last}
    if log.is_empty():
        raise NotEnoughDataError(
            Phrase("{drive} has rings {first} to {last}. Choose among those.", **span)
        )
    if last - first > MOST_RINGS:
        raise NotEnoughDataError(
            Phrase(
                "The log of {drive} runs from ring {first} to ring {last}, and the most that a "
                "drive can span is {most:,}. Correct its ring column.",
                most=MOST_RINGS,
                **span,
            )
        )
    return log


def _by_ring(
    log: pl.DataFrame, cadence: Cadence, machine: MachineSettings, ports: Ports
) -> pl.DataFrame:
    plain = (*ports.pressures, "grout_density", *FACE, *GROUND, "tail_vertical")
    signals = {name: pl.col(name) for name in (*plain, *covariates(log.columns)) if name in log}
    signals |= _steering_signals(log, machine)
    time = pl.col("time") if "time" in log else pl.lit(None, pl.Datetime("us"))
    chainage = pl.col("chainage") if "chainage" in log else pl.lit(None, pl.Float64)
    rows = log.select("ring", "^advance_speed$", time=time, chainage=chainage, **signals)
    ended = rows.group_by("ring").agg(ended=pl.max("time"), logged=True)
    last_face = pl.col("chainage").drop_nulls().last()
    measured = by_ring(rows, cadence, signals, pl.max("time"), last_face)
    table = ended.select(pl.int_range(pl.min("ring"), pl.max("ring") + AHEAD + 1).alias("ring"))
    counted = [name for name in (*ports.volumes, "grout_volume") if name in log]
    for part in (ended, measured, *(volume_by_ring(log, name) for name in counted)):
        table = table.join(part, on="ring", how="left", maintain_order="left")

    steered = (name for name in ("slope", "pitch", "jack_height") if name in table)
    changes = {f"{name}_change": _departure(name, LINING_RINGS) for name in steered}
    if "tail_vertical" in table:
        changes["tail_change"] = _departure("tail_vertical", TAIL_RINGS)
    if "time" in log:
        hours = pl.coalesce("time", "ended").diff().dt.total_seconds() / 3600
        changes["ring_hours"] = pl.when(hours > 0).then(hours.clip(upper_bound=LONGEST_CYCLE))
    if ports.volumes and "grout_volume" not in table:
        changes["grout_volume"] = pl.sum_horizontal(ports.volumes, ignore_nulls=False)
    return table.with_columns(
        pl.col("logged").fill_null(False), time=pl.coalesce("time", "ended"), **changes
    )


def _steering_signals(log: pl.DataFrame, machine: MachineSettings) -> dict[str, pl.Expr]:
    """Return the signals that tell how the shield lies to its lining, and pushes on it."""
    signals = {}
    if {"head_vertical", "tail_vertical"} <= set(log.columns):
        signals["slope"] = pl.col("head_vertical") - pl.col("tail_vertical")
    if pitches := [name for name in ("rear_pitch", "front_pitch") if name in log]:
        signals["pitch"] = pl.col(pitches[0])
    if len(jacks := numbered("jack_pressure", log.columns)) > 2:
        bearings, areas = machine.jacks(jacks)
        pressures = log.select(jacks).cast(pl.Float64).to_numpy()
        height = thrust_centre(pressures, areas, jack_levers(bearings))[:, 1]
        signals["jack_height"] = pl.lit(pl.Series(height, nan_to_null=True))
    return signals


def _departure(name: str, rings: int) -> pl.Expr:
    return pl.col(name) - pl.col(name).ewm_mean(alpha=1 / rings, ignore_nulls=True)


def volume_by_ring(log: pl.DataFrame, name: str) -> pl.DataFrame:
    """Return `ring` and the m³ pumped in it, which is null where no ring could have taken that."""
    value, ring = pl.col(name), pl.col("ring")
    rows = log.select("ring", name).drop_nulls()
    before, after = value.shift().over("ring"), value.shift(-1).over("ring")
    spike = (before <= after) & ((value < before - JITTER) | (value > after + JITTER))
    # A zero is a reset or a lost reading, and the next figure tells which.
    counted = rows.filter(value > 0).filter(~spike.fill_null(False))
    step = (
        pl.when((value < RESET * value.shift()) & (value < MOST_VOLUME))
        .then(value)
        .when(ring.diff().abs() <= 1)
        .then(pl.when(value.diff() < -10 * JITTER).then(0.0).otherwise(value.diff()))
    )
    steps = {"pumped": pl.sum("step"), "joined": pl.first("step").is_not_null()}
    rings = counted.with_columns(step=step).group_by("ring")
    totals = rings.agg(first=value.first(), last=value.last(), **steps).sort("ring")
    volume = _volume_rule(totals.head(OPENING_RINGS))
    idle = rows.group_by("ring").agg(value.max()).filter(value == 0)
    possible = pl.when(volume.is_between(0, MOST_VOLUME)).then(volume)
    return pl.concat([totals.select("ring", possible.alias(name)), idle])


def _volume_rule(opening: pl.DataFrame) -> pl.Expr:
    """Tell whether a column counts within rings, runs on from ring to ring, or holds totals."""
    first, last, pumped, joined = map(pl.col, ("first", "last", "pumped", "joined"))
    signs = opening.select(
        within=(last - first).median(),
        rising=(last.diff() >= 0).mean(),
        step=last.diff().median(),
        size=last.median(),
    )
    within, rising, step, size = signs.fill_null(0).row(0)
    if within > JITTER:
        return pumped + first * (~joined & (first < pumped))
    if size > MOST_VOLUME or (rising >= 0.9 and step > JITTER):
        begins_at_zero = (pl.int_range(pl.len()) == 0) & (last < 2 * last.diff(-1).abs())
        return pl.when(joined).then(last.diff()).when(begins_at_zero).then(last)
    return last


def _without_part_ring(table: pl.DataFrame, last_ring: int) -> pl.DataFrame:
    """Blank the last ring's volumes if the log ends before all its grout is in."""
    if "grout_volume" not in table:
        return table
    total = pl.col("grout_volume")
    usual = total.shift().rolling_median(USUAL_RINGS, min_samples=1)
    short = (pl.col("ring") == last_ring) & (total < WHOLE_RING * usual)
    return table.with_columns(pl.when(~short.fill_null(False)).then(pl.col("^grout_volume.*$")))
