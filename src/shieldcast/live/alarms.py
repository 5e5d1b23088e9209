"""Alarms that fail safe, do not chatter, and outlast a restart.

`AlarmRules` turns one moment's readings into conditions, each a value with its thresholds. `Alarms`
raises and lowers an alarm for each, with a deadband and, if it chatters, an off-delay.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from shieldcast import wording as say
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import DEVIATIONS, GLOSSARY, PLANES, ROLLS, described, label, numbered
from shieldcast.phrases import Phrase, sentences
from shieldcast.sensing.present import Belief, Present
from shieldcast.settings.schema import Corridor, DriveSettings
from shieldcast.tunnel.target import target_bounds
from shieldcast.uplift.advice import UpliftAdvice

NEAR_HARD_LIMIT = 0.85
"""A deviation is yellow beyond this share of the hard limit."""
LIKELY = 0.5
"""A forecast is red above this chance of exceeding the limit."""
GAP_MARGIN = 1.5
"""A tail gap is yellow under this many times the least."""
CREDIBLE = 2.0
"""One doubted reading within this many hard limits may be true. Further out, it is a spike."""

Words = Callable[[], tuple[str, str]]
"""This gives the finding and the action. It is a callable, as most conditions never need them."""

Level = Literal["yellow", "red"]
LEVELS: tuple[Level | None, ...] = (None, "yellow", "red")
Change = Literal["raised", "eased", "cleared", "retired"]


class AlarmCondition(NamedTuple):
    """The value that one alarm watches, with its thresholds, at one moment."""

    key: str
    value: float
    """Higher is worse. NaN is unknown, which leaves an alarm as it is."""
    yellow: float
    red: float
    deadband: float
    """A level ends only when the value has fallen this far under its threshold."""
    words: Words
    reliable: bool
    """Only a value that is fresh and believed may lower an alarm."""
    doubted: bool = False
    most_repeats: float = 2
    """An alarm that has lately been raised more often than this is chattering."""


def _priority(key: str) -> int:
    """Rank an alarm among those of its level. The lowest is the most dangerous."""
    kinds = (
        "hard:",
        "head_",
        "tail_horizontal",
        "tail_vertical",
        "articulation",
        "tail_gap",
        *ROLLS,
        "data",
        "forecast:",
    )
    return next((rank for rank, kind in enumerate(kinds) if key.startswith(kind)), len(kinds))


@dataclass(frozen=True)
class AlarmRules:
    """Makes the alarm conditions of one moment."""

    present: Present
    settings: DriveSettings
    target: Mapping[str, float]
    """This is the target line in each plane, in mm from the axis."""
    fresh: bool
    advised: bool
    """This is true while there is steering advice to follow."""

    def measured(self) -> Iterator[AlarmCondition]:
        for name in self._limited:
            if corridor := self.settings.tolerance.corridor(name, self.target):
                yield self._tolerance(name, corridor)
            if name in DEVIATIONS:
                yield self._hard_limit(name)
        for name in self._watched(numbered("tail_gap", self.present.channels)):
            yield self._gap(name)

    def forecast(
        self, outlook: Outlook | None, is_red: Callable[[str], bool]
    ) -> Iterator[AlarmCondition]:
        chances = (
            {each.channel: max(each.chance or [0]) for each in outlook.channels} if outlook else {}
        )
        for name in self._limited:
            yield self._forecast(name, chances.get(name, math.nan), is_red(name))

    def uplift(self, advice: UpliftAdvice | None) -> AlarmCondition:
        """Uplift is yellow over its limit, and red where no target line could make up for it."""
        rule, expected = self.settings.uplift, advice.expected_now if advice else math.nan

        def words() -> tuple[str, str]:
            if not advice:
                finding = Phrase("The coming rings' uplift is not known yet.")
                return finding, Phrase("See the engineer.")
            finding = Phrase(
                "The coming rings should rise {uplift} mm. The limit is {limit} mm.",
                uplift=f"{expected:.0f}",
                limit=f"{rule.limit:g}",
            )
            if advice.settings:
                return finding, Phrase("Follow the grouting advice, and steer to the target line.")
            if advice.rings:
                return finding, Phrase("Leave the grouting as it is, and steer to the target line.")
            return finding, Phrase("There is no advice on it. See the engineer.")

        beyond = self.settings.tolerance.plane("vertical").high - target_bounds(self.settings)[0]
        reliable = bool(advice and advice.decision not in ("sign doubted", "old survey"))
        return AlarmCondition(
            "uplift", expected, rule.limit, max(beyond, rule.limit), 3.0, words, reliable
        )

    def data(self, age: float, stale_after: float) -> AlarmCondition:
        def words() -> tuple[str, str]:
            return (
                Phrase("No new data is arriving. The screen shows old values."),
                Phrase("Steer by the guidance display, and check the link."),
            )

        return AlarmCondition("data", age, stale_after, 10 * stale_after, 0.0, words, self.fresh)

    @cached_property
    def _limited(self) -> list[str]:
        """These channels are held to the tolerances.

        The joint lies between the head and the tail, and the rear rolls with the front, so each is
        watched only where those are not.
        """
        chosen = list(self._watched(ROLLS))[:1]
        for plane in PLANES:
            ends = [*self._watched((f"head_{plane}", f"tail_{plane}"))]
            chosen += (
                ends if len(ends) == 2 else [*ends, *self._watched((f"articulation_{plane}",))]
            )
        return chosen

    def _watched(self, names: tuple[str, ...]) -> Iterator[str]:
        unwatched = self.settings.live.unwatched
        return (name for name in names if name in self.present.channels and name not in unwatched)

    def _condition(
        self,
        key: str,
        name: str,
        severity: Callable[[float], tuple[float, float, float, float]],
        words: Callable[[float], tuple[str, str]],
    ) -> AlarmCondition:
        """Make a channel's condition. `severity` gives a reading's value, thresholds and deadband.

        A doubted reading counts only beyond the limit: as yellow at first, and as red if it stays.
        """
        belief = self.present[name]
        reading, (value, yellow, red, deadband) = belief.value, severity(belief.value)
        worse, *bounds = severity(belief.doubted)
        credible = abs(belief.doubted) <= CREDIBLE * self.settings.live.hard_limit
        if worse > bounds[1] and (belief.persists or (credible and not value > red)):
            reading, (yellow, red, deadband) = belief.doubted, bounds
            value = worse if belief.persists else (yellow + red) / 2

        def qualified_words() -> tuple[str, str]:
            if math.isnan(reading):
                return described(belief.fault or "missing", [name]), _sensor_check(name)
            finding, action = words(reading)
            if not belief.fault:
                return finding, action
            also = action if name.startswith("tail_gap") else None
            finding = sentences(finding, _caveat(belief, reading))
            return finding, sentences(_sensor_check(name), also)

        doubted = bool(belief.fault)
        reliable = self.fresh and not doubted
        return AlarmCondition(key, value, yellow, red, deadband, qualified_words, reliable, doubted)

    def _tolerance(self, name: str, corridor: Corridor) -> AlarmCondition:
        def severity(reading: float) -> tuple[float, float, float, float]:
            high = reading > corridor.target
            limit, side = abs(corridor.limit_for(reading)), 1 if high else -1
            return side * reading, side * corridor.cautions[high], limit, 0.1 * limit

        def words(reading: float) -> tuple[str, str]:
            unit = GLOSSARY[name].unit
            fields = {
                "name": label(name),
                "offset": say.offset(reading, name, unit),
                "limit": say.with_unit(f"{abs(corridor.limit_for(reading)):g}", unit),
            }
            if name not in DEVIATIONS:
                finding = Phrase("{name}: {offset}. The limit is {limit}.", **fields)
                return finding, Phrase("Reverse the cutterhead to roll the shield back.")
            finding = Phrase(
                "{name}, from the design axis: {offset}. The limit is {limit}.", **fields
            )
            if self.advised:
                return finding, Phrase(
                    "Return gradually, by the steering advice. Do not correct it in one ring."
                )
            return finding, Phrase(
                "Return gradually, by the guidance display. Do not correct it in one ring."
            )

        return self._condition(name, name, severity, words)

    def _hard_limit(self, name: str) -> AlarmCondition:
        limit = self.settings.live.hard_limit

        def words(reading: float) -> tuple[str, str]:
            finding = Phrase(
                "{name}, from the design axis: {offset}. The hard limit is {limit} mm.",
                name=label(name),
                offset=say.offset(reading, name, "mm"),
                limit=f"{limit:g}",
            )
            return finding, Phrase(
                "Call the engineer, and confirm the position by survey before driving on."
            )

        bounds = NEAR_HARD_LIMIT * limit, limit, 0.05 * limit
        return self._condition(f"hard:{name}", name, lambda reading: (abs(reading), *bounds), words)

    def _gap(self, name: str) -> AlarmCondition:
        least = self.settings.steering.tail_gap

        def words(gap: float) -> tuple[str, str]:
            finding = Phrase(
                "{name}: {gap} mm. The least allowed is {least} mm.",
                name=label(name),
                gap=f"{gap:.0f}",
                least=f"{least:g}",
            )
            return finding, Phrase(
                "Ease the turn towards that side, and choose the next ring's taper to open it."
            )

        condition = self._condition(
            name, name, lambda gap: (-gap, -GAP_MARGIN * least, -least, 2.0), words
        )
        return condition._replace(most_repeats=1)

    def _forecast(self, name: str, chance: float, exceeded: bool) -> AlarmCondition:
        """Once the limit is exceeded, the measured alarm says all."""
        belief, warning = self.present[name], self.settings.tolerance.warning_chance
        chance = chance if belief.known else math.nan

        def words() -> tuple[str, str]:
            if math.isnan(chance):
                finding = Phrase(
                    "{name} was heading for its limit, and has no forecast now.", name=label(name)
                )
                return finding, Phrase("Watch it on the guidance display.")
            finding = Phrase(
                "{name}: the chance of exceeding the limit is {chance}.",
                name=label(name),
                chance=say.chance(chance),
            )
            if chance < warning:
                return finding, Phrase("Watch it on the guidance display.")
            return finding, Phrase("Correct it now, while a small change will do.")

        return AlarmCondition(
            f"forecast:{name}",
            0.0 if exceeded else chance,
            warning,
            max(LIKELY, warning),
            warning / 2,
            words,
            reliable=exceeded or (self.fresh and not belief.fault),
            most_repeats=math.inf if exceeded else 0,
        )


def _sensor_check(name: str) -> str:
    if name.startswith("tail_gap"):
        return Phrase("Measure the gap by hand, and check its gauge.")
    return Phrase("Check the guidance system, and confirm the position before driving on.")


def _caveat(belief: Belief, reading: float) -> str:
    if reading == belief.doubted or belief.fault == "frozen":
        return Phrase("This reading is doubted.")
    return Phrase("That is the last sound reading, and later ones are lost or doubted.")


@dataclass(frozen=True)
class Alarm:
    key: str
    level: Level
    since: str
    """This is when it reached this level, by this computer's clock."""
    acknowledged: bool
    finding: str = ""
    action: str = ""
    doubted: bool = False
    """This is true if the reading that it stands on is doubted or lost."""


class Alarms:
    """The active alarms. Any reading can raise one, but only a fresh, sound one can lower it."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self.active = {key: Alarm(key, *state) for key, state in saved.items()}
        self.raisings: dict[str, list[tuple[int, int]]] = {}
        """These are the level and the tick of each time that an alarm was lately raised."""
        self.last_due: dict[str, int] = {}
        """This is the last tick at which each alarm's cause called for its level."""

    def saved(self) -> dict[str, Any]:
        """Return what the journal keeps, from which a restart takes the alarms up again."""
        return {key: (a.level, a.since, a.acknowledged) for key, a in self.active.items()}

    def ranked(self) -> list[Alarm]:
        """Return the most dangerous first. Acknowledging one does not move it."""
        return sorted(
            self.active.values(), key=lambda a: (a.level != "red", _priority(a.key), a.key)
        )

    def is_red(self, key: str) -> bool:
        return key in self.active and self.active[key].level == "red"

    def check(
        self, conditions: Iterable[AlarmCondition], tick: int, off_delay: int
    ) -> list[tuple[Change, Alarm]]:
        """Return each alarm that changed. An alarm with no condition is retired.

        One that is chattering is lowered only when its cause has gone for `off_delay` ticks.
        """
        changes: list[tuple[Change, Alarm]] = []
        unwatched = set(self.active)
        for condition in conditions:
            unwatched.discard(condition.key)
            if change := self._check(condition, tick, off_delay):
                changes.append(change)
        for key in sorted(unwatched):
            finding = Phrase("It is no longer watched: {name}.", name=label(key.rpartition(":")[2]))
            changes.append(("retired", replace(self.active.pop(key), finding=finding, action="")))
        return changes

    def acknowledge(self, key: str) -> Alarm:
        self.active[key] = replace(self.active[key], acknowledged=True)
        return self.active[key]

    def _check(
        self, condition: AlarmCondition, tick: int, off_delay: int
    ) -> tuple[Change, Alarm] | None:
        key, old = condition.key, self.active.get(condition.key)
        was = LEVELS.index(old.level if old else None)
        limits = enumerate((condition.yellow, condition.red), start=1)
        now = sum(
            condition.value > limit - condition.deadband * (was >= rank) for rank, limit in limits
        )
        if not (old or now):
            return None
        if now >= was:
            self.last_due[key] = tick
        else:
            repeats = sum(level == was for level, _ in self.raisings.get(key, ()))
            chattering = repeats > condition.most_repeats
            settled = not (chattering and 0 <= tick - self.last_due.get(key, tick) < off_delay)
            now = now if condition.reliable and settled and not math.isnan(condition.value) else was
        finding, action = condition.words()
        words: dict[str, Any] = {"finding": finding, "action": action, "doubted": condition.doubted}
        if old and now == was:
            self.active[key] = replace(old, **words)
            return None
        if not (level := LEVELS[now]):
            return "cleared", replace(self.active.pop(key), **words)
        if now > was:
            lately = [at for at in self.raisings.get(key, ()) if 0 <= tick - at[1] < 3 * off_delay]
            self.raisings[key] = [*lately, (now, tick)]
        since = datetime.now().astimezone().isoformat(timespec="seconds")
        acknowledged = bool(old and old.acknowledged and now < was)
        self.active[key] = alarm = Alarm(key, level, since, acknowledged, **words)
        return "raised" if now > was else "eased", alarm
