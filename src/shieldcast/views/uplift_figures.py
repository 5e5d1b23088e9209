"""The uplift figures."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl

from shieldcast import wording as say
from shieldcast.channels import label
from shieldcast.phrases import Phrase
from shieldcast.uplift.advice import UpliftSummary
from shieldcast.uplift.explanation import Contribution, UpliftExplanation
from shieldcast.uplift.features import FEATURES
from shieldcast.views import style
from shieldcast.views.style import Spec

SHOWN = 10
"""Features in a ranking, beeswarm or waterfall."""

RECENT_RINGS = 60
FORECAST, CREW = style.COLOURS["head"], style.COLOURS["articulation"]


def course(summary: UpliftSummary, *, recent: bool) -> go.Figure:
    """Return the readings beside each ring's forecast as it was built, and then the rings ahead."""
    walk, outlook = summary.walk, summary.advice.outlook
    known, first = walk.now.known, walk.fused.first_ring
    start = max(walk.last - RECENT_RINGS, 0) if recent else 0
    rows = np.arange(start, walk.last + 1)
    shown = known[known.row >= start]
    early, ahead = shown[shown.variance > 0], outlook.frame().to_dict(as_series=False)

    def marks(name: str, row: list[int], uplift: list[float], **marker: object) -> Spec:
        return {"x": row, "y": uplift, "name": name, "mode": "markers", "marker": marker}

    traces = [
        style.band(ahead["ring"], ahead["lower"], ahead["upper"], FORECAST),
        marks(
            Phrase("stable reading"),
            (first + shown.stable.row).tolist(),
            shown.stable.uplift.round(1).tolist(),
            color=style.INK,
            size=5 if recent else 3,
        ),
        {
            "x": (first + rows).tolist(),
            "y": walk.record.forecast[rows, 0].round(1).tolist(),
            "name": Phrase("forecast as built"),
            "mode": "lines",
            "line": {"color": FORECAST, "width": 1},
        },
        {
            "x": ahead["ring"],
            "y": ahead["forecast"],
            "name": Phrase("ahead"),
            "mode": "lines",
            "line": {"color": FORECAST, "width": 3},
        },
    ]
    # A ring just out of the tail says little, and its projection would only stretch the scale.
    early = early[early.variance < (outlook.rings[0].upper - outlook.rings[0].forecast) ** 2]
    if recent and len(early):
        projected = ((first + early.row).tolist(), early.uplift.round(1).tolist())
        traces.append(marks(Phrase("projected"), *projected, color=style.INK, symbol="circle-open"))
    return style.figure(
        traces,
        title=Phrase("Uplift lately") if recent else label("uplift").capitalize(),
        simulated=outlook.simulated,
        width=style.WIDTH,
        height=230,
        shapes=[style.level_line(outlook.limit, style.LIMIT, "solid")],
        xaxis=style.axis(label("ring"), zeroline=False),
        yaxis=style.axis("mm", rangemode="tozero"),
    )


def explained(found: UpliftExplanation) -> list[go.Figure]:
    leading = [part.feature for part in found.ranking[:4]]
    return [ranking(found), beeswarm(found), *(dependence(found, name) for name in leading)]


def ranking(found: UpliftExplanation) -> go.Figure:
    top = found.ranking[:SHOWN][::-1]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": Phrase("crew's") if controlled else Phrase("not the crew's"),
            "x": [part.shap for part in top if part.controlled == controlled],
            "y": [label(part.feature) for part in top if part.controlled == controlled],
            "marker": _paint(controlled),
        }
        for controlled in (True, False)
    ]
    return _half(
        traces,
        Phrase("Causes"),
        found,
        showlegend=True,
        barmode="overlay",
        legend={"x": 1, "xanchor": "right", "y": 0.02, "yanchor": "bottom"},
        xaxis=style.axis(Phrase("mean |SHAP|, mm")),
        yaxis=_features(top),
    )


def beeswarm(found: UpliftExplanation) -> go.Figure:
    top = found.ranking[:SHOWN][::-1]
    places = {part.feature: place for place, part in enumerate(top)}
    shap, value = pl.col("shap"), pl.col("value")
    # Points that would overlap fan out to either side of their row.
    crowd = pl.int_range(pl.len()).over("feature", (shap / (shap.abs().max() + 1e-9) * 25).round())
    fan = (crowd + 1) // 2 * (1 - 2 * (crowd % 2))
    points = found.shap.filter(pl.col("feature").is_in(list(places))).with_columns(
        fan=fan, height=(value.rank() / value.count()).over("feature").fill_null(0.5)
    )
    spread = 0.4 * pl.col("fan") / pl.col("fan").abs().max().clip(4).over("feature")
    points = points.with_columns(y=pl.col("feature").replace_strict(places) + spread)
    bar = {
        "thickness": 6,
        "tickvals": [0.05, 0.95],
        "ticktext": [Phrase("low"), Phrase("high")],
        "xpad": 2,
    }
    marker = {
        "size": 4,
        "color": points["height"].to_list(),
        "colorscale": [[0, FORECAST], [1, "#f08a00"]],
        "cmin": 0,
        "cmax": 1,
        "colorbar": bar,
    }
    trace = {
        "x": points["shap"].to_list(),
        "y": points["y"].to_list(),
        "text": [Phrase("ring {ring}", ring=ring) for ring in points["ring"]],
        "hoverinfo": "x+text",
        "mode": "markers",
        "marker": marker,
    }
    names = {"tickvals": list(places.values()), "ticktext": [*map(label, places)]}
    yaxis = style.axis("", tickfont={"size": 9}, zeroline=False, **names)
    return _half(
        [trace], Phrase("Each ring"), found, xaxis=style.axis(Phrase("SHAP, mm")), yaxis=yaxis
    )


def dependence(found: UpliftExplanation, feature: str) -> go.Figure:
    rows, unit = found.shap.filter(feature=feature), FEATURES[feature].unit
    trace = {
        "x": rows["value"].to_list(),
        "y": rows["shap"].to_list(),
        "text": [Phrase("ring {ring}", ring=ring) for ring in rows["ring"]],
        "mode": "markers",
        "marker": {"size": 4, "color": FORECAST},
    }
    axes = {
        "xaxis": style.axis(say.unit(unit), zeroline=False),
        "yaxis": style.axis(Phrase("SHAP, mm")),
    }
    return _half([trace], label(feature).capitalize(), found, height=180, **axes)


def waterfall(found: UpliftExplanation) -> go.Figure:
    ring = found.ring
    top, rest = ring.parts[:SHOWN], ring.parts[SHOWN:]
    steps = [
        (
            Phrase("{feature} = {value}", feature=label(p.feature), value=say.figure(p.value)),
            p.shap,
            p.controlled,
        )
        for p in top
    ]
    steps += [(Phrase("{count} others", count=len(rest)), sum(p.shap for p in rest), False)] * bool(
        rest
    )
    starts = ring.base + np.cumsum([0.0, *(shap for _, shap, _ in steps)])
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "y": [name],
            "x": [shap],
            "base": start,
            "text": [f"{shap:+z.1f}"],
            "textposition": "outside",
            "cliponaxis": False,
            "marker": _paint(controlled),
        }
        for (name, shap, controlled), start in zip(steps, starts.tolist(), strict=False)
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
        simulated=found.simulated,
        width=style.WIDTH,
        height=110 + 17 * len(steps),
        showlegend=False,
        barmode="overlay",
        xaxis=style.axis("mm", range=[starts.min() - room, starts.max() + room], zeroline=False),
        yaxis=style.axis("", autorange="reversed", dtick=1, tickfont={"size": 10}),
    )


def gains(table: pl.DataFrame, simulated: bool) -> go.Figure:
    trace = {
        "type": "bar",
        "x": [*map(label, table["feature"])],
        "y": table["gain"].to_list(),
        "marker": {"color": [FORECAST if kept else style.FAINT for kept in table["kept"]]},
    }
    return style.figure(
        [trace],
        title="Candidates by gain; the last, in grey, are dropped",
        simulated=simulated,
        width=style.WIDTH,
        height=290,
        xaxis=style.axis("", tickangle=-45, tickfont={"size": 9}, dtick=1),
        yaxis=style.axis("mean gain"),
    )


def rivals(predictions: pl.DataFrame, simulated: bool) -> list[go.Figure]:
    """Return some models' forecasts beside the readings, and then their errors."""
    looks = ((FORECAST, "solid"), (CREW, "dot"), (style.FAINT, "dash"))
    models = predictions.sort("ring").partition_by("model")
    read = models[0]
    marks = {"mode": "markers", "name": "reading", "marker": {"color": style.INK, "size": 4}}
    error = (pl.col("forecast") - pl.col("actual")).abs()
    return [
        style.figure(
            [
                {
                    "x": rows["ring"].to_list(),
                    "y": rows.select(shown).to_series().to_list(),
                    "name": rows["model"][0],
                    "mode": "lines",
                    "line": {"color": colour, "dash": dash, "width": 1.5},
                }
                for rows, (colour, dash) in zip(models, looks, strict=False)
            ]
            + readings,
            title=title,
            simulated=simulated,
            width=style.WIDTH,
            height=200,
            xaxis=style.axis("ring"),
            yaxis=style.axis("mm"),
        )
        for title, shown, readings in (
            (
                "Walking forward",
                pl.col("forecast"),
                [{"x": read["ring"].to_list(), "y": read["actual"].to_list(), **marks}],
            ),
            ("Absolute error", error, []),
        )
    ]


def _paint(controlled: bool) -> Spec:
    return {"color": CREW, "pattern": {"shape": "/"}} if controlled else {"color": style.FAINT}


def _features(parts: list[Contribution]) -> Spec:
    order = [label(part.feature) for part in parts]
    return style.axis("", categoryorder="array", categoryarray=order, dtick=1, tickfont={"size": 9})


def _half(
    traces: list[Spec], title: str, found: UpliftExplanation, height: int = 260, **layout: Any
) -> go.Figure:
    size: Spec = {"simulated": found.simulated, "width": style.WIDTH // 2, "height": height}
    return style.figure(traces, title=title, **size, **layout)
