"""The attitude figures."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Array
from shieldcast.attitude.backtest import Backtest, Replay
from shieldcast.attitude.tracker import ChannelOutlook, Outlook
from shieldcast.channels import DEVIATIONS, PLANES, STATIONS, Fault, label
from shieldcast.phrases import Phrase
from shieldcast.sensing.layout import RING
from shieldcast.settings.schema import Tolerance
from shieldcast.views import style
from shieldcast.views.style import Spec

HISTORY_HORIZONS = 6
MOST_POINTS = 1500

RIBBONS = {
    "horizontal": Phrase("Horizontal deviation, right positive"),
    "vertical": Phrase("Vertical deviation, up positive"),
    "roll": Phrase("Roll, clockwise positive"),
    "pitch": Phrase("Pitch, nose up positive"),
    "azimuth": Phrase("Azimuth"),
}

RANKED, MAPPED = 15, 20
"""The features shown in the ranking, and against the targets."""


def bullseye(outlook: Outlook, tolerance: Tolerance) -> go.Figure | None:
    """Return the view along the tunnel, or None if no station has both deviations."""
    known = {each.channel for each in outlook.channels if not math.isnan(each.level)}
    stations = [s for s in STATIONS if all(f"{s}_{plane}" in known for plane in PLANES)]
    if not stations:
        return None
    traces: list[Spec] = []
    target = outlook[f"{stations[0]}_vertical"].target
    across, up = (tolerance.plane(plane, target) for plane in PLANES)
    shapes = [
        _box((across.low, across.high), (up.low, up.high), style.LIMIT, "solid"),
        _box(across.cautions, up.cautions, style.CAUTION, "dash"),
    ]
    reach = 1.4 * max(across.widest, up.widest)
    for station in stations:
        x, y = (outlook[f"{station}_{plane}"] for plane in PLANES)
        colour, symbol = style.COLOURS[station], style.SYMBOLS[station]
        path = {"x": [x.level, *x.forecast], "y": [y.level, *y.forecast]}
        sizes = [0] * outlook.horizon + [10]
        traces += [
            {
                **path,
                "mode": "lines+markers",
                "line": {"color": colour, "width": 2},
                "showlegend": False,
                "marker": {
                    "symbol": f"{symbol}-open",
                    "size": sizes,
                    "opacity": 1,
                    "line": {"width": 2},
                },
                "name": Phrase("{station} forecast", station=label(station)),
            },
            {
                "x": [x.now],
                "y": [y.now],
                "mode": "markers",
                "name": label(station),
                "marker": {"symbol": symbol, "size": 11, "color": colour},
            },
        ]
        corners = {"x0": x.lower[-1], "x1": x.upper[-1], "y0": y.lower[-1], "y1": y.upper[-1]}
        shapes.append(
            {"type": "rect", **corners, "fillcolor": style.tint(colour, 0.15), "line": {"width": 0}}
        )
        reach = max(reach, *(1.05 * abs(value) for value in (*corners.values(), x.now, y.now)))
    span = [-reach, reach]
    return style.figure(
        traces,
        title=Phrase("Bullseye"),
        simulated=outlook.simulated,
        width=290,
        height=330,
        shapes=shapes,
        legend={"orientation": "h", "x": 0.5, "xanchor": "center", "y": -0.2, "yanchor": "top"},
        xaxis=style.axis(Phrase("← left      mm      right →"), range=span, constrain="domain"),
        yaxis=style.axis(
            Phrase("← low      mm      high →"), range=span, scaleanchor="x", constrain="domain"
        ),
    )


def _box(x: tuple[float, float], y: tuple[float, float], colour: str, dash: str) -> Spec:
    corners = {"x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1]}
    return {"type": "rect", **corners, "line": {"color": colour, "dash": dash, "width": 1.5}}


def forecast(each: ChannelOutlook, outlook: Outlook, replay: Replay) -> go.Figure:
    """Return one channel's recent readings, running on into its forecast and band."""
    at = replay.tracker.layout.channels.index(each.channel)
    recent = replay.steps[
        max(replay.origins.stop - HISTORY_HORIZONS * outlook.horizon, 0) : replay.origins.stop
    ]
    past = recent.believed[:, at] - recent.level[-1, at] + each.level
    # The band is drawn on the same turn as the readings, so that north makes no break.
    turn = (
        0.0
        if each.channel in DEVIATIONS
        else 360 * np.rint((np.array(each.forecast) - each.level) / 360)
    )
    middle, low, high = (
        [each.level, *(np.array(line) - turn)] for line in (each.forecast, each.lower, each.upper)
    )
    ahead = list(range(outlook.horizon + 1))
    colour = style.COLOURS[style.part(each.channel)]
    traces = [
        style.band(ahead, low, high, colour),
        {
            "x": list(range(1 - len(past), 1)),
            "y": past.tolist(),
            "name": Phrase("measured"),
            "mode": "lines+markers",
            "line": {"color": style.INK, "width": 1.2},
            "marker": {"size": 3},
        },
        {
            "x": ahead,
            "y": middle,
            "name": Phrase("forecast"),
            "mode": "lines",
            "line": {"color": colour, "width": 2.5},
        },
    ]
    shown = np.concatenate((past, low, high))
    least, most = np.fmin.reduce(shown), np.fmax.reduce(shown)
    margin = max(0.12 * (most - least), 1.0 if each.unit == "mm" else 0.005)
    return style.figure(
        traces,
        title=label(each.channel).capitalize(),
        simulated=outlook.simulated,
        width=style.WIDTH // 2,
        height=155,
        showlegend=False,
        shapes=style.limit_lines(each.corridor),
        xaxis=style.axis(Phrase("{steps} from now", steps=say.plural(outlook.step))),
        yaxis=style.axis(
            say.unit(each.unit), range=[least - margin, most + margin], zeroline=False
        ),
    )


def ribbon(replay: Replay, title: str, names: list[str]) -> go.Figure:
    """Return channels over the whole drive, by ring where there are rings.

    Where one point stands for many steps, the line runs through both their lowest and their
    highest, so no excursion is averaged away. Doubted spikes are marked at the edge.
    """
    layout, tolerance = replay.tracker.layout, replay.tracker.settings.tolerance
    steps = replay.steps[replay.covered]
    place, along = _places(steps.rows[:, RING], by_ring=layout.cadence == "ring")
    azimuth = names[0].endswith("azimuth")
    believed = steps.believed
    believed = believed - (0 if azimuth else layout.whole_turns(believed))
    corridor = tolerance.corridor(names[0])
    limit = corridor.widest if corridor else None
    columns = [layout.channels.index(name) for name in names]
    reach = 1.1 * np.fmax.reduce(
        np.abs(believed[:, columns]), axis=None, initial=1.2 * (limit or 0)
    )
    traces: list[Spec] = []
    for name, at in zip(names, columns, strict=True):
        part = style.part(name)
        line = {"color": style.COLOURS[part], "width": 1}
        traces.append(
            {
                **_envelope(place, believed[:, at]),
                "name": label(part),
                "mode": "lines",
                "line": line,
            }
        )
    spiked, channel = np.nonzero(np.isin(steps.fault[:, columns], (Fault.SPIKE, Fault.MISMATCH)))
    if len(spiked):
        size = steps.measured[:, columns][spiked, channel]
        least, most = (
            (-reach, reach)
            if limit
            else (np.nanmin(believed[:, columns]), np.nanmax(believed[:, columns]))
        )
        traces.append(
            {
                "x": place[spiked].tolist(),
                "y": (np.clip(size, least, most) * (0.96 if limit else 1)).tolist(),
                "name": label("spike"),
                "mode": "markers",
                "text": [Phrase("read {value:.4g}", value=value) for value in size],
                "hoverinfo": "x+text",
                "marker": {"symbol": "x-thin", "size": 6, "line": {"color": style.INK, "width": 1}},
            }
        )
    unit = (
        "mm" if names[0] in DEVIATIONS else Phrase("deg, unwrapped") if azimuth else say.unit("deg")
    )
    return style.figure(
        traces,
        title=title,
        simulated=replay.tracker.simulated,
        width=style.WIDTH,
        height=220 if unit == "mm" else 160,
        showlegend=True,
        shapes=style.limit_lines(corridor),
        xaxis=style.axis(along, zeroline=False),
        yaxis=style.axis(unit, range=[-reach, reach] if limit else None),
    )


def _places(rings: Array, *, by_ring: bool) -> tuple[Array, str]:
    """Return each step's place along the drive, and the name of that axis."""
    if np.isnan(rings).all():
        return np.arange(1.0, len(rings) + 1), Phrase("step")
    ring = pl.Series("ring", rings, nan_to_null=True).forward_fill().backward_fill().to_frame()
    within = 0.0 if by_ring else (pl.int_range(pl.len()) / pl.len()).over("ring")
    return ring.select(pl.col("ring") + within).to_series().to_numpy(), label("ring")


def _envelope(place: Array, values: Array) -> Spec:
    """Return x and y, thinned to the extremes of short stretches, and broken at missing rings."""
    points = pl.DataFrame({"x": place, "y": values}).fill_nan(None).with_row_index()
    y = pl.col("y")
    stretch = pl.col("index").cast(pl.Int64) * MOST_POINTS // points.height
    extreme = (y == y.min()) | (y == y.max())
    ends = pl.col("index").is_in([0, points.height - 1])
    kept = points.filter(
        ((extreme & y.is_first_distinct()) | y.is_null().all()).over(stretch) | ends
    )
    breaks = points.filter(pl.col("x").floor().diff(-1) < -1).with_columns(
        y=pl.lit(None, dtype=pl.Float64)
    )
    line = pl.concat([kept, breaks]).sort("index", maintain_order=True)
    return {"x": line["x"].round(2).to_list(), "y": line["y"].round(4).to_list()}


def errors_by_step(backtest: Backtest, group: str) -> go.Figure:
    scores = backtest.groups[group]
    ahead = list(range(1, backtest.horizon + 1))
    traces = [
        {
            "x": ahead,
            "y": [score.naive.mae for score in scores.by_step],
            "name": Phrase("persistence"),
            "line": {"color": style.FAINT, "dash": "dash"},
        },
        {
            "x": ahead,
            "y": [score.mae for score in scores.by_step],
            "name": Phrase("forecast"),
            "line": {"color": style.COLOURS["head"]},
        },
    ]
    return style.figure(
        traces,
        title=Phrase("{group} error", group=label(group).capitalize()),
        simulated=backtest.simulated,
        width=style.WIDTH // 2,
        height=190,
        legend={
            "x": 1,
            "xanchor": "right",
            "y": 0.04,
            "yanchor": "bottom",
            "bgcolor": "rgba(0,0,0,0)",
        },
        xaxis=style.axis(
            Phrase("{steps} ahead", steps=say.plural(backtest.step)),
            dtick=math.ceil(backtest.horizon / 10),
        ),
        yaxis=style.axis(say.heading("MAE", scores.unit), rangemode="tozero"),
    )


def importance(shares: pl.DataFrame, simulated: bool) -> list[go.Figure]:
    """Return the ranking, the lags and the features against targets, from `Importance.frame`."""
    features, lags = (shares.filter(by=by) for by in ("feature", "lag"))
    bar = {"type": "bar", "marker": {"color": style.COLOURS["head"]}}
    top = features.head(RANKED).reverse()
    half: style.Spec = {"simulated": simulated, "width": style.WIDTH // 2, "height": 290}
    crossed = shares.filter(
        pl.col("name").is_in(features["name"].head(MAPPED).to_list()), by="target"
    )
    crossed = crossed.pivot("name", index="target", values="share")
    return [
        style.figure(
            [
                bar
                | {"x": top["share"].to_list(), "y": [*map(label, top["name"])], "orientation": "h"}
            ],
            title=Phrase("By feature"),
            xaxis=style.axis(Phrase("share"), tickformat=".0%"),
            yaxis=style.axis("", dtick=1, tickfont={"size": 9}),
            **half,
        ),
        style.figure(
            [bar | {"x": lags["name"].cast(pl.Int64).to_list(), "y": lags["share"].to_list()}],
            title=Phrase("By lag"),
            xaxis=style.axis(Phrase("steps back; 1 is the latest")),
            yaxis=style.axis(Phrase("share"), tickformat=".0%"),
            **half,
        ),
        style.heatmap(
            crossed,
            title=Phrase("Feature against target"),
            simulated=simulated,
            colorscale="Blues",
            zmin=0,
        ),
    ]


def responses(curves: Mapping[str, Sequence[float]], title: str, simulated: bool) -> go.Figure:
    traces = [
        {
            "x": list(range(1, len(curve) + 1)),
            "y": list(curve),
            "name": label(channel),
            "line": {
                "color": style.COLOURS[style.part(channel)],
                "dash": "solid" if channel.endswith("horizontal") else "dash",
            },
        }
        for channel, curve in curves.items()
    ]
    return style.figure(
        traces,
        title=Phrase("{title} to a shift of the thrust, right or up", title=title),
        simulated=simulated,
        width=style.WIDTH,
        height=240,
        legend={},
        xaxis=style.axis(Phrase("steps since the shift"), dtick=1),
        yaxis=style.axis(Phrase("next step's movement, mm")),
    )
