"""Where a reading stands against its limits. Limits are always measured from the design axis."""

import math
from dataclasses import dataclass, field
from typing import Literal

from shieldcast import wording as say
from shieldcast.sensing.present import Belief

State = Literal["clear", "caution", "warning", "outside", "unknown"]
"""Well inside; near a limit or just lost; likely to exceed one; beyond one; or not known."""

TARGET_SHARE = 0.6
"""The target line stays within this share of the way from the axis to a limit."""


@dataclass(frozen=True)
class TargetLine:
    """The height at which the shield should steer, in mm above the design axis."""

    heights: tuple[float, ...] = (0.0,)
    """For the ring being built, and for each one after it. The last holds."""
    ring: int | None = None
    """The ring being built."""

    def at(self, ring: int | None) -> float:
        ahead = 0 if ring is None or self.ring is None else ring - self.ring
        return self.heights[min(max(ahead, 0), len(self.heights) - 1)]


@dataclass(frozen=True)
class Corridor:
    """A channel's limits, with the target line between them."""

    low: float
    high: float
    caution: float
    """The share of the way from the target line to a limit at which caution begins."""
    target: float = 0.0
    cautions: tuple[float, float] = field(init=False)

    def __post_init__(self) -> None:
        low, high = (
            self.target + self.caution * (end - self.target) for end in (self.low, self.high)
        )
        object.__setattr__(self, "cautions", (low, high))

    @property
    def widest(self) -> float:
        return max(-self.low, self.high)

    @property
    def aims(self) -> tuple[float, float]:
        """The lowest and the highest that the target line may be."""
        return TARGET_SHARE * self.low, TARGET_SHARE * self.high

    def written(self, unit: str) -> str:
        """Return the limits, as in `±50 mm` or `-80/+50 mm`."""
        even = self.low == -self.high
        return say.with_unit(f"±{self.high:g}" if even else f"{self.low:g}/+{self.high:g}", unit)

    def limit_for(self, value: float) -> float:
        """Return the limit on a value's side of the target line."""
        return self.high if value > self.target else self.low

    def exceeded_by(self, value: float) -> bool:
        return value < self.low or value > self.high

    def neared_by(self, value: float) -> bool:
        return value < self.cautions[0] or value > self.cautions[1]

    def shown(self, belief: Belief) -> float:
        """Return the last sound reading, unless a doubted one stays beyond a limit."""
        alarming = belief.persists and self.exceeded_by(belief.doubted)
        return belief.doubted if alarming else belief.value

    def state(self, belief: Belief) -> State:
        """Only a sound reading is clear. A doubted one that stays beyond a limit is outside."""
        if belief.persists and self.exceeded_by(belief.doubted):
            return "outside"
        if not belief.known or math.isnan(belief.value):
            return "unknown"
        if self.exceeded_by(belief.value):
            return "outside"
        return "caution" if belief.fault or self.neared_by(belief.value) else "clear"
