"""Searches the grout settings, at constant total volume, for less uplift."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from shieldcast.streaming import Array, Mask
from shieldcast.uplift.features import Columns
from shieldcast.uplift.models.local import LocalLevel
from shieldcast.uplift.ports import GROUPS
from shieldcast.uplift.strategy.grouting import GroutPlan
from shieldcast.uplift.walk import Origin

POINTS = 15
"""Along each lever, besides its present setting."""

SURE = 2.5
"""Standard errors that a gain must clear. It is more than 2 since the best of many is picked."""

LEAST_GAIN = 1.0
"""mm. Settings whose uplift differs by less are as good as each other."""

Verdict = Literal["works", "not shown", "no room"]


@dataclass(frozen=True)
class Lever:
    feature: str
    now: float
    seen: tuple[float, float]
    gain: float
    """mm less uplift, at best, from moving this alone."""
    margin: float
    """How far `gain` may be out."""
    verdict: Verdict
    held_by: str | None
    """The limit, or the range seen, that bars a greater gain."""


class Candidate(NamedTuple):
    """Plans, and what would come of each."""

    plans: Columns
    gain: Array
    margin: Array
    broken: dict[str, Mask]
    """By limit, in words."""
    distance: Array
    """From the present settings, in shares of each lever's range."""

    @property
    def allowed(self) -> Mask:
        allowed: Mask = ~np.any(list(self.broken.values()), axis=0)
        return allowed


class Search:
    def __init__(self, here: Origin, grouting: GroutPlan) -> None:
        self.here, self.grouting = here, grouting
        now = grouting.features(grouting.plans({}))
        names = ["upper_middle_ratio", "lower_share", "grout_density"]
        # Where ports have flow meters, pressure is a result of the flow and not a setting.
        names += ["grout_pressure_difference"] * (not grouting.ports.volumes)
        self.now = {name: float(now[name][0]) for name in names if name in now}
        self.now = {name: value for name, value in self.now.items() if np.isfinite(value)}

    @cached_property
    def levers(self) -> list[Lever]:
        return [self._judge(name) for name in self.now]

    def grid(self, names: list[str]) -> dict[str, Array]:
        """Return every combination of some levers' settings. The first is the present one."""
        axes = [np.append(self.now[n], np.linspace(*self.grouting.seen(n), POINTS)) for n in names]
        return {n: mesh.ravel() for n, mesh in zip(names, np.meshgrid(*axes), strict=True)}

    def tried(self, settings: Columns) -> Candidate:
        """Try lever settings, of which the first must be the present ones."""
        grouting = self.grouting
        plans = grouting.plans(self._changes(settings))
        # A limit that is broken already bars only the plans that would break it further.
        broken = {name: by > max(by[0], 0) + 1e-9 for name, by in grouting.breaches(plans)}
        broken |= dict(grouting.novelties(plans))
        spans = {name: np.ptp(grouting.seen(name)) or 1.0 for name in settings}
        moves = [np.abs(settings[name] - self.now[name]) / spans[name] for name in settings]
        return Candidate(plans, *self.gains(plans), broken, np.sum(moves, axis=0))

    def gains(self, plans: Columns) -> tuple[Array, Array]:
        """Return how much less uplift each plan gives than the first, and the margin of that."""
        here, count = self.here, len(next(iter(plans.values())))
        rows = np.full(count, here.known.origin + 1)
        features = here.known.features(rows, here.model.felt, plans)
        effect = here.weighed(here.model.effect(features, count))
        judge, weights = self._evidence
        change, variance = judge.change(features, count)
        # Members that disagree add to the doubt.
        doubt = weights @ (variance + (change - weights @ change) ** 2)
        gain = effect[0] - effect
        unsupported = np.maximum(np.abs(gain) - np.abs(weights @ change), 0.0)
        return gain, SURE * np.sqrt(doubt) + unsupported

    @cached_property
    def _evidence(self) -> tuple[LocalLevel, Array]:
        """Only the default can say how sure an effect is, so it judges for the other models."""
        model = self.here.model
        judge = model if isinstance(model, LocalLevel) else LocalLevel(self.here.known)
        weights = self.here.weights if judge is model else np.array(LocalLevel.prior)
        weights = weights[: -LocalLevel.naive_members] + 1e-12
        return judge, weights / weights.sum()

    def _judge(self, name: str) -> Lever:
        trial = self.tried(self.grid([name]))
        best = int(np.argmax(np.where(trial.allowed, trial.gain, 0.0)))
        gain, margin = float(trial.gain[best]), float(trial.margin[best])
        verdict: Verdict = "not shown"
        if gain > max(margin, LEAST_GAIN):
            verdict = "works"
        elif (np.abs(trial.gain) > np.maximum(trial.margin, LEAST_GAIN)).any():
            verdict = "no room"
        wish = int(np.argmax(trial.gain))
        barring = (limit for limit, broken in trial.broken.items() if broken[wish])
        held_by = next(barring, None) if trial.gain[wish] > gain + LEAST_GAIN else None
        return Lever(name, self.now[name], self.grouting.seen(name), gain, margin, verdict, held_by)

    def _changes(self, settings: Columns) -> dict[str, Array]:
        """Turn lever settings into channels. Ports in a group keep their shares of it."""
        ports, present = self.grouting.ports, self.grouting.present
        changes = {name: settings[name] for name in ("grout_density",) if name in settings}
        if (name := "grout_pressure_difference") in settings:
            for port in ports.within("upper", ports.pressures):
                changes[port] = present[port] + settings[name] - self.now[name]
        if settings.keys() & {"upper_middle_ratio", "lower_share"}:
            groups = {group: ports.within(group, ports.volumes) for group in GROUPS}
            volume = {group: sum(present[n] for n in names) for group, names in groups.items()}
            total, above = sum(volume.values()), volume["upper"] + volume["middle"]
            lower = settings.get("lower_share", volume["lower"] / total)
            ratio = settings.get("upper_middle_ratio")
            upper = volume["upper"] / (above or 1.0) if ratio is None else ratio / (1 + ratio)
            shares = (upper * (1 - lower), (1 - upper) * (1 - lower), lower)
            count = len(next(iter(settings.values())))
            for (group, names), share in zip(groups.items(), shares, strict=True):
                for port in names:
                    part = present[port] / volume[group] if volume[group] else 1 / len(names)
                    changes[port] = np.broadcast_to(total * share * part, count)
        return changes
