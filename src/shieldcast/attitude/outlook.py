"""One forecast: where each channel is, where it is heading, and how far to trust that."""

from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from shieldcast.sensing.limits import Corridor, State
from shieldcast.sensing.present import Belief, Present

LEANING_BELOW = 0.7


@dataclass(frozen=True)
class ChannelOutlook:
    channel: str
    unit: str
    level: float
    """The last step's believed reading, from which the forecast starts."""
    age: int
    """Steps since the last sound reading, counting on at a standstill."""
    reading: float
    """The latest raw reading. It differs from `level` where it is doubted."""
    fault: str | None
    standing: float | None
    """The latest reading, if it has changed since the last step. It is not forecast from."""
    forecast: list[float]
    lower: list[float]
    upper: list[float]
    limit: float | None
    """How far from the design axis the channel may be, on the side that it is now."""
    chance: list[float] | None
    """Of being out of tolerance at each step ahead."""
    state: State | None
    skill: float
    coverage: float
    """With `skill`, the record over this drive's recent steps."""
    reliance: float
    """The share of the model's own forecast that is kept. The rest is persistence."""
    target: float
    """The target line, from which caution is reckoned. It moves no limit."""
    belief: Belief
    corridor: Corridor | None

    @property
    def now(self) -> float:
        return self.level if self.standing is None else self.standing

    @property
    def leans_on_persistence(self) -> bool:
        return self.reliance < LEANING_BELOW


@dataclass(frozen=True)
class Outlook:
    """The forecast from the latest step, whose time, ring and chainage it gives."""

    model: str
    simulated: bool
    time: datetime | None
    log_ends: datetime | None
    ring: int | None
    chainage: float | None
    steps_seen: int
    step: str
    """What a step is called, such as `ring` or `sample`."""
    horizon: int
    interval: float
    caution: float
    """The share of a limit beyond which a channel is near it."""
    channels: list[ChannelOutlook]
    present: Present = field(repr=False)
    """Every channel, as the log's latest row leaves it."""
    planned: bool = False
    """Whether it assumes jack pressures that the user proposed."""

    def __getitem__(self, channel: str) -> ChannelOutlook:
        return {each.channel: each for each in self.channels}[channel]

    def frame(self) -> pl.DataFrame:
        """Return one row for each channel and step ahead."""
        rows = [
            (
                each.channel,
                step + 1,
                each.forecast[step],
                each.lower[step],
                each.upper[step],
                each.chance and each.chance[step],
            )
            for each in self.channels
            for step in range(self.horizon)
        ]
        numbers = dict.fromkeys(("forecast", "lower", "upper", "chance"), pl.Float64)
        return pl.DataFrame(
            rows, {"channel": pl.String, "step": pl.Int64, **numbers}, orient="row"
        ).fill_nan(None)
