"""Another drive's log, played as if it were happening now."""

import math
import time

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError
from shieldcast.live.sources.source import Link, Reconnecting
from shieldcast.phrases import Phrase
from shieldcast.sensing.drives import whole_log
from shieldcast.settings.sources import ReplaySettings
from shieldcast.tunnel.log import is_advancing

BATCH = 200


class ReplaySource(Reconnecting):
    """A log whose rows are delivered as they fall due. Its bookmark is the next row."""

    def __init__(self, settings: ReplaySettings, drive: Drive) -> None:
        folder = drive.folder / settings.drive
        key = f"{drive.folder / 'drive.toml'}, source"
        if folder.resolve() == drive.folder.resolve():
            raise DriveError(f"{key}.drive: a drive cannot replay itself. Name another.")
        try:
            played = Drive.open(folder)
        except DriveError as error:
            raise DriveError(f"{key}.drive: {error}") from None
        self.place, self.simulated, self.log = played.name, played.simulated, whole_log(played)
        self.first = 0
        if (ring := settings.from_ring) is not None:
            reached = self.log.get_column("ring", default=pl.Series(dtype=pl.Int64)) >= ring
            if not reached.any():
                raise DriveError(f"{key}.from_ring: {folder} does not reach ring {ring}. Lower it.")
            self.first = reached.arg_true()[0]
        self.due = schedule(self.log, settings)
        self._mark = f"replay {folder.resolve().name} "

    def session(self, link: Link) -> None:
        done = (link.sink.bookmark() or "").removeprefix(self._mark)
        row = max(self.first, int(done) if done.isdecimal() else 0)
        zero = time.monotonic() - (self.due[row] if row < self.log.height else 0)
        while row < self.log.height:
            link.report(None)
            link.wait(zero + self.due[row] - time.monotonic())
            ripe = int(np.searchsorted(self.due, time.monotonic() - zero, side="right"))
            end = min(max(ripe, row + 1), row + BATCH)
            link.send(self.log[row:end].to_dicts(), f"{self._mark}{end}")
            row = end
        link.report(Phrase("The replay of {place} has reached its end.", place=self.place))
        link.wait(math.inf)


def schedule(log: pl.DataFrame, settings: ReplaySettings) -> Array:
    """Return when each row is due, in seconds from the first. No row is left out.

    A gap between rows, or a whole standstill, is squeezed into `longest_pause`.
    """
    if not settings.speed:
        return np.zeros(log.height)
    if "time" not in log.columns:
        return np.arange(log.height) / settings.rate
    gap = pl.col("time").forward_fill().diff().dt.total_microseconds().fill_null(0) / 1e6
    speed = log.get_column("advance_speed", default=pl.Series([np.nan] * log.height))
    rows = log.with_columns(gap=gap.clip(0) / settings.speed, moving=is_advancing(speed.to_numpy()))
    pause = pl.col("gap").sum().over(pl.col("moving").cum_sum(), "moving")
    squeeze = pl.when(pause > settings.longest_pause).then(settings.longest_pause / pause)
    return rows.select((pl.col("gap") * squeeze.fill_null(1)).cum_sum()).to_series().to_numpy()
