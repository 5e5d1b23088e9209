"""The look that every figure shares. Shape and dash repeat what colour says, for print.

A figure is built in Plotly's JSON form, with phrases for its text, and is translated when it is
written out. Pages hand that JSON straight to plotly.js, so they need none of Plotly's classes.
"""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from shieldcast.channels import label
from shieldcast.phrases import Language, Phrase, to_json
from shieldcast.settings.schema import Corridor

WIDTH = 700
"""An A4 page has this many pixels between its margins, so figures print as they are shown."""
HALF_WIDTH = WIDTH // 2

INK, FAINT, GRID = "#1c2430", "#6b7685", "#e4e8ee"
BLUE, PURPLE, GREEN = "#1240b8", "#b0509e", "#11a183"
LIMIT, CAUTION = "#c62828", "#d99100"

COLOURS = {"head": BLUE, "articulation": PURPLE, "tail": GREEN, "front": BLUE, "rear": GREEN}
SYMBOLS = {"head": "circle", "articulation": "diamond", "tail": "square"}

Attributes = dict[str, Any]
"""These describe a trace, an axis or a shape, by the names in Plotly's figure reference."""
Figure = dict[str, Any]
"""A figure has its traces under `data`, and all else under `layout`."""


def figure(
    traces: list[Attributes],
    *,
    title: str,
    simulated: bool,
    height: int,
    width: int = WIDTH,
    **layout: Any,
) -> Figure:
    """Return a figure whose title says if its data is simulated. Its size is in pixels."""
    defaults = {
        # This is Plotly's empty template, which keeps a notebook's theme off the figure.
        "template": {"data": {"scatter": [{"type": "scatter"}]}},
        "width": width,
        "height": height,
        "title": {
            "text": flagged(title, simulated),
            "x": 0,
            "xref": "container",
            "font": {"size": 13, "weight": 600},
        },
        "font": {"family": "system-ui, 'Segoe UI', sans-serif", "size": 11, "color": INK},
        "margin": {"l": 62, "r": 10, "t": 30, "b": 38},
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
    }
    return {"data": [{"type": "scatter", **trace} for trace in traces], "layout": defaults | layout}


def heatmap(
    matrix: pl.DataFrame, *, title: str, simulated: bool, colours: str, **trace: Any
) -> Figure:
    """Draw a table whose first column names its rows, in one of Plotly's named colour scales."""
    from plotly.colors import get_colorscale  # plotly.js has other colours under the same names.

    names, *columns = matrix.columns
    cells = {
        "type": "heatmap",
        "x": [*map(label, columns)],
        "y": [*map(label, matrix[names])],
        "z": matrix.drop(names).rows(),
        "colorscale": get_colorscale(colours),
        "colorbar": {"thickness": 10},
    }
    small = {"dtick": 1, "tickfont": {"size": 8}, "showgrid": False}
    return figure(
        [cells | trace],
        title=title,
        simulated=simulated,
        height=200 + 11 * max(matrix.height, 6),
        xaxis=axis("", tickangle=-60, **small),
        yaxis=axis("", autorange="reversed", **small),
    )


def grouped(group: str, figures: Mapping[str, Figure]) -> dict[str, Figure]:
    """Name each figure as `group.name`, by which a page draws the whole group at once."""
    return {f"{group}.{name}": each for name, each in figures.items()}


def as_json(figure: Figure, language: Language = "en") -> str:
    """Return a figure's `data` and `layout` in a language, safe to put in a script element."""
    return json.dumps(to_json(figure, language), separators=(",", ":")).replace("<", "\\u003c")


def flagged(title: str, simulated: bool) -> str:
    return Phrase("{title} (simulated)", title=title) if simulated else title


def shield_part(channel: str) -> str:
    """Return the part of the shield that a channel measures, such as `head` or `rear`."""
    return channel.partition("_")[0]


def tint(colour: str, opacity: float) -> str:
    return f"rgba({','.join(str(int(colour[at : at + 2], 16)) for at in (1, 3, 5))},{opacity})"


def axis(title: str, **attributes: Any) -> Attributes:
    return {
        "title": {"text": title, "standoff": 5, "font": {"size": 11}},
        "automargin": True,
        "gridcolor": GRID,
        "linecolor": FAINT,
        "zerolinecolor": FAINT,
        "exponentformat": "none",
        **attributes,
    }


def curve(name: str, x: list[Any], y: list[Any], colour: str, **stroke: Any) -> Attributes:
    """Return a line on which Plotly marks the points, if they are few."""
    return {"x": x, "y": y, "name": name, "line": {"color": colour, **stroke}}


def line(name: str, x: list[Any], y: list[Any], colour: str, **stroke: Any) -> Attributes:
    return curve(name, x, y, colour, **stroke) | {"mode": "lines"}


def bars(x: list[Any], y: list[Any], colour: str | list[str], **trace: Any) -> Attributes:
    return {"type": "bar", "x": x, "y": y, "marker": {"color": colour}, **trace}


def markers(name: str, x: list[Any], y: list[Any], colour: str, **marker: Any) -> Attributes:
    return {"x": x, "y": y, "name": name, "mode": "markers", "marker": {"color": colour, **marker}}


def band(x: list[Any], low: list[Any], high: list[Any], colour: str) -> Attributes:
    return {
        "x": x + x[::-1],
        "y": low + high[::-1],
        "fill": "toself",
        "fillcolor": tint(colour, 0.18),
        "mode": "none",
        "hoverinfo": "skip",
        "showlegend": False,
    }


def level_line(value: float, colour: str = LIMIT, dash: str = "solid") -> Attributes:
    ends = {"xref": "paper", "x0": 0, "x1": 1, "y0": value, "y1": value}
    return {"type": "line", **ends, "line": {"color": colour, "width": 1.2, "dash": dash}}


def limit_lines(corridor: Corridor | None) -> list[Attributes]:
    if not corridor:
        return []
    cautions = (level_line(caution, CAUTION, "dash") for caution in corridor.cautions)
    return [level_line(corridor.low), level_line(corridor.high), *cautions]
