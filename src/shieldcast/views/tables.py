"""Results as tables and sentences, which the pages and the terminal both show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from shieldcast import wording as say
from shieldcast.attitude.backtest import Backtest, Scores, Warnings
from shieldcast.attitude.explanation import JackLag
from shieldcast.attitude.findings import Quality
from shieldcast.attitude.tracker import ChannelOutlook, Outlook
from shieldcast.channels import label
from shieldcast.phrases import Phrase, listed, sentences
from shieldcast.scoring.metrics import Score
from shieldcast.uplift.advice import RingAdvice, UpliftAdvice
from shieldcast.uplift.backtest import UpliftBacktest
from shieldcast.uplift.explanation import Contribution, UpliftExplanation
from shieldcast.uplift.forecast import RingUplift, UpliftOutlook
from shieldcast.uplift.grouting import Lever, Setting

MAE = Phrase("MAE")


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are already in words and figures."""

    headers: tuple[str, ...]
    rows: list[tuple[str, ...]]

    @classmethod
    def of(cls, records: Iterable[Mapping[str, str]]) -> Self:
        """Make a table from one or more rows, each of which holds its cells by their headers."""
        rows = list(records)
        return cls(tuple(rows[0]), [tuple(row.values()) for row in rows])


def _band_heading(interval: float) -> str:
    return Phrase("{interval} band", interval=say.percent(interval))


def band(lower: float, upper: float) -> str:
    return say.between(f"{lower:z.0f}", f"{upper:z.0f}")


def _score_cells(score: Score, mae_heading: str = MAE) -> dict[str, str]:
    return {
        mae_heading: say.error(score.mae),
        Phrase("naive MAE"): say.error(score.naive.mae),
        Phrase("RMSE"): say.error(score.rmse),
        "R²": say.amount(score.r2, ""),
        Phrase("skill"): say.percent(score.skill, 1),
        Phrase("coverage"): say.percent(score.coverage, 1),
    }


# Attitude


def origin(outlook: Outlook) -> str:
    """Say which row a forecast is made from."""
    parts = (
        outlook.ring is not None and Phrase("ring {ring}", ring=outlook.ring),
        outlook.chainage is not None
        and Phrase("chainage {chainage:,.1f} m", chainage=outlook.chainage),
        outlook.time and f"{outlook.time:%Y-%m-%d %H:%M %Z}".strip(),
    )
    place = listed(part for part in parts if part) or Phrase(
        "step {step:,}", step=outlook.steps_seen
    )
    stood = outlook.log_ends - outlook.time if outlook.log_ends and outlook.time else timedelta()
    if not (hours := stood // timedelta(hours=1)):
        return place
    return Phrase(
        "{place} (the machine has stood for {hours} since)",
        place=place,
        hours=say.count(hours, "hour"),
    )


def scored(backtest: Backtest) -> str:
    """Say which forecasts a backtest scored."""
    forecasts = say.count(backtest.origins, "forecast")
    if rings := backtest.rings:
        forecasts = Phrase(
            "{forecasts} in rings {first} to {last}",
            forecasts=forecasts,
            first=rings[0],
            last=rings[1],
        )
    forecasts = Phrase(
        "{forecasts}, each {span} ahead",
        forecasts=forecasts,
        span=say.count(backtest.horizon, backtest.step),
    )
    if backtest.conditional:
        return Phrase(
            "{forecasts}, conditional on the recorded jack pressures ahead", forecasts=forecasts
        )
    return forecasts


def attitude_forecast(outlook: Outlook) -> TextTable:
    ahead = Phrase("in {span}", span=say.count(outlook.horizon, outlook.step))

    def cells(each: ChannelOutlook) -> dict[str, str]:
        lower, upper = (say.amount(edge[-1], each.unit) for edge in (each.lower, each.upper))
        chances = each.chance if each.belief.known and not each.belief.persists else None
        return {
            Phrase("channel"): say.heading(each.channel, each.unit),
            Phrase("now"): say.amount(each.now, each.unit) + " ?" * bool(each.fault),
            ahead: say.amount(each.forecast[-1], each.unit),
            _band_heading(outlook.interval): say.between(lower, upper),
            Phrase("chance out"): say.chance(max(chances)) if chances else say.DASH,
        }

    return TextTable.of(map(cells, outlook.channels))


def attitude_scores(named: Mapping[str, Scores]) -> TextTable:
    def significance(each: Scores) -> str:
        test = each.significance
        if not test.p_value >= 0:
            return Phrase("cannot tell")
        p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
        return Phrase("yes, {p}", p=p_value) if test.significant else Phrase("no, {p}", p=p_value)

    return TextTable.of(
        {"": say.heading(name, each.unit)}
        | _score_cells(each.overall)
        | {Phrase("significant"): significance(each)}
        for name, each in named.items()
    )


def scores_by_step(backtest: Backtest) -> TextTable:
    return TextTable.of(
        {"": say.heading(group, each.unit) if step == 1 else "", Phrase("step"): str(step)}
        | _score_cells(score)
        for group, each in backtest.groups.items()
        for step, score in enumerate(each.by_step, start=1)
    )


def warnings(scores: Warnings, step: str) -> TextTable:
    rules = {
        Phrase("forecast chance"): scores.forecast,
        Phrase("near the limit"): scores.near_limit,
    }
    return TextTable.of(
        {
            Phrase("warning on"): rule,
            Phrase("exits"): str(each.exits),
            Phrase("warned of"): str(each.hits),
            Phrase("false alarms"): str(each.false_alarms),
            Phrase("mean lead, {steps}", steps=say.plural(step)): say.amount(each.mean_lead, "mm"),
        }
        for rule, each in rules.items()
    )


def faults(quality: Quality) -> TextTable:
    return TextTable.of(
        {Phrase("channel"): label(name)} | {label(kind): f"{n:,}" for kind, n in counts.items()}
        for name, counts in quality.faults.items()
    )


def shares(heading: str, by_name: Mapping[str, float]) -> TextTable:
    return TextTable(
        (heading, Phrase("share")),
        [(label(name), say.percent(share, 1)) for name, share in by_name.items()],
    )


def jack_lags(lags: Sequence[JackLag], step: str) -> TextTable:
    return TextTable(
        (Phrase("after the jacks shift"), Phrase("moves within"), Phrase("by, mm a step")),
        [
            (
                label(each.channel),
                say.count(each.steps, step) if each.steps else Phrase("no clear response"),
                f"{max(each.response, key=abs):+.2g}",
            )
            for each in lags
        ],
    )


# Uplift


def uplift_forecast(outlook: UpliftOutlook) -> TextTable:
    return TextTable.of(_uplift_cells(ring, outlook.interval) for ring in outlook.rings)


def uplift_advice(advice: UpliftAdvice) -> TextTable:
    if not advice.rings:
        return uplift_forecast(advice.outlook)
    return TextTable.of(
        {
            **_uplift_cells(each, advice.outlook.interval),
            Phrase("target line, mm"): f"{each.target:+z.0f}",
            Phrase("steer tail to, mm"): f"{each.offset:+z.0f}",
        }
        for each in advice.rings
    )


def _uplift_cells(ring: RingUplift | RingAdvice, interval: float) -> dict[str, str]:
    return {
        label("ring"): str(ring.ring),
        say.heading("uplift", "mm"): f"{ring.forecast:z.1f}",
        _band_heading(interval): band(ring.lower, ring.upper),
    }


def uplift_basis(outlook: UpliftOutlook) -> str:
    """Say which readings a forecast rests on."""
    rings = Phrase(
        "{rings} with a stable reading", rings=say.count(outlook.stable_readings, "ring")
    )
    if early := outlook.early_readings:
        rings = Phrase("{stable}, and {early} still rising", stable=rings, early=early)
    return Phrase(
        "It rests on {rings}, up to ring {last}. The mean of the last 5 stable ones is "
        "{naive:z.1f} mm.",
        rings=rings,
        last=outlook.last_read,
        naive=outlook.naive,
    )


def grout_settings(settings: Sequence[Setting]) -> TextTable:
    return TextTable(
        (Phrase("each ring"), Phrase("now"), Phrase("planned")),
        [(say.heading(s.channel, s.unit), f"{s.now:.2f}", f"{s.planned:.2f}") for s in settings],
    )


def grout_levers(levers: Sequence[Lever]) -> TextTable:
    return TextTable.of(
        {
            Phrase("lever"): label(each.feature),
            Phrase("now"): f"{each.now:.2f}",
            Phrase("range seen"): say.between(*(f"{edge:.2f}" for edge in each.seen)),
            Phrase("best gain, mm"): f"{each.gain:z.1f} ± {each.margin:.1f}",
            Phrase("verdict"): label(each.verdict),
        }
        for each in levers
    )


def uplift_scores(backtest: UpliftBacktest) -> TextTable:
    """Score the forecasts made as a ring is built, half the horizon before, and all of it."""

    def made(step: int) -> str:
        before = Phrase("{rings} before", rings=say.count(step, "ring"))
        return before if step else Phrase("as the ring is built")

    scores, mae = backtest.by_rings_ahead, say.heading("MAE", "mm")
    return TextTable.of(
        {Phrase("forecast made"): made(step), **_score_cells(scores[step], mae)}
        for step in sorted({0, len(scores) // 2, len(scores) - 1})
    )


def moving_averages(backtest: UpliftBacktest) -> str:
    errors = listed(
        Phrase("{mae} mm for {readings}", mae=say.error(mae), readings=readings)
        for readings, mae in backtest.averages.items()
    )
    return Phrase("The MAE of the mean of the latest readings is {errors}.", errors=errors)


def causes(explanation: UpliftExplanation) -> str:
    by_cause = {str(cause): say.percent(share) for cause, share in explanation.by_cause.items()}
    own = by_cause.pop("covariate", None)
    known = Phrase(
        "In rings {first} to {last}, the crew controls {controlled} of what moves the forecast: "
        "grouting {grouting} and driving {driving}. The ground is {ground}, and {survey} comes "
        "from the survey, with no known cause.",
        first=explanation.rings[0],
        last=explanation.rings[1],
        controlled=say.percent(explanation.controlled),
        **by_cause,
    )
    return sentences(
        known, own and Phrase("Your own columns account for the other {share}.", share=own)
    )


def ranking(parts: Sequence[Contribution]) -> TextTable:
    return TextTable(
        (Phrase("feature"), Phrase("cause"), Phrase("mean value"), Phrase("mean |SHAP|, mm")),
        [(label(p.feature), label(p.cause), say.figure(p.value), f"{p.shap:.2f}") for p in parts],
    )
