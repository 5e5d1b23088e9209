"""What keeps the log, the ground and the built rings from being placed along the drive."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.channels import SOIL, channel
from shieldcast.drive.store import Drive
from shieldcast.geometry.alignment import Alignment
from shieldcast.tunnel.ground import Ground
from shieldcast.tunnel.rings import ring_chainage

MOST_NAMED = 8

FAR = 1000.0
"""Rings this many mm from the axis were not built to it."""


def review_ground(ground: Ground, log: pl.DataFrame) -> Iterator[str]:
    yield from ground.notes
    yield from _boreholes(ground)
    yield from _sizes(ground.table)
    if not (ground.profiles or ground.layers.height):
        yield "No ground is placed yet. Import borehole layers, or a table by ring or chainage."
    elif "ring" in log.columns:
        yield from _rings(ground, log)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
    return ", ".join(names[:MOST_NAMED]) + more


def _boreholes(ground: Ground) -> Iterator[str]:
    layers, placed = ground.layers, ground.holes.drop_nulls("chainage")
    if (unplaced := layers.join(placed, "key", how="anti", maintain_order="left")).height:
        yield (
            f"Boreholes with no chainage are not used: "
            f"{_some(unplaced['borehole'].unique(maintain_order=True).to_list())}. "
            "To place them, import a table with the columns borehole and chainage."
        )
    if (bare := placed.join(layers, "key", how="anti", maintain_order="left")).height and (
        layers.height or not ground.channels
    ):
        yield (
            f"Boreholes with a chainage but no layers: {_some(bare['borehole'].to_list())}. "
            "Import their layers, or check how their names are spelled."
        )
    if not ground.placed:
        return
    if not ground.settings.machine.diameter:
        yield "To weigh the layers over the face, set machine.diameter in drive.toml."
    by_ring = any(p.along == "ring" for p in ground.profiles)
    unknown = [
        h.name for h, d in zip(ground.placed, ground.axis_depths, strict=True) if np.isnan(d)
    ]
    if unknown and not by_ring:
        yield (
            f"The tunnel's depth is not known at {_some(unknown)}. Give the table of boreholes a "
            "column axis_depth, or axis_elevation and ground_level; or set ground.axis_depth in "
            "drive.toml."
        )
    reaching = [hole.name for hole in ground.reaching]
    if short := [hole.name for hole in ground.placed if hole.name not in reaching]:
        yield f"Boreholes that end above the tunnel's axis are not used: {_some(short)}."
    used = layers.join(placed, "key", how="semi", maintain_order="left")
    empty = used.filter(pl.all_horizontal(pl.col(SOIL).is_null()))
    if names := empty["stratum"].fill_null("(unnamed)").unique(maintain_order=True).to_list():
        yield (
            f"Strata with no properties: {_some(names)}. The layers around stand for them where "
            "those make up at least half. To add them, import a table of properties by stratum."
        )


def _sizes(table: pl.DataFrame) -> Iterator[str]:
    for column in table.select(name for name in SOIL if name in table.columns):
        meaning, size = channel(column.name), column.quantile(0.5) or 0.0
        if not meaning.usual[0] <= size <= meaning.usual[1]:
            yield (
                f"{column.name} is often about {size:.4g} {meaning.unit}, which is unlike any "
                "ground. Check its unit under [columns] in drive.toml."
            )


def _rings(ground: Ground, log: pl.DataFrame) -> Iterator[str]:
    face = pl.col("chainage").drop_nulls().last() if "chainage" in log.columns else pl.lit(np.nan)
    rings = log.drop_nulls("ring").group_by("ring").agg(face.alias("face")).sort("ring")
    ring, faces = rings.cast(pl.Float64).to_numpy().T
    chainage, machine = ring_chainage(ground.settings, ring, faces), ground.settings.machine
    if ground.placed or any(profile.along == "chainage" for profile in ground.profiles):
        if np.isnan(chainage).all():
            yield (
                "The ground is given by chainage, but the log has none, so rings cannot be placed "
                "in it. Set machine.first_ring_chainage and machine.ring_width in drive.toml, and "
                'machine.chainage_direction = "decreasing" if the drive runs against chainage.'
            )
            return
        if not machine.face_to_tail and machine.first_ring_chainage is None:
            yield (
                "Rings are placed in the ground at the face's chainage, which is a shield's length "
                "ahead of them. Set machine.face_to_tail in drive.toml."
            )
    gaps: dict[tuple[int, float], list[str]] = {}
    for column in ground.at(ring, chainage):
        if len(bare := column.is_null().arg_true()):
            gaps.setdefault((len(bare), ring[bare[0]]), []).append(column.name)
    for (count, first), names in gaps.items():
        yield (
            f"The ground does not cover {count:,} of the log's {len(ring):,} rings, from ring "
            f"{first:.0f}, for {', '.join(names)}. Check its rings, chainages and strata, or set "
            "ground.reach in drive.toml."
        )


def review_alignment(drive: Drive) -> Iterator[str]:
    yield from drive.ring_surveys.notes
    if not (alignment := drive.alignment):
        if drive.ring_surveys.centres.height:
            yield "The built rings have no deviations until an alignment is imported."
        return
    yield from alignment.notes
    yield from _design(alignment)
    yield from _log(alignment, drive)
    yield from _built_rings(alignment, drive.built_rings)
    if drive.direction is None and (drive.log.height or drive.built_rings.height):
        yield (
            "Nothing shows which way the drive runs, so it is taken to be with rising chainage. "
            "Right and left depend on it. Set machine.chainage_direction in drive.toml."
        )


def _design(alignment: Alignment) -> Iterator[str]:
    if np.isnan(alignment.shape.at(alignment.grid(10.0)).elevation).all():
        yield f"{alignment.name} gives no levels, so the axis is taken to have no gradient."
    spans = np.sort(alignment.stationing.spans)
    for number, (least, most) in enumerate(spans):
        for other in spans[:number]:
            if (first := max(least, other[0])) + 1 < (last := min(most, other[1])):
                yield (
                    f"{alignment.name}: chainages {first:.3f} to {last:.3f} come twice. A log's "
                    "chainage there is taken for the place that the shield reaches first."
                )


def _log(alignment: Alignment, drive: Drive) -> Iterator[str]:
    if "chainage" in drive.log.columns:
        chainage, stationing = drive.log["chainage"].drop_nulls().to_numpy(), alignment.stationing
        off = np.isnan(alignment.covers(stationing.station(chainage)))
        if off.any():
            yield (
                f"The log's chainage is off the alignment in {say.count(off.sum(), 'row')}, from "
                f"{chainage[off][0]:.3f}. The alignment runs {say.spans(stationing.spans)}"
                ", and is taken to go straight on beyond that."
            )
    elif drive.log.height and drive.settings.machine.first_ring_chainage is None:
        yield (
            "The log has no chainage, so it cannot be placed on the alignment. Set "
            "machine.first_ring_chainage and machine.ring_width in drive.toml."
        )


def _built_rings(alignment: Alignment, rings: pl.DataFrame) -> Iterator[str]:
    far = pl.any_horizontal(pl.col("horizontal", "vertical").abs() > FAR)
    for where, finding in (
        (pl.col("chainage").is_null(), "lie beyond the ends of"),
        (far, f"lie over {FAR / 1000:g} m from"),
    ):
        if len(found := rings.filter(where)["ring"].unique(maintain_order=True)):
            yield (
                f"Built rings {finding} {alignment.name} ({len(found):,}, from ring {found[0]}). "
                "Check that it is this tunnel's own axis, on the same grid and datum as the "
                "points, and that easting and northing are not swapped."
            )
