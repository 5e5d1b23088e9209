"""Uplift results as rows of text, for the report and the terminal alike."""

from collections.abc import Iterator, Sequence

import polars as pl

from shieldcast import wording as say
from shieldcast.channels import label
from shieldcast.phrases import Phrase, listed
from shieldcast.research.uplift_study import UpliftStudy
from shieldcast.uplift.advice import RingAdvice, UpliftAdvice, UpliftSummary
from shieldcast.uplift.explanation import Contribution, UpliftExplanation
from shieldcast.uplift.forecast import RingUplift, UpliftBacktest, UpliftOutlook, remarks, trust
from shieldcast.uplift.grouting import Lever, Setting, WhatIf
from shieldcast.uplift.walk_forward import UpliftFit
from shieldcast.views.tables import MOST_LISTED, TextTable, band, flag, section, table


def _expected(ring: RingUplift | RingAdvice) -> tuple[str, ...]:
    return (
        str(ring.ring),
        f"{ring.forecast:z.1f}",
        say.between(f"{ring.lower:z.0f}", f"{ring.upper:z.0f}"),
    )


def outlook_table(found: UpliftOutlook) -> TextTable:
    headers = (label("ring"), say.heading("uplift", "mm"), band(found.interval))
    return TextTable(headers, [_expected(ring) for ring in found.rings])


def basis(found: UpliftOutlook) -> str:
    rings = Phrase("{rings} with a stable reading", rings=say.count(found.stable_readings, "ring"))
    if early := found.early_readings:
        rings = Phrase("{stable}, and {early} still rising", stable=rings, early=early)
    return Phrase(
        "It rests on {rings}, up to ring {last}. The mean of the last 5 stable ones is "
        "{naive:z.1f} mm.",
        rings=rings,
        last=found.last_read,
        naive=found.naive,
    )


def advice_table(found: UpliftAdvice) -> TextTable:
    plain = outlook_table(found.outlook)
    if not found.rings:
        return plain
    return TextTable(
        (*plain.headers, Phrase("target line, mm"), Phrase("steer tail to, mm")),
        [
            (*_expected(each), f"{each.target:+z.0f}", f"{each.offset:+z.0f}")
            for each in found.rings
        ],
    )


def settings(found: Sequence[Setting]) -> TextTable:
    return TextTable(
        (Phrase("each ring"), Phrase("now"), Phrase("planned")),
        [(say.heading(s.channel, s.unit), f"{s.now:.2f}", f"{s.planned:.2f}") for s in found],
    )


def levers(found: Sequence[Lever]) -> TextTable:
    return TextTable(
        (
            Phrase("lever"),
            Phrase("now"),
            Phrase("range seen"),
            Phrase("best gain, mm"),
            Phrase("verdict"),
        ),
        [
            (
                label(each.feature),
                f"{each.now:.2f}",
                say.between(*(f"{edge:.2f}" for edge in each.seen)),
                f"{each.gain:z.1f} ± {each.margin:.1f}",
                label(each.verdict),
            )
            for each in found
        ],
    )


def scores(backtest: UpliftBacktest) -> TextTable:
    steps = dict(enumerate(backtest.by_rings_ahead))
    shown = sorted({0, len(steps) // 2, len(steps) - 1})
    return TextTable(
        (
            Phrase("forecast made"),
            say.heading("MAE", "mm"),
            Phrase("naive MAE"),
            Phrase("RMSE"),
            "R²",
            Phrase("skill"),
            Phrase("coverage"),
        ),
        [
            (
                Phrase("{rings} before", rings=say.count(step, "ring"))
                if step
                else Phrase("as the ring is built"),
                *map(say.error, (steps[step].mae, steps[step].naive.mae, steps[step].rmse)),
                say.amount(steps[step].r2, ""),
                say.percent(steps[step].skill, 1),
                say.percent(steps[step].coverage, 1),
            )
            for step in shown
        ],
    )


def averages(backtest: UpliftBacktest) -> str:
    errors = listed(
        Phrase("{mae} mm for {readings}", mae=say.error(mae), readings=readings)
        for readings, mae in backtest.averages.items()
    )
    return Phrase("The MAE of the mean of the latest readings is {errors}.", errors=errors)


def causes(found: UpliftExplanation) -> str:
    shares = {str(cause): say.percent(share) for cause, share in found.by_cause.items()}
    return Phrase(
        "In rings {first} to {last}, the crew controls {controlled} of what moves the forecast: "
        "grouting {grouting} and driving {driving}. The ground is {ground}, and {survey} comes "
        "from the survey, with no known cause.",
        first=found.rings[0],
        last=found.rings[1],
        controlled=say.percent(found.controlled),
        **shares,
    )


def ranking(parts: Sequence[Contribution]) -> TextTable:
    return TextTable(
        (Phrase("feature"), Phrase("cause"), Phrase("mean value"), Phrase("mean |SHAP|, mm")),
        [(label(p.feature), label(p.cause), say.figure(p.value), f"{p.shap:.2f}") for p in parts],
    )


def frame(table: pl.DataFrame) -> TextTable:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return say.DASH if value != value else f"{value:z.{2 if abs(value) < 1000 else 0}f}"
        return say.DASH if value is None else label(str(value))

    return TextTable(tuple(table.columns), [tuple(map(cell, row)) for row in table.rows()])


def side_by_side(scores: pl.DataFrame, figure: str) -> TextTable:
    """Return a figure of each model's test, with a column for each way of scoring."""
    return frame(scores.filter(part="test").pivot("scoring", index="model", values=figure))


def describe_fit(fit: UpliftFit) -> Iterator[str]:
    readings = say.count(fit.readings, "stable reading")
    yield f"{flag(fit.simulated)}Fitted {fit.model} to {readings}."
    yield f"Features: {', '.join(map(label, fit.features)) or 'none'}."
    yield f"Saved: {fit.file}"


def describe_outlook(outlook: UpliftOutlook) -> Iterator[str]:
    yield f"{flag(outlook.simulated)}Stable uplift expected, by {outlook.model}"
    yield from table(outlook_table(outlook))
    yield from _footing(outlook)


def describe_backtest(backtest: UpliftBacktest) -> Iterator[str]:
    first, last = backtest.rings
    yield f"{flag(backtest.simulated)}Model {backtest.model}, walking rings {first} to {last}."
    yield from table(scores(backtest))
    yield from ["", averages(backtest), trust(backtest).sentence]


def describe_explanation(explanation: UpliftExplanation) -> Iterator[str]:
    yield f"{flag(explanation.simulated)}{explanation.sentence}"
    yield f"\n{causes(explanation)}"
    yield from table(ranking(explanation.ranking[:MOST_LISTED]), words=2)
    yield f"\nFigures: {explanation.report}"


def describe_advice(advice: UpliftAdvice) -> Iterator[str]:
    yield f"{flag(advice.simulated)}{advice.reason}"
    yield from [advice.steering] if advice.steering else []
    if advice.settings:
        yield from table(settings(advice.settings))
    yield from table(advice_table(advice))
    if advice.levers:
        yield from table(levers(advice.levers))
    yield from _footing(advice.outlook, advice.reason)


def describe_what_if(what_if: WhatIf) -> Iterator[str]:
    doubt = " This drive's data cannot tell that from none." * (
        abs(what_if.change) <= what_if.margin
    )
    yield (
        f"{flag(what_if.simulated)}These settings change the uplift by {what_if.change:+z.1f} ± "
        f"{what_if.margin:.1f} mm.{doubt}"
    )
    yield from section("Check", what_if.cautions)
    yield from table(settings(what_if.settings))
    yield from table(outlook_table(what_if.outlook))


def describe_study(study: UpliftStudy) -> Iterator[str]:
    yield f"{flag(study.simulated)}MAE in test, mm. Only a random split lets neighbours leak."
    yield from table(side_by_side(study.tables["table3_scores"], "mae"))
    yield f"\nReport and CSV files: {study.folder / 'report.html'}"


def summary(found: UpliftSummary) -> Iterator[str]:
    """Return what `run` says of uplift."""
    advice, ring = found.advice, found.advice.outlook.rings[0]
    band = f"{ring.lower:z.0f} to {ring.upper:z.0f}"
    expected = f"Ring {ring.ring} has a forecast uplift of {ring.forecast:z.0f} mm ({band})."
    said = [expected, *found.remarks, advice.reason, advice.steering]
    yield from section(f"{flag(advice.simulated)}Uplift", filter(None, said))
    if advice.settings:
        yield from table(settings(advice.settings))


def _footing(outlook: UpliftOutlook, said: str = "") -> Iterator[str]:
    yield from ["", *remarks(outlook), basis(outlook)]
    yield from section("Check", [note for note in outlook.notes if note not in said])
