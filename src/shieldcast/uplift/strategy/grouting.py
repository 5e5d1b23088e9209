"""Grout settings: those in use, what follows from changing them, and the limits on them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from shieldcast.channels import label
from shieldcast.drive.uplift_settings import GroutSettings
from shieldcast.phrases import Phrase
from shieldcast.streaming import Array, Mask
from shieldcast.uplift.features import Columns, grout_features
from shieldcast.uplift.fusion import Fused

REMEMBERED_RINGS = 600
RARE = 2.0
"""The drive has seen what lies between this percentile and its opposite."""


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
