"""The whole drive, reduced ring by ring. No model is replayed, so its length hardly matters."""

from pathlib import Path

import plotly.graph_objects as go
import polars as pl

from shieldcast import wording as say
from shieldcast.channels import ATTITUDE, channel, label
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase
from shieldcast.readers.times import Cadence
from shieldcast.sensing.drives import judged
from shieldcast.server.frame import Frame
from shieldcast.tunnel.log import advancing
from shieldcast.tunnel.rings import by_ring
from shieldcast.views import style
from shieldcast.views.attitude_figures import RIBBONS
from shieldcast.views.style import Spec

MARKED_RINGS = 150
"""Up to this many, each ring has a mark."""


def page(folder: Path, frame: Frame) -> str:
    drive = Drive.open(folder)
    log = moving(ringed(drive), judged(drive).cadence)
    figures = [_ribbon(drive, log, title, names) for title, names in alike(log).items()]
    if judged(drive).survey.height:
        figures.append(_uplift(drive))
    span = log.select(first=pl.min("ring"), last=pl.max("ring")).row(0, named=True)
    return frame.render("drive", figures=figures, rising=bool(judged(drive).survey.height), **span)


def ringed(drive: Drive) -> pl.DataFrame:
    """Return the rows of the log that belong to a ring."""
    if "ring" not in judged(drive).log or not judged(drive).log["ring"].count():
        raise NotEnoughDataError(Phrase("The log has no ring numbers yet."))
    return judged(drive).log.drop_nulls("ring")


def moving(log: pl.DataFrame, cadence: Cadence) -> pl.DataFrame:
    """Leave out standstills, unless there is nothing else."""
    rows = advancing(log, cadence)
    return rows if rows.height else log


def alike(log: pl.DataFrame) -> dict[str, list[str]]:
    """Return the channels that share a figure, by its title. An azimuth has no zero to go by."""
    read = [name for name in ATTITUDE if name in log and log[name].count()]
    return {
        title: names
        for ending, title in RIBBONS.items()
        if ending != "azimuth" and (names := [name for name in read if name.endswith(ending)])
    }


def look(name: str, *, marked: bool) -> Spec:
    """Return how a channel's line is drawn."""
    part = style.part(name)
    return {
        "name": label(part),
        "mode": "lines+markers" if marked else "lines",
        "line": {"color": style.COLOURS[part], "width": 1.3},
        "marker": {"symbol": style.SYMBOLS.get(part, "circle"), "size": 4},
    }


def limited(
    drive: Drive, traces: list[Spec], title: str, name: str, along: str, height: int, reach: float
) -> go.Figure:
    """Return a figure of channels like `name`, with their limits, out to `reach` at least."""
    corridor = drive.settings.tolerance.corridor(name)
    reach = 1.1 * max(reach, corridor.widest if corridor else 0)
    return style.figure(
        traces,
        title=title,
        simulated=drive.simulated,
        width=style.WIDTH,
        height=height,
        showlegend=True,
        shapes=style.limit_lines(corridor),
        xaxis=style.axis(along, zeroline=False),
        yaxis=style.axis(say.unit(channel(name).unit), range=[-reach, reach] if corridor else None),
    )


def _ribbon(drive: Drive, log: pl.DataFrame, title: str, names: list[str]) -> go.Figure:
    traces: list[Spec] = []
    reach = 0.0
    for name in names:
        value = pl.col(name)
        ends = value.min().alias("low"), value.max().alias("high")
        rings = by_ring(log.select("ring", name).drop_nulls(), "ring", [name], *ends)
        rings = rings.rename({name: "middle"}).with_columns(pl.exclude("ring").round(3))
        reach = max(reach, rings.select(pl.col("middle").abs().max()).item())
        gaps = rings.filter(pl.col("ring").diff(-1) < -1).select(pl.col("ring") + 1)
        line = pl.concat([rings, gaps], how="diagonal").sort("ring")
        strokes = {
            "x": [x for ring in rings["ring"] for x in (ring, ring, None)],
            "y": [y for ends in rings.select("low", "high").rows() for y in (*ends, None)],
            "mode": "lines",
            "line": {"color": style.tint(style.COLOURS[style.part(name)], 0.3), "width": 1.5},
            "hoverinfo": "skip",
            "showlegend": False,
        }
        middle = {"x": line["ring"].to_list(), "y": line["middle"].to_list()}
        traces += [strokes, middle | look(name, marked=rings.height <= MARKED_RINGS)]
    return limited(drive, traces, title, names[0], label("ring"), 230, reach)


def _uplift(drive: Drive) -> go.Figure:
    latest = judged(drive).survey.unique("ring", keep="last", maintain_order=True)
    marks = {
        "x": latest["ring"].to_list(),
        "y": latest["uplift"].round(1).to_list(),
        "mode": "markers",
        "marker": {"color": style.INK, "size": 4},
    }
    return style.figure(
        [marks],
        title=Phrase("Uplift at each ring's latest reading"),
        simulated=drive.simulated,
        width=style.WIDTH,
        height=230,
        shapes=[style.level_line(drive.settings.uplift.limit, style.LIMIT, "solid")],
        xaxis=style.axis(label("ring"), zeroline=False),
        yaxis=style.axis("mm", rangemode="tozero"),
    )
