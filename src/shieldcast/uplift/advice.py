"""Uplift advice: leave the grouting or change it, then steer low by the uplift that is left.

The height to steer at is the target line. It is the design axis lowered by the expected uplift, or
a line that the engineer has set, and it moves by no more than `uplift.ramp` mm a ring.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import reduce
from typing import Literal, Self

import numpy as np
import polars as pl

from shieldcast.channels import label
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Phrase, clauses, sentences, together
from shieldcast.scoring.metrics import Trust
from shieldcast.tunnel.target import followed, target_bounds
from shieldcast.uplift.backtest import UpliftBacktest, trust
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.features import Columns
from shieldcast.uplift.forecast import UpliftOutlook, remarks
from shieldcast.uplift.grouting import LEAST_GAIN, GroutPlan, Lever, LeverSearch, Setting, Verdict
from shieldcast.uplift.readings import SurveyDoubts
from shieldcast.uplift.walk_forward import WalkForward

JUDGED_RINGS = 5
"""The uplift held against the limit is the mean of this many coming rings."""

Decision = Literal[
    "unconfirmed", "sign doubted", "old survey", "within limit", "change grouting", "offset only"
]


@dataclass(frozen=True)
class RingAdvice:
    """One coming ring, if the advice is followed. Figures are in mm, up positive.

    Attributes
    ----------
    ring : int
        The ring's number.
    forecast, lower, upper : float
        Its stable uplift, and the ends of the interval.
    target : float
        The target line's height above the design axis.
    offset : float
        The height at which to have the tail, on its way to the target line.
    """

    ring: int
    forecast: float
    lower: float
    upper: float
    target: float
    offset: float


@dataclass(frozen=True)
class UpliftAdvice:
    """How to grout the coming rings, and how low to steer.

    Attributes
    ----------
    simulated : bool
        Whether the drive is simulated.
    decision : str
        "within limit", "change grouting", "offset only" or "old survey". With "unconfirmed" or
        "sign doubted", advice is withheld.
    reason : str
        The decision in sentences.
    steering : str or None
        The offset in sentences.
    expected_now, expected : float
        The mean uplift of the next 5 rings in mm, up positive: as things are, and as advised.
    levers : list of Lever
        What could be changed. It is empty unless the limit is exceeded.
    settings : list of Setting
        The grouting to use. It is empty unless that should change.
    rings : list of RingAdvice
        The rings from the next. It is empty while advice is withheld.
    outlook : UpliftOutlook
        The forecast with the grouting as it is.
    target : float
        The target line at the ring being built, in mm above the design axis.

    Examples
    --------
    >>> shieldcast.advise_uplift("east").steering
    'Have the tail ... at ring 41, and ... below the axis by ring 50...'
    """

    simulated: bool
    decision: Decision
    reason: str
    steering: str | None
    expected_now: float
    expected: float
    levers: list[Lever]
    settings: list[Setting]
    rings: list[RingAdvice]
    outlook: UpliftOutlook
    target: float = 0.0

    @classmethod
    def of(cls, walk: WalkForward) -> Self:
        rule, outlook = walk.rule, UpliftOutlook.of(walk)
        before, doubts = _coming(outlook), walk.doubts
        if withheld := _withheld(doubts, confirmed=rule.confirmed):
            return cls(outlook.simulated, *withheld, None, before, before, [], [], [], outlook)

        search = LeverSearch(walk.now, GroutPlan(walk.fused, walk.last, walk.settings.grout))
        over = before > rule.limit
        levers = search.levers if over else []
        plan = search.best(before - rule.limit) if over else None
        advised = UpliftOutlook.of(walk, plan) if plan else outlook
        after = _coming(advised)
        decision: Decision
        if plan:
            decision, said = "change grouting", _change(search, plan, after, rule.limit)
        elif over:
            decision, said = "offset only", _why_not(levers)
        elif before < -rule.limit:
            decision, said = "offset only", Phrase("No grouting is advised for rings that sink.")
        elif doubts.age:
            decision, said = "old survey", ""
        else:
            decision, said = "within limit", Phrase("Leave the grouting as it is.")
        grouting = search.grouting
        if broken := [name for name, by in grouting.breaches(grouting.plans({})) if by[0] > 0]:
            limits = reduce(lambda a, b: Phrase("{first}, and {rest}", first=a, rest=b), broken)
            said = sentences(said, Phrase("The present settings break {limits}.", limits=limits))
        target, rings = _offsets(walk, advised)
        return cls(
            simulated=outlook.simulated,
            decision=decision,
            reason=sentences(_state(before, rule.limit, old=bool(doubts.age)), doubts.age, said),
            steering=_steering(rings, walk),
            expected_now=before,
            expected=after,
            levers=levers,
            settings=Setting.all(search.grouting, plan) if plan else [],
            rings=rings,
            outlook=outlook,
            target=target,
        )

    def target_line(self) -> list[float] | None:
        """Return the target line in mm above the axis, from the ring being built, if advised."""
        return [self.target, *(ring.target for ring in self.rings)] if self.rings else None

    def frame(self) -> pl.DataFrame:
        """Return the advice as a table.

        Returns
        -------
        polars.DataFrame
            A row for each of `rings`, in mm, up positive.

        Examples
        --------
        >>> shieldcast.advise_uplift("east").frame().columns
        ['ring', 'forecast', 'lower', 'upper', 'target', 'offset']
        """
        return pl.DataFrame([asdict(ring) for ring in self.rings])


def _withheld(doubts: SurveyDoubts, *, confirmed: bool) -> tuple[Decision, str] | None:
    """Return why no advice is given, if none is."""
    if not confirmed:
        reason = Phrase(
            "No advice is given until you have checked the ports' positions, the survey's sign "
            "and the limits under [uplift] and [grout] in drive.toml, and set "
            "confirmed = true under [uplift]."
        )
        return "unconfirmed", sentences(reason, *doubts.said)
    if doubts.sign:
        reason = Phrase("No advice or offset is given while the survey's sign is in doubt.")
        return "sign doubted", sentences(reason, *doubts.said)
    return None


def _state(uplift: float, limit: float, *, old: bool) -> str:
    figures = {"uplift": uplift, "limit": limit}
    if uplift > limit:
        return Phrase(
            "Uplift of {uplift:z.0f} mm is expected, over the {limit:g} mm limit.", **figures
        )
    if uplift < -limit:
        return Phrase(
            "Settlement of {fall:.0f} mm is expected, over the {limit:g} mm limit.",
            fall=-uplift,
            limit=limit,
        )
    if old:
        return Phrase(
            "Uplift of {uplift:z.0f} mm is expected, but the survey is too old to show whether "
            "the {limit:g} mm limit is kept.",
            **figures,
        )
    return Phrase(
        "Uplift of {uplift:z.0f} mm is expected, within the {limit:g} mm limit.", **figures
    )


def _coming(outlook: UpliftOutlook) -> float:
    rings = outlook.rings[1 : JUDGED_RINGS + 1]
    return float(np.mean([ring.forecast for ring in rings]))


def _change(search: LeverSearch, plan: Columns, after: float, limit: float) -> str:
    planned = search.grouting.fused.derived(plan)
    moves = [
        Phrase(
            "the {lever} from {now:.2f} to {planned:.2f}",
            lever=label(name),
            now=now,
            planned=planned[name][0],
        )
        for name, now in search.now.items()
        if abs(planned[name][0] - now) >= 0.005
    ]
    change = Phrase("At the same total volume, change {moves}.", moves=together(moves))
    result = Phrase("That should bring it to {uplift:z.0f} mm.", uplift=after)
    if round(after) > limit:
        result = Phrase(
            "That should bring it to {uplift:z.0f} mm, which is still over the limit.", uplift=after
        )
    return sentences(change, result)


def _why_not(levers: list[Lever]) -> str:
    if not levers:
        return Phrase("The log has no grout volumes by port, pressures or density to advise on.")

    def judged(verdict: Verdict) -> str:
        names = [label(lever.feature) for lever in levers if lever.verdict == verdict]
        return reduce(_either, names) if names else ""

    reasons = []
    if names := judged("not shown"):
        reasons.append(
            Phrase("this drive's data cannot show that the {levers} would lower it", levers=names)
        )
    if names := judged("no room"):
        reasons.append(
            Phrase(
                "the {levers} cannot be bettered within the limits and the range seen", levers=names
            )
        )
    if names := judged("works"):
        reasons.append(Phrase("too little would be gained from the {levers}", levers=names))
    if held := [
        lever.held_by for lever in levers if lever.held_by and lever.verdict != "not shown"
    ]:
        reasons.append(Phrase("going further would exceed {limit}", limit=held[0]))
    return Phrase("Leave the grouting as it is: {reasons}.", reasons=clauses(reasons))


def _either(first: str, rest: str) -> Phrase:
    return Phrase("{first} or the {rest}", first=first, rest=rest)


def _offsets(walk: WalkForward, outlook: UpliftOutlook) -> tuple[float, list[RingAdvice]]:
    """Return the target line now, and the coming rings. The way to it starts from the tail."""
    coming, targeting = outlook.rings[1:], walk.targeting
    heights = targeting.in_plane("vertical", walk.expected(ring.forecast for ring in coming))
    line = heights[np.searchsorted(targeting.rings, [ring.ring for ring in outlook.rings])]
    tail = walk.fused.table.get_column("tail_vertical", default=pl.Series()).drop_nulls()
    bends = np.full(len(coming), targeting.bend(targeting.rule))
    way = followed(
        tail[-1] if len(tail) else line[0], line[1:], np.diff(line), walk.rule.ramp, bends
    )
    return float(line[0]), [
        RingAdvice(**asdict(ring), target=float(height), offset=float(step))
        for ring, height, step in zip(coming, line[1:], way, strict=True)
    ]


def _steering(rings: list[RingAdvice], walk: WalkForward) -> str:
    rule, last, targeting = walk.rule, rings[-1], walk.targeting
    negligible = all(abs(ring.forecast) <= rule.deadband and not ring.target for ring in rings)
    if negligible and not targeting.rule.sets("horizontal"):
        return Phrase(
            "Steer on the design axis: the uplift is within the {deadband:g} mm deadband.",
            deadband=rule.deadband,
        )
    way = Phrase(
        "Have the tail {height} at ring {ring}", height=_height(rings[0].offset), ring=rings[0].ring
    )
    if len(rings) > 1:
        way = Phrase(
            "{way}, and {height} by ring {ring}",
            way=way,
            height=_height(last.offset),
            ring=last.ring,
        )
    if round(last.offset) != round(last.target):
        way = Phrase(
            "{way}, on the way to {height} at {ramp:g} mm a ring",
            way=way,
            height=_height(last.target) if round(last.target) else Phrase("the design axis"),
            ramp=rule.ramp,
        )
    said = [Phrase("{statement}.", statement=way)]
    uplift, at = np.array([(ring.forecast, ring.ring) for ring in rings]).T
    own = targeting.own("vertical", targeting.rule)[np.searchsorted(targeting.rings, at)]
    aims = np.where(np.isnan(own), np.clip(-uplift, *target_bounds(walk.settings)), own)
    left = float(np.abs(uplift + aims).max())
    if left >= LEAST_GAIN:
        said.append(
            Phrase(
                "The target line leaves up to {left:.0f} mm of the uplift uncorrected.", left=left
            )
        )
    return sentences(*said, *targeting.held_back("vertical"))


def _height(offset: float) -> Phrase:
    if not round(offset):
        return Phrase("on the axis")
    if offset < 0:
        return Phrase("{by:.0f} mm below the axis", by=-offset)
    return Phrase("{by:.0f} mm above the axis", by=offset)


@dataclass(frozen=True)
class UpliftSummary:
    """The advice with its evidence, as a report gives it.

    Attributes
    ----------
    advice : UpliftAdvice
        The advice, and the forecast that it rests on.
    remarks : list of str
        A change of trend, or a fall back to moving averages.
    trust : Trust
        Whether the model has beaten every moving average on this drive.
    backtest : UpliftBacktest or None
        It is None until a ring that was forecast has been read.
    explanation : UpliftExplanation or None
        It is None for a model with no exact SHAP values.
    """

    advice: UpliftAdvice
    remarks: list[str]
    trust: Trust
    backtest: UpliftBacktest | None
    explanation: UpliftExplanation | None
    walk: WalkForward = field(repr=False)

    @classmethod
    def of(cls, walk: WalkForward, advice: UpliftAdvice, from_ring: int | None) -> Self:
        backtest = explanation = None
        verdict = Trust("unproven", Phrase("No ring that was forecast has a stable reading yet."))
        with suppress(NotEnoughDataError):
            verdict = trust(backtest := UpliftBacktest.of(walk, from_ring))
        with suppress(InputError):
            explanation = UpliftExplanation.of(walk, (None, None))
        return cls(advice, remarks(advice.outlook), verdict, backtest, explanation, walk)
