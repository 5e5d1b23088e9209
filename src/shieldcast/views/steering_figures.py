"""The steering figures."""

import numpy as np
import plotly.graph_objects as go
import polars as pl

from shieldcast.analysis.results import Assessment
from shieldcast.channels import label
from shieldcast.phrases import Phrase
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.tunnel.rings import by_ring
from shieldcast.uplift.advice import target_line
from shieldcast.views import style
from shieldcast.views.style import Spec

TARGET = style.COLOURS["articulation"]


def path(advice: SteeringAdvice, plane: str) -> go.Figure:
    """Return the tail's path with and without the advice."""
    tail = advice.frame().filter(channel=f"tail_{plane}").to_dict(as_series=False)
    colour = style.COLOURS["tail"]
    lines = {
        "target": {"color": TARGET, "dash": "dot"},
        "unchanged": {"color": style.FAINT, "dash": "dash"},
        "advised": {"color": colour, "width": 2.5},
    }
    names = {
        "target": Phrase("target"),
        "unchanged": Phrase("unchanged"),
        "advised": Phrase("advised"),
    }
    traces = [style.band(tail["metres"], tail["lower"], tail["upper"], colour)]
    traces += [
        {"x": tail["metres"], "y": tail[name], "name": names[name], "mode": "lines", "line": line}
        for name, line in lines.items()
    ]
    return style.figure(
        traces,
        title=Phrase("Tail, right positive")
        if plane == "horizontal"
        else Phrase("Tail, up positive"),
        simulated=advice.simulated,
        width=style.WIDTH // 2,
        height=240,
        legend={"orientation": "h", "x": 0, "y": -0.3, "yanchor": "top", "font": {"size": 10}},
        xaxis=style.axis(Phrase("metres ahead")),
        yaxis=style.axis(Phrase("mm from the axis")),
    )


def heights(assessment: Assessment, drive: JudgedTunnel) -> go.Figure | None:
    """Return the design axis, the target line, the shield's path and the built rings together."""
    first, last = assessment.rings
    chosen = pl.col("ring").is_between(first or -np.inf, np.inf if last is None else last)
    if not {"ring", "tail_vertical"} <= set(drive.log.columns):
        return None
    believed = drive.judged.believed.filter(chosen)
    tail = by_ring(believed, drive.cadence, ["tail_vertical"]).drop_nulls()
    built = drive.built_rings.filter(chosen).unique("ring", keep="last").select("ring", "vertical")
    if tail.is_empty() or not (assessment.uplift or built["vertical"].count()):
        return None
    rings = tail.select(pl.int_range(pl.min("ring"), pl.max("ring") + 1).alias("ring"))
    tail = rings.join(tail, on="ring", how="left", maintain_order="left")

    def trace(name: str, table: pl.DataFrame, **look: object) -> Spec:
        x, y = table.to_series(0).to_list(), table.to_series(1).round(1).to_list()
        return {
            "x": x,
            "y": y,
            "name": name,
            "mode": "markers" if "marker" in look else "lines",
        } | look

    axis = rings[[0, -1]].with_columns(height=0.0)
    traces = [
        trace(Phrase("design axis"), axis, line={"color": style.INK, "width": 1.5}),
        trace(label("tail"), tail, line={"color": style.COLOURS["tail"], "width": 1}),
    ]
    if uplift := assessment.uplift:
        walk = uplift.walk
        by_row = (
            walk.fused.table[: walk.last + 1]
            .with_columns(
                target=target_line(walk),
                risen=pl.Series(walk.actual[: walk.last + 1], nan_to_null=True),
            )
            .filter(chosen)
        )
        if uplift.advice.rings:
            line = {"color": TARGET, "dash": "dot"}
            traces.append(trace(Phrase("target line"), by_row.select("ring", "target"), line=line))
        risen = by_row.select("ring", pl.col("tail_vertical") + pl.col("risen")).drop_nulls()
        marker = {"color": style.COLOURS["head"], "size": 3}
        traces.append(
            trace(
                Phrase("tail plus uplift"),
                risen.join(built.drop_nulls(), on="ring", how="anti"),
                marker=marker,
            )
        )
    if built["vertical"].count():
        marker = {"color": style.INK, "size": 4, "symbol": "diamond"}
        traces.append(trace(Phrase("built rings"), built.drop_nulls(), marker=marker))
    return style.figure(
        traces,
        title=Phrase("Heights"),
        simulated=drive.simulated,
        width=style.WIDTH,
        height=260,
        shapes=style.limit_lines(drive.settings.tolerance.plane("vertical")),
        xaxis=style.axis(label("ring"), zeroline=False),
        yaxis=style.axis(Phrase("mm above the design axis")),
    )
