"""Results as lines for a terminal."""

import math
from collections.abc import Iterator
from functools import singledispatch

from shieldcast import wording as say
from shieldcast.analysis.results import ImportSummary, Run, Undone
from shieldcast.attitude import findings
from shieldcast.attitude.backtest import Backtest
from shieldcast.attitude.explanation import Explanation
from shieldcast.attitude.fitted import Fitted
from shieldcast.attitude.tracker import Outlook
from shieldcast.channels import label
from shieldcast.research.attitude_scores import AS_PUBLISHED, CAUSAL, Cost, Study
from shieldcast.research.tuning import Tuning
from shieldcast.sensing.record import Doubts, Ruled
from shieldcast.tunnel.alignment import AxisPoint
from shieldcast.views import fleet, steering_text, study_tables, tables, uplift_text
from shieldcast.views.tables import MOST_LISTED, TextTable, flag, section, some, table


@singledispatch
def describe(result: object) -> Iterator[str]:
    raise TypeError(f"There is no text for a {type(result).__name__}.")


def axis_point(point: AxisPoint) -> Iterator[str]:
    yield f"{flag(point.simulated)}Chainage {point.chainage:.3f} on {point.alignment}"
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


describe.register(axis_point)
describe.register(uplift_text.describe_fit)
describe.register(uplift_text.describe_outlook)
describe.register(uplift_text.describe_backtest)
describe.register(uplift_text.describe_explanation)
describe.register(uplift_text.describe_advice)
describe.register(uplift_text.describe_what_if)
describe.register(uplift_text.describe_study)
describe.register(steering_text.describe_advice)
describe.register(steering_text.describe_response)
describe.register(fleet.fitted)
describe.register(fleet.backtested)


@describe.register
def _(imported: ImportSummary) -> Iterator[str]:
    for kind in dict.fromkeys(imported.kinds):
        names = [n for n, k in zip(imported.added, imported.kinds, strict=True) if k == kind]
        yield f"Imported {some(names)}{'' if kind == 'log' else f' as {kind}'}."
    if imported.already_there:
        yield f"Already in the drive: {some(imported.already_there)}."
    rows_held = say.count(imported.rows, "row") if imported.rows else "no log yet"
    yield f"{flag(imported.simulated)}The drive has {rows_held}."
    if imported.readings or "survey" in imported.kinds:
        yield f"Its survey has {say.count(imported.readings, 'reading')} in use."
    if imported.ground:
        yield f"Its ground gives {', '.join(map(label, imported.ground))}."
    if imported.alignment:
        yield f"Its alignment runs {say.spans(imported.alignment)}."
    if imported.built_rings or "ring-points" in imported.kinds:
        yield f"Its ring points give the centres of {say.count(imported.built_rings, 'ring')}."
    as_named = [
        each.header
        for each in imported.mapped
        if each.header == each.channel and each.multiplier == 1
    ]
    rows = [
        (
            each.header,
            each.channel,
            each.unit,
            "" if each.multiplier == 1 else f"x {each.multiplier:g}",
        )
        for each in imported.mapped
        if each.header not in as_named
    ]
    if rows:
        yield from table(
            TextTable(("column", "channel", "read as", "converted"), list(rows)), words=4
        )
    if as_named:
        yield from section("Read under their own names", [", ".join(as_named)])
    if imported.left_out:
        yield from section(
            f"Left out ({len(imported.left_out)}; kept in the drive, for --map to use)",
            [some(imported.left_out)],
        )
    yield from section("Check", imported.notes)


@describe.register
def _(undone: Undone) -> Iterator[str]:
    yield f"{flag(undone.simulated)}Removed {some(undone.removed)}."
    if undone.withdrawn:
        yield f"Withdrawn from [columns] in drive.toml: {some(undone.withdrawn)}."
    yield f"What was removed, and drive.toml as it was, are kept in {undone.kept}."


@describe.register
def _(found: Doubts) -> Iterator[str]:
    if not found.doubts:
        yield f"{flag(found.simulated)}Nothing is set aside."
        return
    yield f"{flag(found.simulated)}{say.count(len(found.doubts), 'doubt')}, in the log's order:"
    for doubt in found.doubts:
        yield f"\n{doubt.id}{' (still going on)' * doubt.ongoing}\n  {doubt.sentence}"
        yield f"  {doubt.if_accepted}"
    yield "\nTo rule on one, give its name to `shieldcast accept DRIVE` or `withdraw DRIVE`."


@describe.register
def _(ruled: Ruled) -> Iterator[str]:
    done = {"accept": "Accepted", "withdraw": "Withdrawn"}[ruled.verdict]
    yield f"{flag(ruled.simulated)}{done}{'' if ruled.doubt else ' already'}: {ruled.id}."
    if ruled.doubt:
        yield ruled.doubt.sentence
        if ruled.verdict == "accept":
            yield f"They are read as {ruled.unit}." if ruled.unit else ruled.doubt.if_accepted
    yield "To change that, rule on it again, or delete its [[ruling]] table in drive.toml."


@describe.register
def _(run: Run) -> Iterator[str]:
    assessment = run.assessment
    if run.imported:
        yield from describe(run.imported)
        yield ""
    if assessment.outlook:
        yield from _forecast(assessment.outlook)
    if assessment.uplift:
        yield from uplift_text.summary(assessment.uplift)
    if assessment.steering:
        yield from steering_text.summary(assessment.steering)
    trust = [f"{group.capitalize()}: {each.sentence}" for group, each in assessment.trust.items()]
    scored = f" ({tables.scored(assessment.backtest)})" if assessment.backtest else ""
    yield from section(f"How far to trust it{scored}", trust)
    yield from section("What this log does not allow", assessment.limits)
    if not run.imported:
        yield from section("Check", assessment.notes)
    yield f"\nReport: {run.report}"


@describe.register
def _(outlook: Outlook) -> Iterator[str]:
    yield from _forecast(outlook)
    rows = [
        (label(each.channel), say.percent(each.skill), say.percent(each.coverage))
        for each in outlook.channels
    ]
    yield from table(TextTable(("recent record", "skill over persistence", "coverage"), list(rows)))


@describe.register
def _(fitted: Fitted) -> Iterator[str]:
    steps = say.count(fitted.steps, "step")
    yield f"{flag(fitted.simulated)}Fitted {fitted.model} to a log of {steps}."
    yield f"Saved: {fitted.file}"
    if training := fitted.training:
        best = f"{training.best_epoch} of {training.epochs}"
        yield f"It has {training.parameters:,} parameters, and was best at epoch {best}."
        if training.gain is not None:
            verdict = "now joins" if training.joins_default else "stays out of"
            gain = say.percent(training.gain, 1)
            yield f"Its gain to the default on validation is {gain}, so it {verdict} the default."


@describe.register
def _(backtest: Backtest) -> Iterator[str]:
    yield f"{flag(backtest.simulated)}Model {backtest.model}: {tables.scored(backtest)}."
    yield from table(tables.scores(backtest.groups | backtest.channels | backtest.sections))
    yield from table(tables.scores_by_step(backtest))
    if backtest.warnings:
        yield from table(tables.warnings(backtest.warnings, backtest.step))


@describe.register
def _(explanation: Explanation) -> Iterator[str]:
    importance = explanation.importance
    yield f"{flag(explanation.simulated)}{explanation.sentence}"
    yield f"\nSources of the change, in {explanation.forecasts} forecasts by {explanation.model}"
    leading = dict(list(importance.by_feature.items())[:MOST_LISTED])
    yield from table(tables.shares("group", importance.by_group))
    yield from table(tables.shares("feature", leading))
    if explanation.jack_lags:
        yield from table(tables.jack_lags(explanation.jack_lags, explanation.step))
    yield f"\nThe latest 4 steps carry {say.percent(sum(importance.by_lag[:4]))} of it."
    yield f"The parts add up to the forecast within {say.percent(importance.additivity_error, 1)}."
    if explanation.report:
        yield f"Figures: {explanation.report}"


@describe.register
def _(tuning: Tuning) -> Iterator[str]:
    pruned = sum(trial.pruned for trial in tuning.trials)
    trials = say.count(len(tuning.trials), "trial")
    yield f"{flag(tuning.simulated)}{trials} of {tuning.model}, {pruned} pruned."
    yield f"Validation loss: {tuning.present_loss:.4g} as set, and {tuning.best_loss:.4g} at best."
    if tuning.weights:
        rows = [
            (f"{each.weight:g}", f"{each.loss:.4g}", f"{each.azimuth_loss:.4g}")
            for each in tuning.weights
        ]
        yield from table(TextTable(("azimuth weight", "unweighted loss", "azimuth's"), list(rows)))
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
def _(cost: Cost) -> Iterator[str]:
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
def _(study: Study) -> Iterator[str]:
    yield f"{flag(study.simulated)}{study_tables.caveat(study.plan)}"
    for scoring in (CAUSAL, AS_PUBLISHED):
        yield f"\nScoring: {scoring}. A star is significantly better than persistence."
        yield from table(
            study_tables.by_group(
                study.tables["table5_models"].filter(scoring=scoring), ["model"], "mae"
            )
        )
    if clipped := study_tables.clipping(study.tables["clipping"]):
        yield f"\n{clipped}"
    yield f"\nReport and CSV files: {study.folder / 'report.html'}"


def _forecast(outlook: Outlook) -> Iterator[str]:
    yield (
        f"{flag(outlook.simulated)}Forecast from {tables.origin(outlook)}"
        + ", under the plan" * outlook.planned
    )
    yield from table(tables.forecast(outlook))
    actions = findings.actions(outlook)
    yield from section(
        "What to do", [f"{each.state.upper()}: {each.finding} {each.remedy}" for each in actions]
    )
    if fallback := findings.fallback(outlook):
        yield from ["", fallback]
