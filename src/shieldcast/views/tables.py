"""Results as tables and sentences, which the pages and the terminal both show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from shieldcast import wording as say
from shieldcast.attitude.backtest import Backtest, Scores, Warnings
from shieldcast.attitude.explanation import JackLag
from shieldcast.attitude.findings import Quality
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import label
from shieldcast.phrases import Phrase, listed, sentences
from shieldcast.scoring.metrics import Score
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.steering.response import PlaneResponse
from shieldcast.uplift.advice import RingAdvice, UpliftAdvice
from shieldcast.uplift.explanation import Contribution, UpliftExplanation
from shieldcast.uplift.forecast import RingUplift, UpliftBacktest, UpliftOutlook
from shieldcast.uplift.grouting import Lever, Setting

_METRICS = (Phrase("naive MAE"), Phrase("RMSE"), "R²", Phrase("skill"), Phrase("coverage"))

RESPONSE_KEY = Phrase(
    "“mm a ring” is how head less tail changes with the thrust 0.1 radii to the right, or up. "
    "Bias is where the thrust holds the line."
)


@dataclass(frozen=True)
class TextTable:
    headers: tuple[str, ...]
    rows: list[tuple[str, ...]]


def _band_heading(interval: float) -> str:
    return Phrase("{interval} band", interval=say.percent(interval))


def _score_cells(score: Score) -> tuple[str, ...]:
    errors = map(say.error, (score.mae, score.naive.mae, score.rmse))
    return (
        *errors,
        say.amount(score.r2, ""),
        say.percent(score.skill, 1),
        say.percent(score.coverage, 1),
    )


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
    return TextTable(
        (
            Phrase("channel"),
            Phrase("now"),
            Phrase("in {span}", span=say.count(outlook.horizon, outlook.step)),
            _band_heading(outlook.interval),
            Phrase("chance out"),
        ),
        [
            (
                say.heading(each.channel, each.unit),
                say.amount(each.now, each.unit) + " ?" * bool(each.fault),
                say.amount(each.forecast[-1], each.unit),
                say.between(
                    *(say.amount(edge[-1], each.unit) for edge in (each.lower, each.upper))
                ),
                say.chance(max(each.chance))
                if each.chance and each.belief.known and not each.belief.persists
                else say.DASH,
            )
            for each in outlook.channels
        ],
    )


def attitude_scores(named: Mapping[str, Scores]) -> TextTable:
    def significance(each: Scores) -> str:
        test = each.significance
        if not test.p_value >= 0:
            return Phrase("cannot tell")
        p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
        return Phrase("yes, {p}", p=p_value) if test.significant else Phrase("no, {p}", p=p_value)

    return TextTable(
        ("", Phrase("MAE"), *_METRICS, Phrase("significant")),
        [
            (say.heading(name, each.unit), *_score_cells(each.overall), significance(each))
            for name, each in named.items()
        ],
    )


def scores_by_step(backtest: Backtest) -> TextTable:
    return TextTable(
        ("", Phrase("step"), Phrase("MAE"), *_METRICS),
        [
            (say.heading(group, each.unit) if step == 1 else "", str(step), *_score_cells(score))
            for group, each in backtest.groups.items()
            for step, score in enumerate(each.by_step, start=1)
        ],
    )


def warnings(scores: Warnings, step: str) -> TextTable:
    rules = {
        Phrase("forecast chance"): scores.forecast,
        Phrase("near the limit"): scores.near_limit,
    }
    return TextTable(
        (
            Phrase("warning on"),
            Phrase("exits"),
            Phrase("warned of"),
            Phrase("false alarms"),
            Phrase("mean lead, {steps}", steps=say.plural(step)),
        ),
        [
            (
                rule,
                str(each.exits),
                str(each.hits),
                str(each.false_alarms),
                say.amount(each.mean_lead, "mm"),
            )
            for rule, each in rules.items()
        ],
    )


def faults(quality: Quality) -> TextTable:
    kinds = next(iter(quality.faults.values()))
    return TextTable(
        (Phrase("channel"), *map(label, kinds)),
        [
            (label(name), *(f"{count:,}" for count in counts.values()))
            for name, counts in quality.faults.items()
        ],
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
    headers = (label("ring"), say.heading("uplift", "mm"), _band_heading(outlook.interval))
    return TextTable(headers, [_uplift_cells(ring) for ring in outlook.rings])


def uplift_advice(advice: UpliftAdvice) -> TextTable:
    unchanged = uplift_forecast(advice.outlook)
    if not advice.rings:
        return unchanged
    return TextTable(
        (*unchanged.headers, Phrase("target line, mm"), Phrase("steer tail to, mm")),
        [
            (*_uplift_cells(each), f"{each.target:+z.0f}", f"{each.offset:+z.0f}")
            for each in advice.rings
        ],
    )


def _uplift_cells(ring: RingUplift | RingAdvice) -> tuple[str, ...]:
    return (
        str(ring.ring),
        f"{ring.forecast:z.1f}",
        say.between(f"{ring.lower:z.0f}", f"{ring.upper:z.0f}"),
    )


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
            for each in levers
        ],
    )


def uplift_scores(backtest: UpliftBacktest) -> TextTable:
    """Score the forecasts made as a ring is built, half the horizon before, and all of it."""
    scores = backtest.by_rings_ahead
    return TextTable(
        (Phrase("forecast made"), say.heading("MAE", "mm"), *_METRICS),
        [
            (
                Phrase("{rings} before", rings=say.count(step, "ring"))
                if step
                else Phrase("as the ring is built"),
                *_score_cells(scores[step]),
            )
            for step in sorted({0, len(scores) // 2, len(scores) - 1})
        ],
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


# Steering


def pressures(advice: SteeringAdvice) -> TextTable:
    groups = advice.groups
    return TextTable(
        (Phrase("jack group").inflected("group"), *(str(each.group) for each in groups)),
        [
            (Phrase("now, bar"), *(f"{each.now:.0f}" for each in groups)),
            (Phrase("set to"), *(f"{each.advised:g}" for each in groups)),
        ],
    )


def path_end(advice: SteeringAdvice) -> TextTable:
    last = [point for point in advice.path if point.metres == advice.path[-1].metres]
    return TextTable(
        (
            Phrase("mm from the axis in {metres:.0f} m", metres=last[0].metres),
            Phrase("target"),
            Phrase("if unchanged"),
            Phrase("if set"),
            Phrase("band"),
        ),
        [
            (
                label(each.channel),
                *(f"{value:z.0f}" for value in (each.target, each.unchanged, each.advised)),
                say.DASH
                if math.isnan(each.lower)
                else say.between(f"{each.lower:z.0f}", f"{each.upper:z.0f}"),
            )
            for each in last
        ],
    )


def path_skill(advice: SteeringAdvice) -> str:
    return Phrase(
        "Given the pressures that were in fact used, such paths had a skill of {skill} over "
        "persistence, on the rings learned from.",
        skill=say.percent(advice.skill or 0.0),
    )


def response(planes: Sequence[PlaneResponse]) -> TextTable:
    return TextTable(
        (
            Phrase("response"),
            Phrase("mm a ring"),
            Phrase("gain"),
            Phrase("error"),
            Phrase("lag, rings"),
            label("articulation"),
            Phrase("bias"),
            Phrase("usable"),
        ),
        [
            (
                label(each.plane),
                f"{each.per_ring:+.2f}",
                say.DASH if each.gain is None else f"{each.gain:.2f}",
                say.percent(each.error) if each.error < 1 else Phrase("over 100%"),
                f"{each.lag:z.1f}" if each.pinned_down else say.DASH,
                say.DASH if each.articulation is None else say.percent(each.articulation),
                f"{each.bias:+z.2f}" if each.pinned_down else say.DASH,
                Phrase("yes") if each.pinned_down else Phrase("no"),
            )
            for each in planes
        ],
    )
