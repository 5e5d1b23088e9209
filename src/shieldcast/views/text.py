"""Results as lines for a terminal. `describe` has one function for each kind of result."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import singledispatch

from rich.cells import cell_len

from shieldcast import wording as say
from shieldcast.analysis.results import ImportSummary, Run, TargetSummary, Undone
from shieldcast.attitude import findings
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.explanation import Explanation
from shieldcast.attitude.fitted import Fitted
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import label
from shieldcast.fleet.results import FleetBacktest, FleetFit
from shieldcast.readers.mapping import quoted
from shieldcast.research.attitude_scores import AS_PUBLISHED, CAUSAL, Cost, Study
from shieldcast.research.tuning import Tuning
from shieldcast.research.uplift_study import UpliftStudy
from shieldcast.sensing.record import Doubts, Ruled
from shieldcast.settings.target import change_in_words
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.steering.backtest import SteeringBacktest
from shieldcast.tunnel.alignment import AxisPoint
from shieldcast.uplift.advice import UpliftAdvice, UpliftSummary
from shieldcast.uplift.backtest import UpliftBacktest, trust
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.forecast import UpliftOutlook, remarks
from shieldcast.uplift.grouting import WhatIf
from shieldcast.uplift.walk_forward import UpliftFit
from shieldcast.views import steering_tables, studies, tables
from shieldcast.views.tables import TextTable

MOST_LISTED = 12


@singledispatch
def describe(result: object) -> Iterator[str]:
    """Return the lines that a command prints for its result."""
    raise TypeError(f"There is no text for a {type(result).__name__}.")


@describe.register
def _run(run: Run) -> Iterator[str]:
    assessment = run.assessment
    if run.imported:
        yield from describe(run.imported)
        yield ""
    if assessment.outlook:
        yield from _forecast(assessment.outlook, assessment.actions)
    if assessment.uplift:
        yield from _uplift_summary(assessment.uplift)
    if advice := assessment.steering:
        lines = filter(None, [advice.sentence, steering_tables.thrust(advice), *advice.notes])
        yield from _section(f"{_flag(advice.simulated)}Steering", lines)
    verdicts = [
        f"{group.capitalize()}: {each.sentence}" for group, each in assessment.trust.items()
    ]
    scored = f" ({tables.scored(assessment.backtest)})" if assessment.backtest else ""
    yield from _section(f"How far to trust it{scored}", verdicts)
    yield from _section("What this log does not allow", assessment.limits)
    if not run.imported:
        yield from _section("Check", assessment.notes)
    yield f"\nReport: {run.report}"


def _forecast(outlook: Outlook, actions: Sequence[findings.Action]) -> Iterator[str]:
    yield (
        f"{_flag(outlook.simulated)}Forecast from {tables.origin(outlook)}"
        + ", under the plan" * outlook.planned
    )
    yield from _table(tables.attitude_forecast(outlook))
    yield from _section(
        "What to do", [f"{each.state.upper()}: {each.finding} {each.remedy}" for each in actions]
    )
    if fallback := findings.fallback(outlook):
        yield from ["", fallback]


def _uplift_summary(summary: UpliftSummary) -> Iterator[str]:
    advice, ring = summary.advice, summary.advice.outlook.rings[0]
    band = tables.band(ring.lower, ring.upper)
    expected = f"Ring {ring.ring} has a forecast uplift of {ring.forecast:z.0f} mm ({band})."
    lines = [expected, *summary.remarks, advice.reason, advice.steering]
    yield from _section(f"{_flag(advice.simulated)}Uplift", filter(None, lines))
    if advice.settings:
        yield from _table(tables.grout_settings(advice.settings))


@describe.register
def _imported(imported: ImportSummary) -> Iterator[str]:
    for kind in dict.fromkeys(imported.kinds):
        names = [n for n, k in zip(imported.added, imported.kinds, strict=True) if k == kind]
        yield f"Imported {_some(names)}{'' if kind == 'log' else f' as {kind}'}."
    if imported.already_there:
        yield f"Already in the drive: {_some(imported.already_there)}."
    rows_held = say.count(imported.rows, "row") if imported.rows else "no log yet"
    yield f"{_flag(imported.simulated)}The drive has {rows_held}."
    if imported.readings or "survey" in imported.kinds:
        yield f"Its survey has {say.count(imported.readings, 'reading')} in use."
    if imported.ground:
        yield f"Its ground gives {', '.join(map(label, imported.ground))}."
    if imported.alignment:
        yield f"Its alignment runs {say.spans(imported.alignment)}."
    if imported.built_rings or "ring-points" in imported.kinds:
        yield f"Its ring points give the centres of {say.count(imported.built_rings, 'ring')}."
    as_named: list[str] = []
    rows: list[tuple[str, ...]] = []
    for each in imported.mapped:
        converted = "" if each.multiplier == 1 else f"x {each.multiplier:g}"
        if each.header == each.channel and not converted:
            as_named.append(each.header)
        else:
            rows.append((each.header, each.channel, each.unit, converted))
    if rows:
        yield from _table(TextTable(("column", "channel", "read as", "converted"), rows), words=4)
    if as_named:
        yield from _section("Read under their own names", [", ".join(as_named)])
    if imported.left_out:
        yield from _section(
            f"Left out ({len(imported.left_out)}; kept in the drive, for --map to use)",
            [_some(imported.left_out)],
        )
    yield from _section("Check", imported.notes)


@describe.register
def _target(target: TargetSummary) -> Iterator[str]:
    yield f"{_flag(target.simulated)}Set in drive.toml: {target.own_line.words}."
    yield "The target line is in mm right of and above the design axis. Its last row holds."
    every = math.ceil(len(target.rings) / MOST_LISTED)
    rows: list[tuple[str, ...]] = [
        (say.or_dash(each.ring), f"{each.horizontal:+z.1f}", f"{each.vertical:+z.1f}")
        for each in (*target.rings[:-1:every], target.rings[-1])
    ]
    yield from _table(TextTable(("ring", "horizontal", "vertical"), rows))
    yield from _section("Check", target.notes)
    changes = (
        f"{each.at:%Y-%m-%d %H:%M}, "
        + ("from the start" if each.ring is None else f"at ring {each.ring}")
        + (f", by {each.by}. " if each.by else ". ")
        + change_in_words(each.before, each.after, each.by)
        for each in target.history
    )
    yield from _section("History", changes)


@describe.register
def _undone(undone: Undone) -> Iterator[str]:
    yield f"{_flag(undone.simulated)}Removed {_some(undone.removed)}."
    if undone.withdrawn:
        yield f"Withdrawn from [columns] in drive.toml: {_some(undone.withdrawn)}."
    yield f"What was removed, and drive.toml as it was, are kept in {undone.kept}."


@describe.register
def _doubts(result: Doubts) -> Iterator[str]:
    if not result.doubts:
        yield f"{_flag(result.simulated)}Nothing is set aside."
        return
    yield f"{_flag(result.simulated)}{say.count(len(result.doubts), 'doubt')}, in the log's order:"
    for doubt in result.doubts:
        yield f"\n{doubt.id}{' (still going on)' * doubt.ongoing}\n  {doubt.sentence}"
        yield f"  {doubt.if_accepted}"
    yield "\nTo rule on one, give its name to `shieldcast accept DRIVE` or `withdraw DRIVE`."


@describe.register
def _ruled(ruled: Ruled) -> Iterator[str]:
    done = {"accept": "Accepted", "withdraw": "Withdrawn"}[ruled.verdict]
    yield f"{_flag(ruled.simulated)}{done}{'' if ruled.doubt else ' already'}: {ruled.id}."
    if ruled.doubt:
        yield ruled.doubt.sentence
        if ruled.verdict == "accept":
            yield f"They are read as {ruled.unit}." if ruled.unit else ruled.doubt.if_accepted
    yield "To change that, rule on it again, or delete its [[ruling]] table in drive.toml."


@describe.register
def _axis_point(point: AxisPoint) -> Iterator[str]:
    yield f"{_flag(point.simulated)}Chainage {point.chainage:.3f} on {point.alignment}"
    yield f"Looking the way of the drive, with chainage {point.direction}: {point.section}.\n"
    radius = "none"
    if point.radius:
        radius = f"{abs(point.radius):.1f} m to the {'right' if point.radius > 0 else 'left'}"
    lines = {
        "easting": f"{point.easting:.4f} m",
        "northing": f"{point.northing:.4f} m",
        "elevation": "not given" if point.elevation is None else f"{point.elevation:z.4f} m",
        "azimuth": f"{point.azimuth:.4f}°",
        "radius": radius,
        "gradient": "not given" if point.gradient is None else f"{point.gradient:z.2f} mm/m",
    }
    yield from (f"  {name:11}{value}" for name, value in lines.items())


@describe.register
def _attitude_fit(fitted: Fitted) -> Iterator[str]:
    steps = say.count(fitted.steps, "step")
    yield f"{_flag(fitted.simulated)}Fitted {fitted.model} to a log of {steps}."
    yield f"Saved: {fitted.file}"
    if training := fitted.training:
        best = f"{training.best_epoch} of {training.epochs}"
        yield f"It has {training.parameters:,} parameters, and was best at epoch {best}."
        if training.gain is not None:
            verdict = "now joins" if training.joins_default else "stays out of"
            gain = say.percent(training.gain, 1)
            yield f"Its gain to the default on validation is {gain}, so it {verdict} the default."


@describe.register
def _attitude_outlook(outlook: Outlook) -> Iterator[str]:
    yield from _forecast(outlook, findings.actions(outlook))
    rows: list[tuple[str, ...]] = [
        (label(each.channel), say.percent(each.skill), say.percent(each.coverage))
        for each in outlook.channels
    ]
    yield from _table(TextTable(("recent record", "skill over persistence", "coverage"), rows))


@describe.register
def _attitude_backtest(backtest: Backtest) -> Iterator[str]:
    yield f"{_flag(backtest.simulated)}Model {backtest.model}: {tables.scored(backtest)}."
    scores = backtest.groups | backtest.channels | backtest.sections
    yield from _table(tables.attitude_scores(scores))
    yield from _table(tables.scores_by_step(backtest))
    if backtest.warnings:
        yield from _table(tables.warnings(backtest.warnings, backtest.step))


@describe.register
def _attitude_explanation(explanation: Explanation) -> Iterator[str]:
    importance = explanation.importance
    yield f"{_flag(explanation.simulated)}{explanation.sentence}"
    yield f"\nSources of the change, in {explanation.forecasts} forecasts by {explanation.model}"
    leading = dict(list(importance.by_feature.items())[:MOST_LISTED])
    yield from _table(tables.shares("group", importance.by_group))
    yield from _table(tables.shares("feature", leading))
    if explanation.jack_lags:
        yield from _table(tables.jack_lags(explanation.jack_lags, explanation.step))
    yield f"\nThe latest 4 steps carry {say.percent(sum(importance.by_lag[:4]))} of it."
    yield f"The parts add up to the forecast within {say.percent(importance.additivity_error, 1)}."
    if explanation.report:
        yield f"Figures: {explanation.report}"


@describe.register
def _uplift_fit(fit: UpliftFit) -> Iterator[str]:
    readings = say.count(fit.readings, "stable reading")
    yield f"{_flag(fit.simulated)}Fitted {fit.model} to {readings}."
    yield f"Features: {', '.join(map(label, fit.features)) or 'none'}."
    yield f"Saved: {fit.file}"


@describe.register
def _uplift_outlook(outlook: UpliftOutlook) -> Iterator[str]:
    yield f"{_flag(outlook.simulated)}Stable uplift expected, by {outlook.model}"
    yield from _table(tables.uplift_forecast(outlook))
    yield from _uplift_basis(outlook)


@describe.register
def _uplift_backtest(backtest: UpliftBacktest) -> Iterator[str]:
    first, last = backtest.rings
    yield f"{_flag(backtest.simulated)}Model {backtest.model}, walking rings {first} to {last}."
    yield from _table(tables.uplift_scores(backtest))
    yield from ["", tables.moving_averages(backtest), trust(backtest).sentence]


@describe.register
def _uplift_explanation(explanation: UpliftExplanation) -> Iterator[str]:
    yield f"{_flag(explanation.simulated)}{explanation.sentence}"
    yield f"\n{tables.causes(explanation)}"
    yield from _table(tables.ranking(explanation.ranking[:MOST_LISTED]), words=2)
    yield f"\nFigures: {explanation.report}"


@describe.register
def _uplift_advice(advice: UpliftAdvice) -> Iterator[str]:
    yield f"{_flag(advice.simulated)}{advice.reason}"
    yield from [advice.steering] if advice.steering else []
    if advice.settings:
        yield from _table(tables.grout_settings(advice.settings))
    yield from _table(tables.uplift_advice(advice))
    if advice.levers:
        yield from _table(tables.grout_levers(advice.levers))
    yield from _uplift_basis(advice.outlook, advice.reason)


def _uplift_basis(outlook: UpliftOutlook, already_said: str = "") -> Iterator[str]:
    yield from ["", *remarks(outlook), tables.uplift_basis(outlook)]
    yield from _section("Check", [note for note in outlook.notes if note not in already_said])


@describe.register
def _what_if(what_if: WhatIf) -> Iterator[str]:
    change, margin = what_if.change, what_if.margin
    effect = f"These settings change the uplift by {change:+z.1f} ± {margin:.1f} mm."
    doubt = " This drive's data cannot tell that from none." * (abs(change) <= margin)
    yield f"{_flag(what_if.simulated)}{effect}{doubt}"
    yield from _section("Check", what_if.cautions)
    yield from _table(tables.grout_settings(what_if.settings))
    yield from _table(tables.uplift_forecast(what_if.outlook))


@describe.register
def _steering_advice(advice: SteeringAdvice) -> Iterator[str]:
    yield f"{_flag(advice.simulated)}{advice.sentence}"
    if advice.groups:
        yield from _table(steering_tables.pressures(advice))
        yield f"\n{steering_tables.thrust(advice)}"
        yield from _table(steering_tables.path_end(advice))
        yield f"\n{steering_tables.path_skill(advice)}"
    yield from _table(steering_tables.response(advice.response))
    yield from _section("Check", advice.notes)


@describe.register
def _steering_backtest(backtest: SteeringBacktest) -> Iterator[str]:
    trust = backtest.trust
    yield f"{_flag(backtest.simulated)}{steering_tables.replayed(backtest)}: {trust.verdict}."
    yield trust.sentence
    yield from _table(steering_tables.scores(backtest), words=2)
    yield from ["", steering_tables.SCORES_KEY, steering_tables.answers(backtest)]
    yield from ["", steering_tables.ASSUMPTIONS, steering_tables.CASES_KEY]
    yield from _table(steering_tables.crew_moves(backtest))
    yield from ["", steering_tables.NO_EXPERIMENT]


@describe.register
def _response(response: LearnedResponse) -> Iterator[str]:
    yield f"{_flag(response.simulated)}Learned from {response.rings:.0f} rings."
    yield from _table(steering_tables.response(response.planes))
    yield from ["", steering_tables.RESPONSE_KEY, "", response.layout.sentence]


@describe.register
def _tuning(tuning: Tuning) -> Iterator[str]:
    pruned = sum(trial.pruned for trial in tuning.trials)
    trials = say.count(len(tuning.trials), "trial")
    yield f"{_flag(tuning.simulated)}{trials} of {tuning.model}, {pruned} pruned."
    yield f"Validation loss: {tuning.present_loss:.4g} as set, and {tuning.best_loss:.4g} at best."
    if tuning.weights:
        rows: list[tuple[str, ...]] = [
            (f"{each.weight:g}", f"{each.loss:.4g}", f"{each.azimuth_loss:.4g}")
            for each in tuning.weights
        ]
        yield from _table(TextTable(("azimuth weight", "unweighted loss", "azimuth's"), rows))
    if not tuning.best:
        yield "\nNothing beat the present settings."
        return
    yield (
        "\nThese are now in drive.toml:"
        if tuning.applied
        else "\nTo use these, run again with --apply:"
    )
    yield f"[networks.{tuning.model}]"
    yield from (f"{key} = {value:.4g}" for key, value in tuning.best.items())


@describe.register
def _study_cost(cost: Cost) -> Iterator[str]:
    taken = (
        f"{cost.minutes / 60:.1f} hours"
        if cost.minutes > 90
        else say.count(math.ceil(cost.minutes), "minute")
    )
    yield (
        f"This study is {cost.trainings} trainings on the {cost.device.upper()}: about {taken} if "
        "none stops early, and a little more to score them."
    )


@describe.register
def _attitude_study(study: Study) -> Iterator[str]:
    yield f"{_flag(study.simulated)}{studies.caveat(study.plan)}"
    for scoring in (CAUSAL, AS_PUBLISHED):
        yield f"\nScoring: {scoring}. A star is significantly better than persistence."
        scores = study.tables["table5_models"].filter(scoring=scoring)
        yield from _table(studies.by_group(scores, ["model"], "mae"))
    if clipped := studies.clipping(study.tables["clipping"]):
        yield f"\n{clipped}"
    if study.folder:
        yield f"\nReport and CSV files: {study.folder / 'report.html'}"


@describe.register
def _uplift_study(study: UpliftStudy) -> Iterator[str]:
    yield f"{_flag(study.simulated)}MAE in test, mm. Only a random split lets neighbours leak."
    yield from _table(studies.by_scoring(study.tables["table3_scores"], "mae"))
    if study.folder:
        yield f"\nReport and CSV files: {study.folder / 'report.html'}"


@describe.register
def _fleet_fit(fit: FleetFit) -> Iterator[str]:
    drives = say.count(fit.drives, "drive")
    yield f"{_flag(fit.simulated)}Learned {', '.join(fit.models)} from {drives}."
    yield f"Saved: {fit.file} ({fit.kilobytes:,} kB). Give it as --prior, or prior in drive.toml."


@describe.register
def _fleet_backtest(fleet: FleetBacktest) -> Iterator[str]:
    yield f"{_flag(fleet.simulated)}Each drive left out, rings {fleet.span[0]} to {fleet.span[1]}."
    yield from _table(studies.fleet_scores(fleet), words=2)
    yield from _table(studies.fleet_learning(fleet))
    yield from ["", studies.FLEET_KEY, f"Report: {fleet.report}"]


def _flag(simulated: bool) -> str:
    return "SIMULATED DATA. " * simulated


def _some(names: Sequence[str]) -> str:
    more = len(names) - MOST_LISTED
    return quoted(names[:MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def _section(title: str, items: Iterable[str]) -> Iterator[str]:
    for number, item in enumerate(items):
        if not number:
            yield f"\n{title}"
        yield f"  - {item}"


def _table(text: TextTable, words: int = 1) -> Iterator[str]:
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
