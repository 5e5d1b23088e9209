"""A fleet's results, as a page and as lines for a terminal."""

from collections.abc import Iterator

import plotly.graph_objects as go
import polars as pl

from shieldcast import wording as say
from shieldcast.fleet.backtest import REACHED, FleetBacktest, mean_curve
from shieldcast.fleet.fitting import FleetFit
from shieldcast.views import style
from shieldcast.views.tables import TextTable, flag, table

KEY = (
    "Skill is over persistence for attitude, and over the mean of the last 5 readings for uplift. "
    f"Rings needed are those after which the skill so far stays at {REACHED:.0%} of the default's "
    "own in the end."
)


def fitted(fit: FleetFit) -> Iterator[str]:
    drives = say.count(fit.drives, "drive")
    yield f"{flag(fit.simulated)}Learned {', '.join(fit.models)} from {drives}."
    yield f"Saved: {fit.file} ({fit.kilobytes:,} kB). Give it as --prior, or prior in drive.toml."


def backtested(found: FleetBacktest) -> Iterator[str]:
    yield f"{flag(found.simulated)}Each drive left out, rings {found.span[0]} to {found.span[1]}."
    yield from table(_scores(found), words=2)
    yield from table(_learning(found))
    yield from ["", KEY, f"Report: {found.report}"]


def _skills(alone: float, informed: float) -> tuple[str, ...]:
    return say.percent(alone, 1), say.percent(informed, 1), f"{100 * (informed - alone):+z.1f}"


def _rings(*counts: int | None) -> tuple[str, ...]:
    return tuple(say.DASH if count is None else str(count) for count in counts)


def _scores(found: FleetBacktest) -> TextTable:
    return TextTable(
        ("drive", "subject", "rings", "skill alone", "with the prior", "gain, points"),
        [(s.drive, s.subject, str(s.rings), *_skills(s.alone, s.informed)) for s in found.scores],
    )


def _learning(found: FleetBacktest) -> TextTable:
    return TextTable(
        ("mean", "drives", "alone", "with the prior", "gain", "rings needed alone", "with it"),
        [
            (
                each.subject,
                str(each.drives),
                *_skills(each.alone, each.informed),
                *_rings(each.rings_alone, each.rings_informed),
            )
            for each in found.learning
        ],
    )


def _responses(found: FleetBacktest) -> TextTable:
    return TextTable(
        ("drive", "rings alone", "with the prior"),
        [(name, *_rings(*rings)) for name, rings in found.responses.items()],
    )


def _curves(curves: pl.DataFrame, simulated: bool) -> go.Figure:
    mean = mean_curve(curves)
    looks = {
        "alone": ("alone", {"color": style.FAINT, "dash": "dash"}),
        "informed": ("with the prior", {"color": style.COLOURS["head"], "width": 2.5}),
    }
    traces = [
        {
            "x": mean["driven"].to_list(),
            "y": mean[column].to_list(),
            "name": name,
            "mode": "lines",
            "line": line,
        }
        for column, (name, line) in looks.items()
    ]
    return style.figure(
        traces,
        title=f"{curves['subject'][0].capitalize()}: mean skill so far",
        simulated=simulated,
        width=style.WIDTH,
        height=240,
        xaxis=style.axis("rings driven"),
        yaxis=style.axis("skill", tickformat=".0%"),
    )
