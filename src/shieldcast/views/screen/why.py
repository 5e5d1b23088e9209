"""Why the forecasts are what they are."""

from pathlib import Path

from shieldcast.analysis import Analysis
from shieldcast.attitude.brief import ForecastProblem
from shieldcast.attitude.explain.explanation import explain
from shieldcast.drive.store import Drive
from shieldcast.live.jobs import ModelVersion
from shieldcast.phrases import Phrase
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.views import explanation
from shieldcast.views.screen.frame import Frame
from shieldcast.views.uplift.pages import VIEWS


def attitude(folder: Path, frame: Frame, version: ModelVersion, ring: int | None) -> str:
    drive = Drive.open(folder)
    settings = drive.settings.overridden("forecast", model=version.model)
    found = explain(ForecastProblem(drive, settings, (None, ring), kept_in=version.folder(folder)))
    figures = explanation.importance(found.importance.frame(), found.simulated)
    if curves := {each.channel: each.response for each in found.jack_lags}:
        figures.append(explanation.responses(curves, Phrase("Response"), found.simulated))
    return frame.render("why-attitude", found=found, figures=figures, ring=ring)


def uplift(folder: Path, frame: Frame, ring: int | None) -> str:
    found = UpliftExplanation.of(Analysis(Drive.open(folder)).walk, (None, None), ring)
    return frame.render("why-uplift", found=found, ring=ring, **VIEWS)
