"""The verdicts on a batch of readings, with the user's rulings applied to each."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from shieldcast.sensing.faults import Fault, ReadingRuling
from shieldcast.sensing.layout import LogLayout
from shieldcast.streaming import Array, Mask

Columns = Sequence[int]


class Verdicts:
    """Some rows, with what the checks have so far made of each reading."""

    def __init__(
        self, rows: Array, place: Array, layout: LogLayout, rulings: Sequence[ReadingRuling]
    ) -> None:
        self.place, self.layout, self.rulings = place, layout, rulings
        self.believed = rows.copy()
        """NaN where a reading is doubted."""
        self.meant = rows.copy()
        """What each reading says in the channel's unit, doubted or not. NaN if it says nothing."""
        self.fault = np.isnan(rows) * np.int8(Fault.MISSING)

    def doubt(
        self, fault: Fault, columns: Columns, which: Mask, meant: Array | float | None = None
    ) -> None:
        """Set readings aside, unless they have been already, or the user has accepted them."""
        if not which.any():
            return
        at, among = np.nonzero(which & (self.fault[:, columns] == Fault.NONE))
        cells = at, np.asarray(columns)[among]
        values = self.believed[cells]
        said = (
            np.broadcast_to(meant, (len(which), len(columns)))[at, among]
            if meant is not None
            else values
        )
        said, faults = said.copy(), np.full(len(at), fault, dtype=np.int8)
        for ruling in self.rulings:
            if ruling.fault != fault.key:
                continue
            for name in filter(self.layout.columns.__contains__, ruling.channels):
                ruled = covers(ruling, self.place[at], self.layout)
                ruled &= cells[1] == self.layout.columns.index(name)
                if ruling.verdict == "withdraw":
                    faults[ruled], said[ruled] = Fault.WITHDRAWN, np.nan
                    continue
                faults[ruled] = Fault.NONE
                as_read = ruled & (np.isnan(said) | bool(ruling.unit))
                said[as_read] = values[as_read] * ruling.multiplier(name)
        self.fault[cells], self.meant[cells] = faults, said
        self.believed[cells] = np.where(faults == Fault.NONE, said, np.nan)

    def vouched_for(self, fault: Fault) -> Mask:
        """Mark the last row of each stretch in which the user has accepted a fault."""
        ends = np.zeros(len(self.place), dtype=bool)
        for ruling in self.rulings:
            if (ruling.verdict, ruling.fault) == ("accept", fault.key) and ruling.last is not None:
                ends |= covers(
                    ruling.model_copy(update={"first": ruling.last}), self.place, self.layout
                )
        return ends


def covers(ruling: ReadingRuling, place: Array, layout: LogLayout) -> Mask:
    """Mark the places that lie within a ruling's span."""
    first, last = (
        layout.seconds(end) if isinstance(end, datetime) else end
        for end in (ruling.first, np.inf if ruling.last is None else ruling.last)
    )
    within: Mask = (place > first - 1e-5) & (place < last + 1e-5)
    return within
