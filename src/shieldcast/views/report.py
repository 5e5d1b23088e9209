"""The report: one HTML file that needs nothing else."""

from shieldcast.analysis import Assessment
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.outlook import Outlook
from shieldcast.attitude.quality import STANDSTILL_HOURS
from shieldcast.drive.store import Drive
from shieldcast.phrases import Language, Phrase
from shieldcast.sensing.record import foremost
from shieldcast.views import figures, page
from shieldcast.views.steering import figures as steering_figures
from shieldcast.views.steering import tables as steering_tables
from shieldcast.views.uplift import pages as uplift_pages

MOST_DOUBTS = 8

RIBBONS = {
    "horizontal": Phrase("Horizontal deviation, right positive"),
    "vertical": Phrase("Vertical deviation, up positive"),
    "roll": Phrase("Roll, clockwise positive"),
    "pitch": Phrase("Pitch, nose up positive"),
    "azimuth": Phrase("Azimuth"),
}


def render(assessment: Assessment, drive: Drive, language: Language = "en") -> str:
    outlook, backtest = assessment.outlook, assessment.backtest
    return page.render(
        "report.html",
        language,
        **vars(assessment),
        **(_attitude(outlook, backtest, drive) if outlook and backtest else {}),
        **uplift_pages.VIEWS,
        steering_tables=steering_tables,
        steering_figures=steering_figures,
        heights=steering_figures.heights(assessment, drive),
        foremost_doubts=foremost(assessment.doubts, MOST_DOUBTS),
        drive=drive,
        settings=drive.settings,
    )


def _attitude(outlook: Outlook, backtest: Backtest, drive: Drive) -> dict[str, object]:
    replay = backtest.replay
    alike = {
        title: [name for name in replay.tracker.layout.channels if name.endswith(ending)]
        for ending, title in RIBBONS.items()
    }
    return {
        "bullseye": figures.bullseye(outlook, drive.settings.tolerance),
        "forecasts": [figures.forecast(each, outlook, replay) for each in outlook.channels],
        "ribbons": [
            figures.ribbon(replay, title, names) for title, names in alike.items() if names
        ],
        "errors": [figures.errors_by_step(backtest, group) for group in backtest.groups],
        "standstill_hours": STANDSTILL_HOURS,
    }
