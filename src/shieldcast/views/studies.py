"""The tables and figures of the experiments: both papers' studies, and the fleet's backtest.

A study's are all made from the long tables that are written beside its report.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from shieldcast import wording as say
from shieldcast.attitude.networks.serving import PRODUCT, PUBLISHED
from shieldcast.channels import GLOSSARY, label
from shieldcast.fleet.results import REACHED, FleetBacktest, mean_curve
from shieldcast.phrases import Phrase
from shieldcast.research.attitude_scores import AS_PUBLISHED, CAUSAL, GROUPS, Study, StudyDesign
from shieldcast.research.uplift_study import PAPERS_MODEL, WALKING, UpliftStudy
from shieldcast.scoring.metrics import LEVEL
from shieldcast.views import attitude_figures, style, uplift_figures
from shieldcast.views.style import Figure
from shieldcast.views.tables import TextTable

METRICS = {"mae": "MAE", "rmse": "RMSE", "r2": "R²"}

LINES: dict[str, tuple[str, style.Attributes]] = {
    "actual": (Phrase("actual"), {"color": style.INK, "width": 1.5}),
    "raw": (Phrase("raw"), {"color": style.FAINT, "width": 1}),
    "smoothed": (Phrase("smoothed"), {"color": style.BLUE, "width": 2}),
    PUBLISHED: (PUBLISHED, {"color": style.LIMIT, "width": 1}),
    PRODUCT: (PRODUCT, {"color": style.GREEN, "width": 1, "dash": "dot"}),
    "loss": (Phrase("loss"), {"color": style.BLUE}),
    "azimuth_loss": (Phrase("azimuth loss"), {"color": style.GREEN, "dash": "dash"}),
}
"""Each column that the attitude study draws has a name and a look."""

PREDICTIONS = {CAUSAL: "causal", AS_PUBLISHED: "as_published"}
"""Each way of scoring has a group of figures."""

FLEET_KEY = (
    "Skill is over persistence for attitude, and over the mean of the last 5 readings for uplift. "
    f"Rings needed are those after which the skill so far stays at {REACHED:.0%} of the default's "
    "own in the end."
)


# The attitude study


def caveat(design: StudyDesign) -> str:
    """Say how many seeds the scores are over, and whether the training was cut short."""
    runs = say.count(len(design.seeds), "seed")
    seeds = f"Figures are means over {runs}, ± their standard deviation."
    if design.is_full:
        return seeds
    limits = [
        say.count(count, what)
        for what, count in (("epoch", design.epochs), ("window", design.windows))
        if count
    ]
    return (
        f"A shortened study, of at most {' and '.join(limits)}: the networks are "
        f"undertrained, so quote the full one. {seeds}"
    )


def clipping(table: pl.DataFrame) -> str:
    """Say which targets the paper's bounds cut off in the test part, where they do."""
    cut = table.filter(pl.col("clipped") >= 0.01).select("channel", "clipped").rows()
    listed = ", ".join(f"{say.percent(share)} of {label(channel)}" for channel, share in cut)
    return listed and f"As published, the test targets are also clipped at 3σ: {listed}."


def wide(table: pl.DataFrame, rows: Sequence[str], across: str, *metrics: str) -> TextTable:
    """Return one line for each value of `rows`, with `metrics` under each value of `across`."""
    columns = table[across].unique(maintain_order=True).to_list()
    lines = []
    for key, part in table.group_by(rows, maintain_order=True):
        by_column = {row[across]: row for row in part.iter_rows(named=True)}
        cells = (
            _cell(by_column.get(column, {}), metric) for column in columns for metric in metrics
        )
        lines.append((*(label(str(name)) for name in key), *cells))
    return TextTable(
        (*rows, *(f"{column} {METRICS[metric]}" for column in columns for metric in metrics)), lines
    )


def _cell(row: dict[str, Any], metric: str) -> str:
    value = row.get(metric)
    if value is None:
        return say.DASH
    if metric == "r2":
        return f"{value:z.4f}" if value > -10 else f"{value:.0f}"
    text = say.error(value)
    if metric == "mae" and (spread := row["mae_sd"]) is not None:
        places = len(text.partition(".")[2])
        text += f" ± {spread:.{places}f}"
    return text + " *" * (metric == "mae" and (row["p_value"] or 1) < LEVEL)


def by_group(table: pl.DataFrame, rows: Sequence[str], *metrics: str) -> TextTable:
    return wide(table.filter(pl.col("target").is_in(list(GROUPS))), rows, "target", *metrics)


def against_direct(table: pl.DataFrame) -> TextTable:
    errors = wide(table, ["target", "step"], "model", "mae")
    saved = table.filter(model=PUBLISHED)["below_direct"].fill_null(math.nan)
    rows = [(*row, say.percent(share)) for row, share in zip(errors.rows, saved, strict=True)]
    return TextTable((*errors.headers, "published, below direct by"), rows)


def trainings(table: pl.DataFrame) -> TextTable:
    rows = table.select("model", "parameters", "best_epoch", "minutes").drop_nulls()
    return TextTable(
        ("model", "parameters", "best epoch", "minutes of training"),
        [
            (model, f"{count:,}", f"{epoch:.0f}", f"{minutes:.2f}")
            for model, count, epoch, minutes in rows.unique(maintain_order=True).rows()
        ],
    )


def attributions(study: Study) -> dict[str, tuple[str, pl.DataFrame]]:
    """Return the title and the SHAP shares of each thing explained, by its group of figures."""
    parts = study.tables["shap"].group_by("explained", maintain_order=True)
    return {"shap_" + re.sub(r"\W+", "_", title): (title, part) for (title,), part in parts}


def of_attitude(study: Study) -> dict[str, Figure]:
    """Draw the data, the predictions and the SHAP values, unless the study was only costed."""
    if not study.tables:
        return {}
    tables, simulated = study.tables, study.simulated
    smoothed = tables["smoothing"]["channel"][0]
    figures = {
        "correlation": style.heatmap(
            tables["correlation"],
            title=Phrase("Pearson correlation of the inputs"),
            simulated=simulated,
            colours="RdBu",
            zmin=-1,
            zmax=1,
        ),
        "smoothing": _lines(
            tables["smoothing"],
            Phrase("Clipping and smoothing of {channel}", channel=label(smoothed)),
            Phrase("step"),
            say.unit(GLOSSARY[smoothed].unit),
            simulated,
        ),
    }
    if (search := tables.get("weight_search")) is not None:
        loss = Phrase("validation loss, unweighted")
        figures["azimuth_weight"] = _lines(
            search, Phrase("Azimuth weight"), Phrase("weight"), loss, simulated
        )
    for scoring, group in PREDICTIONS.items():
        for rows in tables["predictions"].filter(scoring=scoring).partition_by("channel"):
            name = rows["channel"][0]
            unit = say.unit(GLOSSARY[name].unit)
            drawn = _lines(rows, label(name).capitalize(), Phrase("step"), unit, simulated)
            drawn["layout"] |= {"width": style.HALF_WIDTH, "height": 150, "showlegend": False}
            figures[f"{group}.{name}"] = drawn
    for group, (_, shares) in attributions(study).items():
        figures |= style.grouped(group, attitude_figures.importance(shares, simulated))
    for rows in tables["jack_lags"].partition_by("model") if "jack_lags" in tables else []:
        model = rows["model"][0]
        responses = dict(rows.group_by("channel", maintain_order=True).agg("response").rows())
        title = Phrase("{model}: response", model=model)
        figures[f"response.{model}"] = attitude_figures.step_response(responses, title, simulated)
    return figures


def _lines(table: pl.DataFrame, title: str, along: str, unit: str, simulated: bool) -> Figure:
    """Draw each of `LINES` that a table has. `along` names both a column and its axis."""
    traces = [
        {"x": table[along].to_list(), "y": table[column].to_list(), "name": name, "line": line}
        for column, (name, line) in LINES.items()
        if column in table.columns and table[column].count()
    ]
    return style.figure(
        traces,
        title=title,
        simulated=simulated,
        height=210,
        showlegend=True,
        xaxis=style.axis(along),
        yaxis=style.axis(unit, zeroline=False),
    )


# The uplift study


def verbatim(table: pl.DataFrame) -> TextTable:
    """Lay a table out with its own columns and rows."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return say.DASH if math.isnan(value) else f"{value:z.{2 if abs(value) < 1000 else 0}f}"
        return say.DASH if value is None else label(str(value))

    return TextTable(tuple(table.columns), [tuple(map(cell, row)) for row in table.rows()])


def by_scoring(scores: pl.DataFrame, metric: str) -> TextTable:
    """Return one metric of each model's test, with a column for each way of scoring."""
    return verbatim(scores.filter(part="test").pivot("scoring", index="model", values=metric))


def of_uplift(study: UpliftStudy) -> dict[str, Figure]:
    """Draw the selection of features, and each case's forecasts, errors and causes."""
    figures = {"selection": _selection(study.tables["figure4_gain"], study.simulated)}
    walked = study.tables["predictions"].filter(
        pl.col("model").is_in(["local", PAPERS_MODEL, "sma"]), scoring=WALKING
    )
    for number, case in enumerate(study.cases, start=1):
        rows = walked.filter(pl.col("ring").is_between(*case.rings))
        figures |= style.grouped(f"case_{number}.models", _models(rows, study.simulated))
        figures |= style.grouped(f"case_{number}.shap", uplift_figures.causes(case))
    return figures


def _selection(gains: pl.DataFrame, simulated: bool) -> Figure:
    colours = [style.BLUE if kept else style.FAINT for kept in gains["kept"]]
    return style.figure(
        [style.bars([*map(label, gains["feature"])], gains["gain"].to_list(), colours)],
        title=Phrase("Candidates by gain; the last, in grey, are dropped"),
        simulated=simulated,
        height=290,
        xaxis=style.axis("", tickangle=-45, tickfont={"size": 9}, dtick=1),
        yaxis=style.axis(Phrase("mean gain")),
    )


def _models(predictions: pl.DataFrame, simulated: bool) -> dict[str, Figure]:
    """Draw up to three models' forecasts beside the readings, and their errors."""
    if predictions.is_empty():
        return {}
    error = (pl.col("forecast") - pl.col("actual")).abs()
    models = predictions.with_columns(error=error).sort("ring").partition_by("model")
    looks = ((style.BLUE, "solid"), (style.PURPLE, "dot"), (style.FAINT, "dash"))

    def draw(column: str, title: str, *others: style.Attributes) -> Figure:
        lines = []
        for rows, (colour, dash) in zip(models, looks, strict=False):
            x, y = rows["ring"].to_list(), rows[column].to_list()
            lines.append(style.line(rows["model"][0], x, y, colour, dash=dash, width=1.5))
        return style.figure(
            [*lines, *others],
            title=title,
            simulated=simulated,
            height=200,
            xaxis=style.axis(label("ring")),
            yaxis=style.axis("mm"),
        )

    rings, actual = models[0]["ring"].to_list(), models[0]["actual"].to_list()
    readings = style.markers(Phrase("reading"), rings, actual, style.INK, size=4)
    return {
        "forecast": draw("forecast", Phrase("Walking forward"), readings),
        "error": draw("error", Phrase("Absolute error")),
    }


# The fleet's backtest


def fleet_scores(fleet: FleetBacktest) -> TextTable:
    return TextTable(
        ("drive", "subject", "rings", "skill alone", "with the prior", "gain, points"),
        [(s.drive, s.subject, str(s.rings), *_skills(s.alone, s.informed)) for s in fleet.scores],
    )


def fleet_learning(fleet: FleetBacktest) -> TextTable:
    return TextTable(
        ("mean", "drives", "alone", "with the prior", "gain", "rings needed alone", "with it"),
        [
            (
                each.subject,
                str(each.drives),
                *_skills(each.alone, each.informed),
                *map(say.or_dash, (each.rings_alone, each.rings_informed)),
            )
            for each in fleet.learning
        ],
    )


def fleet_responses(fleet: FleetBacktest) -> TextTable:
    return TextTable(
        ("drive", "rings alone", "with the prior"),
        [(name, *map(say.or_dash, rings)) for name, rings in fleet.responses.items()],
    )


def _skills(alone: float, with_prior: float) -> tuple[str, ...]:
    return say.percent(alone, 1), say.percent(with_prior, 1), f"{100 * (with_prior - alone):+z.1f}"


def of_fleet(fleet: FleetBacktest) -> dict[str, Figure]:
    """Draw the learning curves of attitude and of uplift, alone and with the prior."""
    figures = {}
    for curves in fleet.curves.partition_by("subject"):
        subject, mean = curves["subject"][0], mean_curve(curves).to_dict(as_series=False)
        rings, alone, informed = mean["driven"], mean["alone"], mean["informed"]
        figures[f"skill.{subject}"] = style.figure(
            [
                style.line(Phrase("alone"), rings, alone, style.FAINT, dash="dash"),
                style.line(Phrase("with the prior"), rings, informed, style.BLUE, width=2.5),
            ],
            title=Phrase("{subject}: mean skill so far", subject=label(subject).capitalize()),
            simulated=fleet.simulated,
            height=240,
            xaxis=style.axis(Phrase("rings driven")),
            yaxis=style.axis(Phrase("skill"), tickformat=".0%"),
        )
    return figures
