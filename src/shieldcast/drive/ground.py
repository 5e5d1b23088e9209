"""The ground along a drive, from whatever tables and boreholes describe it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from shieldcast.channels import GROUND, in_order
from shieldcast.drive.boreholes import Borehole, Level, between
from shieldcast.drive.profiles import Points, Stretches
from shieldcast.drive.settings import DriveSettings
from shieldcast.geometry.alignment import Alignment
from shieldcast.streaming import Array


@dataclass(frozen=True)
class Ground:
    profiles: list[Points | Stretches]
    """Where two give a value, the later one holds."""
    holes: pl.DataFrame
    """Each borehole's `chainage` and `ground_level`, by its `key`."""
    layers: pl.DataFrame
    """Each layer, with the properties that its stratum and samples give it."""
    settings: DriveSettings
    notes: list[str]
    """On the rows that were left out."""
    alignment: Alignment | None = None

    def at(self, ring: Array, chainage: Array, axis_elevation: Array | None = None) -> pl.DataFrame:
        """Return, row for row, the ground channels that are known anywhere. Null where not here.

        `chainage` is that of each ring's middle, or NaN. `axis_elevation` is the tunnel's level
        there, where something knows it better than the alignment, tables and drive.toml do. A
        value stated in a table holds over one worked out from layers.
        """
        ring, chainage = np.asarray(ring, float), np.asarray(chainage, float)
        worked: dict[str, Array] = {}
        if diameter := self.settings.machine.diameter:
            level = self.level(ring, chainage, axis_elevation)
            if self.reaching:
                reach = self.settings.ground.reach
                worked = between(self.reaching, chainage, level, diameter / 2, reach)
            cover = level.below(self._stated("ground_level", ring, chainage)) - diameter / 2
            worked["depth"] = _first(worked.get("depth", np.nan), cover)
        return pl.DataFrame(
            pl.Series(
                name,
                _first(self._stated(name, ring, chainage), worked.get(name, np.nan)),
                nan_to_null=True,
            )
            for name in self.channels
        )

    def level(self, ring: Array, chainage: Array, elevation: Array | None = None) -> Level:
        """Return the axis's level: as given, or else the alignment's, a table's or drive.toml's."""
        given, radius = self.settings.ground, (self.settings.machine.diameter or np.nan) / 2
        depth = _first(
            self._stated("axis_depth", ring, chainage),
            self._stated("depth", ring, chainage) + radius,
        )
        fixed = np.nan if given.axis_elevation is None else given.axis_elevation
        return Level(
            _first(
                np.nan if elevation is None else elevation,
                self.alignment.elevation(chainage) if self.alignment else np.nan,
                self._stated("axis_elevation", ring, chainage),
                np.where(np.isnan(depth), fixed, np.nan),
            ),
            _first(depth, given.axis_depth or np.nan),
        )

    @cached_property
    def placed(self) -> list[Borehole]:
        """The boreholes that have layers and a chainage, in order of chainage."""
        layers = self.layers.partition_by("key", as_dict=True)
        holes = self.holes.drop_nulls("chainage").sort("chainage", maintain_order=True)
        return [
            Borehole(name, chainage, np.nan if level is None else level, layers[key,])
            for key, name, chainage, level in holes.select(
                "key", "borehole", "chainage", "ground_level"
            ).iter_rows()
            if (key,) in layers
        ]

    @cached_property
    def axis_depths(self) -> Array:
        """The axis's depth at each of the `placed` boreholes, as far as chainage alone tells."""
        chainage = np.array([hole.chainage for hole in self.placed])
        level = self.level(np.full(len(chainage), np.nan), chainage)
        return level.below(np.array([hole.ground_level for hole in self.placed]))

    @cached_property
    def reaching(self) -> list[Borehole]:
        """The `placed` boreholes, less those that end above the axis."""
        return [
            hole
            for hole, axis in zip(self.placed, self.axis_depths, strict=True)
            if not hole.layers["base"][-1] < axis
        ]

    @cached_property
    def channels(self) -> list[str]:
        stated = {c.name for p in self.profiles for c in p.rows if c.count()}
        if self.settings.machine.diameter:
            if self.reaching:
                stated |= {"depth", *(column.name for column in self.layers if column.count())}
                stated |= {"overburden"} if self.layers["unit_weight"].count() else set()
            if (
                self.settings.ground.axis_depth
                or "axis_depth" in stated
                or ("ground_level" in stated and (self.alignment or "axis_elevation" in stated))
            ):
                stated.add("depth")
        return [name for name in GROUND if name in stated]

    @cached_property
    def table(self) -> pl.DataFrame:
        """All of it in one table, which reads back as the same ground."""
        parts = [*(profile.rows for profile in self.profiles), self.holes, self.layers]
        rows = pl.concat(parts, how="diagonal_relaxed").drop("key")
        rows = rows.with_columns(pl.selectors.starts_with("ring").cast(pl.Int64))
        return rows.select(in_order(column.name for column in rows if column.count()))

    def _stated(self, name: str, ring: Array, chainage: Array) -> Array:
        values = (
            profile.at(name, ring if profile.along == "ring" else chainage)
            for profile in reversed(self.profiles)
        )
        return _first(*values, np.full(len(ring), np.nan))


def _first(*choices: Array | float) -> Array:
    """Return the first that is not NaN, element by element."""
    found = np.asarray(choices[0], dtype=float)
    for choice in choices[1:]:
        found = np.where(np.isnan(found), choice, found)
    return found
