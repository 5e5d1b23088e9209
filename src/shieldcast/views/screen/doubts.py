"""The page on which an engineer rules on readings that are set aside."""

from pathlib import Path

from shieldcast.drive.store import Drive
from shieldcast.sensing.record import foremost
from shieldcast.views.screen.frame import Frame

MOST_SHOWN = 100


def page(folder: Path, frame: Frame) -> str:
    every = Drive.open(folder).judged.doubts
    shown = foremost(every, MOST_SHOWN)
    return frame.render("doubts", doubts=shown, more=len(every) - len(shown))
