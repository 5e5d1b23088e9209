"""The default uplift model: a regression with Gaussian-process residuals, and kriging.

Stable uplift is an additive function of the features, plus a level that drifts along the drive,
plus a Matérn process a few rings long, plus a nugget. Neighbouring rings are correlated, so the
coefficients are fitted by generalised least squares. The residuals of the latest readings, early
ones included, are then kriged to the rings ahead.

Other drives give a prior: a piecewise-linear curve for each feature. A curve is a share of a
drive's usual uplift, so that it holds for a small ring and a large one.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve_triangular

from shieldcast.arrays import Array, Indices
from shieldcast.channels import GROUND
from shieldcast.priors import PriorPart, SufficientStatistics, as_part, statistics_in
from shieldcast.uplift.features import AGES, FACE, RISING, STEERING, Columns
from shieldcast.uplift.models import UpliftModel, matrix, varying
from shieldcast.uplift.readings import AVERAGES, Known

FITTED_READINGS, KRIGED_READINGS = 600, 80
"""The regression is fitted to the last 600 stable readings, and the last 80 readings are kriged."""

SHIFT = 15.0
"""A sudden, lasting shift of level has this standard deviation, in mm."""
SHIFT_RINGS = 1000.0
"""Shifts are this many rings apart. It is high, so that a long excursion is not taken for one."""

GROUTING = ("upper_middle_ratio", "lower_share", "grout_volume", "grout_pressure_difference")
HINGED = ("upper_middle_ratio", "water_content")
HINGES = (0.0, 1.0)
"""The line of a `HINGED` feature may bend at these standard deviations from its mean."""
FARTHEST = 4.0
"""A feature is clipped at this many standard deviations."""

PRIOR_SCALES = {
    **dict.fromkeys(("slope_change", "pitch_change", "tail_change"), 0.3),
    "water_content": 0.4,
    "ring_hours": 0.2,
    "upper_middle_ratio": 0.06,
}
"""These features are expected to have larger coefficients than a member's `prior_scale` allows."""
COVARIATE_SCALE = 0.2
"""A covariate is expected to matter too, since the user has chosen it."""
TRUSTED_READINGS = 70
"""With fewer stable readings than this, those larger scales are shrunk."""

KNOTS: dict[str, tuple[float, ...]] = {
    "upper_middle_ratio": (0.3, 0.7, 1.1, 1.5, 1.7, 1.9, 2.1, 2.6),
    "lower_share": (0.05, 0.2, 0.35),
    "grout_density": (1.4, 1.8, 2.2),
    "water_content": (5, 15, 25, 35, 50, 70),
    "compression_coefficient": (0, 0.2, 0.6, 1.5),
    "ring_hours": (1, 2, 3, 5, 12),
    "slope_change": (-40, 40),
    "pitch_change": (-0.25, 0.25),
    "tail_change": (-15, 15),
}
"""A prior's curve is straight between its knots, and level beyond them."""
SEGMENT_STD = 0.25
"""One segment of a curve is expected to add or take away this share of the usual uplift."""
FEWEST_FOR_PRIOR, FULL_WEIGHT = 50, 300
"""A drive needs 50 readings to join a prior. None counts for more than 300, since drives differ."""
PRIOR_ERROR = 0.35
"""What a prior's curve gives may be out by this share on the new drive."""


class Kernel(NamedTuple):
    """The covariance of two rings' residuals: a Matérn 3/2 term, a nugget and a slow drift.

    Length scales are in rings. Variances are shares of that of the first two terms together.
    """

    length_scale: float
    nugget: float
    drift_variance: float
    drift_length_scale: float

    def covariance(self, apart: Indices) -> Array:
        lags = np.arange(apart.max() + 1.0)
        matern = (1 + lags / self.length_scale) * np.exp(-lags / self.length_scale)
        drift = self.drift_variance * np.exp(-lags / self.drift_length_scale)
        by_lag: Array = (1 - self.nugget) * matern + drift
        by_lag[0] += self.nugget
        return by_lag[apart]


class Member(NamedTuple):
    kernel: Kernel
    prior_scale: float
    """A standardised feature's coefficient has this prior deviation, as a share of the kernel's."""


# Chosen on rings before 400 of the one public drive with surveys, and on simulator seeds below 10.
MEMBERS = (
    Member(Kernel(1.5, nugget=0.1, drift_variance=0.15, drift_length_scale=150), 0.015),
    Member(Kernel(1.5, nugget=0.2, drift_variance=0.4, drift_length_scale=25), 0.07),
    Member(Kernel(1.5, nugget=0.1, drift_variance=3.0, drift_length_scale=25), 0.07),
)


class LocalLevel(UpliftModel):
    about = "The default: the local level, departures from it, and early readings."
    prior_weights = (100.0, 10.0, 2.0, *(0.3 for _ in AVERAGES))
    naive_members = len(AVERAGES)
    smoothed = True
    members: tuple[Member, ...] = MEMBERS

    def _fit(self, known: Known) -> None:
        stable, covariates = known.stable[-FITTED_READINGS:], known.fused.covariates
        inputs, count = self.inputs(stable, stable.row), len(stable)
        lift = "net_buoyancy" if "net_buoyancy" in inputs else "grout_density"
        names = (*GROUTING, lift, *STEERING, *RISING, *FACE, *GROUND, *AGES, *covariates)
        self.features = varying(inputs, names)
        raw = matrix(inputs, self.features, count)
        self.mean, self.std = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
        # Each feature has a linear term, and a hinged one has one more for each hinge.
        hinged = np.flatnonzero(np.isin(self.features, HINGED))
        self.owner = np.concatenate((np.arange(len(self.features)), hinged.repeat(len(HINGES))))
        self.hinge = np.concatenate((np.full(len(self.features), -FARTHEST), HINGES * len(hinged)))
        self.centre = np.zeros(len(self.owner))
        self.centre = self._design(inputs, count).mean(axis=0)

        scales = PRIOR_SCALES | dict.fromkeys(covariates, COVARIATE_SCALE)
        scale = np.array([scales.get(name, 0.0) for name in self.features])
        # Over a few rings, any feature that wanders seems to go with the correlated residuals.
        scale *= min(count / TRUSTED_READINGS, 1.0) ** 2
        design = self._design(inputs, count)
        self._fit_prior(known.prior, inputs, stable.uplift)
        targets = stable.uplift - self._prior_terms(inputs, count).sum(axis=-1)
        fits = [
            _regress(
                _whitened(design, stable.row, target, member.kernel),
                np.maximum(scale, member.prior_scale) ** 2,
                self.owner,
            )
            for member, target in zip(self.members, targets, strict=True)
        ]
        by_member = map(np.array, zip(*fits, strict=True))
        self.intercept, self.coefficients, self.covariance, self.variance = by_member

    def _fit_prior(self, prior: PriorPart, inputs: Columns, uplift: Array) -> None:
        """Take up the prior from other drives. This model has none."""

    def _prior_terms(self, _inputs: Columns, count: int, /) -> Array:
        """Return (members, count, features): the mm that the prior's curves give."""
        return np.zeros((len(self.members), count, len(self.features)))

    def regression(self, inputs: Columns, count: int) -> Array:
        uplift = self.intercept[:, None] + self.coefficients @ self._design(inputs, count).T
        uplift += self._prior_terms(inputs, count).sum(axis=-1)
        return np.vstack((uplift, np.tile(self.intercept[0], (len(AVERAGES), count))))

    def level(self, known: Known, rows: Indices) -> Array:
        near = known[-KRIGED_READINGS:]
        fitted = self.regression(self.inputs(known, near.row), len(near))
        residuals = near.uplift - fitted[: len(self.members)]
        apart = np.abs(np.concatenate((near.row, rows))[:, None] - near.row)
        kernels = np.array([member.kernel.covariance(apart) for member in self.members])
        covariance = kernels * self.variance[:, None, None]
        noise = np.diag(near.variance + _outlier_variance(residuals[0]))
        among, across = covariance[:, : len(near)] + noise, covariance[:, len(near) :]
        averages = known.averages - self.intercept[0]
        kriged = _krige(residuals, near.row, among, across)
        return np.vstack((kriged, averages[:, None].repeat(len(rows), axis=1)))

    def shap(self, inputs: Columns, count: int) -> Array:
        """In an additive model a feature's SHAP value is its own term, less that term's mean."""
        terms = self.coefficients[:, None] * self._design(inputs, count)
        shap = terms @ (self.owner[:, None] == np.arange(len(self.features)))
        shap += self._prior_terms(inputs, count)
        return np.concatenate((shap, np.zeros((len(AVERAGES), *shap.shape[1:]))))

    def contrasts(self, inputs: Columns, count: int) -> tuple[Array, Array]:
        """Return (members, count) twice: each ring's mm more than the first, and its variance."""
        design = self._design(inputs, count)
        design = design - design[0]
        prior = self._prior_terms(inputs, count).sum(axis=-1)
        prior = prior - prior[:, :1]
        variance = ((design @ self.covariance) * design).sum(axis=-1) + (PRIOR_ERROR * prior) ** 2
        return self.coefficients @ design.T + prior, variance

    def _design(self, inputs: Columns, count: int) -> Array:
        standardised = (matrix(inputs, self.features, count) - self.mean) / self.std
        standardised[np.isnan(standardised)] = 0.0
        design: Array = np.maximum(np.minimum(standardised, FARTHEST)[:, self.owner], self.hinge)
        return design - self.centre


class LocalLevelWithPrior(LocalLevel):
    """The default with one more member, which starts from the prior's curves and fits the rest."""

    members = (MEMBERS[0], *MEMBERS)
    prior_weights = (400.0, *LocalLevel.prior_weights)

    def _fit_prior(self, prior: PriorPart, inputs: Columns, uplift: Array) -> None:
        # Net buoyancy is the density in another unit, and only the density carries over.
        names = tuple("grout_density" if name == "net_buoyancy" else name for name in self.features)
        self.curves = PriorCurves(prior, inputs, names, uplift)

    def _prior_terms(self, inputs: Columns, count: int) -> Array:
        terms = super()._prior_terms(inputs, count)
        terms[0] = self.curves.terms(inputs, count)
        return terms


class PriorCurves:
    """The prior's curves for the features that a new drive has, scaled to its own uplift."""

    def __init__(
        self, prior: PriorPart, inputs: Columns, names: tuple[str, ...], uplift: Array
    ) -> None:
        self.names = names
        segments, basis = _segments(inputs, names)
        equations = statistics_in(prior)["curves"].on(segments)
        precision = equations[:, :-1] + np.eye(len(segments)) / SEGMENT_STD**2
        self.coefficients = _root_mean_square(uplift) * np.linalg.solve(precision, equations[:, -1])
        self.centre = np.nanmean(basis, axis=0) if segments else np.zeros(0)
        owners = [[segment.split()[0] == name for name in names] for segment in segments]
        self.owners = np.reshape(owners, (len(segments), len(names))).astype(float)

    def terms(self, inputs: Columns, count: int) -> Array:
        """Return (count, names): each feature's term in mm, less its mean."""
        basis = _segments(inputs, self.names)[1].reshape(count, len(self.centre))
        terms: Array = np.nan_to_num(basis - self.centre) * self.coefficients @ self.owners
        return terms


def sufficient_statistics(known: Known) -> PriorPart:
    """Return what a drive adds to a prior: the normal equations of its curves."""
    stable = known.stable[-2 * FITTED_READINGS :]
    inputs = stable.features(stable.row, smoothed=True)
    segments, basis = _segments(inputs, varying(inputs, tuple(KNOTS)))
    if len(stable) < FEWEST_FOR_PRIOR or not segments:
        return {}
    basis = np.where(np.isnan(basis), np.nanmean(basis, axis=0), basis)
    white = _whitened(basis, stable.row, stable.uplift, MEMBERS[0].kernel)
    centred = white[:, 1:] - white[:, :1] @ np.linalg.lstsq(white[:, :1], white[:, 1:])[0]
    centred[:, -1] /= _root_mean_square(stable.uplift)
    design, target = centred[:, :-1], centred[:, -1]
    residuals = target - design @ np.linalg.lstsq(design, target, rcond=1e-3)[0]
    variance = (residuals @ residuals + 0.01) / max(len(residuals) - len(segments), 1)
    weight = min(FULL_WEIGHT / len(residuals), 1.0) / variance
    return as_part({"curves": SufficientStatistics(segments, weight * design.T @ centred)})


def _segments(inputs: Columns, names: tuple[str, ...]) -> tuple[tuple[str, ...], Array]:
    """Return the segments of some features' curves: their names, and how far along each ring is."""
    spans = [(name, *span) for name in names for span in pairwise(KNOTS.get(name, ()))]
    basis = [np.clip((inputs[name] - low) / (high - low), 0, 1) for name, low, high in spans]
    return tuple(f"{name} {low}" for name, low, _ in spans), np.transpose(basis)


def _root_mean_square(uplift: Array) -> float:
    return max(float(np.sqrt(np.mean(uplift**2))), 1.0)


def _whitened(design: Array, rows: Indices, uplift: Array, kernel: Kernel) -> Array:
    """Return a constant, the design and the uplift, freed of the correlation between rings."""
    covariance = kernel.covariance(np.abs(rows[:, None] - rows))
    covariance[np.diag_indices(len(rows))] += _outlier_variance(uplift) / _usual_step(uplift) ** 2
    columns = np.column_stack((np.ones(len(rows)), design, uplift))
    root = np.linalg.cholesky(covariance)
    return np.asarray(solve_triangular(root, columns, lower=True, check_finite=False), dtype=float)


def _regress(white: Array, hyperprior: Array, owner: Indices) -> tuple[float, Array, Array, float]:
    """Return the intercept, the coefficients, their covariance, and the kernel's variance.

    Each feature's prior variance is found by automatic relevance determination (MacKay's updates,
    with `hyperprior` as one more observation), so that many idle features do not shrink a few
    strong ones.
    """
    design, target = white[:, :-1], white[:, -1]
    gram, moments = design.T @ design, design.T @ target
    prior = hyperprior
    for _ in range(20):
        covariance = np.linalg.inv(gram + np.diag(np.append(0.0, 1 / prior[owner])))
        coefficients = covariance @ moments
        # One more reading, 3 mm out as surveys are, keeps a young drive from seeming exact.
        variance = float(target @ target - coefficients @ moments + 3.0**2) / len(white)
        determined = np.bincount(owner, 1 - np.diag(covariance)[1:] / prior[owner])
        squares = np.bincount(owner, coefficients[1:] ** 2)
        prior = (squares / variance + hyperprior) / (determined + 1)
    return coefficients[0], coefficients[1:], variance * covariance[1:, 1:], variance


def _krige(residuals: Array, read: Indices, among: Array, across: Array) -> Array:
    """Return (members, rings asked about): the level, by kriging that allows for sudden shifts.

    `residuals` is (members, readings), at the rows `read`. `among` is their covariance, and
    `across` their covariance with the rings asked about. A shift may begin at any reading, and
    each such change point counts by its posterior probability.
    """
    inverse = np.asarray(np.linalg.inv(among), dtype=float)
    weights: Array = (inverse @ residuals[..., None])[..., 0]
    # Column j of `steps` is the inverse times a step that begins at reading j.
    steps = _tail_sums(inverse)
    precision = np.einsum("mjj->mj", _tail_sums(steps.swapaxes(1, 2))) + SHIFT**-2
    size = _tail_sums(weights) / precision
    hazard = np.minimum(np.diff(read, prepend=read[0] - 1) / SHIFT_RINGS, 1.0)
    odds = np.log(hazard) + (size**2 * precision - np.log(precision * SHIFT**2)) / 2
    chance = np.exp(odds - np.logaddexp.reduce(odds, axis=1, initial=0.0)[:, None])
    level: Array = across @ weights[..., None] + (1 - across @ steps) @ (chance * size)[..., None]
    return level[..., 0]


def _tail_sums(values: Array) -> Array:
    """Return the sum from each place on the last axis to its end."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _usual_step(uplift: Array) -> float:
    """Return a robust scale of the steps between neighbours, in mm."""
    steps = np.sort(np.abs(np.diff(uplift, prepend=uplift[0])))
    return max(1.5 * float(steps[len(steps) // 2]), 1.0)


def _outlier_variance(uplift: Array) -> Array:
    """Return a variance that discounts any reading far from its neighbours, as a slip would be."""
    median = np.sort(sliding_window_view(np.pad(uplift, 2, mode="reflect"), 5), axis=1)[:, 2]
    excess: Array = np.maximum(np.abs(uplift - median) - 4 * _usual_step(uplift), 0.0)
    return 25 * excess**2
