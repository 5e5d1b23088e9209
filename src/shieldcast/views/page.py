"""HTML pages from templates. Each page here is one file that needs nothing else to be read."""

from functools import cache, partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from shieldcast import wording
from shieldcast.analysis.results import Assessment
from shieldcast.attitude.explanation import Explanation
from shieldcast.attitude.findings import STANDSTILL_HOURS
from shieldcast.channels import label
from shieldcast.files import release
from shieldcast.fleet.results import FleetBacktest
from shieldcast.phrases import (
    Language,
    Phrase,
    sentences,
    template_in,
    together,
    translated,
)
from shieldcast.research.attitude_scores import Study
from shieldcast.research.uplift_study import UpliftStudy
from shieldcast.sensing.record import JudgedTunnel, foremost
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.views import (
    attitude_figures,
    steering_figures,
    steering_tables,
    studies,
    style,
    tables,
    uplift_figures,
)
from shieldcast.views.style import Figure

MOST_DOUBTS = 8


def report_page(assessment: Assessment, tunnel: JudgedTunnel, language: Language = "en") -> str:
    return render(
        "report.html",
        language,
        **vars(assessment) | {"tunnel": tunnel},
        figures=report_figures(assessment),
        foremost_doubts=foremost(assessment.doubts, MOST_DOUBTS),
        standstill_hours=STANDSTILL_HOURS,
    )


def report_figures(assessment: Assessment) -> dict[str, Figure]:
    figures: dict[str, Figure] = {}
    if assessment.steering:
        figures |= steering_figures.of_advice(assessment.steering)
    if assessment.heights:
        figures |= steering_figures.of_heights(assessment.heights, assessment.simulated)
    if assessment.offsets:
        figures |= steering_figures.of_offsets(assessment.offsets, assessment.simulated)
    if assessment.outlook and assessment.backtest:
        figures |= attitude_figures.of_outlook(assessment.outlook, assessment.backtest.replay)
        figures |= attitude_figures.of_backtest(assessment.backtest)
    if assessment.uplift:
        figures |= uplift_figures.of_summary(assessment.uplift)
    return figures


def attitude_explanation_page(
    explanation: Explanation, name: str, language: Language = "en"
) -> str:
    figures = attitude_figures.of_explanation(explanation)
    return _result_page("attitude-explanation", name, figures, language, explanation=explanation)


def uplift_explanation_page(
    explanation: UpliftExplanation, name: str, language: Language = "en"
) -> str:
    figures = uplift_figures.of_explanation(explanation)
    return _result_page("uplift-explanation", name, figures, language, explanation=explanation)


def attitude_study_page(study: Study) -> str:
    return _result_page("attitude-study", study.name, studies.of_attitude(study), study=study)


def uplift_study_page(study: UpliftStudy) -> str:
    return _result_page("uplift-study", study.name, studies.of_uplift(study), study=study)


def fleet_page(fleet: FleetBacktest) -> str:
    return _result_page("fleet", "Fleet", studies.of_fleet(fleet), fleet=fleet)


def _result_page(
    template: str, name: str, figures: dict[str, Figure], language: Language = "en", **named: Any
) -> str:
    """Return the page of one result, which is `named` as its template calls it."""
    (result,) = named.values()
    shared = {"name": name, "simulated": result.simulated, "figures": figures}
    return render(f"{template}.html", language, **shared, **named)


def render(template: str, language: Language = "en", **values: object) -> str:
    """Fill a template, and translate each phrase that it prints. `_("text")` makes one there."""
    return _environment(language).get_template(template).render(values)


def plotly_js() -> str:
    """Return the copy of plotly.js that comes with Plotly."""
    return (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


@cache
def _environment(language: Language) -> Environment:
    environment = Environment(
        loader=PackageLoader("shieldcast.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=partial(_printed, language=language),
    )
    environment.globals |= {
        "_": Phrase,
        "language": language,
        "language_tag": {"en": "en", "zh": "zh-Hans"}[language],
        "label": label,
        "sentences": sentences,
        "together": together,
        "flagged": style.flagged,
        "as_json": partial(style.as_json, language=language),
        "say": wording,
        "tables": tables,
        "steering_tables": steering_tables,
        "studies": studies,
        "plotly_js": plotly_js,
        "version": release(),
    }
    return environment


def _printed(value: object, language: Language) -> object:
    """Translate a phrase. Markup among its values, such as a link, stays markup."""
    if isinstance(value, Phrase) and any(isinstance(v, Markup) for v in value.values.values()):
        values = {name: _printed(each, language) for name, each in value.values.items()}
        return escape(template_in(language, value.template)).format(**values)
    return translated(value, language)
