"""Walk-forward evaluation: each ring is forecast as it is built, from what was known by then.

The past errors weight the model's members and set its intervals. A drive's folder can keep the
forecasts, so that a later walk redoes only the rings from the first whose inputs have changed.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from threadpoolctl import threadpool_limits

from shieldcast.arrays import Array, Indices
from shieldcast.errors import DriveError, InputError, NotEnoughDataError
from shieldcast.files import fingerprint, write_all
from shieldcast.phrases import Phrase
from shieldcast.priors import Prior
from shieldcast.scoring.conformal import half_widths
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.settings.schema import DriveSettings
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.target import Targeting, TargetRule, Uplifts
from shieldcast.uplift.features import Columns, Fused
from shieldcast.uplift.local_level import LocalLevel, LocalLevelWithPrior
from shieldcast.uplift.models import (
    PUBLISHED,
    BackPropagation,
    Boosted,
    GeneralRegression,
    MovingAverage,
    OwnRegression,
    PaperSettings,
    UpliftModel,
)
from shieldcast.uplift.readings import (
    AVERAGES,
    Known,
    Readings,
    SurveyDoubts,
    age_doubt,
    sign_doubt,
    sign_remedy,
)

MODELS: dict[str, type[UpliftModel]] = {
    "local": LocalLevel,
    "xgboost-published": Boosted,
    "bp": BackPropagation,
    "grnn": GeneralRegression,
    "sma": MovingAverage,
}

CALIBRATION_READINGS = 120
"""The errors on this many latest stable readings weight the members and set the intervals."""
LEARNING_RATE = 0.15
"""A member's weight falls by a factor of e for about seven usual errors more than the best's."""
REFIT_READINGS = 10
"""A model is fitted again after this many new stable readings, unless its `growth` is more."""
LEAST_SPREAD = 5.0
"""Before any error is known, errors are taken to be at least this many mm."""
LEAST_HALF_WIDTH = 1.0
"""No survey is more accurate than this many mm."""


class ForecastHistory(NamedTuple):
    """What was forecast as each row's ring was built, in mm, and NaN where nothing was.

    `forecast` and `half_width` are (rows, steps ahead), where step 0 is that ring itself.
    `members` has each member's forecast of that ring, and `averages` each moving average.
    """

    members: Array
    forecast: Array
    half_width: Array
    averages: Array


@dataclass(frozen=True)
class Origin:
    """All that a forecast is made from, at one ring."""

    known: Known
    model: UpliftModel
    weights: Array
    """The members keep these weights for the rings ahead too, so that a plan counts in full."""
    half_width: Array

    @property
    def rows(self) -> Indices:
        return self.known.origin + np.arange(len(self.half_width))

    def forecast(self, plan: Columns | None = None) -> Array:
        return self.weighted(self.model.forecast(self.known, self.rows, plan))

    def weighted(self, by_member: Array) -> Array:
        """Return the weighted mean along the first axis."""
        mean: Array = np.tensordot(self.weights, by_member, axes=1)
        return mean


class WalkForward:
    """One model's walk along one drive. It holds the rings and the survey, and not the log.

    Nothing after `to_ring` is known. `models` is the folder in which forecasts are saved, if there
    is one. An `own_model` takes the place of the one that the settings name, and is never saved.
    """

    def __init__(
        self,
        tunnel: JudgedTunnel,
        settings: DriveSettings,
        to_ring: int | None = None,
        *,
        prior: Prior | None = None,
        target_rules: Sequence[tuple[int | None, TargetRule]] = (),
        models: Path | None = None,
        own_model: object | None = None,
        hyperparameters: PaperSettings = PUBLISHED,
        seed: int = 0,
    ) -> None:
        self.settings, self.rule = settings, settings.uplift
        self.drive_name, self.simulated = tunnel.name, tunnel.simulated
        self._source, self._sign_remedy = tunnel.source, sign_remedy(tunnel)
        prior = prior or Prior()
        self.models, self.prior_digest = models, prior.digest
        self.fused = Fused.of(tunnel, to_ring)
        self.targeting = Targeting.of(
            tunnel, settings, tunnel.judged.believed, tunnel.cadence, list(target_rules), to_ring
        )
        self.readings = Readings(tunnel.survey, self.fused, self.rule, prior["uplift"])
        self.model: UpliftModel
        if own_model is None:
            self.model = _named(self.rule.model, prior)(hyperparameters, seed)
            self.model_name = self.rule.model
        else:
            self.model = own = OwnRegression(own_model, self.readings)
            self.model_name = own.name
        self.last = int(self.fused.logged[-1])
        self.up_to_date = to_ring is None
        steps = self.rule.horizon + 1
        widths = (len(self.model.prior_weights), steps, steps, len(AVERAGES))
        self.record = ForecastHistory(*(np.full((self.last + 1, n), np.nan) for n in widths))
        self.done = 0
        """The rows before this one are in the record."""
        self._fitted: tuple[int, UpliftModel] | None = None

    def run(self, progress: Progress = silent) -> None:
        """Forecast at each ring that is not yet in the record."""
        self._require_stable(self.readings.as_of(self.last, all_taken=True))
        # Threads only fight over matrices this small, tenfold so on a busy machine.
        with threadpool_limits(1, "blas"):
            for origin in self.origins(self.done, self.last + 1):
                known, row = origin.known, origin.known.origin
                members = origin.model.forecast(known, origin.rows)
                self.record.members[row] = members[:, 0]
                self.record.forecast[row] = origin.weighted(members)
                self.record.half_width[row] = origin.half_width
                self.record.averages[row] = known.averages
                progress("rings", row + 1, self.last + 1)
        self.done = self.last + 1

    def expected(self, coming: Iterable[float] = (), row: int | None = None) -> Uplifts:
        """Return each ring's uplift up to the last `row`, and then the `coming` ones.

        A past ring's is as it was forecast when the ring before was built.
        """
        past = self.record.forecast[: self.last if row is None else row, 1]
        return dict(enumerate([*past.tolist(), *coming], self.fused.first_ring + 1))

    def origins(self, start: int, stop: int) -> Iterator[Origin]:
        """Yield the origin at each logged row in a range, once there is a stable reading."""
        for row in self.fused.logged[(self.fused.logged >= start) & (self.fused.logged < stop)]:
            known = self.readings.as_of(int(row))
            if len(known.stable) and row >= self._refits[0]:
                yield self._origin(known, self._model_at(int(row)))

    @cached_property
    def now(self) -> Origin:
        """This origin is at the last ring, with any readings taken since the log ended."""
        known = self.readings.as_of(self.last, all_taken=self.up_to_date)
        self._require_stable(known)
        if len(self.readings.as_of(self.last).stable) == len(known.stable):
            return self._origin(known, self._model_at(self.last))
        return self._origin(known, self.model.fitted(known))

    @cached_property
    def doubts(self) -> SurveyDoubts:
        known, sinks = self.now.known, self.settings.survey.rings_sink
        sign = None if sinks else sign_doubt(known, self.readings.survey, self._sign_remedy)
        return SurveyDoubts(sign, age_doubt(known, self.rule))

    @cached_property
    def actual(self) -> Array:
        """Each row has its stable uplift in mm as it is known in the end, or else NaN."""
        actual = np.full(self.fused.table.height, np.nan)
        actual[self.readings.final.row] = self.readings.final.uplift
        return actual

    @property
    def last_ring(self) -> int:
        return self.fused.first_ring + self.last

    @property
    def file(self) -> Path | None:
        """The forecasts are saved here. It is None with no folder, or with a researcher's model."""
        if self.models is None or isinstance(self.model, OwnRegression):
            return None
        return self.models / f"uplift-{self.model_name}.safetensors"

    def _require_stable(self, known: Known) -> None:
        if len(known.stable):
            return
        if len(known):
            lack = Phrase(
                "No ring of {drive} has a stable reading yet: one taken {hours:g} h after "
                "grouting or, without times, {rings} rings behind the shield. If rings settle "
                "sooner here, lower uplift.stable_hours or uplift.stable_rings in drive.toml.",
                drive=self.drive_name,
                hours=self.rule.stable_hours,
                rings=self.rule.stable_rings,
            )
        elif len(self.readings.row):
            lack = Phrase(
                "No reading had been taken when ring {ring} was built. Choose a later ring.",
                ring=self.last_ring,
            )
        elif not self._source:
            lack = Phrase(
                "There are no uplift readings by ring {ring}. Give the survey as a second frame.",
                ring=self.last_ring,
            )
        else:
            lack = Phrase(
                "{drive} has no uplift readings by ring {ring}. "
                "Add the surveyor's sheet with `shieldcast import {folder} SURVEY.xlsx`.",
                drive=self.drive_name,
                ring=self.last_ring,
                folder=self._source,
            )
        raise NotEnoughDataError(lack)

    @cached_property
    def _refits(self) -> Indices:
        """The model is fitted at these rows: often while readings are few, and then less so."""
        rows, fitted = [], 0
        for row in np.unique(self.readings.known[self.readings.known <= self.last]):
            count = len(self.readings.as_of(int(row)).stable)
            more = max(min(REFIT_READINGS, fitted // 5), self.model.growth * fitted, 1)
            if count and abs(count - fitted) >= more:
                rows.append(row)
                fitted = count
        return np.array([*rows, self.last + 1])

    def _model_at(self, row: int) -> UpliftModel:
        at = int(self._refits[np.searchsorted(self._refits, row, side="right") - 1])
        if self._fitted is None or self._fitted[0] != at:
            self._fitted = at, self.model.fitted(self.readings.as_of(at))
        return self._fitted[1]

    def _origin(self, known: Known, model: UpliftModel) -> Origin:
        """Weight the members by exponential weights, and set conformal intervals."""
        stable, steps = known.stable[-CALIBRATION_READINGS:], np.arange(self.rule.horizon + 1)
        loss = np.abs(self.record.members[stable.row] - stable.uplift[:, None])
        total = np.nansum(loss, axis=0)
        usual = (total.min() + LEAST_SPREAD) / (np.isfinite(loss[:, 0]).sum() + 1)
        weights = model.prior_weights * np.exp(LEARNING_RATE * (total.min() - total) / usual)

        made_at = stable.row[:, None] - steps
        outcome = np.where(made_at >= 0, stable.uplift[:, None], np.nan)
        made_at = np.maximum(made_at, 0)
        errors = self.record.forecast[made_at, steps] - outcome
        missed = np.heaviside(np.abs(errors) - self.record.half_width[made_at, steps], 0.0)
        spread = max(float(stable.uplift.std()), LEAST_SPREAD)
        width = half_widths(errors, missed, self.rule.interval, spread)
        return Origin(known, model, weights / weights.sum(), np.maximum(width, LEAST_HALF_WIDTH))


def _named(name: str, prior: Prior) -> type[UpliftModel]:
    if name not in MODELS:
        raise InputError(
            f'There is no uplift model named "{name}". Set --model, or uplift.model in '
            f"drive.toml, to one of: {', '.join(MODELS)}."
        )
    return LocalLevelWithPrior if name == "local" and prior["uplift"] else MODELS[name]


@dataclass(frozen=True)
class UpliftFit:
    """What `fit_uplift` fitted, and where it was saved.

    Attributes
    ----------
    model : str
        The model's name.
    simulated : bool
        Whether the drive is simulated.
    readings : int
        The number of rings with a stable reading.
    features : tuple of str
        The features that the latest fit uses.
    file : Path or None
        The saved forecasts. It is None for data frames, and for a model of your own.

    Examples
    --------
    >>> fitted = shieldcast.fit_uplift("east")
    >>> fitted.file.name, "upper_middle_ratio" in fitted.features
    ('uplift-local.safetensors', True)
    """

    model: str
    simulated: bool
    readings: int
    features: tuple[str, ...]
    file: Path | None


def fit(walk: WalkForward, progress: Progress = silent) -> UpliftFit:
    """Walk the whole drive afresh, and save the forecasts."""
    walk.run(progress)
    keep(walk)
    stable, features = walk.now.known.stable, walk.now.model.features
    return UpliftFit(walk.model_name, walk.simulated, len(stable), features, walk.file)


def follow(walk: WalkForward, progress: Progress = silent) -> WalkForward:
    """Finish a walk, from the first ring at which the saved forecasts no longer hold."""
    if walk.file and walk.file.exists():
        _restore(walk, walk.file)
    walk.run(progress)
    return walk


def keep(walk: WalkForward) -> None:
    """Save a walk's forecasts, if it has a file."""
    if walk.file:
        write_all({walk.file: save(walk.record._asdict() | {"keys": _keys(walk)})})


def _restore(walk: WalkForward, file: Path) -> None:
    try:
        saved, keys = load_file(file), _keys(walk)
        saved_keys = saved.get("keys", keys[:0])  # Another release may have named them otherwise.
        rows = min(len(keys), len(saved_keys))
        same = int(np.append(keys[:rows] == saved_keys[:rows], False).argmin())
        for name, array in walk.record._asdict().items() if same else ():
            array[:same] = saved[name][:same]
    except (SafetensorError, KeyError, ValueError):
        raise DriveError(
            f"{file} is damaged. Make it again with `shieldcast uplift fit`."
        ) from None
    walk.done = same


def _keys(walk: WalkForward) -> NDArray[np.uint64]:
    """Return, for each row, a fingerprint of everything that its forecasts were made from."""
    fused, readings, rule = walk.fused, walk.readings, walk.rule
    model = (rule.model, walk.model.settings, walk.model.seed, walk.prior_digest)
    key = fingerprint(*model, rule.horizon, rule.interval, fused.names, fused.ports, fused.machine)
    read = np.column_stack((readings.row, readings.projected, readings.variance, readings.age))
    rows = np.arange(walk.last + 1)
    ends = np.searchsorted(readings.known, np.append(-1, rows), side="right")
    taken = np.searchsorted(readings.arrivals, rows, side="right").tolist()
    logged = fused.table["logged"].to_list()
    keys = np.empty(len(rows), dtype=np.uint64)
    for row in rows.tolist():
        ahead = fused.expected(row + np.arange(rule.horizon + 1), row)
        key = fingerprint(key, ahead, read[ends[row] : ends[row + 1]], taken[row], logged[row])
        keys[row] = int(key[:16], 16)
    return keys
