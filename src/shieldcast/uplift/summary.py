"""All that a report says about uplift."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.phrases import Phrase
from shieldcast.scoring.metrics import Trust
from shieldcast.uplift import backtest as findings
from shieldcast.uplift.advice import UpliftAdvice
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.walk_forward import WalkForward


@dataclass(frozen=True)
class UpliftSummary:
    advice: UpliftAdvice
    remarks: list[str]
    trust: Trust
    backtest: UpliftBacktest | None
    """None until a ring that was forecast has been read."""
    explanation: UpliftExplanation | None
    """None for a model with no exact SHAP values."""
    walk: WalkForward = field(repr=False)

    @classmethod
    def of(cls, walk: WalkForward, advice: UpliftAdvice, from_ring: int | None) -> Self:
        backtest = explanation = None
        trust = Trust("unproven", Phrase("No ring that was forecast has a stable reading yet."))
        with suppress(NotEnoughDataError):
            backtest = UpliftBacktest.of(walk, from_ring)
            trust = findings.trust(backtest)
        with suppress(InputError):
            explanation = UpliftExplanation.of(walk, (None, None))
        return cls(advice, findings.remarks(advice.outlook), trust, backtest, explanation, walk)
