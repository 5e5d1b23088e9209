"""Fills a template, as one HTML file that needs nothing else."""

from functools import cache, partial
from importlib.metadata import version

import plotly.graph_objects as go
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from shieldcast import wording
from shieldcast.analysis.results import Assessment
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.explanation import Explanation
from shieldcast.attitude.findings import STANDSTILL_HOURS
from shieldcast.attitude.networks.serving import PRODUCT, PUBLISHED
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import GLOSSARY, label
from shieldcast.fleet.backtest import FleetBacktest
from shieldcast.phrases import (
    Language,
    Phrase,
    listed,
    sentences,
    template_in,
    together,
    translated,
)
from shieldcast.research.attitude_scores import AS_PUBLISHED, CAUSAL, Study
from shieldcast.research.uplift_study import PAPERS_MODEL, WALKING, UpliftStudy
from shieldcast.sensing.record import JudgedTunnel, foremost
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.views import (
    attitude_figures,
    steering_figures,
    steering_text,
    study_tables,
    style,
    tables,
    uplift_figures,
    uplift_text,
)
from shieldcast.views.attitude_figures import RIBBONS, importance, responses
from shieldcast.views.fleet import KEY, _curves, _learning, _responses, _scores

LINES = {
    "actual": {"color": style.INK, "width": 1.5},
    "raw": {"color": style.FAINT, "width": 1},
    "smoothed": {"color": style.COLOURS["head"], "width": 2},
    PUBLISHED: {"color": style.LIMIT, "width": 1},
    PRODUCT: {"color": style.COLOURS["tail"], "width": 1, "dash": "dot"},
    "loss": {"color": style.COLOURS["head"]},
    "azimuth_loss": {"color": style.COLOURS["tail"], "dash": "dash"},
}

VIEWS = {"uplift_figures": uplift_figures, "uplift_tables": uplift_text}

MOST_DOUBTS = 8


def render(template: str, language: Language = "en", **values: object) -> str:
    """Every phrase that the template prints is translated, and `_("text", **values)` makes one."""
    return _pages(language).get_template(template).render(values)


@cache
def _pages(language: Language) -> Environment:
    pages = Environment(
        loader=PackageLoader("shieldcast.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=partial(_printed, language=language),
    )
    pages.globals |= {
        "_": Phrase,
        "language": language,
        "lang": {"en": "en", "zh": "zh-Hans"}[language],
        "label": label,
        "listed": listed,
        "sentences": sentences,
        "together": together,
        "flagged": style.flagged,
        "as_json": partial(style.as_json, language=language),
        "say": wording,
        "tables": tables,
        "plotly": get_plotlyjs(),
        "version": version("shieldcast"),
    }
    return pages


def _printed(value: object, language: Language) -> object:
    """Translate a phrase. Markup among its values, such as a link, stays markup."""
    if isinstance(value, Phrase) and any(isinstance(v, Markup) for v in value.values.values()):
        values = {name: _printed(each, language) for name, each in value.values.items()}
        return escape(template_in(language, value.template)).format(**values)
    return translated(value, language)


def attitude_study_page(study: Study) -> str:
    found, simulated = study.tables, study.simulated

    def lines(
        table: pl.DataFrame, along: str, unit: str, title: str, *, wide: bool = False
    ) -> go.Figure:
        traces = [
            {
                "x": table[along].to_list(),
                "y": table[name].to_list(),
                "name": label(name),
                "line": line,
            }
            for name, line in LINES.items()
            if name in table.columns and table[name].count()
        ]
        return style.figure(
            traces,
            title=title,
            simulated=simulated,
            width=style.WIDTH // (1 if wide else 2),
            height=210 if wide else 150,
            showlegend=wide,
            xaxis=style.axis(along),
            yaxis=style.axis(unit, zeroline=False),
        )

    smoothed = found["smoothing"]["channel"][0]
    lags = found.get("jack_lags", pl.DataFrame(schema=["model", "channel", "response"]))
    return render(
        "study.html",
        "en",
        **{key: value for key, value in vars(study).items() if key != "tables"},
        found=found,
        layout=study_tables,
        scorings=(CAUSAL, AS_PUBLISHED),
        correlation=style.heatmap(
            found["correlation"],
            title="Pearson correlation of the inputs",
            simulated=simulated,
            colorscale="RdBu",
            zmin=-1,
            zmax=1,
        ),
        smoothing=lines(
            found["smoothing"],
            "step",
            GLOSSARY[smoothed].unit,
            f"Clipping and smoothing of {label(smoothed)}",
            wide=True,
        ),
        weights=[
            lines(found[name], "weight", "validation loss, unweighted", "Azimuth weight", wide=True)
            for name in found
            if name == "weight_search"
        ],
        predictions={
            scoring: [
                lines(part, "step", GLOSSARY[channel].unit, label(channel).capitalize())
                for (channel,), part in found["predictions"]
                .filter(scoring=scoring)
                .group_by("channel", maintain_order=True)
            ]
            for scoring in (CAUSAL, AS_PUBLISHED)
        },
        attributions={
            name: (
                dict(part.filter(by="group").select("name", "share").rows()),
                part.filter(by="additivity error")["share"].item(),
                importance(part, simulated),
            )
            for (name,), part in found["shap"].group_by("explained", maintain_order=True)
        },
        responses=[
            responses(
                dict(part.group_by("channel", maintain_order=True).agg("response").rows()),
                f"{model}: response",
                simulated,
            )
            for (model,), part in lags.group_by("model", maintain_order=True)
        ],
    )


def fleet_page(found: FleetBacktest) -> str:
    return render(
        "fleet.html",
        name="Fleet",
        simulated=found.simulated,
        span=found.span,
        key=KEY,
        learning=_learning(found),
        scores=_scores(found),
        responses=_responses(found),
        figures=[_curves(part, found.simulated) for part in found.curves.partition_by("subject")],
    )


def uplift_explanation_page(found: UpliftExplanation, name: str, language: Language = "en") -> str:
    return render(
        "uplift-explanation.html",
        language,
        found=found,
        name=name,
        simulated=found.simulated,
        **VIEWS,
    )


def uplift_study_page(found: UpliftStudy) -> str:
    walked = found.tables["predictions"].filter(
        pl.col("model").is_in(["local", PAPERS_MODEL, "sma"]), scoring=WALKING
    )
    stretches = [walked.filter(pl.col("ring").is_between(*case.rings)) for case in found.cases]
    return render(
        "uplift-study.html",
        "en",
        name=found.name,
        simulated=found.simulated,
        results=found.tables,
        cases=zip(found.cases, stretches, strict=True),
        **VIEWS,
    )


def report_page(assessment: Assessment, drive: JudgedTunnel, language: Language = "en") -> str:
    outlook, backtest = assessment.outlook, assessment.backtest
    return render(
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


def attitude_explanation_page(
    explanation: Explanation, name: str, language: Language = "en"
) -> str:
    curves = {each.channel: each.response for each in explanation.jack_lags}
    return render(
        "explanation.html",
        language,
        **vars(explanation),
        name=name,
        shares=importance(explanation.importance.frame(), explanation.simulated),
        responses=[responses(curves, Phrase("Response"), explanation.simulated)] if curves else [],
    )
