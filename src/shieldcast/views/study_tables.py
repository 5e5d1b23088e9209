"""The study's long tables, laid out for reading."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from shieldcast import wording as say
from shieldcast.attitude.networks.serving import PUBLISHED
from shieldcast.channels import label
from shieldcast.research.attitude_scores import GROUPS, StudyDesign
from shieldcast.scoring.metrics import LEVEL
from shieldcast.views.tables import TextTable

FIGURES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
}


def caveat(plan: StudyDesign) -> str:
    seeds = (
        f"Figures are means over {say.count(len(plan.seeds), 'seed')}, ± their standard deviation."
    )
    if plan.is_full:
        return seeds
    limits = [
        say.count(count, what)
        for what, count in (("epoch", plan.epochs), ("window", plan.windows))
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


def wide(table: pl.DataFrame, rows: Sequence[str], across: str, *figures: str) -> TextTable:
    """Return one line for each value of `rows`, with `figures` under each value of `across`."""
    columns = table[across].unique(maintain_order=True).to_list()
    lines = []
    for key, part in table.group_by(rows, maintain_order=True):
        found = {row[across]: row for row in part.iter_rows(named=True)}
        cells = (_cell(found.get(column, {}), figure) for column in columns for figure in figures)
        lines.append((*(label(str(name)) for name in key), *cells))
    return TextTable(
        (*rows, *(f"{column} {FIGURES[figure]}" for column in columns for figure in figures)), lines
    )


def by_group(table: pl.DataFrame, rows: Sequence[str], *figures: str) -> TextTable:
    return wide(table.filter(pl.col("target").is_in(list(GROUPS))), rows, "target", *figures)


def against_direct(table: pl.DataFrame) -> TextTable:
    errors = wide(table, ["target", "step"], "model", "mae")
    saved = table.filter(model=PUBLISHED)["below_direct"].fill_null(float("nan"))
    rows = [(*row, say.percent(share)) for row, share in zip(errors.rows, saved, strict=True)]
    return TextTable((*errors.headers, "published, below direct by"), rows)


def trainings(table: pl.DataFrame) -> TextTable:
    rows = (
        table.select("model", "parameters", "best_epoch", "minutes")
        .drop_nulls()
        .unique(maintain_order=True)
    )
    return TextTable(
        ("model", "parameters", "best epoch", "minutes of training"),
        [
            (model, f"{count:,}", f"{epoch:.0f}", f"{minutes:.2f}")
            for model, count, epoch, minutes in rows.rows()
        ],
    )


def _cell(row: dict[str, Any], figure: str) -> str:
    value = row.get(figure)
    if value is None:
        return say.DASH
    if figure == "r2":
        return f"{value:z.4f}" if value > -10 else f"{value:.0f}"
    spread = row[f"{figure}_sd"] if figure == "mae" else None
    starred = figure == "mae" and (row["p_value"] or 1) < LEVEL
    places = len(say.error(value).partition(".")[2])
    return (
        say.error(value)
        + (f" ± {spread:.{places}f}" if spread is not None else "")
        + " *" * starred
    )
