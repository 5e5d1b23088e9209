"""The figures of an attitude forecast, of its backtest and of its explanation."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Array
from shieldcast.attitude.backtest import Backtest, Replay
from shieldcast.attitude.explanation import Explanation
from shieldcast.attitude.tracker import ChannelOutlook, Outlook
from shieldcast.channels import DEVIATIONS, PLANES, STATIONS, label
from shieldcast.phrases import Phrase
from shieldcast.views import ribbons, style
from shieldcast.views.style import Attributes, Figure

HISTORY_HORIZONS = 6
"""A forecast is drawn after this many horizons of readings."""

RANKED_FEATURES = 15
MAPPED_FEATURES = 20


def of_outlook(outlook: Outlook, replay: Replay | None = None) -> dict[str, Figure]:
    """Draw the bullseye and each channel's forecast, after its readings if a replay has them."""
    forecasts = {each.channel: _forecast(each, outlook, replay) for each in outlook.channels}
    bullseye = _bullseye(outlook)
    return ({"bullseye": bullseye} if bullseye else {}) | style.grouped("forecast", forecasts)


def of_backtest(backtest: Backtest) -> dict[str, Figure]:
    """Draw the readings along the drive, and each group's error beside that of persistence."""
    errors = {group: _error_by_step(backtest, group) for group in backtest.groups}
    return ribbons.of_replay(backtest.replay) | style.grouped("error", errors)


def of_explanation(explanation: Explanation) -> dict[str, Figure]:
    """Draw the shares of the SHAP values, and the response to the jacks if there is one."""
    simulated = explanation.simulated
    figures = style.grouped("shap", importance(explanation.importance.frame(), simulated))
    if responses := {each.channel: each.response for each in explanation.jack_lags}:
        figures["response"] = step_response(responses, Phrase("Response"), simulated)
    return figures


def _bullseye(outlook: Outlook) -> Figure | None:
    """Draw the view along the tunnel, unless no station has both deviations."""
    known = {each.channel: each for each in outlook.channels if not math.isnan(each.level)}
    stations = [s for s in STATIONS if all(f"{s}_{plane}" in known for plane in PLANES)]
    if not stations:
        return None
    across, up = (known[f"{stations[0]}_{plane}"].corridor for plane in PLANES)
    assert across, "every deviation has limits"
    assert up, "every deviation has limits"
    shapes = [
        _outline((across.low, across.high), (up.low, up.high), style.LIMIT, "solid"),
        _outline(across.cautions, up.cautions, style.CAUTION, "dash"),
    ]
    reach = 1.4 * max(across.widest, up.widest)
    traces: list[Attributes] = []
    for station in stations:
        x, y = (known[f"{station}_{plane}"] for plane in PLANES)
        colour, symbol = style.COLOURS[station], style.SYMBOLS[station]
        name = Phrase("{station} forecast", station=label(station))
        path = style.curve(name, [x.level, *x.forecast], [y.level, *y.forecast], colour, width=2)
        sizes = [0] * outlook.horizon + [10]  # Only the forecast's end is marked.
        end = {"symbol": f"{symbol}-open", "size": sizes, "opacity": 1, "line": {"width": 2}}
        path |= {"mode": "lines+markers", "marker": end, "showlegend": False}
        now = style.markers(label(station), [x.now], [y.now], colour, symbol=symbol, size=11)
        traces += [path, now]
        band = (x.lower[-1], x.upper[-1]), (y.lower[-1], y.upper[-1])
        shapes.append(_box(*band, fillcolor=style.tint(colour, 0.15), line={"width": 0}))
        reach = max(reach, *(1.05 * abs(value) for value in (*band[0], *band[1], x.now, y.now)))
    span = {"range": [-reach, reach], "constrain": "domain"}
    return style.figure(
        traces,
        title=Phrase("Bullseye"),
        simulated=outlook.simulated,
        width=290,
        height=330,
        shapes=shapes,
        legend={"orientation": "h", "x": 0.5, "xanchor": "center", "y": -0.2, "yanchor": "top"},
        xaxis=style.axis(Phrase("← left      mm      right →"), **span),
        yaxis=style.axis(Phrase("← low      mm      high →"), scaleanchor="x", **span),
    )


def _box(x: tuple[float, float], y: tuple[float, float], **look: object) -> Attributes:
    return {"type": "rect", "x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1], **look}


def _outline(x: tuple[float, float], y: tuple[float, float], colour: str, dash: str) -> Attributes:
    return _box(x, y, line={"color": colour, "dash": dash, "width": 1.5})


def _forecast(channel: ChannelOutlook, outlook: Outlook, replay: Replay | None) -> Figure:
    past = _recent_readings(channel, replay) if replay else np.array([channel.level])
    # An angle is drawn on the same turn as its readings, so that north makes no break.
    turns = np.rint((np.array(channel.forecast) - channel.level) / 360)
    shift = 0.0 if channel.channel in DEVIATIONS else 360 * turns
    middle, low, high = (
        [channel.level, *(np.array(line) - shift).tolist()]
        for line in (channel.forecast, channel.lower, channel.upper)
    )
    back, ahead = list(range(1 - len(past), 1)), list(range(outlook.horizon + 1))
    colour = style.COLOURS[style.shield_part(channel.channel)]
    measured = style.line(Phrase("measured"), back, past.tolist(), style.INK, width=1.2)
    traces = [
        style.band(ahead, low, high, colour),
        measured | {"mode": "lines+markers", "marker": {"size": 3}},
        style.line(Phrase("forecast"), ahead, middle, colour, width=2.5),
    ]
    shown = np.concatenate((past, low, high))
    least, most = np.fmin.reduce(shown), np.fmax.reduce(shown)
    margin = max(0.12 * (most - least), 1.0 if channel.unit == "mm" else 0.005)
    return style.figure(
        traces,
        title=label(channel.channel).capitalize(),
        simulated=outlook.simulated,
        width=style.HALF_WIDTH,
        height=155,
        showlegend=False,
        shapes=style.limit_lines(channel.corridor),
        xaxis=style.axis(Phrase("{steps} from now", steps=say.plural(outlook.step))),
        yaxis=style.axis(
            say.unit(channel.unit), range=[least - margin, most + margin], zeroline=False
        ),
    )


def _recent_readings(channel: ChannelOutlook, replay: Replay) -> Array:
    layout, stop = replay.tracker.layout, replay.origins.stop
    at = layout.channels.index(channel.channel)
    recent = replay.steps[max(stop - HISTORY_HORIZONS * layout.horizon, 0) : stop]
    readings: Array = recent.believed[:, at] - recent.level[-1, at] + channel.level
    return readings


def _error_by_step(backtest: Backtest, group: str) -> Figure:
    scores = backtest.groups[group]
    ahead = list(range(1, backtest.horizon + 1))
    naive = [score.naive.mae for score in scores.by_step]
    traces = [
        style.curve(Phrase("persistence"), ahead, naive, style.FAINT, dash="dash"),
        style.curve(Phrase("forecast"), ahead, [score.mae for score in scores.by_step], style.BLUE),
    ]
    corner = {"x": 1, "xanchor": "right", "y": 0.04, "yanchor": "bottom"}
    return style.figure(
        traces,
        title=Phrase("{group} error", group=label(group).capitalize()),
        simulated=backtest.simulated,
        width=style.HALF_WIDTH,
        height=190,
        legend=corner | {"bgcolor": "rgba(0,0,0,0)"},
        xaxis=style.axis(
            Phrase("{steps} ahead", steps=say.plural(backtest.step)),
            dtick=math.ceil(backtest.horizon / 10),
        ),
        yaxis=style.axis(say.heading("MAE", scores.unit), rangemode="tozero"),
    )


def importance(shares: pl.DataFrame, simulated: bool) -> dict[str, Figure]:
    """Draw the shares in an `Importance.frame` by feature, by lag and by target."""
    features, lags = (shares.filter(by=by) for by in ("feature", "lag"))
    top = features.head(RANKED_FEATURES).reverse()
    names = [*map(label, top["name"])]
    steps_back = lags["name"].cast(pl.Int64).to_list()
    mapped = pl.col("name").is_in(features["name"].head(MAPPED_FEATURES).to_list())
    half: Attributes = {"simulated": simulated, "width": style.HALF_WIDTH, "height": 290}
    return {
        "by_feature": style.figure(
            [style.bars(top["share"].to_list(), names, style.BLUE, orientation="h")],
            title=Phrase("By feature"),
            xaxis=style.axis(Phrase("share"), tickformat=".0%"),
            yaxis=style.axis("", dtick=1, tickfont={"size": 9}),
            **half,
        ),
        "by_lag": style.figure(
            [style.bars(steps_back, lags["share"].to_list(), style.BLUE)],
            title=Phrase("By lag"),
            xaxis=style.axis(Phrase("steps back; 1 is the latest")),
            yaxis=style.axis(Phrase("share"), tickformat=".0%"),
            **half,
        ),
        "by_target": style.heatmap(
            shares.filter(mapped, by="target").pivot("name", index="target", values="share"),
            title=Phrase("Feature against target"),
            simulated=simulated,
            colours="Blues",
            zmin=0,
        ),
    }


def step_response(responses: Mapping[str, Sequence[float]], title: str, simulated: bool) -> Figure:
    """Draw each channel's movement, in mm a step, after a lasting shift of the thrust."""
    traces = []
    for channel, response in responses.items():
        steps = list(range(1, len(response) + 1))
        colour = style.COLOURS[style.shield_part(channel)]
        dash = "solid" if channel.endswith("horizontal") else "dash"
        traces.append(style.curve(label(channel), steps, list(response), colour, dash=dash))
    return style.figure(
        traces,
        title=Phrase("{title} to a shift of the thrust, right or up", title=title),
        simulated=simulated,
        height=240,
        legend={},
        xaxis=style.axis(Phrase("steps since the shift"), dtick=1),
        yaxis=style.axis(Phrase("next step's movement, mm")),
    )
