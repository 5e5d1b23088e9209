"""The advice replayed on a drive's own ground, and scored beside the crews and a rule of thumb."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Array
from shieldcast.channels import PLANES
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase, sentences
from shieldcast.scoring.metrics import Trust, block_bootstrap
from shieldcast.steering.helms import AdviceHelm, RuleOfThumb, Steered
from shieldcast.steering.instructions import PanelUnit
from shieldcast.steering.replay import CASES, SETTLING_RINGS, Plant
from shieldcast.steering.response import FEWEST_RINGS
from shieldcast.steering.situation import Situation
from shieldcast.steering.track import Track, delayed
from shieldcast.tasks import Progress

REPLAYED_RINGS, FEWEST_SCORED = 100, 15

ALIKE = 0.5
"""A crew's move is as advised, or the opposite, if the cosine between the two is beyond this."""
OUTCOME_RINGS = 3


@dataclass(frozen=True)
class SteeringScore:
    """How one way of steering did.

    Attributes
    ----------
    rms : float
        The root mean square of the four deviations from the target line, in mm.
    worst : float
        The largest of them, in mm.
    movement : float
        The change of a group's pressure at a constant thrust, in bar a ring on average.
    """

    rms: float
    worst: float
    movement: float


@dataclass(frozen=True)
class ReplayedCase:
    """The replay under one plausible response of the shield.

    Attributes
    ----------
    gain : float
        The factor on the fitted gain.
    leak : float
        The share of the added head less tail that the ground takes back in a ring.
    advice, rule_of_thumb : SteeringScore
        How each did.
    """

    gain: float
    leak: float
    advice: SteeringScore
    rule_of_thumb: SteeringScore


@dataclass(frozen=True)
class CrewMoves:
    """What really followed some of the crews' own moves, over the next three rings.

    Nothing here is replayed, and it is no experiment: crews react to what they see within a ring.

    Attributes
    ----------
    count : int
        The number of such moves.
    turn, turn_error : float or None
        The mean head less tail gained the way that the advice wanted, in mm a ring, and its
        standard error. They are None with fewer than two moves.
    change, change_error : float or None
        The same for the change of the four deviations' RMS, in mm. Below zero, the shield came
        nearer the target line.
    """

    count: int
    turn: float | None = None
    turn_error: float | None = None
    change: float | None = None
    change_error: float | None = None

    @classmethod
    def of(cls, outcomes: Array) -> Self:
        """Summarise (moves, 2): each move's turn and change."""
        outcomes = outcomes[np.isfinite(outcomes).all(axis=1)]
        if (count := len(outcomes)) < 2:
            return cls(count)
        errors = outcomes.std(axis=0, ddof=1) / np.sqrt(count)
        return cls(count, *np.transpose([outcomes.mean(axis=0), errors]).ravel().tolist())


@dataclass(frozen=True)
class SteeringBacktest:
    """The advice, replayed on the drive's own ground.

    Attributes
    ----------
    simulated : bool
        Whether the drive is simulated.
    first_ring, last_ring : int or None
        The rings that are scored, if the log numbers them. The replay begins 15 rings earlier.
    per_ring : dict
        The replay's own gain by plane, in the terms of `PlaneResponse.per_ring`.
    crews : SteeringScore
        How the crews did.
    cases : list of ReplayedCase
        The central response first, and then the corners of the range.
    answers : dict
        The shares of the central replay's answers that were ``"change"``, ``"leave it"``,
        ``"direction"`` and ``"none"``. With the last two, the crews steered.
    as_advised, opposite : CrewMoves
        What followed where the crew moved the thrust as the advice would have, and the other way.
    trust : Trust
        Whether the advice beat both the crews and the rule of thumb, beyond luck.
    panel : PanelUnit
        The unit in which the machine shows its pressures. The scores are in bar.

    Examples
    --------
    >>> _ = shieldcast.simulate("west", rings=61, seed=1)
    >>> backtest = shieldcast.backtest_steering("west")
    >>> backtest.cases[0].advice.rms < backtest.crews.rms
    True
    """

    simulated: bool
    first_ring: int | None
    last_ring: int | None
    per_ring: dict[str, float]
    crews: SteeringScore
    cases: list[ReplayedCase]
    answers: dict[str, float]
    as_advised: CrewMoves
    opposite: CrewMoves
    trust: Trust
    panel: PanelUnit

    @classmethod
    def of(
        cls, situation: Situation, first: int | None, progress: Progress, *, simulated: bool
    ) -> Self:
        """Replay from the ring `first`, or from as soon after it as advice could begin."""
        stations, spacing = situation.stations, situation.spacing
        start, scored = _span(situation, first)
        plant = _plant(situation)
        adviser = AdviceHelm(situation, start, progress)
        drives = (
            Steered.as_recorded(stations, 1),
            Steered.by(RuleOfThumb(situation, plant, start), situation, plant, start),
            Steered.by(adviser, situation, plant, start),
        )
        (by_crews,), by_rule, by_advice = (
            _score(each, stations, spacing, scored) for each in drives
        )
        squares = np.column_stack([each.squares(stations)[scored:, 0] for each in drives])
        cases = [
            ReplayedCase(*case, advice, rule)
            for case, advice, rule in zip(CASES, by_advice, by_rule, strict=False)
        ]
        answers = {name: count / adviser.answers.total() for name, count in adviser.answers.items()}
        alike, outcomes = _crews_moves(situation, adviser.called)
        return cls(
            simulated,
            first_ring=situation.until(scored + 1).ring,
            last_ring=situation.ring,
            per_ring=dict(zip(PLANES, (0.1 * plant.gain / spacing).tolist(), strict=True)),
            crews=by_crews,
            cases=cases,
            answers=answers,
            as_advised=CrewMoves.of(outcomes[alike > ALIKE]),
            opposite=CrewMoves.of(outcomes[alike < -ALIKE]),
            trust=_trust(by_crews, cases, squares, spacing, answers),
            panel=PanelUnit.of(situation.settings, situation.jacks),
        )

    def frame(self) -> pl.DataFrame:
        """Return the scores as a table.

        Returns
        -------
        polars.DataFrame
            A row for the crews, and one for the advice and for the rule of thumb in each case.

        Examples
        --------
        >>> _ = shieldcast.simulate("west", rings=61, seed=1)
        >>> shieldcast.backtest_steering("west").frame().columns
        ['who', 'gain', 'leak', 'rms', 'worst', 'movement']
        """
        rows = [{"who": "crews", "gain": None, "leak": None} | asdict(self.crews)]
        for case in self.cases:
            for who, score in (("advice", case.advice), ("rule of thumb", case.rule_of_thumb)):
                rows.append({"who": who, "gain": case.gain, "leak": case.leak} | asdict(score))
        return pl.DataFrame(rows)


def _span(situation: Situation, first: int | None) -> tuple[int, int]:
    """Return the first station that is steered, and the first that is scored."""
    stations, spacing = situation.stations, situation.spacing
    if reason := situation.why_unfit():
        raise NotEnoughDataError(Phrase("Steering cannot be replayed. {reason}", reason=reason))
    asked = len(stations) - round(REPLAYED_RINGS / spacing)
    if first is not None:
        asked = int(np.argmax(stations.ring >= first))
    start = max(asked, round(FEWEST_RINGS / spacing))
    scored = start + round(SETTLING_RINGS / spacing)
    if stations[scored:].sound.sum() * spacing < FEWEST_SCORED:
        raise NotEnoughDataError(
            Phrase(
                "Replaying the steering takes {fewest} rings with sound readings, after {before} "
                "to learn from.",
                fewest=SETTLING_RINGS + FEWEST_SCORED,
                before=FEWEST_RINGS,
            )
        )
    return start, scored


def _plant(situation: Situation) -> Plant:
    plant, layout = Plant.fit(situation.stations, situation.response), situation.jack_layout
    if layout.state == "disagrees":
        raise NotEnoughDataError(
            Phrase("Steering cannot be replayed. {reason}", reason=layout.sentence)
        )
    if not plant.is_plausible:
        unseen = Phrase(
            "Steering cannot be replayed, since the log does not show the shield "
            "turning away from its thrust."
        )
        raise NotEnoughDataError(
            sentences(unseen, layout.sentence if layout.probability < 0.5 else None)
        )
    return plant


def _crews_moves(situation: Situation, called: Array) -> tuple[Array, Array]:
    """Return the cosine between each crew's move and the one called for, and what followed it."""
    stations, later = situation.stations, round(OUTCOME_RINGS / situation.spacing)

    def unit(vectors: Array) -> Array:
        sizes = np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / np.where(sizes > 0, sizes, np.nan)

    def gained(values: Array) -> Array:
        """Return what is gained from the station before each move to `later` stations on."""
        return delayed(values[::-1], later - 1)[::-1] - delayed(values)

    way, off = unit(called), np.sqrt(Steered.as_recorded(stations, 1).squares(stations)[:, 0])
    turn = -np.vecdot(gained(stations.lead), way) / OUTCOME_RINGS
    alike = np.vecdot(unit(stations.centre - delayed(stations.centre)), way)
    return alike, np.column_stack((turn, gained(off)))


def _score(steered: Steered, stations: Track, spacing: float, first: int) -> list[SteeringScore]:
    """Score each case from the station `first`."""
    rms = np.sqrt(np.nanmean(steered.squares(stations)[first:], axis=0))
    worst = np.nanmax(np.abs(steered.off(stations)[first:]), axis=(0, 2, 3))
    pressures, level = steered.pressures[first:], stations.pressures.mean(axis=1)[first + 1 :]
    shares = pressures / np.maximum(pressures.mean(axis=2, keepdims=True), 1e-9)
    movement = np.nanmean(np.abs(np.diff(shares, axis=0)) * level[:, None, None], axis=(0, 2))
    figures = np.transpose([rms, worst, movement / spacing])
    return [SteeringScore(*each) for each in figures.tolist()]


def _trust(
    crews: SteeringScore,
    cases: list[ReplayedCase],
    squares: Array,
    spacing: float,
    answers: dict[str, float],
) -> Trust:
    """`squares` has the central case of the crews, the rule of thumb and the advice as columns."""
    if (advised := answers["change"] + answers["leave it"]) < 0.5:
        return Trust(
            "unproven",
            Phrase(
                "Replayed on this drive's own ground, the advice gave pressures only {share} of "
                "the time, which is too seldom to judge it.",
                share=say.percent(advised),
            ),
        )
    advice, rule = cases[0].advice, cases[0].rule_of_thumb
    every = [case.advice.rms for case in cases]
    said = Phrase(
        "Replayed on this drive's own ground, the advice kept the shield {advice:.1f} mm from the "
        "target line (RMS), against {crews:.1f} for the crews and {rule:.1f} for a rule of thumb. "
        "Over the plausible responses it had {least:.1f} to {most:.1f}.",
        advice=advice.rms,
        crews=crews.rms,
        rule=rule.rms,
        least=min(every),
        most=max(every),
    )
    if advice.rms >= min(crews.rms, rule.rms):
        return Trust("no better", said)
    *rivals, own = squares[np.isfinite(squares).all(axis=1)].T
    horizon = round(OUTCOME_RINGS / spacing)
    if max(every) < crews.rms and all(
        block_bootstrap(own, each, horizon).significant for each in rivals
    ):
        return Trust("better", said)
    return Trust("unproven", sentences(said, Phrase("Its lead could be luck.")))
