"""A result's figures, as Plotly's own objects for a notebook."""

from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go

from shieldcast.analysis.results import Assessment, Run
from shieldcast.api.arguments import checked_language
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.explanation import Explanation
from shieldcast.attitude.tracker import Outlook
from shieldcast.errors import InputError
from shieldcast.fleet.results import FleetBacktest
from shieldcast.phrases import to_json
from shieldcast.research.attitude_scores import Study
from shieldcast.research.uplift_study import UpliftStudy
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.steering.backtest import SteeringBacktest
from shieldcast.uplift.advice import UpliftAdvice
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.forecast import UpliftOutlook
from shieldcast.uplift.grouting import WhatIf
from shieldcast.views import attitude_figures, page, steering_figures, studies, uplift_figures
from shieldcast.views.style import Figure

DRAWN_BY: dict[type, Callable[[Any], dict[str, Figure]]] = {
    Run: lambda run: page.report_figures(run.assessment),
    Assessment: page.report_figures,
    Outlook: attitude_figures.of_outlook,
    Backtest: attitude_figures.of_backtest,
    Explanation: attitude_figures.of_explanation,
    Study: studies.of_attitude,
    UpliftOutlook: uplift_figures.of_outlook,
    UpliftBacktest: uplift_figures.of_backtest,
    UpliftExplanation: uplift_figures.of_explanation,
    UpliftAdvice: uplift_figures.of_advice,
    WhatIf: uplift_figures.of_what_if,
    UpliftStudy: studies.of_uplift,
    SteeringAdvice: steering_figures.of_advice,
    SteeringBacktest: steering_figures.of_backtest,
    LearnedResponse: steering_figures.of_response,
    FleetBacktest: studies.of_fleet,
}


def figures(result: object, language: str | None = None) -> dict[str, go.Figure]:
    """Draw a result's figures, as the report and the other pages draw them.

    Parameters
    ----------
    result : object
        What one of these returned: `run` or `report` (or its ``assessment``),
        `forecast_attitude`, `backtest_attitude`, `explain_attitude`, `study_attitude`,
        `predict_uplift`, `backtest_uplift`, `explain_uplift`, `advise_uplift`, `what_if_uplift`,
        `study_uplift`, `steer`, `backtest_steering`, `steering_response` or `backtest_fleet`.
    language : {"en", "zh"}, optional
        The language of the titles and labels. Default: English, like the result's own sentences.

    Returns
    -------
    dict of str to plotly.graph_objects.Figure
        The figures by name. Those of one kind share a prefix, as in ``"forecast.head_vertical"``.
        A title says so if its data is simulated. The dict is empty if there is nothing to draw,
        as when steering advice is withheld.

    Raises
    ------
    InputError
        If `result` is of any other kind, or the language is unknown.

    Notes
    -----
    A forecast by itself holds no earlier readings. A report's figures show those before it.

    Examples
    --------
    >>> drawn = shieldcast.figures(shieldcast.forecast_attitude("east"))
    >>> list(drawn)[:2]
    ['bullseye', 'forecast.head_horizontal']
    >>> bullseye = drawn["bullseye"].update_layout(width=500, height=540)
    >>> bullseye.layout.title.text
    'Bullseye (simulated)'
    >>> bullseye.show()  # doctest: +SKIP
    """
    chosen = checked_language(language) or "en"
    if not (draw := DRAWN_BY.get(type(result))):
        raise InputError(
            f"There are no figures for a value of type {type(result).__name__}. Give the result of "
            "a run, report, forecast, backtest, explanation, advice, what-if or study."
        )
    return {name: go.Figure(to_json(each, chosen)) for name, each in draw(result).items()}
