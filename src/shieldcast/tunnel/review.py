"""What looks wrong in a tunnel's log, its ground and its alignment, in sentences."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.channels import ATTITUDE, DEVIATIONS, SOIL, channel, example_of, family, numbered
from shieldcast.geometry.alignment import Alignment
from shieldcast.geometry.cross_section import jack_levers, thrust_centre
from shieldcast.readers.mapping import METRES_BELOW
from shieldcast.settings.schema import Cadence, MachineSettings
from shieldcast.tunnel.ground import Ground
from shieldcast.tunnel.records import Tunnel
from shieldcast.tunnel.rings import by_ring

MOST_NAMED = 8

LOPSIDED = 0.08
"""A mean thrust centre this many radii out shows which way is down: the lower jacks push harder."""

FAR = 1000.0
"""Rings this many mm from the axis were not built to it."""


def review_sizes(log: pl.DataFrame, believed: pl.DataFrame) -> Iterator[str]:
    """Name the channels that never change, or whose size points to a wrong unit."""
    odd: dict[str, list[float]] = {}
    for column in log.drop("time", "ring", strict=False):
        if column.name in ATTITUDE and log.height > 20 and column.min() == column.max():
            yield f"{column.name} always reads {column.drop_nulls()[0]:g}. Is its sensor on?"
        sizes = np.abs(believed[column.name].to_numpy())
        if len(sizes := sizes[sizes > 0]):
            odd.setdefault(family(column.name), []).append(pl.Series(sizes).quantile(0.75) or 0.0)
    for name, typical in odd.items():
        meaning = channel(example_of(name))
        least = METRES_BELOW / 2 if name in DEVIATIONS else meaning.usual[0]
        if not least <= (size := max(typical)) <= meaning.usual[1]:
            yield (
                f"{name} is often about {size:.4g} {meaning.unit}, which is unlike a working "
                "machine. Check its unit under [columns] in drive.toml."
            )


def review_jacks(log: pl.DataFrame, machine: MachineSettings) -> Iterator[str]:
    """Say where the advancing rows contradict the default layout or areas of the jack groups."""
    names = numbered("jack_pressure", log.columns)
    bearings, areas = machine.jacks(names)
    pressure = log.select(names).drop_nulls().to_numpy()
    if len(names) < 3 or len(pressure) < 100 or pressure.sum() <= 0:
        return
    right, up = thrust_centre(pressure.mean(axis=0, keepdims=True), areas, jack_levers(bearings))[0]
    off_invert = abs(np.degrees(np.arctan2(right, -up)))
    if machine.jack_clock is None and np.hypot(right, up) > LOPSIDED and off_invert > 45:
        yield (
            f"{names[pressure.mean(axis=0).argmax()]} pushes hardest, as the group at the invert "
            "usually does, but the default layout has it elsewhere. "
            "Set machine.jack_clock in drive.toml."
        )
    if machine.jack_area is None and "thrust" in log.columns:
        both = log.select(*names, "thrust").drop_nulls().to_numpy()
        area, *_ = np.linalg.lstsq(both[:, :-1], both[:, -1])
        misfit = np.std(both[:, -1] - both[:, :-1] @ area) if len(both) >= 100 else np.inf
        if (
            misfit < 0.02 * np.std(both[:, -1])
            and area.min() > 0
            and area.max() > 1.15 * area.min()
        ):
            shares = ", ".join(f"{share:.2f}" for share in area / np.median(area))
            yield (
                "The thrust column shows that the jack groups differ in piston area. "
                f"Set machine.jack_area = [{shares}] in drive.toml."
            )


def review_ground(tunnel: Tunnel, cadence: Cadence) -> Iterator[str]:
    if not (ground := tunnel.ground):
        return
    yield from ground.notes
    yield from _boreholes(ground)
    yield from _sizes(ground.table)
    if not (ground.profiles or ground.layers.height):
        yield "No ground is placed yet. Import borehole layers, or a table by ring or chainage."
    elif "ring" in tunnel.log.columns:
        yield from _rings(ground, tunnel, cadence)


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
    of_rings = any(p.along == "ring" for p in ground.profiles)
    unknown = [
        h.name for h, d in zip(ground.placed, ground.axis_depths, strict=True) if np.isnan(d)
    ]
    if unknown and not of_rings:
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


def _rings(ground: Ground, tunnel: Tunnel, cadence: Cadence) -> Iterator[str]:
    log = tunnel.log
    face = pl.col("chainage").drop_nulls().last() if "chainage" in log.columns else pl.lit(np.nan)
    rings = by_ring(log, cadence, (), face.alias("face"))
    ring, faces = rings.cast(pl.Float64).to_numpy().T
    chainage, machine = tunnel.ring_chainage(ring, faces), ground.settings.machine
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


def review_alignment(tunnel: Tunnel) -> Iterator[str]:
    yield from tunnel.ring_surveys.notes
    if not (alignment := tunnel.alignment):
        if tunnel.ring_surveys.centres.height:
            yield "The built rings have no deviations until an alignment is imported."
        return
    yield from alignment.notes
    yield from _design(alignment)
    yield from _log(alignment, tunnel)
    yield from _built_rings(alignment, tunnel.built_rings)
    if tunnel.direction is None and (tunnel.log.height or tunnel.built_rings.height):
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


def _log(alignment: Alignment, tunnel: Tunnel) -> Iterator[str]:
    if "chainage" in tunnel.log.columns:
        chainage, stationing = tunnel.log["chainage"].drop_nulls().to_numpy(), alignment.stationing
        off = np.isnan(alignment.covers(stationing.station(chainage)))
        if off.any():
            yield (
                f"The log's chainage is off the alignment in {say.count(off.sum(), 'row')}, from "
                f"{chainage[off][0]:.3f}. The alignment runs {say.spans(stationing.spans)}"
                ", and is taken to go straight on beyond that."
            )
    elif tunnel.log.height and tunnel.settings.machine.first_ring_chainage is None:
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
