"""Results as rows of text, for the report and the terminal alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from rich.cells import cell_len

from shieldcast import wording as say
from shieldcast.attitude.backtest import Backtest, Scores, Warnings
from shieldcast.attitude.explanation import JackLag
from shieldcast.attitude.findings import Quality
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import label
from shieldcast.phrases import Phrase, listed
from shieldcast.readers.mapping import quoted
from shieldcast.scoring.metrics import Score

_FIGURES = (
    Phrase("MAE"),
    Phrase("naive MAE"),
    Phrase("RMSE"),
    "R²",
    Phrase("skill"),
    Phrase("coverage"),
)

MOST_LISTED = 12


@dataclass(frozen=True)
class TextTable:
    headers: tuple[str, ...]
    rows: list[tuple[str, ...]]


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
    said = say.count(backtest.origins, "forecast")
    if rings := backtest.rings:
        said = Phrase(
            "{forecasts} in rings {first} to {last}", forecasts=said, first=rings[0], last=rings[1]
        )
    said = Phrase(
        "{forecasts}, each {span} ahead",
        forecasts=said,
        span=say.count(backtest.horizon, backtest.step),
    )
    if backtest.conditional:
        return Phrase(
            "{forecasts}, conditional on the recorded jack pressures ahead", forecasts=said
        )
    return said


def band(interval: float) -> str:
    return Phrase("{interval} band", interval=say.percent(interval))


def forecast(outlook: Outlook) -> TextTable:
    return TextTable(
        (
            Phrase("channel"),
            Phrase("now"),
            Phrase("in {span}", span=say.count(outlook.horizon, outlook.step)),
            band(outlook.interval),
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


def _figures(score: Score) -> tuple[str, ...]:
    errors = map(say.error, (score.mae, score.naive.mae, score.rmse))
    return (
        *errors,
        say.amount(score.r2, ""),
        say.percent(score.skill, 1),
        say.percent(score.coverage, 1),
    )


def scores(named: Mapping[str, Scores]) -> TextTable:
    def gain(each: Scores) -> str:
        test = each.significance
        if not test.p_value >= 0:
            return Phrase("cannot tell")
        p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
        return Phrase("yes, {p}", p=p_value) if test.significant else Phrase("no, {p}", p=p_value)

    return TextTable(
        ("", *_FIGURES, Phrase("significant")),
        [
            (say.heading(name, each.unit), *_figures(each.overall), gain(each))
            for name, each in named.items()
        ],
    )


def scores_by_step(backtest: Backtest) -> TextTable:
    return TextTable(
        ("", Phrase("step"), *_FIGURES),
        [
            (say.heading(group, each.unit) if step == 1 else "", str(step), *_figures(score))
            for group, each in backtest.groups.items()
            for step, score in enumerate(each.by_step, start=1)
        ],
    )


def warnings(found: Warnings, step: str) -> TextTable:
    rules = {Phrase("forecast chance"): found.forecast, Phrase("near the limit"): found.near_limit}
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


def shares(of: str, found: Mapping[str, float]) -> TextTable:
    return TextTable(
        (of, Phrase("share")),
        [(label(name), say.percent(share, 1)) for name, share in found.items()],
    )


def jack_lags(found: Sequence[JackLag], step: str) -> TextTable:
    return TextTable(
        (Phrase("after the jacks shift"), Phrase("moves within"), Phrase("by, mm a step")),
        [
            (
                label(each.channel),
                say.count(each.steps, step) if each.steps else Phrase("no clear response"),
                f"{max(each.response, key=abs):+.2g}",
            )
            for each in found
        ],
    )


def flag(simulated: bool) -> str:
    return "SIMULATED DATA. " * simulated


def some(names: Sequence[str]) -> str:
    more = len(names) - MOST_LISTED
    return quoted(names[:MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def section(title: str, items: Iterable[str]) -> Iterator[str]:
    for number, item in enumerate(items):
        if not number:
            yield f"\n{title}"
        yield f"  - {item}"


def table(text: TextTable, words: int = 1) -> Iterator[str]:
    """Set the first `words` columns to the left and figures to the right, cutting nothing short."""
    widths = [max(map(cell_len, column)) for column in zip(text.headers, *text.rows, strict=True)]
    yield ""
    for row in (text.headers, *text.rows):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            cell + gap if at < words else gap + cell
            for at, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        yield ("  " + "  ".join(cells)).rstrip()
