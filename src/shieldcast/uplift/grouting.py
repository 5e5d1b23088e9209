"""Grouting plans: the settings in use, the limits on them, and what changing them would gain."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Literal, NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array, Mask
from shieldcast.channels import channel, label
from shieldcast.errors import InputError
from shieldcast.phrases import Phrase
from shieldcast.settings.schema import GroutSettings
from shieldcast.uplift.features import GROUPS, Columns, Fused
from shieldcast.uplift.forecast import UpliftOutlook
from shieldcast.uplift.local_level import LocalLevel
from shieldcast.uplift.walk_forward import Origin, WalkForward

REMEMBERED_RINGS = 600
RARE = 2.0
"""The drive has seen what lies between this percentile and its opposite."""
GRID_POINTS = 15
"""This many settings of each lever are tried, besides the present one."""
SIGNIFICANT = 2.5
"""A gain must exceed this many standard errors. It is over 2, since the best of many is picked."""
LEAST_GAIN = 1.0
"""Settings whose uplift differs by less than this many mm are as good as each other."""
WORTHWHILE = 5.0
"""Grouting is worth changing if that would gain this many mm, or meet the limit."""

Verdict = Literal["works", "not shown", "no room"]


class GroutPlan:
    """The grouting at one ring. A plan has an array for each channel, with an entry a candidate."""

    def __init__(self, fused: Fused, origin: int, limits: GroutSettings) -> None:
        self.fused, self.ports, self.limits = fused, fused.ports, limits
        usual = zip(fused.grout, fused.usual[origin].tolist(), strict=False)
        self.present = {name: value for name, value in usual if np.isfinite(value)}
        rows = fused.logged[fused.logged <= origin][-REMEMBERED_RINGS:]
        self.past = {name: values[rows] for name, values in fused.measured().items()}

    def seen(self, name: str) -> tuple[float, float]:
        """Return the range of a feature on this drive, less its rare values."""
        low, high = np.nanpercentile(self.past[name], [RARE, 100 - RARE])
        return float(low), float(high)

    def plans(self, changes: Columns) -> dict[str, Array]:
        """Return whole plans from changes to some channels.

        The total and the ports' volumes keep in step, and a port's pressure follows its volume as
        it has on this drive, unless they are given too.
        """
        count = max(map(len, changes.values()), default=1)
        now = {name: np.full(count, self.present.get(name, np.nan)) for name in self.fused.grout}
        plan = now | dict(changes)
        if volumes := [name for name in self.ports.volumes if self.present.get(name, 0) > 0]:
            if changes.keys() & set(self.ports.volumes):
                given = sum(plan[name] for name in self.ports.volumes)
                plan["grout_volume"] = now["grout_volume"] * given / sum(now[n] for n in volumes)
            elif "grout_volume" in changes:
                scale = changes["grout_volume"] / now["grout_volume"]
                plan |= {name: now[name] * scale for name in volumes}
        for pressure, (volume, slope) in self._pressure_slopes.items():
            if pressure not in changes:
                plan[pressure] = now[pressure] + slope * (plan[volume] - now[volume])
        return plan

    def breaches(self, plan: Columns) -> Iterator[tuple[str, Array]]:
        """Yield each of the site's limits in words, with how far each plan exceeds it."""
        limits, features = self.limits, self.fused.derived(plan)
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

    def extrapolations(self, plan: Columns) -> Iterator[tuple[str, Mask]]:
        """Yield each range that the drive has seen, with the plans that move out beyond it."""
        now = self.fused.derived(self.plans({}))
        for name, values in self.fused.derived(plan).items():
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

    @cached_property
    def _pressure_slopes(self) -> dict[str, tuple[str, float]]:
        """Each port's bar per m³ is fitted to ring-to-ring changes, which depth hardly touches."""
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
    """One thing about the grouting that could be changed, and what that would gain.

    Attributes
    ----------
    feature : str
        Its name, such as ``upper_middle_ratio``.
    now : float
        Its present value, in its own unit.
    seen : tuple of float
        The range that this drive has seen.
    gain, margin : float
        The most mm less uplift from moving this alone, and how far that may be out.
    verdict : {"works", "not shown", "no room"}
        Whether the gain exceeds its margin. With "no room", the lever has a clear effect, but is
        already as good as the limits allow.
    held_by : str or None
        The limit, or the range seen, that bars a greater gain.
    """

    feature: str
    now: float
    seen: tuple[float, float]
    gain: float
    margin: float
    verdict: Verdict
    held_by: str | None


class Candidates(NamedTuple):
    """Some plans, with the gain of each and its margin, in mm."""

    plans: Columns
    gain: Array
    margin: Array
    broken: dict[str, Mask]
    """Each limit, in words, has the plans that break it."""
    distance: Array
    """This is how far each plan is from the present one, in shares of the levers' ranges."""

    @property
    def allowed(self) -> Mask:
        allowed: Mask = ~np.any(list(self.broken.values()), axis=0)
        return allowed


class LeverSearch:
    """A grid search over the levers, within the site's limits and the range seen."""

    def __init__(self, origin: Origin, grouting: GroutPlan) -> None:
        self.origin, self.grouting = origin, grouting
        now = grouting.fused.derived(grouting.plans({}))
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
        axes = [
            np.append(self.now[n], np.linspace(*self.grouting.seen(n), GRID_POINTS)) for n in names
        ]
        return {n: mesh.ravel() for n, mesh in zip(names, np.meshgrid(*axes), strict=True)}

    def tried(self, settings: Columns) -> Candidates:
        """Try lever settings, of which the first must be the present ones."""
        grouting = self.grouting
        plans = grouting.plans(self._changes(settings))
        # A limit that is broken already bars only the plans that would break it further.
        broken = {name: by > max(by[0], 0) + 1e-9 for name, by in grouting.breaches(plans)}
        broken |= dict(grouting.extrapolations(plans))
        spans = {name: np.ptp(grouting.seen(name)) or 1.0 for name in settings}
        moves = [np.abs(settings[name] - self.now[name]) / spans[name] for name in settings]
        return Candidates(plans, *self.gains(plans), broken, np.sum(moves, axis=0))

    def gains(self, plans: Columns) -> tuple[Array, Array]:
        """Return how much less uplift each plan gives than the first, and the margin of that."""
        origin, count = self.origin, len(next(iter(plans.values())))
        rows = np.full(count, origin.known.origin + 1)
        inputs = origin.model.inputs(origin.known, rows, plans)
        uplift = origin.weighted(origin.model.regression(inputs, count))
        default, weights = self._error_model
        contrasts, variance = default.contrasts(inputs, count)
        # Members that disagree add to the variance.
        variance = weights @ (variance + (contrasts - weights @ contrasts) ** 2)
        gain = uplift[0] - uplift
        unsupported = np.maximum(np.abs(gain) - np.abs(weights @ contrasts), 0.0)
        return gain, SIGNIFICANT * np.sqrt(variance) + unsupported

    def best(self, excess: float) -> dict[str, Array] | None:
        """Return the least change that gains `excess` mm, or else does about as well as any."""
        working = [lever.feature for lever in self.levers if lever.verdict == "works"]
        if not working:
            return None
        tried = self.tried(self.grid(working))
        gain = np.where(tried.allowed & (tried.gain > tried.margin), tried.gain, 0.0)
        if not gain.max() >= min(WORTHWHILE, max(excess, LEAST_GAIN)):
            return None
        enough = gain >= max(min(excess, gain.max() - LEAST_GAIN), 1e-9)
        best = int(np.argmin(np.where(enough, tried.distance, np.inf)))
        return {name: values[best : best + 1] for name, values in tried.plans.items()}

    @cached_property
    def _error_model(self) -> tuple[LocalLevel, Array]:
        """Only the default has standard errors, so it sets the margins of the other models too."""
        model, weights = self.origin.model, self.origin.weights
        if not isinstance(model, LocalLevel):
            model = LocalLevel().fitted(self.origin.known)
            weights = np.array(model.prior_weights)
        weights = weights[: -model.naive_members] + 1e-12
        return model, weights / weights.sum()

    def _judge(self, name: str) -> Lever:
        tried = self.tried(self.grid([name]))
        best = int(np.argmax(np.where(tried.allowed, tried.gain, 0.0)))
        gain, margin = float(tried.gain[best]), float(tried.margin[best])
        verdict: Verdict = "not shown"
        if gain > max(margin, LEAST_GAIN):
            verdict = "works"
        elif (np.abs(tried.gain) > np.maximum(tried.margin, LEAST_GAIN)).any():
            verdict = "no room"
        wish = int(np.argmax(tried.gain))
        barring = (limit for limit, broken in tried.broken.items() if broken[wish])
        held_by = next(barring, None) if tried.gain[wish] > gain + LEAST_GAIN else None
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
    """One grout channel, for each ring.

    Attributes
    ----------
    channel, unit : str
        Its name, such as ``grout_volume_1``, and its unit.
    now, planned : float
        Its mean over the last 8 rings, and its value in the plan.
    """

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
    """The uplift expected under grout settings of your own.

    Attributes
    ----------
    simulated : bool
        Whether the drive is simulated.
    settings : list of Setting
        The whole plan, with the channels that follow from those given.
    change, margin : float
        The mm more uplift than with the grouting as it is, and how far that may be out.
    cautions : list of str
        Doubts about the survey, limits that are exceeded, and values that are new to the drive.
    outlook : UpliftOutlook
        The forecast under the settings.

    Examples
    --------
    >>> shieldcast.what_if_uplift("east", {"grout_density": 2.5}).cautions[0]
    'It lies outside the range of grout_density that this drive has seen, ... is a guess.'
    """

    simulated: bool
    settings: list[Setting]
    change: float
    margin: float
    cautions: list[str]
    outlook: UpliftOutlook

    @classmethod
    def of(cls, walk: WalkForward, settings: Mapping[str, float]) -> Self:
        grouting = GroutPlan(walk.fused, walk.last, walk.settings.grout)
        _check(settings, grouting)
        both = {name: np.array([grouting.present[name], value]) for name, value in settings.items()}
        plans = grouting.plans(both)
        gain, margin = LeverSearch(walk.now, grouting).gains(plans)
        plan = {name: values[1:] for name, values in plans.items()}
        cautions = walk.doubts.said
        cautions += [
            Phrase("It breaks {limit}.", limit=limit)
            for limit, by in grouting.breaches(plan)
            if by[0] > 0
        ]
        cautions += [
            Phrase("It lies outside {seen}, so the forecast is a guess.", seen=seen)
            for seen, outside in grouting.extrapolations(plan)
            if outside[0]
        ]
        return cls(
            simulated=walk.simulated,
            settings=Setting.all(grouting, plan),
            change=-float(gain[1]),
            margin=float(margin[1]),
            cautions=cautions,
            outlook=UpliftOutlook.of(walk, plan),
        )


def _check(settings: Mapping[str, object], grouting: GroutPlan) -> None:
    choices = ", ".join(grouting.present)
    if not choices:
        raise InputError("The log has no grout channels, so there are no settings to try.")
    if not (isinstance(settings, Mapping) and settings):
        raise InputError(f"Give at least one setting, as NAME=VALUE. The names are: {choices}.")
    for name, value in settings.items():
        if name not in grouting.present:
            raise InputError(f'"{name}" is not a grout channel of this drive. Use: {choices}.')
        if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
            raise InputError(f"{name} must be a number that is not negative, not {value!r}.")
    if "grout_volume" in settings and settings.keys() & set(grouting.ports.volumes):
        raise InputError("The total follows from the ports' volumes. Give one or the other.")
