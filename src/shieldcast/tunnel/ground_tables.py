"""Sorts the rows of ground tables into profiles, boreholes, layers, samples and strata."""

from collections.abc import Sequence

import polars as pl

from shieldcast.channels import GROUND, LEVELS, NAMES, SITE, SOIL
from shieldcast.errors import InputError
from shieldcast.geometry.alignment import Alignment
from shieldcast.readers.headers import fold, split_unit
from shieldcast.readers.mapping import Mapped, option
from shieldcast.readers.table import cite, with_places
from shieldcast.settings.schema import DriveSettings
from shieldcast.tunnel.ground import Ground, Points, Stretches

FIGURES = (*GROUND, *LEVELS)
SCHEMA = {
    name: pl.String if name in NAMES else pl.Float64
    for name in ("ring", "chainage", *GROUND, *SITE)
}

top, base, borehole = pl.col("top"), pl.col("base"), pl.col("borehole")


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
