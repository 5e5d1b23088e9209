"""The look that every figure shares. Shape and dash repeat what colour says, for print."""

from itertools import chain, repeat
from typing import Any

import plotly.graph_objects as go
import polars as pl
from plotly.io.json import to_json_plotly

from shieldcast.channels import label
from shieldcast.phrases import Language, Phrase, translated
from shieldcast.settings.schema import Corridor

WIDTH = 700
"""Pixels across an A4 page inside its margins. Figures keep this size, so they print as shown."""

INK, FAINT, GRID = "#1c2430", "#6b7685", "#e4e8ee"
LIMIT, CAUTION = "#c62828", "#d99100"

COLOURS = {"head": "#1240b8", "articulation": "#b0509e", "tail": "#11a183"}
COLOURS |= {"front": COLOURS["head"], "rear": COLOURS["tail"]}
SYMBOLS = {"head": "circle", "articulation": "diamond", "tail": "square"}

Spec = dict[str, Any]


class Figure(go.Figure):  # type: ignore[misc]
    """Plotly makes plain text of phrases, so `spec` keeps the figure as it was given."""

    spec: Spec | None = None


def as_json(drawn: go.Figure, language: Language = "en") -> str:
    """Return a figure's `data` and `layout` in a language, safe to put in a script element."""

    def reworded(shown: Any, given: Any) -> Any:
        if isinstance(shown, dict) and isinstance(given, dict):
            return {key: reworded(item, given.get(key)) for key, item in shown.items()}
        if isinstance(shown, list | tuple) and isinstance(given, list | tuple):
            return [*map(reworded, shown, chain(given, repeat(None)))]
        unchanged = isinstance(given, Phrase) and isinstance(shown, str) and shown == given
        return translated(given, language) if unchanged else shown

    spec = None if language == "en" else getattr(drawn, "spec", None)
    return str(to_json_plotly(reworded(drawn.to_plotly_json(), spec)))


def flagged(title: str, simulated: bool) -> str:
    return Phrase("{title} (simulated)", title=title) if simulated else title


def part(channel: str) -> str:
    """Return the part of the shield that a channel measures."""
    return channel.partition("_")[0]


def tint(colour: str, opacity: float) -> str:
    return f"rgba({','.join(str(int(colour[at : at + 2], 16)) for at in (1, 3, 5))},{opacity})"


def axis(title: str, **settings: Any) -> Spec:
    plain = {
        "gridcolor": GRID,
        "linecolor": FAINT,
        "zerolinecolor": FAINT,
        "exponentformat": "none",
    }
    heading = {"text": title, "standoff": 5, "font": {"size": 11}}
    return plain | {"automargin": True, "title": heading} | settings


def level_line(value: float, colour: str, dash: str) -> Spec:
    line = {"color": colour, "width": 1.2, "dash": dash}
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": value,
        "y1": value,
        "line": line,
    }


def limit_lines(corridor: Corridor | None) -> list[Spec]:
    if not corridor:
        return []
    limits = (level_line(limit, LIMIT, "solid") for limit in (corridor.low, corridor.high))
    return [*limits, *(level_line(caution, CAUTION, "dash") for caution in corridor.cautions)]


def band(x: list[Any], low: list[Any], high: list[Any], colour: str) -> Spec:
    return {
        "x": x + x[::-1],
        "y": low + high[::-1],
        "fill": "toself",
        "fillcolor": tint(colour, 0.18),
        "mode": "none",
        "hoverinfo": "skip",
        "showlegend": False,
    }


def figure(
    traces: list[Spec], *, title: str, simulated: bool, width: int, height: int, **layout: Any
) -> go.Figure:
    plain = {
        "template": {},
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
    spec = {"data": [{"type": "scatter", **trace} for trace in traces], "layout": plain | layout}
    drawn = Figure(**spec)
    drawn.spec = spec
    return drawn


def heatmap(matrix: pl.DataFrame, *, title: str, simulated: bool, **trace: Any) -> go.Figure:
    """Draw a table whose first column names its rows."""
    names, *_ = matrix.columns
    cells = {
        "x": [*map(label, matrix.columns[1:])],
        "y": [*map(label, matrix[names])],
        "z": matrix.drop(names).rows(),
    }
    small = {"dtick": 1, "tickfont": {"size": 8}, "showgrid": False}
    return figure(
        [{"type": "heatmap", "colorbar": {"thickness": 10}, **cells, **trace}],
        title=title,
        simulated=simulated,
        width=WIDTH,
        height=200 + 11 * max(matrix.height, 6),
        xaxis=axis("", tickangle=-60, **small),
        yaxis=axis("", autorange="reversed", **small),
    )
