"""Journals what the monitor makes, and holds on to it while the disk is full."""

from typing import Any

from shieldcast.drive.journal import Event, Forecast, Journal
from shieldcast.errors import DriveError

MOST_UNWRITTEN = 10_000


class JournalWriter:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.forecasts: list[Forecast] = []
        self.events: list[Event] = []
        self.marks: dict[str, Any] = {}
        self.failure: str | None = None

    def write(self, marks: dict[str, Any]) -> None:
        """`marks` say how far the monitor has come, so they are written with what it made."""
        if marks == self.marks and not self.events:
            return
        try:
            self.journal.write((), self.forecasts, self.events, marks)
        except DriveError as error:
            self.failure = str(error)
            del self.forecasts[:-MOST_UNWRITTEN], self.events[:-MOST_UNWRITTEN]
        else:
            self.forecasts, self.events, self.marks, self.failure = [], [], marks, None
