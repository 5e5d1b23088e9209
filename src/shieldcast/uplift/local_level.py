"""The default: a local level, and departures from it that the features explain.

Stable uplift is taken as an additive function of the features, plus a level that drifts along the
drive, plus swells a few rings long, plus each ring's own scatter. Neighbours are alike, so a
feature is credited only with what it explains beyond that likeness (generalised least squares),
and what is left is carried forward from the latest readings, early ones included (kriging).

Each gives the change of uplift as a share of a drive's usual uplift, so that it holds for a small
ring and a large one. A curve is straight between its knots, and level beyond the last.
"""

from functools import cached_property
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

SHIFT = 15.0
"""The usual size of a sudden, lasting change of level, in mm."""

SHIFT_RINGS = 1000.0
"""The rings between two such changes. It is high, so that a long swell is not taken for one."""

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

PIECE = 0.25
"""How much of the usual uplift one piece of a curve is expected to add or take away."""

FULL_WEIGHT = 300
"""No drive counts for more than this many readings, since drives differ."""
FITTED_READINGS, NEAR_READINGS = 600, 80
PULLS = {
    **dict.fromkeys(("slope_change", "pitch_change", "tail_change"), 0.3),
    "water_content": 0.4,
    "ring_hours": 0.2,
    "upper_middle_ratio": 0.06,
}
"""The features that are expected to pull harder than the rest."""

GROUTING = ("upper_middle_ratio", "lower_share", "grout_volume", "grout_pressure_difference")
CURVED = ("upper_middle_ratio", "water_content")
BENDS = (0.0, 1.0)
"""A curved feature's line may bend at these standard deviations."""
TRUSTED_READINGS = 70
FEWEST_TO_TEACH = 50
LESSON_DOUBT = 0.35
"""The share by which an effect on other drives may be out on this one."""
FARTHEST = 4.0
"""Standard deviations past which a feature is not followed."""


class Kernel(NamedTuple):
    """How alike two rings are. Variances are shares of that of the swells and scatter together."""

    swell: float
    """Rings."""
    scatter: float
    drift: float
    drift_rings: float

    def between(self, apart: Indices) -> Array:
        rings = np.arange(apart.max() + 1.0)
        swells = (1 + rings / self.swell) * np.exp(-rings / self.swell)
        alike: Array = (1 - self.scatter) * swells + self.drift * np.exp(-rings / self.drift_rings)
        alike[0] += self.scatter
        return alike[apart]


def carried(left: Array, read: Indices, among: Array, across: Array) -> Array:
    """Return (members, rings asked about): the level, by kriging that allows for sudden shifts.

    `left` is (members, readings), at the rows `read`. `among` is its covariance, and `across` its
    covariance with the rings asked about. A shift may begin at any reading, and each such start
    counts by how well it explains them all.
    """
    inverse = np.asarray(np.linalg.inv(among), dtype=float)
    weights: Array = (inverse @ left[..., None])[..., 0]
    # Column j of `steps` is the inverse times a step that begins at reading j.
    steps = _from_each(inverse)
    precision = np.einsum("mjj->mj", _from_each(steps.swapaxes(1, 2))) + SHIFT**-2
    size = _from_each(weights) / precision
    hazard = np.minimum(np.diff(read, prepend=read[0] - 1) / SHIFT_RINGS, 1.0)
    odds = np.log(hazard) + (size**2 * precision - np.log(precision * SHIFT**2)) / 2
    chance = np.exp(odds - np.logaddexp.reduce(odds, axis=1, initial=0.0)[:, None])
    level: Array = across @ weights[..., None] + (1 - across @ steps) @ (chance * size)[..., None]
    return level[..., 0]


def _from_each(values: Array) -> Array:
    """Return the sum from each place on the last axis to its end."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]


def pieces(features: Columns, names: tuple[str, ...]) -> tuple[tuple[str, ...], Array]:
    """Return the pieces of some features' curves: their names, and how far along each ring is."""
    spans = [(name, *span) for name in names for span in pairwise(KNOTS.get(name, ()))]
    along = [np.clip((features[name] - low) / (high - low), 0, 1) for name, low, high in spans]
    return tuple(f"{name} {low}" for name, low, _ in spans), np.transpose(along)


def size_of(uplift: Array) -> float:
    return max(float(np.sqrt(np.mean(uplift**2))), 1.0)


def as_lesson(names: tuple[str, ...], white: Array, size: float) -> PriorPart:
    """`white` is a constant, the pieces and the uplift, freed of the likeness of neighbours."""
    rest = white[:, 1:] - white[:, :1] @ np.linalg.lstsq(white[:, :1], white[:, 1:])[0]
    rest[:, -1] /= size
    left = rest[:, -1] - rest[:, :-1] @ np.linalg.lstsq(rest[:, :-1], rest[:, -1], rcond=1e-3)[0]
    variance = (left @ left + 0.01) / max(len(left) - len(names), 1)
    weight = min(FULL_WEIGHT / len(left), 1.0) / variance
    return as_part({"curves": SufficientStatistics(names, weight * rest[:, :-1].T @ rest)})


class Curves:
    """The curves for the features that a new drive has, at its own size."""

    def __init__(
        self, part: PriorPart, features: Columns, names: tuple[str, ...], uplift: Array
    ) -> None:
        self.names = names
        self.pieces, along = pieces(features, names)
        equations = statistics_in(part)["curves"].on(self.pieces)
        firmness = equations[:, :-1] + np.eye(len(self.pieces)) / PIECE**2
        self.rises = size_of(uplift) * np.linalg.solve(firmness, equations[:, -1])
        self.usual = np.nanmean(along, axis=0) if self.pieces else np.zeros(0)

    def shares(self, features: Columns, count: int) -> Array:
        """Return (count, names): each feature's effect in mm, from its usual one."""
        along = pieces(features, self.names)[1].reshape(count, len(self.pieces))
        shares: Array = np.nan_to_num(along - self.usual) * self.rises @ self._owners
        return shares

    @cached_property
    def _owners(self) -> Array:
        owners = [[piece.split()[0] == name for name in self.names] for piece in self.pieces]
        return np.reshape(owners, (len(self.pieces), len(self.names))).astype(float)


# Chosen on rings before 400 of the one public drive with surveys, and on simulator seeds below 10.
MEMBERS = (
    (Kernel(swell=1.5, scatter=0.1, drift=0.15, drift_rings=150), 0.015),
    (Kernel(swell=1.5, scatter=0.2, drift=0.4, drift_rings=25), 0.07),
    (Kernel(swell=1.5, scatter=0.1, drift=3.0, drift_rings=25), 0.07),
)
"""From steady to restless, each with its pull: how far a standard deviation of a feature is
expected to move a ring, as a share of the swells, before there is any evidence."""


class LocalLevel(UpliftModel):
    about = "The default: the local level, departures from it, and early readings."
    prior = (100.0, 10.0, 2.0, *(0.3 for _ in AVERAGES))
    naive_members = len(AVERAGES)
    felt = True
    members: tuple[tuple[Kernel, float], ...] = MEMBERS

    def __init__(self, known: Known) -> None:
        stable = known.stable[-FITTED_READINGS:]
        features = stable.features(stable.row, self.felt)
        lift = "net_buoyancy" if "net_buoyancy" in features else "grout_density"
        self.features = varying(
            features, (*GROUTING, lift, *STEERING, *RISING, *FACE, *GROUND, *AGES)
        )
        raw = matrix(features, self.features, len(stable))
        self.middle, self.spread = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
        curved = np.flatnonzero(np.isin(self.features, CURVED))
        self.owner = np.concatenate((np.arange(len(self.features)), curved.repeat(len(BENDS))))
        self.bend = np.concatenate((np.full(len(self.features), -FARTHEST), BENDS * len(curved)))
        self.centre = np.zeros(len(self.owner))
        self.centre = self._terms(features, len(stable)).mean(axis=0)

        usual = np.array([PULLS.get(name, 0.0) for name in self.features])
        # Over a few rings, any feature that wanders seems to go with the swells.
        usual *= min(len(stable) / TRUSTED_READINGS, 1.0) ** 2
        terms = self._terms(features, len(stable))
        self.learn_lessons(known, features, stable.uplift)
        rests = stable.uplift - self.given(features, len(stable)).sum(axis=-1)
        fits = [
            _regress(
                _whitened(terms, stable.row, rest, each), np.maximum(usual, pull) ** 2, self.owner
            )
            for (each, pull), rest in zip(self.members, rests, strict=True)
        ]
        self.mean, self.slopes, self.doubt, self.variance = map(np.array, zip(*fits, strict=True))

    def learn_lessons(self, known: Known, features: Columns, uplift: Array) -> None:
        """Take up what other drives teach. This model stands alone."""

    def given(self, features: Columns, count: int) -> Array:
        """Return (members, count, features): the effects that are taken from other drives."""
        return np.zeros((len(self.members), count, len(self.features)))

    def effect(self, features: Columns, count: int) -> Array:
        effect = self.mean[:, None] + self.slopes @ self._terms(features, count).T
        effect += self.given(features, count).sum(axis=-1)
        return np.vstack((effect, np.tile(self.mean[0], (len(AVERAGES), count))))

    def level(self, known: Known, rows: Indices) -> Array:
        near = known[-NEAR_READINGS:]
        effect = self.effect(known.features(near.row, self.felt), len(near))
        left = near.uplift - effect[: len(self.members)]
        apart = np.abs(np.concatenate((near.row, rows))[:, None] - near.row)
        alike = (
            np.array([each.between(apart) for each, _ in self.members])
            * self.variance[:, None, None]
        )
        among = alike[:, : len(near)] + np.diag(near.variance + _wildness(left[0]))
        level = carried(left, near.row, among, alike[:, len(near) :])
        averages = np.array([known.recent(count) for count in AVERAGES]) - self.mean[0]
        return np.vstack((level, averages[:, None].repeat(len(rows), axis=1)))

    def shares(self, features: Columns, count: int) -> Array:
        """In an additive model a feature's SHAP value is its own term, less that term's mean."""
        parts = self.slopes[:, None] * self._terms(features, count)
        shares = parts @ (self.owner[:, None] == np.arange(len(self.features)))
        shares += self.given(features, count)
        return np.concatenate((shares, np.zeros((len(AVERAGES), *shares.shape[1:]))))

    def change(self, features: Columns, count: int) -> tuple[Array, Array]:
        """Return (members, count) twice: each ring's effect less the first's, and its variance."""
        terms = self._terms(features, count)
        terms = terms - terms[0]
        given = self.given(features, count).sum(axis=-1)
        given = given - given[:, :1]
        doubt = ((terms @ self.doubt) * terms).sum(axis=-1) + (LESSON_DOUBT * given) ** 2
        return self.slopes @ terms.T + given, doubt

    def _terms(self, features: Columns, count: int) -> Array:
        size = (matrix(features, self.features, count) - self.middle) / self.spread
        size[np.isnan(size)] = 0.0
        terms: Array = np.maximum(np.minimum(size, FARTHEST)[:, self.owner], self.bend)
        return terms - self.centre


class LocalLevelWithPrior(LocalLevel):
    """It has one more member, which starts from other drives' curves and learns what differs."""

    members = (MEMBERS[0], *MEMBERS)
    prior = (400.0, *LocalLevel.prior)

    def learn_lessons(self, known: Known, features: Columns, uplift: Array) -> None:
        # Net buoyancy is the density in another unit, and only the density carries over.
        names = tuple(name.replace("net_buoyancy", "grout_density") for name in self.features)
        self.curves = Curves(known.lessons, features, names, uplift)

    def given(self, features: Columns, count: int) -> Array:
        given = super().given(features, count)
        given[0] = self.curves.shares(features, count)
        return given


def sufficient_statistics(known: Known) -> PriorPart:
    """Return what a drive's stable readings teach other drives."""
    stable = known.stable[-2 * FITTED_READINGS :]
    features = stable.features(stable.row, felt=True)
    names, along = pieces(features, varying(features, tuple(KNOTS)))
    if len(stable) < FEWEST_TO_TEACH or not names:
        return {}
    along = np.where(np.isnan(along), np.nanmean(along, axis=0), along)
    white = _whitened(along, stable.row, stable.uplift, MEMBERS[0][0])
    return as_lesson(names, white, size_of(stable.uplift))


def _whitened(terms: Array, rows: Indices, uplift: Array, likeness: Kernel) -> Array:
    """Return a constant, the terms and the uplift, with the likeness of neighbours taken out."""
    alike = likeness.between(np.abs(rows[:, None] - rows))
    alike[np.diag_indices(len(rows))] += _wildness(uplift) / (_roughness(uplift) ** 2)
    columns = np.column_stack((np.ones(len(rows)), terms, uplift))
    white = solve_triangular(np.linalg.cholesky(alike), columns, lower=True, check_finite=False)
    return np.asarray(white, dtype=float)


def _regress(white: Array, pull: Array, owner: Indices) -> tuple[float, Array, Array, float]:
    """Return the mean, the slopes, their covariance, and the variance of swells and scatter.

    Each feature's prior variance is learned (MacKay's updates, with `pull` as one more
    observation), so that a few strong causes are not held back by many idle ones.
    """
    normal, moments = white[:, :-1].T @ white[:, :-1], white[:, :-1].T @ white[:, -1]
    reach = pull
    for _ in range(20):
        doubt = np.linalg.inv(normal + np.diag(np.append(0.0, 1 / reach[owner])))
        slopes = doubt @ moments
        # One more reading, 3 mm out as surveys are, keeps a young drive from seeming exact.
        variance = float(white[:, -1] @ white[:, -1] - slopes @ moments + 3.0**2) / len(white)
        settled = np.bincount(owner, 1 - np.diag(doubt)[1:] / reach[owner])
        reach = (np.bincount(owner, slopes[1:] ** 2) / variance + pull) / (settled + 1)
    return slopes[0], slopes[1:], variance * doubt[1:, 1:], variance


def _roughness(uplift: Array) -> float:
    """Return the usual step between neighbours, in mm."""
    steps = np.sort(np.abs(np.diff(uplift, prepend=uplift[0])))
    return max(1.5 * float(steps[len(steps) // 2]), 1.0)


def _wildness(uplift: Array) -> Array:
    """Return a variance that discounts any reading far from its neighbours, as a slip would be."""
    around = np.sort(sliding_window_view(np.pad(uplift, 2, mode="reflect"), 5), axis=1)[:, 2]
    wild: Array = np.maximum(np.abs(uplift - around) - 4 * _roughness(uplift), 0.0) ** 2
    return 25 * wild
