"""Ribbons: the shield's attitude along the drive, between its limits.

There is one figure, and three ways to reduce a log to its points. The report thins the believed
steps, the drive's page takes each ring's median and range, and a sheet takes its rows in order.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Array
from shieldcast.attitude.backtest import Replay
from shieldcast.attitude.tracker import Tracker
from shieldcast.channels import ATTITUDE, DEVIATIONS, Fault, channel, label
from shieldcast.phrases import Phrase
from shieldcast.sensing.layout import RING
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.tunnel.rings import by_ring
from shieldcast.views import style
from shieldcast.views.style import Attributes, Figure

TITLES = {
    "horizontal": Phrase("Horizontal deviation, right positive"),
    "vertical": Phrase("Vertical deviation, up positive"),
    "roll": Phrase("Roll, clockwise positive"),
    "pitch": Phrase("Pitch, nose up positive"),
    "azimuth": Phrase("Azimuth"),
}

STRETCHES = 1500
"""A long drive is thinned to the extremes of this many stretches."""
MOST_ROWS = 2000
MOST_MARKED = 150
"""A line of up to this many points has a marker at each."""

CLOCK = pl.col("time").dt.replace_time_zone(None)
"""This is the time as the site's clock shows it."""


def of_replay(replay: Replay) -> dict[str, Figure]:
    """Draw the believed steps, by ring where there are rings, and mark the spikes.

    Where one point stands for many steps, the line runs through both their lowest and their
    highest, so no excursion is averaged away.
    """
    tracker, layout = replay.tracker, replay.tracker.layout
    steps = replay.steps[replay.covered]
    x, along = _positions(steps.rows[:, RING], one_a_ring=layout.cadence == "ring")
    unwrapped, figures = steps.believed, {}
    wrapped = unwrapped - layout.whole_turns(unwrapped)
    for quantity, names in _by_quantity(layout.channels).items():
        columns = [layout.channels.index(name) for name in names]
        values = (unwrapped if quantity == "azimuth" else wrapped)[:, columns]
        corridor = tracker.settings.tolerance.corridor(names[0])
        least_reach = 1.2 * corridor.widest if corridor else 0.0
        reach = np.fmax.reduce(np.abs(values), axis=None, initial=least_reach)
        traces = [
            _line(name, _envelope(x, line), width=1)
            for name, line in zip(names, values.T, strict=True)
        ]
        spiked = np.isin(steps.fault[:, columns], (Fault.SPIKE, Fault.MISMATCH))
        if spiked.any():
            read = steps.measured[:, columns][spiked]
            shown = (
                0.96 * np.clip(read, -1.1 * reach, 1.1 * reach)
                if corridor
                else np.clip(read, np.nanmin(values), np.nanmax(values))
            )
            traces.append(_spikes(x[spiked.nonzero()[0]], shown, read))
        height = 220 if names[0] in DEVIATIONS else 160
        figures[quantity] = _ribbon(traces, names[0], tracker, along, reach, height)
    return style.grouped("ribbon", figures)


def of_rings(rows: pl.DataFrame, tunnel: JudgedTunnel) -> dict[str, Figure]:
    """Draw each ring's median, with a pale stroke from its lowest raw reading to its highest."""
    figures = {}
    # A raw azimuth leaps at north, so it has no median.
    logged = [name for name in _logged(rows, ATTITUDE) if not name.endswith("azimuth")]
    for quantity, names in _by_quantity(logged).items():
        traces, reach = [], 0.0
        for name in names:
            extremes = pl.min(name).alias("low"), pl.max(name).alias("high")
            rings = by_ring(rows.select("ring", name).drop_nulls(), "ring", [name], *extremes)
            rings = rings.with_columns(pl.exclude("ring").round(3))
            reach = max(reach, rings.select(pl.col(name).abs().max()).item())
            gaps = rings.filter(pl.col("ring").diff(-1) < -1).select(pl.col("ring") + 1)
            points = pl.concat([rings, gaps], how="diagonal").sort("ring").select(x="ring", y=name)
            traces += [_ranges(name, rings), _line(name, points, marked=len(rings) <= MOST_MARKED)]
        figures[quantity] = _ribbon(traces, names[0], tunnel, label("ring"), reach, 230)
    return style.grouped("ribbon", figures)


def of_rows(rows: pl.DataFrame, tunnel: JudgedTunnel) -> dict[str, Figure]:
    """Draw the raw deviations in order, broken wherever the log pauses."""
    if rows.height < 2:
        return {}
    timed = bool(_logged(rows, ["time"]))
    logged = _logged(rows, [name for name in ATTITUDE if name in DEVIATIONS])
    points = rows.with_columns(x=CLOCK if timed else pl.int_range(pl.len()) + 1)
    points = points.select("x", *logged).gather_every(rows.height // MOST_ROWS + 1)
    wait = -pl.col("x").to_physical().diff(-1)
    pauses = points.filter(wait > 5 * wait.median()).select("x")
    points = pl.concat([points, pauses], how="diagonal").sort("x", maintain_order=True)
    along, marked = label("time") if timed else Phrase("step"), points.height <= MOST_MARKED
    figures = {}
    for quantity, names in _by_quantity(logged).items():
        traces = [
            _line(name, points.select("x", y=pl.col(name).round(1)), marked=marked)
            for name in names
        ]
        reach = max(points.select(pl.col(names).abs().quantile(0.98).fill_null(0)).row(0))
        figures[quantity] = _ribbon(traces, names[0], tunnel, along, reach, 140)
        if timed:
            figures[quantity]["layout"]["xaxis"]["tickformat"] = "%H:%M"
    return style.grouped("ribbon", figures)


def _ribbon(
    traces: list[Attributes],
    name: str,
    drive: Tracker | JudgedTunnel,
    along: str,
    reach: float,
    height: int,
) -> Figure:
    """Draw channels like `name`. Where they have limits, the scale takes in those and `reach`."""
    quantity = name.rpartition("_")[2]
    unit = Phrase("deg, unwrapped") if quantity == "azimuth" else say.unit(channel(name).unit)
    yaxis = style.axis(unit)
    if corridor := drive.settings.tolerance.corridor(name):
        edge = 1.1 * max(reach, corridor.widest)
        yaxis["range"] = [-edge, edge]
    return style.figure(
        traces,
        title=TITLES[quantity],
        simulated=drive.simulated,
        height=height,
        showlegend=True,
        shapes=style.limit_lines(corridor),
        xaxis=style.axis(along, zeroline=False),
        yaxis=yaxis,
    )


def _by_quantity(names: Sequence[str]) -> dict[str, list[str]]:
    """Return the channels that share each figure."""
    alike = {quantity: [name for name in names if name.endswith(quantity)] for quantity in TITLES}
    return {quantity: members for quantity, members in alike.items() if members}


def _logged(rows: pl.DataFrame, names: Iterable[str]) -> list[str]:
    return [name for name in names if name in rows and rows[name].count()]


def _line(name: str, points: pl.DataFrame, width: float = 1.3, marked: bool = False) -> Attributes:
    part = style.shield_part(name)
    x, y = points["x"].to_list(), points["y"].to_list()
    return style.line(label(part), x, y, style.COLOURS[part], width=width) | {
        "mode": "lines+markers" if marked else "lines",
        "marker": {"symbol": style.SYMBOLS.get(part, "circle"), "size": 4},
    }


def _ranges(name: str, rings: pl.DataFrame) -> Attributes:
    return {
        "x": [x for ring in rings["ring"] for x in (ring, ring, None)],
        "y": [y for ends in rings.select("low", "high").rows() for y in (*ends, None)],
        "mode": "lines",
        "line": {"color": style.tint(style.COLOURS[style.shield_part(name)], 0.3), "width": 1.5},
        "hoverinfo": "skip",
        "showlegend": False,
    }


def _spikes(x: Array, y: Array, read: Array) -> Attributes:
    return {
        "x": x.tolist(),
        "y": y.tolist(),
        "name": label("spike"),
        "mode": "markers",
        "text": [Phrase("read {value:.4g}", value=value) for value in read],
        "hoverinfo": "x+text",
        "marker": {"symbol": "x-thin", "size": 6, "line": {"color": style.INK, "width": 1}},
    }


def _positions(rings: Array, *, one_a_ring: bool) -> tuple[Array, str]:
    """Return each step's position along the drive, and the name of that axis."""
    if np.isnan(rings).all():
        return np.arange(1.0, len(rings) + 1), Phrase("step")
    ring = pl.Series("ring", rings, nan_to_null=True).forward_fill().backward_fill().to_frame()
    within = 0.0 if one_a_ring else (pl.int_range(pl.len()) / pl.len()).over("ring")
    return ring.select(pl.col("ring") + within).to_series().to_numpy(), label("ring")


def _envelope(positions: Array, values: Array) -> pl.DataFrame:
    """Return x and y, thinned to the extremes of short stretches, and broken at missing rings."""
    points = pl.DataFrame({"x": positions, "y": values}).fill_nan(None).with_row_index()
    x, y = pl.col("x"), pl.col("y")
    stretch = pl.col("index").cast(pl.Int64) * STRETCHES // points.height
    extreme = (y == y.min()) | (y == y.max())
    ends = pl.col("index").is_in([0, points.height - 1])
    kept = points.filter(
        ((extreme & y.is_first_distinct()) | y.is_null().all()).over(stretch) | ends
    )
    breaks = points.filter(x.floor().diff(-1) < -1).with_columns(y=pl.lit(None, dtype=pl.Float64))
    line = pl.concat([kept, breaks]).sort("index", maintain_order=True)
    return line.select(x.round(2), y.round(4))
