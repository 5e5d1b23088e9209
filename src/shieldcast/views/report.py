"""The report: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go
import polars as pl

from shieldcast.analysis import Assessment
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.explanation import Explanation
from shieldcast.attitude.findings import STANDSTILL_HOURS
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import label
from shieldcast.phrases import Language, Phrase
from shieldcast.research.uplift_study import PAPERS_MODEL, WALKING, UpliftStudy
from shieldcast.sensing.record import JudgedTunnel, foremost
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.views import (
    attitude_figures,
    page,
    steering_figures,
    steering_text,
    style,
    uplift_figures,
    uplift_text,
)

VIEWS = {"uplift_figures": uplift_figures, "uplift_tables": uplift_text}

MOST_DOUBTS = 8

RIBBONS = {
    "horizontal": Phrase("Horizontal deviation, right positive"),
    "vertical": Phrase("Vertical deviation, up positive"),
    "roll": Phrase("Roll, clockwise positive"),
    "pitch": Phrase("Pitch, nose up positive"),
    "azimuth": Phrase("Azimuth"),
}

RANKED, MAPPED = 15, 20
"""The features shown in the ranking, and against the targets."""


def explanation(found: UpliftExplanation, name: str, language: Language = "en") -> str:
    return page.render(
        "uplift-explanation.html",
        language,
        found=found,
        name=name,
        simulated=found.simulated,
        **VIEWS,
    )


def study(found: UpliftStudy) -> str:
    walked = found.tables["predictions"].filter(
        pl.col("model").is_in(["local", PAPERS_MODEL, "sma"]), scoring=WALKING
    )
    stretches = [walked.filter(pl.col("ring").is_between(*case.rings)) for case in found.cases]
    return page.render(
        "uplift-study.html",
        "en",
        name=found.name,
        simulated=found.simulated,
        results=found.tables,
        cases=zip(found.cases, stretches, strict=True),
        **VIEWS,
    )


def render(assessment: Assessment, drive: JudgedTunnel, language: Language = "en") -> str:
    outlook, backtest = assessment.outlook, assessment.backtest
    return page.render(
        "report.html",
        language,
        **vars(assessment),
        **(_attitude(outlook, backtest, drive) if outlook and backtest else {}),
        **VIEWS,
        steering_tables=steering_text,
        steering_figures=steering_figures,
        heights=steering_figures.heights(assessment, drive),
        foremost_doubts=foremost(assessment.doubts, MOST_DOUBTS),
        drive=drive,
        settings=drive.settings,
    )


def _attitude(outlook: Outlook, backtest: Backtest, drive: JudgedTunnel) -> dict[str, object]:
    replay = backtest.replay
    alike = {
        title: [name for name in replay.tracker.layout.channels if name.endswith(ending)]
        for ending, title in RIBBONS.items()
    }
    return {
        "bullseye": attitude_figures.bullseye(outlook, drive.settings.tolerance),
        "forecasts": [
            attitude_figures.forecast(each, outlook, replay) for each in outlook.channels
        ],
        "ribbons": [
            attitude_figures.ribbon(replay, title, names) for title, names in alike.items() if names
        ],
        "errors": [attitude_figures.errors_by_step(backtest, group) for group in backtest.groups],
        "standstill_hours": STANDSTILL_HOURS,
    }


def attitude_explanation(explanation: Explanation, name: str, language: Language = "en") -> str:
    curves = {each.channel: each.response for each in explanation.jack_lags}
    return page.render(
        "explanation.html",
        language,
        **vars(explanation),
        name=name,
        shares=importance(explanation.importance.frame(), explanation.simulated),
        responses=[responses(curves, Phrase("Response"), explanation.simulated)] if curves else [],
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
