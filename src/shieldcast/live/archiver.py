"""Moves old samples out of the journal, so that reading and restarting stay quick.

It is a thread of the serving process, since no other process may write to the journal.
"""

import logging
import threading

from shieldcast.drive.journal import Journal

KEPT_FRESH = 5000
"""Samples that stay out of the archive."""
PAUSE_SECONDS = 10.0


def archive(journal: Journal, stop: threading.Event) -> None:
    failing = False
    while not stop.is_set():
        try:
            journal.tidy(journal.newest - KEPT_FRESH, stop)
            failing = False
        except Exception:  # The samples are safe in the journal meanwhile.
            if not failing:
                logging.getLogger("shieldcast").exception("Archiving failed, and will try again.")
            failing = True
        stop.wait(PAUSE_SECONDS)
