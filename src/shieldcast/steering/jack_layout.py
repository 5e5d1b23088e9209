"""Where the jack groups sit, learned from how the shield turns, and checked against drive.toml.

A shield turns away from a group that pushes harder. So in each plane, the change of the lead (head
less tail) is regressed on every group's share of the thrust. Crews react to the ground, so the past
of both planes and of the shares is controlled for, and Huber's weights discount the lurches. No
layout enters this regression.

Crews move groups together, which leaves single coefficients weakly identified. They are therefore
never read off. Each layout that a site might have predicts them all, up to the two planes' gains,
and the layouts are compared by their marginal likelihood.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from shieldcast.arrays import Array, Mask, shortest_turn
from shieldcast.geometry.cross_section import even_bearings, jack_levers
from shieldcast.phrases import Phrase, sentences
from shieldcast.steering.identification import HUBER
from shieldcast.steering.track import delayed

FEWEST_RINGS = 15
SLOW_RINGS = 15
"""The slow means are taken over this many rings."""
LEAP = 8.0
"""A turn of more than this many times the upper quartile is left out."""
DISCREPANCY = 0.05
"""On a shield of six groups, each one's lever may miss the right layout's by this variance. Wrong
areas, friction and uneven ground then never add up to a case against it, however long the log."""
GAINS = np.geomspace(1, 64, 15)
"""The gains are integrated over this grid, in standard errors."""
LOG_GAIN_RATIO_STD = 0.6
"""The two planes' gains differ by this standard deviation, in their logarithm."""

HARMLESS = 25.0
"""A layout that sends no advice more than this many degrees astray is as good as the right one."""
REFUTED, CONFIRMED, SINGLED_OUT = 0.01, 0.98, 0.9
"""These posterior probabilities refute drive.toml, confirm it, and single out another layout."""


@dataclass(frozen=True)
class JackLayout:
    """What the log says about the jack groups' positions in drive.toml.

    Attributes
    ----------
    state : {"agrees", "disagrees", "unknown"}
        Whether the shield turns as those positions say. No advice is given while it disagrees.
    clock : tuple of float or None
        The clock positions that the log supports best, as for ``machine.jack_clock``. It is None
        while the state is unknown, and where no usual layout fits.
    probability : float
        The posterior probability, from even odds, that drive.toml's positions send no advice more
        than 25° astray. Below a half, they are in doubt, though the state may still be unknown.
    sentence : str
        The finding, with its cause and the line to put in drive.toml.

    Examples
    --------
    Group 1 of this shield is on the right, where drive.toml has it at the crown.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> pressures = rng.normal(100, 10, (80, 4))
    >>> turns = 0.2 * (pressures[:, [2, 1]] - pressures[:, [0, 3]]) + rng.normal(size=(80, 2))
    >>> head, tail = turns.cumsum(axis=0), np.zeros((80, 2))
    >>> layout = JackLayout.learn(head, tail, pressures, [0, 90, 180, 270], [1, 1, 1, 1], 1.0)
    >>> layout.state, layout.clock
    ('disagrees', (3.0, 6.0, 9.0, 12.0))
    """

    state: Literal["agrees", "disagrees", "unknown"]
    clock: tuple[float, ...] | None
    probability: float
    sentence: str

    @classmethod
    def learn(
        cls,
        head: Array,
        tail: Array,
        pressures: Array,
        bearings: ArrayLike,
        areas: ArrayLike,
        spacing: float,
        known: Array | None = None,
    ) -> Self:
        """Check the groups' positions against stations of a track, in which NaN is unknown.

        Parameters
        ----------
        head, tail : ndarray
            The deviations as (stations, 2), in mm right and up.
        pressures : ndarray
            The groups' pressures as (stations, groups), in bar.
        bearings, areas : array_like
            Each group's degrees clockwise from the crown, and its piston area, from drive.toml.
        spacing : float
            The rings from one station to the next.
        known : ndarray, optional
            Other causes of the turn into each station, as (stations, 2, causes) in any units.

        Returns
        -------
        JackLayout
        """
        candidates = _Candidates.around(tuple(np.asarray(bearings, dtype=float).tolist()))
        force = pressures * np.asarray(areas)
        total = force.sum(axis=1, keepdims=True)
        shares = force / np.where((total > 0) & (force >= 0).all(axis=1)[:, None], total, np.nan)
        posterior = candidates.posterior(_regress(head, tail, shares, spacing, known))
        probability = float(posterior[candidates.harmless].sum())

        said: str
        if posterior[0] < REFUTED:
            best = int(posterior.argmax())
            clock = _clock(candidates.bearings[best]) if best < len(candidates.bearings) else None
            said = _disagreement(candidates.causes[best], clock, posterior[best] > SINGLED_OUT)
            return cls("disagrees", clock, probability, said)
        if probability > CONFIRMED:
            said = Phrase("The shield turns as the jack groups' positions in drive.toml say.")
            return cls("agrees", _clock(candidates.bearings[0]), probability, said)
        said = Phrase("The log cannot yet confirm the jack groups' positions in drive.toml.")
        if probability < 0.5:
            said = Phrase(
                "The jack groups may not be where drive.toml has them, though the log cannot yet "
                "show it. Check machine.jack_clock and the deviations' signs."
            )
        return cls("unknown", None, probability, said)


class _Likelihood(NamedTuple):
    """The Gaussian log likelihood of the groups' coefficients b: score·b - b·information·b / 2."""

    information: Array
    """The shape is (timings, planes, groups, groups)."""
    score: Array
    """The shape is (timings, planes, groups)."""


def _regress(
    head: Array, tail: Array, shares: Array, spacing: float, known: Array | None
) -> _Likelihood | None:
    """Regress the turn on the shares, or return None if there is too little of either.

    There are two timings. In logs by ring, the turn shows in the ring whose thrust caused it. From
    one station's mean to the next, or on a sluggish shield, half is due to the station before.
    """
    head = np.where(_leaps(head - tail)[:, None], np.nan, head)
    lead = head - tail
    turn, moves = lead - delayed(lead), shares - delayed(shares)
    rows = np.isfinite(turn).all(axis=1) & np.isfinite(moves).all(axis=1)
    if rows.sum() * spacing < FEWEST_RINGS:
        return None
    move = np.linalg.norm(moves[rows], axis=1)
    unit = turn[rows].std(axis=0)[:, None]
    if min(move.mean(), unit.min()) < 1e-9:
        return None

    # Only the two main patterns of pressure are followed further back, which saves coefficients.
    patterns = shares @ np.linalg.eigh(moves[rows].T @ moves[rows])[1][:, -2:]
    levels = np.hstack((lead, head, patterns))
    slow = _trailing_mean(levels, round(SLOW_RINGS / spacing))
    earlier = delayed(np.hstack((turn, patterns, slow)))
    controls = delayed(np.hstack((turn, head - delayed(head), lead, head, earlier)))
    if known is not None:
        causes = known.reshape(len(known), -1)
        controls = np.hstack((controls, causes, delayed(causes)))
    # On these scales, every control's coefficient can have a standard normal prior.
    controls, turn = _standardised(controls[rows]), _standardised(turn[rows])
    now, before = (_centred(each[rows]) / move.mean() for each in (shares, delayed(shares)))

    # A pressure gauge's glitch would have great leverage, so Mallows's weights bound it.
    usual = 3 * move.mean()
    bounded = (usual / np.maximum(move, usual)) ** 2
    ones = np.ones((len(turn), 1))
    weights = _robust_weights(np.hstack((now, before, controls, ones)), turn, bounded)
    timings = ((now, before, controls, ones), ((now + before) / 2, controls, ones))
    parts = [_partial(np.hstack(each), turn, weights, shares.shape[1]) for each in timings]
    information, score = (np.stack(each) for each in zip(*parts, strict=True))
    # The planes' gains are compared with each other, so they go back to one unit.
    return _Likelihood(information / unit[..., None] ** 2, score / unit)


def _leaps(lead: Array) -> Mask:
    """Mark the stations that are reached by a turn so large that it must be a glitch."""
    sizes = np.linalg.norm(lead - delayed(lead), axis=1)
    known = np.sort(sizes[np.isfinite(sizes)])
    leaps: Mask = sizes > (LEAP * known[len(known) * 3 // 4] if len(known) else np.inf)
    return leaps


def _robust_weights(inputs: Array, turn: Array, bounded: Array) -> Array:
    """Return (planes, rows): Huber's weights over the residual variance, from a ridge fit.

    The residuals are leave-one-out, since a short log has nearly as many coefficients as rows.
    """

    def huber(errors: Array) -> Array:
        sizes = np.abs(errors)
        # On a display of whole millimetres, most errors can be next to zero.
        scale = np.maximum(1.48 * np.median(sizes, axis=1), sizes.mean(axis=1))[:, None] + 1e-3
        weights: Array = bounded / np.maximum(sizes / (HUBER * scale), 1) / scale**2
        return weights

    weights = huber(turn.T)
    for _ in range(2):
        weighted = inputs.T * weights[:, None]
        solver = np.linalg.inv(weighted @ inputs + np.eye(inputs.shape[1])) @ weighted
        fitted = (inputs @ (solver @ turn.T[..., None]))[..., 0]
        weights = huber((turn.T - fitted) / (1 - np.einsum("rc,pcr->pr", inputs, solver)))
    return weights


def _partial(inputs: Array, turn: Array, weights: Array, groups: int) -> tuple[Array, Array]:
    """Return the first inputs' information and score, with the rest integrated out."""
    weighted = inputs.T * weights[:, None]
    gram = np.concatenate((weighted @ inputs, weighted @ turn.T[..., None]), axis=-1)
    own, rest = gram[:, :groups], gram[:, groups:]
    explained = np.linalg.solve(rest[..., groups:-1] + np.eye(rest.shape[1]), rest)
    left = own - own[..., groups:-1] @ explained
    return left[..., :groups], left[..., -1]


def _trailing_mean(values: Array, span: int) -> Array:
    known = np.isfinite(values)
    sums = np.stack((np.where(known, values, 0.0), known)).cumsum(axis=1)
    sums[:, span:] = sums[:, span:] - sums[:, :-span]
    mean: Array = sums[0] / np.where(sums[1], sums[1], np.nan)
    return mean


def _centred(values: Array) -> Array:
    """Return each column less its mean, and zero where it is unknown."""
    known = np.isfinite(values)
    mean = np.where(known, values, 0.0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.where(known, values - mean, 0.0)


def _standardised(values: Array) -> Array:
    centred = _centred(values)
    scaled: Array = centred / np.maximum(centred.std(axis=0), 1e-9)
    return scaled


@dataclass(frozen=True)
class _Candidates:
    """The layouts that are compared. The first is drive.toml's, and the last is any other at all.

    That last has no row in `bearings`, and its levers are random, with a mean of zero.
    """

    bearings: Array
    levers: Array
    causes: tuple[str, ...]
    prior: Array
    harmless: Mask

    @staticmethod
    @lru_cache(maxsize=8)
    def around(stated: tuple[float, ...]) -> "_Candidates":
        """Return drive.toml's layout, at even odds with all the usual mistakes together."""
        listed = np.array(stated)
        found = {_clock(listed): (listed, 0.0, "")}
        for bearings, weight, cause in _mistakes(listed):
            found.setdefault(_clock(bearings), (bearings, weight, cause))
        layouts, weights, causes = zip(*found.values(), strict=True)
        levers = np.array([jack_levers(each) for each in layouts])
        prior = np.array([*weights, 1.0])
        prior[0] = prior.sum()
        return _Candidates(
            bearings=np.array(layouts),
            levers=np.vstack((levers, 0 * levers[:1])),
            causes=(*causes, ""),
            prior=prior / prior.sum(),
            harmless=np.append(_astray(levers) <= HARMLESS, False),
        )

    def posterior(self, likelihood: _Likelihood | None) -> Array:
        """Return each layout's probability, with the gains and the timing integrated out.

        In a plane, the coefficients are normal about -gain · lever. Their variance is the same for
        every group, so along the information's eigenvectors the integral is a product.
        """
        if likelihood is None:
            return self.prior
        information, vectors = np.linalg.eigh(likelihood.information)
        information = np.maximum(information, 0.0)[:, :, None]
        score = likelihood.score[:, :, None] @ vectors
        levers = self.levers.transpose(2, 0, 1) @ vectors
        groups = levers.shape[-1]
        best = information.max(axis=-1, keepdims=True).mean(axis=1, keepdims=True)
        gain = GAINS[:, None] / np.sqrt(best * groups / 2)

        def evidence(levers: Array, variance: float) -> Array:
            """Return the log marginal likelihood as (timings, planes, layouts, gains)."""
            spread = variance * gain**2
            shrunk = 1 / (1 + spread * information)
            common = (spread * shrunk * score**2 + np.log(shrunk)).sum(axis=-1)[:, :, None] / 2
            linear, square = gain * shrunk * score, gain**2 * shrunk * information / 2
            total: Array = common - levers @ linear.mT - levers**2 @ square.mT
            return total

        # More groups average out their discrepancies, which must not make the direction surer.
        usual = evidence(levers[:, :, :-1], DISCREPANCY * groups / 6)
        logs = np.concatenate((usual, evidence(levers[:, :, -1:], 0.5 + DISCREPANCY)), axis=2)
        peak = logs.max(axis=-1, keepdims=True)
        horizontal, vertical = np.exp(logs - peak).swapaxes(0, 1)
        alike = np.exp(-0.5 * (np.log(GAINS / GAINS[:, None]) / LOG_GAIN_RATIO_STD) ** 2)
        joint = np.log((horizontal @ alike * vertical).sum(axis=-1)) + peak.sum(axis=(1, 3))
        odds = self.prior * np.exp(joint - joint.max()).sum(axis=0)
        posterior: Array = odds / odds.sum()
        return posterior


def _mistakes(stated: Array) -> Iterator[tuple[Array, float, str]]:
    """Yield what the bearings may really be, with a prior weight and the cause in words.

    Where several mistakes come to the same layout, the first names it.
    """
    groups = len(stated)
    mirrored = Phrase(
        "Either the groups are numbered the other way round, as happens when they are counted "
        "facing the tail, or the log counts left as positive. The log cannot tell which. If it is "
        "the sign, set sign = -1 for the horizontal deviations under [columns] instead."
    )
    yield -stated, 3.0, mirrored
    upside_down = Phrase(
        "Either top and bottom are exchanged, or the log counts down as positive. The log cannot "
        "tell which. If it is the sign, set sign = -1 for the vertical deviations under [columns] "
        "instead."
    )
    yield 180 - stated, 2.0, upside_down
    opposite = Phrase(
        "Either every group sits opposite its listed position, or the log counts left and down as "
        "positive. The log cannot tell which. If it is the signs, set sign = -1 for all the "
        "deviations under [columns] instead."
    )
    yield stated + 180, 2.0, opposite

    order = np.argsort(stated % 360)
    for places in range(1, groups):
        # The groups need not be evenly spaced, so each takes a neighbour's own position.
        shifted = stated[np.roll(order, -places)][np.argsort(order)]
        weight = 3.0 if places in (1, groups - 1) else 1.0
        yield shifted, weight, _turned(360 * places / groups, groups)
    for degrees in np.arange(1, 2 * groups) * 180 / groups:
        yield stated + degrees, 2 / groups, _turned(degrees, groups)
    reversed_ = Phrase(
        "The groups seem to be numbered the other way round, from another start. A log that counts "
        "left or down as positive can look the same, so check the deviations' signs too."
    )
    for half_places in range(1, 2 * groups):
        yield half_places * 180 / groups - stated, (2 if half_places % 2 else 4) / groups, reversed_

    for first, second in combinations(range(groups), 2):
        swapped = stated.copy()
        swapped[[first, second]] = stated[[second, first]]
        cause = Phrase(
            "Groups {first} and {second} seem to be swapped.", first=first + 1, second=second + 1
        )
        yield swapped, 6 / groups**2, cause

    reordered = Phrase("The groups seem to be numbered in another order.")
    even = np.array(even_bearings(groups))
    yield even, 2.0, reordered
    if groups == 4:
        # Panels often list top, bottom, left and right, or the four quadrants row by row.
        yield np.array([0.0, 180.0, 270.0, 90.0]), 2.0, reordered
        for bearings in permutations(even):
            yield np.array(bearings), 0.2, reordered
            yield np.array(bearings) + 45, 0.05, reordered
    for degrees in np.arange(2 * groups) * 180 / groups:
        yield degrees + even, 0.5 / groups, reordered
        yield degrees - even, 0.5 / groups, reordered


def _turned(degrees: float, groups: int) -> Phrase:
    turn = float(shortest_turn(np.array(degrees)))
    places = round(abs(turn) * groups / 360, 1)
    named = {0.5: Phrase("half a place"), 1.0: Phrase("one place")}
    return Phrase(
        "The groups seem to sit {places} round, {degrees}° {way} of their listed positions.",
        places=named.get(places, Phrase("{count} places", count=f"{places:g}")),
        degrees=round(abs(turn)),
        way=Phrase("clockwise") if turn > 0 else Phrase("anticlockwise"),
    )


def _astray(levers: Array) -> Array:
    """Return, for each layout, the most degrees by which a move planned for the first misses."""
    wanted = jack_levers(even_bearings(24))
    moved = wanted @ np.linalg.pinv(levers[0] - levers[0].mean(axis=0)) @ levers
    along = (moved * wanted).sum(axis=-1)
    across = moved[..., 0] * wanted[:, 1] - moved[..., 1] * wanted[:, 0]
    worst: Array = np.degrees(np.abs(np.arctan2(across, along))).max(axis=1)
    return worst


def _clock(bearings: Array) -> tuple[float, ...]:
    return tuple(round(bearing / 30 % 12, 2) or 12.0 for bearing in bearings.tolist())


def _disagreement(cause: str, clock: tuple[float, ...] | None, singled_out: bool) -> str:
    finding = Phrase("The shield does not turn as the jack groups' positions in drive.toml say.")
    if clock is None:
        remedy = Phrase(
            "No usual layout fits the log. Check which column holds each group's pressure, the "
            "deviations' signs, and machine.jack_clock."
        )
        return sentences(finding, remedy)
    remedy = Phrase(
        "Check the positions on the machine, and if they match, put this under [machine]: {line}",
        line=f"jack_clock = [{', '.join(f'{hours:g}' for hours in clock)}]",
    )
    doubt = None if singled_out else Phrase("Other layouts fit the log nearly as well.")
    lacking = Phrase(
        "A group that is missing from the log, or a swap of head and tail, can look the same."
    )
    return sentences(finding, cause, doubt, lacking, remedy)
