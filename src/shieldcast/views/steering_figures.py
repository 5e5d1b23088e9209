"""The figures of steering: the path ahead, the response to the jacks, and the heights so far."""

import numpy as np
import polars as pl

from shieldcast.channels import PLANES, label
from shieldcast.phrases import Phrase
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.tunnel.rings import Rings, by_ring
from shieldcast.uplift.advice import UpliftSummary, target_line
from shieldcast.views import style
from shieldcast.views.style import Figure

PATH_TITLES = {
    "horizontal": Phrase("Tail, right positive"),
    "vertical": Phrase("Tail, up positive"),
}


def of_advice(advice: SteeringAdvice, *, proposed: bool = False) -> dict[str, Figure]:
    """Draw the tail's path in each plane, unless the advice is withheld.

    With `proposed`, the pressures are the user's own, so their path is not called advised.
    """
    name = Phrase("if set") if proposed else Phrase("advised")
    paths = {plane: _path(advice, plane, name) for plane in PLANES if advice.groups}
    return style.grouped("path", paths)


def _path(advice: SteeringAdvice, plane: str, name: str) -> Figure:
    tail = advice.frame().filter(channel=f"tail_{plane}").to_dict(as_series=False)
    metres = tail["metres"]
    traces = [
        style.band(metres, tail["lower"], tail["upper"], style.GREEN),
        style.line(Phrase("target"), metres, tail["target"], style.PURPLE, dash="dot"),
        style.line(Phrase("unchanged"), metres, tail["unchanged"], style.FAINT, dash="dash"),
        style.line(name, metres, tail["advised"], style.GREEN, width=2.5),
    ]
    return style.figure(
        traces,
        title=PATH_TITLES[plane],
        simulated=advice.simulated,
        width=style.HALF_WIDTH,
        height=240,
        legend={"orientation": "h", "x": 0, "y": -0.3, "yanchor": "top", "font": {"size": 10}},
        xaxis=style.axis(Phrase("metres ahead")),
        yaxis=style.axis(Phrase("mm from the axis")),
    )


def of_response(response: LearnedResponse) -> dict[str, Figure]:
    """Draw each plane's response with its standard error, in grey if it is not pinned down."""
    planes = response.planes
    bars = {
        "type": "bar",
        "x": [label(each.plane) for each in planes],
        "y": [each.per_ring for each in planes],
        "error_y": {"array": [abs(each.per_ring) * each.error for each in planes]},
        "marker": {"color": [style.GREEN if each.pinned_down else style.FAINT for each in planes]},
    }
    drawn = style.figure(
        [bars],
        title=Phrase("Head less tail, with the thrust 0.1 radii to the right, or up"),
        simulated=response.simulated,
        height=240,
        xaxis=style.axis(""),
        yaxis=style.axis(Phrase("mm a ring")),
    )
    return {"response": drawn}


def heights(tunnel: JudgedTunnel, rings: Rings, uplift: UpliftSummary | None) -> dict[str, Figure]:
    """Draw the design axis, the target line, the tail's path and the built rings together.

    There is no figure unless both the tail's height and some ring's are known.
    """
    if not {"ring", "tail_vertical"} <= set(tunnel.log.columns):
        return {}
    first, last = rings
    chosen = pl.col("ring").is_between(first or -np.inf, np.inf if last is None else last)
    believed = tunnel.judged.believed.filter(chosen)
    tail = by_ring(believed, tunnel.cadence, ["tail_vertical"]).drop_nulls()
    built = tunnel.built_rings.filter(chosen).unique("ring", keep="last")
    built = built.select("ring", "vertical").drop_nulls()
    if tail.is_empty() or not (uplift or built.height):
        return {}
    every = tail.select(pl.int_range(pl.min("ring"), pl.max("ring") + 1).alias("ring"))
    tail = every.join(tail, on="ring", how="left", maintain_order="left")
    axis = every[[0, -1]].with_columns(height=0.0)
    traces = [
        style.line(Phrase("design axis"), *_points(axis), style.INK, width=1.5),
        style.line(label("tail"), *_points(tail), style.GREEN, width=1),
    ]
    if uplift:
        record = _record(uplift).filter(chosen)
        if uplift.advice.rings:
            target = _points(record.select("ring", "target"))
            traces.append(style.line(Phrase("target line"), *target, style.PURPLE, dash="dot"))
        risen = record.select("ring", pl.col("tail_vertical") + pl.col("uplift")).drop_nulls()
        unsurveyed = _points(risen.join(built, on="ring", how="anti"))
        traces.append(style.markers(Phrase("tail plus uplift"), *unsurveyed, style.BLUE, size=3))
    if built.height:
        name = Phrase("built rings")
        traces.append(style.markers(name, *_points(built), style.INK, size=4, symbol="diamond"))
    drawn = style.figure(
        traces,
        title=Phrase("Heights"),
        simulated=tunnel.simulated,
        height=260,
        shapes=style.limit_lines(tunnel.settings.tolerance.plane("vertical")),
        xaxis=style.axis(label("ring"), zeroline=False),
        yaxis=style.axis(Phrase("mm above the design axis")),
    )
    return {"heights": drawn}


def _record(uplift: UpliftSummary) -> pl.DataFrame:
    """Return each ring so far, with `tail_vertical`, its stable `uplift` and the `target` line."""
    walk = uplift.walk
    return walk.fused.table[: walk.last + 1].with_columns(
        target=target_line(walk), uplift=pl.Series(walk.actual[: walk.last + 1], nan_to_null=True)
    )


def _points(table: pl.DataFrame) -> tuple[list[int], list[float]]:
    rings, millimetres = table.get_columns()
    return rings.to_list(), millimetres.round(1).to_list()
