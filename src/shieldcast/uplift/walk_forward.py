"""Walks a drive ring by ring, forecasting each as it is built from what was known by then."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from threadpoolctl import threadpool_limits

from shieldcast.arrays import Array, Indices
from shieldcast.errors import DriveError, InputError, NotEnoughDataError
from shieldcast.files import write_all
from shieldcast.phrases import Phrase
from shieldcast.priors import Prior
from shieldcast.scoring.conformal import half_widths
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.settings.schema import Aim, DriveSettings
from shieldcast.tasks import Progress, silent
from shieldcast.uplift.features import Columns, Fused
from shieldcast.uplift.local_level import LocalLevel, LocalLevelWithPrior
from shieldcast.uplift.models import (
    BackPropagation,
    Boosted,
    GeneralRegression,
    MovingAverage,
    UpliftModel,
)
from shieldcast.uplift.readings import AVERAGES, Known, Readings

MODELS: dict[str, type[UpliftModel]] = {
    "local": LocalLevel,
    "xgboost-published": Boosted,
    "bp": BackPropagation,
    "grnn": GeneralRegression,
    "sma": MovingAverage,
}

RECORD = 120
"""The latest stable readings, by which members are weighed and intervals are set."""

LEARNING_RATE = 0.15
"""A member's weight falls by a factor of e for about seven usual errors more than the best's."""

REFIT_READINGS = 10
LEAST_SPREAD = 5.0
"""mm. Before there is a record, errors are taken to be at least this large."""

LEAST_WIDTH = 1.0
"""mm. No survey is closer than this."""


def named(name: str) -> type[UpliftModel]:
    if name not in MODELS:
        raise InputError(
            f'There is no uplift model named "{name}". Set --model, or uplift.model in '
            f"drive.toml, to one of: {', '.join(MODELS)}."
        )
    return MODELS[name]


class ForecastHistory(NamedTuple):
    """What was made at each row's ring, NaN where nothing was. Step 0 is that ring itself."""

    members: Array
    """(rows, members): of that ring."""
    forecast: Array
    half_width: Array
    """With `forecast`, (rows, steps)."""
    averages: Array
    """(rows, `AVERAGES`): the naive forecasts."""


@dataclass(frozen=True)
class Origin:
    """All that a forecast is made from, at one ring."""

    known: Known
    model: UpliftModel
    weights: Array
    """Of the members. They hold for the rings ahead too, so that a plan has its whole effect."""
    half_width: Array

    @property
    def rows(self) -> Indices:
        return self.known.origin + np.arange(len(self.half_width))

    def forecast(self, plan: Columns | None = None) -> Array:
        return self.weighed(self.model.forecast(self.known, self.rows, plan))

    def weighed(self, by_member: Array) -> Array:
        """Blend along the first axis."""
        blend: Array = np.tensordot(self.weights, by_member, axes=1)
        return blend


class WalkForward:
    def __init__(
        self,
        tunnel: JudgedTunnel,
        settings: DriveSettings,
        to_ring: int | None = None,
        *,
        prior: Prior | None = None,
        aims: Sequence[tuple[int | None, Aim]] = (),
        models: Path | None = None,
        own_model: object | None = None,
    ) -> None:
        """The log ends at `to_ring`, if that is given, and so does what is known."""
        self.tunnel, self.settings, self.rule = tunnel, settings, settings.uplift
        self.prior, self.aims, self.models = prior or Prior(), list(aims), models
        self.kind = named(self.rule.model)
        if self.kind is LocalLevel and self.prior["uplift"]:
            self.kind = LocalLevelWithPrior
        self.fused = Fused.of(tunnel, to_ring)
        self.readings = Readings(tunnel.survey, self.fused, self.rule, self.prior["uplift"])
        self.last = int(self.fused.logged[-1])
        self.up_to_date = to_ring is None
        rows, steps = self.last + 1, self.rule.horizon + 1
        shapes = ((len(self.kind.prior),), (steps,), (steps,), (len(AVERAGES),))
        self.record = ForecastHistory(*(np.full((rows, *shape), np.nan) for shape in shapes))
        self.done = 0
        """The rows before this one are in the record."""
        self._fitted: tuple[int, UpliftModel] | None = None

    def run(self, progress: Progress = silent) -> None:
        self.require_readings()
        # Threads only fight over matrices this small, tenfold so on a busy machine.
        with threadpool_limits(1, "blas"):
            for here in self.standpoints(self.done, self.last + 1):
                known, row = here.known, here.known.origin
                members = here.model.forecast(known, here.rows)
                self.record.members[row] = members[:, 0]
                self.record.forecast[row] = here.weighed(members)
                self.record.half_width[row] = here.half_width
                self.record.averages[row] = [known.recent(count) for count in AVERAGES]
                progress("rings", row + 1, self.last + 1)
        self.done = self.last + 1

    def standpoints(self, start: int, stop: int) -> Iterator[Origin]:
        for row in self.fused.logged[(self.fused.logged >= start) & (self.fused.logged < stop)]:
            known = self.readings.as_of(int(row))
            if len(known.stable) and row >= self._refits[0]:
                yield self._stand(known, self._model(int(row)))

    @cached_property
    def now(self) -> Origin:
        """At the last ring, with any readings taken since the log ended."""
        known = self.readings.as_of(self.last, all_taken=self.up_to_date)
        self.require_readings(known)
        fitted = len(self.readings.as_of(self.last).stable) == len(known.stable)
        return self._stand(known, self._model(self.last) if fitted else self.kind(known))

    @cached_property
    def actual(self) -> Array:
        """Each row's stable uplift as it is known in the end, NaN where there is none."""
        stable = self.readings.as_of(self.last, all_taken=True).stable
        actual = np.full(self.fused.table.height, np.nan)
        actual[stable.row] = stable.uplift
        return actual

    def require_readings(self, known: Known | None = None) -> None:
        if known is None:
            known = self.readings.as_of(self.last, all_taken=True)
        if len(known.stable):
            return
        if len(known):
            raise NotEnoughDataError(
                Phrase(
                    "No ring of {drive} has a stable reading yet: one taken {hours:g} h after "
                    "grouting or, without times, {rings} rings behind the shield. If rings settle "
                    "sooner here, lower uplift.stable_hours or uplift.stable_rings in drive.toml.",
                    drive=self.tunnel.name,
                    hours=self.rule.stable_hours,
                    rings=self.rule.stable_rings,
                )
            )
        if len(self.readings.row):
            raise NotEnoughDataError(
                Phrase(
                    "No reading had been taken when ring {ring} was built. Choose a later ring.",
                    ring=self.fused.first_ring + self.last,
                )
            )
        raise NotEnoughDataError(
            Phrase(
                "{drive} has no uplift readings by ring {ring}. "
                "Add the surveyor's sheet with `shieldcast import {folder} SURVEY.xlsx`.",
                drive=self.tunnel.name,
                ring=self.fused.first_ring + self.last,
                folder=self.tunnel.source,
            )
        )

    @cached_property
    def _refits(self) -> Indices:
        """The rows at which the model is fitted: often while readings are few, then less so."""
        rows, fitted = [], 0
        for row in np.unique(self.readings.known[self.readings.known <= self.last]):
            count = len(self.readings.as_of(int(row)).stable)
            more = max(min(REFIT_READINGS, fitted // 5), self.kind.growth * fitted, 1)
            if count and abs(count - fitted) >= more:
                rows.append(row)
                fitted = count
        return np.array([*rows, self.last + 1])

    def _model(self, row: int) -> UpliftModel:
        at = int(self._refits[np.searchsorted(self._refits, row, side="right") - 1])
        if self._fitted is None or self._fitted[0] != at:
            self._fitted = at, self.kind(self.readings.as_of(at))
        return self._fitted[1]

    def _stand(self, known: Known, model: UpliftModel) -> Origin:
        stable, steps = known.stable[-RECORD:], np.arange(self.rule.horizon + 1)
        origins = stable.row[:, None] - steps
        outcome = np.where(origins >= 0, stable.uplift[:, None], np.nan)
        origins = np.maximum(origins, 0)

        loss = np.abs(self.record.members[stable.row] - stable.uplift[:, None])
        total = np.nansum(loss, axis=0)
        usual = (total.min() + LEAST_SPREAD) / (np.isfinite(loss[:, 0]).sum() + 1)
        weights = self.kind.prior * np.exp(LEARNING_RATE * (total.min() - total) / usual)

        errors = self.record.forecast[origins, steps] - outcome
        missed = np.heaviside(np.abs(errors) - self.record.half_width[origins, steps], 0.0)
        spread = max(float(stable.uplift.std()), LEAST_SPREAD)
        width = np.maximum(half_widths(errors, missed, self.rule.interval, spread), LEAST_WIDTH)
        return Origin(known, model, weights / weights.sum(), width)


@dataclass(frozen=True)
class UpliftFit:
    model: str
    simulated: bool
    readings: int
    """Stable ones."""
    features: tuple[str, ...]
    file: Path


def fit(walk: WalkForward, progress: Progress = silent) -> UpliftFit:
    walk.run(progress)
    keep(walk)
    now = walk.now
    return UpliftFit(
        walk.rule.model,
        walk.tunnel.simulated,
        len(now.known.stable),
        now.model.features,
        _file(walk),
    )


def follow(walk: WalkForward, progress: Progress = silent) -> WalkForward:
    """Finish a walk, from the first ring at which a kept one no longer holds."""
    if walk.models and _file(walk).exists():
        _restore(walk)
    walk.run(progress)
    return walk


def keep(walk: WalkForward) -> None:
    write_all({_file(walk): save(walk.record._asdict() | {"knew": _knowledge(walk)})})


def _file(walk: WalkForward) -> Path:
    return (walk.models or Path()) / f"uplift-{walk.rule.model}.safetensors"


def _restore(walk: WalkForward) -> None:
    try:
        kept, knew = load_file(_file(walk)), _knowledge(walk)
        rows = min(len(knew), len(kept["knew"]))
        same = int(np.append(knew[:rows] == kept["knew"][:rows], False).argmin())
        for name, array in walk.record._asdict().items() if same else ():
            array[:same] = kept[name][:same]
    except (SafetensorError, KeyError, ValueError):
        raise DriveError(
            f"{_file(walk)} is damaged. Make it again with `shieldcast uplift fit`."
        ) from None
    walk.done = same


def _knowledge(walk: WalkForward) -> NDArray[np.uint64]:
    """Return, for each row, a digest of everything that its forecasts were made from."""
    fused, readings, rule = walk.fused, walk.readings, walk.rule
    stated = (
        rule.model,
        rule.horizon,
        rule.interval,
        fused.names,
        fused.ports,
        fused.machine,
        walk.prior.digest,
    )
    digest = hashlib.blake2b(repr((version("shieldcast"), stated)).encode(), digest_size=8)
    read = np.column_stack((readings.row, readings.projected, readings.variance, readings.age))
    rows = np.arange(walk.last + 1)
    ends = np.searchsorted(readings.known, np.append(-1, rows), side="right")
    taken = np.searchsorted(readings.arrivals, rows, side="right")
    logged = fused.table["logged"].to_numpy()
    knew = np.empty(len(rows), dtype=np.uint64)
    for row in rows:
        ahead = fused.expected(row + np.arange(rule.horizon + 1), int(row))
        for part in (ahead, read[ends[row] : ends[row + 1]], taken[row], logged[row]):
            digest.update(part.tobytes())
        knew[row] = int.from_bytes(digest.digest())
    return knew
