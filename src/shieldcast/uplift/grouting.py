"""Grout settings: those in use, what follows from changing them, and the limits on them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array, Mask
from shieldcast.channels import channel, label
from shieldcast.errors import InputError
from shieldcast.phrases import Phrase
from shieldcast.settings.schema import GroutSettings
from shieldcast.uplift.features import GROUPS, Columns, Fused, grout_features
from shieldcast.uplift.forecast import SurveyDoubts, UpliftOutlook
from shieldcast.uplift.local_level import LocalLevel
from shieldcast.uplift.walk_forward import Origin, WalkForward

REMEMBERED_RINGS = 600
RARE = 2.0
"""The drive has seen what lies between this percentile and its opposite."""

POINTS = 15
"""Along each lever, besides its present setting."""

SURE = 2.5
"""Standard errors that a gain must clear. It is more than 2 since the best of many is picked."""

LEAST_GAIN = 1.0
"""mm. Settings whose uplift differs by less are as good as each other."""

Verdict = Literal["works", "not shown", "no room"]


class GroutPlan:
    def __init__(self, fused: Fused, origin: int, limits: GroutSettings) -> None:
        self.fused, self.ports, self.limits = fused, fused.ports, limits
        self.present = {name: v for name, v in fused.grouting(origin).items() if np.isfinite(v)}
        rows = fused.logged[fused.logged <= origin][-REMEMBERED_RINGS:]
        self.past = {name: values[rows] for name, values in fused.measured().items()}

    def features(self, plan: Columns) -> dict[str, Array]:
        return dict(plan) | grout_features(plan, self.ports, self.fused.machine)

    def seen(self, name: str) -> tuple[float, float]:
        low, high = np.nanpercentile(self.past[name], [RARE, 100 - RARE])
        return float(low), float(high)

    def plans(self, changes: Columns) -> dict[str, Array]:
        """Return whole plans from changes to some channels, each an array with one entry a plan.

        The total and the ports' volumes keep in step, and a port's pressure follows its volume as
        it has on this drive, unless they are given too.
        """
        count = max(map(len, changes.values()), default=1)
        now = {name: np.full(count, value) for name, value in self._settings.items()}
        plan = now | dict(changes)
        if volumes := [name for name in self.ports.volumes if self.present.get(name, 0) > 0]:
            if changes.keys() & set(self.ports.volumes):
                given = sum(plan[name] for name in self.ports.volumes)
                plan["grout_volume"] = now["grout_volume"] * given / sum(now[n] for n in volumes)
            elif "grout_volume" in changes:
                scale = changes["grout_volume"] / now["grout_volume"]
                plan |= {name: now[name] * scale for name in volumes}
        for pressure, (volume, slope) in self._responses.items():
            if pressure not in changes:
                plan[pressure] = now[pressure] + slope * (plan[volume] - now[volume])
        return plan

    def breaches(self, plan: Columns) -> Iterator[tuple[str, Array]]:
        """Yield each of the site's limits in words, with how far each plan passes it."""
        limits, features = self.limits, self.features(plan)
        if limits.least_crown_volume is not None and "upper_grout_volume" in features:
            yield (
                Phrase(
                    "the least volume at the crown, {least:g} m³", least=limits.least_crown_volume
                ),
                limits.least_crown_volume - features["upper_grout_volume"],
            )
        spans = {
            "port_volume": self.ports.volumes,
            "pressure": self.ports.pressures,
            "density": ("grout_density",),
        }
        for key, names in spans.items():
            for name in names:
                if (span := getattr(limits, key)) and name in self.present:
                    yield (
                        Phrase(
                            "the limits of {name}, {low:g} to {high:g}",
                            name=label(name).inflected(name),
                            low=span[0],
                            high=span[1],
                        ),
                        np.maximum(span[0] - plan[name], plan[name] - span[1]),
                    )

    def novelties(self, plan: Columns) -> Iterator[tuple[str, Mask]]:
        """Yield each range that the drive has seen, with the plans that move out beyond it."""
        now = self.features(self.plans({}))
        for name, values in self.features(plan).items():
            # A port's pressure mostly follows the depth, so only differences are compared.
            if name not in (*self.ports.pressures, "net_buoyancy") and np.isfinite(now[name][0]):
                low, high = self.seen(name)
                room = 1e-6 * (1 + abs(high))
                yield (
                    Phrase(
                        "the range of {name} that this drive has seen, {low:.3g} to {high:.3g}",
                        name=label(name).inflected(name),
                        low=low,
                        high=high,
                    ),
                    (values < min(low, now[name][0]) - room)
                    | (values > max(high, now[name][0]) + room),
                )

    @property
    def _settings(self) -> dict[str, float]:
        return dict.fromkeys(self.fused.grout, np.nan) | self.present

    @cached_property
    def _responses(self) -> dict[str, tuple[str, float]]:
        """Each port's bar per m³, from ring-to-ring changes, which the depth hardly touches."""
        found = {}
        for volume in self.ports.volumes:
            if (pressure := volume.replace("volume", "pressure")) in self.ports.pressures:
                flow, rise = np.diff(self.past[volume]), np.diff(self.past[pressure])
                both = np.isfinite(flow + rise)
                slope = flow[both] @ rise[both] / (flow[both] @ flow[both] + 1e-9)
                found[pressure] = volume, max(float(slope), 0.0)
        return found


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


class LeverSearch:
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


@dataclass(frozen=True)
class Setting:
    channel: str
    unit: str
    now: float
    planned: float

    @classmethod
    def all(cls, grouting: GroutPlan, plan: Columns) -> list[Self]:
        return [
            cls(name, channel(name).unit, now, float(plan[name][0]))
            for name, now in grouting.present.items()
        ]


@dataclass(frozen=True)
class WhatIf:
    simulated: bool
    settings: list[Setting]
    change: float
    """mm more uplift than with the grouting as it is."""
    margin: float
    """How far `change` may be out."""
    cautions: list[str]
    outlook: UpliftOutlook
    """Under the settings."""

    @classmethod
    def of(cls, walk: WalkForward, typed: Mapping[str, float]) -> Self:
        grouting = GroutPlan(walk.fused, walk.last, walk.settings.grout)
        _check(typed, grouting)
        both = {name: np.array([grouting.present[name], value]) for name, value in typed.items()}
        plans = grouting.plans(both)
        gain, margin = LeverSearch(walk.now, grouting).gains(plans)
        plan = {name: values[1:] for name, values in plans.items()}
        cautions = SurveyDoubts.of(walk).said
        cautions += [
            Phrase("It breaks {limit}.", limit=limit)
            for limit, by in grouting.breaches(plan)
            if by[0] > 0
        ]
        cautions += [
            Phrase("It lies outside {seen}, so the forecast is a guess.", seen=seen)
            for seen, outside in grouting.novelties(plan)
            if outside[0]
        ]
        return cls(
            simulated=walk.tunnel.simulated,
            settings=Setting.all(grouting, plan),
            change=-float(gain[1]),
            margin=float(margin[1]),
            cautions=cautions,
            outlook=UpliftOutlook.of(walk, plan),
        )


def _check(typed: Mapping[str, float], grouting: GroutPlan) -> None:
    choices = ", ".join(grouting.present)
    if not choices:
        raise InputError("The log has no grout channels, so there are no settings to try.")
    if not typed:
        raise InputError(f"Give at least one setting, as NAME=VALUE. The names are: {choices}.")
    for name, value in typed.items():
        if name not in grouting.present:
            raise InputError(f'"{name}" is not a grout channel of this drive. Use: {choices}.')
        if not (isinstance(value, int | float) and math.isfinite(value) and value >= 0):
            raise InputError(f"{name} must be a number that is not negative, not {value!r}.")
    if "grout_volume" in typed and typed.keys() & set(grouting.ports.volumes):
        raise InputError("The total follows from the ports' volumes. Give one or the other.")
