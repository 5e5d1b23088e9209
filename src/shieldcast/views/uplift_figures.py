"""The figures of uplift: readings and forecasts by ring, and the SHAP values that explain them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Array, Indices
from shieldcast.channels import label
from shieldcast.phrases import Phrase
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.uplift.advice import UpliftAdvice, UpliftSummary
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.explanation import Contribution, UpliftExplanation
from shieldcast.uplift.features import FEATURES
from shieldcast.uplift.forecast import UpliftOutlook
from shieldcast.uplift.grouting import WhatIf
from shieldcast.views import style
from shieldcast.views.style import Attributes, Figure

MOST_FEATURES = 10
"""A ranking, beeswarm or waterfall shows this many features."""
DEPENDENCE_PLOTS = 4
RECENT_RINGS = 60

UPLIFT = label("uplift").capitalize()


def of_summary(summary: UpliftSummary) -> dict[str, Figure]:
    """Draw the uplift lately and over the whole drive, and its causes where those are known."""
    figures = {"recent": _history(summary, recent=True), "record": _history(summary, recent=False)}
    if (explanation := summary.explanation) and explanation.ranking:
        figures |= {"ranking": _ranking(explanation), "beeswarm": _beeswarm(explanation)}
    return style.grouped("uplift", figures)


def of_outlook(outlook: UpliftOutlook) -> dict[str, Figure]:
    traces = _ahead(outlook.frame(), Phrase("forecast"))
    return {"uplift": _by_ring(traces, UPLIFT, outlook.simulated, outlook.limit)}


def of_what_if(what_if: WhatIf) -> dict[str, Figure]:
    traces = _ahead(what_if.outlook.frame(), Phrase("if set"))
    return {"uplift": _by_ring(traces, UPLIFT, what_if.simulated, what_if.outlook.limit)}


def of_advice(advice: UpliftAdvice) -> dict[str, Figure]:
    """Draw the uplift expected, as advised where the grouting should change, and the target."""
    outlook, coming = advice.outlook, advice.frame()
    traces = _ahead(outlook.frame(), Phrase("forecast"))
    if advice.settings:
        unchanged = _columns(outlook.frame(), "forecast")
        traces = _ahead(coming, Phrase("advised"))
        traces.append(style.line(Phrase("unchanged"), *unchanged, style.FAINT, dash="dash"))
    if advice.rings:
        target = _columns(coming, "target")
        traces.append(style.line(Phrase("target line"), *target, style.PURPLE, dash="dot"))
    return {"uplift": _by_ring(traces, UPLIFT, advice.simulated, outlook.limit)}


def of_backtest(backtest: UpliftBacktest) -> dict[str, Figure]:
    """Draw each scored ring's forecast and band, beside its reading and the naive forecast."""
    rows = backtest.predictions
    naive = Phrase("mean of the last 5")
    traces = [
        *_ahead(rows, Phrase("forecast as built"), width=1),
        style.line(naive, *_columns(rows, "naive"), style.FAINT, dash="dash", width=1),
        style.markers(Phrase("stable reading"), *_columns(rows, "actual"), style.INK, size=3),
    ]
    return {"uplift": _by_ring(traces, UPLIFT, backtest.simulated)}


def of_survey(tunnel: JudgedTunnel) -> dict[str, Figure]:
    """Draw each ring's latest reading, if there is a survey."""
    latest = tunnel.survey.unique("ring", keep="last", maintain_order=True)
    if latest.is_empty():
        return {}
    points = latest["ring"].to_list(), latest["uplift"].round(1).to_list()
    traces = [style.markers(label("uplift"), *points, style.INK, size=4)]
    title = Phrase("Uplift at each ring's latest reading")
    return {"uplift": _by_ring(traces, title, tunnel.simulated, tunnel.settings.uplift.limit)}


def of_explanation(explanation: UpliftExplanation) -> dict[str, Figure]:
    return {"waterfall": _waterfall(explanation)} | style.grouped("shap", causes(explanation))


def causes(explanation: UpliftExplanation) -> dict[str, Figure]:
    """Draw the SHAP values over a span of rings, if the model uses any feature."""
    if not explanation.ranking:
        return {}
    leading = [part.feature for part in explanation.ranking[:DEPENDENCE_PLOTS]]
    dependence = {feature: _dependence(explanation, feature) for feature in leading}
    overview = {"ranking": _ranking(explanation), "beeswarm": _beeswarm(explanation)}
    return overview | style.grouped("dependence", dependence)


def _by_ring(
    traces: list[Attributes], title: str, simulated: bool, limit: float | None = None
) -> Figure:
    return style.figure(
        traces,
        title=title,
        simulated=simulated,
        height=230,
        shapes=[] if limit is None else [style.level_line(limit)],
        xaxis=style.axis(label("ring"), zeroline=False),
        yaxis=style.axis("mm", rangemode="tozero"),
    )


def _columns(rows: pl.DataFrame, name: str) -> tuple[list[int], list[float]]:
    return rows["ring"].to_list(), rows[name].to_list()


def _ahead(rows: pl.DataFrame, name: str, width: float = 3) -> list[Attributes]:
    """Return the band and the line of a table with `ring`, `forecast`, `lower` and `upper`."""
    return [
        style.band(*_columns(rows, "lower"), rows["upper"].to_list(), style.BLUE),
        style.line(name, *_columns(rows, "forecast"), style.BLUE, width=width),
    ]


def _history(summary: UpliftSummary, *, recent: bool) -> Figure:
    """Draw the readings beside each ring's forecast as it was built, and then the rings ahead."""
    walk, outlook = summary.walk, summary.advice.outlook
    start = max(walk.last - RECENT_RINGS, 0) if recent else 0
    rows = np.arange(start, walk.last + 1)
    readings = walk.now.known[walk.now.known.row >= start]

    def points(rows: Indices, uplift: Array) -> tuple[list[int], list[float]]:
        return (walk.fused.first_ring + rows).tolist(), uplift.round(1).tolist()

    stable = points(readings.stable.row, readings.stable.uplift)
    as_built = points(rows, walk.record.forecast[rows, 0])
    band, ahead = _ahead(outlook.frame(), Phrase("ahead"))
    traces = [
        band,
        style.markers(Phrase("stable reading"), *stable, style.INK, size=5 if recent else 3),
        style.line(Phrase("forecast as built"), *as_built, style.BLUE, width=1),
        ahead,
    ]
    # A ring just out of the tail says little, and its projection would only stretch the scale.
    half_width = outlook.rings[0].upper - outlook.rings[0].forecast
    early = readings[(readings.variance > 0) & (readings.variance < half_width**2)]
    if recent and len(early):
        projected = points(early.row, early.uplift)
        traces.append(
            style.markers(Phrase("projected"), *projected, style.INK, symbol="circle-open")
        )
    title = Phrase("Uplift lately") if recent else UPLIFT
    return _by_ring(traces, title, outlook.simulated, outlook.limit)


def _waterfall(explanation: UpliftExplanation) -> Figure:
    ring = explanation.ring
    top, rest = ring.parts[:MOST_FEATURES], ring.parts[MOST_FEATURES:]
    bars = [(_with_value(part), part.shap, part.controlled) for part in top]
    if rest:
        bars.append((Phrase("{count} others", count=len(rest)), sum(p.shap for p in rest), False))
    starts = ring.base + np.cumsum([0.0, *(shap for _, shap, _ in bars)])
    labelled = {"textposition": "outside", "cliponaxis": False}
    traces = [
        _bars([name], [shap], controlled) | {"base": start, "text": [f"{shap:+z.1f}"]} | labelled
        for (name, shap, controlled), start in zip(bars, starts[:-1].tolist(), strict=True)
    ]
    room = 0.12 * np.ptp(starts) + 0.5
    return style.figure(
        traces,
        title=Phrase(
            "Ring {ring}: from the usual {base:z.1f} mm to {forecast:z.1f} mm",
            ring=ring.ring,
            base=ring.base,
            forecast=ring.forecast,
        ),
        simulated=explanation.simulated,
        height=110 + 17 * len(bars),
        showlegend=False,
        barmode="overlay",
        xaxis=style.axis("mm", range=[starts.min() - room, starts.max() + room], zeroline=False),
        yaxis=style.axis("", autorange="reversed", dtick=1, tickfont={"size": 10}),
    )


def _with_value(part: Contribution) -> str:
    return Phrase("{feature} = {value}", feature=label(part.feature), value=say.figure(part.value))


def _ranking(explanation: UpliftExplanation) -> Figure:
    top = explanation.ranking[:MOST_FEATURES][::-1]
    traces = []
    for controlled, name in ((True, Phrase("crew's")), (False, Phrase("not the crew's"))):
        parts = [part for part in top if part.controlled == controlled]
        names, shap = [label(part.feature) for part in parts], [part.shap for part in parts]
        traces.append(_bars(names, shap, controlled) | {"name": name})
    order = {"categoryorder": "array", "categoryarray": [label(part.feature) for part in top]}
    return _half_width(
        traces,
        Phrase("Causes"),
        explanation.simulated,
        showlegend=True,
        barmode="overlay",
        legend={"x": 1, "xanchor": "right", "y": 0.02, "yanchor": "bottom"},
        xaxis=style.axis(Phrase("mean |SHAP|, mm")),
        yaxis=style.axis("", dtick=1, tickfont={"size": 9}, **order),
    )


def _beeswarm(explanation: UpliftExplanation) -> Figure:
    top = explanation.ranking[:MOST_FEATURES][::-1]
    rows = {part.feature: row for row, part in enumerate(top)}
    shap, value = pl.col("shap"), pl.col("value")
    # Points that share a bin fan out to alternate sides of their row.
    bin_number = (shap / (shap.abs().max() + 1e-9) * 25).round()
    in_bin = pl.int_range(pl.len()).over("feature", bin_number)
    points = explanation.shap.filter(pl.col("feature").is_in(list(rows))).with_columns(
        offset=(in_bin + 1) // 2 * (1 - 2 * (in_bin % 2)),
        quantile=(value.rank() / value.count()).over("feature").fill_null(0.5),
    )
    jitter = 0.4 * pl.col("offset") / pl.col("offset").abs().max().clip(4).over("feature")
    points = points.with_columns(y=pl.col("feature").replace_strict(rows) + jitter)
    ends = {"tickvals": [0.05, 0.95], "ticktext": [Phrase("low"), Phrase("high")]}
    trace = {
        "x": points["shap"].to_list(),
        "y": points["y"].to_list(),
        "text": [Phrase("ring {ring}", ring=ring) for ring in points["ring"]],
        "hoverinfo": "x+text",
        "mode": "markers",
        "marker": {
            "size": 4,
            "color": points["quantile"].to_list(),
            "colorscale": [[0, style.BLUE], [1, "#f08a00"]],
            "cmin": 0,
            "cmax": 1,
            "colorbar": {"thickness": 6, "xpad": 2, **ends},
        },
    }
    features = {"tickvals": list(rows.values()), "ticktext": [*map(label, rows)]}
    return _half_width(
        [trace],
        Phrase("Each ring"),
        explanation.simulated,
        xaxis=style.axis(Phrase("SHAP, mm")),
        yaxis=style.axis("", tickfont={"size": 9}, zeroline=False, **features),
    )


def _dependence(explanation: UpliftExplanation, feature: str) -> Figure:
    rows = explanation.shap.filter(feature=feature)
    trace = {
        "x": rows["value"].to_list(),
        "y": rows["shap"].to_list(),
        "text": [Phrase("ring {ring}", ring=ring) for ring in rows["ring"]],
        "mode": "markers",
        "marker": {"size": 4, "color": style.BLUE},
    }
    return _half_width(
        [trace],
        label(feature).capitalize(),
        explanation.simulated,
        height=180,
        xaxis=style.axis(say.unit(FEATURES[feature].unit), zeroline=False),
        yaxis=style.axis(Phrase("SHAP, mm")),
    )


def _bars(names: Sequence[str], shap: list[float], controlled: bool) -> Attributes:
    """Return horizontal bars, which are hatched if the crew controls what they stand for."""
    bars = style.bars(shap, list(names), style.FAINT, orientation="h")
    hatched = {"color": style.PURPLE, "pattern": {"shape": "/"}}
    return bars | {"marker": hatched} if controlled else bars


def _half_width(
    traces: list[Attributes], title: str, simulated: bool, height: int = 260, **layout: Any
) -> Figure:
    return style.figure(
        traces, title=title, simulated=simulated, width=style.HALF_WIDTH, height=height, **layout
    )
