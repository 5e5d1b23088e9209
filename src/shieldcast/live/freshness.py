"""How long ago a new sample came, and how long is too long."""

import time
from collections import deque

FIRST_WAIT, LEAST_WAIT = 120.0, 10.0
"""Seconds after which data is stale: before the samples' pace is known, and at the least."""


class Freshness:
    def __init__(self) -> None:
        self.last, self.any = time.monotonic(), False
        self.waits: deque[float] = deque(maxlen=12)

    def note_arrival(self) -> None:
        if self.any:
            self.waits.append(self.age)
        self.last, self.any = time.monotonic(), True

    @property
    def age(self) -> float:
        """Seconds since the last arrival, or else since the start."""
        return time.monotonic() - self.last

    @property
    def stale_after(self) -> float:
        if not self.waits:
            return FIRST_WAIT
        # The upper quartile allows for samples that come in bursts, and passes over one long wait.
        usual = sorted(self.waits)[3 * (len(self.waits) - 1) // 4]
        return max(5 * usual, LEAST_WAIT)
