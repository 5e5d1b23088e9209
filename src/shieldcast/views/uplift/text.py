"""Uplift results as lines for a terminal."""

from collections.abc import Iterator

from shieldcast import wording as say
from shieldcast.channels import label
from shieldcast.uplift import findings
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.fitted import UpliftFit
from shieldcast.uplift.outlook import UpliftOutlook
from shieldcast.uplift.strategy.advice import UpliftAdvice
from shieldcast.uplift.strategy.what_if import WhatIf
from shieldcast.uplift.study import UpliftStudy
from shieldcast.uplift.summary import UpliftSummary
from shieldcast.views.terminal import MOST_LISTED, describe, flag, section, table
from shieldcast.views.uplift import tables


@describe.register
def _(fit: UpliftFit) -> Iterator[str]:
    readings = say.count(fit.readings, "stable reading")
    yield f"{flag(fit.simulated)}Fitted {fit.model} to {readings}."
    yield f"Features: {', '.join(map(label, fit.features)) or 'none'}."
    yield f"Saved: {fit.file}"


@describe.register
def _(outlook: UpliftOutlook) -> Iterator[str]:
    yield f"{flag(outlook.simulated)}Stable uplift expected, by {outlook.model}"
    yield from table(tables.outlook(outlook))
    yield from _footing(outlook)


@describe.register
def _(backtest: UpliftBacktest) -> Iterator[str]:
    first, last = backtest.rings
    yield f"{flag(backtest.simulated)}Model {backtest.model}, walking rings {first} to {last}."
    yield from table(tables.scores(backtest))
    yield from ["", tables.averages(backtest), findings.trust(backtest).sentence]


@describe.register
def _(explanation: UpliftExplanation) -> Iterator[str]:
    yield f"{flag(explanation.simulated)}{explanation.sentence}"
    yield f"\n{tables.causes(explanation)}"
    yield from table(tables.ranking(explanation.ranking[:MOST_LISTED]), words=2)
    yield f"\nFigures: {explanation.report}"


@describe.register
def _(advice: UpliftAdvice) -> Iterator[str]:
    yield f"{flag(advice.simulated)}{advice.reason}"
    yield from [advice.steering] if advice.steering else []
    if advice.settings:
        yield from table(tables.settings(advice.settings))
    yield from table(tables.advice(advice))
    if advice.levers:
        yield from table(tables.levers(advice.levers))
    yield from _footing(advice.outlook, advice.reason)


@describe.register
def _(what_if: WhatIf) -> Iterator[str]:
    doubt = " This drive's data cannot tell that from none." * (
        abs(what_if.change) <= what_if.margin
    )
    yield (
        f"{flag(what_if.simulated)}These settings change the uplift by {what_if.change:+z.1f} ± "
        f"{what_if.margin:.1f} mm.{doubt}"
    )
    yield from section("Check", what_if.cautions)
    yield from table(tables.settings(what_if.settings))
    yield from table(tables.outlook(what_if.outlook))


@describe.register
def _(study: UpliftStudy) -> Iterator[str]:
    yield f"{flag(study.simulated)}MAE in test, mm. Only a random split lets neighbours leak."
    yield from table(tables.side_by_side(study.tables["table3_scores"], "mae"))
    yield f"\nReport and CSV files: {study.folder / 'report.html'}"


def summary(found: UpliftSummary) -> Iterator[str]:
    """Return what `run` says of uplift."""
    advice, ring = found.advice, found.advice.outlook.rings[0]
    band = f"{ring.lower:z.0f} to {ring.upper:z.0f}"
    expected = f"Ring {ring.ring} has a forecast uplift of {ring.forecast:z.0f} mm ({band})."
    said = [expected, *found.remarks, advice.reason, advice.steering]
    yield from section(f"{flag(advice.simulated)}Uplift", filter(None, said))
    if advice.settings:
        yield from table(tables.settings(advice.settings))


def _footing(outlook: UpliftOutlook, said: str = "") -> Iterator[str]:
    yield from ["", *findings.remarks(outlook), tables.basis(outlook)]
    yield from section("Check", [note for note in outlook.notes if note not in said])
