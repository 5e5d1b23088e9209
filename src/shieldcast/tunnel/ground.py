"""The ground along a drive, and how it is read from tables of profiles, boreholes and strata."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.channels import GROUND, LEVELS, NAMES, SITE, SOIL, in_order
from shieldcast.errors import InputError
from shieldcast.geometry.alignment import Alignment
from shieldcast.geometry.cross_section import share_above
from shieldcast.readers.headers import fold, split_unit
from shieldcast.readers.mapping import Mapped, option
from shieldcast.readers.table import cite, with_places
from shieldcast.settings.schema import DriveSettings

LEAST_KNOWN = 0.5
"""Layers with a property stand for those without it, if they make up this share or more."""

FIGURES = (*GROUND, *LEVELS)
SCHEMA = {
    name: pl.String if name in NAMES else pl.Float64
    for name in ("ring", "chainage", *GROUND, *SITE)
}

top, base, borehole = pl.col("top"), pl.col("base"), pl.col("borehole")


@dataclass(frozen=True)
class Points:
    """Values at rings or chainages, and on a straight line between them."""

    along: str
    """The position is a `ring` or a `chainage`."""
    rows: pl.DataFrame
    """There is one row for each position, in order."""
    reach: float = 0.0
    """The first and last values hold for this far beyond their own positions."""

    def at(self, name: str, position: Array) -> Array:
        known, values = self.rows.select(self.along, name).drop_nulls().to_numpy().T
        if not len(known):
            return np.full(len(position), np.nan)
        covered = (position >= known[0] - self.reach) & (position <= known[-1] + self.reach)
        return np.where(covered, np.interp(position, known, values), np.nan)


@dataclass(frozen=True)
class Stretches:
    """Values that hold from one ring or chainage to another, both included."""

    along: str
    rows: pl.DataFrame
    """Where they overlap, the later row holds."""

    def at(self, name: str, position: Array) -> Array:
        found = np.full(len(position), np.nan)
        ends = (f"{self.along}_from", f"{self.along}_to")
        for start, end, value in self.rows.select(*ends, name).drop_nulls().iter_rows():
            found[(position >= min(start, end)) & (position <= max(start, end))] = value
        return found


@dataclass(frozen=True)
class Level:
    """The tunnel's axis at each of some positions, in m. NaN where it is not known that way."""

    elevation: Array
    depth: Array

    def below(self, ground_level: Array | float) -> Array:
        """Return the axis's depth under ground of this level, by its elevation if possible."""
        depth = ground_level - self.elevation
        return np.where(np.isnan(depth), self.depth, depth)


@dataclass(frozen=True)
class Borehole:
    """The layers that one borehole passes through."""

    name: str
    chainage: float
    ground_level: float
    """The level is in m, or NaN if it is not known."""
    layers: pl.DataFrame
    """Each has a `top` and a `base`, as depths in m, and the channels of `SOIL`."""

    def at(self, axis_depth: Array, radius: float) -> Array:
        """Return (depths, channels): `SOIL` over the face, then overburden and cover."""
        top, base = self.layers.select("top", "base").to_numpy().T
        soil = self.layers.select(SOIL).to_numpy()
        axis = axis_depth[:, None]
        cover = np.where(axis > radius, axis - radius, np.nan)
        face = share_above(base, axis, radius) - share_above(top, axis, radius)
        above = (np.minimum(base, cover) - np.minimum(top, cover)) / cover
        weight = _mean(above, soil[:, [SOIL.index("unit_weight")]])
        return np.hstack([_mean(face, soil), weight * cover, cover])


def between(
    holes: list[Borehole], chainage: Array, level: Level, radius: float, reach: float
) -> dict[str, Array]:
    """Return `GROUND` at each chainage, blended by distance from the two holes either side.

    `holes` are in order of chainage. Where one of the two lacks a channel, the other's value holds
    as far as halfway. The end holes hold for `reach` metres beyond themselves.
    """
    places = [hole.chainage for hole in holes]
    covered = (chainage >= places[0] - reach) & (chainage <= places[-1] + reach)
    position = np.where(covered, np.interp(chainage, places, np.arange(len(holes))), np.inf)
    total, known = np.zeros((2, len(chainage), len(GROUND)))
    for number, hole in enumerate(holes):
        near = np.flatnonzero(np.abs(position - number) < 1)
        share = 1 - np.abs(position[near, None] - number)
        values = hole.at(level.below(hole.ground_level)[near], radius)
        total[near] += share * np.nan_to_num(values)
        known[near] += share * ~np.isnan(values)
    blended = total / np.where(known >= LEAST_KNOWN, known, np.nan)
    return dict(zip(GROUND, blended.T, strict=True))


def _mean(shares: Array, values: Array) -> Array:
    """Weigh (layers, channels) by (depths, layers)."""
    known = shares @ ~np.isnan(values)
    mean: Array = shares @ np.nan_to_num(values) / np.where(known >= LEAST_KNOWN, known, np.nan)
    return mean


@dataclass(frozen=True)
class Ground:
    """All that a drive's ground tables say."""

    profiles: list[Points | Stretches]
    """Where two give a value, the later one holds."""
    holes: pl.DataFrame
    """Each borehole has a row, with its `key`, `chainage` and `ground_level`."""
    layers: pl.DataFrame
    """Each layer has a row, with the properties that its stratum and samples give it."""
    settings: DriveSettings
    notes: list[str]
    """These say which rows were left out."""
    alignment: Alignment | None = None

    def at(self, ring: Array, chainage: Array, axis_elevation: Array | None = None) -> pl.DataFrame:
        """Return the ground at some rings. A table's value holds over one worked out from layers.

        Parameters
        ----------
        ring, chainage : array
            Each ring's number, and the chainage of its middle in m. Either may be NaN.
        axis_elevation : array, optional
            The tunnel's level there, in m. Default: the alignment's, a table's or drive.toml's.

        Returns
        -------
        polars.DataFrame
            One row for each ring, with each of `channels` in its unit. It is null where the ground
            is not known.

        Examples
        --------
        >>> from shieldcast.drive.store import Drive
        >>> soil = pl.DataFrame({"chainage": [1000, 1100], "water_content": [30, 40]})
        >>> _ = shieldcast.import_files("west", soil)
        >>> Drive.open("west").ground.at([17, 90], [1025, 1140])["water_content"].to_list()
        [32.5, None]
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
        """The ground channels that are known anywhere along the drive."""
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


def _given(*names: str) -> pl.Expr:
    return pl.all_horizontal(pl.col(names).is_not_null())


def _key(name: str) -> pl.Expr:
    """Names are matched without regard to case, width, spaces or a dash before their number."""
    folded = pl.col(name).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s", "")
    return folded.str.replace(r"^([a-z]+)[-_]?0*(\d)", "${1}${2}")


ROLE = (
    pl.when(_given("borehole", "sample_depth")).then(pl.lit("sample"))
    .when(_given("borehole", "base")).then(pl.lit("layer"))
    .when(_given("ring_from", "ring_to")).then(pl.lit("ring stretch"))
    .when(_given("chainage_from", "chainage_to")).then(pl.lit("chainage stretch"))
    .when(_given("ring")).then(pl.lit("ring point"))
    .when(_given("top") | _given("borehole", "stratum")).then(None)
    .when(_given("chainage")).then(pl.lit("chainage point"))
    .when(_given("borehole", "ground_level")).then(pl.lit("hole"))
    .when(_given("stratum") & pl.col("of_strata")).then(pl.lit("stratum"))
)  # fmt: skip
"""A row's role is told from which of its cells are filled."""


def read_ground(
    tables: Sequence[Mapped], settings: DriveSettings, alignment: Alignment | None
) -> Ground | None:
    parts = [_rows(each, order) for order, each in enumerate(tables) if each.kind == "ground"]
    if not parts:
        return None
    rows = pl.concat(parts).with_columns(role=ROLE, key=_key("borehole"), soil=_key("stratum"))
    rows = rows.with_columns(borehole.first().over("key"))
    notes = cite(
        rows.filter(pl.col("role").is_null()),
        borehole,
        "left out, as its ring, chainage, depth or name is missing or cannot be read.",
    )
    strata = _latest(rows.filter(role="stratum"), "soil", SOIL)
    layers = _with_samples(_filled(_layers(rows), strata, "soil"), rows.filter(role="sample"))
    holes = _latest(rows.drop_nulls("key"), "key", ("borehole", "chainage", "ground_level"))
    return Ground(
        profiles=_profiles(_filled(rows, strata, "soil"), holes, settings.ground.reach),
        holes=holes.filter(_given("chainage") | _given("ground_level")),
        layers=layers.select("key", "borehole", "top", "base", "stratum", *SOIL),
        settings=settings,
        notes=notes,
        alignment=alignment,
    )


def _rows(mapped: Mapped, order: int) -> pl.DataFrame:
    """Return a table with every column of `SCHEMA`, and its bare headers given their meaning."""
    frame = mapped.frame
    has = set(frame.columns)
    if "borehole" in has:
        frame = _of_boreholes(mapped)
    elif {"chainage", "base"} <= has:  # Boreholes that are known only by where they are.
        at = pl.col("chainage").forward_fill().cast(pl.String)
        frame = frame.with_columns(borehole="at " + at)
    elif {"top", "base"} <= has and not has & {"ring", "ring_to", "chainage", "chainage_to"}:
        frame = _as_chainages(mapped)
    frame = frame.with_columns(
        pl.col(name).cast(kind) if name in frame.columns else pl.lit(None, kind).alias(name)
        for name, kind in SCHEMA.items()
    ).select(*SCHEMA)
    # A borehole's name is often written once, beside its first layer.
    named = pl.when(_given("base")).then(borehole.forward_fill()).otherwise(borehole)
    of_strata = not has & {"borehole", "ring", "ring_to", "chainage", "chainage_to", "base"}
    return with_places(frame.with_columns(named, of_strata=of_strata), mapped.table, order)


def _of_boreholes(mapped: Mapped) -> pl.DataFrame:
    """Beside a borehole's name, "Depth" and "Elevation" take their meaning from the rest."""
    frame, has = mapped.frame, set(mapped.frame.columns)
    if not has & {"ground_level", "base", "stratum"}:
        frame = frame.rename({"elevation": "ground_level"}, strict=False)
    if "stratum" in has and "base" not in has:
        return frame.rename({"depth": "base"}, strict=False)
    if has & set(SOIL) and not has & {"ring", "chainage", "base", "sample_depth"}:
        return frame.rename({"depth": "sample_depth"}, strict=False)
    bare = fold(split_unit(mapped.header("depth") or "")[0]) in ("depth", "深度")
    if bare and not has & set(SOIL):  # The hole's own depth, and not the tunnel's.
        return frame.with_columns(pl.when(borehole.is_null()).then("depth"))
    return frame


def _as_chainages(mapped: Mapped) -> pl.DataFrame:
    """Read "From" and "To" with no borehole as chainages, if a unit or their spelling says so."""
    start, end = mapped.header("top") or "", mapped.header("base") or ""
    in_metres = mapped.columns[start].unit or mapped.table.frame[start].dtype == pl.String
    if not in_metres or "depth" in start.lower() or start.lower().startswith(("top", "层")):
        raise InputError(
            f'{mapped.table.name}: nothing shows what "{start}" and "{end}" measure. Add '
            f"{option(start, 'chainage_from')} {option(end, 'chainage_to')}, or ring_from and "
            "ring_to. If they are the depths of layers, add a column that names the borehole."
        )
    return mapped.frame.rename({"top": "chainage_from", "base": "chainage_to"})


def _latest(rows: pl.DataFrame, by: str, names: Sequence[str]) -> pl.DataFrame:
    return rows.group_by(by, maintain_order=True).agg(pl.col(names).drop_nulls().last())


def _filled(rows: pl.DataFrame, values: pl.DataFrame, by: str) -> pl.DataFrame:
    """Fill the properties that rows lack from `values`."""
    both = rows.join(values, by, how="left", maintain_order="left")
    return both.with_columns(pl.coalesce(name, f"{name}_right") for name in SOIL).select(
        rows.columns
    )


def _profiles(rows: pl.DataFrame, holes: pl.DataFrame, reach: float) -> list[Points | Stretches]:
    surface = holes.drop_nulls().with_columns(role=pl.lit("chainage point"))
    rows = pl.concat([rows, surface], how="diagonal")
    # A layer or a sample describes one depth, but the levels beside it are the drive's.
    at_depth = pl.col("role").is_in(["layer", "sample"])
    rows = rows.with_columns(
        pl.when(~at_depth).then(pl.col(SOIL)),
        role=pl.when(at_depth & _given("chainage"))
        .then(pl.lit("chainage point"))
        .otherwise("role"),
    ).filter(pl.any_horizontal(pl.col(FIGURES).is_not_null()))
    profiles: list[Points | Stretches] = []
    for along in ("chainage", "ring"):
        points = _latest(rows.filter(role=f"{along} point"), along, FIGURES).sort(along)
        stretches = rows.filter(role=f"{along} stretch").select(
            f"{along}_from", f"{along}_to", *FIGURES
        )
        profiles += [
            Points(along, points, reach * (along == "chainage")),
            Stretches(along, stretches),
        ]
    return [profile for profile in profiles if profile.rows.height]


def _layers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each borehole's layers, from the last file that has any. A top may be left blank."""
    layers = (
        rows.filter(role="layer")
        .filter(pl.col("order") == pl.col("order").max().over("key"))
        .unique(["key", "top", "base", "stratum"], keep="first", maintain_order=True)
        .sort("key", "base", "top", maintain_order=True)
    )
    above = base.shift(fill_value=0).over("key")
    layers = layers.with_columns(top.fill_null(above))
    for wrong, finding in (
        (
            (base < top) | (top < 0),
            "top and base must be depths below the ground, with the base the deeper",
        ),
        (top < above - 0.011, "the layer overlaps the one above it"),
    ):
        detail = pl.format("{}, {} to {} m", borehole, top, base)
        if faults := cite(layers.filter(wrong), detail, f"{finding}. Correct the depths."):
            raise InputError(faults[0])
    return layers


def _with_samples(layers: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Fill what layers lack with the mean of their own samples, or else of their stratum's."""
    layers = layers.with_row_index("layer")
    depth = pl.col("sample_depth")
    # A test of several stages repeats its result on each stage's row.
    results = (
        samples.unpivot(SOIL, index=["key", "sample_depth"])
        .drop_nulls()
        .unique(maintain_order=True)
    )
    found = results.join(
        layers.select("layer", "key", "top", "base", "soil"), "key", maintain_order="left"
    ).filter(depth >= top, (depth < base) | (depth == base) & (base == base.max().over("key")))
    means = [pl.col("value").filter(variable=name).mean().alias(name) for name in SOIL]
    for by in ("layer", "soil"):
        layers = _filled(layers, found.group_by(by).agg(means), by)
    return layers
