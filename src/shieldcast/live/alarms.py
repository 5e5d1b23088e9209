"""Alarms that fail safe, do not chatter, and outlast a restart."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from shieldcast.live.watches import Watch, danger, unwatched

Level = Literal["yellow", "red"]
LEVELS: tuple[Level | None, ...] = (None, "yellow", "red")
Change = Literal["raised", "eased", "cleared", "retired"]


@dataclass(frozen=True)
class Alarm:
    key: str
    level: Level
    since: str
    """When it reached this level, by this computer's clock."""
    acknowledged: bool
    finding: str = ""
    action: str = ""
    doubted: bool = False
    """Whether the reading that it stands on is doubted or lost."""


class Alarms:
    """Any reading can raise an alarm. Only a fresh, sound one can lower it."""

    def __init__(self, kept: Mapping[str, Any]) -> None:
        self.active = {key: Alarm(key, *state) for key, state in kept.items()}
        self.raisings: dict[str, list[tuple[int, int]]] = {}
        """The level and the tick of each time that an alarm was lately raised."""
        self.last_due: dict[str, int] = {}
        """The last tick at which each alarm's cause called for its level."""

    def kept(self) -> dict[str, Any]:
        return {key: (a.level, a.since, a.acknowledged) for key, a in self.active.items()}

    def shown(self) -> list[Alarm]:
        """Return the most dangerous first. Acknowledging one does not move it."""
        return sorted(self.active.values(), key=lambda a: (a.level != "red", danger(a.key), a.key))

    def is_red(self, key: str) -> bool:
        return key in self.active and self.active[key].level == "red"

    def check(
        self, watches: Iterable[Watch], tick: int, settling: int
    ) -> list[tuple[Change, Alarm]]:
        """Return each alarm that changed. An alarm with no watch is retired.

        One that keeps coming back is lowered only when its cause has gone for `settling` ticks.
        """
        changes: list[tuple[Change, Alarm]] = []
        idle = set(self.active)
        for watch in watches:
            idle.discard(watch.key)
            if change := self._check(watch, tick, settling):
                changes.append(change)
        return changes + [
            ("retired", replace(self.active.pop(key), finding=unwatched(key), action=""))
            for key in sorted(idle)
        ]

    def acknowledge(self, key: str) -> Alarm:
        self.active[key] = replace(self.active[key], acknowledged=True)
        return self.active[key]

    def _check(self, watch: Watch, tick: int, settling: int) -> tuple[Change, Alarm] | None:
        key, old = watch.key, self.active.get(watch.key)
        was = LEVELS.index(old.level if old else None)
        limits = enumerate((watch.yellow, watch.red), start=1)
        now = sum(watch.value > limit - watch.easing * (was >= rank) for rank, limit in limits)
        if not (old or now):
            return None
        if now >= was:
            self.last_due[key] = tick
        else:
            restless = (
                sum(level == was for level, _ in self.raisings.get(key, ())) > watch.false_starts
            )
            settled = not (restless and 0 <= tick - self.last_due.get(key, tick) < settling)
            now = now if watch.sure and settled and not math.isnan(watch.value) else was
        finding, action = watch.words()
        words: dict[str, Any] = {"finding": finding, "action": action, "doubted": watch.doubted}
        if old and now == was:
            self.active[key] = replace(old, **words)
            return None
        if not (level := LEVELS[now]):
            return "cleared", replace(self.active.pop(key), **words)
        if now > was:
            lately = [at for at in self.raisings.get(key, ()) if 0 <= tick - at[1] < 3 * settling]
            self.raisings[key] = [*lately, (now, tick)]
        since = datetime.now().astimezone().isoformat(timespec="seconds")
        seen = bool(old and old.acknowledged and now < was)
        self.active[key] = alarm = Alarm(key, level, since, seen, **words)
        return "raised" if now > was else "eased", alarm
