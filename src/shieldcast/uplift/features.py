"""What uplift is forecast from, and who has a say in each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Indices
from shieldcast.channels import GLOSSARY, GROUND, number, numbered
from shieldcast.errors import DriveError, NotEnoughDataError
from shieldcast.geometry.cross_section import jack_levers, thrust_centre
from shieldcast.phrases import Phrase
from shieldcast.readers.times import Cadence, cadence_of
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.settings.schema import DriveSettings, MachineSettings
from shieldcast.tunnel.rings import by_ring

GROUPS = ("upper", "middle", "lower")

Cause = Literal["grouting", "driving", "ground", "survey"]
CONTROLLED: tuple[Cause, ...] = ("grouting", "driving")

FACE = ("face_pressure", "thrust", "torque")
STEERING = {
    "slope_change": "mm",
    "pitch_change": "deg",
    "jack_height_change": "",
    "tail_change": "mm",
}
RISING = {"ring_hours": "h", "jack_height": ""}
"""How the shield goes on while a ring rises: its pace, and how high its thrust acts."""
AGES = {"hours_since_grouting": "h", "rings_advanced": "rings"}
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
"""The twenty that the paper ranks."""

Columns = Mapping[str, Array]

GRAVITY = 9.80665
CONCRETE = 25.0
"""kN/m³, reinforced."""

THICKNESS = 0.045
"""Of a lining over its diameter, where drive.toml does not say. Most lie from 4 to 5.5%."""

Counter = Literal["within rings", "ring to ring", "totals"]

OPENING_RINGS = 30
"""Only these tell what kind a column is, so later ones can never change the answer."""

RESET = 0.9
"""A counter that falls below this share of its last reading has been reset."""

LEAST, MOST = 0.05, 150.0
"""m³ in a ring. Less is a meter's jitter, and the largest shields take under half of the most."""

MOST_RINGS = 50_000
AHEAD = 60
"""Rows kept past the log's last ring: the longest horizon, and the grouting after it."""

# Chosen on rings before 400 of the one public drive with surveys, and on simulator seeds below 10.
LINING_RINGS = 10
"""The lining points the way that the shield did over about this many rings."""
TAIL_RINGS = 3
USUAL_RINGS, USUAL_PACE_RINGS = 8, 12
"""Unless told otherwise, the crew is expected to carry on as over this many rings."""
AROUND = np.arange(-1, 6)
GROUTED = np.array([2, 3, 3, 3, 2, 1, 1]) / 15
RISEN = np.array([0, 1, 2, 3, 3, 2, 1]) / 12
"""The weight of each ring `AROUND` a ring. It is built inside the tail, lies in one body of fluid
grout with its neighbours, and rises as the next few are driven."""
WHOLE_RING = 0.8
"""Of the usual grout."""
LONGEST_CYCLE = 12.0
"""Hours. The grout has set by then, so a longer standstill changes nothing more."""
STEERING_KEPT = 0.75
"""The share of a change of steering that is expected to be left a ring later."""


@dataclass(frozen=True)
class Ports:
    volumes: tuple[str, ...]
    pressures: tuple[str, ...]
    """With `volumes`, the channels that the log has."""
    clock: tuple[float, ...]
    """Of every port, from port 1."""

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


class UpliftFeature(NamedTuple):
    unit: str
    cause: Cause


FEATURES: dict[str, UpliftFeature] = {
    **{f"{group}_grout_volume": UpliftFeature("m³", "grouting") for group in GROUPS},
    "grout_volume": UpliftFeature("m³", "grouting"),
    "upper_middle_ratio": UpliftFeature("", "grouting"),
    "lower_share": UpliftFeature("", "grouting"),
    "grout_pressure_difference": UpliftFeature("bar", "grouting"),
    "grout_density": UpliftFeature("t/m³", "grouting"),
    "net_buoyancy": UpliftFeature("kN/m", "grouting"),
    **{name: UpliftFeature(GLOSSARY[name].unit, "driving") for name in FACE},
    **{name: UpliftFeature(unit, "driving") for name, unit in (STEERING | RISING).items()},
    **{name: UpliftFeature(GLOSSARY[name].unit, "ground") for name in GROUND},
    **{name: UpliftFeature(unit, "survey") for name, unit in AGES.items()},
    RECENT: UpliftFeature("mm", "survey"),
}


def grout_features(settings: Columns, ports: Ports, machine: MachineSettings) -> dict[str, Array]:
    """Return the features that follow from grout channels. Those that cannot are left out."""
    found = {name: settings[name] for name in ("grout_volume", "grout_density") if name in settings}
    volume, pressure = {}, {}
    for group in GROUPS:
        if names := ports.within(group, ports.volumes):
            volume[group] = found[f"{group}_grout_volume"] = _total(settings, names)
        if names := ports.within(group, ports.pressures):
            pressure[group] = _total(settings, names) / len(names)
    if {"upper", "middle"} <= volume.keys():
        found["upper_middle_ratio"] = _over(volume["upper"], volume["middle"])
    if "lower" in volume and len(volume) > 1:
        found["lower_share"] = _over(volume["lower"], _total(volume, list(volume)))
    if "upper" in pressure and len(pressure) > 1:
        below = pressure["middle" if "middle" in pressure else "lower"]
        found["grout_pressure_difference"] = pressure["upper"] - below
    if "grout_density" in found and (diameter := machine.lining_diameter or machine.diameter):
        thickness = machine.lining_thickness or THICKNESS * diameter
        found["net_buoyancy"] = net_buoyancy(found["grout_density"], diameter, thickness)
    return found


def net_buoyancy(density: Array, diameter: float, thickness: float) -> Array:
    """Return the lift of fluid grout of `density` t/m³ less the lining's weight, in kN/m."""
    displaced = density * GRAVITY * np.pi / 4 * diameter**2
    return displaced - CONCRETE * np.pi * (diameter - thickness) * thickness


def _total(columns: Columns, names: list[str]) -> Array:
    return sum((columns[name] for name in names[1:]), columns[names[0]])


def _over(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.nan)


def volume_by_ring(log: pl.DataFrame, name: str) -> pl.DataFrame:
    """Return `ring` and the volume pumped in it: null where no ring could have taken that."""
    value, ring = pl.col(name), pl.col("ring")
    rows = log.select("ring", name).drop_nulls()
    before, after = value.shift().over("ring"), value.shift(-1).over("ring")
    spike = (before <= after) & ((value < before - LEAST) | (value > after + LEAST))
    # A zero is a reset or a lost reading, and the next figure tells which.
    counted = rows.filter(value > 0).filter(~spike.fill_null(False))
    step = (
        pl.when((value < RESET * value.shift()) & (value < MOST))
        .then(value)
        .when(ring.diff().abs() <= 1)
        .then(pl.when(value.diff() < -10 * LEAST).then(0.0).otherwise(value.diff()))
    )
    rings = (
        counted.with_columns(step=step)
        .group_by("ring")
        .agg(
            first=value.first(),
            last=value.last(),
            pumped=pl.sum("step"),
            joined=pl.first("step").is_not_null(),
        )
        .sort("ring")
    )
    first, pumped, joined = pl.col("first"), pl.col("pumped"), pl.col("joined")
    last = pl.col("last")
    begins_at_zero = (pl.int_range(pl.len()) == 0) & (last < 2 * last.diff(-1).abs())
    volume = {
        "within rings": pumped + first * (~joined & (first < pumped)),
        "ring to ring": pl.when(joined).then(last.diff()).when(begins_at_zero).then(last),
        "totals": last,
    }[_kind(rings.head(OPENING_RINGS))]
    idle = rows.group_by("ring").agg(value.max()).filter(value == 0)
    possible = pl.when(volume.is_between(0, MOST)).then(volume)
    return pl.concat([rings.select("ring", possible.alias(name)), idle])


def _kind(rings: pl.DataFrame) -> Counter:
    last = pl.col("last")
    within, rising, step, size = (
        rings.select(
            within=(last - pl.col("first")).median(),
            rising=(last.diff() >= 0).mean(),
            step=last.diff().median(),
            size=last.median(),
        )
        .fill_null(0)
        .row(0)
    )
    if within > LEAST:
        return "within rings"
    return "ring to ring" if size > MOST or (rising >= 0.9 and step > LEAST) else "totals"


@dataclass(frozen=True)
class Fused:
    """Every ring from the log's first to some past its last. A row is a ring, less the first."""

    table: pl.DataFrame
    """`ring`, `logged`, `time` (of its last advance), `ended`, `chainage`, and the measures."""
    ports: Ports
    machine: MachineSettings
    face_shift: int
    """Rings between the face and the ring being built."""
    surveyed_ground: tuple[str, ...]
    """The ground channels that are known ahead of the shield."""

    @classmethod
    def of(cls, tunnel: JudgedTunnel, to_ring: int | None = None) -> Self:
        settings, log = tunnel.settings, _rows(tunnel, to_ring)
        machine, ports = settings.machine, Ports.of(log.columns, settings.machine)
        table = _by_ring(log, tunnel.cadence, settings, ports)
        if log.height == tunnel.log.height:
            table = _without_part_ring(table, log)
        ring = table["ring"].cast(pl.Float64).to_numpy()
        chainage = tunnel.ring_chainage(ring, table["chainage"].to_numpy())
        ground = tunnel.ground.at(ring, chainage) if tunnel.ground else pl.DataFrame()
        surveyed = tuple(name for name in GROUND if name in ground and ground[name].count())
        shift = round((machine.face_to_tail or 0) / (machine.ring_width or np.inf))
        table = table.with_columns(
            *(
                ground[name].fill_null(table[name]) if name in table else ground[name]
                for name in surveyed
            ),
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
        """The channels that make up a grouting plan."""
        return tuple(name for name in self.table.columns if name.startswith("grout_"))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (
            *self.grout,
            *(name for name in (*RISING, *FACE, *GROUND, *STEERING) if name in self.table),
        )

    @cached_property
    def values(self) -> Array:
        """(rows, names). A gap, or a doubted value, holds the last value before it."""
        return self._matrix(*(self._sound(name).forward_fill() for name in self.names))

    @cached_property
    def usual(self) -> Array:
        """(rows, names): what is expected of the rings after each."""
        spans = dict.fromkeys((*GROUND, *STEERING), 1) | {"ring_hours": USUAL_PACE_RINGS}
        usual = (
            # Most rings meet no standstill, so their median pace is nearer than their mean.
            (pl.Expr.rolling_median if name == "ring_hours" else pl.Expr.rolling_mean)(
                self._sound(name), spans.get(name, USUAL_RINGS), min_samples=1
            )
            for name in self.names
        )
        return self._matrix(*(column.forward_fill() for column in usual))

    def grouting(self, origin: int) -> dict[str, float]:
        """Return the grout settings in use at a row."""
        return dict(zip(self.grout, self.usual[origin].tolist(), strict=False))

    @property
    def tail_height(self) -> float | None:
        """The tail's deviation over the last ring in which it was soundly read, mm."""
        heights = self.table.get_column("tail_vertical", default=pl.Series()).drop_nulls()
        return heights[-1] if len(heights) else None

    def measured(self, *, raw: bool = False) -> dict[str, Array]:
        """Return each row's own features, with NaN for gaps and, unless `raw`, doubted values."""
        matrix = self._matrix(*map(pl.col if raw else self._sound, self.names))
        columns = dict(zip(self.names, matrix.T, strict=True))
        return columns | grout_features(columns, self.ports, self.machine)

    def expected(self, rows: Indices, origin: int) -> Array:
        """Return (rows, names), as known or else as expected at the row `origin`."""
        ahead = np.maximum(rows - origin, 0)[:, None]
        usual = self.usual[origin] * self._kept**ahead
        return np.where(ahead <= self._foresight, self.values[rows], usual)

    def features(
        self, rows: Indices, origin: int, felt: bool, plan: Columns | None = None
    ) -> dict[str, Array]:
        """Return some rings' features, as known when the ring in row `origin` is built.

        Grouting, pace and jack height are those `felt` from the rings around, or else the ring's
        own. Past the origin, grouting is the `plan`'s, which has one value or one for each row.
        """
        columns = dict(zip(self.names, self.expected(rows, origin).T, strict=True))
        around = np.maximum(rows + AROUND[:, None], 0)
        for names, weights in ((self.grout, GROUTED), (RISING, RISEN)):
            at = [self.names.index(name) for name in names if name in columns]
            weight = (weights if felt else AROUND == 0)[:, None] * (around <= origin)
            past = np.einsum("ar,arn->nr", weight, self.values[around[..., None], at])
            to_come = 1 - weight.sum(axis=0)
            for column, so_far in zip(at, past, strict=True):
                name = self.names[column]
                columns[name] = so_far + to_come * (plan or {}).get(
                    name, self.usual[origin, column]
                )
        return columns | grout_features(columns, self.ports, self.machine)

    @cached_property
    def _foresight(self) -> Array:
        """How many rings ahead each column is known."""
        sight = dict.fromkeys(FACE, self.face_shift) | dict.fromkeys(self.surveyed_ground, AHEAD)
        return np.array([sight.get(name, 0) for name in self.names], dtype=float)

    @cached_property
    def _kept(self) -> Array:
        return np.where(np.isin(self.names, list(STEERING)), STEERING_KEPT, 1.0)

    def _sound(self, name: str) -> pl.Expr:
        """Leave out a grout figure that is several times those before it."""
        value = pl.col(name)
        if name not in self.grout:
            return value
        usual = value.abs().rolling_median(3 * USUAL_RINGS, min_samples=1)
        return pl.when(value.abs() <= 3 * usual + 1).then(value)

    def _matrix(self, *columns: pl.Expr) -> Array:
        floats = self.table.select(self.names).cast(pl.Float64).select(columns)
        return floats.to_numpy(order="c").reshape(self.table.height, len(self.names))


def _rows(tunnel: JudgedTunnel, to_ring: int | None) -> pl.DataFrame:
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
    if log.is_empty():
        raise NotEnoughDataError(
            Phrase(
                "{drive} has rings {first} to {last}. Choose among those.",
                drive=tunnel.name,
                first=first,
                last=last,
            )
        )
    if last - first > MOST_RINGS:
        raise NotEnoughDataError(
            Phrase(
                "The log of {drive} runs from ring {first} to ring {last}, and the most that a "
                "drive can span is {most:,}. Correct its ring column.",
                drive=tunnel.name,
                first=first,
                last=last,
                most=MOST_RINGS,
            )
        )
    return log


def _by_ring(
    log: pl.DataFrame, cadence: Cadence, settings: DriveSettings, ports: Ports
) -> pl.DataFrame:
    plain = (*ports.pressures, "grout_density", *FACE, *GROUND, "tail_vertical")
    signals = {name: pl.col(name) for name in plain if name in log} | _steering(log, settings)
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

    changes = {
        f"{name}_change": _departure(name, LINING_RINGS)
        for name in ("slope", "pitch", "jack_height")
        if name in table
    }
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


def _without_part_ring(table: pl.DataFrame, log: pl.DataFrame) -> pl.DataFrame:
    """Blank the last ring's volumes if the log ends before all its grout is in."""
    last = log["ring"][-1]
    if "grout_volume" not in table or cadence_of(log) == "ring":
        return table
    total, is_last = pl.col("grout_volume"), pl.col("ring") == last
    short = is_last & (
        total < WHOLE_RING * total.shift().rolling_median(USUAL_RINGS, min_samples=1)
    )
    volumes = pl.col("^grout_volume.*$")
    return table.with_columns(pl.when(~short.fill_null(False)).then(volumes))


def _steering(log: pl.DataFrame, settings: DriveSettings) -> dict[str, pl.Expr]:
    """Return the signals that tell how the shield lies to its lining, and pushes on it."""
    signals = {}
    if {"head_vertical", "tail_vertical"} <= set(log.columns):
        signals["slope"] = pl.col("head_vertical") - pl.col("tail_vertical")
    if pitches := [name for name in ("rear_pitch", "front_pitch") if name in log]:
        signals["pitch"] = pl.col(pitches[0])
    if len(jacks := numbered("jack_pressure", log.columns)) > 2:
        bearings, areas = settings.machine.jacks(jacks)
        pressures = log.select(jacks).cast(pl.Float64).to_numpy()
        height = thrust_centre(pressures, areas, jack_levers(bearings))[:, 1]
        signals["jack_height"] = pl.lit(pl.Series(height, nan_to_null=True))
    return signals


def _departure(name: str, rings: int) -> pl.Expr:
    return pl.col(name) - pl.col(name).ewm_mean(alpha=1 / rings, ignore_nulls=True)
